//! What runs took and what they gave: time, tokens and cost, and each worker's record.

pub mod scorecard;
mod spend;
pub mod time;

use jiff::Timestamp;

pub use spend::{Charge, Prices, TokenUsage};

use super::attempt::{FaultKind, Invocation};
use super::dispatch::DispatchKind;
use super::run::Seat;

/// An attempt that started. One that ended in the queue cost nothing, and is in no account.
#[derive(Clone, Debug)]
pub struct AgentCall<'a> {
    pub seat: &'a Seat,
    pub kind: DispatchKind,
    /// The model that was served, or else the one that was asked for.
    pub model: Option<&'a str>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub is_retry: bool,
    /// False too when the user or the machine ended it, which is no fault of the worker's.
    pub failed: bool,
    pub charge: Charge,
}

pub fn calls<'a>(roster: &'a [Seat], invocations: &'a [Invocation], prices: &Prices) -> Vec<AgentCall<'a>> {
    let mut calls = Vec::new();
    for seat in roster {
        let own = || invocations.iter().filter(|invocation| invocation.worker == seat.id);
        // A call that crashed never said which model it had, and belongs with the seat's other calls.
        let usual = own()
            .flat_map(|invocation| &invocation.attempts)
            .find_map(|attempt| attempt.ending()?.served_model.as_deref())
            .or(seat.model_name());
        for invocation in own() {
            let started = invocation.attempts.iter().filter_map(|each| Some((each, each.started_at()?)));
            calls.extend(started.enumerate().map(|(earlier, (attempt, started_at))| {
                use FaultKind::{Abandoned, Cancelled, MonitorKilled, Reboot};
                let ending = attempt.ending();
                let model = ending.and_then(|ending| ending.served_model.as_deref()).or(usual);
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
    let at = rows.iter().position(|(own, _)| *own == key).unwrap_or_else(|| {
        rows.push((key, V::default()));
        rows.len() - 1
    });
    &mut rows[at].1
}
