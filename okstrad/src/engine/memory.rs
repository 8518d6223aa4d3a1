//! Tokenizes text for the Memory Book's full-text search.
//!
//! Korean joins particles to its words, and Chinese and Japanese have no spaces, so those scripts are indexed as
//! overlapping pairs of letters. SQLite's own trigrams would miss every word of two syllables.

use std::collections::BTreeSet;

/// A request's words past this many add little to finding what it is about.
const MAX_REQUEST_WORDS: usize = 48;

/// Korean particles and verb endings, longest first.
const PARTICLES: &[&str] = &[
    "에서는",
    "으로는",
    "에서",
    "에게",
    "으로",
    "부터",
    "까지",
    "에는",
    "처럼",
    "하는",
    "하기",
    "하고",
    "해야",
    "한다",
    "은",
    "는",
    "이",
    "가",
    "을",
    "를",
    "의",
    "에",
    "와",
    "과",
    "로",
    "도",
    "만",
];

const COMMON_WORDS: &str = "about add after all also and any are before been but can code could does each for from \
    has have how into its make may more must need new not now only our out should some than that the their them then \
    there these they this too use want was were what when where which who why will with would you your \
    어떻게 무엇 그리고 하지만 있는 없는 대한 위한 해주세요 합니다 있습니다";

fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '가'..='힣')
}

/// Composes Korean syllables from their letters, since text from macOS may be decomposed.
fn compose_hangul(text: &str) -> String {
    let mut joined = String::new();
    for c in text.chars() {
        let (last, next) = (joined.chars().next_back().map_or(0, u32::from), u32::from(c));
        let syllable = match (last, next) {
            (0x1100..=0x1112, 0x1161..=0x1175) => Some(0xAC00 + ((last - 0x1100) * 21 + next - 0x1161) * 28),
            (0xAC00..=0xD7A3, 0x11A8..=0x11C2) if (last - 0xAC00) % 28 == 0 => Some(last + next - 0x11A7),
            _ => None,
        };
        let syllable = syllable.and_then(char::from_u32).inspect(|_| _ = joined.pop());
        joined.push(syllable.unwrap_or(c));
    }
    joined
}

/// Runs of letters and digits, split again where the script changes, as in `API를`.
fn words(text: &str) -> Vec<String> {
    let letters: Vec<char> = compose_hangul(text).to_lowercase().chars().collect();
    let runs =
        letters.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric() && is_cjk(*a) == is_cjk(*b));
    runs.filter(|run| run[0].is_alphanumeric()).map(String::from_iter).collect()
}

fn pairs(word: &str) -> Vec<String> {
    word.chars().collect::<Vec<_>>().windows(2).map(String::from_iter).collect()
}

/// What is put in the index for a text.
pub fn index_terms(text: &str) -> String {
    let terms = |word: String| match word.chars().next_back().filter(|last| is_cjk(*last)) {
        // The last letter too, so that a search for one letter finds it there.
        Some(last) => [pairs(&word), vec![last.into()]].concat(),
        None => vec![word],
    };
    words(text).into_iter().flat_map(terms).collect::<Vec<_>>().join(" ")
}

fn without_particle(word: &str) -> &str {
    let stems = PARTICLES.iter().filter_map(|particle| word.strip_suffix(particle));
    stems.into_iter().find(|stem| stem.chars().count() >= 2).unwrap_or(word)
}

/// An FTS5 phrase. It holds only letters and digits, so no text can be read as query syntax.
fn phrase(word: &str) -> String {
    match pairs(word) {
        _ if !word.starts_with(is_cjk) => format!("\"{word}\""),
        none if none.is_empty() => format!("\"{word}\"*"),
        pairs => format!("\"{}\"", pairs.join(" ")),
    }
}

/// The FTS5 query for entries with every word of `text`. `None` if it has no words.
pub fn search_query(text: &str) -> Option<String> {
    let words = words(text);
    // A particle after a Latin word is split off as a word, and carries no meaning for the search.
    let significant = words.iter().filter(|word| words.len() == 1 || !PARTICLES.contains(&word.as_str()));
    let phrases: Vec<_> = significant.map(|word| phrase(without_particle(word))).collect();
    (!phrases.is_empty()).then(|| phrases.join(" AND "))
}

/// One FTS5 query for each word that says what a request is about.
pub fn request_queries(request: &str) -> Vec<String> {
    let is_significant = |word: &&str| {
        word.chars().count() >= if word.starts_with(is_cjk) { 2 } else { 3 }
            && !word.chars().all(|c| c.is_ascii_digit())
            && !PARTICLES.contains(word)
            && COMMON_WORDS.split_whitespace().all(|common| common != *word)
    };
    let prose: Vec<_> = request.lines().filter(|line| !line.starts_with("## ")).take(200).collect();
    let (words, mut seen) = (words(&prose.join("\n")), BTreeSet::new());
    let significant = words.iter().map(|word| without_particle(word)).filter(is_significant);
    significant.filter(|word| seen.insert(*word)).take(MAX_REQUEST_WORDS).map(phrase).collect()
}

/// Whether enough of a request's words were found. One is chance unless the request is very short, and a long request
/// needs more.
pub fn is_match(words_found: usize, words_asked: usize) -> bool {
    words_found >= if words_asked <= 2 { 1 } else { (words_asked / 8).max(2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn korean_is_indexed_in_pairs_however_it_was_typed() {
        assert_eq!(index_terms("수수료는 API를"), "수수 수료 료는 는 api 를");
        assert_eq!(index_terms("\u{1100}\u{1167}\u{11af}\u{110c}\u{1166}"), index_terms("결제"));
        assert_eq!(search_query("수수료를 돈").unwrap(), "\"수수 수료\" AND \"돈\"*");
    }

    #[test]
    fn no_text_becomes_query_syntax() {
        assert_eq!(search_query("a\" OR (b* -c:").unwrap(), "\"a\" AND \"or\" AND \"b\" AND \"c\"");
        assert_eq!(search_query("\"*()"), None);
    }

    #[test]
    fn a_request_is_matched_by_its_telling_words() {
        assert_eq!(request_queries("Why is the fee, the FEE, 2026 결제가"), ["\"fee\"", "\"결제\""]);
        assert_eq!(
            [is_match(1, 2), is_match(1, 3), is_match(2, 3), is_match(2, 48)],
            [true, false, true, false]
        );
    }
}
