//! Binary decision diagrams: a canonical form for bitwise logic on lane masks.

use rustc_hash::FxHashMap;

/// A Boolean function. Two from one [`Bdds`] are equal exactly if the functions are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Bdd(pub u32);

impl Bdd {
    pub const FALSE: Bdd = Bdd(0);
    pub const TRUE: Bdd = Bdd(1);
}

/// A truth table of two inputs: bit `2a + b` is the result for `a` and `b`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Gate(pub u8);

impl Gate {
    pub const AND: Gate = Gate(0b1000);
    pub const OR: Gate = Gate(0b1110);
    pub const AND_NOT: Gate = Gate(0b0100);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    /// The variable plus one, and zero for a constant. Higher variables are tested first.
    level: u32,
    low: Bdd,
    high: Bdd,
}

pub struct Bdds {
    nodes: Vec<Node>,
    unique: FxHashMap<Node, Bdd>,
    results: FxHashMap<(Gate, Bdd, Bdd), Bdd>,
}

impl Default for Bdds {
    fn default() -> Bdds {
        let constant = |value| Node { level: 0, low: value, high: value };
        Bdds {
            nodes: vec![constant(Bdd::FALSE), constant(Bdd::TRUE)],
            unique: FxHashMap::default(),
            results: FxHashMap::default(),
        }
    }
}

impl Bdds {
    pub fn variable(&mut self, number: u32) -> Bdd {
        self.node(Node { level: number + 1, low: Bdd::FALSE, high: Bdd::TRUE })
    }

    /// The first variable that the function tests, and what remains when it is false and true.
    pub fn split(&self, function: Bdd) -> Option<(u32, Bdd, Bdd)> {
        let Node { level, low, high } = self.nodes[function.0 as usize];
        Some((level.checked_sub(1)?, low, high))
    }

    /// None if that takes more than `steps` new results.
    pub fn apply(&mut self, gate: Gate, a: Bdd, b: Bdd, mut steps: u32) -> Option<Bdd> {
        self.apply_within(gate, a, b, &mut steps)
    }

    fn apply_within(&mut self, gate: Gate, a: Bdd, b: Bdd, steps: &mut u32) -> Option<Bdd> {
        let bit = |a: u32, b: u32| gate.0 >> (2 * a + b) & 1;
        let by_one = match (a.0, b.0) {
            (0 | 1, 0 | 1) => return Some(Bdd(bit(a.0, b.0).into())),
            (0 | 1, _) => Some((bit(a.0, 0), bit(a.0, 1), b)),
            (_, 0 | 1) => Some((bit(0, b.0), bit(1, b.0), a)),
            _ => (a == b).then(|| (bit(0, 0), bit(1, 1), a)),
        };
        match by_one {
            Some((0, 1, input)) => return Some(input),
            Some((low, high, _)) if low == high => return Some(Bdd(low.into())),
            _ => {}
        }
        if let Some(&known) = self.results.get(&(gate, a, b)) {
            return Some(known);
        }
        *steps = steps.checked_sub(1)?;
        let (left, right) = (self.nodes[a.0 as usize], self.nodes[b.0 as usize]);
        let level = left.level.max(right.level);
        let sides = |whole, node: Node| if node.level == level { (node.low, node.high) } else { (whole, whole) };
        let ((a_low, a_high), (b_low, b_high)) = (sides(a, left), sides(b, right));
        let low = self.apply_within(gate, a_low, b_low, steps)?;
        let high = self.apply_within(gate, a_high, b_high, steps)?;
        let result = self.node(Node { level, low, high });
        self.results.insert((gate, a, b), result);
        Some(result)
    }

    fn node(&mut self, node: Node) -> Bdd {
        if node.low == node.high {
            return node.low;
        }
        *self.unique.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Bdd(self.nodes.len() as u32 - 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    #[test]
    fn diagrams_are_equal_exactly_when_truth_tables_are() {
        let (mut bdds, mut random) = (Bdds::default(), SmallRng::seed_from_u64(1));
        let mut known = vec![(Bdd::FALSE, 0u8), (Bdd::TRUE, 0xff)];
        known.extend([0xaa, 0xcc, 0xf0].into_iter().zip(0..).map(|(table, number)| (bdds.variable(number), table)));
        for _ in 0..500 {
            let [(a, x), (b, y)] = [0; 2].map(|_| known[random.random_range(0..known.len())]);
            let gate = Gate(random.random_range(0..16));
            let table = (0..8).map(|row| (gate.0 >> (2 * (x >> row & 1) + (y >> row & 1)) & 1) << row).sum();
            let result = bdds.apply(gate, a, b, 100).unwrap();
            assert!(known.iter().all(|&(other, its_table)| (other == result) == (its_table == table)));
            known.push((result, table));
        }
    }
}
