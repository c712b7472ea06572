//! The rules of `rewrites/values.toml`, `spill.toml` and `schedule.toml`.

use crate::common::{assert_count, optimized_with, parse};
use std::sync::Arc;
use wavesat::machine::{Function, Slot, SlotId, Unit};
use wavesat::optimizer::{Options, unproved_candidates};

const SPILL: &str = "SI_SPILL_V32_SAVE v1, stack.0, s32, 0 :: store private 4";
const RELOAD: &str = "v1 = SI_SPILL_V32_RESTORE stack.0, s32, 0 :: load private 4";

fn within(vgprs: u16, mut function: Function) -> String {
    Arc::make_mut(&mut function.context).reserved.extend((vgprs..256).map(Unit::vgpr));
    optimized_with(&function, &Options::default())
}

#[test]
fn a_value_is_reused_only_where_every_thread_has_it() {
    let (first, again) = ("v2 = V_MUL_F32_e32 v0, v1; OUT v2", "v3 = V_MUL_F32_e32 v1, v0; OUT v3");
    assert_count("gfx900", &format!("{first}; {again}"), "V_MUL", 1);
    assert_count("gfx900", &format!("{first}; S_SETREG_IMM32_B32_mode 3, 2177; {again}"), "V_MUL", 2);
    assert_count(
        "gfx900",
        &format!("bb.0: ->bb.1 ->bb.2; S_CBRANCH_SCC1 bb.2; bb.1: ->bb.2; {first}; bb.2:; {again}"),
        "V_MUL",
        2,
    );
    assert_count("gfx900", &format!("{first}; exec = S_WQM_B64 exec; {again}"), "V_MUL", 2);
}

#[test]
fn a_scalar_is_not_read_after_the_loop_in_place_of_each_threads_copy() {
    let code = "bb.0: ->bb.1; s[2:3] = S_MOV_B64 0
        bb.1: ->bb.1 ->bb.2; s4 = S_ADD_I32 s4, 1; v1 = COPY s4; vcc = V_CMP_LT_U32_e64 v1, v0; s[2:3] = S_OR_B64 vcc, s[2:3]
        exec = S_ANDN2_B64 exec, s[2:3]; S_CBRANCH_EXECNZ bb.1; bb.2:; exec = S_OR_B64 exec, s[2:3]; v2 = V_NOT_B32_e32 v1; OUT v2";
    assert_count("gfx900", code, "COPY s4", 1);
}

#[test]
fn operands_take_what_their_generation_allows() {
    let scalars = "v1 = COPY s0; v2 = V_MUL_F32_e32 s1, v1; OUT v2";
    assert_count("gfx1030", scalars, "COPY", 0);
    assert_count("gfx900", scalars, "COPY", 1);
    let literal = "v1 = V_MOV_B32_e32 1000; v2 = V_BFI_B32_e64 v0, v1, v3; OUT v2";
    assert_count("gfx1030", literal, "V_MOV", 0);
    assert_count("gfx900", literal, "V_MOV", 1);
    assert_count("gfx900", "v1 = V_MOV_B32_e32 1000; v2 = V_SUB_F32_e32 v0, v1; OUT v2", "V_SUBREV_F32_e32 1000", 1);
}

#[test]
fn constants_enter_a_multiply_add() {
    let addend = "v2 = V_MOV_B32_e32 1078530011; v2 = V_MAC_F32_e32 v0, v1, v2; OUT v2";
    assert_count("gfx900", addend, "V_MADAK_F32", 1);
    assert_count("gfx1030", &addend.replace("MAC", "FMAC"), "V_FMA_F32", 1);
    assert_count(
        "gfx900",
        "v2 = V_MOV_B32_e32 1078530011; v2 = V_MAD_F32_e64 0, v0, 0, v2, 0, v1; OUT v2",
        "V_MADMK_F32",
        1,
    );
    assert_count("gfx900", "v2 = V_MAD_F32_e64 0, v0, 0, v2, 0, v1; OUT v2", "V_MAD_F32", 1);
}

