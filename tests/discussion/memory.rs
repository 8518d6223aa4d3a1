//! The Memory Book.

use super::*;
use crate::support::RECORD;

fn found(world: &World, words: &str) -> Vec<String> {
    list(&world.json(&format!("memory {words}"))["entries"])
        .iter()
        .map(|entry| text(&entry["id"]).into())
        .collect()
}

#[test]
fn a_revision_is_found_in_korean_and_english_and_shown_to_the_runs_that_it_bears_on() {
    let world = panel(RECORD);
    let talk = Talk::open(&world);
    talk.fill("결제 수수료는 한 번만 청구한다");
    talk.complete("Charges go through queues");
    for words in ["결제", "수수료", "수수료를", "청구", "번", "'결제 QUEUE'", "charge", "'retry\" (*'"]
    {
        assert_eq!(found(&world, &format!("search {words}")), ["MB-0001"], "{words}");
    }
    for words in ["환불", "'결제 refund'", "료수"] {
        assert_eq!(found(&world, &format!("search {words}")), [""; 0], "{words}");
    }
    world.okstra("memory search '***'").exits(2).says("needs a few words");
    world.okstra("memory show mb-1").ok().says("Charges go through queues");
    assert_eq!(talk.json("memory-sync")["indexed"], json!([]));

    world.sh("git clone -q . ../other");
    assert_eq!(found(&world, "search 결제 --project-root ../other"), [""; 0]);
    assert_eq!(found(&world, "list --all-projects --project-root ../other"), ["MB-0001"]);
    let launch = std::cell::Cell::new(0);
    let prompt_for = |request: &str| {
        world.json(&format!("run --quick --workers d {request}"));
        launch.set(launch.get() + 1);
        world.seen_at("d", "initial", launch.get()).prompt
    };
    let related = "'수수료가 결제에서 두 번 나가는 이유'";
    assert!(prompt_for(related).contains("Charges go through queues"));
    assert!(!prompt_for("'Why is the payment page slow to load?'").contains("memoryBook"));
    assert!(!prompt_for(&format!("--project-root ../other {related}")).contains("memoryBook"));

    talk.id("reopen --revision 1 --reason Slow");
    talk.complete("Charge inline");
    world.okstra("memory list").ok().says("R-0001 (superseded)");
    let prompt = prompt_for(related);
    assert!(prompt.contains("Charge inline") && !prompt.contains("through queues"));

    world.json("memory forget MB-0002");
    talk.json("memory-sync");
    assert_eq!(
        (found(&world, "search 결제"), &talk.json("status")["memoryRegistration"]),
        (vec!["MB-0001".into()], &json!([]))
    );
    assert!(!prompt_for(related).contains("memoryBook"));
    world.okstra("memory show MB-0002").exits(1).says("no entry");
}

#[test]
fn a_summary_with_a_secret_is_refused_without_repeating_it() {
    let (world, secret) = (panel(""), format!("ghp_{}", "x7".repeat(18)));
    let talk = Talk::open(&world);
    talk.fill(&format!("Deploy with {secret}"));
    let completed = talk.complete("Queue");
    assert_eq!((&completed["revision"], &completed["memoryRegistered"]), (&json!("R-0001"), &json!(false)));
    let pending = talk.json("status")["memoryRegistration"].take();
    assert_eq!(pending[0]["revision"], "R-0001");

    world.write("../summary.md", format!("# Retries\nStill {secret}\n"));
    let with_file = "memory-sync --revision R-0001 --summary-file ../summary.md";
    let refusals =
        [talk.say("memory-sync").exits(1).says("an API key"), talk.say(with_file).exits(1).says("line 2")];
    let said = format!("{completed}{pending}{}{}", refusals[0], refusals[1]);
    assert!(!said.contains(&secret) && found(&world, "list").is_empty(), "{said}");

    world.write("../summary.md", "# Retries\nDeploy with the team's key.\n");
    assert_eq!(
        [talk.json(with_file)["indexed"].take(), talk.json(with_file)["indexed"].take()],
        [json!(["R-0001"]), json!([])]
    );
    assert_eq!((found(&world, "search team"), found(&world, "search ghp")), (vec!["MB-0001".into()], vec![]));
    assert_eq!(talk.json("status")["memoryRegistration"], json!([]));
    assert_eq!(talk.json("revisions")["revisions"][0]["digest"], completed["digest"]);
}
