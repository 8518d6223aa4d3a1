//! Reads when a usage limit lifts from a provider's wording.

use std::sync::LazyLock;

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp, ToSpan};
use regex_lite::{Captures, Regex};

use super::failures::pattern;

/// Providers round a reset down to the minute, so one that has just passed is about to happen, and not a day away.
const JUST_PASSED: SignedDuration = SignedDuration::from_mins(15);
const WORDING_BYTES: usize = 120;
const MONTHS: &str = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";

/// Each abbreviation's offset in minutes. Those that several zones share, such as CST and IST, have their commonest.
const ZONES: &[(&str, i32)] = &[
    ("hst", -600),
    ("akst", -540),
    ("akdt", -480),
    ("pst", -480),
    ("pdt", -420),
    ("mst", -420),
    ("mdt", -360),
    ("cst", -360),
    ("cdt", -300),
    ("est", -300),
    ("edt", -240),
    ("brt", -180),
    ("bst", 60),
    ("cet", 60),
    ("cest", 120),
    ("eet", 120),
    ("eest", 180),
    ("msk", 180),
    ("ist", 330),
    ("sgt", 480),
    ("hkt", 480),
    ("awst", 480),
    ("jst", 540),
    ("kst", 540),
    ("aest", 600),
    ("aedt", 660),
    ("nzst", 720),
    ("nzdt", 780),
];

/// The words that introduce a reset. A time without them may be that of a line in a log.
static CUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"again|retry|reset|renew|refresh|resume|regain|available|until|wait|lifts|reached\|")
});

/// The part of `message` that says when the limit lifts.
pub fn wording(message: &str) -> Option<&str> {
    after_cues(message).find(|words| read(words, Timestamp::now(), &TimeZone::UTC).is_some())
}

/// When the limit lifts. `zone` is that of a time that names none.
pub fn time(message: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    after_cues(message).find_map(|words| read(words, now, zone))
}

/// Each cue, with the rest of its line.
fn after_cues(message: &str) -> impl Iterator<Item = &str> {
    CUE.find_iter(message).filter_map(|cue| {
        let rest = &message[cue.start()..];
        rest[..rest.floor_char_boundary(WORDING_BYTES)].lines().next()
    })
}

fn read(words: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    static EPOCH: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\D{0,30}(\d{10})(\d{3})?\b"));
    static SHORTENED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(r"\b({MONTHS}|sept|mon|tues?|wed|thu|thurs|fri|sat|sun)\.( \d| at |,)"))
    });
    let words = words.to_lowercase().replace(char::is_whitespace, " ").replace(".m.", "m");
    let words = SHORTENED.replace_all(&words, "$1$2");
    let sentence = words.split(". ").next()?;
    match EPOCH.captures(sentence) {
        Some(found) => Timestamp::from_second(found[1].parse().ok()?).ok(),
        None => match delay(sentence) {
            Some(delay) => Some(now.to_zoned_datetime(TimeZone::UTC).checked_add(delay).ok()?.timestamp()),
            None => moment(sentence, now, zone),
        },
    }
}

/// As in `in 2 days and 3 hours`, `in an hour`, `in 02:30:00`, `"retryDelay": "38s"` or `Retry-After: 120`.
fn delay(words: &str) -> Option<Span> {
    static WITH_UNITS: LazyLock<Regex> = LazyLock::new(|| {
        let unit = "months?|weeks?|days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|ms|w|d|h|m|s";
        pattern(&format!(r"^\D*?((?:\d+(?:\.\d+)? ?(?:{unit}),? ?(?:and )?)+)\b"))
    });
    static SECONDS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:retry-after|\w+_seconds)\W{1,5}(\d{1,8})(?:[^\d:/-]|$)"));
    static COUNTDOWN: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bin (\d+):(\d\d):(\d\d)\b"));
    let words = in_digits(words);
    let words = COUNTDOWN.replace(&words, "in ${1}h ${2}m ${3}s");
    match WITH_UNITS.captures(&words) {
        Some(found) => found[1].replace("and ", "").trim_end_matches([' ', ',']).parse().ok(),
        None => format!("{}s", &SECONDS.captures(&words)?[1]).parse().ok(),
    }
}

