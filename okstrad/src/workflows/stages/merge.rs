//! Merges and rebases stages, in a separate worktree. A conflict puts the run on hold until the user resolves it
//! there.

use super::kept_worktrees;
use crate::engine::ledger::{Fact, Position};
use crate::engine::run::{Hold, NoticeKind, Repair};
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::runtime::jobs::Finished;
use crate::runtime::turn::Turn;
use crate::runtime::{holds, notices};
use crate::store::events::Event;
use crate::support::error::{Error, Result};
use crate::support::{blocking, fault_points, text};

/// The hold to set if a git command failed because signing or the user's identity is not set up.
pub fn credentials_hold(finished: &Finished) -> Option<Hold> {
    let output = text::clip(&finished.output(), 400);
    let printed = |phrases: [&str; 3]| phrases.iter().any(|phrase| finished.printed(phrase));
    let (what, fix) = if printed(["failed to sign", "failed to write commit object", "signingkey"]) {
        (Repair::Signing, "Unlock or set up your signing key")
    } else if printed(["tell me who you are", "empty ident", "unable to auto-detect email"]) {
        (Repair::Identity, "Set git's user.name and user.email")
    } else {
        return None;
    };
    Some(Hold::Repair {
        what,
        message: format!(
            "git cannot make a commit in your name: {output}. {fix}, then resume. No work is lost"
        ),
    })
}

async fn with_git<T: Send + 'static>(
    tree: &Worktree,
    work: impl FnOnce(&Worktree, Git) -> Result<T> + Send + 'static,
) -> Result<T> {
    let tree = tree.clone();
    blocking(move || work(&tree, tree.git())).await
}

async fn head_contains(tree: &Worktree, commit: &str) -> Result<bool> {
    let commit = commit.to_owned();
    with_git(tree, move |_, git| git.contains("HEAD", &commit)).await
}

/// The worktree in which `job` runs, made at `start` unless it is there. A job of an earlier daemon is waited for.
async fn worktree_for(turn: &Turn, name: &str, job: &str, start: &str) -> Result<Worktree> {
    let (tree, start) = (turn.worktree(&format!("merge-{name}"))?, start.to_owned());
    turn.jobs().was_started(job).await?;
    with_git(&tree, move |tree, _| tree.ensure(&start)).await.map(|()| tree)
}

/// Runs `begin`, or `finish` for what the user has since resolved. False if the run now waits for the user.
async fn run_or_hold(
    turn: &Turn,
    tree: &Worktree,
    job: &str,
    what: &str,
    begin: &[&str],
    finish: &[&str],
) -> Result<bool> {
    let jobs = turn.jobs();
    let mut hold = None;
    if with_git(tree, |tree, _| tree.conflicted_paths()).await?.is_empty() {
        jobs.forget(job).await?;
        // This uses the user's identity and signing key.
        // Hooks are off: they already ran on each commit, and this worktree is not set up for them.
        let args = if tree.is_mid_merge_or_rebase() { finish } else { begin };
        let finished = jobs
            .program(job, &[&["git", "-c", "core.hooksPath=/dev/null"], args].concat(), tree.path())
            .await?;
        if finished.succeeded() {
            return Ok(true);
        }
        let message = format!(
            "{what} failed in {}: {}. Fix it in that worktree, then resume",
            tree.path().display(),
            text::clip(&finished.output(), 400)
        );
        hold = credentials_hold(&finished).or(Some(Hold::Repair { what: Repair::Conflict, message }));
    }
    let conflicted = with_git(tree, |tree, _| tree.conflicted_paths()).await?;
    if !conflicted.is_empty() {
        let message = format!(
            "{what} has a conflict in {}. Resolve it in the worktree {}, `git add` the files, then resume. No branch has been moved",
            text::clip(&conflicted.join(", "), 400),
            tree.path().display()
        );
        hold = Some(Hold::Repair { what: Repair::Conflict, message });
    }
    holds::set_hold(turn, hold).await.map(|()| false)
}

