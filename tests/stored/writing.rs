//! Writes this format's fixture: one project with a record of every kind.
//!
//! The database keeps the path of the temporary folder that it was made in.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::building::{IMPLEMENTATION, Site, VERIFICATION, fork_and_join, planning};
use crate::findings::tested::{BROKEN, PAYS_TOO_MUCH, mending, proofs};
use crate::support::{agreeable, finding};
use crate::surfaces::client::{Client, Framing};

fn site() -> Site {
    let mut script = planning(&fork_and_join());
    let mut tested = finding("The fee is added at each retry");
    tested["repro"] =
        json!({"files": [], "command": "[ -e mended ] && exit; echo twice; exit 1", "expectOutput": "twice"});
    tested["edits"] = json!([{"path": "mended", "old": "", "new": "yes"}]);
    let options = json!({"findings": [finding("Keep a ledger"), finding("Use keys at the gateway")], "unprovenFacts": ["Keys are accepted"]});
    let check = json!({"fact": "TF-001", "command": "probe", "log": "probe.log", "outcome": "holds"});
    let question = json!({"question": "Which currency?", "why": "Rounding.", "blocking": false});
    for (audience, files, reply) in [
        (
            "diagnosis-worker",
            json!({}),
            json!({"findings": [finding("수수료가 두 번 붙는다")], "questions": [question]}),
        ),
        ("code-review-worker", json!({}), json!({"findings": [tested]})),
        ("direction-selection-worker", json!({}), options),
        ("technical-verification-worker", json!({"probe.log": "ok"}), json!({"checks": [check]})),
        ("critic", json!({}), json!({"findings": []})),
        (
            "report-writer",
            json!({}),
            json!({"conclusion": "Twice.", "followUps": [{"title": "Find unpaid orders", "newTaskId": "unpaid", "suggestedType": "error-analysis", "autoSpawn": true}]}),
        ),
    ] {
        script["turns"]
            .as_array_mut()
            .unwrap()
            .push(json!({"audience": audience, "files": files, "reply": reply}));
    }
    let quirk = r#"first_try initial && [ $OKSTRA_WORKER = a ] && exit 1
executing && implement && during initial && [ $n = 1 ] && echo wrong >part1.txt"#;
    Site::staffed(quirk, &[script.clone(), script])
}

fn fill(site: &Site) {
    for command in [
        "run --type error-analysis --task-key bugs/fee --ticket PAY-7 --check false --panes auto why",
        "answer bugs/fee Q1 Won",
        "run --type implementation-option-selection --task-key parts 'Add the parts'",
        "run --type technical-verification --task-key parts",
        "select parts O-1",
        "run --task-key parts",
        "approve parts",
        IMPLEMENTATION,
        VERIFICATION,
        "handoff release parts --action pr --base main",
        "review --task-key parts --stage 1 --reproduce",
    ] {
        site.okstra(command).ok();
    }
    // A request's digest is stored only for a program other than `okstra`.
    let abandoned = json!({"callId": "once", "cwd": site.repo, "env": site.env, "taskKey": "abandoned", "request": "why"});
    Client::connect(site, Framing::Lines).call("prepare", abandoned);
    site.okstra("cancel abandoned").ok();

    let discuss = |words: &str| site.json(&format!("discussion {words} talk"));
    site.okstra("run --type discussion --task-key talk 'How to retry?'").exits(3);
    discuss("confirm-subject --subject Retries --question 'Queue or loop?'");
    site.okstra("run --task-key talk").exits(3);
    discuss("add-requirement --author user --text 'The fee is charged once' --observe 'a test'");
    discuss("add-scope --kind in-scope --author user --text shop/pay.py");
    discuss("add-scope --kind excluded --author user --text none");
    discuss(&format!(
        "confirm-completion --direction 'A queue' --risk Delays --draft-version {}",
        text(&discuss("draft")["version"])
    ));
    discuss("follow-up-brief --revision R-0001 --follow-up api --target-task pay/api --end-state N-0001=EB");
    site.okstra("wait talk").ok();
}

