//! Machine instructions and their operands.

use super::{BlockId, Encoding, Opcode, Reg, SlotId, Unit, UnitSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

/// The position of an instruction in the function that LLVM described.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct InstrId(pub u32);

/// A machine instruction, with LLVM's operands in LLVM's order. A bundle is one `BUNDLE`.
#[derive(Clone, PartialEq, Debug, Deserialize)]
pub struct Instr {
    pub opcode: Opcode,
    pub operands: Vec<Operand>,
    /// LLVM's memory operands. An instruction that accesses memory without any may touch anything.
    pub accesses: SmallVec<[Access; 1]>,
    /// LLVM's `MachineInstr::MIFlag` bits.
    pub flags: u32,
    /// Where the bridge takes debug locations and opaque operands from. Checks must not trust it.
    pub origin: Option<InstrId>,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Deserialize)]
pub enum Operand {
    #[serde(rename = "r")]
    Reg(RegOperand),
    #[serde(rename = "i")]
    Imm(i64),
    #[serde(rename = "b")]
    Block(BlockId),
    /// A frame index.
    #[serde(rename = "f")]
    Slot(SlotId),
    /// The registers that a call may destroy.
    #[serde(rename = "c")]
    Clobbers(Arc<UnitSet>),
    /// Any other operand, as LLVM prints it: a global, assembly text, `$noreg`.
    #[serde(rename = "s")]
    Symbol(Arc<String>),
}

impl Operand {
    pub fn read(reg: Reg) -> Operand {
        Operand::Reg(RegOperand::read(reg))
    }

    pub fn write(reg: Reg) -> Operand {
        Operand::Reg(RegOperand::write(reg))
    }

    pub fn reg(&self) -> Option<&RegOperand> {
        match self {
            Operand::Reg(reg) => Some(reg),
            _ => None,
        }
    }

    pub fn imm(&self) -> Option<i64> {
        match self {
            Operand::Imm(value) => Some(*value),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Deserialize)]
#[serde(from = "WireReg")]
pub struct RegOperand {
    pub reg: Reg,
    pub def: bool,
    pub implicit: bool,
    /// A use whose value does not matter.
    pub undef: bool,
    /// A definition that may not overlap the instruction's uses.
    pub early_clobber: bool,
    pub dead: bool,
    pub kill: bool,
    /// On a use: the position of the definition that must be the same register.
    pub tied_to: Option<u8>,
}

impl RegOperand {
    pub fn read(reg: Reg) -> RegOperand {
        (reg, 0, None).into()
    }

    pub fn write(reg: Reg) -> RegOperand {
        RegOperand { def: true, ..RegOperand::read(reg) }
    }

    pub fn implicit(self) -> RegOperand {
        RegOperand { implicit: true, ..self }
    }
}

/// The register, the bits of `RegBits` in `describe.h`, and the tie.
type WireReg = (Reg, u8, Option<u8>);

impl From<WireReg> for RegOperand {
    fn from((reg, bits, tied_to): WireReg) -> RegOperand {
        let [def, implicit, undef, early_clobber, dead, kill] = std::array::from_fn(|bit| bits >> bit & 1 != 0);
        RegOperand { reg, def, implicit, undef, early_clobber, dead, kill, tied_to }
    }
}

impl RegOperand {
    /// The flags as the bridge reads them.
    pub fn bits(&self) -> u8 {
        let flags = [self.def, self.implicit, self.undef, self.early_clobber, self.dead, self.kill];
        flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag))
    }
}

/// The number of a memory operand in the function that LLVM described.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct AccessId(pub u32);

/// An AMDGPU address space.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub struct AddressSpace(pub u32);

impl AddressSpace {
    pub const FLAT: AddressSpace = AddressSpace(0);
    pub const GLOBAL: AddressSpace = AddressSpace(1);
    pub const GDS: AddressSpace = AddressSpace(2);
    pub const LDS: AddressSpace = AddressSpace(3);
    pub const CONSTANT: AddressSpace = AddressSpace(4);
    pub const PRIVATE: AddressSpace = AddressSpace(5);
    pub const CONSTANT_32BIT: AddressSpace = AddressSpace(6);
}

/// What LLVM knows about one memory access: a `MachineMemOperand`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Deserialize)]
pub struct Access {
    /// None for a new spill or reload.
    pub id: Option<AccessId>,
    pub space: AddressSpace,
    pub bytes: Option<u64>,
    pub align: u64,
    /// The constants below.
    pub flags: u16,
    pub atomic: bool,
}

impl Access {
    pub const LOAD: u16 = 1;
    pub const STORE: u16 = 2;
    pub const VOLATILE: u16 = 4;
    pub const NON_TEMPORAL: u16 = 8;
    /// Cannot fault, wherever it is executed.
    pub const DEREFERENCEABLE: u16 = 16;
    /// The memory does not change while the function runs.
    pub const INVARIANT: u16 = 32;
    /// No store reaches this memory between the kernel's start and this load.
    pub const NO_CLOBBER: u16 = 64;
    pub const LAST_USE: u16 = 128;

    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Whether the memory cannot change while the function runs.
    pub fn is_constant(&self) -> bool {
        let read_only = matches!(self.space, AddressSpace::CONSTANT | AddressSpace::CONSTANT_32BIT);
        !self.is_ordered() && !self.has(Access::STORE) && (self.has(Access::INVARIANT) || read_only)
    }

    pub fn is_ordered(&self) -> bool {
        self.atomic || self.has(Access::VOLATILE)
    }
}

