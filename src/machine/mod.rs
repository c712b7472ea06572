//! Machine functions after register allocation, and facts about their instructions.
//!
//! This is all that the optimizer, the validator and the interpreter share.

mod cfg;
mod context;
mod effect;
mod encoding;
mod function;
mod instr;
mod lanes;
mod logic;
mod memory;
mod normalize;
mod opcode;
mod parse;
mod print;
mod reg;

pub use cfg::Cfg;
pub use context::Context;
pub use effect::Effect;
pub use encoding::is_inline;
pub use function::{Block, BlockId, Function, Slot, SlotId};
pub use instr::{Access, AccessId, AddressSpace, Instr, InstrId, Operand, RegOperand};
pub use memory::{Family, MemoryForm};
pub use normalize::{end_of_vector_code, normalize, normalize_rewrite};
pub use opcode::{Encoding, Opcode, OpcodeInfo, OperandInfo, RegClass, TIMING_MODELS, Timing};
pub use parse::ParseError;
pub use reg::{Bank, Half, Reg, Unit, UnitSet};
