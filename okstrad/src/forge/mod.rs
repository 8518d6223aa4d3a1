//! GitHub, through the `gh` program, so that the user's logins and Enterprise hosts work as they do there.

pub mod address;
mod conversation;
mod gh;
pub mod pull_request;
