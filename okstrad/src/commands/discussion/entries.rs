//! The commands that add an entry to a discussion: its subject, questions, answers, decisions and requirements.

use std::collections::BTreeSet;

use super::flags::{clean_text, required};
use super::outcome::{Recorded, acknowledge};
use super::selector::DiscussionSelector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::discussion::{
    Author, Command, Decision, MaterialKind, Requirement, ScopeItem, ScopeKind, Subject, prefix,
};
use crate::engine::ids::EntryId;
use crate::engine::run::Run;
use crate::engine::task::slug;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::roster;
use crate::support::error::{Error, Kind, Result};
use crate::workflows::discussion::change::Change;
use crate::workflows::discussion::guidance::key_of;

pub fn register(registry: &mut Registry) {
    registry.add::<ConfirmSubject>().add::<Ask>().add::<Address>().add::<GiveAnswer>().add::<Decide>();
    registry.add::<AddMaterial>().add::<AddRequirement>().add::<AddScope>().add::<Withdraw>().add::<Choose>();
}

params! {
    pub struct EntryFlags {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// Refuse if the draft is no longer at this version
        #[arg(long, value_name = "V")]
        pub draft_version: Option<String>,
    }

    pub struct AuthoredText {
        #[command(flatten)]
        #[serde(flatten)]
        pub entry: EntryFlags,
        /// user, leader or a worker
        #[arg(long, required = true)]
        pub author: String,
        /// The author's own words
        #[arg(long, required = true, allow_hyphen_values = true)]
        pub text: String,
    }

    /// Record what is being discussed. No research runs before this
    pub struct ConfirmSubject {
        #[command(flatten)]
        #[serde(flatten)]
        pub entry: EntryFlags,
        /// A short title
        #[arg(long, required = true)]
        pub subject: String,
        /// What is to be decided
        #[arg(long, required = true)]
        pub question: String,
    }

    /// Ask the user a question
    pub struct Ask {
        #[command(flatten)]
        #[serde(flatten)]
        pub authored: AuthoredText,
    }

    /// Send the user's question to one worker
    pub struct Address {
        #[command(flatten)]
        #[serde(flatten)]
        pub entry: EntryFlags,
        /// The worker that is to answer
        #[arg(long, value_name = "WORKER", required = true)]
        pub to: String,
        /// The question
        #[arg(long, required = true, allow_hyphen_values = true)]
        pub text: String,
    }

    /// Answer a question. Only the participant who was asked can answer
    pub struct GiveAnswer {
        #[command(flatten)]
        #[serde(flatten)]
        pub authored: AuthoredText,
        /// Such as Q-0001
        #[arg(long, value_name = "Q", required = true)]
        pub question: String,
    }

    /// Record the user's decision
    pub struct Decide {
        #[command(flatten)]
        #[serde(flatten)]
        pub entry: EntryFlags,
        /// What they decided
        #[arg(long, required = true, allow_hyphen_values = true)]
        pub text: String,
        /// The question that it closes
        #[arg(long, value_name = "Q")]
        pub question: Option<String>,
    }

    /// Record the user's direction, and put the requirements and scope that were drafted for it in the draft
    pub struct Choose {
        #[command(flatten)]
        #[serde(flatten)]
        pub entry: EntryFlags,
        /// A position of the workers, such as P-0001, or the user's own words
        #[arg(long, required = true, allow_hyphen_values = true)]
        pub direction: String,
    }

    /// Add evidence or an alternative, for the next cycle to research
    pub struct AddMaterial {
        #[command(flatten)]
        #[serde(flatten)]
        pub authored: AuthoredText,
        /// evidence or alternative
        #[arg(long, required = true)]
        pub kind: Option<MaterialKind>,
    }

    /// Add a requirement that follow-up tasks must meet
    pub struct AddRequirement {
        #[command(flatten)]
        #[serde(flatten)]
        pub authored: AuthoredText,
        /// The follow-up that it applies to. Can be repeated. Default: all of them
        #[arg(long, value_name = "LABEL")]
        pub applies_to: Vec<String>,
        /// How to see that it is met
        #[arg(long, value_name = "HOW")]
        pub observe: Option<String>,
    }

    /// Say what is in scope or excluded. The text `none` says that nothing is excluded
    pub struct AddScope {
        #[command(flatten)]
        #[serde(flatten)]
        pub authored: AuthoredText,
        /// in-scope or excluded
        #[arg(long, required = true)]
        pub kind: Option<ScopeKind>,
    }

    /// Withdraw a requirement or a scope item. To change one, withdraw it and add another
    pub struct Withdraw {
        #[command(flatten)]
        #[serde(flatten)]
        pub entry: EntryFlags,
        /// Such as N-0001 or B-0001
        #[arg(long, value_name = "ID", required = true)]
        pub item: String,
        /// Why it no longer applies
        #[arg(long, value_name = "WHY", required = true)]
        pub reason: String,
    }
}

/// Normalizes a follow-up's label, so that `Mobile App` and `mobile-app` are the same.
pub fn label(given: &str) -> Result<String> {
    slug(given).filter(|label| label.len() <= 200).ok_or_else(|| {
        Error::new(Kind::Usage, "a follow-up's label is a short name with a letter or digit in it")
            .hint("Use one such as `api`.")
    })
}

