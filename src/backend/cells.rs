//! Gives each cell a spill slot or a lane, and writes its copies as spills and reloads.

use super::groups::Groups;
use super::{Allocation, scalar_memory};
use crate::machine::{Access, AddressSpace, Bank, Instr, Opcode, Operand, Reg, RegOperand, Slot, SlotId, Unit};
use crate::opcode;
use crate::program::{Intervals, Lifted, Liveness, Point, Program, as_move, is_cell};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A slot of some width, or one lane, and the disjoint stretches in which it is taken.
struct Store {
    width: usize,
    is_lane: bool,
    taken: BTreeMap<Point, Point>,
}

#[derive(Clone, Copy)]
enum Home {
    Slot(SlotId),
    Lane(Reg, i64),
    Scalar(SlotId),
}

/// None if an SGPR finds no place.
pub fn assign_cells(program: &mut Program, allocation: &Allocation) -> Option<()> {
    let lifted = allocation.lifted;
    let mut is_lane = FxHashMap::default();
    for instr in program.code.instrs().filter(|instr| instr.regs().any(|operand| is_cell(operand.reg.first))) {
        if let Some((to, Operand::Reg(from))) = as_move(instr) {
            let (cell, data) = if is_cell(to.first) { (to, from.reg) } else { (from.reg, to) };
            is_lane.insert(cell.first, data.bank() == Bank::Sgpr);
        }
    }
    let homes = if is_lane.is_empty() { FxHashMap::default() } else { find_homes(program, allocation, &is_lane)? };
    if homes.values().any(|home| matches!(home, Home::Scalar(_))) {
        let is_scalar = |operand: &RegOperand| matches!(homes.get(&operand.reg.first), Some(Home::Scalar(_)));
        let needs_m0 = |instr: &Instr| as_move(instr).is_some() && instr.regs().any(is_scalar);
        scalar_memory::keep_m0(program, &allocation.budget.allowed, needs_m0)?;
    }
    let mut carriers: Vec<Reg> = Vec::new();
    for block in program.code.block_ids() {
        let mut instrs = Vec::new();
        for instr in std::mem::take(program.instrs_mut(block)) {
            let Some(cell) = instr.regs().map(|operand| operand.reg).find(|reg| is_cell(reg.first)) else {
                instrs.push(instr);
                continue;
            };
            let data = instr.regs().find(|operand| !is_cell(operand.reg.first)).copied();
            for (offset, unit) in cell.units().enumerate() {
                let dword = data.map(|data| RegOperand { reg: data.reg.part(offset, 1), ..data });
                match homes.get(&unit) {
                    Some(&Home::Slot(slot)) => instrs.push(slot_transfer(program, lifted, data, cell.width, slot)),
                    Some(&Home::Lane(carrier, lane)) => {
                        instrs.push(lane_transfer(program, dword, carrier, lane));
                        carriers.extend((!carriers.contains(&carrier)).then_some(carrier));
                    }
                    Some(&Home::Scalar(slot)) => instrs.push(scalar_memory::transfer(program, dword, slot)),
                    None => {}
                }
            }
        }
        *program.instrs_mut(block) = instrs;
    }
    let definitions: Vec<Instr> = carriers.iter().map(|&carrier| program.undefined(carrier)).collect();
    program.code.blocks[0].instrs.splice(..0, definitions);
    for block in &mut program.code.blocks[1..] {
        lifted.carriers.iter().for_each(|&carrier| block.live_in.remove(carrier));
        block.live_in.extend(carriers.iter().map(|carrier| carrier.first));
    }
    Some(())
}

