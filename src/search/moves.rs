//! Joins two 32-bit moves into the halves of an aligned pair.

use super::motion::can_cross;
use crate::backend::Groups;
use crate::machine::{Bank, Instr, Operand, Reg, is_inline};
use crate::program::{Program, as_move};
use crate::rules::{Builtin, Tally};

const REACH: usize = 48;

pub fn join_moves(program: &mut Program, saved: f64, tally: &mut Tally) {
    let groups = Groups::new(program);
    for block in program.code.block_ids() {
        let mut instrs: Vec<Option<Instr>> = program.instrs_mut(block).drain(..).map(Some).collect();
        for first in 0..instrs.len() {
            let Some(early) = instrs[first].as_ref().filter(|it| as_move(it).is_some_and(|(to, _)| to.width == 1))
            else {
                continue;
            };
            let later = (first + 1..instrs.len().min(first + REACH)).filter_map(|at| Some((at, instrs[at].as_ref()?)));
            let Some((second, late, both)) =
                later.clone().find_map(|(at, late)| Some((at, late, joined(program, &groups, early, late)?)))
            else {
                continue;
            };
            let crosses =
                |moved: &Instr| later.clone().take_while(|it| it.0 < second).all(|it| can_cross(program, it.1, moved));
            let position =
                [(second, early), (first, late)].into_iter().find(|(_, moved)| crosses(moved)).map(|it| it.0);
            tally.note(
                Builtin::JoinMoves,
                block,
                [early.origin, late.origin],
                position.map(|_| saved).ok_or("source-unchanged"),
            );
            if let Some(position) = position {
                (instrs[first], instrs[second]) = (None, None);
                instrs[position] = Some(both);
            }
        }
        *program.instrs_mut(block) = instrs.into_iter().flatten().collect();
    }
}

fn joined(program: &Program, groups: &Groups, a: &Instr, b: &Instr) -> Option<Instr> {
    let mut halves = [as_move(a)?, as_move(b).filter(|(to, _)| to.width == 1)?];
    halves.sort_by_key(|half| half.0.first);
    let pair = |low: Reg, high: Reg| {
        let is_aligned = !low.first.is_variable()
            || groups.around(low.first).align >= 2 && groups.of[low.first.index()] == groups.of[high.first.index()];
        (low.first.plus(1) == high.first && low.first.index().is_multiple_of(2) && is_aligned)
            .then_some(Reg::new(low.first, 2))
    };
    let to = pair(halves[0].0, halves[1].0)?;
    let context = program.context();
    let source = match (to.bank(), halves[0].1, halves[1].1) {
        (Bank::Vgpr, ..) if !context.has("gfx90a-insts") => return None,
        (Bank::Sgpr | Bank::Vgpr, &Operand::Imm(low), &Operand::Imm(high)) => {
            let value = high << 32 | low & 0xffff_ffff;
            let is_packed = low == high && is_inline(low, 32);
            let fits = match to.bank() {
                Bank::Sgpr => is_inline(value, 64) || (0..1 << 31).contains(&value),
                _ => is_packed || context.has("gfx940-insts") && is_inline(value, 64),
            };
            fits.then_some(Operand::Imm(value))?
        }
        (Bank::Sgpr | Bank::Vgpr, Operand::Reg(low), Operand::Reg(high))
            if matches!(low.reg.bank(), Bank::Sgpr | Bank::Vgpr) =>
        {
            Operand::read(pair(low.reg, high.reg).filter(|from| !from.overlaps(to))?)
        }
        _ => return None,
    };
    Some(Instr { origin: a.origin, ..program.copy(to, source) })
}
