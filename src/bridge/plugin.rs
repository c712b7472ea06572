//! Puts the embedded plugin where a compiler can load it.

use crate::files::write_atomically;
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::{env, fs};

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwavesat.so"));

/// The plugin as a file in memory that child processes inherit. It leaves nothing behind when
/// wavesat is killed, and loads where the temporary folder forbids running code.
pub(super) struct InheritedPlugin(File);

impl InheritedPlugin {
    pub(super) fn new() -> io::Result<InheritedPlugin> {
        let mut file = File::from(memfd_create("libwavesat.so", MemfdFlags::empty())?);
        file.write_all(LIBRARY)?;
        Ok(InheritedPlugin(file))
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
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
        _ => {
            let path = folder.join("libwavesat.so");
            write_atomically(&path, LIBRARY)?;
            Ok(path)
        }
    }
}
