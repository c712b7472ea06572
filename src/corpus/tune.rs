//! Searches LLVM's scheduler flags for each module, and weights and objectives for each function.

use super::{CorpusError, Module};
use crate::bridge::Llc;
use crate::cost::{Metrics, Weights};
use crate::driver::{Format, Job, Settings};
use crate::files::{self, Stored};
use crate::optimizer::{Objective, Options, is_worse, score};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FLAGS: [&[&str]; 5] = [
    &[],
    &["-amdgpu-sched-strategy=max-ilp"],
    &["-amdgpu-use-amdgpu-trackers"],
    &["-amdgpu-sched-strategy=max-memory-clause"],
    &["-enable-misched=false"],
];

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub objective: Objective,
    pub weights: Weights,
}

/// What tuning found for one module.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Tuning {
    pub module: String,
    /// Of the module's bytes.
    pub digest: String,
    pub llc_args: Vec<String>,
    /// The functions that do not take the default.
    pub functions: BTreeMap<String, Choice>,
    /// Each function's final code with default options, and tuned.
    pub gains: Vec<(Metrics, Metrics)>,
}

impl Tuning {
    pub fn options(&self, default: &Options, function: &str) -> Options {
        self.functions.get(function).map_or_else(|| default.clone(), |choice| choice.applied_to(default))
    }
}

impl Choice {
    fn applied_to(&self, options: &Options) -> Options {
        Options { objective: self.objective, weights: Some(self.weights), ..options.clone() }
    }
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub wavesat: String,
    pub llvm: String,
    pub cpu: String,
    pub modules: Vec<Tuning>,
}

impl Stored for Profile {
    const FORMAT: &'static str = "wavesat-profile";
    const VERSION: u32 = 1;
}

impl Profile {
    pub fn new(cpu: &str, modules: Vec<Tuning>) -> Result<Profile, CorpusError> {
        Ok(Profile { wavesat: env!("CARGO_PKG_VERSION").into(), llvm: Llc::version()?, cpu: cpu.into(), modules })
    }

    /// The job that gives the tuned code for an input, wherever that file now lies.
    pub fn job_for(self, input: &Path, cpu: &str) -> Result<(Job, Tuning), CorpusError> {
        let (digest, mut job) = (files::digest(files::read(input)?), Settings::default().job(cpu, &[])?);
        if job.cpu != self.cpu {
            return Err(CorpusError::Stale(format!("it is for {}, not {}", self.cpu, job.cpu)));
        }
        let stale = || CorpusError::Stale(format!("{} has changed, or was not tuned", input.display()));
        let tuning = self.modules.into_iter().find(|module| module.digest == digest).ok_or_else(stale)?;
        if let Some(unknown) = tuning.llc_args.iter().find(|flag| !FLAGS.concat().contains(&flag.as_str())) {
            return Err(CorpusError::Stale(format!("{unknown} is no flag that tuning sets")));
        }
        job.llc_args.clone_from(&tuning.llc_args);
        Ok((job, tuning))
    }
}

/// Compiles the module `budget` times at most. No function ends worse than it is with default options.
pub fn tune(module: &Module, objective: Objective, budget: usize) -> Result<Tuning, CorpusError> {
    let job = Job::new(&module.cpu);
    let weights = job.options.costs.target(&module.cpu).map_err(crate::driver::CompileError::from)?.weights;
    let compile = |flags: &[&str], choice: Option<Choice>| {
        let options = choice.map_or(job.options.clone(), |choice| choice.applied_to(&job.options));
        let job = Job { options, llc_args: flags.iter().map(ToString::to_string).collect(), ..job.clone() };
        job.compile(&module.path, Format::Assembly).map(|compiled| compiled.functions)
    };
    let default = compile(&[], None)?;
    let rank = |at: usize, new: &Metrics| {
        let old = &default[at].after;
        (is_worse(old, new, objective), score(old, new, objective, &weights))
    };
    // The geometric mean of the costs, after the functions that lose and the objective.
    let total = |all: &[Metrics]| {
        let ranks = all.iter().enumerate().map(|(at, new)| rank(at, new));
        ranks.fold((0, 0, 0.0), |sum, (loses, (first, cost))| {
            (sum.0 + u32::from(loses), sum.1 + first, sum.2 + cost.max(1.0).ln())
        })
    };
    let afters = |flags, choice| -> Option<Vec<Metrics>> {
        compile(flags, choice)
            .ok()
            .filter(|all| all.len() == default.len())
            .map(|all| all.iter().map(|it| it.after).collect())
    };
    let (mut flags, mut best) = (FLAGS[0], default.iter().map(|function| function.after).collect::<Vec<_>>());
    let flag_tries = (budget / 2).min(FLAGS.len() - 1);
    for other in &FLAGS[1..=flag_tries] {
        if let Some(all) = afters(other, None).filter(|all| total(all) < total(&best)) {
            (flags, best) = (other, all);
        }
    }
    let choices = [
        (objective, Weights { occupancy: 0.0, ..weights }),
        (Objective::Memory, weights),
        (Objective::Latency, Weights { memory: 0.0, ..weights }),
        (objective, Weights { instruction: 4.0 * weights.instruction, ..weights }),
        (objective, Weights { latency: 4.0 * weights.latency, ..weights }),
        (Objective::Occupancy, weights),
        (Objective::Size, weights),
    ];
    let mut functions = BTreeMap::new();
    for (objective, weights) in choices.into_iter().take(budget.saturating_sub(1 + flag_tries)) {
        let choice = Choice { objective, weights };
        for (at, new) in afters(flags, Some(choice)).into_iter().flatten().enumerate() {
            if rank(at, &new) < rank(at, &best[at]) {
                best[at] = new;
                functions.insert(default[at].name.clone(), choice);
            }
        }
    }
    Ok(Tuning {
        module: module.name.display().to_string(),
        digest: files::digest(files::read(&module.path)?),
        llc_args: flags.iter().map(ToString::to_string).collect(),
        functions,
        gains: default.iter().map(|function| function.after).zip(best).collect(),
    })
}
