//! Live ranges on a line through all blocks, and the register pressure along it.

use super::{Liveness, Program};
use crate::machine::{Bank, BlockId, Unit};
use smallvec::SmallVec;

/// An instruction reads at an even point and writes at the odd one after it.
pub type Point = u32;

/// One value's stay in a unit, within one block.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start: Point,
    /// The first point at which the unit is free again.
    pub end: Point,
}

pub struct Intervals {
    /// By [`Unit::index`], in ascending order.
    pub segments: Vec<SmallVec<[Segment; 1]>>,
    /// The units that are live anywhere, in the order of their first segments.
    pub units: Vec<Unit>,
    /// The point before each block's first instruction, which is two further.
    starts: Vec<Point>,
    pub points: usize,
}

impl Intervals {
    pub fn new(program: &Program, liveness: &Liveness) -> Intervals {
        let mut all = Intervals {
            segments: vec![SmallVec::new(); program.units],
            units: Vec::new(),
            starts: vec![0; program.code.blocks.len()],
            points: 0,
        };
        let mut point = 0;
        for &block in program.cfg.order() {
            all.starts[block.index()] = point;
            liveness.live_in(block).iter().for_each(|&unit| all.open(unit, point, point + 2));
            point += 2;
            for instr in program.instrs(block) {
                instr
                    .read_units()
                    .filter(|&unit| !program.pinned.contains(unit))
                    .for_each(|unit| all.extend(unit, point + 1));
                for def in instr.defs() {
                    for unit in def.reg.units().filter(|&unit| !program.pinned.contains(unit)) {
                        let is_read = all.segments[unit.index()].last().is_some_and(|last| last.end > point);
                        all.open(unit, point + u32::from(!def.early_clobber || is_read), point + 2);
                    }
                }
                point += 2;
            }
            for &next in program.cfg.successors(block) {
                liveness.live_in(next).iter().for_each(|&unit| all.extend(unit, point));
            }
        }
        Intervals { points: point as usize, ..all }
    }

    fn open(&mut self, unit: Unit, start: Point, end: Point) {
        match self.segments[unit.index()].last() {
            None => self.units.push(unit),
            Some(last) if last.end == end => return,
            _ => {}
        }
        self.segments[unit.index()].push(Segment { start, end });
    }

    fn extend(&mut self, unit: Unit, end: Point) {
        self.segments[unit.index()].last_mut().expect("a unit is defined before it is read").end = end;
    }

    /// Where an instruction reads.
    pub fn point(&self, block: BlockId, position: usize) -> Point {
        self.starts[block.index()] + 2 + 2 * position as Point
    }

    /// The block of a point, and its instruction unless the point precedes them all.
    pub fn locate(&self, program: &Program, point: Point) -> (BlockId, Option<usize>) {
        let order = program.cfg.order();
        let block = order[order.partition_point(|block| self.starts[block.index()] <= point) - 1];
        (block, ((point - self.starts[block.index()]) as usize / 2).checked_sub(1))
    }

    pub fn is_live(&self, unit: Unit, point: Point) -> bool {
        let segments = &self.segments[unit.index()];
        segments.get(segments.partition_point(|segment| segment.end <= point)).is_some_and(|it| it.start <= point)
    }

    /// How many units of a bank are live at each point.
    pub fn pressure(&self, bank: Bank) -> Vec<i32> {
        let mut changes = vec![0; self.points + 1];
        for unit in self.units.iter().filter(|unit| unit.bank() == bank) {
            for segment in &self.segments[unit.index()] {
                changes[segment.start as usize] += 1;
                changes[segment.end as usize] -= 1;
            }
        }
        (1..changes.len()).for_each(|point| changes[point] += changes[point - 1]);
        changes
    }
}
