//! Statistics of runs: time, tokens, cost, and each worker's track record.

mod cost;
pub mod scorecard;
pub mod time;

use jiff::Timestamp;

pub use cost::{Charge, Prices, TokenUsage};

use super::attempt::{FaultKind, Invocation};
use super::dispatch::DispatchKind;
use super::run::Seat;

/// An attempt that started. One that ended in the queue cost nothing, and is not counted.
#[derive(Clone, Debug)]
pub struct AgentCall<'a> {
    pub seat: &'a Seat,
    pub kind: DispatchKind,
    /// The model that was served, or else the one that was asked for.
    pub model: Option<&'a str>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub is_retry: bool,
    /// False if the user or the machine ended the call, since that is not the worker's fault.
    pub failed: bool,
    pub charge: Charge,
}

pub fn calls<'a>(roster: &'a [Seat], invocations: &'a [Invocation], prices: &Prices) -> Vec<AgentCall<'a>> {
    let mut calls = Vec::new();
    for seat in roster {
        let seat_invocations = || invocations.iter().filter(|invocation| invocation.worker == seat.id);
        // A call that crashed reports no model, so it is counted under the model of the seat's other calls.
        let fallback_model = seat_invocations()
            .flat_map(|invocation| &invocation.attempts)
            .find_map(|attempt| attempt.ending()?.served_model.as_deref())
            .or(seat.model_name());
        for invocation in seat_invocations() {
            let started = invocation.attempts.iter().filter_map(|each| Some((each, each.started_at()?)));
            calls.extend(started.enumerate().map(|(earlier, (attempt, started_at))| {
                use FaultKind::{Abandoned, Cancelled, MonitorKilled, Reboot};
                let ending = attempt.ending();
                let model = ending.and_then(|ending| ending.served_model.as_deref()).or(fallback_model);
                AgentCall {
                    seat,
                    kind: invocation.kind,
                    model,
                    started_at,
                    ended_at: ending.map(|ending| ending.ended_at),
                    is_retry: earlier > 0,
                    failed: attempt.fault().is_some_and(|fault| {
                        ![Abandoned, Cancelled, MonitorKilled, Reboot].contains(&fault.kind)
                    }),
                    charge: prices.charge(seat, model, ending.and_then(|ending| ending.usage)),
                }
            }));
        }
    }
    calls
}

/// The row with this key, which is added at the end if there is none. Rows are few, and keep the order of first use.
pub fn row<K: PartialEq, V: Default>(rows: &mut Vec<(K, V)>, key: K) -> &mut V {
    let at = rows.iter().position(|(row_key, _)| *row_key == key).unwrap_or_else(|| {
        rows.push((key, V::default()));
        rows.len() - 1
    });
    &mut rows[at].1
}
