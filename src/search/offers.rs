//! Makes a constant once, above the blocks and outside the loops that each make it for themselves.
//!
//! The new move has no reader. Extraction prices it at nothing, and what takes no reader from it goes.

use super::room::{Room, Site, Stretch};
use crate::cost::Weights;
use crate::machine::{Bank, BlockId, Operand};
use crate::program::{Liveness, Names, Program, as_move};
use crate::rules::{Builtin, Tally};
use std::collections::BTreeMap;

/// Moves that one would replace.
struct Offer {
    site: Site,
    /// The last of those moves, or the end of the loop around it.
    stretch: Stretch,
    /// What they cost now.
    replaced: f64,
}

struct Market<'a> {
    program: &'a Program,
    weights: &'a Weights,
    room: Room<'a>,
}

pub fn offer_constants(program: &mut Program, weights: &Weights, limits: [i32; 3], tally: &mut Tally) {
    let liveness = Liveness::new(program);
    let stable = Names::new(program, &liveness).stable;
    let mut makers: BTreeMap<(Bank, u8, i64), Vec<Site>> = BTreeMap::new();
    for &block in program.cfg.order() {
        for (position, instr) in program.instrs(block).iter().enumerate() {
            if let Some((to, &Operand::Imm(value))) = as_move(instr)
                && to.bank() != Bank::Agpr
                && to.units().all(|unit| unit.is_variable() && stable[unit.index()])
            {
                makers.entry((to.bank(), to.width, value)).or_default().push((block, position));
            }
        }
    }
    let mut market = Market { program, weights, room: Room::new(program, &liveness, limits) };
    let mut makers = Vec::from_iter(makers);
    makers.sort_by_key(|(_, sites)| std::cmp::Reverse(sites.len()));
    let mut new = Vec::new();
    for ((bank, width, value), sites) in makers {
        for offer in market.offers(bank, width, &sites) {
            tally.note(Builtin::ShareConstant, offer.site.0, [], Ok(offer.replaced - market.cost(offer.site.0)));
            new.push((offer.site, bank, width, value));
        }
    }
    new.sort_unstable();
    for of_block in new.chunk_by(|a, b| a.0.0 == b.0.0) {
        let make = |&((_, position), bank, width, value): &(Site, Bank, u8, i64)| {
            let to = program.fresh(bank, width);
            (position, program.copy(to, Operand::Imm(value)))
        };
        let moves: Vec<_> = of_block.iter().map(make).collect();
        program.insert(of_block[0].0.0, moves);
    }
}

impl Market<'_> {
    fn cost(&self, block: BlockId) -> f64 {
        self.weights.instruction + self.weights.latency * self.program.frequency(block)
    }

    /// `sites` are in reverse postorder. Each joins the offer before it, if that pays and fits.
    fn offers(&mut self, bank: Bank, width: u8, sites: &[Site]) -> Vec<Offer> {
        let mut offers: Vec<Offer> = Vec::new();
        for &site in sites {
            let point = self.room.point(site) + 1;
            let own = Offer { site, stretch: (point..point, width.into()), replaced: self.cost(site.0) };
            if !offers.last_mut().is_some_and(|last| self.extend(last, bank, site, own.replaced)) {
                offers.push(own);
                self.extend(offers.last_mut().expect("just pushed"), bank, site, 0.0);
            }
        }
        offers.retain(|offer| {
            let is_new = !sites.contains(&offer.site);
            self.room.add(bank, std::slice::from_ref(&offer.stretch), -i32::from(!is_new));
            is_new
        });
        offers
    }

    /// Moves an offer up to the cheapest place from which it also serves `site`, and saves `more` there.
    fn extend(&mut self, offer: &mut Offer, bank: Bank, site: Site, more: f64) -> bool {
        let (program, cfg) = (self.program, &self.program.cfg);
        let above = cfg.common_dominator(offer.site.0, site.0);
        let stays = (above == offer.site.0).then_some(offer.site);
        let before_loops = cfg.loops(above).filter_map(|header| cfg.immediate_dominator(header));
        let end = |block| {
            Some((
                block,
                if bank == Bank::Sgpr { program.end_for_scalars(block) } else { program.end_for_threads(block)? },
            ))
        };
        let mut choices: Vec<Site> =
            stays.or_else(|| end(above)).into_iter().chain(before_loops.filter_map(end)).collect();
        choices.retain(|choice| self.cost(choice.0) < self.cost(offer.site.0) + more);
        self.room.add(bank, std::slice::from_ref(&offer.stretch), -1);
        for choice in choices.into_iter().rev() {
            let (old, new) = (self.room.span(choice, offer.site), self.room.span(choice, site));
            let stretch = (new.start..new.end.max(old.end).max(offer.stretch.0.end), offer.stretch.1);
            if self.room.reserve(bank, std::slice::from_ref(&stretch)) {
                *offer = Offer { site: choice, stretch, replaced: offer.replaced + more };
                return true;
            }
        }
        self.room.add(bank, std::slice::from_ref(&offer.stretch), 1);
        false
    }
}
