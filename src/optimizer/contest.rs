//! Lets candidates compete with LLVM's code, and applies the best one that the validator proves.

use super::judge::{is_worse, score};
use super::plan::{Candidate, Care, Plan, Problem};
use super::{Effort, LeftAlone, Note, Objective, Outcome};
use crate::bridge::{Compiler, Rewrite};
use crate::cost::{Metrics, Usage, measure};
use crate::machine::Instr;
use crate::rules::Tally;
use crate::validate::validate;
use rustc_hash::FxHashSet;
use std::time::Instant;

impl Plan {
    const BOLD: Plan =
        Plan { unspill: true, reach: u32::MAX, spare_waves: 0, merge: true, rounds: 2, thrift: 2.0, headroom: 0 };
    const NEAR: Plan = Plan { reach: 48, rounds: 1, ..Plan::BOLD };

    /// From bold to careful.
    pub const LADDER: [Plan; 5] = [
        Plan::BOLD,
        Plan { spare_waves: 1, thrift: 1000.0, ..Plan::NEAR },
        Plan { headroom: 20, ..Plan::NEAR },
        Plan { unspill: false, ..Plan::NEAR },
        Plan { unspill: false, reach: 4, merge: false, ..Plan::NEAR },
    ];
}

/// A candidate with more waves must be this fast, or those with fewer are tried beside it.
const FAST: f64 = 0.75;
/// Up to this many instructions, LLVM's scheduler always gets its try.
const SMALL: u64 = 1000;

struct Entry<'a> {
    candidate: Candidate<'a>,
    keep_order: bool,
    metrics: Metrics,
}

pub struct Contest<'a, 'c> {
    problem: &'a Problem<'a>,
    compiler: Option<&'c mut Compiler>,
    baseline: Metrics,
    best: Option<Entry<'a>>,
    /// What the first search saw, for a function that stays as it is.
    first_tally: Option<Tally<'a>>,
    /// The first thing that went wrong with any candidate.
    trouble: Option<LeftAlone>,
}

impl<'a, 'c> Contest<'a, 'c> {
    pub fn new(problem: &'a Problem<'a>, compiler: Option<&'c mut Compiler>) -> Contest<'a, 'c> {
        Contest { problem, compiler, baseline: Metrics::default(), best: None, first_tally: None, trouble: None }
    }

    pub fn run(mut self) -> Outcome {
        let problem = self.problem;
        let last =
            self.compiler.as_mut().filter(|_| !problem.is_blind).map(|compiler| compiler.final_code(None)).transpose();
        match last {
            Ok(last) => {
                self.baseline = measure(last.as_ref().unwrap_or(problem.original), &problem.target);
                self.search();
            }
            Err(cause) => self.trouble = Some(LeftAlone::Failed(cause.to_string())),
        }
        self.finish()
    }

