//! `wavesat report`

use super::{Layout, print, warn};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use wavesat::corpus::{Record, Run};
use wavesat::driver::FunctionStats;
use wavesat::files::{self, Stored};
use wavesat::report::{Pair, Summary, page, printable};

/// The page takes listings until they have this many lines.
const MAX_PAGE_LINES: usize = 300_000;

#[derive(clap::Args)]
pub struct Args {
    /// A folder that `wavesat corpus run` wrote. Alone, it is compared with LLVM's code
    run: PathBuf,
    /// A second run, to compare with the first
    other: Option<PathBuf>,
    /// Only this processor
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Layout,
    /// Also write a page with plots, a table and the code of each function
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Fail if a function loses a wave, takes more scratch, or takes more cycles without gaining a wave
    #[arg(long)]
    fail_on_hurt: bool,
}

pub fn run(args: Args) -> Result<()> {
    let first = load(&args.run, &args)?;
    let second = args.other.as_deref().map(|other| load(other, &args)).transpose()?;
    let (old, new) = (functions(&first), functions(second.as_ref().unwrap_or(&first)));
    let pair = |(name, new): (&String, &&FunctionStats)| {
        Some(Pair {
            name: name.clone(),
            before: if second.is_some() { old.get(name)?.after } else { new.before },
            after: new.after,
        })
    };
    let pairs: Vec<Pair> = new.iter().filter_map(pair).collect();
    ensure!(!pairs.is_empty(), "there is no function to compare");
    let unmatched = old.len() + new.len() - 2 * pairs.len();
    if unmatched > 0 {
        warn(format!("{unmatched} functions are in only one of the runs, and are left out"));
    }
    if let Some(path) = &args.html {
        let bounds = new.iter().filter_map(|(name, it)| Some((name.clone(), it.memory_bound?))).collect();
        files::write(path, page(&pairs, &listings(&first, second.as_ref()), &bounds))?;
    }
    let summary = Summary::new(&pairs);
    args.format.print(&summary.table(), || summary.to_json())?;
    if args.format == Layout::Table {
        summary.hurt.iter().try_for_each(|name| print(format!("hurt: {}\n", printable(name))))?;
        print(format!("{} functions, {} hurt; cycles are estimates\n", summary.functions, summary.hurt.len()))?;
    }
    ensure!(!args.fail_on_hurt || summary.hurt.is_empty(), "{} functions are hurt", summary.hurt.len());
    Ok(())
}

fn load(folder: &Path, args: &Args) -> Result<Run> {
    let mut run = Run::load(folder)?;
    run.0.retain(|(_, record)| args.mcpu.as_ref().is_none_or(|cpu| cpu.eq_ignore_ascii_case(&record.cpu)));
    for (record, error) in run.0.iter().filter_map(|(_, record)| Some((record, record.error.as_ref()?))) {
        warn(format!("{} is left out for {}: {error}", record.module, record.cpu));
    }
    Ok(run)
}

fn full_name(record: &Record, function: &str) -> String {
    format!("{} {} {function}", record.cpu, record.module)
}

fn functions(run: &Run) -> BTreeMap<String, &FunctionStats> {
    run.0.iter().flat_map(|(_, record)| record.functions.iter().map(|it| (full_name(record, &it.name), it))).collect()
}

type Sides = (wavesat::corpus::Listing, wavesat::corpus::Listing);

fn listings(first: &Run, second: Option<&Run>) -> BTreeMap<String, Sides> {
    let of_run = |run: &Run| -> BTreeMap<String, Sides> {
        let stored = run.0.iter().filter_map(|(stem, record)| Some((record, Run::listings(stem).ok()?)));
        let all = stored.flat_map(|(record, all)| {
            all.functions.into_iter().map(|(name, old, new)| (full_name(record, &name), (old, new)))
        });
        let mut lines = 0;
        all.take_while(|(_, (old, new))| {
            lines += old.0.len() + new.0.len();
            lines <= MAX_PAGE_LINES
        })
        .collect()
    };
    let mut old = of_run(first);
    let Some(second) = second else { return old };
    of_run(second)
        .into_iter()
        .filter_map(|(name, (_, new))| old.remove(&name).map(|(_, old)| (name, (old, new))))
        .collect()
}
