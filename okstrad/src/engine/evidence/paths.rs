//! Which file of the repository a cited path means.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// More files than this with one name are too many to try.
const NAMESAKES_TRIED: usize = 8;

/// The cited path relative to the repository, or `None` if it leaves it. `roots` are the absolute
/// folders that a worker may know the repository by.
pub fn repository_path(cited: &str, roots: &[String]) -> Option<String> {
    let cited = cited.trim().trim_start_matches("file://");
    let inside = |root: &String| cited.strip_prefix(root.as_str())?.strip_prefix('/');
    let relative =
        if cited.starts_with('/') { roots.iter().filter_map(inside).min_by_key(|p| p.len())? } else { cited };
    let mut parts = Vec::new();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!relative.contains(['\n', '\r', '\0'])).then(|| parts.join("/"))
}

/// The files of a commit, by the last word of their names.
pub struct FileIndex<'a>(BTreeMap<&'a str, Vec<&'a str>>);

fn last_word(path: &str) -> &str {
    path.rsplit(['/', ' ']).next().unwrap_or(path)
}

/// Whether `end` is what follows a slash or a space in `whole`, or all of it.
fn ends_with_whole(whole: &str, end: &str) -> bool {
    whole.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with(['/', ' ']))
}

impl<'a> FileIndex<'a> {
    pub fn new(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
        paths.into_iter().for_each(|path| files.entry(last_word(path)).or_default().push(path));
        Self(files)
    }

    /// The files that a path may mean when it is written with a diff's prefix, backslashes, `%20` or a notebook's
    /// cell, or without its first folders. Only a quote can tell several apart, or vouch for another first folder.
    pub fn meant_by(&self, cited: &str, has_quote: bool) -> Vec<&'a str> {
        let cited = cited.trim_matches(['"', '\'']);
        // In `app\[id]\a.ts` the backslashes part folders, and in `app/\[id\]/a.ts` they escape brackets.
        let cited = cited
            .replace('\\', if cited.contains('/') && cited.contains(['[', '(', '_']) { "" } else { "/" });
        let cited = percent_decode_str(&cited).decode_utf8_lossy().into_owned();
        let cited = cited.find(".ipynb").map_or(cited.as_str(), |at| &cited[..at + ".ipynb".len()]);
        let cited = cited.trim_start_matches("./");
        let namesakes = self.0.get(last_word(cited)).map_or(&[][..], Vec::as_slice);
        let unprefixed = cited.split_once('/').filter(|(first, _)| has_quote || ["a", "b"].contains(first));
        let exact = namesakes
            .iter()
            .filter(|file| **file == cited || unprefixed.is_some_and(|(_, rest)| **file == rest));
        let mut files: Vec<_> = exact.copied().collect();
        if files.is_empty() {
            files.extend(namesakes.iter().filter(|file| ends_with_whole(file, cited)));
        }
        if files.len() > if has_quote { NAMESAKES_TRIED } else { 1 } { Vec::new() } else { files }
    }
}
