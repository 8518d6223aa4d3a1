//! Tells a test that loads the code and then searches its text from one that runs it: only the first notices a comment.

use std::sync::LazyLock;

use imara_diff::{Algorithm, Diff, InternedInput};
use regex_lite::Regex;

use super::reproduction::Repro;
use super::stages::source_text::{Language, Source};

static GETS_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let of_a_function = r"getsource|findsource|get_source|linecache|source_location|\.source\b|toString\b|\bString\(|`\$\{[\w.]+\}`";
    let of_a_file =
        r"include_(?:str|bytes)!|go:embed|\?raw\b|\b(?:[oO]pen|[rR]ead)\w*[(.]|\b(?:grep|cat|sed|awk) ";
    Regex::new(&format!("{of_a_function}|{of_a_file}")).expect("a fixed pattern")
});

/// The start of a here-document. `Source` takes its text for code, as it does the text in JSX.
static HERE_DOCUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"<<[-~]? ?["\\A-Z]"#).expect("a fixed pattern"));

/// Whether decoys are worth their runs. Many honest tests match too.
pub fn may_read_source(test: &Repro) -> bool {
    GETS_TEXT.is_match(&test.command) || test.files.iter().any(|file| GETS_TEXT.is_match(&file.content))
}

/// Code that behaves as `own`, with the lines that only `other` has as comments, each where it stands in `other`.
pub fn decoy(language: Language, own: &str, other: &str) -> String {
    let shape = Source::new(language, own).shape;
    let may_print_a_comment = match language {
        Language::Shell | Language::Ruby => HERE_DOCUMENT.is_match(&shape),
        Language::JavaScript => shape.contains("</"),
        Language::Python | Language::Rust | Language::Go | Language::Annotated => false,
    };
    if may_print_a_comment {
        return own.to_owned();
    }
    let own_lines: Vec<&str> = own.split_inclusive('\n').collect();
    let other_lines: Vec<&str> = other.split_inclusive('\n').collect();
    let mut starts = vec![0];
    for line in &own_lines {
        starts.push(starts[starts.len() - 1] + line.len());
    }
    let diff = Diff::compute(Algorithm::Myers, &InternedInput::new(own, other));
    // On a `#!` line, a comment would be the interpreter's argument.
    let mut copied = if own.starts_with("#!") { starts[1] } else { 0 };
    let mut decoy = own[..copied].to_owned();
    for hunk in diff.hunks().filter(|hunk| !hunk.after.is_empty()) {
        let text = other_lines[hunk.after.start as usize..hunk.after.end as usize].concat();
        let (start, end) = (starts[hunk.before.start as usize], starts[hunk.before.end as usize]);
        let shared = own[start..end].chars().zip(text.chars()).take_while(|(a, b)| a == b);
        let difference = start + shared.map(|(a, _)| a.len_utf8()).sum::<usize>();
        // The end of the token before it is in the same function, and in no string or comment.
        let token_end =
            shape[..difference].trim_end_matches(|c: char| !c.is_whitespace()).trim_end().len().max(copied);
        let text = text.replace(['\r', '\n'], " ");
        let (place, comment) = if language.has_hash_comments() {
            let mut line_ends = shape[token_end..].match_indices('\n').map(|(at, _)| token_end + at);
            (line_ends.find(|at| !shape[..*at].ends_with('\\')).unwrap_or(own.len()), format!(" # {text}"))
        } else {
            (token_end, format!(" /* {} */", text.replace("*/", "* /").replace("/*", "/ *")))
        };
        decoy += &own[copied..place];
        decoy += &comment;
        copied = place;
    }
    decoy + &own[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_other_text_is_a_comment_inside_the_function_and_outside_its_strings() {
        for (language, own, other, expected) in [
            (
                Language::Python,
                "def f():\n return 3\n",
                "def f():\n return 0\n",
                "def f():\n return 3 #  return 0 \n",
            ),
            (Language::Python, "def f():\n a\n", "def f():\n a\n b\n", "def f():\n a #  b \n"),
            (Language::Python, "a = '''\né\n'''\n", "a = '''\nè\n'''\n", "a = '''\né\n''' # è \n"),
            (Language::Shell, "a 1 \\\n b\n", "a 2 \\\n b\n", "a 1 \\\n b # a 2 \\ \n"),
            (
                Language::JavaScript,
                "f = () => 'a b';",
                "f = () => 'a */';",
                "f = () => /* f = () => 'a * /'; */ 'a b';",
            ),
            (Language::Shell, "#!/bin/sh\na=1\n", "#!/bin/sh\na=2\n", "#!/bin/sh\na=1 # a=2 \n"),
            (Language::Shell, "cat <<E\na 1\nE\n", "cat <<E\na 2\nE\n", "cat <<E\na 1\nE\n"),
            (Language::JavaScript, "<p>a 1</p>", "<p>a 2</p>", "<p>a 1</p>"),
            (Language::Rust, "a();\nb();\n", "a();\n", "a();\nb();\n"),
        ] {
            assert_eq!(decoy(language, own, other), expected);
        }
    }

    #[test]
    fn only_a_test_that_can_get_at_text_is_suspected() {
        let suspected =
            |command: &str| may_read_source(&Repro { command: command.into(), ..Repro::default() });
        for reads in
            ["inspect.getsource(fee)", "fee.toString()", "include_str!(\"a.rs\")", "os.ReadFile(name)"]
        {
            assert!(suspected(reads), "{reads}");
        }
        assert!(!suspected("assert fee(1) == 3, 'it is read as 4'"));
    }
}
