//! List scheduling against latency, within a register limit.
//!
//! The block's present order is the reference. An instruction may run early only if the rest, in
//! reference order, still fits the limit after it. So the limit holds without any backtracking.

use super::dag::{Dag, DagBuilder, PerBank};
use super::dual::{Half, has_dual_issue};
use crate::cost::Target;
use crate::machine::{Encoding, Instr, Timing};
use crate::opcode;
use crate::program::{Liveness, Peaks, Program, as_move, is_cell};
use std::collections::BTreeSet;

/// How many instructions are weighed at each step.
const CHOICES: usize = 16;

/// A way to rank instructions.
#[derive(Clone, Copy)]
pub struct Style {
    /// How much the reference order counts beside the critical path, in sixteenths.
    pub order: i32,
    /// By how many cycles of urgency an instruction may be passed over to save a wait.
    pub patience: i32,
}

pub const STYLES: [Style; 4] = [
    Style { order: 16, patience: 8 },
    Style { order: 0, patience: 2 },
    Style { order: 16, patience: 64 },
    Style { order: 4, patience: 16 },
];

/// The hardware counter on which a load's readers wait.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    Vector,
    Lds,
    /// Returns out of order, so a wait is for all.
    Scalar,
}

struct Facts {
    timing: Timing,
    queue: Option<Queue>,
    half: Option<Half>,
}

/// Gives each block the best order that any of the styles finds.
pub fn hide_latency(program: &mut Program, target: &Target, limits: PerBank<i32>, styles: &[Style]) {
    let liveness = Liveness::new(program);
    let mut builder = DagBuilder::new(program);
    let (dual, shares_counter) = (has_dual_issue(program), program.context().generation() < 12);
    for block in program.code.block_ids() {
        let instrs = program.instrs(block);
        if instrs.iter().filter(|instr| !instr.opcode.info().terminator).count() < 2 {
            continue;
        }
        let dag = builder.build(program, &liveness, block);
        let facts: Vec<Facts> = instrs.iter().map(|instr| facts(instr, target, dual)).collect();
        let reference: Vec<u32> = (0..instrs.len() as u32).collect();
        let profile = dag.profile(&reference);
        let new_wave = || Wave::new(&dag, &facts, shares_counter);
        let mut best = new_wave();
        reference.iter().for_each(|&at| best.issue(at));
        for &style in styles {
            let mut scheduler = Scheduler::new(new_wave(), &profile, limits, style);
            scheduler.run();
            if scheduler.wave.cost(target) < best.cost(target) {
                best = scheduler.wave;
            }
        }
        let order = best.order;
        program.reorder(block, &order);
    }
}

fn facts(instr: &Instr, target: &Target, dual: bool) -> Facts {
    let transfer = as_move(instr).and_then(|(to, from)| Some((to.first, from.reg()?.reg.first)));
    let opcode = match transfer {
        Some((to, from)) if is_cell(to) && from.is_vector() => opcode!("BUFFER_STORE_DWORD_OFFSET"),
        Some((to, from)) if is_cell(from) && to.is_vector() => opcode!("BUFFER_LOAD_DWORD_OFFSET"),
        Some((to, from)) if is_cell(to) || is_cell(from) => opcode!("V_READLANE_B32"),
        _ => instr.opcode,
    };
    let queue = match opcode.info().may_load && opcode.info().defs > 0 {
        true if opcode.is(Encoding::Smem) => Some(Queue::Scalar),
        true if opcode.is(Encoding::Ds) => Some(Queue::Lds),
        true if !opcode.is(Encoding::LdsDirect) => Some(Queue::Vector),
        _ => None,
    };
    let timing = if opcode == instr.opcode { target.timing(instr) } else { target.opcode_timing(opcode) };
    Facts { timing, queue, half: (dual && opcode == instr.opcode).then(|| Half::of(instr)).flatten() }
}

/// One wave that issues a block's instructions in order.
struct Wave<'a> {
    dag: &'a Dag,
    facts: &'a [Facts],
    shares_counter: bool,
    order: Vec<u32>,
    now: i32,
    drained: i32,
    last_in_order: i32,
    matrix_free: i32,
    /// Wait instructions, less the pairs that issue as one.
    extra_instrs: i32,
    operands_ready: Vec<i32>,
    /// For each node and queue, the last load that it reads, by its place in `order` plus one.
    needs: Vec<[u32; 3]>,
    issued: [u32; 3],
    awaited: [u32; 3],
    ends: [i32; 3],
    /// The last instruction, if it can be the first half of a dual one, and when it issued.
    open_half: Option<(u32, i32)>,
}

