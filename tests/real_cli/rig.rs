//! A world in which the pinned agent CLIs are installed, and talk to `mock-model.py`.
//!
//! A test that uses it is `#[ignore]`d and has `real_cli` in its path, so that `.ci/slow/real-clis` runs it.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use okstrad::workers::providers::{self, Mode, Request};
use serde_json::{Value, json};

use crate::support::workspace;
use crate::support::{Ran, Running, World, wait_for};

const CODEX_CONFIG: &str = r#"model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "URL/v1"
wire_api = "responses"
env_key = "CODEX_API_KEY"
"#;

pub fn node_modules() -> PathBuf {
    workspace().join("target/tools/npm/node_modules").canonicalize().expect("run .ci/slow/real-clis")
}

/// Two models that this CLI accepts, neither's name a part of the other's.
pub fn models(provider: &str) -> [&'static str; 2] {
    match provider {
        "claude" => ["sonnet", "opus"],
        "codex" => ["gpt-5.5", "gpt-5.6-sol"],
        "gemini" => ["gemini-2.5-pro", "gemini-3.8-flash"],
        "opencode" => ["anthropic/claude-sonnet-4-5", "anthropic/claude-haiku-4-5"],
        "copilot" | "qwen" => ["claude-sonnet-4-5", "claude-haiku-4-5"],
        other => panic!("{other} is not pinned"),
    }
}

/// A rule of the mock for one dispatch kind: these tool calls, then this result.
pub fn rule(kind: &str, calls: &[Value], result: &Value) -> Value {
    let replies = [calls, &[json!({"text": result.to_string()})]].concat();
    json!({"match": format!("# okstra {kind}\\n"), "replies": replies})
}

/// Like [`rule`], with the result given in the way that a run asks of this CLI.
pub fn answering(provider: &str, kind: &str, calls: &[Value], result: &Value) -> Value {
    let mut rule = rule(kind, calls, result);
    if provider == "claude" {
        rule["replies"][calls.len()] = json!({"tool": "StructuredOutput", "input": result});
    }
    rule
}

/// A call to the tool with which this CLI reads a file.
pub fn read_file(provider: &str, path: &str) -> Value {
    match provider {
        "claude" => json!({"tool": "Read", "input": {"file_path": path}}),
        "copilot" => json!({"tool": "view", "input": {"path": path}}),
        "gemini" | "qwen" => json!({"tool": "read_file", "input": {"file_path": path}}),
        "opencode" => json!({"tool": "read", "input": {"filePath": path}}),
        _ => json!({"shell": format!("cat {path}")}),
    }
}

