//! One run of llc with the optimizer inside it.

use super::{FunctionStats, Input, InputError, Language};
use crate::bridge::{Compiler, Llc, LlcError};
use crate::cost::CostError;
use crate::machine::Function;
use crate::optimizer::{LeftAlone, Options, Outcome, optimize};
use serde::{Deserialize, Serialize};
use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

/// The stack for a thread that optimizes: recursion follows chains of values, which are as long
/// as the code. Only the pages that are reached take memory.
pub const STACK_BYTES: usize = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Cost(#[from] CostError),
    #[error(transparent)]
    Llc(#[from] LlcError),
    #[error("{0}")]
    Rejected(String),
    #[error("{0}: MIR can only be written as .mir; finish that with llc-22 -start-before=si-fix-vgpr-copies")]
    MirToCode(PathBuf),
    #[error("{0} holds no machine function")]
    NoMachineFunction(PathBuf),
    #[error("{0}: {1} has virtual registers; make the MIR with llc-22 -stop-before=si-fix-vgpr-copies")]
    VirtualRegisters(PathBuf, String),
    #[error("{0} cannot be passed to llc, since wavesat sets it")]
    ReservedArgument(String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    #[value(name = "s")]
    Assembly,
    #[value(name = "o")]
    Object,
    /// For llc-22 -start-before=si-fix-vgpr-copies
    Mir,
}

impl Format {
    /// By the extension, in either letter case.
    pub fn of(path: &Path) -> Option<Format> {
        clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok()
    }

    /// Assembly, or MIR for an input that is MIR.
    pub fn default_for(input: &Path) -> Format {
        if Language::of(input) == Some(Language::Mir) { Format::Mir } else { Format::Assembly }
    }
}

/// Whether LLVM's own merging of loads and stores and its fusion of exec operations come first.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Greedy {
    #[default]
    On,
    Off,
}

/// How to compile modules for one processor.
#[derive(Clone, Debug)]
pub struct Job {
    pub cpu: String,
    pub options: Options,
    pub greedy: Greedy,
    /// Added to `llc-22 -O3`.
    pub llc_args: Vec<String>,
}

/// A compiled module.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub code: Vec<u8>,
    /// In the order that LLVM compiles them.
    pub functions: Vec<FunctionStats>,
    /// What llc wrote to standard error.
    pub diagnostics: String,
}

impl Job {
    /// A job with the default options.
    pub fn new(cpu: &str) -> Job {
        Job { cpu: cpu.into(), options: Options::default(), greedy: Greedy::On, llc_args: Vec::new() }
    }

    /// Optimizes a `.ll`, `.bc` or `.mir` file. A function that cannot be improved, or on which the
    /// optimizer fails, keeps LLVM's code, and its statistics say why.
    pub fn compile(&self, input: &Path, format: Format) -> Result<Compiled, CompileError> {
        self.compile_with(input, format, |function, compiler| optimize_guarded(function, &self.options, Some(compiler)))
    }

