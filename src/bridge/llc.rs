//! Runs `llc` with the plugin connected to this process.

use super::plugin::InheritedPlugin;
use super::{Compiler, SessionError, serve};
use crate::machine::Function;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

const INSTALL_HINT: &str = "install LLVM 22 (on Debian: apt-get install llvm-22), or set WAVESAT_LLC to its llc";

#[derive(Debug, thiserror::Error)]
pub enum LlcError {
    #[error("cannot run {program}: {cause}; {INSTALL_HINT}")]
    Missing { program: String, cause: io::Error },
    #[error("{program} is not the llc of LLVM 22; {INSTALL_HINT}")]
    Unsupported { program: String },
    /// The line of llc's diagnostics that names the cause.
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
    stdout: Option<File>,
}

impl Llc {
    pub fn new(input: &Path, cpu: &str, output: &Path) -> Llc {
        // Under "./", a name that starts with a dash is not taken for an option, nor one with @ for a list of them.
        let input = if matches!(input.as_os_str().as_encoded_bytes(), [b'-' | b'@', ..]) {
            Path::new(".").join(input)
        } else {
            input.to_owned()
        };
        Llc { arguments: vec![format!("-mcpu={cpu}").into(), input.into(), "-o".into(), output.into()], stdout: None }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Llc {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sends standard output, and with it an output named `-`, to a file.
    pub fn stdout(self, file: File) -> Llc {
        Llc { stdout: Some(file), ..self }
    }

    pub fn program() -> OsString {
        std::env::var_os("WAVESAT_LLC").unwrap_or("llc-22".into())
    }

    /// The version of llc, such as `22.1.8`. Any other major version is an error.
    pub fn version() -> Result<String, LlcError> {
        let output = Command::new(Llc::program()).arg("--version").output().map_err(missing)?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.split_once("LLVM version ").and_then(|(_, rest)| rest.split_whitespace().next());
        let supported = version.filter(|version| version.starts_with("22.")).map(str::to_owned);
        supported.ok_or_else(|| LlcError::Unsupported { program: Llc::program().display().to_string() })
    }

    /// Calls `visit` on each function, as [`serve`] does. Returns llc's warnings.
    pub fn run(self, visit: impl FnMut(Result<Function, (String, String)>, &mut Compiler)) -> Result<String, LlcError> {
        let plugin = InheritedPlugin::new()?;
        let mut diagnostics = tempfile::tempfile()?;
        let (ours, theirs) = UnixStream::pair()?;
        let has_level =
            self.arguments.iter().any(|argument| matches!(argument.as_encoded_bytes(), [b'-', b'O', b'0'..=b'3']));
        let mut llc = Command::new(Llc::program())
            .arg("-load")
            .arg(plugin.path())
            .args(["-wavesat-connected", "-wavesat-timeout=0"])
            .args((!has_level).then_some("-O3"))
            .args(&self.arguments)
            // Symbolizing the stack of a failed run takes seconds, and only the cause is shown.
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .stdin(OwnedFd::from(theirs))
            .stdout(self.stdout.map_or_else(Stdio::inherit, Stdio::from))
            .stderr(diagnostics.try_clone()?)
            .spawn()
            .map_err(missing)?;
        let served = serve(ours, visit);
        let status = llc.wait()?;
        let mut text = Vec::new();
        diagnostics.rewind()?;
        diagnostics.read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text).into_owned();
        if !status.success() {
            Llc::version()?;
            return Err(LlcError::Failed(cause(&text).unwrap_or_else(|| format!("llc ended with {status}"))));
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

fn missing(cause: io::Error) -> LlcError {
    LlcError::Missing { program: Llc::program().display().to_string(), cause }
}

/// The first error among llc's diagnostics, without the labels that LLVM puts before it.
fn cause(diagnostics: &str) -> Option<String> {
    const MARKS: [&str; 4] = ["error: ", "LLVM ERROR: ", "Bad machine code", "Unknown command line argument"];
    let line = diagnostics.lines().find(|line| MARKS.iter().any(|mark| line.contains(mark)));
    let line = line.or_else(|| diagnostics.lines().find(|line| line.contains(" option: ")))?;
    let label = format!("{}: ", Llc::program().display());
    let line = line.replace(&label, "").replace("error: ", "").replace("LLVM ERROR: ", "");
    Some(line.replace(char::is_control, " ").trim_matches([' ', '*']).to_owned())
}
