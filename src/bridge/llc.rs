//! Runs `llc` with the plugin connected to this process.

use super::plugin::write_plugin;
use super::{Compiler, SessionError, serve};
use crate::machine::Function;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

#[derive(Debug, thiserror::Error)]
pub enum LlcError {
    #[error("cannot run {program}: {cause}; install LLVM 22 (on Debian: apt-get install llvm-22)")]
    Missing { program: String, cause: io::Error },
    /// All that llc wrote to standard error.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One run of `llc-22 -O3`. The variable `WAVESAT_LLC` names another llc.
pub struct Llc {
    arguments: Vec<OsString>,
}

impl Llc {
    pub fn new(input: &Path, cpu: &str, output: &Path) -> Llc {
        // Under "./", a name that starts with a dash is not taken for an option.
        let input = if input.as_os_str().as_encoded_bytes().starts_with(b"-") {
            Path::new(".").join(input)
        } else {
            input.to_owned()
        };
        Llc { arguments: vec![format!("-mcpu={cpu}").into(), input.into(), "-o".into(), output.into()] }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Llc {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Calls `visit` on each function, as [`serve`] does. Returns llc's warnings.
    pub fn run(self, visit: impl FnMut(Result<Function, (String, String)>, &mut Compiler)) -> Result<String, LlcError> {
        let folder = tempfile::tempdir()?;
        let mut diagnostics = tempfile::tempfile()?;
        let (ours, theirs) = UnixStream::pair()?;
        let program = std::env::var_os("WAVESAT_LLC").unwrap_or("llc-22".into());
        let has_level =
            self.arguments.iter().any(|argument| matches!(argument.as_encoded_bytes(), [b'-', b'O', b'0'..=b'3']));
        let mut llc = Command::new(&program)
            .arg("-load")
            .arg(write_plugin(folder.path())?)
            .args(["-wavesat-connected", "-wavesat-timeout=0"])
            .args((!has_level).then_some("-O3"))
            .args(&self.arguments)
            .stdin(OwnedFd::from(theirs))
            .stderr(diagnostics.try_clone()?)
            .spawn()
            .map_err(|cause| LlcError::Missing { program: program.display().to_string(), cause })?;
        let served = serve(ours, visit);
        let status = llc.wait()?;
        let mut text = Vec::new();
        diagnostics.rewind()?;
        diagnostics.read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text).into_owned();
        if !status.success() {
            return Err(LlcError::Failed(if text.is_empty() { format!("llc ended with {status}") } else { text }));
        }
        served?;
        Ok(text)
    }

    /// The functions of a `.ll` or `.bc` file where wavesat meets them, or those of a `.mir` file.
    pub fn read_functions(input: &Path, cpu: &str, arguments: &[&str]) -> Result<Vec<Function>, LlcError> {
        let is_mir = input.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mir"));
        let mode: &[&str] =
            if is_mir { &["-x=mir", "-mtriple=amdgcn-amd-amdhsa", "-run-pass=wavesat"] } else { &["-filetype=null"] };
        let mut functions = Vec::new();
        Llc::new(input, cpu, Path::new("/dev/null"))
            .args(mode)
            .args(arguments)
            .run(|function, _| functions.push(function))?;
        let unreadable = |(name, cause)| LlcError::Failed(format!("cannot read function {name}: {cause}"));
        functions.into_iter().map(|function| function.map_err(unreadable)).collect()
    }
}
