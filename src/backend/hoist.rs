//! Moves the first code after a loop into the loop, where its results need fewer VGPRs than its
//! operands. LLVM sinks such code out of loops without a look at the pressure.

use crate::machine::{BlockId, Effect, Instr, Unit};
use crate::program::{Intervals, Liveness, Program, as_move};
use rustc_hash::FxHashSet;

/// An instruction in a loop costs about this share of a value that the loop puts in scratch.
const PRICE: f64 = 0.25;

/// `excess` tells by how many VGPRs each point is over the limit. Returns how many instructions moved.
pub fn hoist(program: &mut Program, liveness: &Liveness, intervals: &Intervals, excess: &[i32]) -> u32 {
    let crowded = |&block: &BlockId| {
        let (above, end) = place_in_loop(program, block)?;
        let (from, to) = (intervals.point(above, end) as usize - 1, intervals.point(block, 0) as usize);
        Some((block, above, end, *excess.get(from..to)?.iter().max()?)).filter(|exit| exit.3 > 0)
    };
    let exits: Vec<_> = program.cfg.order().iter().filter_map(crowded).collect();
    if exits.is_empty() {
        return 0;
    }
    let mut writers = vec![0; program.units];
    let written = program.code.instrs().flat_map(Instr::written_units);
    written.chain(liveness.live_in(BlockId::ENTRY).iter().copied()).for_each(|unit| writers[unit.index()] += 1);
    let stable: Vec<bool> = writers.iter().map(|&count| count <= 1).collect();
    let mut readers = vec![0; program.units];
    program.code.instrs().flat_map(Instr::read_units).for_each(|unit| readers[unit.index()] += 1);
    let mut count = 0;
    // Later blocks first, so that the positions in earlier ones still hold.
    for (block, above, end, over) in exits.into_iter().rev() {
        let mut later = readers.clone();
        // What only the loop still reads need not live to its end.
        let rest_of_loop = &program.cfg.order()[program.cfg.rank(above) as usize..program.cfg.rank(block) as usize];
        let in_loop = rest_of_loop.iter().flat_map(|&other| program.instrs(other));
        in_loop.flat_map(Instr::read_units).for_each(|unit| later[unit.index()] -= 1);
        let last = intervals.point(above, end) - 1;
        let is_ready = |unit: Unit| {
            unit.is_exec()
                || unit == Unit::MODE && writers[unit.index()] == 0
                || stable[unit.index()] && intervals.is_live(unit, last)
        };
        let positions = best_prefix(program.instrs(block), later, &stable, is_ready, over);
        let (mut risen, mut rest) = (Vec::new(), Vec::new());
        for (position, instr) in program.instrs_mut(block).drain(..).enumerate() {
            (if positions.binary_search(&position).is_ok() { &mut risen } else { &mut rest }).push(instr);
        }
        count += risen.len() as u32;
        *program.instrs_mut(block) = rest;
        program.instrs_mut(above).splice(end..end, risen);
    }
    count
}

/// The last place for vector code on each way out of a loop to a block, if all threads leave together.
fn place_in_loop(program: &Program, block: BlockId) -> Option<(BlockId, usize)> {
    let cfg = &program.cfg;
    let &[exiting] = cfg.predecessors(block) else { return None };
    let header = cfg.loops(exiting).filter(|&header| cfg.loops(block).all(|other| other != header)).last()?;
    let is_inside = |&other: &BlockId| cfg.loops(other).any(|it| it == header);
    let mut inside = cfg.order()[cfg.rank(header) as usize..].iter().copied().filter(is_inside);
    if inside.any(|other| program.instrs(other).iter().any(|it| it.writes(Unit::EXEC_LO) || it.clobbers().is_some())) {
        return None;
    }
    let mut dominators =
        std::iter::successors(Some(exiting), |&below| cfg.immediate_dominator(below)).take_while(is_inside);
    dominators.find_map(|above| Some((above, program.end_for_threads(above)?)))
}

/// Of the instructions that could rise, the positions of the first few that pay most.
fn best_prefix(
    instrs: &[Instr],
    mut readers: Vec<i32>,
    stable: &[bool],
    is_ready: impl Fn(Unit) -> bool,
    over: i32,
) -> Vec<usize> {
    let (mut risen, mut positions) = (FxHashSet::default(), Vec::new());
    let (mut freed, mut best) = (0, (0.0, 0));
    for (position, instr) in instrs.iter().enumerate() {
        let is_plain = instr.effect() == Effect::Pure && instr.opcode.is_plain_valu() || as_move(instr).is_some();
        let is_fresh = |unit: Unit| unit.is_variable() && unit.is_vector() && stable[unit.index()];
        if instr.effect() == Effect::Wall || instr.writes(Unit::EXEC_LO) {
            break;
        } else if !is_plain
            || !instr.written_units().all(is_fresh)
            || !instr.read_units().all(|unit| risen.contains(&unit) || is_ready(unit))
        {
            continue;
        }
        positions.push(position);
        risen.extend(instr.written_units());
        freed -= instr.written_units().filter(|unit| readers[unit.index()] > 0).count() as i32;
        for unit in instr.read_units().filter(|unit| unit.is_vector()) {
            readers[unit.index()] -= 1;
            freed += i32::from(readers[unit.index()] == 0);
        }
        // Registers below the limit count too, since tuples need some room.
        let gain = f64::from(freed.min(2 * over)) - PRICE * positions.len() as f64;
        if gain > best.0 {
            best = (gain, positions.len());
        }
    }
    positions.truncate(best.1);
    positions
}
