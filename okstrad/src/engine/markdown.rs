//! Escapes untrusted text for GitHub's Markdown.
//!
//! Backslashes stop Markdown's own syntax. They do not stop what GitHub finds in the rendered text: addresses, mentions,
//! references to issues, math and emoji. Those go into code spans, where it does not look.

use std::sync::LazyLock;

use regex_lite::Regex;

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\B(@)(\w)"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(#|\bgh-|/issues/|/pull/)(\d)"));
/// The words with which GitHub or GitLab closes the issue that follows.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(clos|fix|resolv|implement)(e|s|es|ed|ing)?\b[\s:]*(issues?\s+)?\S*(#|gh-|/issues/|/pull/)\d",
    )
});

/// cmark-gfm counts a fence's backticks up to 255, so a longer fence can be closed from inside.
const LONGEST_FENCE: usize = 255;

/// One line, for a paragraph, a heading, a list item or `table_cell`. Its code spans stay code.
pub fn inline(text: &str) -> String {
    let line = text.replace(['\n', '\r'], " ");
    let mut writer = Writer::default();
    let mut rest = line.trim();
    while let Some(start) = rest.find('`') {
        writer.prose(&rest[..start]);
        let (fence, after) = rest[start..].split_at(backticks_at(&rest[start..]));
        rest = match closing_fence(after, fence.len()) {
            Some(end) => {
                writer.code(&after[..end]);
                &after[end + fence.len()..]
            }
            None => {
                writer.literal(fence);
                after
            }
        };
    }
    writer.prose(rest);
    without_block_marker(writer.finish())
}

/// One line, all of it as code.
pub fn code(text: &str) -> String {
    let mut writer = Writer::default();
    writer.code(text.replace(['\n', '\r'], " ").trim());
    writer.finish()
}

/// Escapes the output of `inline` or `code` for a table cell, which `|` ends even inside a code span.
pub fn table_cell(markdown: &str) -> String {
    markdown.replace('|', "\\|")
}

pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    if longest >= LONGEST_FENCE {
        // No line that is indented this far closes a fence.
        return format!("```\n    {}\n```", text.replace('\r', "\n").replace('\n', "\n    "));
    }
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// Escapes each line, keeping the line breaks and the indentation.
pub fn lines(text: &str) -> String {
    let escaped = |line: &str| {
        let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
        format!("{}{}", &line[..indent], inline(line))
    };
    text.lines().map(escaped).collect::<Vec<_>>().join("\n")
}

