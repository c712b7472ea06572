//! Finds the values that one instruction can make again, from registers that stay live anyway.

use crate::machine::{Bank, Effect, Encoding, Instr, MemoryForm, Operand, Reg, Unit};
use crate::program::{Intervals, Liveness, Names, Point, Program, as_move, is_cell};

pub struct Recipes<'a> {
    program: &'a Program,
    intervals: &'a Intervals,
    stable: Vec<bool>,
    /// No recipe reads this bank.
    spared: Option<Bank>,
}

impl<'a> Recipes<'a> {
    pub fn new(
        program: &'a Program,
        liveness: &Liveness,
        intervals: &'a Intervals,
        spared: Option<Bank>,
    ) -> Recipes<'a> {
        Recipes { program, intervals, stable: Names::new(program, liveness).stable, spared }
    }

    /// An instruction that gives `reg` its value at each of the points where it is touched.
    pub fn recipe(&self, reg: Reg, touches: &[Point]) -> Option<Instr> {
        let (program, intervals) = (self.program, self.intervals);
        let (&written, reads) = touches.split_first()?;
        if reads.iter().any(|point| point % 2 == 1) {
            return None;
        }
        let (block, position) = intervals.locate(program, written);
        let instr = &program.instrs(block)[position?];
        let is_simple = as_move(instr).is_some()
            || instr.effect() == Effect::Pure && instr.opcode.is_plain_valu() && reg.first.is_vector()
            || instr.is_constant_load() && instr.opcode.is(Encoding::Smem);
        let is_available = |unit: Unit| {
            if unit.is_exec() {
                return reg.first.is_vector() && instr.uses().all(|read| read.implicit || !read.reg.first.is_exec());
            }
            // An SGPR that lives longer for it is a fair price for a VGPR, and an address for its data.
            let is_cheap = unit.bank() == Bank::Sgpr && (reg.first.is_vector() || !instr.accesses.is_empty());
            let outlives_loop = |&point| !program.cfg.stays_in_loops(block, intervals.locate(program, point).0);
            self.stable[unit.index()]
                && (unit == Unit::MODE
                    || !program.pinned.contains(unit)
                        && !is_cell(unit)
                        && Some(unit.bank()) != self.spared
                        && !reads.iter().any(outlives_loop)
                        && (is_cheap && !program.has_calls
                            || reads.iter().all(|&point| intervals.is_live(unit, point))))
        };
        // A mask means something only for the lanes that were active with it.
        let reads_mask =
            instr.declared().skip(1).any(|(_, it)| it.class.is_some_and(|class| !class.vgpr && class.sgpr));
        if !is_simple
            || instr.defs().count() != 1
            || !instr.read_units().all(is_available)
            || reads_mask && reg.first.is_vector()
        {
            return None;
        }
        let whole = instr.reg(0)?;
        if whole == reg { Some(instr.clone()) } else { self.load_part(instr, whole, reg) }
    }

    fn load_part(&self, load: &Instr, whole: Reg, part: Reg) -> Option<Instr> {
        let form = load.opcode.memory_form()?;
        let opcode = MemoryForm { dwords: part.width, ..*form }.opcode(self.program.context().xnack())?;
        let (at, skipped) = (form.offset_position(load), part.first.index() - whole.first.index());
        let offset = load.operands[at].imm()? + 4 * skipped as i64;
        let mut operands = load.operands[..load.opcode.info().operands.len()].to_vec();
        (operands[0], operands[at]) = (Operand::write(part), Operand::Imm(offset));
        let is_legal = part.width.is_power_of_two()
            && part.first.index().is_multiple_of(usize::from(part.width.min(4)))
            && form.offset_range(self.program.context()).contains(&offset);
        is_legal.then(|| Instr {
            accesses: load.accesses.clone(),
            origin: load.origin,
            ..self.program.instr(opcode, operands)
        })
    }
}
