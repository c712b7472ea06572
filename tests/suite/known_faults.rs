//! Mistakes that compilers have made. The checks must catch them, and the optimizer must not make them.

use crate::common::{assert_count, parse};
use std::sync::Arc;
use wavesat::interpret::compare;
use wavesat::machine::Unit;
use wavesat::optimizer::{Options, unproved_candidates};
use wavesat::validate::validate;

/// Both checks accept the code as it is, and refuse it with one change.
#[track_caller]
fn assert_caught(cpu: &str, code: &str, from: &str, to: &str) {
    assert!(code.contains(from));
    let (before, after) = (parse(cpu, code), parse(cpu, &code.replacen(from, to, 1)));
    assert!(validate(&before, &before).is_ok() && compare(&before, &before, 0..3).is_ok());
    assert!(validate(&before, &after).is_err(), "the validator accepts\n{after}");
    assert!(compare(&before, &after, 0..3).is_err(), "the interpreter accepts\n{after}");
}

#[track_caller]
fn refusal(cpu: &str, before: &str, after: &str) -> String {
    validate(&parse(cpu, before), &parse(cpu, after)).unwrap_err().cause
}

#[test]
fn image_and_typed_buffer_loads_stay_apart() {
    let images = "v[2:3] = IMAGE_LOAD_V2_V1 v0, s[0:7], 1, 0, 0, 0, 1 :: load global 4; v4 = IMAGE_LOAD_V1_V1 v0, s[0:7], 2 :: load global 4; OUT v2 v3 v4";
    assert_count("gfx900", images, "IMAGE_LOAD", 2);
    let typed = |to: u32, at: u32| {
        format!("v{to} = TBUFFER_LOAD_FORMAT_X_OFFSET s[0:3], 0, {at}, 116 :: load global 4 align 8")
    };
    assert_count("gfx900", &format!("{}; {}; OUT v1 v2", typed(1, 0), typed(2, 4)), "TBUFFER", 2);
}

#[test]
fn a_wide_scalar_load_survives_a_replay() {
    let load = |to: &str, size: &str, at: u32| {
        format!("{to} = S_LOAD_DWORD{size}_IMM s[0:1], {at} :: load constant 4 invariant align {};", 4 + at)
    };
    let rest = "v0 = COPY s2; v1 = COPY s3; OUT v0 v1";
    let apart = format!("{}{}{rest}", load("s3", "", 4), load("s2", "", 0));
    assert_count("gfx900", &apart, "S_LOAD_DWORDX2_IMM_ec", 1);
    assert!(refusal("gfx900", &apart, &format!("{}{rest}", load("s[2:3]", "X2", 0))).contains("XNACK"));
}

#[test]
fn a_buffer_access_is_not_widened_over_its_bounds_check() {
    let load = |to: &str, size: &str, at: u32| {
        format!("{to} = BUFFER_LOAD_DWORD{size}_OFFEN v0, s[0:3], 0, {at} :: load global 4;")
    };
    let apart = format!("{}{}OUT v2 v3", load("v2", "", 0), load("v3", "", 4));
    assert!(refusal("gfx900", &apart, &format!("{}OUT v2 v3", load("v[2:3]", "X2", 0))).contains("aligned"));
}

#[test]
fn an_extra_dword_may_not_leave_the_touched_pages() {
    let code = |load: &str| format!("{load} s[0:1], 0 :: load constant 4 invariant; v0 = COPY s4; OUT v0");
    assert!(refusal("gfx1030", &code("s4 = S_LOAD_DWORD_IMM"), &code("s[4:5] = S_LOAD_DWORDX2_IMM")).contains("touch"));
}

#[test]
fn no_tuple_is_killed_before_a_fused_compare_reads_it() {
    let code = "bb.0: ->bb.1 ->bb.2; s0 = V_CMP_LT_U32_e64 v1, v3; GLOBAL_STORE_DWORD v[0:1], v2 :: store global 4
        s2 = S_AND_SAVEEXEC_B32 s0; S_CBRANCH_EXECZ bb.2; bb.1: ->bb.2; OUT v4; bb.2:";
    let after = unproved_candidates(&parse("gfx1030", code), &Options::default()).remove(0).code;
    let store = after.instrs().find(|instr| instr.name() == "GLOBAL_STORE_DWORD").unwrap();
    assert!(
        after.to_string().contains("CMPX")
            && !store.operands[0].reg().unwrap().kill
            && store.operands[1].reg().unwrap().kill
    );
}

#[test]
fn a_merged_access_keeps_what_llvm_knows_of_both() {
    let before = parse(
        "gfx900",
        "v1 = DS_READ_B32_gfx9 v0, 0 :: load lds 4; v2 = DS_READ_B32_gfx9 v0, 8 :: load lds 4; OUT v1 v2",
    );
    let after = unproved_candidates(&before, &Options::default()).remove(0).code;
    assert_eq!(after.blocks[0].instrs[0].accesses[..], [0, 1].map(|at| before.blocks[0].instrs[at].accesses[0]));
}

