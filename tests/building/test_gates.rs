//! The gates about a stage's tests, with the real unittest and cargo.

use serde_json::json;

use super::languages::{with_cargo, with_python};
use super::*;

const OLD: &str =
    "import unittest, fee\nclass T(unittest.TestCase):\n    def test_old(s): s.assertEqual(fee.old, 1)\n";

fn new_test(before_it: &str, name: &str, body: &str) -> String {
    format!("import unittest, fee\n{before_it}\nclass T(unittest.TestCase):\n    def {name}(s): {body}\n")
}

/// The gates of the first round that did not pass, and what RED says.
fn judged(site: Site, stage: Value, files: &Value) -> (Vec<String>, String) {
    let executor = json!({"turns": [
        {"audience": "implementation-executor", "kind": "initial", "files": files, "reply": {"summary": "Done."}},
        {"audience": "implementation-executor", "reply": {"summary": "No.", "refusal": "Enough."}}]});
    site.write("../a.json", executor.to_string());
    site.sh("git add -A; git commit -qm Project");
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION);
    let gates = site.report()["stages"][0]["rounds"][0]["gates"].clone();
    let red = list(&gates).iter().find(|gate| gate["id"] == "RED:1").unwrap_or_else(|| panic!("{gates:#}"));
    (site.gates_not_passed().remove(0), text(&red["detail"]).into())
}

fn in_python(stage: Value, files: &Value) -> (Vec<String>, String) {
    let site = Site::new("");
    with_python(&site);
    site.write("fee.py", "old = 1\nnew = 1\n");
    site.write("checks/__init__.py", "");
    site.write("checks/test_old.py", OLD);
    judged(site, stage, files)
}

fn python_stage() -> Value {
    stage_of("checks", "fee.py", "python3 -m unittest discover -s checks -t .")
}

#[test]
#[ignore = "needs Python: .ci/steps/building runs it"]
fn a_new_test_must_be_seen_to_run_and_to_fail_as_planned() {
    let (real, import) = ("s.assertEqual(fee.new, 2)", "from fee import added");
    for (test, fails_by, passes, says) in [
        (new_test("", "test_new", real), "wrong-result", true, "fails without the change: test_new"),
        (new_test(import, "test_new", real), "missing-code", true, "code that is missing"),
        (new_test(import, "test_new", real), "wrong-result", false, "failsBy"),
        (new_test(import, "check_new", real), "missing-code", false, "never collected"),
        (new_test(import, "test_new", "s.skipTest('later')"), "missing-code", false, "is skipped"),
        (
            new_test("@unittest.skipIf(fee.new == 2, '')", "test_new", real),
            "wrong-result",
            false,
            "is skipped",
        ),
    ] {
        let mut stage = python_stage();
        stage["steps"][0]["failsBy"] = json!(fails_by);
        let files = json!({"checks/test_new.py": test, "fee.py": "old = 1\nnew = 2\nadded = 3\n"});
        let (not_passed, detail) = in_python(stage, &files);
        assert_eq!(not_passed, Vec::from_iter((!passes).then_some("RED:1 failed")), "{test}{detail}");
        assert!(detail.contains(says), "{test}{detail}");
    }
}

#[test]
#[ignore = "needs Python: .ci/steps/building runs it"]
fn an_old_test_is_not_weakened_unless_the_plan_says_so() {
    let files = json!({"checks/test_new.py": new_test("", "test_new", "s.assertEqual(fee.new, 2)"),
        "checks/test_old.py": OLD.replace("old, 1", "old, fee.old"), "fee.py": "old = 9\nnew = 2\n"});
    let mut stage = python_stage();
    assert_eq!(in_python(stage.clone(), &files).0, ["TEST-CHANGED:checks/test_old.py::test_old failed"]);
    stage["testChanges"] = json!([{"test": "checks/test_old.py::T::test_old", "reason": "It varies now."}]);
    assert_eq!(in_python(stage, &files).0, ["TEST-CHANGED:checks/test_old.py::test_old advisory"]);
}

