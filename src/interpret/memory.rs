//! Memory as one wave sees it. Each lane is a thread with a view of its own, since threads may not
//! race; a barrier, an atomic or a call lets the others change anything that is not constant.

use super::wave::{Wave, lanes, mix};
use crate::machine::{Access, AddressSpace, Family, Instr, MemoryForm, Unit};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

const PAGE_BITS: u32 = 12;

/// A lane, the memory that it addresses, and an address there.
pub type Cell = (usize, u64, u64);

#[derive(Default)]
pub struct Memory {
    pub epoch: u64,
    written: FxHashMap<Cell, u32>,
    /// The stores that have not been compared yet, each with its instruction and register.
    pub fresh: BTreeMap<Cell, (u32, usize, Option<Unit>)>,
    /// The pages that the original touches.
    pub pages: FxHashSet<u64>,
    /// Junk broke an alignment that the original claims, so faults of alignment mean nothing.
    pub is_misaligned: bool,
    pub is_original: bool,
    /// Once junk has broken such an alignment, the bytes around each later access that count as touched.
    slop: u64,
}

const GLOBAL: u64 = 0;
const LDS: u64 = 1;
const SCRATCH: u64 = 2;

impl Memory {
    pub fn synchronize(&mut self) {
        self.epoch += 1;
        self.written.clear();
    }

    /// Runs a load or store of whole dwords. An error is a fault, with its lane.
    pub fn access(
        &mut self,
        wave: &mut Wave,
        instr: &Instr,
        position: usize,
        form: &MemoryForm,
    ) -> Result<(), (usize, &'static str)> {
        let offsets = form.offsets(instr).unwrap_or_default();
        let data: Vec<_> = form
            .data()
            .filter_map(|at| instr.operands[at].reg())
            .flat_map(|it| it.reg.units().map(|unit| (unit, it.undef)))
            .collect();
        let (operands, is_constant) = (form.address(instr), instr.is_constant_load());
        let policy = form.policy(instr).iter().fold(0, |key, field| key * 131 + wave.read(field, 0));
        let mut fault = Ok(());
        for lane in lanes(if form.is_scalar() { 1 } else { wave.exec() }) {
            let (memory, base, limit) = locate(wave, instr, form, &operands, lane);
            let address = |offset: i64| {
                let address = base.wrapping_add(offset as u64);
                if memory == GLOBAL { address & if form.is_scalar() { !3 } else { !0 } } else { address & 0xffff_ffff }
            };
            let starts_outside = form.family == Family::Buffer && address(offsets[0]) >= limit;
            fault = fault.and(
                self.check(instr, form, memory, offsets.iter().map(|&offset| address(offset)))
                    .map_err(|cause| (lane, cause)),
            );
            for (&offset, &(unit, is_undefined)) in offsets.iter().zip(&data) {
                let cell = (lane, memory, address(offset));
                let is_inside = !starts_outside && cell.2 < limit;
                if form.store && is_inside {
                    let value = if is_undefined { wave.undefined } else { wave.get(unit, lane) };
                    self.written.insert(cell, value);
                    self.fresh.insert(cell, (value ^ policy as u32, position, Some(unit)));
                } else if !form.store {
                    let initial = || {
                        mix(mix(wave.seed ^ memory, if is_constant { policy } else { mix(policy, self.epoch) }), cell.2)
                            as u32
                    };
                    let stored = self.written.get(&cell).copied().filter(|_| !is_constant);
                    wave.set(unit, lane, if is_inside { stored.unwrap_or_else(initial) } else { 0 });
                }
            }
        }
        fault
    }

    fn check(
        &mut self,
        instr: &Instr,
        form: &MemoryForm,
        memory: u64,
        addresses: impl Iterator<Item = u64> + Clone,
    ) -> Result<(), &'static str> {
        let natural = (4 * u64::from(form.dwords)).next_power_of_two();
        let is_natural = addresses.clone().step_by(form.dwords.into()).all(|address| address % natural == 0);
        if self.is_original {
            let claimed = instr.accesses.iter().map(|access| access.align).min().unwrap_or(1).min(1 << PAGE_BITS);
            let slop =
                if addresses.clone().take(1).all(|address| address % claimed == 0) { 0 } else { claimed.max(64) };
            self.is_misaligned |= form.family == Family::Lds && (slop > 0 || !is_natural);
            self.slop = self.slop.max(if memory == GLOBAL { slop } else { 0 });
            let slop = self.slop;
            let near = addresses
                .filter(|_| memory == GLOBAL)
                .flat_map(|it| [it.wrapping_sub(slop), it.wrapping_add(slop + 3), it]);
            self.pages.extend(near.map(|address| address >> PAGE_BITS));
            return Ok(());
        }
        let exists = instr.accesses.iter().any(|access| access.has(Access::DEREFERENCEABLE) && access.is_constant());
        if memory == GLOBAL
            && !exists
            && addresses.into_iter().any(|address| !self.pages.contains(&(address >> PAGE_BITS)))
        {
            Err("it touches a page that the original never does")
        } else if form.family == Family::Lds && !is_natural && !self.is_misaligned {
            Err("its LDS address is not aligned")
        } else {
            Ok(())
        }
    }
}

/// Which memory a lane addresses, its address without the offset field, and where that memory ends.
fn locate(wave: &Wave, instr: &Instr, form: &MemoryForm, operands: &[usize], lane: usize) -> (u64, u64, u64) {
    let value = |at: usize| wave.source(instr, at, lane);
    let sum = |positions: &[usize]| positions.iter().map(|&at| value(at)).fold(0, u64::wrapping_add);
    let is_private = instr.accesses.iter().any(|access| access.space == AddressSpace::PRIVATE);
    match form.family {
        Family::Scalar | Family::Global | Family::Flat => (GLOBAL, sum(operands), u64::MAX),
        Family::Scratch => (SCRATCH, sum(operands), u64::MAX),
        Family::Lds if instr.reads(Unit::M0) => (LDS, sum(operands), wave.get(Unit::M0, 0).into()),
        Family::Lds => (LDS, sum(operands), u64::MAX),
        Family::ScalarBuffer | Family::Buffer => {
            let Some(at) = operands.iter().position(|&at| instr.reg(at).is_some_and(|reg| reg.width == 4)) else {
                return (SCRATCH, 0, 0);
            };
            let (vector, descriptor, scalar) =
                (&operands[..at], instr.reg(operands[at]).map(|reg| reg.first), sum(&operands[at + 1..]));
            let records = descriptor.map_or(0, |first| wave.get(first.plus(2), 0)).into();
            // Each descriptor, and each record of an indexed buffer, is a memory of its own.
            let (index, offset) = match form.mode {
                mode if mode.contains("IDXEN") => (sum(vector), 0),
                mode if mode.contains("BOTHEN") => (sum(vector) & 0xffff_ffff, sum(vector) >> 32),
                _ => (0, sum(vector)),
            };
            if is_private {
                (SCRATCH, offset.wrapping_add(scalar), u64::MAX)
            } else {
                (mix(value(operands[at]), index) | 4, offset.wrapping_add(scalar), records)
            }
        }
    }
}
