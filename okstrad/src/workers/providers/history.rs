//! Takes an attempt out of the history of a CLI that has no switch to keep it out.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const TIME_TO_DELETE: Duration = Duration::from_secs(10);
/// How much of a session's id Gemini CLI puts in the name of its transcript.
const GEMINI_ID_CHARS: usize = 8;

/// A session that a CLI has saved, by the id that its event stream gave.
#[derive(Clone, Debug)]
pub enum SavedSession {
    Gemini(String),
    Opencode(String),
}

impl SavedSession {
    /// Call it in the environment that the CLI had. A session that cannot be deleted does no harm to the run.
    pub fn delete(&self, program: &str) {
        match self {
            Self::Gemini(id) => delete_gemini_transcript(id),
            Self::Opencode(id) => delete_opencode_session(program, id),
        };
    }
}

/// By its file, since starting Gemini CLI again takes seconds.
fn delete_gemini_transcript(id: &str) -> Option<()> {
    let home = PathBuf::from(std::env::var_os("GEMINI_CLI_HOME").or_else(|| std::env::var_os("HOME"))?);
    let ending = format!("-{}", id.get(..GEMINI_ID_CHARS)?);
    let projects = std::fs::read_dir(home.join(".gemini/tmp")).ok()?.flatten();
    let chats = projects.filter_map(|project| std::fs::read_dir(project.path().join("chats")).ok());
    let mut transcripts = chats.flatten().flatten().map(|chat| chat.path());
    let ours = transcripts.find(|path| {
        path.file_stem().is_some_and(|name| name.to_string_lossy().ends_with(&ending))
            && std::fs::read_to_string(path).is_ok_and(|transcript| transcript.contains(id))
    })?;
    std::fs::remove_file(ours).ok()
}

/// A database of its own for each attempt would also hide the user's logins from opencode.
fn delete_opencode_session(program: &str, id: &str) -> Option<()> {
    id.strip_prefix("ses_")?;
    let mut command = Command::new(program);
    command.args(["session", "delete", id]).env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    let begun = Instant::now();
    while child.try_wait().ok()?.is_none() && begun.elapsed() < TIME_TO_DELETE {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().ok()
}
