//! What a user can choose about the search.

use crate::cost::Costs;
use crate::rules::RuleSet;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How hard to search.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// One candidate, judged by the cost model
    Quick,
    /// Several candidates, judged on final code
    #[default]
    Full,
    /// As full, and a SAT solver proves or improves the merges
    Exact,
}

/// What comes first. No objective gives up a wave or takes more scratch.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// The weights of the cost file
    #[default]
    Balanced,
    /// The fewest memory instructions
    Memory,
    /// The most waves
    Occupancy,
    /// The fewest bytes
    Size,
    /// The fewest estimated cycles
    Latency,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub effort: Effort,
    pub objective: Objective,
    /// For one function. With a limit, the result depends on the machine's speed.
    pub time_limit: Option<Duration>,
    pub rules: RuleSet,
    pub costs: Costs,
    /// Replaces the weights of the cost file.
    pub weights: Option<crate::cost::Weights>,
    /// Takes each rule's first match and keeps no alternatives, to measure what the e-graph adds.
    pub first_match: bool,
    /// Fills [`super::Outcome::notes`].
    pub explain: bool,
}
