#!/usr/bin/env bash
# Runs tests/cluster/node.rs on the cluster that TEST_KUBECONFIG names, or else on an emulated node.
#
# usage: scripts/node/test.sh ARCHIVE...
#
# The archives are driftlock's images. For a cluster of your own, LOAD_IMAGE is the command that
# brings an archive to its nodes, such as `kind load image-archive`.
set -euo pipefail
cd "$(dirname "$0")/../.."

PATH=$(scripts/tools.sh kubectl helm kustomize)
folder=target/node
rm -rf $folder/images
mkdir -p $folder/images
for archive in "$@"; do
  cp "$archive" "$(mktemp $folder/images/XXXX.tar)"
done
scripts/node/tools-image.sh $folder/images/tools.tar

test=(cargo test --locked --test cluster -- --ignored --nocapture node::)
if [[ -n ${TEST_KUBECONFIG:-} ]]; then
  read -ra load <<<"${LOAD_IMAGE:?Set LOAD_IMAGE to the command that brings an image archive to the nodes.}"
  for archive in "$folder"/images/*; do
    "${load[@]}" "$archive"
  done
  exec "${test[@]}"
fi

if [[ $(uname -sm) != "Linux x86_64" || $EUID != 0 ]]; then
  echo "The emulated node needs root on Linux amd64. Elsewhere, set TEST_KUBECONFIG: see docs/releases.md." >&2
  exit 1
fi
PATH=$(scripts/tools.sh etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy openssl \
  qemu-system-x86_64 mmdebstrap mke2fs ip)
scripts/node/disk.sh $folder
cargo test --locked --test cluster --no-run
exec scripts/node/machine.sh $folder "${test[@]}"
