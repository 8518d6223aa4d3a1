//! What happens to repositories and homes over months ends in a recovery, or in a message that names it.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::probes::*;
use crate::support::{Gate, World, list, text, wait_for};

/// A run whose three analysts wait at a gate, with their pids.
fn held_run() -> (World, Gate, String, Vec<i32>) {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    world.json("backup ../before.db");
    let run = world.detach(QUICK);
    let workers = held.reached_by(3);
    (world, held, run, workers)
}

fn move_repository(world: &mut World, name: &str) {
    let new = world.dir.join(name);
    fs::rename(&world.repo, &new).unwrap();
    world.repo = new;
}

fn await_the_end_of(world: &World, pids: &[i32]) {
    wait_for("the processes to end", || {
        world.processes().iter().all(|(pid, _)| !pids.contains(pid)).then_some(())
    });
}

#[test]
fn a_run_fails_while_its_repository_is_away_and_resumes_in_the_new_place_with_its_replies() {
    let (mut world, held, run, _) = held_run();
    move_repository(&mut world, "renamed");
    held.open();
    let from_outside = format!("cd ..; okstra wait {run} 2>&1 || true; okstra resume {run} 2>&1 || true");
    assert_eq!(world.sh(&from_outside).matches("shop was moved or deleted").count(), 2);
    assert!(!world.dir.join("shop").exists());
    world.assert_tidy();

    let status = world.json("resume");
    assert!(text(&status["report"]["json"]).contains("/renamed/.okstra/"), "{status:#}");
    assert_eq!((analysis_launches(&world), list(&world.report()["findings"]).len()), ([1, 1, 1], 3));
}

#[test]
fn a_run_goes_on_if_okstra_is_used_in_the_new_place_first_and_a_copy_takes_nothing() {
    let (mut world, held, run, _) = held_run();
    world.sh("cp -R . ../copy; cd ../copy; okstra status 2>&1 | grep 'does not know'");
    move_repository(&mut world, "renamed");
    assert_eq!(world.json("status")["tasks"][0]["run"], run);
    held.open();
    assert_eq!(world.json("wait")["state"], "done");
}

#[test]
fn without_its_exports_a_renamed_repository_is_followed_and_a_copy_is_told_the_cause() {
    let mut world = World::with_three_workers("");
    let run = world.json(&format!("run {QUICK}"))["run"].clone();
    world.sh("rm -r .okstra; mkdir ../copies; cp -R . ../copies/shop");
    move_repository(&mut world, "renamed");
    let in_the_copy = world.sh("cd ../copies/shop; okstra status 2>&1; okstra report 2>&1 || true");
    assert_eq!(in_the_copy.matches("shop had tasks, and was moved").count(), 2, "{in_the_copy}");
    // Not every file system records when a folder was made.
    if fs::metadata(&world.repo).unwrap().created().is_ok() {
        assert_eq!(world.json("status")["tasks"][0]["run"], run);
    }
}

#[test]
fn a_folder_that_has_lost_its_repository_is_named_as_the_cause() {
    let (world, held, run, _) = held_run();
    world.sh("mv .git ../away.git");
    held.open();
    world.okstra(&format!("wait {run}")).exits(1).says("shop was moved or deleted");
    world.okstra(&format!("resume {run}")).exits(1).says("shop was moved or deleted");
    world.sh("mv ../away.git .git");
    assert_eq!(world.json("resume")["state"], "done");
}

#[test]
fn a_run_whose_repository_is_deleted_can_be_cancelled() {
    let (mut world, held, run, workers) = held_run();
    world.kill_daemon();
    held.open();
    await_the_end_of(&world, &workers);
    world.sh("git init -q ../elsewhere");
    fs::remove_dir_all(std::mem::replace(&mut world.repo, world.dir.join("elsewhere"))).unwrap();
    let status = world.json(&format!("cancel {run}"));
    assert!(list(&status["attempts"]).iter().all(|attempt| attempt["state"] != "running"), "{status:#}");
    world.json("gc");
    assert!(!world.dir.join("shop").exists());
    world.assert_tidy();
}

fn lose_the_home_under_a_run(how: &str) {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let client = world.start(&format!("run {QUICK}"));
    held.reached_by(3);
    // A monitor writes this just after its worker has started, and `rm` fails on a folder that gains a file.
    wait_for("the monitors' last files", || {
        let written = files_below(&world.home.join("logs"));
        (written.iter().filter(|file| file.ends_with("worker.json")).count() == 3).then_some(())
    });
    world.sh(how);
    client.finish().exits(1).says("was deleted");
    wait_for("every process to end", || world.processes().is_empty().then_some(()));
    assert!(!world.home.join("active").exists());
    world.okstra("status").ok().says("a deleted home's");
}

#[test]
fn a_deleted_home_ends_its_daemon_and_workers_and_tells_the_waiting_client() {
    lose_the_home_under_a_run(r#"rm -rf "$OKSTRA_HOME""#);
}

#[test]
fn a_home_that_is_moved_to_the_trash_is_lost_too() {
    lose_the_home_under_a_run(r#"mv "$OKSTRA_HOME" ../trash"#);
}

#[test]
fn a_deleted_database_ends_its_daemon_and_workers() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let client = world.start(&format!("run {QUICK}"));
    held.reached_by(3);
    world.sh(r#"rm "$OKSTRA_HOME"/okstra.db*"#);
    client.finish().exits(1).says("was deleted");
    wait_for("every process to end", || world.processes().is_empty().then_some(()));
    world.json("status");
    assert!(world.home.join("okstra.db").exists());
}

#[test]
fn a_restore_names_the_run_that_it_forgets_and_stops_its_workers() {
    let (world, _held, run, workers) = held_run();
    assert_eq!(world.json("restore ../before.db")["interrupted"], json!([run]));
    world.okstra(&format!("wait {run}")).exits(1).says("`okstra restore` put back an older database");
    await_the_end_of(&world, &workers);
    wait_for("the monitors to end", || (world.processes().len() == 1).then_some(()));
    assert_eq!(world.json("gc")["runs"], json!([run]));
    assert!(!world.home.join("logs").join(run).exists());
    world.assert_tidy();
}

#[test]
fn two_homes_that_start_the_same_task_at_once_write_different_files() {
    let world = World::with_three_workers("");
    let script = r#"mkdir -m 700 ../other; cp "$OKSTRA_HOME/config.toml" ../other
        for home in "$OKSTRA_HOME" "$WORLD/other"; do OKSTRA_HOME=$home okstra daemon start >/dev/null; done
        for home in "$OKSTRA_HOME" "$WORLD/other"; do
            OKSTRA_HOME=$home okstra run --task-key g/t --quick --workers a why >/dev/null &
        done; wait; find .okstra -name 'final-report-*.md' | wc -l"#;
    assert_eq!(world.sh(script).trim(), "2");
}

#[test]
fn a_client_says_so_when_the_daemon_freezes_under_it() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let client = world.start(&format!("run {QUICK}"));
    held.reached_by(3);
    daemon_identity(&world).unwrap().signal(Signal::SIGSTOP);
    client.finish().exits(1).says("frozen").says("okstra daemon restart");
    world.json("daemon restart");
    held.open();
    assert_eq!(world.json("wait")["state"], "done");
}
