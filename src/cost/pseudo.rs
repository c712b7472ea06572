//! Predicts what LLVM's later passes make of a pseudo-instruction.

use super::Target;
use super::class::Class;
use crate::machine::{Bank, Encoding, Instr, Opcode, Operand, Reg, is_inline};
use crate::opcode;

/// `count` hardware instructions like `opcode`.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) struct Expansion {
    pub opcode: Opcode,
    pub count: u16,
}

pub(super) fn expand(instr: &Instr, target: &Target) -> Expansion {
    let reg = |position: usize| Some(instr.operands.get(position)?.reg()?.reg);
    let (opcode, count) = match (Class::of(instr.opcode), reg(0)) {
        (Class::Meta, _) => (instr.opcode, 0),
        (Class::Copy, Some(to)) if reg(1) == Some(to) => (instr.opcode, 0),
        (Class::Copy, Some(to)) => moves(to, reg(1), target),
        (Class::WideMove, Some(to)) => match instr.operands[1] {
            Operand::Imm(value) if !is_inline(value, 64) && (to.first.is_vector() || u32::try_from(value).is_err()) => {
                (moves(Reg { width: 1, ..to }, None, target).0, 2)
            }
            _ => moves(to, reg(1), target),
        },
        (Class::Spill, Some(reg)) => (opcode!("BUFFER_STORE_DWORD_OFFSET"), reg.width.div_ceil(target.spill_dwords)),
        (Class::Reload, Some(reg)) => (opcode!("BUFFER_LOAD_DWORD_OFFSET"), reg.width.div_ceil(target.spill_dwords)),
        (Class::WriteLane, _) => (opcode!("V_WRITELANE_B32"), 1),
        (Class::ReadLane, _) => (opcode!("V_READLANE_B32"), 1),
        (Class::Address, _) => (opcode!("S_ADD_U32"), 3),
        // Each block is timed alone, so leaving it takes only the issue slot.
        (Class::Jump | Class::Opaque, _) => (opcode!("S_NOP"), 1),
        _ => (instr.opcode, 1),
    };
    Expansion { opcode, count: count.into() }
}

fn moves(to: Reg, from: Option<Reg>, target: &Target) -> (Opcode, u8) {
    let even = |reg: Reg| reg.first.number().is_multiple_of(2);
    let in_pairs = to.width > 1 && even(to) && from.is_none_or(even);
    match (to.bank(), from.map(Reg::bank)) {
        (Bank::Agpr, _) => (opcode!("V_ACCVGPR_WRITE_B32_e64"), to.width),
        (Bank::Vgpr, Some(Bank::Agpr)) => (opcode!("V_ACCVGPR_READ_B32_e64"), to.width),
        (Bank::Vgpr, _) if in_pairs && target.copy_dwords > 1 => (opcode!("V_PK_MOV_B32"), to.width.div_ceil(2)),
        (Bank::Vgpr, _) => (opcode!("V_MOV_B32_e32"), to.width),
        _ if in_pairs => (opcode!("S_MOV_B64"), to.width.div_ceil(2)),
        _ => (opcode!("S_MOV_B32"), to.width),
    }
}

/// The size of an instruction that LLVM has not yet expanded or shrunk.
pub(super) fn bytes(instr: &Instr, Expansion { opcode, count }: Expansion) -> u64 {
    let is_alu = opcode.is(Encoding::Valu) || opcode.is(Encoding::Salu);
    let has_literal = is_alu
        && instr.operands.iter().zip(&instr.opcode.info().operands).any(|(operand, declared)| match operand {
            Operand::Imm(value) if declared.takes_constant() => {
                !is_inline(*value, declared.class.map_or(32, |class| class.bits))
            }
            Operand::Symbol(_) | Operand::Slot(_) => declared.takes_literal(),
            _ => false,
        });
    u64::from(count) * (u64::from(opcode.info().size.max(4)) + 4 * u64::from(has_literal))
}
