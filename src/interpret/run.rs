//! Runs one wave through a function, and lists all that can be seen of it.

use super::memory::Memory;
use super::wave::{Wave, lanes, mix, mix_text};
use super::{scalar, vector};
use crate::machine::{Bank, BlockId, Effect, Function, Instr, Operand, Unit, UnitSet};

/// One value that an effect shows to the world.
#[derive(Clone, Copy)]
pub struct Observation {
    /// What kind of thing it is, and the value.
    pub seen: (u64, u64),
    pub position: usize,
    pub unit: Option<Unit>,
    pub lane: usize,
    pub fault: Option<&'static str>,
}

pub struct Run<'a> {
    pub function: &'a Function,
    pub wave: Wave,
    pub memory: Memory,
    /// Of the last block.
    pub trace: Vec<Observation>,
}

/// Where a block leads.
#[derive(Clone, Copy, PartialEq)]
pub struct Exit {
    pub next: Option<BlockId>,
    /// A uniform branch under an exec mask that is not zero decided it.
    pub is_uniform: bool,
    pub tests_vcc: bool,
}

impl Run<'_> {
    pub fn block(&mut self, block: BlockId) -> Exit {
        self.trace.clear();
        let code = self.function.block(block);
        let falls_into = Some(BlockId(block.0 + 1)).filter(|next| code.successors.contains(next));
        let mut exit = Exit { next: falls_into, is_uniform: false, tests_vcc: false };
        for (position, instr) in code.instrs.iter().enumerate().filter(|(_, instr)| !instr.is_debug()) {
            if let Some(&Operand::Block(target)) = instr.operands.first().filter(|_| instr.opcode.info().branch) {
                let (is_taken, is_uniform) = self.condition(instr);
                exit.is_uniform |= is_uniform && self.wave.exec() != 0;
                exit.tests_vcc |= instr.reads(Unit::VCC_LO);
                if is_taken {
                    exit.next = Some(target);
                    break;
                }
            } else {
                self.step(instr, position);
                exit.next = exit.next.filter(|_| !instr.opcode.info().returns);
            }
        }
        self.show_stores();
        let last = code
            .instrs
            .iter()
            .position(|instr| instr.opcode.info().terminator)
            .unwrap_or(code.instrs.len().saturating_sub(1));
        self.observe((1, exit.next.map_or(u64::MAX, |next| next.0.into())), last, None, 0);
        exit
    }

    fn condition(&self, branch: &Instr) -> (bool, bool) {
        let (wave, vcc) = (&self.wave, Operand::read(self.function.context.vcc()));
        match branch.name() {
            "S_CBRANCH_SCC0" => (!wave.scc(), true),
            "S_CBRANCH_SCC1" => (wave.scc(), true),
            "S_CBRANCH_VCCZ" => (wave.read(&vcc, 0) == 0, true),
            "S_CBRANCH_VCCNZ" => (wave.read(&vcc, 0) != 0, true),
            "S_CBRANCH_EXECZ" => (wave.exec() == 0, false),
            "S_CBRANCH_EXECNZ" | "SI_WATERFALL_LOOP" => (wave.exec() != 0, false),
            _ => (true, false),
        }
    }

    fn observe(&mut self, seen: (u64, u64), position: usize, unit: Option<Unit>, lane: usize) {
        self.trace.push(Observation { seen, position, unit, lane, fault: None });
    }

    fn show_stores(&mut self) {
        for ((lane, memory, address), (value, position, unit)) in std::mem::take(&mut self.memory.fresh) {
            self.observe((mix(mix(memory, address), lane as u64), value.into()), position, unit, lane);
        }
    }

    pub fn step(&mut self, instr: &Instr, position: usize) {
        let (wave, effect) = (&mut self.wave, instr.effect());
        let form = instr.opcode.memory_form().filter(|form| form.offsets(instr).is_some());
        if vector::transfer(wave, instr, &self.function.context.reserved)
            .or_else(|| scalar::execute(wave, instr))
            .is_some()
        {
            return;
        }
        match (effect, form) {
            (Effect::Pure, _) => vector::execute(wave, instr, 0),
            (Effect::Load | Effect::Store, Some(form)) => {
                if let Err((lane, cause)) = self.memory.access(wave, instr, position, form) {
                    self.trace.push(Observation { seen: (0, 0), position, unit: None, lane, fault: Some(cause) });
                }
            }
            (Effect::Load, None) => {
                vector::execute(wave, instr, if instr.is_constant_load() { 0 } else { self.memory.epoch + 1 })
            }
            (Effect::Store, None) => {
                for lane in lanes(wave.exec()) {
                    let all = (0..instr.opcode.info().operands.len())
                        .map(|at| wave.source(instr, at, lane))
                        .fold(mix_text(0, instr.name()), mix);
                    self.memory.fresh.insert((lane, u64::MAX, all), (0, position, None));
                }
            }
            _ => self.ordered(instr, position),
        }
    }

    fn ordered(&mut self, instr: &Instr, position: usize) {
        let (context, info, exec) = (&self.function.context, instr.opcode.info(), self.wave.exec());
        self.show_stores();
        self.observe(
            (mix_text(2, instr.name()), if instr.reads(Unit::EXEC_LO) { exec } else { 0 }),
            position,
            Some(Unit::EXEC_LO),
            0,
        );
        let kept =
            context.callee_saved.iter().filter(|unit| unit.bank() == Bank::Sgpr && info.returns && !context.is_entry());
        for (unit, number) in
            instr.uses().flat_map(|read| read.reg.units()).filter(|unit| !unit.is_exec()).chain(kept).zip(3..)
        {
            for lane in lanes(if unit.is_vector() { exec } else { 1 }) {
                self.observe((number, self.wave.get(unit, lane).into()), position, Some(unit), lane);
            }
        }
        let constants = instr.operands.iter().filter(|operand| operand.reg().is_none());
        self.observe((2, constants.map(|operand| self.wave.read(operand, 0)).fold(0, mix)), position, None, 0);
        self.memory.synchronize();
        for unit in
            instr.clobbers().into_iter().flat_map(UnitSet::iter).filter(|&unit| !context.reserved.contains(unit))
        {
            self.wave.forget(unit, exec);
        }
        for (unit, number) in instr.written_units().zip(0..).filter(|(unit, _)| !unit.is_exec()) {
            for lane in lanes(if unit.is_vector() { exec } else { 1 }) {
                self.wave.set(
                    unit,
                    lane,
                    mix(mix(self.wave.seed, self.memory.epoch), number << 6 | lane as u64) as u32,
                );
            }
        }
    }
}
