//! One block's search problems, in the formats of other tools.

use super::{LeftAlone, Options};
use crate::machine::{BlockId, Function, normalize};
use crate::program::lift;
use crate::rules::Tally;
use crate::search::{Cover, GraphNode, Policy, block_graph, merge_problems, simplify};
use serde_json::json;
use std::collections::BTreeMap;

pub struct Export {
    nodes: Vec<GraphNode>,
    roots: Vec<usize>,
    merges: Vec<Cover>,
}

impl Export {
    /// The block must exist.
    pub fn new(function: &Function, block: BlockId, options: &Options) -> Result<Export, LeftAlone> {
        let original = normalize(function);
        let target = super::problem(&original, options, false)?.target;
        let (mut program, _) = lift(&original, true).map_err(|cause| LeftAlone::Unsupported(cause.into()))?;
        let mut tally = Tally::new(&options.rules, false);
        let (nodes, roots) = block_graph(&program, &target, block, &tally);
        simplify(&mut program, &target, Policy { reach: u32::MAX, first_match: false, is_last: false }, &mut tally);
        program.split_webs();
        Ok(Export { nodes, roots, merges: merge_problems(&program, &target.weights, block, &mut tally) })
    }

    /// The JSON of `egraph-serialize`, in which a child is any node of its class.
    pub fn json(&self) -> String {
        let member: BTreeMap<usize, usize> = self.nodes.iter().enumerate().map(|(at, node)| (node.class, at)).collect();
        let entry = |(at, node): (usize, &GraphNode)| {
            let children: Vec<String> = node.children.iter().map(|child| format!("n{}", member[child])).collect();
            (
                format!("n{at}"),
                json!({ "op": node.op, "children": children, "eclass": node.class.to_string(), "cost": node.cost }),
            )
        };
        let nodes: serde_json::Map<_, _> = self.nodes.iter().enumerate().map(entry).collect();
        let roots: Vec<String> = self.roots.iter().map(usize::to_string).collect();
        format!("{:#}\n", json!({ "nodes": nodes, "root_eclasses": roots }))
    }

    /// Graphviz: a point for each class, which leads to its nodes.
    pub fn dot(&self) -> String {
        let mut lines = vec!["digraph egraph {".to_owned()];
        for (at, GraphNode { class, op, children, .. }) in self.nodes.iter().enumerate() {
            lines.push(format!(
                "  c{class} [shape=point]; n{at} [shape=box, label=\"{op}\"]; c{class} -> n{at} [style=dotted];"
            ));
            lines.extend(
                children.iter().enumerate().map(|(place, child)| format!("  n{at} -> c{child} [label={place}];")),
            );
        }
        lines.join("\n") + "\n}\n"
    }

    /// The MaxSAT Evaluation's format since 2022. The cost is the number of these accesses that remain.
    pub fn wcnf(&self) -> String {
        let (mut text, mut base) =
            (String::from("c For each run of accesses: a variable for each merge, then one for each access\n"), 0);
        for cover in &self.merges {
            for clause in cover.clauses() {
                text += &format!(
                    "h {}0\n",
                    clause.iter().map(|it| format!("{} ", it + base * it.signum())).collect::<String>()
                );
            }
            base += cover.groups.len() as i32;
            text.extend((1..=cover.accesses as i32).map(|access| format!("1 -{} 0\n", base + access)));
            base += cover.accesses as i32;
        }
        text
    }
}
