//! What the cost model knows of an opcode by its name, worked out once.

use crate::machine::{Encoding, Opcode};
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Class {
    /// Emits no code.
    Meta,
    Copy,
    /// A 64-bit move that may become two.
    WideMove,
    Spill,
    Reload,
    /// `v_writelane`, and the spill of an SGPR that becomes one.
    WriteLane,
    ReadLane,
    /// Three scalar instructions that find a global's address.
    Address,
    /// Inline assembly or a bundle.
    Opaque,
    /// A plain load or store.
    Memory,
    /// Writes exec as a side effect.
    Exec,
    Move,
    Wait,
    /// A branch, call or return.
    Jump,
    Other,
}

impl Class {
    pub fn of(opcode: Opcode) -> Class {
        static CLASSES: [OnceLock<Class>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        *CLASSES[opcode.index()].get_or_init(|| classify(opcode))
    }
}

fn classify(opcode: Opcode) -> Class {
    let (name, info) = (opcode.name(), opcode.info());
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let family = ["S_BUFFER_", "S_", "DS_", "GLOBAL_", "FLAT_", "BUFFER_", "TBUFFER_", "SCRATCH_"];
    let verb = family.iter().find_map(|family| name.strip_prefix(family)).unwrap_or_default();
    let verbs: &[&str] = if opcode.is(Encoding::Smem) { &["LOAD"] } else { &["LOAD", "STORE", "READ", "WRITE"] };
    match name {
        "COPY" | "WWM_COPY" => Class::Copy,
        "V_MOV_B64_PSEUDO" | "S_MOV_B64_IMM_PSEUDO" | "AV_MOV_B64_IMM_PSEUDO" => Class::WideMove,
        "SI_SPILL_S32_TO_VGPR" | "V_WRITELANE_B32" => Class::WriteLane,
        "SI_RESTORE_S32_FROM_VGPR" | "V_READLANE_B32" => Class::ReadLane,
        "SI_PC_ADD_REL_OFFSET" => Class::Address,
        "INLINEASM" | "INLINEASM_BR" | "BUNDLE" => Class::Opaque,
        "SI_RETURN_TO_EPILOG" | "SI_MASKED_UNREACHABLE" => Class::Meta,
        _ if info.meta => Class::Meta,
        _ if name.starts_with("SI_SPILL_") && name.ends_with("_SAVE") => Class::Spill,
        _ if name.starts_with("SI_SPILL_") => Class::Reload,
        _ if info.branch || info.call || (info.returns && !name.starts_with("S_ENDPGM")) => Class::Jump,
        _ if name.starts_with("S_WAIT") => Class::Wait,
        _ if (info.may_load || info.may_store) && verbs.iter().any(|plain| verb.starts_with(plain)) => Class::Memory,
        _ if name.contains("SAVEEXEC") || name.starts_with("V_CMPX") => Class::Exec,
        _ if starts(&["V_MOV_B", "S_MOV", "V_ACCVGPR", "V_PK_MOV", "V_DUAL_MOV", "AV_MOV"])
            && !opcode.is(Encoding::Dpp) =>
        {
            Class::Move
        }
        _ => Class::Other,
    }
}
