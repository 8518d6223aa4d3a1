//! Drafts, echoes and answers that are cut short.

use super::*;
use crate::support::assets;

const FINAL: &str = r#"{"summary": "One fault.", "findings": [{"summary": "`</think>` and `for x in xs {` hang", "severity": "high"}]}"#;
const EMPTY: &str = r#"{"summary": "Nothing.", "findings": []}"#;

fn severities(reply: &str) -> Result<Vec<Severity>, String> {
    Ok(whole_analysis(reply)?.findings.iter().map(|claim| claim.severity).collect())
}

fn fenced(json: &str) -> String {
    format!("```json\n{json}\n```")
}

fn example(contract: &str) -> String {
    let text = assets::text(&format!("contracts/{contract}.md")).unwrap();
    fenced(text.split("```").nth(1).unwrap().trim_start_matches("json").trim())
}

/// What may come before an answer, given a draft of it.
fn preambles(draft: &str) -> Vec<String> {
    vec![
        format!("The shape is {draft}\n"),
        format!("{}\nNow the code.\n", fenced(draft)),
        format!("<think>\n{}\n</think>\n", fenced(draft)),
        format!("<Thinking>It's {draft}</Thinking>"),
        format!("Maybe {draft}\n</think>\n"),
        format!("<think>\n{}\n</think>\n", &draft[..draft.len() - 3]),
        format!("{draft}\nI must give {{\"findings\": [...]}} at the end, as in `if x {{`.\n"),
    ]
}

