//! Rewrites a program into an equal and cheaper one, before it has registers.

mod branches;
mod export;
mod extract;
mod fuse;
mod m0;
mod masks;
mod merge;
mod offers;
mod operands;
mod places;
mod preload;
mod quads;
mod room;
mod saturate;
mod terms;
mod values;

pub use export::{GraphNode, block_graph};
pub use extract::Policy;
pub use fuse::fuse_exec_writes;
pub use m0::arrange_m0;
pub use merge::{Appetite, Cover, merge_accesses, merge_problems};
pub use offers::offer_constants;
pub use preload::preload;
pub use quads::drop_quad_switches;

use crate::cost::Target;
use crate::machine::Unit;
use crate::program::Program;
use crate::rules::{Builtin, Tally};

/// Lifts the program into an e-graph, saturates that, and extracts the cheapest code.
pub fn simplify(program: &mut Program, target: &Target, policy: Policy, tally: &mut Tally) {
    let mut values = values::Values::new(program, tally);
    saturate::saturate(&mut values, tally.rules, program.context());
    extract::extract(program, &mut values, target, policy, tally);
}

/// Removes what is not `needed`, and credits the rules for dead writes of exec and M0.
fn sweep(program: &mut Program, needed: &[Vec<bool>], target: &Target, tally: &mut Tally) {
    for block in program.code.block_ids() {
        for (instr, _) in program.instrs(block).iter().zip(&needed[block.index()]).filter(|it| !it.1) {
            for (unit, rule) in [(Unit::EXEC_LO, Builtin::DropRestore), (Unit::M0, Builtin::DropM0)] {
                if instr.writes(unit) {
                    tally.note(rule, block, [instr.origin], Ok(target.weights.instruction + target.weights.latency));
                }
            }
        }
    }
    program.remove_dead_code();
}
