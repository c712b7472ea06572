//! A function's code as text, with the register pressure beside it.

use crate::machine::{Bank, Function, UnitSet};
use serde::{Deserialize, Serialize};

/// An instruction or a label, and the SGPRs and vector registers that are live before it.
pub type Line = (String, u16, u16);

#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Listing(pub Vec<Line>);

impl Listing {
    pub fn new(function: &Function) -> Listing {
        let mut lines = Vec::new();
        let mut push = |text: String, live: &UnitSet| {
            let count = |banks: &[Bank]| live.iter().filter(|unit| banks.contains(&unit.bank())).count() as u16;
            lines.push((text, count(&[Bank::Sgpr]), count(&[Bank::Vgpr, Bank::Agpr])));
        };
        for id in function.block_ids().rev() {
            let mut live = function.live_after(id);
            for instr in function.block(id).instrs.iter().rev().filter(|instr| !instr.is_debug()) {
                instr.step_back(&mut live);
                push(format!("  {instr}"), &live);
            }
            push(format!("{id}:"), &live);
        }
        lines.reverse();
        Listing(lines)
    }
}
