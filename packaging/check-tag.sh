#!/usr/bin/env bash
# Fails unless a tag names the version of both the program and the chart.
#
# usage: packaging/check-tag.sh TAG
set -euo pipefail
cd "$(dirname "$0")/.."

tag=${1:?usage: packaging/check-tag.sh TAG}

# expect WHAT VERSION
expect() {
  [[ $tag == "v$2" ]] || {
    echo "The tag is $tag, but $1 asks for v$2." >&2
    exit 1
  }
}

expect "the version in Cargo.toml" "$(packaging/version.sh)"
for field in version appVersion; do
  expect "the $field in Chart.yaml" "$(sed -n "s/^$field: //p" charts/driftlock/Chart.yaml | tr -d '"')"
done
