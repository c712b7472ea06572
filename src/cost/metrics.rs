//! The counts by which two versions of a function are compared.

use super::class::Class;
use super::pseudo::{bytes, expand};
use super::{Occupancy, Target, Usage, cycles};
use crate::machine::{Encoding, Function, Instr, Reg};
use crate::opcode;
use serde::{Deserialize, Serialize};

/// Counts of one function. An instruction falls under at most one of `spills`, `memory`, `m0`,
/// `exec` and `copies`: the first that fits.
#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Metrics {
    pub instrs: u64,
    pub bytes: u64,
    /// Loads and stores, without atomics and images.
    pub memory: u64,
    /// Dwords spilled or reloaded, in scratch or in lanes.
    pub spills: u64,
    /// Bytes for each lane.
    pub scratch: u64,
    /// Instructions that name exec, or write it as a side effect.
    pub exec: u64,
    /// Writes of M0.
    pub m0: u64,
    /// Moves of registers and constants.
    pub copies: u64,
    /// With AGPRs.
    pub vgprs: u64,
    /// With VCC and the other extras.
    pub sgprs: u64,
    pub waves: u64,
    /// An estimate for one wave, weighted by loop depth, under the rules of LLVM's simulator.
    pub cycles: u64,
    /// The same estimate with waits and the order of results as the ISA manuals give them.
    pub isa_cycles: u64,
}

/// Measures final code, or estimates code that LLVM's later passes have not seen yet.
pub fn measure(function: &Function, target: &Target) -> Metrics {
    let (usage, occupancy) = (Usage::of(function), Occupancy::new(target, function));
    let cycles = cycles::estimate(function, target);
    let mut metrics = Metrics {
        instrs: cycles.predicted_waits,
        bytes: 4 * cycles.predicted_waits,
        scratch: scratch_bytes(function),
        vgprs: occupancy.total_vgprs(usage).into(),
        sgprs: occupancy.total_sgprs(usage).into(),
        waves: occupancy.waves(usage).into(),
        cycles: cycles.llvm,
        isa_cycles: cycles.isa,
        ..Metrics::default()
    };
    let is_final = function.context.code_bytes.is_some();
    function.instrs().for_each(|instr| metrics.count(instr, target, is_final));
    Metrics { bytes: function.context.code_bytes.unwrap_or(metrics.bytes), ..metrics }
}

/// The loads and stores among some instructions, as [`Metrics::memory`] counts them.
pub fn memory_instrs(instrs: &[Instr]) -> u64 {
    instrs.iter().filter(|instr| Class::of(instr.opcode) == Class::Memory).count() as u64
}

fn scratch_bytes(function: &Function) -> u64 {
    if function.context.code_bytes.is_some() {
        return function.context.stack_size;
    }
    let own = function.slots.iter().filter(|slot| slot.id.0 >= 0);
    let bytes: u64 = own.map(|slot| slot.bytes.unsigned_abs().next_multiple_of(4)).sum();
    // LLVM adds a dword for emergencies to any frame.
    if bytes == 0 { 0 } else { bytes + 4 }
}

impl Metrics {
    fn count(&mut self, instr: &Instr, target: &Target, is_final: bool) {
        let expansion = expand(instr, target);
        let count = u64::from(expansion.count);
        self.instrs += count;
        if !is_final {
            self.bytes += bytes(instr, expansion);
        }
        let explicit = || instr.regs().filter(|operand| !operand.implicit).map(|operand| operand.reg);
        let first = instr.operands.first().and_then(|operand| operand.reg()).filter(|operand| !operand.implicit);
        let is_scalar = || expansion.opcode.is(Encoding::Salu) || instr.opcode == opcode!("V_READFIRSTLANE_B32");
        match Class::of(instr.opcode) {
            // In final code only spills keep their accesses.
            _ if is_final && !instr.accesses.is_empty() => {
                self.spills += instr.accesses.iter().filter_map(|access| access.bytes).sum::<u64>().div_ceil(4);
            }
            Class::Spill | Class::Reload => self.spills += first.map_or(0, |data| data.reg.width.into()),
            Class::ReadLane | Class::WriteLane => self.spills += 1,
            Class::Memory => self.memory += 1,
            Class::Opaque => {}
            _ if first.is_some_and(|first| first.reg == Reg::M0) && is_scalar() => self.m0 += count,
            Class::Exec => self.exec += 1,
            _ if explicit().any(|reg| reg.first.is_exec()) => self.exec += count,
            Class::Copy | Class::WideMove | Class::Move => self.copies += count,
            _ => {}
        }
    }
}
