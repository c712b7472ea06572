//! Reads functions in the form that `Display` prints, for tests and examples.

use super::{
    Access, AccessId, AddressSpace, Block, BlockId, Context, Function, Half, Instr, InstrId, Opcode, Operand, Reg,
    RegOperand, Slot, SlotId, Unit, UnitSet,
};
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line}: cannot read `{text}`")]
pub struct ParseError {
    pub line: usize,
    pub text: String,
}

impl Function {
    /// Reads a kernel for `cpu`, in wave32 from gfx10 on unless `cpu` ends in `-wave64`.
    ///
    /// The implicit operands that an opcode declares may be left out, as may trailing operands that
    /// are zero. Live-in lists and spill slots follow from the code. `<clobbers>` is the default
    /// calling convention's mask, and a symbol starts with `@`, `&` or `$`. An access follows `::`,
    /// as `load` or `store`, a space and a size, then perhaps `align N` and flags.
    ///
    /// ```
    /// let text = "bb.0: ->bb.1
    ///               s0 = S_LOAD_DWORD_IMM s[4:5], 8 :: load constant 4 align 8 dereferenceable invariant
    ///             bb.1:
    ///               v0 = V_ADD_U32_e32 s0, v0  ; a comment
    ///               S_ENDPGM 0";
    /// let function = wavesat::machine::Function::parse(text, "gfx900").unwrap();
    /// assert_eq!(function.blocks[1].live_in.iter().count(), 2);
    /// ```
    pub fn parse(text: &str, cpu: &str) -> Result<Function, ParseError> {
        let context = Arc::new(kernel_context(cpu));
        let mut function =
            Function { name: "f".into(), context, slots: Vec::new(), blocks: Vec::new(), disjoint: Arc::default() };
        for (line, text) in (1..).zip(text.lines()) {
            let text = text.split(';').next().unwrap_or(text).trim();
            function.parse_line(text).ok_or_else(|| ParseError { line, text: text.into() })?;
        }
        function.number_parts();
        function.derive_live_ins();
        Ok(function)
    }

    fn parse_line(&mut self, text: &str) -> Option<()> {
        let block = |successors| Block { frequency: 1.0, successors, live_in: UnitSet::default(), instrs: Vec::new() };
        if text.starts_with("bb.") {
            let edges = text.split_once(':')?.1.split_whitespace();
            self.blocks.push(block(edges.map(|edge| block_id(edge.strip_prefix("->")?)).collect::<Option<_>>()?));
        } else if let Some(name) = text.strip_suffix(':') {
            self.name = name.into();
        } else if !text.is_empty() {
            if self.blocks.is_empty() {
                self.blocks.push(block(Vec::new()));
            }
            self.blocks.last_mut()?.instrs.push(instr(text, self.context.wave64())?);
        }
        Some(())
    }

    fn number_parts(&mut self) {
        let mut accesses = 0..;
        for (instr, number) in self.blocks.iter_mut().flat_map(|block| &mut block.instrs).zip(0..) {
            instr.origin = Some(InstrId(number));
            instr.accesses.iter_mut().for_each(|access| access.id = accesses.next().map(AccessId));
            for operand in &instr.operands {
                let &Operand::Slot(id) = operand else { continue };
                if self.slots.iter().all(|slot| slot.id != id) {
                    self.slots.push(Slot { id, bytes: 128, spill: instr.name().starts_with("SI_SPILL") });
                }
            }
        }
    }
}

fn kernel_context(cpu: &str) -> Context {
    let mut context = Context {
        cpu: cpu.trim_end_matches("-wave64").into(),
        calling_convention: 91,
        tracks_liveness: true,
        reserved: (108..256).map(Unit).filter(|&unit| unit != Unit::SCC).collect(),
        ..Context::default()
    };
    let generation = context.generation();
    let wave64 = generation < 10 || cpu.ends_with("-wave64");
    let features = [
        ("wavefrontsize64", wave64),
        ("wavefrontsize32", !wave64),
        ("xnack-support", generation == 9),
        ("inv-2pi-inline-imm", generation >= 8),
        ("gfx90a-insts", ["gfx90a", "gfx942"].contains(&cpu)),
        ("gfx940-insts", cpu == "gfx942"),
        ("gfx10-3-insts", generation >= 10),
        ("vopd", generation >= 11),
    ];
    context.features.extend(features.iter().filter(|feature| feature.1).map(|feature| feature.0.into()));
    context
}

