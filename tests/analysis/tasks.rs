//! Task keys, the ways to name a run, and the six analysis types.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::{ALONE, assert_holds, column, with_one_worker};
use crate::support::{RECORD, World, agreeable, finding, list, text};

#[test]
fn a_run_is_named_by_its_id_a_prefix_its_task_or_any_of_its_files() {
    let world = with_one_worker("");
    let start = |flags: &str| world.json(&format!("{ALONE} --type error-analysis {flags}"));
    let (first, second) = (start("--task-key bugs/8852 why"), start("--task-key shop:bugs:8852"));
    let other = start("--task-key '결제/수수료 오류' why");
    assert_eq!(other["taskKey"], "shop:결제:수수료-오류");
    let named = |name: &str| world.json(&format!("status {name}"))["run"].clone();

    let id = text(&first["run"]);
    let manifest = text(&first["runManifest"]);
    std::fs::remove_file(manifest).unwrap();
    let report = Path::new(text(&first["report"]["json"])).strip_prefix(&world.repo).unwrap();
    for name in [id, &id[..7], &format!("--run-manifest {manifest}"), report.to_str().unwrap()] {
        assert_eq!(named(name), first["run"], "{name}");
    }
    for name in ["8852", "bugs/8852", "Shop:Bugs:8852"] {
        assert_eq!(named(name), second["run"], "{name}");
    }
    assert_eq!(world.report()["header"]["run"], other["run"]);
    assert_holds(world.sh("cd ../tmp; okstra status shop:bugs:8852"), text(&second["run"]));
    for unknown in ["nothing", "%", "''", "--run-manifest README.md"] {
        let refused = world.okstra(&format!("status {unknown} --json")).exits(1);
        assert_eq!(refused.json()["error"]["kind"], "not-found", "{unknown}");
    }
    start("--task-key ops/8852 why");
    world.okstra("status 8852").exits(1).says("shop:bugs:8852").says("shop:ops:8852");
    assert_eq!(list(&world.json("status")["tasks"]).len(), 3);
}

#[test]
fn a_file_names_its_run_where_the_okstra_folder_is_a_link() {
    let world = with_one_worker("");
    world.sh("mkdir ../kept; ln -s ../kept .okstra");
    let ran = world.json(&format!("{ALONE} why"));
    assert_eq!(
        world.json(&format!("status --run-manifest {}", text(&ran["runManifest"])))["run"],
        ran["run"]
    );
}

