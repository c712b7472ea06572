//! Static single assignment as a side table: a name for each value that a unit holds.

use super::{Liveness, Program, as_move};
use crate::machine::{BlockId, Instr, Reg, Unit};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Name(pub u32);

impl Name {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A value, followed back through copies.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Root {
    Name(Name),
    Constant(u32),
}

/// Where a value arises.
#[derive(Clone, Copy)]
pub struct Source {
    pub unit: Unit,
    pub block: BlockId,
    /// None for a value that the block is entered with.
    pub position: Option<u32>,
    pub readers: u32,
}

/// The value of a unit on entry to a block.
pub struct Phi {
    pub name: Name,
    /// One for each predecessor. Empty in the entry block, and where threads leave a loop at different times.
    pub inputs: SmallVec<[Name; 2]>,
}

pub struct Names {
    pub sources: Vec<Source>,
    pub phis: Vec<Vec<Phi>>,
    /// What the units that are not stable hold on entry to each block, as far as they are live.
    pub entering: Vec<Vec<(Unit, Name)>>,
    /// Whether a unit has one value, in all the code that its definition dominates.
    pub stable: Vec<bool>,
    reads: Vec<Name>,
    /// For each instruction, where its reads start in `reads`, and its first name.
    starts: Vec<Vec<(u32, Name)>>,
}

impl Names {
    pub fn new(program: &Program, liveness: &Liveness) -> Names {
        let (cfg, blocks) = (&program.cfg, program.code.blocks.len());
        let (stable, mut always) = find_stable(program, liveness);
        let mut names = Names {
            sources: Vec::new(),
            phis: (0..blocks).map(|_| Vec::new()).collect(),
            entering: vec![Vec::new(); blocks],
            stable,
            reads: Vec::new(),
            starts: vec![Vec::new(); blocks],
        };
        let mut current = vec![Name(u32::MAX); program.units];
        let mut leaving: Vec<FxHashMap<Unit, Name>> = vec![FxHashMap::default(); blocks];
        for &block in cfg.order() {
            let live = liveness.live_in(block).iter().filter(|unit| !always.contains(unit));
            for &unit in live.chain(&always) {
                if names.stable[unit.index()] && block != BlockId::ENTRY {
                    continue;
                }
                let name = match cfg.predecessors(block) {
                    [only] if !names.left_loop(program, leaving[only.index()][&unit], block) => {
                        leaving[only.index()][&unit]
                    }
                    _ => {
                        let name = names.add(unit, block, None);
                        names.phis[block.index()].push(Phi { name, inputs: SmallVec::new() });
                        name
                    }
                };
                current[unit.index()] = name;
                names.entering[block.index()].push((unit, name));
            }
            always.retain(|unit| !names.stable[unit.index()]);
            for (instr, position) in program.instrs(block).iter().zip(0..) {
                names.starts[block.index()].push((names.reads.len() as u32, Name(names.sources.len() as u32)));
                for unit in instr.read_units() {
                    names.reads.push(current[unit.index()]);
                    names.sources[current[unit.index()].index()].readers += 1;
                }
                for unit in instr.written_units() {
                    current[unit.index()] = names.add(unit, block, Some(position));
                }
            }
            let handed_on = cfg.successors(block).iter().flat_map(|&next| liveness.live_in(next)).chain(&always);
            leaving[block.index()] = handed_on
                .filter(|unit| !names.stable[unit.index()])
                .map(|&unit| (unit, current[unit.index()]))
                .collect();
        }
        for &block in &cfg.order()[1..] {
            for at in 0..names.phis[block.index()].len() {
                let unit = names.sources[names.phis[block.index()][at].name.index()].unit;
                let inputs: SmallVec<[Name; 2]> =
                    cfg.predecessors(block).iter().map(|from| leaving[from.index()][&unit]).collect();
                if !always.contains(&unit) || liveness.live_in(block).contains(&unit) {
                    inputs.iter().for_each(|input| names.sources[input.index()].readers += 1);
                }
                let outlives_loop = |(&input, &from): (&Name, &BlockId)| {
                    names.left_loop(program, input, block) && !cfg.stays_in_loops(from, block)
                };
                if !inputs.iter().zip(cfg.predecessors(block)).any(outlives_loop) {
                    names.phis[block.index()][at].inputs = inputs;
                }
            }
        }
        names
    }

