//! Runs the gates about a stage's tests: RED, what became of the existing ones, and how they do on the base.

use std::collections::BTreeSet;
use std::path::Path;

use super::shell::shell;
use crate::engine::planning::plan::{PlanStep, Stage};
use crate::engine::stages::baseline::{BaseComparison, count_gate};
use crate::engine::stages::exemption;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::stages::red::{ObservedRun, RedCheck, TestsAlone};
use crate::engine::stages::stage::Committed;
use crate::engine::stages::test_changes::{ChangedFile, TestChanges, may_concern_tests};
use crate::git::Git;
use crate::git::blobs::{self, Entry};
use crate::git::worktree::Worktree;
use crate::runtime::jobs::SetupSpec;
use crate::runtime::test_files;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};
use crate::support::limits::MIB;
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};

/// `at_head` is a checkout of the stage's commit that is set up.
pub async fn gates(turn: &Turn, base: &str, committed: &Committed, at_head: &Worktree) -> Result<Vec<Gate>> {
    let (git, stage, secrets) = (turn.git()?, turn.stage()?.clone(), Secrets::of(&turn.environment()?));
    let (from, work) = (base.to_owned(), committed.clone());
    let (tests, changes, mut about_old_tests) = blocking(move || {
        let files = changed_files(&git, &from, &work)?;
        let changes = TestChanges::of(&files);
        let gates = [changes.gates(&stage), exemption::gates(&stage, &files)].concat();
        Ok((TestsAlone::of(&stage, &work.changed, &files), changes, gates))
    })
    .await?;
    about_old_tests.iter_mut().for_each(|gate| gate.detail = text::one_line(&secrets.hide(&gate.detail)));
    let bare = format!("base-{}", turn.scope());
    let at_base = turn.worktree(&bare)?;
    let trial = Trial {
        turn,
        stage: turn.stage()?,
        base,
        head: &committed.head,
        at_head,
        bare,
        at_base,
        tests,
        changes,
    };
    let red = trial.red_gates().await?;
    let is_sound = red.iter().all(|gate| gate.status != GateStatus::Failed);
    let against_the_base = trial.base_gates(is_sound).await?;
    let at_base = trial.at_base;
    blocking(move || at_base.remove()).await.map(|()| [red, against_the_base, about_old_tests].concat())
}

fn changed_files(git: &Git, base: &str, work: &Committed) -> Result<Vec<ChangedFile>> {
    let paths = work.changed.iter().filter(|path| may_concern_tests(path) && !path.contains('\n'));
    let paths: Vec<_> = paths.cloned().collect();
    let read = |commit: &str| {
        let mut texts = Vec::new();
        let done = blobs::read_each(git, commit, &paths, |_, entry| {
            texts.push(match entry {
                Entry::File(content) => Some(text::decode_lossy(&content[..content.len().min(MIB)])),
                Entry::Folder | Entry::Missing | Entry::Outside => None,
            });
        });
        done.map(|()| texts)
    };
    let sides = read(base)?.into_iter().zip(read(&work.head)?);
    Ok(paths
        .iter()
        .zip(sides)
        .map(|(path, (before, after))| ChangedFile { path: path.clone(), before, after })
        .collect())
}

struct Trial<'a> {
    turn: &'a Turn,
    stage: &'a Stage,
    base: &'a str,
    head: &'a str,
    at_head: &'a Worktree,
    /// The name of `at_base`, which is set up only once it is needed.
    bare: String,
    at_base: Worktree,
    tests: TestsAlone,
    changes: TestChanges,
}

