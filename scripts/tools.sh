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

package_of() {
  case $1 in
    kube-apiserver | kube-controller-manager) echo kubernetes-server=1.34 ;;
    kubectl) echo kubernetes-client=1.34 ;;
    helm) echo kubernetes-helm ;;
    *) echo "$1" ;;
  esac
}

give_up() {
  cat >&2 <<END
Missing programs: ${missing[*]}
$1
Put them on PATH or in \$KUBEBUILDER_ASSETS, or install micromamba, mamba or conda and try again.
END
  exit 1
}

# conda-forge has neither of these, so they come from Debian.
install_chromium() {
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium
}

# Installing its package would also start a server.
install_promtool() (
  mkdir -p "$debian" && cd "$debian" &&
    { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; } &&
    dpkg-deb --extract prometheus_*.deb . && command -v promtool
)

for program in "$@"; do
  if [[ $program =~ ^(chromium|promtool)$ ]] && ! command -v "$program" >/dev/null; then
    echo "Installing $program with apt-get" >&2
    if [[ $program == chromium ]]; then install_chromium; else install_promtool; fi >&2 || {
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
    packages+=("$(package_of "$program")")
  fi
done

if ((${#missing[@]})); then
  installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    give_up "There is no micromamba, mamba or conda to install them with."
  verb=create
  if [[ -d $prefix/conda-meta ]]; then verb=install; fi
  echo "Installing ${missing[*]} from conda-forge into $prefix" >&2
  "$installer" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}" >&2 || give_up "Installing them from conda-forge failed."
  for program in "${missing[@]}"; do
    command -v "$program" >/dev/null || give_up "conda-forge has no $program for this platform."
  done
fi

echo "$PATH"
