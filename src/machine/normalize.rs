//! Removes LLVM's bookkeeping from a function, so that operands say what the hardware does.

use super::{Function, Instr, Opcode, Operand, Reg, RegOperand, Unit, UnitSet};
use crate::opcode;

/// Returns the same program in the form that the optimizer and the checks read:
///
/// - `_term` opcodes are their ordinary twins, and `KILL` is gone;
/// - implicit operands that only mark a tuple as live are gone;
/// - a `COPY` into a vector register reads exec;
/// - a register that holds no value is never read, nor handed to a successor that lists it as
///   live: the use is `undef`, or an `IMPLICIT_DEF` comes first.
pub fn normalize(function: &Function) -> Function {
    let mut normal = function.clone();
    let context = &function.context;
    let mut always_defined = context.reserved;
    always_defined.extend((108..256).map(Unit).filter(|&unit| unit != Unit::SCC));
    for (block, original) in normal.blocks.iter_mut().zip(&function.blocks) {
        let mut defined = block.live_in.union(&always_defined);
        if !context.tracks_liveness {
            defined.extend((0..Unit::COUNT as u16).map(Unit));
        }
        let mut instrs = Vec::with_capacity(block.instrs.len());
        for mut instr in block.instrs.drain(..).filter(|instr| instr.opcode != opcode!("KILL")) {
            remove_bookkeeping(&mut instr);
            if !instr.is_debug() {
                define_uses(&mut instr, &mut defined, &mut instrs);
            }
            if let Some(clobbered) = instr.clobbers() {
                defined = defined.without(clobbered).union(&always_defined);
            }
            defined.extend(instr.defs().flat_map(|def| def.reg.units()));
            instrs.push(instr);
        }
        let wanted =
            original.successors.iter().fold(UnitSet::default(), |all, &next| all.union(&function.block(next).live_in));
        let missing = wanted.without(&defined);
        if !missing.is_empty() {
            let position = end_of_vector_code(&instrs);
            instrs.splice(position..position, missing.iter().map(implicit_def));
        }
        block.instrs = instrs;
    }
    normal
}

fn remove_bookkeeping(instr: &mut Instr) {
    if let Some(plain) = instr.name().strip_suffix("_term").and_then(Opcode::named) {
        instr.opcode = plain;
    }
    let info = instr.opcode.info();
    let name = instr.name();
    let only_markers = matches!(name, "COPY" | "IMPLICIT_DEF" | "SI_SPILL_S32_TO_VGPR" | "SI_RESTORE_S32_FROM_VGPR");
    if only_markers {
        instr.operands.truncate(info.operands.len());
    } else if info.defs > 0 && !info.call && !name.contains("MOVREL") && !name.contains("indirect") {
        let declared = info.operands.len() + info.implicit_defs.len() + info.implicit_uses.len();
        let results: Vec<Reg> = instr.defs().filter(|def| !def.implicit).map(|def| def.reg).collect();
        let is_marker =
            |reg: &RegOperand| reg.def && reg.implicit && results.iter().any(|result| result.overlaps(reg.reg));
        let mut position = 0;
        instr.operands.retain(|operand| {
            position += 1;
            position <= declared || !operand.reg().is_some_and(is_marker)
        });
    }
    if name == "COPY" && instr.defs().any(|def| def.reg.first.is_vector()) {
        instr.operands.push(Operand::Reg(RegOperand::read(Reg::EXEC).implicit()));
    }
}

fn define_uses(instr: &mut Instr, defined: &mut UnitSet, code: &mut Vec<Instr>) {
    for operand in &mut instr.operands {
        // Writing half a register reads the other half.
        let Operand::Reg(reg) = operand else { continue };
        if (reg.def && reg.reg.half.is_none()) || (!reg.def && reg.undef) {
            continue;
        }
        if !reg.def && !reg.reg.units().any(|unit| defined.contains(unit)) {
            reg.undef = true;
            continue;
        }
        code.extend(reg.reg.units().filter(|&unit| !defined.contains(unit)).map(implicit_def));
        defined.extend(reg.reg.units());
    }
}

fn implicit_def(unit: Unit) -> Instr {
    Instr::new(opcode!("IMPLICIT_DEF"), [Operand::Reg(RegOperand::write(Reg::new(unit, 1)))], true)
}

/// Where the lanes that leave the block are all still active: before its branches, and before a
/// closing exec write that they depend on.
fn end_of_vector_code(instrs: &[Instr]) -> usize {
    let branches = instrs.iter().position(|instr| instr.opcode.info().terminator).unwrap_or(instrs.len());
    let on_exec = instrs[branches..].iter().any(|instr| instr.name().starts_with("S_CBRANCH_EXEC"));
    match instrs[..branches].iter().rposition(|instr| !instr.is_debug()) {
        Some(last) if on_exec && instrs[last].writes(Unit::EXEC_LO) => last,
        _ => branches,
    }
}
