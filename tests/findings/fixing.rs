//! `okstra fix`.

use super::tested::{BROKEN, PAYS_TOO_MUCH, mending, provable_branch, proven_branch};
use super::*;
use crate::reliability::sweep::{Extent, sweep};
use crate::support::terminal::{self, Terminal};

fn mended() -> String {
    BROKEN.replace("+ 30", "+ 0")
}

/// Has `a` write these contents of `refund.sh` in its two rounds.
fn writes(world: &World, first: &str, second: &str) {
    let turn = |kind, content| {
        json!({"audience": "implementation-executor", "kind": kind,
        "files": {"refund.sh": content, "tests/refund.sh": "exit 0"}, "reply": {"summary": "No fee is added."}})
    };
    let turns = [turn("initial", first), turn("correction-r1", second)];
    world.write(world.dir.join("a.json"), json!({"turns": turns}).to_string());
}

/// Has `b` object in these rounds.
fn objects(world: &World, kinds: &[&str]) {
    let mut blocker = finding_at("It drops the fee", "refund.sh", "refund()");
    blocker["blocking"] = json!(true);
    let reply = json!({"verdict": "FAIL", "findings": [blocker]});
    let turns: Vec<_> = kinds.iter().map(|kind| json!({"kind": kind, "reply": reply})).collect();
    world.write(world.dir.join("b.json"), json!({"turns": turns}).to_string());
}

#[test]
fn proven_edits_are_shown_then_applied_with_their_test_and_cost_no_call() {
    let world = proven_branch(mending());
    let (calls_before, head) = (world.launches().len(), world.sh("git rev-parse HEAD"));
    world.okstra("fix 1").exits(3).says("+refund() { echo $(($1 + 0)); }").says("Next: okstra fix 1 --apply");
    assert_eq!(world.sh("git status --porcelain"), "");

    let shown = world.okstra("fix 1 --json").exits(3).json();
    let own_edit = |content: &str| format!("# Mine\n{content}");
    world.write("refund.sh", own_edit(BROKEN));
    world
        .okstra(&format!("fix 1 --prepared {}", text(&shown["run"])))
        .exits(1)
        .says("refund.sh has changed since");
    assert_eq!(world.sh("git status --porcelain"), " M refund.sh");

    world.link_tool("chmod");
    world.sh("chmod 750 refund.sh");
    world.okstra("fix '#1' --apply").ok().says("Changed 2 files");
    assert_eq!(world.read("refund.sh"), own_edit(&mended()));
    world.sh("sh tests/refund.sh && find refund.sh -perm 750 | grep . && git diff --cached --quiet");
    assert_eq!((world.launches().len(), world.sh("git rev-parse HEAD")), (calls_before, head));
    world.okstra("fix 1 --apply").ok().says("already fixed");
    assert_eq!(world.report()["findings"][0]["summary"], PAYS_TOO_MUCH);

    world.okstra("review --fail-on high").ok().says("1 fixed");
    world.okstra("fix 1").exits(1).says("#1 is fixed");
    assert_eq!(world.json("scorecard")["workers"][0]["fixed"], 1);
    world.assert_tidy();
}

#[test]
fn the_projects_tests_need_approval_and_must_pass() {
    let world = proven_branch(mending());
    let check = |command: &str| world.write(".okstra/project.json", json!({"check": command}).to_string());
    check("grep -q '+ 30' refund.sh");
    world.okstra("fix 1 --apply").exits(3).says("grep -q").says("okstra fix 1 --apply --approve-setup");
    world.okstra("fix 1 --apply --approve-setup").exits(4).says("tests fail with the fix.").says("--rewrite");
    check("echo broken; exit 1");
    world.okstra("fix 1 --apply").exits(3);
    world.okstra("fix 1 --apply --approve-setup").exits(4).says("and without it").says("--no-check");
    assert_eq!(world.read("refund.sh"), BROKEN);

    check("sh tests/refund.sh");
    world.okstra("fix 1 --approve-setup").exits(3).says("The project's tests pass");
    world.okstra("fix 1 --apply").ok();
    assert_eq!(world.read("refund.sh"), mended());
    world.assert_tidy();
}

#[test]
fn a_checker_that_crashes_is_replaced() {
    let world = proven_branch(json!([]));
    writes(&world, &mended(), "");
    world.worker(
        "c",
        RECORD,
        &json!({"turns": [{"kind": "initial", "reply": {"verdict": "PASS", "findings": []}}]}),
    );
    world.write(world.dir.join("b.sh"), "exit 1");
    world.okstra("fix 1").exits(3).says("checked by c");
}

#[test]
fn without_edits_that_apply_an_executor_has_two_rounds_and_another_worker_checks() {
    let world = proven_branch(mending());
    let moved_on = BROKEN.replace("+ 30", "+ 25");
    commit(&world, "refund.sh", &moved_on);
    let rounds = |world: &World| -> Vec<_> {
        let attempts = world.json("status fixes/refunds")["attempts"].clone();
        list(&attempts)
            .iter()
            .map(|each| format!("{} {}", text(&each["worker"]), text(&each["dispatchKind"])))
            .collect()
    };
    writes(&world, &BROKEN.replace("+ 30", "+ 1"), &mended());
    objects(&world, &["correction-r1"]);
    world.okstra("fix 1 --apply").exits(4).says("b objects").says("It drops the fee");
    assert_eq!(rounds(&world), ["a initial", "a correction-r1", "b correction-r1"]);
    assert!(world.seen("a", "correction-r1").prompt.contains("wrong sum"));
    assert_eq!(world.read("refund.sh"), moved_on);

    writes(&world, &mended().replace("echo 30", "echo 0"), &mended());
    objects(&world, &["initial"]);
    world.okstra("fix 1").exits(3).says("written by a · checked by b · its test passes");
    assert!(world.seen_at("b", "correction-r1", 2).prompt.contains("+refund() { echo $(($1 + 0)); }"));
    let calls_before = world.launches().len();
    world.write("notes.txt", "Later");
    world.json("gc --older-than 0");
    world.okstra("fix 1 --apply").ok().says("written by a");
    assert_eq!((world.read("refund.sh"), world.launches().len()), (mended(), calls_before));
    assert!(world.read("tests/refund.sh").contains("wrong sum"));
    world.assert_tidy();
}