fn instr(text: &str, wave64: bool) -> Option<Instr> {
    let mut parts = text.split("::");
    let code = parts.next()?.trim();
    let (results, rest) = code.split_once(" = ").unwrap_or(("", code));
    let (name, sources) = rest.split_once(' ').unwrap_or((rest, ""));
    let opcode = Opcode::named(name)?;
    let list = |text: &str, def| -> Option<Vec<Operand>> {
        text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(|word| operand(word, def)).collect()
    };
    let operands = list(results, true)?.into_iter().chain(list(sources, false)?);
    let (mut implicit, mut explicit): (Vec<_>, Vec<_>) =
        operands.partition(|operand| operand.reg().is_some_and(|reg| reg.implicit));
    explicit.resize(explicit.len().max(opcode.info().operands.len()), Operand::Imm(0));
    let mut instr = Instr::new(opcode, explicit, wave64);
    if name == "COPY" && instr.defs().any(|def| def.reg.first.is_vector()) {
        instr.operands.push(Operand::Reg(RegOperand::read(Reg::EXEC).implicit()));
    }
    implicit.retain(|operand| !instr.operands.contains(operand));
    instr.operands.extend(implicit);
    instr.accesses = parts.map(access).collect::<Option<_>>()?;
    Some(instr)
}

fn operand(text: &str, def: bool) -> Option<Operand> {
    if let Some((flag, rest)) = text.split_once(' ') {
        let reg = *operand(rest, def)?.reg()?;
        return Some(Operand::Reg(match flag {
            "undef" => RegOperand { undef: true, ..reg },
            "implicit" => reg.implicit(),
            "implicit-def" => RegOperand::write(reg.reg).implicit(),
            _ => return None,
        }));
    }
    Some(if text.starts_with(['@', '&', '$']) {
        Operand::Symbol(Arc::new(text.into()))
    } else if text == "<clobbers>" {
        Operand::Clobbers(Arc::new(default_clobbers()))
    } else if let Some(slot) = text.strip_prefix("stack.") {
        Operand::Slot(SlotId(slot.parse().ok()?))
    } else if let Some(block) = block_id(text) {
        Operand::Block(block)
    } else if let Ok(value) = text.strip_prefix("0x").map_or(text.parse(), |hex| i64::from_str_radix(hex, 16)) {
        Operand::Imm(value)
    } else {
        let reg = reg(text)?;
        Operand::Reg(RegOperand { def, ..RegOperand::read(reg) })
    })
}

fn default_clobbers() -> UnitSet {
    let sgprs = (0..96).filter(|number| *number < 30 || number / 8 % 2 == 1 && *number >= 40).map(Unit::sgpr);
    let vgprs = (0..256).filter(|number| *number < 40 || number / 8 % 2 == 0).map(Unit::vgpr);
    sgprs.chain(vgprs).chain((0..32).map(Unit::agpr)).chain([Unit::VCC_LO, Unit::VCC_HI, Unit::M0, Unit::SCC]).collect()
}

fn block_id(text: &str) -> Option<BlockId> {
    text.strip_prefix("bb.")?.parse().ok().map(BlockId)
}

fn reg(text: &str) -> Option<Reg> {
    if let Some(special) = Reg::special_named(text) {
        return Some(special);
    }
    let (file, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_alphabetic())?);
    let (base, count) = [("s", (0, 106)), ("ttmp", (108, 16)), ("v", (256, 256)), ("a", (512, 256))]
        .into_iter()
        .find_map(|(name, range)| (name == file).then_some(range))?;
    let (rest, half) = match rest.split_once('.') {
        None => (rest, None),
        Some((number, "l")) => (number, Some(Half::Low)),
        Some((number, "h")) => (number, Some(Half::High)),
        Some(_) => return None,
    };
    let (first, last) = rest.trim_matches(['[', ']']).split_once(':').unwrap_or((rest, rest));
    let (first, last): (u8, u8) = (first.parse().ok()?, last.parse().ok()?);
    let width = last.checked_sub(first)?.checked_add(1)?;
    (u32::from(last) < count).then_some(Reg { first: Unit(base + u32::from(first)), width, half })
}

fn access(text: &str) -> Option<Access> {
    const SPACES: [&str; 6] = ["flat", "global", "gds", "lds", "constant", "private"];
    const FLAGS: [&str; 8] =
        ["load", "store", "volatile", "nontemporal", "dereferenceable", "invariant", "noclobber", "lastuse"];
    let mut access = Access { id: None, space: AddressSpace::FLAT, bytes: None, align: 4, flags: 0, atomic: false };
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        if let Some(space) = SPACES.iter().position(|&name| name == word) {
            access.space = AddressSpace(space as u32);
        } else if let Some(bit) = FLAGS.iter().position(|&name| name == word) {
            access.flags |= 1 << bit;
        } else if word == "atomic" {
            access.atomic = true;
        } else if word == "align" {
            access.align = words.next()?.parse().ok()?;
        } else {
            access.bytes = Some(word.parse().ok()?);
        }
    }
    Some(access)
}
