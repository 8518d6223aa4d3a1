//! `okstra setup`, on the files of hosts that are not really installed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{World, list};

const SETTINGS: &[(&str, &str)] = &[
    (
        ".claude.json",
        "{\n  \"zeta\": 1.50,\n  \"mcpServers\": {\n    \"own\": {\"command\": \"x\"}\n  },\n  \"alpha\": \"\\u00e9\"\n}",
    ),
    (
        ".codex/config.toml",
        "# Mine.\nmodel = 'x'   # why\n\n[mcp_servers.own]\ncommand = \"x\"\n\n# Last.\n[tui]\ntheme = 'y'\n# The end.\n",
    ),
    (".gemini/settings.json", "\u{feff}{\r\n\t// Mine.\r\n\t\"ui\": {\"theme\": \"x\"} /* why */\r\n}\r\n"),
    (
        ".config/opencode/opencode.jsonc",
        "// Mine.\n{\n    \"model\": \"a/b\", // why\n    \"mcp\": {\n        // None yet.\n    },\n}\n",
    ),
];

fn with_every_host() -> (World, PathBuf) {
    let world = World::new();
    for host in ["claude", "codex", "gemini", "opencode"] {
        world.program(host, "exit 1");
    }
    let user = world.dir.join("user");
    (world, user)
}

/// Every file with its content, and every folder.
fn tree(folder: &Path) -> BTreeMap<PathBuf, String> {
    let below = |path: PathBuf| match path.is_dir() {
        true => tree(&path).into_iter().chain([(path, String::new())]).collect(),
        false => vec![(path.clone(), fs::read_to_string(path).unwrap())],
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
}

fn assert_comes_and_goes(world: &World, user: &Path) {
    let before = tree(user);
    world.okstra("setup --dry-run").ok().says("nothing was changed").says("okstra-run/SKILL.md");
    assert_eq!(tree(user), before);

    world.okstra("setup").ok();
    let installed = tree(user);
    let program = world.dir.join("bin/okstra").display().to_string();
    assert_eq!(installed.values().filter(|content| content.contains(&program)).count(), 4);
    assert_eq!(installed.keys().filter(|path| path.ends_with("skills/okstra-run/SKILL.md")).count(), 4);
    world.okstra("setup").ok().says("nothing to change");
    world.okstra("setup --remove --dry-run").ok();
    assert_eq!(tree(user), installed);

    world.okstra("setup --remove").ok();
    assert_eq!(tree(user), before);
    world.okstra("setup --remove").ok().says("nothing to change");
    assert!(!world.home.exists() && world.launches().is_empty(), "it needs neither the daemon nor the hosts");
}

#[test]
fn setup_twice_and_then_remove_leaves_every_byte_of_the_users() {
    let (world, user) = with_every_host();
    assert_comes_and_goes(&world, &user);
    SETTINGS.iter().for_each(|(path, content)| drop(world.write(user.join(path), content)));
    assert_comes_and_goes(&world, &user);
    for codex in [
        "model = 'x'\r\n[tui]\r\na = 1\r\n",
        "mcp_servers = { own = { command = 'x' } }\n",
        "mcp_servers.own.command = 'x'\n",
        "# Only this.\n",
    ] {
        world.write(user.join(".codex/config.toml"), codex);
        assert_comes_and_goes(&world, &user);
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_nothing_is_changed() {
    for (path, content, words) in [
        (".gemini/settings.json", "{\n\"a\": 1\n\"b\": 2}", "line"),
        (".gemini/settings.json", "[]", "not an object"),
        (".gemini/settings.json", r#"{"mcpServers": []}"#, "mcpServers is not an object"),
        (".codex/config.toml", "a = 1\nmodel = \n", "line 2"),
        (".codex/config.toml", "mcp_servers = 3", "not a table"),
    ] {
        let (world, user) = with_every_host();
        world.write(user.join(path), content);
        let before = tree(&user);
        world.okstra("setup").exits(1).says(path).says(words).says("Nothing was changed");
        assert_eq!(tree(&user), before);
        world.okstra("setup --host claude").ok();
    }
}

#[test]
fn the_users_own_additions_links_and_permissions_stay() {
    let (mut world, user) = with_every_host();
    world.env.insert("CODEX_HOME".into(), world.dir.join("codex").display().to_string());
    world.env.insert("ANTHROPIC_API_KEY".into(), "sk-never-written".into());
    let own =
        "[mcp_servers.okstra]\ncommand = '/old/okstra'\nenv_vars = ['MY_TOKEN']\nstartup_timeout_sec = 9\n";
    let dotfile = world.write("../dotfiles/codex.toml", own);
    fs::set_permissions(&dotfile, fs::Permissions::from_mode(0o640)).unwrap();
    let edited = world.write("../codex/skills/okstra-run/SKILL.md", "Mine.");
    symlink(&dotfile, world.dir.join("codex/config.toml")).unwrap();

    world.okstra("setup").ok().says("your own version");
    let entry = toml::from_str::<Value>(&world.read(&dotfile)).unwrap()["mcp_servers"]["okstra"].take();
    assert_eq!(
        [&entry["command"], &entry["startup_timeout_sec"]],
        [&json!(world.dir.join("bin/okstra")), &json!(9)]
    );
    for name in ["MY_TOKEN", "OKSTRA_HOME", "OKSTRA_ATTEMPT", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"] {
        assert!(list(&entry["env_vars"]).contains(&name.into()), "{entry}");
    }
    assert_eq!(dotfile.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(!format!("{:?}{entry}", tree(&user)).contains("sk-never-written"));

    let retired = world.write(
        "../codex/skills/okstra-retired/SKILL.md",
        world.read("../codex/skills/okstra-status/SKILL.md"),
    );
    world.okstra("setup --host codex").ok();
    assert!(!retired.exists());
    world.okstra("setup --remove").ok();
    assert_eq!(world.read(edited), "Mine.");
    assert!(world.dir.join("codex/config.toml").is_symlink());
}

#[test]
fn only_hosts_that_are_found_or_named_are_set_up() {
    let world = World::new();
    world.okstra("setup").exits(1).says("--host claude");
    world.program("gemini", "");
    assert!(list(&world.json("setup")["changes"]).iter().all(|change| change["host"] == "gemini"));
    assert!(
        list(&world.json("setup --host Codex")["changes"]).iter().all(|change| change["host"] == "codex")
    );
    assert!(!world.dir.join("user/.claude.json").exists());
}
