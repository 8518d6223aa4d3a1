//! The commands that bind an acceptance to a commit, and ship that commit.

use std::path::PathBuf;

use super::handoff_draft::{Draft, Publication};
use crate::commands::runs::options::{RunOptions, RunOverrides};
use crate::commands::runs::start_answer::{DryRun, StartAnswer};
use crate::commands::runs::{creation, progress_view};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_lookup::Key;
use crate::commands::task_state::TaskState;
use crate::engine::ledger::Fact;
use crate::engine::markdown;
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::engine::work::{Acceptance, Action, HandoffSpec};
use crate::git::Git;
use crate::git::outgoing::Commit;
use crate::git::provenance::Provenance;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::report::{Report, pull_request};
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, limits, text};
use crate::workflows::handoff::destination::{Destination, DestinationRequest};

pub fn register(registry: &mut Registry) {
    registry.group("handoff", "Ship a task's accepted commit").add::<RecordVerified>().add::<Release>();
}

params! {
    /// Bind the final verification's `accepted` to its commit. A run that the daemon drives does this itself
    pub struct RecordVerified {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
    }

    /// Push the task's accepted commit, and open a pull request with `gh` or reuse the open one
    pub struct Release {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        /// push, pr or skip
        #[arg(long, required = true)]
        pub action: Option<Action>,
        /// The branch that the pull request is to be merged into. Giving it accepts the draft
        #[arg(long, value_name = "BRANCH")]
        pub base: Option<String>,
        /// The pull request's body, in place of okstra's draft
        #[arg(long, value_name = "FILE")]
        pub body_file: Option<PathBuf>,
        /// Default: origin, or the only remote
        #[arg(long)]
        pub remote: Option<String>,
        /// The remote whose repository gets the pull request. Default: gh's, which is upstream if there is one
        #[arg(long, value_name = "REMOTE")]
        pub base_remote: Option<String>,
        /// The branch's name on the remote. Default: the one last pushed to, or else its name here
        #[arg(long, value_name = "NAME")]
        pub branch: Option<String>,
        /// Publish this commit and its history too, although they are not the task's. May be repeated
        #[arg(long, value_name = "COMMIT")]
        pub also_publish: Vec<String>,
        /// Show the draft, the commits and what would be run, and push nothing
        #[arg(long)]
        pub dry_run: bool,
    }
}

outputs! {
    pub struct VerifiedCommit {
        pub commit: String,
    }
}

fn verify_again(task_state: &TaskState) -> String {
    if task_state.ledger.is_built() {
        format!("Run `{}`.", task_state.run_command(TaskType::FinalVerification))
    } else {
        format!("Finish the stages first: `okstra build --task-key {}`.", task_state.key())
    }
}

pub async fn record_verified(call: &Call, task_state: &mut TaskState) -> Result<String> {
    let commit = match &task_state.ledger.judgement {
        Some(judgement) if judgement.verdict == Acceptance::Accepted => judgement.commit.clone(),
        Some(judgement) => {
            return Err(Error::new(
                Kind::Refused,
                format!("the final verification's verdict is {}, not accepted", judgement.verdict),
            )
            .hint(format!("See `okstra report {}`.", judgement.run)));
        }
        None => {
            return Err(Error::new(Kind::Refused, "the stages as they stand have had no final verification")
                .hint(verify_again(task_state)));
        }
    };
    task_state.record(call, "verified", vec![Fact::Verified { commit: commit.clone() }]).await.map(|_| commit)
}

step!(RecordVerified, "handoff.record-verified", Write, VerifiedCommit, |self, call| {
    let mut task_state = TaskState::of(&call, &self.task.key).await?;
    let commit = record_verified(&call, &mut task_state).await?;
    Ok(StepOutcome::new(format!("{commit} is accepted."), VerifiedCommit { commit })
        .then(format!("okstra handoff release {} --action pr", task_state.key())))
});

