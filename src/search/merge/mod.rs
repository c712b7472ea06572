//! Merges loads and stores. A merged access gets a new tuple, and copies that coalescing removes.

mod cover;
mod exact;
mod plan;
pub use cover::Cover;
mod runs;

use crate::backend::{BANKS, Groups};
use crate::cost::Weights;
use crate::machine::{Bank, BlockId, Family, Instr, Operand, Reg, Unit};
use crate::opcode;
use crate::program::{Intervals, Liveness, Names, Peaks, Program, fresh};
use crate::rules::{Builtin, Tally};
use plan::Merge;
use runs::Run;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Appetite {
    /// Merges where the weights say that it pays.
    Weighted,
    /// Merges for the fewest accesses, whatever copies it takes.
    Fewest,
    /// The same, and a solver improves or proves the choice. It gives up at this time, if there is one.
    Exact(Option<Instant>),
}

struct Merger<'a, 'r> {
    program: &'a Program,
    weights: &'a Weights,
    appetite: Appetite,
    tally: &'a mut Tally<'r>,
    groups: Groups,
    intervals: Intervals,
    pressure: [Peaks; 3],
    limits: [i32; 3],
    units: usize,
    /// What takes the place of each changed instruction, and what goes before others.
    replaced: BTreeMap<(BlockId, usize), Vec<Instr>>,
    preceded: BTreeMap<(BlockId, usize), Vec<Instr>>,
}

/// No merge makes more than `limits` registers live, or more than are live there already.
pub fn merge_accesses(
    program: &mut Program,
    weights: &Weights,
    appetite: Appetite,
    limits: [i32; 3],
    tally: &mut Tally,
) {
    // Apart, since a rising load and a sinking store could pass each other unseen.
    for stores in [false, true] {
        if program
            .code
            .instrs()
            .filter(|it| it.opcode.memory_form().is_some_and(|form| form.store == stores))
            .nth(1)
            .is_none()
        {
            continue;
        }
        let liveness = Liveness::new(program);
        let runs = runs::find_runs(program, &Names::new(program, &liveness), stores, tally);
        if runs.is_empty() {
            continue;
        }
        let mut merger = Merger::new(program, &liveness, weights, appetite, limits, tally);
        runs.iter().for_each(|run| merger.merge_run(run));
        let Merger { mut replaced, mut preceded, units, .. } = merger;
        for block in program.code.block_ids() {
            for (position, instr) in std::mem::take(program.instrs_mut(block)).into_iter().enumerate() {
                program.instrs_mut(block).extend(preceded.remove(&(block, position)).into_iter().flatten());
                match replaced.remove(&(block, position)) {
                    Some(new) => program.instrs_mut(block).extend(new),
                    None => program.instrs_mut(block).push(instr),
                }
            }
        }
        program.units = units;
    }
}

/// The choices that `Appetite::Exact` makes for the accesses that start in a block, without their registers.
pub fn merge_problems(program: &Program, weights: &Weights, block: BlockId, tally: &mut Tally) -> Vec<Cover> {
    let liveness = Liveness::new(program);
    let names = Names::new(program, &liveness);
    let runs: Vec<Run> =
        [false, true].into_iter().flat_map(|stores| runs::find_runs(program, &names, stores, tally)).collect();
    let merger = Merger::new(program, &liveness, weights, Appetite::Fewest, [0; 3], tally);
    runs.iter()
        .filter(|run| run.members[0].block == block)
        .map(|run| exact::cover(run, &merger.candidates(run)))
        .collect()
}

impl<'a, 'r> Merger<'a, 'r> {
    fn new(
        program: &'a Program,
        liveness: &Liveness,
        weights: &'a Weights,
        appetite: Appetite,
        limits: [i32; 3],
        tally: &'a mut Tally<'r>,
    ) -> Merger<'a, 'r> {
        let intervals = Intervals::new(program, liveness);
        Merger {
            program,
            weights,
            appetite,
            tally,
            groups: Groups::new(program),
            pressure: BANKS.map(|bank| Peaks::new(intervals.pressure(bank).into_iter())),
            intervals,
            limits,
            units: program.units,
            replaced: BTreeMap::new(),
            preceded: BTreeMap::new(),
        }
    }

    fn merge_run(&mut self, run: &Run) {
        let mut merges = self.choose(run);
        if let Appetite::Exact(limit) = self.appetite {
            merges = self.improve(run, merges, limit);
        }
        merges.iter().for_each(|merge| self.emit(run, merge));
    }

    /// Good merges, with their registers reserved.
    fn choose(&mut self, run: &Run) -> Vec<Merge> {
        let (mut left, mut chosen) = (run.by_offset(), Vec::new());
        let mut work = if self.tally.is_on(runs::rule_for(&run.form)) { vec![left.clone()] } else { Vec::new() };
        while let Some(members) = work.pop() {
            for merge in self.widest(run, &members) {
                if self.reserve(run, &merge) {
                    left.retain(|at| !merge.members.contains(at));
                    chosen.push(merge);
                } else if merge.members.len() > 2 {
                    // The members on each side of the longest wait may still fit.
                    let mut in_order = merge.members.clone();
                    in_order.sort_unstable();
                    let distance = |pair: &&[usize]| self.point(run, pair[1]) - self.point(run, pair[0]);
                    let cut = in_order.windows(2).max_by_key(distance).expect("there are several")[1];
                    let (early, late) = merge.members.iter().partition(|&&at| at < cut);
                    work.extend([early, late]);
                } else {
                    self.missed(run, &merge.members, merge.rule, "registers-free");
                }
            }
        }
        for merge in if run.form.family == Family::Lds { self.pairs(run, &left) } else { Vec::new() } {
            match self.reserve(run, &merge) {
                true => chosen.push(merge),
                false => self.missed(run, &merge.members, merge.rule, "registers-free"),
            }
        }
        chosen
    }

