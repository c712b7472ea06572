//! Takes a group apart that found no registers: each wide operand gets a tuple of its own, and copies.
//! Colouring then removes those of the copies that it can.

use super::groups::Group;
use crate::machine::{Bank, Instr, Operand, Reg, Unit};
use crate::program::Program;

/// Unties up to `most` of the groups, first ones first. Returns whether any had parts.
pub fn untie(program: &mut Program, groups: &[Group], most: usize) -> bool {
    let mut numbers = vec![None; program.units];
    groups.iter().enumerate().for_each(|(at, group)| group.units().for_each(|unit| numbers[unit.index()] = Some(at)));
    let number = |reg: Reg| *numbers.get(reg.first.index()).filter(|_| reg.first.is_variable())?;
    // The narrowest operand of each group stays as it is, as does any that one move can carry.
    let mut narrowest = vec![u8::MAX; groups.len()];
    let mut is_stuck = vec![false; groups.len()];
    for instr in program.code.instrs() {
        for (reg, at) in instr.regs().filter_map(|operand| Some((operand.reg, number(operand.reg)?))) {
            narrowest[at] = narrowest[at].min(reg.width.max(move_width(reg)));
            is_stuck[at] |= needs_all_lanes(instr);
        }
    }
    let has_parts = |&at: &usize| !is_stuck[at] && usize::from(narrowest[at]) < groups[at].width;
    let Some(last) = (0..groups.len()).filter(has_parts).take(most).last() else { return false };
    let is_wide = |reg: Reg| number(reg).is_some_and(|at| at <= last && has_parts(&at) && reg.width > narrowest[at]);
    for block in program.code.block_ids() {
        for mut instr in std::mem::take(program.instrs_mut(block)) {
            let (mut before, mut after) = (Vec::new(), Vec::new());
            while let Some(old) = { instr.regs().map(|operand| operand.reg).find(|&reg| is_wide(reg)) } {
                let new = program.fresh(old.bank(), old.width);
                let (is_read, is_written) =
                    (instr.uses().any(|it| it.reg == old), instr.defs().any(|it| it.reg == old));
                instr.regs_mut().filter(|operand| operand.reg == old).for_each(|operand| operand.reg = new);
                before.extend(copies(program, new, old).filter(|_| is_read));
                after.extend(copies(program, old, new).filter(|_| is_written));
            }
            program.instrs_mut(block).extend(before.into_iter().chain([instr]).chain(after));
        }
    }
    program.remove_dead_code();
    program.split_webs();
    true
}

fn move_width(reg: Reg) -> u8 {
    if reg.bank() == Bank::Sgpr { 2 } else { 1 }
}

/// A copy moves only the active lanes, and cannot follow a branch or a new exec.
fn needs_all_lanes(instr: &Instr) -> bool {
    instr.opcode.reads_inactive_lanes() && instr.spill_lane().is_none()
        || instr.opcode.info().terminator
        || instr.defs().any(|def| instr.keeps_part_of(def))
        || instr.writes(Unit::EXEC_LO) && instr.written_units().any(Unit::is_vector)
}

fn copies(program: &Program, to: Reg, from: Reg) -> impl Iterator<Item = Instr> {
    let step = move_width(to);
    (0..to.width).step_by(step.into()).map(move |offset| {
        let part = |reg: Reg| reg.part(offset.into(), step.min(to.width - offset));
        program.copy(part(to), Operand::read(part(from)))
    })
}
