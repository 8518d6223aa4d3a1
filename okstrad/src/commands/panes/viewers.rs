//! The methods that a pane's viewer calls.

use std::time::Duration;

use crate::engine::ids::RunId;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, params};
use crate::panes::record::{PaneState, WorkerPane};
use crate::panes::{Lead, cmux};
use crate::runtime::panes::keeper;
use crate::runtime::panes::relay::ConnectedViewer;
use crate::runtime::panes::updates::amend_pane;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;

/// The pane of an interrupted `doctor --panes` closes after this long.
const SELF_TEST_PANE_LIFETIME: Duration = Duration::from_secs(120);

params! {
    /// For okstra's own viewers: register as a pane's viewer and as a relay to cmux. Returns when the pane is released
    pub struct Attend {
        /// The token that the pane's command was started with
        pub ticket: String,
        /// Absent in the pane of `doctor --panes`
        pub run: Option<String>,
        /// In cmux: the id of the viewer's surface
        pub surface: Option<String>,
    }

    /// For okstra's own viewers: close a pane. Its worker keeps running
    pub struct Dismiss {
        pub ticket: String,
        pub run: String,
    }
}

outputs! {
    #[derive(Default, serde::Deserialize)]
    #[schemars(rename = "Farewell")]
    pub struct PaneRelease {
        /// The arguments to cmux that close the viewer's own surface.
        pub close: Option<Vec<String>>,
}

#[derive(serde::Deserialize)]
pub struct PaneDismissed {
    pub ticket: String,
}

pub struct RelayAccepted {
    pub call: u64,
}
}

fn release(pane: &WorkerPane, viewer_surface: Option<String>) -> PaneRelease {
    let Lead::Cmux { workspace, surface: lead, .. } = &pane.lead else { return PaneRelease { close: None } };
    let viewer_surface = viewer_surface.filter(|viewer_surface| {
        viewer_surface != lead && pane.id.as_ref().is_none_or(|id| id == viewer_surface)
    });
    PaneRelease { close: viewer_surface.map(|viewer_surface| cmux::close_words(workspace, &viewer_surface)) }
}

impl Operation for Attend {
    const NAME: &'static str = "panes.attend";
    const ACCESS: Access = Access::Write;
    type Output = PaneRelease;

    async fn run(self, call: Call) -> Result<PaneRelease> {
        let (app, surface) = (&call.app, self.surface.as_deref().and_then(cmux::uuid));
        let viewer = Some(ConnectedViewer { ticket: self.ticket.clone(), surface: surface.clone() });
        let Some(run) = self.run.map(RunId::new) else {
            app.relays.add("", &call.console, viewer);
            let _ = tokio::time::timeout(SELF_TEST_PANE_LIFETIME, call.console.gone()).await;
            return Ok(PaneRelease { close: None });
        };
        let mut changes = app.store.changes();
        let look_up = async || {
            let unknown =
                || Error::new(Kind::NotFound, format!("run {run} has no such pane")).hint("Close it.");
            app.store.panes(&run).await?.pane(&self.ticket).cloned().ok_or_else(unknown)
        };
        // A viewer in tmux inside cmux has inherited the id of a surface that is not its own.
        let in_cmux = matches!(look_up().await?.lead, Lead::Cmux { .. });
        app.relays.add(
            run.as_str(),
            &call.console,
            viewer.map(|viewer| ConnectedViewer { surface: viewer.surface.filter(|_| in_cmux), ..viewer }),
        );
        keeper::reconcile_or_log(app.clone(), run.clone()).await;
        loop {
            let pane = look_up().await?;
            if !pane.may_be_on_screen() || call.console.connection.is_closed() {
                return Ok(release(&pane, surface));
            }
            tokio::select! {
                () = changes.of(&run) => {}
                () = call.console.gone() => {}
            }
        }
    }
}

impl Operation for Dismiss {
    const NAME: &'static str = "panes.dismiss";
    const ACCESS: Access = Access::Write;
    type Output = PaneDismissed;

    async fn run(self, call: Call) -> Result<PaneDismissed> {
        let dismiss = |pane: &mut WorkerPane| {
            if pane.state == PaneState::Open {
                pane.state = PaneState::Dismissed;
            }
        };
        amend_pane(&call.app, &RunId::new(self.run), &self.ticket, dismiss).await?;
        Ok(PaneDismissed { ticket: self.ticket })
    }
}

params! {
    /// For okstra's own clients: report the result of the cmux command that a `panes.relay` notification requested
    pub struct Relayed {
        pub call: u64,
        #[arg(long)]
        pub ok: bool,
        pub said: String,
    }
}

impl Operation for Relayed {
    const NAME: &'static str = "panes.relayed";
    const ACCESS: Access = Access::Write;
    type Output = RelayAccepted;

    async fn run(self, call: Call) -> Result<RelayAccepted> {
        call.app.relays.answer(self.call, if self.ok { Ok(self.said) } else { Err(self.said) });
        Ok(RelayAccepted { call: self.call })
    }
}
