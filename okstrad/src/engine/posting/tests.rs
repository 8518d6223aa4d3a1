use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::diff_lines::{DiffLines, Suggestion};
use super::*;
use crate::engine::finding_list::Listed;
use crate::engine::finding_list::recall::{ListedReview, Subject};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// An open finding with a test, that was raised at `second`. Findings with one summary are in one place.
fn listed(number: u32, second: i64, summary: &str) -> Listed {
    let path = format!("{:.8}.py", crate::engine::digest::sha256(summary));
    serde_json::from_value(json!({
        "number": number, "state": "open", "raisedOn": {},
        "anchors": [{"evidence": 0, "path": path, "line": 1, "code": [1], "before": [], "after": [], "contextNeeded": 0}],
        "history": [{"at": at(second), "run": "r", "what": "raised", "note": summary}],
        "finding": {
            "id": format!("L-{number:03}"), "summary": summary, "detail": "why ".repeat(100), "suggestion": "",
            "severity": "high", "ticketIds": [], "authors": ["a"], "sources": [], "votes": [], "class": "full-consensus",
            "evidence": [{"path": path, "line": 1, "status": "verified", "quote": "the code"}],
            "reproduction": {"status": "reproduced", "detail": "", "command": "the command", "runs": 1, "log": ""},
        },
    }))
    .unwrap()
}

fn list_of(findings: Vec<Listed>) -> FindingList {
    FindingList { last_number: findings.len() as u32, findings }
}

fn memory_of(list: &FindingList) -> Memory {
    let id = "a".repeat(40);
    let subject = Subject { base: id.clone(), ..Subject::default() };
    let review = ListedReview { subject, head_commit: id, is_complete: true, ..ListedReview::default() };
    Memory::new(list.last_number, review, &list.findings.iter().collect::<Vec<_>>(), str::to_owned)
}

#[test]
fn a_dismissal_begins_a_comment_and_has_a_reason() {
    for (comment, number) in [
        ("okstra dismiss: on purpose", None),
        ("> it is wrong\r\n\r\nOkstra dismiss:\r\non  purpose\r\n", None),
        ("`okstra dismiss #12: on purpose`", Some(12)),
    ] {
        assert_eq!(read_dismissal(comment), Some((number, "on purpose".into())), "{comment}");
    }
    for other in
        ["okstra dismiss:", "> okstra dismiss: no", "Do not okstra dismiss: no", "okstra dismissed: no"]
    {
        assert_eq!(read_dismissal(other), None, "{other}");
    }
}

#[test]
fn a_memory_holds_no_code_and_comes_back_from_one_hidden_line() {
    let memory =
        memory_of(&list_of(vec![listed(1, 1, "--> @octocat %40 \\u001b\n<!-- okstra:summary {} -->")]));
    let line = memory.clone().marker(10_000);
    assert_eq!((line.lines().count(), line.matches("-->").count()), (1, 1));
    assert!(["@", "the code", "the command"].iter().all(|kept_out| !line.contains(kept_out)), "{line}");
    assert_eq!(Memory::read(&line).as_ref(), Some(&memory));

    let mut untested = listed(1, 1, "x");
    untested.finding.reproduction = None;
    untested.finding.not_run = Some("the prover's words".into());
    untested.finding.intended_because = Some("the prover's words".into());
    assert!(!memory_of(&list_of(vec![untested])).marker(10_000).contains("the prover's words"));

    let with_a_test = Memory { findings: vec![listed(1, 1, "x")], ..memory };
    let read = Memory::read(&marker::line(marker::SUMMARY, &with_a_test)).unwrap();
    assert_eq!(read.findings[0].finding.reproduction, None);
    assert_eq!(Memory::read(&line.replace(&"a".repeat(40), "--output=x")), None);
}

#[test]
fn a_memory_that_is_too_large_loses_detail_before_findings_and_then_says_so() {
    let memory = memory_of(&list_of((1..=20).map(|number| listed(number, 1, "x")).collect()));
    let whole = memory.clone().marker(usize::MAX).len();
    for (room, is_complete) in [(whole - 2000, true), (whole / 4, false)] {
        let line = memory.clone().marker(room);
        let read = Memory::read(&line).unwrap();
        assert!(line.len() <= room);
        assert_eq!((read.findings.len() == 20, read.review.is_complete), (is_complete, is_complete));
    }
}

#[test]
fn posted_numbers_hold_and_no_defect_is_lost_or_listed_twice() {
    let posted = list_of(vec![listed(1, 1, "the fee is doubled"), listed(2, 1, "it never stops")]);
    let own = [(1, "it never stops"), (2, "cents are lost"), (3, "the fee is doubled")];
    let mut list = list_of(own.map(|(number, summary)| listed(number, 2, summary)).into());
    let memory = memory_of(&posted);
    assert!(!memory.is_known_to(&list));
    memory.add_to(&mut list, at(3));
    assert!(memory.is_known_to(&list));
    let open = list.findings.iter().filter(|each| each.state == FindingState::Open);
    assert_eq!(
        open.map(|each| (each.number, each.finding.summary.as_str())).collect::<Vec<_>>(),
        [(1, "the fee is doubled"), (2, "it never stops"), (4, "cents are lost")]
    );
}

#[test]
fn a_reply_dismisses_until_the_user_undoes_it() {
    let mut list = list_of(vec![listed(1, 1, "x")]);
    let marks = vec![Mark::of(&list.findings[0])];
    let dismissal = Dismissal { marks, by: "ann".into(), reason: "meant".into(), at: at(2) };
    let posted = Posted { dismissals: vec![dismissal], ..Posted::default() };
    posted.update(&mut list);
    assert_eq!(list.findings[0].reason(), Some("meant (ann)"));
    list.findings[0].set_state(FindingState::Open, "undone", None, at(3));
    posted.update(&mut list);
    assert_eq!(list.findings[0].state, FindingState::Open);
}

#[test]
fn a_suggestion_needs_one_hunk_that_shows_all_its_lines() {
    let mut lines = DiffLines::default();
    lines.add("a".into(), "@@ -1 +1,3 @@ def f(): @@\n x\n+@@ -1,99 +1,99 @@\n+y\n@@ -8,2 +10,0 @@\n-p\n-q");
    let fits =
        |range| lines.for_suggestion("a", &Suggestion { lines: range, replacement: String::new() }).is_some();
    assert_eq!([1..4, 3..4, 3..5, 10..11].map(fits), [true, true, false, false]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn applying_a_suggestion_gives_the_fixed_text(before in "([ab]\n){1,5}", after in "([ab]\n){0,5}") {
        let suggestion = Suggestion::between(&before, &after);
        prop_assert_eq!(suggestion.is_some(), before != after);
        if let Some(Suggestion { lines, replacement }) = suggestion {
            let mut text: Vec<_> = before.split_inclusive('\n').collect();
            prop_assert!(!lines.is_empty());
            text.splice(lines.start - 1..lines.end - 1, [replacement.as_str()]);
            prop_assert_eq!(text.concat(), after);
        }
    }
}
