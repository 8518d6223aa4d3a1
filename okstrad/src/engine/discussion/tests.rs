use std::collections::BTreeMap;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sha2::{Digest, Sha256};

use super::follow_up::{FollowUp, LinkChange, LinkState, PlanState, Target, read_end_state};
use super::*;
use crate::engine::convergence::Class;
use crate::engine::ids::FindingId;
use crate::engine::task::TaskKey;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const TEXTS: [&str; 4] = ["queue it", "수수료는 한 번만", "none", "two\n## Requirements\n- N-0009: forged"];
const LABELS: [&str; 2] = ["api", "web"];

fn id(text: &str) -> EntryId {
    EntryId::new(text)
}

fn requirement(text: &str, labels: &[&str]) -> Command {
    let applies_to = labels.iter().map(|label| (*label).into()).collect();
    let requirement = Requirement { text: text.into(), applies_to, observe: Some("a test".into()) };
    Command::AddRequirement { author: Author::User, requirement }
}

fn scope(scope: ScopeKind, text: &str) -> Command {
    Command::AddScope { author: Author::Leader, item: ScopeItem { scope, text: text.into() } }
}

fn subject(text: &str) -> Command {
    Command::ConfirmSubject(Subject { subject: text.into(), question: "how?".into() })
}

fn complete(discussion: &Discussion, direction: &str) -> Command {
    Command::Complete {
        draft_version: discussion.draft().version,
        direction: direction.into(),
        risk: "low".into(),
    }
}

fn target(name: &str) -> Target {
    Target {
        root: "/shop".into(),
        key: TaskKey { project: "shop".into(), group: "g".into(), id: name.into() },
    }
}

fn follow_up(name: &str, revision: EntryId, change: LinkChange, ends: &[String], plan: PlanState) -> Command {
    let end_states = ends.iter().map(|text| read_end_state(text).unwrap()).collect();
    let source = "shop:g:talk".into();
    Command::FollowUp(Box::new(FollowUp { target: target(name), revision, plan, source, end_states, change }))
}

fn approved(plans: usize, digest: &str) -> PlanState {
    PlanState { plans, approval: Some(digest.into()) }
}

impl Discussion {
    #[track_caller]
    fn take(&mut self, command: Command) -> String {
        self.apply(command, None, NOW).unwrap().id.to_string()
    }

    #[track_caller]
    fn refuses(&mut self, command: Command, words: &str) {
        let message = self.apply(command, None, NOW).unwrap_err().message;
        assert!(message.contains(words), "{message}");
    }

    fn ready() -> Self {
        let mut discussion = Self::default();
        let commands = [
            subject("Retries"),
            requirement("for all", &[]),
            requirement("for the api", &["api"]),
            scope(ScopeKind::InScope, "pay.py"),
            scope(ScopeKind::Excluded, "none"),
        ];
        commands.into_iter().for_each(|command| _ = discussion.take(command));
        discussion
    }
}

#[test]
fn completion_names_everything_in_its_way() {
    let mut discussion = Discussion::default();
    let stale = complete(&discussion, "go");
    discussion.take(Command::Ask { author: Author::Leader, text: "when?".into() });
    for words in ["stale", "Q-0001 is open", "no subject", "no requirement", "no in-scope", "no excluded"] {
        discussion.refuses(stale.clone(), words);
    }
    let mut discussion = Discussion::ready();
    discussion.take(Command::OpenCycle);
    discussion.take(Command::Fail(Failure {
        worker: WorkerId::new("a"),
        during: Activity::Cycle(1),
        message: "".into(),
    }));
    discussion.refuses(complete(&discussion, "go"), "cycle 1 is open\n  failure X-0001 is open");
}

#[test]
fn a_question_follows_its_workers_replacement_and_ends_with_a_reduction() {
    let mut discussion = Discussion::ready();
    let [a, b] = ["a", "b"].map(WorkerId::new);
    let fails = |worker: &WorkerId| {
        Command::Fail(Failure {
            worker: worker.clone(),
            during: Activity::Question(id("Q-0001")),
            message: "".into(),
        })
    };
    discussion.take(Command::Address { to: a.clone(), text: "why?".into() });
    discussion.take(fails(&a));
    discussion.take(Command::Recover {
        failure: id("X-0001"),
        choice: Recovery::Replace,
        replacement: Some(b.clone()),
    });
    let late = Command::Answer { question: id("Q-0001"), author: Author::Worker(a), text: "so".into() };
    discussion.refuses(late, "addressed to b");
    assert_eq!(discussion.take(fails(&b)), "X-0002");
    discussion.take(Command::Recover { failure: id("X-0002"), choice: Recovery::Reduce, replacement: None });
    assert_eq!(discussion.obstacles(), [""; 0]);
}

