//! A usage limit is waited out, and is not the task's failure.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::probes::*;
use crate::support::{World, agreeable, finding, list, text, wait_for};

const LIMITED_FOR_HOURS: &str = r#"if [ "$OKSTRA_WORKER" = a ] && [ ! -e "$WORLD/lifted" ]; then
echo "Usage limit reached. Try again in 3 hours" >&2; exit 1
fi"#;

fn awaited_reset(world: &World, run: &str) -> Timestamp {
    let shown = |attempt: &&Value| attempt["waitingUntil"].as_str()?.parse().ok();
    wait_for("the wait to be shown", || analyses(&status(world, run), "a").last().and_then(shown))
}

#[test]
fn the_wait_survives_a_restart_ends_at_the_reset_and_spends_no_retry() {
    // With exit 1, then with exit 0. The crash after them is what the retry is for.
    let quirk = r#"if [ "$OKSTRA_WORKER" = a ] && during initial; then
case $try in
1) echo "Usage limit reached. Try again in 3 seconds" >&2; exit 1 ;;
2) echo "You've hit your usage limit. Try again in 1 second"; exit 0 ;;
3) exit 1 ;;
esac
fi"#;
    let world = World::with_three_workers(quirk);
    let run = world.detach(QUICK);
    wait_for("the limit", || {
        (analysis_states(&status(&world, &run), "a").first() == Some(&"error")).then_some(())
    });
    world.kill_daemon();
    let status = world.json("wait");
    let attempts = analyses(&status, "a");
    let kinds: Vec<_> = attempts.iter().map(|attempt| attempt["errorKind"].as_str()).collect();
    assert_eq!(kinds, [Some("usage-limit"), Some("usage-limit"), Some("crash"), None]);
    let time = |attempt: usize, field: &str| text(&attempts[attempt][field]).parse::<Timestamp>().unwrap();
    assert!(time(0, "endedAt").duration_until(time(1, "startedAt")) >= SignedDuration::from_secs(3));
    assert_eq!(analysis_launches(&world), [4, 1, 1]);
}

#[test]
fn with_two_other_results_the_run_goes_on_without_the_worker() {
    let world = World::with_three_workers(LIMITED_FOR_HOURS);
    world.configure("[limits]\nquota_wait = \"1s\"");
    world.okstra(&format!("run {QUICK}")).ok().says("Going on without a");
    assert_eq!(world.launches().iter().filter(|launch| launch.starts_with("a ")).count(), 1);
    assert_eq!(list(&world.report()["findings"]).len(), 2);
    world.assert_tidy();
}

/// Only `b` has a result, which is too few to go on with.
fn waiting_for_a() -> (World, String) {
    let world = World::with_three_workers(LIMITED_FOR_HOURS);
    world.configure("[limits]\nquota_wait = \"200ms\"");
    let status = world.okstra("run --quick --workers a,b why --json").exits(3).json();
    assert_eq!(status["waitingFor"], "usage-limit");
    assert!(text(&status["nextCommand"]).ends_with("--without a"));
    (world, text(&status["run"]).into())
}

#[test]
fn a_waiting_run_keeps_its_reset_time_across_a_restart_and_resume_without_goes_on() {
    let (world, run) = waiting_for_a();
    let reset = awaited_reset(&world, &run);
    assert!(Timestamp::now().duration_until(reset) > SignedDuration::from_mins(170));
    world.kill_daemon();
    world.okstra("wait").exits(3).says("waits out a usage limit or an overload until");
    assert_eq!(awaited_reset(&world, &run), reset);

    world.okstra(&format!("resume {run} --without nobody")).exits(1).says("nobody");
    let status = world.json(&format!("resume {run} --without a"));
    assert_eq!(analysis_states(&status, "a"), ["error", "abandoned"]);
    assert_eq!(analysis_launches(&world), [1, 1, 0]);
    assert_eq!(world.report()["findings"][0]["classification"], "unverified");
    world.assert_tidy();
}

#[test]
fn a_plain_resume_tries_the_worker_again_at_once() {
    let (world, run) = waiting_for_a();
    world.write("../lifted", "");
    assert_eq!(analysis_states(&world.json(&format!("resume {run}")), "a"), ["error", "ok"]);
    assert_eq!(analysis_launches(&world), [2, 1, 0]);
}

#[test]
fn an_answer_that_quotes_a_limit_is_an_answer() {
    let world = World::with_three_workers("");
    let quoted = "Usage limit reached. Try again in 3 hours";
    world.worker("quoter", &format!("echo '{quoted}' >&2"), &agreeable(&[finding(quoted)]));
    let status = world.json("run --quick --workers quoter,b why");
    assert_eq!(analysis_states(&status, "quoter"), ["ok"]);
}

#[test]
fn a_time_of_day_is_read_in_the_workers_zone_and_not_the_daemons() {
    let mut world = World::with_three_workers(
        r#"[ "$OKSTRA_WORKER" = a ] && { printf 'Usage limit reached.\nIt resets at %s\n' "$RESET" >&2; exit 1; }"#,
    );
    world.okstra("daemon start").ok();
    let reset = Timestamp::now() + SignedDuration::from_hours(3);
    world.env.insert("TZ".into(), "KST-9".into());
    world
        .env
        .insert("RESET".into(), (reset + SignedDuration::from_hours(9)).strftime("%H:%M:%S").to_string());
    let run = world.detach(QUICK);
    assert_eq!(awaited_reset(&world, &run).as_second(), reset.as_second());
}

#[test]
fn a_refusal_in_place_of_an_answer_is_not_retried() {
    for (reply, kind) in [
        ("Credit balance is too low", "billing"),
        (r#"UserPromptSubmit operation blocked by hook: no. Original prompt: {"findings": []}"#, "hook"),
    ] {
        let world = World::with_three_workers(&first_analysis_of("a", &format!("echo '{reply}'; exit")));
        let status = world.json(&format!("run {QUICK}"));
        let kinds: Vec<_> = analyses(&status, "a").iter().map(|attempt| &attempt["errorKind"]).collect();
        assert_eq!(kinds, [kind]);
    }
}
