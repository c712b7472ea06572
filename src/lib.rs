//! An optimizer for AMD GPU code after register allocation.

pub mod bridge;
pub mod cost;
pub mod machine;
pub mod optimizer;
pub mod rules;
pub mod validate;
