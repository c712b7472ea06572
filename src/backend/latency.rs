//! List scheduling against latency, within a register limit.
//!
//! The block's present order is the reference. An instruction may run early only if the rest, in
//! reference order, still fits the limit after it. So the limit holds without any backtracking.

use super::dag::{Dag, DagBuilder, PerBank};
use super::dual::has_dual_issue;
use super::frugal::frugal_orders;
use super::timeline::{Facts, Queue, Wave, delay, facts};
use crate::cost::Target;
use crate::machine::Instr;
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

struct Trial<'a> {
    target: &'a Target,
    limits: PerBank<i32>,
    styles: &'a [Style],
    liveness: Liveness,
    builder: DagBuilder,
    has_dual_issue: bool,
    shares_counter: bool,
}

/// The best order that was found for a block.
struct Found {
    order: Vec<u32>,
    cost: f64,
    /// Some load had to wait for a register.
    is_cramped: bool,
}

/// Gives each block the best order that any of the styles finds.
pub fn hide_latency(program: &mut Program, target: &Target, limits: PerBank<i32>, styles: &[Style]) {
    let mut trial = Trial {
        target,
        limits,
        styles,
        liveness: Liveness::new(program),
        builder: DagBuilder::new(program),
        has_dual_issue: has_dual_issue(program),
        shares_counter: program.context().generation() < 12,
    };
    for block in program.code.block_ids() {
        if program.end_for_scalars(block) < 2 {
            continue;
        }
        let dag = trial.builder.build(program, &trial.liveness, block);
        let mut best = trial.schedule(program.instrs(block), &dag);
        // A reference that needs fewer registers leaves more of them to the loads.
        for start in if best.is_cramped && styles.len() > 1 { frugal_orders(&dag, limits) } else { Vec::new() } {
            let mut back = vec![0; start.len()];
            start.iter().zip(0..).for_each(|(&at, rank)| back[at as usize] = rank);
            program.reorder(block, &start);
            let other = trial.builder.build(program, &trial.liveness, block);
            let found = trial.schedule(program.instrs(block), &other);
            if found.cost < best.cost {
                best = Found { order: found.order.iter().map(|&at| start[at as usize]).collect(), ..found };
            }
            program.reorder(block, &back);
        }
        program.reorder(block, &best.order);
    }
}

impl Trial<'_> {
    fn schedule(&self, instrs: &[Instr], dag: &Dag) -> Found {
        let facts: Vec<Facts> = instrs.iter().map(|instr| facts(instr, self.target, self.has_dual_issue)).collect();
        let reference: Vec<u32> = (0..instrs.len() as u32).collect();
        let profile = dag.profile(&reference);
        let new_wave = || Wave::new(dag, &facts, self.shares_counter);
        let (mut best, mut is_cramped) = (new_wave(), false);
        reference.iter().for_each(|&at| best.issue(at));
        for saves_room in [false, true] {
            for &style in self.styles.iter().take(if saves_room && !is_cramped { 0 } else { STYLES.len() }) {
                let mut scheduler = Scheduler::new(new_wave(), &profile, self.limits, style, saves_room);
                scheduler.run();
                is_cramped |= scheduler.is_cramped;
                if scheduler.wave.cost(self.target) < best.cost(self.target) {
                    best = scheduler.wave;
                }
            }
        }
        Found { cost: best.cost(self.target), order: best.order, is_cramped }
    }
}

struct Scheduler<'a> {
    wave: Wave<'a>,
    style: Style,
    /// Whether a load that waits for registers keeps less urgent instructions from taking them.
    saves_room: bool,
    is_cramped: bool,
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
    fn new(
        wave: Wave<'a>,
        profile: &[PerBank<i32>],
        limits: PerBank<i32>,
        style: Style,
        saves_room: bool,
    ) -> Scheduler<'a> {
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
            saves_room,
            is_cramped: false,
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
            let (next, is_cramped) = self.choose();
            self.is_cramped |= is_cramped;
            self.commit(next);
        }
    }

    /// Also tells whether a load found no room.
    fn choose(&self) -> (u32, bool) {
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
        let mut is_cramped = false;
        for choices in [&self.available, &self.pending] {
            for &(_, at) in choices.iter().take(CHOICES) {
                let rank = rank(at);
                if rank >= best || is_cramped && self.saves_room && wave.dag.growth(at, &self.readers)[1] > 0 {
                    continue;
                }
                match self.fits(at) {
                    true => best = rank,
                    false => is_cramped |= wave.facts[at as usize].queue == Some(Queue::Vector),
                }
            }
            if best.0 == 0 {
                break;
            }
        }
        (best.3, is_cramped)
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
