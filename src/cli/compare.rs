//! `wavesat compare`

use super::Layout;
use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use wavesat::cost::memory_instrs;
use wavesat::driver::{Format, Greedy, Job, Settings, optimize_guarded};
use wavesat::files::Stored;
use wavesat::machine::Function;
use wavesat::optimizer::{Effort, Objective, Outcome};
use wavesat::report::{Cell, Table};

#[derive(clap::Args)]
pub struct Args {
    /// LLVM IR (.ll or .bc)
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The processor, such as gfx900 or gfx1100
    #[arg(long, value_name = "CPU")]
    mcpu: String,
    /// Also show each block that accesses memory
    #[arg(long)]
    blocks: bool,
    /// Seconds for each function, after which the solver settles for a bound
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<f64>,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Layout,
}

/// The memory instructions of a function or of one block.
#[derive(Clone, Default, Serialize)]
struct Row {
    input: String,
    function: String,
    block: Option<u32>,
    instrs: u64,
    no_merging: u64,
    /// None for a block, if LLVM's two pipelines give the function different blocks.
    greedy: Option<u64>,
    wavesat: u64,
    bound: u64,
    proved: bool,
    /// How many candidates each side condition blocked.
    blocked: BTreeMap<String, u32>,
}

#[derive(Serialize)]
struct Comparison {
    cpu: String,
    rows: Vec<Row>,
}

impl Stored for Comparison {
    const FORMAT: &'static str = "wavesat-comparison";
    const VERSION: u32 = 1;
}

pub fn run(args: Args) -> Result<()> {
    super::use_threads(None)?;
    let settings = Settings {
        effort: Some(Effort::Exact),
        objective: Objective::Memory,
        time_limit: args.time_limit,
        ..Settings::default()
    };
    let mut job = settings.job(&args.mcpu, &[])?;
    job.options.explain = true;
    let mut rows = args.inputs.par_iter().map(|input| compare(&job, input)).collect::<Result<Vec<_>>>()?.concat();
    rows.retain(|row| row.block.is_none() || args.blocks && row.no_merging > 0);
    let mut table =
        Table::new(["input", "function", "block", "no merging", "greedy", "wavesat", "bound", "proved", "blocked by"]);
    for row in &rows {
        let blocked: Vec<String> =
            row.blocked.iter().map(|(condition, count)| format!("{condition} {count}")).collect();
        let figures = [row.block.map(u64::from), Some(row.no_merging), row.greedy, Some(row.wavesat), Some(row.bound)];
        let names = [&row.input, &row.function].map(|name| Cell::from(name.as_str()));
        let verdicts = [if row.proved { "yes" } else { "no" }, &blocked.join(", ")].map(Cell::from);
        table.push(
            names.into_iter().chain(figures.map(|figure| figure.map_or(Cell::BLANK, Cell::from))).chain(verdicts),
        );
    }
    args.format.print(&table, || Comparison { cpu: job.cpu, rows }.to_json())
}

fn compare(job: &Job, input: &Path) -> Result<Vec<Row>> {
    let mut greedy = BTreeMap::new();
    job.compile_with(input, Format::Assembly, |function, _| {
        greedy.insert(function.name.clone(), counts(function));
        Outcome::default()
    })?;
    let mut rows = Vec::new();
    Job { greedy: Greedy::Off, ..job.clone() }.compile_with(input, Format::Assembly, |function, compiler| {
        let outcome = optimize_guarded(function, &job.options, Some(compiler));
        let named = Row { input: input.display().to_string(), function: function.name.clone(), ..Row::default() };
        rows.extend(rows_of(named, function, greedy.get(&function.name).map_or(&[], Vec::as_slice), &outcome));
        outcome
    })?;
    Ok(rows)
}

fn counts(function: &Function) -> Vec<u64> {
    function.blocks.iter().map(|block| memory_instrs(&block.instrs)).collect()
}

/// The function's row, then those of its blocks.
fn rows_of(named: Row, function: &Function, greedy: &[u64], outcome: &Outcome) -> Vec<Row> {
    let (before, after) = (counts(function), counts(outcome.code.as_ref().unwrap_or(function)));
    let mut rows = vec![Row { greedy: Some(greedy.iter().sum()), proved: true, ..named.clone() }];
    for id in function.block_ids() {
        let (at, slack) = (id.index(), outcome.slack.get(&id).map_or(0, |&slack| slack.into()));
        let bound = after[at].saturating_sub(slack);
        let (instrs, greedy) =
            (function.block(id).instrs.len() as u64, (greedy.len() == before.len()).then(|| greedy[at]));
        let mut row = Row {
            block: Some(id.0),
            instrs,
            no_merging: before[at],
            greedy,
            wavesat: after[at],
            bound,
            proved: slack == 0,
            ..named.clone()
        };
        let total = &mut rows[0];
        for note in outcome
            .notes
            .iter()
            .filter(|note| note.block == id && ["merge", "pair"].iter().any(|it| note.rule.starts_with(it)))
        {
            for blocked in [&mut row.blocked, &mut total.blocked] {
                note.blocked_by.iter().for_each(|condition| *blocked.entry(condition.clone()).or_default() += 1);
            }
        }
        (total.instrs, total.no_merging, total.wavesat) =
            (total.instrs + instrs, total.no_merging + row.no_merging, total.wavesat + row.wavesat);
        (total.bound, total.proved) = (total.bound + bound, total.proved && row.proved);
        rows.push(row);
    }
    rows
}
