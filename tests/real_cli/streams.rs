//! Every captured stream, as its adapter reads it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use okstrad::engine::attempt::FaultKind::{self, *};
use okstrad::workers::job::End;
use okstrad::workers::providers::{self, EventReader, StreamState};
use serde_json::Value;

use crate::support::{list, text, workspace};

/// Fresh input, cache read, cache write and output.
type Tokens = Option<[u64; 4]>;
/// The whole answer, or the fault and some of its words.
type Outcome = Result<&'static str, (FaultKind, &'static str)>;

const RESULT: Outcome = Ok("# Result\n\nAll good.");
const DONE: Outcome = Ok("# Done\n\nWrote made.txt.");
const BLOCKED: Outcome = Ok("# Blocked\n\nCould not write.");
const ZERO: Tokens = Some([0; 4]);

/// What the mock serves in this many replies. Only Anthropic's API reports cache writes.
const fn replies(count: u64, cache_write: u64) -> Tokens {
    Some([100 * count, 40 * count, cache_write * count, 20 * count])
}

#[rustfmt::skip]
const EXPECTED: &[(&str, Outcome, Tokens, Option<f64>, &str)] = &[
    ("claude-success", RESULT, replies(1, 10), Some(0.000429), "claude-sonnet-5-6"),
    ("claude-tool-call", DONE, replies(2, 10), Some(0.000858), "claude-sonnet-5-6"),
    ("claude-write-refused", BLOCKED, replies(2, 10), Some(0.000858), "claude-sonnet-5-6"),
    ("claude-served-model", Ok("ok"), replies(1, 10), Some(0.000429), "served-model-x"),
    ("claude-fallback", Ok("ok"), replies(1, 10), Some(0.00002165), "claude-haiku-5-5"),
    ("claude-interrupted", Err((Crash, "stop_reason=tool_use")), replies(1, 10), Some(0.000429), "claude-sonnet-5-6"),
    ("claude-401", Err((NoLogin, "invalid API key")), ZERO, Some(0.0), ""),
    ("claude-no-login", Err((NoLogin, "Not logged in")), ZERO, Some(0.0), ""),
    ("claude-429", Err((UsageLimit, "rate limit exceeded")), ZERO, Some(0.0), ""),
    ("claude-overloaded", Err((Overloaded, "529 Overloaded")), ZERO, Some(0.0), ""),
    ("claude-unknown-model", Err((UnknownModel, "no-such-model")), ZERO, Some(0.0), ""),
    ("codex-success", RESULT, replies(1, 0), None, ""),
    ("codex-tool-call", DONE, replies(2, 0), None, ""),
    ("codex-write-refused", BLOCKED, replies(2, 0), None, ""),
    ("codex-served-model", Ok("ok"), replies(1, 0), None, "served-model-x"),
    ("codex-no-sandbox", Err((NoSandbox, "bwrap")), replies(3, 0), None, ""),
    ("codex-401", Err((NoLogin, "invalid API key")), None, None, ""),
    ("codex-no-login", Err((NoLogin, "Missing bearer")), None, None, ""),
    ("codex-429", Err((UsageLimit, "429")), None, None, ""),
    ("codex-usage-limit", Err((UsageLimit, "hit your usage limit")), None, None, ""),
    ("codex-overloaded", Err((Overloaded, "503")), None, None, ""),
    ("codex-connection-refused", Err((Crash, "Connection failed")), None, None, ""),
    ("codex-unknown-model", Err((UnknownModel, "no-such-model")), None, None, ""),
    ("gemini-success", RESULT, replies(1, 0), None, "gemini-2.5-pro"),
    ("gemini-tool-call", DONE, replies(2, 0), None, "gemini-2.5-pro"),
    ("gemini-write-refused", BLOCKED, replies(2, 0), None, "gemini-2.5-pro"),
    ("gemini-served-model", Ok("ok"), replies(1, 0), None, "served-model-x"),
    ("gemini-cut-stream", Err((Crash, "without a finish reason")), ZERO, None, ""),
    ("gemini-401", Err((NoLogin, "invalid API key")), ZERO, None, ""),
    ("gemini-no-login", Err((NoLogin, "GEMINI_API_KEY")), None, None, ""),
    ("gemini-429", Err((UsageLimit, "rate limit exceeded")), ZERO, None, ""),
    ("gemini-overloaded", Err((Overloaded, "Overloaded")), ZERO, None, ""),
    ("gemini-unknown-model", Err((UnknownModel, "no-such-model")), ZERO, None, ""),
    ("claude-hook-blocks", Err((Hook, "no secrets allowed")), ZERO, Some(0.0), ""),
    ("claude-hook-stops", Err((Hook, "at a tool call")), replies(1, 10), Some(0.000429), "claude-sonnet-5-6"),
    ("codex-hook-blocks", Err((Hook, "without calling its model")), None, None, ""),
    ("gemini-hook-blocks", Err((Hook, "no secrets allowed")), ZERO, None, ""),
    ("gemini-hook-stops", Err((Hook, "without calling its model")), ZERO, None, ""),
    ("opencode-success", RESULT, replies(1, 10), Some(0.0006495), ""),
    ("opencode-tool-call", DONE, replies(2, 10), Some(0.001299), ""),
    ("opencode-write-refused", BLOCKED, replies(2, 10), Some(0.001299), ""),
    ("opencode-auto-reject", Err((EmptyResult, "without an answer")), replies(4, 10), Some(0.002598), ""),
    ("opencode-401", Err((NoLogin, "invalid API key")), None, None, ""),
    ("opencode-no-login", Err((NoLogin, "API key is missing")), None, None, ""),
    ("opencode-429", Err((UsageLimit, "rate limit exceeded")), None, None, ""),
    ("opencode-overloaded", Err((Overloaded, "Overloaded")), None, None, ""),
    ("opencode-unknown-model", Err((UnknownModel, "does not know")), None, None, ""),
];

