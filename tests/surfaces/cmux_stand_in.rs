//! Runs `cmux-stand-in.py`, and reads its state.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::Value;

use crate::support::{World, list, text, wait_for, workspace};

pub struct StandIn {
    pub folder: PathBuf,
    app: Child,
}

impl StandIn {
    /// The world's commands then run as if in its surface `lead`.
    pub fn enter(world: &mut World) -> Self {
        // `python3` may be a launcher that needs this machine's environment.
        let asked = Command::new("python3")
            .args(["-c", "import sys; print(sys.executable)"])
            .output()
            .expect("python3");
        let python = String::from_utf8(asked.stdout).unwrap();
        let source = world.read(workspace().join("tests/surfaces/cmux-stand-in.py"));
        let program = world.write(world.dir.join("cmux/cmux"), format!("#!{} -S\n{source}", python.trim()));
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
        let folder = world.dir.join("cmux");
        let app = world.command(python.trim()).arg(program).arg("serve").arg(&folder).spawn().unwrap();
        let stand_in = Self { folder, app };
        wait_for("the stand-in", || stand_in.folder.join("state.json").exists().then_some(()));
        let state = stand_in.state();
        world.env.extend(
            state["env"].as_object().unwrap().iter().map(|(name, value)| (name.clone(), text(value).into())),
        );
        stand_in
    }

    pub fn state(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.folder.join("state.json")).unwrap()).unwrap()
    }

    pub fn switch_on(&self, name: &str) {
        std::fs::write(self.folder.join(name), "").unwrap();
    }

    /// Each pane as `title [x,y,width,height]`, in points.
    pub fn layout(&self) -> Vec<String> {
        list(&self.state()["panes"])
            .iter()
            .map(|pane| format!("{} {}", text(&pane["title"]), pane["frame"]))
            .collect()
    }

    #[track_caller]
    pub fn await_layout(&self, expected: &[String]) {
        wait_for(&format!("{expected:?}"), || (self.layout() == expected).then_some(()));
    }

    /// Waits until the program in the pane with this title has drawn the word.
    #[track_caller]
    pub fn shows(&self, title: &str, word: &str) {
        wait_for(&format!("{word} in {title}"), || {
            let state = self.state();
            let pane = list(&state["panes"]).iter().find(|pane| pane["title"] == title)?;
            let drawn = std::fs::read(self.folder.join(text(&pane["surface"]))).ok()?;
            String::from_utf8_lossy(&drawn).contains(word).then_some(())
        });
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let _ = self.app.kill().and_then(|()| self.app.wait());
    }
}
