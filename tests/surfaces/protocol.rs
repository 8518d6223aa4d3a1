//! JSON-RPC 2.0, in both framings.

use serde_json::{Value, json};

use super::client::{Client, FRAMINGS, Framing};
use crate::support::{World, list, text};

fn serving() -> World {
    let world = World::new();
    world.okstra("daemon start").ok();
    world
}

/// A response without its `data`, which the specification leaves to the server, and with any result as `true`.
fn outline(response: &Value) -> Value {
    let mut outlined = response.clone();
    match response {
        Value::Array(all) => outlined = all.iter().map(outline).collect(),
        _ if response.get("result").is_some() => outlined["result"] = json!(true),
        _ => drop(outlined["error"].as_object_mut().unwrap().shift_remove("data")),
    }
    outlined
}

/// Section 7 of the specification. okstra has no `subtract` or `sum`, so each example that expects a result
/// is sent twice: as it stands, and with one of okstra's methods.
#[test]
fn every_example_in_the_specification_gets_the_specified_reply() {
    let world = serving();
    let error = |id: Value, code: i32, message: &str| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    let result = |id: Value| json!({"jsonrpc": "2.0", "id": id, "result": true});
    let not_found = |id: Value| error(id, -32601, "Method not found");
    let (invalid, unparsed) =
        (error(Value::Null, -32600, "Invalid Request"), error(Value::Null, -32700, "Parse error"));
    let mixed = concat!(
        r#"[{"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"}, {"jsonrpc": "2.0", "method": "notify_hello", "params": [7]},"#,
        r#" {"jsonrpc": "2.0", "method": "subtract", "params": [42,23], "id": "2"}, {"foo": "boo"},"#,
        r#" {"jsonrpc": "2.0", "method": "foo.get", "params": {"name": "myself"}, "id": "5"}, {"jsonrpc": "2.0", "method": "get_data", "id": "9"}]"#,
    );
    let with_ours = mixed
        .replace(r#""sum", "params": [1,2,4]"#, r#""daemon.status", "params": []"#)
        .replace(r#""subtract", "params": [42,23]"#, r#""events", "params": {"after": 42}"#)
        .replace("get_data", "daemon.status");
    let mixed_reply = |found: &dyn Fn(Value) -> Value| {
        Some(json!([found(json!("1")), found(json!("2")), invalid, not_found(json!("5")), found(json!("9"))]))
    };
    let examples = [
        (
            r#"{"jsonrpc": "2.0", "method": "subtract", "params": [42, 23], "id": 1}"#,
            Some(not_found(json!(1))),
        ),
        (r#"{"jsonrpc": "2.0", "method": "daemon.status", "params": [], "id": 1}"#, Some(result(json!(1)))),
        (
            r#"{"jsonrpc": "2.0", "method": "subtract", "params": {"subtrahend": 23, "minuend": 42}, "id": 3}"#,
            Some(not_found(json!(3))),
        ),
        (
            r#"{"jsonrpc": "2.0", "method": "events", "params": {"after": 23, "cwd": "/"}, "id": 3}"#,
            Some(result(json!(3))),
        ),
        (r#"{"jsonrpc": "2.0", "method": "update", "params": [1,2,3,4,5]}"#, None),
        (r#"{"jsonrpc": "2.0", "method": "foobar"}"#, None),
        (r#"{"jsonrpc": "2.0", "method": "foobar", "id": "1"}"#, Some(not_found(json!("1")))),
        (r#"{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]"#, Some(unparsed.clone())),
        (r#"{"jsonrpc": "2.0", "method": 1, "params": "bar"}"#, Some(invalid.clone())),
        (
            r#"[{"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"}, {"jsonrpc": "2.0", "method"]"#,
            Some(unparsed),
        ),
        ("[]", Some(invalid.clone())),
        ("[1]", Some(json!([invalid]))),
        ("[1,2,3]", Some(json!([invalid, invalid, invalid]))),
        (mixed, mixed_reply(&not_found)),
        (&with_ours, mixed_reply(&result)),
        (
            r#"[{"jsonrpc": "2.0", "method": "notify_sum", "params": [1,2,4]}, {"jsonrpc": "2.0", "method": "notify_hello", "params": [7]}]"#,
            None,
        ),
    ];
    for framing in FRAMINGS {
        for (request, reply) in &examples {
            let mut client = Client::connect(&world, framing);
            client.send(request);
            let replies: Vec<_> = client.finish().iter().map(outline).collect();
            assert_eq!(replies, reply.as_slice(), "{framing:?} {request}");
        }
    }
}

#[test]
fn an_id_comes_back_as_it_was_written_and_a_notification_is_carried_out() {
    let world = serving();
    let mut client = Client::connect(&world, Framing::Headers);
    for id in ["null", "-0.50", "1e400", "123456789012345678901234567890", r#""한 \u00e9\n""#] {
        client
            .send(format!("{{\n \"jsonrpc\": \"2.0\",\n \"id\": {id},\n \"method\": \"daemon.status\"\n}}"));
        assert!(
            client.receive_text().unwrap().starts_with(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result""#))
        );
    }
    let copy = world.dir.join("copy.db");
    client.send(json!({"jsonrpc": "2.0", "method": "backup", "params": {"file": copy}}).to_string());
    assert_eq!(client.finish(), [Value::Null; 0]);
    assert!(copy.exists());
}

#[test]
fn oversized_deep_truncated_and_non_utf8_requests_are_refused_and_harm_no_other_connection() {
    let world = serving();
    let mut bystander = Client::connect(&world, Framing::Lines);
    let daemon = bystander.call("daemon.status", json!({}));
    let refusal = |client: Client| {
        let replies = client.finish();
        assert_eq!(replies.len(), 1, "{replies:?}");
        format!("{} {}", replies[0]["error"]["code"], text(&replies[0]["error"]["data"]["kind"]))
    };
    for framing in FRAMINGS {
        for (request, expected) in [
            (json!(["x".repeat(16 << 20)]).to_string().into_bytes(), "-32600 limit-exceeded"),
            (["[".repeat(129), "]".repeat(129)].concat().into_bytes(), "-32600 limit-exceeded"),
            (b"{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"caf\xe9\"}".to_vec(), "-32700 invalid-input"),
            (br#"{"jsonrpc": "2.0", "id": 1, "meth"#.to_vec(), "-32700 invalid-input"),
        ] {
            let mut client = Client::connect(&world, framing);
            client.send(request);
            assert_eq!(refusal(client), expected);
            assert_eq!(bystander.call("daemon.status", json!({})), daemon);
        }
    }
    for cut_short in ["Content-Length: 50\r\n\r\n{}", "Content-Length: 5", "Content-Length: five\r\n\r\n"] {
        let mut client = Client::connect(&world, Framing::Headers);
        client.write(cut_short.as_bytes());
        assert_eq!(bystander.call("daemon.status", json!({})), daemon);
        assert_eq!(refusal(client), "-32700 invalid-input");
    }
}

#[test]
fn the_document_describes_every_method_and_each_that_it_describes_is_served() {
    let world = serving();
    let mut client = Client::connect(&world, Framing::Lines);
    let document = client.call("rpc.discover", json!([]));
    let names: Vec<_> = list(&document["methods"]).iter().map(|method| text(&method["name"])).collect();
    let commands = okstrad::commands::registry().entries.iter().map(|entry| entry.name);
    for name in commands.chain(["cli.run", "events.subscribe", "events.unsubscribe"]) {
        assert!(names.contains(&name), "{name}");
    }
    for method in list(&document["methods"]).iter().filter(|method| method["name"] != "rpc.discover") {
        assert_ne!(method["summary"], "", "{}", method["name"]);
        client.send(
            json!({"jsonrpc": "2.0", "id": 1, "method": method["name"], "params": {"noSuch": 1}}).to_string(),
        );
        assert_eq!(client.receive().unwrap()["error"]["code"], -32602, "{}", method["name"]);
    }
}

/// Whether `schema` is an object with named fields, a list of such objects, or a choice between them.
fn names_its_fields(schema: &Value, document: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return names_its_fields(document.pointer(&reference[1..]).unwrap(), document);
    }
    let choices = ["oneOf", "anyOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array());
    schema["properties"].as_object().is_some_and(|fields| !fields.is_empty())
        || choices.is_some_and(|choices| choices.iter().all(|choice| names_its_fields(choice, document)))
        || (schema["type"] == "array" && names_its_fields(&schema["items"], document))
}

#[test]
fn every_method_has_a_result_with_named_fields() {
    let world = serving();
    let document = Client::connect(&world, Framing::Lines).call("rpc.discover", json!([]));
    let untyped: Vec<_> = list(&document["methods"])
        .iter()
        .filter(|method| !names_its_fields(&method["result"]["schema"], &document))
        .map(|method| text(&method["name"]))
        .collect();
    assert_eq!(untyped, [""; 0]);
}
