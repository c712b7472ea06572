//! Turns allocated code into a [`Program`]. Moves, spills and reloads all become copies, and fused
//! exec operations come apart, so that the search owes nothing to LLVM's choices.

use super::{Liveness, Program, is_place};
use crate::machine::{
    Bank, BlockId, Cfg, Encoding, Function, Instr, InstrId, Opcode, Operand, Reg, RegOperand, SlotId, Unit, UnitSet,
    is_inline,
};
use crate::opcode;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What lifting took out of a function, and what new code may use in its place.
#[derive(Clone, Default)]
pub struct Lifted {
    /// The debug instructions that stood before each instruction.
    pub debug: Vec<(BlockId, Option<InstrId>, Instr)>,
    /// The spill slots whose contents became variables, and the stack pointer that addressed them.
    pub slots: Vec<SlotId>,
    pub stack_pointer: Option<Operand>,
    /// The VGPRs whose lanes became variables.
    pub carriers: Vec<Unit>,
}

/// `function` is normalized. With `unspill`, the contents of spill slots and lanes become variables.
pub fn lift(function: &Function, unspill: bool) -> Result<(Program, Lifted), &'static str> {
    let (context, cfg) = (&function.context, Cfg::new(function));
    if !cfg.is_reducible() || cfg.order().len() != function.blocks.len() || !cfg.predecessors(BlockId::ENTRY).is_empty()
    {
        return Err("its control flow is irreducible, has unreachable blocks or returns to the entry");
    }
    if function.instrs().any(|instr| instr.name().starts_with("S_SET_GPR_IDX") || instr.name() == "INLINEASM_BR") {
        return Err("it switches register indexing on, or branches from inline assembly");
    }
    let mut pinned = context.reserved;
    pinned.extend((108..256).map(Unit));
    if !context.is_entry() {
        // Their saves and restores are already in the code, and no return says that it reads them.
        pinned.extend(context.callee_saved.iter().filter(|unit| unit.bank() == Bank::Sgpr));
    }
    context.exec().units().chain([Unit::M0, Unit::SCC]).for_each(|unit| pinned.remove(unit));
    let program = Program {
        code: function.clone(),
        cfg: Arc::new(cfg),
        pinned,
        kept: UnitSet::default(),
        units: Unit::COUNT,
        wave64: context.wave64(),
        has_helper_lanes: function
            .instrs()
            .any(|instr| ["S_WQM", "ENTER_STRICT"].iter().any(|it| instr.name().starts_with(it))),
        has_calls: function.instrs().any(|instr| instr.opcode.info().call),
    };
    let mut lifter = Lifter { program, lifted: Lifted::default(), cells: FxHashMap::default(), out: Vec::new() };
    if unspill {
        lifter.choose_spills(function);
    }
    for block in function.block_ids() {
        let instrs = std::mem::take(lifter.program.instrs_mut(block));
        let mut waiting = lifter.lifted.debug.len();
        for instr in instrs {
            if instr.is_debug() {
                lifter.lifted.debug.push((block, None, instr));
                continue;
            }
            lifter.lifted.debug[waiting..].iter_mut().for_each(|debug| debug.1 = instr.origin);
            waiting = lifter.lifted.debug.len();
            let (first, origin) = (lifter.out.len(), instr.origin);
            lifter.lift(instr);
            lifter.out[first..].iter_mut().for_each(|instr| instr.origin = origin);
        }
        *lifter.program.instrs_mut(block) = std::mem::take(&mut lifter.out);
    }
    let Lifter { mut program, lifted, cells, .. } = lifter;
    program.code.slots.retain(|slot| !lifted.slots.contains(&slot.id));
    if !cells.is_empty() {
        // LLVM stores nothing on a path where the spilled value is undefined.
        let liveness = Liveness::new(&program);
        let unset = liveness.live_in(BlockId::ENTRY).iter().filter(|unit| unit.is_variable());
        let definitions: Vec<Instr> = unset.map(|&unit| program.undefined(Reg::new(unit, 1))).collect();
        program.instrs_mut(BlockId::ENTRY).splice(..0, definitions);
    }
    program.split_webs();
    Ok((program, lifted))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Scratch(SlotId, usize),
    Lane(Unit, i64),
}

struct Lifter {
    program: Program,
    lifted: Lifted,
    cells: FxHashMap<Cell, Reg>,
    out: Vec<Instr>,
}

