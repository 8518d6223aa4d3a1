//! A fix, as replacements of exact text.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use memchr::memmem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Edit {
    pub path: String,
    /// Text that occurs once in the file. Empty to create the file.
    pub old: String,
    pub new: String,
}

/// A path that a worker gave, relative to the repository's root. It must not be absolute, or contain `..` or `.git`.
pub fn path_inside(given: &str) -> Result<PathBuf, String> {
    let parts = Path::new(given).components().filter(|part| *part != Component::CurDir);
    let plain = |part| match part {
        Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => Some(name),
        _ => None,
    };
    let path: Option<PathBuf> = parts.map(plain).collect();
    path.filter(|path| path.file_name().is_some() && !given.contains('\0'))
        .ok_or_else(|| format!("{given:?} is not a path inside the worktree"))
}

/// The new content of each edited file, or why an edit does not apply. `read` gives `None` for a file that does not exist.
pub fn apply(
    edits: &[Edit],
    read: impl Fn(&Path) -> Result<Option<Vec<u8>>, String>,
) -> Result<BTreeMap<PathBuf, Vec<u8>>, String> {
    let mut edited = BTreeMap::new();
    for edit in edits {
        let path = path_inside(&edit.path)?;
        let before = match edited.remove(&path) {
            Some(content) => Some(content),
            None => read(&path)?,
        };
        let after = edit
            .applied_to(before)
            .map_err(|why| format!("the edit of {:?} does not apply: {why}", edit.path))?;
        edited.insert(path, after);
    }
    Ok(edited)
}

impl Edit {
    fn applied_to(&self, content: Option<Vec<u8>>) -> Result<Vec<u8>, &'static str> {
        if self.old.is_empty() {
            let is_new = content.is_none_or(|content| content.is_empty());
            return if is_new {
                Ok(self.new.clone().into())
            } else {
                Err("`old` is empty, and the file is not")
            };
        }
        let content = content.ok_or("there is no such file")?;
        // Models see and write plain line feeds, whatever the file has.
        let line_feeds = memchr::memchr_iter(b'\n', &content).count();
        let has_crlf = line_feeds > 0 && memmem::find_iter(&content, b"\r\n").count() == line_feeds;
        let as_in_file = |text: &str| {
            if has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.into() }
        };
        let (old, new) = (as_in_file(&self.old), as_in_file(&self.new));

        let start = memmem::find(&content, old.as_bytes()).ok_or("`old` is not in the file")?;
        if memmem::rfind(&content, old.as_bytes()) != Some(start) {
            return Err("`old` is in the file more than once");
        }
        Ok([&content[..start], new.as_bytes(), &content[start + old.len()..]].concat())
    }

    /// The same edit, widened to the whole lines of `text` that it touches. `None` unless it applies there.
    pub fn in_whole_lines_of(&self, text: &str) -> Option<Self> {
        let (before, after) = text.split_once(&self.old).filter(|_| !self.old.is_empty())?;
        let start = before.rsplit('\n').next()?;
        let ends_its_line = self.old.ends_with('\n') && (self.new.is_empty() || self.new.ends_with('\n'));
        let end = if ends_its_line { "" } else { after.split('\n').next()? };
        let [old, new] = [&self.old, &self.new].map(|middle| format!("{start}{middle}{end}"));
        Some(Self { path: self.path.clone(), old, new })
    }

    /// The edit as the lines of a diff, without a header.
    pub fn as_diff(&self) -> String {
        let (old, new): (Vec<_>, Vec<_>) = (self.old.lines().collect(), self.new.lines().collect());
        let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let end =
            old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        let parts = [
            (' ', &old[..start]),
            ('-', &old[start..old.len() - end]),
            ('+', &new[start..new.len() - end]),
            (' ', &old[old.len() - end..]),
        ];
        let lines =
            parts.into_iter().flat_map(|(sign, lines)| lines.iter().map(move |line| format!("{sign}{line}")));
        lines.collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(old: &str, new: &str) -> Edit {
        Edit { path: "a".into(), old: old.into(), new: new.into() }
    }

    fn edited(content: Option<&[u8]>, edits: &[Edit]) -> Result<Vec<u8>, String> {
        apply(edits, |_| Ok(content.map(Vec::from))).map(|mut files| files.remove(Path::new("a")).unwrap())
    }

    #[test]
    fn edits_apply_in_order_and_keep_the_files_line_endings_and_encoding() {
        assert_eq!(edited(Some(b"a b"), &[edit("a", "c"), edit("c b", "d")]).unwrap(), b"d");
        assert_eq!(
            edited(Some(b"\xe9\r\na\r\nb\r\n"), &[edit("a\nb", "b\na")]).unwrap(),
            b"\xe9\r\nb\r\na\r\n"
        );
        assert_eq!(edited(None, &[edit("", "new")]).unwrap(), b"new");
    }

    #[test]
    fn an_edit_without_one_clear_place_is_refused() {
        for (content, old, why) in [
            (Some("a"), "b", "is not in the file"),
            (Some("aaa"), "aa", "more than once"),
            (Some("a"), "", "is empty"),
            (None, "a", "no such file"),
        ] {
            assert!(
                edited(content.map(str::as_bytes), &[edit(old, "x")]).unwrap_err().contains(why),
                "{why}"
            );
        }
    }

    #[test]
    fn a_diff_marks_only_the_lines_that_differ() {
        assert_eq!(edit("a\nb\nc\n", "a\nx\ny\nc\n").as_diff(), " a\n-b\n+x\n+y\n c");
        assert_eq!(edit("a", "a\na").as_diff(), " a\n+a");
    }

    #[test]
    fn only_a_plain_relative_path_is_one() {
        assert_eq!(path_inside("./tests//a.py"), Ok("tests/a.py".into()));
        for outside in ["", ".", "/tmp/a", "../a", "a/../../b", ".git/hooks/x", "a/.GIT", "a\0b"] {
            assert!(path_inside(outside).is_err(), "{outside}");
        }
    }
}
