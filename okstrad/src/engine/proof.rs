//! The steps of a review's proof, which comes after the votes. It never makes the review wait or fail.

use std::time::Duration;

use super::attempt::Invocation;
use super::convergence::Convergence;
use super::dispatch::DispatchKind;
use super::progress::Scoped;
use super::retry;
use super::run::{Budget, RunSpec};
use super::step::Step;

/// For all of a review's tests together.
pub const TIME_FOR_TESTS: Duration = Duration::from_mins(10);
pub const OUT_OF_TIME: &str = "the review's ten minutes for tests are spent";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProofStep {
    /// Before the workers are asked: runs the test of a finding from an earlier review.
    Retest,
    /// Queues the tests that the prover gave in this round.
    Take(u32),
    RunTest,
    Skip(u32),
}

/// `None` once the proof is over, or if the run has none.
pub(super) fn steps(at: Scoped) -> Option<Vec<Step>> {
    let state = at.convergence().filter(|_| at.run().spec.proves())?;
    if state.proof.next_test().is_some() {
        return Some(vec![ProofStep::RunTest.into()]);
    }
    let round = state.proof.next_round()?;
    let kind = DispatchKind::Prove(round);
    if state.to_prove(round).is_empty() {
        None
    } else if obstacle(at, round).is_some() {
        Some(vec![ProofStep::Skip(round).into()])
    } else {
        Some(at.batch_then(kind, ProofStep::Take(round)))
    }
}

/// Why the prover's call of this round would be wasted, or would make the review wait.
pub fn obstacle(at: Scoped, round: u32) -> Option<String> {
    let run = at.run();
    let call = at.batch(DispatchKind::Prove(round)).next();
    if call.is_some_and(|call| call.is_settled() || call.is_running()) {
        return None;
    }
    // A deep review's summary needs a call too, and would wait for it.
    let max_calls = run.budget.max_calls.map(|calls| calls.saturating_sub(run.spec.is_deep().into()));
    let why = if at.convergence().is_some_and(|state| time_left(&run.spec, state).is_zero()) {
        OUT_OF_TIME
    } else if retry::spent_budget(Budget { max_calls, ..run.budget }, &at.progress.invocations).is_some() {
        "the budget for agent calls is spent"
    } else if call.and_then(Invocation::last_fault).is_some_and(|fault| fault.kind.is_waited_out()) {
        "the prover's provider is overloaded, or at its usage limit"
    } else if at.available().is_empty() {
        "no worker is left to write the tests"
    } else {
        return why_no_test_can_run(&run.spec);
    };
    Some(why.into())
}

pub fn why_no_test_can_run(spec: &RunSpec) -> Option<String> {
    let tests = spec.reproduce.as_ref()?;
    let unapproved = if !tests.setup.is_empty() && !tests.setup_approved {
        Some("worktree.setup")
    } else {
        (!spec.sandbox.unapproved().is_empty()).then_some("sandbox setting")
    };
    let remedy = |what| format!("the project's {what} is not approved. Pass --approve-setup to allow it");
    spec.sandbox.missing().map(String::from).or(unapproved.map(remedy))
}

/// How much longer the run's tests may take. Only a review has a limit.
pub fn time_left(spec: &RunSpec, state: &Convergence) -> Duration {
    match spec.review {
        Some(_) => TIME_FOR_TESTS.saturating_sub(Duration::from_secs_f64(state.proof.seconds_spent)),
        None => Duration::MAX,
    }
}