    /// As [`Job::compile`], with `step` in the place of the optimizer.
    ///
    /// ```
    /// use wavesat::driver::{Format, Job, optimize_guarded};
    ///
    /// let job = Job::new("gfx900");
    /// let mut listing = String::new();
    /// job.compile_with("corpus/shaders/skinning.ll".as_ref(), Format::Assembly, |function, compiler| {
    ///     let outcome = optimize_guarded(function, &job.options, Some(compiler));
    ///     listing += &outcome.code.as_ref().unwrap_or(function).to_string();
    ///     outcome
    /// })?;
    /// assert!(listing.contains("S_ENDPGM"));
    /// # Ok::<(), wavesat::driver::CompileError>(())
    /// ```
    pub fn compile_with(
        &self,
        path: &Path,
        format: Format,
        mut step: impl FnMut(&Function, &mut Compiler) -> Outcome,
    ) -> Result<Compiled, CompileError> {
        self.check()?;
        let input = Input::open(path, &self.llc_args)?;
        if input.language == Language::Mir && format != Format::Mir {
            return Err(CompileError::MirToCode(path.into()));
        }
        let mut output = tempfile::tempfile().map_err(LlcError::Io)?;
        let mut functions = Vec::new();
        let mut unallocated = None;
        let finished = Llc::new(input.path(), &self.cpu, Path::new("-"))
            .args(&input.llc_args)
            .args(self.pipeline(input.language, format))
            .args(&self.llc_args)
            .stdout(output.try_clone().map_err(LlcError::Io)?)
            .run(|function, compiler| match function {
                Ok(function) if function.context.virtual_registers => drop(unallocated.get_or_insert(function.name)),
                Ok(function) => functions.push(FunctionStats::new(&function.name, step(&function, compiler))),
                Err((name, cause)) => functions.push(FunctionStats::unreadable(&name, cause)),
            });
        if let Some(name) = unallocated {
            return Err(CompileError::VirtualRegisters(path.into(), name));
        }
        let diagnostics = finished.map_err(|error| name_the_file(error, &input, path))?;
        if input.language == Language::Mir && functions.is_empty() {
            return Err(CompileError::NoMachineFunction(path.into()));
        }
        let mut code = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut code)).map_err(LlcError::Io)?;
        if code.is_empty() {
            Llc::version()?;
            return Err(CompileError::Rejected(format!("{}: llc wrote no code", path.display())));
        }
        Ok(Compiled { code, functions, diagnostics })
    }

    /// Fails if this job can compile no module at all.
    pub fn check(&self) -> Result<(), CompileError> {
        self.options.costs.target(&self.cpu)?;
        let is_reserved = |argument: &&String| {
            let name = argument.trim_start_matches('-').split('=').next().unwrap_or_default();
            argument.starts_with('-') && ["o", "mcpu", "filetype"].contains(&name)
        };
        self.llc_args
            .iter()
            .find(is_reserved)
            .map_or(Ok(()), |found| Err(CompileError::ReservedArgument(found.clone())))
    }

    fn pipeline(&self, language: Language, format: Format) -> Vec<String> {
        if language == Language::Mir {
            return vec!["-run-pass=wavesat".into()];
        }
        // llc joins all its -mattr lists, so the user's own still count.
        let (after, features) = match self.greedy {
            Greedy::On => ("si-optimize-exec-masking", None),
            Greedy::Off => ("si-fix-vgpr-copies", Some("-mattr=-load-store-opt".into())),
        };
        let end = match format {
            Format::Assembly => "-filetype=asm".into(),
            Format::Object => "-filetype=obj".into(),
            Format::Mir => format!("-stop-after={after}"),
        };
        [format!("-wavesat-after={after}"), end].into_iter().chain(features).collect()
    }
}

fn name_the_file(error: LlcError, input: &Input, path: &Path) -> CompileError {
    let LlcError::Failed(cause) = error else { return error.into() };
    let name = path.display().to_string();
    let cause = cause.replace(&input.path().display().to_string(), &name);
    // Only LLVM's readers start a message with the file's name.
    CompileError::Rejected(match (cause.strip_prefix(&name), input.language) {
        (Some(rest), Language::Bitcode) => format!("{name} is truncated, damaged or from an LLVM newer than 22{rest}"),
        (Some(_), Language::Text) => format!("{cause} (this is not IR that LLVM 22 reads)"),
        (Some(_), Language::Mir) => format!("{cause} (this is not MIR that LLVM 22 reads)"),
        (None, _) => format!("{name}: {cause}"),
    })
}

/// As [`optimize`], but a panic only leaves the function alone.
pub fn optimize_guarded(function: &Function, options: &Options, compiler: Option<&mut Compiler>) -> Outcome {
    guard(|| optimize(function, options, compiler))
}

fn guard(search: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(search)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        let cause = message.and_then(|text| text.lines().next()).unwrap_or("a panic");
        Outcome { left_alone: Some(LeftAlone::Failed(cause.into())), ..Outcome::default() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_keeps_llvms_code_and_is_reported() {
        let (job, shader) = (Job::new("gfx900"), Path::new("corpus/shaders/skinning.ll"));
        let untouched = job.compile_with(shader, Format::Assembly, |_, _| Outcome::default()).unwrap();
        let failed = job
            .compile_with(shader, Format::Assembly, |function, _| guard(|| panic!("lost {}", function.name)))
            .unwrap();
        assert_eq!(failed.code, untouched.code);
        assert_eq!(
            failed.functions[0].warning().unwrap(),
            "skinning keeps LLVM's code: the search failed: lost skinning"
        );
    }
}
