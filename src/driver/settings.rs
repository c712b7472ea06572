//! The choices that the command line, the plugin and stored runs have in common.

use super::{Greedy, Job};
use crate::cost::{CostError, Costs};
use crate::optimizer::{Effort, Objective, Options};
use crate::rules::{RuleError, RuleSet};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error(transparent)]
    Rules(#[from] RuleError),
    #[error(transparent)]
    Cost(#[from] CostError),
    #[error("a time limit of {0} is not a number of seconds above zero")]
    TimeLimit(f64),
}

#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Search", about = None, long_about = None)]
pub struct Settings {
    /// How hard to search [default: full; in the plugin, quick]
    #[arg(long, value_enum, ignore_case = true)]
    pub effort: Option<Effort>,
    /// What comes first; no objective gives up a wave or takes more scratch
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub objective: Objective,
    /// Seconds for each function, after which the best result so far is taken
    #[arg(long, value_name = "SECONDS")]
    pub time_limit: Option<f64>,
    /// Whether LLVM's own load/store merging and exec fusion run first
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub greedy: Greedy,
    /// Read the rules from this folder, in place of the built-in ones
    #[arg(long, value_name = "DIR")]
    pub rules: Option<PathBuf>,
    /// Switch off a rule, a family of rules, or `all`; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub no_rule: Vec<String>,
    /// Change or add a processor's facts and weights
    #[arg(long, value_name = "FILE")]
    pub cost: Option<PathBuf>,
    /// Take each rule's first match and keep no alternatives, to measure what the e-graph adds
    #[arg(long)]
    pub first_match: bool,
}

impl Settings {
    /// Reads the rule and cost files.
    pub fn options(&self) -> Result<Options, SettingsError> {
        let mut options = Options {
            effort: self.effort.unwrap_or_default(),
            objective: self.objective,
            time_limit: self.time_limit.map(duration).transpose()?,
            first_match: self.first_match,
            ..Options::default()
        };
        if let Some(folder) = &self.rules {
            options.rules = RuleSet::from_dir(folder)?;
        }
        if let Some(file) = &self.cost {
            options.costs = Costs::with_file(file)?;
        }
        self.no_rule.iter().try_for_each(|name| options.rules.disable(name))?;
        Ok(options)
    }

    /// Changes whenever the settings do, or a file that they name.
    pub fn fingerprint(&self) -> Result<String, SettingsError> {
        let options = self.options()?;
        let rules: Vec<_> = options.rules.rules().iter().map(|rule| rule.definition.as_str()).collect();
        let targets: Vec<_> = options.costs.processors().iter().map(|cpu| options.costs.target(cpu).ok()).collect();
        Ok(format!("{self:?} {rules:?} {targets:?}"))
    }

    pub fn job(&self, cpu: &str, llc_args: &[String]) -> Result<Job, SettingsError> {
        let cpu = cpu.trim().to_ascii_lowercase();
        Ok(Job { cpu, options: self.options()?, greedy: self.greedy, llc_args: llc_args.to_vec() })
    }
}

fn duration(seconds: f64) -> Result<Duration, SettingsError> {
    // Past a century, adding it to a clock could overflow.
    let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
    limit.map(|limit| limit.min(Duration::from_secs(u32::MAX.into()))).ok_or(SettingsError::TimeLimit(seconds))
}
