//! The rules of `rewrites/exec.toml` and `rewrites/m0.toml`.

use crate::common::assert_count;

const NARROW: &str = "s[2:3] = S_AND_SAVEEXEC_B64 s[0:1]";
const RESTORE: &str = "exec = S_OR_B64 exec, s[2:3]";

/// `narrow` ends the first block, and `restore` starts the block after the branch.
fn branch(narrow: &str, body: &str, restore: &str) -> String {
    format!("bb.0: ->bb.1 ->bb.2; {narrow}; S_CBRANCH_EXECZ bb.2; bb.1: ->bb.2; {body}; bb.2:; {restore}")
}

#[test]
fn a_save_fuses_although_it_is_spilled_or_read() {
    let apart = |reader: &str| {
        format!("s[2:3] = COPY exec; {reader}; s[4:5] = S_AND_B64 s[2:3], s[0:1]; exec = S_MOV_B64 s[4:5]")
    };
    let spill = "v7 = IMPLICIT_DEF; v7 = SI_SPILL_S32_TO_VGPR s2, 0, v7";
    let after = format!("{RESTORE}; v1 = COPY s6; OUT v1");
    assert_count(
        "gfx900",
        &branch(&apart(spill), "OUT v0", &format!("s2 = SI_RESTORE_S32_FROM_VGPR v7, 0; {after}")),
        "S_AND_SAVEEXEC_B64",
        1,
    );
    assert_count("gfx900", &branch(&apart("s6 = S_BREV_B32 s2"), "OUT v0", &after), "S_AND_SAVEEXEC_B64", 1);
    // A vector reader must run before exec narrows, and a live SCC rules out what LLVM would do next.
    assert_count("gfx900", &branch(&apart("v0 = V_MBCNT_LO_U32_B32_e64 s2, 0"), "OUT v0", &after), "SAVEEXEC", 0);
    assert_count("gfx900", &branch(NARROW, "s6 = S_CSELECT_B32 1, 2; OUT v0", &after), "SAVEEXEC", 0);
}

#[test]
fn the_operands_of_and_not_keep_their_order() {
    let code = branch(
        "s[2:3] = COPY exec; s[4:5] = S_ANDN2_B64 s[2:3], s[0:1]; exec = S_MOV_B64 s[4:5]",
        "OUT v0",
        &format!("{RESTORE}; OUT v1"),
    );
    assert_count("gfx900", &code, "S_ANDN1_SAVEEXEC_B64", 1);
    assert_count("gfx803", &code, "SAVEEXEC", 0);
}

#[test]
fn a_compare_fuses_at_any_distance_if_only_exec_takes_it() {
    let filler = "v3 = V_MUL_F32_e32 v3, v4;".repeat(20);
    let code = |between: &str, body: &str| {
        branch(&format!("s0 = V_CMP_LT_U32_e64 v0, v1; {between}; s2 = S_AND_SAVEEXEC_B32 s0"), body, "")
    };
    assert_count("gfx1030", &code(&filler, "OUT v3"), "V_CMPX_LT_U32_nosdst", 1);
    assert_count("gfx1030", &code("v3 = V_CNDMASK_B32_e64 0, 1, 0, 2, s0", "OUT v3"), "CMPX", 0);
    assert_count("gfx1030", &code("v0 = V_FMAC_F32_e32 v3, v4, v0", "OUT v0"), "CMPX", 0);
    assert_count("gfx1030", &code("", "s6 = S_CSELECT_B32 1, 2; v3 = COPY s6; OUT v3"), "CMPX", 0);
}

