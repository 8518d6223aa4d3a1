//! The contracts of one run: the built-in files with the user's overrides, frozen under a digest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::limits::{self, MIB};
use crate::support::{assets, files, text};

/// Raised when frozen files of the older format can no longer be rendered.
pub const FORMAT: u32 = 1;
const FOLDERS: &[&str] = &["contracts", "prompts"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contracts {
    pub format: u32,
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OperationContract {
    /// Absent where the task type decides.
    duty: Option<String>,
    pub role: String,
    /// `all` analysers, or `one`.
    pub count: String,
    pub prompt: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    duties: BTreeMap<String, String>,
    operations: BTreeMap<String, OperationContract>,
}

/// An asset, or the user's own file at the same path under the home.
pub fn overridable(home: &Home, path: &str) -> Result<String> {
    let own = home.root().join(path);
    match files::if_present(files::read_up_to(&own, MIB)).while_trying("read", &own)? {
        None => assets::text(path).map(String::from),
        Some(bytes) if bytes.len() > MIB => Err(limits::too_large(&own.display().to_string(), MIB)),
        Some(bytes) => text::decode(&bytes).map_err(|why| {
            Error::new(Kind::InvalidConfig, format!("{}: {why}", own.display())).hint("Save it as UTF-8.")
        }),
    }
}

pub(super) fn faulty(path: &str, why: impl std::fmt::Display) -> Error {
    Error::new(Kind::InvalidConfig, format!("the contract {path} cannot be used: {why}"))
        .hint("Correct or remove your override of it in okstra's home.")
}

fn paths() -> impl Iterator<Item = String> {
    FOLDERS.iter().flat_map(|folder| {
        assets::files_under(folder).into_iter().map(move |(path, _)| format!("{folder}/{path}"))
    })
}

impl Contracts {
    /// Whether a run with this digest has this release's own contracts, none of them overridden.
    pub fn are_built_in(digest: &str) -> Result<bool> {
        let files = paths().map(|path| Ok((path.clone(), assets::text(&path)?.into())));
        Ok(Self { format: FORMAT, files: files.collect::<Result<_>>()? }.freeze()?.1 == digest)
    }

    pub fn current(home: &Home) -> Result<Self> {
        let files =
            paths().map(|path| Ok((path.clone(), overridable(home, &path)?))).collect::<Result<_>>()?;
        let contracts = Self { format: FORMAT, files };
        contracts.table()?;
        let templates = super::prompt::templates(&contracts)?;
        for (path, source) in contracts.files.iter().filter(|(path, _)| path.ends_with(".md")) {
            if source != assets::text(path)? {
                templates.get_template(path).map_err(|error| faulty(path, error))?;
            }
        }
        Ok(contracts)
    }

    /// The frozen text, and its digest.
    pub fn freeze(&self) -> Result<(String, String)> {
        let frozen = serde_json::to_string_pretty(self)?;
        let digest = text::sha256(&frozen);
        Ok((frozen, digest))
    }

    /// The format of a frozen text, whatever else it holds.
    pub fn format_of(frozen: &str) -> Option<u64> {
        #[derive(Deserialize)]
        struct Formatted {
            format: u64,
        }
        Some(serde_json::from_str::<Formatted>(frozen).ok()?.format)
    }

    pub fn thaw(frozen: &str, digest: &str) -> Result<Self> {
        let refreeze =
            "If the user wants today's contracts for this run: `okstra agent-prompt refreeze-contracts`.";
        match Self::format_of(frozen) {
            Some(format) if format != u64::from(FORMAT) => {
                let message = format!(
                    "the frozen contracts have format {format}, and this okstra reads format {FORMAT}"
                );
                Err(Error::new(Kind::ContractsFormat, message).hint(refreeze))
            }
            _ if text::sha256(frozen) != digest => Err(Error::new(
                Kind::ContractsAltered,
                format!("the frozen contracts were altered: they no longer have the digest {digest}"),
            )
            .hint("Restore them, or start again.")),
            _ => Ok(serde_json::from_str(frozen)?),
        }
    }

    fn table(&self) -> Result<Table> {
        let path = "contracts/operations.toml";
        toml::from_str(self.files.get(path).map_or("", String::as_str))
            .map_err(|error| faulty(path, error.message()))
    }

    /// An operation's contract, and its duty in a task of this type.
    pub fn operation(&self, name: &str, task_type: &str) -> Result<(OperationContract, String)> {
        let mut table = self.table()?;
        let known = table.operations.keys().cloned().collect::<Vec<_>>().join(", ");
        let unknown = || {
            Error::new(Kind::NotFound, format!("there is no operation `{name}`"))
                .hint(format!("Use one of {known}."))
        };
        let operation = table.operations.remove(name).ok_or_else(unknown)?;
        let duty = operation.duty.clone().or_else(|| table.duties.remove(task_type));
        Ok((
            operation,
            duty.ok_or_else(|| faulty("contracts/operations.toml", format!("{task_type} has no duty")))?,
        ))
    }
}
