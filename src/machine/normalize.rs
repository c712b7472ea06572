//! Removes LLVM's bookkeeping from a function, so that operands say what the hardware does.

use super::lanes::mark_partial_writes;
use super::{Context, Effect, Encoding, Function, Instr, Opcode, Operand, Reg, RegOperand, Unit, UnitSet};
use crate::opcode;
use std::sync::Arc;

/// Returns the same program in the form that the optimizer and the checks read:
///
/// - `_term` opcodes are their ordinary twins, and `KILL` is gone;
/// - implicit operands that only mark a tuple as live are gone;
/// - an instruction names the hidden state that it reads and writes: exec, M0, SCC and MODE;
/// - the live-in lists are true, even if LLVM kept none;
/// - a VGPR that holds spilled SGPRs is reserved;
/// - a vector write whose old lanes may be read later also reads its destination;
/// - a register that holds no value is never read, nor handed to a successor that lists it as
///   live: the use is `undef`, or an `IMPLICIT_DEF` comes first.
pub fn normalize(function: &Function) -> Function {
    normal_form(function, true)
}

/// As [`normalize`], for a rewrite that is checked against its original. Which of its writes may
/// keep lanes follows from that original, not from how the rewrite handles exec.
pub fn normalize_rewrite(function: &Function) -> Function {
    normal_form(function, false)
}

fn normal_form(function: &Function, finds_partial_writes: bool) -> Function {
    let mut normal = function.clone();
    let carriers: UnitSet = function.instrs().filter_map(Instr::spill_lane).map(|lane| lane.0).collect();
    if !carriers.without(&function.context.reserved).is_empty() {
        Arc::make_mut(&mut normal.context).reserved.extend(carriers.iter());
    }
    let context = &normal.context.clone();
    for block in &mut normal.blocks {
        block.instrs.retain(|instr| instr.opcode != opcode!("KILL"));
        for instr in &mut block.instrs {
            remove_bookkeeping(instr);
            name_hidden_state(instr, context);
        }
    }
    if finds_partial_writes {
        mark_partial_writes(&mut normal);
    }
    if !context.tracks_liveness {
        normal.derive_live_ins();
    }
    let live_ins: Vec<UnitSet> = normal.blocks.iter().map(|block| block.live_in).collect();
    let mut always_defined = context.reserved;
    always_defined.extend((108..256).map(Unit).filter(|&unit| unit != Unit::SCC));
    for block in &mut normal.blocks {
        let mut defined = block.live_in.union(&always_defined);
        let mut instrs = Vec::with_capacity(block.instrs.len());
        for mut instr in block.instrs.drain(..) {
            if !instr.is_debug() {
                define_uses(&mut instr, &mut defined, &mut instrs);
            }
            if let Some(clobbered) = instr.clobbers() {
                defined = defined.without(clobbered).union(&always_defined);
            }
            defined.extend(instr.defs().flat_map(|def| def.reg.units()));
            instrs.push(instr);
        }
        let wanted = block.successors.iter().fold(UnitSet::default(), |all, &next| all.union(&live_ins[next.index()]));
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
        // A copy that reads its own destination keeps the other lanes on purpose.
        let result = instr.defs().next().map(|def| def.reg).filter(|reg| name == "COPY" && reg.first.is_vector());
        let extra = instr.operands.split_off(info.operands.len());
        let keeps_lanes = |operand: &Operand| operand.reg().is_some_and(|read| !read.def && Some(read.reg) == result);
        instr.operands.extend(extra.into_iter().filter(keeps_lanes));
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
}

fn name_hidden_state(instr: &mut Instr, context: &Context) {
    let info = instr.opcode.info();
    let ends_wave = instr.name().starts_with("S_ENDPGM") && context.is_entry();
    let foreign = info.call || instr.is_opaque() || (info.returns && !ends_wave);
    let unknown = matches!(instr.effect(), Effect::Ordered | Effect::Wall) && !info.branch && !ends_wave;
    let copies_lanes = instr.opcode == opcode!("COPY") && instr.defs().any(|def| def.reg.first.is_vector());
    // Up to gfx8, M0 limits the flat accesses that reach LDS, in this function or in another.
    let limits_lds = context.generation() <= 8
        && (foreign && !(info.returns && context.is_entry()) || instr.opcode.is(Encoding::Flat));
    let reads = [
        (Reg::EXEC, foreign || unknown || copies_lanes),
        (Reg::M0, limits_lds || info.call || instr.is_opaque()),
        (Reg::MODE, foreign),
    ];
    for (reg, _) in reads.into_iter().filter(|read| read.1) {
        if !instr.uses().any(|read| read.implicit && read.reg.first == reg.first) {
            instr.operands.push(Operand::Reg(RegOperand::read(reg).implicit()));
        }
    }
    let sets_mode = info.call || instr.is_opaque() || instr.name().starts_with("S_SETREG");
    for (reg, written) in [(Reg::M0, info.call), (Reg::SCC, info.call), (Reg::MODE, sets_mode)] {
        if written && !instr.writes(reg.first) {
            instr.operands.push(Operand::Reg(RegOperand::write(reg).implicit()));
        }
    }
}

fn define_uses(instr: &mut Instr, defined: &mut UnitSet, code: &mut Vec<Instr>) {
    for operand in &mut instr.operands {
        // Writing half a register reads the other half.
        let Operand::Reg(reg) = operand else { continue };
        if (reg.def && reg.reg.half.is_none()) || (!reg.def && reg.undef) {
            continue;
        }
        let keeps_lanes = reg.implicit && reg.reg.first.is_vector();
        if !reg.def && !keeps_lanes && !reg.reg.units().any(|unit| defined.contains(unit)) {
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
pub fn end_of_vector_code(instrs: &[Instr]) -> usize {
    let branches = instrs.iter().position(|instr| instr.opcode.info().terminator).unwrap_or(instrs.len());
    let on_exec = instrs[branches..].iter().any(|instr| instr.name().starts_with("S_CBRANCH_EXEC"));
    let is_vector = |instr: &Instr| !instr.is_debug() && instr.regs().any(|operand| operand.reg.first.is_vector());
    match instrs[..branches].iter().rposition(|instr| instr.writes(Unit::EXEC_LO) || is_vector(instr)) {
        Some(last) if on_exec && instrs[last].writes(Unit::EXEC_LO) => last,
        _ => branches,
    }
}
