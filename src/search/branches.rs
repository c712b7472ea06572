//! Branches on SCC where LLVM spreads a uniform condition over a mask and branches on VCC.

use super::extract::{Choice, Extractor};
use super::masks::Mask;
use crate::bdd::Gate;
use crate::machine::{BlockId, Instr, Operand, Reg, Unit};
use crate::opcode;
use crate::program::Name;
use crate::rules::{Builtin, Op, Term};
use smallvec::SmallVec;

impl Extractor<'_> {
    /// Records that some thread is active on entry to the block, if every way there says so.
    pub fn note_active_threads(&mut self, block: BlockId) {
        let (program, exec) = (self.program, self.places.exec.clone());
        let is_proved = |&from: &BlockId| {
            program.code.has_threads_on_edge(&program.cfg, from, block) || self.leaves_with_threads[from.index()]
        };
        let edges = program.cfg.predecessors(block);
        if if edges.is_empty() { program.context().starts_with_threads() } else { edges.iter().all(is_proved) } {
            self.active.entry(exec).or_default().push(block);
        }
    }

    /// Whether exec is known not to be zero here.
    pub fn has_threads(&self) -> bool {
        let dominates = |&block: &BlockId| self.program.cfg.dominates(block, self.places.block);
        self.active.get(&self.places.exec).is_some_and(|blocks| blocks.iter().rev().any(dominates))
    }

    /// Replaces the logic that sets VCC for this block's branch by code that sets SCC.
    pub fn scc_for_branch(&mut self, position: usize, instr: &Instr) -> Option<Choice> {
        let (program, block, rule) = (self.program, self.places.block, self.tally.position(Builtin::BranchOnScc)?);
        let vcc = program.context().vcc();
        instr.opcode.gate().filter(|_| instr.reg(0) == Some(vcc) && self.scc_is_free[position])?;
        let names: SmallVec<[Name; 2]> = self.values.names.writes(block, position).take(vcc.width.into()).collect();
        let touches = |later: &&Instr| {
            later.regs().any(|it| it.reg.overlaps(vcc) || it.reg == Reg::SCC) || later.clobbers().is_some()
        };
        let branch = program.instrs(block)[position + 1..].iter().find(touches)?.opcode;
        let on_any = [opcode!("S_CBRANCH_VCCZ"), opcode!("S_CBRANCH_VCCNZ")].iter().position(|&it| it == branch)? == 1;
        let exec = self.places.exec.clone();
        if !self.has_threads() || names.iter().any(|name| self.values.names.sources[name.index()].readers != 1) {
            return None;
        }
        let mask: Mask = names.iter().map(|&name| self.values.masks.of(name)).collect();
        let masks = &mut self.values.masks;
        let (condition, gate) = masks.conditions(mask[0]).into_iter().find_map(|condition| {
            let spread = masks.spread(condition);
            let explains = |&gate: &Gate| {
                exec.iter().zip(&mask).all(|(&exec, &mask)| masks.apply(gate, exec, spread) == Some(mask))
            };
            Some((condition, [Gate::AND, Gate::AND_NOT].into_iter().find(explains)?))
        })?;
        let choice = self.set_scc(position, condition)?;
        let on_set = on_any == (gate == Gate::AND);
        self.new_branch = Some(if on_set { opcode!("S_CBRANCH_SCC1") } else { opcode!("S_CBRANCH_SCC0") });
        Some(Choice { rule: Some(rule), cost: 0.0, ..choice })
    }

    fn set_scc(&mut self, position: usize, condition: Name) -> Option<Choice> {
        let class = self.values.class(condition);
        if self.places.holds(self.values, Unit::SCC, class) {
            return Some(Choice { instrs: SmallVec::new(), cost: 0.0, rule: None });
        }
        let terms: Vec<Term> =
            self.values.graph[class].iter().filter(|term| matches!(term.op, Op::Instr { .. })).cloned().collect();
        let mut choices: Vec<Choice> = terms.iter().filter_map(|term| self.build(position, term, Reg::SCC)).collect();
        let spread = self.values.masks.spread(condition);
        if let Some(class) = self.values.class_of_mask(spread) {
            let compare = self.program.instr(opcode!("S_CMP_LG_U32"), [Operand::read(Reg::NULL), Operand::Imm(0)]);
            let supply = self.supply(&compare, 0, &[class]);
            // The mask must then be made for this alone.
            let dearer = |choice: Choice| Choice { cost: choice.cost + self.target.weights.instruction, ..choice };
            choices.extend(self.cheapest(compare, &[(0, supply)]).map(dearer));
        }
        choices.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    pub fn patched_branch(&mut self, branch: &Instr) -> Option<Choice> {
        let opcode = self.new_branch.take_if(|_| branch.reads(Unit::VCC_LO))?;
        let instrs = [self.program.instr(opcode, [branch.operands[0].clone()])].into_iter().collect();
        Some(Choice { instrs, cost: f64::MIN, rule: None })
    }
}