#[test]
fn an_array_index_is_one_multiply_add() {
    let code = |high: &str, shift: &str| {
        format!(
            "v1 = {high}; {shift}; v2 = COPY s1; v0, vcc = V_ADD_CO_U32_e64 s0, v0; v1, vcc = V_ADDC_U32_e64 v2, v1, vcc
             v0 = GLOBAL_LOAD_DWORD v[0:1] :: load global 4; OUT v0"
        )
    };
    let shift = |by: u32| format!("v[0:1] = V_LSHLREV_B64_e64 {by}, v[0:1]");
    for (high, product) in [("V_MOV_B32_e32 0", "V_MAD_U64_U32"), ("V_ASHRREV_I32_e32 31, v0", "V_MAD_I64_I32")] {
        assert_count("gfx900", &code(high, &shift(2)), &format!("{product}_e64"), 1);
        assert_count("gfx1100-wave64", &code(high, &shift(2)), &format!("{product}_gfx11"), 1);
        assert_count(
            "gfx1201-wave64",
            &code(high, &shift(2).replace("B64", "B64_pseudo")),
            &format!("{product}_e64"),
            1,
        );
        assert_count("gfx900", &code(high, &shift(31)), "V_MAD", 0);
    }
    assert_count("gfx900", &code("V_ASHRREV_I32_e32 31, v0", ""), "V_MAD_I64_I32", 1);
    assert_count("gfx1030-wave64", &code("V_ASHRREV_I32_e32 31, v0", ""), "V_MAD", 0);
    assert_count("gfx900", &code("V_ASHRREV_I32_e32 30, v0", &shift(2)), "V_MAD", 0);
}

#[test]
fn copies_go_unless_both_values_are_needed_or_a_tuple_is_misaligned() {
    let code =
        |last: &str| format!("v3 = V_NOT_B32_e32 v0; v4 = COPY v3; v4 = V_MAC_F32_e32 v1, v2, v4; OUT v4 {last}");
    let mut options = Options::default();
    options.rules.disable("mac-is-mad").unwrap();
    let copies = |cpu, code: &str| optimized_with(&parse(cpu, code), &options).matches("COPY").count();
    assert_eq!((copies("gfx900", &code("v1")), copies("gfx900", &code("v3"))), (0, 1));
    let shifted = "v[4:7] = GLOBAL_LOAD_DWORDX4 v[0:1] :: load global 16; v[2:3] = COPY v[5:6]; GLOBAL_STORE_DWORDX2 v[0:1], v[2:3] :: store global 8";
    assert_eq!((copies("gfx900", shifted), copies("gfx90a", shifted).min(1)), (0, 1));
}

#[test]
fn two_moves_into_a_pair_become_one() {
    let code = |moves: &str| format!("{moves}; GLOBAL_STORE_DWORD_SADDR v0, v1, s[2:3] :: store global 4");
    assert_count("gfx900", &code("s2 = S_MOV_B32 4096; s3 = S_MOV_B32 0"), "S_MOV_B64 4096", 1);
    assert_count("gfx900", &code("s2 = S_MOV_B32 s5; s3 = S_MOV_B32 s6"), "S_MOV_B32", 2);
    assert_count("gfx900", &code("s2 = S_MOV_B32 4096; s3 = S_MOV_B32 1"), "S_MOV_B32", 2);
}

#[test]
fn a_needless_spill_goes_with_its_slot() {
    let code = format!("{SPILL}; v1 = V_NOT_B32_e32 v0; OUT v1; {RELOAD}; OUT v1");
    assert_count("gfx900", &code, "stack", 0);
    // Its address is taken, so something else may read it.
    assert_count("gfx900", &format!("{code}; v2 = V_MOV_B32_e32 stack.0; OUT v2"), "SI_SPILL", 2);
}

#[test]
fn a_value_stays_out_of_registers_that_a_call_destroys() {
    let code = format!("v1 = V_NOT_B32_e32 v0; {SPILL}; s[30:31] = SI_CALL s[38:39], @f, <clobbers>; {RELOAD}; OUT v1");
    assert_count("gfx900", &format!("{code} v47"), "SI_SPILL", 0);
    // The first register that survives would cost waves, or is reserved.
    assert_count("gfx900", &code, "SI_SPILL", 2);
    assert_eq!(within(40, parse("gfx900", &code)).matches("SI_SPILL").count(), 2);
}

