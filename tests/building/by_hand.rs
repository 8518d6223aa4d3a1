//! The building phases with a lead taking each step.

use super::plans::disputed_site;
use super::*;

/// Does what `okstra next` prints until it prints these words, and returns the commands that it gave.
#[track_caller]
fn advance_to(site: &Site, words: &str) -> Vec<String> {
    let mut given = Vec::new();
    while given.len() < 80 {
        let printed = site.okstra("next").stdout;
        if printed.contains(words) {
            return given;
        }
        let due = printed.lines().find_map(|line| line.strip_prefix("okstra "));
        given.push(due.unwrap_or_else(|| panic!("`{words}` never came: {printed}")).to_owned());
        site.okstra(&given[given.len() - 1]).ok();
    }
    panic!("`{words}` never came: {given:#?}");
}

const DONE: &str = "# The run is done";

#[test]
fn a_lead_reviews_a_plan_and_a_second_self_fix_is_refused() {
    let site = disputed_site();
    site.okstra("prepare --type implementation-planning --task-key parts 'Add the parts'").ok();
    site.okstra("plan-items seed").exits(1).says("okstra ");
    advance_to(&site, "plan-items seed");
    site.okstra("plan-items seed").ok().says("P-Dir-1").says("P-Step-3.2");
    site.okstra("plan-items prompt --worker b").ok().says("earlierSteps");
    advance_to(&site, "report assemble");
    site.okstra("plan-items self-fix").exits(1).says("has had its one self-fix");
    advance_to(&site, DONE);
    assert_eq!((site.count("a plan"), site.statuses().len()), (2, 3));
}

#[test]
fn a_lead_takes_stages_through_a_correction_to_an_acceptance() {
    let quirk = "executing && implement && during initial && [ $n = 1 ] && echo wrong >part1.txt";
    let site = Site::approved(quirk, &[stage(1, &[]), stage(2, &[]), stage(3, &[1, 2])]);
    site.okstra("prepare --type implementation --task-key parts").ok();
    advance_to(&site, "correction prompt");
    site.okstra("stage-done parts --stage 1").exits(1).says("STEP:2");
    let correction = "correction prompt --stage 1 --role executor --stage-base main";
    site.okstra(&format!("{correction} --round 2")).exits(1).says("cannot give that prompt");
    site.okstra(&format!("{correction} --round 1 --finding RED:1")).exits(1).says("They are STEP:2");
    site.okstra(&format!("{correction} --round 1 --finding STEP:2")).ok().says("correction round 1");
    let given = advance_to(&site, DONE);
    assert!(given.iter().any(|command| command.starts_with("stage-done")), "{given:#?}");
    assert_eq!(site.statuses(), ["done"; 3]);

    site.okstra("prepare --type final-verification --task-key parts").ok();
    advance_to(&site, DONE);
    site.okstra("handoff release parts --action push").exits(1).says("handoff record-verified");
    site.okstra("handoff record-verified parts").ok();
    site.okstra("handoff release parts --action push").ok();
    site.assert_tidy();
}

#[test]
fn a_done_stage_is_done_while_it_is_being_reviewed() {
    let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra("prepare --type code-review --task-key parts --stage 1").ok();
    site.okstra("stage-done parts --stage 1").ok().says("Stage 1 is done");
}
