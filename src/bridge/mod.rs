//! The way in and out of LLVM: a plugin that describes functions and applies our answers.

mod llc;
mod plugin;
mod session;
mod wire;

pub use llc::{Llc, LlcError};
pub use plugin::install_plugin;
pub use session::{Compiler, Rewrite, SessionError, serve};
