//! One daemon serves a home, whatever state the last one left it in.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::own_daemon::serve;
use super::probes::*;
use crate::support::{Running, World, okstrad_program, text, wait_for};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn socket(world: &World) -> PathBuf {
    okstra::socket_path(&world.home).unwrap()
}

#[test]
fn racing_clients_share_one_daemon_in_a_new_home_and_over_a_stale_socket() {
    let world = World::new();
    for _ in 0..2 {
        let clients = [(); 16].map(|()| world.start("daemon start --json"));
        let pids = clients.map(|client| client.finish().ok().json()["pid"].take());
        assert!(pids.iter().all(|pid| pid.is_u64() && *pid == pids[0]), "{pids:?}");
        wait_for("the losers to leave", || (world.processes().len() == 1).then_some(()));
        world.kill_daemon();
        assert!(socket(&world).exists());
        assert_eq!(world.json("daemon status")["running"], false);
    }
}

#[test]
fn the_home_is_private_and_a_second_daemon_is_refused() {
    let world = World::new();
    let state = world.json("daemon start");
    assert_eq!((text(&state["version"]), &state["protocol"]), (okstra::VERSION, &json!(okstra::PROTOCOL)));
    let modes = [&world.home, Path::new(text(&state["socket"])), &world.home.join("okstra.db")].map(mode);
    assert_eq!(modes, [0o700, 0o600, 0o600]);
    Running::start(world.command(okstrad_program()).arg("serve")).finish().exits(1).says("already serves");
    assert_eq!(world.json("daemon status"), state);

    world.okstra("daemon stop").ok();
    assert!(!socket(&world).exists());
    world.okstra("daemon logs").ok().says("serving").says("stopping");
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn a_deleted_socket_is_bound_again_by_the_same_daemon() {
    let world = World::new();
    let before = world.json("daemon start");
    fs::remove_file(socket(&world)).unwrap();
    world.okstra("status").ok();
    assert_eq!(world.json("daemon status"), before);
}

#[test]
fn a_home_too_long_for_a_socket_gets_a_short_private_one() {
    let mut world = World::new();
    world.home = world.dir.join("a long name ".repeat(12)).join("홈");
    world.env.insert("OKSTRA_HOME".into(), world.home.display().to_string());
    world.okstra("demo").ok();
    let (socket, pid) = (socket(&world), world.daemon_pid());
    assert!(socket.as_os_str().len() <= 103);
    assert_eq!([socket.parent().unwrap(), &socket].map(mode), [0o700, 0o600]);

    fs::remove_dir_all(socket.parent().unwrap()).unwrap();
    world.okstra("status").ok();
    std::os::unix::fs::symlink(&world.home, world.dir.join("link")).unwrap();
    world.env.insert("OKSTRA_HOME".into(), "../link".into());
    assert_eq!(world.daemon_pid(), pid, "every name of a home leads to one daemon");

    fs::set_permissions(socket.parent().unwrap(), fs::Permissions::from_mode(0o777)).unwrap();
    world.okstra("status").exits(1).says("is not a private folder");
}

#[test]
fn the_reason_why_the_daemon_cannot_start_reaches_the_client() {
    let world = World::new();
    fs::write(&world.home, "a file").unwrap();
    world.okstra("status").exits(1).says("the daemon cannot start").says(world.home.to_str().unwrap());
    fs::remove_file(&world.home).unwrap();
    world.write(world.home.join("logs"), "a file");
    let error = world.okstra("status --json").exits(1).json()["error"].take();
    assert!(error["kind"] == "io" && text(&error["message"]).contains("logs"), "{error}");
    fs::remove_file(world.home.join("logs")).unwrap();
    world.okstra("status").ok();
}

#[test]
fn restart_replaces_a_daemon_that_no_longer_answers() {
    let world = World::new();
    world.okstra("daemon start").ok();
    let frozen = daemon_identity(&world).unwrap();
    frozen.signal(Signal::SIGSTOP);
    assert_ne!(world.json("daemon restart")["pid"], frozen.pid);
    assert!(!frozen.is_alive());
}

#[test]
fn a_services_daemon_takes_over_from_one_that_a_client_started() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let client = world.start(&format!("run {QUICK}"));
    held.reached_by(3);
    let service = Running::start(world.command(okstrad_program()).args(["serve", "--take-over"]));
    wait_for("the take-over", || world.daemon_pid().filter(|pid| *pid as u32 == service.child.id()));
    held.open();
    client.finish().ok();
    assert_eq!(analysis_launches(&world), [1, 1, 1]);
}

