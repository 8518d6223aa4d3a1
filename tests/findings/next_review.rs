//! What a review takes over from the one before it.

use super::*;

const MENDED: &str = "order.total -= min(amount, order.total)";

fn mend(world: &World) {
    commit(world, "refund.py", &REFUND.replace("order.total -= amount", MENDED));
}

fn calls_it_fixed(world: &World, worker: &str, quote: &str) {
    let evidence = json!([{"path": "refund.py", "line": 2, "quote": quote}]);
    answers(world, worker, json!({"findings": [], "fixed": [{"number": "#1", "evidence": evidence}]}));
}

#[test]
fn the_same_code_request_and_options_cost_no_call() {
    let world = reviewed_branch();
    let first = world.report()["header"]["run"].clone();
    world.sh("git commit -q --amend -m 'Another message'");
    assert_eq!(calls(&world, "--quick"), 0);
    let report = world.report();
    assert_eq!((&report["list"]["reuses"], &report["findings"][0]["number"]), (&first, &json!(1)));
    world.okstra("review --quick --fail-on high").exits(4).says("no agent was called").says(UNCHECKED);

    world.okstra("recheck").exits(1).says("was not asked to write tests");

    assert_eq!(calls(&world, "--quick --full"), 3);
    assert_eq!(calls(&world, "--quick 'Look at rounding'"), 3);
    assert_eq!(calls(&world, "--quick --workers a,b"), 2);
    assert_eq!(calls(&world, "--quick"), 0);
    world.write("notes.py", "notes = []\n");
    assert_eq!(calls(&world, "--quick"), 3);
    world.sh("git add -A && git commit -qm Notes");
    assert_eq!(calls(&world, "--quick"), 0);
    world.assert_tidy();
}

#[test]
fn after_a_small_commit_workers_get_that_commit_and_repeating_themselves_costs_nothing() {
    let world = reviewed_branch();
    for worker in ["a", "b"] {
        answers(&world, worker, json!({"findings": [in_refund("Refunds can exceed the total")]}));
    }
    world.json("gc");
    commit(&world, "notes.py", "notes = []\n");
    assert_eq!(calls(&world, ""), 3);
    let prompt = last_prompt(&world);
    assert!(prompt.contains("+notes = []") && prompt.contains(UNCHECKED), "{prompt}");
    assert!(!prompt.contains("+def refund") && prompt.contains("change.diff"), "{prompt}");
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
    assert_eq!(world.report()["list"]["since"]["files"], json!(["notes.py"]));
    world.okstra("report --format sarif").ok().says("Refunds can exceed the total");

    world.json("review --quick --full");
    assert!(last_prompt(&world).contains("+def refund"));
}

#[test]
fn a_review_that_reaches_further_back_than_the_last_reads_the_whole_change() {
    let world = branch();
    commit(&world, "notes.py", "notes = []\n");
    world.json("review --quick --base HEAD~1");
    commit(&world, "more.py", "more = []\n");
    world.json("review --quick --path more.py");
    commit(&world, "last.py", "last = []\n");
    world.json("review --quick");
    assert!(last_prompt(&world).contains("+def refund"));
}

#[test]
fn it_is_fixed_once_every_worker_cites_the_fix() {
    let world = reviewed_branch();
    mend(&world);
    world.okstra("review --quick --fail-on high").exits(4).says("1 still open");

    calls_it_fixed(&world, "a", MENDED);
    calls_it_fixed(&world, "b", MENDED);
    calls_it_fixed(&world, "c", "if amount > order.total: raise");
    world.okstra("review --quick --full --fail-on high").exits(4);
    calls_it_fixed(&world, "c", MENDED);
    world.okstra("review --quick --full --fail-on high").ok().says("1 fixed").says(UNCHECKED);
    assert_eq!(listed(&world), ["1 fixed refund.py:2"]);
    world.okstra("dismiss 1 why").exits(1).says("#1 is fixed");

    world.sh("git reset -q --hard HEAD~1");
    world.okstra("review --quick --fail-on high").exits(4);
}

#[test]
fn an_incomplete_or_failed_review_fixes_nothing_and_is_not_reused() {
    let world = reviewed_branch();
    mend(&world);
    ["a", "b", "c"].into_iter().for_each(|worker| calls_it_fixed(&world, worker, MENDED));
    world.write("large.py", "x = 1\n".repeat(1 << 20));
    assert_eq!([calls(&world, "--quick"), calls(&world, "--quick")], [3, 3]);
    assert_eq!(world.report()["verdict"]["direction"], "incomplete");
    world.sh("rm large.py");
    world.worker("broken", "exit 1", &json!({}));
    world.okstra("review --quick --workers broken").exits(1);
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
}

#[test]
fn a_review_with_a_key_and_no_request_has_the_tasks_last_one() {
    let world = branch();
    world.json("review --quick --task-key reviews/refunds 'Credit notes are intended.'");
    world.json("review --quick --full --task-key reviews/refunds");
    assert!(last_prompt(&world).contains("Credit notes are intended."));
}

#[test]
fn only_a_change_that_bears_on_a_finding_fixes_it() {
    let world = reviewed_branch();
    let all_cite =
        |quote| ["a", "b", "c"].into_iter().for_each(|worker| calls_it_fixed(&world, worker, quote));
    commit(&world, "refund.py", &format!("{REFUND}retries = 5\n# Check the amount\n"));
    let with_the_unrelated = "return order.total\nretries = 5";
    for quote in ["order.total -= amount", with_the_unrelated, "# Check the amount"] {
        all_cite(quote);
        world.okstra("review --quick --full --fail-on high").exits(4);
    }
    commit(&world, "refund.py", &REFUND.replace(":\n", ":\n    assert amount <= order.total\n"));
    all_cite("assert amount <= order.total");
    world.okstra("review --quick --fail-on high").ok().says("1 fixed");

    // The guard is in a caller.
    world.write("refund.py", REFUND);
    world.okstra("review --quick --fail-on high").exits(4);
    commit(&world, "api.py", "def post(order, amount):\n    assert amount <= order.total\n");
    let fixed = json!([{"number": 1, "evidence": [{"path": "api.py", "line": 2}]}]);
    for worker in ["a", "b", "c"] {
        answers(&world, worker, json!({"findings": [], "fixed": fixed}));
    }
    world.okstra("review --quick --fail-on high").ok().says("1 fixed");
}

#[test]
fn workers_that_failed_get_to_see_the_change() {
    let world = branch();
    world.worker(
        "flaky",
        &format!("{RECORD}\n[ -e \"$WORLD/mended\" ] || exit 1"),
        &agreeable(&[in_refund(UNCHECKED)]),
    );
    let review = "review --quick --workers a,flaky --fail-on high";
    world.okstra(review).ok();
    world.okstra(review).ok();
    assert_eq!(world.report()["list"]["reuses"], Value::Null);
    world.write("../mended", "");
    commit(&world, "notes.py", "notes = []\n");
    world.okstra(review).exits(4);
    assert!(last_prompt(&world).contains("+def refund"));
}

#[test]
fn a_finding_whose_file_has_left_the_change_does_not_count_until_that_is_back() {
    let world = reviewed_branch();
    world.sh("git rm -q refund.py");
    commit(&world, "notes.py", "notes = []\n");
    for _ in 0..2 {
        world.okstra("review --quick --fail-on high").ok();
        assert_eq!(world.report()["findings"], json!([]));
    }
    commit(&world, "refund.py", REFUND);
    world.okstra("review --quick --fail-on high").exits(4);
}
