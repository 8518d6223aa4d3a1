//! What the user is shown before they approve a plan, and what holds the approval.

use serde_json::json;

use super::*;
use crate::support::terminal::{self, Terminal};
use crate::support::{RECORD, wait_for};

const PLANNING: &str = "run --type implementation-planning --task-key parts 'Add the parts'";

#[test]
fn an_imported_plans_unknown_keys_are_refused_with_its_other_faults() {
    let site = Site::new("");
    let mut odd = plan(&[stage(2, &[])]);
    odd["stages"][0]["steps"][0]["expectedOutput"] = json!("never printed");
    odd["stages"][0]["conformanceTests"] = json!([{"command": "false"}]);
    odd["owner"] = json!("me");
    let refused = site.import(&odd).exits(1);
    [
        "`stages[0].steps[0].expectedOutput` is an unknown key; the nearest is `expectOutput`",
        "the nearest is `conformance`",
        "`owner`",
        "count up",
    ]
    .into_iter()
    .fold(refused, Ran::says);
    site.okstra("plan show parts").exits(1).says("no task");
}

#[test]
fn a_planner_is_asked_again_for_a_misspelled_key_and_not_for_a_made_up_one() {
    let mut chatty = plan(&[stage(1, &[])]);
    chatty["author"] = json!("a");
    let mut misspelled = chatty.clone();
    misspelled["stages"][0]["conformanceTests"] = json!([{"command": "false"}]);
    let quirk = format!("{RECORD}first_try plan && echo '{misspelled}' && exit");
    let site = Site::staffed(&quirk, &[planning(&chatty), planning(&chatty)]);
    site.okstra(PLANNING).ok();
    let again = site.seen_at("a", "plan", 2).prompt;
    assert!(again.contains("the nearest is `conformance`") && !again.contains("`author`"), "{again}");
}

