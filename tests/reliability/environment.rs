//! What workers and the daemon inherit from a caller, and what they must not.

use std::process::Stdio;

use super::own_daemon::serve;
use super::probes::*;
use crate::support::{Running, World, okstra_program, text};

#[test]
fn a_stdin_that_never_closes_holds_nothing_up() {
    let world = World::with_three_workers("cat >/dev/null");
    let mut command = world.command(okstra_program());
    let mut client = Running::start(command.arg("run").args(QUICK.split(' ')).stdin(Stdio::piped()));
    let _left_open = client.child.stdin.take();
    client.finish().ok();
}

#[test]
fn the_host_agents_variables_stay_behind_and_the_users_settings_arrive() {
    let mut world = World::with_three_workers(r#"env >>"$WORLD/seen""#);
    let left_behind =
        ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "TMUX", "CMUX_SOCKET_PATH", "GIT_DIR", "LISTEN_FDNAMES"];
    let nowhere = world.dir.join("nowhere").display().to_string();
    world.env.extend(left_behind.map(|name| (name.into(), nowhere.clone())));
    world.env.insert("CLAUDE_CODE_USE_BEDROCK".into(), "1".into());
    world.json(&format!("run --panes off {QUICK}"));
    let seen = world.read("../seen");
    assert_eq!(seen.matches("CLAUDE_CODE_USE_BEDROCK=1").count(), world.launches().len());
    assert!(!seen.contains(&nowhere), "{seen}");
}

#[test]
fn workers_are_found_on_the_clients_path_and_not_the_daemons() {
    let world = World::with_three_workers("");
    world.program("wrapper", "exec wrapped");
    world.program("wrapped", r#"echo '{"findings": [], "votes": []}'"#);
    world.configure(
        "[providers.wrapped]\ncommand = [\"wrapper\"]\n[providers.absent]\ncommand = [\"absent\"]",
    );
    let _daemon = serve(&world, &[("PATH", world.dir.join("tmp").to_str().unwrap())]);
    let status = world.json("run --quick --workers a,wrapped,absent why");
    assert_eq!(
        (analysis_states(&status, "a"), analysis_states(&status, "wrapped")),
        (vec!["ok"], vec!["ok"])
    );
    let error = text(&analyses(&status, "absent")[0]["error"]);
    assert!(error.contains(&format!("not found in {}", world.env["PATH"])), "{error}");
}

#[test]
fn a_retired_gemini_is_not_retried_and_the_message_names_its_successor() {
    let world = World::with_three_workers("");
    let tier =
        "IneligibleTierError: This client is no longer supported for Gemini Code Assist for individuals.";
    world.program("gemini", &format!("[ \"$1\" = --version ] && exit 0; echo '{tier}' >&2; exit 1"));
    world.program("codex", "exit 0");
    let status = world.json("run --quick --workers a,b,gemini,codex why");
    assert_eq!(analysis_states(&status, "gemini"), ["error"]);
    assert!(text(&analyses(&status, "gemini")[0]["error"]).contains("agy"), "{status:#}");
    assert_eq!(analysis_states(&status, "codex"), ["error", "error"], "silence with exit 0 is a failure");
}

#[test]
fn the_daemon_keeps_none_of_its_starters_descriptors() {
    let world = World::new();
    // `cat` ends only when every copy of the pipe is closed.
    world.sh("okstra status 2>&1 3>&1 9>&1 | cat");
    let daemon = world.daemon_pid().expect("a daemon that outlives its starter");
    assert_eq!(nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(daemon))).unwrap().as_raw(), daemon);
    if cfg!(target_os = "linux") {
        assert_eq!(std::fs::read_link(format!("/proc/{daemon}/cwd")).unwrap().as_os_str(), "/");
    }
}

#[test]
fn a_caller_that_ignores_signals_does_not_pass_that_on() {
    let world = World::with_three_workers(&first_analysis_of("a", "kill -TERM $$"));
    world.sh("trap '' INT TERM HUP CHLD; exec okstra daemon start");
    assert_eq!(analysis_states(&world.json(&format!("run {QUICK}")), "a"), ["error", "ok"]);
    world.okstra("daemon stop").ok();
}

#[test]
fn a_commit_in_the_users_checkout_is_reported_and_not_reverted() {
    let commit = r#"(cd "$WORLD/shop" && echo stray >stray && git add stray && git commit -qm stray)"#;
    let tamper = "echo >>shop/pay.py; git commit -qam tampered";
    let world =
        World::with_three_workers(&(first_analysis_of("a", commit) + &first_analysis_of("b", tamper)));
    world.okstra(&format!("run {QUICK}")).ok();
    world
        .okstra("report --format markdown")
        .ok()
        .says("HEAD moved during the run")
        .says("wrote to the shared worktree");
    assert_eq!(world.sh("git log --format=%s main; git status --porcelain"), "stray\nRetry payments");
    world.assert_tidy();
}
