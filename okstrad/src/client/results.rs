//! The fields that the screens read from results whose own types can only be written, not read back.

use std::path::PathBuf;

use serde::Deserialize;

use crate::engine::ids::{EntryId, RunId, WorkerId};
use crate::engine::run::{Driver, RunStatus};
use crate::engine::task::TaskType;
use crate::report::{AttemptRow, TokenUsage};

macro_rules! results {
    ($($item:item)+) => {$(
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        $item
    )+};
}

results! {
    /// `status` of a run, and `cancel`.
    pub struct RunAnswer {
        pub run: RunId,
        pub state: RunStatus,
        pub waiting_for: Option<String>,
        pub message: Option<String>,
        pub hint: Option<String>,
        pub next_command: Option<String>,
        pub driver: Driver,
        pub attempts: Vec<AttemptRow>,
        pub token_usage: TokenUsage,
    }

    /// `status` with no run named.
    pub struct TaskList {
        pub tasks: Vec<TaskRow>,
    }

    /// A row of that list, or `status` of one task. The options are of its latest run.
    pub struct TaskRow {
        pub task_key: String,
        #[serde(default)]
        pub title: String,
        pub run: Option<RunId>,
        pub task_type: Option<TaskType>,
        pub state: Option<RunStatus>,
        pub phases: Vec<PhaseRow>,
    }

    pub struct PhaseRow {
        pub phase: TaskType,
    }

    /// `report --path` and `report --open`.
    pub struct ReportPath {
        pub path: PathBuf,
    }

    /// `discussion.status`.
    pub struct DiscussionStatus {
        pub task_key: String,
        pub run: RunId,
        pub seq: i64,
        pub title: String,
        pub workers: Vec<WorkerId>,
        pub memory_registration: Vec<Unregistered>,
    }

    /// A revision that is not in the Memory Book.
    pub struct Unregistered {
        pub revision: EntryId,
        pub reason: String,
        pub next: String,
    }

    /// `panes.attend`.
    #[derive(Default)]
    pub struct PaneRelease {
        /// The arguments to cmux that close the viewer's own surface.
        pub close: Option<Vec<String>>,
    }

    /// The params of an `events.event` notification.
    pub struct Event {
        pub run: Option<RunId>,
        pub data: EventData,
    }

    pub struct EventData {
        pub worker: Option<WorkerId>,
    }
}
