//! End-to-end tests: the real binaries, with real git, SQLite and processes, each test in a world of its own.

mod support;

mod action;
mod analysis;
mod architecture;
mod building;
mod discussion;
mod findings;
mod first_use;
mod fuzzed;
mod help;
mod hosts;
mod lead;
mod pull_request;
mod real_cli;
mod reliability;
mod reports;
mod review;
mod sandbox;
mod snapshots;
mod stored;
mod surfaces;
