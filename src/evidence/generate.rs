//! Random functions that look like what a compiler leaves, on few registers so that much collides.

use crate::machine::{Function, Unit, normalize};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use std::sync::Arc;

const PROCESSORS: [&str; 8] =
    ["gfx803", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1100-wave64", "gfx1201"];

/// Data lives in v0-v11 and s8-s19. Addresses and saved masks live in registers that calls keep.
const PROLOGUE: &str = "v40 = V_AND_B32_e32 1008, v40
    v[42:43] = V_LSHLREV_B64_e64 4, v[42:43]
    v41 = V_LSHLREV_B32_e32 4, v41
    m0 = S_MOV_B32 -1
    v47 = IMPLICIT_DEF";

/// A normalized function. The same seed gives the same one.
pub fn generate(seed: u64) -> Function {
    let mut random = SmallRng::seed_from_u64(seed);
    let cpu = *PROCESSORS.choose(&mut random).expect("not empty");
    let context = Function::parse("S_ENDPGM", cpu).expect("valid").context;
    let mut writer = Writer {
        random,
        blocks: vec![(Vec::new(), String::new())],
        generation: context.generation(),
        is_wave64: context.wave64(),
        has_agprs: context.has("mai-insts"),
        pairs_are_even: context.has("gfx90a-insts"),
    };
    writer.line(PROLOGUE);
    if writer.random.random_bool(0.1) {
        writer.read_pixel_inputs();
    }
    writer.region(0);
    (0..writer.random.random_range(1..6)).for_each(|_| writer.observe());
    writer.line("S_ENDPGM 0");
    let edges = |successors: &[usize]| successors.iter().map(|next| format!(" ->bb.{next}")).collect::<String>();
    let text: String =
        writer.blocks.iter().enumerate().map(|(at, (next, code))| format!("bb.{at}:{}\n{code}", edges(next))).collect();
    let mut function = Function::parse(&text, cpu).expect("the generator writes what the parser reads");
    // A write that keeps lanes reads its register, which the parser cannot know.
    function.blocks[0].live_in.extend((0..12).map(Unit::vgpr));
    let reserved = &mut Arc::make_mut(&mut function.context).reserved;
    reserved.extend([Unit::vgpr(46), Unit::vgpr(47), Unit::sgpr(32)]);
    if writer.random.random_bool(0.3) {
        reserved.extend((12..40).chain(48..256).map(Unit::vgpr).chain((20..32).chain(72..106).map(Unit::sgpr)));
    }
    normalize(&function)
}

pub(super) struct Writer {
    pub random: SmallRng,
    /// The successors and the code of each block.
    blocks: Vec<(Vec<usize>, String)>,
    pub generation: u8,
    is_wave64: bool,
    pub has_agprs: bool,
    pub pairs_are_even: bool,
}

impl Writer {
    /// Appends code. `_B` and `EXEC` stand for the mask size and exec of this wave size, and `VCC` and `NULL` likewise.
    pub fn line(&mut self, code: &str) {
        let [size, exec, vcc] = if self.is_wave64 { ["_B64 ", "exec", "vcc"] } else { ["_B32 ", "exec_lo", "vcc_lo"] };
        let code = code.replace("_B ", size).replace("$EXEC", exec).replace("$VCC", vcc);
        let code = code.replace("$NULL", if self.is_wave64 { "sgpr_null64" } else { "sgpr_null" });
        self.blocks.last_mut().expect("there is an entry").1 += &(code + "\n");
    }

    pub fn mask(&self, first: usize) -> String {
        if self.is_wave64 { format!("s[{first}:{}]", first + 1) } else { format!("s{first}") }
    }

    /// The start of a pixel shader: whole quads, with stretches in strict mode.
    fn read_pixel_inputs(&mut self) {
        let (pixels, saved) = (self.mask(50), self.mask(48));
        self.line(&format!("{pixels} = COPY $EXEC\n$EXEC = S_WQM_B $EXEC"));
        let strict = format!(
            "{saved} = ENTER_STRICT_WQM -1\nv46 = V_XOR_B32_e32 s9, v46\n$EXEC = EXIT_STRICT_WQM {saved}\nv1 = COPY v46"
        );
        self.line(&strict);
        self.arithmetic();
        self.line(&format!("$EXEC = S_AND_B $EXEC, {pixels}"));
        if self.random.random_bool(0.5) {
            self.line(&strict);
        }
    }

    /// Starts a block that the last one falls into, and returns the number of the last one.
    fn fall_through(&mut self) -> usize {
        let last = self.blocks.len() - 1;
        self.blocks[last].0.push(last + 1);
        self.blocks.push((Vec::new(), String::new()));
        last
    }

    fn branch(&mut self, from: usize, opcode: &str, to: usize) {
        self.blocks[from].0.push(to);
        self.blocks[from].1 += &format!("{opcode} bb.{to}\n");
    }

    /// A region that a branch at the end of the present block may skip.
    fn guarded(&mut self, opcode: &str, depth: usize) {
        let from = self.fall_through();
        self.region(depth + 1);
        let join = self.fall_through() + 1;
        self.branch(from, opcode, join);
    }

    fn repeated(&mut self, opcode: &str, depth: usize, latch: &str) {
        let header = self.fall_through() + 1;
        self.region(depth + 1);
        self.line(latch);
        let last = self.fall_through();
        self.branch(last, opcode, header);
    }

    fn region(&mut self, depth: usize) {
        for _ in 0..self.random.random_range(1..if depth == 0 { 5 } else { 3 }) {
            (0..self.random.random_range(0..9)).for_each(|_| self.statement());
            if depth < 3 && self.random.random_bool(0.5) {
                self.control(depth);
            }
        }
    }

    fn control(&mut self, depth: usize) {
        let (saved, compare) = (self.mask(64 + 2 * depth), self.compare("$VCC"));
        let (narrow, restore) =
            (format!("{compare}\n{saved} = S_AND_SAVEEXEC_B $VCC"), format!("$EXEC = S_OR_B $EXEC, {saved}"));
        match self.random.random_range(0..9) {
            kind @ 0..4 => {
                let unfused =
                    format!("{compare}\n{saved} = COPY $EXEC\n$VCC = S_AND_B {saved}, $VCC\n$EXEC = S_MOV_B $VCC");
                self.line(if kind == 0 { &unfused } else { &narrow });
                if kind > 1 {
                    self.line(&format!("{saved} = S_XOR_B $EXEC, {saved}"));
                    self.guarded("S_CBRANCH_EXECZ", depth);
                    self.line(&format!("{saved} = S_ANDN2_SAVEEXEC_B {saved}"));
                }
                self.guarded("S_CBRANCH_EXECZ", depth);
                self.line(&restore);
            }
            4 => {
                self.line(&format!("{saved} = S_MOV_B 0"));
                self.repeated(
                    "S_CBRANCH_EXECNZ",
                    depth,
                    &format!("{compare}\n{saved} = S_OR_B $VCC, {saved}\n$EXEC = S_ANDN2_B $EXEC, {saved}"),
                );
                self.line(&restore);
            }
            5 => {
                let counter = self.sgpr();
                self.repeated(
                    "S_CBRANCH_SCC1",
                    depth,
                    &format!("{counter} = S_LSHR_B32 {counter}, 9\nS_CMP_LG_U32 {counter}, 0"),
                );
            }
            6 => {
                let (a, b, logic) = (self.sgpr(), self.sgpr(), self.pick(&["AND", "ANDN2"]));
                self.line(&format!("S_CMP_LT_U32 {a}, {b}\n{saved} = S_CSELECT_B -1, 0"));
                (0..self.random.random_range(0..3)).for_each(|_| self.statement());
                self.line(&format!("$VCC = S_{logic}_B $EXEC, {saved}"));
                let opcode = self.pick(&["S_CBRANCH_VCCZ", "S_CBRANCH_VCCNZ"]);
                self.guarded(opcode, depth);
            }
            // A uniform if and else, as the structurizer leaves it.
            7 => {
                let (a, b, logic) = (self.sgpr(), self.sgpr(), self.pick(&["AND", "ANDN2"]));
                self.line(&format!("S_CMP_LT_U32 {a}, {b}\n{saved} = S_MOV_B -1"));
                let from = self.fall_through();
                self.region(depth + 1);
                self.line(&format!("{saved} = S_MOV_B 0"));
                let (join, opcode) = (self.fall_through() + 1, self.pick(&["S_CBRANCH_SCC0", "S_CBRANCH_SCC1"]));
                self.branch(from, opcode, join);
                self.line(&format!("$VCC = S_{logic}_B $EXEC, {saved}"));
                self.guarded("S_CBRANCH_VCCNZ", depth);
            }
            // No skip branch, as in code written by hand.
            _ => {
                self.line(&narrow);
                (0..self.random.random_range(1..4)).for_each(|_| self.arithmetic());
                self.line(&restore);
            }
        }
    }
}
