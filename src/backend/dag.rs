//! The dependences within a block, and the values that its instructions keep alive.

use crate::machine::{Bank, BlockId, Effect, Instr, Unit};
use crate::program::{Liveness, Program, UnitList, is_cell};
use smallvec::SmallVec;

/// A number for each of SGPRs, VGPRs and AGPRs.
pub type PerBank<T> = [T; 3];
pub const BANKS: PerBank<Bank> = [Bank::Sgpr, Bank::Vgpr, Bank::Agpr];

/// Past this many unordered accesses, the next one orders them all.
const MAX_OPEN_ACCESSES: usize = 128;

#[derive(Clone, Copy)]
pub struct Edge {
    pub node: u32,
    /// Which definition of the earlier instruction is read, if the edge carries data.
    pub result: Option<u8>,
}

#[derive(Default)]
pub struct Node {
    pub before: SmallVec<[Edge; 4]>,
    pub after: SmallVec<[Edge; 4]>,
    /// Positions in [`Dag::values`], each once.
    pub reads: SmallVec<[u32; 4]>,
    /// The registers that it fills for a reader, and those that nothing reads.
    pub fills: PerBank<i32>,
    pub wastes: PerBank<i32>,
}

pub struct Value {
    pub bank: usize,
    pub readers: SmallVec<[u32; 4]>,
    pub live_out: bool,
}

pub struct Dag {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    pub entering: PerBank<i32>,
}

#[derive(Clone, Default)]
struct Track {
    writer: Option<Edge>,
    value: Option<u32>,
    readers: SmallVec<[u32; 4]>,
    /// Writes since then that nothing reads. They need no order among themselves.
    dead_writers: SmallVec<[u32; 2]>,
}

/// Keeps the tables that all blocks of a program share.
pub struct DagBuilder {
    tracks: Vec<Track>,
    touched: UnitList,
    live: UnitList,
}

impl DagBuilder {
    pub fn new(program: &Program) -> DagBuilder {
        let list = || UnitList::new(program.units);
        DagBuilder { tracks: vec![Track::default(); program.units], touched: list(), live: list() }
    }

    pub fn build(&mut self, program: &Program, liveness: &Liveness, block: BlockId) -> Dag {
        let instrs = program.instrs(block);
        let mut dag =
            Dag { nodes: instrs.iter().map(|_| Node::default()).collect(), values: Vec::new(), entering: [0; 3] };
        let mut is_read = Vec::new();
        liveness.walk_back(program, block, &mut self.live, |_, instr, live| {
            let first = is_read.len();
            is_read.extend(
                instr
                    .written_units()
                    .map(|unit| live.contains(unit) || program.pinned.contains(unit) && !unit.is_null()),
            );
            is_read[first..].reverse();
            true
        });
        liveness
            .live_in(block)
            .iter()
            .filter_map(|&unit| bank_of(program, unit))
            .for_each(|bank| dag.entering[bank] += 1);
        for (instr, at) in instrs.iter().zip(0..) {
            // Whatever touches lanes stays under its exec mask, even if it does not read it.
            let has_lanes = instr.regs().any(|operand| operand.reg.first.is_vector());
            for unit in instr.read_units().filter(|unit| !unit.is_null()).chain(has_lanes.then_some(Unit::EXEC_LO)) {
                self.read(program, &mut dag, at, unit);
            }
            for (def, result) in instr.defs().zip(0..) {
                for unit in def.reg.units() {
                    self.write(
                        program,
                        &mut dag,
                        Edge { node: at, result: Some(result) },
                        unit,
                        is_read.pop() == Some(true),
                    );
                }
            }
        }
        liveness.at_end(program, block, &mut self.live);
        for &unit in self.touched.members() {
            if let Some(value) = std::mem::take(&mut self.tracks[unit.index()]).value {
                dag.values[value as usize].live_out = self.live.contains(unit);
            }
        }
        self.touched.reset(&[]);
        dag.order_effects(program, instrs);
        dag
    }

    fn read(&mut self, program: &Program, dag: &mut Dag, at: u32, unit: Unit) {
        self.touched.insert(unit);
        let track = &mut self.tracks[unit.index()];
        if track.readers.last() == Some(&at) {
            return;
        }
        track.readers.push(at);
        if let Some(writer) = track.writer {
            dag.connect(writer.node, at, writer.result);
        }
        if let Some(bank) = bank_of(program, unit) {
            let value = *track.value.get_or_insert_with(|| dag.add_value(bank));
            dag.values[value as usize].readers.push(at);
            dag.nodes[at as usize].reads.push(value);
        }
    }

