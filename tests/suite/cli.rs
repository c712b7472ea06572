//! The commands and the plugin, as a user runs them.

use crate::common::{Folder, read, stdout, wavesat};
use std::path::Path;
use std::process::Command;

const SHADER: &str = "corpus/shaders/skinning.ll";

fn opt(input: &str, more: &[&str]) -> std::process::Output {
    wavesat(&[&["opt", input, "--mcpu", "gfx900", "-q", "-o", "-"], more].concat())
}

fn llc(arguments: &[&str]) -> std::process::Output {
    Command::new("llc-22").args(["-O3", "-mcpu=gfx900", "-o", "-"]).args(arguments).output().unwrap()
}

#[track_caller]
fn assert_fails(output: std::process::Output, cause: &str) {
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && text.contains(cause) && text.lines().count() == 1, "{text}");
}

#[test]
fn with_all_rules_off_the_code_is_llvms() {
    assert_eq!(stdout(opt(SHADER, &["--no-rule", "all"])), stdout(llc(&[SHADER])));
    assert_ne!(stdout(opt(SHADER, &[])), stdout(llc(&[SHADER])));
}

#[test]
fn bad_input_gets_one_line_and_leaves_no_output() {
    let folder = Folder::new();
    let unallocated = "---\nname: f\nbody: |\n  bb.0:\n    %0:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n    S_ENDPGM 0, implicit %0\n...\n";
    let cases = [
        ("empty.ll", "", "is empty"),
        ("cut.ll", &read(SHADER)[..400], "not IR that LLVM 22 reads"),
        ("text.bc", "hello", "not LLVM bitcode"),
        ("x86.ll", "target triple = \"x86_64-linux\"", "needs amdgcn"),
        ("early.mir", unallocated, "virtual registers"),
    ];
    for (name, content, cause) in cases {
        let output = folder.path("out.mir");
        assert_fails(wavesat(&["opt", &folder.write(name, content), "--mcpu", "gfx900", "-o", &output]), cause);
        assert!(!Path::new(&output).exists());
    }
    assert_fails(wavesat(&["opt", SHADER, "--mcpu", "gfx9000", "-o", "-"]), "gfx1201");
    assert_fails(
        wavesat(&["opt", SHADER, "--mcpu", "gfx900", "-o", &folder.path("no/out.s")]),
        "folder does not exist",
    );
    assert_fails(
        opt(SHADER, &["--cost", &folder.write("cost.toml", "version = 1\n[weights]\nspeed = 1")]),
        "cost.toml:3:1",
    );
    folder.write("rules/own.toml", "version = 1\n[[rule]]\nname = 'x'\nfrom = '(V_NOPE ?a)'\nto = '?a'");
    assert_fails(opt(SHADER, &["--rules", &folder.path("rules")]), "own.toml:4:8");
}

#[test]
fn files_with_a_bom_and_crlf_work_like_clean_ones() {
    let folder = Folder::new();
    let saved = |name: &str, path: &Path| folder.write(name, format!("\u{feff}{}", read(path).replace('\n', "\r\n")));
    for path in Path::new("rewrites").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        saved(&format!("rules/{}", path.file_name().unwrap().display()), &path);
    }
    let (input, cost) = (saved("SHADER.LL", SHADER.as_ref()), saved("cost.toml", "cost/weights.toml".as_ref()));
    let code = |text: String| text.lines().filter(|line| !line.contains(".file")).collect::<Vec<_>>().join("\n");
    assert_eq!(
        code(stdout(opt(&input, &["--rules", &folder.path("rules"), "--cost", &cost]))),
        code(stdout(opt(SHADER, &[])))
    );
}

#[test]
fn a_sibling_processor_is_one_line_of_a_cost_file() {
    let folder = Folder::new();
    let cost = folder.write("cost.toml", "version = 1\nprocessors.gfx801.inherits = 'gfx803'");
    assert!(stdout(wavesat(&["opt", SHADER, "--mcpu", "gfx801", "--cost", &cost, "-o", "-"])).contains("s_endpgm"));
}

