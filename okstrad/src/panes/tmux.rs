//! Drives the `tmux` program. okstra recognises its panes by the ticket in their start command.

use super::layout::{Axis, Pane, Resize, Split, Window};
use super::{Lead, Multiplexer, OwnedPane, Program, Viewer, pane_error};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::text;

const GEOMETRY: &str = "#{pid} #{pane_id} #{pane_left} #{pane_top} #{pane_width} #{pane_height}";

/// An empty target would mean the active pane.
fn is_pane_id(id: &str) -> bool {
    id.strip_prefix('%')
        .is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

pub(super) fn lead(env: &Env) -> Option<Result<Lead>> {
    // The socket's path may itself hold commas.
    let mut parts = env.get("TMUX")?.rsplitn(3, ',').skip(1);
    let server = parts.next().and_then(|pid| pid.parse().ok()).filter(|pid| *pid > 0);
    let pane = env.get("TMUX_PANE").filter(|pane| is_pane_id(pane));
    Some(match (server, parts.next(), pane, env.find_program("tmux")) {
        (Some(server), Some(socket), Some(pane), Some(program)) => {
            Ok(Lead::Tmux { program, socket: socket.into(), server, pane: pane.into() })
        }
        (.., None) => Err(pane_error("tmux is not on PATH")),
        _ => Err(pane_error("TMUX and TMUX_PANE do not name a pane")),
    })
}

pub struct Tmux<'a> {
    pub program: Program<'a>,
    pub socket: &'a str,
    pub server: u32,
    pub lead: &'a str,
}

/// A word that ends in a semicolon would end the command.
fn literal(word: &str) -> String {
    word.strip_suffix(';').map_or(word.into(), |rest| format!("{rest}\\;"))
}

impl Tmux<'_> {
    fn run(&self, words: &[&str]) -> Result<String> {
        let options = ["-u", "-S", self.socket].map(String::from);
        (self.program)(options.into_iter().chain(words.iter().map(|word| literal(word))).collect())
    }
}

/// A tmux format that is true only for the pane whose command has this ticket, which is hex digits.
fn holds(ticket: &str) -> String {
    format!("#{{m:*{ticket}*,#{{pane_start_command}}}}")
}

impl Multiplexer for Tmux<'_> {
    fn survey(&self) -> Result<Window> {
        let mut panes = Vec::new();
        for line in self.run(&["list-panes", "-t", self.lead, "-F", GEOMETRY])?.lines() {
            let words: Vec<_> = line.split(' ').collect();
            let numbers: Vec<f64> = words.iter().filter_map(|word| word.parse().ok()).collect();
            let [server, left, top, width, height] = numbers[..] else {
                return Err(pane_error(format!("tmux listed a pane as `{}`", text::clip(line, 60))));
            };
            // A new server numbers its panes from %0 again.
            if server != f64::from(self.server) {
                return Err(pane_error("the tmux server has been restarted"));
            }
            panes.push(Pane { id: words[1].into(), left, top, width, height });
        }
        let at = panes.iter().position(|pane| pane.id == self.lead);
        let lead = panes.remove(at.ok_or_else(|| pane_error("the lead's pane has gone"))?);
        Ok(Window { lead, others: panes, cell_width: 1.0, cell_height: 1.0, border: 1.0 })
    }

    fn split(&self, split: &Split, viewer: &Viewer) -> Result<String> {
        let (side, size) = (if split.axis == Axis::Width { "-h" } else { "-v" }, split.given.to_string());
        let words = [
            "split-window",
            "-d",
            side,
            "-t",
            &split.pane,
            "-l",
            &size,
            "-c",
            "/",
            "-P",
            "-F",
            "#{pane_id}",
            "--",
        ];
        let words: Vec<_> = words.into_iter().chain(viewer.argv.iter().map(String::as_str)).collect();
        let id = self.run(&words)?.trim().to_owned();
        if !is_pane_id(&id) || id == self.lead {
            return Err(pane_error("tmux did not name the new pane"));
        }
        let _ =
            self.run(&["select-pane", "-t", &id, "-T", &text::one_line(&viewer.title).replace('#', "##")]);
        Ok(id)
    }

    fn resize(&self, resize: &Resize) -> Result<()> {
        let side = if resize.axis == Axis::Width { "-x" } else { "-y" };
        self.run(&["resize-pane", "-t", &resize.pane, side, &resize.size.to_string()]).map(drop)
    }

    fn find(&self, ticket: &str) -> Option<String> {
        let listed = self.run(&["list-panes", "-a", "-f", &holds(ticket), "-F", "#{pane_id}"]).ok()?;
        listed.lines().find(|id| is_pane_id(id)).map(String::from)
    }

    fn close(&self, OwnedPane { id: pane, ticket }: &OwnedPane) -> Result<()> {
        if !is_pane_id(pane) || pane == self.lead {
            return Err(pane_error(format!("{pane} is not a pane of okstra's")));
        }
        // The test and the kill are one command, so no restart can come between them.
        self.run(&["if-shell", "-F", "-t", pane, &holds(ticket), &format!("kill-pane -t {pane}")]).map(drop)
    }

    /// A zoomed window reports the zoomed size, and any change would unzoom it.
    fn preserving_zoom(&self, change: &mut dyn FnMut()) {
        let zoomed = format!(
            "#{{&&:#{{==:#{{pid}},{}}},#{{&&:#{{window_zoomed_flag}},#{{pane_active}}}}}}",
            self.server
        );
        let listed =
            self.run(&["list-panes", "-t", self.lead, "-f", &zoomed, "-F", "#{pane_id}"]).unwrap_or_default();
        let toggle = || listed.lines().for_each(|pane| drop(self.run(&["resize-pane", "-Z", "-t", pane])));
        toggle();
        change();
        toggle();
    }
}