/// Merges `heads` into `start`, in order. `None` if the run now waits for the user.
async fn merge(turn: &Turn, name: &str, start: &str, heads: &[String]) -> Result<Option<(Worktree, String)>> {
    let (run, job) = (turn.run(), format!("{name}-merge"));
    let tree = worktree_for(turn, name, &job, start).await?;
    let all = heads.to_vec();
    // Skip a head that another one contains. Merging it again would bring back conflicts that were already resolved.
    let independent_heads = with_git(&tree, move |_, git| {
        let independent = ["merge-base", "--independent"].into_iter().chain(all.iter().map(String::as_str));
        if all.is_empty() { Ok(String::new()) } else { git.run(&independent.collect::<Vec<_>>()) }
    })
    .await?;
    for head in heads.iter().filter(|head| independent_heads.contains(head.as_str())) {
        let stage = turn
            .progress
            .ledger
            .stages
            .iter()
            .find(|(_, record)| record.position.head == *head)
            .map_or(0, |(number, _)| *number);
        let message = format!("Merge stage {stage} of {}", run.task);
        let begin = [
            "merge",
            "--ff",
            "--no-edit",
            "--no-verify-signatures",
            "--no-autostash",
            "--message",
            &message,
            head,
        ];
        if !head_contains(&tree, head).await?
            && !run_or_hold(
                turn,
                &tree,
                &job,
                &format!("Merging stage {stage}"),
                &begin,
                &["commit", "--no-edit"],
            )
            .await?
        {
            return Ok(None);
        }
    }
    let merged = with_git(&tree, |tree, _| tree.keep_head()).await?;
    Ok(Some((tree, merged)))
}

/// The one commit that a stage is built on, or the merge of several. It is made once in a run, and kept under a ref.
pub async fn base_of_stage(turn: &Turn, stage: u32, built_on: &[String]) -> Result<Option<String>> {
    let [first, others @ ..] = built_on else { return Err(Error::internal("a stage is built on nothing")) };
    if others.is_empty() {
        return Ok(Some(first.clone()));
    }
    let git = turn.git()?;
    let name = format!("bases/{}-{stage}-{}", turn.run().id, &text::sha256(built_on.concat())[..8]);
    let (lookup, kept_as) = (git.clone(), name.clone());
    if let Some(base) = blocking(move || lookup.kept(&kept_as)).await? {
        return Ok(Some(base));
    }
    let Some((tree, base)) = merge(turn, &format!("stage-{stage}"), first, others).await? else {
        return Ok(None);
    };
    blocking(move || git.keep_commit(&name, &base).and_then(|()| tree.remove()).map(|()| Some(base))).await
}

/// Rebases this scope's stage onto the current heads of its dependencies. Its old commits are kept under a ref.
pub async fn rebase(turn: &Turn) -> Result<()> {
    let (run, stage, ledger) = (turn.run(), turn.stage()?, &turn.progress.ledger);
    kept_worktrees::release_earlier_worktrees(turn).await?;
    let moved = ledger
        .stages
        .get(&stage.number)
        .map(|record| record.position.clone())
        .zip(ledger.foundation(&turn.build()?.plan, stage));
    let (old, built_on) = moved.ok_or_else(|| Error::internal("there is nothing to rebase"))?;
    let (git, head, wanted) = (turn.git()?, old.head.clone(), built_on.clone());
    let is_already_rebased =
        blocking(move || wanted.iter().try_fold(true, |all, commit| Ok(all && git.contains(&head, commit)?)))
            .await?;
    let (base, head, tree) = if is_already_rebased {
        (if let [only] = &built_on[..] { only.clone() } else { old.base }, old.head, None)
    } else {
        let Some(base) = base_of_stage(turn, stage.number, &built_on).await? else { return Ok(()) };
        let job = format!("rebase-{}", stage.number);
        let tree = worktree_for(turn, &job, &job, &old.head).await?;
        let begin = [
            "-c",
            "rebase.updateRefs=false",
            "-c",
            "i18n.logOutputEncoding=UTF-8",
            "rebase",
            "--no-autosquash",
            "--no-autostash",
            "--onto",
            &base,
            &old.base,
        ];
        let is_done = !tree.is_mid_merge_or_rebase() && head_contains(&tree, &base).await?;
        if !is_done
            && !run_or_hold(
                turn,
                &tree,
                &job,
                &format!("Rebasing stage {}", stage.number),
                &begin,
                &["rebase", "--continue"],
            )
            .await?
        {
            return Ok(());
        }
        (base, with_git(&tree, |tree, _| tree.keep_head()).await?, Some(tree))
    };
    let git = turn.git()?;
    let branch = run.task.stage_branch(stage.number);
    let to = head.clone();
    let other_tip = old.other_tip.filter(|_| tree.is_none());
    if tree.is_some() {
        blocking(move || git.publish_branch(&branch, &to)).await?;
        fault_points::reach("stage-branch-moved");
    }
    let position = Position { base, head: head.clone(), built_on, other_tip };
    let tx = turn.write_facts(vec![Fact::StageMoved { stage: stage.number, position }]).await?;
    tx.commit(&run.id, Event::StageRebased { stage: stage.number, head }).await?;
    blocking(move || tree.map_or(Ok(()), |tree| tree.remove())).await
}

