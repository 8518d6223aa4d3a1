//! Sizes past which input is refused.

use super::error::{Error, Kind};

pub const MIB: usize = 1024 * 1024;
pub const BRIEF_BYTES: usize = 4 * MIB;
pub const RESULT_BYTES: usize = 8 * MIB;
pub const FINDINGS: usize = 2000;
pub const ROSTER: usize = 16;
pub const REQUEST_BYTES: usize = 16 * MIB;
pub const REQUEST_DEPTH: usize = 128;

pub fn too_large(what: &str, limit: usize) -> Error {
    Error::new(Kind::LimitExceeded, format!("{what} is over the limit of {} MiB", limit / MIB))
        .hint("Shorten it. Large material can stay in the repository, where workers read it.")
}
