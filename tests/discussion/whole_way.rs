//! From a sentence to an amended plan, with the daemon driving.

use okstrad::support::text::sha256;

use super::*;
use crate::support::RECORD;

#[test]
fn a_decision_is_reached_changed_and_followed() {
    let planner = r#"during plan && exec cat "$WORLD/amended.json""#;
    let world = panel(&format!("{RECORD}[ $OKSTRA_WORKER = c ] && exit 1\n{planner}"));
    let talk = Talk::open(&world);
    assert_eq!((talk.wait().as_str(), world.launches().len()), ("decision", 0));

    // The first cycle: c fails even its retry, and nothing moves until the user has chosen.
    assert_eq!(talk.go_on(), "recovery");
    assert_eq!(talk.go_on(), "recovery");
    assert_eq!(world.launches(), ["a initial", "b initial", "c initial", "c initial"]);
    assert_eq!(talk.json("recover --failure X-0001 --choice replace")["workers"], json!(["a", "b", "d"]));
    assert_eq!(talk.wait(), "answer");
    assert_eq!(world.seen("d", "initial").prompt, world.seen("a", "initial").prompt);
    let status = talk.json("status");
    assert_eq!((&status["nextQuestion"]["text"], &status["failures"]), (&json!(ASKED), &json!([])));
    let disputed = &status["disagreements"][0];
    assert_eq!((&disputed["summary"], &disputed["raisedBy"]), (&json!(DISPUTED), &json!(["a"])));
    assert_eq!(disputed["evidence"][0]["status"], "verified");
    talk.id("answer --question Q-0001 --author user --text '아니요, 환불은 빼세요'");

    // A direct question goes to one worker, and its reply is kept whole.
    assert_eq!(talk.id("address --to b --text 'Queue or loop, and why?'"), "Q-0002");
    assert_eq!(talk.wait(), "decision");
    assert_eq!(list(&talk.json("record")["entries"]).last().unwrap()["text"], REPLY);
    let asked = world.seen("b", "question").prompt;
    assert!(
        asked.starts_with("# okstra question") && asked.contains(OBJECTION) && !asked.contains("JSON object")
    );

    // The second cycle starts from all of that.
    talk.id("add-material --kind alternative --author user --text 'An outbox table'");
    assert_eq!(talk.go_on(), "decision");
    let second = world.seen_at("a", "initial", 2).prompt;
    for known in [DISPUTED, "환불은 빼세요", "An outbox table", "큐가 낫습니다"] {
        assert!(second.contains(known), "{known}");
    }
    let launches = world.launches();
    assert_eq!(
        (talk.go_on().as_str(), talk.json("cycle-open")["action"].as_str()),
        ("decision", Some("nothing-new"))
    );
    assert_eq!(world.launches(), launches);
    assert_eq!(launches.iter().filter(|launch| launch.starts_with("c ")).count(), 2);

    talk.id("decide --text 'Retries go through a queue'");
    talk.fill("The fee is charged once");
    talk.id("add-requirement --author user --text 'Three tries at most' --applies-to api");
    talk.id(
        "add-requirement --author a --text 'The page says pending' --applies-to web --observe 'a screenshot'",
    );
    let first = talk.complete("Use a queue");
    let shown = talk.say("revision-show --revision R-0001").ok().stdout;
    assert_eq!((&first["revision"], &first["digest"]), (&json!("R-0001"), &json!(sha256(&shown))));
    assert!(shown.contains("## Disagreements") && shown.contains(OBJECTION));
    world.assert_tidy();
    let report = world.json("report talk");
    assert_eq!(
        (&report["verdict"]["conclusion"], &report["discussion"]["cycles"]),
        (&json!("Use a queue"), &json!(2))
    );
    let ids: std::collections::BTreeSet<_> =
        list(&report["findings"]).iter().map(|each| text(&each["id"])).collect();
    assert_eq!(ids.len(), 4);
    for format in ["text", "markdown", "html"] {
        world
            .okstra(&format!("report talk --format {format}"))
            .ok()
            .says("Three tries at most")
            .says(OBJECTION);
    }

    // Two follow-ups, one of them with an approved plan.
    let api = talk.json("follow-up-brief --revision R-0001 --follow-up api --target-task pay/api --end-state N-0001=PB --end-state 'N-0002=EB:count the calls'");
    talk.json("follow-up-brief --revision R-0001 --follow-up web --target-task pay/web --end-state N-0001=PB --end-state N-0003=EO");
    let brief = world.read(text(&api["brief"]));
    assert!(
        brief.contains("Three tries at most\n  Observe: count the calls") && !brief.contains("pending"),
        "{brief}"
    );
    import_plan(&world, "pay/api", "Three tries");
    world.json("approve pay/api");

    // The reopening touches only that one.
    talk.id("reopen --revision R-0001 --reason 'The gateway is flakier than we thought'");
    talk.id("withdraw --item N-0002 --reason 'Too few'");
    assert_eq!(talk.id("add-requirement --author user --text 'Five tries at most' --applies-to api --observe 'count them'"), "N-0004");
    assert_eq!(talk.json("status")["workers"], json!(["a", "b", "d"]));
    assert_eq!(talk.complete("Use a queue")["revision"], "R-0002");
    assert_eq!(talk.links(), ["shop:pay:api R-0001 affected", "shop:pay:web R-0001 unaffected"]);
    let impact = |label| {
        talk.json(&format!("impact --from R-0001 --to R-0002 --follow-up {label}"))["requirements"].take()
    };
    assert_eq!([&impact("api")["removed"][0]["id"], &impact("api")["added"][0]["id"]], ["N-0002", "N-0004"]);
    assert_eq!(impact("web"), json!({"added": [], "removed": []}));

    // Adopted, it keeps its brief until a plan that was made for the new one is approved.
    let adopted = talk.json("apply --revision R-0002 --target-task api --choice adopt");
    assert_eq!((&adopted["status"], world.read(text(&api["brief"]))), (&json!("amendment-pending"), brief));
    let amend = "complete-amendment --revision R-0002 --target-task api";
    talk.refuses(amend, 1, "no amended plan");
    world.write("../amended.json", plan("Five tries").to_string());
    world.sh(&format!("{} --workers a,b", text(&adopted["next"])));
    let told = world.seen("a", "plan");
    assert!(
        told.prompt.contains("has since adopted")
            && text(&told.input["earlier"]["amendment"]["brief"]).contains("Five tries")
    );
    talk.refuses(amend, 1, "no amended plan");
    world.json("plan show pay/api");
    world.json("approve pay/api");
    world.sh(text(&talk.json("links")["links"][0]["next"]));
    assert_eq!(talk.links(), ["shop:pay:api R-0002 current", "shop:pay:web R-0001 unaffected"]);
    let brief = world.read(text(&api["brief"]));
    assert!(brief.contains("Five tries") && !brief.contains("Three tries"), "{brief}");
    assert_eq!(talk.say("revision-show --revision R-0001").ok().stdout, shown);
    assert_eq!(talk.json("revisions")["revisions"][0]["digest"], first["digest"]);
    assert_eq!(world.sh("git status --porcelain"), "");
    world.assert_tidy();
}
