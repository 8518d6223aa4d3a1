//! Following a run: progress, detaching, waiting, logs, cancelling, and what each prints.

use std::io::{BufRead, BufReader};
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{ALONE, assert_holds, column, with_one_worker};
use crate::support::{World, text};

#[test]
fn progress_goes_to_stderr_and_the_findings_cost_and_next_command_to_stdout() {
    let world = World::with_three_workers("");
    let ran = world.okstra("run --type error-analysis why").ok();
    assert_holds(&ran.stderr, "b: initial ok");
    for part in
        ["found by a-a", "shop/pay.py:16 (verified)", "cost unknown", "error-analysis-001.md", "Next: okstra"]
    {
        assert_holds(&ran.stdout, part);
    }
    assert!(!ran.stdout.contains("initial ok") && !format!("{}{}", ran.stdout, ran.stderr).contains('\x1b'));
}

#[test]
fn run_wait_and_status_print_the_same_json_with_absolute_paths() {
    let world = with_one_worker("");
    let ran = world.json(&format!("{ALONE} --type error-analysis --task-key bugs/8852 why"));
    assert_eq!((&world.json("wait"), &world.json("status 8852")), (&ran, &ran));
    let fields = ["taskKey", "taskType", "state", "waitingFor"].map(|field| ran.get(field).unwrap().clone());
    assert_eq!(json!(fields), json!(["shop:bugs:8852", "error-analysis", "done", null]));
    let fields =
        ["worker", "dispatchKind", "state", "error"].map(|field| ran["attempts"][0].get(field).unwrap());
    assert_eq!(json!(fields), json!(["a", "initial", "ok", null]));
    for path in
        [&ran["runManifest"], &ran["report"]["json"], &ran["report"]["markdown"], &ran["report"]["html"]]
    {
        let path = Path::new(text(path));
        assert!(path.is_absolute() && path.exists(), "{}", path.display());
    }
}

#[test]
fn a_wait_that_runs_out_exits_five_and_the_run_goes_on() {
    let world = with_one_worker("gate start");
    let gate = world.gate("start");
    let run = world.detach("--quick --workers a why");
    for timeout in ["0", "0.2"] {
        assert_eq!(
            world.okstra(&format!("wait --timeout {timeout} --json")).exits(5).json()["state"],
            "running"
        );
    }
    world.okstra("wait --timeout=-1").exits(2);
    world.okstra("status").ok().says(&run).says("running");
    gate.open();
    world.okstra("wait --timeout 600").ok().says("The fee is added");
    world.okstra("wait --timeout 0").ok();
}

#[test]
fn ctrl_c_detaches_says_how_to_wait_or_cancel_and_the_run_goes_on() {
    let world = with_one_worker("gate start");
    let gate = world.gate("start");
    let mut running = world.start(&format!("{ALONE} why"));
    let mut progress = BufReader::new(running.child.stderr.take().unwrap()).lines().map(Result::unwrap);
    progress.find(|line| line.contains("initial started")).unwrap();
    gate.reached_by(1);
    running.signal(Signal::SIGINT);
    let parting = progress.collect::<Vec<_>>().join("\n");
    running.finish().exits(130);
    let run = world.json("status")["tasks"][0]["run"].clone();
    assert_holds(&parting, &format!("okstra wait {}", text(&run)));
    assert_holds(&parting, &format!("okstra cancel {}", text(&run)));
    world.okstra("wait --timeout 0").exits(5);
    gate.open();
    let status = world.json("wait");
    assert_eq!(status["state"], "done");
    assert_eq!(column(&status["attempts"], "state"), ["ok"]);
}

#[test]
fn cancel_ends_every_worker_and_is_final() {
    let world = World::with_three_workers("gate start");
    world.configure("[limits]\nmax_parallel = 2");
    let gate = world.gate("start");
    let following = world.start("run --task-key fee why");
    gate.reached_by(2);
    let cancelled = world.json("cancel fee");
    assert_eq!(cancelled["state"], "cancelled");
    assert_eq!(column(&cancelled["attempts"], "state"), ["cancelled"; 3]);
    following.finish().exits(1).says("cancelled");
    world.assert_tidy();
    assert_eq!(world.json("cancel fee"), cancelled);
    world.okstra("resume fee").exits(1).says("okstra run --task-key");
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn logs_show_one_worker_or_all_and_follow_until_the_run_ends() {
    let world = World::with_three_workers(
        r#"printf '\033[2Jearly from %s\n' "$OKSTRA_WORKER" >&2; gate start; echo "late from $OKSTRA_WORKER" >&2"#,
    );
    let gate = world.gate("start");
    world.detach("--quick why");
    let mut following = world.start("logs --follow --worker b-worker");
    let mut lines = BufReader::new(following.child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line == "early from b").unwrap();
    gate.open();
    let rest = lines.collect::<Vec<_>>().join("\n");
    following.finish().ok();
    assert!(rest.contains("late from b") && !rest.contains("from a"), "{rest}");
    assert!(!world.okstra("logs").ok().says("late from a").says("late from c").stdout.contains('\x1b'));
    world.okstra("logs --worker d").exits(1).says("a, b, c");
}
