//! What the summary's marker holds, so that another machine can go on from the last review.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::marker;
use crate::engine::evidence::{Citation, Evidence, citations};
use crate::engine::finding_list::anchor::{Anchor, Fit, Spot};
use crate::engine::finding_list::identity::{self, Known, Raised};
use crate::engine::finding_list::recall::ListedReview;
use crate::engine::finding_list::update::listed_id;
use crate::engine::finding_list::{
    FindingList, FindingState, Happening, HistoryEntry, Listed, main_citation,
};
use crate::engine::reproduction::ReproStatus;
use crate::engine::shorten::at_sentence;

/// Why a finding has no test here.
pub const PROVEN_ELSEWHERE: &str = "it was reproduced on the machine that posted it, which has the test";
const TRIED_ELSEWHERE: &str = "its test stayed on the machine that posted it";
const UNTESTED_ELSEWHERE: &str = "it had no test on the machine that posted it";
const PLACES: usize = 3;
const BLAMED_FILES: usize = 10;
const PROSE_BYTES: usize = 600;
const BRIEF_BYTES: usize = 200;

/// Names a finding on any machine. Two machines can give one number to different findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub number: u32,
    pub raised: Timestamp,
}

impl Mark {
    pub fn of(listed: &Listed) -> Self {
        Self {
            number: listed.number,
            raised: listed.history.first().map(|entry| entry.at).unwrap_or_default(),
        }
    }

    pub fn in_list(self, list: &FindingList) -> Option<&Listed> {
        list.get(self.number).filter(|listed| Self::of(listed) == self)
    }

