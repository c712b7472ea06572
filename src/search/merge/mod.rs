//! Merges loads and stores. A merged access gets a new tuple, and copies that coalescing removes.

mod plan;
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

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Appetite {
    /// Merges where the weights say that it pays.
    Weighted,
    /// Merges for the fewest accesses, whatever copies it takes.
    Fewest,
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

/// No merge makes more than `limits` registers live, unless it adds next to nothing. Returns
/// whether the code changed.
pub fn merge_accesses(
    program: &mut Program,
    weights: &Weights,
    appetite: Appetite,
    limits: [i32; 3],
    tally: &mut Tally,
) -> bool {
    let mut changed = false;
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
        let intervals = Intervals::new(program, &liveness);
        let mut merger = Merger {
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
        };
        runs.iter().for_each(|run| merger.merge_run(run));
        let Merger { mut replaced, mut preceded, units, .. } = merger;
        changed |= !replaced.is_empty();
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
    changed
}

impl Merger<'_, '_> {
    fn merge_run(&mut self, run: &Run) {
        let mut left: Vec<usize> = (0..run.members.len()).collect();
        left.sort_by_key(|&at| (run.members[at].start, run.members[at].end()));
        let mut work = if self.tally.is_on(runs::rule_for(&run.form)) { vec![left.clone()] } else { Vec::new() };
        while let Some(members) = work.pop() {
            for merge in self.widest(run, &members) {
                if self.commit(run, &merge) {
                    left.retain(|at| !merge.members.contains(at));
                } else if merge.members.len() > 2 {
                    // The members on each side of the longest wait may still fit.
                    let mut in_order = merge.members.clone();
                    in_order.sort_unstable();
                    let distance = |pair: &&[usize]| self.point(run, pair[1]) - self.point(run, pair[0]);
                    let cut = in_order.windows(2).max_by_key(distance).expect("there are several")[1];
                    let (early, late) = merge.members.iter().partition(|&&at| at < cut);
                    work.extend([early, late]);
                }
            }
        }
        if run.form.family == Family::Lds {
            self.pairs(run, &left).iter().for_each(|merge| _ = self.commit(run, merge));
        }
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

    /// Takes the registers for a merge, if they are free.
    fn reserve(&mut self, run: &Run, merge: &Merge) -> bool {
        let (anchor, bank) = (self.point(run, merge.anchor), run.members[0].data[0].bank() as usize);
        let stretch = |&at: &usize| {
            (
                anchor.min(self.point(run, at)) + 1..anchor.max(self.point(run, at)) + 1,
                run.members[at].data.len() as i32,
            )
        };
        let mut stretches: Vec<_> = merge.members.iter().map(stretch).collect();
        let gap = merge.width() as i32 - stretches.iter().map(|it| it.1).sum::<i32>();
        stretches.push((anchor + 1..anchor + 2, gap.max(0)));
        let all = stretches.iter().fold(anchor..anchor, |all, it| all.start.min(it.0.start)..all.end.max(it.0.end));
        let pressure = &mut self.pressure[bank];
        let limit = self.limits[bank].max(pressure.peak(all.clone()));
        stretches.iter().for_each(|(points, width)| pressure.add(points.clone(), *width));
        let fits = pressure.peak(all) <= limit;
        stretches.iter().filter(|_| !fits).for_each(|(points, width)| pressure.add(points.clone(), -width));
        fits
    }

    fn commit(&mut self, run: &Run, merge: &Merge) -> bool {
        let (program, form, anchor) = (self.program, &merge.form, &run.members[merge.anchor]);
        let Some(opcode) = form.opcode(form.is_scalar() && program.context().xnack()) else { return false };
        if !self.reserve(run, merge) {
            self.missed(run, &merge.members, merge.rule, "registers-free");
            return false;
        }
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
            let step = if form.is_scalar() && first % 2 == 0 && member.data.len() % 2 == 0 { 2 } else { 1 };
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
        self.tally.note(merge.rule, anchor.block, origins, Ok(merge.saved.min(1e3)));
        true
    }

    /// Points `base` at a new register, and returns the addition that fills it.
    fn rebased(&mut self, base: &mut Operand, addend: i64) -> Instr {
        let sum = fresh(&mut self.units, Bank::Vgpr, 1);
        let old = std::mem::replace(base, Operand::read(sum));
        self.program.instr(opcode!("V_ADD_U32_e64"), [Operand::write(sum), Operand::Imm(addend), old, Operand::Imm(0)])
    }
}
