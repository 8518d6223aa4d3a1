//! Plans: importing, reviewing and approving them.

use serde_json::json;

use super::*;
use crate::support::RECORD;

const PLANNING: &str = "run --type implementation-planning --task-key parts 'Add the parts'";

#[test]
fn every_fault_of_a_plan_is_reported_at_once_and_nothing_is_stored() {
    let site = Site::new("");
    let mut stages = [stage(1, &[3]), stage(3, &[1])];
    stages[0]["steps"][0]["action"] = json!("Write a test");
    stages[0]["steps"][1]["plannedPaths"] = json!(["src/*.py", "../up"]);
    stages[1]["steps"][1]["command"] = json!("git status --porcelain");
    let refused = site.import(&plan(&stages)).exits(1);
    ["cycle", "RED:", "src/*.py", "../up", "worktree-status", "count up"]
        .into_iter()
        .fold(refused, Ran::says);
    site.okstra("plan show parts").exits(1).says("no task");
}

#[test]
fn only_the_user_can_bypass_a_failing_test() {
    let site = Site::new("");
    let mut bypassed = stage(1, &[]);
    bypassed["tddExemption"] = json!("user-bypass");
    bypassed["steps"].as_array_mut().unwrap().remove(0);
    site.import(&plan(&[bypassed])).exits(1).says("--tdd-bypass");
    site.okstra("plan import parts ../plan.json --tdd-bypass '1:a spike'").ok().says("a spike");
}

#[test]
fn an_approval_holds_for_one_plan_and_one_set_up() {
    let site = Site::new(IMPLEMENT);
    site.import(&plan(&[stage(1, &[])])).ok();
    let first = site.okstra(&format!("{IMPLEMENTATION} --json")).exits(3).json();
    site.follow(&first).ok();

    let mut changed = stage(1, &[]);
    changed["steps"][1]["command"] = json!("sh tests/part1.sh && echo new");
    site.import(&plan(&[changed])).ok();
    site.okstra(IMPLEMENTATION).exits(3).says("echo new");
    site.follow(&first).exits(1).says("not the digest of the latest plan");
    site.okstra("approve parts").ok();

    site.settings(&json!({"worktree": {"setup": ["echo installing"]}}));
    site.okstra(IMPLEMENTATION).exits(3).says("echo installing");
    site.okstra("approve parts").ok();
    let export = |number| {
        format!("{IMPLEMENTATION} --approved-plan .okstra/tasks/general/parts/plans/plan-00{number}.json")
    };
    site.okstra(&export(1)).exits(1).says("not the task's latest plan");
    assert_eq!(site.launches(), [] as [&str; 0]);
    site.okstra(&export(2)).ok();
}

#[test]
fn two_homes_with_one_task_key_keep_their_own_plans() {
    let site = Site::new("");
    site.import(&plan(&[stage(1, &[])])).ok();
    let first = site.read(".okstra/tasks/general/parts/plans/plan-001.json");
    site.write("../other.json", plan(&[stage(1, &[]), stage(2, &[1])]).to_string());
    let answer = site
        .sh("mkdir -m 700 ../other; OKSTRA_HOME=$WORLD/other okstra plan import parts ../other.json --json");
    assert!(answer.contains("plans/plan-002.json"), "{answer}");
    assert_eq!(site.read(text(&site.json("plan show parts")["path"])), first);
}

