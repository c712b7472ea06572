//! No text may make the readers of rules, costs or printed functions panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input.toml");
    std::fs::write(&file, text).unwrap();
    _ = wavesat::rules::RuleSet::from_dir(folder.path());
    _ = wavesat::cost::Costs::with_file(&file);
    _ = wavesat::machine::Function::parse(text, "gfx900");
});
