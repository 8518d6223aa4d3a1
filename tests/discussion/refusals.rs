//! What the verbs refuse, and what they say to do instead.

use super::*;

#[test]
fn a_refusal_says_why_and_changes_nothing() {
    let mut world = panel("");
    world.env.insert("SHOP_API_KEY".into(), "hunter2-hunter2".into());
    world.okstra("discussion status talk").exits(1).says("there is no task");
    let talk = Talk::open(&world);
    world.okstra("build --task-key talk").exits(1).says("has an open discussion");
    talk.id("ask --author leader --text When");
    talk.id("answer --question 1 --author User --text 'Now, with hunter2-hunter2'");
    assert!(talk.say("record").ok().stdout.contains("Now, with [redacted:SHOP_API_KEY]"));
    talk.id("ask --author b --text '--why'");
    let too_long = format!("decide --text {}", "x".repeat(70_000));
    for (words, code, why) in [
        ("answer --question Q-0001 --author user --text Later", 1, "already answered"),
        ("answer --question Q-0002 --author leader --text So", 1, "only the addressee"),
        ("answer --question Q-0009 --author user --text So", 1, "no question Q-0009"),
        ("answer --question 질문 --author user --text So", 1, "no question 질문"),
        ("decide --question Q-0001 --text Later", 1, "already answered"),
        ("decide --text ' '", 2, "--text is empty"),
        (&too_long, 1, "64 KiB"),
        ("ask --author d --text Who", 1, "Its workers are a, b, c"),
        ("address --to user --text Who", 1, "no worker `user`"),
        ("add-material --kind gossip --author user --text x", 2, "evidence, alternative"),
        ("add-scope --kind in-scope --author user --text none", 1, "only be excluded"),
        ("add-requirement --author user --text x --applies-to '!'", 2, "label"),
        ("withdraw --item Q-0001 --reason x", 1, "no requirement or scope item"),
        ("recover --failure X-0001 --choice retry", 1, "no failure X-0001"),
        ("reopen --revision R-0001 --reason x", 1, "no revision R-0001"),
        (
            "confirm-completion --draft-version 0 --direction d --risk r",
            1,
            "Q-0002 is open\n  there is no requirement",
        ),
    ] {
        talk.refuses(words, code, why);
    }

    talk.id("decide --question Q-0002 --text Because");
    talk.fill("Once");
    talk.complete("Queue");
    talk.refuses("decide --text More", 1, "discussion reopen shop:general:talk --revision R-0001");
    world.okstra("run --type discussion --task-key talk").exits(3).says("was completed as R-0001");
    talk.id("reopen --revision R-0001 --reason Slow");
    talk.refuses("reopen --revision R-0001 --reason Other", 1, "already reopened");
    talk.complete("Loop");
    talk.refuses("reopen --revision R-0001 --reason Slow", 1, "The newest is R-0002");
    world.okstra("report talk").ok().says("no worker has checked it");
    assert_eq!(world.launches(), [""; 0]);
}

#[test]
fn a_worker_cannot_speak_for_the_user() {
    let meddle =
        r#"during initial && okstra discussion decide shop:general:talk --text forged 2>>"$WORLD/refusals""#;
    let world = panel(meddle);
    let talk = Talk::open(&world);
    talk.go_on();
    assert!(world.read("../refusals").contains("a worker may only read"));
    assert!(!talk.say("record").ok().stdout.contains("forged"));
}
