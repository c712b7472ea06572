//! What became of a module's functions, as `--stats` writes it.

use crate::cost::Metrics;
use crate::files::Stored;
use crate::optimizer::{LeftAlone, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct FunctionStats {
    pub name: String,
    pub before: Metrics,
    pub after: Metrics,
    /// Whether the metrics are of final code, or estimates of it.
    pub measured_final: bool,
    /// Why the function keeps LLVM's code, if it does.
    pub left_alone: Option<LeftAlone>,
    /// The first candidate that the validator or LLVM refused, even if another was taken.
    pub setback: Option<String>,
    /// With exact effort, the fewest memory instructions that any choice among the merges might leave.
    pub memory_bound: Option<u64>,
    /// How often each rule was used.
    pub rules: BTreeMap<String, u32>,
}

impl FunctionStats {
    pub fn new(name: &str, outcome: Outcome) -> FunctionStats {
        let slack = outcome.slack.values().map(|&slack| u64::from(slack)).reduce(|a, b| a + b);
        let memory_bound = slack.map(|slack| outcome.after.memory.saturating_sub(slack));
        let Outcome { before, after, measured_final, left_alone, setback, rules, .. } = outcome;
        FunctionStats { name: name.into(), before, after, measured_final, left_alone, setback, memory_bound, rules }
    }

    /// For a function that the bridge could not describe to us.
    pub fn unreadable(name: &str, cause: String) -> FunctionStats {
        FunctionStats::new(name, Outcome { left_alone: Some(LeftAlone::Unsupported(cause)), ..Outcome::default() })
    }

    /// What the user should hear of, if the optimizer could not do its work.
    pub fn warning(&self) -> Option<String> {
        let reason = self.left_alone.as_ref().filter(|reason| !matches!(reason, LeftAlone::NoGain | LeftAlone::Off))?;
        Some(format!("{} keeps LLVM's code: {reason}", self.name))
    }
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Stats {
    pub wavesat: String,
    pub cpu: String,
    /// How often each rule was used, in all functions.
    pub rules: BTreeMap<String, u32>,
    pub functions: Vec<FunctionStats>,
}

impl Stored for Stats {
    const FORMAT: &'static str = "wavesat-stats";
    const VERSION: u32 = 1;
}

impl Stats {
    pub fn new(cpu: &str, functions: Vec<FunctionStats>) -> Stats {
        let mut rules = BTreeMap::new();
        for (rule, uses) in functions.iter().flat_map(|function| &function.rules) {
            *rules.entry(rule.clone()).or_default() += uses;
        }
        Stats { wavesat: env!("CARGO_PKG_VERSION").into(), cpu: cpu.into(), rules, functions }
    }
}
