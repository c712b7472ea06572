//! Symbolic dwords. Equal terms are equal values; the constructors give sums and logic one form each.

use crate::bdd::{Bdd, Bdds, Gate};
use crate::machine::{BlockId, Opcode};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Past this much work, logic is left uninterpreted.
const STEPS: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Term(u32);

impl Term {
    pub const ZERO: Term = Term(0);
    pub const ONES: Term = Term(1);
    /// No value: the program may not depend on it.
    pub const UNDEFINED: Term = Term(2);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Head {
    Constant(u32),
    Undefined,
    /// What a register holds on entry.
    Input(u32),
    /// What several paths bring to a block, and what an effect of a block returns.
    Joined(BlockId, u32),
    Returned(BlockId, u32),
    /// An operand that is no dword: a field, a symbol, a block.
    Field(i64),
    Symbol(u32),
    List,
    /// An instruction applied to its operands, and one dword of what that gives.
    Apply(Opcode),
    Dword(u16),
    Logic(Bdd),
    Gate(Gate),
    NotZero,
    /// All lanes if the condition holds, and else none.
    Spread,
    Sum,
    Plus(u32),
    Carry,
    /// The carries of the active lanes, as one dword of a mask.
    Carries(u8),
    SumWithCarry,
    Product,
    UpperProduct {
        signed: bool,
    },
    Sign,
    Half(bool),
    WithHalf(bool),
    /// A vector value that only the lanes of a mask hold.
    Partial,
    /// What each thread had when it left a loop.
    Left(BlockId),
}

pub type Args = SmallVec<[Term; 4]>;

pub struct Terms {
    nodes: Vec<(Head, Args)>,
    /// For each term, the rank of the last block whose joins or effects it may depend on.
    ages: Vec<u32>,
    numbers: FxHashMap<(Head, Args), Term>,
    bdds: Bdds,
}

impl Default for Terms {
    fn default() -> Terms {
        let mut terms =
            Terms { nodes: Vec::new(), ages: Vec::new(), numbers: FxHashMap::default(), bdds: Bdds::default() };
        [Head::Constant(0), Head::Constant(u32::MAX), Head::Undefined]
            .into_iter()
            .for_each(|head| _ = terms.make(head, []));
        terms
    }
}

impl Terms {
    pub fn make(&mut self, head: Head, args: impl IntoIterator<Item = Term>) -> Term {
        self.dated(head, args.into_iter().collect(), 0)
    }

    pub fn dated(&mut self, head: Head, args: Args, age: u32) -> Term {
        *self.numbers.entry((head, args)).or_insert_with_key(|node| {
            self.ages.push(node.1.iter().map(|arg| self.ages[arg.0 as usize]).fold(age, u32::max));
            self.nodes.push(node.clone());
            Term(self.nodes.len() as u32 - 1)
        })
    }

    pub fn node(&self, term: Term) -> (Head, &[Term]) {
        let (head, args) = &self.nodes[term.0 as usize];
        (*head, args)
    }

    pub fn age(&self, term: Term) -> u32 {
        self.ages[term.0 as usize]
    }

    pub fn constant(&mut self, value: u32) -> Term {
        self.make(Head::Constant(value), [])
    }

    pub fn value(&self, term: Term) -> Option<u32> {
        if let (Head::Constant(value), _) = self.node(term) { Some(value) } else { None }
    }

    pub fn symmetric(&mut self, head: Head, a: Term, b: Term) -> Term {
        self.make(head, [a.min(b), a.max(b)])
    }

    /// A term as a base and a constant.
    pub fn split_offset(&self, term: Term) -> (Term, u32) {
        match self.node(term) {
            (Head::Constant(value), _) => (Term::ZERO, value),
            (Head::Plus(value), args) => (args[0], value),
            _ => (term, 0),
        }
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        let ((a, first), (b, second)) = (self.split_offset(a), self.split_offset(b));
        let base = if a.min(b) == Term::ZERO { a.max(b) } else { self.symmetric(Head::Sum, a, b) };
        match first.wrapping_add(second) {
            offset if base == Term::ZERO => self.constant(offset),
            0 => base,
            offset => self.make(Head::Plus(offset), [base]),
        }
    }

    pub fn add_with_carry(&mut self, a: Term, b: Term, carry: Term) -> Term {
        self.make(Head::SumWithCarry, [a.min(b), a.max(b), carry])
    }

    /// A 64-bit value as a base and a small multiple of 4.
    pub fn split_offset64(&mut self, pair: [Term; 2]) -> ([Term; 2], i64) {
        let (Head::SumWithCarry, &[c, d, carry]) = self.node(pair[1]) else { return (pair, 0) };
        let (Head::Carry, &[a, b]) = self.node(carry) else { return (pair, 0) };
        let orders = [([a, c], b, d), ([a, d], b, c), ([b, c], a, d), ([b, d], a, c)];
        let found = orders.into_iter().find_map(|(base, low, high)| {
            let addend = i64::from(self.value(low)?) | i64::from(self.value(high)?) << 32;
            (i32::try_from(addend).is_ok() && addend % 4 == 0).then_some((base, addend))
        });
        let Some((base, addend)) = found.filter(|_| self.add(a, b) == pair[0]) else { return (pair, 0) };
        let (base, more) = self.split_offset64(base);
        (base, addend + more)
    }

    fn bdd(&mut self, term: Term) -> Bdd {
        match (term, self.node(term).0) {
            (Term::ZERO, _) => Bdd::FALSE,
            (Term::ONES, _) => Bdd::TRUE,
            (_, Head::Logic(bdd)) => bdd,
            _ => self.bdds.variable(term.0),
        }
    }

    pub fn gate(&mut self, gate: Gate, a: Term, b: Term) -> Term {
        // Two undefined values need not be equal.
        if a == Term::UNDEFINED && b == Term::UNDEFINED {
            return Term::UNDEFINED;
        }
        let (left, right) = (self.bdd(a), self.bdd(b));
        let Some(result) = self.bdds.apply(gate, left, right, STEPS) else {
            return self.make(Head::Gate(gate), [a, b]);
        };
        match self.bdds.split(result) {
            None => {
                if result == Bdd::TRUE {
                    Term::ONES
                } else {
                    Term::ZERO
                }
            }
            Some((variable, Bdd::FALSE, Bdd::TRUE)) => Term(variable),
            _ => self.dated(Head::Logic(result), Args::new(), self.age(a).max(self.age(b))),
        }
    }

    pub fn is_subset(&mut self, inner: &[Term], outer: &[Term]) -> bool {
        inner.iter().zip(outer).all(|(&a, &b)| a == b || self.gate(Gate::AND_NOT, a, b) == Term::ZERO)
    }

    /// The [`Head::Spread`] terms that a piece of logic tests, as far as a short walk finds them.
    pub fn spreads_in(&mut self, term: Term) -> Vec<Term> {
        let (mut work, mut found) = (vec![self.bdd(term)], Vec::new());
        for _ in 0..STEPS {
            let Some(next) = work.pop() else { break };
            let Some((variable, low, high)) = self.bdds.split(next) else { continue };
            if self.node(Term(variable)).0 == Head::Spread && !found.contains(&Term(variable)) {
                found.push(Term(variable));
            }
            work.extend([low, high]);
        }
        found
    }
}
