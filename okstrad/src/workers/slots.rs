//! `limits.max_parallel`, shared fairly: a free slot goes to the waiting run that holds the fewest.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use crate::engine::ids::RunId;

struct Ticket {
    run: RunId,
    limit: usize,
    granted: bool,
    /// Kept for an attempt that has yet to be adopted.
    unclaimed: bool,
}

#[derive(Default)]
struct Ledger {
    issued: u64,
    tickets: BTreeMap<u64, Ticket>,
}

impl Ledger {
    fn issue(&mut self, run: &RunId, limit: usize, unclaimed: bool) -> u64 {
        self.issued += 1;
        self.tickets.insert(self.issued, Ticket { run: run.clone(), limit, granted: false, unclaimed });
        self.grant();
        self.issued
    }

    fn grant(&mut self) {
        loop {
            let holders: Vec<_> =
                self.tickets.values().filter(|ticket| ticket.granted).map(|t| t.run.clone()).collect();
            let fitting =
                self.tickets.values_mut().filter(|ticket| !ticket.granted && holders.len() < ticket.limit);
            match fitting.min_by_key(|ticket| holders.iter().filter(|run| **run == ticket.run).count()) {
                Some(ticket) => ticket.granted = true,
                None => return,
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Slots(Arc<watch::Sender<Ledger>>);

/// A place in the queue, and then a slot, until it is dropped.
pub struct Slot {
    slots: Slots,
    number: u64,
}

impl Slots {
    pub fn request(&self, run: &RunId, limit: usize) -> Slot {
        let mut number = 0;
        self.0.send_modify(|ledger| number = ledger.issue(run, limit, false));
        Slot { slots: self.clone(), number }
    }

    /// Keeps a slot for an attempt that an earlier daemon started, until [`Self::occupy`] claims it.
    pub fn hold(&self, run: &RunId) {
        self.0.send_modify(|ledger| _ = ledger.issue(run, usize::MAX, true));
    }

    /// For an attempt that is running already.
    pub fn occupy(&self, run: &RunId) -> Slot {
        let mut number = 0;
        self.0.send_modify(|ledger| {
            number =
                match ledger.tickets.iter_mut().find(|(_, ticket)| ticket.unclaimed && ticket.run == *run) {
                    Some((held, ticket)) => {
                        ticket.unclaimed = false;
                        *held
                    }
                    None => ledger.issue(run, usize::MAX, false),
                };
        });
        Slot { slots: self.clone(), number }
    }
}

impl Slot {
    pub async fn granted(&self) {
        let _ = self.slots.0.subscribe().wait_for(|ledger| ledger.tickets[&self.number].granted).await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.0.send_modify(|ledger| {
            ledger.tickets.remove(&self.number);
            ledger.grant();
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_freed_slot_goes_to_the_run_with_the_fewest() {
        let slots = Slots::default();
        let [first, second, third, late] = ["a", "a", "a", "b"].map(|run| slots.request(&RunId::new(run), 2));
        let has = |slot: &Slot| slot.granted().now_or_never().is_some();
        assert_eq!([&first, &second, &third, &late].map(has), [true, true, false, false]);
        drop(first);
        assert_eq!([&third, &late].map(has), [false, true]);
    }
}
