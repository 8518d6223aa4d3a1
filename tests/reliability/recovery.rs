//! Workers outlive the daemon and its clients, and the next daemon goes on from where things stand.

use nix::sys::signal::Signal;
use okstrad::workers::job::Started;

use super::probes::*;
use crate::support::{World, list, text, wait_for};

#[test]
fn results_that_arrive_while_the_daemon_is_dead_are_collected_once() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let run = world.detach(QUICK);
    held.reached_by(3);
    let jobs = ["a", "b", "c"].map(|worker| job_of(&world, &run, worker));
    world.kill_daemon();
    held.open();
    jobs.iter().for_each(await_exit_record);

    let [first, second] = [(); 2].map(|()| world.start("wait --json")).map(|wait| wait.finish().ok().json());
    assert_eq!(first, second);
    assert_eq!(analysis_launches(&world), [1, 1, 1]);
    let endings = "SELECT data ->> 'attempt' FROM events WHERE kind = 'attempt-ended'";
    assert_eq!(sql(&world.home.join("okstra.db"), endings).len(), list(&first["attempts"]).len());
    assert_eq!(list(&world.report()["findings"]).len(), 3);
    world.assert_tidy();
}

#[test]
fn live_workers_are_adopted_and_a_waiting_client_reconnects() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    let client = world.start(&format!("run --json {QUICK}"));
    let workers: Vec<_> = held.reached_by(3).into_iter().map(identity).collect();
    for disturbance in ["kill", "daemon stop", "daemon restart"] {
        let before = world.daemon_pid();
        if disturbance == "kill" {
            world.kill_daemon();
        } else {
            world.okstra(disturbance).ok();
        }
        wait_for("the client to bring a daemon back", || {
            world.daemon_pid().filter(|pid| Some(*pid) != before)
        });
        assert!(workers.iter().all(|worker| worker.is_alive()), "{disturbance} disturbed a worker");
    }
    held.open();
    assert_eq!(client.finish().ok().json()["state"], "done");
    assert_eq!((analysis_launches(&world), list(&world.json("status")["tasks"]).len()), ([1, 1, 1], 1));
    world.assert_tidy();
}

#[test]
fn attempts_lost_to_reboots_spend_no_retry() {
    let quirk = r#"if [ "$OKSTRA_WORKER" = a ] && during initial; then
case $try in 1 | 2) gate held ;; 3) exit 1 ;; esac
fi"#;
    let world = World::with_three_workers(quirk);
    let held = world.gate("held");
    let run = world.detach(QUICK);
    // A power cut leaves no exit record. A shutdown signals the monitor, which has time to write one.
    for (boot, signal) in [Signal::SIGKILL, Signal::SIGTERM].into_iter().enumerate() {
        let worker = identity(held.reached_by(boot + 1)[boot]);
        let job = job_of(&world, &run, "a");
        let monitor = started(&job).monitor;
        world.kill_daemon();
        monitor.signal(signal);
        wait_for("the monitor to go", || (!monitor.is_alive()).then_some(()));
        worker.signal(Signal::SIGKILL);
        // After a reboot the recorded pid may be anyone's: here, this test's.
        let stranger = identity(std::process::id() as i32);
        let earlier_boot = Started { boot_id: "an earlier boot".into(), monitor: stranger };
        world.write(job.started(), serde_json::to_vec(&earlier_boot).unwrap());
        world.okstra("daemon start").ok();
    }
    let status = world.json("wait");
    assert_eq!(analysis_states(&status, "a"), ["lost", "lost", "error", "ok"]);
    assert!(text(&analyses(&status, "a")[0]["error"]).contains("the machine restarted"));
    assert_eq!(analysis_launches(&world), [4, 1, 1]);
    world.assert_tidy();
}

#[test]
fn after_twenty_kills_every_process_has_a_job_and_every_job_a_process() {
    let world = World::with_three_workers("gate held");
    world.configure("[limits]\nmax_parallel = 40");
    let held = world.gate("held");
    for round in 1..=20 {
        let client = world.start(&format!("run --quick --workers a,b 'question {round}'"));
        held.reached_by(2 * round - 1);
        if round % 2 == 0 {
            world.kill_daemon();
        }
        client.signal(Signal::SIGKILL);
        client.finish();
    }
    let runs: Vec<_> =
        list(&world.json("status")["tasks"]).iter().map(|task| text(&task["run"]).to_owned()).collect();
    let mut workers = held.reached_by(40);
    let jobs = runs.iter().flat_map(|run| ["a", "b"].map(|worker| job_of(&world, run, worker)));
    workers.extend(jobs.map(|job| started(&job).monitor.pid).chain(world.daemon_pid()));
    workers.sort();
    wait_for("only the listed jobs to be left", || {
        let mut alive: Vec<_> = world.processes().into_iter().map(|(pid, _)| pid).collect();
        alive.sort();
        (alive == workers).then_some(())
    });
    runs.iter().for_each(|run| assert_eq!(world.json(&format!("cancel {run}"))["state"], "cancelled"));
    assert_eq!((runs.len(), world.launches().len()), (20, 40));
    world.assert_tidy();
}

#[test]
fn adopted_attempts_count_against_max_parallel() {
    let world = World::with_three_workers("during initial && gate held");
    world.configure("[limits]\nmax_parallel = 2");
    let held = world.gate("held");
    let runs = [(); 3].map(|()| world.detach(QUICK));
    held.reached_by(2);
    for _ in 0..5 {
        world.kill_daemon();
        world.okstra("wait --timeout 0.2").exits(5);
        let statuses = runs.each_ref().map(|run| status(&world, run));
        let attempts = statuses.iter().flat_map(|status| list(&status["attempts"]));
        assert_eq!(attempts.filter(|attempt| attempt["state"] == "running").count(), 2);
    }
    held.open();
    runs.iter().for_each(|run| drop(world.json(&format!("wait {run}"))));
    assert_eq!(analysis_launches(&world), [3, 3, 3]);
}

#[test]
fn the_timeout_of_a_wait_does_not_start_again_with_each_daemon() {
    let world = World::with_three_workers("gate held");
    let held = world.gate("held");
    world.detach(QUICK);
    held.reached_by(3);
    let mut client = world.start("wait --timeout 3");
    wait_for("the wait to run out", || {
        // No daemon lives as long as the timeout.
        world.okstra("wait --timeout 1").exits(5);
        world.kill_daemon();
        client.child.try_wait().unwrap()
    });
    client.finish().exits(5);
}
