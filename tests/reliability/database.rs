//! A database that cannot be trusted is refused and left as it is, and a backup takes its place.

use std::fs;
use std::path::PathBuf;

use super::probes::*;
use crate::support::{World, text};

/// A stopped home with one finished run, all of it in the database's main file.
fn used_home() -> (World, PathBuf) {
    let world = World::with_three_workers("");
    world.json(&format!("run {QUICK}"));
    world.okstra("daemon stop").ok();
    let database = world.home.join("okstra.db");
    assert_eq!(fs::read(world.home.join("okstra.db-wal")).unwrap().len(), 0);
    (world, database)
}

#[test]
fn a_damaged_database_is_refused_and_left_untouched() {
    let (world, database) = used_home();
    let sound = fs::read(&database).unwrap();
    let mut overwritten = sound.clone();
    overwritten[8192..24576].fill(0x5a);
    for damaged in [&overwritten, &sound[..sound.len() / 2], b"not a database at all", b""] {
        fs::write(&database, damaged).unwrap();
        world.okstra("status").exits(1).says("okstra.db is damaged").says("left untouched");
        assert!(fs::read(&database).unwrap() == damaged);
    }
    fs::write(&database, sound).unwrap();
    world.report();
}

#[test]
fn a_database_from_a_newer_release_is_refused_and_left_untouched() {
    let (world, database) = used_home();
    sql(
        &database,
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         VALUES (9999, 'later', 1, x'00', 0)",
    );
    let before = fs::read(&database).unwrap();
    world.okstra("status").exits(1).says("from a newer okstra").says(okstra::VERSION);
    assert!(fs::read(&database).unwrap() == before);
}

#[test]
fn a_link_to_a_database_that_is_out_of_reach_is_not_replaced() {
    let world = World::new();
    fs::create_dir(&world.home).unwrap();
    std::os::unix::fs::symlink(world.dir.join("unmounted/okstra.db"), world.home.join("okstra.db")).unwrap();
    world.okstra("status").exits(1).says("cannot open");
    let (_other, backup) = used_home();
    world.okstra(&format!("restore {}", backup.display())).exits(1).says("link");
    assert!(world.home.join("okstra.db").is_symlink());
}

#[test]
fn a_backup_taken_during_a_run_can_be_restored() {
    let world = World::with_three_workers(r#"[ -e "$WORLD/held.gate" ] && during initial && gate held"#);
    let finished = text(&world.json(&format!("run {QUICK}"))["run"]).to_owned();
    let report = world.report();
    let held = world.gate("held");
    let running = world.detach(QUICK);
    held.reached_by(3);

    let backup = PathBuf::from(text(&world.json("backup ../saved.db")["path"]));
    assert_eq!(sql(&backup, "PRAGMA integrity_check"), ["ok"]);
    let taken = fs::read(&backup).unwrap();
    world.okstra("backup ../saved.db").exits(1).says("exists");
    world.okstra("backup README.md/below").exits(1).says("README.md");
    assert!(fs::read(&backup).unwrap() == taken);

    world.kill_daemon();
    world.sh(r#"rm "$OKSTRA_HOME"/okstra.db*; cp ../saved.db "$OKSTRA_HOME/okstra.db""#);
    held.open();
    assert_eq!(world.json(&format!("report {finished}")), report);
    assert_eq!(world.json(&format!("wait {running}"))["state"], "done");
    assert_eq!(analysis_launches(&world), [2, 2, 2]);
}

#[test]
fn a_backup_is_not_mixed_with_the_log_of_the_database_that_it_replaces() {
    let world = World::with_three_workers("");
    world.json(&format!("run {QUICK}"));
    world.json("backup ../saved.db");
    let report = world.report();
    world.json(&format!("run {QUICK}"));
    world.kill_daemon();
    world.sh(r#"cp ../saved.db "$OKSTRA_HOME/okstra.db""#);
    assert_eq!(world.report(), report);
    assert_eq!(sql(&world.home.join("okstra.db"), "PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn restore_keeps_what_it_replaces_and_a_later_run_overwrites_no_report() {
    let world = World::with_three_workers("");
    let run = || world.json(&format!("run --task-key fee --type error-analysis {QUICK}"));
    let known = run()["run"].clone();
    world.json("backup ../saved.db");
    let forgotten = run();
    let its_report = text(&forgotten["report"]["json"]);
    let written = world.read(its_report);
    let last_event = sql(&world.home.join("okstra.db"), "SELECT max(seq) || '' FROM events").remove(0);
    // It starts a daemon again as soon as there is none.
    let follower = world.start("events --follow");

    let kept = PathBuf::from(text(&world.json("restore ../saved.db")["replacedKeptAt"]));
    assert_eq!(world.report()["header"]["run"], known);
    assert_eq!(sql(&kept, "SELECT id FROM runs ORDER BY number"), [text(&known), text(&forgotten["run"])]);
    assert_ne!(text(&run()["report"]["json"]), its_report);
    assert_eq!(world.read(its_report), written);
    world.okstra(&format!("events --after {last_event}")).ok().says("run-created");
    assert_eq!(sql(&world.home.join("okstra.db"), "PRAGMA integrity_check"), ["ok"]);
    follower.signal(nix::sys::signal::Signal::SIGKILL);
    follower.finish();
}

#[test]
fn restore_mends_a_damaged_database_and_takes_only_a_sound_backup() {
    let (world, database) = used_home();
    let report = world.report();
    world.json("backup ../saved.db");
    let daemon = world.daemon_pid();
    for wrong in ["README.md", "missing.db", "shop"] {
        world.okstra(&format!("restore {wrong}")).exits(1).says(wrong);
    }
    assert_eq!(world.daemon_pid(), daemon);

    world.okstra("daemon stop").ok();
    fs::write(&database, "damaged").unwrap();
    world.okstra("status").exits(1).says("okstra restore");
    let journal = world.write(world.home.join("okstra.db-journal"), "of the old one");
    let kept = text(&world.json("restore ../saved.db")["replacedKeptAt"]).to_owned();
    assert_eq!([world.read(&kept), world.read(kept + "-journal")], ["damaged", "of the old one"]);
    assert!(!journal.exists());
    assert_eq!(world.report(), report);
}
