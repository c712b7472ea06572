//! The registers that are still free along a program, for rewrites that keep values alive for longer.

use crate::backend::BANKS;
use crate::machine::{Bank, BlockId};
use crate::program::{Intervals, Liveness, Peaks, Program};
use std::ops::Range;

/// A block, and the position of an instruction in it or its length.
pub type Site = (BlockId, usize);

/// Some points, and how many more registers are live there.
pub type Stretch = (Range<usize>, i32);

pub struct Room<'a> {
    program: &'a Program,
    intervals: Intervals,
    pressure: [Peaks; 3],
    limits: [i32; 3],
    /// For each loop's head, the end of its last block.
    loop_ends: Vec<usize>,
    calls: Vec<usize>,
}

impl<'a> Room<'a> {
    pub fn new(program: &'a Program, liveness: &Liveness, limits: [i32; 3]) -> Room<'a> {
        let intervals = Intervals::new(program, liveness);
        let (mut loop_ends, mut calls) = (vec![0; program.code.blocks.len()], Vec::new());
        for &block in program.cfg.order() {
            let (instrs, point) = (program.instrs(block), |position| intervals.point(block, position) as usize);
            program.cfg.loops(block).for_each(|header| loop_ends[header.index()] = point(instrs.len()) - 1);
            calls.extend((0..instrs.len()).filter(|&at| program.has_calls && instrs[at].opcode.info().call).map(point));
        }
        let pressure = BANKS.map(|bank| Peaks::new(intervals.pressure(bank).into_iter()));
        Room { program, intervals, pressure, limits, loop_ends, calls }
    }

    pub fn point(&self, (block, position): Site) -> usize {
        self.intervals.point(block, position) as usize
    }

    /// Where a value from one site must last to serve another: all through the loops that lie between.
    pub fn span(&self, from: Site, to: Site) -> Range<usize> {
        let cfg = &self.program.cfg;
        let entered = cfg.loops(to.0).take_while(|&header| !cfg.dominates(header, from.0));
        let end = entered.map(|header| self.loop_ends[header.index()]).fold(self.point(to), usize::max);
        self.point(from) + 1..end + 1
    }

    /// Takes the registers if that passes neither the limit nor what is live there already. Few
    /// registers survive a call, so nothing may last across one.
    pub fn reserve(&mut self, bank: Bank, stretches: &[Stretch]) -> bool {
        let hull = stretches.iter().map(|it| it.0.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Some(hull) = hull else { return true };
        if self.calls.get(self.calls.partition_point(|&call| call < hull.start)).is_some_and(|&call| call < hull.end) {
            return false;
        }
        let limit = self.limits[bank as usize].max(self.pressure[bank as usize].peak(hull.clone()));
        self.add(bank, stretches, 1);
        let fits = self.pressure[bank as usize].peak(hull) <= limit;
        if !fits {
            self.add(bank, stretches, -1);
        }
        fits
    }

    /// With a `sign` of -1 this gives registers back, and with 1 it takes them without asking.
    pub fn add(&mut self, bank: Bank, stretches: &[Stretch], sign: i32) {
        stretches.iter().for_each(|(points, width)| self.pressure[bank as usize].add(points.clone(), sign * width));
    }
}