pub fn question_id(given: &str) -> EntryId {
    EntryId::parse_lenient(prefix::QUESTION, given)
}

fn author(run: &Run, name: &str) -> Result<Author> {
    match Author::from(name.trim().to_owned()) {
        Author::Worker(name) => {
            let seat = roster::seat_called(&run.spec.roster, name.as_str()).map_err(|error| {
                let hint =
                    format!("An author is `user`, `leader` or a worker of {}. {}", key_of(run), error.hint);
                error.hint(hint)
            })?;
            Ok(Author::Worker(seat.id.clone()))
        }
        person => Ok(person),
    }
}

impl EntryFlags {
    /// Applies and commits a command that adds one entry.
    async fn add(
        &self,
        call: &Call,
        command: &(dyn Fn(&Run) -> Result<Command> + Sync),
    ) -> Result<StepOutcome<Recorded>> {
        let mut turn = self.selector.turn(call).await?;
        let mut change = Change::begin(&turn).await?;
        let receipt = change.apply(command(&change.run)?, self.draft_version.as_deref())?;
        change.commit(&mut turn).await?;
        Ok(acknowledge(&turn.progress, &receipt))
    }
}

impl AuthoredText {
    async fn add(
        &self,
        call: &Call,
        command: &(dyn Fn(Author, String) -> Command + Sync),
    ) -> Result<StepOutcome<Recorded>> {
        let text = clean_text(call, "--text", &self.text)?;
        self.entry.add(call, &|run| Ok(command(author(run, &self.author)?, text.clone()))).await
    }
}

step!(ConfirmSubject, "discussion.confirm-subject", Write, Recorded, |self, call| {
    let subject = Subject {
        subject: clean_text(&call, "--subject", &self.subject)?,
        question: clean_text(&call, "--question", &self.question)?,
    };
    self.entry.add(&call, &|_| Ok(Command::ConfirmSubject(subject.clone()))).await
});

step!(Ask, "discussion.ask", Write, Recorded, |self, call| {
    self.authored.add(&call, &|author, text| Command::Ask { author, text }).await
});

step!(Address, "discussion.address", Write, Recorded, |self, call| {
    let text = clean_text(&call, "--text", &self.text)?;
    let command = |run: &Run| {
        let to = roster::seat_called(&run.spec.roster, &self.to)?.id.clone();
        if run.spec.left_out.contains(&to) {
            return Err(Error::new(Kind::Refused, format!("{to} is no longer in this discussion"))
                .hint(format!("`okstra discussion status {}` lists the current workers.", key_of(run))));
        }
        Ok(Command::Address { to, text: text.clone() })
    };
    self.entry.add(&call, &command).await
});

step!(GiveAnswer, "discussion.answer", Write, Recorded, |self, call| {
    let command = |author, text| Command::Answer { question: question_id(&self.question), author, text };
    self.authored.add(&call, &command).await
});

step!(Decide, "discussion.decide", Write, Recorded, |self, call| {
    let decision = Decision {
        text: clean_text(&call, "--text", &self.text)?,
        question: self.question.as_deref().map(question_id),
    };
    self.entry.add(&call, &|_| Ok(Command::Decide(decision.clone()))).await
});

step!(Choose, "discussion.choose", Write, Recorded, |self, call| {
    let direction = clean_text(&call, "--direction", &self.direction)?;
    self.entry.add(&call, &|_| Ok(Command::Choose(direction.clone()))).await
});

step!(AddMaterial, "discussion.add-material", Write, Recorded, |self, call| {
    let material = required("--kind", self.kind)?;
    self.authored.add(&call, &|author, text| Command::AddMaterial { author, material, text }).await
});

step!(AddRequirement, "discussion.add-requirement", Write, Recorded, |self, call| {
    let labels = self.applies_to.iter().flat_map(|given| given.split(',')).map(label);
    let applies_to = Vec::from_iter(labels.collect::<Result<BTreeSet<_>>>()?);
    let observe = self.observe.as_ref().map(|how| clean_text(&call, "--observe", how)).transpose()?;
    let command = |author, text| {
        let requirement = Requirement { text, applies_to: applies_to.clone(), observe: observe.clone() };
        Command::AddRequirement { author, requirement }
    };
    self.authored.add(&call, &command).await
});

step!(AddScope, "discussion.add-scope", Write, Recorded, |self, call| {
    let scope = required("--kind", self.kind)?;
    self.authored
        .add(&call, &|author, text| Command::AddScope { author, item: ScopeItem { scope, text } })
        .await
});

step!(Withdraw, "discussion.withdraw", Write, Recorded, |self, call| {
    // A bare number could mean a requirement or a scope item, so it gets a prefix that matches neither.
    let (item, reason) =
        (EntryId::parse_lenient('?', &self.item), clean_text(&call, "--reason", &self.reason)?);
    self.entry.add(&call, &|_| Ok(Command::Withdraw { item: item.clone(), reason: reason.clone() })).await
});
