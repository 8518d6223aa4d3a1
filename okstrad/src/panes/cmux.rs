//! Drives the `cmux` program. Panes are identified by their surface's UUID, since refs can be reused.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::layout::{Axis, Pane, Resize, Split, Window};
use super::{Lead, Multiplexer, OwnedPane, Program, Viewer, pane_error};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::text;

/// cmux lists a new surface after a delay, and sends no event for it.
const LISTING_TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(100);
const BUSY_TRIES: usize = 3;
/// For a pane that has no grid yet.
const USUAL_CELL: (f64, f64) = (8.0, 17.0);

/// In cmux's own spelling. An unknown ref or an empty id can mean the focused surface.
pub fn uuid(id: &str) -> Option<String> {
    uuid::Uuid::try_parse(id).ok().map(|id| id.to_string().to_uppercase())
}

pub(super) fn lead(env: &Env) -> Option<Result<Lead>> {
    let ids = [env.get("CMUX_WORKSPACE_ID"), env.get("CMUX_SURFACE_ID")];
    ids.iter().find_map(|id| *id)?;
    let socket = env.get("CMUX_SOCKET_PATH");
    let program =
        okstra::cmux::programs(env.get("CMUX_BUNDLED_CLI_PATH")).find_map(|name| env.find_program(name));
    Some(match ids.map(|id| uuid(id?)) {
        _ if socket.is_some_and(|socket| !socket.starts_with('/')) => {
            Err(pane_error("cmux over SSH is unsupported"))
        }
        [Some(workspace), Some(surface)] => {
            Ok(Lead::Cmux { program, socket: socket.map(String::from), workspace, surface })
        }
        _ => Err(pane_error("CMUX_WORKSPACE_ID and CMUX_SURFACE_ID are not both UUIDs")),
    })
}

fn rpc_words(workspace: &str, method: &str, mut params: Value) -> Vec<String> {
    params["workspace_id"] = workspace.into();
    vec!["rpc".into(), method.into(), params.to_string()]
}

pub fn close_words(workspace: &str, surface: &str) -> Vec<String> {
    rpc_words(workspace, "surface.close", json!({"surface_id": surface, "force": true}))
}

pub struct Cmux<'a> {
    program: Program<'a>,
    workspace: &'a str,
    lead: &'a str,
    /// The pane of each surface, as last listed.
    panes: RefCell<BTreeMap<String, Value>>,
}

impl<'a> Cmux<'a> {
    pub fn new(program: Program<'a>, workspace: &'a str, lead: &'a str) -> Self {
        Self { program, workspace, lead, panes: RefCell::default() }
    }

    /// Only these two errors guarantee that the call did not run, so no others are retried.
    fn run(&self, words: Vec<String>) -> Result<String> {
        let is_busy = |said: &str| ["overloaded:", "rate_limited:"].iter().any(|code| said.contains(code));
        for _ in 1..BUSY_TRIES {
            match (self.program)(words.clone()) {
                Err(error) if is_busy(&error.message) => std::thread::sleep(PAUSE * 5),
                answered => return answered,
            }
        }
        (self.program)(words)
    }

    fn rpc(&self, method: &str, params: Value) -> Result<Value> {
        let said = self.run(rpc_words(self.workspace, method, params))?;
        serde_json::from_str(&said)
            .map_err(|_| pane_error(format!("cmux answered {method} with `{}`", text::clip(&said, 80))))
    }

    fn in_workspace(&self, words: &[&str]) -> Result<()> {
        self.run(words.iter().chain(&["--workspace", self.workspace]).map(|word| (*word).into()).collect())
            .map(drop)
    }

    /// `key` tells apart the entries of runs in one workspace.
    pub fn show_progress(&self, key: &str, phase: &str, done: f64) -> Result<()> {
        self.in_workspace(&["set-status", key, phase])?;
        self.in_workspace(&["set-progress", &format!("{done:.2}"), "--label", phase])
    }

    pub fn clear_progress(&self, key: &str) -> Result<()> {
        self.in_workspace(&["clear-status", key])?;
        self.in_workspace(&["clear-progress"])
    }

