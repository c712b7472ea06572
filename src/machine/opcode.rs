//! LLVM's AMDGPU opcodes and their descriptors, from the tables that `build.rs` extracts.

use super::Reg;
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

static TEXT: &str = include_str!(concat!(env!("OUT_DIR"), "/opcodes.txt"));
const INDEX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/opcodes.index"));
static SORTED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/opcodes.sorted"));
static INFOS: [OnceLock<Box<OpcodeInfo>>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];

/// The processors whose LLVM scheduling models [`OpcodeInfo::timing`] holds, in order.
pub const TIMING_MODELS: [&str; 7] = ["gfx803", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// An LLVM opcode, such as `V_ADD_F32_e32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Opcode(u16);

/// The [`Opcode`](crate::machine::Opcode) with this name, looked up once.
#[macro_export]
macro_rules! opcode {
    ($name:literal) => {{
        static OPCODE: std::sync::LazyLock<$crate::machine::Opcode> =
            std::sync::LazyLock::new(|| $crate::machine::Opcode::named($name).expect($name));
        *OPCODE
    }};
}

impl Opcode {
    pub const COUNT: usize = INDEX.len() / 16;

    pub fn named(name: &str) -> Option<Opcode> {
        let (sorted, _) = SORTED.as_chunks::<4>();
        let opcode = |bytes: &[u8; 4]| Opcode(u32::from_le_bytes(*bytes) as u16);
        let found = sorted.binary_search_by(|bytes| opcode(bytes).name().cmp(name)).ok()?;
        Some(opcode(&sorted[found]))
    }

    /// Below [`Opcode::COUNT`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn name(self) -> &'static str {
        self.field(0)
    }

    pub fn info(self) -> &'static OpcodeInfo {
        INFOS[usize::from(self.0)].get_or_init(|| serde_json::from_str(self.field(1)).expect("built with the crate"))
    }

    pub fn is(self, encoding: Encoding) -> bool {
        self.info().target_flags >> encoding as u8 & 1 != 0
    }

    fn field(self, field: usize) -> &'static str {
        let bounds = &INDEX.as_chunks::<4>().0[usize::from(self.0) * 4 + field * 2..];
        &TEXT[u32::from_le_bytes(bounds[0]) as usize..u32::from_le_bytes(bounds[1]) as usize]
    }
}

impl std::fmt::Debug for Opcode {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.name())
    }
}

/// Bits of LLVM's `SIInstrFlags`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Encoding {
    Salu = 0,
    Valu = 1,
    Sop1 = 2,
    Sop2 = 3,
    Sopc = 4,
    Sopk = 5,
    Sopp = 6,
    Vop1 = 7,
    Vop2 = 8,
    Vopc = 9,
    Vop3 = 10,
    Vop3p = 12,
    Vintrp = 13,
    Sdwa = 14,
    Dpp = 15,
    Transcendental = 16,
    Mubuf = 17,
    Mtbuf = 18,
    Smem = 19,
    Mimg = 20,
    Vimage = 21,
    Vsample = 22,
    Export = 23,
    Flat = 24,
    Ds = 25,
    Spill = 26,
    LdsDirect = 28,
    Vinterp = 29,
    VmCount = 32,
    ExpCount = 33,
    LgkmCount = 34,
    NeedsWholeQuads = 35,
    Global = 51,
    Mfma = 54,
    Dot = 55,
    Scratch = 56,
    AtomicNoReturn = 57,
    AtomicReturn = 58,
    Wmma = 59,
    Gws = 62,
    Swmmac = 63,
}

/// LLVM's `MCInstrDesc`.
#[derive(Deserialize, Debug)]
pub struct OpcodeInfo {
    /// How many of the explicit operands are definitions; they come first.
    pub defs: u8,
    pub operands: Vec<OperandInfo>,
    /// Wave32 code has `vcc_lo` where these lists have `vcc`.
    pub implicit_defs: Vec<Reg>,
    pub implicit_uses: Vec<Reg>,
    pub target_flags: u64,
    /// In bytes, without a literal.
    pub size: u8,
    pub timing: [Timing; TIMING_MODELS.len()],
    pub may_load: bool,
    pub may_store: bool,
    pub side_effects: bool,
    pub convergent: bool,
    pub commutable: bool,
    pub call: bool,
    pub returns: bool,
    pub branch: bool,
    pub terminator: bool,
    /// Emits no code.
    pub meta: bool,
}

/// Cycles in one of LLVM's scheduling models.
#[derive(Deserialize, Clone, Copy, Debug)]
pub struct Timing {
    pub latency: u16,
    /// Until the next instruction can issue.
    pub issue: u16,
    /// Until its unit takes another instruction.
    pub busy: u16,
    /// Until its first and its second definition can be read. Any others take `latency`.
    pub results: [u16; 2],
    /// Whether the model keeps its results from arriving before those of earlier such instructions.
    pub in_order: bool,
}

/// One explicit operand of an opcode.
#[derive(Deserialize, Clone, Copy, Debug)]
pub struct OperandInfo {
    /// LLVM's `AMDGPU::OperandType`, counted from `OPERAND_REG_IMM_INT32`.
    pub operand_type: Option<u8>,
    /// None for an immediate field.
    pub class: Option<RegClass>,
    pub tied_to: Option<u8>,
    pub early_clobber: bool,
}

impl OperandInfo {
    /// Whether this is a source that takes a register or an inline constant.
    pub fn takes_constant(&self) -> bool {
        matches!(self.operand_type, Some(0..24 | 28..31))
    }

    /// Whether this is a source that also takes a literal, where the encoding has room for one.
    pub fn takes_literal(&self) -> bool {
        matches!(self.operand_type, Some(0..14))
    }

    /// Whether this holds the `neg`, `abs` and `op_sel` bits of the source after it.
    pub fn is_modifiers(&self) -> bool {
        self.operand_type == Some(32)
    }
}

/// What an operand accepts on gfx90a in wave64. Other processors differ in AGPRs and mask width.
#[derive(Deserialize, Clone, Copy, Debug)]
pub struct RegClass {
    pub sgpr: bool,
    pub vgpr: bool,
    pub agpr: bool,
    pub vcc: bool,
    pub exec: bool,
    pub m0: bool,
    /// Reaches only v0 to v127.
    pub low_vgprs_only: bool,
    pub bits: u16,
}
