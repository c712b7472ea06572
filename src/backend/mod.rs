//! From variables to registers: order, eviction, colouring and encoding, under an occupancy target.

mod agprs;
mod budget;
mod cells;
mod coalesce;
mod colour;
mod dag;
mod dual;
mod emit;
mod evict;
mod frugal;
mod groups;
mod hoist;
mod join;
mod latency;
mod mask;
mod remat;
mod repair;
mod repeats;
mod scalar_memory;
mod timeline;
mod untie;
mod wishes;

pub use agprs::release_agprs;
pub use budget::Budget;
pub use coalesce::coalesce;
pub use dag::BANKS;
pub use emit::seal;
pub use groups::Groups;
pub use join::join_moves;
pub use latency::{STYLES, Style};
pub use repeats::drop_repeated_moves;
pub use scalar_memory::has_scalar_memory;

use crate::cost::Target;
use crate::machine::{Bank, Function, Reg, Unit};
use crate::program::{Intervals, Lifted, Liveness, Program, is_cell};
use crate::rules::{Builtin, Tally};
use dag::PerBank;
use repair::Crowd;

/// Registers held back from the scheduler after each failure to colour: tuples leave holes.
const SLACK: [i32; 8] = [0, 2, 4, 6, 9, 14, 28, 48];
/// Each this many groups without registers skip a step of slack, and are more than untying can mend.
const CROWD: usize = 32;
const EVICTION_ROUNDS: usize = 8;

/// How to allocate one program.
pub struct Allocation<'a> {
    pub target: &'a Target,
    pub lifted: &'a Lifted,
    pub budget: Budget,
    /// Whether values may go to scratch and lanes, as far as the original did so.
    pub may_spill: bool,
    /// Whether SGPRs may go to scalar memory when no lane is left.
    pub scalar_memory: bool,
    /// What a spill or reload costs for being in the code at all, in executions of the entry block.
    pub thrift: f64,
    /// VGPRs that spilling leaves free, so that reloads can start early.
    pub headroom: i32,
    pub styles: &'a [Style],
    /// Gives up early on a budget that is hard to meet.
    pub is_hasty: bool,
}

