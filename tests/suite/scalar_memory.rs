//! Scalar memory as a place for SGPRs, which only a cost file allows.

use crate::common::{Folder, stdout, wavesat};

/// A kernel with few VGPRs, and 76 SGPRs that cannot be computed again, around `between`.
fn kernel(between: &str) -> String {
    let each = |line: &dyn Fn(u32) -> String| (0..76).map(line).collect::<String>();
    let reads = each(&|at| {
        format!(
            "%v{at} = load volatile i32, ptr addrspace(3) %lds\n%s{at} = call i32 @llvm.amdgcn.readfirstlane(i32 %v{at})\n\
             call void @llvm.amdgcn.sched.barrier(i32 0)\n"
        )
    });
    let writes = each(&|at| {
        format!("store volatile i32 %s{at}, ptr addrspace(3) %lds\ncall void @llvm.amdgcn.sched.barrier(i32 0)\n")
    });
    format!(
        "target triple = \"amdgcn-amd-amdhsa\"\n@data = addrspace(3) global i32 poison\n\
         define amdgpu_kernel void @k(ptr addrspace(3) %lds) {{\n{reads}{between}\n{writes}ret void\n}}\n\
         declare void @callee()\n"
    )
}

fn compile(cpu: &str, module: &str, costs: &str) -> String {
    let folder = Folder::new();
    let (input, costs) = (folder.write("k.ll", module), folder.write("c.toml", format!("version = 1\n{costs}")));
    let options =
        ["--cost", &costs, "--objective", "occupancy", "--self-test", "-q", "-o", "-", "--", "-verify-machineinstrs"];
    stdout(wavesat(&[&["opt", &input, "--mcpu", cpu], &options[..]].concat()))
}

const ALLOW: &str = "[processors.gfx803]\nscalar_spills = true\n[processors.gfx1030]\nscalar_spills = true";

#[test]
fn sgprs_wait_in_scalar_memory_for_a_wave() {
    for cpu in ["gfx803", "gfx900"] {
        let code = compile(cpu, &kernel(""), ALLOW);
        let parts = ["s_buffer_store_dword", "s_buffer_load_dword", "s_dcache_wb", "Occupancy: 10"];
        assert!(parts.iter().all(|part| code.contains(part)), "{code}");
        // LDS accesses on gfx8 read their limit from M0.
        let restores = code.matches("s_mov_b32 m0").count();
        assert_eq!(restores > 1, cpu == "gfx803", "{code}");
    }
}

#[test]
fn it_needs_the_cost_file_scalar_stores_and_a_kernel_without_calls() {
    for (cpu, between, costs) in [("gfx900", "", ""), ("gfx1030", "", ALLOW), ("gfx900", "call void @callee()", ALLOW)]
    {
        assert!(!compile(cpu, &kernel(between), costs).contains("s_buffer_store"), "{cpu} {between}");
    }
}
