//! From a finding, a requirement or a ticket to the pull request, and what a built task leaves to follow up.

use serde_json::{Value, json};

use super::fields;
use crate::building::Site;
use crate::support::text;

pub fn assert_each_id_leads_to_its_own_votes_stages_and_commits(site: &Site, runs: &[String]) {
    let [options, _, planning, implementation, ..] = runs else { panic!() };
    let trace = |words: &str| -> Value { site.json(&format!("trace parts {words}"))["matches"][0].take() };
    let stages = |thread: &Value| fields(&thread["stages"], &["number", "via"]);

    let chosen = trace("o-1");
    assert_eq!(fields(&chosen["votes"], &["worker", "verdict"]), ["b SURVIVES", "c SURVIVES"]);
    assert_eq!(fields(&chosen["decisions"], &["kind"]), ["option", "approval", "acceptance"]);
    assert_eq!(stages(&chosen), ["1 chosen-option", "2 chosen-option", "3 chosen-option"]);
    assert_eq!(fields(&chosen["commits"], &["stage"]), ["1", "1", "2", "3"]);
    assert_eq!(chosen["commits"][1]["commit"], site.head(1));
    assert_eq!(chosen["pullRequest"], "https://example.com/pull/7");

    let passed_over = trace(&format!("g2 --run {options}"));
    assert!(text(&passed_over["decisions"][0]["text"]).starts_with("You chose O-1, and not O-2"));
    assert_eq!([&passed_over["stages"], &passed_over["pullRequest"]], [&json!([]), &Value::Null]);
    assert_eq!(stages(&trace(&format!("CV-001 --run {planning}"))), ["3 same-file"]);
    assert_eq!(stages(&trace(&format!("G-001 --run {implementation}"))), ["2 raised-in-stage"]);

    assert_eq!(stages(&trace("R2")), ["2 named"]);
    let unnamed = trace("R1");
    assert_eq!(fields(&unnamed["findings"], &["run", "id"]), [format!("{options} G-001")]);
    assert_eq!(stages(&unnamed), ["1 same-task", "2 same-task", "3 same-task"]);
    assert_eq!(trace("pay-7")["kind"], "ticket");
    site.okstra("trace parts G-001").ok().says("b upheld G-001").says("pull/7").says("used in 3 places");
    site.okstra("trace parts G-099").exits(1).says("no finding, requirement or ticket");

    assert_eq!(
        fields(&site.json(&format!("report {planning}"))["ticketCoverage"], &["ticket", "findings", "rows"]),
        [
            r#"PAY-7 ["G-001","G-002","G-003"] ["P-Step-1.1","P-Step-1.2","P-Step-2.1","P-Step-3.1","P-Step-3.2"]"#,
            r#"PAY-9 [] ["P-Step-2.2"]"#
        ]
    );
}

/// The task's reports are in Korean.
pub fn assert_a_concern_and_an_unplanned_edit_are_followed_up(site: &Site, implementation: &str) {
    let follow_ups = site.json(&format!("report {implementation}"))["followUps"].take();
    assert_eq!(
        fields(&follow_ups, &["origin", "scope", "autoSpawn"]),
        ["verifier-concern part2.txt:1 true", "out-of-plan notes.txt false"]
    );
    let task = text(&follow_ups[0]["newTaskId"]);
    assert!(task.starts_with("the-parts-have-no-header"), "{task}");
    site.okstra(&format!("status {task}")).ok().says("todo");
    site.okstra("report").ok().says("후속 작업\n  없음.");
}
