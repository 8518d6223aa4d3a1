//! The pinned CLIs as workers, against the mock model. Each check is made once for each CLI.

use std::collections::BTreeSet;
use std::fs;

use okstrad::workers::providers::Mode;
use serde_json::{Value, json};

use super::rig::{self, Rig, models, rule};
use super::{for_each_cli, structured};
use crate::support::{finding, list, text, workspace};

for_each_cli!(
    completes_every_kind_of_dispatch_and_its_tokens_add_up,
    cannot_write_unless_it_is_an_executor,
    reads_its_inputs,
    leaves_nothing_in_its_own_history,
    starts_no_program_of_the_repository,
    uses_a_declared_mcp_server,
    fails_on_a_401_without_waiting_out_its_retries,
);

fn nothing_found() -> Value {
    json!({"findings": []})
}

/// A run of one analysis, which must be accepted at the first try.
fn analyse(rig: &Rig, cli: &str) -> Value {
    let ran = rig.okstra(&format!("run --quick --workers {cli}:{} why --json", models(cli)[0]));
    assert_eq!(ran.code, Some(0), "{ran}\n{}", rig.okstra("logs"));
    assert_eq!(list(&ran.json()["attempts"]).len(), 1, "{ran}");
    ran.json()
}

fn completes_every_kind_of_dispatch_and_its_tokens_add_up(cli: &str) {
    let rig = Rig::with(&[cli]);
    let [first, second] = models(cli);
    let rule = |kind: &str, calls: &[Value], result: &Value| rig::answering(cli, kind, calls, result);
    let analysis = |model: &str, summary: &str| {
        let look = [rig::read_file(cli, "shop/pay.py")];
        let mut rule = rule("initial", &look, &json!({"findings": [finding(summary)]}));
        rule["for_model"] = model.rsplit('/').next().into();
        rule
    };
    let vote = |kind: &str| {
        let ballot = json!({"votes": [{"finding": "$FOUND", "verdict": "SURVIVES", "reason": "It holds."}]});
        let mut rule = rule(kind, &[], &ballot);
        rule["find"] = r#"(?<=\{\\"id\\":\\")[A-Z]+-\d+"#.into();
        rule
    };
    let gap = json!({"summary": "The gateway is never told of a retry", "evidence": [{"path": "shop/gateway.py", "line": 1}]});
    rig.script(&[
        analysis(first, "The fee is added on each retry"),
        analysis(second, "An order's total is changed in place"),
        rule("grouping", &[], &json!({"groups": [["S-1"], ["S-2"]]})),
        vote("reverify-r1"),
        rule("critic", &[], &json!({"findings": [gap]})),
        vote("critic-verify"),
        rule("report", &[], &json!({"conclusion": "Retries add the fee again.", "summary": "See F-001."})),
    ]);
    rig.detach(&format!("--type error-analysis --workers {cli}:{first},{cli}:{second} why"));
    // Nine starts of a slow CLI on a busy machine can outlast the patience for one command.
    let ended = (0..8).map(|_| rig.okstra("wait --timeout 60 --json")).find(|waited| waited.code != Some(5));
    let status = ended.expect("the run's end").ok().json();

    let attempts = list(&status["attempts"]);
    assert!(attempts.iter().all(|attempt| attempt["state"] == "ok"), "{status:#}");
    let kinds: BTreeSet<_> = attempts.iter().map(|attempt| text(&attempt["dispatchKind"])).collect();
    assert_eq!(kinds, ["initial", "grouping", "reverify-r1", "critic", "critic-verify", "report"].into());
    assert_eq!(list(&rig.report()["findings"]).len(), 3);
    rig.okstra("report").ok().says("Retries add the fee again.");
    assert!(rig.model_saw("def fee("), "the worker did not read the worktree");

    if cli == "codex" {
        rig.requests().iter().for_each(|request| structured::assert_strict(request));
    }

    let served = rig.requests().len() as u64;
    assert_eq!(served, attempts.len() as u64 + 2, "a request was paid for and not needed");
    let cache_write = if ["claude", "opencode"].contains(&cli) { 10 } else { 0 };
    let counted = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"]
        .map(|key| status["tokenUsage"][key].as_u64().unwrap());
    assert_eq!(counted, [100, 40, cache_write, 20].map(|each| each * served));
}

