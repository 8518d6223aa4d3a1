//! The lead's own grouping, the seed and the final state.

use serde_json::{Value, json};

use super::{Lead, parsed};
use crate::support::{World, classes, finding, list, text};

/// Three analyses are in, each with one finding.
fn analysed() -> Lead {
    let lead = Lead::of(World::with_three_workers(""), "--quick");
    lead.advance_to("convergence seed");
    lead
}

fn write_groups(lead: &Lead, groups: Value) {
    let groups: Vec<_> = list(&groups).iter().map(|items| json!({"sourceItems": items})).collect();
    lead.write("../groups.json", json!({"groups": groups}).to_string());
}

#[test]
fn the_lead_edits_the_rules_groups_and_cannot_invent_lose_or_repeat_an_item() {
    let lead = analysed();
    let prepared = lead.twice("convergence prepare-groups");
    let mut file = parsed(&lead, &prepared["groupsFile"]);
    assert_eq!(file["config"], json!({"effectiveMaxRounds": 1}));
    assert_eq!(
        file["groups"][0],
        json!({"summary": "found by a-a", "ticketIds": ["fee"], "sourceItems": ["a:F-001"]})
    );
    for (groups, why) in [
        (json!([["a:F-001", "b:F-001", "c:F-001", "c:F-002"]]), "c:F-002 is invented"),
        (json!([["a:F-001", "b:F-001"]]), "c:F-001 is missing"),
        (json!([["a:F-001", "b:F-001"], ["c:F-001", "a-worker:F-001"]]), "a:F-001 is repeated"),
        (json!(["a:F-001"]), "a list of `sourceItems`"),
    ] {
        write_groups(&lead, groups);
        lead.refuses("convergence seed --groups ../groups.json", why);
    }

    file["config"]["effectiveMaxRounds"] = json!(3);
    file["groups"] =
        json!([{"summary": "The lead's words", "sourceItems": ["a:F-001", "b:F-001"]}, file["groups"][2]]);
    lead.write(text(&prepared["groupsFile"]), file.to_string());
    lead.okstra("convergence prepare-groups").ok();
    assert_eq!(lead.twice(text(&prepared["next"]).trim_start_matches("okstra "))["action"], "created");
    let report = lead.finish();
    assert_eq!(classes(&report), ["found by a-a: full-consensus", "found by c-c: full-consensus"]);
    assert_eq!(report["findings"][0]["authors"], json!(["a", "b"]));
}

#[test]
fn a_damaged_export_is_moved_aside_and_a_final_state_is_reused() {
    let lead = analysed();
    let seed =
        "convergence seed --work-state ../work.json --final-state ../final.json --migration-dir ../old";
    assert_eq!(lead.json(seed)["action"], "created");
    let exported = lead.read("../work.json");
    for damaged in ["{ half".into(), exported.replace("\"class\": null", "\"class\": \"full-consensus\"")] {
        lead.write("../work.json", &damaged);
        let resumed = lead.unchanged_by(&format!("{seed} --json")).ok().json();
        assert_eq!(resumed["action"], "resumed");
        assert!(text(&resumed["moved"][0]).contains("/old/"));
        assert_eq!(
            (lead.read(text(&resumed["moved"][0])), lead.read("../work.json")),
            (damaged, exported.clone())
        );
    }
    lead.advance_to("convergence finalize");
    lead.twice("convergence finalize --work-state ../work.json --output ../final.json");
    let final_state = lead.read("../final.json");
    lead.sh("rm ../final.json");
    lead.unchanged_by(&format!("{seed} --restart-from-round0")).ok().says("reused");
    assert_eq!(lead.read("../final.json"), final_state);
    lead.okstra("convergence validate --final-state ../final.json").ok().says("3 findings");
}

#[test]
fn a_restart_is_refused_unless_an_analysis_was_replaced_and_then_no_old_vote_counts() {
    let lead = analysed();
    lead.advance_to("convergence finalize");
    let restart = "convergence seed --restart-from-round0";
    lead.refuses(restart, "have not been replaced");

    lead.write("../better.json", json!({"findings": [finding("Better")]}).to_string());
    let link = "agent-prompt link-result --worker-id a --dispatch-kind initial --result ../better.json";
    lead.refuses(link, "--replace");
    lead.twice(&format!("{link} --replace"));
    lead.refuses("convergence finalize", restart);
    lead.refuses("convergence seed", restart);
    let restarted = lead.twice(restart);
    assert_eq!([&restarted["queued"], &restarted["roundsApplied"]], [3, 0]);

    let report = lead.finish();
    assert_eq!(classes(&report)[0], "Better: full-consensus");
    assert!(list(&report["findings"]).iter().all(|finding| list(&finding["votes"]).len() == 2));
    assert_eq!(report["tokenUsage"]["calls"], 10);
}
