//! Where each host keeps its skills and settings, and how it describes an MCP server.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::engine::keyword::keywords;
use crate::support::env::{self, Env};
use crate::workers::providers;

keywords! {
    pub enum Host {
        Claude = "claude",
        Codex = "codex",
        Gemini = "gemini",
        Opencode = "opencode",
    }
}

/// What a worker of any provider may need.
const COMMON_VARIABLES: &str = "OKSTRA_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS \
    SSH_AUTH_SOCK HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE NODE_EXTRA_CA_CERTS";

/// What a host must pass to `okstra mcp` for its workers. Codex passes only the variables that are named, and Gemini
/// CLI holds back those that look secret. Only names are ever written.
pub fn forwarded() -> BTreeSet<&'static str> {
    let of_providers = providers::built_in()
        .flat_map(|provider| [provider.login.variables, provider.other_variables].concat());
    // Without the attempt variable, a worker's own `okstra mcp` could start runs.
    COMMON_VARIABLES.split_whitespace().chain(of_providers).chain([env::ATTEMPT]).collect()
}

fn looks_secret(variable: &str) -> bool {
    ["KEY", "TOKEN", "AUTH", "CRED", "CERT"].iter().any(|word| variable.contains(word))
}

pub struct Places {
    pub settings: PathBuf,
    /// The key in the settings under which servers are listed.
    pub servers_key: &'static str,
    pub skills: PathBuf,
}

impl Host {
    pub fn places(self, env: &Env, user: &Path) -> Places {
        let moved = |variable| env.get(variable).map(PathBuf::from);
        let (folder, file, servers_key) = match self {
            Self::Claude => {
                let folder = moved("CLAUDE_CONFIG_DIR");
                let settings = folder.as_deref().unwrap_or(user).join(".claude.json");
                let skills = folder.unwrap_or(user.join(".claude")).join("skills");
                return Places { settings, servers_key: "mcpServers", skills };
            }
            Self::Codex => (moved("CODEX_HOME").unwrap_or(user.join(".codex")), "config.toml", "mcp_servers"),
            Self::Gemini => (
                moved("GEMINI_CLI_HOME").unwrap_or(user.into()).join(".gemini"),
                "settings.json",
                "mcpServers",
            ),
            Self::Opencode => {
                let folder = moved("XDG_CONFIG_HOME").unwrap_or(user.join(".config")).join("opencode");
                let file =
                    if folder.join("opencode.jsonc").exists() { "opencode.jsonc" } else { "opencode.json" };
                (folder, file, "mcp")
            }
        };
        Places { settings: folder.join(file), servers_key, skills: folder.join("skills") }
    }

    /// The fields of okstra's entry that `setup` owns. What the user added to `present` stays.
    pub fn server(self, program: &str, present: &Value) -> Value {
        match self {
            Self::Claude => json!({"type": "stdio", "command": program, "args": ["mcp"]}),
            Self::Codex => {
                let mut names = present["env_vars"].as_array().cloned().unwrap_or_default();
                let mut missing = forwarded();
                missing.retain(|wanted| !names.iter().any(|name| name == wanted));
                names.extend(missing.into_iter().map(Value::from));
                json!({"command": program, "args": ["mcp"], "env_vars": names})
            }
            Self::Gemini => {
                let mut variables: Map<_, _> = present["env"].as_object().cloned().unwrap_or_default();
                for name in forwarded().into_iter().filter(|name| looks_secret(name)) {
                    variables.entry(name).or_insert(format!("${name}").into());
                }
                json!({"command": program, "args": ["mcp"], "env": variables})
            }
            Self::Opencode => json!({"type": "local", "command": [program, "mcp"]}),
        }
    }
}
