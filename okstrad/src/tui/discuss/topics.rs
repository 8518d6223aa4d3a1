//! The topics of the conversation: each one's questions, and the command that their answers make.

use std::collections::BTreeSet;
use std::path::Path;

use super::concluding;
use super::prompt::{Action, Answers, Prompt, Topic, command};
use super::view::View;
use crate::commands::discussion::follow_ups::ListedLink;
use crate::engine::discussion::follow_up::{EndKind, LinkStep};
use crate::engine::discussion::{CycleAction, MaterialKind, Recovery, RevisionChoice, ScopeKind};
use crate::support::text::{clip, shell_line};

const MAX_QUESTION_BYTES: usize = 1000;

/// What the user can do now, with the name of each.
pub fn menu(view: &View) -> Vec<(Topic, String)> {
    let discussion = &view.discussion;
    if discussion.completion().is_some() {
        let update = |row: &ListedLink| {
            let (task, root) = (row.link.target_task.clone(), row.link.target_project_root.clone());
            match row.due {
                LinkStep::AdoptOrKeep => Some((
                    Topic::AdoptOrKeep { task: task.clone(), root },
                    format!("Adopt or keep for {task}"),
                )),
                LinkStep::CompleteAmendment => {
                    let (label, revision) =
                        (format!("Complete the amendment of {task}"), row.link.pending_revision.clone()?);
                    Some((Topic::CompleteAmendment { task, root, revision }, label))
                }
                LinkStep::ApprovePlan | LinkStep::Plan | LinkStep::Build => None,
            }
        };
        let always =
            [(Topic::FollowUp, "Start a follow-up task".into()), (Topic::Reopen, "Reopen it".into())];
        return always.into_iter().chain(view.links.iter().filter_map(update)).collect();
    }
    // The numbering never changes, so that a number typed from habit cannot spend tokens or complete it.
    let all = [
        (Topic::Research, "Research what is new"),
        (Topic::AskWorker, "Ask one worker"),
        (Topic::Material(MaterialKind::Evidence), "Add evidence"),
        (Topic::Material(MaterialKind::Alternative), "Add an alternative"),
        (Topic::Decide, "Record a decision"),
        (Topic::Requirement, "Add a requirement"),
        (Topic::Scope(ScopeKind::InScope), "Say what is in scope"),
        (Topic::Scope(ScopeKind::Excluded), "Say what is excluded"),
        (Topic::Withdraw, "Withdraw an item"),
        (concluding::next_topic(view), "Complete it"),
    ];
    all.map(|(topic, label)| (topic, label.into())).into()
}

impl Topic {
    /// The action, or the prompt for the next missing answer.
    pub fn action(&self, view: &View, answers: &[String]) -> Result<Action, Prompt> {
        let (discussion, given) = (&view.discussion, &mut Answers(answers.iter()));
        let fixed = |flag: &str| Some(flag.to_owned());
        let by_user = || fixed("--author=user");
        let newest = discussion.revisions().next_back();
        let of_newest = || newest.map(|(entry, _)| format!("--revision={}", entry.id));
        let (verb, flags) = match self {
            Topic::Menu => {
                let title = if discussion.completion().is_some() {
                    "It is decided. What next?"
                } else {
                    "What next?"
                };
                let news = discussion.cycle_action() == CycleAction::Dispatch;
                let text = if news { "The workers have not seen what you last added." } else { "" };
                return Err(Prompt::new(title, text)
                    .with_choices(menu(view).into_iter().map(|(_, label)| (label.clone(), label))));
            }
            Topic::Working => return Err(Prompt::new("The workers are running", view.activity().join("\n"))),
            Topic::Stopped => {
                let (why, argv) = view.why_stopped().unwrap_or_default();

                let go_on = ("go".into(), format!("Go on: okstra {}", shell_line(&argv)));
                given.to(Prompt::new("The discussion has stopped", why).with_choices([go_on]))?;
                return Ok(Action::Run(vec![[argv, vec!["--detach".into()]].concat()]));
            }
            Topic::Subject => return confirm_and_research(view, given),
            Topic::Choose => return concluding::choose(view, given),
            Topic::Complete(version) => return concluding::confirm(view, version, given),
            Topic::Answer(id) => {
                let asked = discussion.question(id).map(|(entry, question)| {
                    let left =
                        discussion.open_questions().filter(|(_, open)| open.to == question.to).count() - 1;
                    let more = if left > 0 { format!(" ({left} more after it)") } else { String::new() };
                    let why = if question.why.is_empty() {
                        String::new()
                    } else {
                        format!("\nWhy: {}", question.why)
                    };
                    Prompt::new(
                        format!("{id}: {} asks{more}", entry.author),
                        format!("{}{why}", question.text),
                    )
                });
                (
                    "answer",
                    vec![
                        Some(format!("--question={id}")),
                        by_user(),
                        given.flag("text", asked.unwrap_or_default())?,
                    ],
                )
            }
            Topic::Recover(id) => {
                let what = discussion.entry(id).map(|entry| entry.text()).unwrap_or_default();
                let ways = [
                    (Recovery::Retry, "Try it again"),
                    (Recovery::Replace, "Replace it"),
                    (Recovery::Reduce, "Go on without it"),
                ];
                let choice = given.choice(Prompt::new(format!("{id}: a worker failed"), what), &ways)?;
                let who = Prompt::new(
                    "Who takes its place?",
                    "A provider, such as codex or claude:opus. Enter takes a free one.",
                );
                let with = if choice == Recovery::Replace { given.flag("with", who.or(""))? } else { None };
                ("recover", vec![Some(format!("--failure={id}")), Some(format!("--choice={choice}")), with])
            }
            Topic::Research => ("cycle-open", Vec::new()),
            Topic::AskWorker => {
                let to = given
                    .to(Prompt::new("Ask whom?", "").with_choices(view.workers.iter().map(|id| (id, id))))?;
                let text = given.flag(
                    "text",
                    Prompt::new(format!("What do you ask {to}?"), "It sees the draft and the code."),
                )?;
                ("address", vec![Some(format!("--to={to}")), text])
            }
            Topic::Material(kind) => {
                let text = given.flag(
                    "text",
                    Prompt::new(format!("What is the {kind}?"), "The next cycle researches it."),
                )?;
                ("add-material", vec![Some(format!("--kind={kind}")), by_user(), text])
            }
            Topic::Decide => ("decide", vec![given.flag("text", Prompt::new("What have you decided?", ""))?]),
            Topic::Requirement => {
                let text = given
                    .flag("text", Prompt::new("What is required?", "Follow-up tasks are held to it."))?;
                let observe =
                    Prompt::new("How would you see that it is met?", "Enter leaves that for later.");
                let observe = given.flag("observe", observe.or(""))?;
                let labels = Prompt::new(
                    "Which follow-up does it bind?",
                    "A label, such as api. Enter means all of them.",
                );
                ("add-requirement", vec![by_user(), text, observe, given.flag("applies-to", labels.or(""))?])
            }
            Topic::Scope(kind) => {
                let prompt = match *kind {
                    ScopeKind::Excluded => Prompt::new("What is excluded?", "Type none if nothing is."),
                    ScopeKind::InScope => Prompt::new("What is in scope?", ""),
                };
                ("add-scope", vec![Some(format!("--kind={kind}")), by_user(), given.flag("text", prompt)?])
            }
            Topic::Withdraw => {
                let items = discussion
                    .live_items()
                    .map(|own| (own.id.to_string(), format!("{} {}", own.id, clip(&own.text(), 60))));
                let item = given.flag("item", Prompt::new("Withdraw which?", "").with_choices(items))?;
                (
                    "withdraw",
                    vec![item, given.flag("reason", Prompt::new("Why does it no longer hold?", ""))?],
                )
            }
            Topic::Reopen => {
                ("reopen", vec![of_newest(), given.flag("reason", Prompt::new("What has changed?", ""))?])
            }
            Topic::FollowUp => {
                ("follow-up-brief", [vec![of_newest()], follow_up_flags(view, given)?].concat())
            }
            Topic::AdoptOrKeep { task, root } => {
                let ways =
                    [(RevisionChoice::Adopt, "Adopt it"), (RevisionChoice::Keep, "Keep to the earlier one")];
                let prompt = Prompt::new("Does it take up the newest revision?", "The changes are above.");
                let choice = Some(format!("--choice={}", given.choice(prompt, &ways)?));
                ("apply", [vec![of_newest(), choice], target_flags(task, root)].concat())
            }
            Topic::CompleteAmendment { task, root, revision } => {
                let revision = Some(format!("--revision={revision}"));
                ("complete-amendment", [vec![revision], target_flags(task, root)].concat())
            }
        };
        Ok(Action::Run(vec![command(view, verb, flags.into_iter().flatten())]))
    }
}

