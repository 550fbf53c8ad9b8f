#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer. It needs a C++ compiler, and no nightly Rust.
#
# usage: scripts/fuzz.sh SECONDS [TARGET...]
#
# The targets are the folders of fuzz/seeds. An input that fails is saved there, and so is a test.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:?usage: scripts/fuzz.sh SECONDS [TARGET...]}
shift
(($#)) || set -- fuzz/seeds/*

# Only this crate reports its coverage. It has no unsafe code, so there is no sanitizer.
RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh \
  cargo build --locked --example fuzz --features fuzz,libfuzzer-sys/link_libfuzzer

build=${CARGO_TARGET_DIR:-target}
for target in "${@##*/}"; do
  corpus=$build/fuzz-corpus/$target
  mkdir -p "$corpus"
  echo "Fuzzing $target for $seconds s"
  DRIFTLOCK_FUZZ=$target "$build/debug/examples/fuzz" "$corpus" "fuzz/seeds/$target" \
    -artifact_prefix="fuzz/seeds/$target/" -max_total_time="$seconds" -timeout=20 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 2>&1 | grep -av '# Uses: \|^###\|^INFO\|^WARNING'
done
