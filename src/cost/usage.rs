//! How many registers a function uses.

use crate::machine::{Bank, Context, Function, Unit, UnitSet};

/// Registers in use: the highest number in each file plus one. `sgprs` leaves out VCC and other extras.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Usage {
    pub sgprs: u16,
    pub vgprs: u16,
    pub agprs: u16,
    pub vcc: bool,
}

impl Usage {
    /// The function's own registers, and those that the hardware fills when it starts a shader.
    /// Before frame lowering, reserved registers count where LLVM will move them.
    pub fn of(function: &Function) -> Usage {
        let context = &function.context;
        let operands = function.instrs().filter(|instr| !instr.is_debug()).flat_map(|instr| instr.regs());
        let mut used: UnitSet = operands.flat_map(|operand| operand.reg.units()).collect();
        if context.code_bytes.is_none() {
            move_whole_wave_vgprs(&mut used, context);
            if context.is_entry() {
                move_frame_registers(&mut used, function);
            }
        }
        let dispatched = |key| context.info(key).and_then(|count| count.parse().ok()).unwrap_or(0);
        let mut usage = Usage {
            sgprs: dispatched("numWaveDispatchSGPRs"),
            vgprs: dispatched("numWaveDispatchVGPRs"),
            ..Usage::default()
        };
        for unit in used.iter() {
            let count = match unit.bank() {
                Bank::Sgpr if unit >= Unit::VCC_LO => {
                    usage.vcc = true;
                    continue;
                }
                Bank::Sgpr => &mut usage.sgprs,
                Bank::Vgpr => &mut usage.vgprs,
                Bank::Agpr => &mut usage.agprs,
                Bank::Special => continue,
            };
            *count = (*count).max(unit.number() + 1);
        }
        usage
    }
}

/// Frame lowering moves each whole-wave VGPR down to the lowest unused one.
fn move_whole_wave_vgprs(used: &mut UnitSet, context: &Context) {
    let whole_wave = used.intersection(&context.reserved);
    for high in (0..256).rev().map(Unit::vgpr).filter(|&unit| whole_wave.contains(unit)) {
        let taken = used.union(&context.reserved);
        if let Some(low) = (0..high.number()).map(Unit::vgpr).find(|&unit| !taken.contains(unit)) {
            used.remove(high);
            used.insert(low);
        }
    }
}

/// A kernel without calls needs no stack pointer, and its scratch descriptor moves to the lowest
/// unused quad above the inputs.
fn move_frame_registers(used: &mut UnitSet, function: &Function) {
    let context = &function.context;
    if let Some(pointer) = context.first_sgpr("stackPtrOffsetReg")
        && !function.instrs().any(|instr| instr.opcode.info().call)
    {
        used.remove(Unit::sgpr(pointer));
    }
    let Some(descriptor) = context.scratch_descriptor() else { return };
    let quad = |first: u16| (first..first + 4).map(Unit::sgpr);
    if function.slots.is_empty() && !quad(descriptor).any(|unit| used.contains(unit)) {
        return;
    }
    let inputs = function.blocks[0].live_in.iter().filter(|&unit| unit < Unit::VCC_LO).last();
    let lowest = inputs.map_or(0, |last| (last.number() + 1).next_multiple_of(4));
    let taken = used.union(&context.reserved);
    let free = (lowest..descriptor).step_by(4).find(|&first| !quad(first).any(|unit| taken.contains(unit)));
    quad(descriptor).for_each(|unit| used.remove(unit));
    used.extend(quad(free.unwrap_or(descriptor)));
}
