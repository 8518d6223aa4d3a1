//! The daemon's socket, and the JSON-RPC, OpenRPC and command-line views of the operations.

pub mod cli;
mod connection;
pub mod framing;
mod help;
pub mod message;
mod methods;
mod openrpc;
mod params;
pub mod serve;
