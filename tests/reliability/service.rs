//! `okstra service`, against stand-ins for `systemctl` and `launchctl`, and systemd's own offline tools.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::probes::*;
use crate::support::{PATIENCE, Ran, Running, World, list, text, wait_for};

const STAND_IN: &str = r#"echo "$*" >>"$WORLD/asked"
case "$*" in
*" start "* | bootstrap*) : >"$WORLD/active" ;;
*" stop "* | *" disable "* | bootout*) rm -f "$WORLD/active" ;;
*" is-active "* | print*) [ -e "$WORLD/active" ] ;;
esac"#;

/// Its home has a name that unit files and XML must each escape.
fn with_managers() -> World {
    let mut world = World::new();
    world.program("systemctl", STAND_IN);
    world.program("launchctl", STAND_IN);
    world.home = world.dir.join("h %h $x <&\"@PATH@");
    world.env.insert("OKSTRA_HOME".into(), world.home.display().to_string());
    world
}

fn paths(service: &Value) -> Vec<PathBuf> {
    list(&service["files"]).iter().map(|file| text(&file["path"]).into()).collect()
}

#[test]
fn install_status_and_uninstall_agree_under_each_manager() {
    for manager in ["systemd", "launchd"] {
        let world = with_managers();
        let service = |verb: &str| world.json(&format!("service {verb} --manager {manager}"));
        let state = |service: Value| [&service["installed"], &service["active"]].map(|is| *is == true);

        let planned = service("install --dry-run");
        assert!(!world.dir.join("asked").exists() && !world.home.exists() && !paths(&planned)[0].exists());
        assert_eq!(state(service("status")), [false, false]);
        world.okstra("daemon start").ok();
        let installed = service("install");
        assert_eq!(world.daemon_pid(), None, "the client's daemon makes way");
        assert_eq!(installed["commands"], planned["commands"]);
        assert_eq!(state(service("install")), [true, true]);
        assert_eq!(state(service("uninstall --dry-run")), [true, false]);
        assert_eq!(state(service("status")), [true, true]);
        assert_eq!(state(service("uninstall")), [false, false]);
        assert!(paths(&installed).iter().all(|path| path.starts_with(&world.env["HOME"]) && !path.exists()));
        assert!(world.home.join("okstra.db").exists());
    }
}

