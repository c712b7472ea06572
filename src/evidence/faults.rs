//! Breaks correct code in the ways that an optimizer might.

use crate::machine::{Effect, Function, Instr, Operand, Reg, Unit};
use crate::opcode;
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Fault {
    WrongOffset,
    SwappedHalves,
    DroppedM0Write,
    ClobberedScc,
    LoadOverStore,
    VectorCodeAboveRestore,
    DestroyedByCall,
    WrongLane,
    WrongRegister,
}

impl Fault {
    pub const ALL: [Fault; 9] = {
        use Fault::*;
        [
            WrongOffset,
            SwappedHalves,
            DroppedM0Write,
            ClobberedScc,
            LoadOverStore,
            VectorCodeAboveRestore,
            DestroyedByCall,
            WrongLane,
            WrongRegister,
        ]
    };

    /// The function with one such fault, if it has a place for one.
    pub fn inject(self, function: &Function, seed: u64) -> Option<Function> {
        let mut random = SmallRng::seed_from_u64(seed);
        let places = function
            .blocks
            .iter()
            .enumerate()
            .flat_map(|(block, code)| (0..code.instrs.len()).map(move |at| (block, at)));
        let (block, at) =
            places.filter(|&(block, at)| self.fits(&function.blocks[block].instrs[at..])).choose(&mut random)?;
        let mut broken = function.clone();
        self.apply(&mut broken.blocks[block].instrs, at, function.context.wave64(), &mut random)?;
        Some(broken)
    }

    fn fits(self, code: &[Instr]) -> bool {
        let (instr, near) = (&code[0], &code[1..code.len().min(12)]);
        match self {
            Fault::WrongOffset => instr.opcode.memory_form().is_some(),
            Fault::SwappedHalves => instr.effect() == Effect::Load && instr.reg(0).is_some_and(|reg| reg.width > 1),
            Fault::DroppedM0Write => instr.reg(0) == Some(Reg::M0),
            Fault::ClobberedScc => instr.reads(Unit::SCC),
            Fault::LoadOverStore => {
                instr.effect() == Effect::Store && near.iter().any(|it| it.effect() == Effect::Load)
            }
            Fault::VectorCodeAboveRestore => instr.writes(Unit::EXEC_LO) && near.iter().any(writes_vgpr),
            Fault::DestroyedByCall => instr.clobbers().is_some(),
            Fault::WrongLane => instr.spill_lane().is_some(),
            Fault::WrongRegister => writes_vgpr(instr) && instr.effect() == Effect::Pure,
        }
    }

    fn apply(self, instrs: &mut Vec<Instr>, at: usize, wave64: bool, random: &mut SmallRng) -> Option<()> {
        let new = |opcode, operands: &[Operand]| Instr::new(opcode, operands.to_vec(), wave64);
        let mut hoist = |is_wanted: fn(&Instr) -> bool| {
            let later = at + 1 + instrs[at + 1..].iter().position(is_wanted)?;
            instrs[at..=later].rotate_right(1);
            Some(())
        };
        match self {
            Fault::LoadOverStore => hoist(|instr| instr.effect() == Effect::Load)?,
            Fault::VectorCodeAboveRestore => hoist(writes_vgpr)?,
            Fault::WrongOffset | Fault::WrongLane => {
                let (field, step) =
                    instrs[at].opcode.memory_form().map_or((2, 1), |form| (form.offset_position(&instrs[at]), 4));
                instrs[at].operands[field] = Operand::Imm(instrs[at].operands[field].imm()? ^ step);
            }
            Fault::SwappedHalves => {
                let loaded = instrs[at].reg(0)?;
                for read in
                    instrs[at + 1..].iter_mut().flat_map(Instr::regs_mut).filter(|it| !it.def && it.reg.width == 1)
                {
                    if let Some(half) = loaded.units().take(2).position(|unit| unit == read.reg.first) {
                        read.reg.first = loaded.first.plus(1 - half);
                    }
                }
            }
            Fault::DroppedM0Write => drop(instrs.remove(at)),
            Fault::ClobberedScc => instrs
                .insert(at, new(opcode!("S_CMP_EQ_U32"), &[Operand::Imm(0), Operand::Imm(random.random_range(0..2))])),
            Fault::DestroyedByCall => {
                let lost = *instrs[at].clobbers()?;
                let kept = instrs[at + 1..]
                    .iter()
                    .flat_map(Instr::read_units)
                    .find(|&unit| unit.is_vector() && !lost.contains(unit))?;
                let [kept, shelter] = [kept, lost.iter().find(|unit| unit.number() > 8 && unit.is_vector())?]
                    .map(|unit| Reg::new(unit, 1));
                instrs.insert(at + 1, new(opcode!("V_MOV_B32_e32"), &[Operand::write(kept), Operand::read(shelter)]));
                instrs.insert(at, new(opcode!("V_MOV_B32_e32"), &[Operand::write(shelter), Operand::read(kept)]));
            }
            Fault::WrongRegister => {
                instrs[at]
                    .regs_mut()
                    .filter(|it| it.reg.first.is_vector() && it.reg.width == 1)
                    .choose(random)?
                    .reg
                    .first
                    .0 ^= 1
            }
        }
        Some(())
    }
}

fn writes_vgpr(instr: &Instr) -> bool {
    !instr.opcode.info().meta && instr.written_units().any(Unit::is_vector)
}
