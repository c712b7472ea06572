//! When the instructions of a block issue, in a given order.

use super::dag::Dag;
use super::dual::Half;
use crate::cost::Target;
use crate::machine::{Encoding, Instr, Timing};
use crate::opcode;
use crate::program::{as_move, is_cell};

/// The hardware counter on which a load's readers wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    Vector,
    Lds,
    /// Returns out of order, so a wait is for all.
    Scalar,
}

pub struct Facts {
    pub timing: Timing,
    pub queue: Option<Queue>,
    half: Option<Half>,
}

pub fn facts(instr: &Instr, target: &Target, dual: bool) -> Facts {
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
pub struct Wave<'a> {
    pub dag: &'a Dag,
    pub facts: &'a [Facts],
    shares_counter: bool,
    pub order: Vec<u32>,
    pub now: i32,
    drained: i32,
    last_in_order: i32,
    matrix_free: i32,
    /// Wait instructions, less the pairs that issue as one.
    extra_instrs: i32,
    pub operands_ready: Vec<i32>,
    /// For each node and queue, the last load that it reads, by its place in `order` plus one.
    needs: Vec<[u32; 3]>,
    issued: [u32; 3],
    pub awaited: [u32; 3],
    ends: [i32; 3],
    /// The last instruction, if it can be the first half of a dual one, and when it issued.
    open_half: Option<(u32, i32)>,
}

impl<'a> Wave<'a> {
    pub fn new(dag: &'a Dag, facts: &'a [Facts], shares_counter: bool) -> Wave<'a> {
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

    pub fn cost(&self, target: &Target) -> f64 {
        let weights = &target.weights;
        weights.latency * f64::from(self.drained.max(self.now)) + weights.instruction * f64::from(self.extra_instrs)
    }

    /// Up to where each queue must have been waited for before a node runs.
    pub fn wait_before(&self, at: u32) -> Option<[u32; 3]> {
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

    pub fn completes_pair(&self, at: u32) -> bool {
        let Some(((first, start), second)) = self.open_half.zip(self.facts[at as usize].half) else { return false };
        self.operands_ready[at as usize] <= start
            && self.facts[first as usize].half.is_some_and(|first| first.pairs_with(&second))
            && self.wait_before(at).is_none()
    }

    pub fn start(&self, at: u32) -> i32 {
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

    pub fn issue(&mut self, at: u32) {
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
pub fn delay(timing: &Timing, result: Option<u8>) -> i32 {
    result.map_or(timing.issue, |result| *timing.results.get(usize::from(result)).unwrap_or(&timing.latency)).into()
}
