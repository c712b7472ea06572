//! The language of the e-graph, and how rules spell it.

use crate::machine::{Encoding, Opcode, Reg};
use egg::{FromOp, Id, Language};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Op {
    /// A value that we know nothing about.
    Leaf(u32),
    Const(u32),
    /// A constant in an operand that reads it in a way of its own.
    Special(i64),
    /// Dwords side by side, and one dword of such a value.
    Tuple,
    Part(u8),
    /// One definition of an instruction. `fields` numbers its modifiers, and is 0 if all are zero.
    Instr {
        opcode: Opcode,
        result: u8,
        fields: u32,
    },
    /// A dword of constant memory, by address operands and offset.
    Loaded {
        opcode: Opcode,
        fields: u32,
    },
    /// Arithmetic that no one instruction stands for. On constants it is worked out.
    Add,
    Add64,
    Shl,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Term {
    pub op: Op,
    pub args: SmallVec<[Id; 4]>,
}

impl Term {
    pub fn new(op: Op, args: impl IntoIterator<Item = Id>) -> Term {
        Term { op, args: args.into_iter().collect() }
    }
}

impl Language for Term {
    type Discriminant = Op;

    fn discriminant(&self) -> Op {
        // Leaves and constants are too many to index one by one.
        match self.op {
            Op::Leaf(_) => Op::Leaf(0),
            Op::Const(_) => Op::Const(0),
            op => op,
        }
    }

    fn matches(&self, other: &Term) -> bool {
        self.op == other.op && self.args.len() == other.args.len()
    }

    fn children(&self) -> &[Id] {
        &self.args
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.args
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.op {
            Op::Leaf(number) => write!(out, "value{number}"),
            Op::Const(value) => write!(out, "{}", value as i32),
            Op::Special(value) => write!(out, "#{value}"),
            Op::Tuple => write!(out, "tuple"),
            Op::Part(dword) => write!(out, "part{dword}"),
            Op::Instr { opcode, result: 0, .. } => write!(out, "{}", opcode.name()),
            Op::Instr { opcode, result, .. } => write!(out, "{}.{result}", opcode.name()),
            Op::Loaded { .. } => write!(out, "loaded"),
            Op::Add => write!(out, "add"),
            Op::Add64 => write!(out, "add64"),
            Op::Shl => write!(out, "shl"),
        }
    }
}

impl FromOp for Term {
    type Error = BadWord;

    fn from_op(word: &str, args: Vec<Id>) -> Result<Term, BadWord> {
        Term::parse(word, args).map_err(BadWord)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadWord(String);

impl Term {
    fn parse(word: &str, args: Vec<Id>) -> Result<Term, String> {
        let number = word.strip_prefix("0x").map_or(word.parse(), |hex| i64::from_str_radix(hex, 16));
        let (op, arity) = match (word, number) {
            (_, Ok(value)) if (-(1 << 31)..1 << 32).contains(&value) => (Op::Const(value as u32), 0),
            ("pair", _) => (Op::Tuple, 2),
            ("lo", _) => (Op::Part(0), 1),
            ("hi", _) => (Op::Part(1), 1),
            ("add", _) => (Op::Add, 2),
            ("add64", _) => (Op::Add64, 2),
            ("shl", _) => (Op::Shl, 2),
            _ => {
                let (name, result) = word.split_once('.').unwrap_or((word, "0"));
                let opcode = Opcode::named(name).or_else(|| Opcode::named(&format!("{name}_e64")));
                let opcode = opcode.ok_or_else(|| format!("{word} is no opcode of LLVM, operator or 32-bit number"))?;
                let results = usize::from(opcode.info().defs) + opcode.info().implicit_defs.len();
                let result = result.parse().ok().filter(|&result: &u8| usize::from(result) < results);
                let result = result.ok_or_else(|| format!("{word}: that opcode has {results} results"))?;
                let reads_scc = opcode.info().implicit_uses.contains(&Reg::SCC);
                (Op::Instr { opcode, result, fields: 0 }, opcode.sources().count() + usize::from(reads_scc))
            }
        };
        if args.len() != arity {
            return Err(format!("{word} takes {arity} operands, not {}", args.len()));
        }
        Ok(Term::new(op, args))
    }
}

/// The registers that one result of an opcode depends on beside its sources, with SCC first.
pub fn hidden_inputs(opcode: Opcode, result: u8) -> impl Iterator<Item = Reg> {
    let info = opcode.info();
    let is_scalar = |at: usize| info.operands[at].class.is_some_and(|class| !class.vgpr && !class.agpr);
    let is_mask = usize::from(result) >= usize::from(info.defs) || is_scalar(result.into());
    let reads_mask =
        opcode.is(Encoding::Valu) && (opcode.sources().any(is_scalar) || info.implicit_uses.contains(&Reg::VCC));
    // A thread's own result does not depend on which other threads run.
    let needs_exec = is_mask || reads_mask || opcode.crosses_lanes();
    let others =
        info.implicit_uses.iter().copied().filter(move |&reg| reg != Reg::SCC && (reg != Reg::EXEC || needs_exec));
    info.implicit_uses.contains(&Reg::SCC).then_some(Reg::SCC).into_iter().chain(others)
}
