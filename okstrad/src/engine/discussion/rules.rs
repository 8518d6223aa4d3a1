//! What may be added to the record. Invariant: every check comes before the first entry, so a refusal adds nothing.

use jiff::Timestamp;

use super::follow_up::FollowUp;
use super::position::plain_words;
use super::revision::Revision;
use super::*;

#[derive(Clone, Debug)]
pub enum Command {
    ConfirmSubject(Subject),
    Ask { author: Author, text: String },
    Address { to: WorkerId, text: String },
    Answer { question: EntryId, author: Author, text: String },
    Decide(Decision),
    Choose(String),
    AddMaterial { author: Author, material: MaterialKind, text: String },
    OpenCycle,
    Report { worker: WorkerId, research: Research },
    Fail(Failure),
    Recover { failure: EntryId, choice: Recovery, replacement: Option<WorkerId> },
    CloseCycle { claims: Vec<Claim>, sides: Vec<Side>, questions: Vec<(WorkerId, Question)> },
    AddRequirement { author: Author, requirement: Requirement },
    AddScope { author: Author, item: ScopeItem },
    Withdraw { item: EntryId, reason: String },
    Complete { draft_version: String, direction: String, risk: String },
    Reopen { revision: EntryId, reason: String },
    FollowUp(Box<FollowUp>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub id: EntryId,
    /// False if the same entry was already stored.
    pub added: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
    Unknown,
    Invalid,
    NotNow,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
    /// The caller replaces `KEY` in it with the task's key.
    pub hint: String,
}

impl RefusalKind {
    pub(super) fn because(self, message: impl Into<String>, hint: impl Into<String>) -> Refusal {
        Refusal { kind: self, message: message.into(), hint: hint.into() }
    }
}

use RefusalKind::{Invalid, NotNow, Unknown};

const SEE_STATUS: &str = "See `okstra discussion status KEY`.";
const READ_AGAIN: &str = "Read it again with `okstra discussion draft KEY`.";

/// What a valid command does to the record.
pub(super) enum Effect {
    AlreadyStored(EntryId),
    /// The entries to add. The receipt has the id of the last one.
    Add(Vec<(Author, Body)>),
}

impl Effect {
    pub(super) fn add_one(author: Author, body: Body) -> Self {
        Self::Add(vec![(author, body)])
    }

    fn add_unless_duplicate<'a>(
        stored: impl IntoIterator<Item = &'a Entry>,
        author: Author,
        body: Body,
    ) -> Self {
        let same = stored.into_iter().find(|entry| entry.author == author && entry.body == body);
        same.map_or_else(|| Self::add_one(author, body), |entry| Self::AlreadyStored(entry.id.clone()))
    }
}

impl Discussion {
    /// Validates a command and adds its entries. If `seen_version` is given, it must be the draft's current version.
    pub fn apply(
        &mut self,
        command: Command,
        seen_version: Option<&str>,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        let allowed_after_completion = matches!(command, Command::Reopen { .. } | Command::FollowUp(_));
        let added = match self.effect(command) {
            Ok(Effect::AlreadyStored(id)) => return Ok(Receipt { id, added: false }),
            _ if !allowed_after_completion && let Some((revision, _)) = self.completion() => {
                return Err(NotNow.because(
                    format!("the draft moved: the discussion was completed as {}", revision.id),
                    format!(
                        "To continue: okstra discussion reopen KEY --revision {} --reason WHY",
                        revision.id
                    ),
                ));
            }
            _ if let Some(message) =
                seen_version.and_then(|seen_version| self.stale_version_message(seen_version)) =>
            {
                return Err(NotNow.because(message, READ_AGAIN));
            }
            Ok(Effect::Add(added)) => added,
            Err(refusal) => return Err(refusal),
        };
        let mut id = EntryId::new("");
        for (author, body) in added {
            id = self.next_id(body.prefix());
            self.entries.push(Entry { id: id.clone(), author, at: now, body });
        }
        Ok(Receipt { id, added: true })
    }

    fn next_id(&self, prefix: char) -> EntryId {
        let last = self.last(|body| body.prefix() == prefix);
        EntryId::numbered(prefix, last.map_or(0, |entry| entry.id.number()) + 1)
    }

