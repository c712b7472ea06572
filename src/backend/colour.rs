//! Gives each group of variables its registers.

use super::groups::{Group, Groups};
use super::mask::Mask;
use super::wishes::{Wishes, wishes};
use crate::machine::{Bank, Instr, Unit, UnitSet};
use crate::program::{Intervals, Liveness, Point, Program};
use std::cmp::Reverse;
use std::ops::Range;

/// Attempts with each first order: widest first, earliest first from below and from above, and largest first.
const RETRIES: usize = 3;

/// Which of the legal places a group takes.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Wishes,
    Lowest,
    Tightest,
    /// Packs tuples of which only the last dword lives on.
    Highest,
}

impl Fit {
    fn of_attempt(attempt: usize) -> Fit {
        match attempt / RETRIES {
            0 if attempt == 0 => Fit::Wishes,
            0 => Fit::Lowest,
            2 => Fit::Highest,
            _ => Fit::Tightest,
        }
    }
}

struct Colourer<'a> {
    intervals: &'a Intervals,
    wishes: &'a [Wishes],
    allowed: Mask,
    taken: Vec<Mask>,
    shadowed: Vec<Mask>,
    numbers: &'a mut [Option<u8>],
}

/// Replaces all variables but cells by `allowed` registers. On failure, names the bank that ran out.
pub fn colour(program: &mut Program, allowed: &UnitSet, attempts: usize) -> Result<(), Bank> {
    let intervals = Intervals::new(program, &Liveness::new(program));
    let (groups, wishes) = (Groups::new(program), wishes(program, &intervals));
    let mut numbers: Vec<Option<u8>> =
        (0..program.units).map(|index| (index < Unit::COUNT).then_some(index as u8)).collect();
    for bank in super::dag::BANKS {
        let span = |group: &Group| {
            let segments = group.units().flat_map(|unit| &intervals.segments[unit.index()]);
            segments.fold((Point::MAX, 0), |(start, length), it| (start.min(it.start), length + it.end - it.start))
        };
        let mut order: Vec<&Group> = groups.all.iter().filter(|group| group.first.bank() == bank).collect();
        if order.is_empty() {
            continue;
        }
        let fixed = fixed_registers(program, &intervals, bank);
        let mut is_hopeless = false;
        let succeeds = (0..attempts).any(|attempt| {
            if is_hopeless && attempt % RETRIES != 0 {
                return false;
            }
            if attempt % RETRIES == 0 {
                order.sort_by_cached_key(|group| match (attempt / RETRIES, span(group)) {
                    (0, (_, length)) if wants_vcc(program, group, &wishes) => (Reverse(usize::MAX), length),
                    (0, (start, _)) => (Reverse(group.width), start),
                    (3, (start, length)) => (Reverse(length as usize * group.width.min(4)), start),
                    (_, (start, _)) => (Reverse(0), start),
                });
            }
            let mut colourer = Colourer {
                intervals: &intervals,
                wishes: &wishes,
                allowed: Mask::of(allowed, bank),
                taken: fixed.clone(),
                shadowed: vec![Mask::default(); intervals.points],
                numbers: &mut numbers,
            };
            order.iter().flat_map(|group| group.units()).for_each(|unit| colourer.numbers[unit.index()] = None);
            // What found no room goes first next time. Wishes fragment the file, so they are given up.
            let (placed, failed): (Vec<&Group>, Vec<&Group>) =
                order.iter().partition(|group| colourer.place(program, group, Fit::of_attempt(attempt)).is_some());
            order = [&failed[..], &placed].concat();
            is_hopeless = failed.len() > 2 * RETRIES && attempt > 0;
            failed.is_empty()
        });
        if !succeeds {
            return Err(bank);
        }
    }
    for operand in program.code.blocks.iter_mut().flat_map(|block| &mut block.instrs).flat_map(Instr::regs_mut) {
        let first = &mut operand.reg.first;
        if let Some(number) = numbers[first.index()].filter(|_| first.is_variable()) {
            *first = Unit::physical(first.bank(), number.into());
        }
    }
    Ok(())
}

fn may_be_vcc(program: &Program, group: &Group) -> bool {
    group.first.bank() == Bank::Sgpr && group.takes_vcc && group.width == usize::from(program.exec().width)
}

fn wants_vcc(program: &Program, group: &Group, wishes: &[Wishes]) -> bool {
    may_be_vcc(program, group) && wishes[group.first.index()].vcc
}

