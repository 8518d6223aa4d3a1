//! However an attempt ends, nothing that it started is left.

use serde_json::json;

use super::probes::*;
use crate::support::{World, list, text, wait_for};

/// A plain child, one that ignores SIGTERM, a stopped one, and an orphan in a session of its own.
/// macOS has no `setsid` program, and there the last is only an orphan.
const CHILDREN: &str = r#"
sh -c 'echo $$ >>"$WORLD/children"; exec sleep 600' &
sh -c 'trap "" TERM; echo $$ >>"$WORLD/children"; exec sleep 600' &
sh -c 'echo $$ >>"$WORLD/children"; kill -STOP $$; exec sleep 600' &
($(command -v setsid) sh -c 'echo $$ >>"$WORLD/children"; exec sleep 600' &)
until [ "$(grep -c . "$WORLD/children")" = 4 ]; do sleep 0.05; done
"#;

fn with_children(then: &str) -> World {
    World::with_three_workers(&first_analysis_of("a", &format!("{CHILDREN}{then}")))
}

#[track_caller]
fn assert_children_gone(world: &World) {
    assert_eq!(world.read("../children").lines().count(), 4);
    world.assert_tidy();
}

#[test]
fn a_normal_end_takes_the_children_that_hold_its_output_open() {
    let world = with_children("");
    let status = world.json(&format!("run {ALONE}"));
    assert_eq!(analysis_states(&status, "a"), ["ok"]);
    assert_children_gone(&world);
}

#[test]
fn cancel_returns_once_the_whole_tree_is_gone_and_spares_other_runs() {
    let world = with_children("gate held");
    world.worker("other", "during initial && gate other", &json!({}));
    let (held, other) = (world.gate("held"), world.gate("other"));
    let (run, other_run) = (world.detach(QUICK), world.detach("--quick --workers other,b else"));
    held.reached_by(1);
    let bystander = identity(other.reached_by(1)[0]);
    let children: Vec<_> =
        world.read("../children").lines().map(|pid| identity(pid.parse().unwrap())).collect();

    let status = world.json(&format!("cancel {run}"));
    assert!(!children.iter().any(|child| child.is_alive()) && bystander.is_alive());
    assert_eq!((text(&status["state"]), analysis_states(&status, "a")), ("cancelled", vec!["cancelled"]));
    world.okstra(&format!("resume {run}")).exits(1).says("was cancelled");
    other.open();
    world.json(&format!("wait {other_run}"));
    assert_children_gone(&world);
}

#[test]
fn a_timeout_takes_the_whole_tree_while_no_daemon_runs() {
    let world = with_children("gate held");
    world.configure("[limits]\nattempt_timeout = \"6s\"");
    let held = world.gate("held");
    let run = world.detach(ALONE);
    held.reached_by(1);
    let job = job_of(&world, &run, "a");
    world.kill_daemon();

    await_exit_record(&job);
    wait_for("every process to end", || world.processes().is_empty().then_some(()));
    assert_eq!(analysis_states(&world.json("wait"), "a"), ["timeout", "ok"]);
    assert_children_gone(&world);
}

#[test]
fn after_a_killed_monitor_the_retry_waits_for_the_old_tree_to_go() {
    for daemon_is_down in [false, true] {
        let hold_the_retry = r#"if [ "$OKSTRA_WORKER $try" = "a 2" ]; then gate retry; fi"#;
        let quirk = first_analysis_of("a", &format!("{CHILDREN}gate held")) + hold_the_retry;
        let world = World::with_three_workers(&quirk);
        let (held, retry) = (world.gate("held"), world.gate("retry"));
        let run = world.detach(ALONE);
        let mut tree = vec![identity(held.reached_by(1)[0])];
        tree.extend(world.read("../children").lines().map(|pid| identity(pid.parse().unwrap())));
        let monitor = started(&job_of(&world, &run, "a")).monitor;
        if daemon_is_down {
            world.kill_daemon();
        }
        world.kill(monitor.pid);

        let waiting = world.start("wait --json");
        retry.reached_by(1);
        assert!(!tree.iter().any(|process| process.is_alive()));
        retry.open();
        assert_eq!(analysis_states(&waiting.finish().ok().json(), "a"), ["lost", "ok"]);
        assert_children_gone(&world);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_orphan_with_a_new_session_and_no_environment_is_still_found() {
    let hide = r#"(env -i "$WORLD/bin/setsid" /bin/sh -c "echo \$\$ >'$WORLD/hidden.arrived'; exec '$WORLD/bin/sleep' 120" &); gate held"#;
    let world = World::with_three_workers(&first_analysis_of("a", hide));
    let (held, hidden) = (world.gate("held"), world.gate("hidden"));
    world.detach(ALONE);
    let orphan = identity(hidden.reached_by(1)[0]);
    held.open();
    world.json("wait");
    let survived = orphan.is_alive();
    orphan.signal(nix::sys::signal::Signal::SIGKILL);
    assert!(!survived);
}

#[test]
fn a_silent_worker_is_retried_and_a_slow_one_that_talks_is_left_alone() {
    let talk = r#"until [ "$(grep -c '^a initial' "$WORLD/launches")" = 2 ]; do echo thinking >&2; sleep 0.2; done
for _ in 1 2 3 4 5; do echo thinking >&2; sleep 0.2; done"#;
    let world =
        World::with_three_workers(&(first_analysis_of("a", "sleep 600") + &first_analysis_of("b", talk)));
    world.configure("[limits]\nstall_timeout = \"4s\"");
    let status = world.json(&format!("run {QUICK}"));
    assert_eq!(analysis_states(&status, "a"), ["timeout", "ok"]);
    assert!(text(&analyses(&status, "a")[0]["error"]).contains("stalled"));
    assert_eq!(analysis_launches(&world), [2, 1, 1]);
    world.assert_tidy();
}

#[test]
fn workers_that_stay_after_their_result_succeed() {
    let result = format!("'{}'", json!({"findings": [], "notes": "긴 답 ".repeat(2000)}));
    let quirk = first_analysis_of("a", &format!("echo {result}; sleep 600"))
        + &first_analysis_of("b", &format!("echo {result} >\"$OKSTRA_RESULT\"; sleep 600"));
    let world = World::with_three_workers(&quirk);
    let last_event = json!({"type": "result", "is_error": false, "result": r#"{"findings": []}"#});
    world.program("claude", &format!("printf '%s\\n' '{last_event}'; sleep 600"));
    let status = world.json("run --quick --workers a,b,claude why");
    let states: Vec<_> = list(&status["attempts"]).iter().map(|attempt| text(&attempt["state"])).collect();
    assert_eq!(states, ["ok"; 3]);
    world.assert_tidy();
}

#[test]
fn cancel_ends_a_check_that_an_earlier_daemon_started() {
    let world = World::with_three_workers("");
    let held = world.gate("held");
    let run = world.detach(&format!(r#"--check 'echo $$ >"$WORLD/held.arrived"; sleep 600' {QUICK}"#));
    held.reached_by(1);
    world.kill_daemon();
    assert_eq!(world.json(&format!("cancel {run}"))["state"], "cancelled");
    assert_eq!(world.launches(), [""; 0]);
    world.assert_tidy();
}

#[test]
fn cancel_says_when_it_came_too_late() {
    let world = World::with_three_workers("");
    world.json(&format!("run {ALONE}"));
    let run = world.report()["header"]["run"].clone();
    world.okstra(&format!("cancel {}", text(&run))).ok().says("nothing was cancelled").says("done");
}
