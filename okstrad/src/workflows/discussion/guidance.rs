//! What a discussion waits for, and the command that moves it on.

use crate::engine::discussion::{
    Author, CycleAction, Discussion, Refusal, RefusalKind, ScopeKind, UsersTurn, position,
};
use crate::engine::progress::Progress;
use crate::engine::run::{Awaited, Hold, Run};
use crate::support::error::{Error, Kind};
use crate::support::text::{clip, count, shell_word};

/// The command that continues the discussion in a new run.
pub fn to_continue(run: &Run) -> String {
    format!("okstra run --type discussion --task-key {}", key_of(run))
}

/// An `okstra discussion` command line for this run's task.
pub fn verb(run: &Run, verb: &str, flags: &str) -> String {
    format!("okstra discussion {verb} {} {flags}", key_of(run)).trim_end().into()
}

/// What the user is asked, and the command with which they reply.
pub struct UserPrompt {
    what: Awaited,
    message: String,
    pub command: String,
}

impl UserPrompt {
    pub fn into_hold(self, run: &Run) -> Hold {
        let message = format!("{}\n`okstra discuss {}` takes you through it.", self.message, key_of(run));
        Hold::Discussion { what: self.what, message, command: self.command }
    }
}

pub fn users_turn(run: &Run, discussion: &Discussion) -> UserPrompt {
    let (what, message, command) = match discussion.users_turn() {
        UsersTurn::Subject => (
            Awaited::Subject,
            "confirm the subject, and the question that is to be decided. No research runs before that"
                .into(),
            verb(run, "confirm-subject", "--subject SUBJECT --question QUESTION"),
        ),
        UsersTurn::Recovery((entry, _)) => (
            Awaited::Recovery,
            format!(
                "{}, {}\nChoose: retry the worker, replace it, or reduce the roster to go on without it",
                entry.id,
                entry.text()
            ),
            verb(run, "recover", &format!("--failure {} --choice CHOICE", entry.id)),
        ),
        UsersTurn::Answer((entry, question)) => {
            let mut message = format!("{}, from {}: {}", entry.id, entry.author, clip(&question.text, 2000));
            if let Some(positions) = positions(discussion).filter(|_| entry.author != Author::Leader) {
                let choose = verb(run, "choose", "--direction POSITION");
                message += &format!("{positions}\nTo decide without answering: {choose}");
            }
            (
                Awaited::Answer,
                message,
                verb(run, "answer", &format!("--question {} --author user --text TEXT", entry.id)),
            )
        }
        UsersTurn::NothingRequired
            if let Some((_, choice)) = discussion.current_choice()
                && discussion.obstacles().is_empty() =>
        {
            let risk = if choice.risk.is_empty() { "TEXT".into() } else { shell_word(&choice.risk) };
            let (version, direction) = (discussion.draft().version, shell_word(&choice.direction));
            let message = format!(
                "a direction is chosen. Read `{}`, then change it or confirm it",
                verb(run, "draft", "")
            );
            let flags = format!("--draft-version {version} --direction={direction} --risk={risk}");
            (Awaited::Decision, message, verb(run, "confirm-completion", &flags))
        }
        UsersTurn::NothingRequired if discussion.cycle_action() == CycleAction::Dispatch => {
            let or_complete =
                if discussion.obstacles().is_empty() { ", or complete it as it is" } else { "" };
            let message =
                format!("the draft has changed. Start research on it, or add more first{or_complete}");
            (Awaited::Decision, message, to_continue(run))
        }
        UsersTurn::NothingRequired => {
            let content = discussion.content();
            let command =
                match [ScopeKind::InScope, ScopeKind::Excluded].into_iter().find(|kind| content.lacks(*kind))
                {
                    _ if content.requirements.is_empty() && !content.positions.is_empty() => {
                        verb(run, "choose", "--direction POSITION")
                    }
                    _ if content.requirements.is_empty() => {
                        verb(run, "add-requirement", "--author user --text TEXT")
                    }
                    Some(kind) => verb(run, "add-scope", &format!("--kind {kind} --author user --text TEXT")),
                    None => {
                        let version = discussion.draft().version;
                        verb(
                            run,
                            "confirm-completion",
                            &format!("--draft-version {version} --direction TEXT --risk TEXT"),
                        )
                    }
                };
            let message = format!(
                "the research is finished, with {} and {}. Read it with `{}`, then add to it or conclude{}",
                count(discussion.current_claims().len(), "claim"),
                count(content.disagreements.len(), "disagreement"),
                verb(run, "draft", ""),
                positions(discussion).unwrap_or_default()
            );
            (Awaited::Decision, message, command)
        }
    };
    UserPrompt { what, message, command }
}

/// What the workers would decide, on lines of its own.
fn positions(discussion: &Discussion) -> Option<String> {
    let sides = discussion.current_sides();
    let lines: String = (sides.iter())
        .map(|(entry, side)| {
            format!("\n  {} {} {}", entry.id, side.heading(), clip(&side.position.reason, 300))
        })
        .collect();
    (!sides.is_empty()).then(|| format!("\n{}:{lines}", position::title(sides.len())))
}

pub fn hold(progress: &Progress) -> Hold {
    users_turn(&progress.run, progress.discussion()).into_hold(&progress.run)
}

/// The task's key, quoted for the shell.
pub fn key_of(run: &Run) -> String {
    shell_word(&run.task.to_string())
}

/// Converts the engine's refusal to an error, with the real task key in its hint.
pub fn refused(run: &Run) -> impl Fn(Refusal) -> Error {
    |refusal| {
        let kind = match refusal.kind {
            RefusalKind::Unknown => Kind::NotFound,
            RefusalKind::Invalid => Kind::InvalidInput,
            RefusalKind::NotNow => Kind::Refused,
        };
        Error::new(kind, refusal.message).hint(refusal.hint.replace(" KEY", &format!(" {}", key_of(run))))
    }
}
