//! Runs one block of each function on terms: first the original, then the new one against it.

use super::alu::{Inputs, apply, evaluate};
use super::effects::Events;
use super::footprint::Footprints;
use super::state::{ALL_LANES, Content, Lanes, Location, State};
use super::terms::{Args, Head, Term, Terms};
use crate::machine::{BlockId, Cfg, Effect, Half, Instr, Operand, Reg, RegOperand, Unit, UnitSet, is_inline};
use crate::opcode;
use rustc_hash::{FxHashMap, FxHashSet};

/// What one pass over both functions builds up.
#[derive(Default)]
pub struct Pass<'a> {
    pub terms: Terms,
    pub footprints: Footprints<'a>,
    pub symbols: FxHashMap<&'a Operand, Term>,
    /// For each value of exec, the blocks from which on it is known not to be zero.
    pub not_zero: FxHashMap<Lanes, Vec<BlockId>>,
    pub leaves_with_threads: FxHashSet<BlockId>,
    /// For each block with a uniform branch, its condition, and the successor that it takes if that is set.
    pub branches: FxHashMap<BlockId, (Term, BlockId)>,
    /// For each instruction of the original that reads inactive lanes, where its sources were written.
    pub lane_sources: FxHashMap<(BlockId, Term), Vec<Content>>,
}

impl Pass<'_> {
    /// Whether a value of exec is known not to be zero in a block.
    pub fn has_threads(&self, cfg: &Cfg, block: BlockId, exec: Lanes) -> bool {
        self.not_zero.get(&exec).is_some_and(|blocks| blocks.iter().rev().any(|&from| cfg.dominates(from, block)))
    }
}

pub struct Walk<'a, 'w> {
    pub pass: &'w mut Pass<'a>,
    pub cfg: &'w Cfg,
    /// Registers that a callee or the caller sees without any operand saying so.
    pub shared: UnitSet,
    pub block: BlockId,
    pub events: Events<'a>,
    /// The masks under which the original works on threads in this block. Under any other, a write
    /// would destroy the values of threads that are elsewhere.
    pub thread_masks: Vec<Lanes>,
    pub is_original: bool,
    pub in_whole_wave: bool,
}

