//! Compiles whole modules: the library behind `wavesat opt`.
//!
//! ```
//! use wavesat::driver::{Format, Job};
//!
//! let compiled = Job::new("gfx900").compile("corpus/shaders/skinning.ll".as_ref(), Format::Assembly)?;
//! assert!(String::from_utf8(compiled.code)?.contains("s_endpgm"));
//! for function in &compiled.functions {
//!     assert!(function.after.waves >= function.before.waves);
//!     println!("{}: {} -> {} instructions", function.name, function.before.instrs, function.after.instrs);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Settings`] holds the choices of the command line, and makes a job of them:
//!
//! ```
//! use wavesat::driver::{Format, Settings};
//! use wavesat::optimizer::Objective;
//!
//! let settings = Settings { objective: Objective::Size, no_rule: vec!["all".into()], ..Settings::default() };
//! let compiled = settings.job("gfx1100", &[])?.compile("corpus/shaders/skinning.ll".as_ref(), Format::Object)?;
//! assert!(compiled.code.starts_with(b"\x7fELF"));
//! assert!(compiled.functions.iter().all(|function| function.left_alone.is_some()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod input;
mod job;
mod self_test;
mod settings;
mod stats;

pub use input::{Input, InputError, Language};
pub use job::{CompileError, Compiled, Format, Greedy, Job, STACK_BYTES, optimize_guarded};
pub use self_test::{SEEDS, SelfTest};
pub use settings::{Settings, SettingsError};
pub use stats::{FunctionStats, Stats};