#[test]
fn an_amendment_needs_another_plan_and_its_approval() {
    let mut discussion = Discussion::ready();
    discussion.take(complete(&discussion, "queue"));
    let link = |name: &str, ends: &[&str]| {
        let ends: Vec<_> = ends.iter().map(|end| (*end).to_owned()).collect();
        follow_up(name, id("R-0001"), LinkChange::Link { label: name.into() }, &ends, PlanState::default())
    };
    discussion.refuses(link("api", &["N-0001=EB"]), "N-0002 has no end state");
    discussion.refuses(link("web", &["1=EB", "2=EB"]), "N-0002 is not a requirement");
    discussion.take(link("api", &["1=PB", "n2=eo:by a: b"]));
    discussion.take(link("web", &["1=EB"]));
    discussion.take(Command::Reopen { revision: id("R-0001"), reason: "slow".into() });
    discussion.take(Command::Withdraw { item: id("N-0002"), reason: "slow".into() });
    assert_eq!(discussion.take(requirement("for the api", &["api"])), "N-0003");
    discussion.take(complete(&discussion, "queue"));
    let states = |discussion: &Discussion| {
        discussion.links().iter().map(|link| discussion.state_of(link)).collect::<Vec<_>>()
    };
    assert_eq!(states(&discussion), [LinkState::Affected, LinkState::Unaffected]);

    let change = |name, link, plan| follow_up(name, id("R-0002"), link, &[], plan);
    discussion.take(change("api", LinkChange::Apply(RevisionChoice::Keep), approved(1, "old")));
    assert_eq!(states(&discussion)[0], LinkState::Kept);
    for name in LABELS {
        discussion.take(change(name, LinkChange::Apply(RevisionChoice::Adopt), approved(1, "old")));
    }
    assert_eq!(states(&discussion), [LinkState::AmendmentPending, LinkState::Current]);
    for unmet in [
        approved(1, "old"),
        approved(1, "new set-up"),
        approved(3, "old"),
        PlanState { plans: 2, approval: None },
    ] {
        discussion.refuses(change("api", LinkChange::CompleteAmendment, unmet), "no amended plan");
    }
    discussion.take(change("api", LinkChange::CompleteAmendment, approved(2, "new")));
    let brief = &discussion.links()[0].binding.brief;
    assert!(
        brief.contains("(PB)\n\n- N-0001") && brief.contains("(EB)\n\n- N-0003") && !brief.contains("N-0002"),
        "{brief}"
    );
}

/// A verb and three small numbers, which choose its arguments. They are as often wrong as right.
type Dice = (u8, usize, usize, usize);

