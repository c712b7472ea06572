//! Drops the moves whose destination holds their value already, whichever way led there.
//!
//! The e-graph finds this only for a register that is live. Here it may be dead, as where both sides
//! of a branch give a variable the same first value.

use crate::machine::{Bank, BlockId, Instr, Operand, Unit};
use crate::program::{Program, as_move};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Two places, or a place and a constant, that a move makes equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    Constant(Unit, u32),
    Equal(Unit, Unit),
}

impl Fact {
    fn units(self) -> [Unit; 2] {
        match self {
            Fact::Constant(unit, _) => [unit; 2],
            Fact::Equal(a, b) => [a, b],
        }
    }
}

fn facts_of(program: &Program, instr: &Instr) -> SmallVec<[Fact; 2]> {
    let Some((to, from)) = as_move(instr) else { return SmallVec::new() };
    let fact = |(dword, unit): (usize, Unit)| match from {
        Operand::Reg(from) if !from.reg.overlaps(to) => {
            let source = from.reg.first.plus(dword);
            Some(Fact::Equal(unit.min(source), unit.max(source)))
        }
        Operand::Imm(value) => Some(Fact::Constant(unit, (value >> (32 * dword)) as u32)),
        _ => None,
    };
    let is_plain = |fact: &Fact| fact.units().iter().all(|&unit| !unit.is_exec() && !program.pinned.contains(unit));
    to.units().enumerate().map(|it| fact(it).filter(is_plain)).collect::<Option<_>>().unwrap_or_default()
}

/// The facts that several moves establish, by number.
struct Facts {
    numbers: FxHashMap<Fact, usize>,
    /// By [`Unit::index`].
    about: Vec<SmallVec<[u32; 2]>>,
    units: Vec<[Unit; 2]>,
    per_thread: FixedBitSet,
    /// A thread that leaves a loop early keeps its VGPR, while the SGPR moves on.
    lost_after_loops: FixedBitSet,
}

/// Returns how many went.
pub fn drop_repeated_moves(program: &mut Program) -> u32 {
    let facts = Facts::new(program);
    if facts.units.is_empty() {
        return 0;
    }
    let cfg = program.cfg.clone();
    let mut leaving: Vec<Option<FixedBitSet>> = vec![None; program.code.blocks.len()];
    let mut repeated = vec![Vec::new(); leaving.len()];
    let mut is_due = vec![true; leaving.len()];
    while is_due.contains(&true) {
        for &block in cfg.order() {
            if !std::mem::take(&mut is_due[block.index()]) {
                continue;
            }
            let along = |&from: &BlockId| {
                let mut known = leaving[from.index()].clone()?;
                if !cfg.stays_in_loops(from, block) {
                    known.difference_with(&facts.lost_after_loops);
                }
                Some(known)
            };
            let entering = cfg.predecessors(block).iter().filter_map(along).reduce(|a, b| &a & &b);
            let mut known = entering.unwrap_or_else(|| FixedBitSet::with_capacity(facts.units.len()));
            repeated[block.index()] = facts.run(program, block, &mut known);
            if leaving[block.index()].as_ref() != Some(&known) {
                leaving[block.index()] = Some(known);
                cfg.successors(block).iter().for_each(|next| is_due[next.index()] = true);
            }
        }
    }
    for (block, positions) in program.code.blocks.iter_mut().zip(&repeated).filter(|it| !it.1.is_empty()) {
        let mut numbers = 0..;
        block.instrs.retain(|_| numbers.next().is_some_and(|at| positions.binary_search(&at).is_err()));
    }
    repeated.iter().map(Vec::len).sum::<usize>() as u32
}

impl Facts {
    fn new(program: &Program) -> Facts {
        let mut counts: FxHashMap<Fact, u32> = FxHashMap::default();
        let is_second = |fact: &Fact| *counts.entry(*fact).and_modify(|count| *count += 1).or_insert(1) == 2;
        let all: Vec<Fact> =
            program.code.instrs().flat_map(|instr| facts_of(program, instr)).filter(is_second).collect();
        let units: Vec<[Unit; 2]> = all.iter().map(|fact| fact.units()).collect();
        let mut about = vec![SmallVec::new(); program.units];
        for (pair, number) in units.iter().zip(0..) {
            pair.iter().for_each(|unit| about[unit.index()].push(number));
        }
        let those = |test: fn(&Unit) -> bool| -> FixedBitSet {
            (0..units.len()).filter(|&number| units[number].iter().any(test)).collect()
        };
        let per_thread = those(|unit| unit.is_vector());
        let lost_after_loops = &per_thread & &those(|unit| unit.bank() == Bank::Sgpr || *unit == Unit::M0);
        Facts { numbers: all.into_iter().zip(0..).collect(), about, units, per_thread, lost_after_loops }
    }

    /// Turns what holds on entry into what holds at the end. Returns the positions of the needless moves.
    fn run(&self, program: &Program, block: BlockId, known: &mut FixedBitSet) -> Vec<usize> {
        let instrs = program.instrs(block);
        let closing = crate::machine::end_of_vector_code(instrs);
        let (mut repeated, mut under_this_mask) = (Vec::new(), Vec::new());
        for (position, instr) in instrs.iter().enumerate() {
            let made: SmallVec<[Option<usize>; 2]> =
                facts_of(program, instr).iter().map(|fact| self.numbers.get(fact).copied()).collect();
            if !made.is_empty() && made.iter().all(|fact| fact.is_some_and(|number| known[number])) {
                repeated.push(position);
                continue;
            }
            for unit in instr.written_units() {
                self.about[unit.index()].iter().for_each(|&number| known.remove(number as usize));
            }
            if let Some(clobbered) = instr.clobbers() {
                // A variable would need one of the few registers that survive the call.
                let is_lost = |unit: &Unit| unit.is_variable() || clobbered.contains(*unit);
                (0..self.units.len()).filter(|&at| self.units[at].iter().any(is_lost)).for_each(|at| known.remove(at));
            }
            if instr.writes(Unit::EXEC_LO) && program.has_helper_lanes {
                known.difference_with(&self.per_thread);
            } else if instr.writes(Unit::EXEC_LO) && position < closing {
                under_this_mask.drain(..).for_each(|number| known.remove(number));
            }
            for number in made.into_iter().flatten() {
                known.insert(number);
                under_this_mask.extend(self.per_thread.contains(number).then_some(number));
            }
        }
        repeated
    }
}
