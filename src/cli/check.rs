//! `wavesat check`

use super::print;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use wavesat::driver::{Format, Job, Language, SEEDS};
use wavesat::interpret::compare;
use wavesat::machine::{Function, normalize, normalize_rewrite};
use wavesat::optimizer::Outcome;
use wavesat::report::printable;
use wavesat::validate::validate;

#[derive(clap::Args)]
pub struct Args {
    /// MIR after register allocation
    before: PathBuf,
    /// The same functions, rewritten
    after: PathBuf,
    /// The processor, for functions that name none
    #[arg(long, value_name = "CPU", default_value = "gfx900")]
    mcpu: String,
}

pub fn run(args: Args) -> Result<()> {
    let job = Job::new(&args.mcpu.to_ascii_lowercase());
    let (old, new) = (read(&job, &args.before)?, read(&job, &args.after)?);
    ensure!(new.len() <= old.len(), "{} has functions that {} lacks", args.after.display(), args.before.display());
    let mut failed = 0;
    for before in &old {
        let after = new.iter().find(|after| after.name == before.name);
        let after = after.with_context(|| format!("{} has no function {}", args.after.display(), before.name))?;
        let is_same = before.blocks == after.blocks;
        let (before, mut after) =
            (normalize(before), if is_same { normalize(after) } else { normalize_rewrite(after) });
        after.context = before.context.clone();
        let (proof, run) = (validate(&before, &after), compare(&before, &after, SEEDS));
        failed += usize::from(proof.is_err() || run.is_err());
        let proof = proof.map_or_else(|cause| cause.to_string(), |()| "proved equal".into());
        let ran = |ran: Vec<bool>| {
            format!("no difference; {} of {} blocks ran", ran.iter().filter(|&&it| it).count(), ran.len())
        };
        let [name, proof, run] =
            [before.name, proof, run.map_or_else(|cause| cause.to_string(), ran)].map(|text| printable(&text));
        print(format!("{name}\n  validator: {proof}\n  interpreter: {run}\n"))?;
    }
    ensure!(failed == 0, "{failed} of {} functions differ, or cannot be proved equal", old.len());
    Ok(())
}

fn read(job: &Job, path: &Path) -> Result<Vec<Function>> {
    ensure!(Language::of(path) == Some(Language::Mir), "{}: check takes .mir files", path.display());
    let mut functions = Vec::new();
    let compiled = job.compile_with(path, Format::Mir, |function, _| {
        functions.push(function.clone());
        Outcome::default()
    })?;
    let unreadable =
        compiled.functions.iter().find_map(|function| Some((&function.name, function.left_alone.as_ref()?)));
    unreadable.map_or(Ok(functions), |(name, cause)| Err(anyhow::anyhow!("{}: {name}: {cause}", path.display())))
}
