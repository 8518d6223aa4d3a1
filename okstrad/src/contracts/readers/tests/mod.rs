mod final_answers;
mod spellings;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::engine::evidence::citations;
use crate::engine::results::{Severity, Verdict};

/// Each finding as `id | summary | tickets | places`.
fn findings(reply: &str) -> Vec<String> {
    let line = |claim: &crate::engine::results::Claim| {
        let places: Vec<_> = citations(&claim.evidence).map(|cited| cited.location()).collect();
        format!("{} | {} | {} | {}", claim.id, claim.summary, claim.ticket_ids.join(" "), places.join(" "))
    };
    analysis(reply).unwrap_or_else(|why| panic!("{why}\n{reply}")).findings.iter().map(line).collect()
}

/// As the daemon reads it, with its reasoning left out.
fn whole_analysis(reply: &str) -> Result<Analysis, String> {
    match read(DispatchKind::Initial, reply)? {
        WorkerResult::Analysis(analysis) => Ok(*analysis),
        other => panic!("not an analysis: {other:?}"),
    }
}

fn verdicts(reply: &str) -> Vec<(String, Verdict)> {
    ballot(reply).map_or(Vec::new(), |ballot| {
        ballot.votes.iter().map(|vote| (vote.finding.to_string(), vote.verdict)).collect()
    })
}

#[test]
fn one_finding_reads_the_same_in_every_form() {
    let json = r#"{"findings": [{"id": "F-001", "summary": "Fee added twice", "ticketIds": ["PAY-7", "PAY-9"],
        "evidence": [{"path": "src/pay.py", "line": "41"}], "unknown": 1, "detail": null}]}"#;
    let list = "## Findings\n- F-001 [TICKETID: PAY-7, PAY-9] — Fee added twice (src/pay.py:41)\n";
    for reply in [
        json.into(),
        format!("I looked at {{it}}.\n```py\nx = {{\"a\": 1}}\n```\nHere:\n```json\n{json}\n```\nDone."),
        format!("Here is the result: {json}\nThanks."),
        format!("```json\n{{\"findings\": []}}\n```\nOn second thought:\n```\n{json}\n```"),
        list.into(),
        list.replace(' ', "\u{a0}"),
        list.replace("- F", "\x1b[1m- F"),
        format!("```markdown\n{list}```"),
        format!("Sure.\n\n{list}\n{END_MARKER}\n"),
        "- **F-001** [TICKETID: PAY-7, PAY-9] — Fee added twice ([pay.py:41](src/pay.py:41))".into(),
        "| ID | Ticket ID | Summary | Evidence |\n|--|--|--|--|\n| F-001 | PAY-7, PAY-9 | Fee *added* twice | `src/pay.py:41` |".into(),
        "### F-001: Fee added twice\n**Ticket ID:** PAY-7, PAY-9\n\n**Evidence:**\n- [the loop](src/pay.py#L41)\n\n## Notes\nsrc/x.py:1".into(),
        "# Findings\n## F-001\n- Summary:\n  Fee added twice\n- Tickets: PAY-7, PAY-9\n- Evidence: src/pay.py line 41".into(),
    ] {
        assert_eq!(findings(&reply), ["F-001 | Fee added twice | PAY-7 PAY-9 | src/pay.py:41"], "{reply}");
    }
}

#[test]
fn the_other_sections_and_fields_of_a_markdown_result_are_kept() {
    let reply = "## Summary\nTwo bugs.\n## Findings\n### F-1 Slow\nSeverity: HIGH\nEvidence: `a.py:3` — `sleep(9)`, `b.py:4`\n\
        Suggestion: Do not sleep.\n## Missing Information\n- The logs\n## Questions\n- Which region?";
    let read = analysis(reply).unwrap();
    let quotes: Vec<_> = citations(&read.findings[0].evidence).map(|cited| cited.quote.as_deref()).collect();
    assert_eq!((read.findings[0].severity, quotes), (Severity::High, vec![Some("sleep(9)"), None]));
    assert_eq!((read.summary.as_str(), read.findings[0].suggestion.as_str()), ("Two bugs.", "Do not sleep."));
    assert_eq!((read.missing_information.len(), read.questions.len()), (1, 1));
}

#[test]
fn unreadable_is_not_the_same_as_no_findings() {
    for none in [
        r#"{"findings": []}"#,
        "## Findings\n\nNone.",
        "**Findings:** no issues found",
        "No issues found.",
        "[]",
        "```json\n[ ]\n```",
        r#"{"summary": "No defects found.", "findings": null, "errors": []}"#,
    ] {
        assert!(findings(none).is_empty());
    }
    for unreadable in [
        "",
        "I could not open the repository.",
        "## Findings\n\nThe fee is wrong somewhere.",
        r#"{"summary": "x"}"#,
        r#"{"findings": null}"#,
        r#"{"summary": "The request timed out.", "findings": null}"#,
        r#"{"summary": "No issues found.", "findings": null, "error": "rate limited"}"#,
        "null",
        "None",
        "{}",
        "No issues found, since I could not open the diff.",
        "Error: []",
        r#"{"findings": [{"detail": "no summary"}]}"#,
        r#"{"findings": [{"summary": "cut sho"#,
        "The format is `{\"findings\": []}`, but I had no access.",
        "```json\n{\"findings\": []}\n```\n```json\n{\"findings\": [{\"summary\": \"cut",
    ] {
        assert!(analysis(unreadable).is_err(), "{unreadable}");
    }
}

