//! The JSON results of the operations, in one scenario for each workflow.

use serde_json::json;

use super::transcript::Transcript;
use crate::building::{IMPLEMENT, IMPLEMENTATION, Site, fork_and_join, planning, stage};
use crate::discussion::{import_plan, panel};
use crate::support::{World, agreeable, finding, text};

#[test]
fn an_analysis() {
    let world = World::with_demo_workers("");
    let mut transcript = Transcript::new(&world);
    let run = transcript.run("run --type error-analysis --task-key bugs/fee why");
    for words in [
        "status",
        "wait",
        "report",
        "report --path",
        "spawn-followups",
        "time-summary fee",
        "usage",
        "scorecard",
        "trace fee G-001",
        "brief",
        "daemon status",
        "backup ../backup.db",
        "gc --dry-run",
        "events --from-now",
    ] {
        transcript.run(words);
    }
    transcript.call("runs.list", json!({}));
    transcript.call("runs.show", json!({"run": run["run"]}));
    transcript.call("events.unsubscribe", json!({"subscription": 1}));
    transcript.run_or_fail("status no-such-task");
    transcript.assert_matches("results-analysis");
}

#[test]
fn a_leads_run_step_by_step() {
    let world = World::with_demo_workers("");
    let mut transcript = Transcript::new(&world);
    transcript.run("prepare --type error-analysis --task-key bugs/fee why");
    transcript.run("next");
    transcript.run("agent-prompt refreeze-contracts");
    transcript.run("agent-prompt jobs");
    transcript.run("worker-dispatch");
    transcript.run("team dispatch");
    transcript.run("team await");
    transcript.run("convergence prepare-groups");
    transcript.advance_to("convergence plan-round");
    transcript.run("convergence plan-round");
    transcript.run("convergence reverify-prompt --worker b");
    transcript.run("worker-dispatch --dispatch-kind reverify-r1");
    transcript.run("convergence collect-results");
    transcript.run("convergence critic-prompt");
    transcript.run("worker-dispatch --dispatch-kind critic");
    transcript.advance_to("jobs --dispatch-kind critic-verify");
    transcript.run("convergence critic-verify-prompt --worker a");
    transcript.run("worker-dispatch --dispatch-kind critic-verify");
    transcript.run("convergence collect-critic-votes");
    transcript.advance_to_the_end();
    transcript.run("convergence validate");
    transcript.assert_matches("results-lead");
}

#[test]
fn a_leads_own_subagent() {
    let world = World::with_three_workers("");
    let mut transcript = Transcript::new(&world);
    world.write("../brief.md", "Why twice?");
    world.write("../result.json", json!({"findings": [finding("The fee is added twice")]}).to_string());
    transcript
        .run("agent-prompt materialize --audience diagnosis-worker --brief ../brief.md --output ../p.md");
    transcript.run("agent-prompt refreeze-contracts --prompt ../p.md");
    transcript.run("render-bundle --quick --workers a,b --task-key fee why");
    transcript.run("agent-prompt resolve-operation --operation initial");
    transcript.run("agent-prompt materialize --dispatch-kind initial --worker-id a");
    transcript.run("agent-prompt jobs");
    transcript.run("agent-prompt record-dispatch --worker-id a");
    transcript.run("agent-prompt link-result --worker-id a --result ../result.json");
    transcript.run("agent-prompt verify-completion --worker-id a");
    transcript.run("agent-prompt record-dispatch --worker-id b");
    transcript.run("agent-prompt abandon --worker-id b --reason Stuck");
    transcript.run("take-over");
    transcript.run("cancel");
    transcript.assert_matches("results-subagent");
}

#[test]
fn a_review() {
    let world = World::new();
    let mut found = finding("The fee is added on each try");
    let test =
        json!({"path": "tests/new/fee.sh", "content": "[ -e mended ] && exit; echo wrong sum; exit 1\n"});
    found["repro"] = json!({"files": [test], "command": "sh tests/new/fee.sh", "expectOutput": "wrong sum"});
    found["edits"] = json!([{"path": "mended", "old": "", "new": "yes"}]);
    world.worker("a", "", &agreeable(&[found]));
    world.worker("b", "", &agreeable(&[]));
    world.sh("git checkout -qb retries; echo '# retried' >>shop/pay.py; git commit -qam Retry");
    let mut transcript = Transcript::new(&world);
    transcript.run("code-review target --branch retries");
    transcript.run("review --quick --reproduce --task-key retries");
    transcript.run("report");
    transcript.run("recheck");
    transcript.assert_matches("results-review");
}

#[test]
fn a_build_from_its_plan_to_the_handoff() {
    let mut prepared = stage(2, &[1]);
    prepared["preparations"] = json!(["Get a sandbox key"]);
    let plan =
        json!({"title": "Add the parts", "summary": "One file each.", "stages": [stage(1, &[]), prepared]});
    let wrong_at_first = format!("{IMPLEMENT} && during initial && [ $n = 1 ] && echo wrong >part1.txt");
    let site = Site::staffed(&wrong_at_first, &[planning(&plan), planning(&plan)]);
    let mut transcript = Transcript::new(&site);
    transcript.run("prepare --type implementation-planning --task-key parts 'Add the parts'");
    transcript.advance_to("plan-items seed");
    transcript.run("plan-items seed");
    transcript.run("plan-items prompt --worker b");
    transcript.advance_to_the_end();
    for words in ["plan show parts", "build --task-key parts", "approve parts", "stage-ready parts --stage 2"]
    {
        transcript.run(words);
    }
    transcript.run("prepare --type implementation --task-key parts");
    transcript.advance_to_the_end();
    transcript.run("stage-map parts");
    transcript.run("git-reconcile parts --check");
    transcript.run("code-review target --task-key parts --stage 1");
    transcript.run("prepare --type final-verification --task-key parts");
    transcript.advance_to_the_end();
    for words in [
        "handoff record-verified parts",
        "handoff release parts --action pr",
        "handoff release parts --action pr --base main --dry-run",
        "handoff release parts --action pr --base main",
    ] {
        transcript.run(words);
    }
    transcript.assert_matches("results-build");
}

