//! Writes this version's fixture: one project with a record of every kind.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::building::{IMPLEMENTATION, Site, VERIFICATION, fork_and_join, planning};
use crate::support::finding;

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
        "prepare --task-key abandoned why",
        "cancel abandoned",
    ] {
        site.okstra(command).ok();
    }
    site.okstra(&format!(
        "recheck {}",
        query(&database_copy(site), "SELECT id FROM runs WHERE type = 'code-review'".into())[0]
    ))
    .exits(4);
    std::fs::remove_file(site.dir.join("copy.db")).unwrap();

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

#[test]
#[ignore = "writes the fixture of a new format: run it by hand, once"]
fn write_this_versions_fixture() {
    let site = site();
    fill(&site);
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
    let path = fixtures().join(format!("okstra-{}.db", okstra::VERSION));
    assert!(!path.exists(), "a released fixture is never replaced");
    world.write(path.with_extension("jsonl"), commands.iter().map(line).collect::<String>());
    std::fs::copy(database, path).unwrap();
}