    pub fn notify(&self, title: &str, body: &str) -> Result<()> {
        self.in_workspace(&["notify", "--title", title, "--body", &text::clip(body, 240)])
    }
}

fn size_of_a_cell(pane: &Value, points: &str, side: &str, cells: &str) -> Option<f64> {
    // Never `cell_*_px`: those are device pixels, which are twice as many on a Retina screen.
    let estimate = || Some(pane["pixel_frame"][side].as_f64()? / pane[cells].as_f64()?);
    pane[points].as_f64().or_else(estimate).filter(|size| size.is_finite() && *size >= 1.0)
}

impl Multiplexer for Cmux<'_> {
    fn survey(&self) -> Result<Window> {
        let listed = self.rpc("pane.list", json!({}))?;
        let (mut lead, mut others, mut panes) = (None, Vec::new(), BTreeMap::new());
        for pane in listed["panes"].as_array().into_iter().flatten() {
            let surfaces = pane["surface_ids"].as_array().into_iter().flatten();
            let surfaces: Vec<_> = surfaces.filter_map(|id| uuid(id.as_str()?)).collect();
            let frame = ["x", "y", "width", "height"].map(|side| pane["pixel_frame"][side].as_f64());
            let [Some(left), Some(top), Some(width), Some(height)] = frame else { continue };
            let holds_the_lead = surfaces.iter().any(|id| id == self.lead);
            for id in surfaces {
                panes.insert(id.clone(), pane["id"].clone());
                let placed = Pane { id, left, top, width, height };
                if placed.id == self.lead {
                    lead = Some((placed, pane));
                } else if !holds_the_lead {
                    others.push(placed);
                }
            }
        }
        self.panes.replace(panes);
        let (lead, grid) =
            lead.ok_or_else(|| pane_error("cmux does not list the lead's surface with a size"))?;
        Ok(Window {
            lead,
            others,
            cell_width: size_of_a_cell(grid, "cell_width_points", "width", "columns").unwrap_or(USUAL_CELL.0),
            cell_height: size_of_a_cell(grid, "cell_height_points", "height", "rows").unwrap_or(USUAL_CELL.1),
            border: 0.0,
        })
    }

    fn split(&self, split: &Split, viewer: &Viewer) -> Result<String> {
        // cmux takes only a command line, and gives it to `exec -l`. Every word of this one is okstra's own.
        let command = text::shell_line(&viewer.argv);
        let params = json!({
            "surface_id": split.pane,
            "direction": if split.axis == Axis::Width { "right" } else { "down" },
            "focus": false,
            "initial_divider_position": split.kept / (split.kept + split.given),
            "initial_command": command,
        });
        let known = self.panes.borrow().clone();
        let id = self.rpc("surface.split", params)?["surface_id"].as_str().and_then(uuid);
        let id = id
            .filter(|id| !known.contains_key(id))
            .ok_or_else(|| pane_error("cmux did not name the new surface"))?;
        for _ in 0..LISTING_TRIES {
            if self.survey().is_err() || self.panes.borrow().contains_key(&id) {
                break;
            }
            std::thread::sleep(PAUSE);
        }
        let title = text::one_line(&viewer.title);
        let _ = self.rpc("tab.action", json!({"action": "rename", "surface_id": id, "title": title}));
        Ok(id)
    }

    fn resize(&self, resize: &Resize) -> Result<()> {
        let pane = self.panes.borrow().get(&resize.pane).and_then(|pane| uuid(pane.as_str()?));
        let pane = pane.ok_or_else(|| pane_error("cmux does not list that pane"))?;
        let axis = if resize.axis == Axis::Width { "horizontal" } else { "vertical" };
        self.rpc("pane.resize", json!({"pane_id": pane, "absolute_axis": axis, "target_pixels": resize.size}))
            .map(drop)
    }

    fn close(&self, OwnedPane { id: pane, .. }: &OwnedPane) -> Result<()> {
        let surface = uuid(pane).filter(|surface| surface != self.lead);
        let surface = surface.ok_or_else(|| pane_error(format!("{pane} is not a surface of okstra's")))?;
        match self.run(close_words(self.workspace, &surface)) {
            Err(error) if !error.message.contains("not_found") => Err(error),
            _ => Ok(()),
        }
    }
}