#[test]
fn a_constant_is_made_again_where_another_value_would_be_spilled() {
    let code = |value: &str| {
        format!(
            "v1 = {value}; OUT v1; {SPILL}; v[0:3] = GLOBAL_LOAD_DWORDX4 v[2:3] :: load global 16 volatile; OUT v0 v1 v2 v3; {RELOAD}; OUT v1"
        )
    };
    assert_eq!(within(4, parse("gfx900", &code("V_MOV_B32_e32 1000"))).matches("SI_SPILL").count(), 0);
    assert_eq!(within(4, parse("gfx900", &code("V_NOT_B32_e32 v0"))).matches("SI_SPILL").count(), 2);
}

#[test]
fn a_better_order_needs_no_spill() {
    let code = format!(
        "v1 = V_NOT_B32_e32 v0; {SPILL}; v1 = V_BFREV_B32_e32 v0; v2 = V_FFBH_U32_e32 v0; OUT v0 v1 v2; {RELOAD}; v1 = V_MUL_F32_e32 v1, v0; OUT v1"
    );
    assert_eq!(within(3, parse("gfx900", &code)).matches("SI_SPILL").count(), 0);
}

#[test]
fn loads_start_early_but_pass_no_store_that_may_alias() {
    let code = |between: &str| {
        format!(
            "v4 = GLOBAL_LOAD_DWORD v[0:1] :: load global 4; v4 = V_NOT_B32_e32 v4; {between}; v5 = GLOBAL_LOAD_DWORD v[2:3] :: load global 4; OUT v4 v5"
        )
    };
    let is_early = |code: &str| {
        let after = optimized_with(&parse("gfx900", code), &Options::default());
        after.rfind("GLOBAL_LOAD") < after.find("V_NOT")
    };
    assert!(is_early(&code("DS_WRITE_B32_gfx9 v6, v4 :: store lds 4")));
    assert!(!is_early(&code("GLOBAL_STORE_DWORD v[6:7], v4 :: store global 4")));
}

#[test]
fn no_load_sinks_below_the_last_use_of_its_memory() {
    let code = "v0 = V_RCP_F32_e32 v0; v0 = V_RCP_F32_e32 v0
        v2 = SCRATCH_LOAD_DWORD v0, 400 :: load private 4; v3 = SCRATCH_LOAD_DWORD v1, 800 :: load private 4 lastuse
        v3 = V_RCP_F32_e32 v3; v3 = V_SQRT_F32_e32 v3; OUT v2 v3";
    let keeps_order = |code: &str| {
        let after = optimized_with(&parse("gfx1100", code), &Options::default());
        after.find("400") < after.find("800")
    };
    assert!(keeps_order(code) && !keeps_order(&code.replace("lastuse", "")));
}

#[test]
fn a_slot_that_no_instruction_names_goes_only_from_a_kernel() {
    let slots_left = |calling_convention| {
        let mut function = parse("gfx900", "OUT v0");
        function.slots.push(Slot { id: SlotId(0), bytes: 4, spill: true });
        Arc::make_mut(&mut function.context).calling_convention = calling_convention;
        unproved_candidates(&function, &Options::default())[0].code.slots.len()
    };
    assert_eq!((slots_left(91), slots_left(0)), (0, 1));
}

#[test]
fn two_operations_become_one_where_the_generation_has_it() {
    let code = |first: &str, second: &str| format!("v3 = V_{first}_e32 v0, v1; v3 = V_{second}_e32 v2, v3; OUT v3");
    for (first, second, both, lacking) in [
        ("XOR_B32", "XOR_B32", "V_XOR3", "gfx900"),
        ("OR_B32", "OR_B32", "V_OR3", "gfx803"),
        ("AND_B32", "OR_B32", "V_AND_OR", "gfx803"),
        ("LSHLREV_B32", "OR_B32", "V_LSHL_OR", "gfx803"),
        ("ADD_U32", "ADD_U32", "V_ADD3", "gfx803"),
    ] {
        assert_count("gfx1030", &code(first, second), both, 1);
        assert_count(lacking, &code(first, second), both, 0);
    }
}

