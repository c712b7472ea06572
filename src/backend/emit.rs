//! Turns a program whose variables all have registers back into code for LLVM.

use super::dual;
use crate::machine::{Bank, BlockId, Function, Instr, InstrId, Operand, Reg, Unit, UnitSet, is_inline};
use crate::opcode;
use crate::program::{Lifted, Liveness, Program, UnitList, as_move};
use std::sync::Arc;

/// The result is normalized, for the validator. [`seal`] prepares it for LLVM.
pub fn emit(mut program: Program) -> Function {
    program.remove_dead_code();
    let dual_issue = dual::has_dual_issue(&program);
    for block in program.code.block_ids() {
        let mut instrs = Vec::new();
        for instr in std::mem::take(program.instrs_mut(block)) {
            encode(&program, instr, &mut instrs);
        }
        if dual_issue {
            dual::commute_into_pairs(&mut instrs);
        }
        *program.instrs_mut(block) = instrs;
    }
    mark_liveness(&mut program);
    for operand in program.code.blocks.iter_mut().flat_map(|block| &mut block.instrs).flat_map(Instr::regs_mut) {
        if operand.implicit && operand.reg == Reg::EXEC_LO {
            operand.reg = Reg::EXEC;
        }
    }
    program.code
}

fn encode(program: &Program, mut instr: Instr, out: &mut Vec<Instr>) {
    place_undefined_reads(&mut instr);
    let Some((to, from)) = as_move(&instr) else {
        // LLVM shortens the rest itself, but a long encoding with a literal is no instruction before gfx10.
        let needs_short = program.context().generation() < 10 && !instr.literals().is_empty();
        return out.push(needs_short.then(|| instr.narrowed()).flatten().unwrap_or(instr));
    };
    let mut push = |opcode, to, from| {
        out.push(Instr { origin: instr.origin, ..program.instr(opcode, [Operand::write(to), from]) });
    };
    match (to.bank(), to.width, from) {
        (Bank::Sgpr | Bank::Special, 2, &Operand::Imm(value))
            if !is_inline(value, 64) && !(0..1 << 31).contains(&value) =>
        {
            for half in 0..2 {
                push(opcode!("S_MOV_B32"), to.part(half, 1), Operand::Imm(i64::from((value >> (32 * half)) as i32)));
            }
        }
        (Bank::Sgpr | Bank::Special, 1, _) => push(opcode!("S_MOV_B32"), to, from.clone()),
        (Bank::Sgpr | Bank::Special, 2, _) => push(opcode!("S_MOV_B64"), to, from.clone()),
        (Bank::Vgpr, 1, Operand::Imm(_)) => push(opcode!("V_MOV_B32_e32"), to, from.clone()),
        (Bank::Vgpr, _, Operand::Imm(_)) => push(opcode!("V_MOV_B64_PSEUDO"), to, from.clone()),
        (Bank::Agpr, _, Operand::Imm(_)) => push(opcode!("V_ACCVGPR_WRITE_B32_e64"), to, from.clone()),
        _ => out.push(instr),
    }
}

/// An undefined operand may be any register. One that is in use anyway does not raise the count.
fn place_undefined_reads(instr: &mut Instr) {
    if instr.pins_registers() {
        return;
    }
    instr.operands.retain(|operand| {
        !operand
            .reg()
            .is_some_and(|it| it.undef && it.implicit && !it.def && it.tied_to.is_none() && it.reg.first.is_vector())
    });
    for at in 0..instr.operands.len() {
        let Some(read) = instr.operands[at].reg().filter(|read| read.undef && !read.def).copied() else { continue };
        let is_like = |other: &Reg| (other.bank(), other.width) == (read.reg.bank(), read.reg.width);
        let first = match read.tied_to {
            Some(def) => instr.reg(def.into()).expect("tied to a register").first,
            None if read.reg.bank() == Bank::Special || read.implicit && !read.reg.first.is_vector() => continue,
            None => {
                let neighbour = instr.uses().filter(|it| !it.implicit).map(|it| it.reg).find(is_like);
                neighbour.map_or(Unit::physical(read.reg.bank(), 0), |reg| reg.first)
            }
        };
        if let Operand::Reg(read) = &mut instr.operands[at] {
            read.reg.first = first;
        }
    }
}

fn mark_liveness(program: &mut Program) {
    let liveness = Liveness::new(program);
    let mut live = UnitList::new(program.units);
    let (pinned, reserved) = (program.pinned, program.context().reserved);
    let is_tracked = |unit: Unit| !pinned.contains(unit) && !reserved.contains(unit);
    for block in program.code.block_ids() {
        liveness.at_end(program, block, &mut live);
        for instr in program.instrs_mut(block).iter_mut().rev() {
            for operand in instr.regs_mut() {
                let ends = operand.reg.units().all(|unit| is_tracked(unit) && !live.contains(unit));
                (operand.dead, operand.kill) = (ends && operand.def, ends && !operand.def && !operand.undef);
            }
            instr.written_units().for_each(|unit| _ = live.remove(unit));
            instr.read_units().for_each(|unit| _ = live.insert(unit));
        }
        let listed = &mut program.code.blocks[block.index()].live_in;
        let kept = if block == BlockId::ENTRY { *listed } else { listed.intersection(&pinned) };
        *listed =
            kept.union(&liveness.live_in(block).iter().copied().filter(|&unit| is_tracked(unit)).collect::<UnitSet>());
    }
}

/// Drops the stores of undefined values, and puts the debug instructions back. Registers have
/// changed under them, so those that name one now say that the value is gone.
pub fn seal(function: &mut Function, lifted: &Lifted) {
    let is_idle_store = |instr: &Instr| {
        let data = if instr.opcode == opcode!("SI_SPILL_S32_TO_VGPR") { 1 } else { 0 };
        instr.origin.is_none()
            && instr.name().starts_with("SI_SPILL")
            && instr.operands[data].reg().is_some_and(|it| it.undef)
    };
    function.blocks.iter_mut().for_each(|block| block.instrs.retain(|instr| !is_idle_store(instr)));
    super::scalar_memory::expand(function);
    for of_block in lifted.debug.chunk_by(|a, b| a.0 == b.0) {
        let instrs = &mut function.blocks[of_block[0].0.index()].instrs;
        let mut debug = of_block.iter().peekable();
        let mut merged = Vec::with_capacity(instrs.len() + of_block.len());
        for instr in std::mem::take(instrs).into_iter().map(Some).chain([None]) {
            let comes_before = |entry: &&(BlockId, Option<InstrId>, Instr)| match &instr {
                Some(instr) if !instr.opcode.info().terminator => entry.1.is_some() && entry.1 <= instr.origin,
                _ => true,
            };
            while let Some((_, _, entry)) = debug.next_if(comes_before) {
                let mut entry = entry.clone();
                let is_stale = |operand: &&mut Operand| match operand {
                    Operand::Slot(slot) => lifted.slots.contains(slot),
                    other => other.reg().is_some(),
                };
                entry
                    .operands
                    .iter_mut()
                    .filter(is_stale)
                    .for_each(|it| *it = Operand::Symbol(Arc::new("$noreg".into())));
                merged.extend((entry.name() != "DBG_PHI").then_some(entry));
            }
            merged.extend(instr);
        }
        *instrs = merged;
    }
}
