//! Prints machine code much as LLVM's MIR does, with tuples written as ranges.

use super::{Bank, BlockId, Function, Half, Instr, Operand, Reg, RegOperand, Unit};
use std::fmt::{Display, Formatter, Result};

impl Display for Reg {
    fn fmt(&self, out: &mut Formatter) -> Result {
        if let Some(name) = self.special_name() {
            return out.write_str(&name.to_lowercase());
        }
        let mut number = u32::from(self.first.number());
        if self.first.is_variable() {
            number = self.first.index() as u32;
            out.write_str("%")?;
        }
        let (file, number) = match self.bank() {
            Bank::Sgpr => ("s", number),
            Bank::Vgpr => ("v", number),
            Bank::Agpr => ("a", number),
            Bank::Special if self.first < Unit::M0 => ("ttmp", self.first.0 - 108),
            Bank::Special => ("special", self.first.0),
        };
        match (self.width, self.half) {
            (_, Some(Half::Low)) => write!(out, "{file}{number}.l"),
            (_, Some(Half::High)) => write!(out, "{file}{number}.h"),
            (1, None) => write!(out, "{file}{number}"),
            (width, None) => write!(out, "{file}[{number}:{}]", number + u32::from(width) - 1),
        }
    }
}

impl Display for Unit {
    fn fmt(&self, out: &mut Formatter) -> Result {
        Reg::new(*self, 1).fmt(out)
    }
}

impl Display for BlockId {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "bb.{}", self.0)
    }
}

impl Display for Operand {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Operand::Reg(RegOperand { reg, def: true, implicit: true, .. }) => write!(out, "implicit-def {reg}"),
            Operand::Reg(RegOperand { reg, implicit: true, .. }) => write!(out, "implicit {reg}"),
            Operand::Reg(RegOperand { reg, undef: true, .. }) => write!(out, "undef {reg}"),
            Operand::Reg(operand) => operand.reg.fmt(out),
            Operand::Imm(value) => value.fmt(out),
            Operand::Block(block) => block.fmt(out),
            Operand::Slot(slot) => write!(out, "stack.{}", slot.0),
            Operand::Clobbers(_) => out.write_str("<clobbers>"),
            Operand::Symbol(text) => text.fmt(out),
        }
    }
}

/// Reads of exec and MODE that nearly every vector instruction has are left out.
impl Display for Instr {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let is_routine =
            |reg: &RegOperand| reg.implicit && !reg.def && (reg.reg.first.is_exec() || reg.reg == Reg::MODE);
        let shown = self.operands.iter().filter(|operand| !operand.reg().is_some_and(is_routine));
        let (results, rest): (Vec<_>, Vec<_>) =
            shown.partition(|operand| operand.reg().is_some_and(|reg| reg.def && !reg.implicit));
        let list = |operands: &[&Operand]| operands.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        if !results.is_empty() {
            write!(out, "{} = ", list(&results))?;
        }
        out.write_str(self.name())?;
        if !rest.is_empty() {
            write!(out, " {}", list(&rest))?;
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "{}:", self.name)?;
        for (id, block) in self.block_ids().zip(&self.blocks) {
            write!(out, "{id}:")?;
            block.successors.iter().try_for_each(|successor| write!(out, " ->{successor}"))?;
            writeln!(out)?;
            block.instrs.iter().try_for_each(|instr| writeln!(out, "  {instr}"))?;
        }
        Ok(())
    }
}
