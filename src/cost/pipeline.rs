//! One wave issuing one instruction at a time, in order.

use super::waits::{COUNTERS, Counter, Raised, Wait};
use crate::machine::{Encoding, Opcode, Reg, Timing, Unit};

/// One hardware instruction.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub opcode: Opcode,
    pub timing: Timing,
    pub reads: &'a [Reg],
    pub writes: &'a [Reg],
    pub raised: Raised,
    pub wait: Option<Wait>,
}

/// Where LLVM's simulator and the ISA manuals differ, whom to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    Llvm,
    Isa,
}

pub(super) struct Pipeline {
    rules: Rules,
    generation: u8,
    block_start: u64,
    /// The first free issue slot.
    now: u64,
    /// When all that has been issued is done.
    drained: u64,
    last_in_order_result: u64,
    matrix_unit_free: u64,
    ready: Vec<u64>,
    /// When each counted operation ends, in ascending order.
    outstanding: [Vec<u64>; COUNTERS],
}

impl Pipeline {
    pub fn new(rules: Rules, generation: u8) -> Pipeline {
        Pipeline {
            rules,
            generation,
            block_start: 0,
            now: 0,
            drained: 0,
            last_in_order_result: 0,
            matrix_unit_free: 0,
            ready: vec![0; Unit::COUNT],
            outstanding: Default::default(),
        }
    }

    pub fn issue(&mut self, step: Step) {
        let Step { opcode, timing, .. } = step;
        let operands = step.reads.iter().flat_map(|reg| reg.units()).map(|unit| self.ready[unit.index()]);
        let mut start = operands.fold(self.now, u64::max);
        // llvm-mca knows no wait instruction after gfx10.
        if let Some(wait) = step.wait.filter(|_| self.rules == Rules::Isa || self.generation <= 10) {
            start = start.max(self.end_of(wait));
        }
        let result = |position: usize| u64::from(*timing.results.get(position).unwrap_or(&timing.latency));
        let in_order = timing.in_order && self.rules == Rules::Llvm;
        if in_order {
            let earliest = (0..step.writes.len()).map(result).fold(timing.latency.into(), u64::min);
            start = start.max(self.last_in_order_result.saturating_sub(earliest));
        }
        if timing.busy > timing.issue && opcode.is(Encoding::Mfma) {
            start = start.max(self.matrix_unit_free);
            self.matrix_unit_free = start + u64::from(timing.busy);
        }

        let end = start + u64::from(timing.latency);
        if in_order {
            self.last_in_order_result = end;
        }
        for (position, reg) in step.writes.iter().enumerate() {
            reg.units().for_each(|unit| self.ready[unit.index()] = start + result(position));
        }
        // llvm-mca counts global and scratch accesses as if they could reach LDS.
        let as_flat = (self.rules == Rules::Llvm && opcode.is(Encoding::Flat)).then_some(Counter::Lds);
        for counter in [step.raised[0], step.raised[1].or(as_flat)].into_iter().flatten() {
            let ends = &mut self.outstanding[counter as usize];
            ends.insert(ends.partition_point(|&other| other <= end), end);
        }
        self.now = start + u64::from(timing.issue);
        self.drained = self.drained.max(end).max(self.now - 1);
    }

    fn end_of(&self, wait: Wait) -> u64 {
        let end = |(ends, allowed): (&Vec<u64>, Option<u8>)| ends.iter().rev().nth(allowed?.into()).copied();
        self.outstanding.iter().zip(wait.0).filter_map(end).max().unwrap_or(0)
    }

    /// The cycles from the block's first issue until its last result. The next block starts idle.
    pub fn finish_block(&mut self) -> u64 {
        if self.now == self.block_start {
            return 0;
        }
        self.now = self.drained + 1;
        self.outstanding.iter_mut().for_each(Vec::clear);
        self.now - std::mem::replace(&mut self.block_start, self.now)
    }
}