impl Trial<'_> {
    async fn red_gates(&self) -> Result<Vec<Gate>> {
        let steps = self.stage.steps.iter().zip(1..).filter(|(step, _)| step.is_a_failing_test());
        let steps: Vec<_> = steps.map(|(step, number)| (step, GateKind::Red.about(number))).collect();
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(shared) = &self.tests.inseparable {
            let detail = format!(
                "{shared} is in the plannedPaths of both a RED step and a code step, and okstra finds no new test in it to apply alone"
            );
            return Ok(steps
                .into_iter()
                .map(|(_, id)| Gate::new(id, GateStatus::NotCheckable, &detail))
                .collect());
        }
        let scope = self.turn.scope().to_string();
        let mut passing = Vec::new();
        for step in self.stage.steps.iter().filter(|step| step.must_pass()).collect::<Vec<_>>() {
            passing.push(self.observe(&scope, step, self.at_head).await?.0);
        }
        let red = format!("red-{scope}");
        let with_tests = self.turn.worktree(&red)?;
        let (head, tests) = (self.head.to_owned(), self.tests.clone());
        self.turn
            .jobs()
            .set_up(&with_tests, self.on_the_base(&red)?, move |tree| apply(tree, &head, &tests))
            .await?;

        let mut gates = Vec::new();
        for (step, id) in steps {
            let (without, printed_expected) = self.observe(&red, step, &with_tests).await?;
            let (with, _) = self.observe(&scope, step, self.at_head).await?;
            let (stage, tests, changes) = (self.stage, &self.tests, &self.changes);
            let check =
                RedCheck { stage, step, tests, changes, without, printed_expected, with, passing: &passing };
            let mut baseline = None;
            if check.needs_a_baseline() {
                baseline = Some(self.observe_the_base(step).await?);
            }
            gates.push(check.gate(id, baseline.as_ref()));
        }
        blocking(move || with_tests.remove()).await.map(|()| gates)
    }

    /// Tests are counted only if every command passes and RED `is_sound`, since another gate says more otherwise.
    async fn base_gates(&self, mut is_sound: bool) -> Result<Vec<Gate>> {
        let (scope, has_setup) = (self.turn.scope().to_string(), !self.turn.build()?.setup.is_empty());
        let mut steps: Vec<_> = self.stage.steps.iter().filter(|step| step.must_pass()).collect();
        if self.tests.inseparable.is_none() {
            steps.extend(self.stage.steps.iter().filter(|step| step.is_a_failing_test()));
        }
        let (mut seen, mut runs, mut has_unread_commands) = (BTreeSet::new(), Vec::new(), false);
        for step in steps {
            if !seen.insert(step.command.as_str()) {
                continue;
            }
            let (head, _) = self.observe(&scope, step, self.at_head).await?;
            let has_passed = head.exit_code() == Some(0);
            is_sound &= has_passed;
            if head.results.is_none() && (has_passed || head.missing.is_none()) {
                has_unread_commands = true;
                continue;
            }
            let run = BaseComparison { head, base: self.observe_the_base(step).await? };
            if let Some(gate) = run.inherited_failure(self.stage, &self.changes, has_setup) {
                return Ok(vec![gate]);
            }
            runs.push(run);
        }
        Ok(Vec::from_iter(
            count_gate(self.stage, &self.changes, &runs, has_unread_commands).filter(|_| is_sound),
        ))
    }

    async fn observe_the_base(&self, step: &PlanStep) -> Result<ObservedRun> {
        self.turn.jobs().set_up(&self.at_base, self.on_the_base(&self.bare)?, |_| Ok(())).await?;
        Ok(self.observe(&self.bare, step, &self.at_base).await?.0)
    }

    fn on_the_base<'a>(&'a self, name: &'a str) -> Result<SetupSpec<'a>> {
        let build = self.turn.build()?;
        Ok(SetupSpec { name, commit: self.base, sync: &build.sync, setup: &build.setup })
    }

    /// Runs the step's command, and also tells whether it printed the step's `expectOutput`, if it has one.
    async fn observe(
        &self,
        job_prefix: &str,
        step: &PlanStep,
        tree: &Worktree,
    ) -> Result<(ObservedRun, bool)> {
        let finished = shell(self.turn, job_prefix, &step.command, tree).await?;
        // The log has its secrets hidden, which may be others than when the plan was stored.
        let secrets = Secrets::of(&self.turn.environment()?);
        let expected = step.expect_output.as_ref().map(|words| secrets.hide(&secrets.reveal(words)));
        let ran = finished.to_gate_record(&step.command);
        blocking(move || {
            let output = finished.whole_output();
            Ok((ObservedRun::new(ran, &output), expected.is_none_or(|words| output.contains(&words))))
        })
        .await
    }
}

fn apply(tree: &Worktree, head: &str, tests: &TestsAlone) -> Result<()> {
    tree.restore_paths_from(head, &tests.whole_files)?;
    let mut merged = tests.merged_files.iter();
    let written =
        merged.try_for_each(|(path, text)| test_files::write(tree.path(), Path::new(path), text.as_bytes()));
    written.map_err(|why| Error::new(Kind::Io, why))
}
