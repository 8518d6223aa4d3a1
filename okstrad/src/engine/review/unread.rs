//! Which changed files a worker did not read, going by what it says itself.
//!
//! A worker is asked to list them in `unreadFiles`. Many say it in a sentence instead, which counts only if the file
//! is what could not be read: "I could not read pay.py" does, and "I could not read the callers of pay.py" does not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::engine::evidence::citations;
use crate::engine::results::Analysis;

/// Stands for a changed file, or for all of them, in a sentence that is being matched.
const FILE: &str = "§";

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("a fixed pattern")
}

static WHOLE_CHANGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\S*\bchange\.diff\b|\bthe (whole |full |entire )?(diff|patch|change|changes|changed files)\b( file\b)?|\bany (changed )?files?\b",
    )
});

/// A part of a file, which stands for the file.
static PART_OF_A_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(diff|contents?|rest|most|all|any|parts?|lines|hunks?|files?) (of|for|in) (the )?§")
});

/// A file that only describes something else, as in "the ticket behind the change" or "the change's tests".
static ABOUT_A_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(behind|of|for|in|by|about|with|around|from) (the )?§|§ (s|outside|beyond|besides|other than)\b",
    )
});

static NOT_READ: LazyLock<Regex> = LazyLock::new(|| {
    let open = "(read|(open|access|view|load|review|inspect)(ed)?|examined?)";
    let read = format!("({open}|seen?)");
    let file = "((the|file|files) )*§(( and| or)? §)*";
    let is = "( (was|were|is|are|went|could|can|has|have))?";
    let not =
        r"(\b(not|cannot|unable|failed|never|no)|n't)( (able|to|be|fully|permission|time|allowed|get))*";
    let forms = [
        format!(r"{not} {open}( or \w+)?( to)? {file}"),
        // "I did not see pay.py break anything" is about what the file does.
        format!(
            r"{not} seen?( or \w+)? {file}($| (because|due|since|as|so|at all|in full|itself|it|i|and)\b)"
        ),
        format!(r"{file}{is} ?(not|n't|never|cannot|only partly|only partially)( (be|been|fully))* {read}\b"),
        format!(
            r"{file}{is} (unread|unreadable|inaccessible|skipped|truncated|too (large|big|long) to {read})\b"
        ),
        format!(
            r"\b(read|reading|opening|access)( to)? {file}{is} (denied|refused|blocked|failed|timed out)\b"
        ),
        format!(r"\b(denied|error|failed)( (when|while))? (reading|opening|on) {file}"),
        format!(r"\b(only (read )?the first \w+|(skipped|unread|permission denied)) {file}"),
        format!(r"^((cat|read) )?{file}( (permission denied|access denied|no such file).*)?$"),
    ];
    pattern(&forms.join("|"))
});

/// Says that the whole change went unread, and names nothing.
static NOTHING_READ: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\bnothing (was|could be) (read|reviewed)\b",
        r"\b(not|n't|unable to) (read|review) anything\W*$",
        r"\b(blocked|denied) (all|every) (file )?reads?\b",
        r"\b(all|every) (file )?reads? (was |were )?(blocked|denied|failed)\b",
        r"(not|n't|unable to|not able to) (perform|complete|finish|do|conduct) (the|a|this) (code )?review(\W*$|[:,]| because| due| as | since)",
        r"\bno review (was|could be) (performed|done|possible)\b",
        r"\breview (could not be|was not) (performed|completed|done)\b",
        r"\b(only (read|reviewed)|(read|reviewed) only) (a )?(part|half|some) of (it|the (diff|change))\b",
    ];
    pattern(&forms.join("|"))
});

/// A first try failed, and a later one did not.
static READ_AFTER_ALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(so|but|then)( i)? (read|used|opened)\b|\bin (chunks|pieces|parts|sections)\b|\b(succeeded|worked)\b|\bdiff (alone )?(was|is) (enough|sufficient)\b",
    )
});

pub fn by_worker<'a>(files: &'a [String], analysis: &Analysis) -> BTreeSet<&'a str> {
    ChangedFiles::new(files).unread_in(analysis)
}

