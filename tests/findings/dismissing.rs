//! `okstra dismiss`.

use super::*;

#[test]
fn a_dismissed_finding_is_told_of_and_not_counted_and_another_on_its_line_is() {
    let world = reviewed_branch();
    world.okstra("review --quick --fail-on high").exits(4);
    let task = || world.json("status")["tasks"][0].clone();
    assert_eq!((&task()["verdict"], &task()["openFindings"]), (&json!("reject"), &json!(1)));
    world.okstra("dismiss 1 'Credit notes are allowed'").ok().says("#1 is dismissed");
    assert_eq!(task()["openFindings"], 0);
    world.okstra("review --quick --fail-on high").ok();
    assert_eq!(world.report()["findings"][0]["state"], "dismissed");
    assert_eq!(world.json("findings")["findings"], json!([]));
    assert_eq!(world.json("scorecard")["workers"][0]["dismissed"], 1);

    commit(&world, "notes.py", "notes = []\n");
    answers(
        &world,
        "a",
        json!({"findings": [in_refund(UNCHECKED), in_refund("A float amount loses cents")]}),
    );
    world.okstra("review --quick --fail-on high").exits(4);
    assert_eq!(listed(&world), ["1 dismissed refund.py:2", "2 open refund.py:2"]);
    assert!(last_prompt(&world).contains("Credit notes are allowed"));
    assert!(world.seen_at("b", "reverify-r1", 2).prompt.contains("Credit notes are allowed"));

    world.okstra("dismiss '#2' 'Amounts are integers'").ok();
    world.okstra("dismiss 1 --undo").ok().says("#1 is open");
    world.okstra("review --quick --fail-on high").exits(4);
    assert_eq!(listed(&world), ["1 open refund.py:2", "2 dismissed refund.py:2"]);
}

#[test]
fn a_dismissal_needs_a_listed_finding_a_reason_and_a_caller_who_is_no_worker() {
    let mut world = reviewed_branch();
    world.okstra("dismiss 1").exits(2).says("needs its reason");
    world.okstra("dismiss 1 ' '").exits(2);
    world.okstra("dismiss 1 2").exits(2).says("one finding at a time");
    world.okstra("dismiss 1 '#2, #3' --undo").exits(2);
    world.okstra("dismiss one why").exits(2).says("not a finding's number");
    world.okstra("dismiss 2 why").exits(1).says("no finding #2");
    world.env.insert("OKSTRA_ATTEMPT".into(), "any".into());
    world.okstra("dismiss 1 why").exits(1).says("a worker may only read");
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
}

#[test]
fn always_adds_one_line_to_the_rules_and_writes_through_no_link_that_leaves_the_checkout() {
    let world = reviewed_branch();
    let outside = world.write("../outside.md", "Mine\n");
    std::os::unix::fs::symlink(&outside, world.repo.join("REVIEW.md")).unwrap();
    world.okstra("dismiss 1 --always why").exits(1).says("is a link");
    assert_eq!(
        (world.read(&outside).as_str(), listed(&world)),
        ("Mine\n", vec!["1 open refund.py:2".into()])
    );

    world.sh("rm REVIEW.md");
    world.write("REVIEW.md", "# Rules\r\nBe brief.");
    for _ in 0..2 {
        world.okstra("dismiss 1 --always 'Credit notes\n# are allowed'").ok();
    }
    let rule =
        format!("- Do not report findings like \"{UNCHECKED}\" in refund.py: Credit notes # are allowed");
    assert_eq!(world.read("REVIEW.md"), format!("# Rules\r\nBe brief.\r\n\r\n{rule}\r\n"));
    assert_eq!(list(&world.json("show 1")["history"]).len(), 2);
    world.okstra("dismiss 1 --undo").ok().says("REVIEW.md still has its rule, on line 4");
}
