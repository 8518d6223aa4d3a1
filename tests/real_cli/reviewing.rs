//! What a review needs of the CLIs: to see what they read, and to have their caches used.

use serde_json::{Value, json};

use super::for_each_cli;
use super::rig::{self, Rig, models};
use crate::review::coverage::{coverage, write_large_change};
use crate::support::{finding, list};

for_each_cli!(a_read_that_succeeds_is_seen);

fn a_read_that_succeeds_is_seen(cli: &str) {
    let rig = Rig::with(&[cli]);
    write_large_change(&rig);
    rig.sh("git rm -q shop/orders.py");
    let reads = ["c.py", "shop/orders.py"].map(|path| rig::read_file(cli, path));
    rig.script(&[rig::answering(cli, "initial", &reads, &json!({"findings": []}))]);
    rig.okstra(&format!("review --quick --workers {cli}:{}", models(cli)[0])).ok();
    assert_eq!(
        coverage(&rig),
        ["a.py shown", "b.py unseen", "c.py opened", "d.py unseen", "shop/orders.py unseen"]
    );
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn claude_gets_the_same_cached_instructions_in_each_review() {
    let rig = Rig::with(&["claude"]);
    rig.script(&[rig::answering("claude", "initial", &[], &json!({"findings": []}))]);
    for content in ["first = 1\n", "second = 2\n"] {
        rig.write("new.py", content);
        rig.okstra("review --full --quick --workers claude:sonnet").ok();
    }
    let requests: Vec<Value> =
        rig.requests().iter().map(|body| serde_json::from_str(body).unwrap()).collect();
    let cached = |request: &Value| list(&request["system"]).last().unwrap().clone();
    let instructions = cached(&requests[0]);
    assert!(
        instructions["text"].to_string().contains("## Your duty")
            && instructions["cache_control"].is_object()
    );
    assert!(!requests[0]["messages"].to_string().contains("## Your duty"));
    assert_eq!((&requests[0]["tools"], instructions), (&requests[1]["tools"], cached(&requests[1])));
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn the_groupers_schema_has_room_for_its_second_look() {
    for cli in ["claude", "codex"] {
        let rig = Rig::with(&[cli]);
        rig.write("new.py", "x = 1\n");
        let nits = ["One", "Two"].map(|summary| json!({"summary": summary, "severity": "low"}));
        rig.worker("other", "", &json!({}));
        let reply = json!({"groups": [["S-1"], ["S-2"]], "sameFix": [["S-1", "S-2"]], "findings": [finding("A gap")]});
        rig.script(&[
            rig::answering(cli, "initial", &[], &json!({"findings": nits})),
            rig::answering(cli, "grouping", &[], &reply),
        ]);
        rig.okstra(&format!("review --workers {cli}:{},other", models(cli)[0])).ok();
        assert_eq!(rig.report()["entries"][1]["findings"], json!(["G-001", "G-002"]));
        let schema = super::structured::schema_in(&rig.requests()[1]).unwrap();
        assert!(
            ["groups", "sameFix", "findings", "unreadFiles"]
                .iter()
                .all(|key| schema["properties"][key].is_object())
        );
    }
}
