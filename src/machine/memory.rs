//! The loads and stores that move whole dwords between registers and a base plus an offset.

use super::{Context, Instr, Opcode, Operand, SlotId, Unit};
use crate::opcode;
use smallvec::SmallVec;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Family {
    Scalar,
    ScalarBuffer,
    Lds,
    Global,
    Flat,
    Scratch,
    Buffer,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct MemoryForm {
    pub family: Family,
    pub store: bool,
    /// Of one element: an LDS pair moves two.
    pub dwords: u8,
    /// For an LDS pair, the bytes in one step of its two offsets.
    pub pair_stride: Option<i64>,
    /// The end of the opcode's name, which tells how it forms its address.
    pub mode: &'static str,
}

const STEMS: [(&str, Family, bool); 12] = [
    ("S_LOAD_DWORD", Family::Scalar, false),
    ("S_BUFFER_LOAD_DWORD", Family::ScalarBuffer, false),
    ("DS_READ", Family::Lds, false),
    ("DS_WRITE", Family::Lds, true),
    ("GLOBAL_LOAD_DWORD", Family::Global, false),
    ("GLOBAL_STORE_DWORD", Family::Global, true),
    ("FLAT_LOAD_DWORD", Family::Flat, false),
    ("FLAT_STORE_DWORD", Family::Flat, true),
    ("SCRATCH_LOAD_DWORD", Family::Scratch, false),
    ("SCRATCH_STORE_DWORD", Family::Scratch, true),
    ("BUFFER_LOAD_DWORD", Family::Buffer, false),
    ("BUFFER_STORE_DWORD", Family::Buffer, true),
];

impl Opcode {
    pub fn memory_form(self) -> Option<&'static MemoryForm> {
        static FORMS: [OnceLock<Option<Box<MemoryForm>>>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        FORMS[self.index()].get_or_init(|| MemoryForm::parse(self.name()).map(Box::new)).as_deref()
    }

    /// For an opcode with a memory form, the load of one dword that forms its address in the same way.
    pub fn dword_load(self) -> Opcode {
        static LOADS: [OnceLock<Opcode>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        *LOADS[self.index()].get_or_init(|| {
            let single =
                self.memory_form().map(|form| MemoryForm { store: false, dwords: 1, pair_stride: None, ..*form });
            single.and_then(|form| form.opcode(false)).unwrap_or(self)
        })
    }
}

impl MemoryForm {
    fn parse(name: &'static str) -> Option<MemoryForm> {
        let &(stem, family, store) = STEMS.iter().find(|stem| name.starts_with(stem.0))?;
        let mut rest = name[stem.len()..].trim_end_matches("_ec");
        let mut pair_elements = None;
        if family == Family::Lds {
            let (pairing, size) = rest.split_once("_B")?;
            pair_elements = [("", None), ("2", Some(1)), ("2ST64", Some(64))].iter().find(|it| it.0 == pairing)?.1;
            rest = size;
        }
        let (size, mode) = rest.split_at(rest.find('_').unwrap_or(rest.len()));
        let dwords = match (family, size) {
            (Family::Lds, "32" | "64" | "96" | "128") => size.parse::<u8>().ok()? / 32,
            (Family::Lds, _) => return None,
            (_, "") => 1,
            _ => size.strip_prefix('X')?.parse().ok()?,
        };
        let known: &[&str] = match family {
            Family::Scalar | Family::ScalarBuffer => &["_IMM", "_SGPR_IMM"],
            Family::Lds => &["", "_gfx9"],
            Family::Global => &["", "_SADDR"],
            Family::Flat => &[""],
            Family::Scratch => &["", "_SADDR", "_SVS", "_ST"],
            Family::Buffer => &["_OFFSET", "_OFFEN", "_IDXEN", "_BOTHEN"],
        };
        let pair_stride = pair_elements.map(|elements| elements * 4 * i64::from(dwords));
        let is_known = known.contains(&mode.trim_start_matches("_VBUFFER").trim_end_matches("_exact"));
        is_known.then_some(MemoryForm { family, store, dwords, pair_stride, mode })
    }

    /// The opcode of this form. `early_clobber` asks for the scalar load that XNACK can replay.
    pub fn opcode(&self, early_clobber: bool) -> Option<Opcode> {
        let stem = STEMS.iter().find(|stem| (stem.1, stem.2) == (self.family, self.store))?.0;
        let size = match (self.family, self.pair_stride, self.dwords) {
            (Family::Lds, None, dwords) => format!("_B{}", 32 * u32::from(dwords)),
            (Family::Lds, Some(..=8), dwords) => format!("2_B{}", 32 * u32::from(dwords)),
            (Family::Lds, Some(_), dwords) => format!("2ST64_B{}", 32 * u32::from(dwords)),
            (_, _, 1) => String::new(),
            (_, _, dwords) => format!("X{dwords}"),
        };
        Opcode::named(&format!(
            "{stem}{size}{}{}",
            self.mode,
            if early_clobber && self.dwords > 1 { "_ec" } else { "" }
        ))
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.family, Family::Scalar | Family::ScalarBuffer)
    }

    /// The positions of the registers that are loaded or stored.
    pub fn data(&self) -> RangeInclusive<usize> {
        match self.family {
            Family::Lds | Family::Global | Family::Flat if self.store => {
                1..=1 + usize::from(self.pair_stride.is_some())
            }
            _ => 0..=0,
        }
    }

    /// The positions of the operands that make up the address. The base comes first.
    pub fn address(&self, instr: &Instr) -> SmallVec<[usize; 3]> {
        let mut positions: SmallVec<[usize; 3]> =
            (0..self.offset_position(instr)).filter(|position| !self.data().contains(position)).collect();
        if self.family == Family::Global && self.store {
            positions.reverse();
        }
        positions
    }

    pub fn offset_position(&self, instr: &Instr) -> usize {
        instr.opcode.info().operands.iter().take_while(|declared| declared.is_value()).count()
    }

    /// The cache policy and the other fields after the offsets.
    pub fn policy<'a>(&self, instr: &'a Instr) -> &'a [Operand] {
        let first = self.offset_position(instr) + 1 + usize::from(self.pair_stride.is_some());
        &instr.operands[first..instr.opcode.info().operands.len()]
    }

    /// The offset in bytes of each dword, in the order of the data registers.
    pub fn offsets(&self, instr: &Instr) -> Option<SmallVec<[i64; 4]>> {
        let at = self.offset_position(instr);
        let mut offsets = SmallVec::new();
        for field in &instr.operands[at..=at + usize::from(self.pair_stride.is_some())] {
            let start = field.imm()? * self.pair_stride.unwrap_or(1);
            offsets.extend((0..i64::from(self.dwords)).map(|dword| start + 4 * dword));
        }
        Some(offsets)
    }

    /// The offsets that the field of a single access holds, and that no processor mishandles.
    pub fn offset_range(&self, context: &Context) -> RangeInclusive<i64> {
        let below = |bits: u32| 0..=(1 << bits) - 1;
        let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
        match (self.family, context.generation()) {
            (Family::Lds, _) => below(16),
            (Family::Scalar | Family::ScalarBuffer, _) => below(20),
            (Family::Global, 12..) => signed(24),
            (_, 12..) => below(23),
            (Family::Buffer, _) => below(12),
            (_, ..=8) => 0..=0,
            (Family::Flat, 10) if context.has("flat-segment-offset-bug") => 0..=0,
            (Family::Global, 10) => signed(12),
            (Family::Global, _) => signed(13),
            (_, 10) => below(11),
            _ => below(12),
        }
    }
}

