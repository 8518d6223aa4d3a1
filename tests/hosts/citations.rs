//! Whatever the skills and the docs tell people to type is checked against the real command tree.

use std::fs;

use clap::Command;
use okstrad::local;
use okstrad::support::assets;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::support::{World, workspace};

/// The words after `okstra` in each command that a code span or block holds.
fn cited_commands(markdown: &str) -> Vec<Vec<String>> {
    let (mut code, mut in_block) = (String::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Text(text) if in_block => code += &text,
            Event::Code(span) => code += &format!("{span}\n"),
            _ => {}
        }
    }
    let start = regex_lite::Regex::new(
        r#"(?m)(?:^\s*|\$ |[|&;(] ?|Next: |`)okstra ((?:"[^"\n]*"|'[^'\n]*'|[^\n`;)])+)"#,
    )
    .unwrap();
    let words = |line: &str| {
        let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(String::from).collect());
        let own = words
            .into_iter()
            .take_while(|word| !["|", "||", "&&", ">", ">>", "<", "--"].contains(&word.as_str()));
        own.map(|word| word.trim_matches(['[', ']', '.', ',']).to_owned()).collect()
    };
    start.captures_iter(&code.replace("\\\n", " ")).map(|found| words(&found[1])).collect()
}

fn has_flag(command: &Command, flag: &str) -> bool {
    let mut names = command
        .get_arguments()
        .flat_map(|arg| arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default()));
    names.any(|name| name == flag)
}

/// What is wrong with a cited command. A word in capitals, or `…`, stands for anything.
fn fault(top: &Command, words: &[String]) -> Option<String> {
    let mut commands = vec![top];
    let mut rest = words;
    while let [word, later @ ..] = rest
        && commands[0].has_subcommands()
        && word.starts_with(|first: char| first.is_ascii_lowercase())
    {
        // `start|stop` cites each.
        let named: Option<Vec<_>> = word.split('|').map(|name| commands[0].find_subcommand(name)).collect();
        match named {
            Some(named) => (commands, rest) = (named, later),
            None if commands[0].get_positionals().next().is_some() => break,
            None => return Some(format!("there is no command `{word}`")),
        }
    }
    let flags = rest.iter().filter_map(|word| word.strip_prefix("--")?.split(['=', ']', '|']).next());
    let unknown = flags.into_iter().find(|flag| !commands.iter().any(|command| has_flag(command, flag)));
    let types = rest.windows(2).filter(|pair| pair[0] == "--type" && pair[1].starts_with(char::is_lowercase));
    let unknown_type =
        || types.into_iter().find_map(|pair| pair[1].parse::<okstrad::engine::task::TaskType>().err());
    unknown.map(|flag| format!("there is no flag `--{flag}`")).or_else(unknown_type)
}

fn command_tree() -> Command {
    let mut top = local::command_line().command();
    top.build();
    top
}

fn faults(markdown: &str) -> Vec<String> {
    let top = command_tree();
    let cited = cited_commands(markdown).into_iter();
    cited.filter_map(|words| Some(format!("okstra {}: {}", words.join(" "), fault(&top, &words)?))).collect()
}

#[test]
fn every_command_and_flag_that_the_skills_and_docs_cite_exists() {
    let docs = fs::read_dir(workspace().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let pages = pages
        .chain([workspace().join("README.md")])
        .map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap()));
    let skills =
        assets::files_under("skills").into_iter().map(|(path, skill)| (path.to_owned(), skill.to_owned()));
    let all: Vec<_> = pages.chain(skills).collect();
    let wrong: Vec<_> = all
        .iter()
        .flat_map(|(name, page)| faults(page).into_iter().map(move |fault| format!("{name}: {fault}")))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(all.iter().map(|(_, page)| cited_commands(page).len()).sum::<usize>() > 20);
}

#[test]
fn a_wrong_citation_is_caught() {
    let page = "`okstra runn x`, `okstra daemon start|halt`, `okstra run --type guess`, `okstra wait RUN [--json]`\n\n\
        ```sh\ncd x && okstra run \"a --b\" \\\n  --quik | grep --color y\n```\n";
    let found = faults(page);
    assert_eq!(found.len(), 4, "{found:#?}");
    for (fault, word) in found.iter().zip(["`runn`", "halt`", "`guess`", "`--quik`"]) {
        assert!(fault.contains(word), "{fault}");
    }
}

#[test]
fn a_flag_that_a_skill_cites_on_its_own_is_one_of_runs_or_reviews() {
    let top = command_tree();
    let lone = regex_lite::Regex::new("`--([a-z-]+)").unwrap();
    for (path, skill) in assets::files_under("skills") {
        for found in lone.captures_iter(skill) {
            let command = if path.starts_with("okstra-review/") { "review" } else { "run" };
            assert!(has_flag(top.find_subcommand(command).unwrap(), &found[1]), "{path}: {}", &found[0]);
        }
    }
}

#[test]
fn the_skills_are_small_and_each_is_named_after_its_folder() {
    let skills = assets::files_under("skills");
    assert!(skills.iter().map(|(_, skill)| skill.len() + 100).sum::<usize>() < 12_000);
    for (path, skill) in &skills {
        let head = format!("---\nname: {}\ndescription: ", path.strip_suffix("/SKILL.md").unwrap());
        let description = skill.strip_prefix(&head).and_then(|rest| rest.lines().next());
        // In YAML these would end the value.
        assert!(description.is_some_and(|text| !text.contains(": ") && !text.contains(" #")), "{path}");
    }
    let hidden = skills.iter().filter(|(_, skill)| skill.contains("\nuser-invocable: false\n"));
    assert_eq!(
        hidden.map(|(path, _)| *path).collect::<Vec<_>>(),
        ["okstra-context/SKILL.md", "okstra-report-finder/SKILL.md", "okstra-time-summary/SKILL.md"]
    );
}

#[test]
fn completions_cover_the_commands_and_start_no_daemon() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish"] {
        world
            .okstra(&format!("completions {shell}"))
            .ok()
            .says("max-rounds")
            .says("restart")
            .says("error-analysis");
    }
    world.okstra("completions csh").exits(2).says("zsh");
    assert!(!world.home.exists());
}

#[test]
fn the_command_reference_is_what_the_registry_gives() {
    let written = fs::read_to_string(workspace().join("docs/commands.md")).unwrap();
    let is_current = World::new().okstra("manual").ok().stdout == written;
    assert!(written.contains("## okstra report\n") && written.contains("## okstra report assemble\n"));
    assert!(is_current, "run `target/debug/okstra manual >docs/commands.md`");
}
