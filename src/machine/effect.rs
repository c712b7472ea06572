//! What an instruction does beside computing its results.

use super::{Encoding, Instr, Opcode};
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Effect {
    /// Nothing: its results are a function of its operands.
    Pure,
    /// Reads the memory that its accesses describe.
    Load,
    /// Writes the memory that its accesses describe.
    Store,
    /// Keeps its place among all other effects: atomics, volatile accesses, barriers and exports.
    Ordered,
    /// Nothing at all moves past it: calls, branches, inline assembly, and whatever we do not know.
    Wall,
}

#[derive(Clone, Copy)]
struct Facts {
    effect: Effect,
    pins_registers: bool,
}

impl Instr {
    pub fn effect(&self) -> Effect {
        match facts(self.opcode).effect {
            Effect::Load | Effect::Store
                if self.accesses.is_empty() || self.accesses.iter().any(|access| access.is_ordered()) =>
            {
                Effect::Ordered
            }
            effect => effect,
        }
    }

    /// Whether the numbers of its registers matter, to a callee, to assembly text or to an index.
    pub fn pins_registers(&self) -> bool {
        facts(self.opcode).pins_registers
    }

    /// A load from memory that cannot change.
    pub fn is_constant_load(&self) -> bool {
        self.effect() == Effect::Load && self.accesses.iter().all(|access| access.is_constant())
    }
}

fn facts(opcode: Opcode) -> Facts {
    static FACTS: [OnceLock<Facts>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
    *FACTS[opcode.index()].get_or_init(|| Facts { effect: effect(opcode), pins_registers: pins_registers(opcode) })
}

fn effect(opcode: Opcode) -> Effect {
    let (name, info) = (opcode.name(), opcode.info());
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_alu = opcode.is(Encoding::Salu) || opcode.is(Encoding::Valu);
    let is_mask_logic = name.contains("_SAVEEXEC_") || name.contains("_WREXEC_");
    if matches!(name, "COPY" | "IMPLICIT_DEF" | "SI_PC_ADD_REL_OFFSET") || is_mask_logic {
        Effect::Pure
    } else if opcode.is(Encoding::Export)
        || starts(&["S_BARRIER", "ATOMIC_FENCE", "WAVE_BARRIER", "ENTER_STRICT", "EXIT_STRICT"])
    {
        Effect::Ordered
    } else if info.terminator || pins_registers(opcode) || name.contains("TIME") {
        Effect::Wall
    } else if is_memory(opcode) && (info.may_load || info.may_store) {
        let is_plain = !info.side_effects || opcode.is(Encoding::Spill);
        match (info.may_load, info.may_store) {
            // Loads that fill LDS, and the like, have no result.
            (true, false) if is_plain && info.defs > 0 => Effect::Load,
            (false, true) if is_plain => Effect::Store,
            _ => Effect::Ordered,
        }
    } else if info.side_effects || info.may_load || info.may_store || info.defs + info.implicit_defs.len() as u8 == 0 {
        Effect::Wall
    } else if is_alu && !starts(&["S_GETPC", "S_GETREG", "S_SETREG", "S_SENDMSG"]) || opcode.is(Encoding::Ds) {
        Effect::Pure
    } else {
        Effect::Wall
    }
}

fn is_memory(opcode: Opcode) -> bool {
    use Encoding::*;
    [Smem, Ds, Flat, Mubuf, Mtbuf, Mimg, Vimage, Vsample, Spill, LdsDirect].iter().any(|&kind| opcode.is(kind))
}

fn pins_registers(opcode: Opcode) -> bool {
    let (name, info) = (opcode.name(), opcode.info());
    let is_known = is_memory(opcode)
        || [Encoding::Salu, Encoding::Valu, Encoding::Export].iter().any(|&kind| opcode.is(kind))
        || matches!(name, "COPY" | "IMPLICIT_DEF");
    let is_indexed = name.contains("MOVREL") && !name.contains("_INDIRECT_");
    let is_frame_code = ["SI_CS_CHAIN", "SI_WHOLE_WAVE", "SI_BLOCK_SPILL"].iter().any(|stem| name.starts_with(stem));
    !is_known || is_indexed || is_frame_code || info.call || info.returns || name.starts_with("V_SET_INACTIVE")
}