impl<'a> Walk<'a, '_> {
    pub fn step(&mut self, state: &mut State<'a>, original: &'a Instr) -> Result<(), String> {
        if original.is_debug() {
            return Ok(());
        } else if original.opcode == opcode!("IMPLICIT_DEF") {
            original
                .defs()
                .filter(|def| def.reg.half.is_none())
                .flat_map(|def| def.reg.units())
                .for_each(|unit| state.destroy(unit));
            return Ok(());
        }
        let mut adjusted = original.widened();
        let context = &state.function.context;
        let (exec, is_wave64) = (state.exec(), state.is_wave64);
        if !is_wave64 && original.defs().any(|def| def.implicit && def.reg == Reg::EXEC) {
            let narrow = adjusted.get_or_insert_with(|| original.clone());
            narrow.regs_mut().filter(|it| it.implicit && it.reg == Reg::EXEC).for_each(|it| it.reg = Reg::EXEC_LO);
        }
        if self.is_idle_switch(state, original) {
            let copy = original.defs().next().filter(|def| !def.reg.first.is_exec());
            for (unit, term) in copy.into_iter().flat_map(|def| def.reg.units()).zip(exec) {
                state.set(unit, Content::whole(term, self.block));
            }
            original.written_units().filter(|&unit| unit == Unit::SCC).for_each(|unit| state.destroy(unit));
            return Ok(());
        }
        let (instr, reserved) = (adjusted.as_ref().unwrap_or(original), context.reserved);
        let cells = state.cells(instr);
        let writes_threads = instr.written_units().any(|unit| unit.is_vector() && !reserved.contains(unit))
            || cells.is_some() && instr.spill_cell().is_some_and(|_| instr.uses().any(|it| it.reg.first.is_vector()));
        self.in_whole_wave =
            instr.name().starts_with("ENTER_STRICT") || self.in_whole_wave && !instr.writes(Unit::EXEC_LO);
        let has_lanes = instr.regs().any(|operand| operand.reg.first.is_vector()) && instr.reads(Unit::EXEC_LO);
        let is_known_mask = self.thread_masks.contains(&exec);
        if self.is_original && !is_known_mask && (writes_threads || has_lanes && !self.in_whole_wave) {
            self.thread_masks.push(exec);
        } else if !self.is_original && !is_known_mask && writes_threads && instr.reads(Unit::EXEC_LO) {
            return Err("it writes lanes under an exec mask that the original does not use here".into());
        }

        let inputs: Inputs = (0..instr.operands.len()).map(|at| self.input(state, instr, original, at)).collect();
        let mut outcome = Ok(());
        let mut results: Args = match cells {
            Some(cells) if instr.opcode.info().may_store || instr.opcode == opcode!("SI_SPILL_S32_TO_VGPR") => {
                let data = usize::from(instr.spill_lane().is_some());
                let lanes = if instr.spill_cell().is_some() { exec } else { ALL_LANES };
                instr.written_units().filter(|unit| !unit.is_vector()).for_each(|unit| state.destroy(unit));
                for (&cell, &term) in cells.iter().zip(&inputs[data]) {
                    state.set(cell, Content { term, block: self.block, lanes });
                }
                return Ok(());
            }
            Some(cells) => cells.into_iter().map(|cell| self.read(state, cell)).collect(),
            None if is_move(instr, &inputs) => inputs[1].clone(),
            None if instr.effect() == Effect::Pure => evaluate(&mut self.pass.terms, instr, &inputs, exec),
            None => self.effect(state, instr, original, &inputs).unwrap_or_else(|cause| {
                outcome = Err(cause);
                Args::new()
            }),
        };
        // These are no ordinary moves only because they keep their place.
        if instr.name().starts_with("EXIT_STRICT") {
            results.clone_from(&inputs[1]);
        } else if instr.name().starts_with("ENTER_STRICT") {
            results.iter_mut().zip(exec).take(1 + usize::from(is_wave64)).for_each(|(result, old)| *result = old);
        }
        if instr.opcode.reads_inactive_lanes() && instr.spill_lane().is_none() {
            outcome = outcome.and(self.check_lane_sources(state, instr, &inputs));
        }
        if let Some(clobbered) = instr.clobbers() {
            let is_lost = |unit: &Unit| !reserved.contains(*unit) || unit.is_vector();
            clobbered.iter().filter(is_lost).for_each(|unit| state.destroy(unit));
        }
        let mut results = results.into_iter().chain(std::iter::repeat(Term::UNDEFINED));
        for def in instr.defs() {
            for (unit, term) in def.reg.units().zip(results.by_ref()) {
                let content = self.written(state, instr, def, unit, term, exec);
                state.set(unit, content);
            }
        }
        outcome
    }

    /// Whether it enters or leaves strict whole-quad mode, and exec has whole quads before and after.
    fn is_idle_switch(&self, state: &State, instr: &Instr) -> bool {
        let (terms, exec) = (&self.pass.terms, &state.exec()[..1 + usize::from(state.is_wave64)]);
        let widening = Head::Apply(if state.is_wave64 { opcode!("S_WQM_B64") } else { opcode!("S_WQM_B32") });
        let is_whole = || {
            exec.iter().zip(0..).all(|(&half, dword)| {
                matches!(terms.node(half), (Head::Dword(at), &[whole, ..]) if at == dword && terms.node(whole).0 == widening)
            })
        };
        let restores_same = |saved: Reg| saved.units().map(|unit| state.get(unit).term).eq(exec.iter().copied());
        instr.opcode == opcode!("ENTER_STRICT_WQM") && is_whole()
            || instr.opcode == opcode!("EXIT_STRICT_WQM") && is_whole() && instr.reg(1).is_some_and(restores_same)
    }

    fn written(
        &mut self,
        state: &State,
        instr: &Instr,
        def: &RegOperand,
        unit: Unit,
        mut term: Term,
        exec: Lanes,
    ) -> Content {
        let (terms, old) = (&mut self.pass.terms, state.get(unit).term);
        if let Some(half) = def.reg.half {
            term = terms.make(Head::WithHalf(half == Half::High), [term, old]);
        }
        let is_whole_wave = unit.is_vector() && state.function.context.reserved.contains(unit);
        let keeps_lanes =
            is_whole_wave || unit.is_vector() && instr.uses().any(|read| read.implicit && read.reg.contains(unit));
        if keeps_lanes {
            term = terms.make(Head::Partial, [term, exec[0], exec[1], old]);
        }
        let covers_all = keeps_lanes || !unit.is_vector() || !instr.reads(Unit::EXEC_LO);
        Content { term, block: self.block, lanes: if covers_all { ALL_LANES } else { exec } }
    }

    /// A vector value that this block wrote under a narrower mask is another value under `lanes`.
    pub fn seen_by(&mut self, content: Content, lanes: Lanes) -> Term {
        let terms = &mut self.pass.terms;
        let is_whole = content.block != self.block || content.lanes == ALL_LANES || content.term == Term::UNDEFINED;
        if is_whole || terms.is_subset(&lanes, &content.lanes) {
            content.term
        } else {
            terms.make(Head::Partial, [content.term, content.lanes[0], content.lanes[1]])
        }
    }

    fn read(&mut self, state: &State, location: Location) -> Term {
        self.seen_by(state.get(location), state.exec())
    }

    fn input(&mut self, state: &State, instr: &Instr, original: &'a Instr, at: usize) -> Args {
        let declared = instr.opcode.info().operands.get(at);
        let terms = &mut self.pass.terms;
        let one = |term| Args::from_slice(&[term]);
        match &instr.operands[at] {
            Operand::Reg(operand) if operand.def => Args::new(),
            Operand::Reg(operand) if operand.undef => operand.reg.units().map(|_| Term::UNDEFINED).collect(),
            Operand::Reg(operand) if operand.reg.first.is_null() => operand.reg.units().map(|_| Term::ZERO).collect(),
            Operand::Reg(operand) if operand.implicit && operand.reg.first.is_exec() => Args::from_slice(&state.exec()),
            Operand::Reg(operand) => {
                let ignores_exec = !instr.reads(Unit::EXEC_LO);
                let dwords: Args = operand
                    .reg
                    .units()
                    .map(|unit| if ignores_exec { state.get(unit).term } else { self.read(state, unit.into()) })
                    .collect();
                operand
                    .reg
                    .half
                    .map_or(dwords.clone(), |half| one(self.pass.terms.make(Head::Half(half == Half::High), dwords)))
            }
            &Operand::Imm(value) => {
                let is_move = at == 1 && MOVES.contains(&instr.name());
                let bits = declared.and_then(|it| it.class).map_or(32, |class| class.bits);
                let is_plain = declared.is_some_and(|it| it.takes_plain_constant());
                let is_exact = is_inline(value, 64)
                    || is_move && (instr.name().ends_with("PSEUDO") || (0..1 << 31).contains(&value));
                match if is_move { 32 * instr.reg(0).map_or(0, |to| u16::from(to.width)) } else { bits } {
                    _ if instr.opcode == opcode!("S_MOVK_I32") => one(terms.constant(value as i16 as u32)),
                    32 if is_plain || is_move => one(terms.constant(value as u32)),
                    64 if (is_plain || is_move) && is_exact => {
                        [value as u32, (value >> 32) as u32].iter().map(|&half| terms.constant(half)).collect()
                    }
                    _ => one(terms.make(Head::Field(value), [])),
                }
            }
            other => {
                let (other, next) = (
                    original.operands.iter().find(|it| *it == other).expect("widening keeps it"),
                    self.pass.symbols.len(),
                );
                one(*self.pass.symbols.entry(other).or_insert_with(|| terms.make(Head::Symbol(next as u32), [])))
            }
        }
    }

    /// Inactive lanes hold the same only if no later or narrower write stands between them and the reader.
    fn check_lane_sources(&mut self, state: &State, instr: &Instr, inputs: &Inputs) -> Result<(), String> {
        let key = (self.block, apply(&mut self.pass.terms, instr, inputs, instr.opcode));
        let units = || instr.read_units().filter(|unit| unit.is_vector());
        if self.is_original {
            self.pass.lane_sources.entry(key).or_default().extend(units().map(|unit| state.get(unit)));
            return Ok(());
        }
        let (Pass { terms, lane_sources, .. }, count) = (&mut *self.pass, units().count().max(1));
        let mut covers = |new: Content, old: &Content| {
            self.cfg.dominates(new.block, old.block)
                && (new.block != old.block || terms.is_subset(&old.lanes, &new.lanes))
        };
        let is_covered = lane_sources.get(&key).is_none_or(|all| {
            all.chunks(count).any(|old| units().zip(old).all(|(unit, old)| covers(state.get(unit), old)))
                || all.is_empty()
        });
        is_covered.then_some(()).ok_or_else(|| "it reads inactive lanes that may not hold the value".into())
    }
}

const MOVES: [&str; 12] = [
    "COPY",
    "S_MOV_B32",
    "S_MOV_B64",
    "S_MOVK_I32",
    "S_MOV_B64_IMM_PSEUDO",
    "V_MOV_B32_e32",
    "V_MOV_B32_e64",
    "V_MOV_B64_PSEUDO",
    "V_ACCVGPR_READ_B32_e64",
    "V_ACCVGPR_WRITE_B32_e64",
    "AV_MOV_B32_IMM_PSEUDO",
    "AV_MOV_B64_IMM_PSEUDO",
];

fn is_move(instr: &Instr, inputs: &Inputs) -> bool {
    let Some(to) = instr.reg(0).filter(|_| MOVES.contains(&instr.name())) else { return false };
    let source_fits =
        instr.reg(1).is_none_or(|from| from != Reg::SCC && (to.first.is_vector() || !from.first.is_vector()));
    to != Reg::SCC && source_fits && inputs[1].len() == instr.written_units().count()
}
