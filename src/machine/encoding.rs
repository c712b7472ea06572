//! The short and the long encoding of vector instructions, and what their operands may be.

use super::{Bank, Context, Encoding, Instr, Opcode, Operand, OperandInfo, Reg, RegOperand, Unit};
use smallvec::SmallVec;
use std::sync::OnceLock;

impl Opcode {
    /// The other of an `_e32` and `_e64` pair, where both take the same registers.
    fn other_length(self) -> Option<Opcode> {
        static TWINS: [OnceLock<Option<Opcode>>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        *TWINS[self.index()].get_or_init(|| {
            let (stem, suffix) = self.name().rsplit_once('_')?;
            let special = ["CMPX", "V_MOV", "_t16", "_fake16", "INTERP", "SWAP", "PERMLANE", "DOT", "V_PK"];
            if self.info().side_effects || special.iter().any(|part| stem.contains(part)) {
                return None;
            }
            let other = [("e32", "e64"), ("e64", "e32")].into_iter().find(|pair| pair.0 == suffix)?.1;
            Opcode::named(&format!("{stem}_{other}"))
        })
    }

    pub fn sources(self) -> impl Iterator<Item = usize> + use<> {
        let info = self.info();
        (usize::from(info.defs)..info.operands.len()).filter(|&at| info.operands[at].is_value())
    }

    pub fn has_short_twin(self) -> bool {
        self.is(Encoding::Vop3) && self.other_length().is_some()
    }

    /// The opcode that gives the same results with the first two sources swapped.
    pub fn commuted(self) -> Option<Opcode> {
        static SWAPPED: [OnceLock<Option<Opcode>>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        const SYMMETRIC: [&str; 34] = [
            "ADD", "ADDC", "ADD3", "MUL", "AND", "OR", "XOR", "XNOR", "NAND", "NOR", "OR3", "XOR3", "MIN", "MAX",
            "MAC", "FMAC", "FMA", "MAD", "MADAK", "FMAAK", "XAD", "EQ", "NE", "NEQ", "LG", "NLG", "O", "U", "F", "T",
            "TRU", "MINIMUM", "MAXIMUM", "ABSDIFF",
        ];
        const MIRRORED: [(&str, &str); 6] =
            [("SUB", "SUBREV"), ("SUBB", "SUBBREV"), ("LT", "GT"), ("LE", "GE"), ("NLT", "NGT"), ("NLE", "NGE")];
        *SWAPPED[self.index()].get_or_init(|| {
            let mut words: Vec<&str> = self.name().split('_').collect();
            let at = 1 + usize::from(words.get(1) == Some(&"CMP"));
            let is_plain = self.is_plain_valu() || self.is(Encoding::Sop2) || self.is(Encoding::Sopc);
            // The legacy minimum and maximum return their second source for a NaN.
            if !is_plain || !self.info().commutable || words.contains(&"LEGACY") && words[at] != "MUL" {
                return None;
            }
            let mirrored = MIRRORED.iter().flat_map(|&(a, b)| [(a, b), (b, a)]).find(|pair| pair.0 == words[at]);
            words[at] = mirrored.map(|pair| pair.1).or(SYMMETRIC.contains(&words[at]).then_some(words[at]))?;
            // These have a reversed twin in LLVM's tables, but not on every processor.
            let is_partial = mirrored.is_some() && at == 1 && !["F32", "U32"].iter().any(|kind| words.contains(kind));
            Opcode::named(&words.join("_")).filter(|_| !is_partial)
        })
    }

    /// A vector instruction whose sources may come from any bank that their class allows.
    pub fn is_plain_valu(self) -> bool {
        use Encoding::*;
        [Vop1, Vop2, Vopc, Vop3].iter().any(|&encoding| self.is(encoding))
            && ![Vop3p, Sdwa, Dpp, Mfma].iter().any(|&encoding| self.is(encoding))
            && !self.crosses_lanes()
    }
}

impl OperandInfo {
    /// A register or constant, and no field of the encoding.
    pub fn is_value(&self) -> bool {
        self.class.is_some() || self.is_mandatory_literal()
    }

    pub fn is_mandatory_literal(&self) -> bool {
        matches!(self.operand_type, Some(25..28))
    }

    /// Whether a constant here means the same bits as a register that holds it.
    pub fn takes_plain_constant(&self) -> bool {
        matches!(self.operand_type, Some(0 | 1 | 3 | 4 | 15 | 16 | 19 | 20 | 25))
    }
}

impl Instr {
    /// The explicit operands, with what the opcode says of each.
    pub fn declared(&self) -> impl Iterator<Item = (&Operand, &'static OperandInfo)> + Clone {
        self.operands.iter().zip(&self.opcode.info().operands)
    }

    /// The positions of the explicit sources.
    pub fn sources(&self) -> impl Iterator<Item = usize> + use<> {
        self.opcode.sources()
    }

    /// The same operation with its first two sources swapped, if they have no `op_sel` bits.
    pub fn commuted(&self) -> Option<Instr> {
        let (opcode, mut sources) = (self.opcode.commuted()?, self.sources());
        let (first, second, declared) = (sources.next()?, sources.next()?, &self.opcode.info().operands);
        let mut swapped = Instr { opcode, ..self.clone() };
        swapped.operands.swap(first, second);
        if declared[second - 1].is_modifiers() {
            swapped.operands.swap(first - 1, second - 1);
            [first, second].iter().all(|at| matches!(self.operands[at - 1], Operand::Imm(0..4))).then_some(())?;
        }
        Some(swapped)
    }

    /// The same operation in the long encoding, which names VCC like any other register.
    pub fn widened(&self) -> Option<Instr> {
        let long = self.opcode.other_length().filter(|long| long.is(Encoding::Vop3))?;
        let (own, implicit) = self.operands.split_at(self.opcode.info().operands.len());
        let is_vcc = |operand: &&Operand| operand.reg().is_some_and(|reg| reg.reg.first == Unit::VCC_LO);
        let is_def = |operand: &&Operand| operand.reg().is_some_and(|reg| reg.def);
        let named = || own.iter().chain(implicit.iter().filter(is_vcc));
        let mut values = named().filter(is_def).chain(named().filter(|operand| !is_def(operand)));
        let mut operands = Vec::with_capacity(long.info().operands.len() + implicit.len());
        for declared in &long.info().operands {
            operands.push(match if declared.is_value() { values.next()? } else { &Operand::Imm(0) } {
                Operand::Reg(reg) => Operand::Reg(RegOperand { implicit: false, tied_to: declared.tied_to, ..*reg }),
                other => other.clone(),
            });
        }
        operands.extend(implicit.iter().filter(|operand| !is_vcc(operand)).cloned());
        values.next().is_none().then(|| Instr { opcode: long, operands, accesses: SmallVec::new(), ..*self })
    }

    /// The same operation in the short encoding, if it has no modifier and needs no VCC.
    pub fn narrowed(&self) -> Option<Instr> {
        let short = self.short_opcode()?;
        let mut operands: Vec<Operand> =
            self.declared().filter(|(_, declared)| declared.is_value()).map(|(operand, _)| operand.clone()).collect();
        operands.extend_from_slice(&self.operands[self.opcode.info().operands.len()..]);
        Some(Instr { opcode: short, operands, accesses: SmallVec::new(), ..*self })
    }

    /// The opcode that [`Instr::narrowed`] would give.
    pub fn short_opcode(&self) -> Option<Opcode> {
        let short = self.opcode.other_length().filter(|_| self.opcode.is(Encoding::Vop3))?;
        let mut slots = short.info().operands.iter();
        let fits = self.declared().all(|(operand, declared)| match declared.is_value() {
            true => slots.next().is_some_and(|slot| {
                slot.takes_constant() || operand.reg().is_some_and(|reg| reg.reg.bank() == Bank::Vgpr)
            }),
            false => operand.imm() == Some(0),
        });
        let needs_vcc =
            short.info().implicit_defs.contains(&Reg::VCC) || short.info().implicit_uses.contains(&Reg::VCC);
        (fits && slots.next().is_none() && !needs_vcc).then_some(short)
    }

    /// The distinct constants that take a dword after the instruction.
    pub fn literals(&self) -> SmallVec<[&Operand; 2]> {
        let mut found = SmallVec::new();
        for (operand, declared) in self.declared().filter(|(_, declared)| declared.is_value()) {
            let is_literal = match operand {
                Operand::Reg(_) => false,
                Operand::Imm(value) => {
                    let bits = declared.class.map_or(32, |class| class.bits);
                    let is_half = matches!(declared.operand_type, Some(2 | 5..12 | 14 | 17 | 18 | 21..24));
                    let half_float = [0x3800, 0x3c00, 0x4000, 0x4400].contains(&(value & !0x8000 & 0xffff));
                    declared.is_mandatory_literal() || !(is_inline(*value, bits) || is_half && half_float)
                }
                _ => true,
            };
            if is_literal && !found.contains(&operand) {
                found.push(operand);
            }
        }
        found
    }

    /// Whether an ALU instruction stays within the limits on literals and on scalar sources.
    pub fn fits_operand_limits(&self, context: &Context) -> bool {
        let literals = self.literals().len();
        if !self.opcode.is(Encoding::Valu) {
            return literals <= 1;
        }
        let modern = context.generation() >= 10;
        let mut scalars: SmallVec<[Reg; 4]> = SmallVec::new();
        for read in self.regs().filter(|read| !read.def && !read.reg.first.is_vector() && !read.reg.first.is_null()) {
            let on_bus = !read.implicit || read.reg.first == Unit::VCC_LO || read.reg.first == Unit::M0;
            if on_bus && !scalars.contains(&read.reg) {
                scalars.push(read.reg);
            }
        }
        let name = self.name();
        let shifts_pair = ["V_LSHLREV_B64", "V_LSHRREV_B64", "V_ASHRREV_I64"].iter().any(|op| name.starts_with(op));
        let bus = if modern && !shifts_pair { 2 } else { 1 };
        let has_room = literals == 0 || modern || !self.opcode.is(Encoding::Vop3) || self.short_opcode().is_some();
        // v_div_scale must name its first source again as the second or the third.
        let repeats = !name.starts_with("V_DIV_SCALE") || {
            let source = |at: usize| (self.operands[at].reg().map(|read| read.reg), self.operands[at].imm());
            source(3) == source(5) || source(3) == source(7)
        };
        literals <= 1 && literals + scalars.len() <= bus && has_room && repeats
    }
}

/// Whether a constant has an encoding of its own: a small integer, a small power of two or 1/2π.
pub fn is_inline(value: i64, bits: u16) -> bool {
    const POWERS: [f32; 4] = [0.5, 1.0, 2.0, 4.0];
    match bits {
        64 => {
            (-16..=64).contains(&value)
                || POWERS.map(f64::from).contains(&f64::from_bits(value as u64).abs())
                || value == 0x3fc4_5f30_6dc9_c882
        }
        _ => {
            (-16..=64).contains(&(value as i32))
                || POWERS.contains(&f32::from_bits(value as u32).abs())
                || value == 0x3e22_f983
        }
    }
}
