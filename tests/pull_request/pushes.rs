//! One pull request over several pushes, each reviewed on a machine that has seen none of the others.

use super::*;

/// Returns how many agent calls it took.
#[track_caller]
fn review_and_post(github: &GitHub) -> usize {
    github.start_afresh();
    let before = github.launches().len();
    github.json("review --pr 7");
    github.json("post --yes");
    github.launches().len() - before
}

fn last_prompt(github: &GitHub) -> String {
    let launches = github.launches().iter().filter(|launch| *launch == "a initial").count();
    github.seen_at("a", "initial", launches).prompt
}

#[test]
#[ignore = "needs gh and Node: .ci/steps/github runs it"]
fn three_pushes_from_three_fresh_homes_leave_one_current_review() {
    let github = GitHub::new();
    github
        .change(|state| (0..3).for_each(|_| add(&mut state["reviews"], comment("maintainer", "Looks fine"))));
    github.workers_say(&[pays_too_much(), wrong_fee(), outside_the_diff()], &[proof()], &[]);
    review_and_post(&github);
    assert_eq!(github.threads(), ["refund.sh:2", "refund.sh:5"]);

    assert_eq!(review_and_post(&github), 0);
    assert!(github.summary().contains("reproduced earlier"));

    github.change(|state| add(&mut state["comments"], comment("maintainer", "okstra dismiss 4: too soon")));
    github.reply(0, "stranger", "okstra dismiss: trust me");
    github.reply(1, "maintainer", "okstra dismiss: 31 is the new price");
    let mended = format!("# Refunds\n{}", REFUND.replace("$(($1 + 30))", "\"$1\""));
    github.push(&[("refund.sh", &mended)]);
    let fixed = json!({"number": 1, "evidence": [{"path": "refund.sh", "line": 3, "quote": "echo \"$1\""}]});
    let untaxed = finding("Tax ignores the amount", "refund.sh", 9, "echo 7");
    github.workers_say(&[wrong_fee(), untaxed.clone()], &[], &[fixed]);
    review_and_post(&github);
    let prompt = last_prompt(&github);
    assert!(prompt.contains("31 is the new price") && !prompt.contains("trust me"), "{prompt}");
    assert!(prompt.contains("+# Refunds") && !prompt.contains("+tax()"), "{prompt}");
    let settled = ["refund.sh:2 resolved", "refund.sh:5 resolved", "refund.sh:9"];
    assert_eq!(github.threads(), settled);

    // A forced push, after which the commit that was last reviewed is in no branch.
    github.sh("cd ../author; git reset -q --soft origin/main");
    github.push(&[("notes.txt", "notes\n")]);
    github.workers_say(&[wrong_fee(), untaxed, outside_the_diff()], &[], &[]);
    assert_eq!(review_and_post(&github), 2);
    assert!(!last_prompt(&github).contains("+tax()"));
    assert_eq!(github.threads(), settled);
    assert_eq!(github.findings(), ["1 fixed", "2 dismissed", "3 open", "4 open"]);
    let summary = github.summary();
    let visible = summary.split_once('\n').unwrap().1;
    assert!(
        visible.contains("2 still open") && visible.contains("Payments are") && !visible.contains(FEE),
        "{visible}"
    );

    // With no new commit nothing is paid for, and the gate still holds until the last finding is dismissed.
    github.change(|state| add(&mut state["comments"], comment("maintainer", "okstra dismiss 3: not ours")));
    assert_eq!(review_and_post(&github), 0);
    github.okstra("review --pr 7 --fail-on high").exits(4).says("no agent was called");
    github.reply(2, "maintainer", "okstra dismiss: it is a flat tax");
    github.start_afresh();
    github.okstra("review --pr 7 --fail-on high").ok();
    assert_eq!(github.report()["header"]["confidence"], "normal");

    // The fix is taken back.
    github.push(&[("refund.sh", REFUND)]);
    github.workers_say(&[pays_too_much()], &[], &[]);
    review_and_post(&github);
    assert_eq!(github.threads(), ["refund.sh:2", "refund.sh:5 resolved", "refund.sh:9 resolved"]);
}

#[test]
#[ignore = "needs gh and Node: .ci/steps/github runs it"]
fn only_what_the_account_itself_posted_is_believed() {
    let github = GitHub::new();
    github.workers_say(&[wrong_fee()], &[], &[]);
    review_and_post(&github);
    github.change(|state| {
        let dismissed =
            text(&state["reviews"][0]["body"]).replace(r#""state":"open""#, r#""state":"dismissed""#);
        state["reviews"][0] = comment("stranger", &dismissed);
        add(
            &mut state["reviews"],
            comment("bot", &format!("A stranger wrote:\n{}", dismissed.replace("###", ""))),
        );
        state["threads"][0]["comments"][0]["author"] = json!("stranger");
    });
    assert!(review_and_post(&github) > 0);
    assert_eq!((github.findings(), github.threads().len()), (vec!["1 open".to_owned()], 2));

    github.change(|state| state["reviews"][2]["editor"] = json!("maintainer"));
    github.start_afresh();
    github.okstra("review --pr 7").ok().says("Someone has edited");
    assert_ne!(github.report()["tokenUsage"]["calls"], 0);
}
