//! `okstra mcp`, spoken to line by line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::findings::tested::{BROKEN, PAYS_TOO_MUCH, mending, proven_branch};
use crate::support::{PATIENCE, World, list, okstra_program, text, wait_for};

struct Session {
    server: Child,
    lines: Receiver<Value>,
    greeting: Value,
}

impl Session {
    fn open(world: &World) -> Self {
        let mut command = world.command(okstra_program());
        let mut server = command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (server.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        let mut session = Self { server, lines, greeting: Value::Null };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        session.greeting = session.ask("initialize", hello)["result"].take();
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": uuid::Uuid::new_v4().to_string(), "method": method, "params": params}));
        self.lines.recv_timeout(PATIENCE).unwrap()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let response = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(response["error"].is_null(), "{response}");
        let said = text(&response["result"]["content"][0]["text"]).to_owned();
        if response["result"]["isError"] == true { Err(said) } else { Ok(said) }
    }

    fn begin_to_wait(&mut self) {
        self.send(
            json!({"jsonrpc": "2.0", "id": "waiting", "method": "tools/call", "params": {"name": "wait"}}),
        );
    }
}

#[test]
fn a_run_returns_at_once_and_a_wait_holds_up_no_other_call_and_outlives_the_daemon() {
    let mut world = World::with_three_workers(
        r#"echo "$HOSTS_OWN ${CODEX_API_KEY-unset}" >"$WORLD/seen"; during initial && gate hold"#,
    );
    world.env.extend([("HOSTS_OWN".into(), "passed on".into()), ("CODEX_API_KEY".into(), String::new())]);
    let gate = world.gate("hold");
    let mut session = Session::open(&world);
    assert!(text(&session.greeting["instructions"]).contains("never decide"));

    let started = session
        .call("run", json!({"request": "--why twice?", "quick": true, "workers": ["a", "b"]}))
        .unwrap();
    assert!(started.contains("running") && started.contains("Next: okstra wait"), "{started}");
    gate.reached_by(2);
    assert!(session.call("wait", json!({"timeout": 0})).unwrap().contains("running"));
    session.begin_to_wait();
    assert!(session.call("status", json!({})).unwrap().contains("why-twice"));
    world.kill_daemon();
    gate.open();
    let mut waited =
        text(&session.lines.recv_timeout(PATIENCE).unwrap()["result"]["content"][0]["text"]).to_owned();
    if waited.contains("Next: okstra wait") {
        waited = session.call("wait", json!({})).unwrap();
    }
    assert!(waited.contains("found by a-a") && waited.contains("found by b-b"), "{waited}");
    assert_eq!(session.call("report", json!({})).unwrap(), world.okstra("report").ok().stdout);
    assert_eq!(world.read("../seen"), "passed on unset\n");
}

#[test]
fn a_refusal_is_a_tool_error_that_says_what_to_do() {
    let world = World::with_three_workers("");
    let mut session = Session::open(&world);
    for (tool, arguments, words) in [
        ("run", json!({"request": "x", "maxCall": 1}), "`maxCalls`"),
        ("run", json!({"request": "x", "type": "guess"}), "error-analysis"),
        ("run", json!({"request": {"a": 1}}), "must be text"),
        ("run", json!({"request": "x", "quick": "no"}), "true or false"),
        ("run", json!({"brief": "-"}), "Pass the path of a file"),
        ("wait", json!({"timeout": "soon"}), "must be a number"),
        ("report", json!({}), "no runs yet"),
        ("status", json!({"projectRoot": "../tmp"}), "not in a git repository"),
    ] {
        let refusal = session.call(tool, arguments).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(text(&session.ask("tools/call", json!({"name": "gc"}))["error"]["message"]).contains("no tool"));
    assert_eq!(world.launches(), [""; 0]);
}

#[test]
fn a_lead_can_hold_a_discussion_and_approve_a_plan_through_tools() {
    let world = World::with_three_workers("");
    let mut session = Session::open(&world);
    let opened =
        session.call("run", json!({"type": "discussion", "taskKey": "talk", "request": "How?"})).unwrap();
    assert!(opened.contains("confirm-subject"), "{opened}");
    let mut verb = |verb: &str, mut params: Value| {
        (params["verb"], params["key"]) = (verb.into(), "talk".into());
        session.call("discussion", params)
    };
    verb("confirm-subject", json!({"subject": "--재시도", "question": "How?"})).unwrap();
    verb(
        "add-requirement",
        json!({"author": "user", "text": "Once", "appliesTo": ["api", "web"], "observe": "x"}),
    )
    .unwrap();
    for (kind, text) in [("in-scope", "pay.py"), ("excluded", "none")] {
        verb("add-scope", json!({"author": "user", "kind": kind, "text": text})).unwrap();
    }
    assert!(verb("settle", json!({})).unwrap_err().contains("confirm-completion"));
    assert!(verb("decide", json!({"txt": "x"})).unwrap_err().contains("`text`"));
    let draft = verb("draft", json!({})).unwrap();
    let version = draft.trim_end().rsplit(' ').next().unwrap();
    verb("confirm-completion", json!({"draftVersion": version, "direction": "Queue", "risk": "low"}))
        .unwrap();
    let link = json!({"revision": 1, "followUp": "api", "targetTask": "api", "endState": ["N-0001=EB"]});
    assert!(verb("follow-up-brief", link).unwrap().contains("okstra build"));
    assert!(session.call("memory", json!({"verb": "search", "text": "재시도"})).unwrap().contains("MB-0001"));

    crate::discussion::import_plan(&world, "api", "Queue it");
    assert!(session.call("build", json!({"taskKey": "api"})).unwrap().contains("needs your approval"));
    assert!(session.call("plan_show", json!({"key": "api"})).unwrap().contains("not approved"));
    assert!(session.call("approve", json!({"key": "api"})).unwrap().contains("is approved"));
    assert!(session.call("stage_map", json!({"key": "api"})).unwrap().contains("pending"));
}

#[test]
fn listing_starts_no_daemon_and_a_worker_is_offered_nothing() {
    let mut world = World::new();
    let tools = Session::open(&world).ask("tools/list", json!({}))["result"]["tools"].take();
    let named = |name: &str| list(&tools).iter().find(|tool| tool["name"] == name).unwrap();
    assert!(
        list(&named("run")["inputSchema"]["properties"]["type"]["enum"]).contains(&"error-analysis".into())
    );
    assert_eq!(["run", "wait"].map(|name| &named(name)["annotations"]["readOnlyHint"]), [false, true]);
    let bytes = tools.to_string().len();
    assert!(bytes < 20_500, "a lead pays for the list in every turn, and it has {bytes} bytes");
    assert!(!world.home.exists());

    world.env.insert("OKSTRA_ATTEMPT".into(), "1".into());
    let mut session = Session::open(&world);
    assert_eq!(session.ask("tools/list", json!({}))["result"]["tools"], json!([]));
    assert!(session.ask("tools/call", json!({"name": "logs"}))["error"].is_object());
}

#[test]
fn the_server_leaves_with_its_host_and_the_run_goes_on() {
    let world = World::with_three_workers("during initial && gate hold");
    let gate = world.gate("hold");
    let mut session = Session::open(&world);
    session.call("run", json!({"request": "why", "quick": true})).unwrap();
    session.begin_to_wait();
    drop(session.server.stdin.take());
    assert!(wait_for("the server's end", || session.server.try_wait().unwrap()).success());
    gate.open();
    world.okstra("wait").ok().says("found by c-c");
}

#[test]
fn a_lead_can_list_show_fix_and_dismiss_findings() {
    let world = proven_branch(mending());
    let mut session = Session::open(&world);
    assert!(session.call("findings", json!({})).unwrap().contains(PAYS_TOO_MUCH));
    assert!(session.call("show", json!({"finding": 1})).unwrap().contains("sh tests/refund.sh"));
    assert!(session.call("fix", json!({"findings": [1]})).unwrap().contains("No file was changed"));
    session.call("fix", json!({"findings": [1], "apply": true})).unwrap();
    assert_eq!(world.read("refund.sh"), BROKEN.replace("+ 30", "+ 0"));
    assert!(
        session.call("dismiss", json!({"finding": 1, "reason": "-meant"})).unwrap().contains("dismissed")
    );
}
