//! `wavesat export`

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use wavesat::driver::{Format, Settings};
use wavesat::files;
use wavesat::machine::BlockId;
use wavesat::optimizer::{Export, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// LLVM IR (.ll or .bc), or MIR after register allocation (.mir)
    input: PathBuf,
    /// The processor, such as gfx900 or gfx1100
    #[arg(long, value_name = "CPU", default_value = "gfx900")]
    mcpu: String,
    /// The function [default: the first]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// The block's number, as `wavesat explain` shows it
    #[arg(long, value_name = "N", default_value_t = 0)]
    block: u32,
    /// The e-graph (.json or .dot) or the merging problem (.wcnf); may be repeated
    #[arg(short, long, value_name = "OUT", required = true)]
    output: Vec<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

type Writer = fn(&Export) -> String;
const WRITERS: [(&str, Writer); 3] = [("json", Export::json), ("dot", Export::dot), ("wcnf", Export::wcnf)];

pub fn run(args: Args) -> Result<()> {
    let writer = |path: &PathBuf| {
        super::check_output(path, [&args.input])?;
        let known =
            WRITERS.iter().find(|it| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(it.0)));
        known
            .map(|it| it.1)
            .with_context(|| format!("{}: the output must be a .json, .dot or .wcnf file", path.display()))
    };
    let writers: Vec<Writer> = args.output.iter().map(writer).collect::<Result<_>>()?;
    let (job, mut found) = (args.settings.job(&args.mcpu, &[])?, None);
    let compiled = job.compile_with(&args.input, Format::default_for(&args.input), |function, _| {
        if args.function.as_ref().is_none_or(|name| *name == function.name) {
            found.get_or_insert_with(|| function.clone());
        }
        Outcome::default()
    })?;
    let function = found
        .ok_or_else(|| super::no_such_function(args.function.as_deref().unwrap_or("to export"), &compiled.functions))?;
    ensure!(
        (args.block as usize) < function.blocks.len(),
        "{} has the blocks 0 to {}",
        function.name,
        function.blocks.len() - 1
    );
    let export = Export::new(&function, BlockId(args.block), &job.options)?;
    Ok(args.output.iter().zip(writers).try_for_each(|(path, write)| files::write(path, write(&export)))?)
}