    pub(super) fn in_mut(self, list: &mut FindingList) -> Option<&mut Listed> {
        list.get_mut(self.number).filter(|listed| Self::of(listed) == self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub last_number: u32,
    pub review: ListedReview,
    pub findings: Vec<Listed>,
}

impl Memory {
    /// `findings` has those first that matter most. `scrub` takes out what others must not read.
    pub fn new(
        last_number: u32,
        review: ListedReview,
        findings: &[&Listed],
        scrub: impl Fn(&str) -> String,
    ) -> Self {
        let findings = findings.iter().map(|listed| portable(Listed::clone(listed), &scrub)).collect();
        let review = ListedReview { run: None, numbers: Default::default(), repeated: Vec::new(), ..review };
        Self { last_number, review, findings }
    }

    /// Whatever the comment holds, the result has no test, no edit and no commit's name that git could take for an
    /// option.
    pub fn read(summary: &str) -> Option<Self> {
        let Self { last_number, review, findings } = marker::read(marker::SUMMARY, summary)?;
        let is_an_id = |id: &String| id.len() >= 40 && id.chars().all(|c| c.is_ascii_hexdigit());
        let is_sound = review.commits.iter().chain([&review.subject.base, &review.head_commit]).all(is_an_id)
            && findings.iter().all(|listed| listed.number <= last_number)
            && last_number < u32::MAX / 2;
        is_sound.then(|| Self::new(last_number, review, &findings.iter().collect::<Vec<_>>(), str::to_owned))
    }

    /// The marker, in `max_bytes` at most. From the last finding on, they lose their detail and are then left out.
    pub fn marker(mut self, max_bytes: usize) -> String {
        let size = |listed: &Listed| marker::line("", listed).len();
        let mut excess = marker::line(marker::SUMMARY, &self).len().saturating_sub(max_bytes);
        for listed in self.findings.iter_mut().rev() {
            if excess > 0 {
                let before = size(listed);
                abridge(listed);
                excess = (excess + size(listed)).saturating_sub(before);
            }
        }
        while marker::line(marker::SUMMARY, &self).len() > max_bytes
            && let Some(dropped) = self.findings.pop()
        {
            // The next review must then look at the whole change to find it again.
            self.review.is_complete &= dropped.state != FindingState::Open;
        }
        marker::line(marker::SUMMARY, &self)
    }

    /// Whether `list` has every finding, as it does if they were posted from it.
    pub fn is_known_to(&self, list: &FindingList) -> bool {
        self.findings.iter().all(|listed| Mark::of(listed).in_list(list).is_some())
    }

    /// Adds the findings that `list` lacks. Posted numbers hold, so one of its own that is in the way gets another,
    /// unless it is the same defect as a posted one.
    pub fn add_to(&self, list: &mut FindingList, now: Timestamp) {
        let is_news = |listed: &&Listed| Mark::of(listed).in_list(list).is_none();
        let news: Vec<Listed> = self.findings.iter().filter(is_news).cloned().collect();
        let is_posted = |own: &Listed| self.findings.iter().any(|listed| Mark::of(listed) == Mark::of(own));
        let (mut kept, unposted): (Vec<_>, Vec<_>) =
            std::mem::take(&mut list.findings).into_iter().partition(is_posted);
        let raised: Vec<_> = unposted.iter().map(|own| Raised::from(&own.finding)).collect();
        let twins = identity::pair(&raised, &news.iter().map(as_known).collect::<Vec<_>>());

        list.last_number = list.last_number.max(self.last_number);
        for (mut own, twin) in unposted.into_iter().zip(twins) {
            let is_in_the_way = news.iter().any(|listed| listed.number == own.number);
            match twin {
                Some(_) if is_in_the_way => continue,
                Some(twin) if own.state == FindingState::Open => {
                    own.set_state(FindingState::Dismissed, &format!("it was posted as #{twin}"), None, now);
                }
                None if is_in_the_way => {
                    list.last_number += 1;
                    (own.number, own.finding.id) = (list.last_number, listed_id(list.last_number));
                }
                Some(_) | None => {}
            }
            own.finding.same_fix.take_if(|other| news.iter().any(|listed| listed.finding.id == *other));
            kept.push(own);
        }
        for mut listed in news {
            listed.history.iter_mut().take(1).for_each(|raised| raised.note = listed.finding.summary.clone());
            kept.push(listed);
        }
        kept.sort_by_key(|listed| listed.number);
        list.findings = kept;
    }
}

fn as_known(listed: &Listed) -> Known {
    let spot = |anchor: &Anchor| Spot {
        path: anchor.path.clone(),
        line: anchor.line,
        end_line: anchor.line,
        fit: Fit::Intact,
    };
    Known {
        number: listed.number,
        state: listed.state,
        severity: listed.finding.severity,
        summary: listed.finding.summary.clone(),
        path: main_citation(&listed.finding).map(|cited| cited.path.clone()),
        spots: listed.anchors.iter().map(spot).collect(),
        is_in_range: true,
        test_passes: false,
    }
}

/// Where a citation points, without the code.
fn place(cited: &Citation, scrub: &impl Fn(&str) -> String) -> Evidence {
    Evidence::File(Citation { path: scrub(&cited.path), quote: None, excerpt: None, ..cited.clone() })
}

/// A finding with its words, its places and how it was voted on, and with no code.
fn portable(mut listed: Listed, scrub: &impl Fn(&str) -> String) -> Listed {
    let finding = &mut listed.finding;
    if let Some(test) = finding.reproduction.take() {
        let is_proven = test.status == ReproStatus::Reproduced;
        finding.not_run = Some(if is_proven { PROVEN_ELSEWHERE } else { TRIED_ELSEWHERE }.into());
    }
    // The next machine needs only whether the prover gave a reason, and not its text.
    if let Some(why) = &mut finding.not_run
        && ![PROVEN_ELSEWHERE, TRIED_ELSEWHERE].contains(&why.as_str())
    {
        *why = UNTESTED_ELSEWHERE.into();
    }
    finding.intended_because.iter_mut().for_each(String::clear);
    finding.sources.clear();
    finding.ticket_ids.clear();
    for vote in &mut finding.votes {
        let best = citations(&vote.evidence).min_by_key(|cited| !cited.is_sound());
        let best = best.map(|cited| place(cited, scrub));
        (vote.reason, vote.evidence) = (String::new(), Vec::from_iter(best));
    }
    keep_places(&mut listed, PLACES, scrub);
    listed.raised_on.blamed_files.truncate(BLAMED_FILES);

    // The first entry names it, and the last change of state is why it has that state.
    let mut history = std::mem::take(&mut listed.history).into_iter();
    listed.history.extend(history.next().map(|first| HistoryEntry { note: String::new(), ..first }));
    listed.history.extend(history.rfind(|entry| entry.what != Happening::Reworded));

    let finding = &mut listed.finding;
    let texts = [&mut finding.summary, &mut finding.detail, &mut finding.suggestion].into_iter();
    for text in texts.chain(listed.history.iter_mut().map(|entry| &mut entry.note)) {
        *text = at_sentence(&scrub(text), PROSE_BYTES);
    }
    listed
}

/// Keeps the first anchors with their citations, and the main citation.
fn keep_places(listed: &mut Listed, most: usize, scrub: &impl Fn(&str) -> String) {
    let mut places = Vec::new();
    listed.anchors.retain_mut(|anchor| match listed.finding.evidence.get(anchor.evidence) {
        Some(Evidence::File(cited)) if places.len() < most => {
            anchor.evidence = places.len();
            places.push(place(cited, scrub));
            true
        }
        _ => false,
    });
    let main = main_citation(&listed.finding).map(|cited| place(cited, scrub));
    places.extend(main.filter(|main| !places.contains(main)));
    listed.finding.evidence = places;
}

/// Keeps only what identifies the finding and what `--fail-on` needs.
fn abridge(listed: &mut Listed) {
    keep_places(listed, 1, &str::to_owned);
    let finding = &mut listed.finding;
    finding.severity = finding.gate_severity();
    finding.summary = at_sentence(&finding.summary, BRIEF_BYTES);
    (finding.detail, finding.suggestion, finding.votes) = Default::default();
}