impl Release {
    /// Refuses any commit but the accepted one.
    pub async fn draft(&self, call: &Call, task_state: &TaskState) -> Result<Draft> {
        let action = self
            .action
            .ok_or_else(|| Error::new(Kind::Usage, "--action is needed").hint("Use push, pr or skip."))?;
        let (git, branch, ledger) =
            (task_state.git(call), task_state.task.key.branch("task"), &task_state.ledger);
        let (lookup, name) = (git.clone(), branch.clone());
        let tip = blocking(move || lookup.branch_tip(&name)).await?;
        let judged = ledger
            .judgement
            .as_ref()
            .filter(|judgement| judgement.verdict == Acceptance::Accepted && judgement.stage.is_none());
        let commit = match (ledger.verified.clone().filter(|_| judged.is_some()), tip) {
            (Some(accepted), Some(tip)) if accepted == tip => tip,
            (Some(accepted), tip) => {
                let message = format!(
                    "{accepted} was accepted, and {branch} is now at {}",
                    tip.as_deref().unwrap_or("no commit")
                );
                return Err(Error::new(Kind::Refused, message)
                    .hint(format!("Only the accepted commit is shipped. {}", verify_again(task_state))));
            }
            (None, _) => {
                let hint = judged.map_or_else(
                    || verify_again(task_state),
                    |_| format!("Next: okstra handoff record-verified {}", task_state.key()),
                );
                return Err(Error::new(
                    Kind::Refused,
                    "no commit of the task's branch is recorded as accepted",
                )
                .hint(hint));
            }
        };
        let (digest, project) = task_state.digest()?;
        if action != Action::Skip && ledger.approval != Some(digest) {
            return Err(Error::new(
                Kind::Refused,
                "worktree.setup, worktree.sync or sandbox has changed since the plan was approved",
            )
            .hint(format!("Read it with `okstra plan show {}`, and approve it again.", task_state.key())));
        }
        let reports = task_state.reports(&mut call.app.store.read().await?).await?;
        let (branch, publication) = match action {
            Action::Skip => (branch, Publication::default()),
            Action::Push | Action::Pr => {
                let wanted = self.wanted(branch, &commit, &reports);
                (wanted.branch.clone(), self.publication(call, task_state, wanted).await?)
            }
        };
        let Publication { remote, target, bases, diff_summary, commits, foreign, holding_secrets } =
            publication;

        let drafted =
            pull_request::body(task_state.plan()?, ledger, &task_state.task.tickets, &reports, &commit);
        let body_file = task_state.folder().join(format!("handoff/pull-request-{}.md", &commit[..12]));
        if !body_file.exists() {
            files::write(&body_file, &drafted)?;
        }
        let own = self
            .body_file
            .as_ref()
            .map(|path| call.read_text(path, "the pull request's body", limits::MIB))
            .transpose()?;
        let title = Some(&task_state.plan()?.plan.title)
            .filter(|title| !title.is_empty())
            .unwrap_or(&task_state.task.title);
        let secrets = Secrets::of(&call.env);
        let title = markdown::inert_plain_text(&text::clip(title, 120));
        let body = secrets.hide(&own.unwrap_or(drafted));
        if action == Action::Pr && body.chars().count() > pull_request::MAX_BODY_CHARACTERS {
            let why = format!(
                "GitHub takes a body of at most {} characters, so nothing was pushed",
                pull_request::MAX_BODY_CHARACTERS
            );
            return Err(Error::new(Kind::Usage, why).hint("Give --body-file a shorter one."));
        }
        Ok(Draft {
            spec: HandoffSpec {
                action,
                commit,
                branch,
                remote,
                base: self.base.clone(),
                repository: target.as_ref().map(|target| target.repository.to_string()),
                fork_owner: target.and_then(|target| target.fork_owner),
                title,
                body,
                commits,
                sync: project.worktree.sync,
                setup: project.worktree.setup.iter().map(|command| secrets.hide(command)).collect(),
            },
            bases,
            diff_summary,
            body_file,
            foreign,
            holding_secrets,
        })
    }

    fn wanted(&self, task_branch: String, commit: &str, reports: &[Report]) -> DestinationRequest {
        let pushes =
            reports.iter().filter_map(|report| report.phase.handoff.as_ref()).filter(|row| row.log.pushed);
        let pushed_to: Vec<_> = pushes.map(|row| row.choices.branch.clone()).collect();
        DestinationRequest {
            remote: self.remote.clone(),
            // The same name again, so that an open pull request gets the new commits.
            branch: self.branch.as_ref().or(pushed_to.last()).unwrap_or(&task_branch).clone(),
            own_branches: [pushed_to, vec![task_branch]].concat(),
            base: self.base.clone(),
            base_remote: self.base_remote.clone(),
            commit: commit.into(),
            is_a_pull_request: self.action == Some(Action::Pr),
        }
    }

