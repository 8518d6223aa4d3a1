//! `limits.max_parallel`, shared fairly: a free slot goes to the waiting run that holds the fewest.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use crate::engine::ids::RunId;

struct Ticket {
    run: RunId,
    limit: usize,
    granted: bool,
    /// Reserved for an attempt that an earlier daemon started and this one has not adopted yet.
    unclaimed: bool,
}

#[derive(Default)]
struct Queue {
    last_number: u64,
    tickets: BTreeMap<u64, Ticket>,
}

impl Queue {
    fn issue(&mut self, run: &RunId, limit: usize, unclaimed: bool) -> u64 {
        self.last_number += 1;
        self.tickets.insert(self.last_number, Ticket { run: run.clone(), limit, granted: false, unclaimed });
        self.grant();
        self.last_number
    }

    fn grant(&mut self) {
        loop {
            let holders: Vec<_> = self
                .tickets
                .values()
                .filter(|ticket| ticket.granted)
                .map(|ticket| ticket.run.clone())
                .collect();
            let eligible =
                self.tickets.values_mut().filter(|ticket| !ticket.granted && holders.len() < ticket.limit);
            match eligible.min_by_key(|ticket| holders.iter().filter(|run| **run == ticket.run).count()) {
                Some(ticket) => ticket.granted = true,
                None => return,
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Slots(Arc<watch::Sender<Queue>>);

/// A place in the queue, and then a slot, until it is dropped.
pub struct Slot {
    slots: Slots,
    number: u64,
}

impl Slots {
    pub fn request(&self, run: &RunId, limit: usize) -> Slot {
        let mut number = 0;
        self.0.send_modify(|queue| number = queue.issue(run, limit, false));
        Slot { slots: self.clone(), number }
    }

    /// Keeps a slot for an attempt that an earlier daemon started, until [`Self::occupy`] claims it.
    pub fn hold(&self, run: &RunId) {
        self.0.send_modify(|queue| _ = queue.issue(run, usize::MAX, true));
    }

    /// Takes a slot regardless of the limit, for an attempt that is already running.
    pub fn occupy(&self, run: &RunId) -> Slot {
        let mut number = 0;
        self.0.send_modify(|queue| {
            number = match queue.tickets.iter_mut().find(|(_, ticket)| ticket.unclaimed && ticket.run == *run)
            {
                Some((held, ticket)) => {
                    ticket.unclaimed = false;
                    *held
                }
                None => queue.issue(run, usize::MAX, false),
            };
        });
        Slot { slots: self.clone(), number }
    }
}

impl Slot {
    pub async fn granted(&self) {
        let _ = self.slots.0.subscribe().wait_for(|queue| queue.tickets[&self.number].granted).await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.0.send_modify(|queue| {
            queue.tickets.remove(&self.number);
            queue.grant();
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
