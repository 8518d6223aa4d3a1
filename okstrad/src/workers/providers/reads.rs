//! The files that a worker read, going by its CLI's tool calls.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use crate::engine::review::coverage::FileRead;

/// Later reads are not recorded, which errs towards a second look.
const MAX_READS: usize = 10_000;
const MAX_PATH_BYTES: usize = 1024;
/// What each CLI's read tool returns when it is given no limit. A command's output counts for no more, since the CLI
/// cuts it short.
const DEFAULT_LINES: usize = 2000;
const READ_TOOLS: &[&str] = &["Read", "read", "read_file"];
const PRINTING_PROGRAMS: &[&str] = &["cat", "nl", "sed", "head", "tail", "awk", "bat"];

#[derive(Debug, Default)]
pub struct ReadLog {
    pub completed: Vec<FileRead>,
    /// By the id of the tool call.
    requested: HashMap<String, FileRead>,
}

impl ReadLog {
    pub(super) fn request(&mut self, call: &str, tool: &str, input: &Value) {
        let path = ["file_path", "filePath"].iter().find_map(|key| input[key].as_str());
        let Some(path) = path.filter(|_| READ_TOOLS.contains(&tool) && self.requested.len() < MAX_READS)
        else {
            return;
        };
        let number = |key: &str| input[key].as_u64().map(|number| number as usize);
        let first = number("offset").or(number("start_line")).unwrap_or(1).max(1);
        let after_count = first.saturating_add(number("limit").unwrap_or(DEFAULT_LINES));
        let end = number("end_line").map_or(after_count, |last| last.saturating_add(1));
        self.requested.insert(call.into(), FileRead { path: path.into(), lines: first..end });
    }

    /// A read that was denied, or refused as too large, showed nothing.
    pub(super) fn finish(&mut self, call: &str, succeeded: bool) {
        if let Some(read) = self.requested.remove(call).filter(|_| succeeded) {
            self.record(read);
        }
    }

    /// Records each word of each pipeline that prints files. A word that names no changed file is harmless.
    pub(super) fn ran(&mut self, command: &str) {
        let words = shlex::split(command).unwrap_or_default();
        let script = match &words[..] {
            [_shell, flags, script] if ["-c", "-lc"].contains(&flags.as_str()) => script,
            _ => command,
        };
        for pipeline in script.split([';', '&', '\n']) {
            let words = shlex::split(&pipeline.replace('|', " | ")).unwrap_or_default();
            // Lines that a search picks out are no reading.
            let prints = |stage: &[String]| {
                stage.first().is_some_and(|word| PRINTING_PROGRAMS.contains(&word.as_str()))
            };
            if words.split(|word| word == "|").all(prints) {
                let lines = printed_lines(&words);
                words.into_iter().for_each(|path| self.record(FileRead { path, lines: lines.clone() }));
            }
        }
    }

    fn record(&mut self, read: FileRead) {
        if self.completed.len() < MAX_READS && read.path.len() <= MAX_PATH_BYTES {
            self.completed.push(read);
        }
    }
}

/// The range of `sed -n 10,90p` or `head -n 50`, none for a selection that cannot be told, and otherwise the file's start.
fn printed_lines(words: &[String]) -> Range<usize> {
    let of_sed = |word: &String| {
        let (first, last) = word.strip_suffix('p')?.split_once(',')?;
        Some(first.parse().ok()?..last.parse().unwrap_or(usize::MAX).saturating_add(1))
    };
    let of_head = || {
        let mut arguments = words.iter().skip_while(|word| *word != "head").skip(1).take(2);
        let count: usize = arguments.find_map(|word| word.trim_start_matches(['-', 'n']).parse().ok())?;
        Some(1..count.saturating_add(1))
    };
    let uses = |programs: &[&str]| words.iter().any(|word| programs.contains(&word.as_str()));
    let told = words.iter().find_map(of_sed).or_else(of_head).filter(|_| !uses(&["tail", "awk"]));
    let lines: Range<usize> = match told {
        Some(lines) => lines,
        None if uses(&["tail", "awk", "sed", "head"]) => return Range::default(),
        None => 1..usize::MAX,
    };
    lines.start..lines.end.min(lines.start.saturating_add(DEFAULT_LINES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_command_reads_the_lines_that_it_prints() {
        let lines_of = |command: &str| {
            let mut log = ReadLog::default();
            log.ran(&format!("/bin/bash -lc {}", shlex::try_quote(command).unwrap()));
            log.completed.into_iter().find(|read| read.path == "my pay.py").map(|read| read.lines)
        };
        assert_eq!(lines_of("cat 'my pay.py'"), Some(1..2001));
        assert_eq!(lines_of("tail -n 5 'my pay.py'"), Some(Range::default()));
        assert_eq!(lines_of("sed -n 1,9p a.py && nl -ba 'my pay.py'|sed -n '10,90p'"), Some(10..91));
        assert_eq!(lines_of("head -n 50 'my pay.py'"), Some(1..51));
        for no_reading in ["wc -l 'my pay.py'", "rg fee 'my pay.py' | head", "cat 'my pay.py' | wc -l"] {
            assert_eq!(lines_of(no_reading), None, "{no_reading}");
        }
    }
}
