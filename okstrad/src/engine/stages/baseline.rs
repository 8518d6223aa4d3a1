//! Compares what a stage's commands do on its commit with what they do on its base.

use super::file_size::is_source;
use super::gate_id::GateKind;
use super::gates::{Gate, GateStatus};
use super::red::ObservedRun;
use super::self_mock::is_test;
use super::test_changes::{TestChanges, WrittenTest};
use super::test_results::Outcome;
use super::test_source::is_collected;
use crate::engine::planning::plan::{Stage, TddExemption, covers};
use crate::engine::planning::programs;

const MAX_TESTS_NAMED: usize = 8;

pub struct BaseComparison {
    pub head: ObservedRun,
    pub base: ObservedRun,
}

impl BaseComparison {
    /// A failed gate if the command fails for a reason that was there before the stage, and is not the stage's to fix.
    pub fn inherited_failure(&self, stage: &Stage, changes: &TestChanges, has_setup: bool) -> Option<Gate> {
        if self.head.exit_code() == Some(0) {
            return None;
        }
        let detail = self.missing_program(stage, has_setup).or_else(|| self.old_failures(stage, changes))?;
        let gate = Gate::new(GateKind::Base, GateStatus::Failed, detail);
        Some(Gate { ran: Some(self.base.ran.clone()), ..gate })
    }

    fn missing_program(&self, stage: &Stage, has_setup: bool) -> Option<String> {
        let program = self.head.missing.as_ref().filter(|_| self.head.missing == self.base.missing)?;
        let may_bring_it = if program.contains('/') {
            stage.planned_paths().any(|planned| covers(planned, program.trim_start_matches("./")))
                || !programs::started_by(&self.head.ran.command).contains(program)
        } else {
            // By adding it to what the set-up installs.
            has_setup && stage.planned_paths().any(|planned| !is_source(planned) && !is_test(planned))
        };
        (!may_bring_it).then(|| {
            format!(
                "the sandbox does not find `{program}`, on the stage's base either. Install it, or see worktree.setup and sandbox.read in .okstra/project.json"
            )
        })
    }

    fn old_failures(&self, stage: &Stage, changes: &TestChanges) -> Option<String> {
        let (head, base) = (self.head.results.as_ref()?, self.base.results.as_ref()?);
        let failing = head.failures();
        let are_old = !failing.is_empty()
            && head.failed <= base.failed
            && failing.is_subset(&base.failures())
            && !changes.written.iter().any(|each| head.shows(&each.test.name, Outcome::Failed));
        // A stage with no test of its own may be there to fix these, and so may one that names them.
        let has_another_aim = !changes.written.is_empty()
            || stage.exemption().is_some_and(|exemption| exemption != TddExemption::UserBypass);
        let is_planned = |name: &&str| {
            let name = name.rsplit("::").next().unwrap_or_default();
            stage.acceptance.contains(name) || stage.steps.iter().any(|step| step.action.contains(name))
        };
        (are_old && has_another_aim && !failing.iter().any(is_planned)).then(|| {
            format!(
                "what fails also fails on the base: {}. Commit a fix on the stage's branch, or plan a command that leaves it out",
                listed(&Vec::from_iter(failing))
            )
        })
    }
}

/// Each new test must add a pass. This catches a test that is disabled by another file, and one that no command reaches.
/// `has_unread_commands` says that some command's runner is unknown.
pub fn count_gate(
    stage: &Stage,
    changes: &TestChanges,
    runs: &[BaseComparison],
    has_unread_commands: bool,
) -> Option<Gate> {
    let is_due = |each: &&WrittenTest| {
        let test = &each.test;
        each.is_new
            && is_collected(&each.path)
            && test.skips == 0
            && !test.assertions.is_empty()
            && !["", "TestMain"].contains(&test.name.as_str())
    };
    let added: Vec<_> = changes.written.iter().filter(is_due).collect();
    let passed = |run: &ObservedRun| run.results.as_ref().map_or(0, |results| results.passed);
    let now = runs.iter().map(|run| passed(&run.head)).fold(0, usize::saturating_add);
    let before = runs.iter().map(|run| passed(&run.base)).fold(0, usize::saturating_add);
    if runs.is_empty() || now.saturating_add(changes.removed()) >= before.saturating_add(added.len()) {
        return None;
    }
    let names: Vec<_> = added.iter().map(|each| format!("{}::{}", each.path, each.test.name)).collect();
    let mut detail =
        format!("the steps' commands count {now} passed with the change and {before} on the base");
    if added.is_empty() {
        detail += ", so an old test no longer runs";
    } else {
        detail += &format!(
            ", though the stage adds {} ({}), so a new test is never run or an old one no longer is",
            added.len(),
            listed(&names)
        );
    }
    // Another command may run the new ones, and a pipe may cut a summary off.
    let may_run_elsewhere = now >= before && (has_unread_commands || !stage.conformance.is_empty());
    let is_piped = runs.iter().any(|run| run.head.ran.command.contains('|'));
    if may_run_elsewhere || is_piped || changes.removed() > 0 || !stage.test_changes.is_empty() {
        return Some(Gate::new(GateKind::TestCount, GateStatus::Advisory, detail));
    }
    detail += ". Make it run, or name it in the stage's testChanges";
    Some(Gate::new(GateKind::TestCount, GateStatus::Failed, detail))
}

fn listed(names: &[impl std::borrow::Borrow<str>]) -> String {
    match names.split_at(names.len().min(MAX_TESTS_NAMED)) {
        (all, []) => all.join(", "),
        (first, rest) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}
