//! Sets of register numbers.

use crate::machine::{Bank, UnitSet};

/// A set of the registers of one bank, by number.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mask(pub [u128; 2]);

impl Mask {
    pub fn of(units: &UnitSet, bank: Bank) -> Mask {
        let mut mask = Mask::default();
        units.iter().filter(|unit| unit.bank() == bank).for_each(|unit| mask.insert(unit.number().into()));
        mask
    }

    pub fn insert(&mut self, number: usize) {
        self.0[number / 128] |= 1 << (number % 128);
    }

    pub fn contains(self, number: usize) -> bool {
        number < 256 && self.0[number / 128] >> (number % 128) & 1 != 0
    }

    pub fn or(self, other: Mask) -> Mask {
        Mask([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    pub fn and(self, other: Mask) -> Mask {
        Mask([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }

    pub fn without(self, other: Mask) -> Mask {
        self.and(Mask(other.0.map(|word| !word)))
    }

    pub fn shifted_down(self, by: usize) -> Mask {
        match by {
            0 => self,
            1..128 => Mask([self.0[0] >> by | self.0[1] << (128 - by), self.0[1] >> by]),
            _ => Mask([self.0[1].checked_shr(by as u32 - 128).unwrap_or(0), 0]),
        }
    }

    /// The numbers that leave `remainder` when divided by a power of two.
    pub fn congruent(remainder: usize, modulus: usize) -> Mask {
        Mask([(u128::MAX / ((1u128 << modulus) - 1)) << (remainder % modulus); 2])
    }

    /// Of these starts for a run of `width`, the one that breaks up the smallest aligned block of them.
    pub fn best_fit(self, width: usize) -> Option<usize> {
        let mut size = width.next_power_of_two().min(32);
        let mut blocks = self.and(Mask::congruent(0, size));
        while size < 16 {
            let (lower, upper) =
                (blocks.and(Mask::congruent(0, 2 * size)), blocks.shifted_down(size).and(Mask::congruent(0, 2 * size)));
            let lone = [lower.without(upper).lowest(), upper.without(lower).lowest().map(|start| start + size)];
            if let Some(start) = lone.into_iter().flatten().min() {
                return Some(start);
            }
            (blocks, size) = (lower, 2 * size);
        }
        blocks.lowest().or(self.and(Mask::congruent(0, 4)).lowest()).or(self.lowest())
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || self.lowest().inspect(|number| self.0[number / 128] &= self.0[number / 128] - 1))
    }

    pub fn highest(self) -> Option<usize> {
        let word = self.0.iter().rposition(|&word| word != 0)?;
        Some(128 * word + self.0[word].ilog2() as usize)
    }

    pub fn lowest(self) -> Option<usize> {
        let word = self.0.iter().position(|&word| word != 0)?;
        Some(128 * word + self.0[word].trailing_zeros() as usize)
    }
}
