//! The steps of a release handoff: the push, and the pull request. It makes no commit and never forces.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pre_push;
use crate::engine::ledger::Fact;
use crate::engine::work::{CommandRun, HandoffLog, HandoffSpec};
use crate::engine::workflow::Workflow;
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::runtime::jobs::{Finished, SetupSpec};
use crate::runtime::turn::Turn;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, text};

fn spec(turn: &Turn) -> Result<&HandoffSpec> {
    if let Workflow::Handoff(state) = &turn.progress.workflow {
        Ok(&state.spec)
    } else {
        Err(Error::internal("this run is not a handoff"))
    }
}

/// Sets up a worktree at the commit to push, so that a pre-push hook can run and checks that commit, not the user's
/// working files.
async fn checkout(turn: &Turn) -> Result<Worktree> {
    let HandoffSpec { commit, sync, setup, .. } = spec(turn)?;
    let tree = turn.worktree("handoff")?;
    turn.jobs().set_up(&tree, SetupSpec { name: "handoff", commit, sync, setup }, |_| Ok(())).await?;
    Ok(tree)
}

/// Records the command. If it failed, so does the run, and resuming runs it again.
async fn record(
    turn: &Turn,
    job: &str,
    argv: &[&str],
    finished: &Finished,
    hint: &str,
    on_success: &(dyn Fn(&mut HandoffLog) + Sync),
) -> Result<()> {
    let (run, command) = (&turn.run().id, text::shell_line(argv));
    let mut tx = turn.write_facts(Vec::from_iter(finished.succeeded().then_some(Fact::Shared))).await?;
    let mut log = tx.get(run, records::HANDOFF).await?.unwrap_or_default();
    let row = CommandRun { command: command.clone(), exit_code: finished.exit_code() };
    log.commands.extend(Some(row).filter(|row| log.commands.last() != Some(row)));
    if finished.succeeded() {
        on_success(&mut log);
    }
    tx.put(run, records::HANDOFF, &log).await?;
    tx.commit(run, Event::HandoffCommandRan { command: command.clone(), exit_code: finished.exit_code() })
        .await?;
    if finished.succeeded() {
        return Ok(());
    }
    let error = Error::new(
        Kind::Git,
        format!("`{command}` failed ({}): {}", finished.end, text::clip(&finished.output(), 600)),
    )
    .hint(hint);
    turn.jobs().forget(job).await.and(Err(error))
}

/// Refuses to push commits that the user was not shown. The remote may have lost commits, or changed its URL, since
/// they saw the list.
async fn require_all_shown(turn: &Turn, handoff: &HandoffSpec) -> Result<()> {
    let git = Git::new(&turn.run().root, &turn.environment()?);
    let (remote, tip) = (handoff.remote.clone(), handoff.commit.clone());
    let outgoing = blocking(move || git.outgoing(&remote, &tip)).await?;
    let shown: BTreeSet<_> = handoff.commits.iter().filter_map(|line| line.split(' ').next()).collect();
    let was_shown = |id: &str| (4..=id.len()).any(|length| shown.contains(&id[..length]));
    let unseen = outgoing.commits.iter().filter(|commit| !was_shown(&commit.id));
    let unseen: Vec<_> = unseen.map(|commit| commit.line.as_str()).collect();
    if unseen.is_empty() {
        return Ok(());
    }
    let named = text::clip(&Secrets::of(&turn.environment()?).hide(&unseen.join("; ")), 600);
    Err(Error::new(
        Kind::Refused,
        format!(
            "nothing was pushed, because the push would also publish commits that you were not shown: {named}"
        ),
    )
    .hint(format!(
        "See them with `okstra handoff release {} --action {} --dry-run`, and release again.",
        turn.run().task,
        handoff.action
    )))
}

