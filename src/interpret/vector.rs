//! The vector ALU. Integer arithmetic is real; any other operation is a keyed hash of its inputs that
//! has the same symmetries.

use super::scalar::{bitwise, compare};
use super::wave::{PerLane, Wave, lanes, mix, mix_text};
use crate::machine::{Encoding, Instr, Operand, Reg, Unit};

type Integer = fn([u64; 3]) -> u128;

/// What a lane computes from its sources. Bit 64 of the result is the carry.
fn integer(stem: &str) -> Option<Integer> {
    fn carried(sum: i128) -> u128 {
        u128::from(sum as u32) | u128::from(sum >> 32 != 0) << 64
    }
    fn signed(value: u64) -> i128 {
        (value as i32).into()
    }
    Some(match stem {
        "MOV_B32" | "MOV_B64" | "MOV_B64_PSEUDO" | "ACCVGPR_READ_B32" | "ACCVGPR_WRITE_B32" => |[a, ..]| a.into(),
        "CNDMASK_B32" => |[a, b, set]| if set != 0 { b } else { a }.into(),
        "ADD_U32" | "ADD_CO_U32" | "ADDC_U32" | "ADD3_U32" => |[a, b, c]| carried(i128::from(a + b + c)),
        "SUB_U32" | "SUB_CO_U32" | "SUBB_U32" => |[a, b, c]| carried(i128::from(a) - i128::from(b + c)),
        "SUBREV_U32" | "SUBREV_CO_U32" | "SUBBREV_U32" => |[a, b, c]| carried(i128::from(b) - i128::from(a + c)),
        "LSHLREV_B32" => |[a, b, _]| (b << (a % 32)).into(),
        "LSHRREV_B32" => |[a, b, _]| (b >> (a % 32)).into(),
        "ASHRREV_I32" => |[a, b, _]| (signed(b) >> (a % 32)) as u128,
        "LSHLREV_B64" | "LSHLREV_B64_pseudo" => |[a, b, _]| (b << (a % 64)).into(),
        "LSHRREV_B64" => |[a, b, _]| (b >> (a % 64)).into(),
        "LSHL_ADD_U32" => |[a, b, c]| (a << (b % 32)).wrapping_add(c).into(),
        "LSHL_ADD_U64" => |[a, b, c]| (a << (b % 8)).wrapping_add(c).into(),
        "ADD_LSHL_U32" => |[a, b, c]| ((a + b) << (c % 32)).into(),
        "LSHL_OR_B32" => |[a, b, c]| (a << (b % 32) | c).into(),
        "AND_B32" => |[a, b, _]| (a & b).into(),
        "OR_B32" | "OR3_B32" => |[a, b, c]| (a | b | c).into(),
        "XOR_B32" | "XOR3_B32" => |[a, b, c]| (a ^ b ^ c).into(),
        "XNOR_B32" => |[a, b, _]| bitwise("XNOR", a, b).unwrap_or(0).into(),
        "NOT_B32" => |[a, ..]| (!a).into(),
        "AND_OR_B32" => |[a, b, c]| (a & b | c).into(),
        "BFI_B32" => |[a, b, c]| (a & b | !a & c).into(),
        "MUL_LO_U32" => |[a, b, _]| (a * b).into(),
        "MUL_HI_U32" => |[a, b, _]| ((a * b) >> 32).into(),
        "MUL_U32_U24" | "MAD_U32_U24" => |[a, b, c]| ((a & 0xff_ffff) * (b & 0xff_ffff) + c).into(),
        "MAD_U64_U32" => |[a, b, c]| u128::from(a * b) + u128::from(c),
        "MAD_I64_I32" => |[a, b, c]| (signed(a) * signed(b) + i128::from(c as i64)) as u128,
        _ => return None,
    })
}

/// One name for all spellings of an operation, and whether its first two sources swap or commute.
fn spelling(stem: &str) -> (String, bool, bool) {
    let mut words: Vec<&str> = stem.split('_').collect();
    let at = usize::from(matches!(words[0], "CMP" | "CMPX")).min(words.len() - 1);
    let (word, swaps) = match words[at] {
        "MAC" | "MADAK" | "MADMK" => ("MAD", false),
        "FMAC" | "FMAAK" | "FMAMK" => ("FMA", false),
        "SUBREV" => ("SUB", true),
        "SUBBREV" => ("SUBB", true),
        "GT" => ("LT", true),
        "GE" => ("LE", true),
        "NGT" => ("NLT", true),
        "NGE" => ("NLE", true),
        word => (word, false),
    };
    let symmetric =
        "ADD ADDC ADD3 MUL MAD FMA MIN MAX MINIMUM MAXIMUM AND OR XOR XAD ABSDIFF EQ NE NEQ LG NLG O U F T TRU";
    words[at] = word;
    (
        words[at..].join("_"),
        swaps,
        symmetric.split(' ').any(|it| it == word) && (word == "MUL" || !stem.contains("LEGACY")),
    )
}

