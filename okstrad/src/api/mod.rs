//! The socket, JSON-RPC, and the views of the registry.

pub mod cli;
mod connection;
pub mod framing;
pub mod local;
pub mod message;
mod methods;
mod openrpc;
pub mod serve;
