//! Tells the kind of a failure from its message. Only failures are read this way, never an accepted answer.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use regex_lite::Regex;

use crate::engine::attempt::{Fault, FaultKind};
use crate::support::limits::{MIB, RESULT_BYTES};
use crate::support::text;
use crate::workers::job::End;

/// Longer output is an answer, which may quote anything, and not a provider's notice.
pub const NOTICE_BYTES: usize = 600;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("a fixed pattern")
}

static SIGNS: LazyLock<[(FaultKind, Regex); 3]> = LazyLock::new(|| {
    let login = [
        r"\b(status|error|http|code)\W{1,3}401\b|\b401\W{1,3}unauthori[sz]ed|not (logged|signed) in|please (run /login|log ?in)",
        r"(invalid|incorrect|missing|expired)[ _-](x-)?api[ _-]key|api key (is missing|not valid)|failed to authenticate",
        r"authentication[ _](failed|required|error)|unauthenticated|must specify the \w+_API_KEY|set an auth method",
        r"ineligible ?tier|no longer (supported|available) for .*(individual|consumer|tier)",
    ];
    let limit = r"usage[ _]limit|rate[ _]limit(ed| exceeded| reached|_e)|hit your .{0,20}limit|too many requests|\b(status|error|http|code)\W{1,3}429\b|quota (exceeded|exhausted)|exceeded your .{0,12}quota|exhausted your|resource[ _]exhausted";
    let model = r"(^|error: )model: \S+|model[ _]?not[ _]?found|(unknown|invalid|unsupported) model|model \S+ (does not exist|is not (supported|found)|not found)|models/\S+ is not found|issue with the selected model";
    [
        (FaultKind::NoLogin, pattern(&login.join("|"))),
        (FaultKind::UsageLimit, pattern(limit)),
        (FaultKind::UnknownModel, pattern(model)),
    ]
});

/// A fault of the kind that the HTTP status or else the wording shows, and otherwise a crash.
pub fn fault(message: &str, status: Option<u64>) -> Fault {
    let message = text::clip(message, NOTICE_BYTES);
    let kind = match status {
        Some(401) => FaultKind::NoLogin,
        Some(404) => FaultKind::UnknownModel,
        Some(429) => FaultKind::UsageLimit,
        _ => {
            SIGNS.iter().find(|(_, sign)| sign.is_match(&message)).map_or(FaultKind::Crash, |(kind, _)| *kind)
        }
    };
    Fault::new(kind, message)
}

pub fn from_last_words(end: &End, words: &str) -> Fault {
    let lines: Vec<_> = words.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut faults = lines.iter().rev().take(12).map(|line| fault(line, None));
    faults.find(|fault| fault.kind != FaultKind::Crash).unwrap_or_else(|| {
        let last = text::clip(&lines[lines.len().saturating_sub(3)..].join(" "), NOTICE_BYTES);
        Fault::new(FaultKind::Crash, if last.is_empty() { end.to_string() } else { format!("{end}: {last}") })
    })
}

/// Some CLIs print a usage limit in place of an answer and exit 0.
pub fn limit_in_place_of_answer(reply: &str, stderr: &str) -> Option<Fault> {
    let notice = if reply.trim().is_empty() { stderr } else { reply };
    let is_notice = notice.len() <= NOTICE_BYTES && !notice.contains('{');
    is_notice.then(|| fault(notice, None)).filter(|fault| fault.kind == FaultKind::UsageLimit)
}

pub fn result_too_large() -> String {
    format!("the result is over the limit of {} MiB", RESULT_BYTES / MIB)
}

/// When a limit lifts, from wording such as `try again in 5 minutes` or `resets 3pm (Asia/Seoul)`.
pub fn reset_time(message: &str, now: Timestamp, zone: TimeZone) -> Option<Timestamp> {
    static EPOCH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\||resets?[ _]?at\W{1,3})(\d{10})\b"));
    static STAMP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)"));
    static DELAY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:again|retry|resets?)[ -](?:in|after):? ((?:\d+(?:\.\d+)? ?(?:hours?|minutes?|mins?|seconds?|secs?|ms|h|m|s),? ?)+)",
        )
    });
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:again|resets?) (?:at )?(\d{1,2})(?::(\d\d))? ?([ap])m(?: \(([\w/+-]+)\))?")
    });

    if let Some(found) = EPOCH.captures(message) {
        return Timestamp::from_second(found[1].parse().ok()?).ok();
    }
    if let Some(found) = STAMP.find(message) {
        return found.as_str().parse().ok();
    }
    if let Some(found) = DELAY.captures(message) {
        return now.checked_add(found[1].trim_end_matches([' ', ',']).parse::<SignedDuration>().ok()?).ok();
    }
    let found = CLOCK.captures(message)?;
    let hour = found[1].parse::<i8>().ok()? % 12 + if found[3].eq_ignore_ascii_case("p") { 12 } else { 0 };
    let minute = found.get(2).map_or(Some(0), |minute| minute.as_str().parse().ok())?;
    let zone = found.get(4).and_then(|name| TimeZone::get(name.as_str()).ok()).unwrap_or(zone);
    let today = now
        .to_zoned_datetime(zone)
        .with()
        .time(jiff::civil::Time::new(hour, minute, 0, 0).ok()?)
        .build()
        .ok()?;
    Some(if today.timestamp() > now {
        today.timestamp()
    } else {
        today.checked_add(1.day()).ok()?.timestamp()
    })
}
