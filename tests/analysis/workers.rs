//! The roster, and the protocol that a worker can rely on.

use serde_json::json;

use super::{ALONE, assert_holds, column, with_one_worker};
use crate::support::{RECORD, World, agreeable, classes, text};

#[test]
fn one_provider_checks_itself_in_two_invocations_and_the_report_says_so() {
    let world = with_one_worker("");
    world.okstra("run --quick why").ok().says("One vendor checked itself");
    assert_eq!(world.launches(), ["a initial", "a-2 initial"]);
    assert_eq!(world.report()["header"]["confidence"], "single-vendor");
    world.okstra("run --workers a,nobody why").exits(1).says("there is no provider `nobody`");
}

#[test]
fn the_default_roster_is_three_providers_of_different_vendors() {
    let world = World::new();
    for (name, vendor) in [("a", "one"), ("b", "One"), ("c", "two"), ("d", "three"), ("e", "four")] {
        world.worker(name, "", &agreeable(&[]));
        world.write(
            "../home/config.toml",
            world.read("../home/config.toml") + &format!("vendor = {vendor:?}\n"),
        );
    }
    world.okstra("run --quick why").ok();
    let report = world.report();
    assert_eq!(column(&report["workers"], "id"), ["a", "c", "d"]);
    assert_eq!(report["header"]["confidence"], "normal");
}

#[test]
fn a_worker_gets_the_callers_environment_less_its_terminal_host_and_git_location() {
    let mut world = with_one_worker(r#"env >"$WORLD/env""#);
    world.okstra("daemon start").ok();
    let given =
        [("MINE", "set-after-the-daemon"), ("TMUX", "x"), ("CLAUDECODE", "1"), ("GIT_DIR", "/nowhere")];
    world.env.extend(given.map(|(name, value)| (name.into(), value.into())));
    let status = world.json(&format!("{ALONE} why"));
    let env = world.read("../env");
    let attempt = format!("OKSTRA_ATTEMPT={}", text(&status["attempts"][0]["id"]));
    for line in ["MINE=set-after-the-daemon", "OKSTRA_WORKER=a", &attempt] {
        assert!(env.lines().any(|each| each == line), "{line} in {env}");
    }
    assert!(!["TMUX=", "CLAUDECODE=", "GIT_DIR="].iter().any(|name| env.contains(name)), "{env}");
    assert_eq!(world.sh("grep -rl set-after-the-daemon .okstra ../home || true"), "");
}

#[test]
fn the_result_file_wins_over_stdout_and_the_history_is_handed_over() {
    let world = with_one_worker(&format!(
        r#"{RECORD}cp "$(sed -n 's/^Recent commits.*: //p' "$seen.md")" "$WORLD/history"
        echo '{{"findings": [{{"summary": "From the file"}}]}}' >"$OKSTRA_RESULT""#
    ));
    let status = world.json(&format!("{ALONE} why"));
    assert_eq!(classes(&world.report()), ["From the file: unverified"]);
    assert_holds(world.read(world.run_file(&status, "worker-results", "a-worker")), "From the file");
    assert_holds(world.read("../history"), "Retry payments");
}

#[test]
fn a_worker_may_read_and_may_not_start_resume_or_cancel() {
    let world = with_one_worker(
        r#"for words in status "run again" cancel resume gc demo "daemon stop"; do
            okstra $words --json 2>/dev/null | grep -c worker-may-only-read
        done >"$WORLD/refused""#,
    );
    let status = world.json(&format!("{ALONE} why"));
    assert_eq!(world.read("../refused").lines().collect::<String>(), "0111111");
    assert_eq!(json!(column(&world.json("status")["tasks"], "run")), json!([status["run"]]));
}
