//! Starts a scalar load of constants in an earlier block that waits for memory anyway.

use super::room::{Room, Site};
use crate::cost::Target;
use crate::machine::{Access, Bank, BlockId, Effect, Family, Instr, Unit};
use crate::program::{Liveness, Name, Names, Program};
use crate::rules::{Builtin, Tally};
use ordered_float::OrderedFloat;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The new block may run this much more often: a needless load costs one issue slot, and a wait many.
const MAX_WASTE: f64 = 8.0;
/// How many dominators are tried.
const REACH: usize = 32;

/// No load makes more than `limits` registers live.
pub fn preload(program: &mut Program, target: &Target, limits: [i32; 3], tally: &mut Tally) {
    let sites = |block| (0..program.instrs(block).len()).map(move |position| (block, position));
    let at = |(block, position): Site| &program.instrs(block)[position];
    let mut loads: Vec<Site> =
        program.cfg.order().iter().copied().flat_map(sites).filter(|&it| can_rise(at(it))).collect();
    if loads.iter().all(|load| load.0 == BlockId::ENTRY) {
        return;
    }
    let liveness = Liveness::new(program);
    let (names, mut room) = (Names::new(program, &liveness), Room::new(program, &liveness, limits));
    let address = |site: Site| &names.reads(site.0, site.1)[..at(site).read_units().count()];
    let mut users: FxHashMap<Name, Vec<BlockId>> = FxHashMap::default();
    loads.iter().for_each(|&load| users.entry(address(load)[0]).or_default().push(load.0));
    let waits: Vec<bool> =
        program.code.blocks.iter().map(|block| block.instrs.iter().any(|it| it.effect() == Effect::Load)).collect();

    loads.sort_by_key(|load| Reverse(OrderedFloat(program.frequency(load.0))));
    let mut moves: Vec<(Site, Site)> = Vec::new();
    for load in loads {
        let (cfg, instr) = (&program.cfg, at(load));
        let is_stable = |unit: Unit| names.stable[unit.index()];
        if !instr.read_units().all(is_stable) || !instr.written_units().all(|it| it.is_variable() && is_stable(it)) {
            continue;
        }
        // A descriptor that nothing has used yet may be junk.
        let is_buffer = instr.opcode.memory_form().is_some_and(|form| form.family == Family::ScalarBuffer);
        let is_safe = |above: &BlockId| {
            address(load).iter().all(|name| cfg.dominates(names.sources[name.index()].block, *above))
                && (!is_buffer || users[&address(load)[0]].iter().take(REACH).any(|&user| cfg.dominates(user, *above)))
        };
        let dominators = std::iter::successors(Some(load.0), |&below| cfg.immediate_dominator(below));
        let mut choices: Vec<BlockId> = dominators.skip(1).take(REACH).take_while(is_safe).collect();
        choices.retain(|&above| {
            waits[above.index()]
                && cfg.stays_in_loops(above, load.0)
                && program.frequency(above) <= MAX_WASTE * program.frequency(load.0)
        });
        let width = instr.written_units().count() as i32;
        let found = choices.into_iter().rev().map(|above| (above, program.end_for_scalars(above))).find(|&site| {
            let stretch = (room.span(site, load), width);
            room.reserve(Bank::Sgpr, &[stretch])
        });
        if let Some(site) = found {
            let wait = target.weights.latency * f64::from(target.timing(instr).latency);
            tally.note(Builtin::Preload, load.0, [instr.origin], Ok(wait * program.frequency(load.0)));
            moves.push((load, site));
        }
    }
    moves.sort_unstable();
    let risen: Vec<(BlockId, Instr)> = moves.iter().map(|&(load, site)| (site.0, at(load).clone())).collect();
    moves.iter().rev().for_each(|&((block, position), _)| _ = program.instrs_mut(block).remove(position));
    for (block, instr) in risen {
        let end = program.end_for_scalars(block);
        program.instrs_mut(block).insert(end, instr);
    }
}

fn can_rise(instr: &Instr) -> bool {
    instr.opcode.memory_form().is_some_and(|form| form.is_scalar())
        && instr.is_constant_load()
        && instr.accesses.iter().all(|access| access.has(Access::DEREFERENCEABLE))
        && instr.uses().all(|read| !read.undef)
}
