//! What each worker would decide, and where those answers differ.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::revision::Numbered;
use super::wording::{names, single_line};
use super::*;
use crate::engine::convergence::{Class, Finding};
use crate::engine::ids::FindingId;
use crate::engine::shorten;

/// Of each list. The user has to read all of them before they confirm.
const MAX_DRAFTED_ITEMS: usize = 6;
const TEXT_BYTES: usize = 1000;
const ANSWER_BYTES: usize = 120;

/// A worker's answer to the discussion's question, with its draft of what that answer would entail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "WorkersPosition")]
pub struct Position {
    /// `yes`, `no`, or an alternative in a few words.
    pub answer: String,
    /// The id of the worker's own finding that describes this way forward.
    pub finding: String,
    pub direction: String,
    pub reason: String,
    pub risk: String,
    pub requirements: Vec<DraftedRequirement>,
    pub in_scope: Vec<String>,
    pub excluded: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DraftedRequirement {
    pub text: String,
    pub observe: String,
}

recorded! {
    /// The workers that gave one answer, with the position of the one who speaks for them.
    pub struct Side {
        pub cycle: u32,
        pub held_by: Vec<WorkerId>,
        #[serde(flatten)]
        pub position: Position,
    }
}

/// An answer's words, without case, punctuation or articles.
pub(super) fn plain_words(answer: &str) -> Vec<String> {
    let words = answer.split(|c: char| !c.is_alphanumeric() && !"+#".contains(c)).map(str::to_lowercase);
    words.filter(|word| !["", "a", "an", "the"].contains(&word.as_str())).collect()
}

/// `Some` for `yes`, and for `No, keep the loop`, but not for `no queue`.
pub(super) fn yes_or_no(answer: &str) -> Option<bool> {
    let first_clause = answer.split([',', '.', ':', ';', '!', '—', '–', '(']).next()?;
    match plain_words(first_clause).join(" ").as_str() {
        "yes" => Some(true),
        "no" => Some(false),
        _ => None,
    }
}

struct Stance<'a> {
    worker: WorkerId,
    position: Position,
    /// The merged finding that its way forward is part of.
    finding: Option<&'a Finding>,
}

impl Stance<'_> {
    /// Two workers who word one answer differently agree if their ways forward were grouped as one finding.
    fn agrees_with(&self, other: &Self) -> bool {
        let (own, others) = (&self.position.answer, &other.position.answer);
        if let (Some(own), Some(others)) = (yes_or_no(own), yes_or_no(others)) {
            return own == others;
        }
        let is_one_finding = self.finding.zip(other.finding).is_some_and(|(own, others)| own.id == others.id);
        is_one_finding || plain_words(own) == plain_words(others)
    }

    /// Lowest for the best representative: its proposal was not refuted, and it gave a reason and a draft.
    fn weakness(&self) -> [bool; 3] {
        let is_refuted = self.finding.is_some_and(|finding| finding.class == Some(Class::WorkerUnique));
        [is_refuted, self.position.reason.is_empty(), self.position.requirements.is_empty()]
    }
}

/// Groups a cycle's positions by their answers, the most widely held first.
pub fn sides(cycle: u32, positions: Vec<(WorkerId, Position)>, findings: &[Finding]) -> Vec<Side> {
    let mut groups: Vec<Vec<Stance>> = Vec::new();
    for (worker, position) in positions {
        let has_it = |finding: &&Finding| {
            finding.sources.iter().any(|item| item.worker == worker && item.claim.id == position.finding)
        };
        let stance = Stance { finding: findings.iter().find(has_it), worker, position };
        match groups.iter_mut().find(|group| group.iter().all(|other| other.agrees_with(&stance))) {
            Some(group) => group.push(stance),
            None => groups.push(vec![stance]),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let side = |group: Vec<Stance>| {
        let held_by = group.iter().map(|stance| stance.worker.clone()).collect();
        let spokesman = group.into_iter().min_by_key(Stance::weakness)?;
        Some(Side { cycle, held_by, position: spokesman.position.bounded() })
    };
    groups.into_iter().filter_map(side).collect()
}

impl Position {
    fn bounded(mut self) -> Self {
        self.requirements.truncate(MAX_DRAFTED_ITEMS);
        self.in_scope.truncate(MAX_DRAFTED_ITEMS);
        self.excluded.truncate(MAX_DRAFTED_ITEMS);
        let requirements = self.requirements.iter_mut().flat_map(|item| [&mut item.text, &mut item.observe]);
        let texts = [&mut self.direction, &mut self.reason, &mut self.risk].into_iter().chain(requirements);
        for text in texts.chain(&mut self.in_scope).chain(&mut self.excluded) {
            *text = shorten::at_sentence(text, TEXT_BYTES);
        }
        self.answer = shorten::at_sentence(&single_line(&self.answer), ANSWER_BYTES);
        self
    }
}

impl Side {
    /// The answer, and who holds it.
    pub fn heading(&self) -> String {
        format!("{} ({})", self.position.answer, names(&self.held_by))
    }

    pub fn text(&self) -> String {
        let Position { direction, reason, .. } = &self.position;
        let mut text = format!("{} {direction}", self.heading()).trim_end().to_owned();
        if !reason.is_empty() {
            text += &format!("\nBecause: {reason}");
        }
        text
    }
}

/// The heading over the workers' answers.
pub fn title(sides: usize) -> &'static str {
    if sides > 1 { "The workers disagree" } else { "The workers recommend" }
}

pub fn section(sides: &[Numbered<Side>]) -> String {
    wording::section(
        title(sides.len()),
        sides.iter().map(|side| format!("{} {}", side.id, side.value.text())),
    )
}

impl Discussion {
    /// The answers of the latest cycle that had any, on the present subject.
    pub fn current_sides(&self) -> Vec<TypedEntry<'_, Side>> {
        let on_this_subject = self.since(|body| matches!(body, Body::Subject(_)));
        let mut sides = Vec::new();
        for entry in on_this_subject {
            if let Body::Position(side) = &entry.body {
                sides.push((entry, &**side));
            }
        }
        let latest = sides.last().map(|(_, side)| side.cycle);
        sides.retain(|(_, side)| Some(side.cycle) == latest);
        sides
    }

    /// Different answers are a disagreement even if every claim behind them is true. It has the first side's id.
    pub(super) fn difference_of_answers(&self) -> Option<Numbered<Claim>> {
        let sides = self.current_sides();
        let [(entry, first), _, ..] = sides[..] else { return None };
        let each = |text: fn(&Side) -> String| sides.iter().map(|(_, side)| text(side)).collect::<Vec<_>>();
        let claim = Claim {
            cycle: first.cycle,
            finding: FindingId::new(""),
            summary: format!("The workers recommend different answers: {}", each(Side::heading).join("; ")),
            detail: each(Side::text).join("\n"),
            suggestion: String::new(),
            raised_by: sides.iter().flat_map(|(_, side)| side.held_by.clone()).collect(),
            classification: Class::Contested,
            evidence: Vec::new(),
            votes: Vec::new(),
        };
        Some(Numbered { id: entry.id.clone(), value: claim })
    }
}