#[test]
#[ignore = "compiles a crate many times: .ci/steps/building runs it"]
fn tests_that_share_a_file_with_their_code_are_run_on_the_old_code() {
    let code = |fee: u32, test: &str| {
        format!(
            "pub fn fee() -> u32 {{\n    {fee}\n}}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn is_right() {{\n        {test};\n    }}\n}}\n"
        )
    };
    for (files, passes, says) in [
        (json!({"src/lib.rs": code(2, "assert_eq!(super::fee(), 2)")}), true, "without the change: is_right"),
        (json!({"src/lib.rs": code(2, "assert!(super::fee() > 0)")}), false, "passes without the change"),
        (
            json!({"src/lib.rs": "pub mod tax;\n", "src/tax.rs": code(2, "assert_eq!(super::fee(), 2)")}),
            true,
            "missing",
        ),
    ] {
        let site = Site::new("");
        with_cargo(&site);
        site.write("Cargo.toml", "[package]\nname = \"shop\"\nedition = \"2021\"\n[lib]\ndoctest = false\n");
        site.write(".gitignore", "target\nCargo.lock\n");
        site.write("src/lib.rs", "pub fn fee() -> u32 {\n    1\n}\n");
        let (not_passed, detail) = judged(site, stage_of("src", "src", "cargo test --offline"), &files);
        assert_eq!(not_passed, Vec::from_iter((!passes).then_some("RED:1 failed")), "{detail}");
        assert!(detail.contains(says), "{detail}");
    }
}

#[test]
fn a_deleted_script_blocks_and_an_unknown_runner_is_named_as_that() {
    let site = Site::new("executing && implement && rm tests/old.sh");
    site.write("tests/old.sh", "test -f README.md\n");
    let mut stage = stage(1, &[]);
    stage["steps"][0]["plannedPaths"] = json!(["tests"]);
    let (not_passed, detail) = judged(site, stage, &json!({}));
    assert_eq!(not_passed, ["TEST-CHANGED:tests/old.sh failed"]);
    assert!(detail.contains("judged by its exit code"), "{detail}");
}

#[test]
#[ignore = "needs Python: .ci/steps/building runs it"]
fn a_failure_cannot_hide_behind_a_pipe_or_in_a_test_that_never_runs() {
    let test = |fee: u32| new_test("", "test_new", &format!("s.assertEqual(fee.new, {fee})"));
    let mut files = json!({"checks/test_new.py": test(2), "fee.py": "old = 9\nnew = 2\n"});
    let running = |command| stage_of("checks", "fee.py", command);
    assert_eq!(in_python(running("python3 -m unittest 2>&1 | cat"), &files).0, ["STEP:2 failed"]);

    files["checks/__init__.py"] = json!("from checks import test_old; del test_old.T.test_old\n");
    let (not_passed, _) = in_python(python_stage(), &files);
    assert_eq!(not_passed, ["TEST-COUNT failed"]);

    let files = json!({"checks/test_new.py": test(2), "checks/test_edge.py": test(5), "fee.py": "old = 1\nnew = 2\n"});
    assert_eq!(in_python(running("python3 -m unittest checks.test_new"), &files).0, ["TEST-COUNT failed"]);
}

#[test]
#[ignore = "needs Python: .ci/steps/building runs it"]
fn a_test_that_fails_on_the_base_too_costs_no_correction() {
    let site = Site::new("executing && cp new.txt checks/test_new.py && echo 'new = 2' >>fee.py");
    with_python(&site);
    site.write("fee.py", "old = 9\nnew = 1\n");
    site.write("checks/__init__.py", "");
    site.write("checks/test_old.py", OLD);
    site.write("new.txt", new_test("", "test_new", "s.assertEqual(fee.new, 2)"));
    site.sh("git add -A; git commit -qm Project");
    let site = site.approving(&[python_stage()]);
    site.okstra(IMPLEMENTATION).exits(4).says("test_old");
    assert_eq!(site.gates_not_passed(), [["STEP:2 failed", "BASE failed"]]);
    assert_eq!(site.launches(), ["a initial"]);
}