    fn add(&mut self, unit: Unit, block: BlockId, position: Option<u32>) -> Name {
        self.sources.push(Source { unit, block, position, readers: 0 });
        Name(self.sources.len() as u32 - 1)
    }

    fn left_loop(&self, program: &Program, name: Name, block: BlockId) -> bool {
        let source = self.sources[name.index()];
        source.unit.is_vector() && !program.cfg.stays_in_loops(source.block, block)
    }

    /// The names that an instruction reads, from the first of [`Instr::read_units`] on.
    pub fn reads(&self, block: BlockId, position: usize) -> &[Name] {
        &self.reads[self.starts[block.index()][position].0 as usize..]
    }

    /// The names of one register that an instruction reads.
    pub fn read_at(&self, block: BlockId, position: usize, instr: &Instr, reg: Reg) -> SmallVec<[Name; 2]> {
        let reads = self.reads(block, position);
        reg.units().filter_map(|unit| Some(reads[instr.read_units().position(|read| read == unit)?])).collect()
    }

    /// The names that an instruction gives to [`Instr::written_units`].
    pub fn writes(&self, block: BlockId, position: usize) -> impl Iterator<Item = Name> + use<> {
        (self.starts[block.index()][position].1.0..).map(Name)
    }

    pub fn root(&self, program: &Program, mut name: Name) -> Root {
        while let Some((block, position, instr)) = self.definition(program, name)
            && let Some((to, from)) = as_move(instr)
        {
            let dword = self.sources[name.index()].unit.index() - to.first.index();
            match from.imm() {
                Some(value) => return Root::Constant((value >> (32 * dword)) as u32),
                None => name = self.reads(block, position)[dword],
            }
        }
        Root::Name(name)
    }

    /// For a value that a block is entered with, what it may be.
    pub fn inputs(&self, name: Name) -> Option<&[Name]> {
        let phis = &self.phis[self.sources[name.index()].block.index()];
        Some(&phis.get(name.0.checked_sub(phis.first()?.name.0)? as usize)?.inputs)
    }

    /// The instruction that computes a value, with its block and position.
    pub fn definition<'a>(&self, program: &'a Program, name: Name) -> Option<(BlockId, usize, &'a Instr)> {
        let Source { block, position, .. } = self.sources[name.index()];
        let position = position? as usize;
        Some((block, position, &program.instrs(block)[position]))
    }
}

/// Also lists the units that are named everywhere, live or not.
fn find_stable(program: &Program, liveness: &Liveness) -> (Vec<bool>, Vec<Unit>) {
    let mut always: Vec<Unit> = program.exec().units().chain([Unit::M0]).collect();
    let mut definitions = vec![(0u32, BlockId::ENTRY); program.units];
    for block in program.code.block_ids() {
        for instr in program.instrs(block) {
            for unit in instr.written_units() {
                definitions[unit.index()] = (definitions[unit.index()].0 + 1, block);
            }
            for unit in instr.regs().flat_map(|operand| operand.reg.units()) {
                if program.pinned.contains(unit) && !always.contains(&unit) {
                    always.push(unit);
                }
            }
        }
    }
    let inputs = liveness.live_in(BlockId::ENTRY).iter().filter(|unit| !always.contains(unit));
    inputs.chain(&always).for_each(|unit| definitions[unit.index()].0 += 1);
    let mut stable: Vec<bool> = definitions.iter().map(|&(count, _)| count == 1).collect();
    for block in program.code.block_ids() {
        if program.cfg.predecessors(block).iter().any(|&from| !program.cfg.stays_in_loops(from, block)) {
            for unit in liveness.live_in(block).iter().filter(|unit| unit.is_vector()) {
                stable[unit.index()] &= program.cfg.stays_in_loops(definitions[unit.index()].1, block);
            }
        }
    }
    (stable, always)
}
