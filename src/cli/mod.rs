//! The command line: a file for each command.

mod check;
mod compare;
mod corpus;
mod explain;
mod export;
mod opt;
mod plugin;
mod report;
mod rules;
mod tune;

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use wavesat::driver::FunctionStats;
use wavesat::files;
use wavesat::report::{Table, printable};

/// Optimizes AMD GPU code after register allocation, inside LLVM 22
#[derive(Parser)]
#[command(name = "wavesat", version)]
enum Command {
    /// Compile a module as llc-22 -O3 does, with wavesat in the pipeline
    Opt(opt::Args),
    /// Print the path of the plugin for llc-22, clang-22 and ld.lld-22
    Plugin,
    /// Prove and test that two MIR files do the same
    Check(check::Args),
    /// Work with rule files
    #[command(subcommand)]
    Rules(rules::Command),
    /// Count memory instructions with no merging, LLVM's merging and wavesat's, beside a lower bound
    Compare(compare::Args),
    /// Optimize a folder of modules
    #[command(subcommand)]
    Corpus(corpus::Command),
    /// Search for the best choices for each function of a folder of modules
    Tune(tune::Args),
    /// Sum up a corpus run, or compare two
    Report(report::Args),
    /// Tell what was changed in a function and why, and what nearly was
    Explain(explain::Args),
    /// Write a block's e-graph and its merging problem for other tools
    Export(export::Args),
    /// Answer the plugin, which starts this command itself
    #[command(hide = true)]
    Serve,
}

pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Opt(args) => opt::run(args),
        Command::Plugin => plugin::print_path(),
        Command::Check(args) => check::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Corpus(args) => corpus::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Report(args) => report::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Export(args) => export::run(args),
        Command::Serve => plugin::serve(),
    };
    result.map_or_else(
        |error| {
            tell("error", format!("{error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Layout {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
}

impl Layout {
    fn print(self, table: &Table, json: impl FnOnce() -> String) -> Result<()> {
        print(match self {
            Layout::Table => table.text(),
            Layout::Json => json(),
            Layout::Csv => table.csv(),
            Layout::Markdown => table.markdown(),
        })
    }
}

/// A bar on standard error, if that is a terminal.
fn progress(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {eta}").expect("a valid template");
    ProgressBar::new(steps as u64).with_style(style)
}

/// Sets up the threads for parallel work: one for each core, unless a number is given.
fn use_threads(jobs: Option<NonZeroUsize>) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.map_or(0, NonZeroUsize::get));
    Ok(pool.stack_size(wavesat::driver::STACK_BYTES).build_global()?)
}

/// The error for a `--function` that a module does not have.
fn no_such_function(name: &str, functions: &[FunctionStats]) -> anyhow::Error {
    let known: Vec<&str> = functions.iter().map(|function| function.name.as_str()).collect();
    anyhow::anyhow!("there is no function {name}; the module has {}", known.join(", "))
}

fn warn(message: impl Display) {
    tell("warning", message);
}

fn tell(label: &str, message: impl Display) {
    note(format!("wavesat: {label}: {}\n", printable(&message.to_string().replace('\n', " "))));
}

/// Writes to standard error. If nobody reads it, the work goes on.
fn note(text: impl AsRef<[u8]>) {
    _ = io::stderr().write_all(text.as_ref());
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Refuses an output that cannot be written, or that would replace one of the inputs.
fn check_output(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let is_input = inputs.into_iter().any(|input| files::same_file(input.as_ref(), output));
    ensure!(!is_input, "{} is an input; name another file to write", output.display());
    Ok(files::check_writable(output)?)
}
