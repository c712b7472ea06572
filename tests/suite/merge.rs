//! The rules of `rewrites/merge.toml`: each where it applies, then with each side condition broken.

use crate::common::{assert_count, optimized_with, parse};
use std::sync::Arc;
use wavesat::machine::Unit;
use wavesat::optimizer::{Effort, Options};

const CONSTANT: &str = ":: load constant 4 invariant";
const READ: &str = ":: load lds 4";

fn scalars(second: &str, between: &str, facts: &str) -> String {
    format!(
        "s8 = S_LOAD_DWORD_IMM s[0:1], 0 {facts}; {between}; s9 = S_LOAD_DWORD_IMM {second} {facts}; v0 = COPY s8; v1 = COPY s9; OUT v0 v1"
    )
}

fn lds(offsets: [u32; 2], between: &str) -> String {
    let [a, b] = offsets;
    format!("v1 = DS_READ_B32_gfx9 v0, {a} {READ}; {between}; v5 = DS_READ_B32_gfx9 v0, {b} {READ}; OUT v1 v5")
}

#[test]
fn scalar_loads_merge_across_gaps_that_cannot_fault() {
    assert_count("gfx900", &scalars("s[0:1], 12", "", CONSTANT), "S_LOAD_DWORDX4_IMM_ec", 1);
    assert_count("gfx1201", &scalars("s[0:1], 8", "", CONSTANT), "S_LOAD_DWORDX3_IMM ", 1);
    assert_count("gfx900", &scalars("s[2:3], 4", "", CONSTANT), "S_LOAD", 2);
    // A fourth dword could lie in the next page.
    assert_count("gfx900", &scalars("s[0:1], 8", "", CONSTANT), "S_LOAD", 2);
    assert_count(
        "gfx900",
        &scalars("s[0:1], 8", "", CONSTANT).replacen("invariant", "invariant align 16", 1),
        "S_LOAD",
        1,
    );
}

#[test]
fn only_constants_pass_a_store() {
    let store = "GLOBAL_STORE_DWORD v[2:3], v4 :: store global 4";
    assert_count("gfx900", &scalars("s[0:1], 4", store, CONSTANT), "S_LOAD", 1);
    assert_count("gfx900", &scalars("s[0:1], 4", store, ":: load global 4"), "S_LOAD", 2);
    assert_count("gfx900", &scalars("s[0:1], 4", "", ":: load global 4 volatile"), "S_LOAD", 2);
}

#[test]
fn a_descriptor_is_not_merged_out_of_its_alignment() {
    let code = |at: u32| {
        format!(
            "s8 = S_LOAD_DWORD_IMM s[0:1], 0 {CONSTANT}; s[12:19] = S_LOAD_DWORDX8_IMM s[0:1], {at} {CONSTANT} align 32
             v0 = COPY s8; v[0:3] = IMAGE_LOAD_V4_V1 v0, s[12:19], 15 :: load global 16; OUT v0 v1 v2 v3"
        )
    };
    assert_count("gfx900", &code(32), "S_LOAD", 1);
    assert_count("gfx900", &code(4).replace("align 32", ""), "S_LOAD", 2);
}

#[test]
fn loads_rise_out_of_a_branch_only_if_their_memory_exists() {
    let code = |facts: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; s8 = S_LOAD_DWORD_IMM s[0:1], 0 {facts}; S_CMP_EQ_U32 s8, 0; S_CBRANCH_SCC1 bb.2
             bb.1: ->bb.2; s9 = S_LOAD_DWORD_IMM s[0:1], 4 {facts}; v0 = COPY s9; OUT v0; bb.2:"
        )
    };
    assert_count("gfx900", &code(&format!("{CONSTANT} dereferenceable")), "S_LOAD", 1);
    assert_count("gfx900", &code(CONSTANT), "S_LOAD", 2);
}

#[test]
fn a_repeated_constant_load_goes() {
    assert_count("gfx900", &scalars("s[0:1], 0", "S_BARRIER", CONSTANT), "S_LOAD", 1);
}

#[test]
fn lds_reads_pair_across_a_live_scc() {
    let carry = "s5 = V_READFIRSTLANE_B32 v1; s5 = S_ADD_U32 s5, 12; s4 = S_ADDC_U32 s4, 0; v1 = COPY s4";
    assert_count("gfx900", &lds([8, 200], carry), "DS_READ2_B32_gfx9 v0, 2, 50", 1);
    assert_count("gfx900", &lds([0, 2048], ""), "DS_READ2ST64_B32_gfx9 v0, 0, 8", 1);
    assert_count("gfx900", &lds([4096, 4104], ""), "DS_READ2_B32_gfx9", 1);
    assert_count("gfx900", &lds([4, 2048], ""), "DS_READ_B32", 2);
}