/// Runs any instruction that has no effect, or whose effect has been noted, with `salt` in its hash.
pub fn execute(wave: &mut Wave, instr: &Instr, salt: u64) {
    let (name, info, exec) = (instr.name(), instr.opcode.info(), wave.exec());
    let stem = ["_e32", "_e64", "_nosdst", "_gfx11"].iter().fold(name, |name, end| name.trim_end_matches(end));
    let stem = stem.strip_prefix("V_").or(stem.strip_prefix("S_")).unwrap_or(stem);
    let is_vector = instr.regs().any(|it| it.reg.first.is_vector()) || instr.opcode.is(Encoding::Valu);
    let active = if is_vector { exec } else { 1 };
    let takes_mask = ["CNDMASK_", "ADDC_", "SUBB_", "SUBBREV_"].iter().any(|it| stem.starts_with(it)) && is_vector;

    // Each source with its modifiers. The short encodings name VCC as an implicit one.
    let mut sources: Vec<(PerLane<u64>, u64)> = Vec::new();
    let (mut key, mut modifiers, mut has_fields) = (mix(wave.seed, salt), 0, false);
    for (at, operand) in instr.operands.iter().enumerate() {
        let declared = info.operands.get(at);
        // What an instruction keeps of its result is no input to the lanes that it writes.
        let is_idle = operand.reg().is_some_and(|it| {
            it.def || it.implicit && (it.reg.first.is_exec() || instr.writes(it.reg.first) && it.reg.first.is_vector())
        });
        let read = |lane| if declared.is_some() { wave.source(instr, at, lane) } else { wave.read(operand, lane) };
        if declared.is_some_and(|it| it.is_modifiers()) {
            modifiers = read(0);
            has_fields |= modifiers != 0;
        } else if declared.is_some_and(|it| !it.is_value()) && operand.reg().is_none()
            || operand.reg().is_some_and(|it| !it.def && it.reg == Reg::MODE)
        {
            has_fields |= *operand != Operand::Imm(0) && declared.is_some();
            let from_end = info.operands.len().saturating_sub(at) as u64;
            key ^= if *operand == Operand::Imm(0) { 0 } else { mix(from_end, read(0)) };
        } else if !is_idle {
            let varies = operand.reg().is_some_and(|it| it.reg.first.is_vector());
            let mut values = match wave.row(operand) {
                Some(row) => row.map(u64::from),
                None if varies => std::array::from_fn(read),
                None => [read(0); 64],
            };
            if takes_mask && sources.len() == 2 {
                values = std::array::from_fn(|lane| values[lane] >> lane & 1);
            }
            sources.push((values, std::mem::take(&mut modifiers)));
        }
    }

    let source = |at: usize, lane: usize| sources.get(at).map_or(0, |source| source.0[lane]);
    let is_compare = is_vector && stem.starts_with("CMP");
    let mut results = [0u128; 64];
    if stem == "PK_MOV_B32" {
        // Bit 2 of a source's modifiers is OP_SEL.
        let dword = |at: usize, lane| u128::from((source(at, lane) >> (8 * (sources[at].1 & 4))) as u32);
        lanes(active).for_each(|lane| results[lane] = dword(0, lane) | dword(1, lane) << 32);
    } else if stem.starts_with("PK_") && stem.ends_with("_F32") {
        // Each half of the result reads one dword of each source, and the others may be undefined.
        let key = mix_text(key, stem);
        let half = |select: u64, lane: usize| {
            let dwords = sources
                .iter()
                .map(|(values, bits)| mix(values[lane] >> (32 * (bits >> select & 1)) & 0xffff_ffff, *bits));
            let mut dwords: Vec<u64> = dwords.collect();
            dwords[..2].sort_unstable();
            u128::from(dwords.into_iter().fold(key, mix) as u32)
        };
        lanes(active).for_each(|lane| results[lane] = half(2, lane) | half(3, lane) << 32);
    } else if let Some(operation) = integer(stem).filter(|_| is_vector && !has_fields) {
        lanes(active).for_each(|lane| results[lane] = operation([0, 1, 2].map(|at| source(at, lane))));
    } else if let [_, relation, kind @ ("U32" | "I32")] = stem.split('_').collect::<Vec<_>>()[..]
        && is_compare
        && !wave.hashes_compares
        && compare(relation, 0, 0).is_some()
    {
        let number = |value: u64| if kind == "I32" { i128::from(value as i32) } else { i128::from(value) };
        lanes(active).for_each(|lane| {
            results[lane] =
                u128::from(compare(relation, number(source(0, lane)), number(source(1, lane))) == Some(true)) << 64
        });
    } else {
        let (spelling, swaps, commutes) = spelling(stem);
        let key = mix_text(key, &spelling);
        let hash = |lane: usize| {
            let mut inputs = sources.iter().map(|(values, modifiers)| mix(values[lane], *modifiers));
            let (a, b) = (inputs.next().unwrap_or(0), inputs.next().unwrap_or(0));
            inputs.fold(if swaps || commutes && b < a { mix(mix(key, b), a) } else { mix(mix(key, a), b) }, mix)
        };
        let visible = wave
            .quads
            .filter(|quads| quads.0 == exec && instr.opcode.is(Encoding::NeedsWholeQuads))
            .map_or(exec, |quads| quads.1);
        let crosses_lanes = instr.opcode.crosses_lanes();
        for lane in lanes(active) {
            let across = if crosses_lanes && visible >> (lane ^ 1) & 1 != 0 { hash(lane ^ 1) } else { 0 };
            let value = mix(hash(lane), across);
            // Most lanes agree, so that some reach the deepest branches.
            results[lane] = u128::from(value) | u128::from(value.is_multiple_of(4) == (key & 1 == 0)) << 64;
        }
    }
    let mask = lanes(active).fold(0, |mask, lane| mask | (results[lane] >> 64 & 1) << lane) as u64;
    for (def, number) in instr.defs().zip(0..) {
        let value = |lane: usize| if number == 0 { results[lane] as u64 } else { mix(results[lane] as u64, number) };
        match def.reg.first {
            first if first.is_vector() => wave.write_lanes(def.reg, active, value),
            first if first.is_exec() && is_compare => wave.set_exec(mask),
            Unit::SCC => wave.write(def.reg, 0, value(0) & 1),
            _ if instr.opcode.is(Encoding::Valu) && (is_compare || number > 0) && def.reg != Reg::M0 => {
                wave.write(def.reg, 0, mask)
            }
            _ => wave.write(def.reg, 0, lanes(active).map(value).fold(0, mix)),
        }
    }
}