    fn write(&mut self, program: &Program, dag: &mut Dag, writer: Edge, unit: Unit, is_read: bool) {
        self.touched.insert(unit);
        let track = &mut self.tracks[unit.index()];
        let dead_writers = if is_read { &track.dead_writers[..] } else { &[] };
        for &earlier in track.readers.iter().chain(dead_writers).chain(track.writer.as_ref().map(|edge| &edge.node)) {
            dag.connect(earlier, writer.node, None);
        }
        let bank = bank_of(program, unit);
        if is_read {
            *track = Track { writer: Some(writer), value: bank.map(|bank| dag.add_value(bank)), ..Track::default() };
        } else {
            track.dead_writers.push(writer.node);
        }
        let node = &mut dag.nodes[writer.node as usize];
        if let Some(bank) = bank {
            (if is_read { &mut node.fills } else { &mut node.wastes })[bank] += 1;
        }
    }
}

fn bank_of(program: &Program, unit: Unit) -> Option<usize> {
    BANKS.iter().position(|&bank| bank == unit.bank()).filter(|_| !program.pinned.contains(unit) && !is_cell(unit))
}

impl Dag {
    fn add_value(&mut self, bank: usize) -> u32 {
        self.values.push(Value { bank, readers: SmallVec::new(), live_out: false });
        self.values.len() as u32 - 1
    }

    fn connect(&mut self, from: u32, to: u32, result: Option<u8>) {
        let repeats = self.nodes[from as usize]
            .after
            .last()
            .is_some_and(|last| last.node == to && (result.is_none() || last.result == result));
        if from != to && !repeats {
            self.nodes[from as usize].after.push(Edge { node: to, result });
            self.nodes[to as usize].before.push(Edge { node: from, result });
        }
    }

    fn order_effects(&mut self, program: &Program, instrs: &[Instr]) {
        let (mut wall, mut ordered) = (None, None);
        let mut open: Vec<u32> = Vec::new();
        for (instr, at) in instrs.iter().zip(0..) {
            let effect = if instr.is_constant_load() { Effect::Pure } else { instr.effect() };
            if let Some(wall) = wall {
                self.connect(wall, at, None);
            }
            if let Some(ordered) = ordered.filter(|_| effect != Effect::Pure) {
                self.connect(ordered, at, None);
            }
            match effect {
                Effect::Pure => {}
                Effect::Wall => {
                    (wall.unwrap_or(0)..at).for_each(|earlier| self.connect(earlier, at, None));
                    (wall, ordered) = (Some(at), None);
                    open.clear();
                }
                Effect::Load | Effect::Store if open.len() < MAX_OPEN_ACCESSES => {
                    for &earlier in
                        open.iter().filter(|&&earlier| program.may_conflict(&instrs[earlier as usize], instr))
                    {
                        self.connect(earlier, at, None);
                    }
                    open.push(at);
                }
                _ => {
                    open.drain(..).for_each(|earlier| self.connect(earlier, at, None));
                    ordered = Some(at);
                }
            }
        }
    }

    /// How many unscheduled readers each value has, counting the end of the block as one.
    pub fn reader_counts(&self) -> Vec<u32> {
        self.values.iter().map(|value| value.readers.len() as u32 + u32::from(value.live_out)).collect()
    }

    /// How the live registers change if a node runs next.
    pub fn growth(&self, node: u32, readers: &[u32]) -> PerBank<i32> {
        let node = &self.nodes[node as usize];
        let mut growth = node.fills;
        for &value in node.reads.iter().filter(|&&value| readers[value as usize] == 1) {
            growth[self.values[value as usize].bank] -= 1;
        }
        growth
    }

    /// The registers in use just after each node of an order.
    pub fn profile(&self, order: &[u32]) -> Vec<PerBank<i32>> {
        let (mut readers, mut live) = (self.reader_counts(), self.entering);
        let after = |&at: &u32| {
            let (growth, node) = (self.growth(at, &readers), &self.nodes[at as usize]);
            node.reads.iter().for_each(|&value| readers[value as usize] -= 1);
            live = std::array::from_fn(|bank| live[bank] + growth[bank]);
            std::array::from_fn(|bank| live[bank] + node.wastes[bank])
        };
        order.iter().map(after).collect()
    }
}

impl Program {
    /// Puts a block's instructions in a new order of their positions.
    pub(super) fn reorder(&mut self, block: BlockId, order: &[u32]) {
        let mut old: Vec<Option<Instr>> = self.instrs_mut(block).drain(..).map(Some).collect();
        self.instrs_mut(block).extend(order.iter().map(|&at| old[at as usize].take().expect("each position once")));
    }
}
