//! Estimates a function's cycles, block by block.

use super::Target;
use super::class::Class;
use super::pipeline::{Pipeline, Rules, Step};
use super::pseudo::expand;
use super::waits::{Scoreboard, Wait, raised};
use crate::machine::{Cfg, Function, Instr, Opcode, Reg};
use crate::opcode;

/// A block counts this many times as much for each loop around it, up to [`MAX_DEPTH`] loops.
const LOOP_WEIGHT: u64 = 8;
const MAX_DEPTH: usize = 3;

#[derive(Default)]
pub(super) struct Cycles {
    pub llvm: u64,
    pub isa: u64,
    /// Wait instructions that LLVM has yet to insert.
    pub predicted_waits: u64,
}

pub(super) fn estimate(function: &Function, target: &Target) -> Cycles {
    let generation = function.context.generation();
    let mut wave = Wave {
        target,
        generation,
        pipelines: [Rules::Llvm, Rules::Isa].map(|rules| Pipeline::new(rules, generation)),
        scoreboard: function.context.code_bytes.is_none().then(|| Scoreboard::new(generation)),
        predicted_waits: 0,
        reads: Vec::new(),
        writes: Vec::new(),
    };
    let cfg = Cfg::new(function);
    let mut cycles = Cycles::default();
    for id in function.block_ids() {
        function.block(id).instrs.iter().for_each(|instr| wave.run(instr));
        let weight = LOOP_WEIGHT.pow(cfg.loops(id).take(MAX_DEPTH).count() as u32);
        cycles.llvm += weight * wave.pipelines[0].finish_block();
        cycles.isa += weight * wave.pipelines[1].finish_block();
    }
    Cycles { predicted_waits: wave.predicted_waits, ..cycles }
}

struct Wave<'a> {
    target: &'a Target,
    generation: u8,
    pipelines: [Pipeline; 2],
    /// None for final code, which has its waits.
    scoreboard: Option<Scoreboard>,
    predicted_waits: u64,
    reads: Vec<Reg>,
    writes: Vec<Reg>,
}

impl Wave<'_> {
    fn run(&mut self, instr: &Instr) {
        let expansion = expand(instr, self.target);
        if expansion.count == 0 {
            return;
        }
        let (opcode, class) = (expansion.opcode, Class::of(instr.opcode));
        self.collect_operands(instr, class);
        let step = Step {
            opcode,
            timing: self.target.opcode_timing(opcode),
            reads: &self.reads,
            writes: &self.writes,
            raised: raised(opcode, self.generation),
            wait: (class == Class::Wait).then(|| Wait::decode(instr, self.generation)),
        };
        for remaining in (0..expansion.count).rev() {
            // The parts of an expansion do not depend on each other.
            let step = Step { writes: if remaining == 0 { step.writes } else { &[] }, ..step };
            let wait =
                self.scoreboard.as_mut().and_then(|board| board.advance(opcode, step.reads, step.writes, step.raised));
            self.predicted_waits += u64::from(wait.is_some());
            for pipeline in &mut self.pipelines {
                if wait.is_some() {
                    pipeline.issue(Step { wait, ..bare(opcode!("S_WAITCNT"), self.target) });
                }
                pipeline.issue(step);
            }
        }
    }

    /// The registers that the hardware reads and writes: operands past the opcode's own only mark liveness.
    fn collect_operands(&mut self, instr: &Instr, class: Class) {
        self.reads.clear();
        self.writes.clear();
        let info = instr.opcode.info();
        let own = match class {
            Class::Jump => 0,
            Class::Opaque => instr.operands.len(),
            Class::Copy => info.operands.len() + 1,
            _ => info.operands.len() + info.implicit_defs.len() + info.implicit_uses.len(),
        };
        for operand in instr.operands.iter().take(own).filter_map(|operand| operand.reg()) {
            if !operand.reg.first.is_null() {
                if operand.def { &mut self.writes } else { &mut self.reads }.push(operand.reg);
            }
        }
    }
}

/// An instruction without operands.
fn bare(opcode: Opcode, target: &Target) -> Step<'static> {
    Step { opcode, timing: target.opcode_timing(opcode), reads: &[], writes: &[], raised: [None; 2], wait: None }
}
