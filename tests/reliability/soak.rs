//! Many runs at a time, while the daemon and the clients are killed at random.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use okstrad::workers::processes::Identity;
use serde_json::Value;

use super::probes::*;
use crate::support::{Ran, World, classes, list, text, wait_for};

const RUN: &str = "run --detach --type error-analysis --workers a,b,c why";

/// SplitMix64. The seed fixes the choices, and the scheduler still decides what each kill interrupts.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

struct Soak {
    world: World,
    clients: Mutex<Vec<Identity>>,
    /// Every status that a client was given.
    acknowledged: Mutex<Vec<Value>>,
    over: AtomicBool,
}

impl Soak {
    /// Runs a command again and again, until its client is not killed.
    fn persist(&self, words: &str) -> Ran {
        loop {
            let client = self.world.start(&format!("{words} --json"));
            self.clients.lock().unwrap().extend(Identity::of(client.child.id()));
            let ran = client.finish();
            assert!(!ran.to_string().contains("database is locked"), "{ran}");
            if ran.code.is_some() {
                return ran;
            }
        }
    }

    fn acknowledge(&self, status: Value) -> Value {
        self.acknowledged.lock().unwrap().push(status.clone());
        status
    }

    /// One run after another, of which one in five is cancelled part-way.
    fn lane(&self, lane: usize, mut dice: Dice) {
        for number in (0..).take_while(|_| !self.over.load(Ordering::Relaxed)) {
            let task = format!("soak/{lane}-{number}");
            let created = self.persist(&format!("{RUN} --task-key {task}"));
            // A client that was killed may have made the run already.
            let created = match created.code {
                Some(0) => created,
                _ => {
                    created.says("already has an active run");
                    self.persist(&format!("status {task}")).ok()
                }
            };
            let run = text(&self.acknowledge(created.json())["run"]).to_owned();
            let cancel_after = (dice.below(5) == 0).then(|| dice.below(10));
            loop {
                let status = self.acknowledge(self.persist(&format!("wait {run} --timeout 1")).json());
                if status["state"] != "running" {
                    assert_eq!(status["state"], "done", "{status:#}");
                    break;
                }
                if cancel_after.is_some_and(|attempts| list(&status["attempts"]).len() >= attempts) {
                    self.acknowledge(self.persist(&format!("cancel {run}")).ok().json());
                    break;
                }
            }
        }
    }

    /// Kills are paced by the workers' launches, so a slow machine gets as far between them as a fast one.
    /// Returns how many hit the daemon.
    fn kill_at_random(&self, mut dice: Dice, kills: usize) -> usize {
        let kill_one = |_: &usize| {
            let due = self.world.launches().len() + dice.below(7);
            wait_for("more launches", || (self.world.launches().len() >= due).then_some(()));
            std::thread::sleep(Duration::from_millis(dice.below(50) as u64));
            let (of_the_daemon, choice) = (dice.below(3) > 0, dice.below(1000));
            let victim = wait_for("something to kill", || {
                let mut clients = self.clients.lock().unwrap();
                clients.retain(|client| client.is_alive());
                let client = clients.get(choice % clients.len().max(1)).copied();
                if of_the_daemon {
                    daemon_identity(&self.world).filter(|daemon| daemon.is_alive())
                } else {
                    client
                }
            });
            victim.signal(Signal::SIGKILL);
            wait_for("it to go", || (!victim.is_alive()).then_some(()));
            of_the_daemon
        };
        (0..kills).filter(kill_one).count()
    }

    fn assert_nothing_acknowledged_is_lost(&self) {
        for earlier in self.acknowledged.lock().unwrap().iter() {
            let now = status(&self.world, text(&earlier["run"]));
            assert!(
                earlier["state"] == "running" || earlier["state"] == now["state"],
                "{earlier:#}\n{now:#}"
            );
            let ended = list(&earlier["attempts"]).iter().filter(|attempt| !attempt["endedAt"].is_null());
            ended.for_each(|attempt| {
                assert!(list(&now["attempts"]).contains(attempt), "{attempt:#}\n{now:#}")
            });
        }
    }
}

#[test]
fn concurrent_runs_lose_nothing_to_twenty_kills() {
    soak(4, 20);
}

#[test]
#[ignore = "slow: scripts/full-check runs it"]
fn twenty_concurrent_runs_lose_nothing_to_two_hundred_kills() {
    soak(20, 200);
}

fn soak(lanes: usize, kills: usize) {
    let seed = std::env::var("OKSTRA_SOAK_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("seed {seed}");
    let world = World::with_demo_workers(r#"echo "$OKSTRA_ATTEMPT" >>"$WORLD/attempts""#);
    world.okstra(RUN).ok();
    let (calls, expected) = (list(&world.json("wait")["attempts"]).len(), classes(&world.report()));
    let soak = Soak { world, clients: Mutex::default(), acknowledged: Mutex::default(), over: false.into() };

    let begun = Instant::now();
    let daemon_kills = std::thread::scope(|scope| {
        let (soak, mut dice) = (&soak, Dice(seed));
        for lane in 0..lanes {
            let own = Dice(dice.below(usize::MAX) as u64);
            scope.spawn(move || soak.lane(lane, own));
        }
        let killed = scope.spawn(move || soak.kill_at_random(dice, kills)).join();
        soak.over.store(true, Ordering::Relaxed);
        killed.unwrap()
    });
    let (took, world, database) = (begun.elapsed(), &soak.world, soak.world.home.join("okstra.db"));

    soak.assert_nothing_acknowledged_is_lost();
    let runs = sql(&database, "SELECT id FROM runs");
    let mut cancelled = 0;
    for run in &runs {
        let status = status(world, run);
        if status["state"] == "cancelled" {
            cancelled += 1;
            continue;
        }
        let states: Vec<_> =
            list(&status["attempts"]).iter().map(|attempt| text(&attempt["state"])).collect();
        assert_eq!(states, vec!["ok"; calls], "{status:#}");
        assert_eq!(classes(&world.json(&format!("report {run}"))), expected);
    }
    let launched = world.read("../attempts");
    let launches = launched.lines().count();
    assert_eq!(launched.lines().collect::<BTreeSet<_>>().len(), launches, "an attempt ran twice");
    let log = world.okstra("daemon logs --lines 1000000").ok().stdout;
    // A step that a cancel overtakes is refused, and the driver logs that.
    let is_trouble = |line: &&str| !line.contains(" INFO ") && !line.ends_with("has ended\"");
    let troubles: Vec<_> = log.lines().filter(is_trouble).collect();
    assert_eq!(troubles, [""; 0], "such as \"database is locked\"");
    world.assert_tidy();
    assert_eq!(sql(&database, "PRAGMA integrity_check"), ["ok"]);
    assert_eq!(sql(&database, "PRAGMA foreign_key_check"), [""; 0]);
    println!(
        "{} runs ({cancelled} cancelled), {launches} launches, {} acknowledged answers, \
         {daemon_kills} daemon kills and {} client kills in {took:.0?}",
        runs.len(),
        soak.acknowledged.lock().unwrap().len(),
        kills - daemon_kills,
    );
}
