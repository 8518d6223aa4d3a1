//! Publishing prompts one by one, inside a run or with none, and the contracts that they are made from.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::batches::{self, assignment_ref};
use super::{Place, StepOutcome, ensure_published, read_json, require, share_of, step};
use crate::config::user::UserConfig;
use crate::contracts::frozen::{Contracts, FORMAT};
use crate::contracts::prompt;
use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::Step;
use crate::engine::task::TaskType;
use crate::ops::registry::{Registry, params};
use crate::ops::roster::Providers;
use crate::ops::selector::Selector;
use crate::ops::start::RunOptions;
use crate::ops::{Call, Turn, prompts};
use crate::store::events::Event;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{files, limits, text};

pub fn register(registry: &mut Registry) {
    registry.add::<ResolveOperation>().add::<Materialize>().add::<Refreeze>();
}

params! {
    /// Show an operation's duty, role and worker count, and each slot's provider and model
    pub struct ResolveOperation {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// initial, grouping, reverify, critic, critic-verify or report, or a task type for its analysers
        #[arg(long, value_name = "OP", required = true)]
        pub operation: String,
    }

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
        /// A name of your own for the invocation, which later commands then take
        #[arg(long, value_name = "ID")]
        pub invocation_id: Option<String>,
        /// The accepted invocation or attempt of the same worker that this one follows
        #[arg(long, value_name = "ID")]
        pub source_role_execution_ref: Option<String>,
        /// A file with the report writer's errors, for it to mend in a new invocation
        #[arg(long, value_name = "FILE")]
        pub corrections: Option<PathBuf>,
    }

    /// Publish a prompt: the same bytes that the driver would send
    pub struct Materialize {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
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

    /// Replace frozen contracts with today's. Only for when the user asks; published prompts stay as they are
    pub struct Refreeze {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Those beside this standalone prompt, instead of a run's
        #[arg(long, value_name = "FILE")]
        pub prompt: Option<PathBuf>,
    }
}

step!(ResolveOperation, "agent-prompt.resolve-operation", Read, |self, call| {
    let run = match self.selector.resolve(&call).await {
        Ok(run) if self.selector.is_given() || run.state.is_active() => Some(run),
        Err(error) if self.selector.is_given() => return Err(error),
        Ok(_) | Err(_) => None,
    };
    let (contracts, mut seats) = match &run {
        Some(run) => {
            (prompts::contracts_of(&mut call.app.store.read().await?, run).await?, run.spec.roster.clone())
        }
        None => (
            Contracts::current(&call.app.home)?,
            Providers { config: &UserConfig::load(&call.app.home)?, env: &call.env, mcp_servers: &[] }
                .roster(&[])?,
        ),
    };
    let of_the_run = run.as_ref().map_or(TaskType::ProjectAnalysis, |run| run.task_type);
    let (name, task_type) = self
        .operation
        .parse()
        .map_or((self.operation.as_str(), of_the_run), |task_type| ("initial", task_type));
    let (operation, duty) = contracts.operation(name, task_type.as_str())?;
    if operation.count == "one" {
        let progress = match &run {
            Some(run) => call.app.store.read().await?.progress(&run.id).await?.available(),
            None => Vec::new(),
        };
        let available =
            if progress.is_empty() { seats.iter().map(|seat| seat.id.clone()).collect() } else { progress };
        let holder = prompts::holder(name.parse().unwrap_or(DispatchKind::Report), &available).cloned();
        seats.retain(|seat| Some(&seat.id) == holder.as_ref());
    }
    let model = |seat: &crate::engine::run::Seat| seat.model.as_ref().map(|model| model.name.clone());
    let rows: Vec<_> = seats
        .iter()
        .map(|seat| {
            vec![
                format!("  {}", seat.id),
                seat.provider.clone(),
                model(seat).unwrap_or("its default model".into()),
            ]
        })
        .collect();
    let slots: Vec<_> = seats
        .iter()
        .map(|seat| json!({"workerId": seat.id, "provider": seat.provider, "model": model(seat)}))
        .collect();
    let outcome = format!(
        "{name}: duty {duty}, role {}, {}\n{}",
        operation.role,
        text::count(seats.len(), "worker"),
        text::table(&rows)
    );
    Ok(StepOutcome::new(
        outcome,
        json!({"operation": name, "duty": duty, "role": operation.role, "count": seats.len(), "slots": slots}),
    ))
});

fn usage(message: &str) -> Error {
    Error::new(Kind::Usage, message).hint("See `okstra agent-prompt materialize --help`.")
}

