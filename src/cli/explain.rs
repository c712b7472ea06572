//! `wavesat explain`

use super::print;
use anyhow::Result;
use std::path::PathBuf;
use wavesat::driver::{Format, Settings, optimize_guarded};
use wavesat::optimizer::{Note, Outcome};
use wavesat::report::printable;

#[derive(clap::Args)]
pub struct Args {
    /// LLVM IR (.ll or .bc), or MIR after register allocation (.mir)
    input: PathBuf,
    /// The processor, such as gfx900 or gfx1100
    #[arg(long, value_name = "CPU", default_value = "gfx900")]
    mcpu: String,
    /// The function [default: all]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> Result<()> {
    let mut job = args.settings.job(&args.mcpu, &[])?;
    job.options.explain = true;
    let mut lines = Vec::new();
    let compiled = job.compile_with(&args.input, Format::default_for(&args.input), |function, compiler| {
        if args.function.as_ref().is_some_and(|name| *name != function.name) {
            return Outcome::default();
        }
        let mut outcome = optimize_guarded(function, &job.options, Some(compiler));
        let (old, new) = (outcome.before, outcome.after);
        lines.push(match &outcome.left_alone {
            Some(reason) => format!("{} on {} keeps LLVM's code: {reason}", function.name, job.cpu),
            None => format!(
                "{} on {}: {} -> {} instructions, {} -> {} waves, {} -> {} spills, {} -> {} estimated cycles",
                function.name,
                job.cpu,
                old.instrs,
                new.instrs,
                old.waves,
                new.waves,
                old.spills,
                new.spills,
                old.cycles,
                new.cycles
            ),
        });
        outcome.notes.sort_by_key(|note| (note.blocked_by.is_some(), note.block));
        lines.extend(outcome.notes.iter().flat_map(describe));
        for rule in
            job.options.rules.rules().iter().filter(|rule| outcome.notes.iter().all(|note| note.rule != rule.name))
        {
            lines.extend(
                outcome
                    .rules
                    .get(&rule.name)
                    .map(|uses| format!("whole function: {} {uses} times, given {}", rule.name, rule.when.join(", "))),
            );
        }
        outcome
    })?;
    match args.function {
        Some(name) if lines.is_empty() => Err(super::no_such_function(&name, &compiled.functions)),
        _ => print(lines.iter().map(|line| printable(line) + "\n").collect::<String>()),
    }
}

fn describe(note: &Note) -> Vec<String> {
    let verdict = match &note.blocked_by {
        Some(condition) => format!("is blocked by {condition}"),
        None if note.conditions.is_empty() => format!("saves {:.1}", note.saved),
        None => format!("saves {:.1}, given {}", note.saved, note.conditions.join(", ")),
    };
    [format!("{}: {} {verdict}", note.block, note.rule)]
        .into_iter()
        .chain(note.code.iter().map(|line| format!("    {line}")))
        .collect()
}
