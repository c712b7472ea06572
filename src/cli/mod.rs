//! The command line: a file for each command.

mod opt;
mod plugin;

use anyhow::{Result, ensure};
use clap::Parser;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use wavesat::files;
use wavesat::report::printable;

/// Optimizes AMD GPU code after register allocation, inside LLVM 22
#[derive(Parser)]
#[command(name = "wavesat", version)]
enum Command {
    /// Compile a module as llc-22 -O3 does, with wavesat in the pipeline
    Opt(opt::Args),
    /// Print the path of the plugin for llc-22, clang-22 and ld.lld-22
    Plugin,
    /// Answer the plugin, which starts this command itself
    #[command(hide = true)]
    Serve,
}

pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Opt(args) => opt::run(args),
        Command::Plugin => plugin::print_path(),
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
