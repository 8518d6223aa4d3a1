//! How okstra's own programs call the daemon: through its public socket, with the operations' own types.

mod blocking;
pub mod daemon;
pub mod link;
mod local_command;
mod request;

pub use blocking::Client;
pub use local_command::{Context, LocalCommand, Nothing};
pub use request::{Request, Response};