#[test]
fn repeated_and_missing_ids_are_made_unique() {
    let reply = r#"{"findings": [{"id": "F-002", "summary": "a"}, {"summary": "b"}, {"id": "F-002", "summary": "c"}]}"#;
    let ids: Vec<_> = analysis(reply).unwrap().findings.into_iter().map(|claim| claim.id).collect();
    assert_eq!(ids, ["F-002", "F-002.2", "F-002.3"]);
}

#[test]
fn one_verdict_reads_the_same_in_every_form() {
    for reply in [
        r#"{"votes": [{"finding": "g-3", "verdict": "refuted"}]}"#,
        r#"{"votes": [{"finding": "G-003", "verdict": "DISAGREE"}, {"finding": "G-004", "verdict": "maybe"}]}"#,
        "## G-003\n**Verdict:** REFUTED",
        "## G-003 The fee\n**Verdict: Refuted**\nG-001 says otherwise.",
        "## G-003\n### Verdict\nREFUTED",
        "## G-003\n## Verdict: REFUTED",
        "## G-003\n### REFUTED",
        "## G-002\nI did not get to it.\n\n**G-003**: the fee\n\nVerdict: REFUTED",
        "**G-003**\n\n**Verdict:**\n\n`REFUTED`\n",
        "```\n## G-003\nVerdict: REFUTED\n```",
        "I checked each one.\n\n- **G-003**: REFUTED — the guard on line 9 stops it",
        "| Finding | Verdict | Reason |\n|-|-|-|\n| G-003 | **REFUTED** | guarded |",
        "## G-003\n```\nVerdict: SURVIVES\n```\n> Verdict: SURVIVES\n\n`Verdict: SURVIVES`\n\nVerdict: REFUTED",
    ] {
        assert_eq!(verdicts(reply), [("G-003".into(), Verdict::Refuted)], "{reply}");
    }
    for spelling in
        ["survives with caveat", "SURVIVES (with a caveat)", "Survives, but with caveats: it is rare"]
    {
        assert_eq!(verdicts(&format!("G-001: {spelling}")), [("G-001".into(), Verdict::SurvivesWithCaveat)]);
    }
}

#[test]
fn a_table_takes_the_labels_that_lines_take() {
    let reply = "| Finding | Final verdict | Counter-evidence |\n|-|-|-|\n| G-003 | REFUTED | `a.py:9` |";
    let vote = ballot(reply).unwrap().votes.remove(0);
    let places: Vec<_> = citations(&vote.evidence).map(|cited| cited.location()).collect();
    assert_eq!((vote.verdict, places), (Verdict::Refuted, vec!["a.py:9".into()]));
}

#[test]
fn what_is_not_a_verdict_is_no_vote() {
    for reply in [
        "",
        "Looks fine to me.",
        "## G-003\nThe file says:\n```\nVerdict: SURVIVES\n```",
        "- G-003 has `Verdict: SURVIVES` in its test",
        "## G-003\nVerdict: not REFUTED",
        "## G-003\nVerdict: SURVIVES or REFUTED",
        "## G-003\nVerdict: SURVIVES, REFUTED",
        "- G-003 survives only in theory",
        "## G-003\nText.\n## Overall\nVerdict: SURVIVES",
    ] {
        assert!(ballot(reply).is_err(), "{reply}");
    }
}

#[test]
fn a_contradiction_reaches_the_engine_as_two_votes() {
    assert_eq!(verdicts("## G-003\nVerdict: SURVIVES\n\nVerdict: REFUTED").len(), 2);
    assert_eq!(
        verdicts(
            "G-003: REFUTED\n```json\n{\"votes\": [{\"finding\": \"G-003\", \"verdict\": \"AGREE\"}]}\n```"
        )
        .len(),
        2
    );
}

#[test]
fn no_beginning_of_a_file_is_whole() {
    for whole in ["{\"findings\": [{\"summary\": \"a\"}]}", "## Findings\n- F-001 a\n<!-- okstra:end -->"] {
        assert!(is_whole(whole));
        assert!((0..whole.len()).all(|end| !is_whole(&whole[..end])));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_jumble_is_refused_or_read_into_usable_findings(pieces in prop::collection::vec(prop::sample::select(vec![
        "\n", "\n\n", "## ", "- ", "  ", "> ", "```", "`", "|", "|-|-|", "F-001", "G-002", "Findings", "Verdict:", " REFUTED",
        "{", "}", "\"findings\":", "[", "]", "한", "a.py:99999999999999999999", "(", ")", "~~", "ID", "Summary:",
    ]), 0..40)) {
        let reply = pieces.concat();
        let claims = analysis(&reply).map_or(Vec::new(), |read| read.findings);
        prop_assert!(claims.iter().all(|claim| !claim.id.is_empty() && !claim.summary.is_empty()));
        prop_assert!(verdicts(&reply).iter().all(|(_, verdict)| *verdict == Verdict::Refuted));
    }
}
