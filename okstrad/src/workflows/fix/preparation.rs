//! Makes the first version of a fix from what is at hand: an earlier run's fix, or the proven edits.

use crate::engine::edits::path_inside;
use crate::engine::finding_list::update::listed_id;
use crate::engine::fix::{Fix, FixRow, FixSpec, FixStage, FixState, FixedBy, ToFix};
use crate::engine::reproduction::Repro;
use crate::engine::workflow::Workflow;
use crate::git::worktree::Worktree;
use crate::runtime::snapshots::require_snapshot;
use crate::runtime::turn::Turn;
use crate::runtime::{reproduction, test_files, worktrees};
use crate::support::blocking;
use crate::support::error::Result;

pub(super) async fn prepare(turn: &Turn, spec: &FixSpec) -> Result<Fix> {
    let start = require_snapshot(&turn.progress)?.filled.clone();
    if let Some(fix) = from_the_earlier_run(turn, spec, start.clone()).await? {
        return Ok(fix);
    }
    let mut rows = Vec::new();
    for finding in &spec.findings {
        rows.push(before_the_fix(turn, finding, &start).await?);
    }
    let (tree, run, spec) = (turn.worktree(worktrees::FIX)?, turn.run().id.clone(), spec.clone());
    blocking(move || {
        tree.remove().and_then(|()| tree.ensure(&start))?;
        for (row, finding) in rows.iter_mut().zip(&spec.findings).filter(|(row, _)| row.fixed_by.is_none()) {
            let Some(proof) = &finding.proof else { continue };
            let has_edits = !spec.rewrites && !proof.edits.is_empty();
            if has_edits && test_files::apply_edits(tree.path(), &proof.edits).is_ok() {
                row.fixed_by = Some(FixedBy::ProvenEdits);
            }
            row.adds_test = row.test.is_some() && add_test(&tree, &proof.test);
        }
        Ok(Fix::new(tree.commit_fix(&start, &run)?.unwrap_or(start), rows))
    })
    .await
}

/// Runs the finding's test on the code as it is. One that fails in another way than it did can no longer judge a fix.
async fn before_the_fix(turn: &Turn, finding: &ToFix, commit: &str) -> Result<FixRow> {
    let (mut test, mut inconclusive_test) = (None, None);
    if let Some(proof) = &finding.proof {
        let label = listed_id(finding.number);
        let ran = reproduction::runner(turn)?.rerun(label.as_str(), &proof.test, commit, &[]).await?;
        if ran.passes() || ran.fails_as_expected() {
            test = Some(ran);
        } else if ran.runs > 0 {
            inconclusive_test = Some(ran);
        }
    }
    let fixed_by = test.as_ref().filter(|ran| ran.passes()).map(|_| FixedBy::Nothing);
    Ok(FixRow {
        number: finding.number,
        summary: finding.summary.clone(),
        fixed_by,
        test,
        inconclusive_test,
        adds_test: false,
    })
}

/// Adds none of its files if another has the name of one.
fn add_test(tree: &Worktree, test: &Repro) -> bool {
    let has_room = test.files.iter().all(|file| {
        let present = path_inside(&file.path).and_then(|path| test_files::read(tree.path(), &path));
        present.is_ok_and(|present| present.is_none_or(|content| content == file.content.as_bytes()))
    });
    has_room && test_files::write_test(tree.path(), test, false).is_ok()
}

/// The fix that the user was last shown, if none of its files has changed. It is tested again if any other has.
async fn from_the_earlier_run(turn: &Turn, spec: &FixSpec, start: String) -> Result<Option<Fix>> {
    let Some(earlier) = &spec.earlier else { return Ok(None) };
    let earlier = turn.app.store.progress(earlier).await?;
    let Workflow::Fix(FixState { spec: its_spec, fix: Some(fix) }) = &earlier.workflow else {
        return Ok(None);
    };
    let (fix, its_start) = (fix.clone(), require_snapshot(&earlier)?.filled.clone());
    let has_the_same_check = its_spec.check == spec.check;
    let (git, tree, run) = (turn.git()?, turn.worktree(worktrees::FIX)?, turn.run().id.clone());
    blocking(move || {
        // `gc` may have freed its commits.
        let (Ok(fixed), Ok(changed)) =
            (git.changed_paths(&its_start, &fix.commit), git.changed_paths(&its_start, &start))
        else {
            return Ok(None);
        };
        if fixed.is_empty() || fixed.iter().any(|path| changed.contains(path)) {
            return Ok(None);
        }
        tree.remove().and_then(|()| tree.ensure(&start))?;
        tree.restore_paths_from(&fix.commit, &fixed)?;
        let stage = if changed.is_empty() && has_the_same_check { FixStage::Ready } else { FixStage::Test };
        Ok(tree.commit_fix(&start, &run)?.map(|commit| Fix { stage, commit, rounds: 0, ..fix }))
    })
    .await
}
