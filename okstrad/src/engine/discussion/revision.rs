//! The draft, the revisions that are frozen from it, and how two of those differ.

use super::choice::is_same_direction;
use super::wording::{self, abridged, section, single_line};
use super::*;
use crate::engine::digest::sha256;

/// The draft is sent to the workers in every cycle, so their text in it is truncated to save tokens. The user's never
/// is.
const ANSWER_BYTES: usize = 4000;
const CLAIM_BYTES: usize = 600;

recorded! {
    #[schemars(rename = "Numbered{T}")]
pub struct Numbered<T> {
        pub id: EntryId,
        #[serde(flatten)]
        pub value: T,
    }

    /// The parts of a revision that follow-up tasks must follow.
    pub struct Content {
        pub subject: String,
        pub question: String,
        pub requirements: Vec<Numbered<Requirement>>,
        pub scope: Vec<Numbered<ScopeItem>>,
        pub decisions: Vec<Numbered<Decision>>,
        pub disagreements: Vec<Numbered<Claim>>,
        /// What the workers would decide.
        #[serde(default)]
        pub positions: Vec<Numbered<Side>>,
    }

    pub struct Draft {
        /// The SHA-256 of `text`.
        pub version: String,
        pub text: String,
    }

    pub struct Revision {
        /// The SHA-256 of `text`, which is stored and never rendered again.
        pub digest: String,
        pub draft_version: String,
        pub direction: String,
        pub risk: String,
        #[serde(flatten)]
        pub content: Content,
        pub text: String,
    }

    #[schemars(rename = "{T}Changes")]
pub struct Change<T> {
        pub added: Vec<Numbered<T>>,
        pub removed: Vec<Numbered<T>>,
    }

    pub struct Impact {
        /// Whether the direction, the requirements or the scope differ. Decisions affect a task only through those.
        pub touched: bool,
        pub requirements: Change<Requirement>,
        pub scope: Change<ScopeItem>,
        pub decisions: Change<Decision>,
        /// The direction before and after, if it changed.
        pub direction: Option<(String, String)>,
    }
}

pub fn numbered<T: Clone>((entry, value): TypedEntry<T>) -> Numbered<T> {
    Numbered { id: entry.id.clone(), value: value.clone() }
}

impl Content {
    pub fn requirements_for(&self, label: Option<&str>) -> Vec<Numbered<Requirement>> {
        let binding =
            self.requirements.iter().filter(|item| label.is_none_or(|label| item.value.binds(label)));
        binding.cloned().collect()
    }

    pub fn lacks(&self, kind: ScopeKind) -> bool {
        self.scope.iter().all(|item| item.value.scope != kind)
    }

    /// The sections on scope and decisions, which apply to every follow-up task.
    pub(super) fn common_sections(&self) -> String {
        let of_kind = |kind| self.scope.iter().filter(move |item| item.value.scope == kind);
        let listed = |kind| {
            // An earlier `none` is untrue once something is excluded.
            let none = if of_kind(kind).all(|item| item.value.is_none()) { "none" } else { "nothing else" };
            of_kind(kind).map(move |item| {
                format!("{}: {}", item.id, if item.value.is_none() { none } else { &item.value.text })
            })
        };
        let decisions = self.decisions.iter().map(|item| format!("{}: {}", item.id, item.value.text));
        section("Decisions", decisions)
            + &section("In scope", listed(ScopeKind::InScope))
            + &section("Excluded", listed(ScopeKind::Excluded))
    }
}

impl Discussion {
    pub fn content(&self) -> Content {
        let subject = self.subject().map(|(_, subject)| subject);
        let mut content = Content {
            subject: subject.map(|subject| single_line(&subject.subject)).unwrap_or_default(),
            question: subject.map(|subject| subject.question.clone()).unwrap_or_default(),
            requirements: Vec::new(),
            scope: Vec::new(),
            decisions: self.decisions().map(numbered).collect(),
            disagreements: self.disagreements(),
            positions: self.current_sides().into_iter().map(numbered).collect(),
        };
        for entry in self.live_items() {
            match &entry.body {
                Body::Requirement(requirement) => content.requirements.push(numbered((entry, requirement))),
                Body::Scope(item) => content.scope.push(numbered((entry, item))),
                _ => {}
            }
        }
        content
    }

    pub fn draft(&self) -> Draft {
        let title =
            self.subject().map_or("No subject yet".into(), |(_, subject)| single_line(&subject.subject));
        let chosen =
            section("Chosen direction", self.current_choice().map(|(_, choice)| choice.direction.clone()));
        let text = format!("# {title}\n{chosen}{}", self.draft_sections());
        Draft { version: sha256(&text), text }
    }

    /// A question and its outcome, as text. A worker's answer is truncated to `bytes`.
    pub fn exchange(&self, (entry, question): TypedEntry<Question>, bytes: usize) -> String {
        let outcome = match self.closing_of(&entry.id).map(|closing| (closing, &closing.body)) {
            None => "Not answered yet.".into(),
            Some((Entry { author: Author::User, .. }, Body::Answer { text, .. })) => format!("user: {text}"),
            Some((closing, Body::Answer { text, .. })) => {
                format!("{}: {}", closing.author, abridged(text, bytes))
            }
            Some((closing, Body::Decision(_))) => format!("Closed by the decision {}.", closing.id),
            Some((_, Body::Choice(_))) => "Never answered: the user chose a direction without it.".into(),
            Some(_) => "Never answered: the user went on without that worker.".into(),
        };
        format!("{}, {} to {}: {}\n{outcome}", entry.id, entry.author, question.to, question.text)
    }