    fn stale_version_message(&self, seen_version: &str) -> Option<String> {
        let version = self.draft().version;
        (!version.eq_ignore_ascii_case(seen_version.trim()))
            .then(|| format!("the draft moved, so that version is stale: it is now {version}"))
    }

    fn effect(&self, command: Command) -> Result<Effect, Refusal> {
        // Repeating a question or a decision from before the last reopening is not a duplicate.
        let since_reopening = self.since(|body| matches!(body, Body::Reopened { .. }));
        let question = |to, text| Body::Question(Question { to, text, why: String::new() });
        Ok(match command {
            Command::ConfirmSubject(subject) => {
                let current = self.subject().map(|(entry, _)| entry);
                Effect::add_unless_duplicate(current, Author::User, Body::Subject(subject))
            }
            Command::Ask { author, text } => {
                Effect::add_unless_duplicate(since_reopening, author, question(Author::User, text))
            }
            Command::Address { to, text } => {
                self.require_subject()?;
                Effect::add_unless_duplicate(
                    since_reopening,
                    Author::User,
                    question(Author::Worker(to), text),
                )
            }
            Command::Answer { question, author, text } => self.answer(question, author, text)?,
            Command::Decide(decision) => {
                let closes = decision.question.clone();
                let effect =
                    Effect::add_unless_duplicate(since_reopening, Author::User, Body::Decision(decision));
                if let (Effect::Add(_), Some(id)) = (&effect, closes) {
                    self.require_open(self.question(&id)?)?;
                }
                effect
            }
            Command::AddMaterial { author, material, text } => {
                Effect::add_unless_duplicate(&self.entries, author, Body::Material { material, text })
            }
            Command::OpenCycle => match self.cycle_action() {
                CycleAction::Dispatch => Effect::add_one(
                    Author::Leader,
                    Body::CycleOpened { cycle: self.cycles() + 1, instruction: self.draft().text },
                ),
                reason => return Err(NotNow.because(format!("no cycle can be opened: {reason}"), SEE_STATUS)),
            },
            Command::Report { worker, research } => {
                self.require_cycle(Some(research.cycle))?;
                Effect::add_unless_duplicate(&self.entries, Author::Worker(worker), Body::Research(research))
            }
            Command::Fail(failure) => self.fail(failure)?,
            Command::Recover { failure, choice, replacement } => {
                self.recover(failure, choice, replacement)?
            }
            Command::CloseCycle { claims, sides, questions } => self.close_cycle(claims, sides, questions)?,
            Command::Choose(words) => self.choose(&words)?,
            Command::AddRequirement { author, requirement } => {
                Effect::add_unless_duplicate(self.live_items(), author, Body::Requirement(requirement))
            }
            Command::AddScope { item, .. } if item.is_none() && item.scope == ScopeKind::InScope => {
                return Err(Invalid.because("`none` can only be excluded", "Say what is in scope."));
            }
            Command::AddScope { author, item } => {
                Effect::add_unless_duplicate(self.live_items(), author, Body::Scope(item))
            }
            Command::Withdraw { item, reason } => self.withdraw(item, reason)?,
            Command::Complete { draft_version, direction, risk } => {
                self.complete(&draft_version, direction, risk)?
            }
            Command::Reopen { revision, reason } => self.reopen(revision, reason)?,
            Command::FollowUp(command) => self.follow_up(*command)?,
        })
    }

    fn require_subject(&self) -> Result<(), Refusal> {
        self.subject().map(drop).ok_or_else(|| {
            NotNow.because(
                "no worker is asked anything before the subject is confirmed",
                "First: okstra discussion confirm-subject KEY --subject SUBJECT --question QUESTION",
            )
        })
    }

