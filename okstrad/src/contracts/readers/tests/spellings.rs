//! Severities, places and fields as other reviewers spell them.

use serde_json::json;

use super::*;
use crate::engine::results::Severity::*;

/// Each finding as `severity | summary | places`, with `?` for a severity that was not read.
fn rows(reply: impl ToString) -> Vec<String> {
    let reply = reply.to_string();
    let row = |claim: &crate::engine::results::Claim| {
        let places: Vec<_> = citations(&claim.evidence).map(|cited| cited.location()).collect();
        let severity = if claim.unread_severity.is_some() { "?" } else { claim.severity.as_str() };
        format!("{severity} | {} | {}", claim.summary, places.join(" "))
    };
    whole_analysis(&reply).unwrap_or_else(|why| panic!("{why}\n{reply}")).findings.iter().map(row).collect()
}

#[test]
fn a_severity_is_understood_or_left_unread() {
    for (expected, spellings) in [
        (Some(Critical), &["P0", "very high", "Sev-1", "심각", "严重", "High/Critical"][..]),
        (
            Some(High),
            &["high.", "**High**", "P1 (data loss)", "severe", "Medium-High", "low to high", "🔴 error"],
        ),
        (
            Some(High),
            &[
                "8/10 (high)",
                "low confidence, high impact",
                "높음",
                "Élevée",
                "must-fix",
                "medium, possibly high",
            ],
        ),
        (Some(Medium), &["warning", "P2", "Medium: not high, since it is rare"]),
        (Some(Low), &["P4", "nit", "non-blocking", "low (high only if exposed)"]),
        (None, &["dire", "not high", "3", "🔴", "non-critical", "information disclosure", ""]),
    ] {
        spellings
            .iter()
            .for_each(|spelling| assert_eq!(severity::parse_lenient(spelling), expected, "{spelling}"));
    }
}

#[test]
fn one_finding_reads_the_same_in_other_json_shapes() {
    let plain = json!({"title": "Fee twice", "severity": "high", "file": "a.py", "line": "3-5"});
    let bare = json!({"title": "Fee twice", "location": "a.py#L3-L5"});
    let findings = [
        json!({"summary": "[P1] Fee twice", "path": "a.py", "start_line": 3, "end_line": 5}),
        json!({"title": "Fee twice", "priority": 1, "code_location": {"absolute_file_path": "a.py", "line_range": {"start": 3, "end": 5}}}),
        json!({"message": "Fee twice", "level": "error", "file": "a.py", "location": {"lines": [3, 5]}}),
        json!({"Description": "Fee twice", "Severity": "low", "Priority": "P1", "location": "a.py", "lineRange": "L3-L5"}),
        json!({"summary": "Fee twice (High)", "file": "a.py", "evidence": [{"line": 3, "endLine": 5, "snippet": "x"}]}),
        json!({"body": "Fee twice\nOn a retry.", "impact": "high", "locations": [{"uri": "a.py", "range": {"start": {"line": 3}, "end": {"line": 5}}}]}),
        json!({"summary": "Fee twice", "severity": "high", "priority": null, "repro": null, "id": null,
            "evidence": [{"path": "a.py", "file": null, "line": 3, "endLine": 5, "quote": null, "note": null}]}),
    ];
    let answers = [
        json!([plain]),
        json!({"issues": [plain]}),
        json!({"findings": null, "comments": [plain]}),
        json!({"findings": [], "security_concerns": [plain], "comments": ["Nice work"]}),
        json!({"findings": {"high": [bare], "low": []}}),
        json!({"findings": {"F-1": plain}}),
        json!({"high_severity": [bare]}),
        json!({"findings": [], "additional_findings": [{"title": "Fee twice", "risk": "high", "comments": [], "where": "a.py:3-5"}]}),
        json!({"summary": "x", "review": {"bugs": [plain]}, "dismissed": [plain]}),
        json!({"files": [{"path": "a.py", "summary": "One fault", "issues": [{"title": "Fee twice", "level": "high", "lines": "3-5"}]}]}),
    ];
    for answer in findings.into_iter().map(|finding| json!({"findings": [finding]})).chain(answers) {
        assert_eq!(rows(&answer), ["high | Fee twice | a.py:3-5"], "{answer}");
    }
}

#[test]
fn one_finding_reads_the_same_in_other_markdown_shapes() {
    for reply in [
        "- [P1] Fee twice (a.py:3)",
        "## Issues found\n1. **[High]** Fee twice (`a.py:3`)",
        "## Findings\n### High severity\n- Fee twice (a.py:3)\n### Low\nNone.",
        "## Findings\nNone.\n## Major issues\n- Fee twice (a.py:3)",
        "### [HIGH] Fee twice\n**File:** `a.py`\n**Line:** 3",
        "## Security\n- Fee twice (a.py:3) (high)",
        "## Bugs\n### Fee twice\n- Priority: severe\n- Location: a.py:3",
        "| Severity | Issue | Location |\n|-|-|-|\n| Medium-High | Fee twice | a.py:3 |",
        "## 발견 사항\n### Fee twice\n심각도: 높음\n위치: a.py:3",
    ] {
        assert_eq!(rows(reply), ["high | Fee twice | a.py:3"], "{reply}");
    }
    for after_another in ["**High:** Fee twice", "**2. Fee twice**\nSeverity: High"] {
        let read = rows(format!("## Findings\n- [low] Typo\n\n{after_another}"));
        assert!(read.len() == 2 && read[1].starts_with("high | "), "{read:?}");
    }
    assert_eq!(rows("## Findings\n### Fee twice\nSeverity: dire"), ["? | Fee twice | "]);
    assert!(whole_analysis("## Findings\nNone.\n## Security\nFee twice\n\nSeverity: high").is_err());
}

