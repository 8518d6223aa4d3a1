use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::*;
use crate::engine::attempt::FaultKind;
use crate::workers::job::End;

fn command_line(provider: &Provider, mode: Mode) -> String {
    build_command_line(provider, mode, "").args.join(" ")
}

fn build_command_line(provider: &Provider, mode: Mode, prompt: &str) -> CommandLine {
    let path = Path::new("/me@x");
    let request = Request {
        mode,
        prompt,
        reply_schema: None,
        model: Some("m"),
        worktree: path,
        inputs: path,
        writable: &["/granted".into()],
        scratch: path,
        timeout: Duration::from_secs(60),
        mcp_servers: &[],
        extra_args: &["--own".into()],
    };
    (provider.command_line)(&request)
}

#[test]
fn a_cli_with_no_switch_gets_no_live_mention_and_the_same_text() {
    let (diff, json) = ("+@property\n```\n+'\\w+@\\w+'\n", r#"{"quote": "\\@a @b"}"#);
    let prompt =
        format!("- R1: see @a\n````\n{diff}````\nIn /me@x/log:\n```\n{json}\n```\n```\nplain\n```\n");
    for provider in [&gemini::PROVIDER, &antigravity::PROVIDER] {
        let line = build_command_line(provider, Mode::Writing, &prompt);
        let (file, content) = &line.files[0];
        assert_eq!((file.parent(), content.as_str()), (Some(Path::new("/me@x")), diff));
        let pointer = format!("This text is in {} instead. Read all of it before you go on.", file.display());
        let json = r#"{"quote": "\\\u0040a \u0040b"}"#;
        let expected =
            format!("- R1: see \\@a\n{pointer}\nIn /me@x/log:\n```\n{json}\n```\n```\nplain\n```\n");
        assert_eq!(line.prompt, Some(expected));
    }
}

#[test]
fn a_final_message_of_claude_that_comes_in_parts_is_read_whole() {
    let says = |id, words| serde_json::json!({"type": "assistant", "message": {"id": id, "content": [{"type": "text", "text": words}]}});
    for (first, (id, second), result, whole) in [
        ("one ", ("m2", "two"), "one ", "one two"),
        ("one ", ("m2", "two"), "two", "one two"),
        (r#"{"a": [1"#, ("m3", "]}"), "]}", r#"{"a": [1]}"#),
        (r#"{"a": [1"#, ("m3", "{}"), "{}", "{}"),
        (r#"{"a": 1}"#, ("m3", "{}"), "{}", "{}"),
    ] {
        let end = serde_json::json!({"type": "result", "is_error": false, "result": result});
        let mut reader = EventReader::new(&claude::PROVIDER);
        let reads = serde_json::json!({"type": "assistant", "message": {"id": "m1", "content": [{"type": "tool_use", "name": "Read"}]}});
        let events = [says("m1", "Looking."), reads, says("m2", first), says(id, second), end];
        events.iter().for_each(|event| reader.feed(format!("{event}\n").as_bytes()));
        assert_eq!(reader.finish().message, whole);
    }
}

#[test]
fn codex_counts_its_cache_writes_among_its_input() {
    let mut reader = EventReader::new(&codex::PROVIDER);
    reader.feed(br#"{"type":"turn.completed","usage":{"input_tokens":100,"cached_input_tokens":40,"cache_write_input_tokens":60,"output_tokens":10}}"#);
    assert_eq!(reader.finish().usage.unwrap().total_tokens(), 110);
}

#[test]
fn limits_overloads_billing_stops_and_crashes_are_told_apart() {
    use FaultKind::*;
    for (words, status, kind) in [
        ("Individual quota reached. Please upgrade your subscription. Resets in 38m2s.", None, UsageLimit),
        ("Weekly quota reached", None, UsageLimit),
        ("You've hit your usage limit. Upgrade, purchase more credits or try again later.", None, UsageLimit),
        (
            "You exceeded your current quota, please check your plan and billing details.",
            Some(429),
            UsageLimit,
        ),
        ("Quota exceeded. Check your plan and billing details.", Some(429), Billing),
        ("Credit balance is too low", Some(400), Billing),
        ("Your workspace is out of credits.", None, Billing),
        ("You hit your spend cap set in your workspace.", None, Billing),
        ("To use Codex with your ChatGPT plan, upgrade to Plus.", None, Billing),
        ("Spending cap reached · resets 11pm", None, UsageLimit),
        ("5-hour limit reached ∙ resets 3pm", None, UsageLimit),
        ("UserPromptSubmit operation blocked by hook:\nno\n\nOriginal prompt: the usage limit", None, Hook),
        ("unexpected status 502 Bad Gateway", None, Overloaded),
        ("The model is overloaded. Please try again later.", None, Overloaded),
        ("We're currently experiencing high demand.", None, Overloaded),
        ("Our servers are experiencing high traffic right now.", None, Overloaded),
        ("busy", Some(529), Overloaded),
        ("The engine is currently overloaded, please try again later", Some(429), Overloaded),
        ("Opus is experiencing high load, please use /model to switch", None, Overloaded),
        ("Limit reached · resets 3pm", None, UsageLimit),
        ("Your limit resets in an hour", None, UsageLimit),
        ("You are out of AI credits", None, Billing),
        ("API Error: 400 This organization has been disabled.", Some(400), Billing),
        (
            "You exceeded your current quota, please check your plan and billing details. See https://platform.openai.com/docs",
            Some(429),
            Billing,
        ),
        ("Your refresh token has expired. Please log out and sign in again.", None, NoLogin),
        ("over the limit of open files: connection reset", None, Crash),
        ("line 503: call of overloaded function is ambiguous", None, Crash),
    ] {
        assert_eq!(failures::fault(words, status).kind, kind, "{words}");
    }
}

#[test]
fn only_the_writing_mode_grants_writes() {
    for provider in NATIVE {
        let [reading, writing] = [Mode::ReadOnly, Mode::Writing].map(|mode| command_line(provider, mode));
        let is_a_grant = |word: &str| word != "/granted" && !reading.contains(word);
        assert!(writing.split(' ').any(is_a_grant), "{reading} / {writing}");
        assert!(!reading.contains("/granted"), "{reading}");
        assert!(reading.contains("--model m --own"), "{reading}");
    }
    for (name, grant) in [
        ("claude", "acceptEdits"),
        ("codex", "workspace-write"),
        ("antigravity", "--dangerously-skip-permissions"),
        ("gemini", "yolo"),
        ("opencode", "--auto"),
    ] {
        let grants = |provider, mode| command_line(provider, mode).contains(grant);
        assert!(grants(named(name).unwrap(), Mode::Writing), "{name}");
        assert!(!NATIVE.iter().any(|provider| grants(provider, Mode::ReadOnly)), "{grant}");
    }
}

#[test]
fn antigravity_results_are_read_flat_or_nested() {
    let read = |line: &str| {
        let mut reader = EventReader::new(&antigravity::PROVIDER);
        reader.feed(line.as_bytes());
        let state = reader.finish();
        (
            state.fault(&End::Exited { code: 0 }, "").map(|fault| fault.kind),
            state.message,
            state.usage.map(|u| u.total_tokens()),
        )
    };
    let body = r#""status":"SUCCESS","response":"hi","usage":{"input_tokens":140,"cache_read_tokens":40,"total_tokens":160}"#;
    assert_eq!(read(&format!(r#"{{"event":"result",{body}}}"#)), (None, "hi".into(), Some(160)));
    assert_eq!(read(&format!(r#"{{"event":"result","result":{{{body}}}}}"#)), (None, "hi".into(), Some(160)));
    assert_eq!(
        read(&format!(r#"{{"event":"result","finished_reason":"timeout",{body}}}"#)).0,
        Some(FaultKind::Crash)
    );
    assert_eq!(read("").0, Some(FaultKind::EmptyResult));
}

#[test]
fn a_reset_is_kept_from_a_later_line_or_the_end_of_a_long_message() {
    let long = format!("Quota exceeded. {} Please retry in 2h.", "Details follow. ".repeat(60));
    let two_lines = "Usage limit reached.\nTry again in 2 hours.";
    for fault in
        [failures::fault(&long, None), failures::from_final_output(&End::Exited { code: 1 }, two_lines)]
    {
        let reset = reset::time(&fault.message, Timestamp::UNIX_EPOCH, &TimeZone::UTC);
        assert_eq!(reset.map(Timestamp::as_second), Some(7200), "{fault:?}");
    }
}

#[test]
fn a_program_that_dies_of_a_bug_has_crashed_whatever_it_named_before() {
    let (failed, killed) = (End::Exited { code: 1 }, End::Signalled { signal: 11 });
    for (end, words, kind) in [
        (&failed, "    if usage_limit > 3:\nNameError: name 'usage_limit' is not defined", FaultKind::Crash),
        (&failed, "TypeError: x is not a function\n    at check (usage_limit.js:3)", FaultKind::Crash),
        (&failed, "rate limited, retrying\nSegmentation fault", FaultKind::Crash),
        (&killed, "rate limited, retrying", FaultKind::Crash),
        (&failed, "KeyError: 'a'\nError: usage limit reached\n    at main (a.js:3)", FaultKind::UsageLimit),
    ] {
        assert_eq!(failures::from_final_output(end, words).kind, kind, "{words}");
    }
}

#[test]
fn a_500_backs_off_only_if_it_is_the_vendors() {
    use FaultKind::{Crash, Overloaded};
    for (words, status, kind) in [
        ("Something went wrong", Some(500), Overloaded),
        (r#"[API Error: {"error":{"code":500,"status":"INTERNAL"}}]"#, None, Overloaded),
        ("Internal error: Internal server error", None, Overloaded),
        ("Internal error", None, Crash),
        ("Error: expected 200, got HTTP 500", Some(500), Crash),
    ] {
        assert_eq!(failures::stated_fault(words, status).kind, kind, "{words}");
    }
    for (output, kind) in [
        ("API Error: 500 Something went wrong", Overloaded),
        ("Error: Internal server error", Overloaded),
        (r#"{"type":"error","error":{"type":"api_error"}}"#, Overloaded),
        ("GET /pay: HTTP 500 Internal Server Error", Crash),
        ("Internal Server Error: /pay", Crash),
        ("AssertionError: API Error: 500", Crash),
        ("API Error: 500\nFAILED (failures=1)", Crash),
        ("E   status 503\n=== 1 failed in 0.1s ===", Crash),
    ] {
        assert_eq!(failures::from_final_output(&End::Exited { code: 1 }, output).kind, kind, "{output}");
    }
}

#[test]
fn a_line_number_is_not_an_http_status() {
    let kind = |words| failures::from_final_output(&End::Exited { code: 1 }, words).kind;
    assert_eq!(kind("File \"rate_limiter.py\", line 401\nKeyError: 429"), FaultKind::Crash);
    assert_eq!(kind("HTTP 401 from the server"), FaultKind::NoLogin);
}
