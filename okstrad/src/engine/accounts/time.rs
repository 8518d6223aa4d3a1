//! Where a task's time went.

use jiff::{SignedDuration, Timestamp};

/// What a run was doing from some moment on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkState {
    Working,
    WaitingForUser,
    WaitingForUsageLimit,
    /// If a later state follows, the run had failed and was waiting for the user to resume it.
    Closed,
}

/// Elapsed time, split into working and the two kinds of waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split {
    pub working: SignedDuration,
    pub for_user: SignedDuration,
    pub for_usage_limit: SignedDuration,
}

impl Split {
    pub fn elapsed(&self) -> SignedDuration {
        self.working + self.for_user + self.for_usage_limit
    }

    pub fn add(&mut self, other: Self) {
        self.working += other.working;
        self.for_user += other.for_user;
        self.for_usage_limit += other.for_usage_limit;
    }
}

/// The time from `start` to `end`, or zero if the clock was set back.
pub fn between(start: Timestamp, end: Timestamp) -> SignedDuration {
    start.duration_until(end).max(SignedDuration::ZERO)
}

/// One run's changes of state, oldest first.
pub struct WorkHistory(pub Vec<(Timestamp, WorkState)>);

impl WorkHistory {
    /// A run that is still open counts up to `now`.
    fn spans(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, Timestamp, WorkState)> {
        let ends = self.0.iter().skip(1).map(|(at, _)| Some(*at)).chain([None]);
        self.0.iter().zip(ends).filter_map(move |((start, state), end)| {
            Some((*start, end.or((*state != WorkState::Closed).then_some(now))?, *state))
        })
    }

    pub fn split(&self, now: Timestamp) -> Split {
        let mut split = Split::default();
        for (start, end, state) in self.spans(now) {
            *match state {
                WorkState::Working => &mut split.working,
                WorkState::WaitingForUser | WorkState::Closed => &mut split.for_user,
                WorkState::WaitingForUsageLimit => &mut split.for_usage_limit,
            } += between(start, end);
        }
        split
    }
}

/// Splits the time from the first run's start to the last one's end. Time with no active run counts as waiting for the
/// user.
pub fn of_task(histories: &[WorkHistory], now: Timestamp) -> Split {
    let mut total = Split::default();
    histories.iter().for_each(|history| total.add(history.split(now)));
    let spans = || histories.iter().flat_map(|history| history.spans(now));
    let bounds = spans().map(|(start, ..)| start).min().zip(spans().map(|(_, end, _)| end).max());
    let elapsed = bounds.map(|(start, end)| between(start, end)).unwrap_or_default();
    Split { for_user: (elapsed - total.working - total.for_usage_limit).max(SignedDuration::ZERO), ..total }
}

#[cfg(test)]
mod tests {
    use super::WorkState::*;
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn history(marks: &[(i64, WorkState)]) -> WorkHistory {
        WorkHistory(marks.iter().map(|(second, state)| (at(*second), *state)).collect())
    }

    fn seconds(split: Split) -> [i64; 4] {
        [split.elapsed(), split.working, split.for_user, split.for_usage_limit].map(|part| part.as_secs())
    }

    #[test]
    fn waits_are_set_apart_and_only_an_open_run_counts_up_to_now() {
        let marks =
            [(0, Working), (10, WaitingForUser), (110, Working), (115, WaitingForUsageLimit), (145, Working)];
        assert_eq!(seconds(history(&marks).split(at(200))), [200, 70, 100, 30]);
        assert_eq!(
            seconds(history(&[&marks[..], &[(150, Closed)]].concat()).split(at(200))),
            [150, 20, 100, 30]
        );
    }

    #[test]
    fn a_run_that_works_while_a_failed_one_lies_still_is_not_counted_twice() {
        let resumed = history(&[(0, Working), (10, Closed), (100, Working), (105, Closed)]);
        let meanwhile = history(&[(20, Working), (50, Closed)]);
        assert_eq!(seconds(of_task(&[resumed, meanwhile], at(999))), [105, 45, 60, 0]);
    }

    #[test]
    fn a_clock_that_was_set_back_gives_no_negative_time() {
        assert_eq!(seconds(of_task(&[history(&[(50, Working), (40, Closed)])], at(0))), [0; 4]);
    }
}