impl Assignment {
    /// Checks everything that it can before the batch is published, so that a refusal changes nothing.
    async fn publish(&self, call: &Call, turn: &mut Turn) -> Result<Vec<Invocation>> {
        let kind = self.dispatch_kind.ok_or_else(|| usage("--dispatch-kind is needed"))?;
        let kind = if self.audience.as_deref() == Some("implementation-verifier") {
            DispatchKind::Initial
        } else {
            turn.progress.meant_by(kind)
        };
        let (role, holder) = self.assignment_ref.as_deref().map_or((None, None), |reference| {
            reference
                .split_once('/')
                .map_or((Some(reference), None), |(role, holder)| (Some(role), Some(holder)))
        });
        let right_role = if kind == DispatchKind::CriticVerify { "reverify" } else { kind.operation() };
        if role.is_some_and(|role| {
            role != right_role
                && !(role == "initial" && kind.writes())
                && role != kind.operation()
                && role != kind.public_name(turn.progress.scope)
        }) {
            return Err(Error::new(Kind::Refused, format!("that assignment does not hold a {kind} prompt"))
                .hint(format!("Use --assignment-ref {right_role}/….")));
        }
        let contracts = prompts::contracts_of(&mut call.app.store.read().await?, turn.run()).await?;
        let (_, duty) = contracts.operation(kind.operation(), turn.run().task_type.as_str())?;
        if let Some(audience) = self.audience.as_ref().filter(|audience| **audience != duty) {
            return Err(Error::new(
                Kind::Refused,
                format!("this assignment does not hold the audience {audience}"),
            )
            .hint(format!("Use --audience {duty}.")));
        }
        let roster = &turn.run().spec.roster;
        let named = [
            holder.filter(|_| kind != DispatchKind::Critic),
            self.worker_id.as_deref().filter(|id| !id.starts_with("critic")),
        ];
        let seats = named
            .into_iter()
            .flatten()
            .map(|name| Ok(crate::ops::roster::seat_called(roster, name)?.id.clone()))
            .collect::<Result<Vec<_>>>()?;
        if seats.first() != seats.last() {
            return Err(usage("--worker-id and --assignment-ref name different workers"));
        }
        self.check_source(turn, seats.first())?;

        match &self.corrections {
            Some(path) if kind == DispatchKind::Report => self.correct(call, turn, path).await?,
            Some(_) => return Err(usage("--corrections is only for the report writer")),
            None => ensure_published(turn, kind).await?,
        }
        let mut share = share_of(&turn.progress, kind, seats.first().map(|id| id.as_str()))?;
        if kind == DispatchKind::Report {
            share.drain(..share.len() - 1);
        }
        self.label(turn, &mut share[0]).await?;
        Ok(share)
    }

    fn check_source(&self, turn: &Turn, worker: Option<&crate::engine::ids::WorkerId>) -> Result<()> {
        let Some(source) = &self.source_role_execution_ref else { return Ok(()) };
        let names_it =
            |each: &Invocation| super::native::is_called(each, source) || assignment_ref(each) == *source;
        let mut own = turn
            .progress
            .accepted(DispatchKind::Initial)
            .filter(|each| worker.is_none_or(|worker| each.worker == *worker));
        let refusal = || {
            Error::new(Kind::Refused, format!("`{source}` is not that worker's accepted analysis"))
                .hint("Give its invocation id, or leave the flag out.")
        };
        own.find(|each| names_it(each)).map(drop).ok_or_else(refusal)
    }

    async fn correct(&self, call: &Call, turn: &mut Turn, path: &Path) -> Result<()> {
        let corrections =
            Secrets::of(&call.env).hide(&call.read_text(path, "the corrections", limits::BRIEF_BYTES)?);
        let last = turn.progress.batch(DispatchKind::Report).last().map(|last| last.id.clone());
        if let Some(last) = last
            && turn.app.store.read().await?.briefing(&last).await?.input["corrections"] == corrections
        {
            return Ok(());
        }
        require(turn, Step::Assemble, "correct the report's prose")?;
        prompts::publish_with(turn, DispatchKind::Report, Some(&corrections)).await?;
        turn.reload().await
    }

