#!/bin/sh
# The first process of the emulated node. machine.sh puts it and its files into /node.
set -e
export PATH=/usr/local/bin:/usr/sbin:/usr/bin

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
modprobe --all br_netfilter nf_conntrack overlay veth virtio_net
echo node >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
ip link set eth0 up
ip address add 192.168.77.2/24 dev eth0
ip route add default via 192.168.77.1

containerd --config /node/containerd.toml >/var/log/containerd.log 2>&1 &
until ctr version >/dev/null 2>&1; do sleep 1; done
# Under the names that the archives give, as a user would import them.
for archive in /node/images/*; do
  ctr --namespace k8s.io images import --no-unpack "$archive"
done

kube-proxy --kubeconfig /node/admin.kubeconfig --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0 >/var/log/kube-proxy.log 2>&1 &
exec kubelet --kubeconfig /node/admin.kubeconfig --config /node/kubelet.yaml --node-ip 192.168.77.2
