//! `okstra post`.

mod draft;
mod review;
mod sending;

use super::selector::Selector;
use crate::engine::finding_list::FindingState;
use crate::engine::posting::diff_lines::InlineComment;
use crate::engine::posting::marker;
use crate::engine::posting::memory::Memory;
use crate::forge::pull_request::PullRequest;
use crate::operation::call::{Call, ClientFile};
use crate::operation::registry::{Access, Operation, Present, Question, Registry, params};
use crate::report::terminal::Style;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::{self, count};
use draft::Draft;
use review::Review;

pub fn register(registry: &mut Registry) {
    registry.add::<Post>();
}

params! {
    /// Post the latest review on its pull request, or bring what was posted up to date
    #[command(after_help = "It shows what it will post, and asks. It needs `gh`, logged in.

Examples:
  okstra review && okstra post
  okstra review --pr 12 && okstra post --yes")]
    #[command(mut_args = |arg| match arg.get_id().as_str() {
        "run" => arg.help("A review's id, or a unique prefix of it. Default: the latest of this branch or of a pull request"),
        _ => arg,
    })]
    pub struct Post {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Default: the pull request that was reviewed, or that of the reviewed branch
        #[arg(long, value_name = "NUMBER|URL")]
        pub pr: Option<String>,
        /// Post without asking
        #[arg(long, short)]
        pub yes: bool,
        /// Show what would be posted, and post nothing
        #[arg(long)]
        pub dry_run: bool,
    }
}

outputs! {
    pub struct Posting {
        pub pull_request: String,
        /// False after a dry run, without your yes, and if there was nothing to change.
        pub posted: bool,
        /// The summary, if it is new or has changed.
        pub summary: Option<String>,
        /// The new inline comments.
        pub comments: Vec<InlineComment>,
        pub threads_resolved: usize,
        pub threads_reopened: usize,
        pub warnings: Vec<String>,
        pub outcome: String,
        #[serde(skip)]
        question: Option<Question>,
        #[serde(skip)]
        awaits_a_yes: bool,
    }
}

impl Operation for Post {
    const NAME: &'static str = "post";
    const ACCESS: Access = Access::Write;
    type Output = Posting;

    async fn run(self, call: Call) -> Result<Posting> {
        let (run, address) = review::find(&call, &self.selector, self.pr.as_deref()).await?;
        let call = call.with_secrets_of(&run).await?;
        let pull = PullRequest::to_post_on(address, &call.env, &call.app.home).await?;
        let posted = pull.posted().await?;
        let review = Review::load(&call, run, &pull, &posted, self.dry_run).await?;
        let draft = Draft::of(&call, review, posted, pull.diff_lines().await?).await?;

        let mut posting = Posting::of(pull.address.url(), &draft);
        let preview = posting.preview();
        // A confirmation covers only the draft that was shown, so ask again if the draft has changed.
        let key = format!("?post-{:.16}", text::sha256(&preview));
        let answer = match call.files.get(&key) {
            Some(ClientFile::Text(line)) => Some(line.trim().to_lowercase()),
            Some(_) | None => None,
        };
        posting.outcome = if draft.is_empty() {
            format!("{} is up to date.", posting.pull_request)
        } else if self.dry_run {
            format!("{preview}\nThis was a dry run, and nothing was posted.")
        } else if self.yes || matches!(answer.as_deref(), Some("y" | "yes")) {
            let sent = sending::send(&pull, draft).await?;
            posting = Posting { posted: true, ..Posting::of(posting.pull_request, &sent) };
            format!("Posted on {}: {}.", posting.pull_request, posting.changes())
        } else if answer.is_some() {
            "Nothing was posted.".into()
        } else if call.console.can_ask() && !call.files.contains_key(&key) {
            let prompt = text::strip_controls(&format!("{preview}\nPost it? [y/N] "));
            posting.question = Some(Question { key, prompt });
            String::new()
        } else {
            posting.awaits_a_yes = true;
            format!("{preview}\nNothing was posted. Give the same command with --yes to post it.")
        };
        Ok(posting)
    }
}

impl Posting {
    fn of(pull_request: String, draft: &Draft) -> Self {
        Self {
            pull_request,
            posted: false,
            summary: draft.changed_summary().map(String::from),
            comments: draft.comments.clone(),
            threads_resolved: draft.to_resolve.len(),
            threads_reopened: draft.to_reopen.len(),
            warnings: draft.warnings.clone(),
            outcome: String::new(),
            question: None,
            awaits_a_yes: false,
        }
    }

    fn changes(&self) -> String {
        let counted = [
            (self.comments.len(), "new comment", ""),
            (self.threads_resolved, "thread", " resolved"),
            (self.threads_reopened, "thread", " reopened"),
        ];
        let counted = counted.into_iter().filter(|(number, ..)| *number > 0);
        let mut parts = Vec::from_iter(self.summary.as_ref().map(|_| "the summary".to_owned()));
        parts.extend(counted.map(|(number, noun, what)| count(number, noun) + what));
        if parts.is_empty() { "no change".into() } else { parts.join(", ") }
    }

    fn preview(&self) -> String {
        let mut preview = String::new();
        for InlineComment { path, line, body, .. } in &self.comments {
            preview += &format!("--- {}:{line}\n{}\n", text::one_line(path), marker::visible(body));
        }
        if let Some(summary) = &self.summary {
            preview += &format!("--- Summary\n{}\n", marker::visible(summary));
            preview +=
                "--- Hidden in the summary, but readable: each finding's words, and why it was closed\n";
            let recorded = Memory::read(summary).map(|memory| memory.findings).unwrap_or_default();
            for listed in recorded.iter().filter(|listed| listed.state == FindingState::Dismissed) {
                let reason = text::one_line(listed.reason().unwrap_or_default());
                preview += &format!("#{} dismissed: {reason}\n", listed.number);
            }
            preview.push('\n');
        }
        format!("{preview}For {}: {}.", self.pull_request, self.changes())
    }
}

impl Present for Posting {
    fn text(&self, _: Style) -> String {
        let lines: Vec<_> = self.warnings.iter().chain([&self.outcome]).map(String::as_str).collect();
        text::strip_controls(&(lines.join("\n") + "\n"))
    }

    fn exit_code(&self) -> u8 {
        if self.awaits_a_yes { 3 } else { 0 }
    }

    fn question(&self) -> Option<&Question> {
        self.question.as_ref()
    }
}
