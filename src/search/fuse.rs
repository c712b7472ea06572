//! Joins a write of exec with the copy that saves it, or with the compare that feeds it.

use crate::bdd::Gate;
use crate::cost::Weights;
use crate::machine::{Bank, BlockId, Instr, Opcode, Operand, Reg, Unit};
use crate::program::{Liveness, Program, UnitList, as_move, can_cross};
use crate::rules::{Builtin, Tally};

pub fn fuse_exec_writes(program: &mut Program, weights: &Weights, tally: &mut Tally) {
    let liveness = Liveness::new(program);
    let mut live = UnitList::new(program.units);
    for block in program.code.block_ids() {
        let mut writes = Vec::new();
        liveness.walk_back(program, block, &mut live, |position, instr, live| {
            let is_logic = instr.opcode.gate().is_some() && !live.contains(Unit::SCC);
            if instr.reg(0) == Some(program.exec()) && (is_logic || as_move(instr).is_some()) {
                let dies = |reg: Reg| reg.units().all(|unit| !live.contains(unit));
                writes.push((position, instr.uses().all(|read| read.reg.first.is_exec() || dies(read.reg))));
            }
            true
        });
        for (position, source_dies) in writes {
            Site { program, block, position, saved: weights.instruction + weights.latency }.fuse(source_dies, tally);
        }
    }
}

/// One write of exec, after which SCC is dead or unchanged.
struct Site<'a> {
    program: &'a mut Program,
    block: BlockId,
    position: usize,
    saved: f64,
}

impl Site<'_> {
    fn fuse(&mut self, source_dies: bool, tally: &mut Tally) {
        let (instrs, exec) = (self.program.instrs(self.block), self.program.exec());
        let start = instrs[..self.position]
            .iter()
            .rposition(|it| it.writes(Unit::EXEC_LO) || it.pins_registers())
            .map_or(0, |at| at + 1);
        let saves = |&at: &usize| {
            as_move(&instrs[at])
                .is_some_and(|(to, from)| to.bank() == Bank::Sgpr && from.reg().is_some_and(|it| it.reg == exec))
        };
        let save = (start..self.position).rev().find(saves);
        let origins = [save.and_then(|at| instrs[at].origin), instrs[self.position].origin];
        // From gfx10.3 a save and a v_cmpx are faster than a compare and a saveexec.
        let context = self.program.context();
        let has_cmpx = context.has("gfx10-3-insts") || context.generation() < 10 && save.is_none();
        if has_cmpx
            && tally.is_on(Builtin::FuseCompare)
            && let Some(result) = self.fuse_compare(start, source_dies)
        {
            tally.note(Builtin::FuseCompare, self.block, origins, result.map(|()| self.saved));
            if result.is_ok() {
                return;
            }
        }
        if let Some(result) = save.filter(|_| tally.is_on(Builtin::FuseSaveexec)).and_then(|save| self.fuse_save(save))
        {
            tally.note(Builtin::FuseSaveexec, self.block, origins, result.map(|()| self.saved));
        }
    }

    fn fuse_compare(&mut self, start: usize, source_dies: bool) -> Option<Result<(), &'static str>> {
        let (instrs, exec) = (self.program.instrs(self.block), self.program.exec());
        let write = &instrs[self.position];
        let is_and = write.opcode.gate() == Some(Gate::AND.0) && write.reads(Unit::EXEC_LO);
        let mask = write
            .uses()
            .map(|read| read.reg)
            .find(|&reg| reg != exec)
            .filter(|_| is_and || as_move(write).is_some())?;
        let at =
            start + instrs[start..self.position].iter().rposition(|it| it.defs().any(|def| def.reg.overlaps(mask)))?;
        let compare = Some(&instrs[at])
            .filter(|it| it.opcode.is_compare() && it.reg(0) == Some(mask) && it.name().ends_with("_e64"))?;
        let between = &instrs[at + 1..self.position];
        if !source_dies || between.iter().any(|it| it.uses().any(|read| read.reg.overlaps(mask))) {
            return Some(Err("mask-has-one-reader"));
        } else if between.iter().any(|it| it.written_units().any(|unit| compare.reads(unit))) {
            return Some(Err("sources-unchanged"));
        }
        let keeps_result = self.program.context().generation() < 10;
        let name = compare.name().replace("V_CMP_", "V_CMPX_");
        let opcode = Opcode::named(&if keeps_result { name } else { name.replace("_e64", "_nosdst_e64") })?;
        let operands = &compare.operands[usize::from(!keeps_result)..compare.opcode.info().operands.len()];
        (operands.len() == opcode.info().operands.len()).then_some(())?;
        let fused =
            Instr { flags: compare.flags, origin: compare.origin, ..self.program.instr(opcode, operands.to_vec()) };
        self.program.instrs_mut(self.block)[self.position] = fused;
        self.program.instrs_mut(self.block).remove(at);
        Some(Ok(()))
    }

    fn fuse_save(&mut self, save: usize) -> Option<Result<(), &'static str>> {
        let (instrs, exec) = (self.program.instrs(self.block), self.program.exec());
        let (write, copy) = (&instrs[self.position], instrs[save].reg(0)?);
        let between = &instrs[save + 1..self.position];
        if between.iter().any(|it| it.defs().any(|def| def.reg.overlaps(copy))) {
            return Some(Err("exec-unchanged"));
        }
        let (operation, size) = write.name().rsplit_once('_').filter(|_| write.sources().count() == 2)?;
        let is_exec = |at: usize| write.reg(at).is_some_and(|reg| reg == exec || reg == copy);
        let (operation, source) = match (is_exec(1), is_exec(2)) {
            (false, true) => (operation.into(), 1),
            (true, false) if !operation.ends_with("N2") || self.program.context().generation() >= 9 => {
                (operation.replace("N2", "N1"), 2)
            }
            _ => return None,
        };
        let opcode = Opcode::named(&format!("{operation}_SAVEEXEC_{size}"))?;
        let fused = Instr {
            origin: write.origin,
            ..self.program.instr(opcode, [Operand::write(copy), write.operands[source].clone()])
        };
        // Whatever reads the copy must now follow the fused instruction.
        let (mut stay, mut follow): (Vec<&Instr>, Vec<&Instr>) = (Vec::new(), Vec::new());
        for instr in between {
            let follows = instr.uses().any(|read| read.reg.overlaps(copy))
                || follow.iter().any(|it| !can_cross(self.program, it, instr));
            (if follows { &mut follow } else { &mut stay }).push(instr);
        }
        let mut bare = write.clone();
        bare.operands.retain(|operand| operand.reg().is_none_or(|it| it.reg != copy));
        if follow.iter().any(|instr| !can_cross(self.program, instr, &bare)) {
            return Some(Err("readers-can-follow"));
        }
        let new: Vec<Instr> = stay.into_iter().chain([&fused]).chain(follow).cloned().collect();
        self.program.instrs_mut(self.block).splice(save..=self.position, new);
        Some(Ok(()))
    }
}