#[test]
fn a_worker_cannot_approve_its_own_plan() {
    let site =
        Site::new(r#"during plan && okstra approve parts --project-root "$WORLD/shop" 2>"$WORLD/refusal""#);
    site.import(&plan(&[stage(1, &[])])).ok();
    site.okstra(PLANNING).ok();
    assert!(site.read("../refusal").contains("worker"), "{}", site.read("../refusal"));
    assert_eq!(site.json("plan show parts")["approved"], false);
}

#[test]
fn an_invalid_plan_goes_back_to_its_planner_with_the_faults() {
    let site = Site::staffed(
        &format!(r#"{RECORD}first_try plan && echo '{}' && exit"#, plan(&[stage(2, &[])])),
        &[planning(&fork_and_join()), planning(&fork_and_join())],
    );
    site.okstra(PLANNING).ok();
    assert!(site.seen_at("a", "plan", 2).prompt.contains("the plan is not valid"));
    assert_eq!(site.statuses().len(), 3);
}

/// `b` objects to every GREEN step that is put to it, and `a` changes that of stage 2 when it is asked again.
pub(super) fn disputed_site() -> Site {
    let mut mended = fork_and_join();
    mended["stages"][1]["steps"][1]["plannedPaths"] = json!(["part2.txt", "docs"]);
    let objection = json!({"when": "GREEN", "verdict": "DISAGREE", "kind": "b", "plannerFixable": true, "reason": "Wrong path."});
    let objector = json!({"votes": [objection, {"verdict": "AGREE", "reason": "Fine."}]});
    Site::staffed(
        &format!("{RECORD}during plan && [ $try -gt 1 ] && echo '{mended}' && exit"),
        &[planning(&fork_and_join()), objector],
    )
}

#[test]
fn a_planner_gets_one_self_fix_and_the_users_correction_does_not_renew_it() {
    let site = disputed_site();
    site.okstra(PLANNING).ok().says("3 items disputed");
    assert!(site.seen_at("a", "plan", 2).prompt.contains("Wrong path."));
    let again = site.seen("b", "plan-verify-r2").input;
    assert_eq!(
        list(&again["findings"]).iter().map(|item| text(&item["id"])).collect::<Vec<_>>(),
        ["P-Step-2.2"]
    );
    assert_eq!(site.count("a plan"), 2);
    site.okstra(IMPLEMENTATION).exits(3).says("Wrong path.");

    site.write("../response.md", "Mind the paths.");
    site.okstra(&format!("{PLANNING} --clarification-response ../response.md")).ok();
    assert!(site.seen_at("a", "plan", 3).prompt.contains("Mind the paths."));
    assert_eq!((site.count("a plan"), site.count("b plan-verify-r1")), (3, 1));
}

#[test]
fn the_verdicts_on_unchanged_items_carry_over_to_a_new_plan() {
    let site = Site::new("");
    let earlier = text(&site.json(PLANNING)["report"]["json"]).to_owned();
    let mut new = fork_and_join();
    new["stages"][2]["steps"][1]["command"] = json!("sh -e tests/part3.sh");
    site.write("../new.json", new.to_string());
    let files = format!("--prev-data {earlier} --cur-narrative ../new.json");
    let scope = site.json(&format!("incremental-scope {files}"));
    assert_eq!((&scope["reverifyStages"], &scope["unchangedStages"]), (&json!([3]), &json!([1, 2])));
    let carried = site.json(&format!("incremental-carry {files} --prev-seq 1"));
    assert_eq!((list(&carried["carried"]).len(), &carried["reverifyItems"]), (6, &json!(["P-Step-3.2"])));
    site.okstra(&format!("incremental-carry {files} --prev-seq 2")).exits(1).says("no planning run 2");
}

#[test]
fn a_done_stage_is_never_edited_or_dropped() {
    let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    let mut edited = stage(1, &[]);
    edited["acceptance"] = json!("Something else.");
    site.import(&plan(&[edited])).exits(1).says("cancel");

    let mut cancelled = stage(1, &[]);
    cancelled["cancelled"] = json!(true);
    let site = site.approving(&[cancelled, stage(2, &[])]);
    site.okstra("build --task-key parts").exits(3);
    assert_eq!(site.statuses(), ["cancelled", "done"]);
    assert_eq!(site.sh(&format!("git diff --name-only main {TASK_BRANCH}")), "part2.txt\ntests/part2.sh");
}
