//! Each value as a Boolean function of values that bitwise logic does not explain. This sees through
//! copies, constants and joins, and proves that control flow gives exec back as it found it.

use crate::bdd::{Bdd, Bdds, Gate};
use crate::machine::{BlockId, Instr, Operand, Unit};
use crate::opcode;
use crate::program::{Name, Names, Phi, Program, as_move};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Past this much work, a result counts as unexplained.
const STEPS: u32 = 128;
const MAX_PASSES: usize = 32;

/// A lane mask, dword by dword.
pub type Mask = SmallVec<[Bdd; 2]>;

/// What is assumed of a value at the head of a loop, strongest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Guess {
    Invariant,
    /// Exec only loses threads, or this mask collects the threads that exec has lost.
    SharesThreads,
    Unknown,
}

pub struct Masks {
    pub bdds: Bdds,
    of: Vec<Bdd>,
    constants: FxHashMap<u32, Bdd>,
    /// Exec on entry to each block.
    pub entering_exec: Vec<Mask>,
}

impl Masks {
    pub fn new(program: &Program, names: &Names) -> Masks {
        let mut masks = Masks {
            bdds: Bdds::default(),
            of: vec![Bdd::FALSE; names.sources.len()],
            constants: [(0, Bdd::FALSE), (u32::MAX, Bdd::TRUE)].into_iter().collect(),
            entering_exec: vec![Mask::new(); program.code.blocks.len()],
        };
        let mut guesses = vec![Guess::Invariant; names.sources.len()];
        for phi in names.phis.iter().flatten() {
            let is_opaque = |instr: &Instr| as_move(instr).is_none() && instr.opcode.gate().is_none();
            let changes =
                |&input: &Name| input > phi.name && names.definition(program, input).is_some_and(|it| is_opaque(it.2));
            if phi.inputs.iter().any(changes) {
                guesses[phi.name.index()] = Guess::Unknown;
            }
        }
        for pass in 1.. {
            program.cfg.order().iter().for_each(|&block| masks.run_block(program, names, block, &guesses, pass == 1));
            let mut holds = true;
            for &block in program.cfg.order().iter().filter(|&&block| program.cfg.is_header(block)) {
                for phi in &names.phis[block.index()] {
                    let guess = &mut guesses[phi.name.index()];
                    if !masks.confirms(program, names, block, phi, *guess) {
                        let may_share = *guess == Guess::Invariant && !names.sources[phi.name.index()].unit.is_vector();
                        (*guess, holds) = (if may_share { Guess::SharesThreads } else { Guess::Unknown }, false);
                    }
                }
            }
            if holds {
                break;
            } else if pass == MAX_PASSES {
                guesses.fill(Guess::Unknown);
            }
        }
        masks
    }

    pub fn of(&self, name: Name) -> Bdd {
        self.of[name.index()]
    }

    pub fn constant(&mut self, value: u32) -> Bdd {
        let number = 2 * self.of.len() + self.constants.len();
        *self.constants.entry(value).or_insert_with(|| self.bdds.variable(number as u32))
    }

    pub fn apply(&mut self, gate: Gate, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.bdds.apply(gate, a, b, STEPS)
    }

    pub fn is_subset(&mut self, inner: &[Bdd], outer: &[Bdd]) -> bool {
        inner == outer || inner.iter().zip(outer).all(|(&a, &b)| self.apply(Gate::AND_NOT, a, b) == Some(Bdd::FALSE))
    }

    /// All lanes if a value of SCC is set, and else none.
    pub fn spread(&mut self, scc: Name) -> Bdd {
        self.bdds.variable(2 * scc.0 + 1)
    }

    /// The values of SCC that a function depends on.
    pub fn conditions(&self, function: Bdd) -> SmallVec<[Name; 2]> {
        let (mut work, mut found) = (vec![function], SmallVec::new());
        for _ in 0..STEPS {
            let Some(function) = work.pop() else { break };
            let Some((variable, low, high)) = self.bdds.split(function) else { continue };
            if variable % 2 == 1 && (variable as usize) < 2 * self.of.len() && !found.contains(&Name(variable / 2)) {
                found.push(Name(variable / 2));
            }
            work.extend([low, high]);
        }
        found
    }

