//! `okstra watch`: the command, and how it reacts to keys and to the daemon.

mod board;
mod findings;
mod state;

use std::io::IsTerminal;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Style;

use super::event_loop::{self, Screen, notice_of};
use super::labels;
use super::pager::Pager;
use super::transcript::Transcript;
use crate::client::link::{Link, Update};
use crate::client::{Context, LocalCommand, Nothing, Request, Response, daemon};
use crate::commands::runs::cancel::Cancel;
use crate::commands::runs::events::{Range, Subscribe};
use crate::commands::runs::overview::{ListRuns, RunRow, ShowRun};
use crate::commands::runs::report::{ReportAnswer, ShowReport};
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::run::RunStatus;
use crate::operation::registry::{Access, Answer, Operation};
use crate::server::cli::Printed;
use crate::support::env::ATTEMPT;
use crate::support::error::{Error, Kind, Result};
use crate::support::home::Home;
use state::{Page, Section, State};

/// Watch every run, its workers and its findings, full screen
#[derive(clap::Args)]
pub struct Watch {
    /// The run to select: its id, a unique prefix of it, or a task key. Default: the newest
    run: Option<String>,
}

impl LocalCommand for Watch {
    const NAME: &'static str = "watch";
    const ACCESS: Access = Access::Read;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        if !std::io::stdout().is_terminal() || context.env.get("TERM") == Some("dumb") {
            return Err(Error::new(Kind::Usage, "`okstra watch` needs a terminal")
                .hint("`okstra status` and `okstra events --follow` need none."));
        }
        let env = context.env.clone();
        daemon::ensure_running(&env)?;
        let mut state = State { env: env.clone(), ..Default::default() };
        if let Some(name) = self.run {
            state.selected = Some(context.client()?.call(show_run(&name))?.row.run);
            state.is_chosen = true;
        }
        event_loop::run(&mut state, Home::locate()?.root(), move || drop(daemon::ensure_running(&env)))?;
        Ok(Nothing {})
    }
}

fn show_run(name: &str) -> ShowRun {
    let mut show = ShowRun::default();
    show.selector.run = Some(name.into());
    show
}

impl State {
    fn refresh_selected(&self, link: &mut Link) {
        self.selected.iter().for_each(|run| link.query(Request::of(show_run(run.as_str()))));
    }

    fn select(&mut self, run: Option<RunId>, link: &mut Link) {
        if run.is_some() && run != self.selected {
            (self.selected, self.detail, self.worker, self.finding) = (run, None, 0, 0);
            self.refresh_selected(link);
        }
    }

    fn handle_response(&mut self, response: Response, link: &mut Link) -> Result<()> {
        match response.method.as_str() {
            Subscribe::NAME => {
                link.query(Request::of(ListRuns {}));
                self.refresh_selected(link);
            }
            ListRuns::NAME => {
                let runs = response.output::<ListRuns>()?.runs;
                let is_new = |row: &&RunRow| !self.runs.iter().flatten().any(|known| known.run == row.run);
                let newest =
                    runs.first().filter(is_new).filter(|_| !self.is_chosen).map(|row| row.run.clone());
                self.runs = Some(runs);
                self.select(newest, link);
            }
            ShowRun::NAME => {
                let detail = response.output::<ShowRun>()?;
                if Some(&detail.row.run) == self.selected.as_ref() {
                    self.detail = Some(detail);
                }
            }
            Request::COMMAND => {
                let printed: Printed = response.read()?;
                if printed.exit_code == 0 {
                    let lines = printed.stdout.lines().map(|line| (line.into(), Style::new())).collect();
                    self.page = Some((Page::Text("Report".into(), lines), Pager::from_the_top()));
                } else {
                    self.notice = Some(printed.stderr.replace("error: ", "").replace("\nhint:", "."));
                }
            }
            ShowReport::NAME => {
                if let ReportAnswer::Path { path } = response.output::<ShowReport>()? {
                    self.notice = Some(format!("Opened {}", path.display()));
                }
            }
            Cancel::NAME => {
                self.notice = Some(format!("Run {} has ended.", response.output::<Cancel>()?.run))
            }
            _ => self.handle_finding_response(response)?,
        }
        Ok(())
    }

    fn move_selection(&mut self, by: isize, link: &mut Link) {
        let moved = |at: usize, count: usize| at.saturating_add_signed(by).min(count.saturating_sub(1));
        match (self.section, &self.detail, &self.runs) {
            (Section::Runs, _, Some(runs)) => {
                let at = self.selected_at().map_or(0, |at| moved(at, runs.len()));
                self.select(runs.get(at).map(|row| row.run.clone()), link);
            }
            (Section::Workers, Some(detail), _) => self.worker = moved(self.worker, detail.workers.len()),
            (Section::Findings, Some(detail), _) => self.finding = moved(self.finding, detail.findings.len()),
            _ => {}
        }
    }

