//! Joins two 32-bit moves into the halves of an aligned pair.

use super::groups::Groups;
use crate::cost::Weights;
use crate::machine::{Bank, Instr, Operand, Reg, Unit, UnitSet, is_inline};
use crate::opcode;
use crate::program::{Liveness, Program, as_move, can_cross, is_cell};
use crate::rules::{Builtin, Tally};

const REACH: usize = 256;
/// The modifiers of a packed source that select its low or high dword.
const SELECT: [i64; 2] = [8, 12];

/// Takes variables that are neighbours already, and after colouring any registers.
pub fn join_moves(program: &mut Program, weights: &Weights, tally: &mut Tally) {
    let groups =
        program.code.instrs().flat_map(Instr::regs).any(|it| it.reg.first.is_variable() && !is_cell(it.reg.first));
    let groups = groups.then(|| Groups::new(program));
    let liveness = (groups.is_none() && program.context().has("gfx90a-insts")).then(|| Liveness::new(program));
    for block in program.code.block_ids() {
        let entering = liveness.iter().flat_map(|liveness| liveness.live_in(block));
        let mut defined: UnitSet = entering.copied().filter(|unit| !unit.is_variable()).collect();
        let mut instrs: Vec<Option<Instr>> = program.instrs_mut(block).drain(..).map(Some).collect();
        for first in 0..instrs.len() {
            let Some(early) = instrs[first].as_ref() else { continue };
            defined.extend(early.written_units().filter(|unit| liveness.is_some() && !unit.is_variable()));
            let Some((to, _)) = as_move(early).filter(|(to, _)| to.width == 1) else { continue };
            let later = (first + 1..instrs.len().min(first + REACH)).filter_map(|at| Some((at, instrs[at].as_ref()?)));
            let other_half = |late: &Instr| late.reg(0).is_some_and(|it| it.first.index() == to.first.index() ^ 1);
            let join = |late| joined(program, groups.as_ref(), &defined, early, late);
            let Some((second, late, both)) = later
                .clone()
                .filter(|it| other_half(it.1))
                .take(2)
                .find_map(|(at, late)| Some((at, late, join(late)?)))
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
                position.map(|_| weights.instruction + weights.latency).ok_or("source-unchanged"),
            );
            if let Some(position) = position {
                (instrs[first], instrs[second]) = (None, None);
                instrs[position] = Some(both);
            }
        }
        *program.instrs_mut(block) = instrs.into_iter().flatten().collect();
    }
}

fn joined(program: &Program, groups: Option<&Groups>, defined: &UnitSet, a: &Instr, b: &Instr) -> Option<Instr> {
    let mut halves = [as_move(a)?, as_move(b).filter(|(to, _)| to.width == 1)?];
    halves.sort_by_key(|half| half.0.first);
    let pair = |low: Reg, high: Reg| {
        let is_aligned = !low.first.is_variable()
            || groups.is_some_and(|groups| {
                groups.around(low.first).align >= 2 && groups.of[low.first.index()] == groups.of[high.first.index()]
            });
        (low.first.plus(1) == high.first && low.first.index().is_multiple_of(2) && is_aligned)
            .then_some(Reg::new(low.first, 2))
    };
    let to = pair(halves[0].0, halves[1].0)?;
    let context = program.context();
    let wide_source = || match (to.bank(), halves[0].1, halves[1].1) {
        (Bank::Sgpr | Bank::Vgpr, &Operand::Imm(low), &Operand::Imm(high)) => {
            let value = high << 32 | low & 0xffff_ffff;
            let is_packed = low == high && is_inline(low, 32);
            let fits = match to.bank() {
                Bank::Sgpr => is_inline(value, 64) || (0..1 << 31).contains(&value),
                _ => is_packed || context.has("gfx940-insts") && is_inline(value, 64),
            };
            fits.then_some(Operand::Imm(value))
        }
        (Bank::Sgpr | Bank::Vgpr, Operand::Reg(low), Operand::Reg(high))
            if matches!(low.reg.bank(), Bank::Sgpr | Bank::Vgpr) =>
        {
            pair(low.reg, high.reg).filter(|from| !from.overlaps(to)).map(Operand::read)
        }
        _ => None,
    };
    let both = match wide_source() {
        _ if to.bank() == Bank::Vgpr && !context.has("gfx90a-insts") => return None,
        Some(source) => program.copy(to, source),
        None if to.bank() == Bank::Vgpr && groups.is_none() => packed(program, to, halves.map(|it| it.1), defined)?,
        None => return None,
    };
    Some(Instr { origin: a.origin, ..both })
}

/// `v_pk_mov_b32` takes each half from either dword of a pair. The other dword must hold something.
fn packed(program: &Program, to: Reg, sources: [&Operand; 2], defined: &UnitSet) -> Option<Instr> {
    let select = |source: &Operand| match *source {
        Operand::Imm(value) => is_inline(value, 32).then_some([Operand::Imm(SELECT[0]), Operand::Imm(value)]),
        Operand::Reg(from) if matches!(from.reg.bank(), Bank::Sgpr | Bank::Vgpr) && !from.reg.overlaps(to) => {
            let pair = Reg::new(Unit(from.reg.first.0 & !1), 2);
            let modifiers = Operand::Imm(SELECT[from.reg.first.index() % 2]);
            pair.units().all(|unit| defined.contains(unit)).then_some([modifiers, Operand::read(pair)])
        }
        _ => None,
    };
    let (low, high) = (select(sources[0])?, select(sources[1])?);
    let is_scalar = |source: &Operand| source.reg().is_some_and(|it| it.reg.bank() == Bank::Sgpr);
    let fits_bus = !is_scalar(&low[1]) || !is_scalar(&high[1]) || low[1] == high[1];
    let operands = [Operand::write(to)].into_iter().chain(low).chain(high).chain([0; 5].map(Operand::Imm));
    fits_bus.then(|| program.instr(opcode!("V_PK_MOV_B32"), operands))
}
