//! What instructions without effects compute. Most are uninterpreted functions of their operands.

use super::state::Lanes;
use super::terms::{Args, Head, Term, Terms};
use crate::bdd::Gate;
use crate::machine::{Encoding, Instr, Opcode, Operand, Unit};
use crate::opcode;
use smallvec::{SmallVec, smallvec};

/// For each operand, the dwords that it reads. A field is one term, and a definition none.
pub type Inputs = SmallVec<[Args; 8]>;

/// A term for each of [`Instr::written_units`].
pub fn evaluate(terms: &mut Terms, instr: &Instr, inputs: &Inputs, exec: Lanes) -> Args {
    let keeps_lanes = instr.defs().any(|def| def.reg.half.is_none() && instr.keeps_part_of(def));
    let mut known = if keeps_lanes { None } else { interpret(terms, instr, inputs, exec) }.unwrap_or_default();
    let count = instr.written_units().count();
    if known.len() < count {
        let applied = apply(terms, instr, inputs, instr.opcode);
        for (dword, unit) in instr.written_units().enumerate().skip(known.len()) {
            let depends_on_exec =
                instr.reads(Unit::EXEC_LO) && (keeps_lanes || !unit.is_vector() || instr.opcode.crosses_lanes());
            known.push(match count {
                _ if depends_on_exec => terms.make(Head::Dword(dword as u16), [applied, exec[0], exec[1]]),
                1 => applied,
                _ => terms.make(Head::Dword(dword as u16), [applied]),
            });
        }
    }
    known
}

/// The operation on its operands without exec, in one form for all its encodings and operand orders.
pub fn apply(terms: &mut Terms, instr: &Instr, inputs: &Inputs, opcode: Opcode) -> Term {
    let mut opcode = match opcode.name() {
        "V_MAC_F32_e64" | "V_MADAK_F32" | "V_MADMK_F32" => opcode!("V_MAD_F32_e64"),
        "V_FMAC_F32_e64" | "V_FMAAK_F32" | "V_FMAMK_F32" => opcode!("V_FMA_F32_e64"),
        _ => opcode,
    };
    let declared = &instr.opcode.info().operands;
    let is_modifiers = |at: usize| declared.get(at).is_some_and(|it| it.is_modifiers());
    let (mut args, mut commutes) = (Args::new(), true);
    for (at, operand) in instr.operands.iter().enumerate() {
        let is_exec = operand.reg().is_some_and(|read| read.implicit && read.reg.first.is_exec());
        let modifiers =
            (at > 0 && is_modifiers(at - 1) && instr.operands[at - 1] != Operand::Imm(0)).then(|| inputs[at - 1][0]);
        commutes &= modifiers.is_none() || matches!(instr.operands[at - 1], Operand::Imm(0..4));
        match &inputs[at][..] {
            [] => {}
            _ if is_exec || is_modifiers(at) => {}
            // A field that is zero is left out, so the others need their positions.
            [field] if declared.get(at).is_some_and(|it| !it.is_value()) => {
                let from_end = terms.make(Head::Field((declared.len() - at) as i64), []);
                args.extend((*operand != Operand::Imm(0)).then(|| terms.make(Head::List, [from_end, *field])));
            }
            [dword] if modifiers.is_none() => args.push(*dword),
            dwords => args.push(terms.make(Head::List, dwords.iter().copied().chain(modifiers))),
        }
    }
    if let Some(commuted) = opcode.commuted().filter(|&commuted| commutes && (commuted, args[1]) < (opcode, args[0])) {
        opcode = commuted;
        args.swap(0, 1);
    }
    terms.make(Head::Apply(opcode), args)
}

