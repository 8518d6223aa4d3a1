//! The CLIs' own structured output.

use serde_json::{Value, json};

use super::rig::{self, Rig, models};
use crate::support::{finding, list};

fn run(rig: &Rig, cli: &str) -> Vec<Value> {
    let status = rig.json(&format!("run --quick --workers {cli}:{} why", models(cli)[0]));
    list(&status["attempts"]).to_vec()
}

/// The schema that the model was given in this request.
pub fn schema_in(request: &str) -> Option<Value> {
    let request: Value = serde_json::from_str(request).unwrap();
    let mut tools = request["tools"].as_array().into_iter().flatten();
    let of_claude = tools.find(|tool| tool["name"] == "StructuredOutput").map(|tool| &tool["input_schema"]);
    of_claude.or(request.pointer("/text/format/schema")).cloned()
}

fn names(object: &Value) -> Vec<&str> {
    object["properties"].as_object().unwrap().keys().map(String::as_str).collect()
}

/// What OpenAI's API demands of a strict schema. The mock does not check it.
pub fn assert_strict(request: &str) {
    fn check(schema: &Value) {
        if schema["properties"].is_object() {
            assert_eq!(
                (&schema["required"], &schema["additionalProperties"]),
                (&json!(names(schema)), &json!(false))
            );
            schema["properties"].as_object().unwrap().values().for_each(check);
        }
        assert!(schema.get("type").or(schema.get("anyOf")).is_some(), "{schema}");
        schema
            .get("items")
            .into_iter()
            .chain(schema["anyOf"].as_array().into_iter().flatten())
            .for_each(check);
    }
    assert!(request.contains(r#""strict":true"#));
    check(&schema_in(request).expect("a schema"));
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn the_schema_has_what_the_prompt_asks_for_unless_a_contract_is_overridden() {
    for cli in ["claude", "codex"] {
        let rig = Rig::with(&[cli]);
        let mut found = finding("The fee is added on each retry");
        found["evidence"][0]["endLine"] = Value::Null;
        rig.script(&[rig::answering(cli, "initial", &[], &json!({"findings": [found]}))]);
        assert_eq!((run(&rig, cli).len(), rig.requests().len()), (1, 1));
        assert_eq!(list(&rig.report()["findings"]).len(), 1);
        let schema = schema_in(&rig.requests()[0]).unwrap();
        let claim = &schema["properties"]["findings"]["items"];
        assert!(names(claim).contains(&"severity") && !names(claim).contains(&"repro"), "{claim}");
        let mut citation = names(&claim["properties"]["evidence"]["items"]["anyOf"][0]);
        citation.sort();
        assert_eq!(citation, ["endLine", "line", "path", "quote"]);

        rig.write(rig.home.join("contracts/roles/analyser.md"), "Answer in Markdown, under `## Findings`.\n");
        rig.script(&[json!({"replies": [{"text": "## Findings\n\nNone.\n"}]})]);
        assert_eq!((&run(&rig, cli)[0]["state"], rig.requests().len()), (&json!("ok"), 2));
        assert_eq!(schema_in(&rig.requests()[1]), None);
    }
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn a_model_that_cannot_meet_the_schema_is_asked_again_without_it() {
    let rig = Rig::with(&["claude"]);
    let mut misfit = rig::answering("claude", "initial", &[], &json!({"findings": "none"}));
    misfit["match"] = "StructuredOutput tool, instead".into();
    rig.script(&[misfit, rig::rule("initial", &[], &json!({"findings": []}))]);
    let attempts = run(&rig, "claude");
    assert_eq!([&attempts[0]["errorKind"], &attempts[1]["state"]], ["unreadable-result", "ok"]);
}
