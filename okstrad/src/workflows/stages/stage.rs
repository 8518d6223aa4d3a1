//! A stage's steps in a run: open it, commit the executor's work, and finish, correct or fail it.

use serde_json::json;

use super::commit::{self, Outcome};
use super::kept_worktrees::release_earlier_worktrees;
use super::{checklist, merge, write_audit};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ledger::{Fact, Position, StageStatus};
use crate::engine::markdown;
use crate::engine::planning::plan::{Stage, covers};
use crate::engine::results::WorkerResult;
use crate::engine::run::Run;
use crate::engine::scope::Scope;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::stage::{Committed, DeclaredEdit, RoundDecision, StageRound};
use crate::git::worktree::Worktree;
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::runtime::{convergence, holds, notices, stage_workspace, worktrees};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, fault_points, text};

fn round(turn: &Turn) -> Result<&StageRound> {
    turn.view()
        .stage_round()
        .map(|(_, round)| round)
        .ok_or_else(|| Error::internal("the stage has no open round"))
}

pub async fn open(turn: &Turn) -> Result<()> {
    let (run, stage, ledger) = (turn.run(), turn.stage()?, &turn.progress.ledger);
    let is_the_first = turn.progress.workflow.stages().is_some_and(|state| state.rounds.is_empty());
    if is_the_first {
        release_earlier_worktrees(turn).await?;
    }
    checklist::run_pre_checks(turn).await?;
    let earlier = ledger.stages.get(&stage.number);
    let mut position = match earlier {
        Some(record) => record.position.clone(),
        None => {
            let built_on = ledger
                .foundation(&turn.build()?.plan, stage)
                .ok_or_else(|| Error::internal("a stage was opened before its dependencies"))?;
            let Some(base) = merge::base_of_stage(turn, stage.number, &built_on).await? else {
                return Ok(());
            };
            Position { head: base.clone(), base, built_on, other_tip: None }
        }
    };
    let git = turn.git()?;
    let branch = run.task.stage_branch(stage.number);
    let head = position.head.clone();
    let is_new = earlier.is_none();
    let branch_head = blocking(move || {
        git.require_free(&branch)?;
        match git.branch_tip(&branch)? {
            Some(tip) if is_new && tip != head => Err(Error::new(
                Kind::Refused,
                format!("the branch {branch} exists, and okstra has no record of it"),
            )
            .hint(format!("Rename it with `git branch -m {branch} NEW_NAME`, or delete it."))),
            // Commits that the user added to a failed stage are built on, and judged with the rest.
            Some(tip) if git.contains(&tip, &head)? => Ok(tip),
            _ => git.publish_branch(&branch, &head).map(|()| head),
        }
    })
    .await?;
    let recorded_head = std::mem::replace(&mut position.head, branch_head);
    fault_points::reach("stage-branch-made");
    let resting =
        earlier.and_then(|record| record.resting.clone()).filter(|_| position.head == recorded_head);
    // The stage failed only because no verifier answered, so the executor has nothing to do.
    let needs_only_verifying = resting.is_none()
        && position.head != position.base
        && earlier.is_some_and(|record| record.status == StageStatus::Failed && record.blockers.is_empty());
    let git = turn.git()?;
    let Position { base, head, .. } = position.clone();
    let committed = blocking(move || {
        let changed = needs_only_verifying.then(|| git.changed_paths(&base, &head)).transpose()?;
        Ok(changed.map(|changed| Committed {
            resting: head.clone(),
            head,
            changed,
            summary: String::new(),
            not_done: Vec::new(),
        }))
    });
    let mut round = StageRound {
        base: position.base.clone(),
        start: position.head.clone(),
        resting: resting.unwrap_or(position.head.clone()),
        to_fix: earlier.map(|record| record.blockers.clone()).unwrap_or_default(),
        declared: earlier.map(|record| record.declared.clone()).unwrap_or_default(),
        committed: committed.await?,
        violation: None,
        refusal: None,
        not_done: Vec::new(),
        outcome: None,
    };
    if position.head != recorded_head {
        let (git, head) = (turn.git()?, position.head.clone());
        let by_the_user = blocking(move || git.changed_paths(&recorded_head, &head)).await?;
        let unplanned = by_the_user
            .into_iter()
            .filter(|path| !stage.planned_paths().any(|planned| covers(planned, path)));
        round.declare(
            unplanned.map(|path| DeclaredEdit { path, reason: "you committed it".into() }).collect(),
        );
    }
    let mut tx = turn
        .write_facts(vec![Fact::StageStarted {
            stage: stage.number,
            position: Position { other_tip: None, ..position },
        }])
        .await?;
    if is_the_first {
        tx.put(&run.id, records::GUARDED, &write_audit::fingerprints(turn)).await?;
    }
    tx.put_in(&run.id, turn.scope(), records::ROUND, &round).await?;
    tx.commit(&run.id, Event::StageOpened { stage: stage.number, correction: 0 }).await
}

