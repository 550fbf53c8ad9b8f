#!/usr/bin/env bash
# Runs cargo for WebAssembly. Where rustup cannot add that target, it takes a toolchain from conda-forge.
#
# usage: scripts/wasm-cargo.sh COMMAND [ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/.."

target=wasm32-unknown-unknown
toolchain=$PWD/.tools-wasm

has_target() {
  [[ -d $(rustc --print target-libdir --target "$target") ]]
}

if ! has_target && [[ ! -d $toolchain ]] && ! rustup target add "$target" >/dev/null 2>&1; then
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Run 'rustup target add $target', or install micromamba, mamba or conda." >&2
    exit 1
  }
  echo "Installing Rust for $target from conda-forge into $toolchain" >&2
  "$installer" create --yes --quiet --prefix "$toolchain" --override-channels --channel conda-forge \
    rust=1.96 "rust-std-$target=1.96" >&2
fi
has_target || PATH=$toolchain/bin:$PATH

# Apart from the other builds, whose build scripts another toolchain would compile anew.
CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/wasm exec cargo "$@" --target "$target"