#[test]
fn m0_does_not_survive_a_call() {
    let code = "m0 = S_MOV_B32 -1; s[30:31] = SI_CALL s[38:39], @f, <clobbers>; m0 = S_MOV_B32 -1; DS_WRITE_B32 v40, v41 :: store lds 4";
    assert_caught("gfx803", code, "m0 = S_MOV_B32 -1; DS", "DS");
}

const BRANCH: &str =
    "bb.0: ->bb.1 ->bb.2; v1 = V_NOT_B32_e32 v0; s[2:3] = S_AND_SAVEEXEC_B64 s[0:1]; S_CBRANCH_EXECZ bb.2
    bb.1: ->bb.2; OUT v0; bb.2:; exec = S_OR_B64 exec, s[2:3]; s4 = S_MOV_B32 5; v2 = COPY v1; OUT v2";

#[test]
fn vector_code_stays_between_the_restore_and_the_narrowing() {
    let (restore, narrow) = ("exec = S_OR_B64 exec, s[2:3]; s4 = S_MOV_B32 5;", "s[2:3] = S_AND_SAVEEXEC_B64 s[0:1];");
    assert_caught("gfx900", BRANCH, &format!("{restore} v2 = COPY v1;"), &format!("v2 = COPY v1; {restore}"));
    let (spill, reload) = (
        "SI_SPILL_V32_SAVE v1, stack.0, s32, 0 :: store private 4;",
        "v2 = SI_SPILL_V32_RESTORE stack.0, s32, 0 :: load private 4",
    );
    let spilled = BRANCH.replace(narrow, &format!("{spill} {narrow}")).replace("v2 = COPY v1", reload);
    assert_caught("gfx900", &spilled, &format!("{spill} {narrow}"), &format!("{narrow} {spill}"));
}

#[test]
fn the_two_orders_of_and_not_differ() {
    assert_caught("gfx900", &BRANCH.replace("S_AND_", "S_ANDN1_"), "ANDN1", "ANDN2");
}

#[test]
fn cmpx_does_not_set_scc() {
    let narrow = "s0 = V_CMP_EQ_U32_e64 0, v0; s2 = S_AND_SAVEEXEC_B32 s0";
    assert_caught(
        "gfx1030",
        &format!("S_CMP_EQ_U32 0, 1; {narrow}; s1 = S_CSELECT_B32 1, 0; v1 = COPY s1; OUT v1"),
        narrow,
        "V_CMPX_EQ_U32_nosdst_e64 0, v0",
    );
}

#[test]
fn a_whole_wave_register_holds_no_ordinary_value() {
    let code = "v1 = V_NOT_B32_e32 v0; OUT v1";
    let mut before = parse("gfx900", code);
    Arc::make_mut(&mut before.context).reserved.insert(Unit::vgpr(2));
    assert!(validate(&before, &parse("gfx900", &code.replace("v1", "v2"))).unwrap_err().cause.contains("leave alone"));
}

#[test]
fn inline_assembly_keeps_its_registers_and_nothing_passes_it() {
    let code =
        "v9 = V_NOT_B32_e32 v0; INLINEASM &load, 1, implicit v9, implicit-def v17; v1 = V_NOT_B32_e32 v17; OUT v1";
    assert_count("gfx900", code, "v9 = V_NOT_B32_e64 v0\n  INLINEASM", 1);
    assert_count("gfx900", code, "V_NOT_B32_e64 v17", 1);
}

#[test]
fn an_sgpr_that_still_holds_its_value_is_not_restored() {
    let code = "v7 = IMPLICIT_DEF; v7 = SI_SPILL_S32_TO_VGPR s4, 3, v7; OUT v0; s4 = SI_RESTORE_S32_FROM_VGPR v7, 3; v1 = COPY s4; OUT v1";
    assert_count("gfx900", code, "_VGPR", 0);
    assert_caught("gfx900", code, "v7, 3; v1", "v7, 2; v1");
}

#[test]
fn a_loop_does_not_hide_a_late_difference() {
    let code = "bb.0: ->bb.1; v1 = V_MOV_B32_e32 0; v2 = V_MOV_B32_e32 0
        bb.1: ->bb.1 ->bb.2; OUT v2; v2 = COPY v1; v1 = V_ADD_U32_e32 1, v1; s0 = S_LSHR_B32 s0, 4; S_CBRANCH_SCC1 bb.1; bb.2:";
    assert_caught("gfx900", code, "v2 = COPY v1;", "");
}

#[test]
fn missing_live_in_lists_do_not_blind_the_validator() {
    let without_lists = |code: &str| {
        let mut function = parse("gfx900", code);
        function.blocks.iter_mut().for_each(|block| block.live_in = Default::default());
        Arc::make_mut(&mut function.context).tracks_liveness = false;
        wavesat::machine::normalize(&function)
    };
    let before = without_lists(BRANCH);
    assert!(validate(&before, &before).is_ok());
    assert!(validate(&before, &without_lists(&BRANCH.replace("V_NOT", "V_BFREV"))).is_err());
}
