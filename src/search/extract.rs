//! Reads code back out of the e-graph. Each instruction is replaced, where it stands, by the cheapest
//! term of its result's class whose operands some register holds there.
//!
//! A register's price is its share of the cost of filling it, so a shared value is cheap and a value
//! with one reader is dear. A second pass knows which instructions survived the first, and prices
//! their results at nothing.

use super::operands::MARGIN;
use super::places::Places;
use super::values::{Values, is_function_of_operands};
use crate::cost::Target;
use crate::machine::{BlockId, Instr, InstrId, Reg, Unit};
use crate::program::{Name, Program, UnitList, as_move};
use crate::rules::{Builtin, Op, Tally};
use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// How extraction chooses.
#[derive(Clone, Copy)]
pub struct Policy {
    /// How many instructions back a value may be taken from.
    pub reach: u32,
    /// Takes the first alternative that is legal, in one pass, whatever it costs.
    pub first_match: bool,
    /// No other pass will read the result before coalescing.
    pub is_last: bool,
}

/// Code that stands for one instruction. The last of it, if any, writes that one's results.
pub struct Choice {
    pub instrs: SmallVec<[Instr; 1]>,
    pub cost: f64,
    pub rule: Option<usize>,
}

pub struct Extractor<'a> {
    pub program: &'a Program,
    pub values: &'a mut Values,
    pub tally: &'a Tally<'a>,
    pub target: &'a Target,
    pub places: Places<'a>,
    pub policy: Policy,
    pub derived: &'a FxHashMap<(Id, Op), usize>,
    pub units: usize,
    exec_prices: FxHashMap<Name, f64>,
    /// For each instruction of the block, whether nothing reads the SCC that it leaves.
    pub scc_is_free: Vec<bool>,
    /// The blocks from which on exec is known not to be zero, by its value.
    pub active: FxHashMap<super::masks::Mask, Vec<BlockId>>,
    /// For each block that has been passed, whether exec is known not to be zero at its end.
    pub leaves_with_threads: Vec<bool>,
    /// The dwords that the first instruction of the last choice put into new variables.
    pub spare: SmallVec<[(Unit, Id); 2]>,
    /// What the block's branch on VCC becomes.
    pub new_branch: Option<crate::machine::Opcode>,
}

/// What became of each instruction.
struct Pass {
    program: Program,
    /// For each old instruction, where its new ones stand.
    positions: Vec<Vec<Range<usize>>>,
    changes: Vec<Change>,
}

/// The block, position and origin of a replaced instruction, the rule, and what it saved.
type Change = (BlockId, usize, Option<InstrId>, Option<usize>, f64);

pub fn extract(program: &mut Program, values: &mut Values, target: &Target, policy: Policy, tally: &mut Tally) {
    let derived = values.derived.iter().map(|&(class, op, rule)| ((values.graph.find(class), op), rule)).collect();
    let mut survivors: Option<Vec<Vec<bool>>> = None;
    for is_final in [false, true].into_iter().skip(policy.first_match.into()) {
        let extractor = Extractor {
            program,
            places: Places::new(program, values, policy.reach),
            values,
            tally,
            target,
            policy: Policy { is_last: policy.is_last && is_final, ..policy },
            derived: &derived,
            units: program.units,
            exec_prices: FxHashMap::default(),
            scc_is_free: Vec::new(),
            active: FxHashMap::default(),
            leaves_with_threads: vec![false; program.code.blocks.len()],
            spare: SmallVec::new(),
            new_branch: None,
        };
        let pass = extractor.run(survivors.as_deref());
        let needed = pass.program.needed_instrs();
        let survives = |(positions, needed): (&Vec<Range<usize>>, &Vec<bool>)| {
            positions.iter().map(|position| needed[position.clone()].contains(&true)).collect()
        };
        let survived: Vec<Vec<bool>> = pass.positions.iter().zip(&needed).map(survives).collect();
        if is_final {
            for &(block, position, origin, rule, saved) in &pass.changes {
                if survived[block.index()][position] || pass.positions[block.index()][position].is_empty() {
                    tally.record(rule, block, [origin], Ok(saved));
                }
            }
            *program = pass.program;
            super::sweep(program, &needed, target, tally);
        }
        survivors = Some(survived);
    }
}

