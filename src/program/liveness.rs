//! Which units hold a value that is still needed, and the removal of code that computes no such value.

use super::{Program, as_move};
use crate::machine::{BlockId, Instr, Operand, Unit};

/// A set of units with constant-time changes, and iteration in the time of its size.
pub struct UnitList {
    members: Vec<Unit>,
    positions: Vec<u32>,
}

impl UnitList {
    pub fn new(units: usize) -> UnitList {
        UnitList { members: Vec::new(), positions: vec![0; units] }
    }

    pub fn contains(&self, unit: Unit) -> bool {
        self.members.get(self.positions[unit.index()] as usize) == Some(&unit)
    }

    /// Whether it was new.
    pub fn insert(&mut self, unit: Unit) -> bool {
        let is_new = !self.contains(unit);
        if is_new {
            self.positions[unit.index()] = self.members.len() as u32;
            self.members.push(unit);
        }
        is_new
    }

    /// Whether it was there.
    pub fn remove(&mut self, unit: Unit) -> bool {
        let was_there = self.contains(unit);
        if was_there {
            let position = self.positions[unit.index()];
            self.members.swap_remove(position as usize);
            if let Some(moved) = self.members.get(position as usize) {
                self.positions[moved.index()] = position;
            }
        }
        was_there
    }

    pub fn members(&self) -> &[Unit] {
        &self.members
    }

    /// The units must be distinct.
    pub fn reset(&mut self, units: &[Unit]) {
        units.clone_into(&mut self.members);
        units.iter().zip(0..).for_each(|(unit, position)| self.positions[unit.index()] = position);
    }
}

/// The units live on entry to each block. Pinned registers are left out.
pub struct Liveness {
    live_in: Vec<Vec<Unit>>,
}

impl Liveness {
    pub fn new(program: &Program) -> Liveness {
        Liveness::solve(program, false)
    }

    /// Counts only the reads of instructions that are needed themselves.
    pub fn of_needed_code(program: &Program) -> Liveness {
        Liveness::solve(program, true)
    }

    fn solve(program: &Program, skip_needless: bool) -> Liveness {
        let cfg = &program.cfg;
        let mut liveness = Liveness { live_in: vec![Vec::new(); program.code.blocks.len()] };
        let mut live = UnitList::new(program.units);
        // Whole sweeps, since going back to a loop's end at each change would repeat its inner loops.
        let mut is_due = vec![true; program.code.blocks.len()];
        while is_due.contains(&true) {
            for &block in cfg.order().iter().rev() {
                if !std::mem::take(&mut is_due[block.index()]) {
                    continue;
                }
                liveness.walk_back(program, block, &mut live, |_, instr, live| {
                    !skip_needless || is_needed(program, instr, live)
                });
                if live.members().len() != liveness.live_in[block.index()].len() {
                    live.members().clone_into(&mut liveness.live_in[block.index()]);
                    cfg.predecessors(block).iter().for_each(|from| is_due[from.index()] = true);
                }
            }
        }
        liveness
    }

    pub fn live_in(&self, block: BlockId) -> &[Unit] {
        &self.live_in[block.index()]
    }

    /// Sets `live` to what is live at the end of the block.
    pub fn at_end(&self, program: &Program, block: BlockId, live: &mut UnitList) {
        let mut successors = program.cfg.successors(block).iter().map(|&next| self.live_in(next));
        live.reset(successors.next().unwrap_or_default());
        successors.flatten().for_each(|&unit| _ = live.insert(unit));
    }

    /// Shows `visit` each instruction of the block, last first, with what is live after it. It
    /// answers whether the instruction counts.
    pub fn walk_back(
        &self,
        program: &Program,
        block: BlockId,
        live: &mut UnitList,
        mut visit: impl FnMut(usize, &Instr, &UnitList) -> bool,
    ) {
        self.at_end(program, block, live);
        for (position, instr) in program.instrs(block).iter().enumerate().rev() {
            if visit(position, instr, live) {
                step_back(program, instr, live);
            }
        }
    }
}

fn is_needed(program: &Program, instr: &Instr, live: &UnitList) -> bool {
    instr.written_units().any(|unit| live.contains(unit) || program.kept.contains(unit)) || program.is_root(instr)
}

fn step_back(program: &Program, instr: &Instr, live: &mut UnitList) {
    instr.written_units().for_each(|unit| _ = live.remove(unit));
    instr.read_units().filter(|&unit| !program.pinned.contains(unit)).for_each(|unit| _ = live.insert(unit));
}

impl Program {
    /// For each instruction, whether anything needs it.
    pub fn needed_instrs(&self) -> Vec<Vec<bool>> {
        let liveness = Liveness::of_needed_code(self);
        let mut live = UnitList::new(self.units);
        let of_block = |block| {
            let mut needed = vec![false; self.instrs(block).len()];
            liveness.walk_back(self, block, &mut live, |position, instr, live| {
                needed[position] = is_needed(self, instr, live);
                needed[position]
            });
            needed
        };
        self.code.block_ids().map(of_block).collect()
    }

    /// Removes needless instructions and moves of a register to itself, and halves a half-dead move.
    pub fn remove_dead_code(&mut self) {
        let liveness = Liveness::of_needed_code(self);
        let mut live = UnitList::new(self.units);
        for block in self.code.block_ids() {
            liveness.at_end(self, block, &mut live);
            let mut instrs = std::mem::take(self.instrs_mut(block));
            instrs.reverse();
            instrs.retain_mut(|instr| {
                let is_idle = as_move(instr).is_some_and(|(to, from)| from.reg().is_some_and(|from| from.reg == to));
                let stays = !is_idle && is_needed(self, instr, &live);
                if stays {
                    self.drop_dead_half(instr, &live);
                    step_back(self, instr, &mut live);
                }
                stays
            });
            instrs.reverse();
            *self.instrs_mut(block) = instrs;
        }
    }

    fn drop_dead_half(&self, instr: &mut Instr, live: &UnitList) {
        let Some((to, from)) = as_move(instr).filter(|(to, _)| to.width == 2 && to.first.is_variable()) else { return };
        let Some(dead) = to.units().position(|unit| !live.contains(unit)) else { return };
        let source = match from {
            Operand::Reg(from) if from.reg.first.is_variable() => Operand::read(from.reg.part(1 - dead, 1)),
            Operand::Imm(value) => Operand::Imm(i64::from((value >> (32 * (1 - dead))) as i32)),
            _ => return,
        };
        *instr = Instr { origin: instr.origin, ..self.copy(to.part(1 - dead, 1), source) };
    }
}
