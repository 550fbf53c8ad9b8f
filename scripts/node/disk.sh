#!/usr/bin/env bash
# Makes the disk of the emulated node, with its kernel and initrd beside it: Debian, containerd,
# a kubelet and kube-proxy. It downloads, so it has to run before the network is taken away.
#
# usage: scripts/node/disk.sh FOLDER
set -euo pipefail

folder=${1:?usage: scripts/node/disk.sh FOLDER}
if [[ -f $folder/disk ]]; then exit; fi

root=$folder/root
rm -rf "$root"
mkdir -p "$folder"
mmdebstrap --quiet --variant=essential \
  --include=linux-image-cloud-amd64,kmod,mount,iproute2,iptables,conntrack \
  --include=containerd,runc,containernetworking-plugins \
  bookworm "$root"
install "$(command -v kubelet)" "$(command -v kube-proxy)" "$root/usr/local/bin"
# What changes from run to run comes as an archive on a second drive.
printf '%s\n' '#!/bin/sh' 'tar -xf /dev/vdb -C / && exec /node/init.sh' >"$root/start"
chmod +x "$root/start"

cp "$root"/boot/vmlinuz-* "$folder/kernel"
cp "$root"/boot/initrd.img-* "$folder/initrd"
mke2fs -q -F -t ext4 -d "$root" "$folder/disk.part" 8G
mv "$folder/disk.part" "$folder/disk"
rm -rf "$root"
