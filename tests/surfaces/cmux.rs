//! Panes in cmux, against a stand-in. Nothing here has run against cmux itself.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use super::add_workers;
use super::client::{Client, Framing};
use super::cmux_stand_in::StandIn;
use crate::support::{World, list, text, wait_for};

fn inside(workers: usize) -> (World, StandIn, String) {
    let mut world = World::new();
    let cmux = StandIn::enter(&mut world);
    let flags = add_workers(&world, workers, "echo 읽는-중 >&2; gate held");
    (world, cmux, flags)
}

fn notifications(cmux: &StandIn) -> Vec<String> {
    let title = |notification| text(notification).split(':').next().unwrap().to_owned();
    list(&cmux.state()["notifications"]).iter().map(title).collect()
}

#[test]
fn the_client_sends_the_daemon_neither_of_cmuxs_secrets() {
    let mut world = World::new();
    let variables =
        [("CMUX_SOCKET_CAPABILITY", "v1.hush"), ("CMUX_SOCKET_PASSWORD", "hush"), ("CMUX_TAB_ID", "tab")];
    world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    okstrad::support::files::create_private_dir(&world.home).unwrap();
    let daemon = UnixListener::bind(okstra::socket_path(&world.home).unwrap()).unwrap();
    let _client = world.start("status");
    let (caller, _) = daemon.accept().unwrap();
    let request = BufReader::new(&caller).lines().next().unwrap().unwrap();
    assert!(request.contains("CMUX_TAB_ID") && !request.contains("hush"), "{request}");
}

#[test]
#[ignore = "needs Python: .ci/steps/terminals"]
fn the_waiting_command_opens_sizes_and_closes_panes_and_keeps_the_sidebar() {
    let (world, cmux, flags) = inside(3);
    let (before, held) = (cmux.layout(), world.gate("held"));
    let running = world.start(&format!("run --json {flags}"));
    let column = ["w1 [720,0,480,289]", "w2 [720,289,480,289]", "w3 [720,578,480,272]"];
    cmux.await_layout(
        &[&["lead [0,0,720,850]"], &column[..], &[&before[1]]]
            .concat()
            .iter()
            .map(|pane| pane.to_string())
            .collect::<Vec<_>>(),
    );
    ["w1", "w2", "w3"].iter().for_each(|title| cmux.shows(title, "중"));
    wait_for("the sidebar", || {
        cmux.state()["status"].to_string().contains("okstra: analysis: 0/3").then_some(())
    });
    wait_for("the progress", || (cmux.state()["progress"] == 0.05).then_some(()));

    held.open();
    let status = running.finish().ok().json();
    assert_eq!(
        (&status["panes"]["terminal"], &status["panes"]["fallbackReason"]),
        (&json!("cmux"), &Value::Null)
    );
    let state = cmux.state();
    assert_eq!((cmux.layout(), notifications(&cmux)), (before, vec!["okstra is done".into()]));
    let rest = ["focused", "status", "progress", "refused"].map(|field| state[field].clone());
    assert_eq!(json!(rest), json!(["theirs", {}, null, 0]));
    let token = &world.env["CMUX_SOCKET_CAPABILITY"];
    assert_eq!(world.sh(&format!("grep -rl '{token}' \"$OKSTRA_HOME\" .okstra || true")), "");
}

#[test]
#[ignore = "needs Python: .ci/steps/terminals"]
fn with_nobody_waiting_the_viewers_make_the_calls_even_after_a_daemon_is_killed() {
    let (world, cmux, flags) = inside(3);
    cmux.switch_on("no-points");
    let (before, held) = (cmux.layout(), world.gate("held"));
    world.detach(&flags);
    assert_eq!((cmux.layout().len(), cmux.layout()[0].as_str()), (5, "lead [0,0,720,850]"));
    ["w1", "w2", "w3"].iter().for_each(|title| cmux.shows(title, "중"));
    world.kill_daemon();
    held.open();
    world.okstra("daemon start").ok();
    cmux.await_layout(&before);
    assert_eq!((notifications(&cmux), &cmux.state()["status"]), (vec!["okstra is done".into()], &json!({})));
    assert_eq!(world.launches().len(), 3);
}

