#!/usr/bin/env bash
# Makes the image of the test's own Pods: a shell and kubectl. By default it sleeps.
#
# usage: scripts/node/tools-image.sh ARCHIVE
set -euo pipefail
cd "$(dirname "$0")/../.."

archive=${1:?usage: scripts/node/tools-image.sh ARCHIVE}
PATH=$(scripts/tools.sh kubectl busybox jq)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for program in busybox kubectl; do
  file=$(command -v $program)
  install -D "$file" "$work/root/bin/$program"
  # ldd fails for a static program.
  for library in $(ldd "$file" 2>/dev/null | grep -o '/[^ ]*' || true); do
    install -D "$library" "$work/root$library"
  done
done
tar -cf "$work/layer.tar" -C "$work/root" .

# The layout of `docker save`, which every container runtime imports.
jq --null-input --arg layer "sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)" --arg arch "$(dpkg --print-architecture)" \
  '{os: "linux", architecture: $arch, rootfs: {type: "layers", diff_ids: [$layer]},
    config: {User: "65532", Env: ["PATH=/bin"], Cmd: ["busybox", "sleep", "inf"]}}' >"$work/config.json"
echo '[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["localhost/driftlock-tools:test"]}]' >"$work/manifest.json"
tar -cf "$archive" -C "$work" manifest.json config.json layer.tar
