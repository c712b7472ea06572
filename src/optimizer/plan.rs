//! One way to run the search and the allocator, and the candidate that it gives.

use super::{Effort, Objective, Options};
use crate::backend::{self, Allocation, Budget, STYLES, Style};
use crate::cost::{Occupancy, Target, Usage};
use crate::machine::{Function, Unit};
use crate::program::{Lifted, Program, lift};
use crate::rules::{Builtin, Tally};
use crate::search::{self, Appetite, Policy};

/// The choices that a search cannot weigh by itself, since their effect shows only in final code.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Plan {
    /// Whether LLVM's spills are undone and placed again.
    pub unspill: bool,
    /// How many instructions back a value may be reused from.
    pub reach: u32,
    /// The occupancy whose registers merging may fill, beyond the original's.
    pub spare_waves: u32,
    pub merge: bool,
    /// See [`Allocation::thrift`].
    pub thrift: f64,
    /// See [`Allocation::headroom`].
    pub headroom: i32,
    /// How often the e-graph is built.
    pub rounds: u8,
}

/// How much work goes into the order and the registers.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Care {
    Quick,
    Thorough,
    /// Latency is left to LLVM's own scheduler.
    LeaveOrder,
}

/// One function, and what all searches on it share.
pub struct Problem<'a> {
    /// Normalized.
    pub original: &'a Function,
    pub options: &'a Options,
    pub target: Target,
    pub occupancy: Occupancy,
    pub usage: Usage,
    /// No final code will be seen, so later passes must be left some spare registers.
    pub is_blind: bool,
    pub deadline: Option<std::time::Instant>,
}

/// A program that only lacks registers.
pub struct Draft<'a> {
    pub program: Program,
    pub lifted: Lifted,
    pub tally: Tally<'a>,
    plan: Plan,
}

/// New code, normalized and not yet proved.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub code: Function,
    pub(super) lifted: Lifted,
    pub tally: Tally<'a>,
}

impl Candidate<'_> {
    /// The code as LLVM gets it.
    pub fn sealed(&self) -> Function {
        let mut code = self.code.clone();
        backend::seal(&mut code, &self.lifted);
        code
    }
}

impl<'a> Problem<'a> {
    pub fn waves(&self) -> u32 {
        self.occupancy.waves(self.usage)
    }

    pub fn budget(&self, program: &Program, waves: u32, agprs: u16) -> Budget {
        let needs_spares = self.is_blind && (program.has_calls || !program.code.slots.is_empty());
        Budget::new(
            self.original,
            program,
            &self.occupancy,
            waves,
            agprs,
            needs_spares,
            self.may_spill_scalars(program, waves),
        )
    }

    /// Scalar memory costs scratch, which only more waves can pay for.
    fn may_spill_scalars(&self, program: &Program, waves: u32) -> bool {
        self.target.scalar_spills && waves > self.waves() && backend::has_scalar_memory(program)
    }

    /// The registers that cost no wave that the program could have, less some for the scheduler.
    fn spare_limits(&self, program: &Program) -> [i32; 3] {
        let [sgprs, vgprs, agprs] = backend::peak_pressure(program).map(|peak| peak as u16);
        let waves = self.occupancy.waves(Usage { sgprs, vgprs, agprs, vcc: true }).max(self.waves());
        self.budget(program, waves, agprs).capacity.map(|capacity| capacity - capacity / 8)
    }