    async fn publication(
        &self,
        call: &Call,
        task_state: &TaskState,
        wanted: DestinationRequest,
    ) -> Result<Publication> {
        let mut rounds = Vec::new();
        for run in task_state.runs.iter().filter(|run| run.task_type == TaskType::Implementation) {
            let progress = call.app.store.progress(&run.id).await?;
            for (scope, round) in progress.workflow.stages().into_iter().flat_map(|state| &state.rounds) {
                let worked = scope.stage.zip(round.committed.as_ref());
                rounds.extend(
                    worked.map(|(stage, committed)| (stage, round.start.clone(), committed.head.clone())),
                );
            }
        }
        let (git, ledger, secrets) = (
            Git::with_snapshots(&task_state.task.root, &call.env, &call.app.home),
            task_state.ledger.clone(),
            Secrets::of(&call.env),
        );
        let (named, callers_git) = (self.also_publish.clone(), task_state.git(call));
        let (users_git, env) = (Git::new(&task_state.task.root, &call.env), call.env.clone());
        let merge_subject = format!(" of {}", task_state.task.key);
        blocking(move || {
            let allowed = named.iter().map(|name| callers_git.require_commit(name, "--also-publish"));
            let provenance = Provenance {
                ledger: &ledger,
                tip: &wanted.commit,
                rounds: &rounds,
                merge_subject: &merge_subject,
                trunk: wanted.base.as_deref().or_else(|| Destination::trunk(&users_git)),
                allowed: &allowed.collect::<Result<Vec<_>>>()?,
            };
            let destination = Destination::find(&users_git, &env, &wanted)?;
            let diff_summary = destination.diff_summary(&git, &wanted, ledger.anchor.as_ref())?;
            let Destination { remote, target, bases, outgoing, .. } = destination;
            let line = |commit: &Commit| secrets.hide(&commit.line);
            let commits = outgoing.commits.iter().map(line).collect();
            let mut publication =
                Publication { remote, target, bases, diff_summary, commits, ..Default::default() };
            let (own, foreign) = provenance.own_and_foreign(&git, &outgoing)?;
            publication.foreign = foreign.iter().map(line).collect();
            for commit in &own {
                if let Some(name) = secrets.name_of_one_in(&git.message_and_patch(&commit.id)?) {
                    publication.holding_secrets.insert(line(commit), name.into());
                }
            }
            Ok(publication)
        })
        .await
    }

    pub async fn ship(&self, call: &Call, task_state: &TaskState, spec: HandoffSpec) -> Result<Run> {
        if spec.action == Action::Pr && call.env.find_program("gh").is_none() {
            return Err(Error::new(Kind::NotFound, "`gh` is not on PATH, so nothing was pushed")
                .hint("Install the GitHub CLI and log in, or use --action push."));
        }
        let call = Call { project_root: Some(task_state.task.root.clone()), ..call.clone() };
        let options = RunOptions {
            task_type: Some(TaskType::ReleaseHandoff),
            // The plan's approval covers it.
            approve_setup: true,
            task_key: Some(task_state.task.key.to_string()),
            ..Default::default()
        };
        let given = RunOverrides { roster: Some(Vec::new()), handoff: Some(spec), ..Default::default() };
        creation::create_for_daemon(&call, options, given).await
    }
}

impl Operation for Release {
    const NAME: &'static str = "handoff.release";
    const ACCESS: Access = Access::Write;
    type Output = StartAnswer;

    async fn run(self, call: Call) -> Result<StartAnswer> {
        let task_state = TaskState::of(&call, &self.task.key).await?;
        let draft = self.draft(&call, &task_state).await?;
        if self.dry_run {
            let outcome = format!("{}\nThis was a dry run, and nothing was pushed.", draft.shown());
            return Ok(StartAnswer::DryRun(Box::new(StepOutcome::new(
                outcome,
                DryRun {
                    dry_run: true,
                    foreign_commits: draft.commits_that_stop_it(),
                    commits_with_secrets: draft.holding_secrets,
                    diff_summary: draft.diff_summary,
                    handoff: draft.spec,
                    bases: draft.bases,
                    body_file: draft.body_file,
                },
            ))));
        }
        if let Some(stop) = draft.stopped(&task_state) {
            return Ok(StartAnswer::ActionRequired(Box::new(stop)));
        }
        if draft.spec.action == Action::Pr && self.base.is_none() {
            let mut pending = draft.pending(&task_state);
            let flags = self.remote.iter().map(|remote| ("remote", remote));
            let flags = flags.chain(self.base_remote.iter().map(|remote| ("base-remote", remote)));
            let flags = flags.chain(self.branch.iter().map(|branch| ("branch", branch)));
            for (flag, value) in flags.chain(self.also_publish.iter().map(|commit| ("also-publish", commit)))
            {
                pending.next_command += &format!(" --{flag} {}", text::shell_word(value));
            }
            return Ok(StartAnswer::ActionRequired(Box::new(pending)));
        }
        if draft.spec.action != Action::Skip {
            call.console.print_progress(&text::strip_controls(&draft.commits_shown())).await;
        }
        let run = self.ship(&call, &task_state, draft.spec).await?;
        progress_view::follow_to_end(&call, &run.id, 0, None).await.map(StartAnswer::from)
    }
}