/// Commits whatever the executor left uncommitted, with the user's identity, hooks and signing.
pub async fn commit(turn: &Turn) -> Result<()> {
    let (run, scope, stage) = (turn.run(), turn.scope(), turn.stage()?);
    let mut round = round(turn)?.clone();
    let account = convergence::results(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Execute)
        .await?
        .pop();
    let Some((_, WorkerResult::Account(account))) = account else {
        return Err(Error::internal("the executor has no result"));
    };
    if let Some(reason) = &account.refusal {
        return record_refusal(turn, round, reason, &account.not_done).await;
    }
    let tree = stage_workspace::prepare_stage(&turn.app, turn.view(), false).await?;
    let message = commit_message(run, stage, scope, &account.commit_subject);
    let (by_hooks, rejection) = match commit::make(turn, &round, &tree, &message).await? {
        Outcome::Made(by_hooks) => (by_hooks, None),
        Outcome::Rejected(gate) => (Vec::new(), Some(*gate)),
        Outcome::Held(hold) => return holds::set_hold(turn, Some(hold)).await,
    };
    round.declare(by_hooks);

    let base = round.base.clone();
    let (summary, not_done) = (account.summary.clone(), account.not_done.clone());
    let is_rejected = rejection.is_some();
    let name = format!("stages/{}-{scope}", run.id);
    let branch = run.task.stage_branch(stage.number);
    let committed = blocking(move || {
        let git = tree.git();
        let head = tree.publish(&branch)?;
        let resting = if is_rejected {
            tree.commit_detached("okstra: work that the commit hook rejected")?
        } else {
            head.clone()
        };
        git.keep_commit(&name, &resting)?;
        Ok(Committed { changed: git.changed_paths(&base, &resting)?, head, resting, summary, not_done })
    })
    .await?;
    if committed.changed.is_empty() && account.reads_as_a_refusal() {
        return record_refusal(turn, round, &account.summary, &account.not_done).await;
    }
    round.declare(split_files(turn, &round, &committed).await?);
    round.declare(account.out_of_plan_edits);
    let event = Event::StageCommitted { stage: stage.number, head: committed.head.clone() };
    let mut tx = turn.write().await?;
    tx.put_in(&run.id, scope, records::ROUND, &StageRound { committed: Some(committed), ..round }).await?;
    if let Some(gate) = rejection {
        tx.put_in(&run.id, scope, records::GATES, &vec![gate]).await?;
    }
    tx.commit(&run.id, event).await
}

async fn record_refusal(turn: &Turn, round: StageRound, reason: &str, not_done: &[String]) -> Result<()> {
    let run = &turn.run().id;
    let refusal = Some(text::clip(reason, 2000).trim_end_matches('.').to_owned());
    let mut tx = turn.write().await?;
    tx.put_in(
        run,
        turn.scope(),
        records::ROUND,
        &StageRound { refusal, not_done: not_done.to_vec(), ..round },
    )
    .await?;
    tx.commit(run, Event::StageRefused { stage: turn.stage()?.number }).await
}

/// It leaves out the executor's summary, which verifiers must not see.
fn commit_message(run: &Run, stage: &Stage, scope: Scope, subject: &str) -> String {
    let correction =
        if scope.correction > 0 { format!(" (correction {})", scope.correction) } else { String::new() };
    let subject = if subject.is_empty() { format!("{}{correction}", stage.title) } else { subject.into() };
    let wrapped = |words: &str| text::wrap(&text::clip(words, 600), 72).join("\n");
    let tickets: String = run.spec.tickets.iter().map(|ticket| format!("\nRefs: {ticket}")).collect();
    let stage_line = format!("Stage {} of {}{correction}.", stage.number, run.task);
    let by_models = format!("{}\n\n{}", text::clip(&subject, 100), wrapped(&stage.acceptance));
    format!("{}\n\n{}\n{tickets}\n", markdown::inert_plain_text(&by_models), wrapped(&stage_line))
}

/// The files that a round added next to an oversized file that it was told to split. They count as declared edits.
async fn split_files(turn: &Turn, round: &StageRound, committed: &Committed) -> Result<Vec<DeclaredEdit>> {
    let oversized: Vec<_> = round
        .to_fix
        .iter()
        .filter_map(|blocker| blocker.id.gate_of_kind(GateKind::FileSize)?.subject.clone())
        .collect();
    if oversized.is_empty() {
        return Ok(Vec::new());
    }
    let (git, from, to) = (turn.git()?, round.resting.clone(), committed.resting.clone());
    let added = blocking(move || {
        git.run(&["diff", "--name-only", "--no-renames", "--diff-filter=A", "-z", &from, &to, "--"])
    })
    .await?;
    let folder = |path: &str| path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
    let is_next_to = |new: &str, old: &str| {
        folder(new) == folder(old) || Some(folder(new).as_str()) == old.rsplit_once('.').map(|(stem, _)| stem)
    };
    let split = |new: &str| {
        Some(DeclaredEdit {
            path: new.into(),
            reason: format!(
                "split from {}",
                oversized.iter().find(|old| !new.is_empty() && is_next_to(new, old))?
            ),
        })
    };
    Ok(added.split('\0').filter_map(split).collect())
}