/// Turns `an hour` or `forty-five minutes` into `1 hour` or `45 minutes`.
fn in_digits(words: &str) -> String {
    const ONES: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                        sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    static SPELLED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(?:([a-z]+ty)[ -])?([a-z]+) (month|week|day|hour|minute|seconds)"));
    let value = |word: &str| {
        let place = |list: &str| list.split(' ').position(|known| known == word);
        place(ONES).or(place(TENS).map(|tens| tens * 10 + 20)).or(matches!(word, "a" | "an").then_some(1))
    };
    let words = words
        .replace("half an hour", "30 minutes")
        .replace("hour and a half", "hour 30 minutes")
        .replace("and a half hours", "hours 30 minutes");
    let replaced = SPELLED.replace_all(&words, |found: &Captures| {
        let tens = found.get(1).and_then(|tens| value(tens.as_str())).unwrap_or(0);
        value(&found[2]).map_or_else(|| found[0].to_owned(), |ones| format!("{} {}", tens + ones, &found[3]))
    });
    replaced.into_owned()
}

/// A date, a time of day or both. Where the words leave it open, it is the next such moment.
fn moment(words: &str, now: Timestamp, default_zone: &TimeZone) -> Option<Timestamp> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        let digits = r"(?<hour>\d{1,2})(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:\.\d+)?)?)?";
        pattern(&format!(r"(?:\b|t){digits} ?(?<half>[ap]m\b)?"))
    });
    let words = words.replace("midnight", "12am").replace("at noon", "at 12pm");
    let clock = CLOCK.captures_iter(&words).find_map(|found| Some((time_of_day(&found)?, found.get(0)?)));
    let zone = clock.and_then(|(_, found)| zone_named(&words[found.end()..]));
    let zone = zone.or_else(|| words.split('(').skip(1).find_map(zone_named));
    let zone = zone.unwrap_or_else(|| default_zone.clone());
    // What has just passed may belong to yesterday, or to last year.
    let earliest = if words.contains("tomorrow") { now } else { now.checked_sub(JUST_PASSED).ok()? };
    let today = earliest.to_zoned_datetime(zone.clone()).date();
    let (date, period) = date_named(&words, today).or(clock.map(|_| (today, 1.day())))?;
    let time = clock.map_or(Time::midnight(), |(time, _)| time);
    let moment = date.to_datetime(time).to_zoned_datetime(zone).ok()?;
    let has_passed = moment.timestamp().duration_until(now) > JUST_PASSED;
    Some(if has_passed { moment.checked_add(period).ok()? } else { moment }.timestamp())
}

fn time_of_day(found: &Captures) -> Option<Time> {
    let number = |name| found.name(name).and_then(|digits| digits.as_str().parse::<i8>().ok());
    let hour = match found.name("half").map(|half| half.as_str()) {
        Some("pm") => number("hour")? % 12 + 12,
        Some(_) => number("hour")? % 12,
        // A bare number is no time of day.
        None => number("minute").and(number("hour"))?,
    };
    Time::new(hour, number("minute").unwrap_or(0), number("second").unwrap_or(0), 0).ok()
}

