//! Orders a block so that it needs few registers.

use super::dag::{Dag, DagBuilder, PerBank};
use crate::program::{Liveness, Program};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// How many ready instructions the backward heuristic weighs at each step.
const CHOICES: usize = 48;

/// Reorders each block that needs more than `limits`, if some heuristic finds a better order.
pub fn reduce_pressure(program: &mut Program, limits: PerBank<i32>) {
    let liveness = Liveness::new(program);
    let mut builder = DagBuilder::new(program);
    for block in program.code.block_ids() {
        let dag = builder.build(program, &liveness, block);
        // A VGPR too many costs more than an SGPR, and the peak more than its length.
        let excess = |order: &[u32]| {
            let over =
                |live: &PerBank<i32>| (0..3).map(|bank| (live[bank] - limits[bank]).max(0) << bank.min(1)).sum::<i32>();
            let profile: Vec<i32> = dag.profile(order).iter().map(over).collect();
            (profile.iter().copied().max().unwrap_or(0), profile.iter().map(|&over| i64::from(over)).sum::<i64>())
        };
        let mut best: Vec<u32> = (0..dag.nodes.len() as u32).collect();
        let (mut least, profile) = (excess(&best), dag.profile(&best));
        let weights =
            std::array::from_fn(|bank| if profile.iter().any(|live| live[bank] > limits[bank]) { 4 } else { 0 });
        for heuristic in [on_demand, backward, depth_first, on_demand] {
            if least.0 == 0 {
                break;
            }
            let order = heuristic(&dag, &best, weights);
            let over = excess(&order);
            if over < least {
                (best, least) = (order, over);
            }
        }
        program.reorder(block, &best);
    }
}

/// Other orders that stay within the limits, and have fewer VGPRs live on the whole.
pub fn frugal_orders(dag: &Dag, limits: PerBank<i32>) -> Vec<Vec<u32>> {
    let present: Vec<u32> = (0..dag.nodes.len() as u32).collect();
    let area = |order: &[u32]| {
        let within = |live: &PerBank<i32>| (0..3).all(|bank| live[bank] <= limits[bank]).then_some(i64::from(live[1]));
        dag.profile(order).iter().map(within).sum::<Option<i64>>()
    };
    let now = area(&present).unwrap_or(i64::MAX);
    let orders = [on_demand, backward].map(|heuristic| heuristic(dag, &present, [1, 4, 1]));
    orders.into_iter().filter(|order| area(order).is_some_and(|area| area < now)).collect()
}

fn weighted(growth: PerBank<i32>, weights: PerBank<i32>) -> i32 {
    (0..3).map(|bank| growth[bank] * weights[bank].max(i32::from(bank > 0))).sum()
}

/// Follows `guide`, but puts off what fills registers until it is needed.
fn on_demand(dag: &Dag, guide: &[u32], weights: PerBank<i32>) -> Vec<u32> {
    let mut walk = Forward::new(dag, guide, weights);
    for &at in guide {
        if walk.waits_for[at as usize] > 0 || weighted(dag.growth(at, &walk.readers), weights) <= 0 {
            let node = &dag.nodes[at as usize];
            // What reads only results that were put off can wait with them.
            let is_sink = node.after.iter().all(|edge| edge.result.is_none());
            if weighted(node.fills, weights) == 0 && is_sink || weighted(dag.growth(at, &walk.readers), weights) <= 0 {
                walk.demand(at);
            }
        }
    }
    walk.finish(guide)
}

/// Computes the operands of each final result just before it, one result after the other.
fn depth_first(dag: &Dag, guide: &[u32], weights: PerBank<i32>) -> Vec<u32> {
    let mut walk = Forward::new(dag, guide, weights);
    let is_final = |at: &&u32| dag.nodes[**at as usize].after.iter().all(|edge| edge.result.is_none());
    guide.iter().filter(is_final).for_each(|&at| walk.demand(at));
    walk.finish(guide)
}

struct Forward<'a> {
    dag: &'a Dag,
    weights: PerBank<i32>,
    rank: Vec<u32>,
    readers: Vec<u32>,
    waits_for: Vec<u32>,
    done: Vec<bool>,
    order: Vec<u32>,
}

