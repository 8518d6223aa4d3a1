//! What a new user meets first.

use std::collections::BTreeSet;

use crate::support::{World, list, text};

#[test]
fn the_demo_shows_every_class_and_says_that_it_is_scripted() {
    let world = World::new();
    let status = world.okstra("demo --json").ok().says("the workers are scripted").json();
    let report = world.json(&format!("report {}", text(&status["run"])));
    let classes: BTreeSet<_> =
        list(&report["findings"]).iter().map(|finding| text(&finding["classification"])).collect();
    assert_eq!(
        classes,
        ["contested", "full-consensus", "partial-consensus", "unverified", "worker-unique"].into()
    );
    assert_eq!(report["header"]["scripted"], true);
    assert_eq!(report["crossVerification"]["criticGaps"]["merged"], 1);
    for format in ["markdown", "html"] {
        assert!(world.read(text(&status["report"][format])).contains("The workers were scripted"));
    }
    world.assert_tidy();
}

#[test]
fn help_the_version_and_wrong_usage_start_no_daemon() {
    let world = World::new();
    world.okstra("--help").ok().says("okstra demo");
    world.okstra("run --help").ok().says("--max-rounds");
    world.okstra("--version").ok().says(okstra::VERSION);
    world.okstra("statsu").exits(2).says("'status'");
    assert_eq!(world.okstra("run --type nonsense x --json").exits(2).json()["error"]["kind"], "usage");
    world.okstra("daemon stop").ok().says("was not running");
    assert_eq!(world.json("daemon status")["running"], false);
    assert!(!world.home.exists());
}

#[test]
fn stopping_the_daemon_says_whether_one_was_running() {
    let world = World::new();
    world.okstra("daemon start").ok();
    world.okstra("daemon stop").ok().says("Stopped okstrad");
    let again = world.json("daemon stop");
    assert_eq!([&again["wasRunning"], &again["running"]], [false, false]);
}

#[test]
fn with_no_provider_a_run_fails_and_says_how_to_get_one() {
    let world = World::new();
    world.okstra("run why").exits(1).says("npm install -g @openai/codex");
    world.okstra("doctor").exits(1).says("no agent CLI was found");
    world.okstra("status").ok().says("no runs yet");
    world.assert_tidy();
}

#[test]
fn doctor_checks_each_provider_without_a_prompt() {
    let world = World::new();
    world.program("claude", r#"case "$*" in --version) echo 2.1.0 ;; "auth status") exit 1 ;; *) echo "$*" >"$WORLD/spent" ;; esac"#);
    world.program(
        "codex",
        r#"case "$1" in sandbox) echo "bwrap: no namespaces"; exit 1 ;; *) echo fine ;; esac"#,
    );
    world.program("agy", "echo 1.5.4");
    let diagnosis = world.okstra("doctor --json").exits(1).json();
    let found = |subject: &str, name: &str| {
        let check = list(&diagnosis["checks"])
            .iter()
            .find(|check| check["subject"] == subject && check["name"] == name)
            .unwrap();
        format!("{} {}", text(&check["status"]), text(&check["detail"]))
    };
    assert_eq!(found("claude", "version"), "ok 2.1.0");
    assert!(found("claude", "login").starts_with("failed not logged in. Run `claude auth login`"));
    assert!(found("codex", "sandbox").starts_with("failed its sandbox cannot start"));
    assert!(found("antigravity", "sandbox").starts_with("warning read-only is not enforced"));
    assert!(found("gemini", "program").starts_with("absent"));
    assert_eq!(found("okstra", "roster"), "ok claude, codex, antigravity");
    assert!(!world.dir.join("spent").exists());
}

#[test]
fn the_catalog_offers_some_models_knows_more_and_can_be_extended() {
    let world = World::new();
    let ids = |words| {
        list(&world.json(words)["models"])
            .iter()
            .map(|model| text(&model["id"]).to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ids("models"),
        ["opus", "sonnet", "haiku", "gemini-3.1-pro", "gemini-4-argon", "gemini-3.8-flash"]
    );
    assert!(ids("models --all").contains(&"gpt-5.6-sol".into()));
    world.configure("[[models]]\nid = \"haiku\"\nproviders = [\"claude\"]\noffered = false\n[[models]]\nid = \"own\"\nproviders = [\"codex\"]");
    assert_eq!(
        ids("models"),
        ["opus", "sonnet", "gemini-3.1-pro", "gemini-4-argon", "gemini-3.8-flash", "own"]
    );
}
