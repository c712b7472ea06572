//! Which registers hold which values at the point that extraction has reached, and at what price.

use super::masks::Mask;
use super::values::Values;
use crate::machine::{Bank, BlockId, Reg, Unit};
use crate::program::{Program, alignment};
use egg::Id;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// Of the registers that have held a value, this many of the first and of the last are looked at.
const HOLDERS: usize = 4;

#[derive(Clone)]
struct Place {
    class: Id,
    block: BlockId,
    /// The count of instructions and of calls that had been passed when it was filled.
    time: u32,
    calls: u32,
    /// This reader's share of the cost of computing it.
    price: f64,
    /// The exec mask that it was written under, where that matters.
    lanes: Mask,
}

pub struct Places<'a> {
    program: &'a Program,
    places: Vec<Option<Place>>,
    holders: Vec<SmallVec<[Unit; 2]>>,
    aligns_vgprs: bool,
    /// The heads of the loops that contain a call.
    calling_loops: FxHashSet<BlockId>,
    /// How many instructions back a register may be taken from.
    reach: u32,
    pub block: BlockId,
    pub exec: Mask,
    pub time: u32,
    pub calls: u32,
}

impl<'a> Places<'a> {
    pub fn new(program: &'a Program, values: &Values, reach: u32) -> Places<'a> {
        let has_call = |&block: &BlockId| {
            program.has_calls && program.instrs(block).iter().any(|instr| instr.clobbers().is_some())
        };
        Places {
            calling_loops: program
                .code
                .block_ids()
                .filter(has_call)
                .flat_map(|block| program.cfg.loops(block))
                .collect(),
            program,
            places: vec![None; program.units],
            holders: vec![SmallVec::new(); values.graph.nodes().len()],
            aligns_vgprs: program.context().has("gfx90a-insts"),
            reach,
            block: BlockId::ENTRY,
            exec: Mask::new(),
            time: 0,
            calls: 0,
        }
    }

    pub fn fill(&mut self, unit: Unit, class: Id, price: f64) {
        self.places.resize(self.places.len().max(unit.index() + 1), None);
        let lanes = if self.program.has_helper_lanes && unit.is_vector() { self.exec.clone() } else { Mask::new() };
        self.places[unit.index()] =
            Some(Place { class, block: self.block, time: self.time, calls: self.calls, price, lanes });
        let holders = &mut self.holders[usize::from(class)];
        if holders.len() > HOLDERS && holders.iter().rev().take(HOLDERS).all(|&known| known != unit)
            || !holders.contains(&unit)
        {
            holders.push(unit);
        }
    }

    pub fn clear(&mut self, unit: Unit) {
        if let Some(place) = self.places.get_mut(unit.index()) {
            *place = None;
        }
    }

    /// The register will be filled whatever else is chosen, so other readers get it free.
    pub fn pay(&mut self, reg: Reg) {
        for unit in reg.units() {
            self.places.get_mut(unit.index()).into_iter().flatten().for_each(|place| place.price = 0.0);
        }
    }

    pub fn price(&self, reg: Reg) -> f64 {
        reg.units().filter_map(|unit| self.places.get(unit.index())?.as_ref()).map(|place| place.price).sum()
    }

    /// Whether a unit holds a value here, for all the threads that are active.
    pub fn holds(&self, values: &mut Values, unit: Unit, class: Id) -> bool {
        let Some(Some(place)) = self.places.get(unit.index()) else { return false };
        let (cfg, is_stable) = (&self.program.cfg, values.names.stable.get(unit.index()) != Some(&false));
        let reaches = place.block == self.block
            || is_stable
                && cfg.dominates(place.block, self.block)
                && (!unit.is_vector() || cfg.stays_in_loops(place.block, self.block));
        place.class == class && reaches && (place.lanes.is_empty() || values.masks.is_subset(&self.exec, &place.lanes))
    }

    /// What lives across a call needs one of the few registers that survive it.
    fn would_cross_call(&self, unit: Unit) -> bool {
        let Some(Some(place)) = self.places.get(unit.index()).filter(|_| self.program.has_calls) else { return false };
        let cfg = &self.program.cfg;
        let mut entered = cfg.loops(self.block).take_while(|&header| !cfg.dominates(header, place.block));
        place.calls != self.calls || entered.any(|header| self.calling_loops.contains(&header))
    }

    /// The cheapest register of each bank that holds these dwords. Among equals, the first.
    pub fn holders(&self, values: &mut Values, dwords: &[Id]) -> SmallVec<[(Reg, f64); 2]> {
        let mut found: SmallVec<[(Reg, f64); 2]> = SmallVec::new();
        let all = &self.holders[usize::from(dwords[0])];
        let (first, rest) = all.split_at(all.len().min(HOLDERS));
        for &unit in first.iter().chain(&rest[rest.len().saturating_sub(HOLDERS)..]) {
            let reg = Reg::new(unit, dwords.len() as u8);
            let Some(Some(place)) = self.places.get(unit.index()) else { continue };
            let is_near = self.time - place.time <= self.reach && !reg.units().any(|part| self.would_cross_call(part));
            let is_tuple =
                unit.index() % alignment(reg, self.aligns_vgprs) == 0 && (unit.is_variable() || reg.exists());
            let is_own = |part: Unit| !self.program.pinned.contains(part) && part.bank() == unit.bank();
            if is_near
                && is_tuple
                && reg.units().zip(dwords).all(|(part, &class)| is_own(part) && self.holds(values, part, class))
            {
                let price = self.price(reg);
                match found.iter_mut().find(|other| other.0.bank() == reg.bank() && reg.bank() != Bank::Special) {
                    Some(other) if price < other.1 => *other = (reg, price),
                    Some(_) => {}
                    None => found.push((reg, price)),
                }
            }
        }
        found
    }
}

/// The constant that these dwords make up, sign-extended.
pub fn constant(values: &Values, dwords: &[Id]) -> Option<i64> {
    match *dwords {
        [only] => Some(i64::from(values.graph[only].data? as i32)),
        [low, high] => Some(i64::from(values.graph[low].data?) | i64::from(values.graph[high].data?) << 32),
        _ => None,
    }
}
