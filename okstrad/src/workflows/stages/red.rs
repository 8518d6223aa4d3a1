//! Runs the gates about a stage's tests: RED, and what became of the existing ones.

use std::path::Path;

use super::shell::shell;
use crate::engine::planning::plan::{PlanStep, Stage};
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::stages::red::{Observed, RedCheck, TestsAlone};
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
        let gates = changes.gates(&stage);
        Ok((TestsAlone::of(&stage, &work.changed, &files), changes, gates))
    })
    .await?;
    about_old_tests.iter_mut().for_each(|gate| gate.detail = text::one_line(&secrets.hide(&gate.detail)));
    let trial = Trial { turn, stage: turn.stage()?, base, head: &committed.head, at_head, tests, changes };
    Ok([trial.red_gates().await?, about_old_tests].concat())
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
        let (red, bare) = (format!("red-{scope}"), format!("base-{scope}"));
        let (with_tests, without_tests) = (self.turn.worktree(&red)?, self.turn.worktree(&bare)?);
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
                self.turn.jobs().set_up(&without_tests, self.on_the_base(&bare)?, |_| Ok(())).await?;
                baseline = Some(self.observe(&bare, step, &without_tests).await?.0);
            }
            gates.push(check.gate(id, baseline.as_ref()));
        }
        blocking(move || with_tests.remove().and_then(|()| without_tests.remove())).await.map(|()| gates)
    }

    fn on_the_base<'a>(&'a self, name: &'a str) -> Result<SetupSpec<'a>> {
        let build = self.turn.build()?;
        Ok(SetupSpec { name, commit: self.base, sync: &build.sync, setup: &build.setup })
    }

    /// Runs the step's command, and also tells whether it printed the step's `expectOutput`, if it has one.
    async fn observe(&self, job_prefix: &str, step: &PlanStep, tree: &Worktree) -> Result<(Observed, bool)> {
        let finished = shell(self.turn, job_prefix, &step.command, tree).await?;
        // The log has its secrets hidden, which may be others than when the plan was stored.
        let secrets = Secrets::of(&self.turn.environment()?);
        let expected = step.expect_output.as_ref().map(|words| secrets.hide(&secrets.reveal(words)));
        let ran = finished.to_gate_record(&step.command);
        blocking(move || {
            let output = finished.whole_output();
            Ok((Observed::new(ran, &output), expected.is_none_or(|words| output.contains(&words))))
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
