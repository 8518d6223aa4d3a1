//! The socket, JSON-RPC, and the views of the registry.

pub mod cli;
mod connection;
pub mod local;
mod methods;
pub mod serve;
