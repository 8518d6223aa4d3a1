//! `okstra watch`: what it knows, and what its keys do. `board` draws it.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Style;
use serde_json::json;

use super::link::Link;
use super::pager::{Lines, Pager};
use super::transcript::Transcript;
use super::{News, Screen, board, read_answer, words};
use crate::api::local::{Context, LocalCommand, Nothing, daemon, rpc};
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::run::RunStatus;
use crate::ops::overview::{RunList, RunNow, RunRow};
use crate::ops::registry::{Access, Answer};
use crate::support::env::{ATTEMPT, Env};
use crate::support::error::{Error, Kind, Result};
use crate::support::home::Home;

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
            let shown = rpc::call(
                &env,
                "runs.show",
                json!({"run": name, "cwd": context.folder()?.to_string_lossy()}),
            )?;
            (state.selected, state.is_chosen) = (serde_json::from_value(shown["run"].clone())?, true);
        }
        super::show(
            &mut state,
            Home::locate()?.root(),
            Box::new(move || drop(daemon::ensure_running(&env))),
        )?;
        Ok(Nothing {})
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Section {
    #[default]
    Runs,
    Workers,
    Findings,
}

/// What fills the screen in the place of the lists.
pub enum Page {
    Log(WorkerId, Transcript),
    Text(String, Lines),
}

#[derive(Default)]
pub struct State {
    env: Env,
    /// Absent until the daemon has answered.
    pub runs: Option<Vec<RunRow>>,
    pub selected: Option<RunId>,
    /// Until the user chooses, the selection follows each new run.
    is_chosen: bool,
    pub detail: Option<RunNow>,
    pub section: Section,
    pub worker: usize,
    pub finding: usize,
    pub page: Option<(Page, Pager)>,
    /// The run that the user is being asked about.
    pub cancelling: Option<RunId>,
    /// Shown until the next key.
    pub notice: Option<String>,
    finished: bool,
}

impl State {
    pub fn selected_at(&self) -> Option<usize> {
        self.runs.iter().flatten().position(|row| Some(&row.run) == self.selected.as_ref())
    }

    fn look_at_selected(&self, link: &mut Link) {
        self.selected.iter().for_each(|run| link.ask("runs.show", json!({"run": run})));
    }

    fn select(&mut self, run: Option<RunId>, link: &mut Link) {
        if run.is_some() && run != self.selected {
            (self.selected, self.detail, self.worker, self.finding) = (run, None, 0, 0);
            self.look_at_selected(link);
        }
    }

    fn take_answer(
        &mut self,
        method: &str,
        answer: Result<serde_json::Value, String>,
        link: &mut Link,
    ) -> Result<(), String> {
        match method {
            "events.subscribe" => {
                link.ask("runs.list", json!({}));
                self.look_at_selected(link);
            }
            "runs.list" => {
                let runs = read_answer::<RunList>(answer)?.runs;
                let is_new = |row: &&RunRow| !self.runs.iter().flatten().any(|known| known.run == row.run);
                let newest =
                    runs.first().filter(is_new).filter(|_| !self.is_chosen).map(|row| row.run.clone());
                self.runs = Some(runs);
                self.select(newest, link);
            }
            "runs.show" => {
                let detail = read_answer::<RunNow>(answer)?;
                if Some(&detail.row.run) == self.selected.as_ref() {
                    self.detail = Some(detail);
                }
            }
            "cli.run" => {
                let printed = rpc::printed(&answer?);
                if printed.exit_code != 0 {
                    return Err(printed.stderr.replace("error: ", "").replace("\nhint:", "."));
                }
                let lines = printed.stdout.lines().map(|line| (line.into(), Style::new())).collect();
                self.page = Some((Page::Text("Report".into(), lines), Pager::from_the_top()));
            }
            "report" => {
                self.notice = Some(format!("Opened {}", answer?["path"].as_str().unwrap_or_default()))
            }
            "cancel" => {
                self.notice = Some(format!("Run {} has ended.", answer?["run"].as_str().unwrap_or_default()))
            }
            _ => {}
        }
        Ok(())
    }

    fn step(&mut self, by: isize, link: &mut Link) {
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
            (KeyCode::Char('r'), _) => link.call("cli.run", json!({"argv": ["report", run]})),
            (KeyCode::Char('o'), _) => link.call("report", json!({"run": run, "open": true, "env": env})),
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
    fn hear(&mut self, news: News, link: &mut Link) {
        match news {
            News::Connected => link.ask("events.subscribe", json!({"fromNow": true})),
            News::Event(event) => {
                link.ask("runs.list", json!({}));
                if event["run"] == json!(self.selected) {
                    self.look_at_selected(link);
                }
            }
            News::Answer(method, answer) => {
                if let Err(why) = self.take_answer(&method, answer, link) {
                    self.notice = Some(why);
                }
            }
        }
    }

    fn press(&mut self, key: KeyCode, link: &mut Link) {
        (self.notice, self.is_chosen) = (None, self.selected.is_some());
        match (key, self.cancelling.take(), &mut self.page) {
            (KeyCode::Char('q'), None, None) => self.finished = true,
            (KeyCode::Char('y' | 'Y'), Some(run), _) => {
                // With the caller's mark, so that a worker can cancel nothing from here either.
                let mark: BTreeMap<_, _> = self.env.iter().filter(|(name, _)| *name == ATTEMPT).collect();
                link.call("cancel", json!({"run": run, "env": mark}));
                self.notice = link.is_connected().then(|| format!("Cancelling run {run}…"));
            }
            (_, Some(_), _) => {}
            (KeyCode::Esc | KeyCode::Char('q'), _, Some(_)) => self.page = None,
            (key, _, Some((_, pager))) => pager.scroll(key),
            (KeyCode::Esc, ..) => self.section = Section::Runs,
            (KeyCode::Up | KeyCode::Char('k'), ..) => self.step(-1, link),
            (KeyCode::Down | KeyCode::Char('j'), ..) => self.step(1, link),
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
        self.detail.is_some() || !link.expects_news() || key == KeyCode::Char('q')
    }

    fn draw(&mut self, frame: &mut Frame, connected: bool) {
        board::draw(self, frame, connected);
    }

    fn has_a_running_worker(&self) -> bool {
        self.detail
            .iter()
            .flat_map(|run| &run.workers)
            .flat_map(|worker| &worker.attempts)
            .any(words::is_running)
    }

    fn is_finished(&self) -> bool {
        self.finished
    }
}
