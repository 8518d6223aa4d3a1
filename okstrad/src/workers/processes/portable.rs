//! The process table where there is no `/proc`. Start times are whole seconds.

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Identity, Process};

/// Not the boot time, which shifts whenever the clock is set.
#[cfg(not(target_os = "linux"))]
pub fn boot_id() -> String {
    static BOOT_ID: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let output =
            std::process::Command::new("/usr/sbin/sysctl").args(["-n", "kern.bootsessionuuid"]).output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default()
    });
    BOOT_ID.clone()
}

fn read_table(processes_to_read: ProcessesToUpdate, environment: UpdateKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(
        processes_to_read,
        true,
        ProcessRefreshKind::nothing().without_tasks().with_environ(environment),
    );
    Some(system)
}

fn live_processes(system: &System) -> impl Iterator<Item = Process> {
    let alive = system
        .processes()
        .values()
        .filter(|found| !matches!(found.status(), ProcessStatus::Zombie | ProcessStatus::Dead));
    alive.map(|found| Process {
        identity: Identity { pid: found.pid().as_u32() as i32, started: found.start_time() },
        parent: found.parent().map_or(0, |pid| pid.as_u32() as i32),
        session: found.session_id().map_or(0, |pid| pid.as_u32() as i32),
    })
}

pub(super) fn process(pid: i32) -> Option<Process> {
    live_processes(&read_table(ProcessesToUpdate::Some(&[Pid::from_u32(pid as u32)]), UpdateKind::Never)?)
        .next()
}

pub(super) fn all() -> Vec<Process> {
    read_table(ProcessesToUpdate::All, UpdateKind::Never).iter().flat_map(live_processes).collect()
}

pub(super) fn has_env_entry(pid: i32, wanted: &str) -> bool {
    let pid = Pid::from_u32(pid as u32);
    let system = read_table(ProcessesToUpdate::Some(&[pid]), UpdateKind::Always);
    system
        .as_ref()
        .and_then(|system| system.process(pid))
        .is_some_and(|found| found.environ().iter().any(|variable| variable == wanted))
}