    async fn label(&self, turn: &mut Turn, invocation: &mut Invocation) -> Result<()> {
        let Some(label) =
            self.invocation_id.as_ref().filter(|label| !super::native::is_called(invocation, label))
        else {
            return Ok(());
        };
        if invocation.label.is_some()
            || turn.progress.invocations.iter().any(|other| super::native::is_called(other, label))
        {
            return Err(Error::new(
                Kind::Refused,
                format!("the id `{label}` is taken, or this invocation has another"),
            )
            .hint(format!("It answers to {}.", invocation.id)));
        }
        invocation.label = Some(text::clip(label, 200));
        let mut tx = turn.write().await?;
        let stored = tx.invocations(&turn.run().id).await?.into_iter().find(|each| each.id == invocation.id);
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

step!(Materialize, "agent-prompt.materialize", Write, |self, call| {
    if !self.place.selector.is_given() && (self.output.is_some() || self.brief.is_some()) {
        return self.standalone(&call);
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
    let mut turn = self.place.turn(&call, &[self.batch.clone(), self.jobs_out.clone()]).await?;
    let mut published = Vec::new();
    for assignment in &assignments {
        published.extend(assignment.publish(&call, &mut turn).await?);
    }
    if self.batch.is_some() || self.jobs_out.is_some() {
        return batches::write_jobs(&call, &turn, &published, self.jobs_out.as_ref()).await;
    }
    let jobs = batches::jobs(&turn, &published).await?;
    let mut details = jobs.first().cloned().unwrap_or_default();
    details["jobs"] = json!(jobs);
    Ok(StepOutcome::of(&turn.progress, format!("Published:\n{}", batches::listing(&jobs)), details))
});

/// The frozen contracts beside a standalone prompt, and the file with their digest.
fn frozen_beside(prompt: &Path) -> (PathBuf, PathBuf) {
    (prompt.with_extension("contracts.json"), prompt.with_extension("contracts.sha256"))
}

fn read_frozen(prompt: &Path) -> Result<Option<(String, String)>> {
    let (frozen, digest) = frozen_beside(prompt);
    let read = |path: &Path| files::if_present(std::fs::read_to_string(path)).while_trying("read", path);
    Ok(read(&frozen)?.zip(Some(read(&digest)?.unwrap_or_default().trim().into())))
}

fn write_frozen(prompt: &Path, (frozen, digest): &(String, String)) -> Result<()> {
    let (frozen_path, digest_path) = frozen_beside(prompt);
    files::write(&digest_path, format!("{digest}\n"))?;
    files::write(&frozen_path, frozen)
}

impl Materialize {
    fn standalone(&self, call: &Call) -> Result<StepOutcome> {
        let path =
            call.path(self.output.as_deref().ok_or_else(|| usage("a standalone prompt needs --output"))?);
        let brief = RunOptions { brief: self.brief.clone(), ..Default::default() }.text(call)?;
        let brief = brief.ok_or_else(|| usage("a standalone prompt needs --brief"))?;
        if self.assignment.dispatch_kind.is_some_and(|kind| kind != DispatchKind::Initial) {
            return Err(usage("only an initial prompt can stand alone: the others present a run's findings"));
        }
        let frozen = read_frozen(&path)?.map_or_else(|| Contracts::current(&call.app.home)?.freeze(), Ok)?;
        let contracts = Contracts::thaw(&frozen.0, &frozen.1)?;
        let duty_of = |task_type: &TaskType| {
            contracts.operation("initial", task_type.as_str()).map(|(_, duty)| duty).ok()
        };
        let of_audience = TaskType::ALL.iter().copied().find(|task_type| {
            self.assignment.audience.is_some() && duty_of(task_type) == self.assignment.audience
        });
        let task_type = self.task_type.or(of_audience).unwrap_or(TaskType::ProjectAnalysis);
        let prompt = prompt::compose(
            &contracts,
            DispatchKind::Initial,
            "initial",
            task_type,
            &prompts::request_facts(&brief),
        )?;
        if self.assignment.audience.as_ref().is_some_and(|audience| *audience != prompt.audience) {
            return Err(Error::new(
                Kind::Refused,
                format!("a {task_type} prompt does not have that audience"),
            )
            .hint(format!("Use --audience {}.", prompt.audience)));
        }
        if std::fs::read_to_string(&path).is_ok_and(|published| published != prompt.text) {
            return Err(Error::new(
                Kind::Refused,
                format!("{} holds another prompt, and a published one never changes", path.display()),
            )
            .hint("Name another file."));
        }
        write_frozen(&path, &frozen)?;
        files::write(&path, &prompt.text)?;
        let details = json!({"promptPath": path, "audience": prompt.audience, "contractsPath": frozen_beside(&path).0, "contractsDigest": frozen.1});
        Ok(StepOutcome::new(
            format!("Published {}, with its contracts frozen beside it.", path.display()),
            details,
        ))
    }
}

step!(Refreeze, "agent-prompt.refreeze-contracts", Write, |self, call| {
    let new = Contracts::current(&call.app.home)?.freeze()?;
    let (old, old_digest) = match self.prompt.as_ref().map(|prompt| call.path(prompt)) {
        Some(prompt) => {
            let none = || {
                Error::new(Kind::NotFound, format!("no contracts are frozen beside {}", prompt.display()))
                    .hint("Name a standalone prompt.")
            };
            let old = read_frozen(&prompt)?.ok_or_else(none)?;
            write_frozen(&prompt, &new).map(|()| old)?
        }
        None => {
            let turn = call.app.turn(&self.selector.resolve(&call).await?.id).await?;
            let mut tx = call.app.store.write().await?;
            let mut run = tx.run(&turn.run().id).await?;
            let old = (tx.contracts(&run.spec.contracts_digest).await?, run.spec.contracts_digest.clone());
            if old != new {
                run.spec.contracts_digest = new.1.clone();
                tx.put_contracts(&new.1, &new.0).await?;
                tx.update_run(&run).await?;
                tx.commit(&run.id, Event::ContractsRefrozen { digest: new.1.clone() }).await?;
            }
            old
        }
    };
    let (old_format, changed) = (Contracts::format_of(&old), old != new.0 || old_digest != new.1);
    let was =
        format!("{old_digest} (format {})", old_format.map_or("unknown".into(), |format| format.to_string()));
    let outcome = if changed {
        format!("Refrozen.\n  old: {was}\n  new: {} (format {FORMAT})", new.1)
    } else {
        format!("The contracts are already current: {was}")
    };
    Ok(StepOutcome::new(
        outcome,
        json!({"changed": changed, "oldDigest": old_digest, "oldFormat": old_format, "newDigest": new.1, "newFormat": FORMAT}),
    ))
});
