//! What code costs on a processor: occupancy steps, estimated cycles, and weights from `cost/`.

use crate::machine::{Function, Instr, Timing};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum CostError {
    #[error("unknown processor {0}")]
    UnknownCpu(String),
}

/// The known processors: the embedded files of `cost/`, and what a user's file changes.
#[derive(Clone, Debug, Default)]
pub struct Costs;

impl Costs {
    pub fn with_file(_path: &Path) -> Result<Costs, CostError> {
        todo!()
    }

    pub fn target(&self, _cpu: &str) -> Result<Target, CostError> {
        todo!()
    }
}

/// One processor's facts and weights.
#[derive(Clone, Debug)]
pub struct Target {
    pub weights: Weights,
}

impl Target {
    pub fn timing(&self, _instr: &Instr) -> Timing {
        todo!()
    }
}

/// What each thing costs, in cycles of one execution of its block.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct Weights {
    /// An estimated cycle.
    pub latency: f64,
    /// An instruction, beside its cycles.
    pub instruction: f64,
    /// A byte of code.
    pub size: f64,
    /// A memory instruction, beside its weight as an instruction.
    pub memory: f64,
    /// A write of M0, likewise.
    pub m0: f64,
    /// A dword spilled to scratch or reloaded, likewise.
    pub scratch: f64,
    /// The share of a function's cost that twice the waves are worth.
    pub occupancy: f64,
}

/// Registers in use: the highest number in each file plus one. `sgprs` leaves out VCC and other extras.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Usage {
    pub sgprs: u16,
    pub vgprs: u16,
    pub agprs: u16,
    pub vcc: bool,
}

/// The staircase from registers to waves, for one function.
#[derive(Clone, Debug)]
pub struct Occupancy;

impl Occupancy {
    pub fn new(_target: &Target, _function: &Function) -> Occupancy {
        todo!()
    }

    /// The most waves that the processor, LDS and the function's attributes allow.
    pub fn max_waves(&self) -> u32 {
        todo!()
    }

    pub fn waves(&self, _usage: Usage) -> u32 {
        todo!()
    }

    /// The most SGPRs that allow `waves`, with VCC in use.
    pub fn sgpr_limit(&self, _waves: u32) -> u16 {
        todo!()
    }

    /// The most VGPRs that allow `waves` beside `agprs`.
    pub fn vgpr_limit(&self, _waves: u32, _agprs: u16) -> u16 {
        todo!()
    }
}

impl Usage {
    pub fn of(_function: &Function) -> Usage {
        todo!()
    }
}

/// Counts of one function. `cycles` is an estimate for one wave, weighted by loop depth.
#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Metrics {
    pub instrs: u64,
    pub bytes: u64,
    pub memory: u64,
    pub spills: u64,
    pub scratch: u64,
    pub exec: u64,
    pub m0: u64,
    pub copies: u64,
    pub vgprs: u64,
    pub sgprs: u64,
    pub waves: u64,
    pub cycles: u64,
}

/// Measures final code, or estimates code that LLVM's later passes have not seen yet.
pub fn measure(_function: &Function, _target: &Target) -> Metrics {
    todo!()
}