#[test]
fn a_restore_goes_if_nothing_runs_under_it() {
    assert_count("gfx900", &branch(NARROW, "OUT v0", RESTORE), "exec = ", 1);
    assert_count("gfx900", &branch(NARROW, "OUT v0", &format!("{RESTORE}; S_BARRIER")), "bb.2:\n  exec = ", 1);
    let nested = format!(
        "bb.0: ->bb.1 ->bb.4; {NARROW}; S_CBRANCH_EXECZ bb.4; bb.1: ->bb.2 ->bb.3; s[4:5] = S_AND_SAVEEXEC_B64 s[6:7]; S_CBRANCH_EXECZ bb.3
         bb.2: ->bb.3; OUT v0; bb.3: ->bb.4; exec = S_OR_B64 exec, s[4:5]; bb.4:; {RESTORE}; OUT v1"
    );
    assert_count("gfx900", &nested, "SAVEEXEC", 1);
    assert_count("gfx900", &nested.replace("; bb.4:;", "; OUT v2; bb.4:;"), "SAVEEXEC", 2);
}

#[test]
fn else_needs_no_xor() {
    let code = |then: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; {NARROW}; s[2:3] = S_XOR_B64 exec, s[2:3]; S_CBRANCH_EXECZ bb.2; bb.1: ->bb.2; OUT v0; {then}
             bb.2: ->bb.3 ->bb.4; s[2:3] = S_ANDN2_SAVEEXEC_B64 s[2:3]; S_CBRANCH_EXECZ bb.4; bb.3: ->bb.4; OUT v1; bb.4:; {RESTORE}; OUT v2"
        )
    };
    assert_count("gfx900", &code(""), " = S_", 3);
    // Threads that end in the first branch must not come back.
    assert_count("gfx900", &code("exec = S_ANDN2_B64 exec, s[8:9]"), "exec = S_OR_B64", 1);
}

#[test]
fn a_mask_inside_exec_needs_no_and() {
    let code = |mask: &str| format!("{mask}; s[2:3] = S_AND_B64 exec, s[0:1]; v2 = COPY s2; OUT v2");
    assert_count("gfx900", &code("s[0:1] = V_CMP_LT_U32_e64 v0, v1"), "S_AND", 0);
    assert_count("gfx900", &code(""), "S_AND", 1);
}

#[test]
fn a_uniform_branch_takes_scc_if_some_thread_runs() {
    let code = |before: &str, mask: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; {before}; S_CMP_LT_U32 s4, s5; {mask}; vcc = S_ANDN2_B64 exec, s[0:1]; S_CBRANCH_VCCNZ bb.2; bb.1: ->bb.2; OUT v0; bb.2:"
        )
    };
    let spread = "s[0:1] = S_CSELECT_B64 -1, 0";
    assert_count("gfx900", &code("", spread), "S_CBRANCH_SCC0", 1);
    assert_count("gfx900", &code("", spread), "S_CSELECT", 0);
    assert_count("gfx900", &code("", ""), "S_CBRANCH_VCCNZ", 1);
    assert_count("gfx900", &code("exec = S_AND_B64 exec, s[8:9]", spread), "S_CBRANCH_VCCNZ", 1);
    assert_count(
        "gfx900",
        &code("", spread).replace("OUT v0", "s6 = S_CSELECT_B32 1, 2; v0 = COPY s6; OUT v0"),
        "S_CBRANCH_VCCNZ",
        1,
    );
}

#[test]
fn a_write_without_a_skip_branch_keeps_its_other_lanes() {
    assert_count(
        "gfx900",
        &format!("v1 = V_MOV_B32_e32 7; {NARROW}; v1 = V_MOV_B32_e32 9; {RESTORE}; OUT v1"),
        "V_MOV_B32_e32 7",
        1,
    );
}

const USE: &str = "v0 = V_INTERP_MOV_F32 2; OUT v0";

#[test]
fn an_m0_write_goes_if_every_path_brings_its_value() {
    let code = |middle: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; m0 = S_MOV_B32 s36; {USE}; S_CBRANCH_SCC1 bb.2; bb.1: ->bb.2; {middle}; bb.2:; m0 = S_MOV_B32 s36; v1 = V_INTERP_MOV_F32 1; OUT v1"
        )
    };
    assert_count("gfx900", &code("OUT v3"), "m0 =", 1);
    assert_count("gfx900", &code(&format!("m0 = S_MOV_B32 s5; {USE}")), "m0 =", 3);
    assert_count("gfx803", &code("s[30:31] = SI_CALL s[38:39], @f, <clobbers>"), "m0 =", 2);
}

