//! The part of the saturated e-graph that belongs to one block.

use super::values::Values;
use crate::cost::Target;
use crate::machine::BlockId;
use crate::program::{Name, Program};
use crate::rules::{Op, Tally};
use egg::Id;
use std::collections::BTreeSet;

pub struct GraphNode {
    pub class: usize,
    pub op: String,
    /// Classes.
    pub children: Vec<usize>,
    pub cost: f64,
}

/// The nodes, and the classes that the block's effects and its successors need. A value that the
/// block is entered with has a free `input` node.
pub fn block_graph(program: &Program, target: &Target, block: BlockId, tally: &Tally) -> (Vec<GraphNode>, Vec<usize>) {
    let mut values = Values::new(program, tally);
    super::saturate::saturate(&mut values, tally.rules, program.context());
    let (names, graph) = (&values.names, &values.graph);
    let is_live_out =
        |unit| program.cfg.successors(block).iter().any(|&next| values.liveness.live_in(next).contains(&unit));
    let (mut roots, mut inputs) = (BTreeSet::<Id>::new(), BTreeSet::<Id>::new());
    let is_input = |name: &&Name| names.definition(program, **name).is_none_or(|it| it.0 != block);
    for (position, instr) in program.instrs(block).iter().enumerate() {
        let reads = &names.reads(block, position)[..instr.read_units().count()];
        inputs.extend(reads.iter().filter(is_input).map(|&name| values.class(name)));
        roots.extend(
            reads.iter().filter(|_| instr.effect() != crate::machine::Effect::Pure).map(|&name| values.class(name)),
        );
        roots.extend(
            instr
                .written_units()
                .zip(names.writes(block, position))
                .filter(|it| is_live_out(it.0))
                .map(|it| values.class(it.1)),
        );
    }
    let (mut work, mut seen, mut nodes) = (Vec::from_iter(roots.clone()), roots.clone(), Vec::new());
    while let Some(class) = work.pop() {
        if inputs.contains(&class) {
            nodes.push(GraphNode { class: class.into(), op: "input".into(), children: Vec::new(), cost: 0.0 });
            continue;
        }
        for term in graph[class]
            .iter()
            .filter(|term| !matches!(term.op, Op::Add | Op::Add64 | Op::Shl) || graph[class].len() == 1)
        {
            let children: Vec<Id> = term.args.iter().map(|&child| graph.find(child)).collect();
            work.extend(children.iter().filter(|&&child| seen.insert(child)));
            let cost = match term.op {
                Op::Instr { opcode, .. } | Op::Loaded { opcode, .. } => {
                    target.weights.instruction + target.weights.latency * f64::from(target.opcode_timing(opcode).issue)
                }
                _ => 0.0,
            };
            nodes.push(GraphNode {
                class: class.into(),
                op: term.to_string(),
                children: children.into_iter().map(usize::from).collect(),
                cost,
            });
        }
    }
    (nodes, roots.into_iter().map(usize::from).collect())
}
