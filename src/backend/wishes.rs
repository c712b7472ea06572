//! What makes one legal register better than another for a variable.

use super::dual;
use crate::machine::{Encoding, Instr, Unit};
use crate::program::{Intervals, Point, Program, as_move};
use smallvec::SmallVec;
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Wishes {
    /// Points at which reusing the register is legal, but costs a wait or breaks a clause.
    pub shadows: SmallVec<[Range<Point>; 1]>,
    /// The other ends of its copies.
    pub same: SmallVec<[Unit; 1]>,
    /// Units whose numbers should differ from its own in these bits.
    pub differ: SmallVec<[(Unit, u32); 2]>,
    /// The short encoding of some instruction needs it in VCC.
    pub vcc: bool,
}

/// By [`Unit::index`].
pub fn wishes(program: &Program, intervals: &Intervals) -> Vec<Wishes> {
    let mut wishes = vec![Wishes::default(); program.units];
    let (replays, dual_issue) = (program.context().xnack(), dual::has_dual_issue(program));
    let is_memory = |instr: &Instr| {
        (instr.opcode.info().may_load || instr.opcode.info().may_store) && !instr.opcode.is(Encoding::Ds)
    };
    for block in program.code.block_ids() {
        let instrs = program.instrs(block);
        for (position, instr) in instrs.iter().enumerate() {
            let point = intervals.point(block, position);
            let until = |is_end: &dyn Fn(&Instr) -> bool| {
                let rest = &instrs[position + 1..instrs.len().min(position + 64)];
                point..intervals.point(block, position + 1 + rest.iter().position(is_end).unwrap_or(rest.len()))
            };
            if let Some((to, from)) = as_move(instr).and_then(|(to, from)| Some((to, from.reg()?.reg))) {
                if to.bank() == from.bank() {
                    wishes[to.first.index()].same.push(from.first);
                    wishes[from.first.index()].same.push(to.first);
                }
            } else if is_memory(instr) {
                for unit in instr.written_units().filter(|&unit| !intervals.is_live(unit, point + 2)) {
                    wishes[unit.index()]
                        .shadows
                        .push(until(&|later| later.read_units().any(|read| instr.writes(read))));
                }
                let in_flight = match instr.opcode.is(Encoding::Export) {
                    true => until(&|_| false),
                    false => until(&|later| !is_memory(later)),
                };
                let is_at_risk = |unit: &Unit| replays || !unit.is_vector() || instr.opcode.is(Encoding::Export);
                instr
                    .read_units()
                    .filter(is_at_risk)
                    .for_each(|unit| wishes[unit.index()].shadows.push(in_flight.clone()));
            } else if instr.opcode.is(Encoding::Vop3) && instr.opcode.has_short_twin() {
                let masks = instr.declared().filter(|(_, it)| it.class.is_some_and(|class| class.sgpr && !class.vgpr));
                masks
                    .filter_map(|(operand, _)| operand.reg())
                    .for_each(|mask| wishes[mask.reg.first.index()].vcc = true);
            }
        }
        for (_, first, second) in if dual_issue { dual::pairs(instrs) } else { Vec::new() } {
            for (a, b, bits) in dual::bank_wishes(&first, &second) {
                wishes[a.index()].differ.push((b, bits));
                wishes[b.index()].differ.push((a, bits));
            }
        }
    }
    wishes
}