/// The zone at the start of `words`: an offset, an abbreviation or a name such as `Asia/Seoul`.
fn zone_named(words: &str) -> Option<TimeZone> {
    static OFFSET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:utc|gmt)? ?([+-])(\d\d?):?(\d\d)?\b"));
    let fixed = |minutes: i32| Offset::from_seconds(minutes * 60).ok().map(TimeZone::fixed);
    let words = words.trim_start_matches([' ', '(']);
    if let Some(found) = OFFSET.captures(words) {
        let minutes: i32 = found.get(3).map_or("0", |digits| digits.as_str()).parse().ok()?;
        let minutes = found[2].parse::<i32>().ok()? * 60 + minutes;
        return fixed(if &found[1] == "-" { -minutes } else { minutes });
    }
    let name = words.split(|c: char| !c.is_ascii_alphanumeric() && !"/_+-".contains(c)).next()?;
    match (name, ZONES.iter().find(|(abbreviation, _)| *abbreviation == name)) {
        (_, Some((_, minutes))) => fixed(*minutes),
        ("z" | "utc" | "gmt", _) => Some(TimeZone::UTC),
        ("pt" | "pacific", _) => TimeZone::get("America/Los_Angeles").ok(),
        ("central", _) if words.contains("europe") => TimeZone::get("Europe/Berlin").ok(),
        ("mt" | "mountain", _) => TimeZone::get("America/Denver").ok(),
        ("ct" | "central", _) => TimeZone::get("America/Chicago").ok(),
        ("et" | "eastern", _) => TimeZone::get("America/New_York").ok(),
        _ => TimeZone::get(name).ok(),
    }
}

