//! Gives both ends of a copy the same variable, where they never hold different values at once.

use super::groups::Groups;
use crate::machine::{Instr, Operand, RegOperand, Unit};
use crate::program::{Intervals, Liveness, Names, Point, Program, Root, Segment, as_move};
use ordered_float::OrderedFloat;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A group may grow to this width by coalescing. Wider ones are hard to find registers for.
const MAX_GROWTH: i64 = 8;

/// A stay of one value, and a unit and point by which to look that value up.
#[derive(Clone, Copy)]
struct Stay {
    span: Segment,
    witness: (Unit, Point),
}

#[derive(Default)]
struct Column {
    units: Vec<Unit>,
    /// Disjoint, in ascending order.
    stays: Vec<Stay>,
}

/// Groups that have been laid over each other.
#[derive(Default)]
struct Overlay {
    columns: BTreeMap<i64, Column>,
    align: i64,
    /// A column's number plus this is its register number, modulo `align`.
    phase: i64,
    size: usize,
}

struct Coalescer<'a> {
    program: &'a Program,
    names: Names,
    intervals: Intervals,
    groups: Groups,
    overlays: Vec<Overlay>,
    /// By [`Unit::index`], the overlay and the column, once the unit's group has an overlay.
    places: Vec<Option<(usize, i64)>>,
}

/// Returns how many copies went.
pub fn coalesce(program: &mut Program) -> u32 {
    let mut copies = Vec::new();
    for block in &program.code.blocks {
        for (to, from) in block.instrs.iter().filter_map(as_move).filter_map(|(to, from)| Some((to, from.reg()?.reg))) {
            if to.first.is_variable() && from.first.is_variable() && to.bank() == from.bank() {
                copies.push((Reverse(OrderedFloat(block.frequency)), to.first, from.first));
            }
        }
    }
    copies.sort_by_key(|copy| copy.0);
    let liveness = Liveness::new(program);
    let mut coalescer = Coalescer {
        program,
        names: Names::new(program, &liveness),
        intervals: Intervals::new(program, &liveness),
        groups: Groups::new(program),
        overlays: Vec::new(),
        places: vec![None; program.units],
    };
    let removed = copies.into_iter().filter(|&(_, to, from)| coalescer.join(to, from)).count();
    let overlays = coalescer.overlays;
    rename(program, &overlays);
    removed as u32
}

fn rename(program: &mut Program, overlays: &[Overlay]) {
    let mut renamed: Vec<Option<Unit>> = vec![None; program.units];
    for overlay in overlays {
        let Some((&lowest, column)) = overlay.columns.first_key_value() else { continue };
        let start = (program.units + 1).next_multiple_of(4) + (lowest + overlay.phase).rem_euclid(4) as usize;
        let first = Unit::variable(column.units[0].bank(), start);
        for (number, column) in &overlay.columns {
            column.units.iter().for_each(|unit| renamed[unit.index()] = Some(first.plus((number - lowest) as usize)));
        }
        program.units = start + overlay.width() as usize;
    }
    for block in program.code.block_ids() {
        let mut instrs = std::mem::take(program.instrs_mut(block));
        for instr in &mut instrs {
            instr.regs_mut().for_each(|it| it.reg.first = renamed[it.reg.first.index()].unwrap_or(it.reg.first));
            restore_first_source(program, instr);
        }
        *program.instrs_mut(block) = instrs;
    }
    program.remove_dead_code();
    program.split_webs();
}

/// A copy may carry the source that it had before it was pointed at an equal register, as a last
/// operand. If that did not make it go away, the first source is better: it keeps nothing alive.
fn restore_first_source(program: &Program, instr: &mut Instr) {
    let Some((to, from)) = as_move(instr) else { return };
    let first_source = match instr.operands[2..].last() {
        Some(Operand::Reg(read)) if read.reg.first.is_exec() => return,
        Some(Operand::Reg(read)) => Operand::Reg(RegOperand { implicit: false, ..*read }),
        Some(constant) => constant.clone(),
        None => return,
    };
    let source = if from.reg().is_some_and(|from| from.reg == to) { from.clone() } else { first_source };
    *instr = Instr { origin: instr.origin, ..program.copy(to, source) };
}