#[test]
fn a_file_keeps_its_line_ends_and_a_fix_that_cannot_be_written_whole_changes_nothing() {
    let world = reviewed_branch();
    let (crlf, fixed) =
        (|text: &str| text.replace('\n', "\r\n"), REFUND.replace("amount\n", "max(amount, 0)\n"));
    commit(&world, ".gitattributes", "* text=auto\n");
    world.write("refund.py", crlf(REFUND));
    let files = json!({"refund.py": fixed, "added.py": "new = 1\n"});
    let script = json!({"turns": [{"files": files, "reply": {"summary": "Done."}}]});
    world.write(world.dir.join("a.json"), script.to_string());
    world.write(world.dir.join("b.json"), "{}");
    world.link_tool("chmod");
    world.sh("chmod a-w refund.py");
    let before = world.sh("git status --porcelain");
    world.okstra("fix 1 --apply").exits(1).says("refund.py");
    assert_eq!(world.sh("git status --porcelain"), before);

    world.sh("chmod u+w refund.py");
    world.okstra("fix 1 --apply").ok().says("no test ran");
    assert_eq!((world.read("refund.py"), world.read("added.py")), (crlf(&fixed), "new = 1\n".into()));
    world.okstra("fix 1 --test-only").exits(1).says("has no failing test");
}

#[test]
fn the_test_alone_or_a_brief() {
    let world = proven_branch(mending());
    world.okstra("fix 1 --prompt").ok().says(PAYS_TOO_MUCH).says("sh tests/refund.sh").says("++ 0");
    world.write("tests/refund.sh", "Mine");
    world.okstra("fix 1 --test-only").exits(1).says("would replace tests/refund.sh");
    world.sh("rm tests/refund.sh");
    world.okstra("fix 1 --test-only").ok().says("Added tests/refund.sh");
    assert_eq!(world.sh("git status --porcelain"), "?? tests/refund.sh");

    world.write("refund.sh", format!("exit 2\n{BROKEN}"));
    world.okstra("fix 1").exits(3).says("untested, since before the fix the test fails, but");

    world.okstra("fix 1 2 --apply").exits(1).says("no finding #2");
    world.sh("git switch -qc other");
    world.okstra("fix 1 --apply --branch refunds").exits(1).says("Switch to that branch");
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn on_a_terminal_it_asks_and_watch_can_show_dismiss_and_fix() {
    let mut world = proven_branch(mending());
    terminal::prepare(&mut world);
    let terminal = Terminal::start(&world, 80, 30);
    let ask = |answer: &str, ending: &str| {
        terminal.press("%0", "'okstra fix 1; echo ended with $?' Enter");
        terminal.until("%0", |screen| screen.trim_end().ends_with("[y/N]"));
        terminal.press("%0", answer);
        terminal.shows("%0", &[ending]);
    };
    ask("Enter", "ended with 3");
    assert_eq!(world.read("refund.sh"), BROKEN);
    ask("y Enter", "ended with 0");
    assert_eq!(world.read("refund.sh"), mended());

    world.sh("git checkout -q . && git clean -qf");
    let review = world.report()["header"]["run"].clone();
    terminal.press("%0", &format!("'okstra watch {}' Enter", text(&review)));
    terminal.shows("%0", &["hold, 1 open", "#1"]);
    terminal.press("%0", "Tab Tab Enter");
    terminal.shows("%0", &["─ Finding ─", "sh tests/refund.sh"]);
    terminal.press("%0", "q d 'quite fine' Enter");
    terminal.shows("%0", &["#1 is dismissed"]);
    assert_eq!(world.json("findings --all")["findings"][0]["reason"], "quite fine");
    terminal.press("%0", "u");
    terminal.shows("%0", &["#1 is open"]);
    terminal.press("%0", "f");
    terminal.shows("%0", &["+refund()", "a apply"]);
    terminal.press("%0", "a");
    terminal.shows("%0", &["The fix is in your working files"]);
    assert_eq!(world.read("refund.sh"), mended());
}

#[test]
#[ignore = "slow: .ci/slow/crash-sweep"]
fn a_fix_and_the_next_review_survive_a_crash_at_every_point() {
    let build = || {
        let world = provable_branch(json!([]));
        world.json("review");
        world.okstra("daemon stop").ok();
        world.write(".okstra/project.json", json!({"check": "sh tests/refund.sh"}).to_string());
        writes(&world, &mended(), "");
        objects(&world, &[]);
        world
    };
    let drive = |world: &World| {
        world.json("fix 1 --apply --approve-setup");
        world.json("review");
    };
    let reached = sweep(Extent::EveryArrival, build, drive, |world| {
        assert_eq!(
            (listed(world), world.read("refund.sh")),
            (vec!["1 fixed refund.sh:2".to_owned()], mended())
        );
        (world.sh("git status --porcelain"), list(&world.json("show 1")["history"]).len())
    });
    for point in ["commit:fix-advanced", "working-file-replaced", "fix-applied", "commit:finding-retested"] {
        assert!(reached.contains_key(point), "{point} was not swept");
    }
}