impl Instr {
    /// An instruction with these explicit operands, and the ties, early clobbers and implicit
    /// operands that its opcode declares.
    pub fn new(opcode: Opcode, explicit: impl IntoIterator<Item = Operand>, wave64: bool) -> Instr {
        let info = opcode.info();
        let mut operands: Vec<Operand> = explicit.into_iter().collect();
        for (operand, declared) in operands.iter_mut().zip(&info.operands) {
            if let Operand::Reg(reg) = operand {
                reg.tied_to = declared.tied_to;
                reg.early_clobber = declared.early_clobber;
            }
        }
        let narrow = |&reg: &Reg| if reg == Reg::VCC && !wave64 { Reg::VCC_LO } else { reg };
        let defs = info.implicit_defs.iter().map(narrow).map(RegOperand::write);
        let uses = info.implicit_uses.iter().map(narrow).map(RegOperand::read);
        operands.extend(defs.chain(uses).map(|reg| Operand::Reg(reg.implicit())));
        Instr { opcode, operands, accesses: SmallVec::new(), flags: 0, origin: None }
    }

    pub fn name(&self) -> &'static str {
        self.opcode.name()
    }

    pub fn regs(&self) -> impl Iterator<Item = &RegOperand> {
        self.operands.iter().filter_map(Operand::reg)
    }

    pub fn defs(&self) -> impl Iterator<Item = &RegOperand> {
        self.regs().filter(|reg| reg.def)
    }

    /// The registers whose values matter.
    pub fn uses(&self) -> impl Iterator<Item = &RegOperand> {
        self.regs().filter(|reg| !reg.def && !reg.undef)
    }

    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut RegOperand> {
        self.operands.iter_mut().filter_map(|operand| match operand {
            Operand::Reg(reg) => Some(reg),
            _ => None,
        })
    }

    /// The register at this position, if that operand is one.
    pub fn reg(&self, position: usize) -> Option<Reg> {
        Some(self.operands.get(position)?.reg()?.reg)
    }

    /// Each dword that is read. Writing half a register reads the other half.
    pub fn read_units(&self) -> impl Iterator<Item = Unit> {
        let is_read = |operand: &&RegOperand| if operand.def { operand.reg.half.is_some() } else { !operand.undef };
        self.regs().filter(is_read).flat_map(|read| read.reg.units())
    }

    pub fn written_units(&self) -> impl Iterator<Item = Unit> {
        self.defs().flat_map(|def| def.reg.units())
    }

    pub fn reads(&self, unit: Unit) -> bool {
        self.uses().any(|read| read.reg.contains(unit))
    }

    /// Whether part of the old value of a definition lives on, in other lanes or in the other half.
    pub fn keeps_part_of(&self, def: &RegOperand) -> bool {
        def.reg.half.is_some()
            || def.reg.first.is_vector() && self.uses().any(|read| read.implicit && read.reg.overlaps(def.reg))
    }

    pub fn writes(&self, unit: Unit) -> bool {
        self.defs().any(|def| def.reg.contains(unit))
    }

    pub fn clobbers(&self) -> Option<&UnitSet> {
        self.operands.iter().find_map(|operand| match operand {
            Operand::Clobbers(units) => Some(&**units),
            _ => None,
        })
    }

    /// Turns the registers live after the instruction into those live before it.
    pub fn step_back(&self, live: &mut UnitSet) {
        self.written_units().for_each(|unit| live.remove(unit));
        *live = self.clobbers().map_or(*live, |clobbered| live.without(clobbered));
        live.extend(self.read_units());
    }

    pub fn is_debug(&self) -> bool {
        self.opcode.info().meta && self.name().starts_with("DBG_")
    }

    /// Inline assembly and bundles: their operands are all that we know of them.
    pub fn is_opaque(&self) -> bool {
        matches!(self.name(), "INLINEASM" | "INLINEASM_BR" | "BUNDLE")
    }
}

impl Opcode {
    /// Whether a lane's result may depend on other lanes of a vector operand, or the instruction
    /// reads or writes lanes that exec switches off.
    pub fn crosses_lanes(self) -> bool {
        static KNOWN: [OnceLock<bool>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        *KNOWN[self.index()].get_or_init(|| self.is_cross_lane_by_name())
    }

    /// Whether it may read a lane that exec switches off. Matrix instructions need all lanes active.
    pub fn reads_inactive_lanes(self) -> bool {
        let is_matrix = [Encoding::Mfma, Encoding::Wmma, Encoding::Swmmac].iter().any(|&kind| self.is(kind));
        self.crosses_lanes() && !is_matrix && self != crate::opcode!("V_READFIRSTLANE_B32")
    }

    fn is_cross_lane_by_name(self) -> bool {
        use Encoding::*;
        const BY_NAME: [&str; 9] = [
            "V_READLANE",
            "V_READFIRSTLANE",
            "V_WRITELANE",
            "V_PERMLANE",
            "V_SET_INACTIVE",
            "DS_SWIZZLE",
            "DS_PERMUTE",
            "DS_BPERMUTE",
            "WWM_COPY",
        ];
        let name = self.name();
        (self.is(Mfma) && !name.starts_with("V_ACCVGPR"))
            || [Dpp, Wmma, Swmmac, NeedsWholeQuads, Vinterp, LdsDirect].iter().any(|&encoding| self.is(encoding))
            || BY_NAME.iter().any(|prefix| name.starts_with(prefix))
            || name.contains("_DPP")
            || name.starts_with("SI_SPILL_WWM")
            || name.ends_with("_S32_TO_VGPR")
            || name.ends_with("_S32_FROM_VGPR")
    }
}
