//! An error has a stable kind, a fact and a next step. Programs match the kind, never the text.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::ops::{Deref, DerefMut};
use std::path::Path;

use crate::engine::keyword::keywords;
use crate::engine::run::Outcome;

pub type Result<T, E = Error> = std::result::Result<T, E>;

keywords! {
    pub enum Kind {
        Usage = "usage",
        NotFound = "not-found",
        InvalidInput = "invalid-input",
        InvalidConfig = "invalid-config",
        LimitExceeded = "limit-exceeded",
        Refused = "refused",
        OutOfOrder = "out-of-order",
        WorkerMayOnlyRead = "worker-may-only-read",
        NoProvider = "no-provider",
        ContractsAltered = "contracts-altered",
        ContractsFormat = "contracts-format",
        VersionSkew = "version-skew",
        Git = "git",
        Io = "io",
        Storage = "storage",
        Daemon = "daemon",
        Internal = "internal",
    }
}

/// Boxed, since every `?` would otherwise compile to a copy of all its fields.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Details {
    pub kind: Kind,
    pub message: String,
    pub hint: String,
    /// Set when the call can succeed once the client has sent this file, which only it can open.
    #[serde(skip)]
    pub needs_client_file: Option<String>,
    /// A run that fails with this would fail again if it were resumed.
    #[serde(skip)]
    pub is_final: bool,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        let (message, hint) = (message.to_string(), String::new());
        Self(Box::new(Details { kind, message, hint, needs_client_file: None, is_final: false }))
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = hint.to_string();
        self
    }

    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.message = reword(&self.message);
        self
    }

    pub fn without_resuming(mut self) -> Self {
        self.is_final = true;
        self
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(Kind::Internal, cause)
            .hint("This is a fault in okstra. `okstra daemon logs` has the details.")
    }

    pub fn exit_code(&self) -> u8 {
        if self.kind == Kind::Usage { 2 } else { 1 }
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "error: {}", self.message)?;
        if self.hint.is_empty() { Ok(()) } else { write!(f, "\nhint: {}", self.hint) }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let Details { message, hint, is_final, .. } = *error.0;
        Self::Failed { message, hint, is_final, is_freed: false }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

pub const FREE_SPACE: &str = "Free some disk space; `okstra gc` frees okstra's own.";

pub trait IoContext<T> {
    /// Names what was being done, as in `cannot write <path>`.
    fn while_trying(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn while_trying(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => FREE_SPACE,
                ErrorKind::PermissionDenied if cfg!(target_os = "macos") => {
                    "Check its permissions. A launchd agent may not enter Documents, Desktop or Downloads: \
                     run `okstra service uninstall` and use okstra from a terminal."
                }
                ErrorKind::ReadOnlyFilesystem => "Make that folder writable.",
                ErrorKind::PermissionDenied => "Check its permissions: okstra needs to read and write there.",
                _ => "Check the path.",
            };
            Error::new(Kind::Io, format!("cannot {verb} {}: {error}", path.display())).hint(hint)
        })
    }
}
