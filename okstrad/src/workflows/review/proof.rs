//! A review's proof: asks one worker for a test and a fix for each finding that matters, and tries them.

use serde_json::{Value, json};

use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::convergence::Finding;
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::ids::WorkerId;
use crate::engine::progress::Scoped;
use crate::engine::proof::{self, ProofStep};
use crate::engine::results::{Verdict, WorkerResult};
use crate::engine::shorten;
use crate::runtime::prompts::Batch;
use crate::runtime::test_runner::TEST_TIMEOUT;
use crate::runtime::turn::Turn;
use crate::runtime::{convergence, dispatch, reproduction};
use crate::store::events::Event;
use crate::support::error::{Error, Result};
use crate::workers::providers::COMMAND;

const MAX_PLACES: usize = 8;
const MAX_FINDING_BYTES: usize = 6 * 1024;
const MAX_EARLIER_TEST_BYTES: usize = 24 * 1024;

pub fn batch(turn: &Turn, round: u32) -> Result<Batch> {
    let findings = convergence::state_of(turn.view())?.to_prove(round);
    let material = json!({"findings": findings.into_iter().map(finding_for_prover).collect::<Vec<_>>()});
    let tests = json!({
        "system": std::env::consts::OS,
        "minutes": TEST_TIMEOUT.as_secs() / 60,
        "setup": turn.run().spec.reproduce.as_ref().map(|spec| &spec.setup),
    });
    let batch = Batch::same_for(DispatchKind::Prove(round), prover(turn.view()), &material);
    Ok(batch.with("tests", tests).with("repairs", round > 1))
}

/// An agent CLI if there is one, since a user's own program may not know this kind of call.
fn prover(at: Scoped) -> Option<WorkerId> {
    let is_a_program =
        |worker: &WorkerId| at.run().spec.seat(worker).is_some_and(|seat| seat.launch.adapter == COMMAND);
    at.available().into_iter().min_by_key(is_a_program)
}

fn finding_for_prover(finding: &Finding) -> Value {
    let places: Vec<_> =
        citations(&finding.evidence).take(MAX_PLACES).map(|cited| cited.location()).collect();
    let mut shown = json!({
        "id": finding.id,
        "severity": finding.judged_severity(),
        "summary": finding.summary,
        "detail": finding.detail,
        "places": places,
        "suggestion": finding.suggestion,
    });
    let objections = finding.votes.iter().filter(|vote| vote.verdict != Verdict::Survives || vote.intended);
    let objections: Vec<_> = objections.map(|vote| &vote.reason).collect();
    if !objections.is_empty() {
        shown["objections"] = json!(objections);
    }
    if let Some(fix) = &finding.same_fix {
        shown["sameFix"] = json!(fix);
    }
    let mut shown = shorten::json(shown, MAX_FINDING_BYTES);
    if let Some(earlier) = &finding.reproduction {
        shown["earlierTest"] = shorten::json(json!(earlier), MAX_EARLIER_TEST_BYTES);
    }
    shown
}

pub async fn execute(turn: &Turn, step: ProofStep) -> Result<()> {
    match step {
        ProofStep::Retest => super::retests::run_next(turn).await,
        ProofStep::Take(round) => take(turn, round).await,
        ProofStep::RunTest => run_next_test(turn).await,
        ProofStep::Skip(round) => skip(turn, round).await,
    }
}

async fn take(turn: &Turn, round: u32) -> Result<()> {
    let answer =
        convergence::results(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Prove(round))
            .await?
            .pop();
    let offered =
        if let Some((_, WorkerResult::Proofs(offered))) = answer { offered.proofs } else { Vec::new() };
    let mut state = convergence::state_of(turn.view())?.clone();
    let tests = state.take_proofs(round, &offered);
    convergence::save(turn, state, Vec::new(), Event::ProofsTaken { round, tests }).await
}

async fn run_next_test(turn: &Turn) -> Result<()> {
    let mut state = convergence::state_of(turn.view())?.clone();
    let (finding, proof) =
        state.proof.next_test().cloned().ok_or_else(|| Error::internal("no test is queued"))?;
    // With the round, so that a test which timed out on a first build can be sent again as it is.
    let label = format!("{finding}-r{}", state.proof.rounds);
    let event = match reproduction::try_proof(turn, &mut state, &label, &proof).await {
        Ok(outcome) => {
            let event = Event::FindingTested { finding: finding.clone(), status: outcome.status };
            state.record_proof(&finding, outcome);
            event
        }
        // The findings stand without their tests. If the run was cancelled, saving fails too.
        Err(error) => {
            let why =
                format!("{}. {}", error.message.trim_end_matches('.'), error.hint).trim_end().to_owned();
            state.proof.skip(why.clone());
            Event::ProofSkipped { why }
        }
    };
    convergence::save(turn, state, Vec::new(), event).await
}

async fn skip(turn: &Turn, round: u32) -> Result<()> {
    let run = &turn.run().id;
    let mut tx = turn.write().await?;
    // Read again within the transaction, since a queued call may have started in the meantime.
    let progress = turn.app.store.progress(run).await?;
    let Some(why) = proof::obstacle(progress.whole_run(), round) else { return Ok(()) };
    for call in progress.whole_run().batch(DispatchKind::Prove(round)) {
        dispatch::give_up(&turn.app, &mut tx, run, call, Fault::new(FaultKind::Abandoned, &why)).await?;
    }
    let mut state = convergence::state_of(turn.view())?.clone();
    state.proof.skip(why.clone());
    tx.put_convergence(run, turn.scope(), state).await?;
    tx.commit(run, Event::ProofSkipped { why }).await
}
