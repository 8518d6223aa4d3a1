//! Named places where tests kill the daemon: after every commit, and around every outside effect.
//! Release builds have none.

#[cfg(not(debug_assertions))]
pub fn reach(_name: &str) {}

/// `OKSTRA_FAULT_TRACE` names a file that gets a line for each point reached.
/// `OKSTRA_FAULT=<name>#<n>` sends this process SIGKILL on its nth arrival at that point.
#[cfg(debug_assertions)]
pub fn reach(name: &str) {
    use std::io::Write;
    use std::sync::atomic::{AtomicUsize, Ordering};

    static ARRIVALS: AtomicUsize = AtomicUsize::new(0);

    if let Some(trace) = std::env::var_os("OKSTRA_FAULT_TRACE") {
        let file = std::fs::File::options().create(true).append(true).open(trace);
        let _ = file.and_then(|mut file| file.write_all(format!("{name}\n").as_bytes()));
    }
    if let Ok(fault) = std::env::var("OKSTRA_FAULT")
        && let Some((point, nth)) = fault.rsplit_once('#')
        && point == name
        && nth.parse() == Ok(ARRIVALS.fetch_add(1, Ordering::SeqCst) + 1)
    {
        let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
    }
}
