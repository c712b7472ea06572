//! Chooses a place for each source of an instruction, within the limits of its encoding.

use super::extract::{Choice, Extractor};
use super::places::constant;
use crate::machine::{Bank, Encoding, Instr, Operand, OperandInfo, Reg, RegOperand, Unit, is_inline};
use egg::Id;
use smallvec::SmallVec;

/// What a change must save, so that equal costs leave the code as it is.
pub const MARGIN: f64 = 1e-4;

/// The ways to supply one source, and their prices.
pub type Supply = SmallVec<[(Operand, f64); 3]>;

impl Extractor<'_> {
    /// The places that the source at this position could read these dwords from.
    pub fn supply(&mut self, instr: &Instr, at: usize, dwords: &[Id]) -> Supply {
        let (opcode, declared) = (instr.opcode, &instr.opcode.info().operands[at]);
        let is_free = opcode.is_plain_valu() || opcode.is(Encoding::Salu);
        let own_bank = instr.reg(at).map(Reg::bank);
        let accepts = |reg: Reg| {
            let Some(class) = declared.class else { return false };
            match reg.bank() {
                Bank::Special => reg.first.is_exec() && class.exec && opcode.gate().is_some(),
                Bank::Sgpr if Reg::VCC.overlaps(reg) && !class.vcc => false,
                bank if !is_free && !opcode.is(Encoding::Mfma) => own_bank == Some(bank),
                Bank::Sgpr => class.sgpr && is_free,
                // The accumulator of a matrix instruction is in the same file as its result.
                bank if declared.takes_constant() && !is_free => own_bank == Some(bank),
                Bank::Vgpr => class.vgpr && !class.low_vgprs_only,
                Bank::Agpr => class.agpr && !is_free,
            }
        };
        let holders = self.places.holders(self.values, dwords).into_iter().filter(|holder| accepts(holder.0));
        let mut supply: Supply = holders.map(|(reg, price)| (Operand::read(reg), price + MARGIN)).collect();
        if let Some(value) =
            constant(self.values, dwords).filter(|&value| is_free && takes(declared, value, dwords.len()))
        {
            supply.push((Operand::Imm(value), 0.0));
        }
        supply
    }

    /// The cheapest legal way to fill each listed position from its supply.
    pub fn cheapest(&self, mut instr: Instr, supplies: &[(usize, Supply)]) -> Option<Choice> {
        let is_alu = instr.opcode.is(Encoding::Valu) || instr.opcode.is(Encoding::Salu);
        let mut best: Option<(Instr, f64)> = None;
        let count: usize = supplies.iter().map(|(_, supply)| supply.len()).product();
        for mut number in 0..count.min(81) {
            let mut price = 0.0;
            for (at, supply) in supplies {
                let (operand, its_price) = &supply[number % supply.len()];
                (instr.operands[*at], price, number) = (operand.clone(), price + its_price, number / supply.len());
            }
            let is_short = !instr.opcode.has_short_twin() || instr.short_opcode().is_some();
            let commuted = (!is_short).then(|| instr.commuted()).flatten().filter(|it| it.short_opcode().is_some());
            let form = commuted.as_ref().unwrap_or(&instr);
            let cost = price + self.cost(form);
            if best.as_ref().is_none_or(|best| cost < best.1)
                && (!is_alu || form.fits_operand_limits(self.program.context()))
            {
                best = Some((form.clone(), cost));
            }
        }
        best.map(|(instr, cost)| Choice { instrs: [instr].into_iter().collect(), cost, rule: None })
    }

    /// The instruction itself, with the best place for each source that may be renamed.
    pub fn with_best_sources(&mut self, position: usize, instr: &Instr) -> Option<Choice> {
        let mut supplies: SmallVec<[(usize, Supply); 4]> = SmallVec::new();
        let mut fixed = self.implicit_price(instr);
        for at in instr.sources() {
            let Some(&read) = instr.operands[at].reg().filter(|read| !read.undef) else { continue };
            let own = (Operand::Reg(read), self.places.price(read.reg));
            let is_named_twice =
                instr.regs().any(|other| other.implicit && other.reg.overlaps(read.reg) && read.reg.first.is_vector());
            let keeps_lanes = read.reg.first.is_vector() && instr.opcode.reads_inactive_lanes();
            let is_pinned = self.program.pinned.contains(read.reg.first) || read.reg.first == Unit::SCC;
            let mut supply = Supply::new();
            if read.tied_to.is_none() && !is_named_twice && !keeps_lanes && !is_pinned {
                let dwords = self.classes(position, instr, read.reg);
                supply = self.supply(instr, at, &dwords);
            }
            supply.retain(|(operand, price)| match operand {
                Operand::Reg(other) => {
                    other.reg.half = read.reg.half;
                    other.reg != read.reg
                        && *price < own.1
                        && (read.reg.half.is_none() || other.reg.bank() == read.reg.bank())
                }
                _ => read.reg.half.is_none() && own.1 > 0.0,
            });
            if supply.is_empty() {
                fixed += own.1;
            } else {
                supply.insert(0, own);
                supplies.push((at, supply));
            }
        }
        let mut choice = self.cheapest((!supplies.is_empty()).then(|| instr.clone())?, &supplies)?;
        choice.cost += fixed;
        Some(choice)
    }

    pub fn implicit_price(&self, instr: &Instr) -> f64 {
        // Vector code shares exec so widely that its part of the price means nothing.
        let is_priced = |read: &&RegOperand| read.implicit && !read.reg.first.is_exec();
        instr.uses().filter(is_priced).map(|read| self.places.price(read.reg)).sum()
    }
}

fn takes(declared: &OperandInfo, value: i64, dwords: usize) -> bool {
    let has_room = declared.takes_literal() || declared.is_mandatory_literal();
    declared.takes_plain_constant()
        && usize::from(declared.class.map_or(32, |class| class.bits)) == 32 * dwords
        && (is_inline(value, 32 * dwords as u16) || has_room && dwords == 1)
}
