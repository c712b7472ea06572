//! Work on whole folders of modules: stored runs, and tuning.

mod listing;
mod modules;
mod run;
mod tune;

pub use listing::{Line, Listing};
pub use modules::{Module, Shard, find_modules};
pub use run::{Listings, Record, Run, Runner};
pub use tune::{Profile, Tuning, tune};

use crate::bridge::LlcError;
use crate::driver::{CompileError, SettingsError};
use crate::files::FileError;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum CorpusError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Llc(#[from] LlcError),
    #[error("{0}: {1}")]
    Manifest(PathBuf, csv::Error),
    #[error("{0} holds no .ll or .bc file for these processors")]
    NoModules(PathBuf),
    #[error("{0} is no corpus run: it holds no record")]
    NoRecords(PathBuf),
    #[error("the profile no longer fits: {0}; run wavesat tune again")]
    Stale(String),
}
