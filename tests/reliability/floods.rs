//! Eight workers write 100 MB each while a follower reads none of it. The benchmark times the same.

use serde_json::json;

use super::probes::*;
use crate::support::{World, text};

const MIB: u64 = 1024 * 1024;
const FLOOD_BYTES: u64 = 100_000_000;
const WORKERS: [&str; 8] = ["claude", "one-line", "stderr", "w1", "w2", "w3", "w4", "w5"];

/// On Linux, the peak without the program's own code, of which a debug build has tens of megabytes; the benchmark has
/// a release's whole. Elsewhere it is the present figure, and the caller keeps the largest.
fn resident_bytes(pid: i32) -> u64 {
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{pid}/status")) {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
        let [peak, code] =
            ["VmHWM:", "RssFile:"].map(|name| field(name).unwrap().trim().parse::<u64>().unwrap());
        return (peak - code) * 1024;
    }
    let (mut system, pid) = (sysinfo::System::new().unwrap(), sysinfo::Pid::from_u32(pid as u32));
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).unwrap().memory()
}

/// Cancels the run once `finished` of the workers have written everything.
fn flood(finished: usize) {
    let mut world = World::new();
    world.env.insert("VENDOR_API_KEY".into(), "so-that-output-is-scanned".into());
    // Each line is a JSON object, so that what has been written so far always looks as if it might be a result.
    let line = json!({"noise": "x".repeat(987)});
    for worker in WORKERS {
        let source = match worker {
            "claude" | "one-line" => format!("yes '{line}' | tr -d '\\n' | head -c {FLOOD_BYTES}"),
            "stderr" => format!("yes '{line}' | head -c {FLOOD_BYTES} >&2"),
            _ => format!("yes '{line}' | head -c {FLOOD_BYTES}"),
        };
        let body = format!("gate start; {source}; gate written");
        match worker {
            "claude" => drop(world.program(worker, &body)),
            _ => world.worker(worker, &body, &json!({})),
        }
    }
    let (start, _written) = (world.gate("start"), world.gate("written"));
    let run = world.detach(&format!("--quick --workers {} why", WORKERS.join(",")));
    start.reached_by(WORKERS.len());
    let (daemon, jobs) = (world.daemon_pid().unwrap(), WORKERS.map(|worker| job_of(&world, &run, worker)));
    let mut follower = world.start("logs --follow");
    start.open();

    let state_after = |words: &str| text(&world.json(&format!("{words} {run}"))["state"]).to_owned();
    let mut peak = 0;
    crate::support::wait_for("the floods", || {
        assert_eq!(state_after("status"), "running");
        peak = peak.max(resident_bytes(daemon));
        let arrivals = std::fs::read_to_string(world.dir.join("written.arrived")).unwrap_or_default();
        (arrivals.lines().count() >= finished).then_some(())
    });
    assert_eq!(state_after("cancel"), "cancelled");
    assert!(follower.child.try_wait().unwrap().is_none(), "the follower was to be stuck on its output");
    world.kill(follower.child.id() as i32);
    world.assert_tidy();

    for job in jobs.iter().filter(|_| finished == WORKERS.len()) {
        let kept = [job.stdout(), job.stderr()].map(|log| log.metadata().unwrap().len());
        let note = format!("\n[okstra: {} bytes left out]\n", FLOOD_BYTES - 64 * MIB);
        assert_eq!(kept.iter().sum::<u64>(), 64 * MIB + note.len() as u64);
        assert!(okstrad::support::files::size(job.path()) < 73 * MIB);
    }
    let stored =
        ["okstra.db", "okstra.db-wal"].map(|name| okstrad::support::files::size(&world.home.join(name)));
    assert!(stored.iter().sum::<u64>() < 4 * MIB, "output went into the database");
    let peak_mib = peak.max(resident_bytes(daemon)).div_ceil(MIB);
    assert!(peak_mib < if cfg!(target_os = "linux") { 35 } else { 50 }, "{peak_mib} MiB");
}

#[test]
fn floods_leave_the_daemon_small_and_the_logs_capped() {
    flood(WORKERS.len());
}

#[test]
fn a_run_is_cancelled_in_the_middle_of_a_flood() {
    flood(1);
}
