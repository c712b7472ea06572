//! Proves a changed function equal to its input.
//!
//! Both functions have the same blocks and edges. They are run side by side on symbolic terms, and
//! the new one must have the same effects on the same terms, in an order that makes no difference.
//! A vector term is what one thread holds as it follows its own path through the graph, and a scalar
//! term what the wave holds. The proof takes no hints from the optimizer and knows none of its rules.
//! It trusts the original's live-in lists and memory operands, and that threads do not race.

mod alu;
mod effects;
mod footprint;
mod joins;
mod keys;
mod legality;
mod state;
mod terms;
mod walk;

use crate::machine::{Bank, BlockId, Cfg, Function, Instr, Unit, UnitSet};
use crate::opcode;
use effects::Events;
use joins::{Flow, Joins};
use state::{Content, Lanes, Snapshot, State};
use terms::Head;
use walk::{Pass, Walk};

/// Each pass weakens some assumption about a loop. Real code needs about five.
const MAX_PASSES: usize = 200;

/// Where a proof fails.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{block}: `{instr}`: {cause}")]
pub struct Mismatch {
    pub block: BlockId,
    pub instr: String,
    pub cause: String,
}

impl Mismatch {
    fn at(block: BlockId, instr: impl ToString, cause: impl Into<String>) -> Mismatch {
        Mismatch { block, instr: instr.to_string(), cause: cause.into() }
    }
}

/// Proves that `after` does what `before` does. Both are as [`crate::machine::normalize`] returns them.
pub fn validate(before: &Function, after: &Function) -> Result<(), Mismatch> {
    let whole = |cause| Err(Mismatch::at(BlockId::ENTRY, &before.name, cause));
    if !before.blocks.iter().map(|block| &block.successors).eq(after.blocks.iter().map(|block| &block.successors)) {
        return whole("the control-flow graphs differ");
    }
    let cfg = Cfg::new(before);
    if !cfg.is_reducible() || !cfg.predecessors(BlockId::ENTRY).is_empty() {
        return whole("the validator takes no irreducible control flow, and no loop around the entry");
    }
    legality::check_registers(before, after)?;
    let mut proof = Proof::new(before, after, &cfg);
    for _ in 0..MAX_PASSES {
        if let Some(verdict) = proof.pass() {
            return verdict;
        }
    }
    whole("the loops need too many passes")
}

struct Proof<'a> {
    states: [State<'a>; 2],
    flow: Flow<'a>,
    joins: Joins,
    shared: UnitSet,
}

