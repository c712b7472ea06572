//! Cuts a run into the accesses that cost least, by dynamic programming over its offsets.

use super::runs::{Member, Run};
use super::{Appetite, Merger};
use crate::machine::{BlockId, Family, MemoryForm};
use crate::rules::Builtin;
use crate::search::room::Site;
use std::ops::Range;

/// Two bytes this close lie in the same page or in neighbouring ones.
const PAGE: i64 = 4096;

/// What an access weighs when only their number counts.
pub const FEWEST: f64 = 1e4;

/// One new access.
#[derive(Clone)]
pub struct Merge {
    pub form: MemoryForm,
    /// Positions in the run.
    pub members: Vec<usize>,
    /// Where the access goes.
    pub site: Site,
    /// Where each element starts, in bytes from the old base, and what is added to that base.
    pub starts: Vec<i64>,
    pub rebase: i64,
    pub rule: Builtin,
    pub saved: f64,
}

impl Merge {
    pub fn width(&self) -> usize {
        usize::from(self.form.dwords) * self.starts.len()
    }

    /// Where the dword at an offset lies in the data.
    pub fn slot(&self, offset: i64) -> usize {
        let element = self.starts.iter().rposition(|&start| start <= offset).expect("a member lies inside");
        element * usize::from(self.form.dwords) + (offset - self.starts[element]) as usize / 4
    }
}

impl Merger<'_, '_> {
    /// `members` are positions in the run, by ascending offset.
    pub fn widest(&mut self, run: &Run, members: &[usize]) -> Vec<Merge> {
        let longest = if run.form.is_scalar() { 64 } else { 16 };
        // The best gain over each prefix, where its last access starts, and that access.
        let mut best: Vec<(f64, usize, Option<Merge>)> = vec![(0.0, 0, None)];
        for end in 1..=members.len() {
            let mut choice = (best[end - 1].0, end - 1, None);
            let last = run.members[members[end - 1]].end();
            for start in (0..end - 1).rev().take_while(|&start| last - run.members[members[start]].start <= longest) {
                match self.window(run, &members[start..end]) {
                    Ok(merge) if best[start].0 + merge.saved > choice.0 => {
                        choice = (best[start].0 + merge.saved, start, Some(merge))
                    }
                    Err(condition) if start + 2 == end => {
                        self.missed(run, &members[start..end], super::runs::rule_for(&run.form), condition)
                    }
                    _ => {}
                }
            }
            best.push(choice);
        }
        let chain = std::iter::successors(Some(members.len()), |&end| (end > 0).then(|| best[end].1));
        chain.filter_map(|end| best[end].2.clone()).collect()
    }

