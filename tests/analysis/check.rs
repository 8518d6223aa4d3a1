//! `--check`: the user's command, run on the snapshot before the analysis.

use serde_json::json;

use super::{ALONE, assert_holds, with_one_worker};
use crate::support::{RECORD, World};

/// Its worker copies the check's log to `log`, and lists its own worktree's dirt in `dirt`.
fn world() -> World {
    with_one_worker(&format!(
        r#"{RECORD}cp "$(sed -n 's/^Its output is in \(.*\)\. Read.*/\1/p' "$seen.md")" "$WORLD/log"
        git status --porcelain --ignored >"$WORLD/dirt""#
    ))
}

#[test]
fn workers_get_the_failure_count_and_the_logs_of_a_flaky_check() {
    let world = world();
    world.write("flaky.sh", "echo >>tries; [ $(wc -l <tries) -ne 2 ] || { echo 'fee was 206' >&2; exit 1; }");
    world.okstra(&format!("{ALONE} --check 'sh flaky.sh' --repeat 3 why")).ok().says("failed 1 of 3 times");
    assert_holds(world.seen("a", "initial").prompt, "failed 1 of 3 times");
    assert_holds(world.read("../log"), "fee was 206");
    assert_eq!(world.read("../dirt"), "");
    assert!(!world.repo.join("tries").exists());
    world.okstra("logs").ok().says("fee was 206");
    world.okstra("run --repeat 3 why").exits(2).says("--check");
    world.assert_tidy();
}

#[test]
fn a_projects_setup_runs_only_once_approved_and_synced_files_reach_only_the_check() {
    let world = world();
    world.sh("echo .env >.gitignore; echo from-env >.env");
    let worktree = json!({"sync": [".env", "absent"], "setup": "echo >>$WORLD/shared/set-up; cp .env built"});
    world.write(
        ".okstra/project.json",
        json!({"worktree": worktree, "sandbox": world.shared_with_sandbox()}).to_string(),
    );
    world.okstra(&format!("{ALONE} why")).ok();

    let ask = format!("{ALONE} --check 'cat built' --repeat 2 why");
    let waiting = world.okstra(&format!("{ask} --json")).exits(3).json();
    assert_eq!(waiting["waitingFor"], "approval");
    assert_holds(&waiting["message"], "cp .env built");
    world.okstra("resume").exits(3).says("--approve-setup");
    assert!(!world.dir.join("shared/set-up").exists());

    // What is approved is what was shown.
    world.write(".okstra/project.json", r#"{"worktree": {"setup": "exit 1"}}"#);
    world.okstra("resume --approve-setup").ok().says("failed 0 of 2 times");
    assert_eq!(world.read("../shared/set-up"), "\n");
    assert_holds(world.read("../log"), "from-env");
    assert_eq!(world.read("../dirt"), "");
}

#[test]
fn a_setup_that_fails_ends_the_run_before_anything_is_spent_and_resume_tries_it_again() {
    let world = world();
    world.write(".okstra/project.json", json!({"worktree": {"setup": ["cat $WORLD/shared/mended", "true"]}, "sandbox": world.shared_with_sandbox()}).to_string());
    world.okstra(&format!("{ALONE} --check true --approve-setup why")).exits(1).says("worktree.setup failed");
    assert!(world.launches().is_empty());
    world.write("../shared/mended", "");
    world.okstra("resume").ok().says("failed 0 of 1 time");
}

#[test]
fn cancel_stops_a_check_that_hangs() {
    let world = world();
    let gate = world.gate("check");
    world.program("hang", "gate check");
    let run = world.detach("--workers a --check hang why");
    gate.reached_by(1);
    assert_eq!(world.json(&format!("cancel {run}"))["state"], "cancelled");
    world.assert_tidy();
}
