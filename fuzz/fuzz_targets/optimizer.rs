//! No generated function may make the optimizer panic or change what the function does.
#![no_main]

use wavesat::evidence::Trial;

libfuzzer_sys::fuzz_target!(|seed: u64| {
    let trial = Trial::of_seed(seed, &Default::default());
    assert!(trial.wrong.is_empty(), "{:?}", trial.wrong);
});
