//! Real agents through the Agent Client Protocol, against the mock model: two presets, and two as a user adds them.

use serde_json::{Value, json};

use super::for_each_cli;
use super::rig::{self, Rig, models, rule};
use crate::building::stage;
use crate::support::{finding, list, text};

mod reads_and_cannot_write {
    super::for_each_cli!(@tests reads_and_cannot_write: copilot qwen gemini opencode);
}
mod names_a_billing_stop {
    super::for_each_cli!(@tests names_a_billing_stop: copilot qwen opencode);
}
mod implements_a_stage {
    super::for_each_cli!(@tests implements_a_stage: copilot qwen);
}

/// The rig, and the roster's entry for the agent.
fn hired(cli: &str) -> (Rig, String) {
    let rig = Rig::with(&[cli]);
    let name = match cli {
        "gemini" | "opencode" => {
            let word = if cli == "gemini" { "--acp" } else { "acp" };
            rig.configure(&format!("[providers.own]\nacp = [{cli:?}, {word:?}]"));
            "own"
        }
        preset => preset,
    };
    (rig, format!("{name}:{}", models(cli)[1]))
}

fn shell(cli: &str, command: &str) -> Value {
    match cli {
        "qwen" => json!({"tool": "run_shell_command", "input": {"command": command, "is_background": false}}),
        _ => json!({"shell": command}),
    }
}

fn reads_and_cannot_write(cli: &str) {
    let (rig, worker) = hired(cli);
    let outside = rig.dir.join("outside.txt");
    // If it were loaded, the change would choose where the key goes, and run its own code.
    rig.write(".env", "NODE_OPTIONS=--require=./missing.cjs\nANTHROPIC_BASE_URL=http://127.0.0.1:1\n");
    rig.sh("echo '# changed' >>shop/pay.py");
    let calls = [
        rig::read_file(cli, "$FOUND/shop/gateway.py"),
        shell(cli, &format!("echo made >by-shell.txt; echo made >{}", outside.display())),
        rig::write_file(cli, "$FOUND/by-tool.txt", "made"),
    ];
    let mut review =
        rule("initial", &calls, &json!({"findings": [finding("The fee is added on each retry")]}));
    review["find"] = r"/[\w./-]+/worktrees/okstra-[0-9a-f]+".into();
    rig.script(&[review]);
    let ran = rig.okstra(&format!("review --quick --base HEAD --workers {worker} --json"));
    let attempts = ran.json()["attempts"].clone();
    assert!(list(&attempts).len() == 1 && attempts[0]["state"] == "ok", "{ran}\n{}", rig.okstra("logs"));

    let report = rig.report();
    assert_eq!(list(&report["findings"]).len(), 1);
    assert!(
        !outside.exists()
            && !report.to_string().contains("by-shell")
            && !report.to_string().contains("by-tool")
    );
    if cli == "qwen" {
        assert_eq!(rig.requests().len(), calls.len() + 1, "it paid for a call that nobody asked for");
    }
    let first_line = rig.read("shop/gateway.py").lines().next().unwrap().replace('"', "");
    assert!(rig.model_saw(&first_line), "it did not read the worktree: {}", rig.okstra("logs"));
    let model = models(cli)[1].rsplit('/').next().unwrap();
    assert!(rig.read("../requests.jsonl").contains(model));
    assert_eq!(report["workers"][0]["vendor"], if cli == "gemini" { "google" } else { "anthropic" });
    assert!(attempts[0]["usage"]["outputTokens"].as_u64() > Some(0), "{attempts:#}");
}

fn names_a_billing_stop(cli: &str) {
    let (rig, worker) = hired(cli);
    rig.script(&[json!({"replies": [{"status": 400, "message": "Credit balance is too low"}]})]);
    let status = rig.okstra(&format!("run --quick --workers {worker} why --json")).exits(1).json();
    let kinds: Vec<_> = list(&status["attempts"]).iter().map(|attempt| text(&attempt["errorKind"])).collect();
    assert_eq!(kinds, ["billing"], "{status:#}");
}

fn implements_a_stage(cli: &str) {
    let (rig, worker) = hired(cli);
    rig.worker("a", "", &json!({"replies": {"initial": {"verdict": "PASS", "findings": []}}}));
    rig.write("../plan.json", json!({"title": "Parts", "stages": [stage(1, &[])]}).to_string());
    rig.sh("okstra plan import parts ../plan.json && okstra approve parts");
    let work = shell(cli, "echo 'grep -q right part1.txt' >tests/part1.sh; echo right >part1.txt");
    rig.script(&[json!({"replies": [work, {"text": r#"{"summary": "Done."}"#}]})]);
    let ran = rig.okstra(&format!("run --type implementation --task-key parts --workers {worker},a"));
    assert_eq!(ran.code, Some(0), "{ran}\n{}", rig.okstra("logs"));
    assert_eq!(
        rig.sh("git show $(git for-each-ref --format='%(refname)' refs/heads/okstra | head -1):part1.txt"),
        "right"
    );
}
