//! What both functions hold on entry to a block.
//!
//! Locations that get equal terms along every edge get one new term. At the head of a loop the back
//! edges are not known yet, so we assume the best, run the loop, and weaken what it does not confirm.

use super::state::{Content, Location, Snapshot, State, look_up};
use super::terms::{Args, Head, Term, Terms};
use super::walk::Pass;
use crate::bdd::Gate;
use crate::machine::{BlockId, Cfg, Unit};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Assumption {
    #[default]
    Invariant,
    /// The original's exec only loses threads.
    Shrinks,
    /// A mask holds just the threads that this half of the original's exec has lost.
    Collects(u8),
    Nothing,
}

/// Locations of one loop head with the same label have had equal terms on all back edges so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Belief {
    label: u32,
    assumption: Assumption,
}

/// The original is side 0, and the new function side 1.
type Place = (usize, Location);

#[derive(Default)]
pub struct Joins {
    beliefs: FxHashMap<(BlockId, Place), Belief>,
    labels: u32,
    /// For each loop head in this pass, its classes: their members, term and term on entry.
    classes: Vec<(BlockId, Vec<Class>)>,
}

struct Class {
    members: Vec<Place>,
    belief: Belief,
    inputs: Args,
    term: Term,
}

/// What each side hands on at the end of each block.
pub struct Flow<'a> {
    pub cfg: &'a Cfg,
    pub leaving: Vec<[Snapshot; 2]>,
    /// The heads of the loops in which exec changes, so that threads leave at different times.
    pub divergent: Vec<bool>,
}

impl Flow<'_> {
    fn along(
        &self,
        terms: &mut Terms,
        states: &[State; 2],
        from: BlockId,
        to: BlockId,
        (side, location): Place,
    ) -> Content {
        let mut content = look_up(&self.leaving[from.index()][side], location);
        if states[side].is_per_thread(location) {
            for header in self.cfg.loops(from).take_while(|&header| self.cfg.loops(to).all(|around| around != header)) {
                if self.divergent[header.index()] && terms.age(content.term) >= self.cfg.rank(header) {
                    content.term = terms.make(Head::Left(header), [content.term]);
                }
            }
        }
        content
    }
}

impl Joins {
    pub fn enter(&mut self, pass: &mut Pass, flow: &Flow, states: &[State; 2], block: BlockId) -> [Snapshot; 2] {
        let (terms, cfg, is_header) = (&mut pass.terms, flow.cfg, flow.cfg.is_header(block));
        let forward: Vec<BlockId> =
            cfg.predecessors(block).iter().copied().filter(|&from| cfg.rank(from) < cfg.rank(block)).collect();
        let mut classes: Vec<Class> = Vec::new();
        let mut numbers: FxHashMap<(bool, Belief, Args), usize> = FxHashMap::default();
        let mut entering = [Snapshot::new(), Snapshot::new()];
        let mut joined = Vec::new();
        for place @ (side, location) in
            (0..2).flat_map(|side| states[side].live_into(&[block]).map(move |it| (side, it)))
        {
            let first = flow.along(terms, states, forward[0], block, place);
            let (mut inputs, mut is_alike) = (Args::from_slice(&[first.term]), true);
            for &from in &forward[1..] {
                let other = flow.along(terms, states, from, block, place);
                inputs.push(other.term);
                is_alike &= other == first;
            }
            if is_header || !is_alike {
                let belief = if is_header {
                    self.beliefs.get(&(block, place)).copied().unwrap_or_default()
                } else {
                    Belief::default()
                };
                let key = (states[side].is_per_thread(location), belief, inputs);
                let number = *numbers.entry(key).or_insert_with_key(|key| {
                    classes.push(Class { members: Vec::new(), belief, inputs: key.2.clone(), term: Term::UNDEFINED });
                    classes.len() - 1
                });
                classes[number].members.push(place);
                joined.push((side, entering[side].len(), number, is_alike));
            }
            entering[side].push((location, first));
        }
        // The masks that are stated in terms of exec come after it.
        let mut order: Vec<usize> = (0..classes.len()).collect();
        order.sort_by_key(|&number| matches!(classes[number].belief.assumption, Assumption::Collects(_)));
        let decision = cfg.deciding_branch(block).and_then(|(fork, sides)| Some((*pass.branches.get(&fork)?, sides)));
        for number in order {
            let (side, location) = classes[number].members[0];
            let uniform = decision.as_ref().filter(|_| !states[side].is_per_thread(location));
            if let Some(flag) = uniform.and_then(|(branch, sides)| flag(terms, &classes[number].inputs, *branch, sides))
            {
                classes[number].term = flag;
                continue;
            }
            let unknown = terms.dated(Head::Joined(block, number as u32), Args::new(), cfg.rank(block));
            classes[number].term = assumed(terms, &classes, number, unknown, is_header).unwrap_or(unknown);
        }
        for (side, at, number, is_alike) in joined {
            let content = &mut entering[side][at].1;
            if !is_alike || content.term != classes[number].term {
                *content = Content::whole(classes[number].term, block);
            }
        }
        if is_header {
            self.classes.push((block, classes));
        }
        entering
    }

