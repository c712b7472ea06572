//! One processor's facts and weights.

use super::pseudo::{Expansion, expand};
use crate::machine::{Instr, Opcode, Timing};
use serde::{Deserialize, Serialize};

/// One processor's facts and weights. docs/cost.md describes each field.
#[derive(Clone, PartialEq, Debug)]
pub struct Target {
    pub weights: Weights,
    /// A position in [`crate::machine::TIMING_MODELS`].
    pub(super) timing_model: usize,
    pub(super) max_waves: u32,
    pub(super) simds: u32,
    pub(super) lds_bytes: u32,
    pub(super) barriers: u32,
    pub(super) wave32: Option<VgprFile>,
    pub(super) wave64: VgprFile,
    pub(super) sgprs: u16,
    pub(super) sgpr_steps: Vec<SgprStep>,
    pub(super) agprs: bool,
    pub(super) copy_dwords: u8,
    pub(crate) spill_dwords: u8,
    pub(crate) scalar_spills: bool,
}

/// The VGPRs of a SIMD, and the multiple in which a wave gets them.
#[derive(Clone, Copy, PartialEq, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VgprFile {
    pub vgprs: std::num::NonZeroU16,
    pub granule: std::num::NonZeroU8,
}

/// Up to `sgprs` registers, extras included, allow `waves`.
#[derive(Clone, Copy, PartialEq, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SgprStep {
    pub sgprs: u16,
    pub waves: std::num::NonZeroU8,
}

impl Target {
    /// A pseudo-instruction is timed as the instructions that it becomes, issued back to back.
    /// One that emits no code takes no time.
    pub fn timing(&self, instr: &Instr) -> Timing {
        let Expansion { opcode, count } = expand(instr, self);
        let one = self.opcode_timing(opcode);
        let Some(before_last) = count.checked_sub(1).map(|others| others * one.issue) else {
            return Timing { latency: 0, issue: 0, busy: 0, results: [0; 2], in_order: false };
        };
        Timing {
            latency: before_last + one.latency,
            issue: before_last + one.issue,
            busy: before_last + one.busy,
            results: one.results.map(|cycles| before_last + cycles),
            in_order: one.in_order,
        }
    }

    /// The timing of an opcode that is one hardware instruction.
    pub fn opcode_timing(&self, opcode: Opcode) -> Timing {
        opcode.info().timing[self.timing_model]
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
