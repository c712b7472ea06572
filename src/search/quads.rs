//! Drops the switches to whole quads in code that runs on whole quads already. From gfx11 on, LLVM
//! puts one around each load of a pixel's inputs.

use crate::machine::{Instr, Operand, Unit};
use crate::program::{Liveness, Program, UnitList};
use crate::rules::{Builtin, Tally};

pub fn drop_quad_switches(program: &mut Program, saved: f64, tally: &mut Tally) {
    let enters = |instr: &Instr| instr.name() == "ENTER_STRICT_WQM";
    if !program.has_helper_lanes || !program.code.instrs().any(enters) {
        return;
    }
    let (liveness, mut live) = (Liveness::new(program), UnitList::new(program.units));
    let exec = program.exec();
    for block in program.code.block_ids() {
        let mut writes = Vec::new();
        liveness.walk_back(program, block, &mut live, |position, instr, live| {
            writes.extend(instr.writes(Unit::EXEC_LO).then(|| (position, live.contains(Unit::SCC))));
            true
        });
        let (mut is_whole, mut gone) = (false, Vec::new());
        while let Some((position, is_scc_live)) = writes.pop() {
            let instrs = program.instrs(block);
            let instr = &instrs[position];
            let restores = |&&(at, _): &&(usize, bool)| {
                let mut between = instrs[position + 1..at].iter().flat_map(Instr::defs);
                instrs[at].name() == "EXIT_STRICT_WQM"
                    && instrs[at].reg(1) == instr.reg(0)
                    && between.all(|def| instr.reg(0).is_some_and(|copy| !def.reg.overlaps(copy)))
            };
            match writes.last().filter(|_| is_whole && enters(instr) && !is_scc_live).filter(restores).zip(instr.reg(0))
            {
                Some((&(exit, _), copy)) => {
                    tally.note(Builtin::DropQuadSwitch, block, [instr.origin, instrs[exit].origin], Ok(3.0 * saved));
                    program.instrs_mut(block)[position] = program.copy(copy, Operand::read(exec));
                    gone.push(exit);
                    writes.pop();
                }
                None => is_whole = instr.name().starts_with("S_WQM") && instr.reg(0) == Some(exec),
            }
        }
        let mut positions = 0..;
        program.instrs_mut(block).retain(|_| positions.next().is_some_and(|at| gone.binary_search(&at).is_err()));
    }
}