#[test]
fn lds_reads_need_one_base_one_mask_and_no_store_between() {
    for between in [
        "v0 = V_XOR_B32_e32 4, v0",
        "DS_WRITE_B32_gfx9 v7, v8 :: store lds 4",
        "S_BARRIER",
        "exec = S_AND_B64 exec, s[2:3]",
    ] {
        assert_count("gfx900", &lds([0, 8], between), "DS_READ_B32", 2);
    }
    assert_count("gfx900", &lds([0, 8], "").replace("v0, 8", "v0, 8, 1"), "DS_READ_B32", 2);
}

#[test]
fn lds_reads_on_gfx8_need_the_same_limit() {
    let code = |limit: &str| {
        format!(
            "m0 = S_MOV_B32 -1; {}",
            lds(
                [0, 36],
                &format!(
                    "m0 = S_MOV_B32 s3; v2 = V_INTERP_MOV_F32 2; v1 = V_XOR_B32_e32 v1, v2; m0 = S_MOV_B32 {limit}"
                )
            )
        )
    };
    assert_count("gfx803", &code("-1").replace("_gfx9", ""), "DS_READ2_B32", 1);
    assert_count("gfx803", &code("-1").replace("_gfx9", ""), "m0 =", 2);
    assert_count("gfx803", &code("64").replace("_gfx9", ""), "DS_READ2_B32", 0);
}

#[test]
fn lds_accesses_widen_as_far_as_they_are_aligned() {
    let code = |align: u32| {
        format!(
            "v0 = V_LSHLREV_B32_e32 4, v0; DS_WRITE_B64_gfx9 v0, v[2:3], 0 :: store lds 8 align {align}; DS_WRITE_B64_gfx9 v0, v[4:5], 8 :: store lds 8 align 8"
        )
    };
    assert_count("gfx900", &code(16), "DS_WRITE_B128", 1);
    assert_count("gfx900", &code(8), "DS_WRITE2_B64", 1);
}

#[test]
fn vector_accesses_merge_unless_their_policies_differ_or_a_store_has_a_gap() {
    let code = |second: &str| {
        format!(
            "GLOBAL_STORE_DWORD v[0:1], v2, 0 :: store global 4; GLOBAL_STORE_DWORD v[0:1], v3, {second} :: store global 4"
        )
    };
    assert_count("gfx900", &code("4"), "GLOBAL_STORE_DWORDX2", 1);
    assert_count("gfx900", &code("8"), "GLOBAL_STORE", 2);
    assert_count("gfx900", &code("4, 1"), "GLOBAL_STORE", 2);
    assert_count(
        "gfx900",
        &code("4").replace("; ", "; v3 = GLOBAL_LOAD_DWORD v[6:7] :: load global 4; "),
        "GLOBAL_STORE",
        2,
    );
}

#[test]
fn buffer_accesses_merge_by_value_only_where_aligned_and_not_swizzled() {
    let code = |fields: &str, facts: &str| {
        format!(
            "v1 = V_CNDMASK_B32_e64 0, 16, 0, 64, s[8:9]; BUFFER_STORE_DWORD_OFFEN v2, v1, s[0:3], 0, 0, {fields} :: store {facts}
             v4 = V_CNDMASK_B32_e64 0, 16, 0, 64, s[8:9]; BUFFER_STORE_DWORD_OFFEN v3, v4, s[0:3], 0, 4, {fields} :: store {}",
            facts.replace("align 8", "")
        )
    };
    assert_count("gfx900", &code("0, 0", "global 4 align 8"), "BUFFER_STORE", 1);
    assert_count("gfx900", &code("0, 0", "global 4"), "BUFFER_STORE", 2);
    assert_count("gfx900", &code("0, 1", "global 4 align 8"), "BUFFER_STORE", 2);
    assert_count("gfx900", &code("0, 0", "private 4 align 8"), "BUFFER_STORE", 2);
}

#[test]
fn constants_fold_into_offsets_that_fit() {
    let local = |addend: i32| format!("v1 = V_ADD_U32_e32 {addend}, v0; v2 = DS_READ_B32_gfx9 v1, 4 {READ}; OUT v2");
    assert_count("gfx900", &local(64), "V_ADD", 0);
    assert_count("gfx900", &local(-8), "V_ADD", 1);
    assert_count("gfx900", &local(65532), "V_ADD", 1);
    assert_count("gfx803", &local(64).replace("V_ADD_U32", "V_ADD_CO_U32").replace("_gfx9", ""), "V_ADD", 0);
    let scalar = format!(
        "s2 = S_ADD_U32 s0, 256; s3 = S_ADDC_U32 s1, 0; s4 = S_LOAD_DWORD_IMM s[2:3], 0 {CONSTANT}; v0 = COPY s4; OUT v0"
    );
    assert_count("gfx900", &scalar, "S_LOAD_DWORD_IMM s[0:1], 256", 1);
    assert_count("gfx900", &scalar.replace("; s3", "; S_CMP_EQ_U32 s7, 0; s3"), "S_ADDC", 1);
    let vector = "v2, vcc = V_ADD_CO_U32_e64 16, v0; v3, vcc = V_ADDC_U32_e64 0, v1, vcc; v4 = GLOBAL_LOAD_DWORD v[2:3] :: load global 4; OUT v4";
    assert_count("gfx900", vector, "V_ADD", 0);
    assert_count("gfx900", &vector.replace("GLOBAL", "FLAT"), "V_ADD", 2);
}

