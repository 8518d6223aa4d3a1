//! `okstra agent-prompt materialize`: publishes a run's prompts one at a time.

use std::path::{Path, PathBuf};

use super::invocation_selector::has_id_or_label;
use super::jobs_file::{self, Job, JobsFile, assignment_ref};
use super::json_files::read_json;
use super::standalone::{self, StandalonePrompt};
use super::target::{StepTarget, ensure_published, invocations_of};
use crate::commands::runs::options::RunOptions;
use crate::commands::step_order::require_ready;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::driver;
use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::step::RunStep;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::prompts;
use crate::runtime::roster::seat_called;
use crate::runtime::turn::Turn;
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::{limits, text};

params! {
    pub struct Assignment {
        /// The duty that you expect the prompt to have, such as diagnosis-worker
        #[arg(long)]
        pub audience: Option<String>,
        /// initial/<worker>, reverify/<worker>, critic/<scope>, grouping/<worker> or report/<worker>
        #[arg(long, value_name = "REF")]
        pub assignment_ref: Option<String>,
        /// initial, grouping, reverify-r<N>, critic, critic-verify or report
        #[arg(long, value_name = "KIND")]
        pub dispatch_kind: Option<DispatchKind>,
        #[arg(long, value_name = "WORKER")]
        pub worker_id: Option<String>,
        /// Your own name for the invocation, which later commands accept
        #[arg(long, value_name = "ID")]
        pub invocation_id: Option<String>,
        /// The accepted invocation or attempt of the same worker that this one follows
        #[arg(long, value_name = "ID")]
        pub source_role_execution_ref: Option<String>,
        /// A file listing the report writer's errors, for it to fix in a new invocation
        #[arg(long, value_name = "FILE")]
        pub corrections: Option<PathBuf>,
    }

    /// Publish a prompt: the same bytes that the driver would send
    pub struct Materialize {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        #[command(flatten)]
        #[serde(flatten)]
        pub assignment: Assignment,
        /// A JSON list of assignments, each with the flags above in camelCase
        #[arg(long, value_name = "FILE")]
        pub batch: Option<PathBuf>,
        /// Write a jobs file for what was published
        #[arg(long, value_name = "FILE")]
        pub jobs_out: Option<PathBuf>,
        /// With no run: the request for a standalone prompt
        #[arg(long, value_name = "FILE")]
        pub brief: Option<PathBuf>,
        /// With no run: the task type. Default: the first whose analysers are this audience
        #[arg(long = "type", visible_alias = "task-type", value_name = "TYPE")]
        #[serde(rename = "type")]
        pub task_type: Option<TaskType>,
        /// With no run: where the standalone prompt goes. Its contracts are frozen beside it
        #[arg(long, value_name = "FILE")]
        pub output: Option<PathBuf>,
    }
}

outputs! {
    #[serde(untagged)]
    pub enum Materialized {
        JobsFile(JobsFile),
        Jobs {
            /// The first job's fields, repeated at the top level.
            #[serde(flatten)]
            first: Option<Box<Job>>,
            jobs: Vec<Job>,
        },
        Standalone(StandalonePrompt),
    }
}

fn usage(message: &str) -> Error {
    Error::new(Kind::Usage, message).hint("See `okstra agent-prompt materialize --help`.")
}

impl Assignment {
    /// Validates as much as possible before publishing the batch, so that an error changes nothing.
    async fn publish(&self, call: &Call, turn: &mut Turn) -> Result<Vec<Invocation>> {
        let kind = self.dispatch_kind.ok_or_else(|| usage("--dispatch-kind is needed"))?;
        let kind = if self.audience.as_deref() == Some("implementation-verifier") {
            DispatchKind::Initial
        } else {
            turn.view().meant_by(kind)
        };
        let (role, worker_name) = self.assignment_ref.as_deref().map_or((None, None), |reference| {
            reference
                .split_once('/')
                .map_or((Some(reference), None), |(role, worker_name)| (Some(role), Some(worker_name)))
        });
        let expected_role = if kind == DispatchKind::CriticVerify { "reverify" } else { kind.operation() };
        if role.is_some_and(|role| {
            role != expected_role
                && !(role == "initial" && kind.writes())
                && role != kind.operation()
                && role != kind.public_name(turn.scope())
        }) {
            return Err(Error::new(Kind::Refused, format!("that assignment has no {kind} prompt"))
                .hint(format!("Use --assignment-ref {expected_role}/….")));
        }
        let contracts = prompts::contracts_of(&mut call.app.store.read().await?, turn.run()).await?;
        let (_, duty) = contracts.operation(kind.operation(), turn.run().task_type.as_str())?;
        if let Some(audience) = self.audience.as_ref().filter(|audience| **audience != duty) {
            return Err(Error::new(
                Kind::Refused,
                format!("this assignment does not have the audience {audience}"),
            )
            .hint(format!("Use --audience {duty}.")));
        }
        let roster = &turn.run().spec.roster;
        let named = [
            worker_name.filter(|_| kind != DispatchKind::Critic),
            // A lead may call the critic by its job, as in `critic-scope`.
            self.worker_id
                .as_deref()
                .filter(|id| !id.starts_with("critic") || seat_called(roster, id).is_ok()),
        ];
        let seats = named
            .into_iter()
            .flatten()
            .map(|name| Ok(seat_called(roster, name)?.id.clone()))
            .collect::<Result<Vec<_>>>()?;
        if seats.first() != seats.last() {
            return Err(usage("--worker-id and --assignment-ref name different workers"));
        }
        self.check_source(turn, seats.first())?;

        match &self.corrections {
            Some(path) if kind == DispatchKind::Report => self.publish_corrections(call, turn, path).await?,
            Some(_) => return Err(usage("--corrections is only for the report writer")),
            None => ensure_published(turn, kind).await?,
        }
        let mut invocations = invocations_of(turn.view(), kind, seats.first().map(|id| id.as_str()))?;
        if kind == DispatchKind::Report {
            invocations.drain(..invocations.len() - 1);
        }
        self.label(turn, &mut invocations[0]).await?;
        Ok(invocations)
    }

