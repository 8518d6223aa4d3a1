//! `okstra --help`, which shows the everyday commands, and `okstra help TOPIC`, which shows the others.

use clap::Command;
use unicode_width::UnicodeWidthStr;

use crate::support::text;

/// Headings, each with its commands and their summaries. A summary is short enough for a line of 80 columns.
const EVERYDAY: &[(&str, &[(&str, &str)])] = &[
    (
        "Review a change",
        &[
            ("review", "Have several agents review your branch and check each other"),
            ("findings", "List the branch's open findings"),
            ("show", "Show one finding in full, with its test and its history"),
            ("fix", "Prepare and test a finding's fix, and apply it if you agree"),
            ("dismiss", "Say why a finding is no defect, so that later reviews leave it be"),
            ("post", "Post the review on its pull request, and keep it current"),
            ("recheck", "After a fix, run the findings' tests again"),
        ],
    ),
    (
        "Ask, decide and build",
        &[
            ("run", "Have several agents answer a question about the code"),
            ("discuss", "Talk a question through with the agents, and decide it"),
            ("build", "Plan a change, implement it, verify it and offer a pull request"),
        ],
    ),
    (
        "Follow a run",
        &[
            ("status", "List the project's tasks, or show one run"),
            ("watch", "Watch every run, full screen"),
            ("report", "Print a run's whole report, or open it in your browser"),
            ("resume", "Continue a waiting or failed run"),
            ("cancel", "Stop a run"),
        ],
    ),
    (
        "Get started",
        &[
            ("demo", "`okstra demo` plays a run with scripted workers, and no account"),
            ("doctor", "Check which of your agents are ready"),
            ("setup", "Use okstra from inside your own coding agent"),
        ],
    ),
];

struct Topic {
    /// No command may have this name, since `okstra help COMMAND` is that command's help.
    name: &'static str,
    title: &'static str,
    commands: &'static str,
}

const TOPICS: &[Topic] = &[
    Topic {
        name: "runs",
        title: "Start and follow runs",
        commands: "run wizard brief models status watch wait logs events report trace answer spawn-followups resume \
                   cancel",
    },
    Topic {
        name: "building",
        title: "Plan, build and ship a change",
        commands: "build select plan approve stage-map stage-ready stage-close stage-reopen git-reconcile handoff",
    },
    Topic { name: "discussions", title: "Decide a question", commands: "discuss discussion memory" },
    Topic { name: "costs", title: "Time, tokens and money", commands: "usage time-summary scorecard" },
    Topic {
        name: "admin",
        title: "Install and look after okstra",
        commands: "doctor setup mcp completions manual daemon service backup restore gc",
    },
    Topic {
        name: "leads",
        title: "For an agent that takes a run's steps itself",
        commands: "prepare render-bundle next take-over code-review agent-prompt team worker-dispatch convergence \
                   plan-items incremental-scope incremental-carry stage-done worktree-status correction schema",
    },
];

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed or refused, 2 wrong usage, 3 waiting for you,
4 a negative verdict, 5 `wait --timeout` ran out.";

/// The commands that work on no project, and those that only draw a screen or speak a protocol.
const TAKE_NO_PROJECT: &str = "brief models schema demo backup restore daemon service completions manual";
const PRINT_NO_JSON: &str = "watch discuss mcp";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|each| each == name)
}

/// Whether one of the flags that every command accepts means anything to this one.
pub fn global_flag_applies(flag: &str, command: &str) -> bool {
    !is_among(if flag == "json" { PRINT_NO_JSON } else { TAKE_NO_PROJECT }, command)
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn row(name: &str, summary: String) -> Vec<String> {
    vec![format!("  {name}"), summary]
}

fn section<'a>(title: &str, commands: impl Iterator<Item = &'a Command>) -> String {
    let rows: Vec<_> = commands.map(|command| row(command.get_name(), about(command))).collect();
    if rows.is_empty() { String::new() } else { format!("{title}:\n{}\n", text::table(&rows)) }
}

/// The commands that neither list places. They are shown on the first page, so that none can be missing from the help.
fn unplaced(top: &Command) -> impl Iterator<Item = &Command> {
    let is_placed = |name: &str| {
        EVERYDAY.iter().flat_map(|(_, commands)| *commands).any(|(everyday, _)| *everyday == name)
            || TOPICS.iter().any(|topic| is_among(topic.commands, name))
    };
    top.get_subcommands().filter(move |command| !command.is_hide_set() && !is_placed(command.get_name()))
}

pub fn first_page(top: &Command) -> String {
    let mut page = format!("{}\n\nUsage: okstra <COMMAND> [--json] [--project-root DIR]\n\n", about(top));
    for (title, commands) in EVERYDAY {
        page += &format!("{title}:\n");
        page.extend(commands.iter().map(|(name, summary)| format!("  {name:10}{summary}\n")));
        page.push('\n');
    }
    page += &section("Other", unplaced(top));
    let topics: Vec<_> = TOPICS.iter().map(|topic| topic.name).collect();
    page += "More: `okstra help COMMAND`, `okstra --version`, and `okstra help TOPIC` for\n";
    page + &format!("{} or all.\n\n{EXIT_CODES}\n", topics.join(", "))
}

/// `None` if there is no such topic.
pub fn topic_page(name: &str, top: impl FnOnce() -> Command) -> Option<String> {
    let topic = TOPICS.iter().find(|topic| topic.name == name);
    let sections = match topic {
        Some(topic) => {
            let top = top();
            section(topic.title, topic.commands.split(' ').filter_map(|name| top.find_subcommand(name)))
        }
        None if name == "all" => section("Commands", top().get_subcommands().filter(|it| !it.is_hide_set())),
        None => return None,
    };
    Some(sections + "`okstra help COMMAND` gives a command's flags.\n")
}

/// Wraps a page to a terminal's width, each row within its last column. Clap cannot: it runs in the daemon, which has
/// no terminal.
pub fn wrapped(page: &str, columns: usize) -> String {
    let mut lines = Vec::new();
    for line in page.lines() {
        let is_an_example = line.starts_with("  okstra ");
        if line.width() <= columns || is_an_example {
            lines.push(line.to_owned());
            continue;
        }
        let (head, prose) = line.split_at(line.rfind("  ").map_or(0, |gap| gap + 2));
        for (number, piece) in
            text::wrap(prose, columns.saturating_sub(head.width()).max(20)).iter().enumerate()
        {
            let margin = if number == 0 { head.to_owned() } else { " ".repeat(head.width()) };
            lines.push(margin + piece);
        }
    }
    lines.join("\n") + "\n"
}
