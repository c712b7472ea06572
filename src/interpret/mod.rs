//! Runs two functions lane by lane on the same junk, and compares what they do.
//!
//! This shares nothing with the rules or the validator but the facts about instructions. The original
//! runs twice, with different junk where it has no defined value, and only what both runs agree on
//! is demanded of the new code. In some waves uniform branches are steered to the less visited side,
//! after their real conditions have been compared.

mod memory;
mod run;
mod scalar;
mod term;
mod vector;
mod wave;

pub use term::counterexample;

use crate::machine::{BlockId, Function, Instr, Unit};
use memory::Memory;
use run::{Observation, Run};
use wave::{Wave, mix};

/// The waves of one workgroup. Any after the first few run only while they reach new blocks.
const WAVES: std::ops::Range<u64> = 3..64;
/// A wave stops when it has entered one block this often.
const MAX_VISITS: u32 = 24;
/// A comparison of undefined values often comes out alike twice, but seldom this many times more.
const DOUBTS: u64 = 48;

/// Where the new function first does something else.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{block}: `{instr}`: {}{cause} in lane {lane} (seed {seed})", unit.map_or(String::new(), |unit| format!("{unit}: ")))]
pub struct Difference {
    pub block: BlockId,
    pub instr: String,
    pub unit: Option<Unit>,
    pub lane: usize,
    pub cause: String,
    pub seed: u64,
}

/// Compares two normalized functions with the same blocks. Returns which blocks ran.
pub fn compare(before: &Function, after: &Function, seeds: std::ops::Range<u64>) -> Result<Vec<bool>, Difference> {
    compare_with_doubts(before, after, seeds, DOUBTS)
}

/// Each of the `doubts` is one more run of the original that may show a difference to lie in undefined values.
pub(crate) fn compare_with_doubts(
    before: &Function,
    after: &Function,
    seeds: std::ops::Range<u64>,
    doubts: u64,
) -> Result<Vec<bool>, Difference> {
    let mut visits = vec![0u32; before.blocks.len()];
    if after.blocks.len() != before.blocks.len() {
        let (instr, cause) = (after.name.clone(), "the functions have different blocks".into());
        return Err(Difference { block: BlockId::ENTRY, instr, unit: None, lane: 0, cause, seed: 0 });
    }
    for seed in seeds {
        let mut idle = 0;
        for wave in 0..WAVES.end {
            let unvisited = |visits: &[u32]| visits.iter().filter(|&&count| count == 0).count();
            let left = unvisited(&visits);
            let attempt = |doubt: u64| {
                let mut visits = visits.clone();
                run_wave(before, after, (seed, wave), mix(doubt, 0) as u32, &mut visits).map(|()| visits)
            };
            visits = attempt(0).or_else(|difference| (1..=doubts).find_map(|it| attempt(it).ok()).ok_or(difference))?;
            idle = if unvisited(&visits) < left { 0 } else { idle + 1 };
            if wave + 1 >= WAVES.start && (left == 0 || idle >= 2 * WAVES.start) {
                break;
            }
        }
    }
    Ok(visits.iter().map(|&count| count > 0).collect())
}

fn start<'a>(function: &'a Function, original: &Function, seed: u64, number: u64, undefined: u32) -> Run<'a> {
    let context = &original.context;
    let mut inputs = original.blocks[0].live_in.union(&context.reserved).union(&context.callee_saved);
    inputs.extend((108..256).map(Unit));
    let named = function.instrs().flat_map(Instr::regs).flat_map(|operand| operand.reg.units()).collect();
    let mut wave = Wave::new(&inputs, &named, context.wave64(), mix(seed, number), undefined);
    wave.hashes_compares = number > 0;
    wave.set_exec(if number % 3 == 1 { mix(wave.seed, 1) | 1 << (seed % 32) } else { u64::MAX });
    Run { function, wave, memory: Memory::default(), trace: Vec::new() }
}

fn run_wave(
    before: &Function,
    after: &Function,
    (seed, number): (u64, u64),
    other_junk: u32,
    visits: &mut [u32],
) -> Result<(), Difference> {
    let mut runs = [(before, 0x1357_9bdf), (before, other_junk), (after, 0x1357_9bdf)]
        .map(|(code, junk)| start(code, before, seed, number, junk));
    runs[..2].iter_mut().for_each(|run| run.memory.is_original = true);
    let mut own_visits = vec![0; visits.len()];
    let (mut block, mut was_steered) = (BlockId::ENTRY, false);
    while own_visits[block.index()] < MAX_VISITS {
        own_visits[block.index()] += 1;
        let [first, second, new] = &mut runs;
        let (exit, _) = (first.block(block), second.block(block));
        std::mem::swap(&mut first.memory.pages, &mut new.memory.pages);
        new.memory.is_misaligned = first.memory.is_misaligned;
        new.block(block);
        std::mem::swap(&mut first.memory.pages, &mut new.memory.pages);
        if was_steered && exit.tests_vcc {
            // No real wave comes this way, and here a flag that records a path need not agree with its cause.
            [&mut *first, second, new].into_iter().for_each(|run| _ = run.trace.pop());
        }
        let kind = |it: &Observation| it.seen.0;
        if first.trace.iter().map(kind).ne(second.trace.iter().map(kind)) || first.wave.exec() != second.wave.exec() {
            // Even where it stores or which lanes run is undefined from here on.
            return Ok(());
        }
        let differs = |at: usize| match (first.trace.get(at), new.trace.get(at)) {
            (Some(old), Some(new)) => {
                new.seen != old.seen && (new.seen.0 != old.seen.0 || old.seen == second.trace[at].seen)
            }
            _ => true,
        };
        if let Some(at) = new.trace.iter().position(|it| it.fault.is_some()).or((0..first
            .trace
            .len()
            .max(new.trace.len()))
            .find(|&at| differs(at)))
        {
            return Err(describe(
                before,
                after,
                block,
                seed,
                first.trace.get(at),
                new.trace.get(at).or(new.trace.last()),
            ));
        }
        visits[block.index()] += 1;
        let steered =
            before.block(block).successors.iter().copied().min_by_key(|next| {
                (own_visits[next.index()], visits[next.index()], mix(first.wave.seed, next.0.into()))
            });
        let Some(next) = (if exit.is_uniform && number > 0 { steered } else { exit.next }) else { break };
        was_steered |= exit.next != Some(next);
        block = next;
    }
    Ok(())
}

fn describe(
    before: &Function,
    after: &Function,
    block: BlockId,
    seed: u64,
    old: Option<&Observation>,
    new: Option<&Observation>,
) -> Difference {
    let text = |function: &Function, at: Option<&Observation>| {
        at.and_then(|at| function.block(block).instrs.get(at.position))
            .map_or("the end of the block".into(), ToString::to_string)
    };
    let cause = match (old, new) {
        (_, Some(Observation { fault: Some(fault), .. })) => fault.to_string(),
        (Some(old), Some(new)) if old.seen.0 == new.seen.0 => {
            format!("{:#x} where the original has {:#x}", new.seen.1, old.seen.1)
        }
        _ => format!("its address or order is not that of `{}`", text(before, old)),
    };
    Difference {
        block,
        instr: text(after, new),
        unit: new.and_then(|it| it.unit),
        lane: new.map_or(0, |it| it.lane),
        cause,
        seed,
    }
}
