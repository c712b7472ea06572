//! Joins loads of constants in blocks that do not follow each other, at a block above them all.

use super::Merger;
use super::plan::Merge;
use super::runs::Run;
use crate::machine::Family;
use crate::search::room::Site;

/// How many earlier groups a group tries to join.
const TRIES: usize = 12;

/// Loads that are one instruction so far.
struct Group {
    members: Vec<usize>,
    site: Site,
    merge: Option<Merge>,
}

impl Merger<'_, '_> {
    /// `run` has all loads of one base. Takes merges whose registers are reserved, and returns such merges.
    pub fn gather(&mut self, run: &Run, merges: Vec<Merge>) -> Vec<Merge> {
        let mut is_alone = vec![true; run.members.len()];
        merges.iter().flat_map(|merge| &merge.members).for_each(|&at| is_alone[at] = false);
        let alone = (0..run.members.len()).filter(|&at| is_alone[at]);
        let mut waiting: Vec<Group> = merges
            .into_iter()
            .map(|merge| Group { members: merge.members.clone(), site: merge.site, merge: Some(merge) })
            .chain(alone.map(|at| Group { members: vec![at], site: run.members[at].site(), merge: None }))
            .collect();
        waiting.sort_by_key(|group| self.room.point(group.site));
        let mut groups: Vec<Group> = Vec::new();
        for group in waiting {
            let start = run.members[group.members[0]].start;
            let is_near = |other: &&mut Group| (run.members[other.members[0]].start - start).abs() < 64;
            if !groups.iter_mut().rev().filter(is_near).take(TRIES).any(|other| self.absorb(run, other, &group)) {
                groups.push(group);
            }
        }
        groups.into_iter().filter_map(|group| group.merge).collect()
    }

    fn absorb(&mut self, run: &Run, early: &mut Group, late: &Group) -> bool {
        let program = self.program;
        let above = program.cfg.common_dominator(early.site.0, late.site.0);
        let site = if above == early.site.0 { early.site } else { (above, program.end_for_scalars(above)) };
        // A descriptor that nothing has used yet may be junk.
        let is_used = || run.members.iter().any(|member| program.cfg.dominates(member.block, above));
        if run.form.family == Family::ScalarBuffer && !is_used() {
            return false;
        }
        let mut members = [&early.members[..], &late.members].concat();
        members.sort_by_key(|&at| (run.members[at].start, run.members[at].end()));
        let old = early.merge.iter().chain(&late.merge);
        let saved: f64 = old.clone().map(|merge| merge.saved).sum();
        let Some(merge) = self.window_at(run, &members, site).ok().filter(|merge| merge.saved > saved) else {
            return false;
        };
        old.clone().for_each(|merge| self.account(run, merge, -1));
        if !self.reserve(run, &merge) {
            old.for_each(|merge| self.account(run, merge, 1));
            return false;
        }
        *early = Group { members, site, merge: Some(merge) };
        true
    }
}