#[test]
fn with_no_manager_install_says_so_and_leaves_nothing_installed() {
    let world = World::new();
    world.okstra("service install --manager systemd").exits(1).says("not on PATH");
    world.program("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    world.okstra("service install --manager systemd").exits(1).says("Failed to connect to bus");
    assert_eq!(world.json("service status --manager systemd")["installed"], false);
}

#[test]
fn a_service_that_does_not_come_up_fails_its_install() {
    let world = World::new();
    world.program("systemctl", r#"case "$*" in *is-active*) exit 3 ;; esac"#);
    world.okstra("service install --manager systemd").exits(1).says("did not come up").says("journalctl");
}

#[test]
fn the_launchd_agent_parses_and_its_command_serves_the_home() {
    let world = with_managers();
    let file = paths(&world.json("service install --manager launchd")).remove(0);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o022, 0);
    let agent: Value = plist::from_file(&file).unwrap();
    assert_eq!(agent["Label"], *file.file_stem().unwrap().to_string_lossy());
    assert_eq!(agent["EnvironmentVariables"], json!({"OKSTRA_HOME": world.home, "PATH": world.env["PATH"]}));
    assert_eq!(
        (&agent["KeepAlive"], &agent["AbandonProcessGroup"]),
        (&json!({"SuccessfulExit": false}), &json!(true))
    );
    assert!(Path::new(text(&agent["StandardErrorPath"])).parent().unwrap().is_dir());

    let argv: Vec<_> = list(&agent["ProgramArguments"]).iter().map(text).collect();
    let daemon = Running::start(world.command(argv[0]).args(&argv[1..]));
    wait_for("the agent to serve", || world.daemon_pid().filter(|pid| *pid as u32 == daemon.child.id()));
    world.okstra("daemon stop").ok();
    daemon.finish().ok();
}

fn verify(world: &World, units: &[PathBuf]) -> Ran {
    let mut command = world.command("systemd-analyze");
    command.args(["verify", "--user", "--recursive-errors=no"]).args(units);
    Running::start(command.env("XDG_RUNTIME_DIR", world.dir.join("tmp"))).finish()
}

#[test]
#[ignore = "needs systemd's tools: .ci/steps/systemd runs it"]
fn systemd_accepts_the_installed_units() {
    let world = with_managers();
    world.link_tool("systemd-analyze").expect("systemd-analyze");
    let units = paths(&world.json("service install --manager systemd"));
    assert_eq!(verify(&world, &units).ok().stderr, "");
    let service = world.read(&units[1]);
    assert!(
        ["Type=notify", "KillMode=process"].iter().all(|wanted| service.lines().any(|line| line == *wanted))
    );
    world.write(&units[1], service.replace("KillMode", "KilMode"));
    verify(&world, &units).exits(1);
}

/// Listens as the socket unit would, and runs the service unit's own command at the first connection.
fn activate(world: &World) -> Running {
    let planned = world.json("service install --manager systemd --dry-run");
    let setting = |unit: usize, key: &str| {
        text(&planned["files"][unit]["content"])
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap()
            .to_owned()
    };
    let socket = setting(0, "ListenStream=");
    let mut command = world.command(activator());
    command.args(["--listen", &socket]).args(world.env.keys().map(|name| format!("--setenv={name}")));
    command.arg(format!("--setenv=NOTIFY_SOCKET={}", world.dir.join("notify").display()));
    let mut activator = Running::start(command.args(shlex::split(&setting(1, "ExecStart=")).unwrap()));
    // A connection would start the daemon, so its own word that it listens is awaited.
    std::io::Read::read_exact(activator.child.stderr.as_mut().unwrap(), &mut [0; 9]).unwrap();
    activator
}

fn activator() -> PathBuf {
    okstrad::support::env::Env::of_this_process().find_program("systemd-socket-activate").expect("systemd")
}

#[test]
#[ignore = "needs systemd's tools: .ci/steps/systemd runs it"]
fn systemd_socket_activation_starts_a_daemon_that_reports_ready_and_spares_workers() {
    let world = World::with_three_workers(r#"env >>"$WORLD/seen"; during initial && gate held"#);
    let (held, manager) = (world.gate("held"), UnixDatagram::bind(world.dir.join("notify")).unwrap());
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let told = || {
        let mut message = [0; 64];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let first = activate(&world);
    world.detach(QUICK);
    assert_eq!((told(), world.daemon_pid()), ("READY=1".into(), Some(first.child.id() as i32)));
    let workers: Vec<_> = held.reached_by(3).into_iter().map(identity).collect();
    first.signal(Signal::SIGTERM);
    assert_eq!(told(), "STOPPING=1");
    first.finish().ok().says("serving");
    assert!(okstra::socket_path(&world.home).unwrap().exists(), "the socket is systemd's to remove");
    assert!(okstra::connect(&world.home).is_err(), "a monitor holds the listener");
    assert!(workers.iter().all(|worker| worker.is_alive()));

    // As when a waiting client starts a daemon just before the socket unit does.
    world.okstra("daemon start").ok();
    let second = activate(&world);
    held.open();
    assert_eq!(world.json("wait")["state"], "done");
    assert_eq!((told(), world.daemon_pid()), ("READY=1".into(), Some(second.child.id() as i32)));
    assert_eq!(analysis_launches(&world), [1, 1, 1]);
    assert!(!["LISTEN_", "NOTIFY_SOCKET"].iter().any(|name| world.read("../seen").contains(name)));
}

#[test]
#[ignore = "needs systemd's tools: .ci/steps/systemd runs it"]
fn systemd_socket_activation_tells_the_waiting_client_why_it_failed() {
    let world = World::new();
    world.write(world.home.join("okstra.db"), "not a database at all");
    let daemon = activate(&world);
    let mut waiting = String::new();
    std::io::Read::read_to_string(&mut okstra::connect(&world.home).unwrap(), &mut waiting).unwrap();
    assert!(waiting.contains("the daemon cannot start") && waiting.contains("is damaged"), "{waiting}");
    daemon.finish().exits(1);
}
