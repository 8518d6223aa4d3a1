//! The wizard's questions. The answers so far decide the next one, so nothing is kept between calls.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::wording::{self, Language, Phrase};
use crate::client::{Client, Context};
use crate::commands::runs::report::{ReportAnswer, ShowReport};
use crate::commands::runs::status::{Status, StatusAnswer};
use crate::commands::runs::task_status::{TaskList, TaskRow};
use crate::commands::selector::Selector;
use crate::config::user::UserConfig;
use crate::engine::ids::RunId;
use crate::engine::keyword::keywords;
use crate::engine::routing::NextPhase;
use crate::engine::run::RunStatus;
use crate::engine::task::{TaskName, TaskType};
use crate::git::Git;
use crate::runtime::roster::Providers;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text;

const BRANCHES_OFFERED: &str = "--count=6";
/// The choice that adds no flag. It can be neither a task's name, nor a ref, nor a provider.
pub const USUAL: &str = "*";

keywords! {
    pub enum Topic {
        Task = "task",
        Type = "type",
        Brief = "brief",
        Base = "base",
        Roster = "roster",
    }
}

pub type Answers = BTreeMap<Topic, String>;

outputs! {
    pub struct Question {
        pub id: Topic,
        pub text: &'static str,
        /// The first is the default, which an empty answer takes.
        pub choices: Vec<Choice>,
        pub takes_other_text: bool,
    }

    pub struct Choice {
        pub value: String,
        pub label: String,
    }
}

pub struct Interview<'a> {
    context: &'a Context,
    pub language: Language,
    config: UserConfig,
    /// The rows of `okstra status`.
    tasks: Vec<TaskRow>,
    client: Client,
}

impl<'a> Interview<'a> {
    pub fn begin(context: &'a Context, language: Language, config: UserConfig) -> Result<Self> {
        let client = context.client()?;
        let StatusAnswer::Tasks(TaskList { tasks, .. }) = client.call(Status::default())? else {
            return Err(Error::internal("`status` gave no list of tasks"));
        };
        let interview = Self { context, language, config, tasks, client };
        // Fail now if no provider is installed, and not after five questions.
        if interview.providers().names().iter().all(|name| !interview.is_installed(name)) {
            interview.providers().roster(&[])?;
        }
        Ok(interview)
    }