#[test]
fn an_index_is_not_widened_for_a_shifting_add() {
    let code =
        |high: &str, shift: u32| format!("v1 = {high}; v[0:1] = V_LSHL_ADD_U64_e64 v[0:1], {shift}, s[0:1]; OUT v0 v1");
    for (high, product) in [("V_MOV_B32_e32 0", "V_MAD_U64_U32"), ("V_ASHRREV_I32_e32 31, v0", "V_MAD_I64_I32")] {
        assert_count("gfx942", &code(high, 2), product, 1);
        assert_count("gfx942", &code(high, 5), product, 0);
    }
}

#[test]
fn a_choice_between_equal_values_goes() {
    let code = |other: &str| format!("v2 = {other}; v3 = V_CNDMASK_B32_e64 0, v0, 0, v2, s[0:1]; OUT v3");
    assert_count("gfx900", &code("COPY v0"), "V_CNDMASK", 0);
    assert_count("gfx900", &code("COPY v1"), "V_CNDMASK", 1);
}

#[test]
fn two_vector_moves_into_an_aligned_pair_become_a_packed_one() {
    let code = |low: &str, high: &str| {
        format!(
            "OUT v0 v1 v2 v3; v4 = {low}; v5 = {high}; GLOBAL_STORE_DWORDX2 v[6:7], v[4:5] :: store global 8; OUT v0 v1 v2 v3"
        )
    };
    assert_count("gfx90a", &code("COPY v3", "COPY v0"), "V_PK_MOV_B32 12, v[2:3], 8, v[0:1]", 1);
    assert_count("gfx90a", &code("V_MOV_B32_e32 7", "COPY v1"), "V_PK_MOV_B32 8, 7, 12, v[0:1]", 1);
    assert_count("gfx900", &code("COPY v3", "COPY v0"), "V_PK_MOV", 0);
    assert_count("gfx90a", &code("V_MOV_B32_e32 1000", "COPY v1"), "V_PK_MOV", 0);
    assert_count("gfx90a", &format!("{}; S_CMP_EQ_U64 s[0:1], s[2:3]", code("COPY s0", "COPY s3")), "V_PK_MOV", 0);
}

const CALL: &str = "s[30:31] = SI_CALL s[38:39], @f, <clobbers>";

#[test]
fn a_constant_of_several_blocks_is_made_once_above_them() {
    let code = |above: &str, first: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.2; {above}; S_CBRANCH_SCC1 bb.2; bb.1: ->bb.2; v1 = V_MOV_B32_e32 1000; OUT v1; {first}
             bb.2:; v2 = V_MOV_B32_e32 1000; OUT v2"
        )
    };
    let vector = "v3 = V_NOT_B32_e32 v0; OUT v3";
    assert_count("gfx900", &code(vector, ""), "1000", 1);
    // Without vector code above, exec is not known to cover the threads.
    assert_count("gfx900", &code("", ""), "1000", 2);
    assert_count("gfx900", &code(vector, CALL), "1000", 2);
    let crowded = code(vector, "v[0:3] = GLOBAL_LOAD_DWORDX4_SADDR s[0:1], v0 :: load global 16; OUT v0 v1 v2 v3");
    assert_eq!(within(4, parse("gfx900", &crowded)).matches("1000").count(), 2);
}

#[test]
fn a_move_goes_if_its_register_still_has_the_value() {
    let code = |first: &str, between: &str| {
        format!(
            "bb.0: ->bb.1 ->bb.3; {first}; S_CBRANCH_SCC1 bb.3; bb.1: ->bb.2 ->bb.3; {between}; v1 = V_MOV_B32_e32 1000
             S_CMP_EQ_U32 s36, s37; S_CBRANCH_SCC1 bb.3; bb.2: ->bb.3; v1 = V_NOT_B32_e32 v40; bb.3:; OUT v1"
        )
    };
    let mut options = Options::default();
    options.rules.disable("share-constant").unwrap();
    let moves = |code: String| optimized_with(&parse("gfx900", &code), &options).matches("1000").count();
    let first = "v1 = V_MOV_B32_e32 1000";
    assert_eq!(moves(code(first, "")), 1);
    assert_eq!(moves(code(first, CALL)), 2);
    assert_eq!(moves(code(first, "exec = S_WQM_B64 exec")), 2);
    assert_eq!(moves(code("v1 = V_MOV_B32_e32 5", "")), 1);
}

