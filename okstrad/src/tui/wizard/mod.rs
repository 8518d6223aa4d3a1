//! `okstra wizard`: builds a run's command from a few questions, on a terminal or one call at a time.

mod questions;
mod wording;

use std::io::{IsTerminal, Write};
use std::os::unix::process::CommandExt;

use crate::client::{Context, LocalCommand};
use crate::config::user::UserConfig;
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::outputs::outputs;
use crate::support::text;
use questions::{Answers, Interview, Question, Topic};
use wording::Language;

/// Build a run's command by answering a few questions
#[derive(clap::Args)]
pub struct Wizard {
    /// en or ko. Default: from your locale, or report_language
    #[arg(long, value_name = "LANGUAGE")]
    lang: Option<Language>,
    /// Answer task, type, brief, base or roster. Can be repeated. With --json, the next question is printed
    #[arg(long, value_name = "ID=TEXT", value_parser = read_answer)]
    answer: Vec<(Topic, String)>,
}

fn read_answer(given: &str) -> Result<(Topic, String), String> {
    let (topic, answer) = given.split_once('=').ok_or("write it as ID=TEXT, such as type=error-analysis")?;
    Ok((topic.parse()?, answer.into()))
}

outputs! {
    pub struct Step {
        /// Null once all are answered.
        question: Option<Question>,
        /// With a question, add its answer to this as one shell word. Without, it starts the run.
        command: String,
    }
}

impl Present for Step {
    fn text(&self, _: Style) -> String {
        text::strip_controls(&self.command) + "\n"
    }
}

fn shell_line(arguments: &[String]) -> String {
    format!("okstra {}", text::shell_line(arguments))
}

impl Wizard {
    fn language(&self, context: &Context, config: &UserConfig) -> Language {
        let locale = ["LC_ALL", "LC_MESSAGES", "LANG"].iter().find_map(|name| context.env.get(name));
        let mut preferences =
            locale.into_iter().chain(config.report_language.as_ref().map(|language| language.0.as_str()));
        let korean = preferences.any(|tag| tag.split(['_', '-', '.']).next() == Some("ko"));
        self.lang.unwrap_or(if korean { Language::Korean } else { Language::English })
    }
}

impl LocalCommand for Wizard {
    const NAME: &'static str = "wizard";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let config = UserConfig::load(&Home::locate()?)?;
        let language = self.language(context, &config);
        let interview = Interview::begin(context, language, config)?;
        let (given, mut answers) = (Answers::from_iter(self.answer), Answers::new());
        for &topic in Topic::ALL {
            if interview.is_already_decided(topic, &answers) {
                continue;
            }
            let question = interview.question(topic, &answers);
            let answer = match given.get(&topic) {
                Some(answer) => {
                    interview.accept(&question, answer).map_err(|error| with_choices(error, &question))?
                }
                None if context.json => {
                    let command = command_to_answer(context, language, &given, topic);
                    return Ok(Step { question: Some(question), command });
                }
                None => ask(&interview, &question)?,
            };
            answers.insert(topic, answer);
        }
        let arguments = interview.arguments(&answers);
        let command = shell_line(&arguments);
        if !context.json && std::io::stdin().is_terminal() && wants_to_start(language, &command) {
            let program = context.client_program()?;
            return Err(context.env.command(&program).args(arguments).exec()).while_trying("run", &program);
        }
        Ok(Step { question: None, command })
    }
}

/// Adds the choices as a hint, since a caller who answers with `--answer` has not seen them.
fn with_choices(error: Error, question: &Question) -> Error {
    let choices: Vec<_> =
        question.choices.iter().map(|choice| format!("{}={}", question.id, choice.value)).collect();
    if error.hint.is_empty() && !choices.is_empty() {
        error.hint(format!("--answer {}", choices.join(" | ")))
    } else {
        error
    }
}

fn command_to_answer(context: &Context, language: Language, given: &Answers, next: Topic) -> String {
    let mut words = ["wizard", "--json", "--lang", language.as_str()].map(String::from).to_vec();
    words.extend(context.project_root.iter().map(|root| format!("--project-root={}", root.display())));
    words.extend(given.iter().flat_map(|(topic, answer)| ["--answer".into(), format!("{topic}={answer}")]));
    format!("{} --answer {next}=", shell_line(&words))
}

/// Questions go to stderr, so that stdout holds only the command. `None` at the end of the input.
fn prompt(words: &str) -> Option<String> {
    let _ = write!(std::io::stderr(), "{}", text::strip_controls(words));
    let mut line = Vec::new();
    // Not `read_line`: some terminals erase one byte of a Korean letter, and that must not end the interview.
    let read = std::io::BufRead::read_until(&mut std::io::stdin().lock(), b'\n', &mut line).ok()?;
    (read > 0).then(|| line.utf8_chunks().map(|chunk| chunk.valid()).collect::<String>().trim().into())
}

fn ask(interview: &Interview, question: &Question) -> Result<String> {
    let language = interview.language;
    let rows = question.choices.iter().zip(1..).map(|(choice, number)| {
        let value = if choice.value == questions::USUAL { "" } else { &choice.value };
        let label = [value, &choice.label].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>();
        format!("  {number}. {}\n", label.join("  "))
    });
    let mut words = format!("\n{}\n{}", question.text, rows.collect::<String>());
    loop {
        let cursor = if question.choices.is_empty() { "> " } else { "[1] > " };
        let typed = prompt(&format!("{words}{cursor}")).ok_or_else(|| {
            Error::new(Kind::Refused, language.say(wording::INPUT_ENDED))
                .hint(language.say(wording::TRY_JSON))
        })?;
        let numbered =
            typed.parse::<usize>().ok().and_then(|number| question.choices.get(number.checked_sub(1)?));
        match interview.accept(question, numbered.map_or(&typed, |choice| &choice.value)) {
            Ok(answer) => return Ok(answer),
            Err(error) => words = format!("{}\n{}", error.message, error.hint).trim_end().to_owned() + "\n",
        }
    }
}

fn wants_to_start(language: Language, command: &str) -> bool {
    let [heading, question] =
        [wording::THE_COMMAND, wording::ASK_TO_START].map(|phrase| language.say(phrase));
    let typed = prompt(&format!("\n{heading}\n  {command}\n{question} ")).unwrap_or_default();
    // `ㅛ` is the y key under a Korean layout.
    ["y", "yes", "예", "네", "ㅛ"].contains(&typed.to_lowercase().as_str())
}
