//! Orders, dominators and loops of a control-flow graph.

use super::{BlockId, Function};

/// The shape of a function's control flow. Blocks that the entry cannot reach are left out.
#[derive(Clone, Debug)]
pub struct Cfg {
    successors: Vec<Vec<BlockId>>,
    predecessors: Vec<Vec<BlockId>>,
    order: Vec<BlockId>,
    rank: Vec<u32>,
    idom: Vec<BlockId>,
    /// Each block's interval in a walk of the dominator tree.
    subtree: Vec<(u32, u32)>,
    loop_header: Vec<Option<BlockId>>,
    outer_header: Vec<Option<BlockId>>,
    reducible: bool,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    pub fn new(function: &Function) -> Cfg {
        let count = function.blocks.len();
        let mut cfg = Cfg {
            successors: function.blocks.iter().map(|block| block.successors.clone()).collect(),
            predecessors: vec![Vec::new(); count],
            order: Vec::new(),
            rank: vec![UNREACHED; count],
            idom: vec![BlockId::ENTRY; count],
            subtree: vec![(0, 0); count],
            loop_header: vec![None; count],
            outer_header: vec![None; count],
            reducible: true,
        };
        cfg.find_order();
        cfg.find_dominators();
        cfg.find_loops();
        cfg
    }

    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[block.index()]
    }

    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block.index()]
    }

    /// Reverse postorder: each block follows its dominators.
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// The block's position in [`Cfg::order`].
    pub fn rank(&self, block: BlockId) -> u32 {
        self.rank[block.index()]
    }

    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank(block) != UNREACHED
    }

    /// Whether every loop has a single entry. Otherwise the loop queries miss some cycles.
    pub fn is_reducible(&self) -> bool {
        self.reducible
    }

    pub fn immediate_dominator(&self, block: BlockId) -> Option<BlockId> {
        (block != BlockId::ENTRY).then(|| self.idom[block.index()])
    }

    /// A block dominates itself.
    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        let (start, end) = self.subtree[above.index()];
        (start..end).contains(&self.subtree[below.index()].0)
    }

    /// The headers of the loops around a block, innermost first.
    pub fn loops(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(self.loop_header[block.index()], |header| self.outer_header[header.index()])
    }

    pub fn is_header(&self, block: BlockId) -> bool {
        self.loop_header[block.index()] == Some(block)
    }

    /// Whether `user` lies within every loop around `definer`.
    pub fn stays_in_loops(&self, definer: BlockId, user: BlockId) -> bool {
        self.loops(definer).next().is_none_or(|header| self.loops(user).any(|around| around == header))
    }

    /// For a join that is no loop's head, the block whose two-way branch decides by which edge it is
    /// entered, and for each predecessor the side of that branch.
    pub fn deciding_branch(&self, join: BlockId) -> Option<(BlockId, Vec<BlockId>)> {
        let fork = self.immediate_dominator(join).filter(|_| !self.is_header(join))?;
        let sides = Some(self.successors(fork)).filter(|sides| matches!(sides, [a, b] if a != b))?;
        let side_of = |&from: &BlockId| {
            let leads_there = |&side: &BlockId| self.predecessors(side) == [fork] && self.dominates(side, from);
            if from == fork { Some(join) } else { sides.iter().copied().find(leads_there) }
        };
        Some((fork, self.predecessors(join).iter().map(side_of).collect::<Option<_>>()?))
    }

    fn find_order(&mut self) {
        let mut stack = vec![(BlockId::ENTRY, 0)];
        self.rank[0] = 0;
        while let Some((block, visited)) = stack.pop() {
            // Later successors first, so that the order stays close to the layout.
            let Some(&next) = self.successors[block.index()].iter().rev().nth(visited) else {
                self.order.push(block);
                continue;
            };
            stack.push((block, visited + 1));
            if !self.is_reachable(next) {
                self.rank[next.index()] = 0;
                stack.push((next, 0));
            }
        }
        self.order.reverse();
        for (&block, rank) in self.order.iter().zip(0..) {
            self.rank[block.index()] = rank;
            for successor in &self.successors[block.index()] {
                if self.predecessors[successor.index()].last() != Some(&block) {
                    self.predecessors[successor.index()].push(block);
                }
            }
        }
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let mut first_round = true;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for position in 1..self.order.len() {
                let block = self.order[position];
                let known = self
                    .predecessors(block)
                    .iter()
                    .rev()
                    .copied()
                    .filter(|&from| !first_round || self.rank(from) < self.rank(block));
                let idom = known.reduce(|a, b| self.common_dominator(a, b)).expect("reachable");
                changed |= std::mem::replace(&mut self.idom[block.index()], idom) != idom || first_round;
            }
            first_round = false;
        }
        let mut sizes = vec![1; self.idom.len()];
        for block in self.order[1..].iter().rev() {
            sizes[self.idom[block.index()].index()] += sizes[block.index()];
        }
        let mut next_free = vec![1; self.idom.len()];
        self.subtree[0] = (0, sizes[0]);
        for block in &self.order[1..] {
            let parent = self.idom[block.index()].index();
            let start = next_free[parent];
            next_free[parent] += sizes[block.index()];
            next_free[block.index()] = start + 1;
            self.subtree[block.index()] = (start, next_free[parent]);
        }
    }

    pub fn common_dominator(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
        while a != b {
            if self.rank(a) > self.rank(b) {
                a = self.idom[a.index()];
            } else {
                b = self.idom[b.index()];
            }
        }
        a
    }

    /// Inner loops come later in the order, so walking it backwards finds them first.
    fn find_loops(&mut self) {
        for &header in self.order.iter().rev() {
            let retreating =
                self.predecessors(header).iter().copied().filter(|&from| self.rank(from) >= self.rank(header));
            let (mut work, side_entries): (Vec<_>, Vec<_>) = retreating.partition(|&from| self.dominates(header, from));
            self.reducible &= side_entries.is_empty();
            if !work.is_empty() {
                self.loop_header[header.index()] = Some(header);
            }
            while let Some(block) = work.pop() {
                let entry = match self.loops(block).last() {
                    Some(outermost) if outermost == header => continue,
                    Some(inner) => {
                        self.outer_header[inner.index()] = Some(header);
                        inner
                    }
                    None => {
                        self.loop_header[block.index()] = Some(header);
                        block
                    }
                };
                work.extend(&self.predecessors[entry.index()]);
            }
        }
    }
}
