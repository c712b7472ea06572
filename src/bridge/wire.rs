//! Writes new code as a line of numbers for `cpp/apply.h`. Each list starts with its length.
//!
//! LLVM's JSON parser takes longer than all of its late passes, and the code is parsed for each trial.

use super::{Rewrite, SessionError};
use crate::machine::{Bank, Instr, Operand, Reg, SlotId, Unit, UnitSet};
use std::io::Write;

/// For each instruction that LLVM described, its symbols and clobber masks with their positions.
pub(super) type Opaque = Vec<Vec<(usize, Operand)>>;

pub(super) fn opaque_operands(instr: &Instr) -> Vec<(usize, Operand)> {
    let operands = instr.operands.iter().enumerate();
    operands
        .filter(|it| matches!(it.1, Operand::Symbol(_) | Operand::Clobbers(_)))
        .map(|(at, it)| (at, it.clone()))
        .collect()
}

pub(super) struct Writer<'a> {
    pub line: Vec<u8>,
    pub old_slots: &'a [SlotId],
    pub opaque: &'a Opaque,
}

impl Writer<'_> {
    fn put(&mut self, numbers: impl IntoIterator<Item = i64>) {
        numbers.into_iter().for_each(|number| write!(self.line, "{number} ").expect("writing to memory succeeds"));
    }

    pub fn rewrite(&mut self, Rewrite { function, keep_order }: Rewrite) -> Result<(), SessionError> {
        let new: Vec<_> = function.slots.iter().filter(|slot| !self.old_slots.contains(&slot.id)).collect();
        self.put([keep_order.into(), new.len() as i64]);
        self.put(new.iter().flat_map(|slot| [slot.id.0.into(), slot.bytes]));
        for block in &function.blocks {
            self.put([block.instrs.len() as i64]);
            block.instrs.iter().try_for_each(|instr| self.instr(instr))?;
        }
        for block in &function.blocks {
            let live = live_ins(&block.live_in, function.context.wave64());
            self.put([live.len() as i64]);
            self.put(live.into_iter().flatten());
        }
        let dead: Vec<_> =
            self.old_slots.iter().filter(|&&id| function.slots.iter().all(|slot| slot.id != id)).collect();
        self.put([dead.len() as i64].into_iter().chain(dead.iter().map(|slot| slot.0.into())));
        Ok(())
    }

    fn instr(&mut self, instr: &Instr) -> Result<(), SessionError> {
        self.put([instr.origin.map_or(-1, |origin| origin.0.into())]);
        if instr.is_opaque() {
            self.put([-1]);
            return Ok(());
        }
        self.put([instr.opcode.index() as i64, instr.flags.into(), instr.operands.len() as i64]);
        for (at, operand) in instr.operands.iter().enumerate() {
            let unknown = || SessionError::Rejected(format!("it has no operand {operand}"));
            match operand {
                Operand::Reg(it) => self.put([
                    0,
                    it.reg.llvm_number().ok_or_else(unknown)?.into(),
                    it.bits().into(),
                    it.tied_to.map_or(-1, i64::from),
                ]),
                Operand::Imm(value) => self.put([1, *value]),
                Operand::Block(block) => self.put([2, block.0.into()]),
                Operand::Slot(slot) => self.put([3, slot.0.into()]),
                Operand::Symbol(text) if **text == "$noreg" => self.put([4, 0]),
                _ => {
                    let known =
                        instr.origin.and_then(|origin| self.opaque.get(origin.0 as usize)).ok_or_else(unknown)?;
                    let equal = known.iter().filter(|it| it.1 == *operand).map(|it| it.0);
                    self.put([5, equal.min_by_key(|position| position.abs_diff(at)).ok_or_else(unknown)? as i64]);
                }
            }
        }
        self.put([instr.accesses.len() as i64]);
        for access in &instr.accesses {
            match access.id {
                Some(id) => self.put([id.0.into()]),
                None => self.put([-1, access.flags.into(), access.bytes.unwrap_or(0) as i64]),
            }
        }
        Ok(())
    }
}

/// Each as a register and the part of it that is live. LLVM's exec-mask pass looks for a lane mask by
/// its exact register, and would take a pair that is listed as two halves for dead.
fn live_ins(units: &UnitSet, wave64: bool) -> Vec<[i64; 2]> {
    let entry = |unit: Unit| {
        let (single, pair) = (Reg::new(unit, 1), Reg::new(Unit(unit.0 & !1), 2));
        let regs = match wave64 && unit.bank() == Bank::Sgpr {
            true if pair.units().all(|half| units.contains(half)) => (unit == pair.first).then_some([pair; 2])?,
            true => [pair, single],
            false => [single; 2],
        };
        Some([regs[0].llvm_number()?.into(), regs[1].llvm_number()?.into()])
    };
    units.iter().filter_map(entry).collect()
}
