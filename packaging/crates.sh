#!/usr/bin/env bash
# Prints NAME VERSION LICENCE for each crate that is linked into the program on this platform.
set -euo pipefail
cd "$(dirname "$0")/.."

# driftlock's own crates are left out. Some crates still write "MIT/Apache-2.0".
cargo tree --locked --package driftlock --color never --edges normal,no-proc-macro --prefix none --format '{p} {l}' |
  sed -e '/^driftlock\(-core\)\{0,1\} /d' -e 's/ v/ /' -e 's/ (\*)$//' -e 's| */ *| OR |g' | LC_ALL=C sort -u