/// What the daemon answers to a client of another release.
fn answer_to(world: &World, version: &str, protocol: u64) -> Value {
    let params = json!({"argv": ["status"], "cwd": world.repo, "version": version, "protocol": protocol});
    let mut stream = okstra::connect(&world.home).unwrap();
    writeln!(stream, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "cli.run", "params": params}))
        .unwrap();
    serde_json::from_str(&BufReader::new(stream).lines().next().unwrap().unwrap()).unwrap()
}

#[test]
fn clients_of_other_releases_are_told_both_versions_and_the_run_goes_on() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    world.detach(QUICK);
    let names_both =
        |said: &Value, theirs| text(said).contains(theirs) && text(said).contains(okstra::VERSION);

    let served = answer_to(&world, "99.0.0", okstra::PROTOCOL)["result"].take();
    assert!(served["exitCode"] == 0 && names_both(&served["stderr"], "99.0.0"), "{served}");
    assert_eq!(answer_to(&world, "0.0.1", okstra::PROTOCOL)["result"]["stderr"], "");
    for (version, protocol, fix) in [
        ("99.0.0", okstra::PROTOCOL + 1, "okstra daemon restart"),
        ("0.0.1", okstra::PROTOCOL - 1, "Upgrade"),
    ] {
        let error = answer_to(&world, version, protocol)["error"].take();
        assert!(error["data"]["kind"] == "version-skew" && names_both(&error["message"], version), "{error}");
        assert!(text(&error["data"]["hint"]).contains(fix), "{error}");
    }
    held.open();
    assert_eq!(world.json("wait")["state"], "done");
}

#[test]
fn the_client_shows_a_protocol_refusal_and_can_still_stop_that_daemon() {
    let world = World::new();
    let daemon = serve(&world, &[]);
    let refusal = answer_to(&world, "99.0.0", okstra::PROTOCOL + 1);
    // The real daemon keeps the lock, and a stand-in on its socket refuses this client as it refused that one.
    fs::remove_file(socket(&world)).unwrap();
    let stand_in = UnixListener::bind(socket(&world)).unwrap();
    std::thread::spawn(move || {
        for mut stream in stand_in.incoming().flatten().take(2) {
            BufReader::new(&stream).read_line(&mut String::new()).unwrap();
            writeln!(stream, "{refusal}").unwrap();
        }
    });
    world.okstra("status").exits(1).says("speaks protocol").says("okstra daemon restart");
    world.okstra("daemon stop").ok();
    daemon.finish().ok();
    assert!(socket(&world).exists(), "a daemon removes only the socket that it bound");
}

#[test]
fn a_run_goes_on_when_an_upgrade_replaces_the_programs() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let installed = world.dir.join("bin/okstrad");
    // Copied by another process: a file that this one had open for writing could not be run at once.
    let install =
        || world.sh(&format!("rm -f ../bin/okstrad; cp '{}' ../bin/okstrad", okstrad_program().display()));
    install();
    Running::start(world.command(&installed).args(["local", "--", "daemon", "start"])).finish().ok();
    world.detach(QUICK);
    held.reached_by(3);
    install();
    held.open();
    let status = world.json("wait");
    assert!(crate::support::list(&status["attempts"]).iter().all(|attempt| attempt["state"] == "ok"));
    assert_eq!(world.launches().len(), 6);
}