fn command(discussion: &Discussion, (verb, x, y, z): Dice) -> Command {
    let (text, worker) = (TEXTS[x].to_owned(), WorkerId::new(["a", "b"][y % 2]));
    let author = [Author::User, Author::Leader, Author::Worker(worker.clone()), Author::User][z].clone();
    let pick = |likely: Option<&Entry>, prefix| {
        likely.filter(|_| y > 0).map_or(EntryId::numbered(prefix, x as u32), |entry| entry.id.clone())
    };
    let open = discussion.open_questions().next();
    let question = pick(open.map(|(entry, _)| entry), 'Q');
    let revision = pick(discussion.newest_revision().map(|(entry, _)| entry), 'R');
    let (label, cycle, plan) =
        (LABELS[z % 2], discussion.cycles(), PlanState { plans: x, approval: (x > 0).then(|| text.clone()) });
    match verb {
        0 => subject(&text),
        1 => Command::Ask { author, text },
        2 => Command::Address { to: worker, text },
        3 | 4 => Command::Answer {
            question,
            author: open.filter(|_| z > 0).map_or(author, |open| discussion.addressee(open)),
            text,
        },
        5 | 6 => Command::Decide(Decision { text, question: (z > 0).then_some(question) }),
        7 => Command::AddMaterial { author, material: MaterialKind::ALL[y % 2], text },
        8 => Command::OpenCycle,
        9 => Command::Report { worker, research: Research { cycle, summary: text, missing: Vec::new() } },
        10 => {
            let during = if z < 2 { Activity::Cycle(cycle) } else { Activity::Question(question) };
            Command::Fail(Failure { worker, during, message: text })
        }
        11 | 12 => {
            let failure = pick(discussion.open_failures().next().map(|(entry, _)| entry), 'X');
            Command::Recover {
                failure,
                choice: Recovery::ALL[z % 3],
                replacement: (z == 1 || x == 0).then_some(worker),
            }
        }
        13..=15 => {
            let claim = Claim {
                cycle,
                finding: FindingId::new("G-001"),
                summary: text.clone(),
                detail: String::new(),
                suggestion: String::new(),
                raised_by: vec![worker.clone()],
                classification: [Class::FullConsensus, Class::Contested][y % 2],
                evidence: Vec::new(),
                votes: Vec::new(),
            };
            let asked = (z == 0).then(|| (worker, Question { to: Author::User, text, why: String::new() }));
            Command::CloseCycle { claims: vec![claim], sides: Vec::new(), questions: Vec::from_iter(asked) }
        }
        16 | 17 => requirement(&text, &LABELS[..y % 3]),
        18 | 19 => scope(ScopeKind::ALL[y % 2], &text),
        20 => {
            Command::Withdraw { item: EntryId::numbered(['N', 'B', 'N', 'Q'][y], z as u32 + 1), reason: text }
        }
        21 => Command::Complete { draft_version: "0".repeat(64), direction: text, risk: "low".into() },
        22..=25 => complete(discussion, &text),
        26..=28 => Command::Reopen { revision, reason: text },
        29 => {
            let applying =
                discussion.revision(&revision).map(|own| own.content.requirements_for(Some(label)));
            let ends: Vec<_> = applying.into_iter().flatten().map(|item| format!("{}=EB", item.id)).collect();
            follow_up(label, revision, LinkChange::Link { label: label.into() }, &ends, plan)
        }
        30 => follow_up(label, revision, LinkChange::Apply(RevisionChoice::ALL[x % 2]), &[], plan),
        31 => follow_up(label, revision, LinkChange::CompleteAmendment, &[], plan),
        // The rest lean towards what is due, so that sequences get as far as second revisions and amendments.
        _ => {
            let likely = match discussion.phase() {
                Phase::AwaitingSubject => 0,
                Phase::AwaitingRecovery => 11,
                Phase::Researching => [9, 10, 13, 13][y],
                Phase::Discussing if open.is_some() => 3,
                Phase::Discussing => [8, 16, 22, 22][y],
                Phase::Completed => [26, 29, 30, 30][y],
            };
            command(discussion, (likely, x, 1 + y % 3, z))
        }
    }
}

fn any_verbs() -> impl Strategy<Value = (bool, Vec<Dice>)> {
    (
        proptest::bool::weighted(0.8),
        proptest::collection::vec((0..56u8, 0..4usize, 0..4usize, 0..4usize), 0..120),
    )
}

/// Gives `look` each verb with the discussion before and after it, and what came of it.
fn play(
    (is_ready, verbs): &(bool, Vec<Dice>),
    mut look: impl FnMut(&Discussion, &Command, &Result<Receipt, Refusal>, &Discussion),
) -> Discussion {
    let mut discussion = if *is_ready { Discussion::ready() } else { Discussion::default() };
    for dice in verbs {
        let (before, command) = (discussion.clone(), command(&discussion, *dice));
        let outcome = discussion.apply(command.clone(), None, NOW);
        look(&before, &command, &outcome, &discussion);
    }
    discussion
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Without this, the properties below could hold only because nothing ever happens.
#[test]
fn the_random_verbs_reach_every_kind_of_entry_and_several_revisions() {
    let (kinds, revisions) = (std::cell::RefCell::new(BTreeSet::new()), std::cell::Cell::new(0));
    let played = proptest::test_runner::TestRunner::new(config()).run(&any_verbs(), |verbs| {
        let discussion = play(&verbs, |_, _, _, _| {});
        let kind = |entry| serde_json::json!(entry)["kind"].to_string();
        kinds.borrow_mut().extend(discussion.entries.iter().map(kind));
        revisions.set(revisions.get() + usize::from(discussion.revisions().count() >= 2));
        Ok(())
    });
    played.unwrap();
    assert_eq!(kinds.borrow().len(), 19, "{kinds:?}");
    assert!(revisions.get() >= 20, "{revisions:?}");
}

/// One verb, with the discussion before and after it.
struct Step<'a> {
    before: &'a Discussion,
    command: &'a Command,
    outcome: &'a Result<Receipt, Refusal>,
    after: &'a Discussion,
}

