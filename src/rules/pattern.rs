//! Rules of the form "this term equals that one".

use super::term::{Op, Term, hidden_inputs};
use crate::machine::{Context, Reg};
use egg::{ENodeOrVar, Id, Language, Pattern, PatternAst, Var};

/// Each operation that commutes doubles the ways to match.
const MAX_SPELLINGS: usize = 64;
const MAX_TEXT_BYTES: usize = 2000;

#[derive(Clone, Debug)]
pub struct Equation {
    /// The left side, with commuting operands in each order.
    pub from: Vec<Pattern<Term>>,
    pub to: Pattern<Term>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Generations(u8, u8),
    Feature(String, bool),
    /// The variable is a constant in this range, read as unsigned.
    Within(Var, u32, u32),
}

impl Condition {
    pub fn parse(text: &str, bound: &[Var]) -> Result<Condition, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let unknown = || {
            format!(
                "`{text}` is no side condition; write `generation LOW HIGH`, `has FEATURE`, `lacks FEATURE` or `constant ?x LOW HIGH`"
            )
        };
        let variable = |word: &str| {
            word.parse().ok().filter(|it| bound.contains(it)).ok_or_else(|| format!("`from` does not bind {word}"))
        };
        Ok(match words[..] {
            ["generation", low, high] => {
                Condition::Generations(low.parse().map_err(|_| unknown())?, high.parse().map_err(|_| unknown())?)
            }
            [verb @ ("has" | "lacks"), feature] => Condition::Feature(feature.into(), verb == "has"),
            ["constant", name, low, high] => Condition::Within(
                variable(name)?,
                low.parse().map_err(|_| unknown())?,
                high.parse().map_err(|_| unknown())?,
            ),
            _ => return Err(unknown()),
        })
    }

    pub fn holds_on(&self, context: &Context) -> bool {
        match self {
            Condition::Generations(low, high) => (*low..=*high).contains(&context.generation()),
            Condition::Feature(feature, wanted) => context.has(feature) == *wanted,
            Condition::Within(..) => true,
        }
    }
}

/// Reads one side of a rule, and names the state that its instructions depend on.
pub fn parse_side(text: &str) -> Result<PatternAst<Term>, String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("a pattern may have {MAX_TEXT_BYTES} bytes at most"));
    }
    let written: PatternAst<Term> = text.parse::<PatternAst<Term>>().map_err(|error| match error {
        egg::RecExprParseError::BadOp(cause) => cause.to_string(),
        other => format!("not a pattern: {other}"),
    })?;
    let (mut full, mut moved) = (PatternAst::default(), Vec::<Id>::new());
    for node in written.iter() {
        let mut node = node.clone().map_children(|child| moved[usize::from(child)]);
        if let ENodeOrVar::ENode(Term { op: Op::Instr { opcode, result, .. }, ref mut args }) = node {
            for reg in hidden_inputs(opcode, result).filter(|&reg| reg != Reg::SCC) {
                args.push(full.add(ENodeOrVar::Var(format!("?{reg}").parse().expect("a variable"))));
            }
        }
        moved.push(full.add(node));
    }
    Ok(full)
}

/// The e-graph keeps one order of the operands that commute, so a pattern is tried in each.
pub fn spellings(side: &PatternAst<Term>) -> Result<Vec<Pattern<Term>>, String> {
    let mut all = vec![side.clone()];
    for at in side.ids() {
        let ENodeOrVar::ENode(term) = &side[at] else { continue };
        let op = match term.op {
            Op::Instr { opcode, result, fields } => {
                opcode.commuted().map(|opcode| Op::Instr { opcode, result, fields })
            }
            op @ (Op::Add | Op::Add64) => Some(op),
            _ => None,
        };
        let Some(op) = op else { continue };
        for mut spelling in all.clone() {
            let mut swapped = Term { op, args: term.args.clone() };
            swapped.args.swap(0, 1);
            spelling[at] = ENodeOrVar::ENode(swapped);
            all.push(spelling);
        }
        if all.len() > MAX_SPELLINGS {
            return Err(format!("a pattern may have {} operations that commute at most", MAX_SPELLINGS.ilog2()));
        }
    }
    Ok(all.into_iter().map(Pattern::new).collect())
}