    fn atom(&mut self, name: Name) -> Bdd {
        self.bdds.variable(2 * name.0)
    }

    fn run_block(&mut self, program: &Program, names: &Names, block: BlockId, guesses: &[Guess], is_first: bool) {
        for phi in &names.phis[block.index()] {
            let joined = self.join(program, names, block, phi, guesses[phi.name.index()]);
            self.of[phi.name.index()] = joined.unwrap_or_else(|| self.atom(phi.name));
        }
        let entering =
            |unit| names.entering[block.index()].iter().rev().chain(&names.entering[0]).find(|it| it.0 == unit);
        let mut exec: Mask =
            program.exec().units().map(|unit| self.of(entering(unit).expect("always named").1)).collect();
        self.entering_exec[block.index()] = exec.clone();
        for (position, instr) in program.instrs(block).iter().enumerate() {
            let explains = instr.opcode == opcode!("COPY")
                || instr.opcode.gate().is_some()
                || instr.opcode.is_compare()
                || is_select(instr)
                || instr.name().contains("_STRICT_");
            if !explains && !is_first && !instr.writes(Unit::EXEC_LO) {
                continue;
            }
            let width = instr.reg(0).filter(|_| instr.opcode.info().defs > 0).map_or(0, |reg| usize::from(reg.width));
            for (dword, (unit, name)) in instr.written_units().zip(names.writes(block, position)).enumerate() {
                let known = (explains && dword < width)
                    .then(|| self.explain(instr, names.reads(block, position), dword, name, &exec));
                self.of[name.index()] = known.flatten().unwrap_or_else(|| self.atom(name));
                if let Some(half) = program.exec().units().position(|half| half == unit) {
                    exec[half] = self.of(name);
                }
            }
        }
    }

    fn explain(&mut self, instr: &Instr, reads: &[Name], dword: usize, name: Name, exec: &Mask) -> Option<Bdd> {
        let read = |unit: Unit| Some(reads[instr.read_units().position(|read| read == unit)?]);
        let mut source = |at: usize| match instr.operands.get(at)? {
            Operand::Reg(it) if crate::program::is_place(it.reg) => {
                read(it.reg.first.plus(dword)).map(|name| self.of(name))
            }
            // How a literal extends to 64 bits depends on the instruction.
            &Operand::Imm(value)
                if as_move(instr).is_some() || instr.reg(0)?.width == 1 || (-16..=64).contains(&value) =>
            {
                Some(self.constant((value >> (32 * dword)) as u32))
            }
            _ => None,
        };
        if instr.opcode == opcode!("COPY") {
            as_move(instr).and_then(|_| source(1))
        } else if instr.name().contains("_STRICT_") {
            if instr.name().starts_with("EXIT") { source(1) } else { exec.get(dword).copied() }
        } else if let Some(gate) = instr.opcode.gate() {
            let (a, b) = (source(1)?, source(instr.sources().last()?)?);
            self.apply(Gate(gate), a, b)
        } else if is_select(instr) {
            let (set, clear, condition) = (source(1)?, source(2)?, self.spread(read(Unit::SCC)?));
            let (a, b) = (self.apply(Gate::AND, set, condition)?, self.apply(Gate::AND_NOT, clear, condition)?);
            self.apply(Gate::OR, a, b)
        } else {
            let atom = self.atom(name);
            self.apply(Gate::AND, atom, *exec.get(dword)?)
        }
    }

