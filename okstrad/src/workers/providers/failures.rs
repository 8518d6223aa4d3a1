//! Classifies a failure from its message. It is applied only to failures, never to an accepted answer.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use regex_lite::{Captures, Regex};

use crate::engine::attempt::{Fault, FaultKind};
use crate::support::limits::{MIB, RESULT_BYTES};
use crate::support::text;
use crate::workers::job::End;

/// Longer output is an answer, which may quote anything, and not a provider's notice.
pub const NOTICE_BYTES: usize = 600;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("a fixed pattern")
}

static FAULT_PATTERNS: LazyLock<[(FaultKind, Regex); 5]> = LazyLock::new(|| {
    let login = [
        r"\b(status|error|http|code)\W{1,3}401\b|\b401\W{1,3}unauthori[sz]ed|not (logged|signed) in|please (run /login|log ?in)",
        r"(invalid|incorrect|missing|expired)[ _-](x-)?api[ _-]key|api key (is missing|not valid)|failed to authenticate",
        r"authentication[ _](failed|required|error)|unauthenticated|must specify the \w+_API_KEY|set an auth method",
        r"ineligible ?tier|no longer (supported|available) for .*(individual|consumer|tier)",
    ];
    let billing = [
        r"credit balance is too low|out of credits|spend cap|insufficient[ _](quota|credits?|balance|funds)",
        r"quota exceeded\. check your plan|to use codex with your chatgpt plan|payment required",
    ];
    let overload = [
        r#"(^|[:\d] |"|(is|are|currently|temporarily) )overloaded(\b|_error)|service (is currently )?unavailable"#,
        r"\b(status|error|http|code)\W{1,3}(503|529)\b|experiencing high demand|model is at capacity",
    ];
    let limit = r"usage[ _]limit|rate[ _]limit(ed| exceeded| reached|_e)|hit your .{0,20}limit|too many requests|\b(status|error|http|code)\W{1,3}429\b|quota (exceeded|exhausted|reached)|out of extra usage|exceeded your .{0,12}quota|exhausted your|resource[ _]exhausted";
    let model = r"(^|error: )model: \S+|model[ _]?not[ _]?found|(unknown|invalid|unsupported) model|model \S+ (does not exist|is not (supported|found)|not found)|models/\S+ is not found|issue with the selected model";
    [
        (FaultKind::Billing, pattern(&billing.join("|"))),
        (FaultKind::NoLogin, pattern(&login.join("|"))),
        (FaultKind::UsageLimit, pattern(limit)),
        (FaultKind::Overloaded, pattern(&overload.join("|"))),
        (FaultKind::UnknownModel, pattern(model)),
    ]
});

/// Classifies by the HTTP status, or else by the wording. Anything unrecognised is a crash.
pub fn fault(message: &str, status: Option<u64>) -> Fault {
    let message = text::clip(message, NOTICE_BYTES);
    let kind_from_text =
        FAULT_PATTERNS.iter().find(|(_, regex)| regex.is_match(&message)).map(|(kind, _)| *kind);
    let kind = match status {
        // Vendors send these under any status, that of a usage limit included.
        _ if kind_from_text == Some(FaultKind::Billing) => FaultKind::Billing,
        Some(402) => FaultKind::Billing,
        Some(503 | 529) => FaultKind::Overloaded,
        Some(401) => FaultKind::NoLogin,
        Some(404) => FaultKind::UnknownModel,
        Some(429) => FaultKind::UsageLimit,
        _ => kind_from_text.unwrap_or(FaultKind::Crash),
    };
    Fault::new(kind, message)
}

/// Classifies a failed process from the last lines that it printed.
pub fn from_final_output(end: &End, output: &str) -> Fault {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut faults = lines.iter().rev().take(12).map(|line| fault(line, None));
    faults.find(|fault| fault.kind != FaultKind::Crash).unwrap_or_else(|| {
        let last = text::clip(&lines[lines.len().saturating_sub(3)..].join(" "), NOTICE_BYTES);
        Fault::new(FaultKind::Crash, if last.is_empty() { end.to_string() } else { format!("{end}: {last}") })
    })
}

/// Some CLIs print a usage limit in place of an answer and exit 0.
pub fn usage_limit_in_reply(reply: &str, stderr: &str) -> Option<Fault> {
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
            r"(?:again|retry|resets?)[ -](?:in|after):? ((?:\d+(?:\.\d+)? ?(?:weeks?|days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|ms|d|h|m|s),? ?(?:and )?)+)",
        )
    });
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"(?<month>[a-z]{3})[a-z]* (?<day>\d{1,2})(?:st|nd|rd|th)?,?(?: (?<year>\d{4}),?)?";
        let time = r"(?<hour>\d{1,2})(?::(?<minute>\d\d))?(?::\d\d)? ?(?<half>[ap]m)?";
        let zone = r"\((?<zone>[\w/+-]+)\)|(?<utc>UTC|GMT)";
        pattern(&format!(r"(?:again|resets?) (?:at |on )?(?:{date} (?:at )?)?{time} ?(?:{zone})?"))
    });

    if let Some(found) = EPOCH.captures(message) {
        return Timestamp::from_second(found[1].parse().ok()?).ok();
    }
    if let Some(found) = STAMP.find(message) {
        return found.as_str().parse().ok();
    }
    if let Some(found) = DELAY.captures(message) {
        let delay: Span = found[1].replace("and ", "").trim_end_matches([' ', ',']).parse().ok()?;
        return Some(now.to_zoned_datetime(TimeZone::UTC).checked_add(delay).ok()?.timestamp());
    }
    next_occurrence(&CLOCK.captures(message)?, now, zone)
}

/// The moment that a time of day names, with or without a date.
fn next_occurrence(found: &Captures, now: Timestamp, default_zone: TimeZone) -> Option<Timestamp> {
    let part = |name| found.name(name).map(|part| part.as_str());
    let hour: i8 = part("hour")?.parse().ok()?;
    let hour = match part("half") {
        Some(half) if half.eq_ignore_ascii_case("pm") => hour % 12 + 12,
        Some(_) => hour % 12,
        // A bare number is no time of day.
        None => part("minute").and(Some(hour))?,
    };
    let time = Time::new(hour, part("minute").unwrap_or("0").parse().ok()?, 0, 0).ok()?;
    let zone = part("zone").or(part("utc")).and_then(|name| TimeZone::get(name).ok()).unwrap_or(default_zone);
    let today = now.to_zoned_datetime(zone.clone()).date();
    let (date, period) = match part("month").zip(part("day")) {
        Some((month, day)) => {
            let year = part("year").map_or(today.year().to_string(), String::from);
            (Date::strptime("%b %d %Y", format!("{month} {day} {year}")).ok()?, 1.year())
        }
        None => (today, 1.day()),
    };
    let moment = date.to_datetime(time).to_zoned_datetime(zone).ok()?;
    let has_passed = moment.timestamp() <= now && part("year").is_none();
    Some(if has_passed { moment.checked_add(period).ok()? } else { moment }.timestamp())
}
