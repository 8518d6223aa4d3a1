//! The jobs file: for each published prompt, its worker and the paths of the prompt and the result.

use std::path::PathBuf;

use serde_json::json;

use super::json_files;
use crate::commands::step_outcome::StepOutcome;
use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{InvocationId, WorkerId};
use crate::engine::run::Seat;
use crate::operation::call::Call;
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::{self, count};

outputs! {
    #[derive(Clone)]
    pub struct Job {
        pub invocation_id: InvocationId,
        pub label: Option<String>,
        pub worker_id: WorkerId,
        pub part: u32,
        pub provider: Option<String>,
        pub model: Option<String>,
        pub dispatch_kind: String,
        pub audience: String,
        pub assignment_ref: String,
        pub prompt_path: PathBuf,
        pub prompt_sha256: String,
        pub result_path: PathBuf,
    }

    pub struct JobsFile {
        pub jobs_file: PathBuf,
        pub jobs: Vec<Job>,
    }
}

pub fn assignment_ref(invocation: &Invocation) -> String {
    match invocation.kind {
        DispatchKind::Critic => "critic/coverage".into(),
        DispatchKind::Execute | DispatchKind::Experiment => format!("initial/{}", invocation.worker),
        DispatchKind::CriticVerify => format!("reverify/{}", invocation.worker),
        kind => format!("{}/{}", kind.operation(), invocation.worker),
    }
}

/// Returns a job for each invocation, and restores any prompt file that was edited or deleted.
pub async fn jobs(turn: &Turn, invocations: &[Invocation]) -> Result<Vec<Job>> {
    let run_files = RunFiles(turn.run());
    let mut jobs = Vec::new();
    for invocation in invocations {
        let prompt = turn.app.store.read().await?.briefing(&invocation.id).await?.prompt;
        run_files.write(&run_files.prompt(invocation), &prompt)?;
        let seat = turn.run().spec.seat(&invocation.worker);
        jobs.push(Job {
            invocation_id: invocation.id.clone(),
            label: invocation.label.clone(),
            worker_id: invocation.worker.clone(),
            part: invocation.part,
            provider: seat.map(|seat| seat.provider.clone()),
            model: seat.and_then(Seat::model_name).map(String::from),
            dispatch_kind: invocation.dispatch_kind(),
            audience: invocation.audience.clone(),
            assignment_ref: assignment_ref(invocation),
            prompt_path: run_files.prompt(invocation),
            prompt_sha256: text::sha256(&prompt),
            result_path: run_files.result(invocation),
        });
    }
    Ok(jobs)
}

pub fn listing(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        vec![
            format!("  {}", job.worker_id),
            format!("  {}", job.invocation_id),
            format!("  {}", job.prompt_path.display()),
        ]
    };
    text::table(&jobs.iter().map(row).collect::<Vec<_>>())
}

pub async fn write_jobs(
    call: &Call,
    turn: &Turn,
    invocations: &[Invocation],
    requested_path: Option<&PathBuf>,
) -> Result<StepOutcome<JobsFile>> {
    let jobs = jobs(turn, invocations).await?;
    let stem =
        format!("jobs-{}", invocations.first().map(|first| first.kind.to_string()).unwrap_or_default());
    let path =
        json_files::export(call, turn, requested_path, &stem, &json!({"run": turn.run().id, "jobs": jobs}))?;
    let outcome = format!("{} in {}\n{}", count(jobs.len(), "job"), path.display(), listing(&jobs));
    Ok(StepOutcome::of(&turn.progress, outcome, JobsFile { jobs_file: path, jobs }))
}