#[test]
fn stages_that_the_user_closes_and_reopens() {
    let site = Site::staffed(IMPLEMENT, &[planning(&json!({})), planning(&json!({}))]);
    site.write("../plan.json", json!({"title": "Add a part", "stages": [stage(1, &[])]}).to_string());
    site.sh("git checkout -qb mine; echo right >part1.txt; git add part1.txt; git commit -qm 'By hand'");
    let mut transcript = Transcript::new(&site);
    for words in [
        "plan import parts ../plan.json --base-ref main",
        "status parts",
        IMPLEMENTATION,
        "approve parts",
        "stage-close parts --stage 1 --from-commit mine",
        "stage-reopen parts --stage 1 --reason 'It lacks a note.'",
        "git-reconcile parts --apply",
        "worktree-status",
        "correction file-size --base main",
    ] {
        transcript.run(words);
    }
    transcript.assert_matches("results-stages");
}

#[test]
fn a_question_for_the_user() {
    let question = json!({"question": "Keep the fee?", "why": "It decides the sum.", "blocking": true});
    let mut script = planning(&fork_and_join());
    script["replies"]["initial"] = json!({"findings": [], "questions": [question]});
    let site = Site::staffed("", &[script, planning(&fork_and_join())]);
    let mut transcript = Transcript::new(&site);
    transcript.run("build --task-key parts 'Add the parts'");
    transcript.run("answer parts Q1 'Keep half of it'");
    transcript.assert_matches("results-question");
}

#[test]
fn a_choice_between_options() {
    let scripts = [
        agreeable(&[finding("Keep a ledger of fees"), finding("Use idempotency keys at the gateway")]),
        agreeable(&[finding("Charge once, outside the retry loop"), finding("Refund duplicates nightly")]),
    ];
    let site = Site::staffed("", &scripts);
    let mut transcript = Transcript::new(&site);
    site.json("run --type implementation-option-selection --task-key fee 'Stop the double fee'");
    transcript.run("select fee O-1");
    transcript.assert_matches("results-options");
}

/// Runs a verb of the discussion of the task `talk`.
#[track_caller]
fn discuss(transcript: &mut Transcript, verb: &str) -> serde_json::Value {
    transcript.run(&format!("discussion {verb} talk"))
}

#[track_caller]
fn complete(transcript: &mut Transcript) {
    let draft = discuss(transcript, "draft");
    let version = text(&draft["version"]);
    discuss(
        transcript,
        &format!("confirm-completion --draft-version {version} --direction Queue --risk Delay"),
    );
}

#[test]
fn a_discussion_its_follow_up_and_the_memory_book() {
    let world = panel("[ $OKSTRA_WORKER = c ] && during initial && exit 1");
    let transcript = &mut Transcript::new(&world);
    transcript
        .run("prepare --type discussion --task-key talk --workers a,b,c --max-rounds 1 'How to retry?'");
    for verb in ["cycle-open", "confirm-subject --subject Retries --question How", "cycle-open"] {
        discuss(transcript, verb);
    }
    transcript.advance_to_the_end();
    discuss(transcript, "recover --failure X-0001 --choice reduce");
    transcript.advance_to_the_end();
    for verb in ["status", "answer --question Q-0001 --author user --text No", "address --to b --text Why"] {
        discuss(transcript, verb);
    }
    transcript.advance_to_the_end();
    for verb in [
        "ask --author leader --text 'How many tries?'",
        "decide --question Q-0003 --text 'Three tries'",
        "add-material --kind alternative --author user --text 'An outbox table'",
        "add-requirement --author user --text 'Three tries at most' --observe 'a test'",
        "add-scope --kind in-scope --author leader --text shop/pay.py",
        "add-scope --kind excluded --author user --text none",
    ] {
        discuss(transcript, verb);
    }
    complete(transcript);
    for verb in [
        "record",
        "revisions",
        "revision-show --revision R-0001",
        "memory-sync",
        "follow-up-brief --revision R-0001 --follow-up api --target-task pay/api --end-state N-0001=EB",
    ] {
        discuss(transcript, verb);
    }
    import_plan(&world, "pay/api", "Three tries");
    world.json("approve pay/api");
    for verb in [
        "reopen --revision R-0001 --reason Flaky",
        "withdraw --item N-0001 --reason 'Too few'",
        "add-requirement --author user --text 'Five tries at most' --observe 'a test'",
    ] {
        discuss(transcript, verb);
    }
    complete(transcript);
    for verb in [
        "links",
        "impact --from R-0001 --to R-0002",
        "apply --revision R-0002 --target-task api --choice adopt",
    ] {
        discuss(transcript, verb);
    }
    import_plan(&world, "pay/api", "Five tries");
    world.json("approve pay/api");
    discuss(transcript, "complete-amendment --revision R-0002 --target-task api");
    for words in ["memory search queue", "memory list", "memory show MB-0001", "memory forget MB-0001"] {
        transcript.run(words);
    }
    transcript.assert_matches("results-discussion");
}
