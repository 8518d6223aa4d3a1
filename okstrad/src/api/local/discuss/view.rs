//! What the daemon says of the discussion, and the commands that are sent to it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::api::local::rpc;
use crate::engine::discussion::{Discussion, Phase};
use crate::engine::run::Awaited;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};

#[derive(Clone)]
pub struct Daemon {
    pub env: Env,
    pub cwd: PathBuf,
    pub key: String,
}

pub struct View {
    pub key: String,
    pub title: String,
    pub seq: i64,
    pub workers: Vec<String>,
    pub discussion: Discussion,
    /// What `okstra status` says of its run.
    pub run: Value,
    /// The rows of `okstra discussion links`.
    pub links: Vec<Value>,
    /// The revisions that the Memory Book lacks, each with why and what to do.
    pub unregistered: Vec<Value>,
}

pub fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What follows an empty line is for a lead, such as a cycle's whole instruction.
fn first_words(outcome: &str) -> String {
    outcome.split("\n\n").next().unwrap_or_default().into()
}

impl Daemon {
    fn call(&self, method: &str, mut params: Value) -> Result<Value> {
        (params["cwd"], params["env"]) = (json!(self.cwd.to_string_lossy()), json!(self.env));
        rpc::call(&self.env, method, params)
    }

    pub fn view(&self) -> Result<View> {
        let ask = |verb: &str| self.call(&format!("discussion.{verb}"), json!({"key": self.key}));
        let mut status = ask("status")?;
        Ok(View {
            key: words(&status["taskKey"]).into(),
            title: words(&status["title"]).into(),
            seq: status["seq"].as_i64().unwrap_or_default(),
            workers: serde_json::from_value(status["workers"].take())?,
            unregistered: serde_json::from_value(status["memoryRegistration"].take())?,
            discussion: Discussion::of(serde_json::from_value(ask("record")?["entries"].take())?),
            links: serde_json::from_value(ask("links")?["links"].take())?,
            run: self.call("status", json!({"run": status["run"]}))?,
        })
    }

    /// Waits for an event after `seq`, and returns the latest's.
    pub fn change_after(&self, seq: i64) -> Result<i64> {
        let status = self.call("discussion.status", json!({"key": self.key, "after": seq}))?;
        Ok(status["seq"].as_i64().unwrap_or(seq))
    }

    /// Runs `okstra` with these words, and returns what a verb says that it did.
    pub fn command(&self, argv: Vec<String>) -> Result<String> {
        let argv = [vec!["--json".to_owned()], argv].concat();
        let printed = rpc::command(&self.env, &self.cwd, &argv)?;
        let mut answer: Value = serde_json::from_str(&printed.stdout).unwrap_or_default();
        match (serde_json::from_value(answer["error"].take()), printed.exit_code) {
            (Ok(error), _) => Err(error),
            (_, 0 | 3) => Ok(first_words(words(&answer["outcome"]))),
            _ => Err(Error::new(Kind::Refused, words(&answer["message"])).hint(words(&answer["hint"]))),
        }
    }
}

impl View {
    pub fn is_working(&self) -> bool {
        self.run["state"] == "running" && self.run["driver"] == "daemon"
    }

    /// What has stopped the run, other than the user's turn, and the command that starts it again.
    pub fn halt(&self) -> Option<(String, Vec<String>)> {
        let run = &self.run;
        let go_on = ["run", "--type", "discussion", "--task-key", &self.key].map(String::from).to_vec();
        let why = match (words(&run["state"]), words(&run["waitingFor"]).parse::<Awaited>()) {
            _ if self.discussion.phase() == Phase::Completed => return None,
            ("running", _) if self.is_working() => return None,
            ("running", _) => {
                "A lead has been taking this discussion's steps. okstra can take them from here".into()
            }
            ("waiting", Ok(_)) => return None,
            ("waiting", Err(_)) => {
                let argv = shlex::split(words(&run["nextCommand"]))?.into_iter().skip(1);
                return Some((format!("The run waits: {}", words(&run["message"])), argv.collect()));
            }
            ("failed", _) => format!("The run failed: {}\n{}", words(&run["message"]), words(&run["hint"])),
            _ => "The discussion's run has ended. Its record is kept, and a new run can go on from it".into(),
        };
        Some((why, go_on))
    }

    /// What each worker is at.
    pub fn activity(&self) -> Vec<String> {
        let attempts = self.run["attempts"].as_array().into_iter().flatten();
        let line = |attempt: &Value| {
            let doing = match (words(&attempt["state"]), words(&attempt["dispatchKind"])) {
                ("queued", _) if attempt["waitingUntil"].is_string() => "waits out a usage limit",
                ("queued", _) => "is queued",
                ("running", "initial") => "is researching",
                ("running", "grouping") => "is grouping the findings",
                ("running", "question") => "is answering you",
                ("running", _) => "is checking the others' findings",
                _ => return None,
            };
            Some(format!("{} {doing}", words(&attempt["worker"])))
        };
        attempts.filter_map(line).collect()
    }
}