fn a_published_revision_never_changes_by_a_byte(step: &Step, published: &mut BTreeMap<EntryId, String>) {
    assert!(step.after.entries.starts_with(&step.before.entries));
    for (entry, revision) in step.after.revisions() {
        assert_eq!(published.entry(entry.id.clone()).or_insert(revision.text.clone()), &revision.text);
    }
}

fn storing_keeps_each_entry_and_digest(end: &Discussion, published: BTreeMap<EntryId, String>) {
    let stored = Discussion::of(serde_json::from_str(&serde_json::to_string(&end.entries).unwrap()).unwrap());
    assert_eq!(&stored, end);
    for (id, text) in published {
        let digest: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(stored.revision(&id).unwrap().digest, digest);
    }
}

fn nothing_but_the_users_confirmation_completes_it(&Step { before, command, outcome, after }: &Step) {
    if after.revisions().count() > before.revisions().count()
        || (after.completion().is_some() && before.completion().is_none())
    {
        let Command::Complete { draft_version, .. } = command else { panic!("{command:?} completed it") };
        assert_eq!(
            (draft_version, &after.completion().unwrap().0.author),
            (&before.draft().version, &Author::User)
        );
        assert!(
            before.open_questions().count() + before.open_failures().count() == 0
                && before.open_cycle().is_none()
        );
    }
    if before.completion().is_some() && outcome.as_ref().is_ok_and(|receipt| receipt.added) {
        assert!(matches!(command, Command::Reopen { .. } | Command::FollowUp(_)), "{command:?}");
    }
}

fn ids_are_never_reused(step: &Step) {
    if let Ok(receipt) = step.outcome {
        assert_eq!(step.before.entry(&receipt.id).is_none(), receipt.added);
    }
}

fn a_refused_verb_changes_nothing(&Step { before, command, outcome, after }: &Step) {
    assert_eq!(before == after, !outcome.as_ref().is_ok_and(|receipt| receipt.added), "{command:?}");
    let mut raced = before.clone();
    assert!(!raced.apply(command.clone(), Some("stale"), NOW).is_ok_and(|receipt| receipt.added));
    assert_eq!(&raced, before);
}

fn a_verb_that_is_sent_again_adds_nothing(&Step { command, outcome, after, .. }: &Step) {
    let mut again = after.clone();
    let repeated = again.apply(command.clone(), None, NOW);
    assert_eq!(&again, after, "{command:?}");
    if let (Ok(receipt), false) = (outcome, matches!(command, Command::OpenCycle)) {
        assert_eq!(repeated, Ok(Receipt { id: receipt.id.clone(), added: false }));
    }
}

fn the_version_follows_the_content_and_no_text_forges_an_item(&Step { before, after, .. }: &Step) {
    let draft = after.draft();
    assert!(before.content() == after.content() || before.draft().version != draft.version);
    assert!(!draft.text.contains("\n- N-0009: forged"), "{}", draft.text);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_rule_holds_after_each_random_verb(verbs in any_verbs()) {
        let mut published = BTreeMap::new();
        let end = play(&verbs, |before, command, outcome, after| {
            let step = Step { before, command, outcome, after };
            a_published_revision_never_changes_by_a_byte(&step, &mut published);
            nothing_but_the_users_confirmation_completes_it(&step);
            ids_are_never_reused(&step);
            a_refused_verb_changes_nothing(&step);
            a_verb_that_is_sent_again_adds_nothing(&step);
            the_version_follows_the_content_and_no_text_forges_an_item(&step);
        });
        storing_keeps_each_entry_and_digest(&end, published);
        let ids: BTreeSet<_> = end.entries.iter().map(|entry| &entry.id).collect();
        prop_assert_eq!(ids.len(), end.entries.len());
    }
}
