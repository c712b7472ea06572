//! The counters of outstanding memory operations, and the instructions that wait on them.

use crate::machine::{Encoding, Instr, Opcode, Reg, Unit};
use crate::opcode;

/// Named as on gfx12. Older processors count several kinds together.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Counter {
    Load,
    Store,
    Sample,
    Lds,
    Scalar,
    Export,
}

pub(super) const COUNTERS: usize = 6;

/// The counters that an instruction raises.
pub(super) type Raised = [Option<Counter>; 2];

/// For each counter, how many operations may stay outstanding.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(super) struct Wait(pub [Option<u8>; COUNTERS]);

/// The counters that the ISA gives to an opcode.
pub(super) fn raised(opcode: Opcode, generation: u8) -> Raised {
    use Encoding::*;
    let info = opcode.info();
    let returns_nothing = !info.may_load || opcode.is(AtomicNoReturn);
    let vector = match generation {
        10.. if info.may_store && returns_nothing => Counter::Store,
        12.. if opcode.is(Vsample) => Counter::Sample,
        _ => Counter::Load,
    };
    if opcode.is(Smem) {
        [Some(if generation >= 12 { Counter::Scalar } else { Counter::Lds }), None]
    } else if opcode.is(Ds) {
        [Some(Counter::Lds), None]
    } else if opcode.is(Flat) {
        [Some(vector), (!opcode.is(Global) && !opcode.is(Scratch)).then_some(Counter::Lds)]
    } else if [Mubuf, Mtbuf, Mimg, Vimage, Vsample].iter().any(|&encoding| opcode.is(encoding)) {
        [(info.may_load || info.may_store).then_some(vector), None]
    } else {
        [(opcode.is(Export) || opcode.is(LdsDirect)).then_some(Counter::Export), None]
    }
}

impl Wait {
    /// What a wait instruction waits for.
    pub fn decode(instr: &Instr, generation: u8) -> Wait {
        use Counter::*;
        let bits = instr.operands.iter().find_map(|operand| operand.imm()).unwrap_or(0);
        let field = |shift: u32, width: u32| (bits >> shift) as u8 & ((1 << width) - 1);
        let fields: &[(Counter, u8)] = match instr.name().trim_end_matches("_soft") {
            "S_WAITCNT" if generation >= 11 => &[(Export, field(0, 3)), (Lds, field(4, 6)), (Load, field(10, 6))],
            "S_WAITCNT" => &[(Load, field(0, 4) | field(14, 2) << 4), (Export, field(4, 3)), (Lds, field(8, 6))],
            "S_WAITCNT_VSCNT" | "S_WAIT_STORECNT" => &[(Store, field(0, 6))],
            "S_WAIT_LOADCNT" => &[(Load, field(0, 6))],
            "S_WAIT_SAMPLECNT" => &[(Sample, field(0, 6))],
            "S_WAIT_DSCNT" => &[(Lds, field(0, 6))],
            "S_WAIT_KMCNT" => &[(Scalar, field(0, 5))],
            "S_WAIT_EXPCNT" => &[(Export, field(0, 3))],
            "S_WAIT_LOADCNT_DSCNT" => &[(Load, field(8, 6)), (Lds, field(0, 6))],
            "S_WAIT_STORECNT_DSCNT" => &[(Store, field(8, 6)), (Lds, field(0, 6))],
            _ => &[],
        };
        let mut wait = Wait::default();
        for &(counter, allowed) in fields {
            wait.0[counter as usize] = Some(allowed);
        }
        wait
    }
}

/// Predicts the waits that LLVM will insert, over the blocks in layout order.
pub(super) struct Scoreboard {
    generation: u8,
    /// For each unit, the counter of the last load into it, and that load's place in its queue.
    loads: Vec<Option<(Counter, u32)>>,
    issued: [u32; COUNTERS],
    finished: [u32; COUNTERS],
    /// The last operation that may overtake others. While it is outstanding, only zero is safe.
    unordered: [u32; COUNTERS],
}

impl Scoreboard {
    pub fn new(generation: u8) -> Scoreboard {
        let none = [0; COUNTERS];
        Scoreboard { generation, loads: vec![None; Unit::COUNT], issued: none, finished: none, unordered: none }
    }

    /// Records an instruction, and returns the wait that must precede it.
    pub fn advance(&mut self, opcode: Opcode, reads: &[Reg], writes: &[Reg], raised: Raised) -> Option<Wait> {
        let mut needed = self.finished;
        let overtakes = opcode.is(Encoding::Smem) || raised[1].is_some();
        // A load that returns in order may overwrite the result of an earlier one.
        let queues_behind = raised[0].filter(|_| !overtakes);
        let touched = reads.iter().map(|reg| (reg, None)).chain(writes.iter().map(|reg| (reg, queues_behind)));
        for (reg, harmless) in touched {
            for (counter, place) in reg.units().filter_map(|unit| self.loads[unit.index()]) {
                if Some(counter) != harmless {
                    needed[counter as usize] = needed[counter as usize].max(place);
                }
            }
        }
        if opcode == opcode!("S_BARRIER") && self.generation < 10 {
            needed[Counter::Lds as usize] = self.issued[Counter::Lds as usize];
        }
        let wait = (needed != self.finished).then(|| Wait(std::array::from_fn(|at| self.await_place(at, needed[at]))));
        for counter in raised.into_iter().rev().flatten() {
            let at = counter as usize;
            self.issued[at] += 1;
            if overtakes {
                self.unordered[at] = self.issued[at];
            }
            for unit in writes.iter().flat_map(|reg| reg.units()) {
                self.loads[unit.index()] = Some((counter, self.issued[at]));
            }
        }
        wait
    }

    fn await_place(&mut self, at: usize, place: u32) -> Option<u8> {
        if place <= self.finished[at] {
            return None;
        }
        let allowed = if self.unordered[at] > self.finished[at] { 0 } else { (self.issued[at] - place).min(62) };
        self.finished[at] = self.issued[at] - allowed;
        Some(allowed as u8)
    }
}
