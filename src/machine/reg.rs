//! Physical registers, as runs of 32-bit units.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, de};
use std::sync::LazyLock;

/// One 32-bit register. SGPRs, VCC, M0 and exec have their gfx9 operand encodings as numbers.
///
/// Inside the optimizer, units from [`Unit::COUNT`] on are variables that have no register yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Unit(pub u32);

/// A variable keeps its bank above this bit.
const BANK_SHIFT: u32 = 28;

/// The register file that a unit belongs to. VCC counts as two SGPRs.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Bank {
    Sgpr,
    Vgpr,
    Agpr,
    /// Exec, M0, SCC, MODE and the other scalar registers with a purpose of their own.
    Special,
}

impl Unit {
    pub const COUNT: usize = 768;
    pub const VCC_LO: Unit = Unit(106);
    pub const VCC_HI: Unit = Unit(107);
    pub const M0: Unit = Unit(124);
    pub const EXEC_LO: Unit = Unit(126);
    pub const EXEC_HI: Unit = Unit(127);
    pub const SCC: Unit = Unit(128);
    pub const MODE: Unit = Unit(129);
    const NULL: Unit = Unit(144);

    pub const fn sgpr(index: u16) -> Unit {
        Unit(index as u32)
    }

    pub const fn vgpr(index: u16) -> Unit {
        Unit(256 + index as u32)
    }

    pub const fn agpr(index: u16) -> Unit {
        Unit(512 + index as u32)
    }

    pub fn physical(bank: Bank, number: u16) -> Unit {
        match bank {
            Bank::Sgpr | Bank::Special => Unit::sgpr(number),
            Bank::Vgpr => Unit::vgpr(number),
            Bank::Agpr => Unit::agpr(number),
        }
    }

    pub fn variable(bank: Bank, index: usize) -> Unit {
        Unit((bank as u32 + 1) << BANK_SHIFT | index as u32)
    }

    pub fn is_variable(self) -> bool {
        self.0 >> BANK_SHIFT != 0
    }

    pub fn bank(self) -> Bank {
        match (self.0 >> BANK_SHIFT, self.0) {
            (1, _) | (0, 0..108) => Bank::Sgpr,
            (2, _) | (0, 256..512) => Bank::Vgpr,
            (3, _) | (0, 512..) => Bank::Agpr,
            _ => Bank::Special,
        }
    }

    /// The number within its bank: 5 for `v5`.
    pub fn number(self) -> u16 {
        (self.0 % 256) as u16
    }

    /// Distinct for all registers and variables of a function.
    pub fn index(self) -> usize {
        (self.0 % (1 << BANK_SHIFT)) as usize
    }

    pub fn plus(self, offset: usize) -> Unit {
        Unit(self.0 + offset as u32)
    }

    /// Whether each lane has a value of its own here.
    pub fn is_vector(self) -> bool {
        matches!(self.bank(), Bank::Vgpr | Bank::Agpr)
    }

    pub fn is_exec(self) -> bool {
        self == Unit::EXEC_LO || self == Unit::EXEC_HI
    }

    /// The null register reads as zero and ignores writes.
    pub fn is_null(self) -> bool {
        (Unit::NULL.0..Unit::NULL.0 + 8).contains(&self.0)
    }
}

/// A 16-bit half of a VGPR. Writing one keeps the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Half {
    Low,
    High,
}

/// A register or a tuple of neighbours.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Reg {
    pub first: Unit,
    /// In dwords; 1 for a half.
    pub width: u8,
    pub half: Option<Half>,
}

impl Reg {
    pub const VCC: Reg = Reg::new(Unit::VCC_LO, 2);
    pub const VCC_LO: Reg = Reg::new(Unit::VCC_LO, 1);
    pub const EXEC: Reg = Reg::new(Unit::EXEC_LO, 2);
    pub const EXEC_LO: Reg = Reg::new(Unit::EXEC_LO, 1);
    pub const M0: Reg = Reg::new(Unit::M0, 1);
    pub const SCC: Reg = Reg::new(Unit::SCC, 1);
    pub const MODE: Reg = Reg::new(Unit::MODE, 1);
    pub const NULL: Reg = Reg::new(Unit::NULL, 1);

    pub const fn new(first: Unit, width: u8) -> Reg {
        Reg { first, width, half: None }
    }

    pub fn units(self) -> impl DoubleEndedIterator<Item = Unit> + ExactSizeIterator + Clone {
        (self.first.0..self.first.0 + u32::from(self.width)).map(Unit)
    }

    pub fn bank(self) -> Bank {
        self.first.bank()
    }

    /// `width` dwords, from the one at `offset`.
    pub fn part(self, offset: usize, width: u8) -> Reg {
        Reg::new(self.first.plus(offset), width)
    }

    pub fn contains(self, unit: Unit) -> bool {
        (self.first.0..self.first.0 + u32::from(self.width)).contains(&unit.0)
    }

    pub fn overlaps(self, other: Reg) -> bool {
        self.contains(other.first) || other.contains(self.first)
    }

    /// Whether LLVM has such a register: a misaligned SGPR tuple, for one, does not exist.
    pub fn exists(self) -> bool {
        self.llvm_number().is_some()
    }

    pub fn llvm_number(self) -> Option<u16> {
        TABLE.numbers.get(&self).copied()
    }

    /// LLVM's name for a register outside the three numbered files.
    pub(super) fn special_name(self) -> Option<&'static str> {
        let named = |&&(_, first, width): &&(&str, u32, u8)| Reg::new(Unit(first), width) == self;
        SPECIALS.iter().find(named).map(|special| special.0)
    }

    pub(super) fn special_named(name: &str) -> Option<Reg> {
        let &(_, first, width) = SPECIALS.iter().find(|special| special.0.eq_ignore_ascii_case(name))?;
        Some(Reg::new(Unit(first), width))
    }
}

