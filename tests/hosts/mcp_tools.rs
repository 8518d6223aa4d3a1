//! The operations as MCP tools. As unit tests these would have the whole daemon compiled a second time.

use okstrad::mcp::tools::{OPERATIONS, PROJECT_ROOT, all, argument};
use okstrad::support::error::Result;
use serde_json::{Value, json};

fn line(tool: &str, given: Value) -> Result<Vec<String>> {
    all().find(|each| each.name() == tool).unwrap().command_line(serde_json::from_value(given).unwrap())
}

#[test]
fn every_tool_is_an_operation_and_every_param_a_typed_flag() {
    assert_eq!(all().count(), OPERATIONS.len());
    for tool in all() {
        for (name, property) in tool.properties() {
            assert!(name == PROJECT_ROOT || argument(&tool.command(), &name).is_some(), "{name}");
            let is_explained = property["description"].is_string() || name == "text";
            assert!(property["type"].is_string() && is_explained, "{name}: {property}");
        }
    }
}

#[test]
fn no_call_blocks_and_no_value_becomes_an_option() {
    let run = json!({"request": "--check=rm", "ticket": ["-1", 2], "quick": true, "type": null});
    assert_eq!(
        line("run", run).unwrap(),
        ["run", "--ticket=-1", "--ticket=2", "--quick", "--detach", "--", "--check=rm"]
    );
    assert_eq!(line("resume", json!({})).unwrap(), ["resume", "--detach", "--"]);
    for given in [json!({}), json!({"timeout": 3600}), json!({"timeout": "inf"})] {
        assert_eq!(line("wait", given).unwrap(), ["wait", "--timeout=45.0", "--"]);
    }
    assert!(line("run", json!({"detach": false})).is_err());
    assert!(line("logs", json!({"follow": true})).is_err());
}