fn find_homes(
    program: &mut Program,
    allocation: &Allocation,
    is_lane: &FxHashMap<Unit, bool>,
) -> Option<FxHashMap<Unit, Home>> {
    let lifted = allocation.lifted;
    let (groups, intervals) = (Groups::new(program), Intervals::new(program, &Liveness::new(program)));
    let (mut stores, mut homes): (Vec<(Store, Home)>, _) = (Vec::new(), FxHashMap::default());
    let old_slots = program.code.slots.iter().map(|slot| slot.id).chain(lifted.slots.iter().copied());
    let mut new_slots = old_slots.max().map_or(0, |last| last.0.max(0) + 1)..;
    let mut lanes = lifted.carriers.iter().flat_map(|&carrier| {
        (0..32 * i64::from(program.context().mask_width())).map(move |lane| Home::Lane(Reg::new(carrier, 1), lane))
    });
    for &unit in intervals.units.iter().filter(|&&unit| is_cell(unit)) {
        let group = groups.around(unit);
        let Some(&is_lane) = is_lane.get(&group.first).filter(|&&is_lane| is_lane || unit == group.first) else {
            continue;
        };
        let (width, segments) = (if is_lane { 1 } else { group.width }, &intervals.segments[unit.index()]);
        let is_free = |(store, _): &(Store, Home)| {
            (store.width, store.is_lane) == (width, is_lane)
                && segments
                    .iter()
                    .all(|it| store.taken.range(..it.end).next_back().is_none_or(|(_, &end)| end <= it.start))
        };
        let at = stores.iter().position(is_free).unwrap_or(stores.len());
        if at == stores.len() {
            let home = match is_lane {
                true => lanes
                    .next()
                    .or_else(|| Some(Home::Scalar(SlotId(new_slots.next()?))).filter(|_| allocation.scalar_memory))?,
                false => Home::Slot(SlotId(new_slots.next()?)),
            };
            stores.push((Store { width, is_lane, taken: BTreeMap::new() }, home));
        }
        stores[at].0.taken.extend(segments.iter().map(|segment| (segment.start, segment.end)));
        homes.insert(unit, stores[at].1);
    }
    drop(lanes);
    for (store, home) in stores {
        if let Home::Slot(id) | Home::Scalar(id) = home {
            program.code.slots.push(Slot { id, bytes: 4 * store.width as i64, spill: true });
        }
    }
    Some(homes)
}

/// Without data, this stores an undefined value. That tells the validator that the cell holds
/// nothing, and [`super::seal`] removes it.
fn slot_transfer(program: &Program, lifted: &Lifted, data: Option<RegOperand>, width: u8, slot: SlotId) -> Instr {
    let data = data.unwrap_or(RegOperand { undef: true, ..RegOperand::read(Reg::new(Unit::vgpr(0), width)) });
    let file = if data.reg.bank() == Bank::Agpr { 'A' } else { 'V' };
    let name = format!("SI_SPILL_{file}{}_{}", 32 * u32::from(width), if data.def { "RESTORE" } else { "SAVE" });
    let stack_pointer = lifted.stack_pointer.clone().expect("only a function that spilled may spill");
    let operands = [Operand::Reg(data), Operand::Slot(slot), stack_pointer, Operand::Imm(0)];
    let mut instr = program.instr(Opcode::named(&name).expect("every tuple has a spill"), operands);
    let flags = if data.def { Access::LOAD } else { Access::STORE };
    let bytes = Some(4 * u64::from(width));
    instr.accesses.push(Access { id: None, space: AddressSpace::PRIVATE, bytes, align: 4, flags, atomic: false });
    instr
}

fn lane_transfer(program: &Program, data: Option<RegOperand>, carrier: Reg, lane: i64) -> Instr {
    let data = data.unwrap_or(RegOperand { undef: true, ..RegOperand::read(Reg::new(Unit::sgpr(0), 1)) });
    let (lane, old) = (Operand::Imm(lane), Operand::read(carrier));
    match data.def {
        true => program.instr(opcode!("SI_RESTORE_S32_FROM_VGPR"), [Operand::Reg(data), old, lane]),
        false => {
            program.instr(opcode!("SI_SPILL_S32_TO_VGPR"), [Operand::write(carrier), Operand::Reg(data), lane, old])
        }
    }
}