#[test]
fn a_grave_finding_beside_an_empty_list_is_read_or_sent_back() {
    let beside = |key: &str, value: Value| json!({"findings": [], key: value});
    for (key, value) in [
        ("blockers", json!(["Fee twice"])),
        ("issues", json!(["[high] Fee twice"])),
        ("security", json!(["High: Fee twice at a.py:3"])),
        ("major", json!("Fee twice at a.py:3")),
        ("risks", json!([{"name": "Fee twice", "severity": "high"}])),
    ] {
        let read = rows(beside(key, value));
        assert!(read.len() == 1 && read[0].starts_with("high | "), "{key}: {read:?}");
    }
    let foreign = beside("concerns", json!([{"gist": "Fee twice", "rank": "high", "at": "a.py:3"}]));
    assert!(whole_analysis(&foreign.to_string()).is_err());
    for (key, value) in [
        ("blockers", json!(["No blocking issues"])),
        ("errors", json!(["Error: a.py:3 could not be parsed"])),
        ("checked", json!([{"path": "a.py", "confidence": "high", "summary": "It is fine"}])),
    ] {
        assert_eq!(rows(beside(key, value)), [""; 0], "{key}");
    }
    assert_eq!(
        rows(r#"{"findings": [{"summary": "x", "severity": "high", "severity": "low"}]}"#),
        ["high | x | "]
    );
}

#[test]
fn a_path_keeps_its_brackets_and_spaces() {
    for path in ["app/(shop)/[id]/page.tsx", "[[...slug]]/a.ts", "(auth)/a.ts", "docs/User Guide (v2).md"] {
        let answer = json!({"findings": [{"summary": "x", "evidence": [format!("{path}:1")]}]});
        assert_eq!(rows(answer), [format!("? | x | {path}:1")]);
    }
    assert_eq!(rows("- F-001 — x (`app/(shop)/[id]/page.tsx:1`)"), ["? | x | app/(shop)/[id]/page.tsx:1"]);
}

#[test]
fn a_finding_without_words_is_refused_and_not_skipped() {
    for finding in [json!({"severity": "high", "file": "a.py"}), json!({"résumé": "x"}), json!({})] {
        assert!(whole_analysis(&json!({"findings": [finding]}).to_string()).is_err(), "{finding}");
    }
}

#[test]
fn an_unread_severity_is_asked_for_again_and_then_counts_at_the_gate() {
    let settled = |severity: Value, gate, is_last_try| {
        let reply = json!({"findings": [{"summary": "x", "severity": severity}]}).to_string();
        let mut result = read(DispatchKind::Initial, &reply).unwrap();
        check_unread_parts(&mut result, gate, is_last_try)
            .ok()
            .map(|()| json!(result)["findings"][0]["severity"].take())
    };
    assert_eq!(settled(json!("dire"), None, false), None);
    assert_eq!(settled(json!("dire"), None, true), Some(json!("high")));
    assert_eq!(settled(json!("dire"), Some(Critical), true), Some(json!("critical")));
    assert_eq!(settled(Value::Null, None, false), Some(json!("medium")));
    assert_eq!(settled(Value::Null, Some(High), false), None);
    assert_eq!(settled(Value::Null, Some(Low), true), Some(json!("high")));
}

#[test]
fn one_vote_reads_the_same_in_other_json_shapes() {
    for answer in [
        json!([{"id": "G-3", "verdict": "**Refuted.**"}]),
        json!({"verdicts": [{"finding": null, "finding_id": "G-003", "vote": "false positive"}]}),
        json!({"votes": {"G-003": "REFUTED"}}),
        json!({"votes": {"G-003": {"verdict": "REFUTED", "basis": null, "evidence": null}}}),
    ] {
        assert_eq!(verdicts(&answer.to_string()), [("G-003".into(), Verdict::Refuted)], "{answer}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

    #[test]
    fn null_reads_as_absent(nulls in prop::collection::vec((0..3usize, prop::sample::select(vec![
        "id", "detail", "severity", "ticketIds", "suggestion", "nextPhase", "blocking", "planChange", "repro", "note",
        "endLine", "quote", "questions", "verdict", "errors", "conditions", "unreadFiles", "missingInformation",
    ])), 0..12)) {
        let plain = json!({"findings": [{"summary": "x", "evidence": [{"path": "a.py", "line": 3}]}]});
        let mut strict = plain.clone();
        for (depth, key) in nulls {
            strict.pointer_mut(["", "/findings/0", "/findings/0/evidence/0"][depth]).unwrap()[key] = Value::Null;
        }
        prop_assert_eq!(whole_analysis(&strict.to_string()), Ok(whole_analysis(&plain.to_string()).unwrap()));
    }

    #[test]
    fn findings_split_under_any_keys_are_all_kept(homes in prop::collection::vec(prop::sample::select(vec![
        "findings", "issues", "bugs", "comments", "errors", "warnings", "minor", "security", "other_findings",
    ]), 1..8)) {
        let mut answer = json!({});
        for home in &homes {
            let list = answer.as_object_mut().unwrap().entry(*home).or_insert(json!([]));
            list.as_array_mut().unwrap().push(json!({"title": "x", "severity": "high"}));
        }
        prop_assert_eq!(rows(answer), vec!["high | x | "; homes.len()]);
    }
}
