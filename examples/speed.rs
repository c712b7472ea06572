//! The benchmark behind `results/speed.md`. Build the release binary first.
//!
//! - `speed growth CPU` times generated kernels of growing size.
//! - `speed corpus CPU DIR [N]` times every Nth module of a folder.

use anyhow::{Result, bail, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use wavesat::corpus::find_modules;

/// A kernel of one block with this many steps of arithmetic, or of this many small branches.
fn kernel(steps: usize, branches: bool) -> String {
    let mut text = String::from(
        "target triple = \"amdgcn-amd-amdhsa\"\ndefine amdgpu_kernel void @k(ptr addrspace(1) %p) {\nb0:\n\
         %id = call i32 @llvm.amdgcn.workitem.id.x()\n%q = getelementptr i32, ptr addrspace(1) %p, i32 %id\n\
         %x0 = load i32, ptr addrspace(1) %q\n",
    );
    for (at, next) in (0..steps).zip(1..) {
        text += &format!(
            "%s{at} = lshr i32 %x{at}, {}\n%m{at} = xor i32 %s{at}, %x{at}\n%x{next} = mul i32 %m{at}, %id\n",
            at % 29 + 1
        );
        if branches {
            text += &format!(
                "%c{at} = icmp ult i32 %x{next}, %s{at}\nbr i1 %c{at}, label %t{at}, label %b{next}\nt{at}:\n"
            );
            text += &format!("store volatile i32 %m{at}, ptr addrspace(1) %q\nbr label %b{next}\nb{next}:\n");
        }
    }
    text + &format!("store i32 %x{steps}, ptr addrspace(1) %q\nret void\n}}\n")
}

/// Seconds for llc, llc with the plugin, and `wavesat opt`.
fn time(input: &Path, cpu: &str) -> Result<[f64; 3]> {
    let wavesat = std::env::current_exe()?.with_file_name("../wavesat");
    let plugin = String::from_utf8(Command::new(&wavesat).arg("plugin").output()?.stdout)?;
    let mut commands = [Command::new("llc-22"), Command::new("llc-22"), Command::new(wavesat)];
    commands[0].arg("-O3");
    commands[1].args(["-O3", "-load", plugin.trim()]);
    commands[2].args(["opt", "-q"]);
    let mut seconds = [0.0; 3];
    for (command, seconds) in commands.iter_mut().zip(&mut seconds) {
        let start = Instant::now();
        ensure!(
            command.arg(input).args([&format!("--mcpu={cpu}"), "-o", "/dev/null"]).status()?.success(),
            "{command:?} failed"
        );
        *seconds = start.elapsed().as_secs_f64();
    }
    Ok(seconds)
}

fn print_row(name: &str, [llc, plugin, opt]: [f64; 3]) {
    println!("| {name} | {llc:.2} s | {:.2} | {:.2} |", plugin / llc, opt / llc);
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["growth", cpu] => {
            let file = tempfile::Builder::new().suffix(".ll").tempfile()?;
            for (size, branches) in
                [(1_000, false), (10_000, false), (50_000, false), (100_000, false), (1_000, true), (10_000, true)]
            {
                std::fs::write(file.path(), kernel(size / if branches { 2 } else { 3 }, branches))?;
                print_row(
                    &format!("{size} {}", if branches { "blocks" } else { "instructions in one block" }),
                    time(file.path(), cpu)?,
                );
            }
        }
        ["corpus", cpu, folder, every @ ..] => {
            let modules = find_modules(folder.as_ref(), &[cpu.to_string()])?;
            let every =
                every.first().map_or(Ok(1), |every| every.parse::<std::num::NonZeroUsize>().map(usize::from))?;
            let times =
                modules.iter().step_by(every).map(|module| time(&module.path, cpu)).collect::<Result<Vec<_>>>()?;
            print_row(
                &format!("{cpu}, {} modules", times.len()),
                [0, 1, 2].map(|at| times.iter().map(|it| it[at]).sum()),
            );
            let worst = times.iter().max_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
            worst.into_iter().for_each(|&worst| print_row("its worst module for the plugin", worst));
        }
        _ => bail!("usage: speed growth CPU | corpus CPU DIR [N]"),
    }
    Ok(())
}
