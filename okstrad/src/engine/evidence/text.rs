//! Finds a quote in a file, and judges whether it is enough to point at one place.

use std::ops::Range;

use jsonc_parser::Scanner;
use jsonc_parser::tokens::Token;

const EXCERPT_LINES: usize = 20;
const EXCERPT_LINE_CHARS: usize = 240;
/// The most text, whitespace aside, that one ellipsis may stand for.
const GAP_BYTES: usize = 8 * 1024;
/// A quote with more matches than this needs the right line number.
const FEW_MATCHES: usize = 3;
const LINES_OF_SLACK: usize = 3;
/// Sizes of a quote without its whitespace.
const SLIGHT_BYTES: usize = 4;
const TELLING_BYTES: usize = 8;
/// Words that any program has. A quote of nothing else is evidence only as a whole line at its number.
pub const COMMON_WORDS: &str = "and async await break case catch class const continue def default do elif else end except \
    export false finally fn for from func function if import in int is let new nil none not null or pass private pub \
    public raise return self static string the then this throw true try var void while with";

/// A file's lines, and its text without whitespace so that a quote is found however it was wrapped.
pub struct IndexedText {
    text: String,
    lines: Vec<Range<usize>>,
    /// The text as it is, and for a notebook also as its cells read.
    views: Vec<View>,
}

struct View {
    squeezed: String,
    /// Where each line ends in `squeezed`.
    line_ends: Vec<usize>,
}

/// First and last line.
pub type Lines = (usize, usize);

pub struct Match {
    pub lines: Lines,
    /// False for a quote so slight that finding it proves nothing.
    pub is_specific: bool,
}

impl IndexedText {
    pub fn new(text: String) -> Self {
        let (mut lines, mut start) = (Vec::new(), 0);
        for whole in text.split_inclusive('\n') {
            lines.push(start..start + whole.lines().next().unwrap_or_default().len());
            start += whole.len();
        }
        Self { views: vec![View::of(text.lines())], text, lines }
    }

    pub fn of_file(path: &str, text: String) -> Self {
        let mut indexed = Self::new(text);
        if path.ends_with(".ipynb") {
            indexed.views.push(View::of(indexed.text.lines().map(json_strings)));
        }
        indexed
    }

    /// Lets quotes be found in another decoding of the same lines too.
    pub fn add_reading(&mut self, text: &str) {
        if text != self.text && text.lines().count() == self.line_count() {
            self.views.push(View::of(text.lines()));
        }
    }

    pub(super) fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// The match of `parts` that starts nearest to the `cited` lines.
    pub(super) fn find(&self, parts: &[String], cited: Lines) -> Option<Match> {
        self.views.iter().filter_map(|view| view.find(parts, cited)).min_by_key(|found| !found.is_specific)
    }

    pub(super) fn excerpt(&self, (first, last): Lines) -> String {
        let clip = |line: &str| match line.char_indices().nth(EXCERPT_LINE_CHARS) {
            Some((cut, _)) => format!("{}…", &line[..cut]),
            None => line.into(),
        };
        let lines = self.lines[first - 1..last].iter().map(|line| &self.text[line.clone()]);
        lines.take(EXCERPT_LINES).map(clip).collect::<Vec<_>>().join("\n")
    }
}

/// What the strings on a line of JSON say.
fn json_strings(line: &str) -> String {
    let (mut scanner, mut said) = (Scanner::new(line, &Default::default()), String::new());
    while let Ok(Some(token)) = scanner.scan() {
        if let Token::String(string) = token {
            said.push_str(&string);
        }
    }
    said
}

impl View {
    fn of(lines: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let (mut squeezed, mut line_ends) = (String::new(), Vec::new());
        for line in lines {
            squeezed.extend(line.as_ref().split_whitespace());
            line_ends.push(squeezed.len());
        }
        Self { squeezed, line_ends }
    }

    fn start_of(&self, line: usize) -> usize {
        let lines_before = line.saturating_sub(1).min(self.line_ends.len());
        lines_before.checked_sub(1).map_or(0, |index| self.line_ends[index])
    }

    fn lines_of(&self, span: &Range<usize>) -> Lines {
        let line_at = |offset| self.line_ends.partition_point(|end| *end <= offset) + 1;
        (line_at(span.start), line_at(span.end - 1))
    }

    fn find(&self, parts: &[String], cited: Lines) -> Option<Match> {
        let (at, longest) = parts.iter().enumerate().rev().max_by_key(|(_, part)| part.len())?;
        let whole = |start| self.widened(start..start + longest.len(), &parts[..at], &parts[at + 1..]);
        let from = self.start_of(cited.0);
        let onward = self.squeezed[from..].find(longest).and_then(|offset| whole(from + offset));
        let nearest = if onward.as_ref().is_some_and(|span| self.lines_of(span).0 <= cited.1) {
            onward
        } else {
            let reach = self.squeezed.floor_char_boundary(from + longest.len() - 1);
            let earlier = self.squeezed[..reach].rfind(longest).and_then(whole);
            onward.into_iter().chain(earlier).min_by_key(|span| self.lines_of(span).0.abs_diff(cited.0))
        }?;
        Some(Match {
            lines: self.lines_of(&nearest),
            is_specific: self.is_specific(longest, &nearest, cited),
        })
    }

    /// `span` with the parts that come before and after it.
    fn widened(&self, mut span: Range<usize>, before: &[String], after: &[String]) -> Option<Range<usize>> {
        for part in before.iter().rev() {
            let from = self.squeezed.floor_char_boundary(span.start.saturating_sub(GAP_BYTES + part.len()));
            span.start = from + self.squeezed[from..span.start].rfind(part)?;
        }
        for part in after {
            let reach = self.squeezed.floor_char_boundary(span.end + GAP_BYTES + part.len());
            span.end += self.squeezed[span.end..reach].find(part)? + part.len();
        }
        Some(span)
    }

    fn is_specific(&self, quote: &str, span: &Range<usize>, cited: Lines) -> bool {
        let (first, last) = self.lines_of(span);
        let is_whole_lines =
            span.len() == quote.len() && *span == (self.start_of(first)..self.line_ends[last - 1]);
        let is_at_its_number = cited.0 <= first && first <= cited.1 && cited.1 - cited.0 < EXCERPT_LINES;
        let words: Vec<_> =
            quote.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        if words.is_empty() || quote.chars().nth(1).is_none() {
            return false;
        }
        if is_whole_lines && is_at_its_number {
            return true;
        }
        let is_common = |word: &&str| COMMON_WORDS.split(' ').any(|common| common.eq_ignore_ascii_case(word));
        let is_rare = || self.squeezed.matches(quote).nth(FEW_MATCHES).is_none();
        match quote.len() {
            _ if words.iter().all(is_common) => false,
            TELLING_BYTES.. => {
                is_at_its_number || (cited.0 > 0 && first.abs_diff(cited.0) <= LINES_OF_SLACK) || is_rare()
            }
            SLIGHT_BYTES.. => (is_whole_lines || is_at_its_number || words.len() > 1) && is_rare(),
            _ => is_whole_lines && is_rare(),
        }
    }
}
