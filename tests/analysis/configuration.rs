//! `config.toml`, `project.json` and contract overrides.

use super::{ALONE, assert_holds, column, with_one_worker};
use crate::support::{RECORD, World, agreeable};

#[test]
fn a_mistake_names_its_file_and_line_and_what_was_probably_meant() {
    let world = World::new();
    let (config, project) = ("../home/config.toml", ".okstra/project.json");
    for (file, content, said) in [
        (
            config,
            "# mine\nworker = [\"codex\"]",
            "line 2: unknown key `worker`; the nearest known key is `workers`",
        ),
        (
            config,
            "[limits]\r\n\r\nstall-timout = \"1m\"",
            "line 3: unknown key `stall-timout`; the nearest known key is `stall_timeout`",
        ),
        (
            config,
            "[providers.x]\ncomand = [\"x\"]",
            "line 2: unknown key `comand`; the nearest known key is `command`",
        ),
        (config, "[limits]\nattempt_timeout = 45", "line 2: 45 is not a length of time"),
        (config, "[limits]\nmax_parallel = 0", "line 2"),
        (config, "report_language = \"Korean\"", "line 1: `Korean` is not a language tag"),
        (config, "\nworkers = [codex]", "line 2"),
        (config, "[providers.x]\nacp = \"x --acp\"", "Give a list"),
        (config, "[providers.x]\nacp = [\"x\"]\nenv = [\"A=b\"]", "takes only names"),
        (config, "[providers.cluade]\nargs = []", "did you mean `claude`"),
        (
            project,
            "{\n\"convergence\": {\n\"maxRound\": 2}}",
            "line 3: unknown key `maxRound`; the nearest known key is `maxRounds`",
        ),
        (project, "{\"convergence\": {\"maxRounds\": 4}}", "must be 1, 2 or 3"),
        (project, "{\"providers\": {\"x\": {\"command\": [\"sh\"]}}}", "unknown key `providers`"),
        (project, "{\"worktree\": {\"sync\": [\"../user\"]}}", "not a path inside the repository"),
        (project, "{\n\"projectId\": \"x\",\n}", "line 3"),
    ] {
        let path = world.write(file, content);
        let refused =
            world.okstra("run why --json").exits(1).says(said).says(file.rsplit('/').next().unwrap());
        assert_eq!(refused.json()["error"]["kind"], "invalid-config");
        world.okstra("status").ok();
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn changes_apply_to_the_next_run_without_a_restart_and_never_to_a_running_one() {
    let world = World::with_three_workers(&format!("{RECORD}first_try initial && gate start"));
    let gate = world.gate("start");
    world.configure("workers = [\"a\", \"b\"]");
    let (run, daemon) = (world.detach("--quick why"), world.daemon_pid());
    gate.reached_by(2);
    let config = world.read("../home/config.toml").replace("[\"a\", \"b\"]", "[\"c-worker\", \"a\"]");
    world.write("../home/config.toml", format!("report_language = \"pt_BR\"\n{config}"));
    world.write("../home/contracts/roles/voter.md", "Vote as the house style says.");
    gate.open();
    world.okstra(&format!("wait {run}")).ok();
    let frozen = world.seen("a", "reverify-r1").prompt;
    assert!(!frozen.contains("house style") && !frozen.contains("pt-BR"));

    world.okstra("run --quick why").ok();
    assert_eq!(column(&world.report()["workers"], "id"), ["c", "a"]);
    assert_holds(world.seen("c", "reverify-r1").prompt, "Vote as the house style says.");
    assert_holds(world.seen("c", "reverify-r1").prompt, "`pt-BR`");
    assert_eq!(world.daemon_pid(), daemon);
}

#[test]
fn a_project_names_itself_and_its_language_in_a_file_saved_on_windows() {
    let world = with_one_worker("");
    world.configure("report_language = \"de\"");
    world.write(".okstra/project.json", "\n");
    world.okstra(&format!("{ALONE} blank")).ok();
    assert_eq!(world.report()["header"]["language"], "de");
    let saved = "\u{feff}{\r\n\"projectId\": \"Web Shop\",\r\n\"reportLanguage\": \"KO\"\r\n}\r\n";
    world.write(".okstra/project.json", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(world.json(&format!("{ALONE} why"))["taskKey"], "web-shop:general:why");
    assert_eq!(world.report()["header"]["language"], "ko");
}

#[test]
fn an_override_that_cannot_be_used_is_refused_before_anything_is_spent() {
    let world = with_one_worker("");
    for (path, content) in [("contracts/common.md", "{% if %}"), ("contracts/operations.toml", "[duties")] {
        let own = world.write(world.home.join(path), content);
        world.okstra(&format!("{ALONE} why")).exits(1).says(path).says("override");
        std::fs::remove_file(own).unwrap();
    }
    assert!(world.launches().is_empty());
    world.write(world.home.join("briefs/error-analysis.md"), "# Ours\n");
    assert_eq!(world.okstra("brief --type error-analysis").ok().stdout, "# Ours\n");
}

#[test]
fn mcp_servers_are_described_to_the_workers_that_have_them_and_a_malformed_one_is_reported() {
    let world = World::new();
    world.worker("a", RECORD, &agreeable(&[]));
    world.write("../home/config.toml", world.read("../home/config.toml") + "mcp_servers = [\"orders\"]\n");
    world.worker("b", RECORD, &agreeable(&[]));
    let servers =
        r#"[{"name": "orders", "description": "The order database.", "tools": ["query"]}, {"tools": 1}]"#;
    world.write(".okstra/project.json", format!(r#"{{"mcpServers": {servers}}}"#));
    world.okstra("run --quick why").ok().says("Entry 2 of mcpServers");
    assert_holds(world.seen("a", "initial").prompt, "`orders` (query): The order database.");
    assert!(!world.seen("b", "initial").prompt.contains("The order database"));
}
