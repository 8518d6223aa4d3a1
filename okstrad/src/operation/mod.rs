//! How an operation is declared and called. The server, the client and every command share it.

pub mod call;
mod call_secrets;
pub mod registry;