impl Allocation<'_> {
    /// None if the program does not fit the budget.
    pub fn run(&self, program: &Program, tally: &mut Tally) -> Option<Function> {
        let roomy =
            |[sgprs, vgprs, agprs]: PerBank<i32>| [sgprs, vgprs - self.headroom * i32::from(self.may_spill), agprs];
        let mut relieved = program.clone();
        let mut peaks = self.relieve(&mut relieved, roomy(self.budget.capacity), tally)?;
        let mut failures = [0; 3];
        loop {
            let limits: PerBank<i32> = std::array::from_fn(|bank| self.budget.capacity[bank] - SLACK[failures[bank]]);
            if (0..3).any(|bank| peaks[bank] > roomy(limits)[bank]) {
                let mut tighter = relieved.clone();
                match self.relieve(&mut tighter, roomy(limits), tally) {
                    Some(lower) => (relieved, peaks) = (tighter, lower),
                    None if failures.iter().any(|&count| count > 3) => return None,
                    None => {}
                }
            }
            let mut attempt = relieved.clone();
            if tally.is_on(Builtin::HideLatency) && !self.styles.is_empty() {
                latency::hide_latency(&mut attempt, self.target, limits, self.styles);
            }
            match self.colour(&mut attempt) {
                Ok(()) => {
                    tally.count(Builtin::HideLatency, (!self.styles.is_empty()).into());
                    if tally.is_on(Builtin::DropMove) {
                        tally.count(Builtin::DropMove, drop_repeated_moves(&mut attempt));
                    }
                    if tally.is_on(Builtin::JoinMoves) {
                        join_moves(&mut attempt, &self.target.weights, tally);
                    }
                    cells::assign_cells(&mut attempt, self)?;
                    return Some(emit::emit(attempt));
                }
                Err(Crowd { bank, homeless, .. }) => {
                    SLACK.get(failures[bank as usize] + 1)?;
                    // SGPR tuples are wide, and leave wide holes.
                    let haste = usize::from(self.is_hasty) * if bank == Bank::Sgpr { 2 } else { 1 };
                    let steps = 1 + haste + homeless / CROWD;
                    failures[bank as usize] = (failures[bank as usize] + steps).min(SLACK.len() - 1);
                }
            }
        }
    }

    fn colour(&self, program: &mut Program) -> Result<(), Crowd> {
        let (mut fewest, mut rounds) = ([usize::MAX; 3], 0..if self.is_hasty { 1 } else { 3 });
        let spills = program.code.instrs().any(|instr| instr.read_units().any(is_cell) && instr.reads(Unit::EXEC_LO));
        loop {
            let Err(crowd) = colour::colour(program, &self.budget.allowed, self.is_hasty) else { return Ok(()) };
            let before = std::mem::replace(&mut fewest[crowd.bank as usize], crowd.homeless);
            // Where VGPRs are spilled anyway, the trouble is their number and not their shape.
            let gains = crowd.homeless < before.min(CROWD) && !(crowd.bank == Bank::Vgpr && spills);
            if !gains || rounds.next().is_none() || !untie::untie(program, &crowd.suspects, 2 * crowd.homeless) {
                return Err(crowd);
            }
        }
    }

    /// Reorders and evicts until no more than `limits` are live. Returns the peaks.
    fn relieve(&self, program: &mut Program, limits: PerBank<i32>, tally: &mut Tally) -> Option<PerBank<i32>> {
        let mut may_hoist =
            self.may_spill && tally.is_on(Builtin::HoistReaders) && tally.is_on(Builtin::ReducePressure);
        for round in 0..EVICTION_ROUNDS {
            let liveness = Liveness::new(program);
            let intervals = Intervals::new(program, &liveness);
            let pressure = BANKS.map(|bank| self.pressure(program, &intervals, bank));
            let peaks = pressure.each_ref().map(|points| points.iter().copied().max().unwrap_or(0));
            // Making a VGPR again may keep an SGPR alive, so SGPRs come last.
            let Some(bank) = (0..3).rev().find(|&bank| peaks[bank] > limits[bank].max(0)) else { return Some(peaks) };
            // Order and recomputation seldom free more than this.
            let is_far = |bank: usize| peaks[bank] > limits[bank] + limits[bank] / 4 + 4;
            if self.is_hasty && !self.may_spill && (0..3).any(is_far) {
                return None;
            } else if round == 0 && tally.is_on(Builtin::ReducePressure) {
                frugal::reduce_pressure(program, limits);
                tally.count(Builtin::ReducePressure, 1);
                continue;
            }
            let excess: Vec<i32> = pressure[bank].iter().map(|live| live - limits[bank].max(0)).collect();
            if BANKS[bank] == Bank::Vgpr && std::mem::take(&mut may_hoist) {
                let risen = hoist::hoist(program, &liveness, &intervals, &excess);
                if risen > 0 {
                    tally.count(Builtin::HoistReaders, risen);
                    frugal::reduce_pressure(program, limits);
                    continue;
                }
            }
            if !tally.is_on(Builtin::Evict) {
                return None;
            }
            let evicted = evict::evict(
                program,
                (&liveness, &intervals),
                BANKS[bank],
                &excess,
                self,
                round >= EVICTION_ROUNDS / 2,
            )?;
            tally.count(Builtin::Evict, evicted.recomputed + evicted.spilled);
        }
        None
    }

    /// At a call, every register that it may destroy counts as live.
    fn pressure(&self, program: &Program, intervals: &Intervals, bank: Bank) -> Vec<i32> {
        let mut pressure = intervals.pressure(bank);
        for block in program.code.block_ids().filter(|_| program.has_calls) {
            for (position, instr) in program.instrs(block).iter().enumerate() {
                let Some(clobbered) = instr.clobbers() else { continue };
                let lost = clobbered.intersection(&self.budget.allowed).iter();
                let lost = lost.filter(|&unit| unit.bank() == bank && !instr.writes(unit) && !Reg::VCC.contains(unit));
                pressure[intervals.point(block, position) as usize + 1] += lost.count() as i32;
            }
        }
        pressure
    }
}

/// The most SGPRs, VGPRs and AGPRs that are live at once.
pub fn peak_pressure(program: &Program) -> PerBank<i32> {
    let intervals = Intervals::new(program, &Liveness::new(program));
    BANKS.map(|bank| intervals.pressure(bank).into_iter().max().unwrap_or(0))
}
