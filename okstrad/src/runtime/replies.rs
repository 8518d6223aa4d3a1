//! Reads a reply, and checks what it cites against the commit that its worker was looking at.

use std::path::Path;

use super::app::App;
use super::finding_lists::recall::recalled;
use super::{stage_workspace, worktrees};
use crate::contracts::readers;
use crate::engine::attempt::{Attempt, Fault, FaultKind, Invocation, Remedy};
use crate::engine::evidence::Evidence;
use crate::engine::finding_list::recall::set_repeats_aside;
use crate::engine::results::WorkerResult;
use crate::engine::run::Run;
use crate::engine::work::{Experiment, FactOutcome};
use crate::git::Git;
use crate::git::citations::Snapshot;
use crate::support::error::Result;
use crate::support::limits::RESULT_BYTES;
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, text};

/// This much of an experiment's log goes into later prompts, since a confined worker may be unable to open the file.
const EXPERIMENT_OUTPUT_BYTES: usize = 1000;

pub async fn read_and_check(
    app: &App,
    run: &Run,
    invocation: &Invocation,
    reply: String,
) -> Result<Result<WorkerResult, Fault>> {
    if reply.trim().is_empty() {
        return Ok(Err(Fault::new(FaultKind::EmptyResult, "the reply was empty")));
    }
    let env = app.environment(&run.id)?;
    let progress = app.store.progress(&run.id).await?;
    let (commit, base) = stage_workspace::commits(&progress, invocation.scope)?;
    let worktree = worktrees::of_invocation(app, run, invocation)?;
    let roots =
        [worktree.path(), &run.spec.checkout, &run.root].map(|root| root.to_string_lossy().into_owned());
    let default_tickets =
        if run.spec.tickets.is_empty() { vec![run.task.id.clone()] } else { run.spec.tickets.clone() };
    let kind = invocation.kind;
    let inputs = app.home.run_inputs(&run.id);
    let logs = worktrees::experiments_folder(run, &invocation.worker);
    let git = Git::with_snapshots(&run.root, &env, &app.home);
    let checkout = Git::new(&run.spec.checkout, &env);
    let fail_on_severity = run.spec.review.as_ref().and_then(|review| review.fail_on);
    let is_last_try = is_last_try(invocation);
    let known = if progress.since().is_some() { recalled(app, &progress).await?.known } else { Vec::new() };
    blocking(move || {
        let secrets = Secrets::of(&env);
        let validate = |mut result| {
            readers::require_fit(&mut result, kind, progress.run.task_type, &progress.ledger)?;
            readers::check_unread_parts(&mut result, fail_on_severity, is_last_try).map(|()| result)
        };
        let mut result = match readers::read(kind, &secrets.hide(&reply)).and_then(validate) {
            Ok(result) => result,
            Err(why) => return Ok(Err(Fault::new(FaultKind::UnreadableResult, text::clip(&why, 4000)))),
        };
        for claim in result.analysis_mut().into_iter().flat_map(|analysis| &mut analysis.findings) {
            secrets.restore_words(&mut claim.repro)?;
            secrets.restore_words(&mut claim.edits)?;
            claim.ticket_ids.sort();
            claim.ticket_ids.dedup();
            if claim.ticket_ids.is_empty() {
                claim.ticket_ids = default_tickets.clone();
            }
        }
        match &mut result {
            WorkerResult::Proofs(proofs) => secrets.restore_words(proofs)?,
            WorkerResult::Plan(plan) => secrets.restore_words(plan)?,
            WorkerResult::Account(account) => {
                secrets.restore_words(&mut account.commit_subject)?;
                secrets.restore_words(&mut account.out_of_plan_edits)?;
            }
            WorkerResult::Experiments { checks } => {
                save_experiments(checks, &logs, worktree.path(), &secrets)?
            }
            _ => {}
        }
        result.evidence_mut().into_iter().for_each(|evidence| convert_input_citation(evidence, &inputs));
        let snapshot = Snapshot {
            git: &git,
            commit: &commit,
            base: base.as_deref(),
            worktree: &worktree,
            checkout: &checkout,
            roots: &roots,
            secrets: &secrets,
        };
        snapshot.check(result.evidence_mut())?;
        if let WorkerResult::Analysis(analysis) = &mut result
            && !known.is_empty()
        {
            set_repeats_aside(analysis, &known);
        }
        Ok(Ok(result))
    })
    .await
}

fn is_last_try(invocation: &Invocation) -> bool {
    let mut faults = invocation.counted_attempts().iter().filter_map(Attempt::fault);
    faults.any(|fault| fault.kind.remedy() == Remedy::SpendRetry)
}

/// Saves each check's plan, command and log in the worker's folder. A check without a log counts as not run.
fn save_experiments(
    checks: &mut [Experiment],
    folder: &Path,
    worktree: &Path,
    secrets: &Secrets,
) -> Result<()> {
    for (check, number) in checks.iter_mut().zip(1..) {
        let inside = |root: &Path| {
            root.join(&check.log)
                .canonicalize()
                .ok()
                .filter(|path| root.canonicalize().is_ok_and(|root| path.starts_with(root)))
        };
        let found = inside(folder).or_else(|| inside(worktree)).filter(|_| !check.command.is_empty());
        match found.and_then(|path| {
            Some((files::read_up_to(&path, RESULT_BYTES).ok().filter(|log| !log.is_empty())?, path))
        }) {
            Some((log, path)) => {
                let kept =
                    inside(folder).map_or_else(|| folder.join(format!("check-{number}.log")), |_| path);
                let log = secrets.hide_bytes(log);
                check.output = text::decode_lossy(&log[log.len().saturating_sub(EXPERIMENT_OUTPUT_BYTES)..]);
                files::write(&kept, log)?;
                check.log = kept.display().to_string();
            }
            None => check.outcome = FactOutcome::NotRun,
        }
    }
    files::write_json(&folder.join("checks.json"), &checks)
}

/// Turns a citation of an input file, such as the check's log, into a note, since it is not in the repository.
fn convert_input_citation(evidence: &mut Evidence, inputs: &Path) {
    if let Evidence::File(cited) = evidence
        && let Ok(name) = Path::new(&cited.path).strip_prefix(inputs)
        && inputs.join(name).is_file()
    {
        *evidence =
            Evidence::Note { note: format!("{}: {}", name.display(), cited.quote.as_deref().unwrap_or("")) };
    }
}