    fn join(&mut self, program: &Program, names: &Names, block: BlockId, phi: &Phi, guess: Guess) -> Option<Bdd> {
        let inputs: Mask = phi.inputs.iter().filter(|&&input| input < phi.name).map(|&input| self.of(input)).collect();
        let common = inputs.first().copied().filter(|first| inputs.iter().all(|other| other == first));
        let (is_exec, atom) = (names.sources[phi.name.index()].unit.is_exec(), self.atom(phi.name));
        match guess {
            _ if !program.cfg.is_header(block) && common.is_none() && is_exec => {
                let bound = inputs.iter().try_fold(Bdd::FALSE, |all, &input| self.apply(Gate::OR, all, input))?;
                self.apply(Gate::AND, atom, bound).filter(|_| !inputs.is_empty())
            }
            _ if !program.cfg.is_header(block) => common.or_else(|| self.branch_taken(program, names, block, phi)),
            Guess::Invariant => common,
            Guess::SharesThreads if is_exec => self.apply(Gate::AND, atom, common?),
            Guess::SharesThreads => {
                let exec = exec_beside(program, names, block, phi).filter(|_| common == Some(Bdd::FALSE))?;
                let (all, active) = (self.of(*exec.inputs.iter().min()?), self.atom(exec.name));
                self.apply(Gate::AND_NOT, all, active)
            }
            Guess::Unknown => None,
        }
    }

    /// A flag that each side of a branch on SCC sets or clears is that value of SCC.
    fn branch_taken(&mut self, program: &Program, names: &Names, block: BlockId, phi: &Phi) -> Option<Bdd> {
        let is_flag = |&input: &Name| [Bdd::FALSE, Bdd::TRUE].contains(&self.of(input));
        if names.sources[phi.name.index()].unit.is_vector() || phi.inputs.is_empty() || !phi.inputs.iter().all(is_flag)
        {
            return None;
        }
        let (fork, sides) = program.cfg.deciding_branch(block)?;
        let position = program.end_for_scalars(fork);
        let branch = program.instrs(fork).get(position).filter(|branch| branch.name().starts_with("S_CBRANCH_SCC"))?;
        let is_set_on = |side| (branch.operands[0] == Operand::Block(side)) == branch.name().ends_with('1');
        let mut agrees =
            sides.iter().zip(&phi.inputs).map(|(&side, &it)| is_set_on(side) == (self.of(it) == Bdd::TRUE));
        let polarity = agrees.next().filter(|&first| agrees.all(|other| other == first))?;
        let spread = self.spread(*names.read_at(fork, position, branch, crate::machine::Reg::SCC).first()?);
        self.apply(if polarity { Gate::AND } else { Gate::AND_NOT }, Bdd::TRUE, spread)
    }

    /// Whether every way into the loop's head keeps the guess true.
    fn confirms(&mut self, program: &Program, names: &Names, block: BlockId, phi: &Phi, guess: Guess) -> bool {
        if self.of(phi.name) == self.atom(phi.name) {
            return true;
        }
        let first = |masks: &Masks, phi: &Phi| masks.of(*phi.inputs.iter().min().expect("it was joined"));
        match (guess, exec_beside(program, names, block, phi)) {
            (Guess::SharesThreads, Some(exec)) if exec.name != phi.name => {
                let (all, active) = (first(self, exec), self.atom(exec.name));
                self.apply(Gate::AND, active, all) == Some(self.of(exec.name))
                    && phi
                        .inputs
                        .iter()
                        .zip(&exec.inputs)
                        .all(|(&lost, &left)| self.apply(Gate::AND_NOT, all, self.of(left)) == Some(self.of(lost)))
            }
            (Guess::SharesThreads, _) => {
                phi.inputs.iter().all(|&input| self.is_subset(&[self.of(input)], &[first(self, phi)]))
            }
            _ => phi.inputs.iter().all(|&input| self.of(input) == self.of(phi.name)),
        }
    }
}

/// The phi for the half of exec that covers the same lanes as this one.
fn exec_beside<'a>(program: &Program, names: &'a Names, block: BlockId, phi: &Phi) -> Option<&'a Phi> {
    let half = Unit::EXEC_LO.plus(names.sources[phi.name.index()].unit.index() % usize::from(program.exec().width));
    names.phis[block.index()].iter().find(|other| names.sources[other.name.index()].unit == half)
}

/// A choice by SCC of which one side is no lane, or all.
fn is_select(instr: &Instr) -> bool {
    (instr.opcode == opcode!("S_CSELECT_B32") || instr.opcode == opcode!("S_CSELECT_B64"))
        && instr.operands[1..3].iter().any(|operand| matches!(operand, Operand::Imm(0 | -1)))
}
