//! Moves writes of M0 and their users so that extraction finds more of the writes needless.

use crate::machine::{BlockId, Instr, Operand, Reg, Unit};
use crate::program::{Liveness, Names, Program, Root, as_move, can_cross};
use crate::rules::{Builtin, Tally};
use std::collections::BTreeMap;

/// How far a user may rise to join its like.
const REACH: usize = 256;

pub fn arrange_m0(program: &mut Program, saved: f64, tally: &mut Tally) {
    if !program.code.instrs().any(|instr| instr.writes(Unit::M0)) {
        return;
    }
    let liveness = Liveness::new(program);
    let names = Names::new(program, &liveness);
    let values: Vec<Vec<Option<Root>>> =
        program.code.block_ids().map(|block| written_values(program, &names, block)).collect();
    let hoisted =
        if tally.is_on(Builtin::HoistM0) { find_invariant(program, &liveness, &names, &values) } else { Vec::new() };
    for (block, values) in
        program.code.block_ids().zip(values).filter(|_| tally.is_on(Builtin::GroupM0)).collect::<Vec<_>>()
    {
        group_users(program, block, values, saved, tally);
    }
    for (before, write) in hoisted {
        tally.note(Builtin::HoistM0, before, [write.origin], Ok(saved));
        let position = program.end_for_scalars(before);
        program.instrs_mut(before).insert(position, write);
    }
}

/// For each instruction that writes M0, the value.
fn written_values(program: &Program, names: &Names, block: BlockId) -> Vec<Option<Root>> {
    let value = |(position, instr): (usize, &Instr)| {
        let (_, name) =
            instr.written_units().zip(names.writes(block, position)).find(|written| written.0 == Unit::M0)?;
        Some(names.root(program, name))
    };
    program.instrs(block).iter().enumerate().map(value).collect()
}

fn find_invariant(
    program: &Program,
    liveness: &Liveness,
    names: &Names,
    values: &[Vec<Option<Root>>],
) -> Vec<(BlockId, Instr)> {
    let cfg = &program.cfg;
    let mut by_loop: BTreeMap<BlockId, Option<(Root, &Instr)>> = BTreeMap::new();
    for block in program.code.block_ids() {
        for (instr, value) in
            program.instrs(block).iter().zip(&values[block.index()]).filter_map(|(it, value)| Some((it, (*value)?)))
        {
            for header in cfg.loops(block) {
                let common = by_loop.entry(header).or_insert(Some((value, instr)));
                *common = common.filter(|common| common.0 == value && as_move(instr).is_some());
            }
        }
    }
    let hoist = |(header, common): (BlockId, Option<(Root, &Instr)>)| {
        let ((value, write), before) = (common?, cfg.immediate_dominator(header)?);
        let source = match value {
            Root::Constant(value) => Operand::Imm(i64::from(value as i32)),
            Root::Name(name) => {
                let source = names.sources[name.index()];
                let is_invariant =
                    names.stable[source.unit.index()] && cfg.dominates(source.block, before) && !program.has_calls;
                is_invariant.then_some(Operand::read(Reg::new(source.unit, 1)))?
            }
        };
        let is_dead = cfg.successors(before).iter().all(|&next| !liveness.live_in(next).contains(&Unit::M0));
        let is_only_way = cfg.predecessors(header).iter().all(|&from| from == before || cfg.dominates(header, from));
        (is_dead && is_only_way).then(|| (before, Instr { origin: write.origin, ..program.copy(Reg::M0, source) }))
    };
    by_loop.into_iter().filter_map(hoist).collect()
}

/// Lets all users of a write rise to where M0 last had the same value.
fn group_users(program: &mut Program, block: BlockId, mut values: Vec<Option<Root>>, saved: f64, tally: &mut Tally) {
    for write in 0..values.len() {
        let instrs = program.instrs(block);
        let Some(value) = values[write].filter(|_| as_move(&instrs[write]).is_some()) else { continue };
        let Some(earlier) = (write.saturating_sub(REACH)..write).rfind(|&at| values[at] == Some(value)) else {
            continue;
        };
        let Some(change) = (earlier + 1..write).find(|&at| values[at].is_some()) else { continue };
        let end = (write + 1..values.len()).find(|&at| values[at].is_some()).unwrap_or(values.len());
        let users: Vec<usize> =
            (write + 1..(end + 1).min(values.len())).filter(|&at| instrs[at].reads(Unit::M0)).collect();
        let can_rise = |&user: &usize| {
            let mut bare = instrs[user].clone();
            bare.operands.retain(|operand| operand.reg().is_none_or(|it| it.reg != Reg::M0));
            user < end
                && user < write + REACH
                && (change..user).all(|at| users.contains(&at) || can_cross(program, &instrs[at], &bare))
        };
        let is_legal = users.iter().all(can_rise);
        if !users.is_empty() {
            tally.note(
                Builtin::GroupM0,
                block,
                [instrs[write].origin],
                if is_legal { Ok(saved) } else { Err("users-can-rise") },
            );
        }
        for (user, to) in users.into_iter().zip(change..).filter(|_| is_legal) {
            program.instrs_mut(block)[to..=user].rotate_right(1);
            values[to..=user].rotate_right(1);
        }
    }
}