    /// Whether the back edges bear out all that this pass assumed. If not, the next assumes less.
    pub fn confirm(&mut self, terms: &mut Terms, flow: &Flow, states: &[State; 2]) -> bool {
        let mut holds = true;
        for (block, classes) in std::mem::take(&mut self.classes) {
            let back: Vec<BlockId> = flow
                .cfg
                .predecessors(block)
                .iter()
                .copied()
                .filter(|&from| flow.cfg.rank(from) >= flow.cfg.rank(block))
                .collect();
            let returning = |terms: &mut Terms, place| -> Args {
                back.iter().map(|&from| flow.along(terms, states, from, block, place).term).collect()
            };
            for class in &classes {
                let mut groups: FxHashMap<Args, Vec<Place>> = FxHashMap::default();
                class.members.iter().for_each(|&place| groups.entry(returning(terms, place)).or_default().push(place));
                let splits = groups.len() > 1;
                for (inputs, members) in groups {
                    let is_true = match class.belief.assumption {
                        Assumption::Invariant => {
                            common(&class.inputs).is_none() || inputs.iter().all(|&input| input == class.term)
                        }
                        Assumption::Shrinks => {
                            common(&class.inputs).is_none()
                                || inputs.iter().all(|&input| terms.is_subset(&[input], &class.inputs[..1]))
                        }
                        Assumption::Collects(half) => exec_class(&classes, half).is_some_and(|exec| {
                            let active = returning(terms, (0, Unit::EXEC_LO.plus(half.into()).into()));
                            inputs
                                .iter()
                                .zip(active)
                                .all(|(&lost, left)| terms.gate(Gate::AND_NOT, exec.inputs[0], left) == lost)
                        }),
                        Assumption::Nothing => true,
                    };
                    if is_true && !splits {
                        continue;
                    }
                    let is_logic = inputs.iter().all(|&input| matches!(terms.node(input).0, Head::Logic(_)));
                    let assumption = match class.belief.assumption {
                        old if is_true => old,
                        Assumption::Invariant if members.iter().any(is_original_exec) => Assumption::Shrinks,
                        Assumption::Invariant
                            if is_logic
                                && common(&class.inputs) == Some(Term::ZERO)
                                && !states[members[0].0].is_per_thread(members[0].1) =>
                        {
                            // The members come in order, so the first is a register of the original.
                            Assumption::Collects(u8::from(states[0].is_wave64 && members[0].1.0 % 2 == 1))
                        }
                        _ => Assumption::Nothing,
                    };
                    self.labels += 1;
                    self.beliefs.extend(
                        members.into_iter().map(|place| ((block, place), Belief { label: self.labels, assumption })),
                    );
                    holds = false;
                }
            }
        }
        holds
    }
}

/// A dword that is all ones on one side of a uniform branch, and zero on the other, spreads its condition.
fn flag(terms: &mut Terms, inputs: &[Term], (condition, if_set): (Term, BlockId), sides: &[BlockId]) -> Option<Term> {
    let forms = [([Term::ZERO, Term::ONES], Gate::AND), ([Term::ONES, Term::ZERO], Gate::AND_NOT)];
    let (_, gate) = forms.into_iter().filter(|_| common(inputs).is_none()).find(|(values, _)| {
        inputs.iter().zip(sides).all(|(&input, &side)| input == values[usize::from(side == if_set)])
    })?;
    let spread = terms.make(Head::Spread, [condition]);
    Some(terms.gate(gate, Term::ONES, spread))
}

fn common(inputs: &[Term]) -> Option<Term> {
    inputs.iter().all(|&input| input == inputs[0]).then(|| inputs[0])
}

fn is_original_exec(place: &Place) -> bool {
    place.0 == 0 && Unit(place.1.0).is_exec()
}

fn exec_class(classes: &[Class], half: u8) -> Option<&Class> {
    let place = (0, Location::from(Unit::EXEC_LO.plus(half.into())));
    let shrinks = |class: &&Class| class.belief.assumption == Assumption::Shrinks && common(&class.inputs).is_some();
    classes.iter().filter(shrinks).find(|class| class.members.contains(&place))
}

fn assumed(terms: &mut Terms, classes: &[Class], number: usize, unknown: Term, is_header: bool) -> Option<Term> {
    let class = &classes[number];
    match (class.belief.assumption, common(&class.inputs)) {
        (Assumption::Invariant, None) if !is_header && class.members.iter().any(is_original_exec) => {
            let bound = class.inputs.iter().fold(Term::ZERO, |all, &input| terms.gate(Gate::OR, all, input));
            Some(terms.gate(Gate::AND, unknown, bound))
        }
        (Assumption::Invariant, same) => same,
        (Assumption::Shrinks, same) => Some(terms.gate(Gate::AND, unknown, same?)),
        (Assumption::Collects(half), Some(Term::ZERO)) => {
            let exec = exec_class(classes, half)?;
            Some(terms.gate(Gate::AND_NOT, exec.inputs[0], exec.term))
        }
        _ => None,
    }
}
