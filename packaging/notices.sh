#!/usr/bin/env bash
# Prints the licences of the linked crates, most of which ask to be passed on with a binary.
set -euo pipefail

"$(dirname "$0")/crates.sh" | while read -r name version licence; do
  printf '======== %s %s: %s\nhttps://crates.io/crates/%s/%s\n\n' "$name" "$version" "$licence" "$name" "$version"
  sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-$version")
  # The second level has those of bundled C code, such as zstd's.
  find "${sources[0]}" -maxdepth 2 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copyright*' \) |
    LC_ALL=C sort | while read -r file; do
    cat "$file"
    echo
  done
done
