//! Where each host keeps its skills and settings, and how it describes an MCP server.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::engine::keyword::keywords;
use crate::support::env::{self, Env};

keywords! {
    pub enum Host {
        Claude = "claude",
        Codex = "codex",
        Gemini = "gemini",
        Opencode = "opencode",
    }
}

/// What workers need to reach their vendors. Codex passes an MCP server only the variables that are named, and
/// Gemini CLI holds back those that look secret. Only names are ever written.
const FORWARDED: &str = "OKSTRA_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE NODE_EXTRA_CA_CERTS \
    ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CONFIG_DIR \
    CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX ANTHROPIC_VERTEX_PROJECT_ID CLOUD_ML_REGION AWS_PROFILE AWS_REGION \
    CODEX_API_KEY CODEX_HOME OPENAI_API_KEY OPENAI_BASE_URL \
    GEMINI_API_KEY GEMINI_CLI_HOME GOOGLE_API_KEY GOOGLE_GEMINI_BASE_URL GOOGLE_GENAI_USE_VERTEXAI \
    GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION GOOGLE_APPLICATION_CREDENTIALS \
    OPENCODE_API_KEY OPENCODE_CONFIG OPENROUTER_API_KEY";

/// With the mark of an attempt, without which a worker's own `okstra mcp` could start runs.
pub fn forwarded() -> impl Iterator<Item = &'static str> {
    [env::ATTEMPT].into_iter().chain(FORWARDED.split_whitespace())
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
                names.extend(
                    forwarded().map(Value::from).filter(|name| !names.contains(name)).collect::<Vec<_>>(),
                );
                json!({"command": program, "args": ["mcp"], "env_vars": names})
            }
            Self::Gemini => {
                let mut variables: Map<_, _> = present["env"].as_object().cloned().unwrap_or_default();
                for name in forwarded().filter(|name| {
                    ["KEY", "TOKEN", "AUTH", "CRED", "CERT"].iter().any(|word| name.contains(word))
                }) {
                    variables.entry(name).or_insert(format!("${name}").into());
                }
                json!({"command": program, "args": ["mcp"], "env": variables})
            }
            Self::Opencode => json!({"type": "local", "command": [program, "mcp"]}),
        }
    }
}
