//! Old runs are freed by themselves, and what they concluded stays.

use serde_json::json;

use super::probes::*;
use crate::support::{World, text, wait_for};

/// Makes every run so far forty days old. The daemon is left stopped.
fn let_time_pass(world: &World) {
    world.okstra("daemon stop").ok();
    let backdate = "UPDATE runs SET updated_at = strftime('%FT%TZ', 'now', '-40 days')";
    sql(&world.home.join("okstra.db"), backdate);
}

fn snapshots(world: &World) -> String {
    world.in_okstras_repository("git for-each-ref --format='%(refname:lstrip=3)' refs/okstra/snapshots")
}

#[test]
fn the_daemon_frees_a_run_after_thirty_days_unless_it_is_told_otherwise() {
    let world = World::with_three_workers("");
    let old = world.json(&format!("run {QUICK}"));
    let (run, report) = (text(&old["run"]), world.report());
    let (logs, prompt) = (world.home.join("logs").join(run), world.run_file(&old, "prompts", "a-worker"));
    world.configure("gc_after = \"8w\"");
    let_time_pass(&world);
    let young = world.json(&format!("run {QUICK}"));
    assert!(logs.exists());
    assert_eq!(world.json("gc --older-than 41d")["runs"], json!([]));
    assert_eq!(world.json("gc --older-than 39d --dry-run")["runs"], json!([run]));

    world.sh(r#"sed -i.bak /gc_after/d "$OKSTRA_HOME/config.toml"; okstra daemon restart"#);
    wait_for("the old snapshot to go", || (snapshots(&world) == text(&young["run"])).then_some(()));
    assert!(!logs.exists() && !prompt.exists());
    assert!(world.home.join("logs").join(text(&young["run"])).exists());
    let with_prompts = "SELECT DISTINCT run FROM invocations WHERE prompt != ''";
    assert_eq!(sql(&world.home.join("okstra.db"), with_prompts), [text(&young["run"])]);
    assert_eq!(world.json(&format!("report {run}")), report);
    assert!(world.read(world.run_file(&old, "worker-results", "a-worker")).contains("found by a-a"));
    assert_eq!(world.json("gc --older-than 39d")["runs"], json!([]));
    world.okstra("gc --older-than soon").exits(2).says("30d");
    world.okstra("gc --older-than 6M").exits(2).says("minutes or months");
}

#[test]
fn a_branch_keeps_its_last_snapshot_for_as_long_as_it_exists() {
    let world = World::with_three_workers("");
    let review = |edit: &str| {
        world.sh(edit);
        text(&world.json("review --quick --workers a")["run"]).to_owned()
    };
    review("git switch -qc topic; echo one >>README.md");
    let last = review("echo two >>README.md");
    let findings = world.json("findings");
    world.json("gc --older-than 0");
    assert_eq!((snapshots(&world), world.json("findings")), (last.clone(), findings));
    let shown = world.in_okstras_repository(&format!("git show okstra/snapshots/{last}:README.md"));
    assert!(shown.ends_with("two"), "{shown}");
    world.sh("git switch -q main; git branch -qD topic; okstra gc --older-than 0");
    assert_eq!(snapshots(&world), "");
}

#[test]
fn a_run_that_failed_can_be_resumed_until_it_is_old() {
    let world = World::with_three_workers(r#"[ -e "$WORLD/mended" ] || exit 1"#);
    let check = "--check 'true postgres://app:Zk81madeUpXq7w@db/shop'";
    let old = world.okstra(&format!("run --json --task-key g/old {check} {QUICK}")).exits(1).json();
    let run = text(&old["run"]);
    let (password, prompt) =
        (world.home.join("passwords").join(run), world.run_file(&old, "prompts", "a-worker"));
    world.json("gc");
    assert!(password.exists() && prompt.exists());
    world.configure("gc_after = \"8w\"");
    let_time_pass(&world);
    let young = world.okstra(&format!("run --json {QUICK}")).exits(1).json();

    world.sh("okstra gc --older-than 30d; okstra gc; : >../mended");
    assert!(!password.exists() && !prompt.exists());
    assert_eq!(snapshots(&world), text(&young["run"]));
    assert_eq!(world.json("gc --older-than 30d")["runs"], json!([]));
    world.okstra(&format!("resume {run}")).exits(1).says("too old").says("okstra run --type");
    assert_eq!(status(&world, run)["nextAction"], "restart");
    assert_eq!(world.json("resume")["state"], "done");
}