    fn check_source(&self, turn: &Turn, worker: Option<&WorkerId>) -> Result<()> {
        let Some(source) = &self.source_role_execution_ref else { return Ok(()) };
        let is_source = |candidate: &Invocation| {
            has_id_or_label(candidate, source) || assignment_ref(candidate) == *source
        };
        let mut accepted = turn
            .view()
            .accepted(DispatchKind::Initial)
            .filter(|candidate| worker.is_none_or(|worker| candidate.worker == *worker));
        let refusal = || {
            Error::new(Kind::Refused, format!("`{source}` is not that worker's accepted analysis"))
                .hint("Give its invocation id, or leave the flag out.")
        };
        accepted.find(|candidate| is_source(candidate)).map(drop).ok_or_else(refusal)
    }

    async fn publish_corrections(&self, call: &Call, turn: &mut Turn, path: &Path) -> Result<()> {
        let corrections =
            Secrets::of(&call.env).hide(&call.read_text(path, "the corrections", limits::BRIEF_BYTES)?);
        let last = turn.view().batch(DispatchKind::Report).last().map(|last| last.id.clone());
        if let Some(last) = last
            && serde_json::from_str::<serde_json::Value>(
                &turn.app.store.read().await?.briefing(&last).await?.input,
            )?["corrections"]
                == corrections
        {
            return Ok(());
        }
        require_ready(turn, RunStep::Assemble, "correct the report's prose")?;
        let batch = driver::batches::compose(turn, DispatchKind::Report).await?;
        prompts::publish(turn, batch.with("corrections", corrections)).await?;
        turn.reload().await
    }

    async fn label(&self, turn: &mut Turn, invocation: &mut Invocation) -> Result<()> {
        let Some(label) = self.invocation_id.as_ref().filter(|label| !has_id_or_label(invocation, label))
        else {
            return Ok(());
        };
        if invocation.label.is_some()
            || turn.progress.invocations.iter().any(|other| has_id_or_label(other, label))
        {
            return Err(Error::new(
                Kind::Refused,
                format!("the id `{label}` is taken, or this invocation has another"),
            )
            .hint(format!("Refer to it as {}.", invocation.id)));
        }
        invocation.label = Some(text::clip(label, 200));
        let mut tx = turn.write().await?;
        let stored =
            tx.invocations(&turn.run().id).await?.into_iter().find(|candidate| candidate.id == invocation.id);
        tx.update_invocation(&Invocation {
            label: invocation.label.clone(),
            ..stored.unwrap_or(invocation.clone())
        })
        .await?;
        tx.commit(
            &turn.run().id,
            Event::InvocationLabelled { invocation: invocation.id.clone(), label: label.clone() },
        )
        .await?;
        turn.reload().await
    }
}

impl Materialize {
    fn standalone(&self, call: &Call) -> Result<StepOutcome<StandalonePrompt>> {
        let path =
            call.path(self.output.as_deref().ok_or_else(|| usage("a standalone prompt needs --output"))?);
        let brief = RunOptions { brief: self.brief.clone(), ..Default::default() }.text(call)?;
        let brief = brief.ok_or_else(|| usage("a standalone prompt needs --brief"))?;
        if self.assignment.dispatch_kind.is_some_and(|kind| kind != DispatchKind::Initial) {
            return Err(usage("only an initial prompt can be standalone: the others need a run's findings"));
        }
        standalone::publish(call, path, &brief, self.task_type, self.assignment.audience.as_deref())
    }
}

step!(Materialize, "agent-prompt.materialize", Write, Materialized, |self, call| {
    if !self.target.selector.is_given() && (self.output.is_some() || self.brief.is_some()) {
        return Ok(self.standalone(&call)?.map(Materialized::Standalone));
    }
    let assignments = match &self.batch {
        None => vec![self.assignment.clone()],
        Some(path) => {
            let file = read_json(&call, path, "the batch")?;
            let listed = file.get("assignments").or(file.get("jobs")).unwrap_or(&file).clone();
            serde_json::from_value(listed)
                .map_err(|error| usage(&format!("the batch is not a list of assignments: {error}")))?
        }
    };
    let mut turn = self.target.turn(&call, &[self.batch.clone(), self.jobs_out.clone()]).await?;
    let mut published = Vec::new();
    for assignment in &assignments {
        published.extend(assignment.publish(&call, &mut turn).await?);
    }
    if self.batch.is_some() || self.jobs_out.is_some() {
        return Ok(jobs_file::write_jobs(&call, &turn, &published, self.jobs_out.as_ref())
            .await?
            .map(Materialized::JobsFile));
    }
    let jobs = jobs_file::jobs(&turn, &published).await?;
    let details = Materialized::Jobs { first: jobs.first().cloned().map(Box::new), jobs: jobs.clone() };
    Ok(StepOutcome::of(&turn.progress, format!("Published:\n{}", jobs_file::listing(&jobs)), details))
});