/// The date, and how much later it next occurs if the words leave that open.
fn date_named(words: &str, today: Date) -> Option<(Date, Span)> {
    static FORMS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
        let month = format!("(?<month>{MONTHS})[a-z]*");
        let (day, year) = (r"(?<day>\d{1,2})(?:st|nd|rd|th)?", r"(?:,? (?<year>\d{4}))?");
        [
            pattern(r"(?<year>\d{4})[-/](?<month>\d\d?)[-/](?<day>\d\d?)"),
            pattern(r"(?<month>\d\d?)/(?<day>\d\d?)/(?<year>\d{4})"),
            pattern(r"(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4})"),
            pattern(&format!(r" {day} (?:of )?{month}{year}")),
            pattern(&format!(r"\b{month} {day}\b{year}")),
            // With no year it needs other words around it, or it may be a count of tries.
            pattern(r"(?:\bon|resets|renews|until) (?<month>\d\d?)/(?<day>\d\d?)\b"),
            pattern(r" (?<month>\d\d?)/(?<day>\d\d?)(?: at|,)? \d\d?(?::\d\d| ?[ap]m)"),
        ]
    });
    static WEEKDAY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(mon|tue|wed|thu|fri|sat|sun)(?:(?:s|nes|rs|ur)?day|r?s)?\b"));

    if let Some(found) = FORMS.iter().find_map(|form| form.captures(words)) {
        let (year, period) = match found.name("year") {
            Some(year) => (year.as_str().to_owned(), Span::new()),
            None => (today.year().to_string(), 1.year()),
        };
        let written = format!("{year} {} {}", &found["month"], &found["day"]);
        let formats = ["%Y %b %d", "%Y %m %d", "%Y %d %m"].into_iter();
        let mut dates = formats.filter_map(|format| Date::strptime(format, &written).ok());
        // `1/4` is whichever of its two readings comes sooner.
        let date = match found.name("year") {
            Some(_) => dates.next(),
            None => dates.min_by_key(|date| (*date < today, *date)),
        };
        return date.map(|date| (date, period));
    }
    if words.contains("tomorrow") {
        return Some((today.tomorrow().ok()?, Span::new()));
    }
    let named = WEEKDAY.captures(words)?;
    let position =
        ["mon", "tue", "wed", "thu", "fri", "sat", "sun"].iter().position(|day| *day == &named[1])?;
    let weekday = Weekday::from_monday_zero_offset(position as i8).ok()?;
    Some((today.yesterday().ok()?.nth_weekday(1, weekday).ok()?, 1.week()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 24 * 60;

    #[test]
    fn reset_times_are_read_from_the_wording() {
        // A Thursday.
        let now: Timestamp = "2026-01-01T10:00:00Z".parse().unwrap();
        let mut wrong = Vec::new();
        for (message, expected) in [
            ("usage limit reached|1767265200", Some(60)),
            (r#"{"resets_at":1767265200000}"#, Some(60)),
            (r#"{"resets_in_seconds":7200}"#, Some(120)),
            (r#""retryDelay": "180s""#, Some(3)),
            ("Retry-After: 600", Some(10)),
            ("Retry-After: Fri, 02 Jan 2026 10:00:00 GMT", Some(DAY)),
            ("Try again in 1 hour 5 minutes.", Some(65)),
            ("Try again in about an hour.", Some(60)),
            ("Resets in 38m2s.", Some(38)),
            ("Please retry in 90.5s", Some(1)),
            ("try again in 2 days 3 hours.", Some(51 * 60)),
            ("try again in 1 day and 5 minutes", Some(DAY + 5)),
            ("2026-01-01T09:59:00Z ERROR usage limit. Try again in 3 hours", Some(180)),
            ("limit resets at 2026-01-01T12:00:00Z.", Some(120)),
            ("limit resets at 2026-01-01T12:00:00.25-01:30", Some(210)),
            ("You will regain access on 2026-01-03 at 00:00 UTC.", Some(38 * 60)),
            ("You can resume using this model at 1/2/2026, 3:36:33\u{202f}PM.", Some(DAY + 336)),
            ("You've hit your limit · resets 3pm", Some(300)),
            ("try again at 9:30 AM", Some(DAY - 30)),
            ("try again at 9:59 a.m.", Some(-1)),
            ("try again at Jan 2nd, 2026 2:49 AM.", Some(16 * 60 + 49)),
            ("try again on 2 January 2026 at 11:00", Some(DAY + 60)),
            ("resets January 2 at 7pm (Asia/Seoul)", Some(DAY)),
            ("resets 7pm on Jan 2", Some(DAY + 540)),
            ("resets Jan 1, 9am", Some(365 * DAY - 60)),
            ("resets on Jan 3", Some(38 * 60)),
            ("resets Mon 10am", Some(4 * DAY)),
            ("resets Thursday at 9am", Some(7 * DAY - 60)),
            ("limited until tomorrow at 11:00", Some(DAY + 60)),
            ("resets at midnight PST", Some(22 * 60)),
            ("resets at 15:30 UTC", Some(330)),
            ("resets at 20:00 (UTC+9)", Some(60)),
            ("resets at 8pm KST", Some(60)),
            ("Try again on Jan. 2 at 5 a.m. ET.", Some(DAY)),
            ("try again Tues at 10am", Some(5 * DAY)),
            ("resets 02.01.2026 11:00 CET", Some(DAY)),
            ("resets on the 3rd of January", Some(38 * 60)),
            ("resets at 7pm on Jan 2 (Asia/Seoul)", Some(DAY)),
            ("resets at 5am Central Time", Some(60)),
            ("resets in 02:30:00", Some(150)),
            ("try again in one month", Some(31 * DAY)),
            // It is just past midnight there, and a new year.
            ("resets 11:58pm HST", Some(-2)),
            ("resets Dec 31, 11:58pm HST", Some(-2)),
            ("resets tomorrow at 1am HST", Some(DAY + 60)),
            ("resets in two hours", Some(120)),
            ("resets in an hour and forty-five minutes", Some(105)),
            ("try again in half an hour", Some(30)),
            ("resets 1/4 at 9am", Some(3 * DAY - 60)),
            ("try again 4/1 at 9am", Some(3 * DAY - 60)),
            ("resets on 1/3", Some(38 * 60)),
            ("retrying 1/5", None),
            ("Try again 3 times.", None),
            ("Try again later. Your plan has 5 hours a day.", None),
        ] {
            let minutes = time(message, now, &TimeZone::UTC).map(|reset| now.duration_until(reset).as_mins());
            if minutes != expected {
                wrong.push((message, minutes));
            }
        }
        assert_eq!(wrong, []);
    }
}
