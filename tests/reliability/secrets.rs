//! Workers get the environment's secrets, and nothing that okstra writes holds one.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use nix::sys::signal::Signal;
use okstrad::workers::job::Started;
use serde_json::json;

use super::probes::*;
use crate::building::{IMPLEMENT, IMPLEMENTATION, Site, VERIFICATION, planning, stage};
use crate::support::{RECORD, World, agreeable, finding, finding_about, list};

/// In every secret, and in lower case so that a slug made of one is found too.
const MARK: &str = "q7zx41m9";
const KEY: &str = "sk-q7zx41m9-key";

fn with_secrets(quirk: &str) -> World {
    let mut world = World::with_three_workers(quirk);
    let variables = [
        ("VENDOR_API_KEY", KEY),
        ("DATABASE_URL", "postgres://app:pw-q7zx41m9@db/shop"),
        ("SIGNING_SECRET", "-----BEGIN\nAq7zx41m9/BCDEFGHIJKLMNOP\"\n-----END"),
        ("UNUSUAL_NAME", "never-printed-q7zx41m9"),
    ];
    world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    world
}

fn files_with_a_secret(world: &World) -> Vec<PathBuf> {
    let mut written = [files_below(&world.home), files_below(&world.repo.join(".okstra"))].concat();
    written.retain(|path| {
        memchr::memmem::find(&std::fs::read(path).unwrap_or_default(), MARK.as_bytes()).is_some()
    });
    written
}

