//! Machine functions after register allocation, and facts about their instructions.
//!
//! This is all that the optimizer, the validator and the interpreter share.

mod cfg;
mod context;
mod function;
mod instr;
mod normalize;
mod opcode;
mod parse;
mod print;
mod reg;

pub use cfg::Cfg;
pub use context::Context;
pub use function::{Block, BlockId, Function, Slot, SlotId};
pub use instr::{Access, AccessId, AddressSpace, Instr, InstrId, Operand, RegOperand};
pub use normalize::normalize;
pub use opcode::{Encoding, Opcode, OpcodeInfo, OperandInfo, RegClass, TIMING_MODELS, Timing};
pub use parse::ParseError;
pub use reg::{Bank, Half, Reg, Unit, UnitSet};