impl<'a> Forward<'a> {
    fn new(dag: &'a Dag, guide: &[u32], weights: PerBank<i32>) -> Forward<'a> {
        Forward {
            dag,
            weights,
            rank: ranks(guide),
            readers: dag.reader_counts(),
            waits_for: dag.nodes.iter().map(|node| node.before.len() as u32).collect(),
            done: vec![false; guide.len()],
            order: Vec::new(),
        }
    }

    fn finish(mut self, guide: &[u32]) -> Vec<u32> {
        guide.iter().for_each(|&at| self.demand(at));
        self.order
    }

    fn demand(&mut self, goal: u32) {
        let mut stack = vec![goal];
        while let Some(&at) = stack.last() {
            if self.done[at as usize] {
                stack.pop();
            } else if self.waits_for[at as usize] == 0 {
                self.run(at);
            } else {
                let first = stack.len();
                let before = self.dag.nodes[at as usize].before.iter().map(|edge| edge.node);
                stack.extend(before.filter(|&node| !self.done[node as usize]));
                // What is ready can wait longest.
                stack[first..]
                    .sort_by_key(|&node| Reverse((self.waits_for[node as usize] == 0, self.rank[node as usize])));
            }
        }
    }

    /// Runs a node, and then all that frees at least as many registers as it fills.
    fn run(&mut self, first: u32) {
        let mut work = vec![first];
        while let Some(at) = work.pop() {
            let growth = self.dag.growth(at, &self.readers);
            let is_free = weighted(growth, self.weights) <= 0 && growth != self.dag.nodes[at as usize].fills;
            if self.done[at as usize] || self.waits_for[at as usize] > 0 || at != first && !is_free {
                continue;
            }
            self.done[at as usize] = true;
            self.order.push(at);
            let node = &self.dag.nodes[at as usize];
            for edge in node.after.iter().rev() {
                self.waits_for[edge.node as usize] -= 1;
                work.push(edge.node);
            }
            for &value in &node.reads {
                self.readers[value as usize] -= 1;
                if self.readers[value as usize] == 1 {
                    work.extend(
                        self.dag.values[value as usize].readers.iter().find(|&&reader| !self.done[reader as usize]),
                    );
                }
            }
        }
    }
}

/// From the end of the block, takes the instruction that makes the fewest values live.
fn backward(dag: &Dag, guide: &[u32], weights: PerBank<i32>) -> Vec<u32> {
    let rank = ranks(guide);
    let mut is_live: Vec<bool> = dag.values.iter().map(|value| value.live_out).collect();
    let mut waits_for: Vec<usize> = dag.nodes.iter().map(|node| node.after.len()).collect();
    let mut ready: BTreeSet<u32> =
        guide.iter().filter(|&&at| waits_for[at as usize] == 0).map(|&at| rank[at as usize]).collect();
    let mut released: Vec<u32> = Vec::new();
    let mut order = Vec::with_capacity(guide.len());
    loop {
        let growth = |&position: &u32| {
            let node = &dag.nodes[guide[position as usize] as usize];
            let mut growth = node.fills.map(|fills| -fills);
            for &value in node.reads.iter().filter(|&&value| !is_live[value as usize]) {
                growth[dag.values[value as usize].bank] += 1;
            }
            (weighted(growth, weights).min(1), Reverse(position))
        };
        released.retain(|position| ready.contains(position));
        let choices = ready.iter().rev().take(CHOICES).chain(released.iter().rev().take(CHOICES));
        let Some(position) = choices.copied().min_by_key(growth) else { break };
        ready.remove(&position);
        order.push(guide[position as usize]);
        let node = &dag.nodes[guide[position as usize] as usize];
        node.reads.iter().for_each(|&value| is_live[value as usize] = true);
        released.drain(..released.len().saturating_sub(CHOICES));
        for edge in &node.before {
            waits_for[edge.node as usize] -= 1;
            if waits_for[edge.node as usize] == 0 {
                ready.insert(rank[edge.node as usize]);
                released.push(rank[edge.node as usize]);
            }
        }
    }
    order.reverse();
    order
}

fn ranks(order: &[u32]) -> Vec<u32> {
    let mut ranks = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&at, rank)| ranks[at as usize] = rank);
    ranks
}
