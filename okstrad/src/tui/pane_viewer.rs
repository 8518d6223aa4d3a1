//! `okstrad pane`: the program in a worker's pane. It is read-only, so closing it does not affect the worker.

use std::path::PathBuf;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use serde_json::json;

use super::event_loop::{self, Screen, notice_of};
use super::labels;
use super::pager::Pager;
use super::transcript::Transcript;
use crate::client::Request;
use crate::client::link::{Link, Update};
use crate::commands::panes::viewers::{Attend, Dismiss, PaneRelease};
use crate::commands::runs::events::{Range, Subscribe};
use crate::commands::runs::overview::{ShowRun, WorkerNow};
use crate::operation::registry::Operation;
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub struct Options {
    home: PathBuf,
    ticket: String,
    /// With neither of these, it is the pane of `doctor --panes`
    run: Option<String>,
    worker: Option<String>,
}

struct Viewer<'a> {
    options: &'a Options,
    worker: Option<WorkerNow>,
    /// Shown while there is no transcript.
    note: String,
    transcript: Transcript,
    pager: Pager,
    dismissed: bool,
    /// Set once the viewer is to exit.
    release: Option<PaneRelease>,
}

pub fn run(options: &Options) -> Result<()> {
    let note = if options.run.is_some() { "" } else { "This is a test pane. okstra will close it." };
    let mut viewer = Viewer {
        options,
        worker: None,
        note: note.into(),
        transcript: Transcript::default(),
        pager: Pager::default(),
        dismissed: false,
        release: None,
    };
    event_loop::run(&mut viewer, &options.home, || ())?;
    // Whether cmux closes a pane whose command has ended depends on its release.
    if let Some(arguments) = viewer.release.and_then(|release| release.close) {
        let _ = okstra::cmux::run(&json!(arguments));
    }
    Ok(())
}

impl Viewer<'_> {
    fn refresh(&self, link: &mut Link) {
        let mut show = ShowRun { without_findings: true, ..Default::default() };
        show.selector.run = self.options.run.clone();
        link.query(Request::of(show));
    }

    fn title(&self, connected: bool) -> Line<'static> {
        let name = text::one_line(self.options.worker.as_deref().unwrap_or("okstra doctor"));
        let mut title = Line::from(format!(" {name} ").bold().reversed());
        let latest = self.worker.as_ref().and_then(|worker| worker.attempts.last());
        match latest {
            _ if !connected => title.push_span(format!(" {}", labels::NO_DAEMON).yellow()),
            Some(attempt) => title.extend([
                format!(" {} ", attempt.row.dispatch_kind).into(),
                labels::attempt_state(attempt.row.state),
                format!(" {}", labels::elapsed(attempt)).into(),
            ]),
            None => {}
        }
        let model = self.worker.as_ref().and_then(|worker| worker.model.as_ref());
        title.extend(model.map(|model| format!("  {}", text::one_line(model)).dim()));
        title
    }
}

impl Screen for Viewer<'_> {
    fn update(&mut self, update: Update, link: &mut Link) {
        let Options { ticket, run, worker, .. } = self.options;
        let is_ours = |id: &str| Some(id) == worker.as_deref();
        match update {
            Update::Connected => {
                let surface = std::env::var("CMUX_SURFACE_ID").ok();
                link.send(Request::of(Attend { ticket: ticket.clone(), run: run.clone(), surface }));
                if run.is_some() {
                    let range = Range { run: run.clone(), from_now: true, after: None };
                    link.send(Request::of(Subscribe { range }));
                }
            }
            Update::Event(event) if event.data.worker.as_ref().is_none_or(|id| is_ours(id.as_str())) => {
                self.refresh(link)
            }
            Update::Event(_) => {}
            Update::Response(response) => match response.method.as_str() {
                Attend::NAME => self.release = Some(response.output::<Attend>().unwrap_or_default()),
                Subscribe::NAME => self.refresh(link),
                ShowRun::NAME => match response.output::<ShowRun>() {
                    Ok(run) => {
                        self.worker = run.workers.into_iter().find(|each| is_ours(each.worker.as_str()));
                        self.note = format!("This worker has not started yet. The run: {}", run.phase.phase);
                    }
                    Err(error) => (self.worker, self.note) = (None, notice_of(&error)),
                },
                _ => {}
            },
        }
    }

    fn press(&mut self, key: KeyCode, link: &mut Link) {
        match key {
            KeyCode::Char('q') => self.interrupt(link),
            key => self.pager.scroll(key),
        }
    }

    /// Asks the daemon to close the pane and resize the others. A second press exits without waiting for that.
    fn interrupt(&mut self, link: &mut Link) {
        if let Some(run) = self.options.run.clone().filter(|_| link.is_connected() && !self.dismissed) {
            self.dismissed = true;
            link.send(Request::of(Dismiss { ticket: self.options.ticket.clone(), run }));
        } else {
            self.release = Some(PaneRelease::default());
        }
    }

    fn draw(&mut self, frame: &mut Frame, connected: bool) {
        let [title, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(frame.area());
        frame.render_widget(self.title(connected), title);
        let lines = match self.worker.as_ref().filter(|worker| !worker.attempts.is_empty()) {
            Some(worker) => self.transcript.lines(worker),
            None => vec![(self.note.clone(), Style::new().dim())],
        };
        self.pager.draw(frame, body, &lines);
    }

    fn has_a_running_worker(&self) -> bool {
        self.worker.iter().flat_map(|worker| &worker.attempts).any(labels::is_running)
    }

    fn is_finished(&self) -> bool {
        self.release.is_some()
    }
}