fn fixed_registers(program: &Program, intervals: &Intervals, bank: Bank) -> Vec<Mask> {
    let mut taken = vec![Mask::default(); intervals.points];
    for unit in intervals.units.iter().filter(|unit| !unit.is_variable() && unit.bank() == bank) {
        let points = intervals.segments[unit.index()].iter().flat_map(|segment| segment.start..segment.end);
        points.for_each(|point| taken[point as usize].insert(unit.number().into()));
    }
    for block in program.code.block_ids() {
        for (position, instr) in program.instrs(block).iter().enumerate() {
            if let Some(clobbered) = instr.clobbers() {
                let after = &mut taken[intervals.point(block, position) as usize + 1];
                *after = after.or(Mask::of(clobbered, bank));
            }
        }
    }
    taken
}

impl Colourer<'_> {
    fn points(&self, unit: Unit) -> impl Iterator<Item = Range<usize>> {
        self.intervals.segments[unit.index()].iter().map(|segment| segment.start as usize..segment.end as usize)
    }

    fn shadows(&self, unit: Unit) -> impl Iterator<Item = Range<usize>> {
        self.wishes[unit.index()].shadows.iter().map(|points| points.start as usize..points.end as usize)
    }

    fn place(&mut self, program: &Program, group: &Group, fit: Fit) -> Option<()> {
        let union = |rows: &[Mask], ranges: &mut dyn Iterator<Item = Range<usize>>| {
            ranges.fold(Mask::default(), |all, points| rows[points].iter().fold(all, |all, &row| all.or(row)))
        };
        let mut allowed = self.allowed;
        if group.low_only {
            allowed.0[1] = 0;
        }
        let vcc = usize::from(Unit::VCC_LO.number());
        if group.first.bank() == Bank::Sgpr && !may_be_vcc(program, group) {
            allowed.0[0] &= (1 << vcc) - 1;
        }
        let mut legal = Mask::congruent(group.first.index(), group.align);
        let mut quiet = legal;
        for (offset, unit) in group.units().enumerate() {
            let free = allowed.without(union(&self.taken, &mut self.points(unit)));
            legal = legal.and(free.shifted_down(offset));
            if fit == Fit::Wishes {
                let busy =
                    union(&self.shadowed, &mut self.points(unit)).or(union(&self.taken, &mut self.shadows(unit)));
                quiet = quiet.and(free.without(busy).shifted_down(offset));
            }
        }
        if group.first.bank() == Bank::Sgpr && group.width == 2 {
            legal.0[0] &= !(1 << (vcc - 1));
        }
        let mut hints = group.units().enumerate().flat_map(|(offset, unit)| {
            let partners = self.wishes[unit.index()].same.iter().filter_map(|partner| self.numbers[partner.index()]);
            partners.filter_map(move |number| usize::from(number).checked_sub(offset))
        });
        let start = match hints.find(|&start| legal.contains(start)) {
            Some(start) => start,
            None if wants_vcc(program, group, self.wishes) && legal.contains(vcc) => vcc,
            None if fit == Fit::Wishes => self.best_bank(group, legal, quiet.and(legal))?,
            None if fit == Fit::Lowest => legal.lowest()?,
            None if fit == Fit::Highest => legal.highest()?,
            None => legal.best_fit(group.width)?,
        };
        drop(hints);
        for (unit, number) in group.units().zip(start..) {
            self.numbers[unit.index()] = Some(number as u8);
            for segment in &self.intervals.segments[unit.index()] {
                self.taken[segment.start as usize..segment.end as usize].iter_mut().for_each(|row| row.insert(number));
            }
            for points in &self.wishes[unit.index()].shadows {
                self.shadowed[points.start as usize..points.end as usize].iter_mut().for_each(|row| row.insert(number));
            }
        }
        Some(())
    }

    fn best_bank(&self, group: &Group, legal: Mask, quiet: Mask) -> Option<usize> {
        let clashes = |start: usize| {
            let wishes = group.units().zip(start..).flat_map(|(unit, number)| {
                self.wishes[unit.index()].differ.iter().map(move |&(other, bits)| (number, other, bits))
            });
            let clash = |&(number, other, bits): &(usize, Unit, u32)| {
                self.numbers[other.index()].is_some_and(|theirs| (u32::from(theirs) ^ number as u32) & bits == 0)
            };
            wishes.filter(clash).count()
        };
        let starts = (0..4).flat_map(|bank| [quiet, legal].map(|among| among.and(Mask::congruent(bank, 4)).lowest()));
        starts.flatten().min_by_key(|&start| (clashes(start) + usize::from(!quiet.contains(start)), start))
    }
}
