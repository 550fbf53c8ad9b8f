#!/usr/bin/env bash
# Writes this platform's archive of the program, and its SBOM.
#
# usage: packaging/archive.sh PROFILE FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."

profile=${1:?usage: packaging/archive.sh PROFILE FOLDER}
dist=${2:?usage: packaging/archive.sh PROFILE FOLDER}

# Krew names platforms as Go does.
platform=$(uname -sm | tr '[:upper:] ' '[:lower:]-' | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/)
name=driftlock-$(packaging/version.sh)-$platform

# Dynamically linked: a static glibc loads the host's NSS modules, and may crash in them.
cargo build --locked --profile "$profile"

umask 022
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
files=$stage/$name
mkdir -p "$files/completions" "$dist"
install "${CARGO_TARGET_DIR:-target}/${profile/#dev/debug}/driftlock" "$files"
install -m 644 LICENSE "$files"
packaging/notices.sh >"$files/THIRD-PARTY"
"$files/driftlock" completion bash >"$files/completions/driftlock.bash"
"$files/driftlock" completion zsh >"$files/completions/_driftlock"
"$files/driftlock" completion fish >"$files/completions/driftlock.fish"

# Otherwise root would unpack files that belong to the builder's user id.
case $platform in
  darwin-*) flags=(--uid 0 --gid 0 --no-mac-metadata --no-xattrs) ;;
  *) flags=(--owner 0 --group 0) ;;
esac
tar -czf "$dist/$name.tar.gz" "${flags[@]}" -C "$stage" "$name"
packaging/sbom.sh >"$dist/$name.cdx.json"
