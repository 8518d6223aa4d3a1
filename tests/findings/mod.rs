//! A branch's list of findings, from one review to the next.

mod dismissing;
mod fixing;
mod hooks;
mod next_review;
mod targets;
pub mod tested;

use serde_json::{Value, json};

use crate::support::{RECORD, World, agreeable, list, text};

const REFUND: &str = "def refund(order, amount):\n    order.total -= amount\n    return order.total\n";
const UNCHECKED: &str = "A refund can exceed the order's total";

/// A branch that adds `refund.py`, and three workers that keep their prompts and find nothing.
fn branch() -> World {
    let world = World::new();
    for name in ["a", "b", "c"] {
        world.worker(name, RECORD, &agreeable(&[]));
    }
    world.sh("git switch -qc refunds");
    commit(&world, "refund.py", REFUND);
    world
}

/// The same, after a review in which `a` raised #1.
fn reviewed_branch() -> World {
    let world = branch();
    answers(&world, "a", json!({"findings": [in_refund(UNCHECKED)]}));
    world.json("review --quick");
    answers(&world, "a", json!({"findings": []}));
    world
}

fn commit(world: &World, path: &str, content: &str) {
    world.write(path, content);
    world.sh("git add -A && git commit -qm Change");
}

/// Sets a worker's analysis.
fn answers(world: &World, worker: &str, analysis: Value) {
    let mut script = agreeable(&[]);
    script["replies"]["initial"] = analysis;
    world.write(world.dir.join(format!("{worker}.json")), script.to_string());
}

fn finding_at(summary: &str, path: &str, quote: &str) -> Value {
    json!({"summary": summary, "severity": "high", "evidence": [{"path": path, "line": 2, "quote": quote}]})
}

fn in_refund(summary: &str) -> Value {
    finding_at(summary, "refund.py", "order.total -= amount")
}

/// Every listed finding, as `number state path:line`.
#[track_caller]
fn listed(world: &World) -> Vec<String> {
    let line = |row: &Value| {
        format!("{} {} {}:{}", row["number"], text(&row["state"]), text(&row["path"]), row["line"])
    };
    list(&world.json("findings --all")["findings"]).iter().map(line).collect()
}

/// How many agent calls a review makes.
#[track_caller]
fn calls(world: &World, flags: &str) -> usize {
    let before = world.launches().len();
    let status = world.json(&format!("review {flags}"));
    let made = world.launches().len() - before;
    assert_eq!(status["tokenUsage"]["calls"], made);
    made
}

/// What `a` was asked in its last analysis.
fn last_prompt(world: &World) -> String {
    let launches = world.launches().iter().filter(|launch| *launch == "a initial").count();
    world.seen_at("a", "initial", launches).prompt
}

#[test]
fn a_finding_keeps_its_number_across_an_amend_a_rename_a_rebase_and_other_words() {
    let world = reviewed_branch();
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
    world.write("refund.py", format!("import decimal\n\n{REFUND}"));
    world.sh("git mv refund.py back.py && git commit -qa --amend -m Refunds");
    world.sh("git switch -q main && git commit -q --allow-empty -m Later && git switch -q refunds && git rebase -q main");
    world.okstra("review --quick --fail-on high").exits(4);
    assert_eq!(listed(&world), ["1 open back.py:4"]);

    let reworded =
        finding_at("Refunds that exceed the total are accepted", "back.py", "order.total -= amount");
    let other = finding_at("A float amount loses cents", "back.py", "order.total -= amount");
    answers(&world, "b", json!({"findings": [other, reworded]}));
    world.json("review --quick --full");
    let numbers = |row: &Value| (row["number"].as_u64().unwrap(), text(&row["summary"]).to_owned());
    let report = world.report();
    assert_eq!(
        list(&report["findings"]).iter().map(numbers).collect::<Vec<_>>(),
        [(2, "A float amount loses cents".into()), (1, "Refunds that exceed the total are accepted".into())]
    );
    assert_eq!((&report["list"]["new"], &report["list"]["stillOpen"]), (&json!([2]), &json!([1])));
    world
        .okstra("show 1")
        .ok()
        .says("order.total -= amount")
        .says("a upheld")
        .says(UNCHECKED)
        .says("reworded");
    assert_eq!(world.json("show g-1")["number"], 2);
    world.okstra("show 3").exits(1).says("refunds has no finding #3");
}

#[test]
fn each_branch_has_its_own_list_and_a_detached_head_keeps_one_until_it_is_moved() {
    let world = reviewed_branch();
    world.sh("git switch -q --detach main");
    world.okstra("findings").ok().says("has not been reviewed");
    assert_eq!(world.json("findings --branch refunds")["findings"][0]["summary"], UNCHECKED);

    commit(&world, "other.py", REFUND);
    answers(
        &world,
        "a",
        json!({"findings": [finding_at("It is unused", "other.py", "order.total -= amount")]}),
    );
    world.json("review --quick");
    world.sh("git commit -q --amend -m Other");
    assert_eq!(listed(&world), ["1 open other.py:2"]);
    world.sh("git switch -q --detach refunds");
    assert_eq!(listed(&world), [""; 0]);
}