impl Instr {
    /// What the address of the first dword of a plain load or store is a multiple of.
    pub fn known_alignment(&self) -> i64 {
        let Some(form) = self.opcode.memory_form() else { return 1 };
        // Only the hardware's own demand is sure where several accesses were joined.
        let least = if form.family == Family::Lds && form.dwords == 2 && form.pair_stride.is_some() { 8 } else { 4 };
        match &self.accesses[..] {
            [only] if form.pair_stride.is_none() => only.align.min(1 << 16) as i64,
            all => all.iter().map(|access| access.align as i64).fold(least, i64::min),
        }
    }

    /// For a spill or reload of an SGPR, the VGPR and the lane.
    pub fn spill_lane(&self) -> Option<(Unit, i64)> {
        let carrier = [opcode!("SI_SPILL_S32_TO_VGPR"), opcode!("SI_RESTORE_S32_FROM_VGPR")]
            .iter()
            .position(|&it| it == self.opcode)?;
        Some((self.reg(carrier)?.first, self.operands[2].imm()?))
    }

    /// For a spill or reload of one SGPR in memory, the slot.
    pub fn scalar_cell(&self) -> Option<SlotId> {
        let Some(&Operand::Slot(slot)) = self.operands.get(1) else { return None };
        [opcode!("SI_SPILL_S32_SAVE"), opcode!("SI_SPILL_S32_RESTORE")].contains(&self.opcode).then_some(slot)
    }

    /// For a spill or reload of ordinary vector registers, the slot and the first dword in it.
    pub fn spill_cell(&self) -> Option<(SlotId, usize)> {
        let (Some(Operand::Slot(slot)), Some(Operand::Imm(offset))) = (self.operands.get(1), self.operands.get(3))
        else {
            return None;
        };
        let is_plain = ["SI_SPILL_V", "SI_SPILL_A"].iter().any(|stem| self.name().starts_with(stem));
        (is_plain && self.reg(0)?.half.is_none() && offset % 4 == 0)
            .then_some((*slot, usize::try_from(offset / 4).ok()?))
    }
}
