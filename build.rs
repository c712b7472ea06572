//! Builds the LLVM plugin and extracts LLVM's opcode and register tables, for embedding.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const INSTALL_HINT: &str = "wavesat needs LLVM 22 and a C++ compiler to build. On Debian: \
    apt-get install llvm-22 llvm-22-dev clang-22 lld-22 g++ \
    (or set LLVM_CONFIG to LLVM 22's llvm-config)";

fn main() {
    println!("cargo::rerun-if-changed=src/bridge/cpp");
    println!("cargo::rerun-if-env-changed=LLVM_CONFIG");
    if let Err(cause) = build() {
        println!("cargo::error={cause}. {INSTALL_HINT}");
    }
}

fn build() -> Result<(), String> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let version = llvm_config("--version")?;
    if !version.starts_with("22.") {
        return Err(format!("found LLVM {version}"));
    }
    let lib_dir = llvm_config("--libdir")?;
    let flags = llvm_config("--cxxflags")?;
    let compiler = || {
        let mut command = Command::new(env::var("CXX").unwrap_or("c++".into()));
        command.args(flags.split_whitespace()).arg("-w");
        command
    };
    run(compiler()
        .args(["-O1", "-s", "-shared", "-fPIC", "src/bridge/cpp/plugin.cpp", "-o"])
        .arg(out.join("libwavesat.so")))?;
    run(compiler()
        .args(["src/bridge/cpp/tables.cpp", "-lLLVM", "-L", &lib_dir])
        .args([&format!("-Wl,-rpath,{lib_dir}"), "-o"])
        .arg(out.join("tables")))?;
    let table = |name| run(Command::new(out.join("tables")).arg(name));
    write(&out.join("registers.txt"), table("registers")?.as_bytes())?;
    index_opcodes(&table("opcodes")?, &out)
}

/// Packs lines of `NAME<tab>JSON` so that one opcode can be read without scanning the rest.
fn index_opcodes(lines: &str, out: &Path) -> Result<(), String> {
    let mut text = String::new();
    let mut spans: HashMap<&str, [u32; 2]> = HashMap::new();
    let mut index = Vec::new();
    let mut names = Vec::new();
    for line in lines.lines() {
        let (name, facts) = line.split_once('\t').ok_or("malformed opcode table")?;
        names.push(name);
        for field in [name, facts] {
            let span = spans.entry(field).or_insert_with(|| {
                text.push_str(field);
                [(text.len() - field.len()) as u32, text.len() as u32]
            });
            index.extend(span.iter().flat_map(|end| end.to_le_bytes()));
        }
    }
    let mut by_name: Vec<u32> = (0..names.len() as u32).collect();
    by_name.sort_by_key(|&opcode| names[opcode as usize]);
    let by_name: Vec<u8> = by_name.iter().flat_map(|opcode| opcode.to_le_bytes()).collect();
    write(&out.join("opcodes.txt"), text.as_bytes())?;
    write(&out.join("opcodes.index"), &index)?;
    write(&out.join("opcodes.sorted"), &by_name)
}

fn llvm_config(option: &str) -> Result<String, String> {
    let program = env::var("LLVM_CONFIG").unwrap_or("llvm-config-22".into());
    Ok(run(Command::new(program).arg(option))?.trim().to_owned())
}

fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("{program} failed"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), String> {
    fs::write(path, bytes).map_err(|error| format!("cannot write {}: {error}", path.display()))
}
