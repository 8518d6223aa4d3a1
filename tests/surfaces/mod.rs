//! The protocol, panes, full-screen views and the editor plugin.

mod client;
mod libraries;
mod protocol;
mod subscriptions;

use std::path::{Path, PathBuf};

/// A path from the top of the repository.
fn in_source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

const QUICK: &str = "--quick --workers a,b,c why";