#[test]
fn a_list_follows_a_renamed_branch_and_not_a_new_one_of_its_old_name() {
    let world = reviewed_branch();
    world.okstra("dismiss 1 'It is meant'").ok();
    world.sh("git branch -m returns && git switch -qc refunds main");
    commit(&world, "notes.py", "notes = []\n");
    assert_eq!(listed(&world), [""; 0]);
    world.sh("git switch -q returns && git branch -m credits");
    assert_eq!(listed(&world), ["1 dismissed refund.py:2"]);
    assert_eq!(world.json("show G-001")["state"], "dismissed");
    world.okstra("findings --branch returns").exits(1).says("is not a commit");

    world.okstra("dismiss 1 --undo").ok();
    let tip = world.sh("git rev-parse HEAD");
    world.sh("git switch -q main && git branch -qD credits && git switch -qc credits");
    commit(&world, "notes.py", "notes = []\n");
    world.okstra("review --quick --fail-on high").ok();
    assert_eq!(listed(&world), [""; 0]);
    world.sh(&format!("git switch -q main && git branch -qD credits && git switch -qc credits {tip}"));
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
}

#[test]
fn status_counts_the_whole_list_whatever_the_last_review_covered() {
    let world = reviewed_branch();
    let shown = || {
        let task = world.json("status")["tasks"][0].clone();
        json!([task["verdict"], task["openFindings"]])
    };
    world.write("notes.py", "notes = []\n");
    world.sh("git add notes.py");
    world.okstra("review --quick --staged --fail-on high").ok().says("and staged work").says("above high");
    assert_eq!(shown(), json!(["hold", 1]));
    world.okstra("dismiss 1 'It is meant'").ok();
    assert_eq!(shown(), json!(["approve", 0]));
    world.okstra("dismiss 1 --undo").ok();
    world.worker("broken", "exit 1", &json!({}));
    world.okstra("review --quick --workers broken").exits(1);
    assert_eq!(shown(), json!([null, 1]));
}

#[test]
fn the_grouper_tells_a_reworded_finding_from_a_new_one() {
    let world = reviewed_branch();
    let mut script = agreeable(&[in_refund("Customers get back more than they paid")]);
    script["replies"]["grouping"] = json!({"groups": [["S-1", "S-2", "#1"]], "findings": []});
    for worker in ["a", "b"] {
        world.write(world.dir.join(format!("{worker}.json")), script.to_string());
    }
    commit(&world, "notes.py", "notes = []\n");
    world.json("review --no-reproduce");
    assert!(world.seen("a", "grouping").prompt.contains(UNCHECKED));
    assert_eq!(listed(&world), ["1 open refund.py:2"]);

    // With nothing to group, it is asked only if the worker has not said what its claim repeats.
    let mut claim = in_refund("The shop loses money");
    script["replies"]["initial"] = json!({"findings": [claim]});
    world.write(world.dir.join("a.json"), script.to_string());
    assert_eq!(calls(&world, "--quick --full --workers a"), 2);
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
    (claim["summary"], claim["repeats"]) = (json!("A float amount is rounded"), json!(0));
    answers(&world, "a", json!({"findings": [claim]}));
    assert_eq!(calls(&world, "--quick --full --workers a"), 1);
    assert_eq!(listed(&world), ["1 open refund.py:2", "2 open refund.py:2"]);
}

#[test]
fn a_dismissed_finding_stays_dismissed_in_wholly_other_words() {
    let world = reviewed_branch();
    world.okstra("dismiss 1 'Credit notes are allowed'").ok();
    let mut script = agreeable(&[in_refund("Customers get back more than they paid")]);
    script["replies"]["grouping"] = json!({"groups": [["S-1", "#1"]]});
    world.write(world.dir.join("a.json"), script.to_string());
    world.okstra("review --quick --workers a --fail-on high").ok();
    assert!(world.seen("a", "grouping").prompt.contains("Credit notes are allowed"));
    assert_eq!(listed(&world), ["1 dismissed refund.py:2"]);
}

#[test]
fn a_review_that_ends_after_a_newer_one_changes_none_of_its_findings() {
    let world = reviewed_branch();
    let fixed =
        json!({"findings": [], "fixed": [{"number": 1, "evidence": [{"path": "refund.py", "line": 1}]}]});
    let gate = world.gate("slow");
    world.worker("slow", "gate slow", &json!({"replies": {"initial": fixed}}));
    world.write("refund.py", REFUND.replace("-= amount", "-= min(amount, order.total)"));
    let slow = world.json("review --quick --detach --workers slow --task-key reviews/slow");
    world.write("refund.py", format!("{REFUND}# Later\n"));
    world.json("review --quick --workers a");
    gate.open();
    world.json(&format!("wait {}", text(&slow["run"])));
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
}

#[test]
fn the_demo_plays_the_whole_loop() {
    let world = World::new();
    let played = world.okstra("demo review").ok();
    let played = played.says("fix verified").says("+    *ms)").says("#3 is dismissed");
    played.says("its test passes").says("1 fixed · 1 still open · 0 new · 1 dismissed");
}
