//! What a discussion waits for, and the command that moves it on.

use crate::engine::discussion::steps::DiscussStep;
use crate::engine::discussion::{CycleAction, Refusal, RefusalKind, ScopeKind, UsersTurn, prefix};
use crate::engine::ids::EntryId;
use crate::engine::progress::Progress;
use crate::engine::run::{Awaited, Hold, Run};
use crate::engine::scope::Scope;
use crate::support::error::{Error, Kind};
use crate::support::text::{clip, count, shell_word};

pub fn to_continue(run: &Run) -> String {
    format!("okstra run --type discussion --task-key {}", key_of(run))
}

fn verb(run: &Run, verb: &str, flags: &str) -> String {
    format!("okstra discussion {verb} {} {flags}", key_of(run)).trim_end().into()
}

/// What the user is asked, and the command with which they reply.
fn users_turn(progress: &Progress) -> (Awaited, String, String) {
    let (run, discussion) = (&progress.run, &progress.discussion);
    match discussion.users_turn() {
        UsersTurn::Subject => (
            Awaited::Subject,
            "confirm the subject, and the question that is to be decided. No research runs before that"
                .into(),
            verb(run, "confirm-subject", "--subject SUBJECT --question QUESTION"),
        ),
        UsersTurn::Recovery((entry, _)) => (
            Awaited::Recovery,
            format!(
                "{}, {}\nChoose: retry it, replace it, or reduce the roster by it",
                entry.id,
                entry.text()
            ),
            verb(run, "recover", &format!("--failure {} --choice CHOICE", entry.id)),
        ),
        UsersTurn::Answer((entry, question)) => (
            Awaited::Answer,
            format!("{}, from {}: {}", entry.id, entry.author, clip(&question.text, 2000)),
            verb(run, "answer", &format!("--question {} --author user --text TEXT", entry.id)),
        ),
        UsersTurn::Floor if discussion.cycle_action() == CycleAction::Dispatch => {
            let or_complete =
                if discussion.obstacles().is_empty() { ", or complete it as it is" } else { "" };
            let message =
                format!("the draft has something new. Have it researched, or add more first{or_complete}");
            (Awaited::Decision, message, to_continue(run))
        }
        UsersTurn::Floor => {
            let content = discussion.content();
            let command =
                match [ScopeKind::InScope, ScopeKind::Excluded].into_iter().find(|kind| content.lacks(*kind))
                {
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
                "the research is in, with {} and {}. Read it with `{}`, then add to it or conclude",
                count(discussion.standing_claims().len(), "claim"),
                count(content.disagreements.len(), "disagreement"),
                verb(run, "draft", "")
            );
            (Awaited::Decision, message, command)
        }
    }
}

pub fn hold(progress: &Progress) -> Hold {
    let (what, message, command) = users_turn(progress);
    let in_a_terminal = format!("`okstra discuss {}` takes you through it.", key_of(&progress.run));
    Hold::Discussion { what, message: format!("{message}\n{in_a_terminal}"), command }
}

/// The command with which a lead makes a move.
pub fn command_for(progress: &Progress, scope: Scope, next: DiscussStep) -> String {
    let run = &progress.run;
    let question = format!("--question {}", EntryId::numbered(prefix::QUESTION, scope.question));
    match next {
        DiscussStep::OpenCycle | DiscussStep::Instruct => verb(run, "cycle-open", ""),
        DiscussStep::Settle => verb(run, "settle", ""),
        DiscussStep::CloseCycle => verb(run, "cycle-close", ""),
        DiscussStep::AskWorker => verb(run, "question-prompt", &question),
        DiscussStep::CollectAnswer => verb(run, "collect-answer", &question),
        DiscussStep::UsersTurn => users_turn(progress).2,
        DiscussStep::Conclude => verb(run, "links", ""),
    }
}

/// As it must be typed in a command.
pub fn key_of(run: &Run) -> String {
    shell_word(&run.task.to_string())
}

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
