//! Takes this machine's paths out of text that others will read.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

/// Folders that a worker may have named, each with what stands for it in a comment.
pub type LocalFolders = Vec<(PathBuf, &'static str)>;

/// Where people and programs keep their files. `/etc/passwd` is the same everywhere, and `/api/users` is a route.
const TOP_FOLDERS: &str = "home Users root tmp var private srv opt mnt Volumes run nix workspace workspaces";
const FILE_URL: &str = "file://";

/// It never ends in a sentence's punctuation.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"[^\s"'`<>()\[\],;:|]*[^\s"'`<>()\[\],;:|.!?*]"#;
    Regex::new(&format!(r"(?:file://|~(?:[a-z][\w-]*)?|/[\w.-]+)/{name}")).expect("a fixed pattern")
});

pub struct LocalPaths {
    /// The innermost first.
    folders: LocalFolders,
    /// The repository's own code holds these.
    quoted: HashSet<String>,
}

impl LocalPaths {
    pub fn new(mut folders: LocalFolders, own_code: &[&str]) -> Self {
        // Every path is below the root, and a service may have that as its home.
        folders.retain(|(folder, _)| folder.parent().is_some());
        folders.sort_by_key(|(folder, _)| Reverse(folder.as_os_str().len()));
        let quoted = own_code.iter().flat_map(|code| PATH.find_iter(code));
        Self { folders, quoted: quoted.map(|path| path.as_str().to_owned()).collect() }
    }

    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (folder, stand_in) in &self.folders {
            let folder = folder.to_string_lossy();
            text = without_folder(&text, &format!("{FILE_URL}{folder}"), stand_in);
            text = without_folder(&text, &folder, stand_in);
        }
        let (mut kept, mut from) = (String::new(), 0);
        for path in PATH.find_iter(&text) {
            let goes_on = text[..path.start()].ends_with(|c: char| is_in_a_name(c) || ".…})".contains(c));
            if !goes_on && self.is_local(path.as_str()) {
                kept += &text[from..path.start()];
                kept += "(local path)";
                from = path.end();
            }
        }
        kept + &text[from..]
    }

    fn is_local(&self, path: &str) -> bool {
        let top = Path::new(path).iter().nth(1).unwrap_or_default();
        let looks_local = !path.starts_with('/')
            || TOP_FOLDERS.split(' ').any(|name| top == name)
            || self.folders.iter().any(|(folder, _)| folder.iter().nth(1) == Some(top));
        looks_local && !self.quoted.contains(path)
    }
}

fn is_in_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_".contains(c)
}

/// Replaces `folder` wherever a path begins with it.
fn without_folder(text: &str, folder: &str, stand_in: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(folder) {
        let end = at + folder.len();
        if !text[..at].ends_with(is_in_a_name) && !text[end..].starts_with(is_in_a_name) {
            let is_a_lone_dot = stand_in == "." && !text[end..].starts_with('/');
            kept += &text[from..at];
            kept += if is_a_lone_dot { "(repository root)" } else { stand_in };
            from = end;
        }
    }
    kept + &text[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_paths_are_hidden() {
        let paths = LocalPaths::new(vec![("/data/shop".into(), ".")], &["open('/tmp/shop.lock')"]);
        for (text, shown) in [
            ("/home/alice/n.txt, ~/.ssh/id, /data/x.", "(local path), (local path), (local path)."),
            ("`python3 /srv/w.py` file:///any/x", "`python3 (local path)` (local path)"),
            ("In /data/shop: file:///data/shop/tmp/x", "In (repository root): ./tmp/x"),
        ] {
            assert_eq!(paths.hide(text), shown);
        }
        let others = "/api/users, https://a.test/home/x, src/tmp/x, /etc/passwd, ~5/s and /tmp/shop.lock.";
        assert_eq!(paths.hide(others), others);
    }
}