const SPECIALS: &[(&str, u32, u8)] = &[
    ("VCC", 106, 2),
    ("VCC_LO", 106, 1),
    ("VCC_HI", 107, 1),
    ("M0", 124, 1),
    ("EXEC", 126, 2),
    ("EXEC_LO", 126, 1),
    ("EXEC_HI", 127, 1),
    ("SCC", 128, 1),
    ("MODE", 129, 1),
    ("FLAT_SCR", 130, 2),
    ("FLAT_SCR_LO", 130, 1),
    ("FLAT_SCR_HI", 131, 1),
    ("XNACK_MASK", 132, 2),
    ("XNACK_MASK_LO", 132, 1),
    ("XNACK_MASK_HI", 133, 1),
    ("SRC_SHARED_BASE", 134, 2),
    ("SRC_SHARED_BASE_LO", 134, 1),
    ("SRC_SHARED_LIMIT", 136, 2),
    ("SRC_SHARED_LIMIT_LO", 136, 1),
    ("SRC_PRIVATE_BASE", 138, 2),
    ("SRC_PRIVATE_BASE_LO", 138, 1),
    ("SRC_PRIVATE_LIMIT", 140, 2),
    ("SRC_PRIVATE_LIMIT_LO", 140, 1),
    ("SP_REG", 142, 1),
    ("FP_REG", 143, 1),
    ("SGPR_NULL", 144, 1),
    ("SGPR_NULL64", 144, 2),
    ("SGPR_NULL128", 144, 4),
    ("SGPR_NULL256", 144, 8),
    ("PRIVATE_RSRC_REG", 152, 4),
    ("TBA", 156, 2),
    ("TMA", 158, 2),
    ("PC_REG", 160, 1),
    ("LDS_DIRECT", 161, 1),
    ("SRC_POPS_EXITING_WAVE_ID", 162, 1),
];

/// LLVM's register numbers, both ways.
struct Table {
    regs: Vec<Option<Reg>>,
    numbers: FxHashMap<Reg, u16>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let lines = include_str!(concat!(env!("OUT_DIR"), "/registers.txt")).lines();
    let regs: Vec<Option<Reg>> = lines.map(parse_table_line).collect();
    let numbers = regs.iter().zip(0..).filter_map(|(reg, number)| Some(((*reg)?, number))).collect();
    Table { regs, numbers }
});

fn parse_table_line(line: &str) -> Option<Reg> {
    let (name, width) = line.split_once(' ')?;
    let (base, count) = match name.get(..4) {
        Some("VGPR") => (256, 256),
        Some("AGPR") => (512, 256),
        Some("TTMP") => (108, 16),
        Some("SGPR") if !name.starts_with("SGPR_") => (0, 106),
        _ => return Reg::special_named(name),
    };
    let (number, half) = match name[4..].split_once('_') {
        None => (&name[4..], None),
        Some((number, "LO16")) => (number, Some(Half::Low)),
        Some((number, "HI16")) => (number, Some(Half::High)),
        Some(_) => return None,
    };
    let (number, width): (u32, u8) = (number.parse().ok()?, width.parse().ok()?);
    (number + u32::from(width) <= count).then_some(Reg { first: Unit(base + number), width, half })
}

fn from_llvm(number: u16) -> Option<Reg> {
    *TABLE.regs.get(usize::from(number))?
}

impl<'de> Deserialize<'de> for Reg {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Reg, D::Error> {
        let number = u16::deserialize(input)?;
        from_llvm(number).ok_or_else(|| de::Error::custom(format!("unknown register {number}")))
    }
}

/// A set of units.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
pub struct UnitSet([u64; Unit::COUNT / 64]);

impl UnitSet {
    pub fn contains(&self, unit: Unit) -> bool {
        self.0.get(unit.index() / 64).is_some_and(|word| word >> (unit.0 % 64) & 1 != 0)
    }

    pub fn insert(&mut self, unit: Unit) {
        self.0[unit.index() / 64] |= 1 << (unit.0 % 64);
    }

    pub fn remove(&mut self, unit: Unit) {
        self.0[unit.index() / 64] &= !(1 << (unit.0 % 64));
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub fn union(&self, other: &UnitSet) -> UnitSet {
        UnitSet(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn intersection(&self, other: &UnitSet) -> UnitSet {
        UnitSet(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn without(&self, other: &UnitSet) -> UnitSet {
        UnitSet(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Unit> + use<> {
        self.0.into_iter().zip((0..).step_by(64)).flat_map(|(mut word, base): (u64, u32)| {
            std::iter::from_fn(move || {
                let bit = (word != 0).then(|| word.trailing_zeros())?;
                word &= word - 1;
                Some(Unit(base + bit))
            })
        })
    }
}

impl Extend<Unit> for UnitSet {
    fn extend<I: IntoIterator<Item = Unit>>(&mut self, units: I) {
        units.into_iter().for_each(|unit| self.insert(unit));
    }
}

impl FromIterator<Unit> for UnitSet {
    fn from_iter<I: IntoIterator<Item = Unit>>(units: I) -> UnitSet {
        let mut set = UnitSet::default();
        set.extend(units);
        set
    }
}

/// LLVM's lists also name registers of processors that we do not target; those are skipped.
impl<'de> Deserialize<'de> for UnitSet {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<UnitSet, D::Error> {
        let numbers = Vec::<u16>::deserialize(input)?;
        Ok(numbers.into_iter().filter_map(from_llvm).flat_map(Reg::units).collect())
    }
}
