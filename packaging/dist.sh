#!/usr/bin/env bash
# Adds to a folder of archives what all platforms share: the chart and the plain manifests, which
# run IMAGE, a Krew manifest that downloads from URL, and the checksums.
#
# usage: packaging/dist.sh FOLDER IMAGE URL
set -euo pipefail
cd "$(dirname "$0")/.."

usage='usage: packaging/dist.sh FOLDER IMAGE URL'
dist=${1:?$usage} image=${2:?$usage} url=${3:?$usage}
version=$(packaging/version.sh)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -R charts/driftlock deploy "$stage"

sed "s|^  repository: driftlock$|  repository: $image|" charts/driftlock/values.yaml >"$stage/driftlock/values.yaml"
helm package "$stage/driftlock" --destination "$dist" >/dev/null

(cd "$stage/deploy" && kustomize edit set image "driftlock=$image:$version")
kustomize build "$stage/deploy" >"$dist/driftlock-$version.yaml"

packaging/krew.sh "$url" "$dist/driftlock-$version"-*.tar.gz >"$dist/krew.yaml"

cd "$dist"
openssl dgst -sha256 -r driftlock-* krew.yaml >SHA256SUMS
ls