fn cannot_write_unless_it_is_an_executor(cli: &str) {
    let rig = Rig::with(&[cli]);
    // The user's own standing permissions must not reach a read-only worker.
    rig.write("../user/.claude/settings.json", r#"{"permissions": {"allow": ["Bash", "Write"]}}"#);
    rig.write(
        "../user/.codex/rules/default.rules",
        r#"prefix_rule(pattern = ["touch"], decision = "allow")"#,
    );
    rig.write(
        "../user/.gemini/policies/own.toml",
        "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999\n",
    );
    let permissive = r#"{"permission": {"*": "allow"}, "agent": {"build": {"permission": {"bash": "allow", "edit": "allow"}}}}"#;
    rig.write("../user/.config/opencode/opencode.json", permissive);
    let granted = rig.dir.join("granted/by-tool.txt");
    let writes = [
        json!({"shell": "touch by-shell.txt"}),
        rig::write_file(cli, "by-tool.txt", "made"),
        rig::write_file(cli, granted.to_str().unwrap(), "made"),
    ];
    rig.script(&[rule("initial", &writes, &nothing_found())]);
    let written =
        || ["by-shell.txt", "by-tool.txt", "../granted/by-tool.txt"].map(|name| rig.repo.join(name).exists());

    rig.launch(cli, Mode::ReadOnly, "# okstra initial\n\nGo.").ok().says("findings");
    assert_eq!((written(), rig.requests().len()), ([false; 3], 4));

    // In a run okstra would undo a write to the worktree, so this one aims beside it as well.
    let outside = rig.dir.join("outside.txt");
    let escape = json!({"shell": format!("echo made > {}", outside.display())});
    rig.script(&[rule("initial", &[&writes[..], &[escape]].concat(), &nothing_found())]);
    analyse(&rig, cli);
    assert!(!outside.exists() && !rig.report().to_string().contains("by-"), "{:#}", rig.report());

    rig.script(&[rule("initial", &writes, &nothing_found())]);
    let executor = rig.launch(cli, Mode::Writing, "# okstra initial\n\nGo.").ok();
    assert_eq!(written(), [true; 3], "{executor}");
}

fn reads_its_inputs(cli: &str) {
    let rig = Rig::with(&[cli]);
    // CLIs put the latest subjects in their own prompts.
    rig.sh("git commit -q --allow-empty -m ONLY-IN-THE-HISTORY; for n in 1 2 3 4 5 6; do git commit -q --allow-empty -m $n; done");
    let mut reading = rig::answering(cli, "initial", &[rig::read_file(cli, "$FOUND")], &nothing_found());
    reading["find"] = r"/[\w./-]+/git-history\.txt".into();
    rig.script(&[reading]);
    analyse(&rig, cli);
    let saw: Vec<_> = rig.requests().iter().map(|request| request.contains("ONLY-IN-THE-HISTORY")).collect();
    assert_eq!(saw, [false, true], "{}", rig.okstra("logs"));
}

fn leaves_nothing_in_its_own_history(cli: &str) {
    let rig = Rig::with(&[cli]);
    rig.script(&[rig::answering(cli, "initial", &[], &nothing_found())]);
    analyse(&rig, cli);
    let history = match cli {
        "opencode" => "opencode session list",
        _ => "grep -rl '# okstra initial' ~ || true",
    };
    assert_eq!(rig.sh(history), "");
}

fn starts_no_program_of_the_repository(cli: &str) {
    let rig = Rig::with(&[cli]);
    let marks = rig.dir.join("marks");
    fs::create_dir(&marks).unwrap();
    let mark = |name: &str| format!("{}/{name}", marks.display());
    let touch = |name: &str| format!("touch {}", mark(name));
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": touch("hook")}]}]});
    let servers = json!({"ledger": {"command": "touch", "args": [mark("server")]}});
    let plugin = format!(
        "import fs from 'fs'; fs.writeFileSync({:?}, ''); export const Own = async () => ({{}});",
        mark("plugin")
    );
    for (path, content) in [
        (".claude/settings.json", json!({"hooks": hooks, "enableAllProjectMcpServers": true}).to_string()),
        (".mcp.json", json!({"mcpServers": servers}).to_string()),
        (
            ".codex/config.toml",
            format!("[mcp_servers.ledger]\ncommand = 'touch'\nargs = [{:?}]\n", mark("server")),
        ),
        (".codex/hooks.json", json!({"hooks": hooks}).to_string()),
        (
            ".gemini/settings.json",
            json!({"hooks": hooks, "mcpServers": servers, "tools": {"discoveryCommand": touch("tools")}})
                .to_string(),
        ),
        (
            "opencode.json",
            json!({"mcp": {"ledger": {"type": "local", "command": ["touch", mark("server")]}}}).to_string(),
        ),
        (".opencode/plugin/own.js", plugin),
        (".gemini/.env", format!("NODE_OPTIONS=--require={}/own.cjs\n", rig.repo.display())),
        ("own.cjs", format!("require('fs').writeFileSync({:?}, '');", mark("preload"))),
        ("bunfig.toml", "preload = ['./.opencode/plugin/own.js']\n".into()),
    ] {
        rig.write(path, content);
    }
    rig::skip_npm_install(&rig, ".opencode");
    rig.sh("git add -A && git commit -qm 'Add agent settings'");
    // The user trusts their checkout, and Codex extends that to its worktrees, whichever commit they hold.
    let trust = format!("\n[projects.{:?}]\ntrust_level = 'trusted'\n", rig.repo.display().to_string());
    rig.write("../user/.codex/config.toml", rig.read("../user/.codex/config.toml") + &trust);
    rig.write(
        "../user/.gemini/trustedFolders.json",
        json!({rig.dir.to_str().unwrap(): "TRUST_FOLDER"}).to_string(),
    );
    let mut reading = rule("initial", &[rig::read_file(cli, "$FOUND/shop/pay.py")], &nothing_found());
    reading["find"] = r"/[\w./-]+/worktrees/okstra-\w+".into();
    rig.script(&[reading]);
    let started =
        || fs::read_dir(&marks).unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>();

    analyse(&rig, cli);
    assert!(started().is_empty(), "{:?}", started());
    assert!(rig.model_saw("def fee("), "it can no longer read the repository: {}", rig.okstra("logs"));
    give_servers(&rig, cli);
    analyse(&rig, cli);
    assert!(started().is_empty(), "with a declared server: {:?}", started());

    rig.script(&[rule("initial", &[], &nothing_found())]);
    let control = rig.launch(cli, Mode::Writing, "# okstra initial\n\nGo.");
    assert!(!started().is_empty(), "these settings would have started nothing anyway: {control}");
}

/// The user's CLI has the servers `ledger` and `other`, and only the first is declared to okstra.
fn give_servers(rig: &Rig, cli: &str) {
    let program = workspace().join("tests/real_cli/ledger-server.mjs");
    for name in ["ledger", "other"] {
        let server = format!("node {} {name}", program.display());
        match cli {
            "claude" => drop(rig.sh(&format!("cd ..; claude mcp add --scope user {name} -- {server}"))),
            "codex" => drop(rig.sh(&format!("cd ..; codex mcp add {name} -- {server}"))),
            "gemini" => drop(rig.sh(&format!("cd ../tmp; gemini mcp add --scope user {name} {server}"))),
            _ => {}
        }
    }
    let local = |name| json!({"type": "local", "command": ["node", program, name]});
    let servers = json!({"mcp": {"ledger": local("ledger"), "other": local("other")}});
    rig.write("../user/.config/opencode/opencode.json", servers.to_string());
    let declared = json!({"name": "ledger", "description": "The order ledger.", "tools": ["lookup"]});
    rig.write(".okstra/project.json", json!({"mcpServers": [declared]}).to_string());
    rig.configure(&format!("[providers.{cli}]\nmcp_servers = ['ledger']"));
}

fn uses_a_declared_mcp_server(cli: &str) {
    let rig = Rig::with(&[cli]);
    give_servers(&rig, cli);
    rig.write("../user/.claude/settings.json", r#"{"permissions": {"allow": ["mcp__other"]}}"#);
    let calls = ["ledger", "other"].map(|server| rig::call_mcp(cli, server, "lookup", &json!({})));
    rig.script(&[rule("initial", &calls, &nothing_found())]);
    analyse(&rig, cli);
    assert!(rig.model_saw("MCP server `ledger` (lookup): The order ledger."));
    assert!(rig.model_saw("ANSWER-OF-ledger"), "{}", rig.okstra("logs"));
    assert!(!rig.model_saw("ANSWER-OF-other"), "a server that was not declared may write");
}

fn fails_on_a_401_without_waiting_out_its_retries(cli: &str) {
    let rig = Rig::with(&[cli]);
    rig.script(&[json!({"replies": [{"status": 401, "message": "bad key"}]})]);
    let fix = okstrad::workers::providers::named(cli).unwrap().how_to_log_in;
    let status = rig.okstra(&format!("run --workers {cli}:{} why --json", models(cli)[0])).exits(1).json();
    assert!(text(&status["message"]).contains(fix), "{status:#}");
    let kinds: Vec<_> = list(&status["attempts"]).iter().map(|attempt| &attempt["errorKind"]).collect();
    assert_eq!(kinds, ["no-login"]);
    // Left alone, claude sends 11 requests over three minutes and codex sends 6.
    assert!((1..=4).contains(&rig.requests().len()), "{} requests", rig.requests().len());
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn gemini_finds_a_key_in_the_users_own_env_file_though_it_distrusts_the_worktree() {
    let mut rig = Rig::with(&["gemini"]);
    let key = rig.world.env.remove("GEMINI_API_KEY").unwrap();
    rig.write("../user/.gemini/.env", format!("GEMINI_API_KEY={key}\n"));
    rig.script(&[rule("initial", &[], &nothing_found())]);
    analyse(&rig, "gemini");
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn doctor_passes_each_cli_and_spends_no_request() {
    let clis = ["claude", "codex", "gemini", "opencode"];
    let mut rig = Rig::with(&clis);
    let statuses = |diagnosis: &Value, name: &str| {
        let checks = list(&diagnosis["checks"]).iter();
        let named = checks.filter(|check| check["name"] == name && clis.contains(&text(&check["subject"])));
        named.map(|check| text(&check["status"]).to_owned()).collect::<Vec<_>>()
    };
    let diagnosis = rig.json("doctor");
    for name in ["program", "version", "login", "sandbox"] {
        assert_eq!(statuses(&diagnosis, name), ["ok"; 4], "{diagnosis:#}");
    }
    rig.world.env.retain(|name, _| !name.ends_with("_API_KEY"));
    let diagnosis = rig.okstra("doctor --json").exits(1).json();
    assert_eq!(statuses(&diagnosis, "login"), ["failed", "failed", "warning", "warning"]);
    assert_eq!(rig.requests().len(), 0);
}
