//! Severities as reviewers spell them. Where a spelling allows two, the higher is taken.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::pattern;
use crate::engine::results::Severity::{self, *};

/// Beyond the words that `Severity` itself parses. A phrase is written without its spaces.
const SYNONYMS: &[(Severity, &str)] = &[
    (
        Critical,
        "crit fatal catastrophic showstopper urgent highest veryhigh verysevere extreme extremelyhigh emergency \
         sev0 sev1 s0 s1 치명 치명적 긴급 심각 매우높음 致命 致命的 緊急 紧急 严重 嚴重 kritisch critique crítico \
         crítica critico critica bloquant критический критично критическая",
    ),
    (
        High,
        "severe serious important significant grave error blocking blockers mustfix sev2 s2 높음 중요 高 高危 重大 重要 \
         hoch schwer haute haut élevé élevée majeur majeure alto alta высокий высокая",
    ),
    (
        Medium,
        "med mid normal warning warn shouldfix sev3 s3 중간 보통 경고 中 中等 中危 警告 mittel moyen moyenne medio \
         media médio média средний средняя",
    ),
    (
        Low,
        "lowest verylow trivial nitpick cosmetic style suggestion nonblocking p4 sev4 s4 낮음 경미 사소 低 低危 軽微 \
         轻微 niedrig gering faible basse mineur mineure bajo baja baixo baixa низкий низкая",
    ),
    (Info, "information note notice hint fyi 정보 참고 情報 信息 提示"),
];
/// Words that may stand beside a severity without changing it.
const FILLER: &[&str] = &[
    "severity",
    "priority",
    "impact",
    "risk",
    "level",
    "to",
    "or",
    "issue",
    "issues",
    "findings",
    "possibly",
    "maybe",
    "borderline",
];
/// Severities that also open an ordinary remark, as in `Important: I ran no tests`.
const REMARK_LABELS: &[&str] = &["error", "important", "warning", "warn", "note", "notice", "suggestion"];
/// Longer text is prose, and only its start can be a severity.
const WORDS_READ: usize = 8;

static PART_BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"[(\[:,;.—–]| - "));
static BRACKETED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)[\[(]([^\[\]()`]{1,30})[\])]"));
static LEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([^:—–`]{1,30}?)(?::|\s*[—–]|\s-\s)"));

fn named(word: &str) -> Option<Severity> {
    let synonym = || SYNONYMS.iter().find(|(_, words)| words.split(' ').any(|known| known == word));
    word.parse().ok().or_else(|| synonym().map(|(severity, _)| *severity))
}

/// The highest of the severities that the text starts with, and whether it holds nothing else.
fn leading(text: &str) -> (Option<Severity>, bool) {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<_> = words.take(WORDS_READ).map(str::to_lowercase).collect();
    let (mut found, mut rest) = (Vec::new(), words.as_slice());
    while let Some(word) = rest.first() {
        let phrase = rest.get(1).and_then(|next| named(&format!("{word}{next}")));
        match phrase.or_else(|| named(word)) {
            Some(severity) => found.push(severity),
            None if FILLER.contains(&word.as_str()) => {}
            None => break,
        }
        rest = &rest[if phrase.is_some() { 2 } else { 1 }..];
    }
    (found.into_iter().min(), rest.is_empty())
}

/// Text that is a severity and nothing else: `High`, `Critical issues`, `medium_severity`.
pub fn alone(text: &str) -> Option<Severity> {
    let (severity, is_alone) = leading(text);
    severity.filter(|_| is_alone)
}

/// The value of a severity field: `High.`, `**major**`, `P1 (data loss)`, `Medium-High`, `8/10 (high)`.
pub fn parse_lenient(text: &str) -> Option<Severity> {
    let mut parts = PART_BREAK.split(text).take(WORDS_READ);
    let (first, is_alone) = leading(parts.next()?);
    // `Information disclosure` names a kind of fault, and does not rate it.
    let first = first.filter(|severity| is_alone || *severity != Info);
    first.into_iter().chain(parts.filter_map(alone)).min()
}

/// A tag such as `[P1]` or `(high)` at either end of a title, and the title without it.
pub fn tag_of(title: &str) -> Option<(Severity, String)> {
    BRACKETED.captures_iter(title).find_map(|found| {
        let tag = found.get(0)?;
        let (before, after) = (&title[..tag.start()], &title[tag.end()..]);
        // Inside a sentence only okstra's own words are tags, and `(error)` is a remark.
        let is_a_tag = |severity: &Severity| {
            !before.contains(char::is_alphabetic)
                || found[1].to_lowercase().ends_with(severity.as_str())
                || found[1].len() == 2
        };
        Some((alone(&found[1]).filter(is_a_tag)?, format!("{before}{after}").trim().into()))
    })
}

/// A title's first words, as in `High: the fee is doubled`.
pub fn prefix_of(title: &str) -> Option<Severity> {
    alone(&LEADING.captures(title)?[1])
}

pub fn opens_like_a_remark(title: &str) -> bool {
    LEADING
        .captures(title)
        .is_some_and(|found| REMARK_LABELS.contains(&found[1].trim().to_lowercase().as_str()))
}