impl Lifter {
    /// Picks the slots and carriers that nothing but plain spills and reloads touch.
    fn choose_spills(&mut self, function: &Function) {
        let mut slots: Vec<SlotId> = function.slots.iter().filter(|slot| slot.spill).map(|slot| slot.id).collect();
        let (mut carriers, mut others) = (UnitSet::default(), UnitSet::default());
        for instr in function.instrs().filter(|instr| !instr.is_debug() && instr.opcode != opcode!("IMPLICIT_DEF")) {
            let is_plain = |def| !instr.keeps_part_of(def) && !function.context.reserved.contains(def.reg.first);
            if instr.spill_cell().is_some() && instr.defs().all(is_plain) {
                self.lifted.stack_pointer = Some(instr.operands[2].clone());
            } else {
                slots.retain(|&slot| !instr.operands.contains(&Operand::Slot(slot)));
            }
            match instr.spill_lane() {
                Some((carrier, _)) => carriers.insert(carrier),
                None => others.extend(instr.regs().flat_map(|operand| operand.reg.units())),
            }
        }
        // Frame lowering saves a callable function's whole-wave VGPRs in slots that no instruction names yet.
        let named: Vec<SlotId> = function.instrs().filter_map(Instr::spill_cell).map(|cell| cell.0).collect();
        slots.retain(|slot| function.context.is_entry() || named.contains(slot));
        // A slot may hold lanes that another path wrote, where a write keeps its old lanes.
        let hides_lanes = function.instrs().any(|instr| {
            instr.opcode.is(Encoding::Valu)
                && !instr.opcode.crosses_lanes()
                && instr.defs().any(|def| def.reg.half.is_none() && instr.keeps_part_of(def))
        });
        self.lifted.slots = if hides_lanes { Vec::new() } else { slots };
        // Frame lowering counts on the lanes of a function that is called.
        if function.context.is_entry() {
            others.extend(function.instrs().filter_map(Instr::clobbers).flat_map(UnitSet::iter));
            self.lifted.carriers = carriers.without(&others).iter().collect();
        }
    }

    fn cell(&mut self, cell: Cell, bank: Bank) -> Reg {
        *self.cells.entry(cell).or_insert_with(|| self.program.fresh(bank, 1))
    }

    fn lift(&mut self, mut instr: Instr) {
        self.program.fit_exec(&mut instr);
        instr.regs_mut().for_each(|operand| (operand.kill, operand.dead) = (false, false));
        let name = instr.name();
        let has_extras = instr.operands.len() > 2 + usize::from(instr.reads(Unit::EXEC_LO) && !name.starts_with("S_"));
        if let Some((slot, first)) = instr.spill_cell().filter(|cell| self.lifted.slots.contains(&cell.0)) {
            let data = *instr.operands[0].reg().expect("a spill names a register");
            for dword in 0..usize::from(data.reg.width) {
                let cell = self.cell(Cell::Scratch(slot, first + dword), Bank::Vgpr);
                self.transfer(RegOperand { reg: data.reg.part(dword, 1), ..data }, cell);
            }
        } else if let Some((carrier, lane)) = instr.spill_lane().filter(|lane| self.lifted.carriers.contains(&lane.0)) {
            let cell = self.cell(Cell::Lane(carrier, lane), Bank::Sgpr);
            let data = instr.regs().find(|operand| !operand.reg.first.is_vector()).expect("a lane holds an SGPR");
            self.transfer(*data, cell);
        } else if name == "IMPLICIT_DEF" {
            let units = instr.written_units().filter(|unit| !self.lifted.carriers.contains(unit));
            if instr.reg(0).is_some_and(|reg| reg.half.is_none()) {
                self.out.extend(units.map(|unit| self.program.undefined(Reg::new(unit, 1))));
            }
        } else if let Some((to, from)) = plain_move(&instr).filter(|_| !has_extras || name == "COPY") {
            self.split_move(to, from);
        } else if let Some((operation, size)) = name
            .split_once("_SAVEEXEC")
            .filter(|_| instr.reg(0).is_some_and(|to| to.width == self.program.exec().width))
        {
            self.split_saveexec(&instr, operation, size);
        } else if name.starts_with("V_CMPX") && name.ends_with("_nosdst_e64") {
            self.split_cmpx(instr);
        } else {
            let long = instr.widened().filter(|long| long.fits_operand_limits(self.program.context()));
            self.out.push(long.unwrap_or(instr));
        }
    }

