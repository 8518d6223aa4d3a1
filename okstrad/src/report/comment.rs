//! A review's short list as comments for a pull request. Others read them, so they hold nothing of this machine's.

use super::local_paths::{LocalFolders, LocalPaths};
use super::markdown::escape;
use super::short_list::{Entry, MAX_IN_FULL, ShortList};
use super::{Confidence, Labels, Report};
use crate::engine::evidence::citations;
use crate::engine::markdown::{code, code_block};
use crate::engine::reproduction::ReproFile;
use crate::engine::shorten::at_sentence;
use crate::support::text::{one_line, strip_controls};

/// What a summary of five entries has left for code, of 40 lines.
const CODE_LINES_IN_SUMMARY: usize = 20;
const CODE_LINES_INLINE: usize = 40;
const CITED_LINES: usize = 2;
const MAX_FIXED: usize = 5;
const LINE_BYTES: usize = 200;
const PROSE_BYTES: usize = 600;
const TEST_BYTES: usize = 8 * 1024;

pub struct Comment<'a> {
    pub list: ShortList<'a>,
    report: &'a Report,
    labels: Labels,
    local_paths: LocalPaths,
}

impl<'a> Comment<'a> {
    /// `None` unless the report is a review's.
    pub fn of(report: &'a Report, local_folders: LocalFolders) -> Option<Self> {
        let list = ShortList::of(report)?;
        let cited = report.findings.iter().flat_map(|finding| citations(&finding.evidence));
        let mut own_code: Vec<&str> = cited.filter_map(|cited| cited.excerpt.as_deref()).collect();
        let fixes = list.entries.iter().flat_map(|entry| &entry.verified_fix);
        own_code.extend(fixes.filter(|line| !line.starts_with('+')).map(String::as_str));
        let local_paths = LocalPaths::new(local_folders, &own_code);
        Some(Self { list, report, labels: report.labels(), local_paths })
    }

    /// An entry that has a comment of its own gets only a line.
    pub fn summary(&self, is_inline: impl Fn(&Entry) -> bool) -> String {
        let verdict = &self.report.verdict;
        let mut lines = vec![
            format!("### okstra: {}", self.labels.say(verdict.direction.as_str())),
            format!("{} {}", self.prose(&verdict.conclusion), self.prose(&self.list.heading)),
        ];
        let (mut in_full, mut others) = (Vec::new(), Vec::new());
        for entry in &self.list.entries {
            if in_full.len() < MAX_IN_FULL && !is_inline(entry) {
                in_full.push(entry);
            } else {
                others.push(format!("- {} · {}", self.title(entry), self.facts(entry)));
            }
        }
        for (entry, block) in in_full.iter().zip(self.code_blocks(&in_full)) {
            lines.extend([format!("#### {}", self.title(entry)), self.facts(entry), self.explanation(entry)]);
            lines.extend(block);
        }
        for paragraph in [others, self.closing()] {
            lines.extend((!paragraph.is_empty()).then(|| format!("\n{}", paragraph.join("\n"))));
        }
        lines.join("\n") + "\n"
    }

    /// The comment on an entry's own lines. With `has_suggestion` the caller adds the verified fix.
    pub fn inline(&self, entry: &Entry, has_suggestion: bool) -> String {
        let mut lines =
            vec![format!("#### {}", self.title(entry)), self.facts(entry), self.explanation(entry)];
        let fits = |block: &String| !has_suggestion && block.lines().count() <= CODE_LINES_INLINE;
        lines.extend(self.verified_fix(entry).filter(fits));
        lines.join("\n") + "\n"
    }

    /// The files of the test that proves an entry, folded away. Empty if it has none, or they are long.
    pub fn folded_test(&self, entry: &Entry) -> String {
        let files = entry.test.iter().flat_map(|test| test.files);
        let shown = |file: &ReproFile| {
            format!(
                "{}\n{}\n",
                code(&self.public(&file.path)),
                code_block(self.public(&file.content).trim_end())
            )
        };
        let shown: String = files.map(shown).collect();
        if shown.is_empty() || shown.len() > TEST_BYTES {
            return String::new();
        }
        format!("\n<details><summary>{}</summary>\n\n{shown}\n</details>\n", self.labels.say("Its own test"))
    }

    /// The text of a later review, which only carries new comments.
    pub fn introduction(&self, comments: usize, commit: &str) -> String {
        let (findings, commit) = (self.labels.count(comments, "finding"), format!("{commit:.12}"));
        self.labels
            .fill("okstra adds {0} at {1}. Its first review here has the summary.", &[&findings, &commit])
    }

    pub fn how_to_dismiss(&self) -> String {
        let line = self
            .labels
            .say("To dismiss one, reply `okstra dismiss: why`, or comment `okstra dismiss N: why`.");
        if self.list.entries.is_empty() { String::new() } else { format!("\n<sub>{line}</sub>\n") }
    }

