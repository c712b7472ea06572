//! One test program, since each would link the whole crate again.

mod cli;
mod common;
mod corpus;
mod exec;
mod generated;
mod known_faults;
mod merge;
mod scalar_memory;
mod values;
