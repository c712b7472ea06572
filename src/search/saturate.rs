//! Applies the equations of the rule set until they add nothing, or the graph is too large.

use super::values::Values;
use crate::machine::Context;
use crate::rules::{Condition, Kind, RuleSet};
use egg::{Applier, ENodeOrVar, Searcher, Symbol};

/// The graph may grow to this many nodes for each that the code gave it, plus [`NODE_ALLOWANCE`].
pub const NODE_FACTOR: usize = 3;
pub const NODE_ALLOWANCE: usize = 1000;
const MAX_ROUNDS: usize = 6;

pub fn saturate(values: &mut Values, rules: &RuleSet, context: &Context) {
    let limit = NODE_FACTOR * values.graph.total_size() + NODE_ALLOWANCE;
    let equations = rules.rules().iter().enumerate().filter_map(|(position, rule)| match &rule.kind {
        Kind::Equation(equation) if equation.conditions.iter().all(|it| it.holds_on(context)) => {
            Some((position, equation))
        }
        _ => None,
    });
    let equations: Vec<_> = equations.collect();
    // A rule is searched again only after the graph gained an operation that it names.
    let mut is_due = vec![true; equations.len()];
    for _ in 0..MAX_ROUNDS {
        let graph = &mut values.graph;
        let mut matches = Vec::new();
        for (&(rule, equation), _) in equations.iter().zip(&is_due).filter(|due| *due.1) {
            let holds = |found: &egg::Subst| {
                equation.conditions.iter().all(|condition| match *condition {
                    Condition::Within(name, low, high) => {
                        graph[found[name]].data.is_some_and(|it| (low..=high).contains(&it))
                    }
                    _ => true,
                })
            };
            let is_present = |pattern: &&egg::Pattern<_>| {
                pattern.ast.iter().all(|node| match node {
                    ENodeOrVar::ENode(term) => graph
                        .classes_for_op(&egg::Language::discriminant(term))
                        .is_some_and(|mut it| it.next().is_some()),
                    ENodeOrVar::Var(_) => true,
                })
            };
            for found in
                equation.from.iter().filter(is_present).flat_map(|pattern| pattern.search_with_limit(graph, limit))
            {
                matches
                    .extend(found.substs.into_iter().filter(holds).map(|bound| (rule, equation, found.eclass, bound)));
            }
        }
        let (mut added, mut joins_classes) = (Vec::new(), false);
        for (rule, equation, class, bound) in matches {
            if graph.total_size() < limit
                && !equation.to.apply_one(graph, class, &bound, None, Symbol::from("")).is_empty()
            {
                match equation.to.ast.last() {
                    Some(ENodeOrVar::ENode(term)) => values.derived.push((class, term.op, rule)),
                    _ => joins_classes = true,
                }
                added.extend((!added.contains(&rule)).then_some(rule));
            }
        }
        graph.rebuild();
        let operations = |pattern: &egg::Pattern<crate::rules::Term>| -> Vec<_> {
            pattern
                .ast
                .iter()
                .filter_map(|node| if let ENodeOrVar::ENode(term) = node { Some(term.op) } else { None })
                .collect()
        };
        let is_new = |rule: &&(usize, _)| added.contains(&rule.0);
        let mut new: Vec<_> =
            equations.iter().filter(is_new).flat_map(|(_, equation)| operations(&equation.to)).collect();
        new.retain(|&op| op != crate::rules::Op::Tuple);
        for ((_, equation), is_due) in equations.iter().zip(&mut is_due) {
            *is_due = joins_classes || operations(&equation.from[0]).iter().any(|op| new.contains(op));
        }
        if !is_due.contains(&true) {
            break;
        }
    }
}
