//! Register pressure along a line, with changes to a range and its peak in logarithmic time.

use std::ops::Range;

pub struct Peaks {
    leaves: usize,
    /// For each node of a binary tree, the peak below it, and what was added to all of that.
    nodes: Vec<(i32, i32)>,
}

const LOW: i32 = i32::MIN / 2;

impl Peaks {
    pub fn new(values: impl ExactSizeIterator<Item = i32>) -> Peaks {
        let leaves = values.len().next_power_of_two();
        let mut nodes = vec![(LOW, 0); 2 * leaves];
        nodes[leaves..].iter_mut().zip(values).for_each(|(node, value)| node.0 = value);
        (1..leaves).rev().for_each(|at| nodes[at].0 = nodes[2 * at].0.max(nodes[2 * at + 1].0));
        Peaks { leaves, nodes }
    }

    pub fn highest(&self) -> i32 {
        self.nodes[1].0
    }

    pub fn peak(&self, range: Range<usize>) -> i32 {
        self.peak_below(1, 0..self.leaves, &range)
    }

    pub fn add(&mut self, range: Range<usize>, amount: i32) {
        if amount != 0 && !range.is_empty() {
            self.add_below(1, 0..self.leaves, &range, amount);
        }
    }

    fn peak_below(&self, at: usize, span: Range<usize>, range: &Range<usize>) -> i32 {
        let middle = span.start.midpoint(span.end);
        if range.end <= span.start || span.end <= range.start {
            LOW
        } else if range.start <= span.start && span.end <= range.end {
            self.nodes[at].0
        } else {
            let left = self.peak_below(2 * at, span.start..middle, range);
            self.nodes[at].1 + left.max(self.peak_below(2 * at + 1, middle..span.end, range))
        }
    }

    fn add_below(&mut self, at: usize, span: Range<usize>, range: &Range<usize>, amount: i32) {
        let middle = span.start.midpoint(span.end);
        if range.start <= span.start && span.end <= range.end {
            self.nodes[at] = (self.nodes[at].0 + amount, self.nodes[at].1 + amount);
        } else if span.start < range.end && range.start < span.end {
            self.add_below(2 * at, span.start..middle, range, amount);
            self.add_below(2 * at + 1, middle..span.end, range, amount);
            self.nodes[at].0 = self.nodes[at].1 + self.nodes[2 * at].0.max(self.nodes[2 * at + 1].0);
        }
    }
}
