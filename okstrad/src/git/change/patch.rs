//! One file's patch, in git's format.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

use super::comparison::{Entry, Version};

const CONTEXT_LINES: u32 = 3;
const HEADING_CHARS: usize = 80;

pub struct Patch {
    pub text: String,
    pub added: u32,
    pub removed: u32,
}

pub fn unified(entry: &Entry, old: &str, new: &str) -> Patch {
    let input = InternedInput::new(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let changes: Vec<_> = diff.hunks().collect();

    let mut text = header(entry);
    if !changes.is_empty() {
        text += &format!("--- {}\n+++ {}\n", name("a", &entry.old), name("b", &entry.new));
        let old_lines: Vec<_> = old.split_inclusive('\n').collect();
        let new_lines: Vec<_> = new.split_inclusive('\n').collect();
        write_hunks(&mut text, &changes, &old_lines, &new_lines);
    }
    Patch { text, added: diff.count_additions(), removed: diff.count_removals() }
}

fn name(side: &str, version: &Option<Version>) -> String {
    version.as_ref().map_or("/dev/null".into(), |version| format!("{side}/{}", visible(&version.path)))
}

fn header(entry: &Entry) -> String {
    let new_path = visible(entry.path());
    let old_path = visible(entry.old.as_ref().map_or(entry.path(), |old| &old.path));
    let mut text = format!("diff --git a/{old_path} b/{new_path}\n");
    match (&entry.old, &entry.new) {
        (None, Some(new)) => text += &format!("new file mode {}\n", new.mode),
        (Some(old), None) => text += &format!("deleted file mode {}\n", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => {
            text += &format!("old mode {}\nnew mode {}\n", old.mode, new.mode)
        }
        // The mode is all that tells a link's target from a line of text.
        (Some(old), Some(new)) if old.object != new.object => {
            text += &format!("index {:.7}..{:.7} {}\n", old.object, new.object, new.mode)
        }
        _ => {}
    }
    if old_path != new_path {
        text += &format!("rename from {old_path}\nrename to {new_path}\n");
    }
    text
}

fn write_hunks(text: &mut String, changes: &[Hunk], old: &[&str], new: &[&str]) {
    let mut heading = "";
    let mut searched = 0;
    for nearby in changes.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT_LINES) {
        let (first, last) = (&nearby[0], &nearby[nearby.len() - 1]);
        let above = first.before.start.min(CONTEXT_LINES);
        let below = (old.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let before = first.before.start - above..last.before.end + below;
        let after = first.after.start - above..last.after.end + below;

        // As in git, the last line above that is not indented, which usually opens the function.
        let opens_a_block =
            |line: &&&str| line.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '$');
        heading = part(old, searched..before.start).iter().rfind(opens_a_block).unwrap_or(&heading);
        searched = before.start;
        let shown: String = heading.trim_end().chars().take(HEADING_CHARS).collect();
        *text += format!("@@ -{} +{} @@ {}", span(&before), span(&after), visible(&shown)).trim_end();
        text.push('\n');

        let mut next = before.start;
        for change in nearby {
            write_lines(text, ' ', part(old, next..change.before.start));
            write_lines(text, '-', part(old, change.before.clone()));
            write_lines(text, '+', part(new, change.after.clone()));
            next = change.before.end;
        }
        write_lines(text, ' ', part(old, next..before.end));
    }
}

fn part<'a, 'b>(lines: &'a [&'b str], range: Range<u32>) -> &'a [&'b str] {
    &lines[range.start as usize..range.end as usize]
}

fn span(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn write_lines(text: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        let body = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
        let ending = &line[body.len()..];
        text.push(sign);
        text.push_str(&visible(body));
        text.push_str(if ending.is_empty() { "\n\\ No newline at end of file\n" } else { ending });
    }
}

/// Spells out control characters and direction overrides. Left in or stripped, they can make code look like a comment.
fn visible(line: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !line.contains(is_hidden) {
        return line.into();
    }
    line.chars().map(|c| if is_hidden(c) { format!("<U+{:04X}>", u32::from(c)) } else { c.into() }).collect()
}
