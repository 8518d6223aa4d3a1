//! What the workers would decide, and the draft that the user's choice fills in.

use super::*;
use crate::support::agreeable;

/// `a` and `c` would use a queue, and `b` would not. Each upholds the others' claims, and asks two questions.
pub fn split_panel() -> World {
    let world = World::new();
    let queue = json!({"answer": "Yes", "direction": "Retry from a queue", "reason": "A crash loses no payment.",
        "risk": "Late charges", "requirements": [{"text": "A retry survives a restart", "observe": "Kill it midway"}],
        "inScope": ["shop/pay.py"], "excluded": ["Refunds"]});
    let no_queue = json!({"answer": "no", "direction": "Keep the loop", "reason": "A broker is one more thing to run.",
        "requirements": ["Three tries at most"], "inScope": ["shop/pay.py"]});
    let replies =
        [json!({"position": queue}), json!({"position": no_queue}), json!({"summary": "Yes, it is safer."})];
    for (name, mut reply) in ["a", "b", "c"].into_iter().zip(replies) {
        reply["findings"] = json!([finding("The loop adds the fee on each try")]);
        reply["questions"] =
            json!([format!("How much traffic, asks {name}?"), format!("Which broker, asks {name}?")]);
        let mut script = agreeable(&[]);
        script["replies"]["initial"] = reply;
        world.worker(name, "", &script);
    }
    world
}

fn items(talk: &Talk) -> Vec<String> {
    let draft = talk.json("draft");
    list(&draft["requirements"])
        .iter()
        .chain(list(&draft["scope"]))
        .map(|item| text(&item["text"]).into())
        .collect()
}

#[test]
fn different_answers_are_a_disagreement_though_every_claim_stands() {
    let world = split_panel();
    let talk = Talk::open(&world);
    world.okstra("run --task-key talk").exits(3).says("P-0002 no (b) A broker is").says("discussion choose");
    let status = talk.json("status");
    assert_eq!(list(&status["disagreements"]).len(), 1);
    assert_eq!(
        status["disagreements"][0]["summary"],
        "The workers recommend different answers: Yes (a, c); no (b)"
    );
    talk.say("status").ok().says("The workers disagree").says("A crash loses").says("one more thing to run");

    talk.id("choose --direction P-0001");
    world.sh(text(&talk.json("status")["next"]));
    let revision = talk.say("revision-show --revision 1").ok();
    [
        "Retry from a queue",
        "Late charges",
        "Kill it midway",
        "one more thing to run",
        "chose a direction without it",
    ]
    .into_iter()
    .fold(revision, Ran::says);
    let linked =
        talk.json("follow-up-brief --revision 1 --follow-up api --target-task api --end-state N-0001=EB");
    assert!(world.read(text(&linked["brief"])).contains("recommend different answers"));
}

#[test]
fn another_choice_replaces_what_was_drafted_and_keeps_what_the_user_wrote() {
    let world = split_panel();
    let talk = Talk::open(&world);
    talk.go_on();
    talk.refuses("choose --direction P-0007", 1, "not one of");
    talk.id("add-requirement --author user --text Mine");
    talk.id("choose --direction yes");
    assert_eq!(items(&talk), ["Mine", "A retry survives a restart", "shop/pay.py", "Refunds"]);
    assert_eq!(talk.json("choose --direction P-0001")["added"], false);
    talk.id("choose --direction No.");
    assert_eq!(items(&talk), ["Mine", "Three tries at most", "shop/pay.py", "none"]);
    talk.id("choose --direction 'yes, but only for cards'");
    assert_eq!(
        items(&talk),
        ["Mine", "A retry survives a restart", "yes, but only for cards", "shop/pay.py", "Refunds"]
    );
    talk.id("choose --direction 'No, use cron instead'");
    assert_eq!(items(&talk), ["Mine", "What the direction needs", "none"]);
    assert_eq!(talk.json("status")["obstacles"], json!([]));
    talk.id("choose --direction 'No, keep the loop'");
    assert_eq!(items(&talk), ["Mine", "Three tries at most", "shop/pay.py", "none"]);
}

#[test]
fn one_answer_in_other_words_is_no_disagreement() {
    let world = World::new();
    for (name, answer) in [("a", "A queue."), ("b", "queue"), ("c", "an outbox")] {
        let mut script = agreeable(&[finding("Retry from a queue")]);
        script["replies"]["initial"]["position"] = json!({"answer": answer, "finding": "F-001"});
        script["replies"]["grouping"] = json!({"groups": [["S-1", "S-2", "S-3"]]});
        world.worker(name, "", &script);
    }
    let talk = Talk::open(&world);
    talk.go_on();
    let status = talk.json("status");
    assert_eq!(
        (&status["positions"][0]["heldBy"], &status["disagreements"]),
        (&json!(["a", "b", "c"]), &json!([]))
    );
    assert!(text(&status["next"]).contains("discussion choose"), "{status}");
}
