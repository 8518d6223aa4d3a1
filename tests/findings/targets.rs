//! `--staged`, `--commit` and `--path`.

use super::*;

#[track_caller]
fn files(world: &World, flags: &str) -> Value {
    world.json(&format!("review --quick --workers a --fail-on high {flags}"));
    world.report()["header"]["review"]["files"].clone()
}

#[test]
fn staged_is_what_a_commit_would_hold() {
    let world = reviewed_branch();
    world.okstra("review --staged").exits(1).says("nothing is staged");
    world.write("notes.py", "staged = 1\n");
    world.sh("git add notes.py");
    world.write("notes.py", "unstaged = 1\n");
    world.write("untracked.py", "untracked = 1\n");
    let state = "git status --porcelain && git count-objects";
    let before = world.sh(state);
    assert_eq!(files(&world, "--staged"), json!(["notes.py"]));
    assert!(last_prompt(&world).contains("+staged = 1") && !last_prompt(&world).contains("unstaged"));
    assert_eq!(world.sh(state), before);

    // `git commit -a` gives its hook an index of its own.
    world.program("../shop/.git/hooks/pre-commit", "okstra review --staged --quick --workers a");
    world.sh("git commit -qam Notes");
    assert!(last_prompt(&world).contains("+unstaged = 1"));
}

#[test]
fn a_commit_is_reviewed_alone_and_answers_only_for_its_own_lines() {
    let world = reviewed_branch();
    commit(&world, "notes.py", "notes = []\n");
    world.write("untracked.py", "untracked = 1\n");
    assert_eq!(files(&world, "--commit HEAD"), json!(["notes.py"]));
    world.okstra("review --quick --commit HEAD~1 --fail-on high").exits(4);
    world.okstra("review --commit main").exits(1).says("has no parent");
    world.okstra("review --commit nowhere").exits(1).says("is not a commit");
    world.okstra("review --commit HEAD --base main").exits(2);
    world.okstra("review --commit HEAD --staged").exits(2);
}

#[test]
fn a_path_narrows_the_change_and_settles_nothing_outside_it() {
    let world = reviewed_branch();
    commit(&world, "refund.py", &REFUND.replace("-= amount", "-= min(amount, order.total)"));
    commit(&world, "shop/notes.py", "notes = []\n");
    commit(&world, "shopping.py", "basket = []\n");
    let fixed = json!([{"number": 1, "evidence": [{"path": "refund.py", "line": 2}]}]);
    answers(&world, "a", json!({"findings": [], "fixed": fixed}));
    assert_eq!(files(&world, "--path shop/"), json!(["shop/notes.py"]));
    assert_eq!(listed(&world), ["1 open refund.py:2"]);
    world.sh("cd tests && okstra review --quick --workers a --path ../shopping.py --path ../shop/notes.py");
    assert_eq!(world.report()["header"]["review"]["files"], json!(["shop/notes.py", "shopping.py"]));

    world.okstra("review --path tests").exits(1).says("no file in tests differs");
    world.okstra("review HEAD~1").exits(2).says("okstra review --base");
    world.okstra("review main...refunds").exits(2).says("okstra review --base main");
    world.okstra("review --path ..").exits(2).says("outside the repository");
    world.okstra("review shop/notes.py").exits(2).says("okstra review --path shop/notes.py");
}
