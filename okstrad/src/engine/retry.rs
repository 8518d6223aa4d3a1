//! The retry rule, usage-limit waits and budgets.

use jiff::{SignedDuration, Timestamp};

use super::attempt::{Attempt, AttemptState, Fault, Invocation, InvocationState, Remedy};
use super::ids::WorkerId;
use super::run::{Budget, Hold, Limits};

const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(10);
/// A provider's reset time can be wrong, so it is tried again at least this often.
const LONGEST_RESET_WAIT: SignedDuration = SignedDuration::from_hours(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFault {
    Retry { not_before: Option<Timestamp> },
    GiveUp,
}

/// Decides what follows `fault`, given the invocation's `earlier` attempts.
pub fn after_fault(earlier: &[Attempt], fault: &Fault, now: Timestamp, limits: &Limits) -> AfterFault {
    let earlier_with = |remedy| {
        earlier.iter().filter_map(Attempt::fault).filter(|fault| fault.kind.remedy() == remedy).count()
    };
    match fault.kind.remedy() {
        Remedy::DropWorker => AfterFault::GiveUp,
        Remedy::SpendRetry if earlier_with(Remedy::SpendRetry) > 0 => AfterFault::GiveUp,
        Remedy::SpendRetry | Remedy::RetryFree => AfterFault::Retry { not_before: None },
        Remedy::WaitForReset => {
            let wait = match fault.resets_at.filter(|reset| *reset > now) {
                Some(reset) => now.duration_until(reset).min(LONGEST_RESET_WAIT),
                None => {
                    let doublings = earlier_with(Remedy::WaitForReset).min(16);
                    limits.quota_backoff.saturating_mul(1 << doublings).min(LONGEST_BACKOFF)
                }
            };
            AfterFault::Retry { not_before: now.checked_add(wait).ok() }
        }
    }
}

/// When an open invocation first hit the usage limit that still blocks it.
fn limited_since(invocation: &Invocation) -> Option<Timestamp> {
    invocation.open_attempt()?;
    let endings = invocation.counted_attempts().iter().rev().filter_map(Attempt::ending);
    let limited = endings.take_while(|ending| ending.fault.as_ref().is_some_and(|f| f.kind.is_waited_out()));
    limited.last().map(|ending| ending.ended_at)
}

/// Whether the worker failed in a way that no retry can fix.
pub fn is_dropped(worker: &WorkerId, invocations: &[Invocation]) -> bool {
    invocations.iter().any(|invocation| {
        invocation.worker == *worker
            && invocation.state == InvocationState::Failed
            && invocation.last_fault().is_some_and(|fault| fault.kind.remedy() == Remedy::DropWorker)
    })
}

/// The calls and tokens used so far. A call that was refused for a usage limit does not count.
pub fn spent(invocations: &[Invocation]) -> (u64, u64) {
    let attempts = || invocations.iter().flat_map(|invocation| &invocation.attempts);
    let was_refused = |attempt: &Attempt| attempt.fault().is_some_and(|fault| fault.kind.is_waited_out());
    let calls = attempts().filter(|attempt| attempt.started_at().is_some() && !was_refused(attempt)).count();
    let tokens = attempts().filter_map(|attempt| attempt.ending()?.usage).map(|usage| usage.total_tokens());
    (calls as u64, tokens.fold(0, u64::saturating_add))
}

pub fn spent_budget(budget: Budget, invocations: &[Invocation]) -> Option<Hold> {
    let (calls, tokens) = spent(invocations);
    match budget {
        Budget { max_calls: Some(limit), .. } if calls >= limit => Some(Hold::Calls { spent: calls, limit }),
        Budget { max_tokens: Some(limit), .. } if tokens >= limit => {
            Some(Hold::Tokens { spent: tokens, limit })
        }
        _ => None,
    }
}

/// What to do about invocations that are still open.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitDecision {
    Wait { until: Option<Timestamp> },
    GoOnWithout(WorkerId),
    Hold(Hold),
}

