//! The opcodes that work on lane masks.

use super::Opcode;
use std::sync::OnceLock;

/// Bit `2a + b` of each table is the result for the source bits `a` and `b`.
const GATES: [(&str, u8); 9] = [
    ("AND", 0b1000),
    ("OR", 0b1110),
    ("XOR", 0b0110),
    ("ANDN2", 0b0100),
    ("ORN2", 0b1101),
    ("NAND", 0b0111),
    ("NOR", 0b0001),
    ("XNOR", 0b1001),
    ("NOT", 0b0011),
];

impl Opcode {
    /// The truth table of a scalar bitwise operation. It also sets SCC if its result is not zero.
    pub fn gate(self) -> Option<u8> {
        self.logic().0
    }

    /// A vector compare. Its result is zero in the lanes that are not active.
    pub fn is_compare(self) -> bool {
        self.logic().1
    }

    /// The scalar operation with this truth table, on one or two dwords.
    pub fn of_gate(table: u8, dwords: usize) -> Option<Opcode> {
        static OPCODES: [OnceLock<Option<Opcode>>; 32] = [const { OnceLock::new() }; 32];
        *OPCODES.get(usize::from(table) + 16 * (dwords - 1))?.get_or_init(|| {
            Opcode::named(&format!("S_{}_B{}", GATES.iter().find(|gate| gate.1 == table)?.0, 32 * dwords))
        })
    }

    fn logic(self) -> (Option<u8>, bool) {
        static FACTS: [OnceLock<(Option<u8>, bool)>; Opcode::COUNT] = [const { OnceLock::new() }; Opcode::COUNT];
        *FACTS[self.index()].get_or_init(|| {
            let name = self.name();
            let stem = name.strip_prefix("S_").and_then(|rest| rest.strip_suffix("_B32").or(rest.strip_suffix("_B64")));
            (GATES.iter().find(|gate| Some(gate.0) == stem).map(|gate| gate.1), name.starts_with("V_CMP_"))
        })
    }
}
