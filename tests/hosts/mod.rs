//! okstra inside a lead's own agent: MCP, skills, setup and the wizard.

mod citations;
mod mcp;
mod mcp_tools;
mod real_cli;
mod setup;
mod wizard;
