//! Workers get the environment's secrets, and nothing that okstra writes holds one.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use okstrad::workers::job::Started;
use serde_json::json;

use super::probes::*;
use crate::support::{World, agreeable, finding, list};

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
