//! libFuzzer on the target that `DRIFTLOCK_FUZZ` names. `make fuzz` builds and runs it.

#![no_main]

mod targets;

use std::sync::LazyLock;

use targets::{TARGETS, Target};

#[allow(clippy::expect_used, reason = "a fuzzer can only abort")]
static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("DRIFTLOCK_FUZZ").unwrap_or_default();
    let found = TARGETS.iter().find(|(known, _)| *known == name);
    found.expect("DRIFTLOCK_FUZZ must name a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
