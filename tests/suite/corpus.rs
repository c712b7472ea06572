//! Real code, through LLVM and both checks.

use crate::common::{Folder, read, stdout};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use wavesat::corpus::{Module, find_modules};
use wavesat::driver::{Format, FunctionStats, Job, SelfTest, optimize_guarded};
use wavesat::machine::TIMING_MODELS;
use wavesat::optimizer::{Objective, is_worse};
use wavesat::rules::RuleSet;

fn optimize(module: &Module) -> Vec<FunctionStats> {
    let (job, mut tested) =
        (Job { llc_args: vec!["-verify-machineinstrs".into()], ..Job::new(&module.cpu) }, SelfTest::default());
    let compiled = job.compile_with(&module.path, Format::Assembly, |function, compiler| {
        let outcome = optimize_guarded(function, &job.options, Some(compiler));
        outcome.code.iter().for_each(|code| tested.add(function, code));
        outcome
    });
    assert_eq!(tested.difference, None, "{module:?}");
    let compiled = compiled.unwrap_or_else(|cause| panic!("{module:?}: {cause}"));
    for function in &compiled.functions {
        assert_eq!(function.warning(), None, "{module:?}");
        assert!(!is_worse(&function.before, &function.after, Objective::Balanced), "{module:?}: {function:?}");
    }
    if let [only] = &compiled.functions[..] {
        let claimed = format!("; Occupancy: {}\n", only.after.waves);
        assert!(String::from_utf8_lossy(&compiled.code).contains(&claimed), "{module:?} lacks {claimed}");
    }
    compiled.functions
}

fn modules(folder: impl AsRef<Path>) -> Vec<Module> {
    find_modules(folder.as_ref(), &TIMING_MODELS.map(String::from)).unwrap()
}

#[test]
fn the_projects_corpus_gains_on_every_processor_and_needs_every_family() {
    let folder = Folder::new();
    for source in Path::new("corpus/kernels")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("common.h"))
    {
        folder.kernel(source.file_stem().unwrap().to_str().unwrap(), &[]);
    }
    let all = [modules(folder.path("ir")), modules("corpus")].concat();
    let results: Vec<_> = all.par_iter().map(|module| (&module.cpu, optimize(module))).collect();
    for cpu in TIMING_MODELS {
        let functions = || results.iter().filter(|result| result.0 == cpu).flat_map(|result| &result.1);
        let total = |of: fn(&FunctionStats) -> u64| functions().map(of).sum::<u64>();
        assert!(total(|it| it.after.instrs) < total(|it| it.before.instrs), "{cpu}");
        assert!(total(|it| it.after.memory) < total(|it| it.before.memory), "{cpu}");
    }
    let rules = RuleSet::default();
    let is_used =
        |name: &String| results.iter().flat_map(|result| &result.1).any(|function| function.rules.contains_key(name));
    let families = |only_used: bool| -> BTreeSet<_> {
        rules.rules().iter().filter(|rule| !only_used || is_used(&rule.name)).map(|rule| &rule.family).collect()
    };
    assert_eq!(families(true), families(false));
}

#[test]
fn debug_information_changes_no_instruction() {
    let instructions = |flags: &[&str]| {
        let folder = Folder::new();
        let module = Module { path: folder.kernel("stencil", flags).into(), name: "".into(), cpu: "gfx1030".into() };
        optimize(&module).remove(0)
    };
    let (plain, debug) = (instructions(&[]), instructions(&["-g"]));
    assert!(
        debug.left_alone.is_none() && debug.after.exec == plain.after.exec && debug.after.memory == plain.after.memory,
        "{debug:?}"
    );
}

#[test]
fn the_kernel_descriptor_keeps_llvms_user_sgprs() {
    let folder = Folder::new();
    let input = folder.kernel("saxpy", &[]);
    let count = |code: &str| code.lines().find(|line| line.contains(".amdhsa_user_sgpr_count")).unwrap().to_owned();
    let ours = String::from_utf8(Job::new("gfx1100").compile(input.as_ref(), Format::Assembly).unwrap().code).unwrap();
    stdout(
        Command::new("llc-22").args(["-O3", "-mcpu=gfx1100", &input, "-o", &folder.path("llvm.s")]).output().unwrap(),
    );
    assert_eq!(count(&ours), count(&read(folder.path("llvm.s"))));
}

#[test]
#[ignore = "needs a folder of modules in WAVESAT_CORPUS"]
fn a_sample_of_another_corpus_passes_all_checks() {
    let is_small = |module: &Module| module.path.metadata().unwrap().len() < 100_000;
    let sample: Vec<Module> =
        modules(std::env::var("WAVESAT_CORPUS").unwrap()).into_iter().filter(is_small).step_by(41).collect();
    assert!(sample.par_iter().map(|module| optimize(module).len()).sum::<usize>() > 0);
}
