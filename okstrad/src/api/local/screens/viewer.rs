//! `okstrad pane`: the program in a worker's pane. It only looks, so closing it changes nothing for the worker.

use std::path::PathBuf;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use serde_json::{Value, json};

use super::link::Link;
use super::pager::Pager;
use super::transcript::Transcript;
use super::{News, Screen, read_answer, words};
use crate::ops::overview::{RunNow, WorkerNow};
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
    /// In the place of a transcript.
    note: String,
    transcript: Transcript,
    pager: Pager,
    dismissed: bool,
    farewell: Option<Value>,
}

pub fn run(options: &Options) -> Result<()> {
    let note = if options.run.is_some() { "" } else { "okstra is trying this pane out, and will close it." };
    let (worker, transcript, pager, dismissed, farewell) = Default::default();
    let mut viewer = Viewer { options, worker, note: note.into(), transcript, pager, dismissed, farewell };
    super::show(&mut viewer, &options.home, Box::new(|| ()))?;
    // Whether cmux closes a pane whose command has ended depends on its release.
    if let Some(words) =
        viewer.farewell.as_ref().map(|farewell| &farewell["close"]).filter(|words| words.is_array())
    {
        let _ = okstra::cmux::run(words);
    }
    Ok(())
}

impl Viewer<'_> {
    fn title(&self, connected: bool) -> Line<'static> {
        let name = text::one_line(self.options.worker.as_deref().unwrap_or("okstra doctor"));
        let mut title = Line::from(format!(" {name} ").bold().reversed());
        let latest = self.worker.as_ref().and_then(|worker| worker.attempts.last());
        match latest {
            _ if !connected => title.push_span(format!(" {}", words::NO_DAEMON).yellow()),
            Some(attempt) => title.extend([
                format!(" {} ", attempt.row.dispatch_kind).into(),
                words::state(attempt.row.state.as_str()),
                format!(" {}", words::elapsed(attempt)).into(),
            ]),
            None => {}
        }
        let model = self.worker.as_ref().and_then(|worker| worker.model.as_ref());
        title.extend(model.map(|model| format!("  {}", text::one_line(model)).dim()));
        title
    }
}

impl Screen for Viewer<'_> {
    fn hear(&mut self, news: News, link: &mut Link) {
        let Options { ticket, run, worker, .. } = self.options;
        let look = |link: &mut Link| link.ask("runs.show", json!({"run": run, "withoutFindings": true}));
        match news {
            News::Connected => {
                let surface = std::env::var("CMUX_SURFACE_ID").ok();
                link.call("panes.attend", json!({"ticket": ticket, "run": run, "surface": surface}));
                if run.is_some() {
                    link.call("events.subscribe", json!({"run": run, "fromNow": true}));
                }
            }
            News::Event(event) if event["data"].get("worker").is_none_or(|of| *of == json!(worker)) => {
                look(link)
            }
            News::Event(_) => {}
            News::Answer(method, answer) => match method.as_str() {
                "panes.attend" => self.farewell = Some(answer.unwrap_or_default()),
                "events.subscribe" => look(link),
                "runs.show" => match read_answer::<RunNow>(answer) {
                    Ok(run) => {
                        self.worker = run
                            .workers
                            .into_iter()
                            .find(|each| Some(each.worker.as_str()) == worker.as_deref());
                        self.note = format!("Nothing has been asked of it yet. The run: {}", run.phase.phase);
                    }
                    Err(why) => (self.worker, self.note) = (None, why),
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

    /// The daemon closes the pane, and gives its room to the others. A second press does not wait for that.
    fn interrupt(&mut self, link: &mut Link) {
        if link.is_connected() && self.options.run.is_some() && !self.dismissed {
            self.dismissed = true;
            link.call("panes.dismiss", json!({"ticket": self.options.ticket, "run": self.options.run}));
        } else {
            self.farewell = Some(Value::Null);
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
        self.worker.iter().flat_map(|worker| &worker.attempts).any(words::is_running)
    }

    fn is_finished(&self) -> bool {
        self.farewell.is_some()
    }
}
