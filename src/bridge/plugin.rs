//! Puts the embedded plugin where a compiler can load it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwavesat.so"));
const FILE_NAME: &str = "libwavesat.so";

/// Writes the plugin into `folder` and returns its path.
pub(super) fn write_plugin(folder: &Path) -> io::Result<PathBuf> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(LIBRARY)?;
    let path = folder.join(FILE_NAME);
    file.persist(&path)?;
    Ok(path)
}

/// Installs the plugin in the user's cache, beside a link to `program`, which it starts as
/// `program serve`. Returns the plugin's path.
pub fn install_plugin(program: &Path) -> io::Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
    let mut identity = DefaultHasher::new();
    (LIBRARY, program).hash(&mut identity);
    let folder = cache.join("wavesat").join(format!("{:016x}", identity.finish()));
    fs::create_dir_all(&folder)?;
    match std::os::unix::fs::symlink(program, folder.join("wavesat")) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => write_plugin(&folder),
    }
}
