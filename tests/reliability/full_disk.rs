//! A full disk or a read-only project gives a clear error, and the run resumes once that is mended.
//! Each test mounts its own small disks, in a user and mount namespace of its own.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::probes::*;
use crate::support::{Ran, Running, World, agreeable, classes, finding, list, text};

const INSIDE: &str = "OKSTRA_TEST_IN_NAMESPACE";
const HOLD: &str = r#"during "$HOLD_AT" && gate held"#;
const UPHELD: [&str; 3] =
    ["found by a-a: full-consensus", "found by b-b: full-consensus", "found by c-c: full-consensus"];

/// Runs the calling test again inside new namespaces, and `body` there.
fn in_a_namespace(body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut again = Command::new("unshare");
    again.args(["--user", "--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
    let output = again.args(["--exact", &test, "--ignored"]).env(INSIDE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

fn run_tool(tool: &str, options: &str, path: &Path) {
    Running::start(Command::new(tool).args(options.split(' ')).arg(path)).finish().ok();
}

/// A folder of a world, moved to a small disk.
struct Disk(PathBuf);

impl Disk {
    fn at(world: &World, folder: &Path) -> Self {
        world.sh(&format!("cd /; mv '{0}' '{0}.moved'; mkdir '{0}'", folder.display()));
        run_tool("mount", "-t tmpfs -o size=16m,mode=700 tmpfs", folder);
        world.sh(&format!("cp -a '{0}.moved/.' '{0}'", folder.display()));
        Self(folder.into())
    }

    fn fill(&self) {
        let mut filler =
            std::fs::File::options().create(true).append(true).open(self.0.join(".filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
    }

    fn free(&self) {
        std::fs::remove_file(self.0.join(".filler")).unwrap();
    }

    fn remount(&self, mode: &str) {
        run_tool("mount", &format!("-o remount,bind,{mode}"), &self.0);
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        run_tool("umount", "--lazy", &self.0);
    }
}

#[track_caller]
fn blames_the_disk(ran: Ran) {
    println!("{}{}", ran.stdout, ran.stderr);
    ran.exits(1).says("disk space");
}

#[track_caller]
fn resumes_and_repeats_nothing(world: &World) {
    let status = world.json("resume");
    assert!(list(&status["attempts"]).iter().all(|attempt| attempt["state"] == "ok"), "{status:#}");
    assert_eq!(world.launches().len(), 6);
    assert_eq!(classes(&world.report()), UPHELD);
    assert!(world.read(text(&status["report"]["markdown"])).contains("found by"));
    world.assert_tidy();
}

/// Breaks the disk under `folder` while the workers of each batch run, with and without a restart after it.
fn mid_run(folder: fn(&World) -> &Path, damage: fn(&Disk), mend: fn(&Disk), error: fn(Ran)) {
    for (kind, restart) in [("initial", false), ("initial", true), ("reverify-r1", false)] {
        let mut world = World::with_three_workers(HOLD);
        world.env.insert("HOLD_AT".into(), kind.into());
        let (held, disk) = (world.gate("held"), Disk::at(&world, folder(&world)));
        world.detach(QUICK);
        held.reached_by(3);
        damage(&disk);
        held.open();
        error(world.okstra("wait"));
        if restart {
            world.kill_daemon();
            error(world.okstra("wait"));
        }
        mend(&disk);
        resumes_and_repeats_nothing(&world);
    }
}

#[test]
#[ignore = "needs user namespaces: .ci/steps/full-disk runs it"]
fn the_home_fills_while_workers_run() {
    in_a_namespace(|| mid_run(|world| &world.home, Disk::fill, Disk::free, blames_the_disk));
}

#[test]
#[ignore = "needs user namespaces: .ci/steps/full-disk runs it"]
fn the_project_fills_while_workers_run() {
    in_a_namespace(|| mid_run(|world| &world.repo, Disk::fill, Disk::free, blames_the_disk));
}

fn blames_the_mount(ran: Ran) {
    println!("{}{}", ran.stdout, ran.stderr);
    ran.exits(1).says("Read-only file system").says("writable");
}

#[test]
#[ignore = "needs user namespaces: .ci/steps/full-disk runs it"]
fn the_project_turns_read_only_while_workers_run() {
    let (protect, allow) = (|disk: &Disk| disk.remount("ro"), |disk: &Disk| disk.remount("rw"));
    in_a_namespace(|| mid_run(|world| &world.repo, protect, allow, blames_the_mount));
}

#[test]
#[ignore = "needs user namespaces: .ci/steps/full-disk runs it"]
fn a_project_is_read_only_from_the_start() {
    in_a_namespace(|| {
        let world = World::with_three_workers("");
        let disk = Disk::at(&world, &world.repo);
        disk.remount("ro");
        blames_the_mount(world.okstra(&format!("run {QUICK}")));
        assert_eq!(world.launches(), [""; 0]);
        disk.remount("rw");
        resumes_and_repeats_nothing(&world);
    });
}

#[test]
#[ignore = "needs user namespaces: .ci/steps/full-disk runs it"]
fn a_full_home_refuses_a_run_and_gc_can_still_free_it() {
    in_a_namespace(|| {
        let world = World::with_three_workers("[ -e \"$WORLD/freed\" ] || head -c 1000000 /dev/zero >&2");
        let disk = Disk::at(&world, &world.home);
        disk.fill();
        blames_the_disk(world.okstra("status"));
        disk.free();
        world.json(&format!("run {QUICK}"));
        world.okstra("daemon stop").ok();

        disk.fill();
        blames_the_disk(world.okstra(&format!("run {QUICK}")));
        world.assert_tidy();
        assert_eq!(classes(&world.report()), UPHELD);
        world.okstra("gc").ok().says("1 finished run");
        world.write("../freed", "");
        world.okstra("daemon restart").ok();
        world.json(&format!("run {QUICK}"));
        world.assert_tidy();
    });
}

#[test]
#[ignore = "needs user namespaces: .ci/steps/full-disk runs it"]
fn a_reply_that_does_not_fit_is_held_until_there_is_room() {
    in_a_namespace(|| {
        let world = World::with_three_workers("");
        let mut script = agreeable(&[finding("found by long")]);
        script["replies"]["initial"]["padding"] = json!("x".repeat(1_000_000));
        world.worker("long", "during initial && gate held", &script);
        let (held, disk) = (world.gate("held"), Disk::at(&world, &world.home));
        let run = world.detach("--quick --workers a,long why");
        held.reached_by(1);
        crate::support::wait_for("a", || {
            (analysis_states(&status(&world, &run), "a") == ["ok"]).then_some(())
        });
        disk.fill();
        held.open();
        blames_the_disk(world.okstra("wait"));
        world.kill_daemon();
        blames_the_disk(world.okstra("wait"));
        disk.free();
        assert_eq!(analysis_states(&world.json("resume"), "long"), ["ok"]);
        assert_eq!(list(&world.report()["findings"]).len(), 2);
        world.assert_tidy();
    });
}