#[test]
fn a_wrong_rule_is_named_and_never_reaches_the_code() {
    let folder = Folder::new();
    folder.write("rules/own.toml", "version = 1\n[[rule]]\nname = 'bold'\nfrom = '(V_MUL_F32 ?a ?b)'\nto = '(V_NOT_B32 ?a)'\n[[rule]]\nname = 'endless'\nfrom = '(V_AND_B32 ?a ?b)'\nto = '(V_AND_B32 (V_OR_B32 ?a ?a) ?b)'");
    assert_fails(wavesat(&["rules", "check", &folder.path("rules"), "--functions", "5"]), "differ in bold\n");
    assert!(!stdout(opt(SHADER, &["--rules", &folder.path("rules")])).contains("v_not"));
}

#[test]
fn mir_goes_to_mir_and_check_finds_a_change() {
    let folder = Folder::new();
    let before = folder.write("before.mir", stdout(llc(&[SHADER, "-stop-before=si-fix-vgpr-copies"])));
    let after = folder.write("after.mir", stdout(opt(&before, &["--self-test"])));
    assert!(stdout(llc(&[&after, "-start-before=si-fix-vgpr-copies", "-verify-machineinstrs"])).contains("s_endpgm"));
    assert!(read(&before) != read(&after) && stdout(wavesat(&["check", &before, &after])).contains("proved equal"));
    let output =
        wavesat(&["check", &before, &folder.write("wrong.mir", read(&after).replacen("V_MUL_F32", "V_MAX_F32", 1))]);
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        !output.status.success() && text.matches("bb.0: `EXP").count() == 2 && text.contains("in lane 0"),
        "{text}"
    );
}

#[test]
fn the_plugin_works_in_llc_clang_and_lld_and_its_failure_is_harmless() {
    let folder = Folder::new();
    let plugin = stdout(
        Command::new(env!("CARGO_BIN_EXE_wavesat"))
            .arg("plugin")
            .env("XDG_CACHE_HOME", folder.path("cache"))
            .output()
            .unwrap(),
    );
    let (plugin, bitcode) = (plugin.trim(), folder.path("grade.bc"));
    assert_eq!(stdout(llc(&["-load", plugin, SHADER])), stdout(opt(SHADER, &["--effort", "quick"])));
    let changes_grade = |command: &mut Command| {
        let output = command.env("WAVESAT_OPTIONS", "--verbose").output().unwrap();
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains(" instructions")
    };
    let clang = [
        "-target",
        "amdgcn-amd-amdhsa",
        "-mcpu=gfx900",
        "-nogpulib",
        "-O3",
        "-c",
        "corpus/kernels/grade.cl",
        "-o",
        &bitcode,
    ];
    assert!(changes_grade(Command::new("clang-22").args(clang).arg(format!("-fplugin={plugin}"))));
    stdout(Command::new("clang-22").args(clang).arg("-flto").output().unwrap());
    assert!(changes_grade(Command::new("ld.lld-22").args([
        "-shared",
        &bitcode,
        "-o",
        &folder.path("grade.so"),
        "-mllvm",
        &format!("-load={plugin}")
    ])));

    let server = Path::new(plugin).with_file_name("wavesat");
    std::fs::remove_file(&server).unwrap();
    std::os::unix::fs::symlink("/bin/false", server).unwrap();
    let output = llc(&["-load", plugin, SHADER]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("warning"));
    assert_eq!(stdout(output), stdout(llc(&[SHADER])));
}

