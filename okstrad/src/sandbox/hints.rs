//! Tells from a failed command's output whether the sandbox may be the cause, and which setting would allow it.

use std::path::Path;

use super::Sandbox;
use super::policy::Rule;
use crate::support::env::Env;
use crate::support::text;

/// In lower case.
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "name resolution",
    "name or service not known",
    "nodename nor servname",
    "could not resolve",
    "couldn't connect to",
    "connection refused",
    "enetunreach",
    "econnrefused",
    "enotfound ",
    "eai_again",
    "offline mode",
    "--offline",
    "goproxy=off",
];
const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
const REFUSED: &[&str] = &["permission denied", "operation not permitted", "eacces", "eperm"];

impl Sandbox {
    /// `caller` is the user's environment, and `given` the command's.
    pub fn hint(&self, output: &str, caller: &Env, given: &Env) -> Option<String> {
        let lower_case = output.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
        if let Some(absent) = self.policy.write.iter().find(|path| !path.exists()) {
            return Some(format!(
                "sandbox.write names {}, which does not exist. Create it.",
                absent.display()
            ));
        }
        let (cause, setting) = if !self.policy.network && says(NO_NETWORK) {
            ("it has no network".into(), "sandbox.network")
        } else if says(READ_ONLY) {
            ("it can write only to its worktree, HOME and TMPDIR".into(), "sandbox.write")
        } else if let Some(path) = self.hidden_path_in(output) {
            (format!("it cannot reach {}", text::clip(path, 200)), "sandbox.read or sandbox.write")
        } else if says(REFUSED) {
            ("it refuses most files and sockets".into(), "sandbox.read, sandbox.write or sandbox.network")
        } else {
            (format!("it does not pass {} on", withheld_variable_in(output, caller, given)?), "sandbox.env")
        };
        Some(format!(
            "The sandbox may be the cause: {cause}. To allow it, set {setting} in .okstra/project.json."
        ))
    }

    /// A path that exists, and that the command could not see.
    fn hidden_path_in<'a>(&self, output: &'a str) -> Option<&'a str> {
        let layout = self.policy.layout();
        let is_hidden = |path: &Path| {
            let is_on_the_way = layout.rules.keys().any(|granted| granted.starts_with(path));
            let is_shared = path.starts_with("/proc") || path.starts_with("/dev");
            layout.rule_for(path) == Rule::Hidden && !is_on_the_way && !is_shared
        };
        let mut words = output.split(|c: char| c.is_whitespace() || "'\"`:,;()[]<>".contains(c));
        words.find(|word| {
            word.starts_with('/') && Path::new(word).canonicalize().is_ok_and(|real| is_hidden(&real))
        })
    }
}

fn withheld_variable_in<'a>(output: &'a str, caller: &Env, given: &Env) -> Option<&'a str> {
    let mut words = output.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.find(|word| word.len() > 3 && caller.get(word).is_some() && given.get(word).is_none())
}
