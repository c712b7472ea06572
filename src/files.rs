//! Writes files whole or not at all, and keeps versioned JSON in them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{path} is not a {format} file: {cause}")]
    Malformed { path: PathBuf, format: &'static str, cause: String },
    #[error("{0}: a rule or cost file may have {MAX_SETTINGS_BYTES} bytes at most")]
    TooLarge(PathBuf),
    #[error("{path}:{line}:{column}: {message}")]
    Invalid { path: PathBuf, line: usize, column: usize, message: String },
    #[error("{path} has format version {found}, and this wavesat reads version {known}")]
    Version { path: PathBuf, found: u32, known: u32 },
}

pub fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    fs::read(path).map_err(|cause| FileError::Read(path.into(), cause))
}

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// What is wrong with a TOML file, and at which byte.
#[derive(Debug)]
pub(crate) struct Fault {
    offset: usize,
    message: String,
}

impl Fault {
    pub fn at<T>(value: &toml::Spanned<T>, message: impl Into<String>) -> Fault {
        Fault { offset: value.span().start, message: message.into() }
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Fault {
        Fault { offset: error.span().unwrap_or_default().start, message: error.message().into() }
    }
}

/// Hands a file that users type to `parse`, and gives any fault its line and column.
pub(crate) fn parse_settings<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, Fault>) -> Result<T, FileError> {
    let mut text = String::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_SETTINGS_BYTES + 1).read_to_string(&mut text))
        .map_err(|cause| FileError::Read(path.into(), cause))?;
    if text.len() as u64 > MAX_SETTINGS_BYTES {
        return Err(FileError::TooLarge(path.into()));
    }
    parse(&text).map_err(|Fault { offset, message }| {
        let before = text.get(..offset).unwrap_or_default();
        let column = before.chars().rev().take_while(|&letter| !matches!(letter, '\n' | '\u{feff}')).count() + 1;
        FileError::Invalid { path: path.into(), line: before.matches('\n').count() + 1, column, message }
    })
}

/// Replaces a file atomically. A device or a pipe, such as `/dev/stdout`, is written in place.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), FileError> {
    let written = match fs::metadata(path) {
        Ok(found) if !found.is_file() => fs::write(path, bytes),
        _ => write_atomically(&path.canonicalize().unwrap_or(path.into()), bytes.as_ref()),
    };
    written.map_err(|cause| FileError::Write(path.into(), cause))
}

pub fn create_folder(path: &Path) -> Result<(), FileError> {
    fs::create_dir_all(path).map_err(|cause| FileError::Write(path.into(), cause))
}

pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = draft_beside(path)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Fails as [`write`] would, before any long work is done.
pub fn check_writable(path: &Path) -> Result<(), FileError> {
    let checked = match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Ok(()),
        _ => draft_beside(&path.canonicalize().unwrap_or(path.into())).map(drop),
    };
    checked.map_err(|cause| FileError::Write(path.into(), cause))
}

fn draft_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    // Its message would name the draft, which means nothing to the user.
    draft.map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        kind => kind.into(),
    })
}

/// Whether two paths lead to one existing file.
pub fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().filter(|found| found.is_file()).map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl<'a, T: Stored> Envelope<&'a T> {
    fn of(content: &'a T) -> Self {
        Envelope { format: T::FORMAT.into(), version: T::VERSION, content }
    }
}

/// A JSON document that names its format and the format's version.
pub trait Stored: Sized {
    const FORMAT: &'static str;
    const VERSION: u32;

    fn to_json(&self) -> String
    where
        Self: Serialize,
    {
        serde_json::to_string_pretty(&Envelope::of(self)).expect("stored types have only text keys") + "\n"
    }

    /// On one line, for documents that no person reads.
    fn to_compact_json(&self) -> String
    where
        Self: Serialize,
    {
        serde_json::to_string(&Envelope::of(self)).expect("stored types have only text keys")
    }

    fn save(&self, path: &Path) -> Result<(), FileError>
    where
        Self: Serialize,
    {
        write(path, self.to_json())
    }

    fn load(path: &Path) -> Result<Self, FileError>
    where
        Self: DeserializeOwned,
    {
        #[derive(Deserialize)]
        struct Header {
            format: String,
            version: u32,
        }
        let malformed = |cause: String| FileError::Malformed { path: path.into(), format: Self::FORMAT, cause };
        let bytes = read(path)?;
        let bytes = without_bom(&bytes);
        let header: Header = serde_json::from_slice(bytes).map_err(|cause| malformed(cause.to_string()))?;
        if header.format != Self::FORMAT {
            return Err(malformed(format!("its format is {}", header.format)));
        }
        if header.version != Self::VERSION {
            return Err(FileError::Version { path: path.into(), found: header.version, known: Self::VERSION });
        }
        serde_json::from_slice(bytes).map_err(|cause| malformed(cause.to_string()))
    }
}