/// The request is taken as the question, unless it is a whole brief.
fn confirm_and_research(view: &View, given: &mut Answers) -> Result<Action, Prompt> {
    let request = view.request.as_deref().filter(|request| request.len() <= MAX_QUESTION_BYTES);
    let proposed = request.unwrap_or(&view.title).trim();
    let text =
        format!("{proposed}\nEnter has the workers research that. Or type the question in other words.");
    let question = given.to(Prompt::new("What is to be decided?", text).or(proposed))?;
    let subject = if question == proposed { view.title.clone() } else { clip(&question, 120) };
    let flags = [format!("--subject={subject}"), format!("--question={question}")];
    Ok(Action::Run(vec![command(view, "confirm-subject", flags), command(view, "cycle-open", [])]))
}

fn target_flags(task: &str, root: &Path) -> Vec<Option<String>> {
    vec![Some(format!("--target-task={task}")), Some(format!("--target-project-root={}", root.display()))]
}

fn follow_up_flags(view: &View, given: &mut Answers) -> Result<Vec<Option<String>>, Prompt> {
    let Some((_, revision)) = view.discussion.revisions().next_back() else { return Ok(Vec::new()) };
    let labels: BTreeSet<_> =
        revision.content.requirements.iter().flat_map(|item| item.value.applies_to.clone()).collect();
    let known = match Vec::from_iter(labels) {
        none if none.is_empty() => "Any short name will do: every requirement binds it.".into(),
        labels => format!("The requirements name: {}", labels.join(", ")),
    };
    let label = given.to(Prompt::new("What is the follow-up's label?", known))?;
    let label = crate::engine::task::slug(&label).unwrap_or(label);
    let task = Prompt::new("What is its task called?", format!("id, or group/id. Enter takes: {label}"));
    let mut flags = vec![Some(format!("--follow-up={label}")), given.flag("target-task", task.or(&label))?];
    for item in revision.content.requirements_for(Some(&label)) {
        let kinds = [
            (EndKind::ExpectedBehaviour, "New behaviour"),
            (EndKind::PreservedBehaviour, "Behaviour to preserve"),
            (EndKind::ExpectedOutcome, "An outcome"),
        ];
        let kind = given
            .choice(Prompt::new(format!("What is {} to this task?", item.id), &item.value.text), &kinds)?;
        let how = Prompt::new(format!("How would you see that {} is met?", item.id), &item.value.text);
        let how = if item.value.observe.is_none() { given.to(how)? } else { String::new() };
        flags.push(Some(format!("--end-state={}={kind}:{how}", item.id)));
    }
    Ok(flags)
}
