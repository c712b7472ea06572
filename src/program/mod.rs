//! A function whose values live in variables, and the analyses of that form.
//!
//! A variable is a [`Unit`] without a register. An operand names a run of them, and runs that overlap
//! form a group that must end up in neighbouring registers. Indices agree with register numbers modulo
//! 4, so alignment reads the same for both. A variable may have several definitions: there are no phis,
//! since a copy on an edge would run under the wrong exec mask. What must stay in its register, such as
//! exec, SCC and the arguments of a call, stays physical.

mod intervals;
mod lift;
mod liveness;
mod motion;
mod names;
mod peaks;
mod webs;

pub use intervals::{Intervals, Point, Segment};
pub use lift::{Lifted, lift};
pub use liveness::{Liveness, UnitList};
pub use motion::{can_cross, effects_commute};
pub use names::{Name, Names, Phi, Root};
pub use peaks::Peaks;

use crate::machine::{
    Access, Bank, Block, BlockId, Cfg, Context, Effect, Function, Instr, Opcode, Operand, Reg, RegOperand, Unit,
    UnitSet, end_of_vector_code,
};
use crate::opcode;
use std::sync::Arc;

/// The bank of variables that stand for a dword of scratch or for a lane of a VGPR.
pub const CELLS: Bank = Bank::Special;

#[derive(Clone)]
pub struct Program {
    pub code: Function,
    pub cfg: Arc<Cfg>,
    /// Registers whose every write matters, read or not.
    pub pinned: UnitSet,
    /// Registers whose writes stay although they are dead, since the rule that drops them is off.
    pub kept: UnitSet,
    /// Every [`Unit::index`] is below this.
    pub units: usize,
    pub wave64: bool,
    /// Whether exec also changes within blocks, so that an earlier value may lack lanes.
    pub has_helper_lanes: bool,
    pub has_calls: bool,
}

impl Program {
    pub fn context(&self) -> &Context {
        &self.code.context
    }

    pub fn instrs(&self, block: BlockId) -> &[Instr] {
        &self.code.block(block).instrs
    }

    pub fn instrs_mut(&mut self, block: BlockId) -> &mut Vec<Instr> {
        &mut self.code.blocks[block.index()].instrs
    }

    /// The same blocks, with no instructions.
    pub fn without_code(&self) -> Program {
        let empty = |block: &Block| Block {
            instrs: Vec::with_capacity(block.instrs.len()),
            successors: block.successors.clone(),
            ..*block
        };
        let Function { name, context, slots, disjoint, blocks } = &self.code;
        let (name, context, slots, disjoint) = (name.clone(), context.clone(), slots.clone(), disjoint.clone());
        let code = Function { name, context, slots, disjoint, blocks: blocks.iter().map(empty).collect() };
        Program { code, cfg: self.cfg.clone(), ..*self }
    }

    pub fn frequency(&self, block: BlockId) -> f64 {
        self.code.block(block).frequency
    }

    pub fn exec(&self) -> Reg {
        Reg::new(Unit::EXEC_LO, 1 + u8::from(self.wave64))
    }

    /// A new group of variables.
    pub fn fresh(&mut self, bank: Bank, width: u8) -> Reg {
        fresh(&mut self.units, bank, width)
    }

    /// An instruction with the implicit operands of its opcode.
    pub fn instr(&self, opcode: Opcode, explicit: impl IntoIterator<Item = Operand>) -> Instr {
        let mut instr = Instr::new(opcode, explicit, self.wave64);
        self.fit_exec(&mut instr);
        instr
    }

    /// A move of a register or a constant. Every kind of move, spill and reload is a `COPY` here.
    pub fn copy(&self, to: Reg, from: Operand) -> Instr {
        let per_lane = to.first.is_vector() || from.reg().is_some_and(|from| from.reg.first.is_vector());
        let mut instr = Instr::new(opcode!("COPY"), [Operand::write(to), from], self.wave64);
        instr.operands.extend(per_lane.then(|| Operand::Reg(RegOperand::read(self.exec()).implicit())));
        instr
    }

    pub fn undefined(&self, reg: Reg) -> Instr {
        Instr::new(opcode!("IMPLICIT_DEF"), [Operand::write(reg)], self.wave64)
    }

    /// Whether an instruction must stay even if nothing reads its results.
    pub fn is_root(&self, instr: &Instr) -> bool {
        !matches!(instr.effect(), Effect::Pure | Effect::Load)
            || instr.defs().any(|def| self.pinned.contains(def.reg.first) && !def.reg.first.is_null())
    }