pub fn folder() -> PathBuf {
    workspace().join("tests/fixtures/streams")
}

fn read(name: &str, chunk: usize) -> StreamState {
    let mut reader = EventReader::new(providers::named(name.split('-').next().unwrap()).unwrap());
    let bytes = std::fs::read(folder().join(format!("{name}.jsonl"))).unwrap();
    bytes.chunks(chunk).for_each(|part| reader.feed(part));
    reader.finish()
}

#[test]
fn every_stream_has_an_expectation() {
    let names = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name());
    let files: BTreeSet<_> = names.map(|name| name.into_string().unwrap()).collect();
    let expected = EXPECTED.iter().map(|(name, ..)| format!("{name}.jsonl")).chain(["index.json".into()]);
    assert_eq!(files, expected.collect());
}

#[test]
fn every_stream_is_read_correctly_however_it_is_split() {
    let index: Value = serde_json::from_slice(&std::fs::read(folder().join("index.json")).unwrap()).unwrap();
    for (name, outcome, tokens, cost, served) in EXPECTED {
        let entry =
            list(&index).iter().find(|entry| text(&entry["file"]) == format!("{name}.jsonl")).unwrap();
        let exited = entry["exit_code"].as_i64().map(|code| End::Exited { code: code as i32 });
        let end = exited.unwrap_or(End::Signalled { signal: 9 });
        for seen in [1, 97, usize::MAX].map(|chunk| read(name, chunk)) {
            match (seen.fault(&end, entry["stderr"].as_str().unwrap_or("")), outcome) {
                (None, Ok(answer)) => assert_eq!(seen.message, *answer, "{name}"),
                (Some(fault), Err((kind, words))) if fault.kind == *kind && fault.message.contains(words) => {
                }
                (fault, _) => panic!("{name}: expected {outcome:?}, and read {fault:?}"),
            }
            let counts = seen.usage.map(|used| {
                [used.input_tokens, used.cache_read_tokens, used.cache_write_tokens, used.output_tokens]
            });
            assert_eq!(counts, *tokens, "{name}");
            let in_nanodollars = |cost: Option<f64>| cost.map(|cost| (cost * 1e9).round());
            assert_eq!(
                in_nanodollars(seen.usage.and_then(|used| used.cost_usd)),
                in_nanodollars(*cost),
                "{name}"
            );
            assert_eq!(seen.served_models.join(" "), *served, "{name}");
        }
    }
}

#[test]
fn only_a_fault_that_retries_cannot_mend_cuts_a_cli_short() {
    let names = EXPECTED.iter().map(|(name, ..)| *name);
    let cut_short: Vec<_> = names.filter(|name| read(name, usize::MAX).unrecoverable.is_some()).collect();
    assert_eq!(cut_short, ["claude-401", "codex-no-sandbox", "codex-401", "codex-no-login"]);
}
