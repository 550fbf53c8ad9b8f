//! libFuzzer on the target that `DRIFTLOCK_FUZZ` names. `make fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use driftlock::internals::fuzz::{Target, target};

#[allow(clippy::expect_used, reason = "a fuzzer can only abort")]
static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("DRIFTLOCK_FUZZ").unwrap_or_default();
    target(&name).expect("DRIFTLOCK_FUZZ must name a folder of fuzz/seeds")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