    fn search(&mut self) {
        let problem = self.problem;
        let thorough = problem.options.effort != Effort::Quick;
        let has_spills = problem.original.instrs().any(|instr| instr.name().starts_with("SI_SPILL"));
        for (step, mut plan) in Plan::LADDER.into_iter().enumerate() {
            let smaller = Usage { vgprs: problem.usage.vgprs * 7 / 8, ..problem.usage };
            let is_near_step = !self.has_gained() && problem.occupancy.waves(smaller) > problem.waves();
            let is_wanted = match step {
                1 => self
                    .best
                    .as_ref()
                    .is_none_or(|best| thorough && (best.metrics.spills > 0 && has_spills || is_near_step)),
                2 => {
                    has_spills
                        && self
                            .best
                            .as_ref()
                            .is_none_or(|best| thorough && best.metrics.scratch > 0 && best.metrics.spills > 64)
                }
                3 => has_spills && self.best.is_none(),
                _ => self.best.is_none(),
            };
            if !is_wanted || step > 0 && problem.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                continue;
            }
            plan.rounds = if thorough { plan.rounds } else { 1 };
            let draft = match problem.draft(plan) {
                Ok(draft) => draft,
                Err(cause) => return self.trouble = Some(LeftAlone::Unsupported(cause.into())),
            };
            self.first_tally.get_or_insert_with(|| draft.tally.clone());
            let effort = if thorough { Care::Thorough } else { Care::Quick };
            let mut higher = if !self.has_gained() && step < 2 { problem.climb(&draft, effort) } else { Vec::new() };
            // The highest occupancy may leave too few registers to hide latency.
            while let Some(candidate) = higher.pop() {
                self.enter(candidate, true);
                if !thorough || !self.is_slow() {
                    break;
                }
            }
            if (self.is_slow() && (step == 0 || self.best.is_none()) || thorough && has_spills && !self.has_gained())
                && let Some(level) = problem.allocate(&draft, problem.waves(), effort)
            {
                self.enter(level, true);
            }
            let is_cheap_to_try = step == 0 && self.baseline.instrs <= SMALL;
            let is_no_faster = self.best.as_ref().is_none_or(|best| best.metrics.cycles >= self.baseline.cycles);
            if thorough
                && (is_no_faster || is_cheap_to_try)
                && !self.has_gained()
                && let Some(unordered) = problem.allocate(&draft, problem.waves(), Care::LeaveOrder)
            {
                self.enter(unordered, false);
            }
        }
    }

    /// Whether a candidate with fewer waves than the best so far might still beat it.
    fn is_slow(&self) -> bool {
        let options = self.problem.options;
        let waves_count = matches!(options.objective, Objective::Balanced | Objective::Occupancy);
        self.best.as_ref().is_none_or(|best| {
            options.effort != Effort::Quick
                && (!waves_count || best.metrics.cycles as f64 > FAST * self.baseline.cycles as f64)
        })
    }

    fn has_gained(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.metrics.waves > self.baseline.waves)
    }

    fn enter(&mut self, candidate: Candidate<'a>, keep_order: bool) {
        let problem = self.problem;
        let sealed = candidate.sealed();
        let metrics = match self.compiler.as_mut().filter(|_| !problem.is_blind) {
            None => measure(&sealed, &problem.target),
            Some(compiler) => match compiler.final_code(Some(Rewrite { function: &sealed, keep_order })) {
                Ok(last) => measure(&last, &problem.target),
                Err(cause) => {
                    self.trouble.get_or_insert(LeftAlone::Failed(cause.to_string()));
                    return;
                }
            },
        };
        let (objective, baseline) = (problem.options.objective, &self.baseline);
        let score = |metrics: &Metrics| score(baseline, metrics, objective, &problem.target.weights);
        let leader = self.best.as_ref().map_or(baseline, |best| &best.metrics);
        // A cost file that allows scalar memory accepts its slots as the price of a wave.
        let scalar_slots: FxHashSet<_> = candidate.code.instrs().filter_map(Instr::scalar_cell).collect();
        let bought =
            if problem.target.scalar_spills && metrics.waves > baseline.waves { scalar_slots.len() } else { 0 };
        // With its first slot, a function also gets one for frame lowering.
        let allowance = if bought > 0 { 4 * (bought as u64 + 1) } else { 0 };
        if is_worse(&Metrics { scratch: baseline.scratch + allowance, ..*baseline }, &metrics, objective)
            || score(&metrics) >= score(leader)
        {
            return;
        }
        match validate(problem.original, &candidate.code) {
            Ok(()) => self.best = Some(Entry { candidate, keep_order, metrics }),
            Err(mismatch) => _ = self.trouble.get_or_insert(LeftAlone::Refused(mismatch.to_string())),
        }
    }

    fn finish(self) -> Outcome {
        let (problem, before) = (self.problem, self.baseline);
        let refused =
            self.trouble.as_ref().filter(|it| !matches!(it, LeftAlone::Unsupported(_))).map(ToString::to_string);
        let unchanged = Outcome {
            before,
            after: before,
            measured_final: !problem.is_blind,
            setback: refused,
            ..Outcome::default()
        };
        let Some(Entry { candidate, keep_order, metrics }) = self.best else {
            let mut notes =
                self.first_tally.as_ref().map_or(Vec::new(), |tally| Note::of_events(problem.original, tally));
            // The merges that were found and not taken are room for a better choice too.
            let slack = self
                .first_tally
                .map(|tally| {
                    tally
                        .slack
                        .iter()
                        .map(|(&block, slack)| (block, slack + tally.merged.get(&block).unwrap_or(&0)))
                        .collect()
                })
                .unwrap_or_default();
            notes.retain(|note| note.blocked_by.is_some());
            return Outcome { left_alone: self.trouble.or(Some(LeftAlone::NoGain)), notes, slack, ..unchanged };
        };
        let code = candidate.sealed();
        if let Some(Err(cause)) = self.compiler.map(|compiler| compiler.apply(Rewrite { function: &code, keep_order }))
        {
            return Outcome { left_alone: Some(LeftAlone::Failed(cause.to_string())), ..unchanged };
        }
        let notes = Note::of_events(problem.original, &candidate.tally);
        Outcome {
            after: metrics,
            code: Some(candidate.code),
            rules: candidate.tally.uses(),
            notes,
            slack: candidate.tally.slack,
            ..unchanged
        }
    }
}
