//! The JSON files that a lead reads and edits.

use std::path::PathBuf;

use serde_json::Value;

use crate::operation::call::Call;
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};
use crate::support::limits;

/// Reads a JSON file that the lead wrote or edited. `what` names it in errors.
pub fn read_json(call: &Call, path: &std::path::Path, what: &str) -> Result<Value> {
    serde_json::from_str(&call.read_text(path, what, limits::RESULT_BYTES)?).map_err(|error| {
        Error::new(Kind::InvalidInput, format!("{what} {} is not JSON: {error}", path.display()))
            .hint("Correct it, or leave the flag out.")
    })
}

/// The path that the lead gave, or else the default in the run's folder.
pub fn export_path(call: &Call, turn: &Turn, requested: Option<&PathBuf>, stem: &str) -> PathBuf {
    requested.map_or_else(|| RunFiles(turn.run()).state_in(turn.scope(), stem), |path| call.path(path))
}

pub fn export(
    call: &Call,
    turn: &Turn,
    requested: Option<&PathBuf>,
    stem: &str,
    value: &impl serde::Serialize,
) -> Result<PathBuf> {
    let path = export_path(call, turn, requested, stem);
    RunFiles(turn.run()).write_json(&path, value).map(|()| path)
}