#[test]
fn no_secret_is_written_however_it_is_handed_back() {
    let quirk = format!(
        r#"echo "$VENDOR_API_KEY $UNUSUAL_NAME" >>"$WORLD/received"
env | grep -v UNUSUAL_NAME >&2
printf %s "$SIGNING_SECRET" | grep BCDEF >&2
{}{}"#,
        first_analysis_of("a", r#"echo "refused $DATABASE_URL" >&2; exit 1"#),
        first_analysis_of(
            "b",
            r#"echo "{ $VENDOR_API_KEY" >"$OKSTRA_RESULT"; : >"left-$VENDOR_API_KEY"; gate held"#
        ),
    );
    let world = with_secrets(&quirk);
    let quoted = finding(&format!("{KEY} and {} are in the log", world.env["SIGNING_SECRET"]));
    world.worker("quoter", "", &agreeable(&[quoted]));
    let refusal = json!({"type": "result", "is_error": true, "result": format!("invalid api key {KEY}")});
    world.program("claude", &format!("printf '%s\\n' '{refusal}'; exit 1"));
    let held = world.gate("held");
    let run = world.detach(&format!(
        "--workers a,b,quoter,claude --ticket {KEY} --check 'echo {KEY}; [ {KEY} = $VENDOR_API_KEY ]' 'is {KEY} right?'"
    ));
    held.reached_by(1);
    let kept = world.home.join(format!("active/{run}/environment.json"));
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(files_with_a_secret(&world).contains(&kept), "this search finds a secret where there is one");
    world.kill_daemon();
    held.open();

    let printed = ["wait", "report --json", "logs", "daemon logs"].map(|words| world.okstra(words).ok());
    assert_eq!(files_with_a_secret(&world), [] as [PathBuf; 0]);
    printed
        .iter()
        .for_each(|ran| assert!(!(ran.stdout.contains(MARK) || ran.stderr.contains(MARK)), "{ran}"));
    assert!(printed[1].stdout.contains("[redacted:VENDOR_API_KEY]"));
    assert!(world.read("../received").lines().all(|line| line == format!("{KEY} never-printed-{MARK}")));
    assert!(list(&status(&world, &run)["attempts"]).len() > 6);
    let checks = sql(&world.home.join("okstra.db"), "SELECT data FROM events WHERE kind = 'check-ran'");
    assert!(checks[0].contains("\"passed\":true"), "the user's own command gets the real value");
}

#[test]
fn the_result_file_of_a_monitor_that_died_is_not_kept() {
    for rebooted in [false, true] {
        let world =
            with_secrets(&first_analysis_of("a", r#"echo "$VENDOR_API_KEY" >"$OKSTRA_RESULT"; gate held"#));
        let held = world.gate("held");
        let run = world.detach(QUICK);
        let worker = identity(held.reached_by(1)[0]);
        let job = job_of(&world, &run, "a");
        world.kill_daemon();
        world.kill(started(&job).monitor.pid);
        if rebooted {
            worker.signal(Signal::SIGKILL);
            let earlier_boot = Started { boot_id: "an earlier boot".into(), ..started(&job) };
            world.write(job.started(), serde_json::to_vec(&earlier_boot).unwrap());
        }
        assert_eq!(analysis_states(&world.json("wait"), "a"), ["lost", "ok"]);
        assert_eq!(files_with_a_secret(&world), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_secret_in_gits_complaint_is_not_stored_with_the_failure() {
    let world = with_secrets("");
    world.write(".gitattributes", "README.md filter=vault\n");
    world.sh(
        r#"echo changed >>README.md
git config filter.vault.clean 'echo "denied: $VENDOR_API_KEY" >&2; exit 1'; git config filter.vault.required true"#,
    );
    world.okstra(&format!("run {QUICK}")).exits(1).says("denied: [redacted:VENDOR_API_KEY]");
    assert_eq!(files_with_a_secret(&world), [] as [PathBuf; 0]);
}

#[test]
fn the_secrets_of_synced_files_are_hidden_from_checks_set_up_and_workers() {
    let world = World::with_three_workers(&format!(
        r#"{RECORD}
cat "$WORLD"/*/.env >&2"#
    ));
    world.write(".git/info/exclude", ".env\nlocal/\n");
    world.write(".env", format!("export PAY_KEY='{KEY}' # live\r\nSTORE=redis://:p%40{MARK}@cache\r\n"));
    world.write("local/db.yml", format!("db: {{password: yaml-{MARK}}}\n"));
    let worktree = json!({"sync": [".env", "local"], "setup": "cat local/db.yml"});
    world.write(".okstra/project.json", json!({"worktree": worktree}).to_string());
    world
        .okstra(&format!("run {QUICK} --approve-setup --check 'cat .env local/db.yml; grep -q {KEY} .env'"))
        .ok();

    assert_eq!(files_with_a_secret(&world), [] as [PathBuf; 0]);
    let prompt = world.seen("a", "initial").prompt;
    assert!(prompt.contains("grep -q [redacted:PAY_KEY]") && !prompt.contains(MARK), "{prompt}");
    let logs: String = files_below(&world.home.join("logs"))
        .iter()
        .filter(|file| file.ends_with("stdout.log"))
        .map(|file| world.read(file))
        .collect();
    assert_eq!(
        logs.matches("{password: [redacted:password]}").count(),
        2,
        "the set-up's and the check's: {logs}"
    );
    world.okstra("logs").ok().says("redis://:[redacted:STORE]@cache");
    let checks = sql(&world.home.join("okstra.db"), "SELECT data FROM events WHERE kind = 'check-ran'");
    assert!(checks[0].contains("\"passed\":true"), "the user's own command gets the real value");
}

#[test]
fn what_the_repository_holds_is_not_rewritten_but_a_key_that_the_change_adds_is_hidden() {
    let code = "sort=created_at model=bert-base-uncased fixture=test-4eC39HqLyj";
    let test = format!(
        "[ -e pay.sh ] || exit 0; grep -q '{code}' pay.sh && echo \"wrong created_at [redacted:VENDOR_API_KEY]\" | tr a-z A-Z; exit 1"
    );
    let mut found = finding("It sorts by the wrong column");
    found["evidence"] = json!([{"path": "pay.sh", "line": 1, "quote": code}]);
    found["repro"] = json!({"files": [], "command": test, "expectOutput": "WRONG CREATED_AT [REDACTED"});
    let mut world = with_secrets(RECORD);
    world.worker("d", "", &agreeable(&[found]));
    let harmless = [
        ("SORT_KEY", "created_at"),
        ("TOKENIZER_NAME", "bert-base-uncased"),
        ("PAY_SECRET", "test-4eC39HqLyj"),
    ];
    world.env.extend(harmless.map(|(name, value)| (name.into(), value.into())));
    world.sh("echo test-4eC39HqLyj >fixture; git add fixture; git commit -qm fixture; git switch -qc work");
    world.write("pay.sh", format!("{code}\n"));
    world.write("oops.sh", format!("key={KEY}\n"));
    world.sh("git add oops.sh; git commit -qm oops");
    world.okstra("review --quick --reproduce --workers a,d").ok();

    let prompt = world.seen("a", "initial").prompt;
    assert!(prompt.contains(code) && prompt.contains("key=[redacted:VENDOR_API_KEY]"), "{prompt}");
    let report = world.report();
    let reproduction = &finding_about(&report, "wrong column")["reproduction"];
    assert_eq!(reproduction["status"], "reproduced", "{reproduction}");
    assert!(world.okstra("report --format markdown").ok().stdout.contains(&test));
}

#[test]
fn a_synced_key_that_an_executor_a_hook_or_a_gate_prints_is_hidden() {
    let print_key = r#"[ "$OKSTRA_AUDIENCE" = implementation-executor ] && cat .env >&2"#;
    let site = Site::staffed(
        &format!("{RECORD}\n{print_key}\n{IMPLEMENT}"),
        &[planning(&json!({})), planning(&json!({}))],
    );
    site.write(".git/info/exclude", ".env\n");
    site.write(".env", format!("PAY_KEY=\"{KEY}\"\n"));
    site.write(".okstra/project.json", json!({"worktree": {"sync": [".env"]}}).to_string());
    let hook = site.write(".git/hooks/pre-commit", "#!/bin/sh\ncat .env\n");
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let mut failing = stage(1, &[]);
    failing["steps"][1]["command"] = json!(r#". ./.env; echo "refused $PAY_KEY"; false"#);
    let site = site.approving(&[failing]);
    site.okstra(IMPLEMENTATION).exits(4);

    site.okstra("report --format markdown").ok().says("refused [redacted:PAY_KEY]");
    assert_eq!(files_with_a_secret(&site), [] as [PathBuf; 0]);
}

#[test]
fn a_test_with_the_words_of_a_harmless_setting_runs_as_it_was_written() {
    let file = json!({"path": "user_sessions.sh", "content": "[ -e user_sessions ] && exit; user_sessions=2; echo \"user_sessions is $user_sessions\"; exit 1"});
    let mut found = finding("It counts twice");
    found["repro"] =
        json!({"files": [file], "command": "sh user_sessions.sh", "expectOutput": "user_sessions is 2"});
    found["edits"] = json!([{"path": "user_sessions", "old": "", "new": "1"}]);
    let mut world = with_secrets("");
    world.worker("d", "", &agreeable(&[found]));
    world.env.insert("CACHE_KEY".into(), "user_sessions".into());
    world.okstra("run --quick --reproduce --workers a,d why").ok();

    let report = world.report();
    let reproduction = &finding_about(&report, "counts twice")["reproduction"];
    assert_eq!((&reproduction["status"], &reproduction["files"][0]), (&json!("reproduced"), &file));
}

#[test]
fn a_stage_keeps_the_words_of_a_harmless_setting_and_gets_no_password_of_the_replica() {
    let write = r#"executing && implement && echo user_sessions >user_sessions.txt"#;
    let site = Site::staffed(&format!("{RECORD}\n{write}"), &[planning(&json!({})), planning(&json!({}))]);
    site.write(".git/info/exclude", ".env\n");
    site.write(".env", "CACHE_KEY=user_sessions\n");
    let project =
        json!({"worktree": {"sync": [".env"]}, "qaEnv": {"db": format!("postgres://app:{MARK}@replica")}});
    let settings = site.write(".okstra/project.json", project.to_string());
    let mut sessions = stage(1, &[]);
    sessions["steps"][0]["command"] = json!("sh tests/part1.sh || { echo no user_sessions; false; }");
    sessions["steps"][0]["expectOutput"] = json!("no user_sessions");
    sessions["steps"][1]["plannedPaths"] = json!(["part1.txt", "user_sessions.txt"]);
    let site = site.approving(&[sessions]);
    site.okstra(IMPLEMENTATION).ok();

    for worker in ["a", "b"] {
        let prompt = site.seen(worker, "initial").prompt;
        assert!(prompt.contains("user_sessions") && !prompt.contains("[redacted:CACHE_KEY]"), "{prompt}");
    }
    assert_eq!(files_with_a_secret(&site), [settings]);
}

#[test]
fn a_connection_string_that_is_pasted_into_the_request_loses_its_password() {
    let world = World::with_three_workers(RECORD);
    world.okstra(&format!("run --quick 'It says: no route to \"amqp://app:{MARK}@mq\".'")).ok();
    assert!(world.seen("a", "initial").prompt.contains("amqp://app:[redacted:PASTED_URL]@mq"));
    assert_eq!(files_with_a_secret(&world), [] as [PathBuf; 0]);
}

/// A command that prints a connection string, and passes only if that has its password.
fn connecting(who: &str) -> String {
    format!("url=postgres://app:{who}-{MARK}@db; echo $url; case $url in *redacted*) false ;; esac")
}

#[test]
fn a_password_that_is_typed_only_in_a_check_or_a_set_up_is_hidden_and_outlasts_a_failure() {
    let world = World::with_three_workers(RECORD);
    let worktree = json!({"sync": ["ready"], "setup": [connecting("setup"), "[ -e ready ]"]});
    let file = world.write(".okstra/project.json", json!({"worktree": worktree}).to_string());
    world.write(".git/info/exclude", ".okstra\nready\n");
    world.okstra(&format!("run {QUICK} --approve-setup --check '{}'", connecting("check"))).exits(1);
    world.kill_daemon();
    world.write("ready", "");
    world.okstra("resume").ok();

    assert!(world.seen("a", "initial").prompt.contains("postgres://app:[redacted:CHECK]@db"));
    let checks = sql(&world.home.join("okstra.db"), "SELECT data FROM events WHERE kind = 'check-ran'");
    assert!(checks[0].contains("\"passed\":true"), "the user's own command gets the real value");
    assert_eq!(files_with_a_secret(&world), [file]);
}

#[test]
fn a_password_that_is_typed_only_in_a_plan_is_kept_in_one_private_file_until_its_task_is_done() {
    let mut connects = stage(1, &[]);
    connects["conformance"] = json!([{"command": connecting("plan")}]);
    let site = Site::approved(IMPLEMENT, &[connects]);
    site.json("gc --older-than 0");
    site.kill_daemon();
    site.okstra(IMPLEMENTATION).ok();

    let kept = files_with_a_secret(&site);
    assert!(kept.len() == 1 && kept[0].starts_with(site.home.join("passwords")), "{kept:?}");
    assert_eq!(kept[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);

    site.okstra(VERIFICATION).ok();
    site.okstra("handoff release parts --action skip").ok();
    std::fs::File::open(&kept[0]).unwrap().set_modified(UNIX_EPOCH).unwrap();
    site.okstra("plan import parts ../plan.json").ok();
    assert_ne!(kept[0].metadata().unwrap().modified().unwrap(), UNIX_EPOCH, "an import restarts its ageing");
    site.json("gc --older-than 1d");
    assert!(kept[0].exists());
    site.json("gc --older-than 0");
    assert!(!kept[0].exists());
    site.okstra(VERIFICATION).exits(1).says("no longer kept");
}
