//! Brings pressure under a limit by taking values out of registers between their uses. An evicted
//! value is computed or loaded again where it is next read, or comes back from a cell.

use super::Allocation;
use super::remat::Recipes;
use crate::cost::Weights;
use crate::machine::{Bank, BlockId, Instr, Operand, Reg, Unit, end_of_vector_code, is_inline};
use crate::opcode;
use crate::program::{CELLS, Intervals, Liveness, Peaks, Point, Program, as_move, fresh};
use ordered_float::OrderedFloat;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Touch {
    Read,
    Write,
    /// The end of the block before a loop that reads the value: a better place to bring it back.
    LoopEntry,
}

/// Neighbouring variables that are always read and written together.
struct Piece {
    reg: Reg,
    touches: Vec<(Point, Touch)>,
    /// The instruction that makes it again, if it needs no cell.
    recipe: Option<Instr>,
    /// What it still costs to keep a copy in a cell.
    store_cost: f64,
    reload_cost: f64,
    evicted_at: Vec<Point>,
}

/// A stretch in which a piece is live and untouched, by the crowded points in it.
struct Gap {
    piece: usize,
    points: Vec<Range<usize>>,
    frequency: f64,
}

/// What one round of eviction did.
#[derive(Default)]
pub struct Evicted {
    pub recomputed: u32,
    pub spilled: u32,
}

struct Evictor<'a> {
    program: &'a Program,
    intervals: &'a Intervals,
    /// The points over the limit, and by how much.
    crowded: Vec<Point>,
    excess: Vec<i32>,
    /// The heads of the loops that have such a point.
    crowded_loops: FxHashSet<BlockId>,
    pieces: Vec<Piece>,
    thrift: f64,
}

/// `excess` tells by how much each point is over the limit. None if no eviction can be enough. A recipe
/// may keep alive what was counted as evicted, so another round can be needed, unless it `is_strict`.
pub fn evict(
    program: &mut Program,
    (liveness, intervals): (&Liveness, &Intervals),
    bank: Bank,
    excess: &[i32],
    allocation: &Allocation,
    is_strict: bool,
) -> Option<Evicted> {
    let (target, lifted) = (allocation.target, allocation.lifted);
    let mut agprs = (bank == Bank::Vgpr && allocation.budget.capacity[2] > 0).then(|| {
        Peaks::new(intervals.pressure(Bank::Agpr).into_iter().map(|live| live - allocation.budget.capacity[2]))
    });
    let fits_agprs = agprs.as_ref().is_some_and(|over| excess.iter().all(|excess| over.highest() + excess <= 0));
    let has_lanes = !lifted.carriers.is_empty();
    let may_spill = match bank {
        Bank::Sgpr => allocation.may_spill && has_lanes || allocation.scalar_memory,
        _ => allocation.may_spill && !lifted.slots.is_empty() && lifted.stack_pointer.is_some(),
    };
    let (crowded, excess): (Vec<Point>, _) =
        (0..).zip(excess).filter(|point| *point.1 > 0).map(|(point, &over)| (point, over)).unzip();
    let mut blocks: Vec<BlockId> = crowded.iter().map(|&point| intervals.locate(program, point).0).collect();
    blocks.dedup();
    let crowded_loops = blocks.iter().flat_map(|&block| program.cfg.loops(block)).collect();
    let mut evictor =
        Evictor { program, intervals, crowded, excess, crowded_loops, pieces: Vec::new(), thrift: allocation.thrift };
    let scratch = match bank {
        _ if fits_agprs => 0.0,
        Bank::Sgpr if has_lanes => 0.0,
        Bank::Sgpr => target.weights.scratch + target.weights.m0,
        _ => target.weights.scratch,
    };
    let weights = Weights { scratch, ..target.weights };
    evictor.find_pieces(
        &Recipes::new(program, liveness, intervals, is_strict.then_some(bank)),
        bank,
        may_spill || fits_agprs,
        &weights,
    );
    evictor.choose()?;
    let mut pieces = std::mem::take(&mut evictor.pieces);
    pieces.retain(|piece| !piece.evicted_at.is_empty());
    // The busiest get the AGPRs.
    pieces.sort_by_cached_key(|piece| {
        Reverse(OrderedFloat(piece.touches.iter().map(|it| evictor.frequency(it.0)).sum::<f64>()))
    });
    let mut evicted = Evicted::default();
    let mut insertions: BTreeMap<BlockId, Vec<(usize, bool, Instr)>> = BTreeMap::new();
    let mut units = program.units;
    for piece in &pieces {
        let is_in_agprs = piece.recipe.is_none() && agprs.as_mut().is_some_and(|over| take(over, intervals, piece.reg));
        if !is_in_agprs && piece.recipe.is_none() && !may_spill {
            return None;
        }
        // Where a spill moves one dword at a time anyway, single cells pack best.
        let is_whole = piece.reg.width <= target.spill_dwords && bank != Bank::Sgpr && !is_in_agprs;
        let (home, width) = (if is_in_agprs { Bank::Agpr } else { CELLS }, if is_whole { piece.reg.width } else { 1 });
        let parts = (0..piece.reg.width).step_by(width.into()).map(|offset| piece.reg.part(offset.into(), width));
        let cells: Vec<(Reg, Reg)> = parts.map(|part| (part, fresh(&mut units, home, width))).collect();
        let reloads: Vec<Instr> = match &piece.recipe {
            Some(recipe) => vec![recipe.clone()],
            None => cells.iter().map(|&(part, cell)| program.copy(part, Operand::read(cell))).collect(),
        };
        let sites = evictor.reload_sites(piece);
        for (block, position) in evictor.shared_sites(piece, sites) {
            insertions.entry(block).or_default().extend(reloads.iter().map(|it| (position, true, it.clone())));
            *(if piece.recipe.is_some() { &mut evicted.recomputed } else { &mut evicted.spilled }) += 1;
        }
        for &(point, _) in piece.touches.iter().filter(|touch| touch.1 == Touch::Write && piece.recipe.is_none()) {
            let (block, position) = intervals.locate(program, point);
            let position = position.expect("an instruction writes it");
            let constant = as_move(&program.instrs(block)[position])
                .and_then(|(to, from)| from.imm().filter(|&value| to == piece.reg || value == 0));
            let store = |&(part, cell): &(Reg, Reg)| match constant {
                _ if evictor.is_undefined_at(point) => program.undefined(cell),
                Some(value) if is_in_agprs && (value == 0 || piece.reg.width == 1 && is_inline(value, 32)) => {
                    program.copy(cell, Operand::Imm(value))
                }
                _ => program.copy(cell, Operand::read(part)),
            };
            insertions.entry(block).or_default().extend(cells.iter().map(|it| (position + 1, false, store(it))));
        }
    }
    program.units = units;
    for (block, mut new) in insertions {
        new.sort_by_key(|&(position, is_reload, _)| (position, is_reload));
        program.insert(block, new.into_iter().map(|(position, _, instr)| (position, instr)));
    }
    program.remove_dead_code();
    program.split_webs();
    Some(evicted)
}

