//! Compares candidates with LLVM's code.

use super::Objective;
use crate::cost::{Metrics, Weights};

/// Estimated cycles may rise by this share before a function counts as slower.
const TOLERANCE: f64 = 0.015;

/// Whether new code loses anything that no gain elsewhere makes up for.
pub fn is_worse(old: &Metrics, new: &Metrics, objective: Objective) -> bool {
    let exceeds = |new: u64, old: u64, by: f64| new as f64 > old as f64 * (1.0 + by);
    let is_slower =
        exceeds(new.cycles, old.cycles, TOLERANCE) || exceeds(new.isa_cycles, old.isa_cycles, 4.0 * TOLERANCE);
    new.waves < old.waves
        || new.scratch > old.scratch
        || match objective {
            Objective::Balanced | Objective::Occupancy => is_slower && new.waves == old.waves,
            Objective::Latency => new.cycles > old.cycles,
            Objective::Memory => new.memory > old.memory,
            Objective::Size => new.bytes > old.bytes,
        }
}

/// Lower is better. The objective comes first, and the weights break ties.
pub fn score(old: &Metrics, new: &Metrics, objective: Objective, weights: &Weights) -> (i64, f64) {
    let counts = |of: &Metrics| {
        let counts = [
            (weights.instruction, of.instrs),
            (weights.size, of.bytes),
            (weights.memory, of.memory),
            (weights.m0, of.m0),
            (weights.scratch, of.spills),
        ];
        counts.iter().map(|&(weight, count)| weight * count as f64).sum::<f64>().max(f64::MIN_POSITIVE)
    };
    let ratio = |new: u64, old: u64| new.max(1) as f64 / old.max(1) as f64;
    let cycles = (ratio(new.cycles, old.cycles) + ratio(new.isa_cycles, old.isa_cycles)) / 2.0;
    // The counts are static and the cycles are weighted by loops, so each counts by its relative change.
    let time = weights.latency * 2.0 * old.instrs as f64;
    let share = time / (time + counts(old));
    let cost = cycles.powf(share) * (counts(new) / counts(old)).powf(1.0 - share);
    let first = match objective {
        Objective::Balanced => 0,
        Objective::Memory => new.memory as i64,
        Objective::Occupancy => -(new.waves as i64),
        Objective::Size => new.bytes as i64,
        Objective::Latency => new.cycles as i64,
    };
    let doublings = ratio(new.waves, old.waves).log2();
    (first, cost * (1.0 - weights.occupancy.min(0.99)).powf(doublings))
}