    pub fn question(&self, id: &EntryId) -> Result<TypedEntry<'_, Question>, Refusal> {
        let found = self.questions().find(|(entry, _)| entry.id == *id);
        found.ok_or_else(|| Unknown.because(format!("there is no question {id}"), SEE_STATUS))
    }

    fn require_open(&self, (question, _): TypedEntry<Question>) -> Result<(), Refusal> {
        self.closing_of(&question.id).map_or(Ok(()), |closing| {
            Err(NotNow.because(
                format!("the draft moved: {} was already answered or closed, by {}", question.id, closing.id),
                "The record is never edited. To say something else: okstra discussion decide KEY --text TEXT",
            ))
        })
    }

    /// The open cycle, which must be `wanted` if that is given.
    fn require_cycle(&self, wanted: Option<u32>) -> Result<u32, Refusal> {
        let open = self.open_cycle().map(|(cycle, _)| cycle);
        open.filter(|open| wanted.is_none_or(|wanted| wanted == *open))
            .ok_or_else(|| NotNow.because("no cycle is open", SEE_STATUS))
    }

    fn answer(&self, id: EntryId, author: Author, text: String) -> Result<Effect, Refusal> {
        let question = self.question(&id)?;
        let addressee = self.addressee(question);
        if author != addressee {
            return Err(Invalid.because(
                format!("{id} is addressed to {addressee}, and only the addressee may answer"),
                format!("The user can close it: okstra discussion decide KEY --question {id} --text TEXT"),
            ));
        }
        match Effect::add_unless_duplicate(
            self.closing_of(&id),
            author,
            Body::Answer { question: id.clone(), text },
        ) {
            stored @ Effect::AlreadyStored(_) => Ok(stored),
            added => self.require_open(question).map(|()| added),
        }
    }

    fn fail(&self, failure: Failure) -> Result<Effect, Refusal> {
        let is_same = |open: &Failure| (&open.worker, &open.during) == (&failure.worker, &failure.during);
        if let Some((open, _)) = self.open_failures().find(|(_, open)| is_same(open)) {
            return Ok(Effect::AlreadyStored(open.id.clone()));
        }
        match &failure.during {
            Activity::Cycle(cycle) => drop(self.require_cycle(Some(*cycle))?),
            Activity::Question(id) => self.require_open(self.question(id)?)?,
        }
        Ok(Effect::add_one(Author::Leader, Body::Failure(failure)))
    }

    pub fn failure(&self, id: &EntryId) -> Result<TypedEntry<'_, Failure>, Refusal> {
        let found = self.failures().find(|(entry, _)| entry.id == *id);
        found.ok_or_else(|| Unknown.because(format!("there is no failure {id}"), SEE_STATUS))
    }

    fn recover(
        &self,
        id: EntryId,
        choice: Recovery,
        replacement: Option<WorkerId>,
    ) -> Result<Effect, Refusal> {
        self.failure(&id)?;
        match self.recovery_of(&id) {
            Some(Entry { id, body: Body::Recovery { choice: earlier_choice, .. }, .. })
                if *earlier_choice == choice =>
            {
                Ok(Effect::AlreadyStored(id.clone()))
            }
            _ if self.open_failures().all(|(open, _)| open.id != id) => {
                Err(NotNow.because(format!("{id} was already resolved in another way"), SEE_STATUS))
            }
            _ if replacement.is_some() != (choice == Recovery::Replace) => Err(Invalid
                .because("`replace` needs a replacement worker, and no other choice takes one", SEE_STATUS)),
            _ => Ok(Effect::add_one(Author::User, Body::Recovery { failure: id, choice, replacement })),
        }
    }

    fn close_cycle(
        &self,
        claims: Vec<Claim>,
        sides: Vec<Side>,
        asked: Vec<(WorkerId, Question)>,
    ) -> Result<Effect, Refusal> {
        if let (None, Some(closed)) = (self.open_cycle(), self.last_cycle_closed()) {
            return Ok(Effect::AlreadyStored(closed.id.clone()));
        }
        let cycle = self.require_cycle(None)?;
        if let Some((open, _)) = self.open_failures().find(|(_, open)| open.during == Activity::Cycle(cycle))
        {
            return Err(NotNow.because(format!("failure {} is open", open.id), SEE_STATUS));
        }
        let claims = claims.into_iter().map(|claim| {
            let author = claim.raised_by.first().cloned().map_or(Author::Leader, Author::Worker);
            (author, Body::Claim(Box::new(Claim { cycle, ..claim })))
        });
        let sides = sides.into_iter().map(|side| {
            (
                side.held_by.first().cloned().map_or(Author::Leader, Author::Worker),
                Body::Position(Box::new(side)),
            )
        });
        // Skip questions that the user was already asked, by any worker, and the discussion's own.
        let mut known: BTreeSet<_> = self
            .questions()
            .filter(|(_, question)| question.to == Author::User)
            .map(|(_, question)| plain_words(&question.text))
            .chain(self.subject().map(|(_, subject)| plain_words(&subject.question)))
            .collect();
        let questions = asked
            .into_iter()
            .filter(|(_, question)| known.insert(plain_words(&question.text)))
            .map(|(worker, question)| (Author::Worker(worker), Body::Question(question)));
        Ok(Effect::Add(
            claims
                .chain(sides)
                .chain(questions)
                .chain([(Author::Leader, Body::CycleClosed { cycle })])
                .collect(),
        ))
    }

    fn withdraw(&self, id: EntryId, reason: String) -> Result<Effect, Refusal> {
        let earlier = self.last(|body| matches!(body, Body::Withdrawal { item, .. } if *item == id));
        let is_live = self.live_items().any(|entry| entry.id == id);
        match (
            Effect::add_unless_duplicate(
                earlier,
                Author::User,
                Body::Withdrawal { item: id.clone(), reason },
            ),
            earlier,
        ) {
            (stored @ Effect::AlreadyStored(_), _) => Ok(stored),
            (_, Some(earlier)) => Err(NotNow.because(
                format!("the draft moved: {id} was already withdrawn, by {}", earlier.id),
                READ_AGAIN,
            )),
            (added, None) if is_live => Ok(added),
            (_, None) => Err(Unknown.because(
                format!("there is no requirement or scope item {id}"),
                "`okstra discussion draft KEY` lists them, with ids that begin with N or B.",
            )),
        }
    }

    fn complete(&self, seen_version: &str, direction: String, risk: String) -> Result<Effect, Refusal> {
        let is_same = |revision: &Revision| {
            revision.draft_version.eq_ignore_ascii_case(seen_version.trim())
                && (&revision.direction, &revision.risk) == (&direction, &risk)
        };
        if let Some((same, _)) = self.revisions().find(|(_, revision)| is_same(revision)) {
            return Ok(Effect::AlreadyStored(same.id.clone()));
        }
        let obstacles: Vec<_> =
            self.stale_version_message(seen_version).into_iter().chain(self.obstacles()).collect();
        if !obstacles.is_empty() {
            let message = format!("the discussion cannot be completed:\n  {}", obstacles.join("\n  "));
            return Err(NotNow.because(message, format!("Resolve these first. {READ_AGAIN}")));
        }
        let revision = self.freeze(&self.next_id(prefix::REVISION), direction, risk);
        Ok(Effect::add_one(Author::User, Body::Revision(Box::new(revision))))
    }

    pub fn revision(&self, id: &EntryId) -> Result<&Revision, Refusal> {
        let found = self.revisions().find(|(entry, _)| entry.id == *id).map(|(_, revision)| revision);
        found.ok_or_else(|| {
            Unknown.because(format!("there is no revision {id}"), "See `okstra discussion revisions KEY`.")
        })
    }

    pub(super) fn require_newest(&self, id: &EntryId) -> Result<&Revision, Refusal> {
        let revision = self.revision(id)?;
        match self.newest_revision() {
            Some((newest, _)) if newest.id != *id => Err(NotNow.because(
                format!("{id} is not the newest revision"),
                format!("The newest is {}.", newest.id),
            )),
            _ => Ok(revision),
        }
    }

    fn reopen(&self, revision: EntryId, reason: String) -> Result<Effect, Refusal> {
        self.require_newest(&revision)?;
        let earlier = self.reopening();
        match (
            Effect::add_unless_duplicate(earlier, Author::User, Body::Reopened { revision, reason }),
            earlier,
        ) {
            (Effect::Add(_), Some(earlier)) => {
                Err(NotNow
                    .because(format!("the discussion was already reopened, by {}", earlier.id), SEE_STATUS))
            }
            (effect, _) => Ok(effect),
        }
    }
}
