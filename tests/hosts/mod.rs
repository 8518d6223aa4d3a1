//! okstra inside a lead's own agent: MCP, skills, setup and the wizard.