/// For a commit message or a pull request's title, where a code span stops nothing. A zero-width space keeps it from
/// mentioning anybody or closing an issue. A mere reference stays, since a commit hook may ask for one.
pub fn inert_plain_text(text: &str) -> String {
    const PARTED: &str = "${1}\u{200b}${2}";
    let text = MENTION.replace_all(text, PARTED);
    if CLOSING.is_match(&text) { REFERENCE.replace_all(&text, PARTED).into() } else { text.into() }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

fn backticks_at(text: &str) -> usize {
    text.len() - text.trim_start_matches('`').len()
}

fn closing_fence(text: &str, length: usize) -> Option<usize> {
    let mut from = 0;
    loop {
        let start = from + text[from..].find('`')?;
        from = start + backticks_at(&text[start..]);
        if from - start == length {
            return Some(start);
        }
    }
}

/// Escapes what would begin a list, a rule or a table's second row.
fn without_block_marker(mut line: String) -> String {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let ends_marker = |rest: &str| rest.is_empty() || rest.starts_with([' ', '\t']);
    if line.starts_with(['-', '+', '=', ':']) {
        line.insert(0, '\\');
    } else if line.starts_with('|') {
        // `table_cell` would add a second backslash.
        line.replace_range(..1, "&#124;");
    } else if after_number.len() < line.len()
        && after_number.strip_prefix(['.', ')']).is_some_and(ends_marker)
    {
        line.insert(line.len() - after_number.len(), '\\');
    }
    line
}

/// Whether GitHub could make a link, a mention, a reference, math or an emoji of it.
fn is_special_on_github(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let has_number_after =
        |sign: &str| word.split(sign).skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_emoji = word.strip_prefix(':').is_some_and(|rest| rest.contains(':') && !rest.starts_with(':'));
    (word.len() > 1 && word.contains('@'))
        || word.contains('$')
        || word.contains("://")
        || word.contains("www.")
        || has_number_after("#")
        || has_number_after("gh-")
        || is_emoji
}

/// Builds escaped Markdown. Each code span has one backtick at each end and none inside, so no renderer can pair them
/// differently.
#[derive(Default)]
struct Writer {
    markdown: String,
    is_in_span: bool,
}

impl Writer {
    fn prose(&mut self, text: &str) {
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            let end = rest.find(|c: char| c.is_ascii_graphic() != first.is_ascii_graphic());
            let word;
            (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
            if !is_special_on_github(word) {
                self.literal(word);
                continue;
            }
            // Keep the surrounding punctuation out of the code span, unless it is part of what makes the word special.
            let opened = word.trim_start_matches(['(', '"', '\'']);
            let bare = opened.trim_end_matches([')', '"', '\'', '.', ',', ';']);
            let bare = if is_special_on_github(bare) { bare } else { opened };
            self.literal(&word[..word.len() - opened.len()]);
            self.code(bare);
            self.literal(&opened[bare.len()..]);
        }
    }

    fn literal(&mut self, text: &str) {
        let bytes = text.as_bytes();
        let is_alphanumeric = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
        for (at, c) in text.char_indices() {
            let is_markup = match c {
                '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '~' => true,
                '_' => at == 0 || !is_alphanumeric(at - 1) || !is_alphanumeric(at + 1),
                '&' => text[at + 1..].starts_with('#') || is_alphanumeric(at + 1),
                // It would begin a heading, or be dropped from the end of one.
                '#' => at == 0,
                _ => false,
            };
            self.set_span(false);
            if is_markup {
                self.markdown.push('\\');
            }
            self.markdown.push(c);
        }
    }

    fn code(&mut self, text: &str) {
        for c in text.chars() {
            if c == '`' {
                self.literal("`");
            } else {
                self.set_span(true);
                self.markdown.push(c);
            }
        }
    }

    fn set_span(&mut self, is_in_span: bool) {
        if self.is_in_span != is_in_span {
            self.markdown.push('`');
            self.is_in_span = is_in_span;
        }
    }

    fn finish(mut self) -> String {
        self.set_span(false);
        self.markdown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_stays_as_it_was_written() {
        for text in
            ["Call `add_fee(<x>)` once, in add_fee (pay.py:12)!", "C# & F# cost 1.5 | 2", "수수료가 `두` 번"]
        {
            assert_eq!(inline(text), text);
        }
    }

    #[test]
    fn a_title_mentions_nobody_and_closes_nothing() {
        for (text, inert) in [
            ("Fixes #12 and o/r#3 for @octocat", "Fixes #~12 and o/r#~3 for @~octocat"),
            ("fix: GH-4", "fix: GH-~4"),
            ("Closes\nhttps://e.invalid/o/r/issues/5", "Closes\nhttps://e.invalid/o/r/issues/~5"),
            ("Fix the fee (#12), as a@e.invalid asks", "Fix the fee (#12), as a@e.invalid asks"),
        ] {
            assert_eq!(inert_plain_text(text).replace('\u{200b}', "~"), inert);
        }
    }

    #[test]
    fn what_github_would_act_on_becomes_code() {
        assert_eq!(
            inline("Fixes #12, o/r#3 and GH-4 (ask @octocat). See https://e.invalid/a_b, $x$ or :tada:"),
            "Fixes `#12`, `o/r#3` and `GH-4` (ask `@octocat`). See `https://e.invalid/a_b`, `$x$` or `:tada:`"
        );
        assert_eq!(inline("1. [!NOTE] <b> `"), "1\\. \\[!NOTE\\] \\<b\\> \\`");
    }
}