    fn draft_sections(&self) -> String {
        let content = self.content();
        let lines = |line: fn(&Entry) -> Option<String>| self.entries.iter().filter_map(line);
        let reopenings = lines(|entry| match &entry.body {
            Body::Reopened { revision, reason } => Some(format!("After {revision}: {reason}")),
            _ => None,
        });
        let material = lines(|entry| match &entry.body {
            Body::Material { material, text } => {
                Some(format!("{}, {material} from {}: {text}", entry.id, entry.author))
            }
            _ => None,
        });
        let withdrawn = lines(|entry| match &entry.body {
            Body::Withdrawal { item, reason } => Some(format!("{item}, because: {reason}")),
            _ => None,
        });
        let requirements = content
            .requirements
            .iter()
            .map(|item| format!("{}: {}", item.id, wording::requirement(&item.value)));
        let claims = self.current_claims();
        let claims_that = |are_disputed: bool| {
            let wanted = claims.iter().filter(move |(_, claim)| claim.is_disputed() == are_disputed);
            wanted.map(|(entry, claim)| format!("{} {}", entry.id, wording::claim(claim, CLAIM_BYTES)))
        };
        [
            section("The question", self.subject().map(|_| content.question.clone())),
            section("Why it was reopened", reopenings),
            section("Requirements", requirements),
            content.common_sections(),
            section("Withdrawn", withdrawn),
            position::section(&content.positions),
            section("Disagreements", claims_that(true)),
            section("Other claims", claims_that(false)),
            section("Material", material),
            section("Questions", self.questions().map(|question| self.exchange(question, ANSWER_BYTES))),
        ]
        .concat()
    }

    pub(super) fn freeze(&self, id: &EntryId, direction: String, risk: String) -> Revision {
        let (content, draft_version) = (self.content(), self.draft().version);
        let text = format!(
            "# {}\n\nRevision {id}, confirmed by the user.\n{}{}{}",
            content.subject,
            section("Direction", [direction.clone()]),
            section("Accepted risk", [risk.clone()]),
            self.draft_sections()
        );
        let text = wording::as_markdown(&text);
        Revision { digest: sha256(&text), draft_version, direction, risk, content, text }
    }
}

impl<T: Clone> Change<T> {
    fn between(from: &[Numbered<T>], to: &[Numbered<T>]) -> Self {
        let only_in = |one: &[Numbered<T>], other: &[Numbered<T>]| {
            one.iter().filter(|item| other.iter().all(|same| same.id != item.id)).cloned().collect()
        };
        Self { added: only_in(to, from), removed: only_in(from, to) }
    }

    fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    fn section(&self, title: &str, text: impl Fn(&T) -> String) -> String {
        let line = |what: &str, item: &Numbered<T>| format!("{what} {}: {}", item.id, text(&item.value));
        let added = self.added.iter().map(|item| line("Added", item));
        section(title, self.removed.iter().map(|item| line("Removed", item)).chain(added))
    }
}

impl Impact {
    pub fn between(from: &Revision, to: &Revision, label: Option<&str>) -> Self {
        let (before, after) = (&from.content, &to.content);
        let requirements = Change::between(&before.requirements_for(label), &after.requirements_for(label));
        let scope = Change::between(&before.scope, &after.scope);
        let has_turned = !is_same_direction(&from.direction, &to.direction);
        Self {
            touched: has_turned || !requirements.is_empty() || !scope.is_empty(),
            requirements,
            scope,
            decisions: Change::between(&before.decisions, &after.decisions),
            direction: has_turned.then(|| (from.direction.clone(), to.direction.clone())),
        }
    }

    pub fn text(&self) -> String {
        let verdict = if self.touched {
            "The direction, the requirements or the scope differ."
        } else {
            "The direction, the requirements and the scope are the same."
        };
        let direction =
            self.direction.iter().flat_map(|(was, is)| [format!("Was: {was}"), format!("Is: {is}")]);
        [
            format!("{verdict}\n"),
            self.requirements.section("Requirements", wording::requirement),
            self.scope.section("Scope", |item| format!("({}) {}", item.scope, item.text)),
            self.decisions.section("Decisions", |decision| decision.text.clone()),
            section("Direction", direction),
        ]
        .concat()
    }
}

impl Revision {
    /// The summary that is stored in the Memory Book.
    pub fn summary(&self) -> String {
        let content = &self.content;
        let requirements =
            content.requirements.iter().map(|item| format!("{}: {}", item.id, item.value.text));
        let disagreements =
            content.disagreements.iter().map(|item| abridged(&item.value.summary, CLAIM_BYTES));
        [
            format!("# {}\n", content.subject),
            section("The question", [content.question.clone()]),
            section("Direction", [self.direction.clone()]),
            section("Accepted risk", [self.risk.clone()]),
            section("Requirements", requirements),
            content.common_sections(),
            section("Still disputed", disagreements),
        ]
        .concat()
    }
}
