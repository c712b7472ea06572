//! `wavesat corpus run` and `wavesat corpus merge`

use super::{note, warn};
use anyhow::{Result, ensure};
use rayon::prelude::*;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use wavesat::corpus::{Run, Runner, Shard, find_modules};
use wavesat::driver::{FunctionStats, Settings};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Optimize every .ll and .bc file below a folder; what an earlier run has done is not done again
    Run(Box<RunArgs>),
    /// Join runs, such as the shards of one
    Merge {
        #[arg(required = true)]
        runs: Vec<PathBuf>,
        #[arg(short, long, value_name = "RUN")]
        output: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct RunArgs {
    folder: PathBuf,
    /// The processors, with commas between them
    #[arg(long, value_name = "CPUS", value_delimiter = ',', required = true)]
    mcpu: Vec<String>,
    /// The folder for code and records
    #[arg(short, long, value_name = "RUN")]
    output: PathBuf,
    /// Do only part K of N, counted from 1
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// How many modules to work on at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Passed to llc
    #[arg(last = true, value_name = "LLC_ARGS")]
    llc_args: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Run(args) => optimize_all(*args),
        Command::Merge { runs, output } => {
            let loaded = runs.iter().map(|run| Run::load(run)).collect::<Result<Vec<_>, _>>()?;
            let mut records = loaded
                .iter()
                .flat_map(|run| &run.0)
                .map(|it| (&it.1.wavesat, &it.1.llvm, &it.1.settings, &it.1.llc_args));
            let first = records.next();
            ensure!(records.all(|other| Some(other) == first), "the runs differ in their options or versions");
            Ok(loaded.iter().zip(&runs).try_for_each(|(run, folder)| run.copy(folder, &output))?)
        }
    }
}

fn optimize_all(args: RunArgs) -> Result<()> {
    super::use_threads(args.jobs)?;
    let mut cpus: Vec<String> = args.mcpu.iter().map(|cpu| cpu.trim().to_ascii_lowercase()).collect();
    cpus.sort();
    cpus.dedup();
    let mut modules = find_modules(&args.folder, &cpus)?;
    let runner = Runner::new(&args.output, &cpus, &args.settings, &args.llc_args)?;
    if let Some(shard) = args.shard {
        modules = shard.select(modules);
    }
    // The largest first, so that no core ends alone on one of them.
    modules.sort_by_cached_key(|module| std::cmp::Reverse(module.path.metadata().map_or(0, |file| file.len())));
    let bar = super::progress(modules.len());
    let add = |module| {
        let (record, is_new) = runner.add(module)?;
        let warnings = record
            .functions
            .iter()
            .filter(|_| is_new)
            .filter_map(FunctionStats::warning)
            .map(|it| format!("{}: {it}", record.module));
        record
            .error
            .clone()
            .into_iter()
            .chain(warnings)
            .for_each(|text| bar.suspend(|| warn(format!("{}: {text}", record.cpu))));
        bar.inc(1);
        Ok((record.error.is_some(), is_new))
    };
    let results: Vec<(bool, bool)> = modules.iter().par_bridge().map(add).collect::<Result<_>>()?;
    bar.finish_and_clear();
    let (failed, kept) = (results.iter().filter(|it| it.0).count(), results.iter().filter(|it| !it.1).count());
    note(format!("{} modules optimized, {kept} already done, {failed} failed\n", results.len() - kept - failed));
    ensure!(failed == 0, "{failed} of {} modules did not compile", results.len());
    Ok(())
}