/// The commit that a final verification judges: one stage's head, or the task's branch with every stage merged in.
/// `None` if the run now waits for the user.
pub async fn integrate(turn: &Turn) -> Result<Option<String>> {
    let (run, build, ledger) = (turn.run(), turn.build()?, &turn.progress.ledger);
    let head_of = |number: u32| ledger.stages.get(&number).map(|record| record.position.head.clone());
    if let Some(only) = build.stage {
        return Ok(head_of(only));
    }
    let heads: Vec<_> = build.plan.live_stages().filter_map(|stage| head_of(stage.number)).collect();
    let cancelled = build.plan.stages.iter().filter(|stage| stage.cancelled);
    let dropped: Vec<_> = cancelled
        .filter_map(|stage| Some((stage.number, ledger.stages.get(&stage.number)?.position.clone())))
        .collect();
    let git = turn.git()?;
    let branch = run.task.branch("task");
    let owned_ledger = ledger.clone();
    let (lookup, name, wanted) = (git.clone(), branch.clone(), heads.clone());
    let (start, is_shared, cancelled_but_merged) = blocking(move || {
        let anchor = owned_ledger.anchor.ok_or_else(|| Error::internal("the task has no anchor"))?;
        let Some(tip) = lookup.branch_tip(&name)? else { return Ok((anchor, false, Vec::new())) };
        let is_merged = |commit: &String| lookup.contains(&tip, commit).unwrap_or(false);
        let cancelled_but_merged: Vec<_> =
            dropped.into_iter().filter(|(_, at)| at.head != at.base && is_merged(&at.head)).collect();
        let is_shared = owned_ledger.is_shared
            || owned_ledger.integrated.is_some_and(|ours| ours != tip)
            || !lookup.run(&["for-each-ref", &format!("refs/remotes/*/{name}")])?.is_empty();
        let is_up_to_date = wanted.iter().all(is_merged) && cancelled_but_merged.is_empty();
        Ok(if is_up_to_date || is_shared {
            (tip, is_shared, cancelled_but_merged)
        } else {
            (anchor, false, Vec::new())
        })
    })
    .await?;
    for (stage, Position { base, head, .. }) in cancelled_but_merged {
        let message = format!(
            "Stage {stage} is cancelled, but {branch} was pushed or added to, so its commits stay in it. If you have not yet, run `git revert {base:.12}..{head:.12}` there."
        );
        notices::note_once(turn, NoticeKind::Configuration, message).await?;
    }
    let Some((tree, commit)) = merge(turn, "task", &start, &heads).await? else { return Ok(None) };
    let to = commit.clone();
    blocking(move || git.publish_branch(&branch, &to)).await?;
    fault_points::reach("task-branch-moved");
    turn.write_facts(
        [Fact::Integrated { commit: commit.clone() }]
            .into_iter()
            .chain(is_shared.then_some(Fact::Shared))
            .collect(),
    )
    .await?
    .commit(&run.id, Event::TaskIntegrated { commit: commit.clone() })
    .await?;
    blocking(move || tree.remove()).await.map(|()| Some(commit))
}
