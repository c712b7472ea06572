//! The runs of variables that must get neighbouring registers.

use crate::machine::{Bank, Unit};
use crate::program::{Program, alignment};

#[derive(Clone, Copy)]
pub struct Group {
    pub first: Unit,
    pub width: usize,
    /// The register number of each variable must equal its index, modulo this.
    pub align: usize,
    /// Some operand reaches only v0 to v127.
    pub low_only: bool,
    /// Every operand also takes VCC.
    pub takes_vcc: bool,
}

impl Group {
    pub fn units(&self) -> impl Iterator<Item = Unit> + use<> {
        let first = self.first;
        (0..self.width).map(move |offset| first.plus(offset))
    }
}

pub struct Groups {
    pub all: Vec<Group>,
    /// By [`Unit::index`], a position in `all`.
    pub of: Vec<u32>,
}

impl Groups {
    pub fn new(program: &Program) -> Groups {
        let aligns_vgprs = program.context().has("gfx90a-insts");
        let mut starting: Vec<Option<Group>> = vec![None; program.units];
        for instr in program.code.instrs() {
            let mut classes = instr.opcode.info().operands.iter().map(|declared| declared.class);
            for operand in &instr.operands {
                let class = classes.next().flatten();
                let Some(reg) = operand.reg().map(|operand| operand.reg).filter(|reg| reg.first.is_variable()) else {
                    continue;
                };
                let own = Group {
                    first: reg.first,
                    width: reg.width.into(),
                    align: alignment(reg, aligns_vgprs),
                    low_only: reg.bank() == Bank::Vgpr && class.is_some_and(|class| class.low_vgprs_only),
                    takes_vcc: class.is_none_or(|class| class.vcc),
                };
                absorb(starting[reg.first.index()].get_or_insert(own), own);
            }
        }
        let mut groups = Groups { all: Vec::new(), of: vec![u32::MAX; program.units] };
        for run in starting.into_iter().flatten() {
            match groups.all.last_mut() {
                Some(last) if run.first.index() < last.first.index() + last.width => absorb(last, run),
                _ => groups.all.push(run),
            }
            run.units().for_each(|unit| groups.of[unit.index()] = groups.all.len() as u32 - 1);
        }
        groups
    }

    pub fn around(&self, unit: Unit) -> &Group {
        &self.all[self.of[unit.index()] as usize]
    }
}

fn absorb(group: &mut Group, run: Group) {
    group.width = group.width.max(run.first.index() + run.width - group.first.index());
    group.align = group.align.max(run.align);
    group.low_only |= run.low_only;
    group.takes_vcc &= run.takes_vcc;
}
