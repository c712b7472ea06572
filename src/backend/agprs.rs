//! Takes values out of AGPRs where they only wait for a VGPR. Eviction puts back those that must wait.

use super::groups::Groups;
use crate::machine::{Bank, Instr, Unit};
use crate::program::{Program, as_move};

/// Returns how many groups became VGPRs.
pub fn release_agprs(program: &mut Program) -> u32 {
    let is_agpr = |unit: Unit| unit.is_variable() && unit.bank() == Bank::Agpr;
    if !program.code.instrs().flat_map(Instr::regs).any(|operand| is_agpr(operand.reg.first)) {
        return 0;
    }
    let groups = Groups::new(program);
    let mut moves: Vec<bool> = groups.all.iter().map(|group| is_agpr(group.first)).collect();
    for instr in program.code.instrs() {
        // The two halves of an LDS pair store must be in one file.
        let takes_either = as_move(instr).is_some()
            || instr.opcode == crate::opcode!("IMPLICIT_DEF")
            || instr.opcode.memory_form().is_some_and(|form| form.data().count() == 1);
        for operand in instr.regs().filter(|operand| !takes_either && is_agpr(operand.reg.first)) {
            moves[groups.of[operand.reg.first.index()] as usize] = false;
        }
    }
    for operand in program.code.blocks.iter_mut().flat_map(|block| &mut block.instrs).flat_map(Instr::regs_mut) {
        let first = &mut operand.reg.first;
        if is_agpr(*first) && moves[groups.of[first.index()] as usize] {
            *first = Unit::variable(Bank::Vgpr, first.index());
        }
    }
    moves.iter().filter(|&&moved| moved).count() as u32
}