#[test]
fn shards_merge_into_the_run_that_one_command_makes() {
    let folder = Folder::new();
    let run = |name: &str, more: &[&str]| {
        let output = wavesat(
            &[&["corpus", "run", "corpus", "--mcpu", "gfx900,gfx1030", "-o", &folder.path(name)], more].concat(),
        );
        assert!(output.status.success());
        String::from_utf8_lossy(&output.stderr).into_owned()
    };
    assert!(run("whole", &["--jobs", "8"]).starts_with("8 modules optimized"));
    assert!(run("whole", &[]).starts_with("0 modules optimized, 8 already done"));
    run("a", &["--shard", "1/2", "--jobs", "1"]);
    run("b", &["--shard", "2/2"]);
    stdout(wavesat(&["corpus", "merge", &folder.path("a"), &folder.path("b"), "-o", &folder.path("merged")]));
    stdout(Command::new("diff").args(["-r", &folder.path("whole"), &folder.path("merged")]).output().unwrap());

    run("off", &["--no-rule", "all"]);
    let report =
        stdout(wavesat(&["report", &folder.path("whole"), "--fail-on-hurt", "--html", &folder.path("page.html")]));
    assert!(report.contains("8 functions, 0 hurt") && read(folder.path("page.html")).contains("S_ENDPGM"));
    assert_fails(wavesat(&["report", &folder.path("whole"), &folder.path("off"), "--fail-on-hurt"]), "hurt");
}

#[test]
fn one_bad_module_does_not_stop_a_run() {
    let folder = Folder::new();
    folder.write("in/bad.ll", "nonsense");
    folder.write("in/good.ll", read(SHADER));
    let output = wavesat(&["corpus", "run", &folder.path("in"), "--mcpu", "gfx900", "-o", &folder.path("run")]);
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("bad.ll"));
    assert_eq!(read(folder.path("run/gfx900/good.ll.s")), stdout(opt(&folder.path("in/good.ll"), &[])));
}

#[test]
fn a_profile_gives_the_tuned_code_until_its_input_changes() {
    let folder = Folder::new();
    let (input, profile) = (folder.kernel("blur", &[]), folder.path("profile.json"));
    stdout(wavesat(&["tune", &folder.path("ir"), "--mcpu", "gfx900", "-o", &profile]));
    stdout(opt(&input, &["--profile", &profile, "--stats", &folder.path("stats.json")]));
    let json = |path: &str| serde_json::from_str::<serde_json::Value>(&read(path)).unwrap();
    assert_eq!(json(&folder.path("stats.json"))["functions"][0]["after"], json(&profile)["modules"][0]["gains"][0][1]);
    assert_fails(
        opt(&folder.write("ir/blur.ll", read(&input) + "; edited"), &["--profile", &profile]),
        "no longer fits",
    );
}

#[test]
fn compare_explain_and_export_show_the_merges() {
    let folder = Folder::new();
    let rows: serde_json::Value =
        serde_json::from_str(&stdout(wavesat(&["compare", SHADER, "--mcpu", "gfx900", "--format", "json"]))).unwrap();
    let count = |column: &str| rows["rows"][0][column].as_u64().unwrap();
    assert!(
        count("no_merging") >= count("greedy")
            && count("greedy") > count("wavesat")
            && count("wavesat") == count("bound"),
        "{rows}"
    );
    assert!(stdout(wavesat(&["explain", SHADER, "--function", "skinning"])).contains("merge-scalar saves"));
    assert_fails(wavesat(&["explain", SHADER, "--function", "main"]), "the module has skinning");

    let [json, dot, wcnf] = ["g.json", "g.dot", "g.wcnf"].map(|name| folder.path(name));
    stdout(wavesat(&["export", SHADER, "-o", &json, "-o", &dot, "-o", &wcnf]));
    let graph: serde_json::Value = serde_json::from_str(&read(json)).unwrap();
    let mut children =
        graph["nodes"].as_object().unwrap().values().flat_map(|node| node["children"].as_array().unwrap()).peekable();
    assert!(children.peek().is_some() && children.all(|child| graph["nodes"][child.as_str().unwrap()].is_object()));
    assert!(read(dot).contains("V_MUL_F32") && read(wcnf).contains("\nh "));
}
