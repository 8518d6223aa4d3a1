//! How to start the agents that okstra knows by name, and what each needs inside the sandbox.

use serde_json::json;

use super::{command_line, command_line_with_model, events};
use crate::workers::providers::needs::Needs;
use crate::workers::providers::{CommandLine, LoginCheck, Mode, Provider, Request};

pub struct Preset {
    pub provider: Provider,
    /// What makes the program speak the protocol.
    pub args: &'static [&'static str],
    /// Whether the tests run the real program. The others were written from their documentation.
    pub has_been_run: bool,
    /// The variable that names its default model.
    pub model_variable: Option<&'static str>,
}

const NEEDS_NOTHING: Needs = Needs { variables: &[], settings: &[], logins: &[], moved_by: &[], clouds: &[] };

pub const GENERIC: Provider = Provider {
    name: "acp",
    program: "",
    vendor: None,
    how_to_install: "install it, or correct `acp`",
    how_to_log_in: "Log in to it. It runs in a home of its own, so name its files and variables with `settings`, `logins` and `env` in config.toml",
    read_only_by: None,
    login: LoginCheck { variables: &[], files: &[], command: None },
    other_variables: &[],
    sandbox_check: None,
    shows_reads: false,
    needs: Some(&Needs { variables: &["*_API_KEY", "*_BASE_URL"], ..NEEDS_NOTHING }),
    command_line,
    read_event: events::read,
};

/// In the order in which the default roster is filled.
pub const PRESETS: &[Preset] = &[
    Preset {
        provider: COPILOT,
        args: &["--acp", "--no-auto-update"],
        has_been_run: true,
        model_variable: Some("COPILOT_MODEL"),
    },
    Preset { provider: QWEN, args: &["--acp"], has_been_run: true, model_variable: None },
    Preset { provider: CURSOR, args: &["acp"], has_been_run: false, model_variable: None },
    Preset { provider: GOOSE, args: &["acp"], has_been_run: false, model_variable: Some("GOOSE_MODEL") },
    Preset { provider: KIRO, args: &["acp"], has_been_run: false, model_variable: None },
];

const COPILOT: Provider = Provider {
    name: "copilot",
    program: "copilot",
    how_to_install: "npm install -g @github/copilot",
    how_to_log_in: "Run `copilot login`. A Linux keyring is outside the sandbox, so with one set COPILOT_GITHUB_TOKEN",
    login: LoginCheck {
        variables: &["COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL"],
        files: &[],
        command: None,
    },
    other_variables: &["COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_TYPE", "COPILOT_MODEL"],
    // Not GH_TOKEN, which it would also take: that one is meant for `gh`, and can usually push.
    needs: Some(&Needs {
        variables: &["COPILOT_*", "GH_HOST"],
        settings: &[".copilot/config.json", ".copilot/settings.json", ".copilot/copilot-instructions.md"],
        moved_by: &[("COPILOT_HOME", &[".copilot/"])],
        ..NEEDS_NOTHING
    }),
    command_line: copilot_command_line,
    ..GENERIC
};

fn copilot_command_line(request: &Request) -> CommandLine {
    let mut line = command_line_with_model(request);
    line.push(&["--disable-builtin-mcps"]);
    if request.mode == Mode::ReadOnly {
        line.push(&["--no-custom-instructions", "--available-tools", "view", "grep", "glob"]);
    }
    line
}

const QWEN: Provider = Provider {
    name: "qwen",
    program: "qwen",
    how_to_install: "npm install -g @qwen-code/qwen-code",
    how_to_log_in: "Run `qwen`, then /auth",
    login: LoginCheck { variables: &["DASHSCOPE_API_KEY"], files: &[".qwen/settings.json"], command: None },
    other_variables: &["OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"],
    needs: Some(&Needs {
        variables: &["QWEN_*", "*_API_KEY", "*_BASE_URL", "*_MODEL"],
        settings: &[".qwen/settings.json", ".qwen/.env", ".qwen/QWEN.md"],
        logins: &[".qwen/oauth_creds.json"],
        moved_by: &[("QWEN_HOME", &[".qwen/"])],
        clouds: &[],
    }),
    command_line: qwen_command_line,
    ..GENERIC
};

fn qwen_command_line(request: &Request) -> CommandLine {
    const NOT_FOR_READERS: &str =
        "run_shell_command,edit,write_file,notebook_edit,web_fetch,agent,ask_user_question,enter_plan_mode";
    let mut line = command_line_with_model(request);
    // Each of these sends the whole conversation to the model once more, after the answer.
    let defaults = json!({
        "ui": {"enableFollowupSuggestions": false},
        "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false},
    });
    let file = request.scratch.join("qwen-defaults.json");
    line.env.push(("QWEN_CODE_SYSTEM_DEFAULTS_PATH", file.to_string_lossy().into()));
    line.files.push((file, defaults.to_string()));
    // Its default mode pays a second model to judge each call.
    match request.mode {
        Mode::ReadOnly => {
            line.push(&["--safe-mode", "--approval-mode", "default", "--exclude-tools", NOT_FOR_READERS])
        }
        Mode::Writing => line.push(&["--approval-mode", "yolo"]),
    }
    line
}

const CURSOR: Provider = Provider {
    name: "cursor",
    program: "cursor-agent",
    how_to_install: "see https://cursor.com/cli",
    how_to_log_in: "Run `cursor-agent login`",
    login: LoginCheck { variables: &["CURSOR_API_KEY"], files: &[".config/cursor/auth.json"], command: None },
    needs: Some(&Needs {
        variables: &["CURSOR_*"],
        settings: &[".cursor/cli-config.json"],
        logins: &[".config/cursor/auth.json", ".cursor/auth.json"],
        moved_by: &[("XDG_CONFIG_HOME", &[".config/"])],
        clouds: &[],
    }),
    ..GENERIC
};

const GOOSE: Provider = Provider {
    name: "goose",
    program: "goose",
    how_to_install: "see https://github.com/block/goose",
    how_to_log_in: "Run `goose configure`. A Linux keyring is outside the sandbox, so with one set your key's variable",
    login: LoginCheck {
        variables: &["GOOSE_PROVIDER"],
        files: &[".config/goose/config.yaml"],
        command: None,
    },
    other_variables: &["GOOSE_MODEL"],
    needs: Some(&Needs {
        variables: &["GOOSE_*", "*_API_KEY", "OPENAI_HOST", "ANTHROPIC_HOST", "OLLAMA_HOST"],
        settings: &[
            ".config/goose/config.yaml",
            ".config/goose/secrets.yaml",
            ".config/goose/custom_providers",
        ],
        moved_by: &[("XDG_CONFIG_HOME", &[".config/"])],
        ..NEEDS_NOTHING
    }),
    ..GENERIC
};

const KIRO: Provider = Provider {
    name: "kiro",
    program: "kiro-cli",
    how_to_install: "see https://kiro.dev/cli",
    how_to_log_in: "Run `kiro-cli login`",
    login: LoginCheck { variables: &["KIRO_API_KEY"], files: &[KIRO_LOGIN], command: None },
    needs: Some(&Needs {
        variables: &["KIRO_*"],
        settings: &[".kiro/settings/cli.json"],
        logins: &[KIRO_LOGIN, "Library/Application Support/kiro-cli/data.sqlite3"],
        moved_by: &[("XDG_DATA_HOME", &[".local/share/"])],
        clouds: &[],
    }),
    ..GENERIC
};
const KIRO_LOGIN: &str = ".local/share/kiro-cli/data.sqlite3";
