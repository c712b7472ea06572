//! An optimizer for AMD GPU code after register allocation.
//!
//! Start at [`driver::Job`], which compiles a module as `wavesat opt` does.

pub mod bridge;
pub mod cost;
pub mod driver;
pub mod files;
pub mod machine;
pub mod optimizer;
pub mod report;
pub mod rules;
pub mod validate;
