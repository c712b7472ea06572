//! An optimizer for AMD GPU code after register allocation.
//!
//! Start at [`driver::Job`], which compiles a module as `wavesat opt` does.

mod backend;
mod bdd;
pub mod bridge;
pub mod corpus;
pub mod cost;
pub mod driver;
pub mod evidence;
pub mod files;
pub mod interpret;
pub mod machine;
pub mod optimizer;
mod program;
pub mod report;
pub mod rules;
mod search;
pub mod validate;
