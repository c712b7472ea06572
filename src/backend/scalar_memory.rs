//! Scalar memory as a place for SGPRs, on gfx8 and gfx9. Only a cost file switches it on.
//!
//! Each SGPR gets a slot of its own, which for the wave starts at 64 times the slot's offset. A scalar
//! store takes that offset only from M0. Both checks see one pseudo-instruction that destroys M0.

use crate::machine::{
    Access, AddressSpace, Bank, Context, Function, Instr, Operand, Reg, RegOperand, SlotId, Unit, UnitSet,
};
use crate::opcode;
use crate::program::{Liveness, Program, UnitList, as_move};

/// `s_waitcnt lgkmcnt(0)`: scalar accesses complete in any order, even to one address.
const WAIT_FOR_SCALARS: i64 = 0xc07f;

/// A callee's offsets would need the stack pointer added, and a call would see M0 destroyed.
pub fn has_scalar_memory(program: &Program) -> bool {
    let context = program.context();
    context.has("scalar-stores") && context.is_entry() && !program.has_calls && descriptor(context).is_some()
}

fn descriptor(context: &Context) -> Option<Reg> {
    context.scratch_descriptor().map(|first| Reg::new(Unit::sgpr(first), 4))
}

/// Sets a live M0 again after each instruction that `needs_m0`, or saves it in one of the `allowed`
/// SGPRs. None if there is neither a constant nor a free register.
pub fn keep_m0(program: &mut Program, allowed: &UnitSet, needs_m0: impl Fn(&Instr) -> bool) -> Option<()> {
    let (liveness, mut live) = (Liveness::new(program), UnitList::new(program.units));
    for block in program.code.block_ids() {
        let mut places = Vec::new();
        liveness.walk_back(program, block, &mut live, |position, instr, live| {
            if live.contains(Unit::M0) && needs_m0(instr) {
                let is_free = |&unit: &Unit| unit.bank() == Bank::Sgpr && !live.contains(unit) && !instr.reads(unit);
                places.push((position, allowed.iter().filter(is_free).find(|&unit| !instr.writes(unit))));
            }
            true
        });
        let mut additions = Vec::new();
        for (position, free) in places.into_iter().rev() {
            let last_write = program.instrs(block)[..position].iter().rfind(|instr| instr.writes(Unit::M0));
            let source = match last_write.and_then(as_move).and_then(|(_, from)| from.imm()) {
                Some(constant) => Operand::Imm(constant),
                None => {
                    let saved = Reg::new(free?, 1);
                    additions.push((position, program.copy(saved, Operand::read(Reg::M0))));
                    Operand::read(saved)
                }
            };
            additions.push((position + 1, program.copy(Reg::M0, source)));
        }
        program.insert(block, additions);
    }
    Some(())
}

/// A spill or reload. Without data it stores an undefined value, and [`super::seal`] removes it.
pub fn transfer(program: &Program, data: Option<RegOperand>, slot: SlotId) -> Instr {
    let data = data.unwrap_or(RegOperand { undef: true, ..RegOperand::read(Reg::new(Unit::sgpr(0), 1)) });
    let (opcode, flags) = if data.def {
        (opcode!("SI_SPILL_S32_RESTORE"), Access::LOAD)
    } else {
        (opcode!("SI_SPILL_S32_SAVE"), Access::STORE)
    };
    let mut instr = program.instr(opcode, [Operand::Reg(data), Operand::Slot(slot)]);
    instr.operands.truncate(2);
    instr.operands.extend((!data.undef).then(|| Operand::Reg(RegOperand::write(Reg::M0).implicit())));
    instr.accesses.push(Access {
        id: None,
        space: AddressSpace::PRIVATE,
        bytes: Some(4),
        align: 4,
        flags,
        atomic: false,
    });
    instr
}

/// Writes each transfer as the instructions that it stands for. LLVM writes the cache back at the end.
pub fn expand(function: &mut Function) {
    let is_transfer = |instr: &Instr| instr.scalar_cell().is_some() && instr.writes(Unit::M0);
    let Some(descriptor) = descriptor(&function.context) else { return };
    for block in function.blocks.iter_mut().filter(|block| block.instrs.iter().any(is_transfer)) {
        for instr in std::mem::take(&mut block.instrs) {
            if !is_transfer(&instr) {
                block.instrs.push(instr);
                continue;
            }
            let (data, slot) = (instr.operands[0].clone(), instr.operands[1].clone());
            let is_store = instr.opcode.info().may_store;
            let access =
                if is_store { opcode!("S_BUFFER_STORE_DWORD_SGPR") } else { opcode!("S_BUFFER_LOAD_DWORD_SGPR") };
            block.instrs.extend([
                Instr::new(opcode!("S_MUL_I32"), [Operand::write(Reg::M0), slot, Operand::Imm(64)], true),
                Instr::new(access, [data, Operand::read(descriptor), Operand::read(Reg::M0), Operand::Imm(0)], true),
            ]);
            block
                .instrs
                .extend(is_store.then(|| Instr::new(opcode!("S_WAITCNT"), [Operand::Imm(WAIT_FOR_SCALARS)], true)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::lift;

    /// The moves of M0 around a stand-in for a spill, with one SGPR allowed.
    fn moves(m0: &str, allowed: u16) -> Option<Vec<String>> {
        let text = format!("m0 = S_MOV_B32 {m0}\nS_NOP 0\nS_SENDMSG 1, implicit s0\nS_ENDPGM 0");
        let (mut program, _) = lift(&Function::parse(&text, "gfx900").unwrap(), false).unwrap();
        keep_m0(&mut program, &[Unit::sgpr(allowed)].into_iter().collect(), |instr| instr.name() == "S_NOP")?;
        Some(program.code.instrs().skip(1).filter(|it| as_move(it).is_some()).map(Instr::to_string).collect())
    }

    #[test]
    fn a_live_m0_is_set_again_or_saved_if_a_register_is_free() {
        assert_eq!(moves("5", 0).unwrap(), ["m0 = COPY 5"]);
        assert_eq!(moves("s0", 1).unwrap(), ["s1 = COPY m0", "m0 = COPY s1"]);
        assert_eq!(moves("s0", 0), None);
    }
}
