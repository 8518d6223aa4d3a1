//! `okstra report`.

use std::path::PathBuf;
use std::process::Stdio;

use crate::commands::selector::Selector;
use crate::engine::keyword::keywords;
use crate::engine::run::Run;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::comment::Comment;
use crate::report::terminal::{self, Length, Style};
use crate::report::{Report, html, markdown, sarif};
use crate::runtime::exports::{ReportFiles, RunFiles};
use crate::runtime::reports::{export, local_folders};
use crate::store::records;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::outputs::outputs;

pub fn register(registry: &mut Registry) {
    registry.add::<ShowReport>();
}

keywords! {
    pub enum Format {
        Text = "text",
        Markdown = "markdown" | "md",
        Json = "json",
        Html = "html",
        Sarif = "sarif",
        Comment = "comment",
    }
}

params! {
    /// Print a finished run's report
    pub struct ShowReport {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// text, markdown, json, html, sarif, or comment: a review's short list, for a pull request. Default: text
        #[arg(long)]
        pub format: Option<Format>,
        /// Print the report's path instead
        #[arg(long)]
        pub path: bool,
        /// Open the HTML report in your browser instead
        #[arg(long)]
        pub open: bool,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    #[serde(untagged)]
    pub enum ReportAnswer {
        Path { path: PathBuf },
        Rendered { format: Format, content: String },
        Data {
            #[serde(flatten)]
            report: Box<Report>,
            #[serde(skip)]
            as_json: bool,
        },
    }
}

impl Present for ReportAnswer {
    fn text(&self, style: Style) -> String {
        match self {
            Self::Path { path } => format!("{}\n", path.display()),
            Self::Rendered { content, .. } => content.clone(),
            Self::Data { report, as_json: true } => {
                serde_json::to_string_pretty(report).unwrap_or_default() + "\n"
            }
            Self::Data { report, as_json: false } => terminal::render(report, Length::Whole, style),
        }
    }
}

pub async fn stored(call: &Call, run: &Run) -> Result<Report> {
    call.app.store.read().await?.get(&run.id, records::REPORT).await?.ok_or_else(|| {
        Error::new(
            Kind::NotFound,
            format!("run {} has no report: its state is {}", run.id, run.state.status()),
        )
        .hint(format!("`okstra status {}` says what comes next.", run.id))
    })
}

impl Operation for ShowReport {
    const NAME: &'static str = "report";
    const ACCESS: Access = Access::Read;
    type Output = ReportAnswer;

    async fn run(self, call: Call) -> Result<ReportAnswer> {
        let run = self.selector.resolve(&call).await?;
        let report = stored(&call, &run).await?;
        if !self.path && !self.open {
            return Ok(match self.format {
                Some(format @ Format::Markdown) => {
                    ReportAnswer::Rendered { format, content: markdown::render(&report) }
                }
                Some(format @ Format::Html) => {
                    ReportAnswer::Rendered { format, content: html::render(&report)? }
                }
                Some(format @ Format::Sarif) => {
                    ReportAnswer::Rendered { format, content: sarif::render(&report) }
                }
                Some(format @ Format::Comment) => {
                    ReportAnswer::Rendered { format, content: as_comment(&call, &run, &report)? }
                }
                plain => {
                    ReportAnswer::Data { report: Box::new(report), as_json: plain == Some(Format::Json) }
                }
            });
        }
        let files = ReportFiles::of(&run);
        let write = |extension: &str, content: String| {
            let path = RunFiles(&run).report(extension);
            RunFiles(&run).write(&path, content).map(|()| path)
        };
        let path = match self.format {
            Some(Format::Json) => files.json,
            Some(Format::Html) => files.html,
            Some(Format::Sarif) => write("sarif", sarif::render(&report))?,
            Some(Format::Comment) => write("comment.md", as_comment(&call, &run, &report)?)?,
            None if self.open => files.html,
            Some(Format::Text | Format::Markdown) | None => files.markdown,
        };
        if !path.exists() {
            export(&run, &report)?;
        }
        if self.open {
            open(&call, &path)?;
        }
        Ok(ReportAnswer::Path { path })
    }
}

fn as_comment(call: &Call, run: &Run, report: &Report) -> Result<String> {
    let comment = Comment::of(report, local_folders(&call.app, run, &call.env));
    comment.map(|comment| comment.summary(|_| false)).ok_or_else(|| {
        Error::new(Kind::Refused, format!("run {} is not a review, so it has no comment", run.id))
            .hint("Name a review, or use --format markdown.")
    })
}

fn open(call: &Call, path: &std::path::Path) -> Result<()> {
    let default_opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let opener = call
        .env
        .get("BROWSER")
        .and_then(|browser| call.env.find_program(browser))
        .or_else(|| call.env.find_program(default_opener));
    let opener = opener.ok_or_else(|| {
        Error::new(Kind::NotFound, format!("{default_opener} is not on PATH"))
            .hint(format!("Open {} yourself.", path.display()))
    })?;
    let mut command = tokio::process::Command::from(call.env.command(&opener));
    command.arg(path).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop).while_trying("run", &opener)
}
