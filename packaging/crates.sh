#!/usr/bin/env bash
# Prints NAME VERSION LICENCE for each crate that is linked into the program on this platform.
set -euo pipefail
cd "$(dirname "$0")/.."

# The first line is driftlock itself. Some crates still write "MIT/Apache-2.0".
cargo tree --locked --color never --edges normal,no-proc-macro --prefix none --format '{p} {l}' |
  sed -e 1d -e 's/ v/ /' -e 's/ (\*)$//' -e 's| */ *| OR |g' | LC_ALL=C sort -u
