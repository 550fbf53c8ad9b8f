#!/usr/bin/env bash
# Finds the programs that the tests and the demo run, and prints a PATH that holds them all.
#
# usage: scripts/tools.sh PROGRAM...
#
# It looks in $KUBEBUILDER_ASSETS, on PATH and in .tools/bin. What is missing it installs from
# conda-forge into .tools; if it cannot, it says what to install and fails.
set -euo pipefail

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools
# Apart from the conda prefix, which has to be empty when it is created.
debian=${prefix%/*}/target/debian
PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:$prefix/bin:$debian/usr/bin

packages_of() {
  case $1 in
    kube-apiserver | kube-controller-manager | kube-scheduler) echo kubernetes-server=1.34 ;;
    kubelet | kube-proxy) echo kubernetes-node=1.34 ;;
    kubectl) echo kubernetes-client=1.34 ;;
    helm) echo kubernetes-helm ;;
    node) echo nodejs ;;
    bwrap) echo bubblewrap ;;
    buildah) echo buildah netavark ;;
    *) echo "$1" ;;
  esac
}

give_up() {
  echo "$1" >&2
  exit 1
}

# conda-forge has none of these, so they come from Debian.
debian_package_of() {
  case $1 in
    chromium | mmdebstrap) echo "$1" ;;
    promtool) echo prometheus ;;
    qemu-system-x86_64) echo qemu-system-x86 ;;
    busybox) echo busybox-static ;;
    mke2fs) echo e2fsprogs ;;
    ip) echo iproute2 ;;
  esac
}

install_from_debian() {
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$1"
}

# Installing its package would also start a server.
install_promtool() (
  mkdir -p "$debian" && cd "$debian" &&
    { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; } &&
    dpkg-deb --extract prometheus_*.deb . && command -v promtool
)

for program in "$@"; do
  package=$(debian_package_of "$program")
  if [[ -n $package ]] && ! command -v "$program" >/dev/null; then
    echo "Installing $program with apt-get" >&2
    if [[ $program == promtool ]]; then install_promtool; else install_from_debian "$package"; fi >&2 || {
      echo "Install $program, and put it on PATH." >&2
      exit 1
    }
  fi
done

missing=()
packages=()
for program in "$@"; do
  if ! command -v "$program" >/dev/null; then
    missing+=("$program")
    read -ra names <<<"$(packages_of "$program")"
    packages+=("${names[@]}")
  fi
done

if ((${#missing[@]})); then
  installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    give_up "Install micromamba, mamba or conda, or put these on PATH: ${missing[*]}"
  verb=create
  if [[ -d $prefix/conda-meta ]]; then verb=install; fi
  echo "Installing ${missing[*]} from conda-forge into $prefix" >&2
  "$installer" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}" >&2 ||
    give_up "Installing from conda-forge failed. Try again, or put these on PATH: ${missing[*]}"
  for program in "${missing[@]}"; do
    command -v "$program" >/dev/null || give_up "conda-forge has no $program for this platform. Put it on PATH."
  done
fi

echo "$PATH"
