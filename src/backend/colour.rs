//! Gives each group of variables its registers.

use super::groups::{Group, Groups};
use super::mask::Mask;
use super::repair::{Crowd, Tenant, repair};
use super::wishes::{Wishes, wishes};
use crate::machine::{Bank, Instr, Unit, UnitSet};
use crate::program::{Intervals, Liveness, Point, Program};
use std::cmp::Reverse;
use std::ops::Range;

/// Which of the legal places a group takes.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Wishes,
    Tightest,
    /// Packs tuples of which only the last dword lives on.
    Highest,
}

struct Colourer<'a> {
    intervals: &'a Intervals,
    wishes: &'a [Wishes],
    allowed: Mask,
    taken: Vec<Mask>,
    shadowed: Vec<Mask>,
    numbers: &'a mut [Option<u8>],
}

/// Replaces all variables but cells by `allowed` registers.
pub fn colour(program: &mut Program, allowed: &UnitSet, is_hasty: bool) -> Result<(), Crowd> {
    let (fits, patience): (&[Fit], _) = if is_hasty {
        (&[Fit::Wishes, Fit::Tightest], 100)
    } else {
        (&[Fit::Wishes, Fit::Tightest, Fit::Highest], 300)
    };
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
        let mut crowds = Vec::new();
        let succeeds = fits.iter().any(|&fit| {
            order.sort_by_cached_key(|group| match (fit, span(group)) {
                (Fit::Wishes, (_, length)) if wants_vcc(program, group, &wishes) => (Reverse(usize::MAX), length),
                (Fit::Wishes, (start, _)) => (Reverse(group.width), start),
                (_, (start, _)) => (Reverse(0), start),
            });
            let mut colourer = Colourer {
                intervals: &intervals,
                wishes: &wishes,
                allowed: Mask::of(allowed, bank),
                taken: fixed.clone(),
                shadowed: vec![Mask::default(); intervals.points],
                numbers: &mut numbers,
            };
            order.iter().flat_map(|group| group.units()).for_each(|unit| colourer.numbers[unit.index()] = None);
            let homeless = order.iter().filter(|group| colourer.place(program, group, fit).is_none()).count();
            homeless == 0
                || colourer.repair(program, &order, &fixed, patience).map_err(|crowd| crowds.push(crowd)).is_ok()
        });
        if !succeeds {
            return Err(crowds.into_iter().min_by_key(|crowd| crowd.homeless).expect("each failure left one"));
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

    /// Where a group could start if it were alone.
    fn starts(&self, program: &Program, group: &Group) -> Mask {
        let mut allowed = self.allowed;
        if group.low_only {
            allowed.0[1] = 0;
        }
        let (vcc, is_scalar) = (usize::from(Unit::VCC_LO.number()), group.first.bank() == Bank::Sgpr);
        if is_scalar && !may_be_vcc(program, group) {
            allowed.0[0] &= (1 << vcc) - 1;
        }
        let aligned = Mask::congruent(group.first.index(), group.align);
        let mut starts = (0..group.width).fold(aligned, |starts, offset| starts.and(allowed.shifted_down(offset)));
        if is_scalar && group.width == 2 {
            starts.0[0] &= !(1 << (vcc - 1));
        }
        starts
    }

    /// The starts at which a copy would go away.
    fn hints(&self, group: &Group) -> impl Iterator<Item = usize> {
        group.units().enumerate().flat_map(|(offset, unit)| {
            let partners = self.wishes[unit.index()].same.iter().filter_map(|partner| self.numbers[partner.index()]);
            partners.filter_map(move |number| usize::from(number).checked_sub(offset))
        })
    }

    fn repair(&mut self, program: &Program, groups: &[&Group], fixed: &[Mask], patience: usize) -> Result<(), Crowd> {
        let tenant = |&&group: &&Group| Tenant {
            group,
            starts: self.starts(program, &group),
            hint: self.hints(&group).next(),
            start: self.numbers[group.first.index()].map(usize::from),
        };
        let mut tenants: Vec<Tenant> = groups.iter().map(tenant).collect();
        repair(&mut tenants, self.intervals, fixed, patience)?;
        for (group, start) in tenants.iter().filter_map(|tenant| Some((tenant.group, tenant.start?))) {
            group.units().zip(start..).for_each(|(unit, number)| self.numbers[unit.index()] = Some(number as u8));
        }
        Ok(())
    }

    fn place(&mut self, program: &Program, group: &Group, fit: Fit) -> Option<()> {
        let union = |rows: &[Mask], ranges: &mut dyn Iterator<Item = Range<usize>>| {
            ranges.fold(Mask::default(), |all, points| rows[points].iter().fold(all, |all, &row| all.or(row)))
        };
        let (allowed, vcc) = (self.allowed, usize::from(Unit::VCC_LO.number()));
        let mut legal = self.starts(program, group);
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
        let hint = self.hints(group).find(|&start| legal.contains(start));
        let start = match hint {
            Some(start) => start,
            None if wants_vcc(program, group, self.wishes) && legal.contains(vcc) => vcc,
            None if fit == Fit::Wishes => self.best_bank(group, legal, quiet.and(legal))?,
            None if fit == Fit::Highest => legal.highest()?,
            None => legal.best_fit(group.width)?,
        };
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
