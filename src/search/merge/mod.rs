//! Merges loads and stores. A merged access gets a new tuple, and copies that coalescing removes.

mod cover;
mod exact;
mod gather;
mod plan;
mod runs;

pub use cover::Cover;

use super::room::{Room, Site, Stretch};
use crate::backend::Groups;
use crate::cost::Weights;
use crate::machine::{Access, Bank, BlockId, Family, Instr, Operand, Reg, Unit};
use crate::opcode;
use crate::program::{Liveness, Names, Program, fresh};
use crate::rules::{Builtin, Tally};
use plan::Merge;
use runs::Run;
use std::collections::BTreeMap;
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
    room: Room<'a>,
    units: usize,
    /// What takes the place of each changed instruction, and what goes before others.
    replaced: BTreeMap<Site, Vec<Instr>>,
    preceded: BTreeMap<Site, Vec<Instr>>,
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
        let bases = runs::find_runs(program, &Names::new(program, &liveness), stores, tally);
        if bases.is_empty() {
            continue;
        }
        let mut merger = Merger::new(program, &liveness, weights, appetite, limits, tally);
        merger.merge_all(bases);
        let Merger { mut replaced, mut preceded, units, .. } = merger;
        for block in program.code.block_ids() {
            let old = std::mem::take(program.instrs_mut(block)).into_iter().map(Some).chain([None]);
            for (position, instr) in old.enumerate() {
                program.instrs_mut(block).extend(preceded.remove(&(block, position)).into_iter().flatten());
                match replaced.remove(&(block, position)) {
                    Some(new) => program.instrs_mut(block).extend(new),
                    None => program.instrs_mut(block).extend(instr),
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
    let runs: Vec<Run> = [false, true]
        .into_iter()
        .flat_map(|stores| runs::find_runs(program, &names, stores, tally))
        .flatten()
        .collect();
    let merger = Merger::new(program, &liveness, weights, Appetite::Fewest, [0; 3], tally);
    runs.iter()
        .filter(|run| run.members.len() > 1 && run.members[0].block == block)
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
        Merger {
            program,
            weights,
            appetite,
            tally,
            groups: Groups::new(program),
            room: Room::new(program, liveness, limits),
            units: program.units,
            replaced: BTreeMap::new(),
            preceded: BTreeMap::new(),
        }
    }

    /// Each run is merged within itself before any is gathered, since that costs fewer registers.
    fn merge_all(&mut self, bases: Vec<Vec<Run>>) {
        let merged: Vec<(Run, Vec<Merge>)> = bases.into_iter().map(|runs| self.merge_runs(runs)).collect();
        for (run, mut merges) in merged {
            if run.is_constant && self.tally.is_on(Builtin::MergeAcrossBlocks) {
                merges = self.gather(&run, merges);
            }
            merges.iter().for_each(|merge| self.emit(&run, merge));
        }
    }

    /// Returns one run with the members of all, and the merges by their positions in that.
    fn merge_runs(&mut self, runs: Vec<Run>) -> (Run, Vec<Merge>) {
        let (mut all, mut merges) = (Run { members: Vec::new(), ..runs[0].clone() }, Vec::new());
        for run in runs {
            let mut chosen = self.choose(&run);
            if let Appetite::Exact(limit) = self.appetite {
                chosen = self.improve(&run, chosen, limit);
            }
            chosen.iter_mut().flat_map(|merge| &mut merge.members).for_each(|at| *at += all.members.len());
            merges.extend(chosen);
            all.members.extend(run.members);
        }
        (all, merges)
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
                    let point = |at: usize| self.room.point(run.members[at].site());
                    let distance = |pair: &&[usize]| point(pair[1]) - point(pair[0]);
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

    fn missed(&mut self, run: &Run, members: &[usize], rule: Builtin, condition: &'static str) {
        if condition != "same-base" {
            let origins = members.iter().map(|&at| run.members[at].instr(self.program).origin);
            self.tally.note(rule, run.members[members[0]].block, origins, Err(condition));
        }
    }

    /// Where a merge keeps more registers live than its members did, and how many.
    fn stretches(&self, run: &Run, merge: &Merge) -> Vec<Stretch> {
        let span =
            |site| if run.form.store { self.room.span(site, merge.site) } else { self.room.span(merge.site, site) };
        let mut members: Vec<_> =
            merge.members.iter().map(|&at| (span(run.members[at].site()), &run.members[at])).collect();
        members.sort_by_key(|(points, _)| std::cmp::Reverse(points.len()));
        let (mut stretches, mut covered) = (Vec::new(), 0u32);
        for (points, member) in members {
            let dwords = ((1 << member.data.len()) - 1) << merge.slot(member.start);
            stretches.push((points, (dwords & !covered).count_ones() as i32));
            covered |= dwords;
        }
        let after = self.room.point(merge.site) + 1;
        stretches.push((after..after + 1, merge.width() as i32 - covered.count_ones() as i32));
        stretches
    }

    /// Takes the registers for a merge, if they are free.
    fn reserve(&mut self, run: &Run, merge: &Merge) -> bool {
        self.room.reserve(run.members[0].data[0].bank(), &self.stretches(run, merge))
    }

    /// See [`Room::add`].
    fn account(&mut self, run: &Run, merge: &Merge, sign: i32) {
        self.room.add(run.members[0].data[0].bank(), &self.stretches(run, merge), sign);
    }

    fn emit(&mut self, run: &Run, merge: &Merge) {
        let (program, form) = (self.program, &merge.form);
        let anchor = self.model(run, &merge.members, merge.site).expect("a merge has its base");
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
            self.replaced.insert(member.site(), (0..member.data.len()).step_by(step.into()).map(copy).collect());
        }
        if merge.members.iter().all(|&at| run.members[at].block != merge.site.0) {
            // It rose above them all, which `cannot-fault` allows only for memory that is known to exist.
            access.accesses.iter_mut().for_each(|it| it.flags |= Access::DEREFERENCEABLE);
        }
        code.push(access);
        let place = if form.store { &mut self.replaced } else { &mut self.preceded };
        place.entry(merge.site).or_default().extend(code);
        let origins = merge.members.iter().map(|&at| run.members[at].instr(program).origin);
        self.tally.note(merge.rule, merge.site.0, origins, Ok(merge.saved % plan::FEWEST));
    }

    /// Points `base` at a new register, and returns the addition that fills it.
    fn rebased(&mut self, base: &mut Operand, addend: i64) -> Instr {
        let sum = fresh(&mut self.units, Bank::Vgpr, 1);
        let old = std::mem::replace(base, Operand::read(sum));
        self.program.instr(opcode!("V_ADD_U32_e64"), [Operand::write(sum), Operand::Imm(addend), old, Operand::Imm(0)])
    }
}
