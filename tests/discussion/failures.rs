//! A worker that fails, and the user's three choices.

use super::*;

const WHILE_BROKEN: &str = r#"[ -e "$WORLD/broken-$OKSTRA_WORKER-$OKSTRA_DISPATCH_KIND" ] && exit 1"#;

fn set_broken(world: &World, worker: &str, kind: &str, is_broken: bool) {
    let path = world.dir.join(format!("broken-{worker}-{kind}"));
    if is_broken { std::fs::write(path, "") } else { std::fs::remove_file(path) }.unwrap();
}

fn launched(world: &World, launch: &str) -> usize {
    world.launches().iter().filter(|each| *each == launch).count()
}

#[test]
fn when_all_fail_each_is_a_choice_and_the_last_cannot_be_dropped() {
    let world = panel(WHILE_BROKEN);
    ["a", "b", "c"].iter().for_each(|worker| set_broken(&world, worker, "initial", true));
    let talk = Talk::open(&world);
    assert_eq!(talk.go_on(), "recovery");
    world.okstra("resume talk").exits(3).says("X-0001");
    assert_eq!((world.launches().len(), list(&talk.json("status")["failures"]).len()), (6, 3));

    talk.refuses("recover --failure X-0001", 2, "--choice");
    talk.refuses("recover --failure X-0002 --choice replace --with nobody", 1, "no provider `nobody`");
    talk.id("recover --failure X-0002 --choice reduce");
    talk.id("recover --failure X-0003 --choice reduce");
    talk.refuses("recover --failure X-0003 --choice retry", 1, "another way");
    talk.refuses("recover --failure X-0001 --choice reduce", 1, "last worker");
    let retried = talk.id("recover --failure X-0001 --choice retry");
    assert_eq!(
        (talk.wait().as_str(), &talk.json("status")["failures"][0]["id"]),
        ("recovery", &json!("X-0004"))
    );
    assert_eq!(talk.id("recover --failure X-0001 --choice retry"), retried);
    set_broken(&world, "a", "initial", false);
    talk.id("recover --failure X-0004 --choice retry");
    assert_eq!((talk.wait().as_str(), launched(&world, "a initial")), ("answer", 5));
    talk.say("draft").ok().says("[unverified; raised by a]");
    talk.refuses("address --to b --text Why", 1, "no longer in this discussion");
}

#[test]
fn a_failed_voter_is_a_choice_too_and_its_replacement_researches_before_it_votes() {
    let world = panel(WHILE_BROKEN);
    set_broken(&world, "c", "reverify-r1", true);
    let talk = Talk::open(&world);
    assert_eq!(talk.go_on(), "recovery");
    talk.id("recover --failure X-0001 --choice replace --with d");
    assert_eq!(talk.wait(), "answer");
    let votes = talk.json("status")["disagreements"][0]["votes"].take();
    assert_eq!(list(&votes).iter().map(|vote| text(&vote["worker"])).collect::<Vec<_>>(), ["b", "d"]);
    assert_eq!([launched(&world, "a initial"), launched(&world, "d initial")], [1, 1]);
}

#[test]
fn a_direct_question_that_fails_goes_to_the_replacement_or_is_closed() {
    let world = panel(WHILE_BROKEN);
    ["a", "b"].iter().for_each(|worker| set_broken(&world, worker, "question", true));
    let talk = Talk::open(&world);
    talk.id("address --to a --text Why");
    assert_eq!(talk.wait(), "recovery");
    assert_eq!(
        talk.json("recover --failure X-0001 --choice replace --with c")["workers"],
        json!(["b", "c", "c-2"])
    );
    assert_eq!(
        (talk.wait().as_str(), talk.record().last().unwrap().as_str()),
        ("decision", "A-0001 c-2 answer")
    );

    talk.id("address --to b --text Why");
    assert_eq!(talk.wait(), "recovery");
    talk.id("decide --question Q-0002 --text 'Never mind'");
    let status = talk.json("status");
    assert_eq!([&status["failures"], &status["openQuestions"]], [&json!([]), &json!([])]);
}

#[test]
fn closing_a_question_stops_its_worker() {
    let world = panel("during question && gate hold");
    let (gate, talk) = (world.gate("hold"), Talk::open(&world));
    talk.id("address --to a --text Why");
    gate.reached_by(1);
    talk.id("decide --question Q-0001 --text 'Never mind'");
    talk.fill("Once");
    talk.complete("Queue");
    world.assert_tidy();
}

#[test]
fn a_question_waits_for_the_batch_that_is_under_way() {
    let world = panel("during initial && gate hold");
    let (gate, talk) = (world.gate("hold"), Talk::open(&world));
    world.json("run --task-key talk --detach");
    gate.reached_by(3);
    talk.id("address --to a --text Why");
    assert_eq!(launched(&world, "a question"), 0);
    gate.open();
    assert_eq!((talk.wait().as_str(), launched(&world, "a question")), ("answer", 1));
    assert_eq!(talk.json("status")["openQuestions"], json!(["Q-0002"]));
}

#[test]
fn a_spent_budget_and_a_cancelled_run_lose_nothing() {
    let world = panel("");
    let talk = Talk::open(&world);
    assert_eq!(
        world.okstra("run --task-key talk --max-calls 3 --json").exits(3).json()["waitingFor"],
        "budget"
    );
    world.okstra("run --task-key talk --workers d").exits(1).says("roster cannot change");
    world.json("cancel talk");
    talk.refuses("decide --text Queue", 1, "okstra run --type discussion");
    world.okstra("run --task-key talk --workers a,b,d --max-calls 20").exits(3).says(ASKED);
    assert_eq!(talk.json("status")["cycles"], 1);
    world.okstra("run --task-key talk 'The gateway has idempotency keys'").exits(3);
    assert_eq!(talk.record().last().unwrap(), "M-0001 user material");
}
