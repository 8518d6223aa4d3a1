//! The user's choice of a direction, which fills the draft in for them to confirm.

use super::RefusalKind::{NotNow, Unknown};
use super::position::{Position, plain_words, yes_or_no};
use super::rules::Effect;
use super::*;

const REPLACED: &str = "another direction was chosen";
/// After a yes or a no, these add a condition to the workers' own.
const RESERVATIONS: &[&str] = &["but", "except", "if", "only", "unless", "until", "without"];

recorded! {
    #[schemars(rename = "ChosenDirection")]
    pub struct Choice {
        pub direction: String,
        /// The workers' position that it takes up, if it is not the user's own.
        pub position: Option<EntryId>,
        /// As the workers drafted it. Empty if they did not.
        pub risk: String,
    }
}

/// Whether two directions differ only in case, spacing or a final full stop.
pub fn is_same_direction(one: &str, other: &str) -> bool {
    let plain = |text: &str| wording::single_line(text).trim_end_matches('.').to_lowercase();
    plain(one) == plain(other)
}

impl Discussion {
    /// The direction chosen since the last revision.
    pub fn current_choice(&self) -> Option<TypedEntry<'_, Choice>> {
        let since = self.since(|body| matches!(body, Body::Revision(_) | Body::Subject(_)));
        self.choices().next_back().filter(|(entry, _)| since.iter().any(|later| later.id == entry.id))
    }

    /// The direction that the user has already given: in a decision of this round, or else in the newest revision.
    pub fn direction_so_far(&self) -> Option<&str> {
        let this_round = self.since(|body| matches!(body, Body::Revision(_)));
        let decided = this_round.iter().rev().find_map(|entry| match &entry.body {
            Body::Choice(choice) => Some(&choice.direction),
            Body::Decision(Decision { text, question: None }) => Some(text),
            _ => None,
        });
        decided.or(self.newest_revision().map(|(_, revision)| &revision.direction)).map(String::as_str)
    }

    /// `words` are a position's id or its answer, or else the user's own direction.
    pub(super) fn choose(&self, words: &str) -> Result<Effect, Refusal> {
        if self.phase() != Phase::Discussing {
            let why = format!("no direction can be chosen while the discussion is {}", self.phase());
            return Err(NotNow.because(why, "See `okstra discussion status KEY`."));
        }
        let choice = self.choice_of(words)?;
        if let Some((entry, _)) = self.current_choice().filter(|(_, current)| **current == choice) {
            return Ok(Effect::AlreadyStored(entry.id.clone()));
        }
        let mut added = match self.choices().next_back() {
            // The user may have edited what was drafted for it.
            Some((_, earlier)) if is_same_direction(&earlier.direction, &choice.direction) => Vec::new(),
            _ => self.redraft(&choice),
        };
        added.push((Author::User, Body::Choice(choice)));
        Ok(Effect::Add(added))
    }

    fn choice_of(&self, words: &str) -> Result<Choice, Refusal> {
        let is_named = |(entry, side): &TypedEntry<Side>| {
            let is_bare = plain_words(words).len() == 1 && yes_or_no(words).is_some();
            words.eq_ignore_ascii_case(entry.id.as_str())
                || plain_words(words) == plain_words(&side.position.answer)
                || (is_bare && yes_or_no(words) == yes_or_no(&side.position.answer))
        };
        let Some((entry, side)) = self.current_sides().into_iter().find(is_named) else {
            if words.strip_prefix(['P', 'p']).is_some_and(|rest| rest.starts_with("-0")) {
                let why = format!("{words} is not one of the workers' current positions");
                return Err(Unknown.because(why, "`okstra discussion status KEY` lists them."));
            }
            let direction = self.in_full(words);
            if let Some((entry, side)) = self.side_agreeing_with(words) {
                return Ok(Choice {
                    direction,
                    position: Some(entry.id.clone()),
                    risk: side.position.risk.clone(),
                });
            }
            let unchanged =
                self.newest_revision().filter(|(_, last)| is_same_direction(&last.direction, &direction));
            let risk = unchanged.map(|(_, last)| last.risk.clone()).unwrap_or_default();
            return Ok(Choice { direction, position: None, risk });
        };
        let Position { answer, direction, risk, .. } = &side.position;
        let direction = if direction.is_empty() { self.in_full(answer) } else { direction.clone() };
        Ok(Choice { direction, position: Some(entry.id.clone()), risk: risk.clone() })
    }

    /// The position whose yes or no the user gives in their own words, as in `No, keep the loop` or `yes but not yet`.
    fn side_agreeing_with(&self, words: &str) -> Option<TypedEntry<'_, Side>> {
        let plain = plain_words(words);
        let before_a_reservation = plain.split(|word| is_a_reservation(word)).next()?.join(" ");
        let is_another_way = plain.iter().any(|word| word == "instead");
        let answer = yes_or_no(words).or(yes_or_no(&before_a_reservation)).filter(|_| !is_another_way)?;
        self.current_sides().into_iter().find(|(_, side)| yes_or_no(&side.position.answer) == Some(answer))
    }

    /// A bare yes or no would mean nothing in a follow-up's brief, so the question goes with it.
    fn in_full(&self, answer: &str) -> String {
        match (plain_words(answer).len(), yes_or_no(answer)) {
            (1, Some(is_yes)) => {
                format!("{} {}", self.content().question, if is_yes { "Yes." } else { "No." })
            }
            _ => answer.into(),
        }
    }

    /// Withdraws what was drafted for earlier choices, and adds what goes with this one. What the user wrote stays.
    fn redraft(&self, choice: &Choice) -> Vec<(Author, Body)> {
        let mut outdated = Vec::new();
        for (_, earlier) in self.choices() {
            outdated.extend([self.drafted_for(earlier), least_items_for(earlier)].concat());
        }
        let drafted = self.drafted_for(choice);
        let (mut entries, mut items) = (Vec::new(), Vec::new());
        for entry in self.live_items() {
            let is_among = |list: &[(Author, Body)]| list.iter().any(|(_, body)| *body == entry.body);
            if entry.author != Author::User && is_among(&outdated) && !is_among(&drafted) {
                entries.push((
                    Author::User,
                    Body::Withdrawal { item: entry.id.clone(), reason: REPLACED.into() },
                ));
            } else {
                items.push(entry.body.clone());
            }
        }
        for (author, item) in drafted {
            if !items.contains(&item) {
                items.push(item.clone());
                entries.push((author, item));
            }
        }
        let is_lacking = |(_, item): &(Author, Body)| items.iter().all(|other| !is_same_kind(other, item));
        entries.extend(least_items_for(choice).into_iter().filter(is_lacking));
        entries
    }

    /// The requirements and scope of the position that a choice takes up. The user's reservation is one more requirement.
    fn drafted_for(&self, choice: &Choice) -> Vec<(Author, Body)> {
        let entry = choice.position.as_ref().and_then(|id| self.entry(id));
        let Some(Entry { author, body: Body::Position(side), .. }) = entry else { return Vec::new() };
        let Position { requirements, in_scope, excluded, .. } = &side.position;
        let mut items: Vec<_> =
            requirements.iter().map(|item| requirement(&item.text, &item.observe)).collect();
        items.extend(
            in_scope.iter().filter(|text| fold(text) != "none").map(|text| scope(ScopeKind::InScope, text)),
        );
        items.extend(excluded.iter().map(|text| scope(ScopeKind::Excluded, text)));
        let is_reserved = !is_same_direction(&choice.direction, &side.position.direction)
            && !choice.direction.starts_with(&self.content().question)
            && plain_words(&choice.direction).iter().any(|word| is_a_reservation(word));
        let reservation = is_reserved.then(|| (Author::Leader, requirement(&choice.direction, "")));
        items.into_iter().map(|item| (author.clone(), item)).chain(reservation).collect()
    }
}

fn is_a_reservation(word: &str) -> bool {
    RESERVATIONS.contains(&word)
}

/// One item of each kind that a revision needs, for where nobody has written any.
fn least_items_for(choice: &Choice) -> Vec<(Author, Body)> {
    let items = [
        requirement(&choice.direction, ""),
        scope(ScopeKind::InScope, "What the direction needs"),
        scope(ScopeKind::Excluded, "none"),
    ];
    items.map(|item| (Author::Leader, item)).into()
}

fn requirement(text: &str, observe: &str) -> Body {
    let observe = Some(observe.to_owned()).filter(|how| !how.is_empty());
    Body::Requirement(Requirement { text: text.into(), applies_to: Vec::new(), observe })
}

fn scope(scope: ScopeKind, text: &str) -> Body {
    Body::Scope(ScopeItem { scope, text: text.into() })
}

fn is_same_kind(one: &Body, other: &Body) -> bool {
    match (one, other) {
        (Body::Scope(one), Body::Scope(other)) => one.scope == other.scope,
        _ => one.prefix() == other.prefix(),
    }
}