    fn providers(&self) -> Providers<'_> {
        Providers { config: &self.config, env: &self.context.env, mcp_servers: &[] }
    }

    fn is_installed(&self, provider: &str) -> bool {
        self.providers()
            .launch(provider)
            .is_ok_and(|launch| self.context.env.find_program(&launch.program).is_some())
    }

    fn git(&self) -> Git {
        Git::new(&self.client.cwd, &self.context.env)
    }

    /// The latest run of the chosen task, if it has had one.
    fn latest_run(&self, answers: &Answers) -> Option<TaskRow> {
        let task = answers.get(&Topic::Task).filter(|task| task.parse::<TaskName>().is_ok())?;
        let selector = Selector { run: Some(task.clone()), run_manifest: None };
        let status = match self.client.call(Status { selector }).ok()? {
            StatusAnswer::Run(run) => TaskRow::from(*run),
            StatusAnswer::Task(task) => *task,
            StatusAnswer::Tasks(_) => return None,
        };
        // The name may also be the start of a run's id.
        let (key, name) = (status.task_key.parse::<TaskName>().ok()?, task.parse::<TaskName>().ok()?);
        (key.id == name.id).then_some(status)
    }

    fn has_a_discussion(&self, answers: &Answers) -> bool {
        self.latest_run(answers)
            .is_some_and(|run| run.standing.phases.iter().any(|row| row.phase == TaskType::Discussion))
    }

    /// A discussion that is under way has its snapshot and its roster.
    pub fn is_already_decided(&self, topic: Topic, answers: &Answers) -> bool {
        matches!(topic, Topic::Base | Topic::Roster)
            && is_a_discussion(answers)
            && self.latest_run(answers).is_some_and(|run| is_active(&run))
    }

    /// What the run's report recommends next, if it has a report.
    fn recommended_after(&self, run: &RunId) -> Option<TaskType> {
        let mut show = ShowReport::default();
        show.selector.run = Some(run.to_string());
        let ReportAnswer::Data { report, .. } = self.client.call(show).ok()? else { return None };
        match report.verdict.next_recommended_phase {
            NextPhase::Phase(task_type) => Some(task_type),
            _ => None,
        }
    }

    fn choice(&self, value: &str, label: Phrase) -> Choice {
        Choice { value: value.into(), label: self.language.say(label).into() }
    }

    pub fn question(&self, id: Topic, answers: &Answers) -> Question {
        let (text, choices) = match id {
            Topic::Task => (wording::ASK_TASK, self.task_choices()),
            Topic::Type => (wording::ASK_TYPE, self.type_choices(answers)),
            Topic::Brief if is_a_discussion(answers) => {
                let own = self.has_a_discussion(answers).then(|| self.choice(USUAL, wording::OWN_DISCUSSION));
                (wording::ASK_SUBJECT, own.into_iter().collect())
            }
            Topic::Brief => {
                let again = self.latest_run(answers).map(|_| self.choice(USUAL, wording::SAME_BRIEF));
                (wording::ASK_BRIEF, again.into_iter().collect())
            }
            Topic::Base => (wording::ASK_BASE, self.base_choices()),
            Topic::Roster => (wording::ASK_ROSTER, self.roster_choices()),
        };
        Question { id, text: self.language.say(text), choices, takes_other_text: id != Topic::Type }
    }

    fn task_choices(&self) -> Vec<Choice> {
        let idle = self.tasks.iter().filter(|task| !is_busy(task));
        let earlier =
            idle.map(|task| Choice { value: task.task_key.clone(), label: text::clip(&task.title, 60) });
        [self.choice(USUAL, wording::NEW_TASK)].into_iter().chain(earlier).collect()
    }

    fn type_choices(&self, answers: &Answers) -> Vec<Choice> {
        let latest = self.latest_run(answers);
        let run = latest.as_ref().and_then(|latest| latest.run.as_ref());
        let recommended = run.and_then(|run| self.recommended_after(run)).filter(is_started_by_run);
        let same_again = latest.as_ref().and_then(|latest| latest.task_type).filter(is_started_by_run);
        let first = recommended.or(same_again).unwrap_or(TaskType::ProjectAnalysis);
        let others = TaskType::ALL
            .iter()
            .copied()
            .filter(|each| *each != first && !latest.as_ref().is_some_and(is_active));
        let offer = |each: TaskType| {
            let mut choice = self.choice(each.as_str(), wording::purpose(each)?);
            if Some(each) == recommended {
                choice.label += &format!(" ({})", self.language.say(wording::RECOMMENDED));
            }
            Some(choice)
        };
        [first].into_iter().chain(others).filter_map(offer).collect()
    }

    fn base_choices(&self) -> Vec<Choice> {
        let format = "--format=%(refname:short) %(subject)";
        let listed = self.git().run(&[
            "for-each-ref",
            "--sort=-committerdate",
            BRANCHES_OFFERED,
            format,
            "refs/heads",
        ]);
        let listed = listed.unwrap_or_default();
        let branches = listed.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
        let branches =
            branches.map(|(name, subject)| Choice { value: name.into(), label: text::clip(subject, 60) });
        [self.choice(USUAL, wording::WORKING_TREE)].into_iter().chain(branches).collect()
    }

    fn roster_choices(&self) -> Vec<Choice> {
        let providers = self.providers();
        let usual = providers.roster(&[]).ok().map(|seats| {
            let ids: Vec<_> = seats.iter().map(|seat| seat.id.as_str()).collect();
            let label = format!("{}: {}", self.language.say(wording::USUAL_ROSTER), ids.join(", "));
            Choice { value: USUAL.into(), label }
        });
        let installed = providers.names().into_iter().filter(|name| self.is_installed(name));
        usual
            .into_iter()
            .chain(installed.map(|name| self.choice(&format!("{name},{name}"), wording::CHECKS_ITSELF)))
            .collect()
    }

    /// Validates an answer, and returns the value to store.
    pub fn accept(&self, question: &Question, answer: &str) -> Result<String> {
        let answer = answer.trim();
        let refuse = |why: Phrase| {
            let why = self.language.say(why);
            Error::new(Kind::Usage, if answer.is_empty() { why.into() } else { format!("{why}: {answer}") })
        };
        if let Some(choice) =
            question.choices.iter().find(|choice| answer.is_empty() || choice.value == answer)
        {
            return Ok(choice.value.clone());
        }
        match question.id {
            _ if answer.is_empty() || answer == USUAL => return Err(refuse(wording::NEEDS_AN_ANSWER)),
            Topic::Task
                if self
                    .latest_run(&[(Topic::Task, answer.into())].into())
                    .is_some_and(|run| is_busy(&run)) =>
            {
                return Err(refuse(wording::TASK_IS_BUSY));
            }
            Topic::Task => drop(answer.parse::<TaskName>().map_err(|_| refuse(wording::NOT_A_TASK_KEY))?),
            Topic::Type if question.choices.len() == 1 => return Err(refuse(wording::TASK_IS_BUSY)),
            Topic::Type => drop(
                answer.parse().ok().filter(is_started_by_run).ok_or_else(|| refuse(wording::NOT_A_CHOICE))?,
            ),
            // Otherwise a mistyped path would be sent to the workers as the request.
            Topic::Brief if looks_like_a_path(answer) && self.brief_file(answer).is_none() => {
                return Err(refuse(wording::NO_SUCH_FILE));
            }
            Topic::Brief => {}
            Topic::Base => drop(self.git().commit(answer)?.ok_or_else(|| refuse(wording::NO_SUCH_COMMIT))?),
            Topic::Roster => {
                let entries: Vec<_> = answer.split(',').map(String::from).collect();
                self.providers()
                    .roster(&entries)
                    .map_err(|error| refuse(wording::BAD_ROSTER).hint(&error.hint))?;
            }
        }
        Ok(answer.into())
    }

    fn brief_file(&self, answer: &str) -> Option<PathBuf> {
        let in_home = answer.strip_prefix("~/").zip(self.context.env.get("HOME"));
        Some(in_home.map_or(answer.into(), |(rest, home)| PathBuf::from(home).join(rest)))
            .filter(|path| path.is_file())
    }

    /// The arguments of the `okstra` command that the answers stand for.
    pub fn arguments(&self, answers: &Answers) -> Vec<String> {
        let mut words = vec!["run".to_owned()];
        let mut request = None;
        let root =
            self.context.project_root.as_ref().map(|root| ("--project-root", root.display().to_string()));
        let flags = answers.iter().filter(|(_, answer)| *answer != USUAL).filter_map(|(topic, answer)| {
            let flag = match topic {
                Topic::Task => "--task-key",
                Topic::Type => "--type",
                Topic::Base => "--base-ref",
                Topic::Roster => "--workers",
                Topic::Brief => {
                    let file = self.brief_file(answer);
                    request = file.is_none().then(|| answer.clone());
                    return file.map(|file| ("--brief", file.display().to_string()));
                }
            };
            Some((flag, answer.clone()))
        });
        for (flag, value) in flags.chain(root) {
            words.extend(if value.starts_with('-') {
                vec![format!("{flag}={value}")]
            } else {
                vec![flag.into(), value]
            });
        }
        words.extend(request.iter().filter(|request| request.starts_with('-')).map(|_| "--".into()));
        words.extend(request);
        words
    }
}

/// A task has one active run at a time.
fn is_active(run: &TaskRow) -> bool {
    matches!(run.state, Some(RunStatus::Running | RunStatus::Waiting))
}

/// An active discussion does not count, since `okstra run` continues it.
fn is_busy(run: &TaskRow) -> bool {
    is_active(run) && run.task_type != Some(TaskType::Discussion)
}

fn is_a_discussion(answers: &Answers) -> bool {
    answers.get(&Topic::Type).and_then(|answer| answer.parse().ok()) == Some(TaskType::Discussion)
}

fn is_started_by_run(task_type: &TaskType) -> bool {
    wording::purpose(*task_type).is_some()
}

fn looks_like_a_path(answer: &str) -> bool {
    !answer.contains(char::is_whitespace)
        && !answer.contains("://")
        && [".md", ".txt"].iter().any(|ending| answer.ends_with(ending))
}
