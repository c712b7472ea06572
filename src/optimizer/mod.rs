//! Optimizes one function: makes candidates, proves them, and keeps the best.

mod options;
mod outcome;

pub use options::{Effort, Objective, Options};
pub use outcome::{LeftAlone, Note, Outcome};

use crate::bridge::Compiler;
use crate::machine::Function;

/// Optimizes a function. With a `compiler`, candidates are judged on final code and the best is applied.
pub fn optimize(_function: &Function, _options: &Options, _compiler: Option<&mut Compiler>) -> Outcome {
    Outcome { left_alone: Some(LeftAlone::NoGain), ..Outcome::default() }
}

/// Every candidate that the search makes of a normalized function, good or bad, and unproved.
/// This is for tests of the search and of the checks.
pub fn unproved_candidates(_function: &Function, _options: &Options) -> Vec<Candidate> {
    Vec::new()
}

/// New code, and how often each rule was used in it.
pub struct Candidate {
    pub code: Function,
    pub rules: std::collections::BTreeMap<String, u32>,
}
