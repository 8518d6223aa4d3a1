//! The event log, for programs. Invariant: every reader pages through the store from its own position, so none
//! can miss or repeat an event, and one that stops reading holds a single page.

use serde_json::json;
use tokio::sync::watch;

use crate::commands::selector::Selector;
use crate::engine::ids::RunId;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::store::events::LoggedEvent;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text;

const PAGE_SIZE: u32 = 128;
/// The maximum number of events in one result.
const MAX_EVENTS: usize = 10_000;

pub fn register(registry: &mut Registry) {
    registry.add::<Events>().add_method::<Subscribe>().add_method::<Unsubscribe>();
}

params! {
    pub struct Range {
        /// Only the events after this sequence number. Default: 0
        #[arg(long, value_name = "N")]
        pub after: Option<u64>,
        /// Only future events
        #[arg(long, conflicts_with = "after")]
        pub from_now: bool,
        /// Only this run's events: its id, a unique prefix of it, or a task key
        #[arg(long, value_name = "RUN")]
        pub run: Option<String>,
    }

    /// Print the events of every project, one JSON object to a line
    pub struct Events {
        #[command(flatten)]
        #[serde(flatten)]
        pub range: Range,
        /// Keep printing, across daemon restarts too
        #[arg(long, short)]
        pub follow: bool,
    }

    /// Send the stored events and then each new one, as `events.event` notifications
    pub struct Subscribe {
        #[command(flatten)]
        #[serde(flatten)]
        pub range: Range,
    }

    /// End a subscription of this connection. None of its events is sent after the response
    pub struct Unsubscribe {
        pub subscription: u64,
    }
}

outputs! {
    pub struct EventList {
        pub events: Vec<LoggedEvent>,
        /// Whether the list was truncated. Call again with `after` set to the last event.
        pub more: bool,
    }

    pub struct Subscribed {
        pub subscription: u64,
        /// The sequence number of the newest event of any run.
        pub latest: i64,
    }

    pub struct Unsubscribed {
        /// False if there was no such subscription.
        pub ended: bool,
    }
}

struct Cursor {
    call: Call,
    run: Option<RunId>,
    after: i64,
    logged: watch::Receiver<()>,
}

impl Range {
    /// Returns a cursor at the start of the range, and the newest sequence number.
    async fn open(self, call: &Call) -> Result<(Cursor, i64)> {
        if self.from_now && self.after.is_some() {
            return Err(
                Error::new(Kind::Usage, "`after` and `fromNow` contradict each other").hint("Give one.")
            );
        }
        let selector = Selector { run: self.run, run_manifest: None };
        let run = if selector.is_given() { Some(selector.resolve(call).await?.id) } else { None };
        let latest = call.app.store.read().await?.latest_seq().await?;
        let after =
            if self.from_now { latest } else { self.after.unwrap_or(0).try_into().unwrap_or(i64::MAX) };
        Ok((Cursor { call: call.clone(), run, after, logged: call.app.store.logged() }, latest))
    }
}

impl Cursor {
    /// Empty at the end of the log.
    async fn next_page(&mut self) -> Result<Vec<LoggedEvent>> {
        self.logged.mark_unchanged();
        let page =
            self.call.app.store.read().await?.event_page(self.run.as_ref(), self.after, PAGE_SIZE).await?;
        self.after = page.last().map_or(self.after, |last| last.seq);
        if page.len() == PAGE_SIZE as usize {
            self.logged.mark_changed();
        }
        Ok(page)
    }

    /// Waits until there may be more events. Returns false if the caller has disconnected.
    async fn wait_for_more(&mut self) -> bool {
        tokio::select! {
            biased;
            () = self.call.console.gone() => false,
            changed = self.logged.changed() => changed.is_ok(),
        }
    }

    async fn notify_each(&mut self, subscription: u64) -> Result<()> {
        loop {
            for event in self.next_page().await? {
                let mut params = serde_json::to_value(event)?;
                params["subscription"] = subscription.into();
                self.call.console.send("events.event", params).await;
            }
            if !self.wait_for_more().await {
                return Ok(());
            }
        }
    }

    /// Sends each page with the command that continues after it, for a client that has to reconnect.
    async fn print_each(&mut self, follow: bool) -> Result<()> {
        loop {
            let page = self.next_page().await?;
            let run = self.run.iter().map(|run| format!("--run={run}"));
            let reconnect_args = ["events".into(), format!("--after={}", self.after)].into_iter().chain(run);
            let reconnect_args: Vec<_> = reconnect_args.chain(follow.then(|| "--follow".into())).collect();
            self.call.console.print_and_attach(&lines(&page), &reconnect_args).await;
            if (page.len() < PAGE_SIZE as usize && !follow) || !self.wait_for_more().await {
                return Ok(());
            }
        }
    }
}

fn lines(events: &[LoggedEvent]) -> String {
    events.iter().map(|event| text::strip_controls(&format!("{}\n", json!(event)))).collect()
}

impl Operation for Events {
    const NAME: &'static str = "events";
    const ACCESS: Access = Access::Read;
    type Output = EventList;

    async fn run(self, call: Call) -> Result<EventList> {
        if self.follow && !call.console.streams {
            return Err(Error::new(Kind::Usage, "`follow` is for the okstra command")
                .hint("Call `events.subscribe`."));
        }
        let (mut cursor, _) = self.range.open(&call).await?;
        let mut events = Vec::new();
        if call.console.streams && (self.follow || !call.console.json) {
            cursor.print_each(self.follow).await?;
            return Ok(EventList { events, more: false });
        }
        loop {
            let page = cursor.next_page().await?;
            let at_the_end = page.len() < PAGE_SIZE as usize;
            events.extend(page);
            if at_the_end || events.len() > MAX_EVENTS {
                let more = events.len() > MAX_EVENTS;
                events.truncate(MAX_EVENTS);
                return Ok(EventList { events, more });
            }
        }
    }
}

impl Present for EventList {
    fn text(&self, _: Style) -> String {
        lines(&self.events)
    }
}

impl Operation for Subscribe {
    const NAME: &'static str = "events.subscribe";
    const ACCESS: Access = Access::Read;
    type Output = Subscribed;

    async fn run(self, call: Call) -> Result<Subscribed> {
        let (mut cursor, latest) = self.range.open(&call).await?;
        let subscription = call.console.session.subscribe(|subscription| async move {
            let console = cursor.call.console.clone();
            console.answered.cancelled().await;
            if let Err(error) = cursor.notify_each(subscription).await {
                let params = json!({"subscription": subscription, "after": cursor.after, "error": error});
                console.send("events.ended", params).await;
            }
        })?;
        Ok(Subscribed { subscription, latest })
    }
}

impl Operation for Unsubscribe {
    const NAME: &'static str = "events.unsubscribe";
    const ACCESS: Access = Access::Read;
    type Output = Unsubscribed;

    async fn run(self, call: Call) -> Result<Unsubscribed> {
        Ok(Unsubscribed { ended: call.console.session.unsubscribe(self.subscription).await })
    }
}
