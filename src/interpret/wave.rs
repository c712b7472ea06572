//! The registers of one wave.

use crate::machine::{Half, Instr, Operand, Reg, SlotId, Unit, UnitSet};
use rustc_hash::FxHashMap;

pub type PerLane<T> = [T; 64];

/// A step of SplitMix64 over two words.
pub fn mix(a: u64, b: u64) -> u64 {
    let x = (a.rotate_left(23) ^ b).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

pub fn mix_text(key: u64, text: &str) -> u64 {
    text.as_bytes()
        .chunks(8)
        .fold(key, |key, chunk| mix(key, chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))))
}

pub fn lanes(mask: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

pub struct Wave {
    scalars: [u32; 256],
    vectors: Vec<PerLane<u32>>,
    pub slots: FxHashMap<(SlotId, usize), PerLane<u32>>,
    pub is_wave64: bool,
    /// Keys the inputs, the memory and the instructions that are hashes.
    pub seed: u64,
    /// What an undefined value reads as. No effect may depend on it.
    pub undefined: u32,
    /// Whether vector compares are hashes too, which sends lanes down more paths.
    pub hashes_compares: bool,
    /// The pixels of a shader, and the lanes that whole-quad mode adds.
    pub quads: Option<(u64, u64)>,
}

impl Wave {
    /// The `inputs` start as junk that depends on the seed alone, and all else as other junk.
    /// Only the `named` vector registers can be read, so only they are filled.
    pub fn new(inputs: &UnitSet, named: &UnitSet, is_wave64: bool, seed: u64, undefined: u32) -> Wave {
        let junk = |unit: Unit, lane: usize| {
            let key = if inputs.contains(unit) { seed } else { mix(seed, undefined.into()) };
            mix(key, u64::from(unit.0) << 6 | lane as u64) as u32
        };
        let mut vectors = vec![[0; 64]; 512];
        for unit in named.iter().filter(|unit| unit.is_vector()) {
            vectors[unit.index() - 256] = std::array::from_fn(|lane| junk(unit, lane));
        }
        Wave {
            // Pointers among the scalar inputs should be as aligned as the code claims.
            scalars: std::array::from_fn(|index| junk(Unit(index as u32), 0) & !63),
            vectors,
            slots: FxHashMap::default(),
            is_wave64,
            seed,
            undefined,
            hashes_compares: false,
            quads: None,
        }
    }

    pub fn get(&self, unit: Unit, lane: usize) -> u32 {
        match unit.index().checked_sub(256) {
            Some(number) => self.vectors[number][lane],
            None if unit.is_null() => 0,
            None => self.scalars[unit.index()],
        }
    }

    pub fn set(&mut self, unit: Unit, lane: usize, value: u32) {
        *unit
            .index()
            .checked_sub(256)
            .map_or(&mut self.scalars[unit.index() % 256], |number| &mut self.vectors[number][lane]) = value;
    }

    pub fn exec(&self) -> u64 {
        u64::from(self.get(Unit::EXEC_LO, 0)) | u64::from(self.get(Unit::EXEC_HI, 0) * u32::from(self.is_wave64)) << 32
    }

    pub fn set_exec(&mut self, mask: u64) {
        self.write(Reg::new(Unit::EXEC_LO, 1 + u8::from(self.is_wave64)), 0, mask);
    }

    pub fn scc(&self) -> bool {
        self.get(Unit::SCC, 0) & 1 != 0
    }

    /// An operand of up to 64 bits. A wider one is hashed.
    pub fn read(&self, operand: &Operand, lane: usize) -> u64 {
        match operand {
            Operand::Reg(it) => {
                let dword = |unit| u64::from(if it.undef { self.undefined } else { self.get(unit, lane) });
                match (it.reg.width, it.reg.half) {
                    (_, Some(half)) => dword(it.reg.first) >> (16 * u32::from(half == Half::High)) & 0xffff,
                    (1, _) => dword(it.reg.first),
                    (2, _) => dword(it.reg.first) | dword(it.reg.first.plus(1)) << 32,
                    _ => it.reg.units().map(dword).fold(0, mix),
                }
            }
            Operand::Imm(value) => *value as u64,
            Operand::Block(block) => block.0.into(),
            Operand::Slot(slot) => mix(self.seed, slot.0 as u64) & 0xfff_ff00,
            Operand::Symbol(text) => mix_text(self.seed, text),
            Operand::Clobbers(_) => 0,
        }
    }

    /// The explicit operand at a position, with a constant cut to the size that it has there.
    pub fn source(&self, instr: &Instr, at: usize, lane: usize) -> u64 {
        let (operand, class) = (&instr.operands[at], instr.opcode.info().operands[at].class);
        let value = self.read(operand, lane);
        if operand.reg().is_none() && class.is_none_or(|class| class.bits <= 32) { value & 0xffff_ffff } else { value }
    }

    /// The vector register that an operand reads as it is, if any.
    pub fn row(&self, operand: &Operand) -> Option<&PerLane<u32>> {
        let it = operand.reg().filter(|it| !it.undef && it.reg.width == 1 && it.reg.half.is_none())?;
        self.vectors.get(it.reg.first.index().checked_sub(256)?)
    }

    /// Dwords past the second are hashed from the value.
    pub fn write(&mut self, reg: Reg, lane: usize, value: u64) {
        for (unit, dword) in reg.units().zip(0..) {
            let old = self.get(unit, lane);
            let new = match (reg.half, dword) {
                (Some(Half::Low), _) => old & 0xffff_0000 | value as u32 & 0xffff,
                (Some(Half::High), _) => old & 0xffff | (value as u32) << 16,
                (None, 0 | 1) => (value >> (32 * dword)) as u32,
                _ => mix(value, dword) as u32,
            };
            self.set(unit, lane, new);
        }
    }

    /// Writes the `active` lanes of a vector register.
    pub fn write_lanes(&mut self, reg: Reg, active: u64, value: impl Fn(usize) -> u64) {
        if reg.width == 1 && reg.half.is_none() {
            let row = &mut self.vectors[reg.first.index() - 256];
            lanes(active).for_each(|lane| row[lane] = value(lane) as u32);
        } else {
            lanes(active).for_each(|lane| self.write(reg, lane, value(lane)));
        }
    }

    /// Gives the active lanes of a register, or a scalar one, an undefined value.
    pub fn forget(&mut self, unit: Unit, active: u64) {
        lanes(if unit.is_vector() { active } else { 1 }).for_each(|lane| self.set(unit, lane, self.undefined));
    }
}
