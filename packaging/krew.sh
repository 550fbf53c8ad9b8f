#!/usr/bin/env bash
# Prints a Krew manifest for archives that will be published under URL.
#
# usage: packaging/krew.sh URL ARCHIVE...
set -euo pipefail

url=${1:?usage: packaging/krew.sh URL ARCHIVE...}
shift
version=$("$(dirname "$0")/version.sh")

cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: driftlock
spec:
  version: v$version
  homepage: ${SOURCE_URL:-$url}
  shortDescription: Find the edits that Argo CD's diff misses
  description: |
    Finds the edits to a cluster that Argo CD's diff misses, says who made
    them, and removes them or writes them back to Git.
  platforms:
END
for archive in "$@"; do
  name=$(basename "$archive" .tar.gz)
  platform=${name#"driftlock-$version-"}
  digest=$(openssl dgst -sha256 -r "$archive")
  cat <<END
    - selector:
        matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}
      uri: ${url%/}/$name.tar.gz
      sha256: "${digest%% *}"
      files:
        - {from: $name/driftlock, to: .}
        - {from: $name/LICENSE, to: .}
        - {from: $name/THIRD-PARTY, to: .}
      bin: driftlock
END
done
