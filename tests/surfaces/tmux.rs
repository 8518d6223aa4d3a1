//! Panes in a real tmux.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::add_workers;
use crate::support::terminal::{Terminal, enter};
use crate::support::{World, list, text, wait_for};

const HELD: &str = r#"during initial && echo "reading as $OKSTRA_WORKER" >&2 && gate held"#;

fn inside(columns: usize, rows: usize, workers: usize) -> (World, String) {
    let mut world = World::new();
    enter(&mut world, columns, rows);
    let flags = add_workers(&world, workers, HELD);
    (world, flags)
}

fn opened(status: &Value) -> Vec<&str> {
    list(&status["panes"]["opened"]).iter().map(|pane| text(&pane["id"])).collect()
}

/// Every worker ran once, and well.
#[track_caller]
fn assert_unharmed(world: &World, workers: usize) -> Value {
    let status = world.json("wait");
    let states: Vec<_> = list(&status["attempts"]).iter().map(|attempt| text(&attempt["state"])).collect();
    assert_eq!((states, world.launches().len()), (vec!["ok"; workers], workers));
    status
}

#[test]
fn with_no_terminal_or_with_panes_off_the_run_records_why_it_has_none() {
    let mut world = World::new();
    let flags = add_workers(&world, 1, "");
    let reason = |world: &World, more: &str| {
        let status = world.json(&format!("run {more} {flags}"));
        let manifest: Value = serde_json::from_str(&world.read(text(&status["runManifest"]))).unwrap();
        assert_eq!((&manifest["panes"], &status["panes"]["opened"]), (&status["panes"], &json!([])));
        text(&status["panes"]["fallbackReason"]).to_owned()
    };
    assert_eq!(reason(&world, ""), "the caller is not inside tmux or cmux");
    world.okstra("doctor --panes").exits(1).says("not inside tmux or cmux");
    let socket = format!("{}/tmux,{},0", world.dir.display(), std::process::id());
    world.env.extend([("TMUX".into(), socket), ("TMUX_PANE".into(), "%0".into())]);
    assert_eq!(reason(&world, "--panes off"), "panes are turned off");
    world.configure("panes = false");
    assert_eq!(reason(&world, ""), "panes are turned off");
    assert_eq!(reason(&world, "--panes auto"), "tmux is not on PATH");
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn eight_workers_get_panes_and_the_focus_and_the_users_panes_stay_as_they_were() {
    let (world, flags) = inside(240, 60, 8);
    let (terminal, held) = (Terminal(&world), world.gate("held"));
    terminal.tmux("split-window -v -l 8 -t %0 cat");
    terminal.tmux("split-window -h -l 39 -t %0 cat");
    // A slow shell would garble whatever was typed into it.
    terminal.tmux("set-option -g default-command 'sleep 600'");
    let before = terminal.layout();
    assert_eq!(before, ["%0 0,0 200x51", "%2 201,0 39x51*", "%1 0,52 240x8"]);

    let status = world.json(&format!("run --detach {flags}"));
    held.reached_by(8);
    let during = terminal.layout();
    assert_eq!((during[0].as_str(), &during[9..]), ("%0 0,0 119x51", &before[1..]));
    let column: Vec<_> = (1..=8).map(|n| format!("w{n} 120 80x{}", if n <= 4 { 6 } else { 5 })).collect();
    assert_eq!(terminal.panes("#{pane_title} #{pane_left} #{pane_width}x#{pane_height}")[1..9], column);
    for (pane, number) in opened(&status).iter().zip(1..) {
        terminal.shows(pane, &[&format!("w{number}  initial running"), &format!("reading as w{number}")]);
    }

    held.open();
    assert_eq!(assert_unharmed(&world, 8)["panes"]["fallbackReason"], Value::Null);
    assert_eq!(terminal.layout(), before);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn a_window_that_is_too_small_gets_what_fits_and_harms_no_worker() {
    for (columns, rows, fitting, reason) in
        [(60, 24, 0, "too small to split"), (100, 8, 2, "too short for more than 2")]
    {
        let (world, flags) = inside(columns, rows, 3);
        let before = Terminal(&world).layout();
        let held = world.gate("held");
        let running = world.start(&format!("run {flags}"));
        wait_for("the reason", || world.okstra("events").stdout.contains("panes-fell-back").then_some(()));
        held.open();
        running.finish().ok().says(reason);
        let status = assert_unharmed(&world, 3);
        assert!(text(&status["panes"]["fallbackReason"]).contains(reason));
        assert_eq!((opened(&status).len(), Terminal(&world).layout()), (fitting, before));
    }
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn a_pane_that_is_closed_or_taken_over_harms_no_worker_and_is_left_alone() {
    let (world, flags) = inside(200, 50, 4);
    let (terminal, held) = (Terminal(&world), world.gate("held"));
    let status = world.json(&format!("run --detach {flags}"));
    let [killed, dismissed, taken, kept] = opened(&status)[..] else { panic!("{status}") };
    terminal.tmux(&format!("kill-pane -t {killed}"));
    terminal.shows(dismissed, &["reading as w2"]);
    terminal.press(dismissed, "q");
    terminal.await_panes(3);
    terminal.tmux(&format!("respawn-pane -k -t {taken} cat"));
    world.okstra("daemon restart").ok();
    terminal.shows(kept, &["w4  initial running"]);

    held.open();
    assert_eq!(opened(&assert_unharmed(&world, 4)).len(), 4);
    assert_eq!(terminal.panes("#{pane_id}"), ["%0", taken]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn a_restarted_server_loses_none_of_its_panes_although_their_ids_are_the_same() {
    let (world, flags) = inside(200, 50, 2);
    let held = world.gate("held");
    assert_eq!(opened(&world.json(&format!("run --detach {flags}"))), ["%1", "%2"]);
    world.kill(Terminal(&world).tmux("display-message -p '#{pid}'").parse().unwrap());
    let terminal = Terminal::start(&world, 200, 50);
    terminal.tmux("split-window -h -t %0 cat");
    terminal.tmux("split-window -v -t %1 cat");
    let theirs = terminal.layout();

    held.open();
    assert_unharmed(&world, 2);
    let with_the_old_variables = world.json(&format!("run {flags}"));
    assert_eq!(with_the_old_variables["panes"]["fallbackReason"], "the tmux server has been restarted");
    assert_eq!(terminal.layout(), theirs);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn the_lead_is_as_wide_after_seven_failed_splits() {
    let (world, flags) = inside(200, 50, 7);
    let (terminal, held) = (Terminal(&world), world.gate("held"));
    terminal.tmux("split-window -d -h -l 40 -t %0 cat");
    let before = terminal.layout();
    let link = world.dir.join("bin/tmux");
    let real = link.read_link().unwrap();
    std::fs::remove_file(&link).unwrap();
    let narrows_and_fails = format!(
        "#!/bin/sh\nif [ \"$4\" = split-window ]; then\n{0} -S \"$3\" resize-pane -t %0 -L 7\necho >>\"$3.splits\"\n\
         echo 'create pane failed' >&2; exit 1\nfi\nexec {0} \"$@\"\n",
        real.display()
    );
    std::fs::set_permissions(world.write(link, narrows_and_fails), std::fs::Permissions::from_mode(0o755))
        .unwrap();

    let status = world.json(&format!("run --detach {flags}"));
    assert_eq!((world.read("../tmux.splits").len(), terminal.layout()), (7, before));
    assert_eq!(status["panes"]["fallbackReason"], "tmux: create pane failed");
    held.open();
    assert_unharmed(&world, 7);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn two_runs_share_one_column_and_a_zoomed_pane_stays_zoomed() {
    let (world, flags) = inside(200, 50, 2);
    let (terminal, held) = (Terminal(&world), world.gate("held"));
    terminal.tmux("split-window -d -v -l 10 -t %0 cat");
    terminal.tmux("resize-pane -Z -t %0");
    let first = world.detach(&flags);
    world.detach(&flags);
    assert_eq!(terminal.panes("#{window_zoomed_flag} #{pane_active}")[0], "1 1");
    terminal.tmux("resize-pane -Z -t %0");
    let sizes = || terminal.panes("#{pane_width}x#{pane_height}");
    assert_eq!(sizes(), ["119x39", "80x9", "80x9", "80x9", "80x9", "200x10"]);
    world.okstra(&format!("cancel {first}")).ok();
    wait_for("the first run's room to be shared", || {
        (sizes() == ["119x39", "80x19", "80x19", "200x10"]).then_some(())
    });
    held.open();
    world.json("wait");
    assert_eq!(sizes(), ["200x39", "200x10"]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn a_daemon_that_dies_right_after_a_split_leaves_each_worker_one_pane() {
    let (mut world, flags) = inside(200, 50, 2);
    let held = world.gate("held");
    world.env.insert("OKSTRA_FAULT".into(), "pane-split#1".into());
    let first_daemon = world.json("daemon start")["pid"].as_i64();
    world.env.remove("OKSTRA_FAULT");
    assert_eq!(opened(&world.json(&format!("run --detach {flags}"))), ["%1", "%2"]);
    assert_ne!(world.daemon_pid().map(i64::from), first_daemon);
    assert_eq!(Terminal(&world).layout().len(), 3);
    held.open();
    assert_unharmed(&world, 2);
    assert_eq!(Terminal(&world).layout(), ["%0 0,0 200x50*"]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn a_lead_gets_panes_from_team_dispatch_and_none_from_worker_dispatch() {
    let (world, flags) = inside(200, 50, 2);
    let (terminal, held) = (Terminal(&world), world.gate("held"));
    world.okstra(&format!("prepare --task-key with {flags}")).ok();
    world.okstra("agent-prompt jobs").ok();
    assert_eq!(terminal.layout().len(), 1);
    world.okstra("team dispatch").ok();
    assert_eq!(terminal.panes("#{pane_title}")[1..], ["w1", "w2"]);
    world.okstra("cancel").ok();
    terminal.await_panes(1);

    held.open();
    world.okstra(&format!("prepare --task-key without {flags}")).ok();
    world.okstra("agent-prompt jobs").ok();
    world.okstra("worker-dispatch").ok();
    assert_eq!(opened(&world.json("status without")), [""; 0]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn doctor_opens_sizes_and_closes_a_pane() {
    let (world, _) = inside(100, 30, 0);
    let checks = world.json("doctor --panes");
    let steps: Vec<_> = list(&checks["checks"]).iter().map(|check| text(&check["name"])).collect();
    assert_eq!(steps, ["terminal", "list", "open", "viewer", "size", "close", "restore"]);
    assert_eq!(Terminal(&world).layout(), ["%0 0,0 100x30*"]);
    Terminal(&world).resize(60, 30);
    world.okstra("doctor --panes").exits(1).says("60x30, where 71x3 is needed");
}