    /// Without local paths, and with no HTML comment, which a program could take for a marker even within code.
    pub fn public(&self, text: &str) -> String {
        self.local_paths.hide(&strip_controls(text).replace("<!--", "<\u{200b}!--"))
    }

    /// Untrusted text as one line of Markdown on which GitHub does not act.
    pub fn prose(&self, text: &str) -> String {
        escape(&self.shortened(text, PROSE_BYTES))
    }

    fn shortened(&self, text: &str, bytes: usize) -> String {
        at_sentence(&one_line(&self.public(text)), bytes)
    }

    fn title(&self, entry: &Entry) -> String {
        let severity = self.labels.say(entry.severity.as_str());
        escape(&format!("{} {severity}: {}", entry.label, self.shortened(entry.summary, LINE_BYTES)))
    }

    fn facts(&self, entry: &Entry) -> String {
        let places = entry.places.iter().map(|place| code(&self.shortened(place, LINE_BYTES)));
        let words = entry.remarks.iter().chain([&entry.note]).map(|words| escape(words));
        places.chain(words).collect::<Vec<_>>().join(" · ")
    }

    /// A test's command is for this machine, so only its failure is shown.
    fn explanation(&self, entry: &Entry) -> String {
        let mut parts = vec![self.prose(entry.why)];
        if let Some(test) = entry.test.as_ref().filter(|test| !test.failure.is_empty()) {
            let failure = code(&self.shortened(test.failure, LINE_BYTES));
            parts.push(format!("**{}:** {failure}", self.labels.say("Its test fails with")));
        }
        if !entry.fix.is_empty() {
            parts.push(format!("**{}:** {}", self.labels.say("Fix"), self.prose(entry.fix)));
        }
        parts.join(" ").trim().into()
    }

    /// One for each entry, while there is room: verified fixes first, and then the cited lines.
    fn code_blocks(&self, entries: &[&Entry]) -> Vec<Option<String>> {
        let mut room = CODE_LINES_IN_SUMMARY;
        let mut if_it_fits = |block: Option<String>| {
            let block = block?;
            room = room.checked_sub(block.lines().count())?;
            Some(block)
        };
        let fixes: Vec<_> = entries.iter().map(|entry| if_it_fits(self.verified_fix(entry))).collect();
        let with_fixes = fixes.into_iter().zip(entries);
        with_fixes.map(|(fix, entry)| fix.or_else(|| if_it_fits(self.cited_lines(entry)))).collect()
    }

    /// `None` unless it can be shown exactly as it was verified.
    fn verified_fix(&self, entry: &Entry) -> Option<String> {
        let lines = &entry.verified_fix;
        let diff = lines.join("\n");
        let is_exact = lines.iter().all(|line| line.len() <= LINE_BYTES) && self.public(&diff) == diff;
        (is_exact && !diff.is_empty()).then(|| code_block(&diff).replacen('\n', "diff\n", 1))
    }

    fn cited_lines(&self, entry: &Entry) -> Option<String> {
        let cited = entry.code.iter().flat_map(|code| &code.lines).take(CITED_LINES);
        let cited: Vec<_> = cited.map(|(_, line)| at_sentence(&self.public(line), LINE_BYTES)).collect();
        (!cited.is_empty()).then(|| code_block(&cited.join("\n")))
    }

    fn closing(&self) -> Vec<String> {
        let (Report { header, verdict, list, .. }, labels) = (self.report, self.labels);
        let fixed = list.iter().flat_map(|list| &list.fixed).take(MAX_FIXED);
        let fixed: Vec<_> = fixed
            .map(|fixed| escape(&format!("#{} {}", fixed.number, self.shortened(&fixed.summary, LINE_BYTES))))
            .collect();
        let mut lines = Vec::new();
        if !fixed.is_empty() {
            lines.push(format!("**{}** {}", labels.say("fixed"), fixed.join(" · ")));
        }

        let mut sentences = Vec::from_iter(self.list.tally.iter().map(|tally| format!("{tally}.")));
        sentences.extend(self.list.counts.iter().chain(&self.list.scope).cloned());
        if header.confidence != Confidence::Normal {
            sentences.push(format!(
                "{}: {}.",
                labels.say("Confidence"),
                labels.say(header.confidence.as_str())
            ));
        }
        // Their text can hold a worker's error output, and commands for this machine.
        if !verdict.caveats.is_empty() {
            let caveats = labels.count(verdict.caveats.len(), "caveat");
            sentences.push(labels.fill("The whole report has {0}.", &[&caveats]));
        }
        let sentences: Vec<_> =
            sentences.iter().map(|sentence| self.shortened(sentence, PROSE_BYTES)).collect();
        lines.extend((!sentences.is_empty()).then(|| escape(&sentences.join(" "))));
        lines
    }
}