    pub fn draft(&'a self, plan: Plan) -> Result<Draft<'a>, &'static str> {
        let mut tally = Tally::new(&self.options.rules, self.options.explain);
        let (mut program, lifted) = lift(self.original, plan.unspill && tally.is_on(Builtin::Unspill))?;
        tally.count(Builtin::Unspill, (lifted.slots.len() + lifted.carriers.len()) as u32);
        if plan.unspill && tally.is_on(Builtin::Unspill) {
            tally.count(Builtin::Unspill, backend::release_agprs(&mut program));
        }
        let off = [(Builtin::DropRestore, Unit::EXEC_LO), (Builtin::DropM0, Unit::M0)]
            .into_iter()
            .filter(|it| !tally.is_on(it.0));
        program.kept = off.map(|it| it.1).collect();
        if program.context().generation() < 9 {
            // An addition would need a register for its carry.
            tally.switch_off(Builtin::RebaseLds);
        }
        let (target, weights) = (&self.target, &self.target.weights);
        let alu = weights.instruction + weights.latency;
        let policy = |is_last| Policy { reach: plan.reach, first_match: self.options.first_match, is_last };
        if tally.is_on(Builtin::DropQuadSwitch) {
            search::drop_quad_switches(&mut program, alu, &mut tally);
        }
        search::arrange_m0(&mut program, alu + weights.m0, &mut tally);
        search::simplify(&mut program, target, policy(plan.rounds == 1), &mut tally);
        if plan.merge {
            let appetite = match (self.options.effort, self.options.objective) {
                (Effort::Exact, _) => Appetite::Exact(self.deadline),
                (_, Objective::Memory) => Appetite::Fewest,
                _ => Appetite::Weighted,
            };
            program.split_webs();
            // Before merging, whose extra dwords may be safe only where they stand.
            if plan.rounds > 1 && tally.is_on(Builtin::Preload) {
                let limits = self.spare_limits(&program).map(|limit| limit - limit / 4);
                search::preload(&mut program, target, limits, &mut tally);
            }
            let limits = self.budget(&program, self.waves() + plan.spare_waves, self.usage.agprs).capacity;
            search::merge_accesses(&mut program, weights, appetite, limits, &mut tally);
        }
        for round in 2..=plan.rounds {
            program.split_webs();
            if tally.is_on(Builtin::ShareConstant) {
                let limits = self.spare_limits(&program);
                search::offer_constants(&mut program, weights, limits, &mut tally);
            }
            search::simplify(&mut program, target, policy(round == plan.rounds), &mut tally);
        }
        if tally.is_on(Builtin::Coalesce) {
            let removed = backend::coalesce(&mut program);
            tally.count(Builtin::Coalesce, removed);
        }
        if tally.is_on(Builtin::DropMove) {
            let dropped = backend::drop_repeated_moves(&mut program);
            tally.count(Builtin::DropMove, dropped);
            if dropped > 0 {
                program.remove_dead_code();
            }
        }
        search::fuse_exec_writes(&mut program, weights, &mut tally);
        if tally.is_on(Builtin::JoinMoves) {
            backend::join_moves(&mut program, weights, &mut tally);
        }
        Ok(Draft { program, lifted, tally, plan })
    }

    /// None if the draft does not fit the registers of that occupancy.
    pub fn allocate(&self, draft: &Draft<'a>, waves: u32, care: Care) -> Option<Candidate<'a>> {
        let styles: &[Style] = match care {
            Care::Thorough => &STYLES,
            Care::Quick => &STYLES[..1],
            Care::LeaveOrder => &[],
        };
        let mut agprs = self.usage.agprs;
        if waves > self.waves() && agprs > 0 {
            agprs = agprs.min(backend::peak_pressure(&draft.program)[2] as u16);
        }
        let vgprs = self.occupancy.vgpr_limit(waves, agprs);
        agprs = (agprs..=256)
            .take_while(|&more| more > 0 && self.occupancy.vgpr_limit(waves, more) == vgprs)
            .last()
            .unwrap_or(0);
        let allocation = Allocation {
            target: &self.target,
            lifted: &draft.lifted,
            budget: self.budget(&draft.program, waves, agprs),
            may_spill: waves <= self.waves(),
            scalar_memory: self.may_spill_scalars(&draft.program, waves),
            styles,
            is_hasty: care == Care::Quick,
            thrift: draft.plan.thrift,
            headroom: draft.plan.headroom,
        };
        let mut tally = draft.tally.clone();
        let code = allocation.run(&draft.program, &mut tally)?;
        Some(Candidate { code, lifted: draft.lifted.clone(), tally })
    }

    /// A candidate for each occupancy above the original's that the draft can reach, lowest first.
    pub fn climb(&self, draft: &Draft<'a>, care: Care) -> Vec<Candidate<'a>> {
        let mut steps = Vec::new();
        let mut waves = self.waves();
        while waves < self.occupancy.max_waves() && !draft.program.has_calls {
            let Some(candidate) = self.allocate(draft, waves + 1, care) else { break };
            waves = self.occupancy.waves(Usage::of(&candidate.code)).max(waves + 1);
            steps.push(candidate);
        }
        steps
    }
}
