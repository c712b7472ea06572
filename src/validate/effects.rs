//! The effects of one block of the original, and how those of the new block must match them.

use super::terms::{Args, Head, Term, Terms};
use crate::machine::{BlockId, Effect, Function, Instr};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// One effect. Loads and stores of whole dwords have one for each dword.
pub struct Event<'a> {
    /// The operation and all its operands.
    pub key: Term,
    pub instr: &'a Instr,
    /// The base of a dword's address, with the lanes that use it, and its offset.
    pub address: Option<(Term, i64)>,
    pub inputs: Args,
}

pub struct Events<'a> {
    original: &'a Function,
    block: BlockId,
    rank: u32,
    all: Vec<(Event<'a>, Term)>,
    by_key: FxHashMap<Term, SmallVec<[usize; 1]>>,
    /// The positions of the events that are no loads, and whether the new block has had each.
    writes: Vec<(usize, bool)>,
    /// Positions in `writes`: all before the first are done, and none from the second on.
    done: (usize, usize),
}

impl<'a> Events<'a> {
    pub fn new(original: &'a Function, block: BlockId, rank: u32) -> Events<'a> {
        Events {
            original,
            block,
            rank,
            all: Vec::new(),
            by_key: FxHashMap::default(),
            writes: Vec::new(),
            done: (0, 0),
        }
    }

    fn conflicts(&self, a: &Event, b: &Event) -> bool {
        let is_plain = |event: &Event| matches!(event.instr.effect(), Effect::Load | Effect::Store);
        let overlaps = match a.address.zip(b.address) {
            Some(((base, offset), (other_base, other_offset))) if base == other_base => {
                (offset - other_offset).abs() < 4
            }
            _ => true,
        };
        let may_alias =
            || a.instr.accesses.iter().any(|a| b.instr.accesses.iter().any(|b| self.original.may_overlap(a, b)));
        let slots = a.instr.spill_cell().zip(b.instr.spill_cell());
        !is_plain(a) || !is_plain(b) || overlaps && slots.is_none_or(|(a, b)| a.0 == b.0) && may_alias()
    }

    fn writes_from(&self, position: usize) -> usize {
        self.writes.partition_point(|write| write.0 < position)
    }

    /// Adds an event of the original, and returns what it gives.
    pub fn record(&mut self, terms: &mut Terms, event: Event<'a>) -> Term {
        let (position, is_load) = (self.all.len(), event.instr.effect() == Effect::Load);
        let last_alike = self.by_key.get(&event.key).and_then(|alike| alike.last().copied()).filter(|_| is_load);
        let repeated = last_alike.filter(|&last| {
            let between = self.writes[self.writes_from(last)..].iter().map(|write| &self.all[write.0].0);
            between.into_iter().all(|write| !self.conflicts(write, &event) || !self.conflicts(write, &self.all[last].0))
        });
        let result = match repeated {
            Some(last) => self.all[last].1,
            None => terms.dated(Head::Returned(self.block, position as u32), Args::new(), self.rank),
        };
        self.writes.extend((!is_load).then_some((position, false)));
        self.by_key.entry(event.key).or_default().push(position);
        self.all.push((event, result));
        result
    }

    /// What a load of the new block gives, if the original has it with the same writes before it.
    pub fn load(&self, key: Term) -> Option<Term> {
        let sees_the_same = |&&position: &&usize| {
            let (load, place) = (&self.all[position].0, self.writes_from(position));
            let mut displaced =
                (self.done.0.min(place)..self.done.1.max(place)).filter(|&at| self.writes[at].1 != (at < place));
            load.instr.effect() == Effect::Load
                && displaced.all(|at| !self.conflicts(load, &self.all[self.writes[at].0].0))
        };
        let alike = self.by_key.get(&key)?;
        let next = alike.partition_point(|&position| self.writes_from(position) < self.done.0);
        alike[next..].iter().chain(alike[..next].last()).find(sees_the_same).map(|&position| self.all[position].1)
    }

    /// Matches any other effect of the new block, and returns what it gives.
    pub fn perform(&mut self, event: &Event) -> Result<Term, Unmatched<'a>> {
        let alike = self.by_key.get(&event.key).map_or(&[][..], |alike| alike);
        let first_open = self.writes.get(self.done.0).map_or(usize::MAX, |write| write.0);
        let is_open =
            |&at: &usize| self.writes.get(at).is_some_and(|write| !write.1 && self.all[write.0].0.key == event.key);
        let found = alike[alike.partition_point(|&position| position < first_open)..]
            .iter()
            .map(|&position| self.writes_from(position))
            .find(is_open);
        let Some(at) = found else { return Err(self.nearest(event)) };
        let (expected, result) = &self.all[self.writes[at].0];
        let mut passed = self.writes[self.done.0..at].iter().filter(|write| !write.1).map(|write| &self.all[write.0].0);
        if let Some(passed) = passed.find(|passed| self.conflicts(passed, expected)) {
            return Err(Unmatched::Passes(passed.instr));
        }
        if expected.instr.effect() != event.instr.effect()
            || expected.instr.effect() != Effect::Store && !same_ordering(expected.instr, event.instr)
        {
            return Err(Unmatched::Unknown);
        }
        self.writes[at].1 = true;
        self.done.1 = self.done.1.max(at + 1);
        self.done.0 += self.writes[self.done.0..].iter().take_while(|write| write.1).count();
        Ok(*result)
    }

    fn open(&self) -> impl Iterator<Item = &Event<'a>> {
        self.writes[self.done.0..].iter().filter(|write| !write.1).map(|write| &self.all[write.0].0)
    }

    fn nearest(&self, event: &Event) -> Unmatched<'a> {
        let likeness = |other: &&Event| other.inputs.iter().zip(&event.inputs).filter(|pair| pair.0 != pair.1).count();
        let alike = self
            .open()
            .filter(|other| other.inputs.len() == event.inputs.len() && other.instr.effect() == event.instr.effect());
        let differing = alike
            .min_by_key(likeness)
            .and_then(|other| Some((other, other.inputs.iter().zip(&event.inputs).find(|pair| pair.0 != pair.1)?)));
        differing.map_or(Unmatched::Unknown, |(other, (_, &read))| Unmatched::Reads(read, other.instr))
    }

    /// The first effect that the new block has left out.
    pub fn missing(&self) -> Option<&'a Instr> {
        self.open().next().map(|event| event.instr)
    }
}

/// LLVM derives waits and cache operations from the accesses.
fn same_ordering(a: &Instr, b: &Instr) -> bool {
    let ordering = |access: &crate::machine::Access| (access.space, access.atomic, access.flags);
    a.accesses.iter().map(ordering).eq(b.accesses.iter().map(ordering))
}

pub enum Unmatched<'a> {
    /// It reads this term where that instruction of the original reads another.
    Reads(Term, &'a Instr),
    Passes(&'a Instr),
    Unknown,
}
