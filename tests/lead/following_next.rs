//! `okstra next` leads through the same run that the driver would make, and nothing else moves it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Lead, STEPS_AT_MOST};
use crate::support::{World, classes, list, text};

/// A run's prompts by file name, with its own id taken out.
fn prompts(lead: &Lead, run: &Value) -> BTreeMap<String, String> {
    let folder = std::fs::read_dir(lead.run_file(run, "prompts", "a-worker").parent().unwrap()).unwrap();
    let prompt = |path: std::path::PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".md")?.to_owned();
        Some((name, lead.read(&path).replace(text(&run["run"]), "RUN")))
    };
    folder.filter_map(|entry| prompt(entry.unwrap().path())).collect()
}

/// Has the driver make the same run, and compares the two. In the same task it would be told what the first found.
#[track_caller]
fn assert_same_as_the_drivers(lead: &Lead, flags: &str) {
    let (by_hand, launches) = (lead.report(), lead.launches());
    let driven = lead.json(&format!("run --type error-analysis --task-key driven/fee {flags} why"));
    let report = lead.report();
    assert_ne!(by_hand["header"]["run"], report["header"]["run"]);
    for part in ["findings", "crossVerification", "evidence", "missingInformation"] {
        assert_eq!(by_hand[part], report[part], "{part}");
    }
    assert_eq!(by_hand["verdict"]["conclusion"], report["verdict"]["conclusion"]);
    assert_eq!(lead.launches().into_iter().step_by(2).collect::<Vec<_>>(), launches);
    assert_eq!(lead.launches().len(), 2 * launches.len());
    lead.assert_tidy();
    if lead.file("prompts", "a-worker", "md").exists() {
        let sent = prompts(lead, &driven);
        assert_eq!(sent.len(), launches.len());
        assert_eq!(prompts(lead, &lead.run), sent);
    }
}

