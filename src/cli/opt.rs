//! `wavesat opt`

use super::{note, print, warn};
use anyhow::{Context, Result, anyhow, ensure};
use std::path::{Path, PathBuf};
use wavesat::corpus::{Profile, Tuning};
use wavesat::driver::{Format, FunctionStats, SelfTest, Settings, Stats, optimize_guarded};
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
    /// Also run the old and the new code in the interpreter, and fail if they differ
    #[arg(long)]
    self_test: bool,
    /// Use the choices that `wavesat tune` found for this input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["Settings", "llc_args"])]
    profile: Option<PathBuf>,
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
        Format::default_for(&args.input)
    } else {
        Format::of(&args.output)
            .with_context(|| format!("{}: the output must be a .s, .o or .mir file", args.output.display()))?
    };
    ensure!(args.stats.as_ref() != Some(&args.output), "--stats and -o name the same file");
    for output in (!to_stdout).then_some(&args.output).into_iter().chain(&args.stats) {
        super::check_output(output, [&args.input].into_iter().chain(&args.settings.cost).chain(&args.profile))?;
    }

    let (job, tuning) = match &args.profile {
        Some(path) => {
            Profile::load(path)?.job_for(&args.input, &args.mcpu).with_context(|| path.display().to_string())?
        }
        None => (args.settings.job(&args.mcpu, &args.llc_args)?, Tuning::default()),
    };
    let mut tested = SelfTest::default();
    let compiled = job.compile_with(&args.input, format, |function, compiler| {
        let outcome = optimize_guarded(function, &tuning.options(&job.options, &function.name), Some(compiler));
        outcome.code.iter().filter(|_| args.self_test).for_each(|code| tested.add(function, code));
        outcome
    })?;
    if args.self_test {
        tested.difference.map_or(Ok(()), |difference| Err(anyhow!("the self-test failed: {difference}")))?;
        note(format!("self-test: no difference; {} of {} changed blocks ran\n", tested.run, tested.changed));
    }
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