impl Extractor<'_> {
    fn run(mut self, survivors: Option<&[Vec<bool>]>) -> Pass {
        let program = self.program;
        let mut pass = Pass {
            program: program.without_code(),
            positions: vec![Vec::new(); program.code.blocks.len()],
            changes: Vec::new(),
        };
        let mut live = UnitList::new(program.units);
        for &block in program.cfg.order() {
            self.enter(block, &mut live);
            let code = pass.program.instrs_mut(block);
            for (position, instr) in program.instrs(block).iter().enumerate() {
                let own = self.cost(instr) + self.implicit_price(instr) + self.explicit_price(instr);
                let choice = self.choose(position, instr).filter(|choice| choice.cost < own || self.policy.first_match);
                let first = code.len();
                let cost = choice.as_ref().map_or(own, |choice| choice.cost);
                let is_other_term =
                    choice.as_ref().is_some_and(|it| it.rule != self.tally.position(Builtin::Propagate));
                match choice {
                    Some(choice) => {
                        pass.changes.push((block, position, instr.origin, choice.rule, own - cost));
                        code.extend(choice.instrs.into_iter().map(|new| Instr { origin: instr.origin, ..new }));
                    }
                    None => code.push(instr.clone()),
                }
                pass.positions[block.index()].push(first..code.len());
                let is_offer = instr.origin.is_none() && as_move(instr).is_some();
                let is_paid = is_offer || survivors.map_or(program.is_root(instr), |all| all[block.index()][position]);
                self.record(position, instr, &code[first..], is_other_term, if is_paid { 0.0 } else { cost });
            }
            self.leaves_with_threads[block.index()] = self.has_threads();
        }
        pass.program.units = self.units;
        pass
    }

    fn enter(&mut self, block: BlockId, live: &mut UnitList) {
        let program = self.program;
        self.places.block = block;
        self.places.exec = self.values.masks.entering_exec[block.index()].clone();
        for &(unit, name) in &self.values.names.entering[block.index()] {
            // Reading exec keeps the writes before it alive, and they may be in other blocks.
            let names = &self.values.names;
            let inputs = names.inputs(name).filter(|_| unit.is_exec()).unwrap_or(&[]).iter().chain([&name]);
            let price = inputs.filter_map(|input| self.exec_prices.get(input)).sum();
            self.exec_prices.extend(unit.is_exec().then_some((name, price)));
            self.places.fill(unit, self.values.class(name), price);
        }
        self.values.liveness.at_end(program, block, live);
        let mut is_free = !live.contains(Unit::SCC);
        self.scc_is_free.clear();
        for instr in program.instrs(block).iter().rev() {
            self.scc_is_free.push(is_free);
            is_free = (is_free || instr.writes(Unit::SCC)) && !instr.reads(Unit::SCC);
        }
        self.scc_is_free.reverse();
        self.note_active_threads(block);
    }

    fn choose(&mut self, position: usize, instr: &Instr) -> Option<Choice> {
        self.spare.clear();
        if instr.opcode.info().terminator {
            return self.patched_branch(instr);
        } else if instr.pins_registers() {
            return None;
        }
        let mut choices: SmallVec<[Choice; 2]> = SmallVec::new();
        if let Some(choice) = self.scc_for_branch(position, instr) {
            return Some(choice);
        }
        let computes = (as_move(instr).is_some() || is_function_of_operands(instr)) && !self.program.is_root(instr);
        if computes {
            self.other_ways(position, instr, &mut choices);
        }
        choices.extend(self.with_folded_offset(position, instr));
        if instr.opcode != crate::opcode!("COPY") && self.tally.is_on(Builtin::Propagate) {
            let rule = self.tally.position(Builtin::Propagate);
            choices.extend(self.with_best_sources(position, instr).map(|choice| Choice { rule, ..choice }));
        }
        choices.retain(|choice| {
            choice.instrs.first().is_none_or(|first| first.operands != instr.operands || first.opcode != instr.opcode)
        });
        let first_match = self.policy.first_match;
        choices.into_iter().reduce(|best, next| if next.cost < best.cost && !first_match { next } else { best })
    }

    /// The cost of an instruction in this block, apart from its operands.
    pub fn cost(&self, instr: &Instr) -> f64 {
        let (weights, timing) = (&self.target.weights, self.target.timing(instr));
        let slots = f64::from(timing.issue.max(1));
        let short = instr.short_opcode().is_some();
        let bytes = if short { 4 } else { instr.opcode.info().size.max(4) } + 4 * instr.literals().len() as u8;
        // Other work usually fills part of the wait for a result.
        let cycles = slots + 0.25 * f64::from(timing.latency.min(20));
        // An equal choice keeps the logic operation, which can still fuse.
        let bias = if as_move(instr).is_some_and(|(to, _)| to.first.is_exec()) { 20.0 * MARGIN } else { 0.0 };
        let frequency = self.program.frequency(self.places.block).min(64.0);
        weights.instruction + weights.size * f64::from(bytes) + weights.latency * cycles * frequency + bias
    }

    fn explicit_price(&self, instr: &Instr) -> f64 {
        instr.uses().filter(|read| !read.implicit).map(|read| self.places.price(read.reg)).sum()
    }

    /// The class of each dword of a register that the instruction reads.
    pub fn classes(&self, position: usize, instr: &Instr, reg: Reg) -> SmallVec<[Id; 4]> {
        let names = self.values.names.read_at(self.places.block, position, instr, reg);
        names.iter().map(|&name| self.values.class(name)).collect()
    }

    fn record(&mut self, position: usize, old: &Instr, new: &[Instr], is_other_term: bool, cost: f64) {
        let written: SmallVec<[(Unit, Name); 4]> =
            old.written_units().zip(self.values.names.writes(self.places.block, position)).collect();
        self.places.time += 1;
        if let Some(clobbered) = old.clobbers() {
            self.places.calls += 1;
            clobbered.without(&self.program.context().reserved).iter().for_each(|unit| self.places.clear(unit));
        }
        let readers: u32 = written.iter().map(|(_, name)| self.values.names.sources[name.index()].readers).sum();
        // Reading a copy needs its source no less than reading the source does.
        let source = new
            .last()
            .filter(|last| as_move(last).is_some() && cost > 0.0)
            .map_or(0.0, |last| self.explicit_price(last));
        let price = (cost - source) / f64::from(readers.max(1)) + source / written.len().max(1) as f64;
        let next = self.program.instrs(self.places.block).get(position + 1);
        let feeds_branch = old.writes(Unit::EXEC_LO)
            && self.program.cfg.successors(self.places.block).len() > 1
            && next.is_some_and(|it| !it.regs().any(|it| it.reg.first.is_vector()));
        for read in new.iter().filter(|_| feeds_branch || self.program.is_root(old)).flat_map(Instr::uses) {
            self.places.pay(read.reg);
        }
        new.iter().flat_map(Instr::written_units).for_each(|unit| self.places.clear(unit));
        for &(unit, name) in &written {
            // A result that nothing read may have gone, or now be that of another operation.
            let is_needed = self.values.names.sources[name.index()].readers > 0 || unit.is_exec() || unit == Unit::M0;
            let is_kept =
                |instr: &Instr| instr.writes(unit) && (is_needed || instr.opcode == old.opcode && !is_other_term);
            if new.iter().any(is_kept) {
                self.places.fill(unit, self.values.class(name), price);
            }
            if let Some(half) = self.program.exec().units().position(|half| half == unit) {
                // Vector code needs it whatever is chosen later.
                let is_shared = self.values.names.sources[name.index()].readers > 2;
                self.exec_prices.insert(name, if is_shared { 0.0 } else { price });
                self.places.exec[half] = self.values.masks.of(name);
            }
        }
        for (unit, class) in std::mem::take(&mut self.spare) {
            if new.first().is_some_and(|first| first.writes(unit)) {
                self.places.fill(unit, class, 0.0);
            }
        }
    }
}
