//! List scheduling against latency, within a register limit.
//!
//! The block's present order is the reference. An instruction may run early only if the rest, in
//! reference order, still fits the limit after it. So the limit holds without any backtracking.

use super::dag::{DagBuilder, PerBank};
use super::dual::has_dual_issue;
use super::timeline::{Facts, Wave, delay, facts};
use crate::cost::Target;
use crate::program::{Liveness, Peaks, Program};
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
