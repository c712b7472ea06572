//! The scalar ALU, as AMD's ISA manuals define it.

use super::wave::Wave;
use crate::machine::{Instr, Reg, Unit};

/// Runs the instruction if we know it.
pub fn execute(wave: &mut Wave, instr: &Instr) -> Option<()> {
    let (name, exec) = (instr.name(), wave.exec());
    let mut sources = instr.sources().map(|at| wave.source(instr, at, 0));
    let (a, b) = (sources.next().unwrap_or(0), sources.next().unwrap_or(0));
    if let Some(kind) = name.strip_prefix("ENTER_STRICT_") {
        wave.write(instr.reg(0)?, 0, exec);
        wave.set_exec(if kind == "WQM" { whole_quads(exec) } else { u64::MAX });
        wave.set(Unit::SCC, 0, 1);
        return Some(());
    } else if name.starts_with("EXIT_STRICT_") {
        wave.set_exec(a);
        return Some(());
    }
    let (operation, kind) = name.strip_prefix("S_")?.trim_end_matches("_IMM_PSEUDO").rsplit_once('_')?;
    let bits: u32 = kind
        .get(1..)
        .and_then(|bits| bits.parse().ok())
        .filter(|bits| [32, 64].contains(bits) && !kind.starts_with('F'))?;
    let (is_signed, all) = (kind.starts_with('I'), u64::MAX >> (64 - bits));
    let number = |value: u64| {
        if is_signed { i128::from((value << (64 - bits)) as i64 >> (64 - bits)) } else { i128::from(value & all) }
    };
    let short = || {
        instr.operands.iter().find_map(|it| it.imm()).map(|k| if is_signed { k as i16 as u64 } else { k as u16 as u64 })
    };
    let (carry, shift) = (u64::from(wave.scc()), b as u32 % bits);
    let with_zero_flag = |value: u64| (Some(value & all), Some(value & all != 0));
    let overflows = |exact: i128| (Some(exact as u64), Some(number(exact as u64) != exact));
    let (result, scc) = match operation.split_once('_').unwrap_or((operation, "")) {
        (logic, "SAVEEXEC") => {
            let new = bitwise(logic, a, exec)? & all;
            wave.set_exec(exec & !all | new);
            (Some(exec), Some(new != 0))
        }
        ("CMP", relation) => (None, Some(compare(relation, number(a), number(b))?)),
        ("CMPK", relation) => (None, Some(compare(relation, number(a), number(short()?))?)),
        ("MOV", "") => (Some(wave.read(&instr.operands[1], 0)), None),
        ("MOVK", "") => (Some(short()?), None),
        ("CSELECT", "") => (Some(if wave.scc() { a } else { b }), None),
        ("ADD", "") if bits == 32 => overflows(number(a) + number(b)),
        ("SUB", "") if bits == 32 => overflows(number(a) - number(b)),
        ("ADDC", "") => overflows(number(a) + number(b) + i128::from(carry)),
        ("SUBB", "") => overflows(number(a) - number(b) - i128::from(carry)),
        ("ADDK", "") => overflows(number(a) + number(short()?)),
        ("MUL", "") => (Some(a.wrapping_mul(b)), None),
        ("MUL", "HI") => (Some(((number(a) * number(b)) >> 32) as u64), None),
        // SCC says whether the first source won, so these two do not commute in it.
        ("MIN", "") => (Some(number(a).min(number(b)) as u64), Some(number(a) < number(b))),
        ("MAX", "") => (Some(number(a).max(number(b)) as u64), Some(number(a) > number(b))),
        ("LSHL", "") => with_zero_flag(a << shift),
        ("LSHR" | "ASHR", "") => with_zero_flag((number(a) >> shift) as u64),
        ("FF1", "I32") => (Some(if a & all == 0 { u64::MAX } else { a.trailing_zeros().into() }), None),
        ("NOT", "") => with_zero_flag(!a),
        ("WQM", "") => {
            wave.quads = wave.quads.or(Some((a, whole_quads(a))));
            with_zero_flag(whole_quads(a))
        }
        (logic, "") => with_zero_flag(bitwise(logic, a, b)?),
        _ => return None,
    };
    if let Some(value) = result {
        wave.write(instr.reg(0)?, 0, value);
    }
    if let Some(flag) = scc {
        wave.write(Reg::new(Unit::SCC, 1), 0, flag.into());
    }
    Some(())
}

pub fn bitwise(operation: &str, a: u64, b: u64) -> Option<u64> {
    Some(match operation {
        "AND" => a & b,
        "OR" => a | b,
        "XOR" => a ^ b,
        "NAND" => !(a & b),
        "NOR" => !(a | b),
        "XNOR" => !(a ^ b),
        "ANDN1" => !a & b,
        "ANDN2" => a & !b,
        "ORN1" => !a | b,
        "ORN2" => a | !b,
        _ => return None,
    })
}

pub fn compare(relation: &str, a: i128, b: i128) -> Option<bool> {
    Some(match relation {
        "EQ" => a == b,
        "LG" | "NE" => a != b,
        "LT" => a < b,
        "LE" => a <= b,
        "GT" => a > b,
        "GE" => a >= b,
        _ => return None,
    })
}

fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & (u64::MAX / 15)) * 15
}
