//! A command that is running, and one that has run.

use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::PATIENCE;

pub struct Running {
    pub child: Child,
    description: String,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    description: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let description = format!(
            "{:?}",
            command.get_args().map(|arg| format!("{:.200}", arg.display())).collect::<Vec<_>>()
        );
        Self { child: command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), description }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(self) -> Ran {
        let Self { child, description } = self;
        let pid = Pid::from_raw(child.id() as i32);
        let (finished, on_finish) = mpsc::channel();
        std::thread::spawn(move || finished.send(child.wait_with_output().unwrap()));
        let Ok(output) = on_finish.recv_timeout(PATIENCE) else {
            let _ = kill(pid, Signal::SIGKILL);
            let said = on_finish
                .recv_timeout(PATIENCE / 10)
                .map(|output| String::from_utf8_lossy(&output.stderr).into_owned());
            panic!("{description} did not end:\n{}", said.unwrap_or_default());
        };
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: output.status.code(), stdout, stderr, description }
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} ended with {:?}\nstdout:\n{:.6000}\nstderr:\n{:.6000}",
            self.description, self.code, self.stdout, self.stderr
        )
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// On stdout or stderr.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stdout.contains(words) || self.stderr.contains(words), "expected {words:?}: {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}
