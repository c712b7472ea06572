//! Runs the interpreter on what the optimizer made.

use crate::interpret::compare;
use crate::machine::{Block, Function, normalize};

pub const SEEDS: std::ops::Range<u64> = 0..3;

#[derive(Default)]
pub struct SelfTest {
    /// The blocks whose code changed, and how many of those the interpreter reached.
    pub changed: usize,
    pub run: usize,
    /// The first, with its function.
    pub difference: Option<String>,
}

impl SelfTest {
    /// `after` is [`crate::optimizer::Outcome::code`].
    pub fn add(&mut self, before: &Function, after: &Function) {
        let before = normalize(before);
        match compare(&before, after, SEEDS) {
            Ok(reached) => {
                let text = |block: &Block| {
                    block.instrs.iter().map(|it| it.widened().as_ref().unwrap_or(it).to_string()).collect::<Vec<_>>()
                };
                for (_, reached) in before
                    .blocks
                    .iter()
                    .zip(&after.blocks)
                    .zip(reached)
                    .filter(|((old, new), _)| text(old) != text(new))
                {
                    self.changed += 1;
                    self.run += usize::from(reached);
                }
            }
            Err(difference) => _ = self.difference.get_or_insert(format!("{}: {difference}", before.name)),
        }
    }
}