/// Runs a copy, a spill, or a read or write of one lane, if the instruction is one.
pub fn transfer(wave: &mut Wave, instr: &Instr, whole_wave: &crate::machine::UnitSet) -> Option<()> {
    let (exec, data) = (wave.exec(), instr.operands.first()?);
    let reg = data.reg()?.reg;
    let lane_at =
        |wave: &Wave, at: usize| wave.read(&instr.operands[at], 0) as usize % if wave.is_wave64 { 64 } else { 32 };
    let dword = |wave: &Wave, from: &Operand, dword: usize, lane: usize| match from.reg() {
        Some(from) if !from.undef => wave.get(from.reg.first.plus(dword), lane),
        _ => wave.undefined,
    };
    match instr.name() {
        "IMPLICIT_DEF" if reg.half.is_none() => {
            reg.units().for_each(|unit| wave.forget(unit, if whole_wave.contains(unit) { u64::MAX } else { exec }))
        }
        "IMPLICIT_DEF" => {}
        "COPY" | "AV_MOV_B32_IMM_PSEUDO" | "AV_MOV_B64_IMM_PSEUDO" => {
            for lane in lanes(if reg.first.is_vector() { exec } else { 1 }) {
                if reg.width <= 2 {
                    wave.write(reg, lane, wave.read(&instr.operands[1], lane));
                } else {
                    let values: Vec<u32> =
                        (0..reg.width.into()).map(|at| dword(wave, &instr.operands[1], at, lane)).collect();
                    reg.units().zip(values).for_each(|(unit, value)| wave.set(unit, lane, value));
                }
            }
        }
        "V_READFIRSTLANE_B32" | "V_READLANE_B32" | "SI_RESTORE_S32_FROM_VGPR" => {
            let lane = if instr.sources().count() == 1 && instr.name().starts_with('V') {
                exec.trailing_zeros() as usize % 64
            } else {
                lane_at(wave, 2)
            };
            // An inactive lane of an ordinary register belongs to a thread that is elsewhere.
            let is_defined = exec >> lane & 1 != 0 || whole_wave.contains(instr.reg(1)?.first);
            wave.set(reg.first, 0, if is_defined { dword(wave, &instr.operands[1], 0, lane) } else { wave.undefined });
        }
        "V_WRITELANE_B32" | "SI_SPILL_S32_TO_VGPR" => {
            let lane = lane_at(wave, 2);
            wave.set(reg.first, lane, wave.read(&instr.operands[1], 0) as u32);
        }
        "SI_SPILL_S32_SAVE" | "SI_SPILL_S32_RESTORE" => {
            let cell = (instr.scalar_cell()?, usize::MAX);
            if data.reg()?.def {
                wave.set(reg.first, 0, wave.slots.get(&cell).map_or(wave.undefined, |row| row[0]));
            } else {
                wave.slots.insert(cell, [dword(wave, data, 0, 0); 64]);
            }
            instr
                .defs()
                .filter(|def| def.implicit)
                .flat_map(|def| def.reg.units())
                .for_each(|unit| wave.forget(unit, 1));
        }
        _ => {
            let (slot, first) = instr.spill_cell()?;
            for (at, unit) in reg.units().enumerate() {
                let mut cell = wave.slots.get(&(slot, first + at)).copied().unwrap_or([wave.undefined; 64]);
                for lane in lanes(exec) {
                    if data.reg()?.def {
                        wave.set(unit, lane, cell[lane])
                    } else {
                        cell[lane] = dword(wave, data, at, lane)
                    }
                }
                wave.slots.insert((slot, first + at), cell);
            }
        }
    }
    Some(())
}
