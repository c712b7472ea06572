//! Finishes a colouring that left some groups without registers, by local search.
//!
//! A homeless group takes the place whose holders are the cheapest to turn out, and they queue in turn.
//! Each time makes a group dearer, so that the search does not run in circles.

use super::groups::Group;
use super::mask::Mask;
use crate::machine::Bank;
use crate::program::{Intervals, Point};
use smallvec::SmallVec;

/// The holder of a register that is not free to move.
const FIXED: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Stay {
    start: Point,
    end: Point,
    holder: u32,
}

/// A group, and where it is.
pub struct Tenant {
    pub group: Group,
    /// The registers at which it may start, and the one at which a copy would go away.
    pub starts: Mask,
    pub hint: Option<usize>,
    pub start: Option<usize>,
}

/// Why a colouring failed.
pub struct Crowd {
    pub bank: Bank,
    /// The fewest groups that were left without registers.
    pub homeless: usize,
    /// The groups that were in the way or found none, the most troublesome first.
    pub suspects: Vec<Group>,
}

struct Repair<'a> {
    tenants: &'a mut [Tenant],
    /// For each tenant: the offset of a unit in it, and a stretch in which that is live.
    needs: Vec<SmallVec<[(usize, Point, Point); 2]>>,
    prices: Vec<u32>,
    /// For each register, in ascending order.
    stays: Vec<Vec<Stay>>,
}

/// `fixed` tells for each point which registers are not to be had. Gives up after `patience` steps
/// that bring it no closer.
pub fn repair(tenants: &mut [Tenant], intervals: &Intervals, fixed: &[Mask], patience: usize) -> Result<(), Crowd> {
    let needs = tenants.iter().map(|tenant| needs(&tenant.group, intervals)).collect();
    let prices = tenants.iter().map(|tenant| 2 + tenant.group.width as u32).collect();
    let mut search = Repair { tenants, needs, prices, stays: vec![Vec::new(); 256] };
    for (point, mask) in (0..).zip(fixed) {
        for number in mask.iter() {
            match search.stays[number].last_mut().filter(|last| last.end == point) {
                Some(last) => last.end += 1,
                None => search.stays[number].push(Stay { start: point, end: point + 1, holder: FIXED }),
            }
        }
    }
    let mut homeless = Vec::new();
    for (holder, tenant) in (0..).zip(search.tenants.iter()) {
        let Some(first) = tenant.start else {
            homeless.push(holder);
            continue;
        };
        for &(offset, start, end) in &search.needs[holder as usize] {
            search.stays[first + offset].push(Stay { start, end, holder });
        }
    }
    search.stays.iter_mut().for_each(|stays| stays.sort_unstable_by_key(|stay| stay.start));
    let (mut fewest, mut idle, mut hopeless) = (homeless.len(), 0, Vec::new());
    while idle < patience
        && let Some(holder) = homeless.pop()
    {
        let Some(start) = search.cheapest_start(holder) else {
            hopeless.push(holder);
            continue;
        };
        for other in search.holders(holder, start, u32::MAX).expect("it was priced").0 {
            search.turn_out(other);
            homeless.push(other);
        }
        search.settle(holder, start);
        idle = if homeless.len() < fewest { 0 } else { idle + 1 };
        fewest = fewest.min(homeless.len());
    }
    if homeless.is_empty() && hopeless.is_empty() {
        return Ok(());
    }
    let is_contested =
        |&holder: &u32| search.prices[holder as usize] > 2 + search.tenants[holder as usize].group.width as u32;
    let mut contested: Vec<u32> = (0..search.tenants.len() as u32).filter(is_contested).collect();
    contested.sort_by_key(|&holder| std::cmp::Reverse(search.prices[holder as usize]));
    let count = hopeless.len() + fewest.min(homeless.len());
    let suspects: Vec<Group> =
        hopeless.into_iter().chain(contested).map(|at| search.tenants[at as usize].group).collect();
    Err(Crowd { bank: search.tenants[0].group.first.bank(), homeless: count, suspects })
}

fn needs(group: &Group, intervals: &Intervals) -> SmallVec<[(usize, Point, Point); 2]> {
    let mut needs: SmallVec<[(usize, Point, Point); 2]> = SmallVec::new();
    for (offset, unit) in group.units().enumerate() {
        for segment in &intervals.segments[unit.index()] {
            match needs.last_mut().filter(|last| last.0 == offset && last.2 >= segment.start) {
                Some(last) => last.2 = segment.end,
                None => needs.push((offset, segment.start, segment.end)),
            }
        }
    }
    needs
}

impl Repair<'_> {
    /// Who is in the way at a start, and their price if that is below `bound`.
    fn holders(&self, tenant: u32, first: usize, bound: u32) -> Option<(SmallVec<[u32; 8]>, u32)> {
        let (mut holders, mut price) = (SmallVec::new(), 0);
        for &(offset, start, end) in &self.needs[tenant as usize] {
            let stays = &self.stays[first + offset];
            for stay in stays[stays.partition_point(|it| it.end <= start)..].iter().take_while(|it| it.start < end) {
                if !holders.contains(&stay.holder) {
                    price = Some(price + self.prices.get(stay.holder as usize)?).filter(|&price| price < bound)?;
                    holders.push(stay.holder);
                }
            }
        }
        Some((holders, price))
    }

    fn cheapest_start(&self, tenant: u32) -> Option<usize> {
        let Tenant { starts, hint, .. } = &self.tenants[tenant as usize];
        let (mut best, mut bound) = (None, u32::MAX);
        for start in hint.filter(|&hint| starts.contains(hint)).into_iter().chain(starts.iter()) {
            if let Some((_, price)) = self.holders(tenant, start, bound) {
                (best, bound) = (Some(start), price);
                if price == 0 {
                    break;
                }
            }
        }
        best
    }

    fn turn_out(&mut self, tenant: u32) {
        let first = self.tenants[tenant as usize].start.take().expect("it holds a register");
        self.prices[tenant as usize] += 4;
        for &(offset, start, _) in &self.needs[tenant as usize] {
            let stays = &mut self.stays[first + offset];
            stays.remove(stays.partition_point(|stay| stay.start < start));
        }
    }

    fn settle(&mut self, holder: u32, first: usize) {
        self.tenants[holder as usize].start = Some(first);
        for &(offset, start, end) in &self.needs[holder as usize] {
            let stays = &mut self.stays[first + offset];
            stays.insert(stays.partition_point(|stay| stay.start < start), Stay { start, end, holder });
        }
    }
}