    fn point(&self, run: &Run, at: usize) -> usize {
        self.intervals.point(run.members[at].block, run.members[at].position) as usize
    }

    fn missed(&mut self, run: &Run, members: &[usize], rule: Builtin, condition: &'static str) {
        if condition != "same-base" {
            let origins = members.iter().map(|&at| run.members[at].instr(self.program).origin);
            self.tally.note(rule, run.members[members[0]].block, origins, Err(condition));
        }
    }

    /// Where a merge keeps more registers live than its members did, and how many.
    fn stretches(&self, run: &Run, merge: &Merge) -> Vec<(Range<usize>, i32)> {
        let anchor = self.point(run, merge.anchor);
        let stretch = |&at: &usize| {
            (
                anchor.min(self.point(run, at)) + 1..anchor.max(self.point(run, at)) + 1,
                run.members[at].data.len() as i32,
            )
        };
        let mut stretches: Vec<_> = merge.members.iter().map(stretch).filter(|it| !it.0.is_empty()).collect();
        let gap = merge.width() as i32 - merge.members.iter().map(|&at| run.members[at].data.len() as i32).sum::<i32>();
        stretches.push((anchor + 1..anchor + 2, gap.max(0)));
        stretches
    }

    /// Takes the registers for a merge, if they are free.
    fn reserve(&mut self, run: &Run, merge: &Merge) -> bool {
        let (stretches, bank) = (self.stretches(run, merge), run.members[0].data[0].bank() as usize);
        let all =
            stretches.iter().fold(stretches[0].0.clone(), |all, it| all.start.min(it.0.start)..all.end.max(it.0.end));
        let limit = self.limits[bank].max(self.pressure[bank].peak(all.clone()));
        stretches.into_iter().for_each(|(points, width)| self.pressure[bank].add(points, width));
        let fits = self.pressure[bank].peak(all) <= limit;
        if !fits {
            self.release(run, merge);
        }
        fits
    }

    fn release(&mut self, run: &Run, merge: &Merge) {
        let bank = run.members[0].data[0].bank() as usize;
        self.stretches(run, merge).into_iter().for_each(|(points, width)| self.pressure[bank].add(points, -width));
    }

    fn emit(&mut self, run: &Run, merge: &Merge) {
        let (program, form, anchor) = (self.program, &merge.form, &run.members[merge.anchor]);
        let Some(opcode) = form.opcode(form.is_scalar() && program.context().xnack()) else { return };
        // The two halves of an LDS pair store need not be neighbours.
        let apart = form.store && form.pair_stride.is_some();
        let width = if apart { form.dwords } else { merge.width() as u8 };
        let tuples: Vec<Reg> =
            (0..=usize::from(apart)).map(|_| fresh(&mut self.units, anchor.data[0].bank(), width)).collect();
        let slots: Vec<Unit> = tuples.iter().flat_map(|tuple| tuple.units()).collect();

        let model = anchor.instr(program);
        let old_form = model.opcode.memory_form().expect("it is a member");
        let values = 0..old_form.offset_position(model);
        let mut operands: Vec<Operand> =
            values.filter(|at| !old_form.data().contains(at)).map(|at| model.operands[at].clone()).collect();
        let mut code = Vec::new();
        if merge.rebase != 0 {
            code.push(self.rebased(&mut operands[0], merge.rebase));
        }
        let data = tuples.iter().map(|&tuple| if form.store { Operand::read(tuple) } else { Operand::write(tuple) });
        operands.splice(*form.data().start()..*form.data().start(), data);
        operands.extend(
            merge.starts.iter().map(|start| Operand::Imm((start - merge.rebase) / form.pair_stride.unwrap_or(1))),
        );
        operands.extend_from_slice(old_form.policy(model));
        let mut access = Instr { origin: model.origin, ..program.instr(opcode, operands) };
        access.operands.extend(
            model
                .operands
                .iter()
                .filter(|it| {
                    it.reg().is_some_and(|read| read.reg == Reg::M0 && read.implicit) && form.family != Family::Lds
                })
                .cloned(),
        );

        for member in merge.members.iter().map(|&at| &run.members[at]) {
            let old = member.instr(program);
            access.accesses.extend(old.accesses.iter().copied());
            let first = merge.slot(member.start);
            let step = if form.is_scalar() && first.is_multiple_of(2) && member.data.len() % 2 == 0 { 2 } else { 1 };
            let copy = |dword: usize| {
                let (own, slot) = (Reg::new(member.data[dword], step), Reg::new(slots[first + dword], step));
                let (to, from) = if form.store { (slot, own) } else { (own, slot) };
                Instr { origin: old.origin, ..program.copy(to, Operand::read(from)) }
            };
            self.replaced.insert(
                (member.block, member.position),
                (0..member.data.len()).step_by(step.into()).map(copy).collect(),
            );
        }
        code.push(access);
        let place = if form.store { &mut self.replaced } else { &mut self.preceded };
        place.entry((anchor.block, anchor.position)).or_default().extend(code);
        let origins = merge.members.iter().map(|&at| run.members[at].instr(program).origin);
        self.tally.note(merge.rule, anchor.block, origins, Ok(merge.saved % plan::FEWEST));
    }

    /// Points `base` at a new register, and returns the addition that fills it.
    fn rebased(&mut self, base: &mut Operand, addend: i64) -> Instr {
        let sum = fresh(&mut self.units, Bank::Vgpr, 1);
        let old = std::mem::replace(base, Operand::read(sum));
        self.program.instr(opcode!("V_ADD_U32_e64"), [Operand::write(sum), Operand::Imm(addend), old, Operand::Imm(0)])
    }
}
