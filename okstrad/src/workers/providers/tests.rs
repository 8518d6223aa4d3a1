use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::*;
use crate::engine::attempt::FaultKind;
use crate::workers::job::End;

fn command_line(provider: &Provider, mode: Mode) -> String {
    let path = Path::new("/x");
    let request = Request {
        mode,
        model: Some("m"),
        worktree: path,
        inputs: path,
        writable: &["/granted".into()],
        scratch: path,
        timeout: Duration::from_secs(60),
        mcp_servers: &[],
        extra_args: &["--own".into()],
    };
    (provider.command_line)(&request).args.join(" ")
}

#[test]
fn only_the_writing_mode_grants_writes() {
    for provider in BUILT_IN {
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
        assert!(!BUILT_IN.iter().any(|provider| grants(provider, Mode::ReadOnly)), "{grant}");
    }
}

#[test]
fn antigravity_results_are_read_flat_or_nested() {
    let read = |line: &str| {
        let mut reader = EventReader::new(&antigravity::PROVIDER);
        reader.feed(line.as_bytes());
        let seen = reader.finish();
        (
            seen.fault(&End::Exited { code: 0 }, "").map(|fault| fault.kind),
            seen.message,
            seen.usage.map(|u| u.total_tokens()),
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
fn reset_times_are_read_from_the_wording() {
    let now: Timestamp = "2026-01-01T10:00:00Z".parse().unwrap();
    let minutes = |message| {
        signs::reset_time(message, now, TimeZone::UTC).map(|reset| now.duration_until(reset).as_mins())
    };
    assert_eq!(minutes("usage limit reached|1767265200"), Some(60));
    assert_eq!(minutes("limit resets at 2026-01-01T12:00:00Z."), Some(120));
    assert_eq!(minutes("Try again in 1 hour 5 minutes."), Some(65));
    assert_eq!(minutes("You've hit your limit · resets 3pm"), Some(300));
    assert_eq!(minutes("try again at 9:30 AM"), Some(23 * 60 + 30));
    assert_eq!(minutes("Try again later."), None);
}

#[test]
fn a_line_number_is_not_an_http_status() {
    let kind = |words| signs::from_last_words(&End::Exited { code: 1 }, words).kind;
    assert_eq!(kind("File \"rate_limiter.py\", line 401\nKeyError: 429"), FaultKind::Crash);
    assert_eq!(kind("HTTP 401 from the server"), FaultKind::NoLogin);
}
