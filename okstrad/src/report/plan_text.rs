//! A plan as the user reads it before approving: what changes, what was disputed, and every command that will run.

use crate::config::project::{ProjectConfig, WorktreeConfig};
use crate::engine::ledger::{Ledger, StoredPlan};
use crate::engine::planning::plan::prose;
use crate::engine::planning::review::ItemStatus;
use crate::support::text::{count, one_line, strip_controls};

/// Verbatim if it is one plain line, and otherwise quoted, so that no part of a command can hide.
fn command(text: &str) -> String {
    if strip_controls(text) == text && !text.contains('\n') {
        format!("  $ {text}")
    } else {
        format!("  $ {text:?}")
    }
}

pub fn render(stored: &StoredPlan, ledger: &Ledger, project: &ProjectConfig) -> String {
    let WorktreeConfig { setup, sync } = &project.worktree;
    let plan = &stored.plan;
    let mut lines: Vec<String> = [&plan.title, &plan.summary]
        .into_iter()
        .filter(|text| !text.is_empty())
        .map(|text| one_line(text))
        .collect();
    lines.extend(
        stored
            .selection
            .iter()
            .map(|chosen| format!("Direction: {} {}", chosen.option, one_line(&chosen.title))),
    );
    lines.extend(ledger.anchor.iter().map(|anchor| format!("Built on: {anchor}")));
    for stage in &plan.stages {
        let after = stage
            .depends_on
            .iter()
            .map(u32::to_string)
            .reduce(|a, b| format!("{a}, {b}"))
            .map(|list| format!(", after {list}"))
            .unwrap_or_default();
        lines.extend([
            String::new(),
            format!("Stage {}: {} ({}{after})", stage.number, one_line(&stage.title), ledger.status(stage)),
        ]);
        if stage.cancelled {
            continue;
        }
        lines.push(format!("  Accepted when: {}", one_line(&stage.acceptance)));
        lines.extend(stage.tdd_exemption.iter().map(|why| {
            format!(
                "  No failing test first: {why} {}",
                ledger.bypasses.get(&stage.number).map_or("", String::as_str)
            )
        }));
        lines.extend(
            stage.preparations.iter().map(|entry| format!("  Needs first: {}", one_line(&prose(entry)))),
        );
        lines.extend(
            stage
                .test_changes
                .iter()
                .map(|change| one_line(&format!("{}: {}", change.test, change.reason)))
                .map(|change| format!("  May delete, skip or weaken {change}")),
        );
        for (step, number) in stage.steps.iter().zip(1..) {
            let paths = if step.planned_paths.is_empty() {
                String::new()
            } else {
                format!(" [{}]", one_line(&step.planned_paths.join(", ")))
            };
            lines.push(format!("  {number}. {}{paths}", one_line(&step.action)));
        }
    }
    let mut notes = plan.notes();
    for question in plan.questions() {
        let text = match ledger.answer_to(&question.text) {
            Some(answer) => format!("{} You answered: {answer}", question.text),
            None => question.sentence(),
        };
        notes.push((question.id, text));
    }
    lines.extend(
        (!notes.is_empty())
            .then(String::new)
            .into_iter()
            .chain(notes.iter().map(|(id, text)| format!("{id} {}", one_line(text)))),
    );

    let with = |status| stored.items.iter().filter(|item| item.status() == status).count();
    let (agreed, disputed, unverified) =
        (with(ItemStatus::Agreed), with(ItemStatus::Disputed), with(ItemStatus::Unverified));
    lines.extend([
        String::new(),
        format!(
            "Of its {}: {agreed} agreed, {disputed} disputed, {unverified} unverified.",
            count(stored.items.len(), "item")
        ),
    ]);
    lines.extend(stored.items.iter().flat_map(|item| {
        item.objections()
            .map(|vote| format!("  {} (kind {}): {}", item.id, one_line(&vote.kind), one_line(&vote.reason)))
    }));

    lines.extend([
        String::new(),
        "okstra will run these commands in its own worktrees, in the sandbox:".into(),
    ]);
    let planned = plan.commands();
    let mut seen = std::collections::BTreeSet::new();
    lines.extend(setup.iter().map(|text| command(text) + "    (worktree.setup, with the network)"));
    lines.extend(
        planned.iter().filter(|text| seen.insert(*text)).map(|text| {
            command(text) + if plan.needs_a_service(text) { "    (with the network)" } else { "" }
        }),
    );
    lines.extend(
        (!sync.is_empty())
            .then(|| format!("It will copy these there from your checkout: {}", one_line(&sync.join(", ")))),
    );
    lines.extend(project.sandbox.lines().iter().map(|grant| format!("The sandbox will allow {grant:?}")));
    let waived = ledger.size_waivers.iter();
    lines.extend(waived.map(|path| format!("You waived the size gate for {}", one_line(path))));
    lines.join("\n").trim_start().to_owned() + "\n"
}
