//! Whether two instructions of a block may change places.

use super::Program;
use crate::machine::{Effect, Instr};

pub fn can_cross(program: &Program, a: &Instr, b: &Instr) -> bool {
    let disturbs = |writer: &Instr, other: &Instr| {
        writer.defs().any(|def| other.regs().any(|it| it.reg.overlaps(def.reg) && (it.def || !it.undef)))
    };
    !disturbs(a, b) && !disturbs(b, a) && effects_commute(program, a, b)
}

pub fn effects_commute(program: &Program, a: &Instr, b: &Instr) -> bool {
    let effect = |instr: &Instr| if instr.is_constant_load() { Effect::Pure } else { instr.effect() };
    match (effect(a), effect(b)) {
        (Effect::Wall, _) | (_, Effect::Wall) => false,
        (Effect::Pure, _) | (_, Effect::Pure) => true,
        (Effect::Ordered, _) | (_, Effect::Ordered) => false,
        _ => !program.may_conflict(a, b),
    }
}
