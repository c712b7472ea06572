//! An optimizer for AMD GPU code after register allocation.

pub mod bridge;
pub mod machine;