#[test]
fn a_flat_access_on_gfx8_reads_m0() {
    let code = "m0 = S_MOV_B32 -1; FLAT_STORE_DWORD v[0:1], v2 :: store flat 4";
    assert_count("gfx803", code, "m0 =", 1);
    assert_count("gfx900", code, "m0 =", 0);
}

#[test]
fn users_of_one_m0_value_are_grouped() {
    let code = |third: &str, source: &str| {
        format!(
            "m0 = S_MOV_B32 s4; v1 = V_INTERP_P1_F32 v0; m0 = S_MOV_B32 s5; v2 = V_INTERP_P1_F32 v0, 1
             m0 = S_MOV_B32 {third}; v3 = V_INTERP_P1_F32 {source}, 2; OUT v1 v2 v3"
        )
    };
    assert_count("gfx900", &code("s4", "v0"), "m0 =", 2);
    assert_count("gfx900", &code("s6", "v0"), "m0 =", 3);
    assert_count("gfx900", &code("s4", "v2"), "m0 =", 3);
}

#[test]
fn an_invariant_m0_write_leaves_its_loop() {
    let code = |first: &str, value: &str| {
        format!(
            "bb.0: ->bb.1; bb.1: ->bb.1 ->bb.2; {first}; m0 = S_MOV_B32 {value}; {USE}; s5 = S_LSHR_B32 s5, 8; S_CBRANCH_SCC1 bb.1; bb.2:"
        )
    };
    let hoisted = "m0 = S_MOV_B32 s4\nbb.1";
    assert_count("gfx900", &code("", "s4"), hoisted, 1);
    assert_count("gfx900", &code("", "s5"), "bb.0: ->bb.1\nbb.1", 1);
    assert_count("gfx900", &code("v1 = V_INTERP_MOV_F32 1; OUT v1", "s4"), hoisted, 0);
}

#[test]
fn a_flag_that_records_a_uniform_branch_becomes_its_condition() {
    let code = |set: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; S_CMP_LT_U32 s4, s5; s[0:1] = S_MOV_B64 -1; S_CBRANCH_SCC1 bb.2; bb.1: ->bb.2; OUT v0; s[0:1] = {set}
             bb.2: ->bb.3 ->bb.4; vcc = S_ANDN2_B64 exec, s[0:1]; S_CBRANCH_VCCNZ bb.4; bb.3: ->bb.4; OUT v1; bb.4:"
        )
    };
    assert_count("gfx900", &code("S_MOV_B64 0"), "S_CBRANCH_VCC", 0);
    assert_count("gfx900", &code("S_MOV_B64 1"), "S_CBRANCH_VCC", 1);
}

#[test]
fn whole_quads_need_no_second_switch() {
    let code = |before: &str, inside: &str| {
        format!(
            "s[2:3] = COPY exec; {before}; s[4:5] = ENTER_STRICT_WQM -1; {inside}; exec = EXIT_STRICT_WQM s[4:5]
             exec = S_AND_B64 exec, s[2:3]; v0 = COPY s6; OUT v0"
        )
    };
    let widen = "exec = S_WQM_B64 exec";
    assert_count("gfx1100-wave64", &code(widen, ""), "STRICT", 0);
    assert_count("gfx1100-wave64", &code("", ""), "STRICT", 2);
    assert_count("gfx1100-wave64", &code(&format!("{widen}; exec = S_AND_B64 exec, s[8:9]"), ""), "STRICT", 2);
    assert_count("gfx1100-wave64", &code(widen, "s6 = S_CSELECT_B32 1, 2"), "STRICT", 2);
}