/// The first results of the instructions whose meaning rewrites depend on.
fn interpret(terms: &mut Terms, instr: &Instr, inputs: &Inputs, exec: Lanes) -> Option<Args> {
    let (name, sources) = (instr.name(), instr.sources().map(|at| &inputs[at][..]).collect::<SmallVec<[_; 4]>>());
    let scc = || {
        instr
            .operands
            .iter()
            .position(|it| it.reg().is_some_and(|it| !it.def && it.reg.first == Unit::SCC))
            .map(|at| inputs[at][0])
    };
    let width = usize::from(instr.defs().next()?.reg.width);
    if instr.opcode.is_compare() || name.starts_with("V_CMPX_") {
        let compare = if instr.opcode.is_compare() {
            instr.opcode
        } else {
            Opcode::named(&name.replace("CMPX", "CMP").replace("_nosdst", ""))?
        };
        let applied = apply(terms, instr, inputs, compare);
        let dwords = instr.defs().flat_map(|def| 0..usize::from(def.reg.width));
        let mask = |dword: usize| {
            let lanes = terms.make(Head::Dword(dword as u16), [applied]);
            terms.gate(Gate::AND, lanes, exec[dword])
        };
        return Some(dwords.map(mask).collect());
    }
    if instr.opcode.is(Encoding::Salu) && sources.iter().all(|source| source.len() == width) {
        if let Some(gate) = instr.opcode.gate() {
            let result: Args = (0..width)
                .map(|dword| terms.gate(Gate(gate), sources[0][dword], sources[sources.len() - 1][dword]))
                .collect();
            return Some(with_not_zero(terms, result));
        } else if let Some((stem, _)) = name.split_once("_SAVEEXEC") {
            let gate = Gate(Opcode::named(&format!("{}_B32", stem.replace("N1", "N2")))?.gate()?);
            let order = |source: Term, old: Term| if stem.ends_with("N1") { (old, source) } else { (source, old) };
            let new = (0..width)
                .map(|dword| order(sources[0][dword], exec[dword]))
                .map(|(a, b)| terms.gate(gate, a, b))
                .collect();
            return Some(exec[..width].iter().copied().chain(with_not_zero(terms, new)).collect());
        }
    }
    if name == "V_PK_MOV_B32" && instr.operands[5..10].iter().all(|field| *field == Operand::Imm(0)) {
        let half = |at: usize| match (instr.operands[at].imm()?, &instr.operands[at + 1]) {
            (8, &Operand::Imm(value)) => Some(terms.constant(value as u32)),
            (modifiers @ (8 | 12), Operand::Reg(_)) => inputs[at + 1].get(usize::from(modifiers == 12)).copied(),
            _ => None,
        };
        return [1, 3].into_iter().map(half).collect();
    }
    let is_plain = instr.declared().all(|(operand, declared)| declared.is_value() || *operand == Operand::Imm(0));
    let stem = name.trim_end_matches("_e64").trim_end_matches("_gfx11").trim_end_matches("_pseudo");
    Some(match (stem, &sources[..]) {
        _ if !is_plain => return None,
        ("S_CSELECT_B32" | "S_CSELECT_B64", [set, clear]) if set.len() == width && clear.len() == width => {
            let spread = terms.make(Head::Spread, [scc()?]);
            let choose = |dword: usize| {
                let sides =
                    [terms.gate(Gate::AND, set[dword], spread), terms.gate(Gate::AND_NOT, clear[dword], spread)];
                terms.gate(Gate::OR, sides[0], sides[1])
            };
            (0..width).map(choose).collect()
        }
        ("S_CMP_LG_U32", [[mask], [Term::ZERO]] | [[Term::ZERO], [mask]]) if terms.node(*mask).0 == Head::Spread => {
            terms.node(*mask).1.into()
        }
        ("V_CNDMASK_B32", [[a], [b], _]) if a == b => smallvec![*a],
        ("S_ADD_I32" | "V_ADD_U32", [[a], [b]]) => smallvec![terms.add(*a, *b)],
        ("S_ADD_U32", [[a], [b]]) => smallvec![terms.add(*a, *b), terms.symmetric(Head::Carry, *a, *b)],
        ("S_ADDC_U32", [[a], [b]]) => smallvec![terms.add_with_carry(*a, *b, scc()?)],
        ("V_ADD_CO_U32", [[a], [b]]) => {
            let (sum, carry) = (terms.add(*a, *b), terms.symmetric(Head::Carry, *a, *b));
            let mask =
                (0..instr.reg(1)?.width).map(|dword| terms.make(Head::Carries(dword), [carry, exec[0], exec[1]]));
            [sum].into_iter().chain(mask).collect()
        }
        ("V_ADDC_U32", [[a], [b], mask]) => {
            let carry = *terms.node(mask[0]).1.first()?;
            let is_its_mask = mask
                .iter()
                .zip(0..)
                .all(|(&dword, at)| terms.node(dword) == (Head::Carries(at), &[carry, exec[0], exec[1]][..]));
            smallvec![is_its_mask.then(|| terms.add_with_carry(*a, *b, carry))?]
        }
        ("V_ASHRREV_I32", [[shift], [value]]) if terms.value(*shift) == Some(31) => {
            smallvec![terms.make(Head::Sign, [*value])]
        }
        ("V_LSHLREV_B64", [[shift], [low, high]]) => {
            let shift = terms.value(*shift).filter(|&shift| shift < 31)?;
            shift_left(terms, [*low, *high], shift)?.into_iter().collect()
        }
        ("V_LSHL_ADD_U64", &[&[low, high], &[shift], &[base_low, base_high]]) => {
            // The hardware takes no larger shift.
            let shift = terms.value(shift).filter(|&shift| shift <= 4)?;
            let shifted = if shift == 0 { [low, high] } else { shift_left(terms, [low, high], shift)? };
            add64(terms, shifted, [base_low, base_high])
        }
        ("V_MAD_U64_U32" | "V_MAD_I64_I32", &[&[a], &[b], &[base_low, base_high]]) => {
            let product = product(terms, a, b, stem == "V_MAD_I64_I32");
            add64(terms, product, [base_low, base_high])
        }
        ("V_ADD3_U32", &[&[a], &[b], &[c]]) => {
            let partial = terms.add(a, b);
            smallvec![terms.add(partial, c)]
        }
        ("V_XOR3_B32" | "V_OR3_B32" | "V_AND_OR_B32" | "V_LSHL_OR_B32", &[&[a], &[b], &[c]]) => {
            let (or, xor) = (Head::Apply(opcode!("V_OR_B32_e64")), Head::Apply(opcode!("V_XOR_B32_e64")));
            let (first, second) = match stem {
                "V_XOR3_B32" => (terms.symmetric(xor, a, b), xor),
                "V_OR3_B32" => (terms.symmetric(or, a, b), or),
                "V_AND_OR_B32" => (terms.symmetric(Head::Apply(opcode!("V_AND_B32_e64")), a, b), or),
                _ => (terms.make(Head::Apply(opcode!("V_LSHLREV_B32_e64")), [b, a]), or),
            };
            smallvec![terms.symmetric(second, first, c)]
        }
        _ => return None,
    })
}

fn add64(terms: &mut Terms, a: [Term; 2], b: [Term; 2]) -> Args {
    let carry = terms.symmetric(Head::Carry, a[0], b[0]);
    smallvec![terms.add(a[0], b[0]), terms.add_with_carry(a[1], b[1], carry)]
}

/// Known only for a dword that was widened.
fn shift_left(terms: &mut Terms, [low, high]: [Term; 2], shift: u32) -> Option<[Term; 2]> {
    let (factor, signed) = (terms.constant(1 << shift), terms.node(high) == (Head::Sign, &[low][..]));
    (signed || high == Term::ZERO).then(|| product(terms, low, factor, signed))
}

fn product(terms: &mut Terms, a: Term, b: Term, signed: bool) -> [Term; 2] {
    if let Some((_, other)) = [(a, b), (b, a)].into_iter().find(|pair| terms.value(pair.0) == Some(1)) {
        return [other, if signed { terms.make(Head::Sign, [other]) } else { Term::ZERO }];
    }
    [Head::Product, Head::UpperProduct { signed }].map(|head| terms.symmetric(head, a, b))
}

fn with_not_zero(terms: &mut Terms, mut result: Args) -> Args {
    result.push(terms.make(Head::NotZero, result.iter().copied()));
    result
}
