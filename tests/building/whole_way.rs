//! `okstra build`, from a request to a pull request.

use serde_json::json;

use super::*;
use crate::support::{RECORD, wait_for};

#[test]
fn a_fork_and_a_join_go_from_a_request_to_a_pull_request() {
    let site = Site::new(
        r#"executing && { [ $n = 3 ] && cat part1.txt part2.txt >"$WORLD/joined" || gate fork; implement; }"#,
    );
    let fork = site.gate("fork");
    let asked = site.okstra("build --task-key parts 'Add the parts' --json").exits(3).json();
    assert_eq!(asked["waitingFor"], "approval");
    assert!(text(&asked["message"]).contains("sh tests/part3.sh"), "{asked:#}");
    assert_eq!(site.sh("git branch --list 'okstra/*'"), "");
    site.follow(&asked).ok();

    let building = site.start("build --task-key parts --json");
    fork.reached_by(2);
    fork.open();
    let asked = building.finish().exits(3).json();
    assert_eq!(site.read("../joined"), "right\nright\n");
    assert_eq!(asked["waitingFor"], "handoff");
    assert_eq!(site.remote("branch --format='%(refname:short)'"), "main");

    site.follow(&asked).ok();
    assert_eq!(site.remote(&format!("rev-parse {TASK_BRANCH}")), site.head(3));
    assert_eq!(site.remote(&format!("diff --name-only main {TASK_BRANCH}")).lines().count(), 6);
    let body = site.read("../pr-body");
    for traced in ["Add part 1", "Add part 3", "sh tests/part2.sh", &site.head(3)[..12]] {
        assert!(body.contains(traced), "{traced} is not in:\n{body}");
    }
    let handoff = &site.report()["handoff"];
    assert_eq!(handoff["pullRequest"], "https://example.com/pull/7");
    assert_eq!(list(&handoff["commands"]).iter().filter(|ran| ran["exitCode"] == 0).count(), 3);
    assert_eq!(site.json("status parts")["nextRecommendedPhase"], "done");
    site.assert_tidy();

    let launches = site.launches();
    site.okstra("build --task-key parts").ok();
    assert_eq!(site.launches(), launches);
}

#[test]
fn a_blocking_question_stops_the_build_and_its_answer_reaches_the_planner() {
    let mut curious = planning(&fork_and_join());
    curious["replies"]["initial"] = json!({"findings": [], "questions": [{"question": "Keep the fee?", "why": "It decides the sum.", "blocking": true}]});
    let site = Site::staffed(RECORD, &[curious, planning(&fork_and_join())]);
    let asked = site.okstra("build --task-key parts 'Add the parts' --json").exits(3).json();
    assert_eq!(asked["waitingFor"], "answer");
    site.okstra("answer parts Q9 yes").exits(1).says("Q1 Keep the fee?");
    site.okstra("answer parts Q1 'Keep half of it'").ok();
    assert_eq!(site.okstra("build --task-key parts --json").exits(3).json()["waitingFor"], "approval");
    assert!(site.seen_at("a", "plan", 2).prompt.contains("Keep half of it"));
}

#[test]
fn the_demo_goes_the_whole_way_with_one_correction_round() {
    let world = World::new();
    let ran = world.okstra("demo build").ok().says("scripted").says("STEP:2").says("correction round 1");
    ran.says("okstra/demo/refunds/task was pushed");
    let pushed = world.sh("git -C ../home/demo*/*/remote.git show okstra/demo/refunds/task:refund.sh");
    assert!(!pushed.contains("charge"), "{pushed}");
}

#[test]
#[ignore = "needs tmux: .ci/steps/building runs it"]
fn on_a_terminal_build_asks_for_the_approval_and_the_base() {
    let site = Site::new(IMPLEMENT);
    site.link_tool("tmux").expect("tmux");
    let tmux = |words: &str| site.sh(&format!("tmux -S ../tmux.sock {words}"));
    let shows = |words: &str| wait_for(words, || tmux("capture-pane -pJ -S -").contains(words).then_some(()));
    tmux(
        "new-session -d 'okstra build --panes off --task-key parts \"Add the parts\"; echo ended with $?; sleep 100'",
    );
    shows("Approve it? [y/N]");
    assert_eq!(site.statuses(), ["pending"; 3]);
    tmux("send-keys y Enter");
    shows("Type the base branch");
    assert!(!site.dir.join("gh-calls").exists());
    site.sh("for draft in .okstra/tasks/general/parts/handoff/*.md; do echo 'My own words.' >>$draft; done");
    tmux("send-keys main Enter");
    shows("ended with 0");
    assert!(site.read("../pr-body").ends_with("My own words.\n"));
    assert_eq!(site.count("a plan"), 1);
}
