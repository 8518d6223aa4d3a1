//! Terminal panes beside the lead. A pane is read-only, and okstra only closes panes that it can prove it made.

pub mod cmux;
pub mod layout;
pub mod record;
#[cfg(test)]
mod tests;
pub mod tmux;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use layout::{Resize, Split, Window};

/// The terminal that a caller runs in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "kebab-case")]
pub enum Lead {
    Tmux {
        program: PathBuf,
        socket: String,
        server: u32,
        pane: String,
    },
    /// It holds neither cmux's token nor its password.
    Cmux {
        program: Option<PathBuf>,
        socket: Option<String>,
        workspace: String,
        surface: String,
    },
}

impl Lead {
    /// An error says why there can be no panes. `None` if the caller is in neither terminal.
    pub fn of_caller(env: &Env) -> Option<Result<Self>> {
        // Either can be started from inside the other, and its variables are then inherited.
        let (tmux, cmux) = (tmux::lead(env), cmux::lead(env));
        let is_running = |server: u32| {
            i32::try_from(server)
                .is_ok_and(|pid| nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None).is_ok())
        };
        match &tmux {
            Some(Ok(Self::Tmux { server, .. })) if is_running(*server) => tmux,
            _ => cmux.or(tmux),
        }
    }

    pub fn terminal(&self) -> &'static str {
        match self {
            Self::Tmux { .. } => "tmux",
            Self::Cmux { .. } => "cmux",
        }
    }
}

fn pane_error(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Refused, why)
}

/// Runs the terminal's own program with these arguments, and returns its stdout.
pub type Program<'a> = &'a dyn Fn(Vec<String>) -> Result<String>;

/// What a new pane shows.
pub struct Viewer {
    pub title: String,
    /// Two or more words, one of which is `ticket`.
    pub argv: Vec<String>,
    /// A random id, by which this pane is told from any other.
    pub ticket: String,
}

/// A pane that okstra made.
pub struct OwnedPane {
    pub id: String,
    pub ticket: String,
}

pub trait Multiplexer {
    /// The lead's window.
    fn survey(&self) -> Result<Window>;
    /// Returns the new pane's id. The focus does not move.
    fn split(&self, split: &Split, viewer: &Viewer) -> Result<String>;
    fn resize(&self, resize: &Resize) -> Result<()>;
    /// A pane that has gone counts as closed.
    fn close(&self, pane: &OwnedPane) -> Result<()>;

    /// Finds a pane whose id was lost in a crash, if the terminal supports that.
    fn find(&self, _ticket: &str) -> Option<String> {
        None
    }

    /// Runs `change`, and restores the zoom that it would undo.
    fn preserving_zoom(&self, change: &mut dyn FnMut()) {
        change();
    }
}

/// Adds a pane to the column of `ours`. The lead's width is restored even if that fails.
pub fn open(terminal: &dyn Multiplexer, ours: &[String], viewer: &Viewer) -> Result<String> {
    let mut opened = Err(pane_error("nothing was tried"));
    terminal.preserving_zoom(&mut || opened = add(terminal, ours, viewer));
    opened
}

fn add(terminal: &dyn Multiplexer, ours: &[String], viewer: &Viewer) -> Result<String> {
    let before = terminal.survey()?;
    let plan = before.plan_to_add(ours).map_err(pane_error)?;
    plan.make_room.iter().for_each(|resize| drop(terminal.resize(resize)));
    let opened = terminal.split(&plan.split, viewer);
    match opened {
        Ok(_) => restore_lead(terminal, plan.lead_width),
        Err(_) => rebalance(terminal, ours, before.lead.width),
    }
    opened
}

/// Closes some of `ours`, and gives their room to the others or, after the last, to the lead.
pub fn close(terminal: &dyn Multiplexer, ours: &[String], leaving: &[OwnedPane]) -> Result<()> {
    let staying: Vec<_> =
        ours.iter().filter(|id| !leaving.iter().any(|pane| pane.id == **id)).cloned().collect();
    let mut closed = Ok(());
    terminal.preserving_zoom(&mut || {
        // The lead may have gone, and its panes are to be closed all the same.
        let lead_width = terminal.survey().ok().and_then(|window| window.lead_width_keeping(ours, &staying));
        let failures: Vec<_> = leaving.iter().filter_map(|pane| terminal.close(pane).err()).collect();
        match failures.into_iter().next() {
            Some(failure) => closed = Err(failure),
            None => lead_width.into_iter().for_each(|width| rebalance(terminal, &staying, width)),
        }
    });
    closed
}

fn restore_lead(terminal: &dyn Multiplexer, width: f64) {
    let resize = terminal.survey().ok().and_then(|window| window.resize_lead(width));
    resize.iter().for_each(|resize| drop(terminal.resize(resize)));
}

/// Sizes are cosmetic, so errors are ignored.
fn rebalance(terminal: &dyn Multiplexer, ours: &[String], lead_width: f64) {
    let Ok(window) = terminal.survey() else { return };
    let resizes = window.resize_lead(lead_width).into_iter().chain(window.even_out(ours));
    resizes.for_each(|resize| drop(terminal.resize(&resize)));
}
