//! Whole runs in which a stand-in CLI replays a captured stream, beside a worker that succeeds.

use serde_json::Value;

use super::streams;
use crate::support::{World, list, text};

/// The one attempt that each worker made with its stand-in, in a run that went on without them.
fn only_attempts<const N: usize>(stand_ins: [(String, String); N]) -> [Value; N] {
    let world = World::with_three_workers("");
    let workers = stand_ins.each_ref().map(|(worker, _)| worker.as_str());
    let providers = workers.map(|worker| worker.split(':').next().unwrap());
    for (provider, (_, stand_in)) in providers.iter().zip(&stand_ins) {
        world.program(
            provider,
            &format!(
                "[ \"$1\" = session ] && exit\necho >>\"$WORLD/calls-{provider}\"\ncat >/dev/null\ncd '{}'\n{stand_in}",
                streams::folder().display()
            ),
        );
    }
    let status = world.json(&format!("run --quick --workers a,b,{} why", workers.join(",")));
    providers.map(|provider| {
        let own: Vec<_> =
            list(&status["attempts"]).iter().filter(|attempt| attempt["worker"] == provider).collect();
        assert_eq!(own.len(), 1, "{status:#}");
        assert_eq!(world.read(format!("../calls-{provider}")), "\n");
        assert_eq!(own[0]["state"], "error");
        own[0].clone()
    })
}

fn only_attempt(worker: &str, stand_in: &str) -> Value {
    let [attempt] = only_attempts([(worker.to_owned(), stand_in.to_owned())]);
    attempt
}

#[test]
fn an_answer_from_another_model_family_is_an_error_with_code_78_and_no_retry() {
    let cases = [
        ("claude:sonnet", "claude-fallback", "claude-haiku-5-5"),
        ("codex:gpt-5.6-sol", "codex-served-model", "served-model-x"),
        ("gemini:gemini-3.1-pro", "gemini-served-model", "served-model-x"),
    ];
    let replays = cases.map(|(worker, stream, _)| (worker.to_owned(), format!("cat {stream}.jsonl")));
    for (attempt, (.., served)) in only_attempts(replays).into_iter().zip(cases) {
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
    let replays = ["claude", "codex", "gemini", "opencode"].map(|provider| {
        (format!("{provider}:no-such-model"), format!("cat {provider}-unknown-model.jsonl; exit 1"))
    });
    for attempt in only_attempts(replays) {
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