/// Applies the budget and the longest wait for a usage limit to the open invocations.
pub fn check_limits(
    invocations: &[Invocation],
    budget: Budget,
    limits: &Limits,
    now: Timestamp,
) -> WaitDecision {
    let gives_up_at =
        |invocation: &Invocation| limited_since(invocation)?.checked_add(limits.quota_wait).ok();
    let is_overdue =
        |invocation: &&Invocation| gives_up_at(invocation).is_some_and(|deadline| deadline <= now);
    let open: Vec<_> = invocations.iter().filter(|invocation| invocation.open_attempt().is_some()).collect();
    let others_with_results = |worker: &WorkerId| {
        let accepted = invocations.iter().filter(|other| other.state == InvocationState::Accepted);
        let others = accepted.map(|other| &other.worker).filter(|other| *other != worker);
        others.collect::<std::collections::BTreeSet<_>>().len()
    };

    // An attempt that is running may yet succeed. So may one whose reset has come, as it can during a suspend.
    let is_still_waiting = |invocation: &&Invocation| {
        let state = invocation.open_attempt().map(|attempt| &attempt.state);
        matches!(state, Some(AttemptState::Queued { not_before: Some(reset) }) if *reset > now)
    };
    let mut overdue = open.iter().copied().filter(is_overdue).filter(is_still_waiting);
    if let Some(invocation) = overdue.find(|invocation| others_with_results(&invocation.worker) >= 2) {
        return WaitDecision::GoOnWithout(invocation.worker.clone());
    }
    if !open.iter().any(|invocation| invocation.is_running())
        && let Some(hold) = spent_budget(budget, invocations)
    {
        return WaitDecision::Hold(hold);
    }
    match open.first() {
        Some(first) if open.iter().all(is_overdue) => {
            WaitDecision::Hold(Hold::UsageLimit { worker: first.worker.clone() })
        }
        _ => WaitDecision::Wait {
            until: open.iter().filter_map(|i| gives_up_at(i)).filter(|at| *at > now).min(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::attempt::{Ending, FaultKind, Runner};
    use crate::engine::dispatch::DispatchKind;
    use crate::engine::ids::{AttemptId, InvocationId};
    use crate::engine::scope::Scope;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn after(earlier: &[FaultKind], fault: Fault) -> AfterFault {
        let ended = |kind: &FaultKind| Attempt {
            id: AttemptId::new("a"),
            runner: Runner::CliWrapper,
            state: AttemptState::Ended(Ending::failed(Fault::new(*kind, ""), Some(NOW), NOW)),
        };
        after_fault(&earlier.iter().map(ended).collect::<Vec<_>>(), &fault, NOW, &Limits::default())
    }

    #[test]
    fn there_is_one_retry_in_all_and_limits_and_reboots_do_not_spend_it() {
        let at_once = AfterFault::Retry { not_before: None };
        let crash = || Fault::new(FaultKind::Crash, "");
        assert_eq!(after(&[FaultKind::UsageLimit, FaultKind::Reboot], crash()), at_once);
        assert_eq!(after(&[FaultKind::Timeout], crash()), AfterFault::GiveUp);
        assert_eq!(after(&[FaultKind::Timeout], Fault::new(FaultKind::Reboot, "")), at_once);
        assert_eq!(after(&[], Fault::new(FaultKind::NoLogin, "")), AfterFault::GiveUp);
    }

    #[test]
    fn a_worker_whose_reset_came_during_a_suspend_is_tried_and_not_dropped() {
        let hours = |count| NOW + SignedDuration::from_hours(count);
        let invocation = |worker: &str, state, attempts: &[AttemptState]| Invocation {
            id: InvocationId::new(worker),
            scope: Scope::RUN,
            kind: DispatchKind::Initial,
            worker: WorkerId::new(worker),
            part: 1,
            audience: String::new(),
            state,
            forgiven: 0,
            findings: 0,
            label: None,
            attempts: (attempts.iter().cloned())
                .map(|state| Attempt { id: AttemptId::new("a"), runner: Runner::CliWrapper, state })
                .collect(),
        };
        let limited = AttemptState::Ended(Ending::failed(Fault::new(FaultKind::UsageLimit, ""), None, NOW));
        let waiting = [limited, AttemptState::Queued { not_before: Some(hours(2)) }];
        let all = [
            invocation("a", InvocationState::Dispatched, &waiting),
            invocation("b", InvocationState::Accepted, &[]),
            invocation("c", InvocationState::Accepted, &[]),
        ];
        let drops_it = |now| {
            matches!(
                check_limits(&all, Budget::default(), &Limits::default(), now),
                WaitDecision::GoOnWithout(_)
            )
        };
        assert!(drops_it(hours(1)) && !drops_it(hours(8)));
    }

    #[test]
    fn a_limit_waits_for_its_reset_or_doubles_the_backoff() {
        let in_seconds =
            |seconds| AfterFault::Retry { not_before: Some(NOW + SignedDuration::from_secs(seconds)) };
        let limit = Fault::new(FaultKind::UsageLimit, "");
        assert_eq!(after(&[], limit.clone()), in_seconds(30));
        assert_eq!(after(&[FaultKind::UsageLimit; 2], limit.clone()), in_seconds(120));
        assert_eq!(after(&[FaultKind::UsageLimit; 40], limit.clone()), in_seconds(600));
        let resets_at = Some(NOW + SignedDuration::from_hours(2));
        assert_eq!(after(&[], Fault { resets_at, ..limit }), in_seconds(7200));
    }
}
