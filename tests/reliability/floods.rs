//! Eight workers write 100 MB each while a follower reads none of it. The benchmark times the same.

use serde_json::json;

use super::probes::*;
use crate::support::{World, text, wait_for};

const MIB: u64 = 1024 * 1024;
const FLOOD_BYTES: u64 = 100_000_000;
/// Each is hired twice. The second worker of each floods again, until the run is cancelled.
const PROVIDERS: [&str; 4] = ["claude", "one-line", "stderr", "lines"];
const WORKERS: usize = 2 * PROVIDERS.len();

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

#[test]
fn floods_leave_the_daemon_small_and_the_logs_capped_and_a_run_is_cancelled_in_the_middle_of_one() {
    let mut world = World::new();
    world.env.insert("VENDOR_API_KEY".into(), "so-that-output-is-scanned".into());
    // Each line is a JSON object, so that what has been written so far always looks as if it might be a result.
    let line = json!({"noise": "x".repeat(987)});
    for provider in PROVIDERS {
        let (source, sink) = match provider {
            "claude" | "one-line" => (format!("yes '{line}' | tr -d '\\n'"), ""),
            "stderr" => (format!("yes '{line}'"), ">&2"),
            _ => (format!("yes '{line}'"), ""),
        };
        let body = format!(
            r#"gate start; {source} | head -c {FLOOD_BYTES} {sink}; gate written
[ "$OKSTRA_WORKER" = {provider} ] && gate idle
{source} | {{ head -c {MIB}; echo $$ >>"$WORLD/again.arrived"; cat; }} {sink}"#
        );
        match provider {
            "claude" => drop(world.program(provider, &body)),
            _ => world.worker(provider, &body, &json!({})),
        }
    }
    let [start, written, _idle] = ["start", "written", "idle"].map(|name| world.gate(name));
    let run = world.detach(&format!("--quick --workers {0},{0} why", PROVIDERS.join(",")));
    start.reached_by(WORKERS);
    let daemon = world.daemon_pid().unwrap();
    let [finished, endless] = ["", "-2"]
        .map(|suffix| PROVIDERS.map(|provider| job_of(&world, &run, &format!("{provider}{suffix}"))));
    let mut follower = world.start("logs --follow");
    start.open();

    let state_after = |words: &str| text(&world.json(&format!("{words} {run}"))["state"]).to_owned();
    let mut peak = 0;
    let mut watch_until = |file: &str, workers: usize| {
        wait_for("the floods", || {
            assert_eq!(state_after("status"), "running");
            peak = peak.max(resident_bytes(daemon));
            let arrivals = std::fs::read_to_string(world.dir.join(file)).unwrap_or_default();
            (arrivals.lines().count() >= workers).then_some(())
        })
    };
    watch_until("written.arrived", WORKERS);
    written.open();
    watch_until("again.arrived", endless.len());
    assert_eq!(state_after("cancel"), "cancelled");
    assert!(follower.child.try_wait().unwrap().is_none(), "the follower was to be stuck on its output");
    world.kill(follower.child.id() as i32);
    world.assert_tidy();

    for job in &finished {
        let kept = [job.stdout(), job.stderr()].map(|log| log.metadata().unwrap().len());
        let note = format!("\n[okstra: {} bytes left out]\n", FLOOD_BYTES - 64 * MIB);
        assert_eq!(kept.iter().sum::<u64>(), 64 * MIB + note.len() as u64);
    }
    for job in finished.iter().chain(&endless) {
        assert!(okstrad::support::files::size(job.path()) < 73 * MIB);
    }
    let stored =
        ["okstra.db", "okstra.db-wal"].map(|name| okstrad::support::files::size(&world.home.join(name)));
    assert!(stored.iter().sum::<u64>() < 4 * MIB, "output went into the database");
    let peak_mib = peak.max(resident_bytes(daemon)).div_ceil(MIB);
    assert!(peak_mib < if cfg!(target_os = "linux") { 35 } else { 50 }, "{peak_mib} MiB");
}