/// Leaves #1 fixed, #2 open after an executor's fix, #3 dismissed and #4 refuted.
///
/// They are not on `main`: a later world has another branch of that name, and would set their list aside.
fn review_and_fix(site: &Site) {
    let cited = |line: u32, quote: &str| json!([{"path": "refund.sh", "line": line, "quote": quote}]);
    let mut author = agreeable(&[
        json!({"summary": PAYS_TOO_MUCH, "severity": "high", "evidence": cited(2, "refund()")}),
        json!({"summary": "Nothing documents the rounding", "severity": "medium", "evidence": cited(2, "refund()")}),
        json!({"summary": "The fee ignores the currency", "severity": "low", "evidence": cited(1, "fee()")}),
        json!({"summary": "The fee is never printed", "severity": "high", "evidence": cited(1, "fee()")}),
    ]);
    author["proofs"] = proofs(mending());
    author["turns"] = json!([{"audience": "implementation-executor", "files": {"ROUNDING.md": "Down.\n"},
        "reply": {"summary": "It is documented."}}]);
    let refutation = json!({"when": "never", "verdict": "REFUTED", "basis": "counter-evidence",
        "reason": "It is echoed.", "evidence": cited(1, "echo 30")});
    site.worker("c", "", &author);
    site.worker("d", "", &json!({"votes": [refutation, {"verdict": "SURVIVES", "reason": "It holds."}]}));
    site.write("refund.sh", BROKEN);
    site.sh("git switch -qc refunds && git add refund.sh && git commit -qm Refunds");
    site.write(".okstra/project.json", json!({"check": "sh tests/refund.sh"}).to_string());

    site.okstra("review --workers c,d").ok();
    site.okstra("recheck").exits(4);
    site.okstra("dismiss 3 'There is one currency'").ok();
    site.okstra("fix 1 2 --apply --approve-setup --workers c,d").ok().says("checked by d");
    site.sh("git add -A && git commit -qm Mend");
    site.write("../c.json", "{}");
    site.okstra("review --workers c,d").ok().says("1 fixed · 1 still open · 0 new · 1 dismissed");
}

#[test]
#[ignore = "writes the fixture of a new format: run it by hand, once"]
fn write_this_versions_fixture() {
    let site = site();
    fill(&site);
    review_and_fix(&site);
    let database = database_copy(&site);
    for table in query(&database, "SELECT name FROM sqlite_schema WHERE type = 'table'".into()) {
        assert_ne!(
            query(&database, format!("SELECT 'a row' FROM {table} LIMIT 1")),
            [] as [&str; 0],
            "{table}"
        );
    }
    let declared = site.read(workspace().join("okstrad/src/store/records.rs"));
    let declared: BTreeSet<_> =
        declared.split("Record(\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    let stored = query(&database, "SELECT DISTINCT kind FROM records".into());
    assert_eq!(declared, stored.iter().map(String::as_str).collect());

    let mut commands = Vec::from(
        [
            "status",
            "stage-map parts",
            "plan show parts",
            "usage",
            "scorecard",
            "memory search queue",
            "discussion record talk",
            "discussion links talk",
            "findings --all --branch refunds",
            "show 1 --branch refunds",
            "show 2 --branch refunds",
            "show 3 --branch refunds",
        ]
        .map(|command| format!("{command} --json")),
    );
    commands.push("discussion revision-show talk --revision R-0001".into());
    for run in query(&database, "SELECT id FROM runs".into()) {
        commands.push(format!("status {run} --json"));
    }
    for run in query(&database, "SELECT run FROM records WHERE kind = 'report'".into()) {
        commands.push(format!("report {run} --json"));
    }
    commands.push("events --json".into());
    let world = opened(&database);
    let line =
        |command: &String| format!("{}\n", json!({"command": command, "answer": answer(&world, command)}));
    let migrations = query(&database, "SELECT description FROM _sqlx_migrations".into()).len();
    let path = fixtures().join(format!("format-{migrations}.db"));
    assert!(!path.exists(), "a released fixture is never replaced");
    world.write(path.with_extension("jsonl"), commands.iter().map(line).collect::<String>());
    std::fs::copy(database, path).unwrap();
}
