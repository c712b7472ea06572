//! Optimizes one function: makes candidates, proves them, and keeps the best.

mod contest;
mod export;
mod judge;
mod options;
mod outcome;
mod plan;

pub use export::Export;
pub use judge::{is_worse, score};
pub use options::{Effort, Objective, Options};
pub use outcome::{LeftAlone, Note, Outcome};

use crate::bridge::Compiler;
use crate::cost::{Occupancy, Usage, measure};
use crate::machine::{Function, normalize};
use contest::Contest;
use plan::{Care, Plan, Problem};

/// Optimizes a function. With a `compiler`, candidates are judged on final code and the best is applied.
pub fn optimize(function: &Function, options: &Options, compiler: Option<&mut Compiler>) -> Outcome {
    let original = normalize(function);
    let tries = compiler.as_ref().is_some_and(|compiler| compiler.can_try()) && options.effort != Effort::Quick;
    let problem = match problem(&original, options, !tries) {
        Ok(problem) => problem,
        Err(reason) => return Outcome { left_alone: Some(reason), ..Outcome::default() },
    };
    if options.rules.rules().is_empty() || compiler.as_ref().is_some_and(|compiler| !compiler.may_optimize()) {
        let last = compiler.filter(|_| tries).and_then(|compiler| compiler.final_code(None).ok());
        let before = measure(last.as_ref().unwrap_or(&original), &problem.target);
        return Outcome {
            before,
            after: before,
            measured_final: last.is_some(),
            left_alone: Some(LeftAlone::Off),
            ..Outcome::default()
        };
    }
    Contest::new(&problem, compiler).run()
}

fn problem<'a>(original: &'a Function, options: &'a Options, is_blind: bool) -> Result<Problem<'a>, LeftAlone> {
    let mut target =
        options.costs.target(&original.context.cpu).map_err(|cause| LeftAlone::Unsupported(cause.to_string()))?;
    target.weights = options.weights.unwrap_or(target.weights);
    if options.objective == Objective::Size {
        target.weights.size = 1.0;
    }
    let deadline = options.time_limit.map(|limit| std::time::Instant::now() + limit);
    Ok(Problem {
        deadline,
        occupancy: Occupancy::new(&target, original),
        usage: Usage::of(original),
        original,
        options,
        target,
        is_blind,
    })
}

/// Every candidate that the search makes of a normalized function, good or bad, and unproved.
/// This is for tests of the search and of the checks.
pub fn unproved_candidates(function: &Function, options: &Options) -> Vec<Unproved> {
    candidates_of(&Plan::LADDER, function, options)
}

/// The same for one plan, which a seed picks. The boldest comes up most often.
pub fn sampled_candidates(function: &Function, options: &Options, seed: u64) -> Vec<Unproved> {
    let plan = Plan::LADDER.get((seed % 8) as usize).unwrap_or(&Plan::LADDER[0]);
    candidates_of(&[*plan], function, options)
}

fn candidates_of(plans: &[Plan], function: &Function, options: &Options) -> Vec<Unproved> {
    let Ok(problem) = problem(function, options, false) else { return Vec::new() };
    let drafts = plans.iter().copied().filter_map(|plan| problem.draft(plan).ok());
    let candidates = drafts.flat_map(|draft| {
        [problem.allocate(&draft, problem.waves(), Care::Thorough), problem.climb(&draft, Care::Thorough).pop()]
    });
    candidates.flatten().map(|it| Unproved { rules: it.tally.uses(), code: it.code }).collect()
}

/// New code, and how often each rule was used in it.
pub struct Unproved {
    pub code: Function,
    pub rules: std::collections::BTreeMap<String, u32>,
}