impl<'a> Wave<'a> {
    fn new(dag: &'a Dag, facts: &'a [Facts], shares_counter: bool) -> Wave<'a> {
        Wave {
            dag,
            facts,
            shares_counter,
            order: Vec::with_capacity(facts.len()),
            now: 0,
            drained: 0,
            last_in_order: 0,
            matrix_free: 0,
            extra_instrs: 0,
            operands_ready: vec![0; facts.len()],
            needs: vec![[0; 3]; facts.len()],
            issued: [0; 3],
            awaited: [0; 3],
            ends: [0; 3],
            open_half: None,
        }
    }

    fn cost(&self, target: &Target) -> f64 {
        let weights = &target.weights;
        weights.latency * f64::from(self.drained.max(self.now)) + weights.instruction * f64::from(self.extra_instrs)
    }

    /// Up to where each queue must have been waited for before a node runs.
    fn wait_before(&self, at: u32) -> Option<[u32; 3]> {
        let needs = self.needs[at as usize];
        let mut awaited: [u32; 3] = std::array::from_fn(|queue| needs[queue].max(self.awaited[queue]));
        let grows = |queue: Queue| needs[queue as usize] > self.awaited[queue as usize];
        let (lds, scalar) = (Queue::Lds as usize, Queue::Scalar as usize);
        if grows(Queue::Scalar)
            || self.shares_counter && grows(Queue::Lds) && self.issued[scalar] > self.awaited[scalar]
        {
            awaited[scalar] = self.issued[scalar];
            awaited[lds] = if self.shares_counter { self.issued[lds] } else { awaited[lds] };
        }
        (awaited != self.awaited).then_some(awaited)
    }

    fn completes_pair(&self, at: u32) -> bool {
        let Some(((first, start), second)) = self.open_half.zip(self.facts[at as usize].half) else { return false };
        self.operands_ready[at as usize] <= start
            && self.facts[first as usize].half.is_some_and(|first| first.pairs_with(&second))
            && self.wait_before(at).is_none()
    }

    fn start(&self, at: u32) -> i32 {
        let timing = &self.facts[at as usize].timing;
        let mut start = self.now.max(self.operands_ready[at as usize]);
        if let Some(awaited) = self.wait_before(at) {
            let drains = |&queue: &usize| awaited[queue] == self.issued[queue] && awaited[queue] > self.awaited[queue];
            start = (0..3).filter(drains).map(|queue| self.ends[queue]).fold(start, i32::max) + 1;
        }
        if timing.in_order {
            start = start.max(self.last_in_order - i32::from(timing.latency));
        }
        if timing.busy > 2 * timing.issue { start.max(self.matrix_free) } else { start }
    }

    fn issue(&mut self, at: u32) {
        let Facts { timing, queue, half } = &self.facts[at as usize];
        let paired = self.open_half.filter(|_| self.completes_pair(at));
        let start = paired.map_or_else(|| self.start(at), |(_, start)| start);
        if let Some(awaited) = self.wait_before(at) {
            self.awaited = awaited;
            self.extra_instrs += 1;
        }
        self.extra_instrs -= i32::from(paired.is_some());
        self.open_half = (paired.is_none() && half.is_some()).then_some((at, start));
        self.order.push(at);
        let end = start + i32::from(timing.latency);
        (self.now, self.drained) = (start + i32::from(timing.issue), self.drained.max(end));
        if timing.in_order {
            self.last_in_order = end;
        }
        if timing.busy > 2 * timing.issue {
            self.matrix_free = start + i32::from(timing.busy);
        }
        let place = self.order.len() as u32;
        if let Some(queue) = queue {
            (self.issued[*queue as usize], self.ends[*queue as usize]) = (place, end);
        }
        for edge in &self.dag.nodes[at as usize].after {
            let Some(result) = edge.result else { continue };
            let ready = &mut self.operands_ready[edge.node as usize];
            *ready = (*ready).max(start + delay(timing, Some(result)));
            if let Some(queue) = queue {
                self.needs[edge.node as usize][*queue as usize] = place;
            }
        }
    }
}

/// The cycles from an instruction's issue to that of one that depends on it.
fn delay(timing: &Timing, result: Option<u8>) -> i32 {
    result.map_or(timing.issue, |result| *timing.results.get(usize::from(result)).unwrap_or(&timing.latency)).into()
}

struct Scheduler<'a> {
    wave: Wave<'a>,
    style: Style,
    deadlines: Vec<i32>,
    waits_for: Vec<u32>,
    done: Vec<bool>,
    /// The first node of the reference order that has not run.
    head: usize,
    /// Nodes whose operands are there, by deadline, and the others, by when they will be.
    available: BTreeSet<(i32, u32)>,
    pending: BTreeSet<(i32, u32)>,
    readers: Vec<u32>,
    live: PerBank<i32>,
    limits: PerBank<i32>,
    /// For the banks that could pass their limit, the pressure over the rest of the reference order.
    peaks: PerBank<Option<Peaks>>,
}

