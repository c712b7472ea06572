//! Finds the vector writes whose inactive lanes matter.
//!
//! LLVM's liveness follows each thread along its own path: where exec narrows, the threads that
//! it drops take a skip branch, and where they come back they arrive by that branch. So a register
//! is live wherever some thread needs it. Code that changes exec without such a branch hides a path.
//! There a write keeps its old lanes for a reader that liveness does not see, and we say so.

use super::{BlockId, Function, Instr, Operand, Reg, RegOperand, Unit, UnitSet};
use crate::opcode;

#[derive(Clone, Copy, PartialEq)]
struct State {
    /// Some threads are switched off, and took no branch.
    hidden: bool,
    /// Registers that hold exec as it was before that.
    saved: UnitSet,
}

/// Makes each such write read its destination.
pub(super) fn mark_partial_writes(function: &mut Function) {
    let has_helper_lanes = function.context.calling_convention == PIXEL_SHADER
        || function.instrs().any(|instr| instr.name().starts_with("S_WQM"));
    let mut entering: Vec<Option<State>> = vec![None; function.blocks.len()];
    entering[0] = Some(State { hidden: false, saved: UnitSet::default() });
    let mut work = std::collections::BTreeSet::from([0]);
    while let Some(at) = work.pop_first() {
        let mut state = entering[at].expect("reached");
        let block = &mut function.blocks[at];
        walk(
            &mut block.instrs,
            &mut state,
            has_helper_lanes,
            at == 0 && function.context.is_shader(),
            &function.context.reserved,
        );
        for next in &block.successors {
            let joined = entering[next.index()].map_or(state, |other| State {
                hidden: state.hidden || other.hidden,
                saved: state.saved.intersection(&other.saved),
            });
            if entering[next.index()].replace(joined) != Some(joined) {
                work.insert(next.index());
            }
        }
    }
    extend_live_ins(function);
}

/// LLVM took each such write for the start of a new value.
fn extend_live_ins(function: &mut Function) {
    let is_partial = |instr: &&Instr| instr.defs().any(|def| def.reg.half.is_none() && instr.keeps_part_of(def));
    let kept: UnitSet =
        function.instrs().filter(is_partial).flat_map(Instr::written_units).filter(|unit| unit.is_vector()).collect();
    let mut changed = !kept.is_empty();
    while std::mem::take(&mut changed) {
        for id in function.block_ids().rev().filter(|&id| id != BlockId::ENTRY) {
            let live = function.live_before(id).intersection(&kept).union(&function.block(id).live_in);
            changed |= std::mem::replace(&mut function.blocks[id.index()].live_in, live) != live;
        }
    }
}

const PIXEL_SHADER: u32 = 89;

fn walk(instrs: &mut [Instr], state: &mut State, has_helper_lanes: bool, mut starts_shader: bool, reserved: &UnitSet) {
    let writes_lanes = |instr: &Instr| {
        instr.reads(Unit::EXEC_LO) && instr.written_units().any(|unit| unit.is_vector() && !reserved.contains(unit))
    };
    let last_write = instrs.iter().rposition(writes_lanes);
    let ends_on_exec = instrs
        .iter()
        .any(|instr| instr.name().starts_with("S_CBRANCH_EXEC") || instr.opcode == opcode!("SI_WATERFALL_LOOP"));
    let mut unmarked = 0;
    let mut compared = UnitSet::default();
    for at in 0..instrs.len() {
        let instr = &instrs[at];
        let source = instr.uses().find(|read| !read.implicit && !read.reg.first.is_exec()).map(|read| read.reg.first);
        let name = instr.name();
        let is_move = name == "COPY" || name.starts_with("S_MOV_B");
        let changes_exec = instr.written_units().any(Unit::is_exec);
        let result = instr.reg(0).filter(|reg| instr.opcode.info().defs > 0 && !reg.first.is_exec());
        let saves =
            (is_move && instr.reg(1).is_some_and(|reg| reg.first == Unit::EXEC_LO)) || name.contains("SAVEEXEC");
        let restores = name.starts_with("S_OR_") && instr.reads(Unit::EXEC_LO);
        // Helper lanes and killed pixels are no threads of their own.
        let follows_compare = name.starts_with("V_CMPX")
            || name.contains("SAVEEXEC") && source.is_some_and(|unit| compared.contains(unit));
        let is_pixel_mask = has_helper_lanes && !restores && !follows_compare;
        starts_shader &= !saves;
        let was_hidden = state.hidden;
        let mut widens = false;
        // Some shader stages choose their threads themselves.
        let sets_up = starts_shader && (source.is_none() || name.starts_with("S_BFM")) && !name.starts_with("V_");
        if changes_exec && !name.contains("_STRICT_") && !is_pixel_mask && !sets_up {
            let narrows = ["S_AND_", "V_CMPX"].iter().any(|prefix| name.starts_with(prefix));
            let closes_block = ends_on_exec && last_write < Some(at) && !restores;
            widens = !narrows && !closes_block;
            if (restores || is_move) && source.is_some_and(|unit| state.saved.contains(unit)) {
                state.hidden = false;
            } else if !restores {
                state.hidden |= !ends_on_exec || last_write > Some(at);
            }
        }
        for unit in instr.written_units().chain(instr.clobbers().into_iter().flat_map(UnitSet::iter)) {
            state.saved.remove(unit);
            compared.remove(unit);
        }
        if changes_exec && !state.hidden && !was_hidden && !name.contains("_STRICT_") {
            state.saved = UnitSet::default();
        }
        state
            .saved
            .extend(result.filter(|_| saves && !was_hidden && (state.hidden || !changes_exec)).map(|reg| reg.first));
        compared.extend(result.filter(|_| name.starts_with("V_CMP")).map(|reg| reg.first));
        if widens || state.hidden {
            let first = if widens { unmarked } else { at };
            instrs[first..=at].iter_mut().filter(|instr| writes_lanes(instr)).for_each(read_results);
            unmarked = at + 1;
        }
    }
}

fn read_results(instr: &mut Instr) {
    let results: Vec<Reg> = instr.defs().map(|def| def.reg).filter(|reg| reg.first.is_vector()).collect();
    for reg in results {
        if !instr.regs().any(|read| read.implicit && !read.def && read.reg == reg) {
            instr.operands.push(Operand::Reg(RegOperand::read(reg).implicit()));
        }
    }
}