#[test]
fn no_merge_takes_a_register_that_is_not_there() {
    let crowd = "v2 = V_NOT_B32_e32 v1; v3 = V_BFREV_B32_e32 v1; GLOBAL_STORE_DWORD v[2:3], v1 :: store global 4";
    let mut function = parse("gfx900", &lds([0, 8], crowd));
    assert!(optimized_with(&function, &Options::default()).contains("DS_READ2"));
    function = parse("gfx900", &lds([0, 8], crowd).replace("v5", "v2").replace("OUT v1", "OUT v0 v1"));
    Arc::make_mut(&mut function.context).reserved.extend((4..256).map(Unit::vgpr));
    assert!(!optimized_with(&function, &Options::default()).contains("DS_READ2"));
}

#[test]
fn the_solver_finds_a_pairing_that_the_heuristic_misses() {
    // The neighbours 0 and 4 look best, but only 0 can pair with 16384.
    let reads: String = [0, 4, 16384, 1000]
        .iter()
        .zip(1..)
        .map(|(at, to)| format!("v{to} = DS_READ_B32_gfx9 v0, {at} {READ};"))
        .collect();
    let function = parse("gfx900", &format!("{reads} OUT v1 v2 v3 v4"));
    let count =
        |effort| optimized_with(&function, &Options { effort, ..Options::default() }).matches("DS_READ").count();
    assert_eq!((count(Effort::Full), count(Effort::Exact)), (3, 2));
}

#[test]
fn constants_of_two_branches_are_loaded_above_both() {
    let code = |facts: &str, base: &str| {
        let load =
            |offset: u32| format!("{base}; s2 = S_LOAD_DWORD_IMM s[0:1], {offset} {facts}; v0 = COPY s2; OUT v0");
        format!(
            "bb.0: ->bb.1 ->bb.2; S_CBRANCH_SCC1 bb.2; bb.1: ->bb.2; {}
             bb.2: ->bb.3 ->bb.4; S_CMP_EQ_U32 s8, s9; S_CBRANCH_SCC1 bb.4; bb.3: ->bb.4; {}; bb.4:",
            load(0),
            load(4)
        )
    };
    let exists = format!("{CONSTANT} dereferenceable");
    assert_count("gfx900", &code(&exists, ""), "S_LOAD", 1);
    assert_count("gfx900", &code(CONSTANT, ""), "S_LOAD", 2);
    assert_count("gfx900", &code(&exists, "s0 = S_ADD_I32 s0, s4"), "S_LOAD", 2);
}

#[test]
fn a_volatile_access_keeps_its_address() {
    let code = |facts: &str| format!("v1 = V_ADD_U32_e32 64, v0; DS_WRITE_B32_gfx9 v1, v2 :: store lds 4 {facts}");
    assert_count("gfx900", &code(""), "V_ADD", 0);
    assert_count("gfx900", &code("volatile"), "V_ADD", 1);
}

#[test]
fn a_constant_is_loaded_in_an_earlier_block_that_waits_anyway() {
    let exists = format!("{CONSTANT} dereferenceable");
    let code = |above: &str, load: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; {above}; OUT v1; S_CBRANCH_SCC1 bb.2; bb.1: ->bb.2; {load}; v0 = COPY s8; OUT v0; bb.2:"
        )
    };
    let rises = |code: String, sgprs: u16| {
        let mut function = parse("gfx900", &code);
        Arc::make_mut(&mut function.context).reserved.extend((sgprs..106).map(Unit::sgpr));
        let after = optimized_with(&function, &Options::default());
        after.find("LOAD_DWORD_IMM") < after.find("bb.1:")
    };
    let (waits, load) = (format!("v1 = DS_READ_B32_gfx9 v0 {READ}"), format!("s8 = S_LOAD_DWORD_IMM s[0:1] {exists}"));
    assert!(rises(code(&waits, &load), 100));
    assert!(!rises(code("", &load), 100));
    assert!(!rises(code(&waits, &load.replace(&exists, CONSTANT)), 100));
    assert!(!rises(code(&waits, &format!("s0 = S_ADD_I32 s0, s2; {load}")), 100));
    assert!(!rises(code(&waits, &format!("s8 = S_BUFFER_LOAD_DWORD_IMM s[0:3] {exists}")), 100));
    let crowded = code(&waits, &format!("v2 = COPY s2; v3 = COPY s3; OUT v2 v3; {load}")).replace("s8", "s2");
    assert!(rises(crowded.clone(), 100) && !rises(crowded, 4));
}
