//! What `okstra watch` has loaded and what the user has selected.

use std::path::PathBuf;

use crate::commands::findings::list::WhichList;
use crate::commands::runs::overview::{RunNow, RunRow};
use crate::engine::ids::{RunId, WorkerId};
use crate::support::env::Env;
use crate::tui::pager::{Lines, Pager};
use crate::tui::transcript::Transcript;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Section {
    #[default]
    Runs,
    Workers,
    Findings,
}

/// A page that replaces the lists.
pub enum Page {
    Log(WorkerId, Transcript),
    Text(String, Lines),
}

#[derive(Default)]
pub struct State {
    pub env: Env,
    /// Absent until the daemon has answered.
    pub runs: Option<Vec<RunRow>>,
    pub selected: Option<RunId>,
    /// Until the user chooses, the selection follows each new run.
    pub is_chosen: bool,
    pub detail: Option<RunNow>,
    pub section: Section,
    pub worker: usize,
    pub finding: usize,
    pub page: Option<(Page, Pager)>,
    /// The run whose cancellation the user is asked to confirm.
    pub cancelling: Option<RunId>,
    /// The finding that the user is typing a reason for.
    pub dismissing: Option<(ListedFinding, String)>,
    /// The finding whose fix was last asked for.
    pub fixing: Option<ListedFinding>,
    /// The run that prepared the fix on the page.
    pub ready_fix: Option<RunId>,
    /// Shown until the next key.
    pub notice: Option<String>,
    pub finished: bool,
}

impl State {
    pub fn selected_at(&self) -> Option<usize> {
        self.runs.iter().flatten().position(|row| Some(&row.run) == self.selected.as_ref())
    }
}

/// All that a command needs in order to find a finding.
#[derive(Clone)]
pub struct ListedFinding {
    pub number: u32,
    pub list: WhichList,
    pub checkout: PathBuf,
}
