//! The okstra daemon. Imports point down this list, never up.

pub mod local;

pub mod tui;

pub mod mcp;

pub mod admin;

pub mod client;

pub mod server;

pub mod commands;

pub mod operation;

mod driver;

mod workflows;

mod runtime;

pub mod store;

pub mod workers;

pub mod sandbox;

pub mod contracts;

pub mod forge;

pub mod git;

pub mod panes;

pub mod report;

pub mod config;

pub mod support;

pub mod engine;
