//! Machine functions and their blocks.

use super::{Access, AccessId, AddressSpace, Cfg, Context, Instr, Operand, Unit, UnitSet};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A block's position in the layout. Block 0 is the entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct BlockId(pub u32);

impl BlockId {
    pub const ENTRY: BlockId = BlockId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// LLVM's frame index. Incoming stack arguments have negative ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct SlotId(pub i32);

/// An object in the stack frame.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Deserialize)]
pub struct Slot {
    pub id: SlotId,
    pub bytes: i64,
    /// A scratch slot that only spills and reloads name.
    pub spill: bool,
}

/// A basic block. Without an unconditional branch or a return it falls into the next one.
#[derive(Clone, PartialEq, Debug, Deserialize)]
pub struct Block {
    /// Executions for one execution of the entry block, as LLVM estimates them.
    pub frequency: f64,
    pub successors: Vec<BlockId>,
    /// Registers that hold a value on entry. Reserved registers need not be listed.
    pub live_in: UnitSet,
    pub instrs: Vec<Instr>,
}

/// A function whose registers are all physical and whose spills are still pseudo-instructions.
#[derive(Clone, PartialEq, Debug, Deserialize)]
pub struct Function {
    pub name: String,
    pub context: Arc<Context>,
    pub slots: Vec<Slot>,
    pub blocks: Vec<Block>,
    /// Pairs of accesses in one block, lower number first, that LLVM's alias analysis separates
    /// within one execution of the block.
    pub disjoint: Arc<FxHashSet<(AccessId, AccessId)>>,
}

impl Function {
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }

    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub fn instrs(&self) -> impl Iterator<Item = &Instr> {
        self.blocks.iter().flat_map(|block| &block.instrs)
    }

    /// What the successors of a block list as live.
    pub fn live_after(&self, id: BlockId) -> UnitSet {
        let successors = self.block(id).successors.iter().filter_map(|next| self.blocks.get(next.index()));
        successors.fold(UnitSet::default(), |all, next| all.union(&next.live_in))
    }

    /// What a block and, by their lists, its successors read before it is written.
    pub fn live_before(&self, id: BlockId) -> UnitSet {
        let mut live = self.live_after(id);
        self.block(id)
            .instrs
            .iter()
            .rev()
            .filter(|instr| !instr.is_debug())
            .for_each(|instr| instr.step_back(&mut live));
        live
    }

    /// Sets the live-in lists to what the code reads.
    pub fn derive_live_ins(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.live_in = UnitSet::default());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for id in self.block_ids().rev() {
                let live = self.live_before(id).without(&self.context.reserved);
                changed |= std::mem::replace(&mut self.blocks[id.index()].live_in, live) != live;
            }
        }
    }

    /// Whether a branch on exec lets an edge be taken only if some thread is active.
    pub fn has_threads_on_edge(&self, cfg: &Cfg, mut from: BlockId, mut to: BlockId) -> bool {
        let keeps_exec = |block: &Block| !block.instrs.iter().any(|instr| instr.writes(Unit::EXEC_LO));
        // Blocks that only carry copies may follow the branch.
        while let ([before], [_]) = (cfg.predecessors(from), cfg.successors(from))
            && keeps_exec(self.block(from))
        {
            (from, to) = (*before, from);
        }
        let branch = self.block(from).instrs.iter().find(|instr| instr.opcode.info().terminator);
        let is_taken = branch.is_some_and(|branch| branch.operands.first() == Some(&Operand::Block(to)));
        let has_two_ways = matches!(self.block(from).successors[..], [a, b] if a != b);
        has_two_ways
            && branch
                .is_some_and(|branch| branch.name() == if is_taken { "S_CBRANCH_EXECNZ" } else { "S_CBRANCH_EXECZ" })
    }

    /// Whether two accesses of one block may touch the same bytes, by what LLVM says of them.
    pub fn may_overlap(&self, a: &Access, b: &Access) -> bool {
        // Every other space is a way to reach global memory.
        let segment =
            |space| [AddressSpace::GDS, AddressSpace::LDS, AddressSpace::PRIVATE].contains(&space).then_some(space);
        let flat = a.space == AddressSpace::FLAT || b.space == AddressSpace::FLAT;
        let separated = a.id.zip(b.id).is_some_and(|(a, b)| self.disjoint.contains(&(a.min(b), a.max(b))));
        (flat || segment(a.space) == segment(b.space)) && !separated
    }
}
