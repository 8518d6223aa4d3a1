//! Runs `gh`, and makes requests with `gh api`.

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::text::{clip, one_line};

const TIMEOUT: Duration = Duration::from_mins(2);
const TRIES: u32 = 4;
const LONGEST_WAIT_SECONDS: u64 = 120;
/// What GitHub asks for where it names no time.
const USUAL_WAIT_SECONDS: u64 = 60;

pub struct Printed {
    pub stdout: String,
    stderr: String,
}

impl Printed {
    pub fn complaint(&self) -> String {
        clip(&one_line(&self.stderr), 400)
    }
}

pub async fn run(env: &Env, cwd: &Path, args: &[&str], input: Option<File>) -> Result<Printed> {
    let program = env.find_program("gh").ok_or_else(|| {
        Error::new(Kind::NotFound, "`gh` is not on PATH")
            .hint("Install the GitHub CLI, and log in with `gh auth login` or set GH_TOKEN.")
    })?;
    let mut command = tokio::process::Command::from(env.for_workers().command(&program));
    for colours_or_pages in ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"] {
        command.env_remove(colours_or_pages);
    }
    command.args(args).current_dir(cwd).env("GH_NO_UPDATE_NOTIFIER", "1").env("GH_PROMPT_DISABLED", "1");
    command.stdin(input.map_or_else(Stdio::null, Stdio::from)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().while_trying("run", &program)?;
    let id = child.id();
    let Ok(output) = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await else {
        if let Some(id) = id {
            let _ = kill(Pid::from_raw(id as i32), Signal::SIGKILL);
        }
        return Err(Error::new(Kind::Io, "GitHub did not answer within two minutes").hint("Try again."));
    };
    let output = output.while_trying("run", &program)?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into());
    Ok(Printed { stdout, stderr })
}

pub struct Response {
    /// 0 if no answer came.
    pub status: u16,
    pub body: Value,
    headers: String,
    complaint: String,
}

impl Response {
    fn of(printed: &Printed) -> Self {
        let (headers, body) = printed.stdout.split_once("\r\n\r\n").unwrap_or_default();
        Self {
            status: headers.split_whitespace().nth(1).and_then(|code| code.parse().ok()).unwrap_or(0),
            body: serde_json::from_str(body).unwrap_or_default(),
            headers: headers.to_lowercase(),
            complaint: printed.complaint(),
        }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    pub fn has_next_page(&self) -> bool {
        self.header("link").is_some_and(|links| links.contains("rel=\"next\""))
    }

    /// Whether it cannot be told if the request took effect.
    pub fn is_in_doubt(&self) -> bool {
        self.status == 0 || self.status >= 500
    }

    /// How long GitHub asks us to wait, if it turned the request away for coming too soon.
    fn seconds_to_wait(&self) -> Option<u64> {
        let asked = self.header("retry-after").and_then(|seconds| seconds.parse().ok());
        let is_too_soon = self.status == 429 || self.complaint.contains("secondary rate limit");
        asked.or(is_too_soon.then_some(USUAL_WAIT_SECONDS)).filter(|_| matches!(self.status, 403 | 429))
    }

    pub fn is_rate_limited(&self) -> bool {
        self.seconds_to_wait().is_some() || self.header("x-ratelimit-remaining") == Some("0")
    }

    /// The body, or an error that says that okstra could not do `what`.
    pub fn into_body(self, what: &str) -> Result<Value> {
        // GraphQL reports its errors with the status 200.
        let errors = self.body["errors"].as_array().map_or(&[][..], Vec::as_slice);
        if (200..300).contains(&self.status) && errors.is_empty() {
            return Ok(self.body);
        }
        let mut message = format!("could not {what}: {}", self.complaint.trim_start_matches("gh: "));
        let details = errors.iter().filter_map(|error| error.as_str().or(error["message"].as_str()));
        for detail in details.take(3).map(|detail| clip(&one_line(detail), 200)) {
            if !message.contains(&detail) {
                message += &format!(": {detail}");
            }
        }
        let (kind, hint) = match self.status {
            _ if self.is_rate_limited() => (Kind::LimitExceeded, "GitHub limits requests. Try again later."),
            0 => (Kind::Io, "Check the network, and `gh auth status`."),
            401 => (Kind::Refused, "Log in with `gh auth login`, or set GH_TOKEN."),
            404 => {
                (Kind::NotFound, "Check the address, and that the account in `gh auth status` can see it.")
            }
            422 => (Kind::Refused, "If you have a pending review there, submit or discard it first."),
            500.. => (Kind::Io, "Try again."),
            _ => (
                Kind::Refused,
                "Check what the token may do. Posting needs `pull-requests: write`, which a workflow lacks on a fork's pull request.",
            ),
        };
        Err(Error::new(kind, message).hint(hint))
    }
}

pub struct Api {
    pub env: Env,
    pub host: String,
    /// Each request's body is passed in this file, as `gh`'s stdin. A lock on it therefore lasts until `gh` has ended,
    /// even if the daemon dies first.
    pub bodies: File,
}

impl Api {
    /// Waits out rate limits. A failure that may have taken effect is tried again only if `is_repeatable`.
    pub async fn request(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
        is_repeatable: bool,
    ) -> Result<Response> {
        let mut args = vec!["api", "--include", "--hostname", &self.host, "--method", method, path];
        if body.is_some() {
            args.extend(["--input", "-"]);
        }
        let mut tries = 0;
        loop {
            let input = body.map(|body| self.as_input(body)).transpose();
            let input = input.while_trying("write", Path::new("a request to GitHub"))?;
            let response = Response::of(&run(&self.env, Path::new("/"), &args, input).await?);
            tries += 1;
            let wait = response.seconds_to_wait().or((is_repeatable && response.status >= 500).then_some(1));
            match wait.filter(|seconds| tries < TRIES && *seconds <= LONGEST_WAIT_SECONDS) {
                Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
                None => return Ok(response),
            }
        }
    }

    fn as_input(&self, body: &Value) -> std::io::Result<File> {
        let mut file = self.bodies.try_clone()?;
        file.set_len(0)?;
        file.write_all_at(body.to_string().as_bytes(), 0)?;
        file.rewind().map(|()| file)
    }
}