struct ChangedFiles<'a> {
    paths: BTreeSet<&'a str>,
    by_file_name: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> ChangedFiles<'a> {
    fn new(files: &'a [String]) -> Self {
        let mut by_file_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for path in files {
            by_file_name.entry(file_name(path)).or_default().push(path.as_str());
        }
        Self { paths: files.iter().map(String::as_str).collect(), by_file_name }
    }

    fn unread_in(&self, analysis: &Analysis) -> BTreeSet<&'a str> {
        // Beside findings, a summary is about the code: "the loader cannot read config.json".
        let summary = Some(&analysis.summary).filter(|_| analysis.findings.is_empty());
        let remarks = analysis.errors.iter().chain(&analysis.missing_information).chain(summary);
        let mut unread: BTreeSet<_> = remarks.flat_map(|remark| self.unread_by_remark(remark)).collect();
        for cited in analysis.findings.iter().flat_map(|claim| citations(&claim.evidence)) {
            if cited.is_sound() {
                unread.remove(cited.path.as_str());
            }
        }
        for entry in &analysis.unread_files {
            let is_all =
                ["*", ".", "all", "all files", "everything", "true"].contains(&entry.to_lowercase().as_str());
            let mut named = if is_all { self.paths.clone() } else { self.mentioned_in(entry).1 };
            if named.is_empty() {
                named.extend(self.called(&format!("{entry}/")));
            }
            unread.extend(named);
        }
        unread
    }

    fn unread_by_remark(&self, remark: &str) -> BTreeSet<&'a str> {
        let mut unread = BTreeSet::new();
        if READ_AFTER_ALL.is_match(remark) {
            return unread;
        }
        for sentence in remark.split(['\n', ';']).flat_map(|part| part.split(". ")) {
            let (shape, named) = self.mentioned_in(sentence);
            let shape = PART_OF_A_FILE.replace_all(&shape, FILE);
            let shape = ABOUT_A_FILE.replace_all(&shape, "-");
            if NOTHING_READ.is_match(sentence) {
                return self.paths.clone();
            } else if NOT_READ.is_match(&shape) {
                unread.extend(named);
            }
        }
        unread
    }

    /// The text's words with [`FILE`] for each mention of a changed file, and those files.
    fn mentioned_in(&self, text: &str) -> (String, BTreeSet<&'a str>) {
        // First as a whole, since a path can have spaces in it.
        let mut named: BTreeSet<_> = self.called(bare(text)).into_iter().collect();
        if !named.is_empty() {
            return (FILE.into(), named);
        }
        let text = text.replace('’', "'");
        let marked = WHOLE_CHANGE.replace_all(&text, " § ");
        let mut words = Vec::new();
        for word in marked.split_whitespace().map(bare).filter(|word| !word.is_empty()) {
            let files = self.called(word);
            words.push(if files.is_empty() { word } else { FILE });
            named.extend(files);
        }
        // "The diff of pay.py" is only that file's.
        if named.is_empty() && WHOLE_CHANGE.is_match(&text) {
            named = self.paths.clone();
        }
        (words.join(" "), named)
    }

    /// The files that a name means: a path as a diff or a shell spells it, the end of a path, or a folder.
    fn called(&self, name: &str) -> Vec<&'a str> {
        let name = name.split(':').next().unwrap_or(name).trim_start_matches("./").trim_end_matches('*');
        if name.ends_with('/') {
            let from_there =
                self.paths.range::<str, _>((std::ops::Bound::Included(name), std::ops::Bound::Unbounded));
            return from_there.take_while(|path| path.starts_with(name)).copied().collect();
        } else if let Some(path) = self.paths.get(name) {
            return vec![path];
        }
        let ends_with =
            |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
        let has_a_prefix = ["/", "a/", "b/"].iter().any(|prefix| name.starts_with(prefix));
        let same_name = self.by_file_name.get(file_name(name)).into_iter().flatten().copied();
        same_name.filter(|path| ends_with(path, name) || (has_a_prefix && ends_with(name, path))).collect()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Without the quotes and punctuation around it.