    fn transfer(&mut self, data: RegOperand, cell: Reg) {
        self.out.push(match data {
            _ if data.def => self.program.copy(data.reg, Operand::read(cell)),
            _ if data.undef => self.program.undefined(cell),
            _ => self.program.copy(cell, Operand::read(data.reg)),
        });
    }

    /// Moves go dword by dword, except the pairs that one instruction can move.
    fn split_move(&mut self, to: Reg, from: Operand) {
        let source = from.reg().map(|from| from.reg);
        let moves_pairs = !to.first.is_vector() && source.is_none_or(|from| from.first.index() % 2 == 0);
        let step = if moves_pairs && to.first.index().is_multiple_of(2) && to.width.is_multiple_of(2) { 2 } else { 1 };
        let first = self.out.len();
        for offset in (0..usize::from(to.width)).step_by(step) {
            let part = to.part(offset, step as u8);
            match from {
                Operand::Reg(from) if from.undef => {
                    self.out.extend(part.units().map(|unit| self.program.undefined(Reg::new(unit, 1))))
                }
                Operand::Reg(from) if from.reg == to => {}
                Operand::Reg(from) => {
                    self.out.push(self.program.copy(part, Operand::read(from.reg.part(offset, part.width))))
                }
                Operand::Imm(value) if step == 2 => self.out.push(self.program.copy(part, Operand::Imm(value))),
                _ => {
                    let dword = (from.imm().expect("a plain move") >> (32 * offset)) as i32;
                    self.out.push(self.program.copy(part, Operand::Imm(dword.into())));
                }
            }
        }
        if source.is_some_and(|from| from.overlaps(to) && from.first < to.first) {
            self.out[first..].reverse();
        }
    }

    fn split_saveexec(&mut self, instr: &Instr, operation: &str, size: &str) {
        let exec = self.program.exec();
        let mut sources = [instr.operands[1].clone(), Operand::read(exec)];
        if operation.ends_with("N1") {
            sources.reverse();
        }
        let logic = Opcode::named(&format!("{}{size}", operation.replace("N1", "N2"))).expect("each has a plain twin");
        let saved = self.program.fresh(Bank::Sgpr, exec.width);
        self.out.extend([
            self.program.copy(saved, Operand::read(exec)),
            self.program.instr(logic, [Operand::write(exec)].into_iter().chain(sources)),
            self.program.copy(instr.reg(0).expect("saveexec has a result"), Operand::read(saved)),
        ]);
    }

    fn split_cmpx(&mut self, mut instr: Instr) {
        let compare = Opcode::named(&instr.name().replace("V_CMPX", "V_CMP").replace("_nosdst", ""));
        let count = instr.opcode.info().operands.len();
        let Some(compare) = compare.filter(|compare| compare.info().operands.len() == count + 1) else {
            return self.out.push(instr);
        };
        let mask = self.program.fresh(Bank::Sgpr, self.program.exec().width);
        let operands = [Operand::write(mask)].into_iter().chain(instr.operands.drain(..count));
        self.out.push(Instr { flags: instr.flags, ..self.program.instr(compare, operands) });
        self.out.push(self.program.copy(self.program.exec(), Operand::read(mask)));
    }
}

fn plain_move(instr: &Instr) -> Option<(Reg, Operand)> {
    let to = instr.operands.first()?.reg()?;
    let from = match (instr.name(), instr.operands.get(1)?) {
        ("COPY", Operand::Reg(from)) if from.reg.width == to.reg.width => Operand::Reg(*from),
        ("S_MOVK_I32", Operand::Imm(value)) => Operand::Imm((*value as i16).into()),
        ("S_MOV_B64", Operand::Imm(value)) if !is_inline(*value, 64) && !(0..1 << 31).contains(value) => return None,
        (
            "S_MOV_B32"
            | "S_MOV_B64"
            | "S_MOV_B64_IMM_PSEUDO"
            | "V_MOV_B32_e32"
            | "V_MOV_B32_e64"
            | "V_MOV_B64_PSEUDO"
            | "V_ACCVGPR_READ_B32_e64"
            | "V_ACCVGPR_WRITE_B32_e64"
            | "AV_MOV_B32_IMM_PSEUDO"
            | "AV_MOV_B64_IMM_PSEUDO",
            from @ (Operand::Reg(_) | Operand::Imm(_)),
        ) => from.clone(),
        _ => return None,
    };
    let is_plain = is_place(to.reg) && from.reg().is_none_or(|from| is_place(from.reg));
    (is_plain && !instr.keeps_part_of(to)).then_some((to.reg, from))
}
