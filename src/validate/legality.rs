//! Checks that the hardware and the calling convention allow the new code's registers.

use super::Mismatch;
use crate::machine::{Bank, Context, Encoding, Function, Instr, Unit, UnitSet};

pub fn check_registers(before: &Function, after: &Function) -> Result<(), Mismatch> {
    let context = &before.context;
    let destroys = |instr: &Instr| {
        instr.written_units().chain(instr.clobbers().into_iter().flat_map(UnitSet::iter)).collect::<Vec<_>>()
    };
    let written: UnitSet = before.instrs().flat_map(destroys).collect();
    // Reserved registers, and in a callable function all others, are free only if the original used them.
    let is_ours = |unit: Unit| {
        written.contains(unit)
            || context.is_entry() && !context.reserved.contains(unit)
            || unit == Unit::SCC
            || unit == Unit::M0 && context.is_entry()
            || unit.is_exec()
            || unit.is_null()
    };
    for (block, code) in after.block_ids().zip(&after.blocks) {
        for instr in code.instrs.iter().filter(|instr| !instr.is_debug()) {
            let is_meta = instr.opcode.info().meta;
            let fault = match instr.written_units().find(|&unit| !is_meta && !is_ours(unit)) {
                Some(unit) => Some(format!("it writes {unit}, which this function must leave alone")),
                // LLVM's own instructions may be legal for reasons that we do not know.
                None => malformed(instr, context)
                    .filter(|&fault| {
                        !before
                            .block(block)
                            .instrs
                            .iter()
                            .any(|old| old.opcode == instr.opcode && malformed(old, context) == Some(fault))
                    })
                    .map(String::from),
            };
            fault.map_or(Ok(()), |cause| Err(Mismatch::at(block, instr, cause)))?;
        }
    }
    Ok(())
}

fn malformed(instr: &Instr, context: &Context) -> Option<&'static str> {
    let info = instr.opcode.info();
    let is_misplaced = |reg: crate::machine::Reg| {
        reg.first.is_vector() && reg.width > 1 && reg.first.number() % 2 == 1 && context.has("gfx90a-insts")
    };
    let is_outside_class = |(operand, declared): (&crate::machine::Operand, &crate::machine::OperandInfo)| {
        let Some((reg, class)) = operand.reg().map(|it| it.reg).zip(declared.class) else { return false };
        match reg.bank() {
            Bank::Sgpr => !class.sgpr || reg.first >= Unit::VCC_LO && !class.vcc,
            Bank::Vgpr => !class.vgpr || class.low_vgprs_only && reg.first.number() >= 128,
            Bank::Agpr => !class.agpr,
            Bank::Special => reg.first.is_exec() && !class.exec || reg.first == Unit::M0 && !class.m0,
        }
    };
    let is_alu = instr.opcode.is(Encoding::Salu) || instr.opcode.is_plain_valu();
    if instr.regs().any(|operand| !operand.reg.exists() || is_misplaced(operand.reg)) {
        Some("a tuple is not aligned")
    } else if instr.operands.len() < info.operands.len() || instr.declared().any(is_outside_class) {
        Some("an operand cannot be that register")
    } else if instr.regs().any(|read| read.tied_to.is_some_and(|def| instr.reg(def.into()) != Some(read.reg))) {
        Some("tied operands are in different registers")
    } else if instr.defs().any(|def| {
        def.early_clobber
            && instr.uses().any(|read| !read.implicit && read.tied_to.is_none() && read.reg.overlaps(def.reg))
    }) {
        Some("an early clobber overlaps a source")
    } else if is_alu && !instr.fits_operand_limits(context) {
        Some("it has too many scalar sources or literals")
    } else {
        None
    }
}