impl<'a> Scheduler<'a> {
    fn new(wave: Wave<'a>, profile: &[PerBank<i32>], limits: PerBank<i32>, style: Style) -> Scheduler<'a> {
        let (dag, count) = (wave.dag, profile.len());
        let mut deadlines = vec![0; count];
        for at in (0..count).rev() {
            let timing = &wave.facts[at].timing;
            let own =
                (count as i32 - i32::from(timing.latency)).min(count as i32 - (count - at) as i32 * style.order / 16);
            let by_readers =
                dag.nodes[at].after.iter().map(|edge| deadlines[edge.node as usize] - delay(timing, edge.result));
            deadlines[at] = by_readers.fold(own, i32::min);
        }
        let peaks: PerBank<Option<Peaks>> = std::array::from_fn(|bank| {
            let most: i32 = dag.nodes.iter().map(|node| node.fills[bank] + node.wastes[bank]).sum();
            (dag.entering[bank] + most > limits[bank]).then(|| Peaks::new(profile.iter().map(|live| live[bank])))
        });
        let roots = (0..count).filter(|&at| dag.nodes[at].before.is_empty());
        Scheduler {
            style,
            available: roots.map(|at| (deadlines[at], at as u32)).collect(),
            deadlines,
            waits_for: dag.nodes.iter().map(|node| node.before.len() as u32).collect(),
            done: vec![false; count],
            head: 0,
            pending: BTreeSet::new(),
            readers: dag.reader_counts(),
            live: dag.entering,
            limits,
            peaks,
            wave,
        }
    }

    fn run(&mut self) {
        while self.head < self.done.len() {
            while let Some(&(ready, at)) = self.pending.first().filter(|first| first.0 <= self.wave.now) {
                self.pending.remove(&(ready, at));
                self.available.insert((self.deadlines[at as usize], at));
            }
            self.commit(self.choose());
        }
    }

    fn choose(&self) -> u32 {
        let wave = &self.wave;
        let previous = wave.order.last().and_then(|&last| wave.facts[last as usize].queue);
        let rank = |at: u32| {
            let facts = &wave.facts[at as usize];
            let mut urgency = self.deadlines[at as usize];
            let mut stall = wave.start(at) - wave.now;
            if let Some(awaited) = wave.wait_before(at) {
                // A wait for a later load also covers the earlier ones.
                let covered: u32 = (0..3).map(|queue| awaited[queue] - wave.awaited[queue]).sum();
                urgency += self.style.patience - (covered as i32).min(self.style.patience) / 2;
                stall -= 1;
            }
            if previous.is_some() && previous == facts.queue {
                urgency -= self.style.patience;
            }
            (
                if facts.timing.issue == 0 && at as usize != self.head { 0 } else { stall },
                !wave.completes_pair(at),
                urgency,
                at,
            )
        };
        let mut best = rank(self.head as u32);
        for choices in [&self.available, &self.pending] {
            for &(_, at) in choices.iter().take(CHOICES) {
                let rank = rank(at);
                if rank < best && self.fits(at) {
                    best = rank;
                }
            }
            if best.0 == 0 {
                break;
            }
        }
        best.3
    }

    fn fits(&self, at: u32) -> bool {
        let (growth, wastes) = (self.wave.dag.growth(at, &self.readers), self.wave.dag.nodes[at as usize].wastes);
        (0..3).all(|bank| {
            let Some(peaks) = self.peaks[bank].as_ref().filter(|_| growth[bank] + wastes[bank] > 0) else {
                return true;
            };
            let room = self.limits[bank] - growth[bank];
            self.live[bank] + wastes[bank] <= room
                && (growth[bank] <= 0 || peaks.highest() <= room || peaks.peak(self.head..at as usize) <= room)
        })
    }

    fn commit(&mut self, at: u32) {
        let (dag, position) = (self.wave.dag, at as usize);
        if !self.available.remove(&(self.deadlines[position], at)) {
            self.pending.remove(&(self.wave.operands_ready[position], at));
        }
        let growth = dag.growth(at, &self.readers);
        self.done[position] = true;
        for (bank, peaks) in self.peaks.iter_mut().enumerate() {
            self.live[bank] += growth[bank];
            if let Some(peaks) = peaks.as_mut().filter(|_| position > self.head) {
                peaks.add(self.head..position, growth[bank]);
                peaks.add(position..position + 1, -1024);
            }
        }
        for &read in &dag.nodes[position].reads {
            self.readers[read as usize] -= 1;
            let value = &dag.values[read as usize];
            // If this was its last reader, the value now dies with the one before.
            if let Some(peaks) = self.peaks[value.bank].as_mut().filter(|_| !value.live_out && position > self.head)
                && let Some(&last) = value.readers.iter().rev().find(|&&reader| !self.done[reader as usize])
            {
                peaks.add(last as usize..position, -1);
            }
        }
        self.wave.issue(at);
        for edge in &dag.nodes[position].after {
            self.waits_for[edge.node as usize] -= 1;
            if self.waits_for[edge.node as usize] == 0 {
                self.pending.insert((self.wave.operands_ready[edge.node as usize], edge.node));
            }
        }
        while self.done.get(self.head) == Some(&true) {
            self.head += 1;
        }
    }
}
