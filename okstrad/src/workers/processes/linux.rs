//! The process table from `/proc`.

use std::fs;

use super::{Identity, Process};

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

pub(super) fn process(pid: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The command's name comes first, and may itself hold spaces and `)`.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let identity = Identity { pid, started: fields.get(19)?.parse().ok()? };
    // A process whose main thread has exited shows as a zombie, while its other threads still run and hold its files.
    let gone = matches!(fields[0], "Z" | "X") && matches!(fields[17], "0" | "1");
    (!gone).then_some(Process { identity, parent: fields[1].parse().ok()?, session: fields[3].parse().ok()? })
}

pub(super) fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?)).collect()
}

pub(super) fn has_env_entry(pid: i32, wanted: &str) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|variable| variable == wanted.as_bytes())
}