pub async fn open_correction(turn: &Turn) -> Result<()> {
    let (run, scope, round) = (&turn.run().id, turn.scope(), round(turn)?);
    let Some(decision @ RoundDecision::Correct { blockers }) = &turn.view().decision() else {
        return Err(Error::internal("no correction is due"));
    };
    let next = StageRound {
        start: round.head().into(),
        resting: round.files().into(),
        to_fix: blockers.clone(),
        committed: None,
        ..round.clone()
    };
    let mut tx = turn.write().await?;
    tx.put_in(run, scope, records::ROUND, &StageRound { outcome: Some(decision.clone()), ..round.clone() })
        .await?;
    tx.put_in(run, Scope { correction: scope.correction + 1, ..scope }, records::ROUND, &next).await?;
    tx.commit(run, Event::StageOpened { stage: turn.stage()?.number, correction: scope.correction + 1 }).await
}

/// What later stages may rely on, as `carry/stage-<N>.json` holds it.
pub fn carry(
    stage: &Stage,
    branch: &str,
    position: &Position,
    summary: &str,
    declared: &[DeclaredEdit],
) -> serde_json::Value {
    json!({"stage": stage.number, "title": stage.title, "branch": branch, "baseCommit": position.base,
        "headCommit": position.head, "exitContract": stage.exit_contract, "summary": summary, "outOfPlanEdits": declared})
}

/// Saves what the worktree holds beyond the round's commit, and tells the user where. Returns that place.
pub async fn save_uncommitted(turn: &Turn, tree: &Worktree) -> Result<Option<String>> {
    let (run, round, name) = (turn.run(), round(turn)?, turn.scope().to_string());
    let saved = stage_workspace::save_edits(&turn.app, run, tree, round.head(), round.files(), &name).await?;
    let what = format!("What was left uncommitted in stage {}", turn.stage()?.number);
    notices::note_saved_ref(&turn.app, run, &what, saved.clone()).await.map(|()| saved)
}

/// Records the stage as done or failed, as its round decided. Its work stays on its branch either way.
pub async fn settle(turn: &Turn) -> Result<()> {
    let (run, scope, stage, round) = (turn.run(), turn.scope(), turn.stage()?, round(turn)?);
    let decision = turn.view().decision().ok_or_else(|| Error::internal("the stage has no decision"))?;
    let tree = worktrees::of_stage(&turn.app, run, stage.number)?;
    let branch = run.task.stage_branch(stage.number);
    let head = round.head().to_owned();
    save_uncommitted(turn, &tree).await?;
    let (git, to, name) = (turn.git()?, head.clone(), branch.clone());
    blocking(move || tree.remove().and_then(|()| git.publish_branch(&name, &to))).await?;

    let (declared, number) = (round.declared.clone(), stage.number);
    let (fact, failure) = match &decision {
        RoundDecision::Pass => {
            let mut note =
                round.committed.as_ref().map(|committed| committed.summary.clone()).unwrap_or_default();
            let not_done = turn.progress.workflow.stages().map(|state| state.not_done(number));
            for what in not_done.unwrap_or_default() {
                let stop = if note.is_empty() || note.ends_with(['.', '!', '?']) { "" } else { "." };
                note += &format!("{stop} Not done: {what}");
            }
            let position = Position {
                base: round.base.clone(),
                head: head.clone(),
                built_on: Vec::new(),
                other_tip: None,
            };
            let path = RunFiles(run).task_dir().join(format!("carry/stage-{number}.json"));
            write_audit::write_record(turn, path, &carry(stage, &branch, &position, &note, &declared))
                .await?;
            (Fact::StageDone { stage: number, head, note, declared }, None)
        }
        RoundDecision::Fail { why, blockers } => (
            Fact::StageFailed {
                stage: number,
                head,
                resting: round.files().into(),
                blockers: blockers.clone(),
                declared,
            },
            Some(why.clone()),
        ),
        RoundDecision::Correct { .. } => {
            return Err(Error::internal("cannot settle a stage that has a correction pending"));
        }
    };
    let mut tx = turn.write_facts(vec![fact]).await?;
    tx.put_in(&run.id, scope, records::ROUND, &StageRound { outcome: Some(decision), ..round.clone() })
        .await?;
    tx.commit(&run.id, Event::StageSettled { stage: number, failure }).await
}