/// Makes room for a copy of a register wherever it is live, if `over` stays at or below zero.
fn take(over: &mut Peaks, intervals: &Intervals, reg: Reg) -> bool {
    let spans = || intervals.segments[reg.first.index()].iter().map(|it| it.start as usize..it.end as usize);
    let fits = spans().all(|span| over.peak(span) + i32::from(reg.width) <= 0);
    spans().filter(|_| fits).for_each(|span| over.add(span, reg.width.into()));
    fits
}

impl Evictor<'_> {
    fn frequency(&self, point: Point) -> f64 {
        self.program.frequency(self.intervals.locate(self.program, point).0)
    }

    fn is_undefined_at(&self, write: Point) -> bool {
        let (block, position) = self.intervals.locate(self.program, write);
        position.is_some_and(|position| self.program.instrs(block)[position].opcode == opcode!("IMPLICIT_DEF"))
    }

    fn find_pieces(&mut self, recipes: &Recipes, bank: Bank, may_spill: bool, weights: &Weights) {
        let program = self.program;
        let mut touches: Vec<Vec<(Point, Touch)>> = vec![Vec::new(); program.units];
        let mut stays = FxHashSet::default();
        let mut starts_operand = vec![false; program.units + 1];
        for &block in program.cfg.order() {
            let mut in_whole_wave = false;
            for (position, instr) in program.instrs(block).iter().enumerate() {
                let point = self.intervals.point(block, position);
                in_whole_wave =
                    instr.name().starts_with("ENTER_STRICT") || in_whole_wave && !instr.writes(Unit::EXEC_LO);
                let reads = instr.read_units().map(|unit| (unit, (point, Touch::Read)));
                for (unit, touch) in reads.chain(instr.written_units().map(|unit| (unit, (point + 1, Touch::Write)))) {
                    if unit.is_variable() && unit.bank() == bank {
                        touches[unit.index()].push(touch);
                        // A spill covers only the lanes that are active at the time.
                        let hides_lanes = instr.defs().any(|def| def.reg.half.is_none() && instr.keeps_part_of(def));
                        if unit.is_vector() && (in_whole_wave || hides_lanes || instr.opcode.reads_inactive_lanes()) {
                            stays.insert(unit);
                        }
                    }
                }
                for reg in instr.regs().map(|operand| operand.reg) {
                    starts_operand[reg.first.index()] = true;
                    starts_operand[reg.first.index() + usize::from(reg.width)] = true;
                }
            }
        }
        let transfer = weights.instruction + weights.latency + weights.scratch;
        for index in (Unit::COUNT..program.units).filter(|&index| starts_operand[index]) {
            let first = Unit::variable(bank, index);
            if touches[index].is_empty() || stays.contains(&first) {
                continue;
            }
            let width = (1..).find(|&width| starts_operand[index + width]).expect("every operand ends");
            let reg = Reg::new(first, width as u8);
            let mut touches = std::mem::take(&mut touches[index]);
            let recipe = recipes.recipe(reg, &touches.iter().map(|touch| touch.0).collect::<Vec<_>>());
            if recipe.is_none() && !may_spill {
                continue;
            }
            let writes = touches.iter().filter(|touch| touch.1 == Touch::Write && !self.is_undefined_at(touch.0));
            let stores: f64 = writes.map(|touch| self.frequency(touch.0) + self.thrift).sum();
            self.add_loop_entries(first, &mut touches);
            let (store_cost, reload_cost) = match &recipe {
                Some(recipe) if recipe.accesses.is_empty() => (0.0, weights.instruction + weights.latency),
                Some(_) => (0.0, weights.instruction + weights.latency + weights.memory),
                None => (stores * transfer * width as f64, transfer * width as f64),
            };
            self.pieces.push(Piece { reg, touches, recipe, store_cost, reload_cost, evicted_at: Vec::new() });
        }
    }

    fn add_loop_entries(&self, unit: Unit, touches: &mut Vec<(Point, Touch)>) {
        let (program, cfg) = (self.program, &self.program.cfg);
        for at in 0..touches.len() {
            for header in cfg
                .loops(self.intervals.locate(program, touches[at].0).0)
                .filter(|header| !self.crowded_loops.contains(header))
            {
                let before = cfg.immediate_dominator(header).expect("the entry heads no loop");
                let instrs = program.instrs(before);
                let point = self.intervals.point(before, end_of_vector_code(instrs));
                // Exec is right at the end of that block only if the loop goes on to use it.
                let mut on_exec = program
                    .instrs(header)
                    .iter()
                    .filter(|instr| instr.reads(Unit::EXEC_LO) || instr.writes(Unit::EXEC_LO));
                let keeps_exec = on_exec.next().is_some_and(|first| first.regs().any(|it| it.reg.first.is_vector()));
                let is_plain = cfg.successors(before) == [header]
                    && (keeps_exec && !program.has_helper_lanes || !unit.is_vector());
                if is_plain
                    && self.crowded.binary_search(&point).is_err()
                    && self.intervals.is_live(unit, self.intervals.point(header, 0) - 1)
                    && self.intervals.is_live(unit, point - 1)
                {
                    touches.push((point, Touch::LoopEntry));
                }
            }
        }
        touches.sort_unstable();
        touches.dedup();
    }

    fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        let crowded_from = |point: Point| self.crowded.partition_point(|&crowded| crowded < point);
        for (number, piece) in self.pieces.iter().enumerate() {
            let mut by_next_touch: BTreeMap<usize, Vec<Range<usize>>> = BTreeMap::new();
            for segment in &self.intervals.segments[piece.reg.first.index()] {
                let mut next = piece.touches.partition_point(|touch| touch.0 < segment.start);
                let mut start = segment.start;
                while start < segment.end {
                    let end = piece.touches.get(next).map_or(segment.end, |touch| touch.0.min(segment.end));
                    let points = crowded_from(start)..crowded_from(end);
                    by_next_touch.entry(next).or_default().extend((!points.is_empty()).then_some(points));
                    (start, next) = (end + 1, next + 1);
                }
            }
            for (next, points) in by_next_touch.into_iter().filter(|gap| !gap.1.is_empty()) {
                let frequency = match piece.touches.get(next) {
                    Some(&(point, Touch::Read | Touch::LoopEntry)) => self.frequency(point),
                    // It is read again by way of a back edge.
                    _ => self.frequency(self.crowded[points[0].start]),
                };
                gaps.push(Gap { piece: number, points, frequency: frequency + self.thrift });
            }
        }
        gaps
    }

    /// Weighted set cover: takes the gap that relieves the most for its cost, until none is crowded.
    fn choose(&mut self) -> Option<()> {
        let gaps = self.gaps();
        let mut queue: BinaryHeap<_> = gaps.iter().enumerate().map(|(at, gap)| (self.merit(gap), at)).collect();
        let mut chosen = Vec::new();
        let mut is_chosen = vec![false; gaps.len()];
        let mut is_used = vec![false; self.pieces.len()];
        while let Some((_, at)) = queue.pop() {
            let (gap, merit) = (&gaps[at], self.merit(&gaps[at]));
            if merit.0 == 0.0 || is_chosen[at] {
                continue;
            }
            if queue.peek().is_some_and(|next| next.0.0 > merit.0 * 1.05) {
                queue.push((merit, at));
                continue;
            }
            self.relieve(gap, 1);
            chosen.push(gap);
            is_chosen[at] = true;
            if !std::mem::replace(&mut is_used[gap.piece], true) {
                self.pieces[gap.piece].store_cost = 0.0;
                let siblings =
                    gaps.partition_point(|it| it.piece < gap.piece)..gaps.partition_point(|it| it.piece <= gap.piece);
                queue.extend(siblings.map(|sibling| (self.merit(&gaps[sibling]), sibling)));
            }
        }
        if self.excess.iter().any(|&over| over > 0) {
            return None;
        }
        for gap in chosen.into_iter().rev() {
            let width = i32::from(self.pieces[gap.piece].reg.width);
            if gap.points.iter().all(|points| self.excess[points.clone()].iter().all(|over| over + width <= 0)) {
                self.relieve(gap, -1);
            } else {
                self.pieces[gap.piece].evicted_at.extend(gap.points.iter().map(|points| self.crowded[points.start]));
            }
        }
        Some(())
    }

    fn merit(&self, gap: &Gap) -> OrderedFloat<f64> {
        let piece = &self.pieces[gap.piece];
        let excess = gap.points.iter().flat_map(|points| &self.excess[points.clone()]);
        let relief: i32 = excess.map(|over| (*over).clamp(0, piece.reg.width.into())).sum();
        OrderedFloat(f64::from(relief) / (piece.store_cost + piece.reload_cost * gap.frequency + 1e-3))
    }

    fn relieve(&mut self, gap: &Gap, sign: i32) {
        let width = sign * i32::from(self.pieces[gap.piece].reg.width);
        gap.points.iter().for_each(|points| self.excess[points.clone()].iter_mut().for_each(|over| *over -= width));
    }

    /// The first read on each path from where the piece is evicted.
    fn reload_sites(&self, piece: &Piece) -> Vec<(BlockId, usize)> {
        let (program, intervals) = (self.program, self.intervals);
        let (mut work, mut sites) = (piece.evicted_at.clone(), Vec::new());
        let mut entered = FxHashSet::default();
        while let Some(point) = work.pop() {
            let block = intervals.locate(program, point).0;
            let end = intervals.point(block, program.instrs(block).len());
            let next = piece.touches.get(piece.touches.partition_point(|touch| touch.0 <= point));
            match next.filter(|&&(at, touch)| at < end || at == end && touch == Touch::LoopEntry) {
                Some((_, Touch::Write)) => {}
                Some(&(at, _)) => sites.push((block, (at - intervals.point(block, 0)) as usize / 2)),
                None => {
                    let starts = program.cfg.successors(block).iter().map(|&next| intervals.point(next, 0) - 1);
                    work.extend(
                        starts.filter(|&start| intervals.is_live(piece.reg.first, start) && entered.insert(start)),
                    );
                }
            }
        }
        sites.sort_unstable_by_key(|&(block, position)| intervals.point(block, position));
        sites.dedup();
        sites
    }

    /// Lets one reload above a branch serve those below it, where there is room.
    fn shared_sites(&mut self, piece: &Piece, sites: Vec<(BlockId, usize)>) -> Vec<(BlockId, usize)> {
        let mut shared: Vec<(BlockId, usize)> = Vec::new();
        for site in sites {
            match shared.last().and_then(|&last| self.site_above(piece, last, site)) {
                Some(above) => *shared.last_mut().expect("it has a last") = above,
                None => shared.push(site),
            }
        }
        shared
    }

    fn site_above(&mut self, piece: &Piece, a: (BlockId, usize), b: (BlockId, usize)) -> Option<(BlockId, usize)> {
        let (program, cfg, width) = (self.program, &self.program.cfg, i32::from(piece.reg.width));
        let fork = Some(cfg.common_dominator(a.0, b.0)).filter(|&fork| fork != b.0 && cfg.stays_in_loops(b.0, fork))?;
        let position = match fork == a.0 {
            true => a.1,
            false if piece.reg.first.is_vector() => program.end_for_threads(fork)?,
            false => program.end_for_scalars(fork),
        };
        let span = self.intervals.point(fork, position)..self.intervals.point(b.0, b.1);
        let crowded =
            self.crowded.partition_point(|&it| it < span.start)..self.crowded.partition_point(|&it| it < span.end);
        let is_good = piece.recipe.is_none()
            && program.frequency(fork) < program.frequency(a.0) + program.frequency(b.0) + self.thrift.min(1.0)
            && self.intervals.is_live(piece.reg.first, span.start - 1)
            && self.excess[crowded.clone()].iter().all(|over| over + width <= 0);
        is_good.then(|| self.excess[crowded].iter_mut().for_each(|over| *over += width))?;
        Some((fork, position))
    }
}
