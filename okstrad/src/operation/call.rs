//! One call's context: the caller's directory and environment, and a console for output before the call returns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::git::project::{self, Repository};
use crate::report::terminal::Style;
use crate::runtime::app::App;
use crate::runtime::console::Console;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::{files, limits, text};

/// What the client read for the daemon, from its stdin or a descriptor.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClientFile {
    Text(String),
    Hex(String),
    TooLarge,
}

#[derive(Clone)]
pub struct Call {
    pub app: Arc<App>,
    pub cwd: PathBuf,
    pub env: Env,
    pub project_root: Option<PathBuf>,
    /// Identifies the call, so that one that the client sends again after reconnecting is not repeated.
    pub id: Option<String>,
    /// Tells the call that is sent again from another that reuses its `id`.
    pub request_digest: Option<String>,
    pub files: BTreeMap<String, ClientFile>,
    /// How long the caller had already waited on this call before the daemon restarted.
    pub waited: std::time::Duration,
    pub console: Console,
}

impl Call {
    pub fn style(&self, is_terminal: bool) -> Style {
        Style::of(is_terminal, &self.env).within(self.console.session.columns().filter(|_| is_terminal))
    }

    /// Resolves a path against the caller's working directory, never the daemon's.
    pub fn path(&self, given: &Path) -> PathBuf {
        self.cwd.join(given).components().collect()
    }

    pub fn repository(&self) -> Result<Repository> {
        let from = self.project_root.as_ref().map_or(self.cwd.clone(), |root| self.path(root));
        repository_around(&from)
    }

    /// Reads a file that a person or a lead wrote. `what` names it in errors.
    pub fn read_text(&self, given: &Path, what: &str, limit: usize) -> Result<String> {
        let name = given.to_string_lossy();
        let is_client_only = name == "-"
            || ["/dev/fd/", "/dev/stdin", "/proc/self/"].iter().any(|start| name.starts_with(start));
        let invalid =
            |why: String| Error::new(Kind::InvalidInput, format!("{what} {name} cannot be read: {why}"));
        let bytes = match self.files.get(&*name) {
            Some(ClientFile::Text(text)) => text.clone().into_bytes(),
            Some(ClientFile::Hex(digits)) => {
                let byte = |pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok();
                digits
                    .as_bytes()
                    .chunks(2)
                    .map(byte)
                    .collect::<Option<_>>()
                    .ok_or_else(|| invalid("it is not hex".into()))?
            }
            Some(ClientFile::TooLarge) => return Err(limits::too_large(what, limit)),
            None if is_client_only => {
                let mut error =
                    invalid("only the okstra command can open it".into()).hint("Pass the path of a file.");
                error.needs_client_file = Some(name.into());
                return Err(error);
            }
            None => files::read_up_to(&self.path(given), limit).while_trying("read", &self.path(given))?,
        };
        if bytes.len() > limit {
            return Err(limits::too_large(what, limit));
        }
        text::decode(&bytes).map_err(|why| invalid(why).hint("Save it as UTF-8."))
    }
}

pub fn repository_around(from: &Path) -> Result<Repository> {
    std::fs::read_dir(from).while_trying("open", from)?;
    project::discover(from).ok_or_else(|| {
        Error::new(Kind::NotFound, format!("{} is not in a git repository", from.display()))
            .hint("Change to one, pass --project-root, or run `git init`.")
    })
}
