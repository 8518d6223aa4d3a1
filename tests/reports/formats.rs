//! The report's language, its width on a terminal, and the rows that lead back to tickets and to the user.

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::{fields, reviewed};
use crate::building::{IMPLEMENTATION, Site, stage};
use crate::support::{World, agreeable, finding, text};

/// The words that the page shows, leaving out its style, its script and its tags.
fn visible(html: &str) -> String {
    let body = html.split_once("<body").unwrap().1.split_once("<script").unwrap().0;
    body.split('<').filter_map(|piece| Some(piece.split_once('>')?.1)).collect::<Vec<_>>().join(" ")
}

/// No English that the Korean catalog translates is left, unless the report's own data has it.
#[track_caller]
fn assert_korean(world: &World, run: &str) {
    let catalog: toml::Table = okstrad::support::assets::text("labels/ko.toml").unwrap().parse().unwrap();
    let shown = |format: &str| world.okstra(&format!("report {run} --format {format}")).ok().stdout;
    let data = shown("json");
    for output in [shown("text"), shown("markdown"), visible(&shown("html"))] {
        assert!(output.contains("판정"), "{output}");
        let left = catalog.keys().filter(|english| output.contains(*english) && !data.contains(*english));
        assert_eq!(left.collect::<Vec<_>>(), [""; 0], "{output}");
        let headings = output.lines().filter(|line| line.starts_with("## ") || line.starts_with("| ID"));
        assert_eq!(headings.filter(|line| line.is_ascii()).collect::<Vec<_>>(), [""; 0]);
    }
}

#[track_caller]
fn assert_fits(world: &World, words: &str) {
    let shown = world.sh(&format!("COLUMNS=80 okstra {words}"));
    let is_to_copy = |line: &str| {
        ["okstra ", "sh ", "git ", "gh "].iter().any(|program| line.trim_start().starts_with(program))
            || line.contains(&*world.dir.to_string_lossy())
    };
    assert_eq!(
        shown.lines().filter(|line| line.width() > 80 && !is_to_copy(line)).collect::<Vec<_>>(),
        [""; 0],
        "{shown}"
    );
}

#[test]
fn an_analysis_is_labelled_in_the_language_that_its_run_began_with() {
    let world = World::with_demo_workers("");
    world.write(".okstra/project.json", r#"{"reportLanguage": "ko-KR"}"#);
    world.okstra("run --quick --type error-analysis 왜").ok().says("빠른 실행입니다").says("[치명적]");
    world.write(".okstra/project.json", r#"{"reportLanguage": "ja"}"#);
    assert_korean(&world, "");
    world.okstra("report --format sarif").ok().says("한 워커가 제기했고");
    assert_eq!(world.report()["findings"][0]["severity"], "high");
    world.okstra("run --quick why").ok().says("Verdict");
    world.okstra("report --format html").ok().says(r#"<html lang="ja">"#);
}

pub fn assert_every_phase_is_labelled_in_korean_and_fits_80_columns(site: &Site, runs: &[String]) {
    for run in runs {
        assert_korean(site, run);
        assert_fits(site, &format!("report {run}"));
    }
    site.okstra(&format!("report {}", runs[1])).ok().says("기술적 사실: 성립 1");
    site.okstra(&format!("report {}", runs[3])).ok().says("단계 3개 중 3개를 완료했습니다");
    ["trace parts O-1", "time-summary parts", "usage", "scorecard"]
        .iter()
        .for_each(|words| assert_fits(site, words));
}

#[test]
fn a_review_shows_its_range_its_tests_and_a_deleted_line_in_every_format() {
    let world = reviewed("en", "");
    let range = world.report()["header"]["review"].take();
    let range = format!("2 files in uncommitted work, on top of {:.12}", text(&range["base"]));
    let shown = |format: &str| world.okstra(&format!("report --format {format}")).ok();
    for format in ["text", "markdown", "html", "sarif"] {
        let ran = shown(format).says("deleted by the change").says("logo.png").says("$ sh repro.sh");
        let ran =
            ran.says("the test fails, and passes on the base").says("not reproduced").says("charged twice");
        assert!(format == "sarif" || ran.stdout.contains(&range), "{ran}");
    }
    // What its own test did not show is not the worst, however severe it claims to be.
    shown("markdown").says("Most severe: G-002 (**high**, #1 open, full consensus, reproduced)");
    let deleted = shown("sarif").json()["runs"][0]["results"][0]["locations"][0].take();
    assert!(
        deleted["physicalLocation"]["region"].is_null()
            && text(&deleted["message"]["text"]).contains("if order.paid:")
    );

    let world = reviewed("ko", "");
    assert_korean(&world, "");
    world.okstra("recheck").exits(4).says("여전히 실패").says("신뢰도 보통");
    assert_korean(&world, "");
}

#[test]
fn a_failed_gate_is_not_shown_as_consensus() {
    let site = Site::approved("executing && implement && echo wrong >part1.txt", &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).exits(4).says("1 finding: 1 failed gate");
    let shown = |format: &str| site.okstra(&format!("report --format {format}")).ok();
    for output in [shown("text").stdout, shown("markdown").stdout, visible(&shown("html").stdout)] {
        assert!(output.contains("Failed gates") && !output.to_lowercase().contains("consensus"), "{output}");
    }
    shown("html").says(r#"id="failed-gates""#);
    assert_eq!(shown("sarif").json()["runs"][0]["results"][0]["ruleId"], "failed-gate");
    assert_eq!(fields(&site.report()["findings"], &["classification", "source"]), ["full-consensus gate"]);
}

#[test]
fn prose_wraps_at_the_given_width_and_stays_whole_in_a_pipe() {
    let world = World::with_demo_workers("");
    let ran = world.okstra("run --type error-analysis why").ok();
    let summary = text(&world.report()["findings"][0]["summary"]).to_owned();
    ran.says(&summary);
    assert_fits(&world, "report");
    let words = |columns: usize| {
        let shown = world.sh(&format!("COLUMNS={columns} okstra report"));
        shown.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(words(40).contains(&summary) && words(80).contains(&summary));
}

#[test]
fn tickets_lead_to_their_rows_and_material_is_numbered_apart_from_answers() {
    let world = World::new();
    let about = |summary: &str, tickets: &[&str]| {
        let mut found = finding(summary);
        found["ticketIds"] = json!(tickets);
        found
    };
    let mut script =
        agreeable(&[about("The fee doubles", &["pay-1"]), about("Refunds are lost", &["PAY-1", "OPS-4"])]);
    script["replies"]["initial"]["questions"] = json!(["Is it live?", {"question": "Send the gateway's log", "why": "It shows the retries.", "blocking": true, "material": true}]);
    world.worker("a", "", &script);
    world.worker("b", "", &agreeable(&[]));
    world
        .okstra("run --quick --task-key fee --ticket PAY-1 --ticket PAY-10 why")
        .ok()
        .says("okstra answer shop:general:fee A1");
    let report = world.report();
    assert_eq!(
        fields(&report["ticketCoverage"], &["ticket", "findings", "rows"]),
        [r#"OPS-4 ["G-002"] []"#, r#"PAY-1 ["G-001","G-002"] []"#, r#"PAY-10 [] ["R-001"]"#]
    );
    assert_eq!(fields(&report["clarificationItems"], &["id", "blocking"]), ["Q1 false", "A1 true"]);
    world.okstra("report --format markdown").ok().says("| PAY-10 | none | R-001 |");
    world.okstra("answer fee A1 'It is in /var/log'").ok().says("gateway's log");
}
