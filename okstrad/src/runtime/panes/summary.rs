//! A run's panes, as its status shows them.

use crate::engine::ids::{RunId, WorkerId};
use crate::store::{Tx, records};
use crate::support::error::Result;
use crate::support::outputs::outputs;

outputs! {
    #[derive(Default)]
    #[derive(serde::Deserialize)]
    pub struct PaneSummary {
        /// `tmux` or `cmux`.
        pub terminal: Option<String>,
        /// Why some or all of the workers have no pane.
        pub fallback_reason: Option<String>,
        /// Each pane that the run has had.
        pub opened: Vec<OpenedPane>,
    }

    #[derive(serde::Deserialize)]
    pub struct OpenedPane {
        pub worker: WorkerId,
        /// tmux's pane id, or the UUID of cmux's surface.
        pub id: String,
    }
}

impl PaneSummary {
    pub async fn read(tx: &mut Tx, run: &RunId) -> Result<Self> {
        let record = tx.get(run, records::PANES).await?.unwrap_or_default();
        let opened = record
            .panes
            .into_iter()
            .filter_map(|pane| Some(OpenedPane { worker: pane.worker, id: pane.id? }));
        Ok(Self {
            terminal: record.lead.as_ref().map(|lead| lead.terminal().into()),
            fallback_reason: record.fallback_reason,
            opened: opened.collect(),
        })
    }
}
