//! Whatever is sent to the socket gets the answer that JSON-RPC 2.0 asks for, and harms nobody else.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

use super::probes::*;
use crate::support::{PATIENCE, World, list, text};

fn serving() -> World {
    let world = World::with_three_workers("during initial && gate held");
    world.okstra("daemon start").ok();
    world
}

fn connect(world: &World) -> UnixStream {
    let stream = okstra::connect(&world.home).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Every line that the daemon answers before it closes the connection.
fn answers(world: &World, bytes: impl AsRef<[u8]>) -> Vec<Value> {
    let mut stream = connect(world);
    // A refusal can come before the whole request is written.
    let _ = stream.write_all(bytes.as_ref()).and_then(|()| stream.shutdown(Shutdown::Write));
    BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .map(|line| serde_json::from_str(&line).unwrap())
        .collect()
}

fn request(id: Value, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

#[test]
fn each_bad_request_gets_its_code_a_kind_and_a_hint() {
    let world = serving();
    let daemon = world.daemon_pid();
    let call = |method, params| request(json!(1), method, params).to_string().into_bytes();
    let cases = [
        (b"{\"jsonrpc\": ".to_vec(), -32700, "invalid-input"),
        (b"\xff\xfe\x00".to_vec(), -32700, "invalid-input"),
        (b"[]".to_vec(), -32600, "invalid-input"),
        (b"42".to_vec(), -32600, "invalid-input"),
        (br#"{"jsonrpc": "1.0", "id": 1, "method": "status"}"#.to_vec(), -32600, "invalid-input"),
        (br#"{"jsonrpc": "2.0", "id": {}, "method": "status"}"#.to_vec(), -32600, "invalid-input"),
        (call("status", json!("words")), -32600, "invalid-input"),
        (b"[".repeat(100_000), -32600, "limit-exceeded"),
        (b"x".repeat(17 << 20), -32600, "limit-exceeded"),
        (call("no.such", json!({})), -32601, "not-found"),
        (call("status", json!([1])), -32602, "usage"),
        (call("status", json!({"cwd": "relative"})), -32602, "usage"),
        (call("status", json!({"cwd": world.repo, "env": 3})), -32602, "usage"),
        (call("status", json!({"cwd": world.repo, "misspelt": true})), -32602, "usage"),
        (call("wait", json!({"cwd": world.repo, "timeout": -1})), -32602, "usage"),
        (call("run", json!({"cwd": world.repo, "request": "x", "maxRounds": 1e99})), -32602, "usage"),
        (call("backup", json!({"cwd": world.repo})), -32602, "usage"),
        (call("cli.run", json!({"argv": "status"})), -32602, "usage"),
        (call("status", json!({"cwd": "/nul\u{0}"})), -32000, "io"),
    ];
    for (bytes, code, kind) in cases {
        let answers = answers(&world, [&bytes[..], b"\n"].concat());
        let error = &answers.first().unwrap_or(&Value::Null)["error"];
        let is_right = answers.len() == 1 && error["code"] == code && error["data"]["kind"] == kind;
        assert!(is_right, "{:.200} got {answers:?}", String::from_utf8_lossy(&bytes));
        assert_ne!(text(&error["data"]["hint"]), "");
    }
    assert_eq!(world.daemon_pid(), daemon);
    assert!(!world.okstra("daemon logs").ok().stdout.contains("panicked"));
}

#[test]
fn batches_notifications_and_every_kind_of_id_follow_the_specification() {
    let world = serving();
    let ids = [json!(null), json!(-1), json!(1.5), json!(u64::MAX), json!("text")];
    let notification = json!({"jsonrpc": "2.0", "method": "daemon.status"});
    let mut batch: Vec<_> = ids.iter().map(|id| request(id.clone(), "daemon.status", json!([]))).collect();
    batch.extend([notification.clone(), json!(1)]);

    let answered = answers(&world, format!("{}\r\n\n", json!(batch)));
    let (results, errors) = list(&answered[0]).split_at(ids.len());
    assert!(
        results.iter().zip(&ids).all(|(each, id)| each["id"] == *id && each["result"]["running"] == true)
    );
    assert_eq!((errors.len(), &errors[0]["error"]["code"]), (1, &json!(-32600)));
    assert_eq!(answers(&world, format!("{notification}\n[{notification}]\n")), [Value::Null; 0]);
    assert_eq!(answers(&world, format!("nonsense\n{}", batch[1])).len(), 2, "an error ends no connection");
}

#[test]
fn calls_run_side_by_side_and_a_dropped_connection_leaves_no_change_half_made() {
    let world = serving();
    let held = world.gate("held");
    let params = json!({"cwd": world.repo, "request": "why", "quick": true, "workers": ["a", "b", "c"]});
    writeln!(connect(&world), "{}", request(json!(1), "run", params)).unwrap();
    held.reached_by(3);

    let (mut stream, here) = (connect(&world), json!({"cwd": world.repo}));
    writeln!(stream, "{}\n{}", request(json!(1), "wait", here.clone()), request(json!(2), "status", here))
        .unwrap();
    let mut lines = BufReader::new(stream).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!(next()["id"], 2);
    held.open();
    assert_eq!(next()["result"]["state"], "done");
    assert_eq!(analysis_launches(&world), [1, 1, 1]);
}

#[test]
fn a_client_that_writes_and_never_reads_is_held_up_alone() {
    let world = serving();
    let mut stream = connect(&world);
    stream.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    let line = format!("{}\n", request(json!("i".repeat(1000)), "daemon.status", json!({})));
    let requests = line.repeat(10_000);
    let mut unsent = requests.as_bytes();
    // A pause may be only the machine's load, so it counts once another client has been served during it.
    let mut pauses = 0;
    while pauses < 2 {
        assert!(!unsent.is_empty(), "the daemon queues answers without limit");
        match stream.write(unsent) {
            Ok(taken) => (unsent, pauses) = (&unsent[taken..], 0),
            Err(_) => pauses += 1,
        }
        world.okstra("status").ok();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_leaves_a_wait_leaves_no_connection_behind() {
    let world = serving();
    let held = world.gate("held");
    world.detach(QUICK);
    held.reached_by(3);
    let descriptors = format!("/proc/{}/fd", world.daemon_pid().unwrap());
    let sockets = || {
        let targets =
            std::fs::read_dir(&descriptors).unwrap().flatten().flat_map(|open| open.path().read_link());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    };
    let before = sockets();
    let waiting = |()| {
        let mut stream = connect(&world);
        let params = json!({"argv": ["wait"], "cwd": world.repo, "stream": true});
        writeln!(stream, "{}", request(json!(1), "cli.run", params)).unwrap();
        BufReader::new(&stream).read_line(&mut String::new()).unwrap();
        stream
    };
    let clients = [(); 10].map(waiting);
    assert!(sockets() > before + 5);
    drop(clients);
    crate::support::wait_for("their connections to close", || (sockets() <= before).then_some(()));
}

#[test]
fn a_call_id_is_good_for_one_request() {
    let world = serving();
    let _held = world.gate("held");
    let start = |question: &str| {
        let params =
            json!({"callId": "once", "cwd": world.repo, "request": question, "quick": true, "detach": true});
        answers(&world, format!("{}\n", request(json!(1), "run", params))).remove(0)
    };
    let run = text(&start("why")["result"]["run"]).to_owned();
    assert_eq!(start("why")["result"]["run"], run);
    let refusal = &start("how")["error"];
    assert!(refusal["data"]["kind"] == "refused" && text(&refusal["message"]).contains(&run), "{refusal}");
}
