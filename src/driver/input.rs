//! Checks an input file for the faults that llc would pass over, or report badly.

use crate::files::{self, FileError};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}: the input must be a .ll, .bc or .mir file")]
    Extension(PathBuf),
    #[error("{0} is empty")]
    Empty(PathBuf),
    #[error("{0} is not LLVM bitcode")]
    NotBitcode(PathBuf),
    #[error("{0} is not LLVM IR with a target triple; if it is IR, give one, as in: -- -mtriple=amdgcn-amd-amdhsa")]
    NoTriple(PathBuf),
    #[error("{0}: the target is {1}, and wavesat needs amdgcn")]
    Architecture(PathBuf, String),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Language {
    Text,
    Bitcode,
    Mir,
}

impl Language {
    /// By the extension, in either letter case.
    pub fn of(path: &Path) -> Option<Language> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "ll" => Some(Language::Text),
            "bc" => Some(Language::Bitcode),
            "mir" => Some(Language::Mir),
            _ => None,
        }
    }
}

/// A module that llc can be given.
pub struct Input {
    path: PathBuf,
    /// Stands in for a file with a byte order mark, which LLVM does not read.
    copy: Option<NamedTempFile>,
    pub language: Language,
    /// What llc needs in order to read it.
    pub llc_args: Vec<&'static str>,
}

impl Input {
    /// `user_args` are the user's own arguments to llc, which may name the target.
    pub fn open(path: &Path, user_args: &[String]) -> Result<Input, InputError> {
        let language = Language::of(path).ok_or_else(|| InputError::Extension(path.into()))?;
        let bytes = files::read(path)?;
        let content = files::without_bom(&bytes);
        if content.trim_ascii().is_empty() {
            return Err(InputError::Empty(path.into()));
        }
        let is_bitcode = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"].iter().any(|magic| content.starts_with(*magic));
        if language == Language::Bitcode && !is_bitcode {
            return Err(InputError::NotBitcode(path.into()));
        }
        let mut llc_args = if language == Language::Mir { vec!["-x=mir"] } else { Vec::new() };
        let names_target = |argument: &String| {
            ["mtriple", "march"].iter().any(|option| argument.trim_start_matches('-').starts_with(option))
        };
        if !is_bitcode && !user_args.iter().any(names_target) {
            match triple(&String::from_utf8_lossy(content)) {
                Some(triple) if triple.starts_with("amdgcn") => {}
                Some(triple) => return Err(InputError::Architecture(path.into(), triple.into())),
                // Allocated code has its calling convention written out, so the system does not matter.
                None if language == Language::Mir => llc_args.push("-mtriple=amdgcn"),
                None => return Err(InputError::NoTriple(path.into())),
            }
        }
        let write_copy = || NamedTempFile::new().and_then(|mut copy| copy.write_all(content).map(|()| copy));
        let copy = (content.len() < bytes.len()).then(write_copy).transpose();
        let copy = copy.map_err(|cause| FileError::Write(std::env::temp_dir(), cause))?;
        Ok(Input { path: path.into(), copy, language, llc_args })
    }

    /// The file for llc to read.
    pub fn path(&self) -> &Path {
        self.copy.as_ref().map_or(&self.path, NamedTempFile::path)
    }
}

fn triple(text: &str) -> Option<&str> {
    text.lines().find_map(|line| {
        line.trim_start().strip_prefix("target")?.trim_start().strip_prefix("triple")?.split('"').nth(1)
    })
}
