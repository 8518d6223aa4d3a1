//! A real tmux server on a private socket, whose first pane is the lead's.

use std::time::Instant;

use super::{PATIENCE, World, wait_for};

pub struct Terminal<'a>(pub &'a World);

/// Puts tmux on the world's `PATH`.
pub fn prepare(world: &mut World) {
    world.link_tool("tmux").expect("tmux");
    let variables = [("LANG", "C.UTF-8"), ("SHELL", "/bin/sh"), ("TERM", "xterm")];
    world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
}

/// Starts a server, and makes the world's commands run as if in its pane `%0`.
pub fn enter(world: &mut World, columns: usize, rows: usize) {
    prepare(world);
    let server = Terminal::start(world, columns, rows).tmux("display-message -p '#{socket_path},#{pid},0'");
    world.env.extend([("TMUX".into(), server), ("TMUX_PANE".into(), "%0".into())]);
}

impl<'a> Terminal<'a> {
    pub fn start(world: &'a World, columns: usize, rows: usize) -> Self {
        let terminal = Self(world);
        terminal.tmux(&format!("-f /dev/null new-session -d -x {columns} -y {rows} sh >/dev/null 2>&1"));
        terminal.resize(columns, rows);
        terminal
    }

    #[track_caller]
    pub fn tmux(&self, words: &str) -> String {
        self.0.sh(&format!("unset TMUX TMUX_PANE; tmux -u -S \"$WORLD/tmux\" {words}"))
    }

    pub fn resize(&self, columns: usize, rows: usize) {
        self.tmux(&format!("resize-window -x {columns} -y {rows}"));
    }

    /// Each pane in this format.
    pub fn panes(&self, format: &str) -> Vec<String> {
        self.tmux(&format!("list-panes -t %0 -F '{format}'")).lines().map(String::from).collect()
    }

    /// Each pane as `id left,top widthxheight`, with `*` after the active one.
    pub fn layout(&self) -> Vec<String> {
        self.panes("#{pane_id} #{pane_left},#{pane_top} #{pane_width}x#{pane_height}#{?pane_active,*,}")
    }

    #[track_caller]
    pub fn await_panes(&self, count: usize) {
        wait_for(&format!("{count} panes"), || (self.layout().len() == count).then_some(()));
    }

    pub fn press(&self, pane: &str, keys: &str) {
        self.tmux(&format!("send-keys -t {pane} {keys}"));
    }

    /// Waits for the pane's screen to be so, and returns it.
    #[track_caller]
    pub fn until(&self, pane: &str, is_so: impl Fn(&str) -> bool) -> String {
        let begun = Instant::now();
        wait_for("a screen", || {
            let screen = self.tmux(&format!("capture-pane -p -t {pane}"));
            assert!(begun.elapsed() < PATIENCE / 2, "gave up on this screen:\n{screen}");
            is_so(&screen).then_some(screen)
        })
    }

    #[track_caller]
    pub fn shows(&self, pane: &str, parts: &[&str]) -> String {
        self.until(pane, |screen| parts.iter().all(|part| screen.contains(part)))
    }
}
