//! Whole runs in which a stand-in CLI replays a captured stream, beside a worker that succeeds.

use serde_json::Value;

use super::streams;
use crate::support::{World, list, text};

/// The one attempt that `worker` made, in a run that went on without it.
fn only_attempt(worker: &str, stand_in: &str) -> Value {
    let world = World::with_three_workers("");
    let provider = worker.split(':').next().unwrap();
    world.program(
        provider,
        &format!(
            "[ \"$1\" = session ] && exit\necho >>\"$WORLD/calls\"\ncat >/dev/null\ncd '{}'\n{stand_in}",
            streams::folder().display()
        ),
    );
    let status = world.json(&format!("run --quick --workers a,b,{worker} why"));
    let own: Vec<_> =
        list(&status["attempts"]).iter().filter(|attempt| attempt["worker"] == provider).collect();
    assert_eq!(own.len(), 1, "{status:#}");
    assert_eq!(world.read("../calls"), "\n");
    assert_eq!(own[0]["state"], "error");
    own[0].clone()
}

#[test]
fn an_answer_from_another_model_family_is_an_error_with_code_78_and_no_retry() {
    for (worker, stream, served) in [
        ("claude:sonnet", "claude-fallback", "claude-haiku-5-5"),
        ("codex:gpt-5.6-sol", "codex-served-model", "served-model-x"),
        ("gemini:gemini-3.1-pro", "gemini-served-model", "served-model-x"),
    ] {
        let attempt = only_attempt(worker, &format!("cat {stream}.jsonl"));
        assert_eq!(attempt["errorKind"], "wrong-model", "{attempt:#}");
        assert_eq!((&attempt["exitCode"], text(&attempt["servedModel"])), (&78.into(), served));
        assert_eq!(attempt["usage"]["outputTokens"], 20, "what was spent on it is still counted");
    }
}

#[test]
fn any_release_of_the_family_passes_the_gate_and_so_does_any_model_when_none_was_named() {
    let world = World::new();
    let stream = streams::folder().join("claude-success.jsonl");
    let answer = r##"s/"# Result\\n\\nAll good."/"{\\"findings\\": []}"/g"##;
    world.program("claude", &format!("cat >/dev/null\nsed '{answer}' '{}'", stream.display()));
    let status = world.json("run --quick --workers claude:sonnet,claude why");
    assert_eq!(list(&status["attempts"]).len(), 2);
    for attempt in list(&status["attempts"]) {
        assert_eq!([&attempt["state"], &attempt["servedModel"]], ["ok", "claude-sonnet-5-6"], "{attempt:#}");
    }
}

#[test]
fn an_unknown_model_is_not_retried_and_the_fix_is_named() {
    for provider in ["claude", "codex", "gemini", "opencode"] {
        let replay = format!("cat {provider}-unknown-model.jsonl; exit 1");
        let attempt = only_attempt(&format!("{provider}:no-such-model"), &replay);
        assert_eq!(attempt["errorKind"], "unknown-model");
        assert!(text(&attempt["error"]).contains("okstra models"), "{attempt:#}");
    }
}

#[test]
fn an_account_that_gemini_no_longer_serves_is_pointed_to_agy() {
    // Not captured: this is the wording that other integrators report.
    let said =
        "IneligibleTierError: This client is no longer supported for Gemini Code Assist for individuals.";
    let attempt = only_attempt("gemini", &format!("echo '{said}' >&2; exit 1"));
    assert_eq!(attempt["errorKind"], "no-login");
    assert!(text(&attempt["error"]).contains("`agy`"), "{attempt:#}");
}

#[test]
fn a_hooks_refusal_ends_the_worker_with_its_reason() {
    let attempt = only_attempt("claude", "cat claude-hook-blocks.jsonl");
    assert_eq!(attempt["errorKind"], "hook");
    assert!(text(&attempt["error"]).contains("no secrets allowed"), "{attempt:#}");
}