fn bare(word: &str) -> &str {
    word.trim_start_matches(['`', '"', '\'', '(', '-', ' '])
        .trim_end_matches(['`', '"', '\'', ')', ',', '.', ':', ' '])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::review::coverage::{self, Seen};

    const FILES: [&str; 3] = ["docs/my notes.md", "pay.py", "shop/tax.py"];

    fn unread(analyses: &[&Analysis]) -> Vec<String> {
        let files = coverage::of(&FILES.map(String::from), analyses).into_iter();
        files.filter(|file| file.seen == Seen::Unseen).map(|file| file.path).collect()
    }

    fn remarking(remark: &str) -> Analysis {
        Analysis { errors: vec![remark.into()], ..Default::default() }
    }

    fn listing(entry: &str) -> Analysis {
        Analysis { unread_files: vec![entry.into()], ..Default::default() }
    }

    #[test]
    fn a_listed_file_is_known_however_it_is_spelled() {
        for entry in [
            "shop/tax.py",
            "./shop/tax.py",
            "b/shop/tax.py",
            "/tmp/w/shop/tax.py",
            "`tax.py`",
            "shop",
            "shop/**",
            "shop/tax.py:200-900",
            "shop/tax.py (too long)",
        ] {
            assert_eq!(unread(&[&listing(entry)]), ["shop/tax.py"], "{entry}");
        }
        assert_eq!(unread(&[&listing("docs/my notes.md")]), ["docs/my notes.md"]);
        for entry in ["*", "All", "/home/u/inputs/change.diff"] {
            assert_eq!(unread(&[&listing(entry)]), FILES, "{entry}");
        }
        for entry in ["none", "other/pay.py", "Cargo.lock"] {
            assert_eq!(unread(&[&listing(entry)]), [""; 0], "{entry}");
        }
    }

    #[test]
    fn a_remark_counts_if_the_file_is_what_went_unread() {
        for remark in [
            "pay.py",
            "pay.py was not read.",
            "pay.py wasn't reviewed",
            "I couldn’t open `pay.py`.",
            "Unable to read the diff of pay.py",
            "Did not read the rest of pay.py. shop/tax.py is fine.",
            "pay.py: permission denied",
            "pay.py could not be opened (EACCES)",
            "Not read: pay.py",
            "Only the first 2000 lines of pay.py were read",
            "pay.py is too large to read",
        ] {
            assert_eq!(unread(&[&remarking(remark)]), ["pay.py"], "{remark}");
        }
        for remark in [
            "Reading change.diff was denied.",
            "I could not open the diff.",
            "Nothing was reviewed",
            "cat: /x/inputs/change.diff: Permission denied",
            "The sandbox blocked all file reads.",
            "I was not able to read any file",
            "I could not see the diff because the sandbox failed",
            "I had no access, so I could not perform the review.",
            "No review was performed: the sandbox denied access.",
            "The review could not be completed",
            "The diff was too large; I only reviewed part of it.",
        ] {
            assert_eq!(unread(&[&remarking(remark)]), FILES, "{remark}");
        }
    }

    #[test]
    fn an_ordinary_remark_does_not() {
        for remark in [
            "I could not read the callers of pay.py.",
            "Could not find tests for pay.py",
            "Could not run pay.py: permission denied",
            "The ticket behind the change was not read.",
            "The production settings that pay.py loads",
            "Could not read change.diff at once, so I read it in parts.",
            "I did not read vendor/pay.py",
            "rg is not installed",
            "I did not see the change break anything.",
            "I could not see pay.py being imported anywhere.",
            "I did not review the change's tests, as there are none.",
            "I did not read any files outside the diff.",
            "I did not open pay.py, since the diff was enough.",
            "I could not complete the review of the callers.",
        ] {
            assert_eq!(unread(&[&remarking(remark)]), [""; 0], "{remark}");
        }
    }

    #[test]
    fn one_reader_of_a_file_is_enough() {
        assert_eq!(unread(&[&listing("*"), &Analysis::default()]), [""; 0]);
        assert_eq!(unread(&[&listing("pay.py"), &listing("tax.py")]), [""; 0]);
        assert_eq!(unread(&[&listing("*"), &remarking("pay.py was not read")]), ["pay.py"]);
    }
}