pub async fn push(turn: &Turn) -> Result<()> {
    let handoff = spec(turn)?;
    let tree = checkout(turn).await?;
    let root = turn.run().root.clone();
    let (git, remote) = (turn.git()?, handoff.remote.clone());
    let (url, is_a_mirror) = blocking(move || {
        let is_a_mirror = git.succeeds(&["config", "--get", &format!("remote.{remote}.mirror")])?;
        Ok((git.run(&["remote", "get-url", "--push", "--", &remote])?, is_a_mirror))
    })
    .await?;
    // git would resolve a relative URL against the worktree, and not the user's repository.
    let target = if url.starts_with('.') {
        root.join(&url).to_string_lossy().into_owned()
    } else {
        handoff.remote.clone()
    };
    let refspec = format!("{}:refs/heads/{}", handoff.commit, handoff.branch);
    let no_mirror = format!("remote.{}.mirror=false", handoff.remote);
    let mut argv =
        vec!["git", "push", "--no-follow-tags", "--recurse-submodules=no", "--", &target, &refspec];
    if is_a_mirror {
        argv.splice(1..1, ["-c", &no_mirror]);
    }
    let hooks = pre_push::find(turn, &tree).await?;
    if !turn.jobs().was_started("push").await? {
        if let Some(hooks) = &hooks {
            let judged = pre_push::run(turn, handoff, &tree, hooks, &url).await?;
            if !judged.succeeded() {
                let mut hint = String::from("Your hook ran in the sandbox, and nothing was pushed.");
                hint.extend(judged.sandbox_hint().map(|hint| format!(" {hint}")));
                return record(turn, pre_push::NAME, &[pre_push::NAME], &judged, &hint, &|_| {}).await;
            }
        }
        require_all_shown(turn, handoff).await?;
    }
    let hooks_folder = pre_push::folder_for_the_push(turn, &tree, hooks.is_some()).await?;
    let hooks_path = format!("core.hooksPath={}", hooks_folder.display());
    let without_hooks = [&["git", "-c", hooks_path.as_str()][..], &argv[1..]].concat();
    let finished = turn.jobs().program("push", &without_hooks, tree.path()).await?;
    record(
        turn,
        "push",
        &argv,
        &finished,
        "okstra never forces a push. Check your access, and what the remote branch holds.",
        &|log| log.pushed = true,
    )
    .await
}

/// `gh` lists by the branch's name alone, which somebody else's fork may have too.
fn own_pull_request(handoff: &HandoffSpec, listed: &str) -> Option<String> {
    let is_ours = |row: &&Value| match &handoff.fork_owner {
        Some(owner) => row["headRepositoryOwner"]["login"]
            .as_str()
            .is_some_and(|login| login.eq_ignore_ascii_case(owner)),
        None => row["isCrossRepository"] != true,
    };
    let rows: Vec<Value> = serde_json::from_str(listed).ok()?;
    rows.iter().find(is_ours)?["url"].as_str().map(String::from)
}

pub async fn open_pull_request(turn: &Turn) -> Result<()> {
    let handoff = spec(turn)?;
    let cwd = checkout(turn).await?.path().to_owned();
    let jobs = turn.jobs();
    let base = handoff.base.as_deref().unwrap_or_default();
    let (head, repository) = (handoff.head(), handoff.repository_flag());
    let mut hint = "The branch is pushed. Check `gh auth status`.".to_owned();
    if let (Some(address), Some(_)) = (&handoff.repository, &handoff.fork_owner) {
        hint += &format!(
            " gh cannot open one from an organisation's fork: use https://{address}/compare/{base}...{head}"
        );
    }
    if !jobs.was_started("pr-create").await? {
        let mut argv =
            vec!["gh", "pr", "list", "--head", &handoff.branch, "--state", "open", "--limit", "200"];
        argv.extend(["--json", "url,headRepositoryOwner,isCrossRepository"]);
        argv.extend(&repository);
        jobs.forget("pr-list").await?;
        let listed = jobs.program("pr-list", &argv, &cwd).await?;
        let open = own_pull_request(handoff, &listed.stdout());
        record(turn, "pr-list", &argv, &listed, &hint, &|log| {
            (log.reused, log.pull_request) = (open.is_some(), open.clone())
        })
        .await?;
        if open.is_some() {
            return Ok(());
        }
    }
    let body = turn.app.home.run_scratch(&turn.run().id).join("pull-request.md");
    files::write(&body, &handoff.body)?;
    // The monitor would turn a placeholder in an argument back into its secret.
    let title = handoff.title.replace("[redacted:", "[hidden:");
    let body = body.to_string_lossy();
    let mut argv = vec!["gh", "pr", "create", "--head", &head, "--base", base];
    argv.extend(&repository);
    argv.extend(["--title", title.as_str(), "--body-file", &*body]);
    // An interrupted job may have created the pull request, so the step starts again by listing them.
    let Some(created) = jobs.run_once("pr-create", &argv, &cwd, &jobs.default_settings()?).await? else {
        return Ok(());
    };
    let url =
        text::one_line(created.stdout().trim().lines().last().unwrap_or("created; gh printed no address"));
    record(turn, "pr-create", &argv, &created, &hint, &|log| log.pull_request = Some(url.clone())).await
}