#[test]
fn runs_are_numbered_per_type_and_their_files_lie_under_the_task() {
    let world = with_one_worker("");
    for task_type in ["error-analysis", "feature-analysis", "ERROR_ANALYSIS"] {
        world.okstra(&format!("{ALONE} --task-key bugs/fee --ticket PAY-7 --task-type {task_type} why")).ok();
    }
    let task = world.repo.join(".okstra/tasks/bugs/fee");
    for file in [
        "prompts/a-worker-error-analysis-002.md",
        "worker-results/a-worker-error-analysis-002.md",
        "state/run-manifest-error-analysis-002.json",
        "reports/final-report-error-analysis-001.data.json",
        "logs/errors-error-analysis-002.jsonl",
    ] {
        assert!(task.join("runs/error-analysis").join(file).exists(), "{file}");
    }
    let manifest: Value = serde_json::from_str(&world.read(task.join("task-manifest.json"))).unwrap();
    assert_eq!(list(&manifest["runs"]).iter().map(|run| &run["seq"]).collect::<Vec<_>>(), [1, 1, 2]);
    assert_eq!((&manifest["workCategory"], &manifest["tickets"]), (&json!("bugfix"), &json!(["PAY-7"])));
    assert_holds(world.read(task.join("task-index.md")), "final-report-feature-analysis-001.md");
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_bad_key_another_projects_key_and_a_busy_task_are_refused() {
    let world = with_one_worker("gate start");
    let _gate = world.gate("start");
    for key in ["../..", "a:b:c:d", "!!!"] {
        world.okstra(&format!("{ALONE} --task-key {key} why")).exits(2).says("group/id");
    }
    world.okstra(&format!("{ALONE} --task-key other:bugs:1 why")).exits(1).says("project `other`");
    let run = world.detach("--workers a --task-key busy why");
    world.okstra(&format!("{ALONE} --task-key busy why")).exits(1).says(&format!("okstra wait {run}"));
}

#[test]
fn a_new_task_is_named_from_its_request_and_two_folders_of_one_name_are_two_projects() {
    let world = with_one_worker("");
    let ask = format!("{ALONE} 'Why is the fee charged twice?'");
    assert_eq!(world.json(&ask)["taskKey"], "shop:general:why-is-the-fee-charged-twice");
    assert_eq!(world.json(&ask)["taskKey"], "shop:general:why-is-the-fee-charged-twice-2");
    world.sh("git clone -q . ../elsewhere/shop");
    let there = "--project-root ../elsewhere/shop";
    assert_eq!(world.json(&format!("status {there}"))["tasks"], json!([]));
    let twin = world.json(&format!("{ask} {there}"));
    assert_eq!(twin["taskKey"], "shop:general:why-is-the-fee-charged-twice");
    assert_ne!(world.json(&format!("status {}", text(&twin["taskKey"])))["run"], twin["run"]);
}

#[test]
fn the_default_type_is_project_analysis_and_then_the_recommended_phase() {
    let world = World::with_three_workers("");
    let first = world.json("run --quick --task-key tour why");
    assert_eq!(first["taskType"], "project-analysis");
    let recommended = world.report()["verdict"]["nextRecommendedPhase"].clone();
    assert_ne!(recommended, first["taskType"]);
    assert_holds(&first["nextCommand"], &format!("--type {}", text(&recommended)));
    assert_eq!(world.json("run --quick --task-key tour")["taskType"], recommended);
}

#[test]
fn each_type_has_its_own_method_duty_and_brief() {
    let world = with_one_worker(&format!(r#"{RECORD}echo "$OKSTRA_AUDIENCE" >"$WORLD/audience""#));
    let (mut methods, mut briefs) = (BTreeSet::new(), BTreeSet::new());
    let types = [
        ("requirements-discovery", "discovery-worker"),
        ("error-analysis", "diagnosis-worker"),
        ("project-analysis", "analysis-worker"),
        ("feature-analysis", "analysis-worker"),
        ("change-impact-analysis", "analysis-worker"),
        ("improvement-discovery", "discovery-worker"),
    ];
    for ((task_type, audience), launch) in types.into_iter().zip(1..) {
        world.okstra(&format!("{ALONE} --type {task_type} why")).ok();
        assert_eq!(world.report()["header"]["taskType"], task_type);
        assert_eq!(world.read("../audience").trim(), audience);
        let prompt = world.seen_at("a", "initial", launch).prompt;
        methods.insert(prompt.lines().find(|line| line.starts_with("Goal:")).unwrap().to_owned());
        briefs.insert(world.okstra(&format!("brief --type {task_type}")).ok().stdout);
    }
    assert_eq!((methods.len(), briefs.len()), (6, 6));
}

#[test]
fn improvement_discovery_takes_lenses_and_caps_its_candidates() {
    let world = World::new();
    let mut urgent = finding("Urgent");
    (urgent["severity"], urgent["nextPhase"]) = (json!("HIGH"), json!("error-analysis"));
    world.worker("a", RECORD, &agreeable(&[finding("Useful"), urgent, finding("Third")]));
    world.okstra("run --quick --type improvement-discovery --lens latency --max-candidates 2 why").ok();
    assert_holds(world.seen("a", "initial").prompt, "latency");
    let report = world.report();
    assert_eq!(column(&report["candidates"], "summary"), ["Urgent", "Useful"]);
    assert_eq!(report["candidates"][0]["nextPhase"], "error-analysis");
    assert_eq!(list(&report["findings"]).len(), 3);
    world.okstra("run --lens latency why").exits(2).says("--type improvement-discovery");
}
