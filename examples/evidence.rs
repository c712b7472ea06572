//! The long runs behind `results/checks.md`.
//!
//! - `evidence generate FIRST COUNT` optimizes generated functions and checks the candidates.
//! - `evidence show SEED` prints one of them, cut down to what its first bad candidate needs.
//! - `evidence inject CPU FILE...` injects faults into the results for real modules.

use rayon::prelude::*;
use std::collections::BTreeMap;
use wavesat::bridge::Llc;
use wavesat::evidence::{Trial, Verdict, generate, inject_faults};
use wavesat::interpret::compare;
use wavesat::machine::{Function, Unit, normalize};
use wavesat::optimizer::{Effort, Options, optimize, unproved_candidates};
use wavesat::validate::validate;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["generate", first, count] => {
            let (first, count): (u64, u64) = (first.parse()?, count.parse()?);
            let trial = Trial::of_seeds(first..first + count, &Options::default());
            trial.wrong.iter().take(8).for_each(|(cause, is_proved)| println!("wrong (proved: {is_proved}): {cause}"));
            trial.unproved.iter().take(8).for_each(|cause| println!("unproved: {cause}"));
            println!(
                "{count} functions, {} candidates, {} wrong, {} unproved",
                trial.candidates,
                trial.wrong.len(),
                trial.unproved.len()
            );
            anyhow::ensure!(trial.wrong.is_empty(), "some candidates are wrong");
        }
        ["show", seed] => show(generate(seed.parse()?)),
        ["inject", cpu, files @ ..] => inject(cpu, files)?,
        _ => anyhow::bail!("usage: evidence generate FIRST COUNT | show SEED | inject CPU FILE..."),
    }
    Ok(())
}

fn show(mut before: Function) {
    let failure = |before: &Function| {
        unproved_candidates(before, &Options::default()).into_iter().find_map(|it| {
            let run = compare(before, &it.code, 0..3).err().map(|cause| cause.to_string());
            let proof = validate(before, &it.code).err().map(|cause| cause.to_string());
            (run.is_some() || proof.is_some()).then_some((run, proof, it.code))
        })
    };
    let kind = |before: &Function| failure(before).map(|(run, proof, _)| (run.is_some(), proof.is_some()));
    let wanted = kind(&before);
    for block in (0..before.blocks.len()).rev().filter(|_| wanted.is_some()) {
        for at in (0..before.blocks[block].instrs.len()).rev() {
            let mut smaller = before.clone();
            let gone = smaller.blocks[block].instrs.remove(at);
            let is_control =
                gone.opcode.info().terminator || gone.regs().any(|it| !it.implicit && it.reg.first.is_exec());
            smaller.derive_live_ins();
            if !is_control && !gone.writes(Unit::EXEC_LO) && kind(&normalize(&smaller)) == wanted {
                before = smaller;
            }
        }
    }
    println!("; {}\n{}", before.context.cpu, normalize(&before));
    if let Some((run, proof, after)) = failure(&normalize(&before)) {
        println!("; interpreter: {run:?}\n; validator: {proof:?}\n{after}");
    }
}

fn inject(cpu: &str, files: &[&str]) -> anyhow::Result<()> {
    let options = Options { effort: Effort::Quick, ..Options::default() };
    let of_file = |file: &&str| -> anyhow::Result<Vec<Verdict>> {
        let functions = Llc::read_functions(file.as_ref(), cpu, &[])?;
        let results = functions.iter().filter_map(|it| Some((normalize(it), optimize(it, &options, None).code?)));
        Ok(results
            .flat_map(|(before, after)| (0..2).flat_map(move |seed| inject_faults(&before, &after, seed)))
            .collect())
    };
    let mut counts: BTreeMap<_, [u32; 3]> = BTreeMap::new();
    for verdict in files.par_iter().map(of_file).collect::<anyhow::Result<Vec<_>>>()?.concat() {
        let seen = [true, verdict.matters, verdict.matters && verdict.is_refused];
        counts
            .entry(verdict.fault)
            .or_default()
            .iter_mut()
            .zip(seen)
            .for_each(|(count, seen)| *count += u32::from(seen));
    }
    counts.iter().for_each(|(fault, [all, matter, refused])| println!("| {fault:?} | {all} | {matter} | {refused} |"));
    anyhow::ensure!(counts.values().all(|[_, matter, refused]| matter == refused), "the validator missed a fault");
    Ok(())
}
