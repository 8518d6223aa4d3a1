//! Shows, dismisses and fixes the selected finding of a review.

use ratatui::crossterm::event::KeyCode;

use super::state::{ListedFinding, Page, Section, State};
use crate::client::link::Link;
use crate::client::{Request, Response};
use crate::commands::findings::dismiss::Dismiss;
use crate::commands::findings::fix::answer::{FixAnswer, FixOutcome};
use crate::commands::findings::fix::flags::FixFindings;
use crate::commands::findings::list::WhichList;
use crate::commands::findings::show::Show;
use crate::operation::registry::{Operation, Present};
use crate::report::terminal::Style;
use crate::support::env::ATTEMPT;
use crate::support::error::Result;
use crate::tui::pager::Pager;

impl State {
    pub fn listed_finding(&self) -> Option<ListedFinding> {
        let run = self.detail.as_ref().filter(|_| self.section == Section::Findings)?;
        let number = run.findings.get(self.finding)?.number?;
        Some(ListedFinding {
            number,
            list: WhichList { branch: run.branch.clone() },
            checkout: run.checkout.clone(),
        })
    }

    fn send(&self, finding: &ListedFinding, request: Request, link: &Link) {
        // The daemon refuses a worker by this variable.
        let (env, worker_mark) =
            (self.env.for_workers(), self.env.iter().filter(|(name, _)| *name == ATTEMPT));
        link.send(request.in_folder(&finding.checkout).with_env(env.iter().chain(worker_mark)));
    }

    fn dismiss(&self, finding: &ListedFinding, reason: Option<String>, link: &Link) {
        let (number, list, undo) = (finding.number.to_string(), finding.list.clone(), reason.is_none());
        self.send(finding, Request::of(Dismiss { finding: number, reason, undo, always: false, list }), link);
    }

    fn fix(&self, finding: &ListedFinding, prepared: Option<String>, link: &Link) {
        let (findings, list) = (vec![finding.number.to_string()], finding.list.clone());
        self.send(finding, Request::of(FixFindings { findings, prepared, list, ..Default::default() }), link);
    }

    /// False if the key is not for a finding.
    pub(super) fn act_on_the_finding(&mut self, key: KeyCode, link: &Link) -> bool {
        if let Some((finding, mut why)) = self.dismissing.take() {
            match key {
                KeyCode::Enter => self.dismiss(&finding, Some(why.clone()), link),
                KeyCode::Backspace => _ = why.pop(),
                KeyCode::Char(typed) => why.push(typed),
                _ => {}
            }
            self.dismissing = (!matches!(key, KeyCode::Enter | KeyCode::Esc)).then_some((finding, why));
            return true;
        }
        if let (KeyCode::Char('a'), Some(finding), Some(run)) = (key, &self.fixing, &self.ready_fix) {
            self.fix(finding, Some(run.to_string()), link);
            (self.page, self.ready_fix) = (None, None);
            return true;
        }
        let Some(finding) = self.listed_finding().filter(|_| self.page.is_none() && link.is_connected())
        else {
            return false;
        };
        match key {
            KeyCode::Enter => {
                let show =
                    Show { finding: finding.number.to_string(), run: None, list: finding.list.clone() };
                self.send(&finding, Request::of(show), link);
            }
            KeyCode::Char('d') => self.dismissing = Some((finding, String::new())),
            KeyCode::Char('u') => self.dismiss(&finding, None, link),
            KeyCode::Char('f') => {
                self.fix(&finding, None, link);
                self.notice = Some(format!("Preparing the fix of #{}…", finding.number));
                self.fixing = Some(finding);
            }
            _ => return false,
        }
        true
    }

    fn open(&mut self, title: &str, answer: &impl Present) {
        let text = answer.text(Style::of(false, &self.env));
        let lines = text.lines().map(|line| (line.into(), ratatui::style::Style::new())).collect();
        (self.page, self.ready_fix) = (Some((Page::Text(title.into(), lines), Pager::from_the_top())), None);
    }

    pub(super) fn handle_finding_response(&mut self, response: Response) -> Result<()> {
        match response.method.as_str() {
            Show::NAME => self.open("Finding", &response.output::<Show>()?),
            Dismiss::NAME => self.notice = Some(response.output::<Dismiss>()?.outcome),
            FixFindings::NAME => match response.output::<FixFindings>()? {
                FixAnswer::Fix(fix) if fix.outcome == FixOutcome::Applied => {
                    self.notice =
                        Some("The fix is in your working files. `okstra review` confirms it.".into());
                }
                answer => {
                    self.open("Fix", &answer);
                    self.notice = None;
                    if let FixAnswer::Fix(fix) = answer {
                        self.ready_fix = (fix.outcome == FixOutcome::Ready).then_some(fix.run);
                    }
                }
            },
            _ => {}
        }
        Ok(())
    }
}
