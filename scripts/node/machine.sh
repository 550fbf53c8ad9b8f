#!/usr/bin/env bash
# Runs a command beside a throwaway cluster with one real node, which QEMU emulates. TEST_KUBECONFIG
# names that cluster to the command. All of it runs in a network namespace with no route out,
# because the API server dials the addresses of Services.
#
# usage: scripts/node/machine.sh FOLDER COMMAND...
#
# FOLDER holds what disk.sh made, and in images/ the OCI archives that the node starts with.
set -euo pipefail

if [[ ${1:-} != --isolated ]]; then
  exec unshare --net "$0" --isolated "$@"
fi
folder=${2:?usage: scripts/node/machine.sh FOLDER COMMAND...}
shift 2

# shellcheck source=demo/stage.sh
source "$(dirname "$0")/../../demo/stage.sh"
host=192.168.77.1

ip link set lo up
ip tuntap add node mode tap
ip address add $host/24 dev node
ip link set node up
ip route add 10.244.0.0/24 via 192.168.77.2
ip route add 10.96.0.0/16 via 192.168.77.2

start_control_plane $host
export KUBECONFIG=$stage/admin.kubeconfig
KUBECONFIG=$stage/alice.kubeconfig kubectl config view --flatten |
  sed -e "s/127.0.0.1/$host/" -e '/namespace:/d' >"$KUBECONFIG"
start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
  --use-service-account-credentials --service-account-private-key-file "$stage/tls.key" --root-ca-file "$stage/tls.crt"
start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false

mkdir "$stage/node"
cp -R "$root"/scripts/node/{init.sh,containerd.toml,kubelet.yaml,pods.conflist} "$KUBECONFIG" "$folder/images" "$stage/node"
tar -cf "$stage/node.tar" -C "$stage" node
start node qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -nographic -no-reboot \
  -kernel "$folder/kernel" -initrd "$folder/initrd" \
  -append 'root=/dev/vda rw init=/start console=ttyS0 panic=1 quiet net.ifnames=0 mitigations=off' \
  -drive "file=$folder/disk,format=raw,if=virtio,snapshot=on" -drive "file=$stage/node.tar,format=raw,if=virtio" \
  -netdev tap,id=net,ifname=node,script=no,downscript=no -device virtio-net-pci,netdev=net
echo "Booting the node..."
patience=900 wait_for "the node" kubectl wait --for condition=Ready node/node --timeout 10s

if ! TEST_KUBECONFIG=$KUBECONFIG "$@"; then
  tail -n 30 "$stage/node.out" >&2
  exit 1
fi