/// A call to the tool with which this CLI creates a file without its shell.
pub fn write_file(provider: &str, path: &str, line: &str) -> Value {
    match provider {
        "claude" => json!({"tool": "Write", "input": {"file_path": path, "content": line}}),
        "copilot" => json!({"tool": "create", "input": {"path": path, "file_text": line}}),
        "gemini" | "qwen" => json!({"tool": "write_file", "input": {"file_path": path, "content": line}}),
        "opencode" => json!({"tool": "write", "input": {"filePath": path, "content": line}}),
        _ => {
            json!({"tool": "apply_patch", "input": format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n")})
        }
    }
}

/// A call to a tool of an MCP server, as this CLI names it.
pub fn call_mcp(provider: &str, server: &str, tool: &str, input: &Value) -> Value {
    match provider {
        "claude" => json!({"tool": format!("mcp__{server}__{tool}"), "input": input}),
        "gemini" => json!({"tool": format!("mcp_{server}_{tool}"), "input": input}),
        "opencode" => json!({"tool": format!("{server}_{tool}"), "input": input}),
        _ => json!({"namespace": format!("mcp__{server}"), "tool": tool, "input": input}),
    }
}

pub struct Rig {
    pub world: World,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Rig {
    /// Only these CLIs are on its `PATH`. Their own retries are left on, as a user has them.
    pub fn with(clis: &[&str]) -> Self {
        let routes = fs::read_to_string("/proc/net/route").expect("Linux");
        assert!(routes.lines().count() <= 1, "there is a network: run this through .ci/slow/real-clis");
        // Codex's sandbox leaves /tmp writable, which would hide writes that a real project refuses.
        let mut world = World::under(Path::new("/var/tmp"));
        for tool in ["node", "bash", "ls", "touch"] {
            if !world.dir.join("bin").join(tool).exists() {
                world.link_tool(tool).unwrap_or_else(|| panic!("{tool} is not installed"));
            }
        }
        for cli in clis {
            symlink(node_modules().join(".bin").join(cli), world.dir.join("bin").join(cli)).unwrap();
        }
        let url = start_mock(&world);
        let opencode = json!({"share": "disabled", "provider": {"anthropic": {"options": {"baseURL": format!("{url}/v1")}}}});
        let shell = world.dir.join("bin/bash");
        let variables = [
            ("SHELL", shell.to_str().unwrap()),
            ("LANG", "C.UTF-8"),
            ("ANTHROPIC_BASE_URL", &url),
            ("ANTHROPIC_API_KEY", "mock-key-1"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
            ("CODEX_API_KEY", "mock-key-2"),
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_PROVIDER_TYPE", "anthropic"),
            ("COPILOT_PROVIDER_BASE_URL", &url),
            ("COPILOT_PROVIDER_API_KEY", "mock-key-4"),
            ("GOOGLE_GEMINI_BASE_URL", &url),
            ("GEMINI_API_KEY", "mock-key-3"),
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        ];
        world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        world.write("../user/.codex/config.toml", CODEX_CONFIG.replace("URL", &url));
        let gemini = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
            "privacy": {"usageStatisticsEnabled": false},
        });
        world.write("../user/.gemini/settings.json", format!("{gemini:#}\n"));
        let qwen = json!({"security": {"auth": {"selectedType": "anthropic"}}, "privacy": {"usageStatisticsEnabled": false}});
        world.write("../user/.qwen/settings.json", qwen.to_string());
        world.write("../user/.config/opencode/config.json", opencode.to_string());
        if clis.contains(&"opencode") {
            skip_npm_install(&world, "../user/.config/opencode");
            // As after a login: two first starts at once would race to create its database.
            world.sh("opencode session list");
        }
        Self { world }
    }

    /// Replaces the mock's rules, which `mock-model.py` describes.
    pub fn script(&self, rules: &[Value]) {
        fs::rename(self.write("../rules.next", json!(rules).to_string()), self.dir.join("rules.json"))
            .unwrap();
    }

    /// The body of every request for a model's reply so far.
    pub fn requests(&self) -> Vec<String> {
        let log = fs::read_to_string(self.dir.join("requests.jsonl")).unwrap_or_default();
        let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let asks = |entry: &Value| entry["method"] == "POST" && !entry["path"].to_string().contains("count");
        entries.filter(asks).map(|entry| entry["body"].to_string()).collect()
    }

    /// Whether the model was ever sent these words.
    pub fn model_saw(&self, words: &str) -> bool {
        self.requests().iter().any(|request| request.contains(words))
    }

    /// Runs a CLI in the repository with its adapter's command line, and no daemon. `../granted` is writable.
    pub fn launch(&self, provider: &str, mode: Mode, prompt: &str) -> Ran {
        let [inputs, granted] = ["inputs", "granted"].map(|name| self.dir.join(name));
        [&inputs, &granted].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let line = (providers::named(provider).unwrap().command_line)(&Request {
            mode,
            prompt,
            reply_schema: None,
            model: Some(models(provider)[0]),
            worktree: &self.repo,
            inputs: &inputs,
            writable: &[granted],
            scratch: &self.dir,
            timeout: Duration::from_secs(60),
            mcp_servers: &[],
            extra_args: &[],
        });
        line.files.iter().for_each(|(path, content)| drop(self.write(path, content)));
        let prompt =
            fs::File::open(self.write("../prompt", line.prompt.as_deref().unwrap_or(prompt))).unwrap();
        Running::start(
            self.command(provider)
                .current_dir(line.cwd.unwrap_or(self.repo.clone()))
                .args(line.args)
                .envs(line.env)
                .stdin(prompt),
        )
        .finish()
    }
}

/// Before it loads a plugin, opencode waits for an npm install in each of its folders, unless one seems done.
pub fn skip_npm_install(world: &World, folder: &str) {
    let lock = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
    world.write(format!("{folder}/package-lock.json"), lock.to_string());
    world.write(format!("{folder}/node_modules/.keep"), "");
}

/// It ends with the world, whose mark it carries.
fn start_mock(world: &World) -> String {
    let mut mock = std::process::Command::new("python3");
    mock.arg(workspace().join("tests/real_cli/mock-model.py")).arg(world.write("../rules.json", "[]"));
    mock.args(["--port-file", "port", "--log", "requests.jsonl"]).current_dir(&world.dir);
    let mut mock = mock.env("WORLD", &world.dir).stdout(Stdio::null()).spawn().expect("python3");
    std::thread::spawn(move || mock.wait());
    let port = wait_for("the mock model's port", || fs::read_to_string(world.dir.join("port")).ok());
    format!("http://127.0.0.1:{}", port.trim())
}
