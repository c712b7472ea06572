//! Tests an equation of a rule file by running both of its sides on random values.

use super::wave::{Wave, mix, mix_text};
use super::{scalar, vector};
use crate::machine::{Bank, Effect, Instr, Opcode, Operand, Reg, Unit, UnitSet};
use crate::rules::{Condition, Equation, Op, Term};
use egg::{ENodeOrVar, Id, PatternAst};

const INSTANCES: u64 = 2000;
const CORNERS: [u32; 8] = [0, 1, 31, 32, 0x7fff_ffff, 0x8000_0000, 0xffff_fffe, 0xffff_ffff];

/// Values of the variables for which the two sides differ, or None if none was found.
pub fn counterexample(equation: &Equation) -> Option<String> {
    let mut wave = Wave::new(&UnitSet::default(), &UnitSet::default(), true, 1, 0);
    wave.set_exec(1);
    (0..INSTANCES).find_map(|seed| {
        let mut instance = Instance { equation, seed, wave: &mut wave };
        let [from, to] = [&equation.from[0].ast, &equation.to.ast].map(|side| instance.evaluate(side, side.root()));
        let variables =
            equation.from[0].vars().into_iter().map(|name| format!("{name} = {:#x}", instance.variable(name)));
        let (Some((from, width)), Some((to, _))) = (from, to) else {
            return Some("it names an instruction with an effect".into());
        };
        let [from, to] = [from, to].map(|value| if width == 1 { value & 0xffff_ffff } else { value });
        (from != to).then(|| {
            format!("with {}, `from` gives {from:#x} and `to` gives {to:#x}", variables.collect::<Vec<_>>().join(", "))
        })
    })
}

struct Instance<'a> {
    equation: &'a Equation,
    seed: u64,
    wave: &'a mut Wave,
}

impl Instance<'_> {
    fn variable(&self, name: egg::Var) -> u64 {
        let dword = |number| {
            let random = mix(mix_text(self.seed, &name.to_string()), number);
            u64::from(if random.is_multiple_of(2) {
                CORNERS[(random >> 8) as usize % CORNERS.len()]
            } else {
                (random >> 32) as u32
            })
        };
        let range = self.equation.conditions.iter().find_map(|condition| match *condition {
            Condition::Within(other, low, high) if other == name && low <= high => {
                Some((u64::from(low), u64::from(high)))
            }
            _ => None,
        });
        range.map_or(dword(0) | dword(1) << 32, |(low, high)| low + dword(0) % (high - low + 1))
    }

    /// A term's value in lane 0, and its width in dwords.
    fn evaluate(&mut self, side: &PatternAst<Term>, at: Id) -> Option<(u64, u8)> {
        let term = match &side[at] {
            ENodeOrVar::Var(name) => return Some((self.variable(*name), 2)),
            ENodeOrVar::ENode(term) => term,
        };
        let args: Vec<u64> = term.args.iter().map(|&arg| Some(self.evaluate(side, arg)?.0)).collect::<Option<_>>()?;
        Some(match term.op {
            Op::Const(value) => (value.into(), 1),
            Op::Tuple => (args[0] & 0xffff_ffff | args[1] << 32, 2),
            Op::Part(dword) => (args[0] >> (32 * dword), 1),
            Op::Add => (args[0].wrapping_add(args[1]), 1),
            Op::Add64 => (args[0].wrapping_add(args[1]), 2),
            Op::Shl => ((args[0] as u32).checked_shl(args[1] as u32).unwrap_or(0).into(), 1),
            Op::Instr { opcode, result, .. } => self.run(opcode, result, &args)?,
            _ => return None,
        })
    }

    fn run(&mut self, opcode: Opcode, result: u8, args: &[u64]) -> Option<(u64, u8)> {
        let info = opcode.info();
        let mut args = args.iter();
        let operands = info.operands.iter().zip(0..).map(|(declared, at)| {
            let is_def = at < info.defs.into();
            let value = if declared.is_value() && !is_def { *args.next()? } else { 0 };
            let Some(class) = declared.class else { return Some(Operand::Imm(value as i64)) };
            let first = Unit::physical(if class.vgpr { Bank::Vgpr } else { Bank::Sgpr }, 4 * at);
            let reg = Reg::new(first, (class.bits / 32).clamp(1, 4) as u8);
            self.wave.write(reg, 0, value);
            Some(if is_def { Operand::write(reg) } else { Operand::read(reg) })
        });
        let instr = Instr::new(opcode, operands.collect::<Option<Vec<_>>>()?, true);
        (instr.effect() == Effect::Pure).then_some(())?;
        self.wave.set(Unit::SCC, 0, args.next().map_or(0, |&scc| scc as u32 & 1));
        scalar::execute(self.wave, &instr).unwrap_or_else(|| vector::execute(self.wave, &instr, 0));
        let reg = instr.defs().nth(result.into())?.reg;
        let value = self.wave.read(&Operand::read(reg), 0);
        self.wave.set_exec(1);
        Some((value, reg.width))
    }
}
