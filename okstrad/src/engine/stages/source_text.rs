//! Just enough of a source file's structure to find its tests: where its comments, strings and indented blocks are.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    Rust,
    Go,
    JavaScript,
    Ruby,
    /// Java, Kotlin and C#.
    Annotated,
    Shell,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "py" => Self::Python,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "rb" => Self::Ruby,
            "java" | "kt" | "cs" => Self::Annotated,
            "sh" | "bash" | "bats" => Self::Shell,
            _ => return None,
        })
    }

    pub fn has_hash_comments(self) -> bool {
        matches!(self, Self::Python | Self::Ruby | Self::Shell)
    }

    /// The length of the comment that `rest` starts with.
    fn comment(self, rest: &str) -> Option<usize> {
        let uses_hashes = self.has_hash_comments();
        if rest.starts_with(if uses_hashes { "#" } else { "//" }) {
            return Some(rest.find('\n').unwrap_or(rest.len()));
        }
        (!uses_hashes && rest.starts_with("/*")).then(|| rest.find("*/").map_or(rest.len(), |end| end + 2))
    }

    /// The length of the string that `rest` starts with.
    fn string(self, rest: &str) -> Option<usize> {
        if self == Self::Rust {
            if let Some(after) = rest.strip_prefix('r') {
                let hashes = &after[..after.len() - after.trim_start_matches('#').len()];
                let content = after[hashes.len()..].strip_prefix('"')?;
                return Some(content.find(&format!("\"{hashes}"))? + 2 * hashes.len() + 3);
            }
            // Otherwise it is a lifetime.
            if rest.starts_with('\'') && !rest.starts_with("'\\") && rest.chars().nth(2) != Some('\'') {
                return None;
            }
        }
        let has_triple_quotes = matches!(self, Self::Python | Self::Annotated);
        let quotes = ["\"\"\"", "'''", "\"", "'", "`"].into_iter();
        let quote = quotes
            .filter(|quote| has_triple_quotes || quote.len() == 1)
            .find(|quote| rest.starts_with(quote))?;
        let spans_lines = quote.len() > 1 || quote == "`" || self == Self::Rust;
        let mut inside = rest.char_indices().skip(quote.len());
        while let Some((at, c)) = inside.next() {
            if rest[at..].starts_with(quote) {
                return Some(at + quote.len());
            } else if c == '\\' && (self, quote) != (Self::Go, "`") {
                inside.next();
            } else if c == '\n' && !spans_lines {
                break;
            }
        }
        None
    }
}

/// Three views of one file, in which every byte has the same place.
pub struct Source<'a> {
    pub language: Language,
    pub text: &'a str,
    /// With spaces for comments.
    pub code: String,
    /// Also with `_` for what is inside each string, its line breaks included.
    pub shape: String,
    /// The lines of `shape` that are not blank.
    lines: Vec<Range<usize>>,
}

impl<'a> Source<'a> {
    pub fn new(language: Language, text: &'a str) -> Self {
        let (mut code, mut shape) = (String::new(), String::new());
        while let Some(next) = text[code.len()..].chars().next() {
            let rest = &text[code.len()..];
            let comment =
                language.comment(rest).filter(|_| language != Language::Shell || !code.ends_with('$'));
            if let Some(length) =
                comment.or((next == '\u{feff}' && code.is_empty()).then_some(next.len_utf8()))
            {
                // A byte-order mark must not look like indentation.
                let fill = |byte: u8| if byte == b'\n' || comment.is_none() { '\n' } else { ' ' };
                code.extend(rest[..length].bytes().map(fill));
                shape.extend(rest[..length].bytes().map(fill));
            } else if let Some(length) = language.string(rest) {
                code += &rest[..length];
                shape += &format!("\"{}\"", "_".repeat(length - 2));
            } else {
                code.push(next);
                shape.push(next);
            }
        }
        let (mut lines, mut start) = (Vec::new(), 0);
        for line in shape.split_inclusive('\n') {
            lines.extend((!line.trim().is_empty()).then_some(start..start + line.len()));
            start += line.len();
        }
        Self { language, text, code, shape, lines }
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// The shape of a line, without its indentation.
    pub fn line(&self, number: usize) -> &str {
        self.shape[self.lines[number].clone()].trim()
    }

    pub fn indent(&self, number: usize) -> usize {
        let line = &self.shape[self.lines[number].clone()];
        line.len() - line.trim_start().len()
    }

    /// The bytes of these lines.
    pub fn span(&self, lines: &Range<usize>) -> Range<usize> {
        self.lines[lines.start].start..self.lines[lines.end - 1].end
    }

    /// Whether the line is only a decorator or an attribute, or the start of one.
    pub fn is_annotation(&self, number: usize) -> bool {
        let line = self.line(number);
        let is_one = line.starts_with('@')
            || line.starts_with("#[")
            || (self.language == Language::Annotated && line.starts_with('['));
        is_one && !line.ends_with([';', '}']) && (self.language == Language::Python || !line.ends_with('{'))
    }

    /// The end of the line's statement, with all that is indented under it.
    fn end_of_statement(&self, first: usize) -> usize {
        let continues = |number: &usize| {
            let line = self.line(*number);
            let closes = line.starts_with([')', ']', '}', '{']) || line == "end" || line.starts_with("where");
            self.indent(*number) > self.indent(first)
                || (self.indent(*number) == self.indent(first) && closes)
        };
        (first + 1..self.lines.len()).find(|number| !continues(number)).unwrap_or(self.lines.len())
    }

    /// The statements that these lines consist of.
    pub fn blocks(&self, lines: Range<usize>) -> Vec<Block> {
        let (mut blocks, mut start) = (Vec::new(), lines.start);
        while start < lines.end {
            let mut head = start;
            while self.is_annotation(head) && self.end_of_statement(head) < lines.end {
                head = self.end_of_statement(head);
            }
            let end = self.end_of_statement(head).min(lines.end);
            blocks.push(Block { lines: start..end, head });
            start = end;
        }
        blocks
    }
}

pub struct Block {
    /// With its annotations.
    pub lines: Range<usize>,
    /// The first line after those.
    pub head: usize,
}
