//! Each event once and in order, whatever happens to the daemon or to other subscribers.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::QUICK;
use super::client::{Client, Framing};
use crate::support::{World, list};

fn stored(world: &World, flags: &str) -> Vec<Value> {
    let printed = world.okstra(&format!("events {flags}")).ok().stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn subscriber(world: &World, params: Value) -> Client {
    let mut client = Client::connect(world, Framing::Lines);
    client.call("events.subscribe", params);
    client
}

#[test]
fn a_subscriber_that_reconnects_across_a_kill_sees_each_event_once_in_order() {
    let world = World::with_three_workers("during initial && gate held");
    let held = world.gate("held");
    world.okstra("daemon start").ok();
    let mut client = subscriber(&world, json!({}));
    let mut command = world.start("events --follow");
    let mut printed = BufReader::new(command.child.stdout.take().unwrap()).lines();
    let mut next_printed = || serde_json::from_str::<Value>(&printed.next().unwrap().unwrap()).unwrap();
    world.detach(QUICK);
    held.reached_by(3);
    let (mut seen, first_printed) = (client.events_until("attempt-started"), next_printed());

    world.kill_daemon();
    seen.extend(std::iter::from_fn(|| client.event()));
    held.open();
    world.okstra("daemon start").ok();
    let mut client = subscriber(&world, json!({"after": seen.last().unwrap()["seq"]}));
    seen.extend(client.events_until("run-closed"));

    let all = stored(&world, "");
    assert_eq!(seen, all);
    assert!(all.iter().zip(1..).all(|(event, seq)| event["seq"] == seq), "{all:?}");
    let rest = (1..all.len()).map(|_| next_printed());
    assert_eq!([first_printed].into_iter().chain(rest).collect::<Vec<_>>(), all);
    assert_eq!(all[0].as_object().unwrap().keys().collect::<Vec<_>>(), ["seq", "at", "run", "kind", "data"]);
}

#[test]
fn a_subscription_can_be_of_one_run_start_now_and_be_ended() {
    let world = World::with_three_workers("");
    let first = world.json(&format!("run --task-key first {QUICK}"));
    let mut from_now = subscriber(&world, json!({"fromNow": true}));
    let mut ended = Client::connect(&world, Framing::Headers);
    let made = ended.call("events.subscribe", json!({"fromNow": true}));
    let unsubscribe = json!({"subscription": made["subscription"]});
    assert_eq!(ended.call("events.unsubscribe", unsubscribe.clone())["ended"], true);

    world.json(&format!("run --task-key second {QUICK}"));
    let second = stored(&world, "--run second");
    assert_eq!(from_now.events_until("run-closed"), second);
    assert_eq!(stored(&world, &format!("--after {}", made["latest"])), second);
    assert_eq!(list(&world.json("events --run second")["events"]), second);
    assert_eq!(
        subscriber(&world, json!({"run": "second", "cwd": world.repo})).events_until("run-closed"),
        second
    );
    assert!(second.iter().all(|event| event["run"] != first["run"]));
    assert_eq!(ended.call("events.unsubscribe", unsubscribe)["ended"], false);
    world.okstra("events --run third").exits(1).says("there is no run");
}

#[test]
#[cfg(target_os = "linux")]
fn of_two_hundred_subscribers_one_never_reads_and_the_others_keep_up_in_bounded_memory() {
    let world = World::with_three_workers("");
    world.json(&format!("run {QUICK}"));
    let add_60_mb_of_events = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
        INSERT INTO events (at, kind, data)
        SELECT '2026-01-01T00:00:00Z', 'ledger-changed', json_object('taskKey', 't', 'change', hex(zeroblob(500))) FROM n";
    crate::reliability::probes::sql(&world.home.join("okstra.db"), add_60_mb_of_events);
    let status = format!("/proc/{}/status", world.daemon_pid().unwrap());
    let resident_kib = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let mut words = status.split_whitespace().skip_while(|word| *word != "RssAnon:");
        words.nth(1).unwrap().parse::<usize>().unwrap()
    };
    let before = resident_kib();

    let mut stuck = subscriber(&world, json!({}));
    let mut readers: Vec<_> = (1..200).map(|_| subscriber(&world, json!({"fromNow": true}))).collect();
    world.json(&format!("run --task-key watched {QUICK}"));
    let expected = stored(&world, "--run watched");
    readers.iter_mut().for_each(|reader| assert_eq!(reader.events_until("run-closed"), expected));
    let grown = resident_kib().saturating_sub(before);
    println!("the daemon grew by {grown} KiB");
    assert!(grown < 30 * 1024, "{grown} KiB, with 60 MB unread");
    assert!((1..2000).all(|seq| stuck.event().unwrap()["seq"] == seq));
}
