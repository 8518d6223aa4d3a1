//! The crash sweep over stages, their merge, the verification and the handoff.

use super::*;
use crate::reliability::sweep::{Extent, sweep};

/// A fork and a join, with an executor that crashes once, and one correction round.
#[test]
#[ignore = "slow: scripts/full-check runs it"]
fn a_build_survives_a_crash_at_every_point() {
    let build = || {
        let site = Site::new(
            r#"executing && [ $n = 3 ] && mkdir "$WORLD/crashed" 2>/dev/null && echo half >half.txt && exit 1
executing && implement && during initial && [ $n = 1 ] && echo wrong >part1.txt"#,
        );
        site.sh(r#"git config remote.origin.receivepack 'echo push >>"$WORLD/launches"; git receive-pack'"#);
        // Not counted as a launch, since asking for the open pull requests again is harmless.
        site.write("../bin/gh", format!("#!/bin/sh\n{GH}"));
        site.write("../plan.json", fork_and_join().to_string());
        site.0
    };
    let drive = |world: &World| {
        world.json("plan import parts ../plan.json");
        world.json("approve parts");
        assert_eq!(
            world.okstra("build --quick --task-key parts --json").exits(3).json()["waitingFor"],
            "handoff"
        );
        world.json("handoff release parts --action pr --base main");
    };
    let observe = |world: &World| {
        let shipped = world.sh(&format!(
            "cd ../remote.git; git log --format=%s {TASK_BRANCH}; git ls-tree -r {TASK_BRANCH}"
        ));
        let mut shipped: Vec<_> = shipped.lines().map(String::from).collect();
        shipped.sort();
        let rescued = world.in_okstras_repository("for saved in $(git for-each-ref --format='%(refname)' refs/okstra/rescued); do git show $saved:half.txt; done");
        assert_eq!(rescued, "half");
        assert_eq!(world.read("../gh-calls").matches("pr create").count(), 1);
        (shipped, world.json("status parts")["nextRecommendedPhase"].take())
    };
    let reached = sweep(Extent::EveryArrival, build, drive, observe);
    for point in
        ["stage-branch-made", "commit:stage-committed", "task-branch-moved", "commit:handoff-command-ran"]
    {
        assert!(reached.contains_key(point), "{point} was not swept");
    }
}
