//! The crash sweep's scenarios.

use serde_json::{Value, json};

use super::sweep::{Extent, sweep};
use crate::support::{World, attempts_of, classes, list, text};

/// The demo, with a set-up, a repeated check, a crash that is retried, and a write to the shared worktree.
fn sweep_an_analysis(extent: Extent) {
    let build = || {
        let world = World::with_demo_workers(
            r#"first_try initial && [ "$OKSTRA_WORKER" = a ] && exit 1
during initial && [ "$OKSTRA_WORKER" = b ] && echo scribble >scribble.txt"#,
        );
        let setup = json!({"worktree": {"setup": ["echo set-up >>\"$WORLD/launches\"; echo built >built"]}, "sandbox": world.launches_shared_with_sandbox()});
        world.write(".okstra/project.json", setup.to_string());
        world
    };
    let drive = |world: &World| {
        let check = r#"--check 'cat built >>"$WORLD/launches"; exit 1' --repeat 2 --approve-setup"#;
        world.json(&format!("run --type error-analysis --workers a,b,c {check} 'why twice?'"));
    };
    let observe = |world: &World| {
        let tasks = world.json("status")["tasks"].take();
        let status = world.json(&format!("status {}", text(&tasks[0]["run"])));
        let errors = world.read(world.run_file(&status, "logs", "errors"));
        let errors: Vec<_> =
            errors.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()["kind"].take()).collect();
        assert!(
            errors.contains(&json!("crash")) && errors.contains(&json!("worktree-written")),
            "{errors:?}"
        );
        let mut attempts = ["a", "b", "c"].map(|worker| attempts_of(&status, worker));
        attempts.iter_mut().for_each(|own| own.sort());
        let exported: Value = serde_json::from_str(&world.read(text(&status["report"]["json"]))).unwrap();
        assert_eq!(exported, world.report());
        let manifest: Value = serde_json::from_str(&world.read(text(&status["runManifest"]))).unwrap();
        assert_eq!(manifest["state"], "done");
        let refs = world.in_okstras_repository("git for-each-ref refs/okstra").lines().count();
        (list(&tasks).len(), classes(&exported), attempts, errors, refs)
    };
    let reached = sweep(extent, build, drive, observe);
    for point in ["commit:check-ran", "commit:noted", "after-spawn", "worktree-added", "report-written"] {
        assert!(reached.contains_key(point), "{point} was not swept");
    }
}

#[test]
fn an_analysis_survives_a_crash_at_each_kind_of_point() {
    sweep_an_analysis(Extent::EachName);
}

#[test]
#[ignore = "slow: scripts/full-check runs it"]
fn an_analysis_survives_a_crash_at_every_point() {
    sweep_an_analysis(Extent::EveryArrival);
}
