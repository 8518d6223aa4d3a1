//! Kills the real daemon at each fault point of a scenario, and compares the outcome with an undisturbed run's.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use nix::sys::signal::Signal;

use super::own_daemon::serve;
use crate::support::{World, wait_for};

const WORLDS_AT_ONCE: usize = 2;

#[derive(Clone, Copy)]
pub enum Extent {
    /// The middle arrival at each point.
    EachName,
    EveryArrival,
}

/// Sweeps a scenario, and returns how often the undisturbed run reached each point.
///
/// `build` makes a world and starts no daemon. `drive` plays the scenario to its end through `okstra`, which
/// starts the next daemon by itself. What `observe` returns must not hold ids, times or the world's path.
/// Beside that, every world must launch the same workers as often, and end tidy.
pub fn sweep<Outcome: PartialEq + Debug + Sync>(
    extent: Extent,
    build: impl Fn() -> World + Sync,
    drive: impl Fn(&World) + Sync,
    observe: impl Fn(&World) -> Outcome + Sync,
) -> BTreeMap<String, usize> {
    let outcome_of = |world: &World| {
        let outcome = (observe(world), world.launches());
        world.assert_tidy();
        outcome
    };
    let undisturbed = build();
    let arrivals = trace(&undisturbed, &drive);
    let expected = outcome_of(&undisturbed);
    drop(undisturbed);

    let faults = arrivals.iter().flat_map(|(point, &times)| {
        let chosen = match extent {
            Extent::EachName => times.div_ceil(2)..=times.div_ceil(2),
            Extent::EveryArrival => 1..=times,
        };
        chosen.map(move |nth| format!("{point}#{nth}"))
    });
    let faults: Vec<_> = faults.collect();
    let survives = |fault: &str| {
        let world = build();
        let mut daemon = serve(&world, &[("OKSTRA_FAULT", fault)]);
        drive(&world);
        let end = wait_for(&format!("the daemon to reach {fault}"), || daemon.child.try_wait().unwrap());
        assert_eq!(end.signal(), Some(Signal::SIGKILL as i32), "at {fault}");
        assert_eq!(outcome_of(&world), expected, "after a crash at {fault}");
    };
    let (queue, failed) = (Mutex::new(faults.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..WORLDS_AT_ONCE {
            scope.spawn(|| {
                while let Some(fault) = next() {
                    if catch_unwind(AssertUnwindSafe(|| survives(fault))).is_err() {
                        failed.lock().unwrap().push(fault);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "the scenario did not survive a crash at {failed:?}");
    println!("survived {} crashes at {} points: {arrivals:?}", faults.len(), arrivals.len());
    arrivals
}

fn trace(world: &World, drive: impl Fn(&World)) -> BTreeMap<String, usize> {
    let file = world.dir.join("fault-trace");
    let daemon = serve(world, &[("OKSTRA_FAULT_TRACE", file.to_str().unwrap())]);
    drive(world);
    daemon.signal(Signal::SIGTERM);
    daemon.finish().ok();
    let mut arrivals = BTreeMap::new();
    for point in std::fs::read_to_string(file).expect("fault points, which only debug builds have").lines() {
        *arrivals.entry(point.to_owned()).or_default() += 1;
    }
    arrivals
}
