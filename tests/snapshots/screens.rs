//! What people read: the report, the status and `okstra watch`.

use super::{assert_snapshot, redact};
use crate::support::World;
use crate::support::terminal::{self, Terminal};

const RUN: &str = "run --type error-analysis --task-key bugs/fee 'Why is the fee charged twice?'";

/// The width of a duration varies, and with it the padding of its row.
fn redacted(world: &World, screen: &str) -> String {
    let line = |line: &str| match line.contains("[time]") {
        true => line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n",
        false => format!("{line}\n"),
    };
    redact::text(world, screen).lines().map(line).collect()
}

#[test]
fn the_report_and_the_status() {
    let world = World::with_demo_workers("");
    let printed =
        |words: &str| format!("$ okstra {words}\n{}\n", redacted(&world, &world.okstra(words).ok().stdout));
    assert_snapshot("screen-run", &printed(RUN));
    assert_snapshot("screen-report", &printed("report"));
    assert_snapshot("screen-status", &(printed("status") + &printed("status fee")));
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn watch() {
    let mut world = World::with_demo_workers("");
    terminal::prepare(&mut world);
    world.json(RUN);
    let terminal = Terminal::start(&world, 100, 24);
    terminal.press("%0", "'okstra watch' Enter");
    // A frame can be captured half drawn, so each wait is for the last thing that its frame changes.
    let lists = terminal.until("%0", |screen| screen.contains("✓✓✓") && screen.ends_with("q quit"));
    terminal.press("%0", "Tab Tab Enter");
    let finding = terminal.until("%0", |screen| screen.contains("raised by") && screen.ends_with("q back"));
    assert_snapshot("screen-watch", &redacted(&world, &format!("{lists}\n\n{finding}")));
}
