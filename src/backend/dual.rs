//! Dual issue: which two vector instructions LLVM will join into one, and in which registers.

use crate::machine::{Bank, Instr, Operand, Unit};
use crate::opcode;
use crate::program::{Program, as_move};
use smallvec::SmallVec;

/// An instruction that can be half of a dual one.
#[derive(Clone, Copy)]
pub struct Half {
    /// Some operations can only be the second half.
    may_lead: bool,
    /// The result and the three sources, where they are VGPRs.
    vgprs: [Option<Unit>; 4],
    scalar: Option<Unit>,
    literal: Option<i32>,
    pub mask: Option<Unit>,
    commutes: bool,
}

/// The low bits of the register number in which each of [`Half::vgprs`] must differ between the halves.
const BANK_BITS: [u32; 4] = [1, 3, 3, 1];

pub fn has_dual_issue(program: &Program) -> bool {
    !program.wave64 && program.context().has("vopd")
}

impl Half {
    pub fn of(instr: &Instr) -> Option<Half> {
        let name = instr.name().trim_end_matches("_e64").trim_end_matches("_e32");
        let (may_lead, commutes) = match name {
            "V_FMAC_F32" | "V_FMAAK_F32" | "V_MUL_F32" | "V_ADD_F32" | "V_MUL_LEGACY_F32" => (true, true),
            "V_FMAMK_F32" | "V_SUB_F32" | "V_SUBREV_F32" | "V_CNDMASK_B32" | "V_MAX_F32" | "V_MIN_F32" => (true, false),
            "V_ADD_U32" | "V_AND_B32" => (false, true),
            "V_LSHLREV_B32" => (false, false),
            "V_MOV_B32" => (true, false),
            "COPY" if as_move(instr).is_some_and(|(to, _)| to.bank() == Bank::Vgpr && to.width == 1) => (true, false),
            _ => return None,
        };
        let mut half = Half { may_lead, commutes, vgprs: [None; 4], scalar: None, literal: None, mask: None };
        let mut slot = 0;
        for (operand, declared) in instr.declared() {
            match operand {
                Operand::Imm(value) if !declared.is_value() && name != "COPY" => (*value == 0).then_some(())?,
                Operand::Reg(operand) if operand.reg.bank() == Bank::Vgpr => half.vgprs[slot] = Some(operand.reg.first),
                Operand::Reg(operand) if slot == 3 => half.mask = Some(operand.reg.first),
                Operand::Reg(operand) if slot == 1 && operand.reg.bank() == Bank::Sgpr => {
                    half.scalar = Some(operand.reg.first)
                }
                Operand::Imm(value) if slot == 1 || declared.is_mandatory_literal() => {
                    if declared.is_mandatory_literal() || !crate::machine::is_inline(*value, 32) {
                        half.literal = Some(*value as i32);
                    }
                }
                _ => return None,
            }
            slot += usize::from(declared.is_value() || name == "COPY");
        }
        if instr.opcode == opcode!("V_CNDMASK_B32_e32") {
            half.mask = Some(Unit::VCC_LO);
        }
        Some(half)
    }

    /// Whether the two can issue together, given the right registers. They must be independent.
    pub fn pairs_with(&self, other: &Half) -> bool {
        let both = |a: Option<Unit>, b: Option<Unit>| usize::from(a.is_some()) + usize::from(b.is_some() && a != b);
        let masks = usize::from(self.mask.is_some()) + usize::from(other.mask.is_some());
        let scalars = both(self.scalar, other.scalar) + masks + usize::from(self.literal.or(other.literal).is_some());
        (self.may_lead || other.may_lead)
            && self.literal.zip(other.literal).is_none_or(|(a, b)| a == b)
            && both(self.mask, other.mask) <= 1
            && scalars <= 2
            && self.facing(other).is_some()
    }

    /// `other`, with its sources swapped if that keeps the two from needing the same bank.
    fn facing(&self, other: &Half) -> Option<(Half, bool)> {
        let clashes = |other: &Half| {
            self.demands(other)
                .any(|(a, b, bits)| a == b || !a.is_variable() && !b.is_variable() && (a.0 ^ b.0) & bits == 0)
        };
        let mut swapped = *other;
        swapped.vgprs.swap(1, 2);
        let may_swap = |half: &Half| half.commutes && half.vgprs[1].is_some();
        if !clashes(other) {
            Some((*other, false))
        } else {
            ((may_swap(other) || may_swap(self)) && !clashes(&swapped)).then_some((swapped, true))
        }
    }

    fn demands(&self, other: &Half) -> impl Iterator<Item = (Unit, Unit, u32)> {
        (0..4).filter_map(|slot| Some((self.vgprs[slot]?, other.vgprs[slot]?, BANK_BITS[slot])))
    }
}

/// The neighbours that can issue together, each by the position of the first.
pub fn pairs(instrs: &[Instr]) -> Vec<(usize, Half, Half)> {
    let mut found = Vec::new();
    let mut waiting: Option<Half> = None;
    for (at, instr) in instrs.iter().enumerate() {
        let half = Half::of(instr);
        match waiting.zip(half) {
            Some((first, second))
                if first.pairs_with(&second) && !instr.read_units().any(|unit| Some(unit) == first.vgprs[0]) =>
            {
                found.push((at - 1, first, second));
                waiting = None;
            }
            _ => waiting = half,
        }
    }
    found
}

/// Pairs of variables whose register numbers should differ in some of the given bits.
pub fn bank_wishes(first: &Half, second: &Half) -> SmallVec<[(Unit, Unit, u32); 4]> {
    first.facing(second).map(|(second, _)| first.demands(&second).collect()).unwrap_or_default()
}

/// Swaps the sources of an instruction where only their banks keep it from pairing.
pub fn commute_into_pairs(instrs: &mut [Instr]) {
    for (at, first, second) in pairs(instrs) {
        if first.facing(&second).is_some_and(|(_, swapped)| swapped) {
            let instr = &mut instrs[at + usize::from(second.commutes && second.vgprs[1].is_some())];
            *instr = instr.commuted().expect("it commutes");
        }
    }
}
