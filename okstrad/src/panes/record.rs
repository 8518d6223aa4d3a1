//! What a run stores about its panes.

use serde::{Deserialize, Serialize};

use super::Lead;
use crate::engine::ids::WorkerId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaneRecord {
    /// The user wants none for this run.
    pub off: bool,
    /// Where new panes go.
    pub lead: Option<Lead>,
    /// False while the lead's current batch was dispatched without panes.
    pub opening: bool,
    pub panes: Vec<WorkerPane>,
    /// Why some worker has no pane.
    pub fallback_reason: Option<String>,
    /// The last notification, so that the next daemon does not send it again.
    pub announced: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerPane {
    pub worker: WorkerId,
    pub lead: Lead,
    pub ticket: String,
    pub id: Option<String>,
    pub state: PaneState,
    /// Its viewer has connected to the daemon.
    pub seen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PaneState {
    /// Stored before the split, so that recovery can look for the pane.
    Asked,
    Open,
    /// The user has asked for it to be closed.
    Dismissed,
    /// It failed or was dismissed, and is not tried again.
    Gone,
    /// The run ended or moved. If it goes on, the worker gets another.
    Retired,
}

impl WorkerPane {
    pub fn may_be_on_screen(&self) -> bool {
        matches!(self.state, PaneState::Asked | PaneState::Open | PaneState::Dismissed)
    }
}

impl PaneRecord {
    pub fn pane(&mut self, ticket: &str) -> Option<&mut WorkerPane> {
        self.panes.iter_mut().find(|pane| pane.ticket == ticket)
    }

    pub fn has_tried(&self, worker: &WorkerId) -> bool {
        self.panes.iter().any(|pane| pane.worker == *worker && pane.state != PaneState::Retired)
    }
}
