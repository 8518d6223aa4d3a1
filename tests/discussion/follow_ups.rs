//! Tasks that follow a revision, and what their workers are told.

use super::*;
use crate::support::RECORD;

fn revise(talk: &Talk, from: u32, withdrawn: &str, requirement: &str) {
    talk.id(&format!("reopen --revision {from} --reason Changed"));
    talk.id(&format!("withdraw --item {withdrawn} --reason Changed"));
    talk.id(&format!("add-requirement --author user --text '{requirement}'"));
    talk.complete("Queue");
}

#[test]
fn a_task_in_another_project_runs_from_the_brief_that_it_is_linked_to() {
    let world = panel(RECORD);
    world.sh("git clone -q . ../mobile");
    let talk = Talk::open(&world);
    talk.fill("The fee is charged once");
    talk.complete("Queue");
    let link = "follow-up-brief --revision R-0001 --follow-up 'Mobile App' --target-task mobile:pay:app --end-state N-0001=EB";
    talk.refuses(link, 1, "--target-project-root");
    let linked = talk.json(&format!("{link} --target-project-root ../mobile"));
    assert_eq!(linked["brief"], json!(world.dir.join("mobile/.okstra/tasks/pay/app/brief.md")));
    world.okstra("status --project-root ../mobile").ok().says("mobile:pay:app");

    let study = |launch| {
        world.json("run --project-root ../mobile --task-key app --type feature-analysis --quick --workers a");
        world.seen_at("a", "initial", launch)
    };
    // The export is only a copy.
    world.write(text(&linked["brief"]), "forged");
    let first = study(1);
    assert!(
        text(&first.input["request"]).contains("charged once")
            && first.input["requirements"][0]["id"] == "N-0001"
    );

    revise(&talk, 1, "N-0001", "The fee is waived");
    talk.refuses("apply --revision R-0001 --target-task app --choice adopt", 1, "not the newest");
    talk.refuses("apply --revision R-0002 --target-task app", 2, "--choice");
    assert_eq!(talk.json("apply --revision R-0002 --target-task app --choice keep")["status"], "kept");
    assert!(!study(2).prompt.contains("waived"));
    let adopted = talk.json(
        "apply --revision R-0002 --target-task app --choice adopt --end-state 'N-0002=EO:read the bill'",
    );
    assert_eq!(adopted["status"], "current");
    let third = study(3).prompt;
    assert!(third.contains("read the bill") && !third.contains("charged once"), "{third}");

    world.json("run --project-root ../mobile --task-key app --type feature-analysis --quick --workers a 'And offline?'");
    assert!(text(&world.seen_at("a", "initial", 4).input["earlier"]["decision"]).contains("waived"));
}

#[test]
fn a_brief_needs_an_observable_end_state_for_each_requirement() {
    let world = panel("");
    let talk = Talk::open(&world);
    talk.fill("Once");
    talk.id("add-requirement --author user --text Logged");
    talk.complete("Queue");
    let brief =
        |flags: &str| format!("follow-up-brief --revision 1 --follow-up api --target-task api {flags}");
    talk.refuses(
        &brief("--end-state N-0002=EB"),
        1,
        "N-0001 has no end state\n  N-0002 has no way to observe it",
    );
    talk.refuses(&brief("--end-state N-0001=XX"), 2, "EB, PB, EO");
    talk.refuses(&brief("--end-state N-0001=EB --end-state N-0001=PB"), 2, "already has one");
    talk.refuses("apply --revision 1 --target-task api --choice keep", 1, "no task `api` is linked");
    world.okstra("status api").exits(1);

    talk.json(&brief("--end-state N-0001=EB --end-state N-0002=EO:logs"));
    talk.refuses("complete-amendment --revision 2 --target-task api", 1, "no pending amendment");
    import_plan(&world, "api", "First");
    revise(&talk, 1, "N-0002", "Traced");
    // Its plan was never approved, so it is relinked at once, and that plan is not offered for approval.
    let adopted = talk.json("apply --revision 2 --target-task api --choice adopt");
    assert!(
        adopted["status"] == "current" && text(&adopted["next"]).contains("implementation-planning"),
        "{adopted}"
    );
    assert!(world.read(text(&adopted["brief"])).contains("Traced\n  Observe: not stated"));
}

#[test]
fn an_implementation_waits_for_a_pending_amendment_unless_the_user_keeps_the_earlier_plan() {
    let world = panel(RECORD);
    let talk = Talk::open(&world);
    talk.fill("The fee is charged once");
    talk.complete("Queue");
    talk.json("follow-up-brief --revision 1 --follow-up api --target-task api --end-state N-0001=EB");
    import_plan(&world, "api", "First");
    world.json("approve api");
    revise(&talk, 1, "N-0001", "The fee is waived");
    talk.json("apply --revision 2 --target-task api --choice adopt");
    let implementation = "run --type implementation --task-key api --workers d";
    for command in [implementation, "build --task-key api"] {
        world.okstra(command).exits(3).says("nothing is built until").says("--type implementation-planning");
    }
    import_plan(&world, "api", "Second");
    world.json("approve api");
    world.okstra(implementation).exits(3).says("Next: okstra discussion complete-amendment");
    assert_eq!(world.launches(), [] as [&str; 0]);

    talk.json("apply --revision 2 --target-task api --choice keep");
    world.okstra(implementation);
    let prompt = world.seen("d", "initial").prompt;
    assert!(prompt.contains("charged once") && !prompt.contains("waived"), "{prompt}");
}

#[test]
fn a_new_direction_affects_every_follow_up_and_a_retyped_one_affects_none() {
    let world = panel("");
    let talk = Talk::open(&world);
    talk.fill("The fee is charged once");
    talk.complete("Use a queue");
    for label in ["api", "web"] {
        talk.json(&format!(
            "follow-up-brief --revision 1 --follow-up {label} --target-task {label} --end-state N-0001=EB"
        ));
    }
    for (revision, direction, status) in
        [(1, "use a  queue.", "unaffected"), (2, "Keep the loop", "affected")]
    {
        talk.id(&format!("reopen --revision {revision} --reason Changed"));
        talk.complete(direction);
        assert_eq!(talk.links(), ["api", "web"].map(|task| format!("shop:general:{task} R-0001 {status}")));
    }
    world
        .okstra("run --quick --type feature-analysis --task-key web --workers d")
        .ok()
        .says("A newer revision");
    let adopted = talk.json("apply --revision 3 --target-task api --choice adopt");
    assert!(world.read(text(&adopted["brief"])).contains("Keep the loop"));
}