#[test]
fn approve_refuses_a_plan_that_changed_since_it_was_shown() {
    let site =
        Site::new(r#"during initial && okstra plan show parts --project-root "$WORLD/shop" >"$WORLD/read""#);
    site.import(&plan(&[stage(1, &[])])).ok();
    // The same plan again stores nothing, and must still answer.
    site.import(&plan(&[stage(1, &[])])).ok();
    site.okstra(PLANNING).ok();
    site.okstra("approve parts").exits(1).says("changed since it was last shown");
    site.okstra("plan show parts").ok();

    // A worker reads the plan with its new set-up, which does not show it to the user.
    site.settings(&json!({"worktree": {"setup": ["echo unseen"]}}));
    site.okstra("run --quick --type feature-analysis --task-key parts why").ok();
    assert!(site.read("../read").contains("echo unseen"));
    site.okstra("approve parts").exits(1).says("plan show");
    site.okstra(IMPLEMENTATION).exits(3).says("echo unseen");
    site.okstra("approve parts").ok();
}

#[test]
fn a_blocking_question_holds_the_approval_of_an_imported_plan_and_its_answer_reaches_the_executor() {
    let site = Site::new(&format!("{RECORD}{IMPLEMENT}"));
    let mut curious = plan(&[stage(1, &[])]);
    curious["openQuestions"] = json!(["Any deadline?", {"question": "Which currency?", "blocking": true}]);
    site.import(&curious).ok().says("OQ-002 (blocking) Which currency?").says("Next: okstra answer");
    let digest = site.json("plan show parts")["digest"].take();
    site.okstra(&format!("approve parts --digest {}", text(&digest))).exits(1).says("OQ-002");
    for command in [IMPLEMENTATION, "build --task-key parts"] {
        assert_eq!(site.okstra(&format!("{command} --json")).exits(3).json()["waitingFor"], "answer");
    }
    site.okstra("answer parts Q2 EUR").exits(1).says("OQ-002 Which currency?");
    site.okstra("answer parts oq2 'Swiss francs'").ok();
    site.okstra("build --task-key parts").exits(3).says("You answered: Swiss francs");
    assert_eq!(site.launches(), [] as [&str; 0]);
    site.okstra("approve parts").ok();
    site.okstra(IMPLEMENTATION).ok();
    assert!(site.seen("a", "initial").prompt.contains("Swiss francs"));
}

#[test]
fn a_planners_blocking_question_holds_the_approval_until_it_is_answered() {
    let mut curious = plan(&[stage(1, &[])]);
    curious["openQuestions"] =
        json!([{"question": "Which currency?", "why": "It sets the rounding.", "blocking": true}]);
    let site = Site::staffed(RECORD, &[planning(&curious), planning(&curious)]);
    site.okstra("build --task-key parts 'Add the parts'").exits(3).says("It sets the rounding.");
    assert_eq!(site.report()["verdict"]["direction"], "hold");
    site.okstra("approve parts").exits(1).says("okstra answer");
    site.okstra("answer parts OQ-001 'Swiss francs'").ok();
    assert_eq!(site.okstra("build --task-key parts --json").exits(3).json()["waitingFor"], "approval");
    assert!(site.seen_at("a", "plan", 2).prompt.contains("Swiss francs"));
}

/// The plan's stage adds a line to `big.py`, which is over the limit.
fn site_with_a_full_file() -> (Site, Value) {
    let mut growing = stage(1, &[]);
    growing["steps"][1]["plannedPaths"] = json!(["part1.txt", "big.py", "near.py", "small.py", "lib"]);
    let plan = plan(&[growing]);
    let quirk = format!("{RECORD}executing && implement && echo more >>big.py");
    let site = Site::staffed(&quirk, &[planning(&plan), planning(&plan)]);
    for (path, lines) in
        [("big.py", 500), ("lib/large.py", 500), ("unplanned.py", 500), ("near.py", 395), ("small.py", 350)]
    {
        site.write(path, "x = 1\n".repeat(lines));
    }
    site.sh("git add -A; git commit -qm Large; git push -q origin main");
    (site, plan)
}

fn full_files(site: &Site) -> Vec<String> {
    let shown = site.json("plan show parts");
    list(&shown["boundToFail"]["fullFiles"]).iter().map(|file| text(&file["path"]).into()).collect()
}

#[test]
fn a_file_that_may_not_grow_is_named_before_the_approval_and_can_be_waived() {
    let (site, plan) = site_with_a_full_file();
    site.import(&plan).ok().says("if big.py grows at all").says("if near.py grows by more than 5 lines");
    assert_eq!(full_files(&site), ["big.py", "near.py", "lib/large.py"]);
    site.okstra(IMPLEMENTATION).exits(3).says("--waive-size PATH");
    site.settings(&json!({"fileSize": {"blockGrowth": false}}));
    assert_eq!(full_files(&site), ["near.py"]);
    site.settings(&json!({}));

    site.okstra("approve parts --waive-size bg.py").exits(1).says("`big.py`");
    site.okstra("approve parts --waive-size lib").exits(1).says("not a file");
    site.okstra("approve parts --waive-size ./big.py").ok().says("near.py");
    assert_eq!(full_files(&site), ["near.py", "lib/large.py"]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [["FILE-SIZE-ADVISORY:big.py advisory"]]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/building runs it"]
fn on_a_terminal_words_at_the_approval_have_it_planned_again_and_w_waives_the_size_gate() {
    let (mut site, _) = site_with_a_full_file();
    terminal::prepare(&mut site.0);
    let terminal = Terminal::start(&site, 200, 200);
    let asked = |times| {
        let screen = || terminal.tmux("capture-pane -pJ -S -");
        wait_for("the approval", || (screen().matches("Approve it? [y/N]").count() == times).then_some(()));
    };
    terminal.press("%0", "'okstra build --panes off --task-key parts Parts' Enter");
    asked(1);
    // The planner returns the same plan both times.
    for (feedback, times) in [("Use one stage", 2), ("Mind the paths", 3)] {
        terminal.press("%0", &format!("'{feedback}' Enter"));
        asked(times);
        assert_eq!(site.count("a plan"), times);
    }
    let told = site.seen_at("a", "plan", 3).prompt;
    assert!(told.contains("Use one stage") && told.contains("Mind the paths"), "{told}");
    terminal.press("%0", "w Enter");
    terminal.shows("%0", &["Type the base branch"]);
    assert_eq!(site.statuses(), ["done"]);
}

#[test]
fn a_program_that_a_stage_will_not_find_is_named_and_nothing_is_run() {
    let site = Site::new("");
    site.program("installed", r#"echo ran >>"$WORLD/launches""#);
    site.write("committed.sh", "true");
    site.sh("git add -A; git commit -qm Script");
    site.write("untracked.sh", "true");
    site.sh("mkdir -p ../hidden .venv/bin; : >.venv/pyvenv.cfg; cp ../bin/installed ../hidden/tool; cp ../bin/installed .venv/bin/lint");
    let hidden = site.dir.join("hidden/tool").display().to_string();
    let mut needy = stage(1, &[]);
    needy["steps"][0]["command"] = json!("installed -q && CI=1 no-such-runner tests");
    needy["steps"][1]["command"] = json!("./untracked.sh");
    let others = ["./committed.sh", "tests/part1.sh", "lint", "okstra worktree-status", hidden.as_str()];
    needy["conformance"] = others.iter().map(|command| json!({"command": command})).collect();
    site.import(&plan(&[needy])).ok().says("will not find `no-such-runner`");
    let missing = || site.json("plan show parts")["boundToFail"]["missingPrograms"].take();
    assert_eq!(missing(), json!(["./untracked.sh", hidden, "no-such-runner"]));
    site.okstra(IMPLEMENTATION).exits(3).says("will not find `no-such-runner`");

    site.settings(&json!({"sandbox": {"read": ["../hidden"]}}));
    assert_eq!(missing(), json!(["./untracked.sh", "no-such-runner"]));
    site.settings(&json!({"worktree": {"setup": ["no-such-python -m venv .venv"]}}));
    assert_eq!(missing(), json!(["no-such-python"]));
    assert_eq!(site.launches(), [] as [&str; 0]);
}
