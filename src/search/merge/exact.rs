//! Hands the choice among all legal merges of a run to the solver.

use super::Merger;
use super::cover::Cover;
use super::plan::Merge;
use super::runs::{Run, rule_for};
use crate::machine::Family;
use crate::rules::Builtin;
use std::time::Instant;

/// Past this many choices that do not fit the registers, the bound is left as it is.
const MAX_REFUSALS: usize = 2000;

pub fn cover(run: &Run, candidates: &[Merge]) -> Cover {
    Cover { accesses: run.members.len(), groups: candidates.iter().map(|merge| merge.members.clone()).collect() }
}

impl Merger<'_, '_> {
    /// Each range of neighbours by offset that one access can cover, and each LDS pair.
    pub fn candidates(&self, run: &Run) -> Vec<Merge> {
        let members = run.by_offset();
        let mut all = Vec::new();
        for (place, &first) in members.iter().enumerate() {
            for (end, &last) in members.iter().enumerate().skip(place + 1) {
                let is_near =
                    run.members[last].start - run.members[first].start < 64 && self.tally.is_on(rule_for(&run.form));
                let window = is_near.then(|| self.window(run, &members[place..=end]).ok()).flatten();
                let dwords = run.members[first].data.len();
                let pairs = run.form.family == Family::Lds && dwords <= 2 && dwords == run.members[last].data.len();
                let rules =
                    [Builtin::PairLds, Builtin::RebaseLds].into_iter().filter(|&rule| pairs && self.tally.is_on(rule));
                all.extend(
                    window
                        .into_iter()
                        .chain(rules.filter_map(|rule| self.pair(run, [first, last], dwords as u8, rule)).take(1)),
                );
            }
        }
        all
    }

    /// Takes merges whose registers are reserved, and returns such merges.
    pub fn improve(&mut self, run: &Run, mut merges: Vec<Merge>, deadline: Option<Instant>) -> Vec<Merge> {
        let candidates = self.candidates(run);
        if candidates.is_empty() {
            return merges;
        }
        merges.iter().for_each(|merge| self.account(run, merge, -1));
        let remaining = run.members.len() - merges.iter().map(|merge| merge.members.len() - 1).sum::<usize>();
        let (problem, mut refusals) = (cover(run, &candidates), 0);
        let mut solution = problem.solve(remaining, deadline, |chosen| {
            let fitting = chosen.iter().take_while(|&&at| self.reserve(run, &candidates[at])).count();
            chosen[..fitting].iter().for_each(|&at| self.account(run, &candidates[at], -1));
            refusals += usize::from(fitting < chosen.len());
            // The empty clause ends the search.
            chosen.get(..=fitting).map(|too_many| if refusals < MAX_REFUSALS { too_many.to_vec() } else { Vec::new() })
        });
        if refusals >= MAX_REFUSALS {
            solution.bound = problem.solve(solution.remaining, deadline, |_| None).bound;
        }
        if let Some(better) = solution.better {
            merges = better.into_iter().map(|at| candidates[at].clone()).collect();
        }
        merges.retain(|merge| self.reserve(run, merge));
        let remaining = run.members.len() - merges.iter().map(|merge| merge.members.len() - 1).sum::<usize>();
        *self.tally.merged.entry(run.members[0].block).or_default() += (run.members.len() - remaining) as u32;
        *self.tally.slack.entry(run.members[0].block).or_default() += remaining.saturating_sub(solution.bound) as u32;
        merges
    }
}
