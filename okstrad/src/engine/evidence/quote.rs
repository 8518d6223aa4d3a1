//! The ways in which a quote may be meant. Models copy from diffs and numbered listings, and leave parts out.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const GAP: &str = "…";

/// `2: `, `2 | `, `2→`, `L2:`, `[2] `, `2<tab>`, or grep's `pay.py:2:`, with any diff mark before it.
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([+-]?)[\s>]*(?:[^\s:]+\.\w+:|L|[Ll]ine |\[)?(\d+)(?: *[:|→│] ?|\t|[.)\]-]? |-|$)")
});
/// With the comment marks or brackets around it, as in `// ...` and `[…]`.
static ELLIPSIS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^[ \t]*(?://|#|--|/\*) ?(?:\.\.\.|…).*$|\[(?:\.\.\.|…)\]|/\* ?(?:\.\.\.|…) ?\*/|\.\.\.|…")
});

/// `<U+001B>` as the diff spells a control character, or `\xe9` as a tool spells a byte that is not UTF-8.
static CHARACTER_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"<U\+([0-9A-F]{4})>|\\x([0-9a-fA-F]{2})"));
/// What a model or a renderer may write for a character. `&amp;` is last, so that nothing is undone twice.
const TYPESET: &[(&str, &str)] = &[
    ("“", "\""),
    ("”", "\""),
    ("‘", "'"),
    ("’", "'"),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&#39;", "'"),
    ("&amp;", "&"),
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

/// Parts without whitespace, which the file must have in this order.
pub type Reading = Vec<String>;

/// The quote as written comes first, since code may itself start with `-` or a number, or hold `...`.
pub fn as_written(quote: &str) -> Reading {
    vec![quote.split_whitespace().collect()]
}

pub fn other_readings(quote: &str) -> Vec<Reading> {
    let mut spellings = vec![quote.to_owned()];
    for undo in [
        without_wrapping,
        without_markdown_on_each_line,
        without_escapes,
        with_plain_characters,
        without_line_numbers,
        one_side_of_a_diff,
    ] {
        let undone: Vec<_> = spellings.iter().filter_map(|spelling| undo(spelling)).collect();
        spellings.extend(undone);
    }
    let mut readings = vec![as_written(quote)];
    for spelling in &spellings {
        let parts = ELLIPSIS.split(spelling).flat_map(as_written).filter(|part| !part.is_empty()).collect();
        for reading in [as_written(spelling), parts] {
            if !reading.concat().is_empty() && !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings.split_off(1)
}

/// A fence, backticks or quotation marks around the whole.
fn without_wrapping(quote: &str) -> Option<String> {
    let quote = quote.trim();
    if let Some((_, body)) = quote.split_once('\n').filter(|_| quote.starts_with("```")) {
        return Some(body.trim_end_matches('`').into());
    }
    let pairs = [("```", "```"), ("``", "``"), ("`", "`"), ("\"", "\""), ("'", "'"), ("“", "”")];
    pairs.iter().find_map(|(open, close)| quote.strip_prefix(open)?.strip_suffix(close)).map(String::from)
}

/// A block quote, or lines that are each in backticks.
fn without_markdown_on_each_line(quote: &str) -> Option<String> {
    let lines = quote.lines().map(str::trim).filter(|line| !line.is_empty());
    let bare = lines.map(|line| line.strip_prefix('>').or_else(|| line.strip_prefix('`')?.strip_suffix('`')));
    Some(bare.collect::<Option<Vec<_>>>()?.join("\n"))
}

fn with_plain_characters(quote: &str) -> Option<String> {
    let decoded = CHARACTER_CODE.replace_all(quote, |found: &Captures| {
        let digits = found.get(1).or(found.get(2)).map_or("", |digits| digits.as_str());
        let character = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
        character.map_or_else(|| found[0].to_owned(), String::from)
    });
    let plain =
        TYPESET.iter().fold(decoded.into_owned(), |text, (typeset, plain)| text.replace(typeset, plain));
    (plain != quote).then_some(plain)
}

/// A quote that was escaped for JSON twice.
fn without_escapes(quote: &str) -> Option<String> {
    let plain = quote.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"");
    (plain != quote).then_some(plain)
}

fn without_line_numbers(quote: &str) -> Option<String> {
    let (mut lines, mut last_number) = (Vec::new(), None);
    for line in quote.lines() {
        let Some(prefix) = LINE_NUMBER.captures(line) else {
            lines.push(line.to_owned());
            continue;
        };
        let number: u64 = prefix[2].parse().ok()?;
        if last_number.replace(number).is_some_and(|last| number.saturating_sub(last) > 1) {
            lines.push(GAP.into());
        }
        lines.push(format!("{}{}", &prefix[1], &line[prefix[0].len()..]));
    }
    last_number.map(|_| lines.join("\n"))
}

/// The new side, or the old one if nothing is added.
fn one_side_of_a_diff(quote: &str) -> Option<String> {
    const HEADERS: &[&str] = &["diff --git ", "index ", "--- ", "+++ "];
    let is_header = |line: &&str| HEADERS.iter().any(|header| line.starts_with(header));
    let lines: Vec<_> =
        quote.lines().skip_while(is_header).filter(|line| !line.starts_with("\\ No newline")).collect();
    let (kept, other) = if lines.iter().any(|line| line.starts_with('+')) { ('+', '-') } else { ('-', '+') };
    let side =
        lines.iter().filter(|line| !line.starts_with(other)).map(|line| match line.strip_prefix(kept) {
            _ if line.starts_with("@@ ") => GAP,
            unmarked => unmarked.unwrap_or(line),
        });
    Some(side.collect::<Vec<_>>().join("\n")).filter(|side| side != quote)
}
