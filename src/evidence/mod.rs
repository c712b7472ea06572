//! Evidence that the optimizer and its checks are right: random functions, and injected faults.

mod faults;
mod generate;
mod statements;

pub use faults::Fault;
pub use generate::generate;

use crate::interpret::{compare, compare_with_doubts};
use crate::machine::Function;
use crate::optimizer::{Options, sampled_candidates};
use crate::validate::validate;
use std::collections::BTreeMap;

/// What the checks made of the candidates for some generated functions.
#[derive(Default, Debug)]
pub struct Trial {
    pub candidates: u64,
    /// How often each rule was used.
    pub rules: BTreeMap<String, u64>,
    /// Candidates that the interpreter shows to be wrong, and whether the validator let them pass.
    pub wrong: Vec<(String, bool)>,
    /// Candidates that the validator cannot prove although they ran alike.
    pub unproved: Vec<String>,
}

impl Trial {
    /// Optimizes one generated function, and runs both checks on the candidates of one plan.
    pub fn of_seed(seed: u64, options: &Options) -> Trial {
        let (before, mut trial) = (generate(seed), Trial::default());
        let mut candidates = sampled_candidates(&before, options, seed);
        candidates.dedup_by(|a, b| a.code == b.code);
        for candidate in candidates {
            trial.candidates += 1;
            candidate
                .rules
                .into_iter()
                .for_each(|(rule, uses)| *trial.rules.entry(rule).or_default() += u64::from(uses));
            match (compare(&before, &candidate.code, seed..seed.saturating_add(1)), validate(&before, &candidate.code))
            {
                (Err(difference), proof) => trial.wrong.push((format!("function {seed}: {difference}"), proof.is_ok())),
                (_, Err(mismatch)) => trial.unproved.push(format!("function {seed}: {mismatch}")),
                _ => continue,
            }
            break;
        }
        trial
    }

    /// The same for many functions, on all cores.
    pub fn of_seeds(seeds: std::ops::Range<u64>, options: &Options) -> Trial {
        use rayon::prelude::*;
        seeds.into_par_iter().map(|seed| Trial::of_seed(seed, options)).reduce(Trial::default, |mut all, more| {
            all.candidates += more.candidates;
            more.rules.into_iter().for_each(|(rule, uses)| *all.rules.entry(rule).or_default() += uses);
            all.wrong.extend(more.wrong);
            all.unproved.extend(more.unproved);
            all
        })
    }
}

/// What the checks made of one injected fault.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub fault: Fault,
    /// The interpreter saw a difference.
    pub matters: bool,
    pub is_refused: bool,
}

/// Injects each kind of fault into a correct result, where it fits.
pub fn inject_faults(before: &Function, after: &Function, seed: u64) -> Vec<Verdict> {
    let judge = |fault: Fault| {
        let broken = fault.inject(after, seed)?;
        Some(Verdict {
            fault,
            matters: compare_with_doubts(before, &broken, 0..1, 0).is_err(),
            is_refused: validate(before, &broken).is_err(),
        })
    };
    Fault::ALL.into_iter().filter_map(judge).collect()
}