impl<'a> Proof<'a> {
    fn new(before: &'a Function, after: &'a Function, cfg: &'a Cfg) -> Proof<'a> {
        let context = &before.context;
        let (mut carriers, mut named, mut written) = (UnitSet::default(), UnitSet::default(), UnitSet::default());
        for instr in
            before.instrs().chain(after.instrs()).filter(|it| !it.is_debug() && it.opcode != opcode!("IMPLICIT_DEF"))
        {
            let carrier = instr.spill_lane().map(|lane| lane.0);
            carriers.extend(carrier);
            named.extend(instr.regs().flat_map(|operand| operand.reg.units()).filter(|&unit| Some(unit) != carrier));
            written.extend(instr.written_units());
        }
        let mut fixed = context.reserved;
        fixed.extend((108..256).map(Unit).filter(|&unit| unit != Unit::SCC));
        fixed.extend(context.callee_saved.iter().filter(|unit| unit.bank() == Bank::Sgpr && !context.is_entry()));
        let carriers = carriers.without(&named);
        let mut always = named.intersection(&fixed).union(&carriers);
        always.extend([Unit::EXEC_LO, Unit::EXEC_HI]);
        let mut shared = written
            .intersection(&fixed)
            .iter()
            .filter(|unit| !unit.is_vector() && !unit.is_null())
            .collect::<UnitSet>();
        [Unit::EXEC_LO, Unit::EXEC_HI, Unit::M0].into_iter().for_each(|unit| shared.remove(unit));

        let mut divergent = vec![false; before.blocks.len()];
        for block in
            before.block_ids().filter(|&block| before.block(block).instrs.iter().any(|it| it.writes(Unit::EXEC_LO)))
        {
            cfg.loops(block).for_each(|header| divergent[header.index()] = true);
        }
        let flow = Flow { cfg, leaving: vec![Default::default(); before.blocks.len()], divergent };
        Proof {
            states: [before, after].map(|side| State::new(side, &carriers, always)),
            flow,
            joins: Joins::default(),
            shared,
        }
    }

    /// None if the pass assumed too much.
    fn pass(&mut self) -> Option<Result<(), Mismatch>> {
        let (cfg, before) = (self.flow.cfg, self.states[0].function);
        let mut pass = Pass::default();
        let mut verdict = Ok(());
        for &block in cfg.order() {
            let entering = match block {
                BlockId::ENTRY => {
                    let inputs =
                        self.states[0].live_into(&[block]).filter(|location| (location.0 as usize) < Unit::COUNT);
                    let inputs: Snapshot =
                        inputs.map(|it| (it, Content::whole(pass.terms.make(Head::Input(it.0), []), block))).collect();
                    [inputs.clone(), inputs]
                }
                _ => self.joins.enter(&mut pass, &self.flow, &self.states, block),
            };
            self.states.iter_mut().zip(&entering).for_each(|(state, snapshot)| state.restore(snapshot));
            let edges = cfg.predecessors(block);
            let has_threads = |&from: &BlockId| {
                before.has_threads_on_edge(cfg, from, block) || pass.leaves_with_threads.contains(&from)
            };
            if edges.iter().all(has_threads) && (!edges.is_empty() || before.context.starts_with_threads()) {
                pass.not_zero.entry(self.states[0].exec()).or_default().push(block);
            }
            verdict = verdict.and(self.run_block(&mut pass, block));
            if pass.has_threads(cfg, block, self.states[0].exec()) {
                pass.leaves_with_threads.insert(block);
            }
        }
        self.joins.confirm(&mut pass.terms, &self.flow, &self.states).then_some(())?;
        let unsafe_access = pass.footprints.first_unsafe(cfg, &before.context);
        Some(verdict.and(unsafe_access.map_or(Ok(()), |(block, instr, cause)| Err(Mismatch::at(block, instr, cause)))))
    }

    fn run_block(&mut self, pass: &mut Pass<'a>, block: BlockId) -> Result<(), Mismatch> {
        let (cfg, before) = (self.flow.cfg, self.states[0].function);
        let events = Events::new(before, block, cfg.rank(block));
        let mut walk = Walk {
            pass,
            cfg,
            shared: self.shared,
            block,
            events,
            thread_masks: Vec::new(),
            is_original: true,
            in_whole_wave: false,
        };
        let mut verdict = Ok(());
        let mut leaving_threads: Lanes = self.states[0].exec();
        let closing = closing_exec_write(&before.block(block).instrs);
        for (state, leaving) in self.states.iter_mut().zip(&mut self.flow.leaving[block.index()]) {
            for (position, instr) in state.function.block(block).instrs.iter().enumerate() {
                let step = walk.step(state, instr);
                verdict = verdict.and_then(|()| step.map_err(|cause| Mismatch::at(block, instr, cause)));
                if walk.is_original && position < closing {
                    leaving_threads = state.exec();
                }
            }
            walk.thread_masks.extend((cfg.successors(block).len() == 1).then_some(leaving_threads));
            let handed_on = state.live_into(cfg.successors(block)).map(|location| (location, state.get(location)));
            *leaving = handed_on
                .map(|(location, content)| {
                    (location, Content { term: walk.seen_by(content, leaving_threads), ..content })
                })
                .collect();
            walk.is_original = false;
        }
        verdict.and_then(|()| {
            walk.events
                .missing()
                .map_or(Ok(()), |instr| Err(Mismatch::at(block, instr, "this effect of the original is missing")))
        })
    }
}

/// The position of the write of exec that the block's branch tests, or else the block's length.
/// The threads that it drops leave the block too.
fn closing_exec_write(instrs: &[Instr]) -> usize {
    let on_exec = instrs.iter().any(|instr| instr.name().starts_with("S_CBRANCH_EXEC"));
    instrs.iter().rposition(|instr| on_exec && instr.writes(Unit::EXEC_LO)).unwrap_or(instrs.len())
}
