//! Gives each web of connected definitions and uses variables of its own.

use super::{Liveness, Program};
use crate::machine::{Bank, BlockId, Instr, RegOperand, Unit};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Web {
    parent: u32,
    lowest: Unit,
    highest: Unit,
    /// Must stay in its registers.
    fixed: bool,
}

#[derive(Default)]
struct Webs(Vec<Web>);

impl Webs {
    fn add(&mut self, unit: Unit, fixed: bool) -> u32 {
        self.0.push(Web { parent: self.0.len() as u32, lowest: unit, highest: unit, fixed });
        self.0.len() as u32 - 1
    }

    fn find(&mut self, mut web: u32) -> u32 {
        while self.0[web as usize].parent != web {
            let parent = self.0[web as usize].parent;
            self.0[web as usize].parent = self.0[parent as usize].parent;
            web = parent;
        }
        web
    }

    fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.find(a), self.find(b));
        let (old, new) = (self.0[a.max(b) as usize], &mut self.0[a.min(b) as usize]);
        (new.lowest, new.highest) = (new.lowest.min(old.lowest), new.highest.max(old.highest));
        new.fixed |= old.fixed;
        self.0[a.max(b) as usize].parent = a.min(b);
    }
}

impl Program {
    /// Splits every register and variable into as many variables as it can be, and numbers them anew.
    pub fn split_webs(&mut self) {
        let liveness = Liveness::new(self);
        let mut webs = Webs::default();
        let mut first_live_in = Vec::with_capacity(self.code.blocks.len());
        for block in self.code.block_ids() {
            first_live_in.push(webs.0.len() as u32);
            liveness.live_in(block).iter().for_each(|&unit| _ = webs.add(unit, block == BlockId::ENTRY));
        }
        let mut current = vec![NONE; self.units];
        let mut of_operand = Vec::new();
        for block in self.code.block_ids() {
            for (unit, web) in liveness.live_in(block).iter().zip(first_live_in[block.index()]..) {
                current[unit.index()] = web;
            }
            for instr in self.instrs(block) {
                self.connect(instr, &mut webs, &mut current, &mut of_operand);
            }
            for &next in self.cfg.successors(block) {
                for (&unit, web) in liveness.live_in(next).iter().zip(first_live_in[next.index()]..) {
                    if self.may_rename(unit) {
                        webs.join(web, current[unit.index()]);
                    }
                }
            }
        }

        self.units = Unit::COUNT;
        let mut new_lowest = vec![None; webs.0.len()];
        let operands = self.code.blocks.iter_mut().flat_map(|block| &mut block.instrs).flat_map(Instr::regs_mut);
        for (operand, web) in operands.zip(of_operand).filter(|&(_, web)| web != NONE) {
            let root = webs.find(web) as usize;
            let Web { lowest, highest, fixed: false, .. } = webs.0[root] else { continue };
            let start = *new_lowest[root].get_or_insert_with(|| {
                let first = self.units + 1 + (lowest.index() + 3 - self.units % 4) % 4;
                self.units = first + highest.index() - lowest.index() + 1;
                Unit::variable(lowest.bank(), first)
            });
            operand.reg.first = start.plus(operand.reg.first.index() - lowest.index());
        }
    }

    fn may_rename(&self, unit: Unit) -> bool {
        unit.is_variable() || unit.bank() != Bank::Special && !self.pinned.contains(unit)
    }

    /// Joins the webs that one instruction ties together, and notes one for each register operand.
    fn connect(&self, instr: &Instr, webs: &mut Webs, current: &mut [u32], of_operand: &mut Vec<u32>) {
        let first = of_operand.len();
        of_operand.extend(instr.regs().map(|_| NONE));
        let pins = instr.pins_registers();
        let is_tied = |def: &RegOperand| {
            instr.keeps_part_of(def) || instr.uses().any(|read| read.tied_to.is_some() && read.reg.overlaps(def.reg))
        };
        for defs in [false, true] {
            for (at, operand) in instr.regs().enumerate().filter(|(_, operand)| operand.def == defs) {
                if operand.undef && !defs || !operand.reg.units().any(|unit| self.may_rename(unit)) {
                    continue;
                }
                let mut fixed = pins || operand.implicit && !operand.reg.first.is_vector();
                fixed |= !operand.reg.units().all(|unit| self.may_rename(unit));
                let web = webs.add(operand.reg.first, fixed && !operand.reg.first.is_variable());
                webs.0[web as usize].highest = operand.reg.first.plus(usize::from(operand.reg.width) - 1);
                let continues = defs && is_tied(operand);
                for unit in operand.reg.units().filter(|&unit| self.may_rename(unit)) {
                    if !defs || continues && instr.read_units().any(|read| read == unit) {
                        webs.join(web, current[unit.index()]);
                    }
                }
                // An implicit definition may name a tuple around an explicit one.
                for (other, earlier) in instr.regs().zip(&of_operand[first..first + at]) {
                    if defs && other.def && other.reg.overlaps(operand.reg) && *earlier != NONE {
                        webs.join(web, *earlier);
                    }
                }
                if defs {
                    operand.reg.units().for_each(|unit| current[unit.index()] = web);
                }
                of_operand[first + at] = web;
            }
        }
    }
}
