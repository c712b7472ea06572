use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use wavesat::interpret::compare;
use wavesat::machine::{Function, normalize};
use wavesat::optimizer::{Options, unproved_candidates};
use wavesat::validate::validate;

/// Reads code with `;` between instructions, `OUT a b ...` for an export of up to four VGPRs, and an
/// `S_ENDPGM` at the end.
pub fn parse(cpu: &str, code: &str) -> Function {
    let line = |line: &str| match line.trim().strip_prefix("OUT ") {
        Some(regs) => format!("EXP 0, {}, 0, 0, 15\n", regs.split(' ').cycle().take(4).collect::<Vec<_>>().join(", ")),
        None => format!("{line}\n"),
    };
    let text: String = code.split([';', '\n']).map(line).collect();
    normalize(&Function::parse(&(text + "S_ENDPGM 0"), cpu).unwrap())
}

/// The optimizer's boldest result as text, after both checks have passed on all of them.
pub fn optimized_with(before: &Function, options: &Options) -> String {
    let candidates = unproved_candidates(before, options);
    for candidate in &candidates {
        let fault = validate(before, &candidate.code).err().map(|it| it.to_string());
        let fault = fault.or(compare(before, &candidate.code, 0..3).err().map(|it| it.to_string()));
        assert_eq!(fault, None, "\n{before}\n{}", candidate.code);
    }
    candidates[0].code.to_string()
}

#[track_caller]
pub fn assert_count(cpu: &str, code: &str, part: &str, count: usize) {
    let after = optimized_with(&parse(cpu, code), &Options::default());
    assert_eq!(after.matches(part).count(), count, "`{part}` in\n{after}");
}

pub fn wavesat(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_wavesat")).args(arguments).output().unwrap()
}

/// Standard output of a command that must succeed.
#[track_caller]
pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A temporary folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        self.path(name)
    }

    /// Compiles a kernel of the project's corpus to IR.
    pub fn kernel(&self, name: &str, flags: &[&str]) -> String {
        let output = self.write(&format!("ir/{name}.ll"), "");
        let mut clang = Command::new("clang-22");
        clang.args([
            "-target",
            "amdgcn-amd-amdhsa",
            "-nogpulib",
            "-cl-std=CL2.0",
            "-O2",
            "-S",
            "-emit-llvm",
            "-o",
            &output,
        ]);
        stdout(
            clang
                .args(["-mllvm", "-amdgpu-internalize-symbols"])
                .args(flags)
                .arg(format!("corpus/kernels/{name}.cl"))
                .output()
                .unwrap(),
        );
        output
    }
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}
