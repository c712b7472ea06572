//! `wavesat opt`

use super::{note, print, warn};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use wavesat::driver::{Format, FunctionStats, Language, Settings, Stats};
use wavesat::files::{self, Stored};
use wavesat::report::{Cell, Metric, Table};

#[derive(clap::Args)]
pub struct Args {
    /// LLVM IR (.ll or .bc), or MIR after register allocation (.mir)
    input: PathBuf,
    /// The processor, such as gfx900 or gfx1100
    #[arg(long, value_name = "CPU")]
    mcpu: String,
    /// Assembly (.s), an object file (.o), MIR (.mir), or - for text on standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write each function's figures, the rules used, and why any was left alone, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Print no table
    #[arg(short, long)]
    quiet: bool,
    /// Passed to llc
    #[arg(last = true, value_name = "LLC_ARGS")]
    llc_args: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> Result<()> {
    let to_stdout = args.output == Path::new("-");
    let format = if to_stdout || args.output.starts_with("/dev") && args.output.extension().is_none() {
        if Language::of(&args.input) == Some(Language::Mir) { Format::Mir } else { Format::Assembly }
    } else {
        Format::of(&args.output)
            .with_context(|| format!("{}: the output must be a .s, .o or .mir file", args.output.display()))?
    };
    ensure!(args.stats.as_ref() != Some(&args.output), "--stats and -o name the same file");
    for output in (!to_stdout).then_some(&args.output).into_iter().chain(&args.stats) {
        super::check_output(output, [&args.input].into_iter().chain(&args.settings.cost))?;
    }

    let job = args.settings.job(&args.mcpu, &args.llc_args)?;
    let compiled = job.compile(&args.input, format)?;
    note(&compiled.diagnostics);
    compiled.functions.iter().filter_map(FunctionStats::warning).for_each(warn);
    let table = summary(&compiled.functions);
    if let Some(path) = &args.stats {
        Stats::new(&job.cpu, compiled.functions).save(path)?;
    }
    if to_stdout {
        print(&compiled.code)?;
    } else {
        files::write(&args.output, &compiled.code)?;
    }
    if !args.quiet {
        note(table);
    }
    Ok(())
}

fn summary(functions: &[FunctionStats]) -> String {
    let mut table = Table::new(["", "before", "after", "change"]);
    for metric in Metric::ALL {
        let before = metric.total(functions.iter().map(|function| &function.before));
        let after = metric.total(functions.iter().map(|function| &function.after));
        if before + after > 0 {
            table.push([metric.name.into(), before.into(), after.into(), Cell::change(before, after)]);
        }
    }
    let changed = functions.iter().filter(|function| function.left_alone.is_none()).count();
    let estimated = if functions.iter().all(|function| function.measured_final) { "cycles" } else { "all figures" };
    format!("{}{changed} of {} functions changed; {estimated} are estimates\n", table.text(), functions.len())
}
