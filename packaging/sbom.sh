#!/usr/bin/env bash
# Prints a CycloneDX SBOM of the program on this platform. A scanner that reads Cargo.lock would
# also list the crates of the tests, the macros and other platforms.
set -euo pipefail
cd "$(dirname "$0")"

./crates.sh | jq --null-input --raw-input --arg version "$(./version.sh)" '{
  bomFormat: "CycloneDX",
  specVersion: "1.5",
  version: 1,
  metadata: {
    component: {type: "application", name: "driftlock", version: $version, licenses: [{expression: "Apache-2.0"}]}
  },
  components: [inputs | split(" ") | {
    type: "library",
    name: .[0],
    version: .[1],
    purl: "pkg:cargo/\(.[0])@\(.[1] | @uri)",
    licenses: [{expression: (.[2:] | join(" "))}]
  }]
}'