#[test]
fn what_follows_the_answer_does_not_replace_it() {
    for after in [
        example("roles/analyser"),
        fenced(r#"{"summary": "...", "findings": []}"#),
        format!("With no fault I would have said {EMPTY} instead."),
        format!("The format was `{EMPTY}`."),
        r#"That follows {"findings": [...]} as asked."#.into(),
        fenced(r#"{"compilerOptions": {"strict": true}}"#),
        format!("<think>\nOr rather\n{EMPTY}\n</think>"),
    ] {
        assert_eq!(severities(&format!("{}\n\n{after}", fenced(FINAL))), Ok(vec![Severity::High]), "{after}");
    }
}

#[test]
fn a_finding_is_withdrawn_only_where_the_reply_says_so() {
    assert_eq!(severities(&format!("<think>\n{FINAL}\n</think>\n{EMPTY}")), Ok(vec![]));
    assert_eq!(severities(&format!("{FINAL}\nIt is guarded. Final answer:\n{EMPTY}")), Ok(vec![]));
    let lesser = FINAL.replace("high", "low");
    for unclear in [
        format!("{FINAL}\n{EMPTY}"),
        format!("{FINAL}\nOne more:\n{lesser}"),
        format!("## Findings\n- [high] It hangs\n\n{}", fenced(EMPTY)),
        format!("{EMPTY}\nOr: `{}`", FINAL.replace('`', "")),
    ] {
        assert!(severities(&unclear).unwrap_err().contains("twice"), "{unclear}");
    }
}

#[test]
fn a_markdown_answer_wins_over_a_json_draft_and_an_echo_is_no_answer() {
    for draft in [fenced(EMPTY), example("roles/analyser")] {
        let read = whole_analysis(&format!("{draft}\n\n## Findings\n- [P0] It hangs (a.py:3)")).unwrap();
        assert_eq!((read.findings.len(), read.findings[0].summary.as_str()), (1, "It hangs"));
    }
    assert!(severities(&example("roles/analyser")).is_err());
    assert!(ballot(&example("roles/voter")).is_err());
}

#[test]
fn a_broken_answer_is_not_replaced_by_its_draft() {
    for broken in [
        FINAL.replace("One fault.", "It says \"no\" twice"),
        FINAL.replace('"', "“"),
        FINAL.replace("}]}", "}, ...]}"),
        r#"{"verdict": "FAIL", "summary": "The tests fail."}"#.into(),
        r#"{"summary": "It hangs", "severity": "high"}"#.into(),
        format!("<think>\n{FINAL}"),
        "```json".into(),
        "[".into(),
    ] {
        assert!(severities(&format!("{EMPTY}\n{broken}")).is_err(), "{broken}");
    }
}

#[test]
fn json_is_read_with_the_slips_that_leave_its_meaning_plain() {
    for reply in [
        FINAL.replace("and", "\tand\n"),
        FINAL.replace("}]}", "},], /* done */ }"),
        FINAL.replace('"', "'"),
        FINAL.replace("\"findings\"", "findings"),
        FINAL.replace("}]}", "}], \"findings\": []}"),
        format!("{{\"result\": {FINAL}}}"),
    ] {
        assert_eq!(severities(&reply), Ok(vec![Severity::High]), "{reply}");
    }
}

#[test]
fn a_flood_of_openings_is_read_in_one_pass() {
    // Searching again from each opening would take hours at this size.
    for opening in ["{\"a\":", "[{", "{'", "{/*", "{\"a\" b ", "<think></think>", "{} "] {
        assert!(severities(&opening.repeat(60_000)).is_err(), "{opening}");
    }
}

/// A kind of reply, a draft, and the final answer.
fn any_kind() -> impl Strategy<Value = (DispatchKind, &'static str, &'static str)> {
    prop::sample::select(vec![
        (DispatchKind::Initial, EMPTY, FINAL),
        (
            DispatchKind::Initial,
            r#"{"verdict": "PASS", "findings": []}"#,
            r#"{"verdict": "FAIL", "findings": [{"summary": "It hangs", "blocking": true}]}"#,
        ),
        (
            DispatchKind::Reverify(1),
            r#"{"votes": [{"finding": "G-001", "verdict": "REFUTED"}]}"#,
            r#"{"votes": [{"finding": "G-001", "verdict": "SURVIVES"}]}"#,
        ),
        (
            DispatchKind::PlanVerify(1),
            r#"{"votes": [{"finding": "P-1", "verdict": "AGREE"}]}"#,
            r#"{"votes": [{"finding": "P-1", "verdict": "DISAGREE"}]}"#,
        ),
        (DispatchKind::Grouping, r#"{"groups": [["S-1", "S-2"]]}"#, r#"{"groups": [["S-1"], ["S-2"]]}"#),
        (DispatchKind::Plan, r#"{"title": "Draft", "stages": []}"#, r#"{"title": "Final", "stages": []}"#),
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_final_answer_reads_as_it_does_alone(
        (kind, draft, answer) in any_kind(),
        preamble in any::<prop::sample::Index>(),
        is_fenced in any::<bool>(),
    ) {
        let written = if is_fenced { fenced(answer) } else { answer.into() };
        let reply = format!("{}{written}", preamble.get(&preambles(draft)));
        prop_assert_eq!(read(kind, &reply), Ok(read(kind, answer).unwrap()), "{}", reply);
    }

    #[test]
    fn an_answer_that_is_cut_anywhere_is_sent_back(
        (kind, draft, answer) in any_kind(),
        preamble in any::<prop::sample::Index>(),
        fence in prop::sample::select(vec!["", "```json\n"]),
        cut in any::<prop::sample::Index>(),
    ) {
        let kept = &answer[..1 + cut.index(answer.len() - 1)];
        let reply = format!("{}{fence}{kept}", preamble.get(&preambles(draft)));
        prop_assert!(read(kind, &reply).is_err(), "{}", reply);
    }
}

#[test]
fn prose_that_goes_back_on_the_json_is_sent_back() {
    for after in [
        "Wait, I missed something. The fee is charged twice.",
        "Final answer: the fee is charged twice, which loses money.",
        "**Fee twice**\nSeverity: high",
        "pay.py:5 charges the fee twice.",
        "There is a critical bug in the retry.",
        r#"{"title": "Fee twice", "priority": "P1"}"#,
    ] {
        assert!(severities(&format!("{}\n\n{after}", fenced(EMPTY))).is_err(), "{after}");
    }
}

#[test]
fn a_finding_in_yaml_after_the_json_is_read() {
    let yaml = "```yaml\nfindings:\n  - summary: Fee twice\n    severity: high\n```";
    assert_eq!(severities(&format!("{}\n\n{yaml}", fenced(EMPTY))), Ok(vec![Severity::High]));
}

#[test]
fn remarks_and_code_around_the_json_change_nothing() {
    for remark in [
        "Important: I did not run the tests.",
        "Warning: this setting is deprecated",
        "I checked pay.py:5 and found no high or critical problems.",
        "That is my final answer.",
        "```js\nconst state = {issues: [], retry: true};\n```",
    ] {
        for (answer, expected) in [(EMPTY, vec![]), (FINAL, vec![Severity::High])] {
            for reply in [format!("{remark}\n\n{answer}"), format!("{}\n\n{remark}", fenced(answer))] {
                assert_eq!(severities(&reply), Ok(expected.clone()), "{reply}");
            }
        }
    }
    for none in ["No defects were found in this change.", "None. It only adds a constant."] {
        assert_eq!(severities(&format!("## Findings\n\n{none}")), Ok(vec![]), "{none}");
    }
    assert!(severities("## Findings\n\nNone. But the fee is doubled.").is_err());
}
