//! The HTML report in headless Chromium. `browser.cjs` has the checks, and `.ci/steps/report-browser` what they need.

use super::{HOSTILE, HOSTILE_RUN, crowded_workers, hostile_workers, reviewed, through_every_phase};
use crate::support::{Running, World, agreeable, finding, workspace};
use okstrad::support::env::Env;

/// Runs the checks that every page must pass, and those in `extra`, on each named run's report.
#[track_caller]
fn browse(world: &World, extra: &str, pages: &[(String, &str)]) {
    let program =
        |name| Env::of_this_process().find_program(name).unwrap_or_else(|| panic!("{name} is not on PATH"));
    let files = pages.iter().map(|(name, run)| {
        world.write(
            format!("../{name}.html"),
            world.okstra(&format!("report {run} --format html")).ok().stdout,
        )
    });
    let mut node = world.command(program("node"));
    // Debian's chromium is a shell script.
    node.env("PATH", "/usr/bin:/bin").env("CHROMIUM", program("chromium"));
    node.env("NODE_PATH", workspace().join("target/tools/browser/node_modules"));
    node.env("SCREENSHOTS", workspace().join("target/tmp/screenshots"));
    let ran = Running::start(node.arg(workspace().join("tests/reports/browser.cjs")).arg(extra).args(files))
        .finish();
    pages.iter().fold(ran.ok(), |ran, (name, _)| ran.says(&format!("{name}: passed")));
}

#[test]
#[ignore = "needs Chromium"]
fn filters_anchors_and_keys_work_in_the_demos_report() {
    let world = World::with_demo_workers("");
    world
        .okstra("run --type error-analysis --task-key fee --ticket PAY-7 'Why is the fee charged twice?'")
        .ok();
    browse(&world, "glance,access,controls", &[("demo".into(), "")]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_verdict_and_the_worst_of_3_findings_are_on_the_first_screen() {
    let world = World::new();
    world.configure("report_language = \"ko\"");
    let summaries = [
        "재시도할 때마다 수수료가 다시 더해진다",
        "실패한 결제도 완료로 표시된다",
        "환불에 수수료가 포함된다",
    ];
    for (name, summary) in ["a", "b", "c"].into_iter().zip(summaries) {
        let mut script = agreeable(&[finding(summary)]);
        script["replies"]["report"] =
            serde_json::json!({"conclusion": "수수료가 재시도 루프 안에서 더해집니다(G-001)."});
        world.worker(name, "", &script);
    }
    world.okstra("run --type error-analysis '수수료가 왜 두 번 청구되나요?'").ok();
    browse(&world, "glance", &[("three".into(), "")]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_verdict_and_the_worst_of_300_findings_are_on_the_first_screen() {
    let world = crowded_workers();
    world.okstra("run --type error-analysis --max-rounds 1 'Where do the handlers lose errors?'").ok();
    assert_eq!(crate::support::list(&world.report()["findings"]).len(), 300);
    browse(&world, "glance,controls", &[("crowded".into(), "")]);
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_an_analysis_or_a_review_stays_text() {
    let world = hostile_workers();
    world.okstra(HOSTILE_RUN).ok();
    browse(&world, "markup", &[("hostile".into(), "")]);
    let world = reviewed("en", HOSTILE);
    browse(&world, "markup", &[("review".into(), "")]);
    world.okstra("recheck").exits(4);
    browse(&world, "markup", &[("recheck".into(), "")]);
}

#[test]
#[ignore = "needs Chromium"]
fn every_later_phase_has_a_sound_page_in_which_markup_stays_text() {
    let (site, runs) = through_every_phase("en", &format!(" {HOSTILE}"));
    let phases = ["options", "experiments", "plan", "stages", "acceptance", "handoff"];
    let pages: Vec<_> =
        phases.into_iter().zip(&runs).map(|(phase, run)| (phase.to_owned(), run.as_str())).collect();
    browse(&site, "markup", &pages[..4]);
    browse(&site, "", &pages[4..]);
}
