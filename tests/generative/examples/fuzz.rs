//! libFuzzer's entry point, for the target that `TRANCHE_FUZZ_TARGET` names.

#![no_main]

use std::sync::LazyLock;

use tranche_test_generative::targets::{self, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("TRANCHE_FUZZ_TARGET").unwrap_or_default();
    targets::named(&name).expect("TRANCHE_FUZZ_TARGET names a target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(text) = str::from_utf8(input) {
        TARGET(text);
    }
});