#[test]
fn code_after_a_loop_rises_into_it_to_save_a_spill() {
    let code = |latch: &str, exit: &str| {
        format!(
            "bb.0: ->bb.1; s[2:3] = S_MOV_B64 0
             bb.1: ->bb.2; v[0:3] = GLOBAL_LOAD_DWORDX4_SADDR s[0:1], v4 :: load global 16 volatile; v1 = V_NOT_B32_e32 v1; {SPILL}
             bb.2: ->bb.3 ->bb.4; S_CMP_EQ_U32 s4, s5; S_CBRANCH_SCC1 bb.4
             bb.3: ->bb.4; v1 = V_NOT_B32_e32 v4; v5 = V_BFREV_B32_e32 v4; OUT v1 v5
             bb.4: ->bb.1 ->bb.5; {latch}
             bb.5:; {exit}; {RELOAD}; v0 = V_MUL_F32_e32 v0, v1; v2 = V_MUL_F32_e32 v2, v3; v0 = V_ADD_F32_e32 v0, v2; OUT v0"
        )
    };
    let rises = |code: String| {
        let after = within(6, parse("gfx900", &code));
        after.find("V_MUL") < after.find("bb.5:")
    };
    let uniform = "s4 = S_LSHR_B32 s4, 9; S_CBRANCH_SCC1 bb.1";
    let divergent = "s[2:3] = S_OR_B64 s[6:7], s[2:3]; exec = S_ANDN2_B64 exec, s[2:3]; S_CBRANCH_EXECNZ bb.1";
    assert!(rises(code(uniform, "")));
    assert!(!rises(code(divergent, "exec = S_OR_B64 exec, s[2:3]")));
    let loads = "v0 = GLOBAL_LOAD_UBYTE v[2:3] :: load global 1; v2 = GLOBAL_LOAD_UBYTE v[2:3], 9 :: load global 1";
    assert!(!rises(code(uniform, loads)));
}

#[test]
fn a_value_leaves_its_agpr_unless_an_instruction_needs_it_there() {
    let code = |reader: &str| format!("v1 = V_NOT_B32_e32 v0; a0 = COPY v1; OUT v0; {reader}");
    assert_count("gfx90a", &code("v2 = COPY a0; OUT v2"), "COPY", 0);
    assert_count("gfx90a", &code("DS_WRITE2_B32_gfx9 v0, a0, a1, 0, 9 :: store lds 4"), "a0", 2);
}

#[test]
fn a_carry_that_goes_to_the_null_register_is_not_read_back() {
    let code = "v1 = V_MOV_B32_e32 0; v[0:1] = V_LSHLREV_B64_e64 2, v[0:1]; v0, vcc_lo = V_ADD_CO_U32_e64 s0, v0
        v1, sgpr_null = V_ADDC_U32_e64 s1, v1, vcc_lo; v0 = GLOBAL_LOAD_DWORD v[0:1] :: load global 4; OUT v0";
    assert_count("gfx1100", code, "sgpr_null = V_MAD_U64_U32", 1);
    let twice = "v2, sgpr_null = V_ADD_CO_U32_e64 v0, v1; v3, s4 = V_ADD_CO_U32_e64 v0, v1
        v3 = V_CNDMASK_B32_e64 0, v3, 0, v0, s4; OUT v2 v3";
    assert_count("gfx1100", twice, "0, sgpr_null", 0);
}

#[test]
fn no_half_of_a_pair_is_kept_across_a_call() {
    let code = format!(
        "bb.0: ->bb.1; DS_WRITE_B128_gfx9 v40, v[0:3] :: store lds 16 volatile; v4 = V_MOV_B32_e32 0
         DS_WRITE_B128_gfx9 v40, v[4:7] :: store lds 16 volatile
         bb.1: ->bb.1 ->bb.2; v44 = COPY v3; v45 = V_MOV_B32_e32 0; v0 = GLOBAL_LOAD_DWORD v[44:45] :: load global 4
         {CALL}, implicit v0, implicit-def v3; S_CMP_EQ_U32 s36, s37; S_CBRANCH_SCC1 bb.1; bb.2:"
    );
    assert_count("gfx900", &code, "V_MOV_B32_e32 0", 2);
}