    /// Whether two plain loads or stores of one block must keep their order.
    pub fn may_conflict(&self, a: &Instr, b: &Instr) -> bool {
        // After a load that is marked as the last use, gfx12 may discard the data.
        let changes_memory =
            |it: &Instr| it.effect() == Effect::Store || it.accesses.iter().any(|access| access.has(Access::LAST_USE));
        let writes = changes_memory(a) || changes_memory(b);
        match (a.spill_cell(), b.spill_cell()) {
            _ if !writes || a.is_constant_load() || b.is_constant_load() => false,
            (None, None) => a.accesses.iter().any(|a| b.accesses.iter().any(|b| self.code.may_overlap(a, b))),
            (a, b) => a.zip(b).is_some_and(|(a, b)| a.0 == b.0),
        }
    }

    /// Where scalar code may be added at the end of a block.
    pub fn end_for_scalars(&self, block: BlockId) -> usize {
        self.instrs(block).iter().take_while(|instr| !instr.opcode.info().terminator).count()
    }

    /// Where vector code may be added for all threads that leave a block. Exec is known to be right
    /// there only if other vector code runs under it.
    pub fn end_for_threads(&self, block: BlockId) -> Option<usize> {
        let (instrs, end) = (self.instrs(block), end_of_vector_code(self.instrs(block)));
        let mut under_last_mask = instrs[..end].iter().rev().take_while(|instr| !instr.writes(Unit::EXEC_LO));
        let writes_threads = |instr: &Instr| instr.reads(Unit::EXEC_LO) && instr.written_units().any(Unit::is_vector);
        (under_last_mask.any(writes_threads) && !self.has_helper_lanes).then_some(end)
    }

    /// Inserts instructions, each before the one that now has its position. Positions must ascend.
    pub fn insert(&mut self, block: BlockId, new: impl IntoIterator<Item = (usize, Instr)>) {
        let mut new = new.into_iter().peekable();
        let old = std::mem::take(self.instrs_mut(block));
        for (position, instr) in old.into_iter().map(Some).chain([None]).enumerate() {
            let before = std::iter::from_fn(|| new.next_if(|new| new.0 == position)).map(|new| new.1);
            self.instrs_mut(block).extend(before.chain(instr));
        }
    }

    /// In wave32 the upper half of exec is no part of the mask.
    fn fit_exec(&self, instr: &mut Instr) {
        let exec = self.exec();
        instr.regs_mut().filter(|reg| reg.implicit && reg.reg == Reg::EXEC).for_each(|reg| reg.reg = exec);
    }
}

/// Takes a new group from a count of units. A gap keeps it from touching the one before.
pub fn fresh(units: &mut usize, bank: Bank, width: u8) -> Reg {
    let first = (*units + 1).next_multiple_of(4);
    *units = first + usize::from(width);
    Reg::new(Unit::variable(bank, first), width)
}

/// The destination and source of a plain move, which gives a value another place.
pub fn as_move(instr: &Instr) -> Option<(Reg, &Operand)> {
    if instr.opcode != opcode!("COPY") {
        return None;
    }
    let (to, from) = (instr.operands[0].reg()?, &instr.operands[1]);
    let source_is_plain =
        from.reg().is_none_or(|from| !from.undef && is_place(from.reg) && from.reg.width == to.reg.width);
    (source_is_plain && is_place(to.reg) && !instr.keeps_part_of(to)).then_some((to.reg, from))
}

/// Whether a register reads back what was written. SCC and the apertures, for two, do not.
pub fn is_place(reg: Reg) -> bool {
    reg.half.is_none()
        && (reg.first.is_variable() || reg.bank() != Bank::Special || reg == Reg::M0 || reg.first.is_exec())
}

pub fn is_cell(unit: Unit) -> bool {
    unit.is_variable() && unit.bank() == CELLS
}

/// The multiple at which a tuple must start.
pub fn alignment(reg: Reg, context_aligns_vgprs: bool) -> usize {
    match (reg.bank(), reg.width) {
        (_, 1) => 1,
        (Bank::Sgpr, 2) => 2,
        (Bank::Sgpr, _) => 4,
        (Bank::Vgpr | Bank::Agpr, _) if context_aligns_vgprs => 2,
        _ => 1,
    }
}
