//! Freeing space loses no work.

use serde_json::json;

use super::probes::*;
use crate::support::{World, list, text};

const LEAVE_WORK: &str = "echo edited >>README.md; echo new >untracked.txt";

#[test]
fn gc_frees_the_logs_of_finished_runs_and_nothing_else() {
    let world = World::with_three_workers(r#"[ -e "$WORLD/held.gate" ] && during initial && gate held"#);
    let finished = world.json(&format!("run {QUICK}"));
    let (run, report) = (text(&finished["run"]), world.report());
    let held = world.gate("held");
    let running = world.detach(QUICK);
    held.reached_by(3);

    let logs = world.home.join("logs").join(run);
    assert_eq!(world.json("gc --dry-run")["runs"], json!([run]));
    assert!(logs.exists());
    let freed = world.json("gc");
    assert!(freed["runs"] == json!([run]) && freed["bytes"].as_u64() > Some(0) && !logs.exists(), "{freed}");
    assert_eq!(world.json("gc")["runs"], json!([]));
    world.okstra(&format!("logs {run}")).ok().says("has no logs");
    assert_eq!(world.json(&format!("report {run}")), report);
    assert!(world.read(world.run_file(&finished, "worker-results", "a-worker")).contains("found by a-a"));

    held.open();
    world.json(&format!("wait {running}"));
    assert_eq!(analysis_launches(&world), [2, 2, 2]);
}

#[test]
fn what_a_cancelled_worker_left_is_saved_under_a_ref() {
    let world = World::with_three_workers(&first_analysis_of("a", &format!("{LEAVE_WORK}; gate held")));
    let held = world.gate("held");
    let run = world.detach(QUICK);
    held.reached_by(1);
    world.kill_daemon();
    world.sh(r#"rm -r "$TMPDIR""#);
    world.json(&format!("cancel {run}"));
    let saved = world.in_okstras_repository("git for-each-ref --format='%(refname)' refs/okstra/rescued");
    let errors = world.read(world.run_file(&status(&world, &run), "logs", "errors"));
    assert!(errors.contains(&saved), "the user is not told of {saved}: {errors}");
    assert_eq!(world.restore_rescued(&errors, "."), "README.md\nuntracked.txt");
    world.assert_tidy();
}

#[test]
fn a_worktree_whose_work_cannot_be_saved_is_kept_until_gc_can() {
    let world = World::with_three_workers(&first_analysis_of("a", &format!("{LEAVE_WORK}; gate held")));
    let held = world.gate("held");
    let run = world.detach(QUICK);
    held.reached_by(1);
    let in_the_way = world
        .write(world.in_okstras_repository("echo $PWD/refs/okstra/rescued"), world.sh("git rev-parse HEAD"));
    world.json(&format!("cancel {run}"));
    world.okstra("gc").exits(1).says(&format!("Kept run {run}"));
    assert_eq!(world.read(world.home.join(format!("worktrees/okstra-{run}/untracked.txt"))), "new\n");

    std::fs::remove_file(in_the_way).unwrap();
    let freed = world.json("gc");
    world.restore_rescued(text(&list(&freed["saved"])[0]), ".");
    assert_eq!(world.read("untracked.txt"), "new\n");
    world.assert_tidy();
}
