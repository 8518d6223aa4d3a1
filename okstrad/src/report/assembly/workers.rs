//! Each worker's attempts, time and tokens.

use std::collections::BTreeSet;

use super::Sources;
use crate::engine::accounts::Charge;
use crate::engine::attempt::{Attempt, AttemptState, Invocation, InvocationState};
use crate::engine::run::Seat;
use crate::engine::vendor;
use crate::report::model::*;

pub fn attempt_rows(invocations: &[Invocation]) -> Vec<AttemptRow> {
    let row = |invocation: &Invocation, attempt: &Attempt| AttemptRow {
        id: attempt.id.clone(),
        worker: invocation.worker.clone(),
        dispatch_kind: invocation.dispatch_kind(),
        state: attempt.status(),
        error: attempt.fault().map(|fault| fault.message.clone()),
        error_kind: attempt.fault().map(|fault| fault.kind.to_string()),
        exit_code: attempt.ending().and_then(|ending| ending.exit_code),
        runner: attempt.runner.to_string(),
        waiting_until: match attempt.state {
            AttemptState::Queued { not_before } => not_before,
            AttemptState::Running { .. } | AttemptState::Ended(_) => None,
        },
        started_at: attempt.started_at(),
        ended_at: attempt.ending().map(|ending| ending.ended_at),
        served_model: attempt.ending().and_then(|ending| ending.served_model.clone()),
        usage: attempt.ending().and_then(|ending| ending.usage),
        priced: false,
    };
    invocations
        .iter()
        .flat_map(|invocation| invocation.attempts.iter().map(move |attempt| row(invocation, attempt)))
        .collect()
}

/// The run's attempts, with a cost from the user's prices wherever the CLI reported none.
pub fn priced_attempts(sources: &Sources) -> Vec<AttemptRow> {
    let mut rows = attempt_rows(&sources.progress.invocations);
    for row in &mut rows {
        if let Some(seat) = sources.progress.run.spec.seat(&row.worker) {
            let charge = sources.prices.charge(seat, row.served_model.as_deref(), row.usage);
            (row.usage, row.priced) = (charge.usage, charge.priced);
        }
    }
    rows
}

pub fn token_usage<'a>(attempts: impl Iterator<Item = &'a AttemptRow>) -> TokenUsage {
    let calls = attempts.filter(|attempt| attempt.started_at.is_some());
    calls.map(|attempt| Charge { usage: attempt.usage, priced: attempt.priced }).collect()
}

pub fn worker_row(seat: &Seat, sources: &Sources, attempts: &[AttemptRow]) -> WorkerRow {
    let seat_attempts = || attempts.iter().filter(|attempt| attempt.worker == seat.id);
    let analysis =
        sources.analyses.iter().rfind(|(worker, _)| *worker == seat.id).map(|(_, analysis)| analysis);
    let mut invocations =
        sources.progress.invocations.iter().filter(|invocation| invocation.scope.is_current());
    let failed_a_call = invocations
        .any(|invocation| invocation.worker == seat.id && invocation.state == InvocationState::Failed);
    let served: BTreeSet<_> = seat_attempts().filter_map(|attempt| attempt.served_model.clone()).collect();
    WorkerRow {
        id: seat.id.clone(),
        provider: seat.provider.clone(),
        vendor: vendor::of(seat, &sources.progress.invocations).into(),
        status: match (seat_attempts().any(|attempt| attempt.error.is_none()), failed_a_call) {
            (true, false) => WorkerStatus::Ok,
            (true, true) => WorkerStatus::Partial,
            (false, true) => WorkerStatus::Failed,
            (false, false) => WorkerStatus::NotAsked,
        },
        summary: analysis.map(|analysis| analysis.summary.clone()).unwrap_or_default(),
        requested_model: seat.model.as_ref().map(|model| model.name.clone()),
        served_models: served.into_iter().collect(),
        seconds: seat_attempts()
            .filter_map(|attempt| Some(attempt.started_at?.duration_until(attempt.ended_at?).as_secs_f64()))
            .fold(0.0, |a, b| a + b),
        usage: token_usage(seat_attempts()),
    }
}