    pub fn window(&self, run: &Run, chosen: &[usize]) -> Result<Merge, &'static str> {
        self.window_at(run, chosen, self.site(run, chosen).ok_or("cannot-fault")?)
    }

    pub fn window_at(&self, run: &Run, chosen: &[usize], site: Site) -> Result<Merge, &'static str> {
        let members = || chosen.iter().map(|&at| &run.members[at]);
        let (low, high) = (run.members[chosen[0]].start, members().map(Member::end).max().unwrap_or(0));
        let used = members()
            .fold((0, low), |(used, end), it| (used + (it.end() - it.start.max(end)).max(0) / 4, end.max(it.end())))
            .0;
        self.model(run, chosen, site).ok_or("base-available")?;
        let stays_in_block = members().all(|it| it.block == site.0);
        let all_exist = members().all(|it| it.anywhere || it.block == site.0);
        let rule = if stays_in_block { super::runs::rule_for(&run.form) } else { Builtin::MergeAcrossBlocks };
        let gap_is_harmless =
            !run.form.store && matches!(run.form.family, Family::Scalar | Family::ScalarBuffer | Family::Global);
        let max_gap = if gap_is_harmless { self.tally.max_gap(rule).into() } else { 0 };
        let context = self.program.context();
        let sizes: &[i64] = match run.form.is_scalar() {
            true if context.generation() >= 12 => &[1, 2, 3, 4, 8, 16],
            true => &[1, 2, 4, 8, 16],
            false => &[1, 2, 3, 4],
        };
        let mut best = Err("same-base");
        for &size in sizes.iter().filter(|&&size| 4 * size >= high - low && size - used <= max_gap).take(2) {
            for start in (high - 4 * size..=low).rev().step_by(4).take(4) {
                let merge = self.form_for(run, start, size).and_then(|(form, starts)| {
                    let is_safe = size == used && all_exist || self.cannot_fault(run, site.0, start..start + 4 * size);
                    let merge = Merge { form, members: chosen.to_vec(), site, starts, rebase: 0, rule, saved: 0.0 };
                    let saved = self.gain(run, &merge, (size - used) as f64);
                    if !is_safe {
                        Err("cannot-fault")
                    } else {
                        (saved > 0.0).then_some(Merge { saved, ..merge }).ok_or("aligned-tuple")
                    }
                });
                if best.as_ref().map_or(true, |best: &Merge| merge.as_ref().is_ok_and(|merge| merge.saved > best.saved))
                {
                    best = merge;
                }
            }
        }
        best
    }

    /// The last store, or the latest load of the run that comes before all the chosen ones on every path.
    fn site(&self, run: &Run, chosen: &[usize]) -> Option<Site> {
        if run.form.store {
            return Some(run.members[*chosen.iter().max()?].site());
        }
        let reaches =
            |anchor: &&Member| chosen.iter().all(|&at| self.program.cfg.dominates(anchor.block, run.members[at].block));
        run.members[..=*chosen.iter().min()?].iter().rev().find(reaches).map(Member::site)
    }

    /// A member whose address registers hold the base at a site.
    pub fn model<'m>(&self, run: &'m Run, chosen: &[usize], site: Site) -> Option<&'m Member> {
        let has_base = |member: &&Member| {
            let dominates = |from: Site| {
                self.program.cfg.dominates(from.0, site.0) && self.room.point(from) <= self.room.point(site)
            };
            member.base_from.is_some_and(dominates)
        };
        let mut members = chosen.iter().map(|&at| &run.members[at]);
        members.clone().chain(&run.members).find(|member| member.site() == site).or_else(|| members.find(has_base))
    }

    fn alignment(&self, run: &Run, offset: i64) -> i64 {
        let of = |member: &Member| 1 << ((offset - member.start) | member.align).trailing_zeros();
        run.members.iter().map(of).max().unwrap_or(1)
    }

    fn form_for(&self, run: &Run, start: i64, size: i64) -> Result<(MemoryForm, Vec<i64>), &'static str> {
        let form = MemoryForm { dwords: size as u8, ..run.form };
        let natural = (4 * size as u64).next_power_of_two() as i64;
        // A buffer access that is partly out of range is dropped whole.
        if matches!(form.family, Family::Lds | Family::Buffer) && self.alignment(run, start) < natural {
            let halves = [start, start + 2 * size];
            let pairs = form.family == Family::Lds && size % 2 == 0 && self.tally.is_on(Builtin::PairLds);
            return self
                .pair_form(run, halves, size as u8 / 2, 0)
                .filter(|_| pairs)
                .map(|form| (form, halves.into()))
                .ok_or("aligned-address");
        }
        form.offset_range(self.program.context()).contains(&start).then_some((form, vec![start])).ok_or("offset-fits")
    }

    fn pair_form(&self, run: &Run, starts: [i64; 2], dwords: u8, rebase: i64) -> Option<MemoryForm> {
        let element = 4 * i64::from(dwords);
        let fits = |stride: &i64| {
            starts.iter().all(|start| (start - rebase) % stride == 0 && (0..256).contains(&((start - rebase) / stride)))
        };
        let stride = [element, 64 * element].into_iter().find(fits)?;
        starts.iter().all(|&start| self.alignment(run, start) >= element).then_some(MemoryForm {
            dwords,
            pair_stride: Some(stride),
            ..run.form
        })
    }

    /// Whether every page of the range is touched anyway, or known to exist, where a block runs.
    fn cannot_fault(&self, run: &Run, block: BlockId, range: Range<i64>) -> bool {
        let near = run.touched.partition_point(|it| it.start < range.start - PAGE / 2)
            ..run.touched.partition_point(|it| it.start < range.end + PAGE / 2);
        let is_sure = |it: &&Member| it.anywhere || self.program.cfg.dominates(it.block, block);
        let sure = || run.touched[near.clone()].iter().filter(is_sure);
        // A page boundary is a multiple of any smaller alignment.
        let (phase, align) = sure().map(|it| (it.start, it.align.min(PAGE))).max_by_key(|it| it.1).unwrap_or((0, 1));
        let chunk = |offset: i64| (offset - phase).div_euclid(align);
        let below = |offset| sure().any(|it| chunk(it.start) <= chunk(offset) && range.end - it.start < PAGE / 2);
        let above = |offset| sure().any(|it| chunk(it.end() - 1) >= chunk(offset) && it.end() - range.start < PAGE / 2);
        // A scalar buffer load checks each dword against the bounds, so a good descriptor is enough.
        run.form.family == Family::ScalarBuffer && sure().next().is_some() || below(range.start) && above(range.end - 1)
    }

    /// The loads and stores that go, less the copies and the dead registers that it takes.
    fn gain(&self, run: &Run, merge: &Merge, gap: f64) -> f64 {
        let weights = self.weights;
        let memory = if self.appetite == Appetite::Weighted { weights.memory } else { FEWEST + weights.memory };
        let (alu, access) = (weights.instruction + weights.latency, weights.instruction + weights.latency + memory);
        let copies = |member: &Member| {
            let (first, width) = (member.data[0], member.data.len());
            let Some(group) = first.is_variable().then(|| self.groups.around(first)) else { return 0.4 * width as f64 };
            let is_aligned = (merge.slot(member.start) + 4 - first.index() % 4).is_multiple_of(group.align);
            let moves = if run.form.is_scalar() { width.div_ceil(2) } else { width } as f64;
            if !is_aligned {
                moves
            } else if group.width > width {
                0.4 * moves
            } else {
                0.0
            }
        };
        let copies: f64 = merge.members.iter().map(|&at| copies(&run.members[at])).sum();
        let waste = if run.form.is_scalar() { 0.15 } else { 1.0 };
        // A load that rises out of branches may run more often than they all did.
        let frequency = |block| self.program.frequency(block);
        let before: f64 = merge.members.iter().map(|&at| frequency(run.members[at].block)).sum();
        let more_often = (1.0 - before / frequency(merge.site.0).max(f64::MIN_POSITIVE)).max(0.0);
        (merge.members.len() - 1) as f64 * access
            - more_often * 2.0 * (weights.latency + weights.memory)
            - (copies + f64::from(merge.rebase != 0)) * alu
            - waste * gap
    }

    /// Pairs LDS accesses of one or two dwords that lie apart.
    pub fn pairs(&mut self, run: &Run, members: &[usize]) -> Vec<Merge> {
        let mut merges = Vec::new();
        for dwords in [1, 2] {
            let mut left: Vec<usize> =
                members.iter().copied().filter(|&at| run.members[at].data.len() == usize::from(dwords)).collect();
            for rule in [Builtin::PairLds, Builtin::RebaseLds]
                .into_iter()
                .filter(|&rule| self.tally.is_on(rule))
                .collect::<Vec<_>>()
            {
                let mut first = 0;
                while first < left.len() {
                    let partner = (first + 1..left.len())
                        .find_map(|second| Some((second, self.pair(run, [left[first], left[second]], dwords, rule)?)));
                    match partner {
                        Some((second, merge)) => {
                            merges.push(merge);
                            left.remove(second);
                            left.remove(first);
                        }
                        None => first += 1,
                    }
                }
            }
            left.windows(2).for_each(|pair| self.missed(run, pair, Builtin::PairLds, "offset-fits"));
        }
        merges
    }

    pub fn pair(&self, run: &Run, chosen: [usize; 2], dwords: u8, rule: Builtin) -> Option<Merge> {
        let starts = chosen.map(|at| run.members[at].start);
        // A base that is a multiple of 1024 further can serve other pairs too.
        let bases = if rule == Builtin::RebaseLds { [starts[0] / 1024 * 1024, starts[0]] } else { [0; 2] };
        let (rebase, form) =
            bases.into_iter().find_map(|base| Some((base, self.pair_form(run, starts, dwords, base)?)))?;
        let merge = Merge {
            form,
            members: chosen.into(),
            site: self.site(run, &chosen)?,
            starts: starts.into(),
            rebase,
            rule,
            saved: 0.0,
        };
        let saved = self.gain(run, &merge, 0.0);
        (saved > 0.0 && run.members[chosen[0]].end() <= starts[1]).then_some(Merge { saved, ..merge })
    }
}
