//! The real agent CLIs as the executor, against the mock model.

use serde_json::json;

use super::*;
use crate::real_cli::rig::{Rig, models, rule, write_file};

fn executes_a_stage(cli: &str) {
    let rig = Rig::with(&[cli]);
    rig.worker("b", "", &planning(&json!({})));
    let calls = [
        write_file(cli, "part1.txt", "right"),
        json!({"shell": "echo 'grep -q right part1.txt' >tests/part1.sh"}),
    ];
    rig.script(&[rule("initial", &calls, &json!({"summary": "Wrote the part.", "outOfPlanEdits": []}))]);
    rig.write("../plan.json", plan(&[stage(1, &[])]).to_string());
    rig.json("plan import parts ../plan.json");
    rig.json("approve parts");
    rig.okstra(&format!("{IMPLEMENTATION} --workers {cli}:{},b", models(cli)[0])).ok();
    assert_eq!(rig.sh("git diff --name-only main okstra/general/parts/stage-1"), "part1.txt\ntests/part1.sh");
    assert_eq!(list(&rig.report()["stages"][0]["rounds"]).len(), 1);
    assert_eq!(rig.sh("git status --porcelain"), "");
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis runs it"]
fn claude_executes_a_stage() {
    executes_a_stage("claude");
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis runs it"]
fn codex_executes_a_stage() {
    executes_a_stage("codex");
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis runs it"]
fn gemini_executes_a_stage() {
    executes_a_stage("gemini");
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis runs it"]
fn opencode_executes_a_stage() {
    executes_a_stage("opencode");
}
