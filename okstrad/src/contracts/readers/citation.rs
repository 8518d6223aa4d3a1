//! Citations written in prose: `src/pay.py:41-43`, `src/pay.py#L41`, `src/pay.py line 41`.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::pattern;
use crate::engine::evidence::{Citation, Evidence};

static IN_PROSE: LazyLock<Regex> = LazyLock::new(|| {
    // Brackets belong to a path where they pair up within it, as in `app/(shop)/[id]/page.tsx`.
    let path = r#"(?:[^\s`"'()\[\]<>,;:|*]|\([^\s()`:]*\)|\[+[^\s\[\]`:]*\]+)+"#;
    let lines = r"\d+(?: ?[-–] ?L?\d+)?";
    let place = format!(r"({path})`?(?::L?|#L|,? \(?[Ll]ines? | L)({lines})(?::\d+)?");
    // Code counts as a quote only when nothing but punctuation parts it from the place.
    pattern(&format!("(://)?{place}`?(?:[ :—–)-]*`([^`]+)`)?"))
});
static LOCATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(.+?)(?::L?|#L)(\d+(?:C\d+)?(?:[-–]L?\d+(?:C\d+)?)?)(?::\d+)?$"));
static COLUMN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d)(?:[:C]|, col(?:umn)? )\d+"));

/// `41`, `L41` or `41-43`. A number too large to hold is a line that no file has.
pub fn lines(text: &str) -> (Option<usize>, Option<usize>) {
    let text = text.strip_suffix(".0").unwrap_or(text);
    if text.starts_with('-') {
        return (Some(0), None);
    }
    let text = COLUMN.replace_all(text, "$1");
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut numbers = numbers.map(|digits| digits.parse::<u32>().unwrap_or(u32::MAX) as usize);
    (numbers.next(), numbers.next())
}

/// A path, with or without lines after it, or a Markdown link to one.
pub fn from_location(location: &str) -> Citation {
    let link_target = || Some(location.strip_prefix('[')?.strip_suffix(')')?.split_once("](")?.1);
    let location = link_target().unwrap_or(location).trim_matches('`');
    let (path, (line, end_line)) = match LOCATION.captures(location) {
        Some(found) => (found[1].to_owned(), lines(&found[2])),
        None => (location.into(), (None, None)),
    };
    Citation { path, line, end_line, ..Default::default() }
}

pub fn looks_like_a_file(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let has_extension =
        name.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(|c: char| c.is_ascii_alphabetic()));
    has_extension || (word.contains('/') && name.contains(char::is_alphabetic)) || name.ends_with("file")
}

pub fn read_all(text: &str) -> Vec<Evidence> {
    let mut found: Vec<Citation> = Vec::new();
    let text = text.replace("file://", "");
    let mut from = 0;
    while let Some(place) = IN_PROSE.captures_at(&text, from) {
        // Code right after one place may be the next place, and not a quote.
        let quote = place.get(4).filter(|quote| {
            !LOCATION.captures(quote.as_str()).is_some_and(|next| looks_like_a_file(&next[1]))
        });
        from = quote.or(place.get(3)).map_or(text.len(), |last| last.end());
        if place.get(1).is_some() || !looks_like_a_file(&place[2]) {
            continue;
        }
        let (line, end_line) = lines(&place[3]);
        let quote = quote.map(|quote| quote.as_str().into());
        let cited = Citation { path: place[2].into(), line, end_line, quote, ..Default::default() };
        // A link gives one place twice: its short text, then its full target.
        let shortens = |earlier: &Citation| {
            earlier.line == line && earlier.quote.is_none() && cited.path.ends_with(&earlier.path)
        };
        found.pop_if(|earlier| shortens(earlier));
        found.push(cited);
    }
    found.into_iter().map(Evidence::File).collect()
}

/// For text that is given as evidence: its citations, a bare path, or else a note.
pub fn read_all_or_note(text: &str) -> Vec<Evidence> {
    let bare = text.trim().trim_matches('`');
    // Where nothing else is said, and it starts with a folder, the spaces are the path's own.
    let is_one_place = LOCATION.captures(bare).is_some_and(|place| {
        let first_word = place[1].split(' ').next().unwrap_or("");
        first_word.contains('/')
            && !place[1].contains([':', '`', '#'])
            && !first_word.contains('.')
            && looks_like_a_file(&place[1])
    });
    match read_all(text) {
        _ if is_one_place => vec![Evidence::File(from_location(bare))],
        cited if !cited.is_empty() => cited,
        _ if ["", "-", "—", "none", "n/a"].contains(&bare.to_lowercase().trim_end_matches('.')) => {
            Vec::new()
        }
        _ if looks_like_a_file(bare) && !bare.contains([' ', ':']) => {
            vec![Evidence::File(from_location(bare))]
        }
        _ => vec![Evidence::Note { note: text.trim().into() }],
    }
}
