//! What a review covers, and what it answers.

use serde_json::json;

use super::*;
use crate::support::{finding, finding_about};

const ON_A_BRANCH: &str = "git checkout -qb topic; echo 'x = 1' >new.py; git add new.py; git commit -qm New";

#[test]
fn a_review_from_a_linked_worktree_covers_every_commit_and_can_cite_a_deleted_line() {
    let world = reviewers(&[finding_at(
        "The guard against paying twice is gone",
        "shop/pay.py",
        13,
        "if order.paid:",
    )]);
    let base = world.sh("git rev-parse HEAD");
    world.sh("git worktree add -q -b topic ../linked; echo 'not_ours = 1' >later.py; git add later.py; git commit -qm Later
        cd ../linked; grep -v 'if order.paid:' shop/pay.py >new; mv new shop/pay.py; git commit -qam One
        for name in two three; do echo \"$name = 1\" >$name.py; git add $name.py; git commit -qm $name; done
        echo 'four = 1' >four.py");
    let printed = world.sh("cd ../linked; okstra review");

    let prompt = world.seen("b", "initial").prompt;
    for shown in ["-    if order.paid:", "+two = 1", "+three = 1", "+four = 1", "These do not: older faults"]
    {
        assert!(prompt.contains(shown), "{shown} is not in:\n{prompt}");
    }
    assert!(!prompt.contains("not_ours"));
    let report = world.report();
    let range = &report["header"]["review"];
    assert_eq!(
        [&range["base"], &range["commits"], &range["fileCount"], &range["uncommitted"]],
        [&json!(base), &json!(3), &json!(4), &json!(true)]
    );
    assert!(
        printed.contains(&base[..7])
            && printed.contains(&text(&range["headCommit"])[..7])
            && printed.contains("4 files"),
        "{printed}"
    );
    let cited = &finding_about(&report, "guard")["evidence"][0];
    assert_eq!((&cited["status"], &cited["side"]), (&json!("verified"), &json!("base")));
    world.assert_tidy();
}

#[test]
fn a_large_diff_goes_by_file_and_what_is_left_out_is_named() {
    let world = reviewers(&[]);
    world.worker(
        "d",
        r#"cp "$(sed -n 's/.*"diffFile": *"\([^"]*\)".*/\1/p' "$OKSTRA_INPUT")" "$WORLD/diff""#,
        &json!({}),
    );
    let line = format!("{}\n", "x".repeat(99));
    world.write("a-logo.png", b"\x89PNG\0\0");
    world.write("b-large.txt", line.repeat(100_000));
    world.write("c-too-large.txt", line.repeat(170_000));
    world.write("d-last.py", "last = 1\n");
    world.sh("git checkout -qb topic; git add -A; git commit -qm Large");
    world.okstra("review --quick --workers a,d").ok().says("a-logo.png").says("c-too-large.txt");

    let (prompt, diff) = (world.seen("a", "initial").prompt, world.read("../diff"));
    assert!(prompt.len() < 8000 && diff.len() > 10_000_000, "{prompt}");
    let begins: usize = prompt
        .split("d-last.py (+1 -0, from line ")
        .nth(1)
        .unwrap()
        .split(')')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(diff.lines().nth(begins - 1), Some("diff --git a/d-last.py b/d-last.py"));
    assert_eq!(
        left_out(&world),
        ["a-logo.png: it is binary", "c-too-large.txt: its diff is over 16 MiB (source)"]
    );
}

#[test]
fn an_empty_range_is_never_a_pass() {
    let world = reviewers(&[]);
    world.okstra("review --fail-on low").exits(1).says("nothing to review");
    assert_eq!(world.json("status")["tasks"], json!([]));
    world.sh(&format!("{ON_A_BRANCH}; rm new.py"));
    world.okstra("review").exits(1).says("nothing to review");
    world.write("garbled.py", b"\x89PNG\0\0");
    world.okstra("review").exits(1).says("nothing to review").says("garbled.py");
    world.sh("git checkout -q --orphan alone; git commit -qm Alone");
    world.okstra("review").exits(1).says("no commit in common").says("--base");
    assert_eq!(world.launches(), [] as [&str; 0]);
}

#[test]
fn fail_on_exits_4_for_an_unrefuted_finding_at_or_above_it() {
    let mut medium = finding("The fee is added again");
    medium["severity"] = json!("medium");
    let mut refuted = finding_at("Everything is lost", "new.py", 1, "x = 1");
    refuted["severity"] = json!("critical");
    let refutation = refuted["evidence"].clone();
    let world = World::new();
    world.worker("a", "", &agreeable(&[medium, refuted]));
    let against = json!({"when": "lost", "verdict": "REFUTED", "reason": "No.", "evidence": refutation});
    world.worker(
        "b",
        "",
        &json!({"votes": [against, {"verdict": "UNVERIFIABLE", "reason": "I cannot tell."}]}),
    );
    world.sh(ON_A_BRANCH);
    world.okstra("review --quick").ok();
    world.okstra("review --quick --fail-on high").ok();
    world.okstra("review --quick --fail-on medium").exits(4).says("1 unrefuted finding at or above medium");
    world.okstra("wait").exits(4);
}

#[test]
fn the_base_is_the_later_fork_point_and_on_the_default_branch_what_was_pushed() {
    let world = reviewers(&[]);
    let base = || text(&world.json("code-review target")["baseCommit"]).to_owned();
    world.sh("git init -q --bare ../remote.git; git remote add origin ../remote.git; git push -q origin main
        git commit -q --allow-empty -m Unpushed");
    assert_eq!(base(), world.sh("git rev-parse origin/main"));
    world.sh(ON_A_BRANCH);
    assert_eq!(base(), world.sh("git rev-parse main"));
    world.sh("git push -q origin topic:main; git commit -q --allow-empty -m More");
    assert_eq!(base(), world.sh("git rev-parse origin/main"));
}

#[test]
fn a_target_creates_nothing_and_says_where_the_review_goes() {
    let world = reviewers(&[]);
    world.sh(&format!("{ON_A_BRANCH}; git checkout -q main; echo 'unsaved = 1' >mine.py"));
    let target = world.json("code-review target --branch topic");
    assert_eq!(
        [&target["ok"], &target["mode"], &target["worktreePath"], &target["round"]],
        [&json!(true), &json!("branch"), &json!(""), &json!(1)]
    );
    assert_eq!(target["headCommit"], world.sh("git rev-parse topic"));
    assert_eq!([&target["uncommitted"], &world.json("code-review target")["uncommitted"]], [false, true]);
    assert!(!world.repo.join(".okstra").exists());

    assert_eq!(world.json("review --branch topic")["report"]["markdown"], target["reviewPath"]);
    assert!(!world.seen("a", "initial").prompt.contains("unsaved"));
    assert_eq!(world.json("code-review target --branch topic")["round"], 2);
    let dated = world.sh(
        "cd ..; okstra code-review target --branch main --date 2020-02-29 --base topic --cwd shop --json",
    );
    assert!(
        dated.contains("main-2020-02-29") && dated.contains(&format!("\"{}\"", world.repo.display())),
        "{dated}"
    );
    world.okstra("code-review target --branch topic --date today").exits(2).says("YYYY-MM-DD");
    world.okstra("review --branch=--output=x").exits(1).says("not a commit");
}

#[test]
fn a_stage_is_reviewed_from_its_recorded_base_and_its_task_stays_where_it_was() {
    use crate::building::{IMPLEMENT, IMPLEMENTATION, Site, stage};
    let site = Site::approved(&format!("{RECORD}{IMPLEMENT}"), &[stage(1, &[]), stage(2, &[1])]);
    site.okstra("review --task-key parts --stage 2").exits(1).says("nothing to review");
    site.okstra(IMPLEMENTATION).ok();
    let target = site.json("code-review target --task-key parts --stage 2");
    assert_eq!(
        [&target["mode"], &target["baseCommit"], &target["headCommit"]],
        [&json!("stage"), &json!(site.head(1)), &json!(site.head(2))]
    );
    let reviewed = site.json("review --task-key parts --stage 2");
    assert_eq!(reviewed["nextRecommendedPhase"], "final-verification");
    assert_eq!(list(&site.seen_at("b", "initial", 3).input["change"]["files"]).len(), 2);

    site.okstra("build --task-key parts").exits(3);
    assert!(!site.seen_at("b", "initial", 4).prompt.contains("Review of stage"));
}

#[test]
fn a_todo_task_that_was_reviewed_still_starts_from_its_stub() {
    let world = reviewers(&[]);
    world.okstra("run --quick --workers a --task-key fee why").ok();
    let row = json!({"newTaskId": "unpaid", "title": "Find unpaid orders", "suggestedType": "error-analysis",
        "autoSpawn": true});
    world.write("../rows.json", json!({"followUps": [row]}).to_string());
    world.okstra("spawn-followups ../rows.json --parent-task-key fee").ok();
    world.sh(ON_A_BRANCH);
    world.okstra("review --quick --workers a --task-key unpaid").ok();
    world.okstra("run --quick --workers b --task-key unpaid").ok();
    assert!(text(&world.seen("b", "initial").input["request"]).contains("Find unpaid orders"));
}
