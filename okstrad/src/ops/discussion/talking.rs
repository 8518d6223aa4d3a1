//! The verbs by which people add to the draft.

use super::change::{Addition, author, required, words};
use crate::engine::discussion::{
    Command, Decision, MaterialKind, Requirement, ScopeItem, ScopeKind, Subject, prefix,
};
use crate::engine::ids::EntryId;
use crate::engine::task::slug;
use crate::ops::registry::{Registry, params};
use crate::ops::roster;
use crate::ops::step::step;
use crate::support::error::{Error, Kind, Result};

pub fn register(registry: &mut Registry) {
    registry.add::<ConfirmSubject>().add::<Ask>().add::<Address>().add::<GiveAnswer>().add::<Decide>();
    registry.add::<AddMaterial>().add::<AddRequirement>().add::<AddScope>().add::<Withdraw>();
}

params! {
    pub struct Saying {
        #[command(flatten)]
        #[serde(flatten)]
        pub addition: Addition,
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
        pub addition: Addition,
        /// A short title
        #[arg(long, required = true)]
        pub subject: String,
        /// What is to be decided
        #[arg(long, required = true)]
        pub question: String,
    }

    /// Put a question to the user
    pub struct Ask {
        #[command(flatten)]
        #[serde(flatten)]
        pub saying: Saying,
    }

    /// Put the user's question to one worker
    pub struct Address {
        #[command(flatten)]
        #[serde(flatten)]
        pub addition: Addition,
        /// The worker that is to answer
        #[arg(long, value_name = "WORKER", required = true)]
        pub to: String,
        /// The question
        #[arg(long, required = true, allow_hyphen_values = true)]
        pub text: String,
    }

    /// Answer a question. Only its addressee may
    pub struct GiveAnswer {
        #[command(flatten)]
        #[serde(flatten)]
        pub saying: Saying,
        /// Such as Q-0001
        #[arg(long, value_name = "Q", required = true)]
        pub question: String,
    }

    /// Record a decision of the user's
    pub struct Decide {
        #[command(flatten)]
        #[serde(flatten)]
        pub addition: Addition,
        /// What they decided
        #[arg(long, required = true, allow_hyphen_values = true)]
        pub text: String,
        /// The question that it closes
        #[arg(long, value_name = "Q")]
        pub question: Option<String>,
    }

    /// Add evidence or an alternative, for the next cycle to research
    pub struct AddMaterial {
        #[command(flatten)]
        #[serde(flatten)]
        pub saying: Saying,
        /// evidence or alternative
        #[arg(long, required = true)]
        pub kind: Option<MaterialKind>,
    }

    /// Add a requirement, which follow-up tasks are held to
    pub struct AddRequirement {
        #[command(flatten)]
        #[serde(flatten)]
        pub saying: Saying,
        /// The follow-up that it binds. Can be repeated. Default: all of them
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
        pub saying: Saying,
        /// in-scope or excluded
        #[arg(long, required = true)]
        pub kind: Option<ScopeKind>,
    }

    /// Withdraw a requirement or a scope item. There is no edit: add another
    pub struct Withdraw {
        #[command(flatten)]
        #[serde(flatten)]
        pub addition: Addition,
        /// Such as N-0001 or B-0001
        #[arg(long, value_name = "ID", required = true)]
        pub item: String,
        /// Why it no longer holds
        #[arg(long, value_name = "WHY", required = true)]
        pub reason: String,
    }
}

/// `Mobile App` and `mobile-app` are one follow-up.
pub fn label(given: &str) -> Result<String> {
    slug(given).filter(|label| label.len() <= 200).ok_or_else(|| {
        Error::new(Kind::Usage, "a follow-up's label is a short name with a letter or digit in it")
            .hint("Use one such as `api`.")
    })
}

pub fn question_id(given: &str) -> EntryId {
    EntryId::spelled(prefix::QUESTION, given)
}

step!(ConfirmSubject, "discussion.confirm-subject", Write, |self, call| {
    let subject = Subject {
        subject: words(&call, "--subject", &self.subject)?,
        question: words(&call, "--question", &self.question)?,
    };
    self.addition.add(&call, |_| Ok(Command::ConfirmSubject(subject))).await
});

step!(Ask, "discussion.ask", Write, |self, call| {
    let (saying, text) = (&self.saying, words(&call, "--text", &self.saying.text)?);
    saying.addition.add(&call, |run| Ok(Command::Ask { author: author(run, &saying.author)?, text })).await
});

step!(Address, "discussion.address", Write, |self, call| {
    let text = words(&call, "--text", &self.text)?;
    let command = |run: &crate::engine::run::Run| {
        let to = roster::seat_called(&run.spec.roster, &self.to)?.id.clone();
        if run.spec.left_out.contains(&to) {
            return Err(Error::new(Kind::Refused, format!("{to} is no longer in this discussion"))
                .hint(format!("`okstra discussion status {}` lists those who are.", super::key_of(run))));
        }
        Ok(Command::Address { to, text })
    };
    self.addition.add(&call, command).await
});

step!(GiveAnswer, "discussion.answer", Write, |self, call| {
    let (saying, question) = (&self.saying, question_id(&self.question));
    let text = words(&call, "--text", &saying.text)?;
    let command = |run: &_| Ok(Command::Answer { question, author: author(run, &saying.author)?, text });
    saying.addition.add(&call, command).await
});

step!(Decide, "discussion.decide", Write, |self, call| {
    let decision = Decision {
        text: words(&call, "--text", &self.text)?,
        question: self.question.as_deref().map(question_id),
    };
    self.addition.add(&call, |_| Ok(Command::Decide(decision))).await
});

step!(AddMaterial, "discussion.add-material", Write, |self, call| {
    let (saying, material) = (&self.saying, required("--kind", self.kind)?);
    let text = words(&call, "--text", &saying.text)?;
    let command = |run: &_| Ok(Command::AddMaterial { author: author(run, &saying.author)?, material, text });
    saying.addition.add(&call, command).await
});

step!(AddRequirement, "discussion.add-requirement", Write, |self, call| {
    let saying = &self.saying;
    let labels: Result<std::collections::BTreeSet<_>> =
        self.applies_to.iter().flat_map(|given| given.split(',')).map(label).collect();
    let requirement = Requirement {
        text: words(&call, "--text", &saying.text)?,
        applies_to: Vec::from_iter(labels?),
        observe: self.observe.as_ref().map(|how| words(&call, "--observe", how)).transpose()?,
    };
    let command = |run: &_| Ok(Command::AddRequirement { author: author(run, &saying.author)?, requirement });
    saying.addition.add(&call, command).await
});

step!(AddScope, "discussion.add-scope", Write, |self, call| {
    let saying = &self.saying;
    let item =
        ScopeItem { scope: required("--kind", self.kind)?, text: words(&call, "--text", &saying.text)? };
    saying
        .addition
        .add(&call, |run| Ok(Command::AddScope { author: author(run, &saying.author)?, item }))
        .await
});

step!(Withdraw, "discussion.withdraw", Write, |self, call| {
    // A bare number could be of either kind, so it is given a letter that no item has.
    let (item, reason) = (EntryId::spelled('?', &self.item), words(&call, "--reason", &self.reason)?);
    self.addition.add(&call, |_| Ok(Command::Withdraw { item, reason })).await
});