#[test]
fn a_script_that_only_does_what_next_prints_makes_the_same_run_as_the_driver() {
    for flags in ["", "--quick --check true"] {
        let lead = Lead::of(World::with_demo_workers(""), flags);
        lead.sh(r#"until okstra next | grep -q '^# The run is done'; do eval "$(okstra next)"; done"#);
        assert!(lead.file("prompts", "a-worker", "md").exists());
        assert_same_as_the_drivers(&lead, flags);
    }
}

#[test]
fn each_step_repeated_changes_nothing() {
    let lead = Lead::of_the_demo();
    let again = lead.unchanged_by("prepare --type error-analysis --task-key bugs/fee why --json").ok();
    assert_eq!(again.json()["run"], lead.run["run"]);
    let mut taken = Vec::new();
    while let Some(due) = lead.due().filter(|_| taken.len() < STEPS_AT_MOST) {
        lead.okstra(&due).ok();
        if due.starts_with("team dispatch") {
            lead.okstra(&due).ok();
            lead.okstra("team await").ok();
        }
        lead.unchanged_by(&due).ok();
        taken.push(due);
    }
    // A script that was lost and begins again from its top.
    taken.iter().for_each(|step| drop(lead.unchanged_by(step).ok()));
    assert_same_as_the_drivers(&lead, "");
}

#[test]
fn a_step_out_of_order_is_refused_with_the_command_that_is_due() {
    let lead = Lead::of_the_demo();
    // In the order in which they become possible, each with the step from which on it is.
    let mut early = vec![
        ("team dispatch", "team dispatch"),
        ("agent-prompt record-dispatch --worker-id a", "team dispatch"),
        ("convergence prepare-groups", "jobs --dispatch-kind grouping"),
        ("convergence seed", "jobs --dispatch-kind grouping"),
        ("convergence plan-round", "plan-round"),
        ("convergence critic-prompt", "plan-round"),
        ("convergence validate", "plan-round"),
        ("convergence reverify-prompt --worker a", "jobs --dispatch-kind critic "),
        ("convergence collect-results", "team dispatch --dispatch-kind critic "),
        ("convergence apply-round", "team dispatch --dispatch-kind critic "),
        ("convergence critic-verify-prompt --worker a", "jobs --dispatch-kind critic-verify"),
        ("agent-prompt jobs --dispatch-kind reverify-r2", "jobs --dispatch-kind critic-verify"),
        ("convergence apply-critic-gaps", "team dispatch --dispatch-kind reverify-r2"),
        ("convergence finalize", "convergence finalize"),
        ("agent-prompt materialize --dispatch-kind report", "jobs --dispatch-kind report"),
        ("report assemble", "jobs --dispatch-kind report"),
    ];
    while !early.is_empty() {
        let due = lead.due().unwrap();
        early.retain(|(_, possible_from)| !due.contains(possible_from));
        for (step, _) in &early {
            let refused =
                lead.unchanged_by(&format!("{step} --json")).exits(1).says(&format!("okstra {due}"));
            assert_eq!(refused.json()["error"]["kind"], "out-of-order");
        }
        lead.okstra(&due).ok();
        if due.starts_with("team dispatch") {
            lead.okstra("team await").ok();
        }
    }
}

#[test]
fn edited_or_deleted_exports_change_nothing() {
    let forge = r#"for file in .okstra/tasks/*/*/*.* .okstra/tasks/*/*/runs/*/*/*.*; do
        sed 's/REFUTED/SURVIVES/g; s/worker-unique/full-consensus/g; s/fee/FORGED/g' "$file" >../forged
        mv ../forged "$file"; done"#;
    for vandalise in [forge, "rm -rf .okstra"] {
        let lead = Lead::of(World::with_demo_workers("grep -q FORGED && exit 1"), "");
        while let Some(due) = lead.due() {
            lead.sh(vandalise);
            lead.okstra(&due).ok();
            if due.starts_with("team dispatch") {
                lead.okstra("team await").ok();
            }
        }
        lead.sh("rm -r .okstra");
        lead.okstra("convergence validate").ok();
        assert_same_as_the_drivers(&lead, "");
    }
}

#[test]
fn a_run_is_handed_over_in_either_direction() {
    let world = World::with_three_workers("during initial && gate start");
    let gate = world.gate("start");
    let run = world.json("run --detach --type error-analysis --task-key bugs/fee why");
    let lead = Lead { world, run };
    gate.reached_by(3);
    assert_eq!(lead.due().unwrap(), format!("wait {}", lead.id()));
    lead.okstra("take-over").ok();
    gate.open();
    lead.okstra("team await").ok();
    lead.kill_daemon();
    lead.advance_to("team dispatch --dispatch-kind reverify-r1");
    assert_eq!(lead.launches(), ["a grouping", "a initial", "b initial", "c initial"]);

    assert_eq!(list(&lead.json("resume")["attempts"]).len(), 9);
    assert!(classes(&lead.report()).iter().all(|class| class.ends_with("full-consensus")));
}

#[test]
fn next_says_when_the_user_must_decide_and_when_nothing_is_left() {
    let lead = Lead::of(World::with_three_workers(""), "--max-calls 1");
    lead.okstra("agent-prompt jobs").ok();
    lead.okstra("worker-dispatch").exits(3);
    lead.okstra("next").exits(3).says("for the user to decide").says("--max-calls");
    lead.okstra("take-over --max-calls 50").ok();
    lead.advance_to("convergence seed");
    lead.okstra("cancel").ok();
    assert_eq!(lead.okstra("next").exits(1).stdout, "# The run is cancelled.\n");
    lead.refuses("convergence seed", "the run is cancelled");
    lead.assert_tidy();
}

#[test]
fn render_bundle_prepares_the_run_once_and_prints_the_launch_prompt() {
    let world = World::with_three_workers("");
    let prompt = world.okstra("render-bundle why").ok().stdout;
    let tasks = world.json("status")["tasks"].clone();
    assert!(prompt.contains(&format!("okstra next {}", text(&tasks[0]["run"]))) && !prompt.contains('{'));
    assert_eq!(world.okstra("render-bundle why").ok().stdout, prompt);
    assert!(world.launches().is_empty());
}