    fn act_on_the_run(&mut self, key: KeyCode, link: &mut Link) {
        let Some(detail) = &self.detail else { return };
        let (run, env) = (&detail.row.run, self.env.for_workers());
        match (key, self.section) {
            (KeyCode::Enter, Section::Runs) => self.section = Section::Workers,
            (KeyCode::Enter, Section::Findings) => {
                let page = |finding| Page::Text("Finding".into(), board::finding_page(finding));
                self.page =
                    detail.findings.get(self.finding).map(|finding| (page(finding), Pager::from_the_top()));
            }
            (KeyCode::Enter | KeyCode::Char('l'), _) => {
                let log =
                    |worker: &WorkerId| (Page::Log(worker.clone(), Transcript::default()), Pager::default());
                self.page = detail.workers.get(self.worker).map(|each| log(&each.worker));
            }
            (KeyCode::Char('r' | 'o' | 'c'), _) if !link.is_connected() => {
                self.notice = Some("The daemon is not running: `okstra daemon start`.".into());
            }
            (KeyCode::Char('r'), _) => link.send(Request::command(&["report".into(), run.to_string()])),
            (KeyCode::Char('o'), _) => {
                let mut open = ShowReport { open: true, ..Default::default() };
                open.selector.run = Some(run.to_string());
                link.send(Request::of(open).with_env(env.iter()));
            }
            (KeyCode::Char('c'), _)
                if matches!(detail.row.state, RunStatus::Running | RunStatus::Waiting) =>
            {
                self.cancelling = Some(run.clone());
            }
            (KeyCode::Char('c'), _) => self.notice = Some(format!("Run {run} has ended.")),
            _ => {}
        }
    }
}

impl Screen for State {
    fn update(&mut self, update: Update, link: &mut Link) {
        match update {
            Update::Connected => {
                link.query(Request::of(Subscribe { range: Range { from_now: true, ..Default::default() } }))
            }
            Update::Event(event) => {
                link.query(Request::of(ListRuns {}));
                if event.run.is_none() || event.run == self.selected {
                    self.refresh_selected(link);
                }
            }
            Update::Response(response) => {
                if let Err(error) = self.handle_response(response, link) {
                    self.notice = Some(notice_of(&error));
                }
            }
        }
    }

    fn press(&mut self, key: KeyCode, link: &mut Link) {
        (self.notice, self.is_chosen) = (None, self.selected.is_some());
        if self.cancelling.is_none() && self.act_on_the_finding(key, link) {
            return;
        }
        match (key, self.cancelling.take(), &mut self.page) {
            (KeyCode::Char('q'), None, None) => self.finished = true,
            (KeyCode::Char('y' | 'Y'), Some(run), _) => {
                let mut cancel = Cancel::default();
                cancel.selector.run = Some(run.to_string());
                // The daemon refuses a worker by this variable, so a worker cannot cancel a run from here either.
                let worker_mark = self.env.iter().filter(|(name, _)| *name == ATTEMPT);
                link.send(Request::of(cancel).with_env(worker_mark));
                self.notice = link.is_connected().then(|| format!("Cancelling run {run}…"));
            }
            (_, Some(_), _) => {}
            (KeyCode::Esc | KeyCode::Char('q'), _, Some(_)) => (self.page, self.ready_fix) = (None, None),
            (key, _, Some((_, pager))) => pager.scroll(key),
            (KeyCode::Esc, ..) => self.section = Section::Runs,
            (KeyCode::Up | KeyCode::Char('k'), ..) => self.move_selection(-1, link),
            (KeyCode::Down | KeyCode::Char('j'), ..) => self.move_selection(1, link),
            (KeyCode::Tab | KeyCode::BackTab, ..) => {
                let order = [Section::Runs, Section::Workers, Section::Findings];
                self.section =
                    order[(self.section as usize + if key == KeyCode::Tab { 1 } else { 2 }) % order.len()];
            }
            (key, ..) => self.act_on_the_run(key, link),
        }
    }

    fn interrupt(&mut self, _: &mut Link) {
        self.finished = true;
    }

    /// Keys act on the selected run, so they wait while it is being fetched.
    fn is_ready_for(&self, key: KeyCode, link: &Link) -> bool {
        self.detail.is_some() || !link.expects_an_update() || key == KeyCode::Char('q')
    }

    fn draw(&mut self, frame: &mut Frame, connected: bool) {
        board::draw(self, frame, connected);
    }

    fn has_a_running_worker(&self) -> bool {
        self.detail
            .iter()
            .flat_map(|run| &run.workers)
            .flat_map(|worker| &worker.attempts)
            .any(labels::is_running)
    }

    fn is_finished(&self) -> bool {
        self.finished
    }
}
