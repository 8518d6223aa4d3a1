//! A lead takes a discussion's steps itself.

use super::*;

fn prepare(world: &World) -> Talk<'_> {
    let run = world
        .json("prepare --type discussion --task-key talk --workers a,b,c --max-rounds 1 'How to retry?'");
    assert_eq!(run["state"], "running");
    Talk(world)
}

/// Gives each command that `next` prints, twice, until it is the user's turn.
fn follow_next(world: &World) -> Vec<String> {
    let mut given = Vec::new();
    loop {
        let next = world.okstra("next talk --json");
        if next.code == Some(3) {
            return given;
        }
        let command = text(&next.ok().json()["command"]).trim_start_matches("okstra ").to_owned();
        world.okstra(&command).ok();
        let record = Talk(world).record();
        world.okstra(&command).ok();
        assert_eq!(Talk(world).record(), record, "{command}");
        assert!(given.len() < 40, "{given:?}");
        given.push(command.split(' ').take(2).collect::<Vec<_>>().join(" "));
    }
}

#[test]
fn next_leads_through_a_cycle_and_a_direct_question() {
    let world = panel("");
    let talk = prepare(&world);
    world.okstra("next talk").exits(3).says("confirm-subject");
    assert_eq!(talk.json("cycle-open")["action"], "no-subject");
    talk.id("confirm-subject --subject Retries --question How");
    let own = |given: Vec<String>| {
        given.into_iter().filter(|each| each.starts_with("discussion")).collect::<Vec<_>>()
    };
    assert_eq!(
        own(follow_next(&world)),
        ["discussion cycle-open", "discussion settle", "discussion cycle-close"]
    );
    assert_eq!(talk.json("status")["nextQuestion"]["id"], "Q-0001");

    talk.id("address --to c-worker --text Why");
    assert_eq!(own(follow_next(&world)), ["discussion question-prompt", "discussion collect-answer"]);
    assert_eq!(talk.json("collect-answer --question q2")["entry"]["text"], REPLY);
    assert_eq!(
        world.launches(),
        ["a initial", "b initial", "b reverify-r1", "c initial", "c question", "c reverify-r1"]
    );

    talk.id("decide --question Q-0001 --text 'No refunds'");
    talk.fill("Once");
    talk.complete("Queue");
    world.okstra("next talk").ok().says("The run is done");
    world.assert_tidy();
}

#[test]
fn each_step_waits_for_the_one_before_it() {
    let world = panel("[ $OKSTRA_WORKER = c ] && during initial && exit 1");
    let talk = prepare(&world);
    talk.refuses("settle", 1, "no cycle has been opened");
    talk.id("confirm-subject --subject Retries --question How");
    let opened = talk.json("cycle-open");
    assert_eq!(
        (&opened["action"], &opened["instruction"]),
        (&json!("dispatch"), &talk.json("draft")["text"])
    );
    assert_eq!(talk.json("cycle-open")["action"], "cycle-open");
    talk.refuses("settle", 1, "team dispatch");
    world.json(&format!("worker-dispatch --jobs-file {}", text(&opened["jobsFile"])));
    world.okstra("convergence seed talk").exits(1).says("discussion settle");
    assert_eq!(talk.json("settle")["failures"][0]["id"], "X-0001");
    assert_eq!(talk.json("cycle-open")["action"], "failure-open");
    talk.refuses("cycle-close", 1, "discussion recover");
    talk.id("recover --failure X-0001 --choice reduce");
    talk.refuses("cycle-close", 1, "needs a finalized convergence");
    follow_next(&world);
    assert_eq!(talk.json("cycle-close")["claims"][0]["raisedBy"], json!(["a"]));
    talk.refuses("question-prompt --question Q-0001", 1, "addressed to the user");
    let by_manifest =
        format!("discussion status --run-manifest {}", text(&world.json("status talk")["runManifest"]));
    assert_eq!(world.json(&by_manifest), talk.json("status"));
    world.okstra(&format!("{by_manifest} other")).exits(2).says("does not belong to the task");
}

#[test]
fn a_leads_own_subagent_can_answer_and_a_long_reply_is_cut_only_in_the_draft() {
    let world = panel("");
    let talk = prepare(&world);
    talk.id("confirm-subject --subject Retries --question How");
    talk.id("address --to a --text Why");
    talk.json("question-prompt --question Q-0001");
    talk.refuses("collect-answer --question Q-0001", 1, "a has not replied");
    world.json("agent-prompt record-dispatch talk --worker-id a");
    let long = "긴 답변입니다. ".repeat(20_000) + "끝";
    world.write("../answer.md", format!("\x1b[2J{long}\n<!-- okstra:end -->\n"));
    world.json("agent-prompt link-result talk --worker-id a --result ../answer.md");
    assert_eq!(talk.json("collect-answer --question Q-0001")["entry"]["text"], long);
    assert!(talk.say("record").ok().stdout.contains(&long) && talk.say("draft").ok().stdout.len() < 6000);
    assert_eq!(world.launches(), [""; 0]);
}
