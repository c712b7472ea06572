//! Which rules a search may use, and what it did with them.

use super::{Builtin, Kind, RuleSet};
use crate::machine::{BlockId, InstrId};
use std::collections::BTreeMap;

/// One use of a rule, or one near miss.
#[derive(Clone, Debug)]
pub struct Event {
    /// A position in [`RuleSet::rules`].
    pub rule: usize,
    pub block: BlockId,
    pub instrs: Vec<InstrId>,
    /// The estimated gain, or the side condition that failed.
    pub result: Result<f64, &'static str>,
}

#[derive(Clone)]
pub struct Tally<'a> {
    pub rules: &'a RuleSet,
    /// For each built-in rule that is on, its position in the set.
    builtins: Vec<Option<usize>>,
    counts: Vec<u32>,
    /// For each block that the solver saw, how many accesses a better choice might still remove.
    pub slack: BTreeMap<BlockId, u32>,
    /// For the same blocks, how many accesses the choice removes.
    pub merged: BTreeMap<BlockId, u32>,
    /// Kept only on request.
    pub events: Option<Vec<Event>>,
}

impl<'a> Tally<'a> {
    pub fn new(rules: &'a RuleSet, keep_events: bool) -> Tally<'a> {
        let mut builtins = vec![None; Builtin::ALL.len()];
        for (position, rule) in rules.rules().iter().enumerate() {
            if let Kind::Builtin { builtin, .. } = rule.kind {
                builtins[builtin as usize] = Some(position);
            }
        }
        Tally {
            rules,
            builtins,
            slack: BTreeMap::new(),
            merged: BTreeMap::new(),
            counts: vec![0; rules.rules().len()],
            events: keep_events.then(Vec::new),
        }
    }

    pub fn position(&self, builtin: Builtin) -> Option<usize> {
        self.builtins[builtin as usize]
    }

    pub fn is_on(&self, builtin: Builtin) -> bool {
        self.position(builtin).is_some()
    }

    pub fn switch_off(&mut self, builtin: Builtin) {
        self.builtins[builtin as usize] = None;
    }

    /// The most unused dwords that one merge by this rule may load.
    pub fn max_gap(&self, builtin: Builtin) -> u8 {
        match self.position(builtin).map(|position| &self.rules.rules()[position].kind) {
            Some(Kind::Builtin { max_gap, .. }) => *max_gap,
            _ => 0,
        }
    }

    pub fn count(&mut self, builtin: Builtin, uses: u32) {
        if let Some(position) = self.position(builtin) {
            self.counts[position] += uses;
        }
    }

    pub fn record(
        &mut self,
        rule: Option<usize>,
        block: BlockId,
        instrs: impl IntoIterator<Item = Option<InstrId>>,
        result: Result<f64, &'static str>,
    ) {
        let Some(rule) = rule else { return };
        self.counts[rule] += u32::from(result.is_ok());
        if let Some(events) = &mut self.events {
            events.push(Event { rule, block, instrs: instrs.into_iter().flatten().collect(), result });
        }
    }

    pub fn note(
        &mut self,
        builtin: Builtin,
        block: BlockId,
        instrs: impl IntoIterator<Item = Option<InstrId>>,
        result: Result<f64, &'static str>,
    ) {
        self.record(self.position(builtin), block, instrs, result);
    }

    /// How often each rule was used.
    pub fn uses(&self) -> BTreeMap<String, u32> {
        let named = self.rules.rules().iter().zip(&self.counts).filter(|used| *used.1 > 0);
        named.map(|(rule, &count)| (rule.name.clone(), count)).collect()
    }
}
