#!/usr/bin/env bash
# Runs rustc for Cargo, with the coverage counters that libFuzzer steers by.
exec "$@" -C opt-level=1 -C debug-assertions -C overflow-checks -C passes=sancov-module \
  -C llvm-args=-sanitizer-coverage-level=4 \
  -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
  -C llvm-args=-sanitizer-coverage-pc-table \
  -C llvm-args=-sanitizer-coverage-trace-compares
