//! A run's contracts (prompt templates): the built-in files with the user's overrides, stored under their digest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::limits::{self, MIB};
use crate::support::{assets, files, text};

/// The format version. Increase it when contracts stored in the older format cannot be rendered.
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
    /// `None` if the duty depends on the task type.
    duty: Option<String>,
    pub role: String,
    pub count: WorkerCount,
    pub prompt: String,
}

/// How many workers take part. Any word but `one` means all analysers.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum WorkerCount {
    One,
    All,
}

impl From<String> for WorkerCount {
    fn from(word: String) -> Self {
        if word == "one" { Self::One } else { Self::All }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OperationsFile {
    duties: BTreeMap<String, String>,
    operations: BTreeMap<String, OperationContract>,
}

/// Reads the user's override of `path` in okstra's home, or else the built-in asset.
pub fn overridable(home: &Home, path: &str) -> Result<String> {
    let override_path = home.root().join(path);
    match files::if_present(files::read_up_to(&override_path, MIB)).while_trying("read", &override_path)? {
        None => assets::text(path).map(String::from),
        Some(bytes) if bytes.len() > MIB => Err(limits::too_large(&override_path.display().to_string(), MIB)),
        Some(bytes) => text::decode(&bytes).map_err(|why| {
            Error::new(Kind::InvalidConfig, format!("{}: {why}", override_path.display()))
                .hint("Save it as UTF-8.")
        }),
    }
}

pub(super) fn invalid_contract(path: &str, why: impl std::fmt::Display) -> Error {
    Error::new(Kind::InvalidConfig, format!("the contract {path} cannot be used: {why}"))
        .hint("Correct or remove your override of it in okstra's home.")
}

fn paths() -> impl Iterator<Item = String> {
    FOLDERS.iter().flat_map(|folder| {
        assets::files_under(folder).into_iter().map(move |(path, _)| format!("{folder}/{path}"))
    })
}

impl Contracts {
    /// Whether `digest` is that of this release's built-in contracts, with no override.
    pub fn are_built_in(digest: &str) -> Result<bool> {
        let files = paths().map(|path| Ok((path.clone(), assets::text(&path)?.into())));
        Ok(Self { format: FORMAT, files: files.collect::<Result<_>>()? }.freeze()?.1 == digest)
    }

    pub fn current(home: &Home) -> Result<Self> {
        let files =
            paths().map(|path| Ok((path.clone(), overridable(home, &path)?))).collect::<Result<_>>()?;
        let contracts = Self { format: FORMAT, files };
        contracts.operations_file()?;
        let templates = super::prompt::templates(&contracts)?;
        for (path, source) in contracts.files.iter().filter(|(path, _)| path.ends_with(".md")) {
            if source != assets::text(path)? {
                templates.get_template(path).map_err(|error| invalid_contract(path, error))?;
            }
        }
        Ok(contracts)
    }

    /// Returns the JSON to store, and its digest.
    pub fn freeze(&self) -> Result<(String, String)> {
        let frozen = serde_json::to_string_pretty(self)?;
        let digest = text::sha256(&frozen);
        Ok((frozen, digest))
    }

    /// Reads only the format version, so that it works on any version's JSON.
    pub fn format_of(frozen: &str) -> Option<u64> {
        #[derive(Deserialize)]
        struct FormatOnly {
            format: u64,
        }
        Some(serde_json::from_str::<FormatOnly>(frozen).ok()?.format)
    }

    /// Loads stored contracts. Fails if they have another format or do not match `digest`.
    pub fn load(frozen: &str, digest: &str) -> Result<Self> {
        let refreeze =
            "If the user wants the current contracts for this run: `okstra agent-prompt refreeze-contracts`.";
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

    fn operations_file(&self) -> Result<OperationsFile> {
        let path = "contracts/operations.toml";
        let parse = |text| {
            toml::from_str::<OperationsFile>(text).map_err(|error| invalid_contract(path, error.message()))
        };
        let mut file = parse(self.files.get(path).map_or("", String::as_str))?;
        // A user's override may be older than an operation or a type of task.
        let built_in = parse(assets::text(path)?)?;
        file.operations = built_in.operations.into_iter().chain(file.operations).collect();
        file.duties = built_in.duties.into_iter().chain(file.duties).collect();
        Ok(file)
    }

    /// An operation's contract, and its duty in a task of this type.
    pub fn operation(&self, name: &str, task_type: &str) -> Result<(OperationContract, String)> {
        let mut operations_file = self.operations_file()?;
        let known = operations_file.operations.keys().cloned().collect::<Vec<_>>().join(", ");
        let unknown = || {
            Error::new(Kind::NotFound, format!("there is no operation `{name}`"))
                .hint(format!("Use one of {known}."))
        };
        let operation = operations_file.operations.remove(name).ok_or_else(unknown)?;
        let duty = operation.duty.clone().or_else(|| operations_file.duties.remove(task_type));
        Ok((
            operation,
            duty.ok_or_else(|| {
                invalid_contract("contracts/operations.toml", format!("{task_type} has no duty"))
            })?,
        ))
    }
}
