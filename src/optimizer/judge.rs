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
    // The counts are static and the cycles are weighted by loops, so bring them to one scale.
    let cycles =
        (new.cycles as f64 / old.cycles.max(1) as f64 + new.isa_cycles as f64 / old.isa_cycles.max(1) as f64) / 2.0;
    let counts = [
        (weights.instruction, new.instrs),
        (weights.size, new.bytes),
        (weights.memory, new.memory),
        (weights.m0, new.m0),
        (weights.scratch, new.spills),
    ];
    let cost = weights.latency * cycles * 2.0 * old.instrs as f64
        + counts.iter().map(|&(weight, count)| weight * count as f64).sum::<f64>();
    let first = match objective {
        Objective::Balanced => 0,
        Objective::Memory => new.memory as i64,
        Objective::Occupancy => -(new.waves as i64),
        Objective::Size => new.bytes as i64,
        Objective::Latency => new.cycles as i64,
    };
    let doublings = (new.waves.max(1) as f64 / old.waves.max(1) as f64).log2();
    (first, cost * (1.0 - weights.occupancy.min(0.99)).powf(doublings))
}