impl Overlay {
    fn bounds(&self) -> (i64, i64) {
        let mut numbers = self.columns.keys().copied();
        let lowest = numbers.next().unwrap_or(0);
        (lowest, numbers.next_back().unwrap_or(lowest) + 1)
    }

    fn width(&self) -> i64 {
        self.bounds().1 - self.bounds().0
    }
}

impl Coalescer<'_> {
    fn place(&mut self, unit: Unit) -> (usize, i64) {
        if self.places[unit.index()].is_none() {
            let group = *self.groups.around(unit);
            let mut overlay = Overlay { align: group.align as i64, ..Overlay::default() };
            for unit in group.units() {
                let segments = &self.intervals.segments[unit.index()];
                let stays = segments.iter().map(|&span| Stay { span, witness: (unit, span.start) }).collect();
                overlay.size += 1 + segments.len();
                overlay.columns.insert(unit.index() as i64, Column { units: vec![unit], stays });
                self.places[unit.index()] = Some((self.overlays.len(), unit.index() as i64));
            }
            self.overlays.push(overlay);
        }
        self.places[unit.index()].expect("just placed")
    }

    fn join(&mut self, a: Unit, b: Unit) -> bool {
        let mut ends = [self.place(a), self.place(b)];
        ends.sort_by_key(|end| Reverse(self.overlays[end.0].size));
        let [(large, column), (small, other_column)] = ends;
        let shift = column - other_column;
        if large == small || !self.fits(&self.overlays[large], &self.overlays[small], shift) {
            return large == small && shift == 0;
        }
        let moved = std::mem::take(&mut self.overlays[small]);
        let overlay = &mut self.overlays[large];
        if moved.align > overlay.align {
            (overlay.align, overlay.phase) = (moved.align, moved.phase - shift);
        }
        overlay.size += moved.size;
        for (number, Column { units, stays }) in moved.columns {
            units.iter().for_each(|unit| self.places[unit.index()] = Some((large, number + shift)));
            let column = overlay.columns.entry(number + shift).or_default();
            column.units.extend(units);
            for mut stay in stays {
                let overlap = overlapping(&column.stays, stay.span);
                for other in &column.stays[overlap.clone()] {
                    stay.span = Segment {
                        start: stay.span.start.min(other.span.start),
                        end: stay.span.end.max(other.span.end),
                    };
                }
                column.stays.splice(overlap, [stay]);
            }
        }
        true
    }

    fn fits(&self, large: &Overlay, small: &Overlay, shift: i64) -> bool {
        let ((low, high), (other_low, other_high)) = (large.bounds(), small.bounds());
        let width = high.max(other_high + shift) - low.min(other_low + shift);
        (large.phase - small.phase + shift) % large.align.min(small.align) == 0
            && width <= MAX_GROWTH.max(large.width()).max(small.width())
            && small.columns.iter().all(|(number, column)| {
                let stays = large.columns.get(&(number + shift)).map_or(&[][..], |column| &column.stays);
                column.stays.iter().all(|stay| {
                    stays[overlapping(stays, stay.span)].iter().all(|other| self.value(other) == self.value(stay))
                })
            })
    }

    fn value(&self, stay: &Stay) -> Root {
        let (unit, point) = stay.witness;
        let (mut block, mut position) = self.intervals.locate(self.program, point);
        if position.is_none() && self.names.stable[unit.index()] {
            (block, position) = self.intervals.locate(self.program, self.intervals.segments[unit.index()][0].start);
        }
        let found = match position {
            Some(position) => {
                let written = self.program.instrs(block)[position].written_units();
                written.zip(self.names.writes(block, position)).find(|written| written.0 == unit)
            }
            None => self.names.entering[block.index()].iter().copied().find(|entering| entering.0 == unit),
        };
        self.names.root(self.program, found.expect("each segment has a value").1)
    }
}

fn overlapping(stays: &[Stay], span: Segment) -> std::ops::Range<usize> {
    stays.partition_point(|stay| stay.span.end <= span.start)..stays.partition_point(|stay| stay.span.start < span.end)
}