#[test]
#[ignore = "needs Python: .ci/steps/terminals"]
fn the_lead_is_as_wide_after_seven_failed_splits() {
    let (world, cmux, flags) = inside(7);
    let (before, held) = (cmux.layout(), world.gate("held"));
    cmux.switch_on("fail-splits");
    let status = world.json(&format!("run --detach {flags}"));
    assert_eq!(status["panes"]["fallbackReason"], "cmux: internal_error: Failed to create split");
    assert_eq!((cmux.layout(), &cmux.state()["splits"]), (before, &json!(7)));
    held.open();
    assert_eq!(world.json("wait")["state"], "done");
}

#[test]
#[ignore = "needs Python: .ci/steps/terminals"]
fn a_caller_that_cannot_relay_gets_the_reason_unless_cmux_admits_the_daemon() {
    let (world, cmux, _) = inside(1);
    let (before, held) = (cmux.layout(), world.gate("held"));
    world.okstra("daemon start").ok();
    let mut env = world.env.clone();
    env.remove("CMUX_SOCKET_CAPABILITY");
    let params = json!({"cwd": world.repo, "env": env, "request": "why", "workers": ["w1"], "quick": true, "detach": true});
    let mut editor = Client::connect(&world, Framing::Headers);
    let refused = editor.call("run", params.clone());
    assert!(text(&refused["panes"]["fallbackReason"]).contains("Run `okstra wait` there"));
    assert_eq!((cmux.layout(), &cmux.state()["refused"]), (before.clone(), &json!(1)));
    let waited = world.okstra("wait --timeout 0 --json").exits(5).json();
    assert_eq!((cmux.layout().len(), &waited["panes"]["fallbackReason"]), (3, &Value::Null));

    cmux.switch_on("automation");
    assert_eq!(editor.call("run", params)["panes"]["fallbackReason"], Value::Null);
    assert_eq!(cmux.layout().len(), 4);
    held.open();
    cmux.await_layout(&before);
}

#[test]
#[ignore = "needs Python: .ci/steps/terminals"]
fn a_surface_that_came_back_as_a_shell_is_not_closed_and_a_hold_is_announced() {
    let (world, cmux, flags) = inside(2);
    let held = world.gate("held");
    let running = world.start(&format!("run --max-calls 1 {flags}"));
    cmux.shows("w1", "initial");
    cmux.shows("w2", "initial");
    let is_seen = |worker: &str| {
        world.okstra("events").stdout.matches(&format!(r#""worker":"{worker}","state":"open""#)).count() == 2
    };
    wait_for("the viewers to call in", || (is_seen("w1") && is_seen("w2")).then_some(()));
    world.sh(r#""$CMUX_BUNDLED_CLI_PATH" rpc app.restart "{\"workspace_id\": \"$CMUX_WORKSPACE_ID\"}""#);
    wait_for("the viewers to end", || {
        (!world.processes().iter().any(|(_, command)| command.contains("okstrad pane"))).then_some(())
    });
    held.open();
    running.finish().exits(3);
    world.okstra("resume --max-calls 9").ok();
    assert_eq!(
        (cmux.layout().len(), notifications(&cmux)),
        (4, vec!["okstra needs you".into(), "okstra is done".into()])
    );
}

#[test]
#[ignore = "needs Python: .ci/steps/terminals"]
fn doctor_tries_each_call_and_names_the_one_that_fails() {
    let (mut world, cmux, _) = inside(0);
    let before = cmux.layout();
    let failures = |world: &World| {
        let checks = world.okstra("doctor --panes --json").json();
        let failed = list(&checks["checks"]).iter().filter(|check| check["status"] != "ok");
        failed.map(|check| format!("{} {}", text(&check["name"]), text(&check["detail"]))).collect::<Vec<_>>()
    };
    world.okstra("doctor --panes").ok().says("150 columns of 8 points each").says("Panes work here");
    cmux.switch_on("fail-pane.resize");
    assert_eq!(failures(&world), ["size cmux: unavailable: TabManager not available"]);
    world.env.remove("CMUX_SOCKET_CAPABILITY");
    assert_eq!(failures(&world), ["list cmux: ERROR: 접근이 거부되었습니다"]);
    assert_eq!((cmux.layout(), notifications(&cmux).len()), (before, 2));
}
