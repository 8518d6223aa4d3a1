//! `okstra --help` and its topics.

use crate::support::World;

/// The first word of each row.
fn commands_on(page: &str) -> Vec<String> {
    let rows = page.lines().filter_map(|line| line.strip_prefix("  "));
    rows.filter_map(|row| row.split(' ').next()).map(String::from).collect()
}

#[test]
fn the_first_page_fits_a_screen_and_every_other_command_is_one_topic_away() {
    let world = World::new();
    let first = world.okstra("--help").ok().stdout;
    assert!(!first.contains("Other:"), "place these commands in server/help.rs:\n{first}");
    assert!(first.lines().count() <= 40 && first.lines().all(|line| line.len() <= 80), "{first}");
    assert_eq!(world.okstra("help").ok().stdout, first);
    assert_eq!(world.okstra("").exits(2).stderr, first);

    let mut listed = commands_on(&first);
    assert_eq!(listed[0], "review");
    let mut all = commands_on(&world.okstra("help all").ok().stdout);
    let topics = first.lines().find_map(|line| line.strip_suffix(" or all.")).unwrap();
    for topic in topics.split(", ") {
        assert!(!all.iter().any(|command| command == topic), "`okstra help {topic}` hides a command's help");
        listed.extend(commands_on(&world.okstra(&format!("help {topic}")).ok().stdout));
    }
    listed.sort();
    listed.dedup();
    all.sort();
    assert!(all.len() > 50);
    assert_eq!(listed, all);
}

#[test]
fn a_commands_help_shows_only_the_flags_that_apply_to_it() {
    let world = World::new();
    for (command, shown, hidden) in [
        ("review", "--fail-on", "--lens"),
        ("build", "--executor", "--check"),
        ("daemon status", "--json", "--project-root"),
        ("watch", "--project-root", "--json"),
    ] {
        let help = world.okstra(&format!("help {command}")).ok().says(shown).stdout;
        assert!(!help.contains(hidden), "{help}");
    }
    for words in ["--project-root . --json daemon status", "daemon status --project-root . --json"] {
        assert_eq!(world.okstra(words).ok().json()["running"], false);
    }
}

#[test]
fn help_wraps_to_the_terminal_and_loses_no_word() {
    let mut world = World::new();
    let unwrapped = world.okstra("review --help").ok().stdout;
    world.env.insert("COLUMNS".into(), "80".into());
    let wrapped = world.okstra("review --help").ok().stdout;
    assert!(wrapped.lines().all(|line| line.len() <= 80 || line.starts_with("  okstra ")), "{wrapped}");
    assert!(wrapped.split_whitespace().eq(unwrapped.split_whitespace()));
}
