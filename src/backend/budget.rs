//! The registers that a function may use at a given occupancy.

use super::dag::{BANKS, PerBank};
use crate::cost::Occupancy;
use crate::machine::{Bank, Function, Instr, Unit, UnitSet};
use crate::program::Program;

#[derive(Clone, Copy)]
pub struct Budget {
    pub allowed: UnitSet,
    /// How many values each bank holds at once.
    pub capacity: PerBank<i32>,
}

impl Budget {
    /// Frame lowering may need a few more registers; `leave_spares` keeps those below the step too.
    pub fn new(
        original: &Function,
        program: &Program,
        occupancy: &Occupancy,
        waves: u32,
        agprs: u16,
        leave_spares: bool,
        adds_scratch: bool,
    ) -> Budget {
        let context = program.context();
        let mut limits = [occupancy.sgpr_limit(waves), occupancy.vgpr_limit(waves, agprs), agprs];
        if leave_spares {
            limits = [limits[0].saturating_sub(4), limits[1].saturating_sub(2), limits[2]];
        }
        // Frame lowering moves whole-wave VGPRs and the scratch descriptor down into free registers.
        let named: UnitSet = original.instrs().flat_map(Instr::regs).flat_map(|operand| operand.reg.units()).collect();
        let above = |unit: &Unit| unit.bank() == Bank::Vgpr && unit.number() >= limits[1];
        let whole_wave = named.intersection(&context.reserved).iter().filter(above).count() as u16;
        limits[1] = limits[1].saturating_sub(whole_wave);
        if context.is_entry()
            && (adds_scratch || !original.slots.is_empty())
            && context.scratch_descriptor().is_some_and(|first| first + 4 > limits[0])
        {
            limits[0] = (limits[0] / 4 * 4).saturating_sub(4);
        }

        let mut allowed: UnitSet =
            (0..3).flat_map(|bank| (0..limits[bank]).map(move |at| Unit::physical(BANKS[bank], at))).collect();
        allowed.extend(context.vcc().units());
        if !context.is_entry() {
            // Callers may count on every register that this function left alone.
            let written = original
                .instrs()
                .flat_map(|instr| instr.written_units().chain(instr.clobbers().into_iter().flat_map(UnitSet::iter)));
            allowed = allowed.intersection(&written.collect());
        }
        allowed = allowed.without(&program.pinned);
        // A function's arguments stay where they are, allowed or not.
        let usable = allowed.union(
            &original.blocks[0].live_in.without(&program.pinned).iter().filter(|_| !context.is_entry()).collect(),
        );
        let mut capacity = BANKS.map(|bank| usable.iter().filter(|unit| unit.bank() == bank).count() as i32);
        // Only a lane mask fits in VCC.
        capacity[0] -= i32::from(context.is_entry()) * i32::from(context.mask_width());
        Budget { allowed, capacity }
    }
}
