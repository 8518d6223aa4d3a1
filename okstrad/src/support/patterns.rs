//! Paths with `*`, `?`, `[…]` and `**` in them, as `worktree.sync` takes them.

use std::path::Path;

use regex_lite::Regex;

/// No pattern reaches into these.
const NEVER_MATCHED: &[&str] = &[".git", ".okstra"];

/// The paths below `root` that `patterns` stand for, in order. One that names a path as it is stands for just that.
pub fn expand(root: &Path, patterns: &[String]) -> Vec<String> {
    let mut paths = Vec::new();
    for pattern in patterns {
        if !is_pattern(pattern) || root.join(pattern).symlink_metadata().is_ok() {
            paths.push(pattern.clone());
            continue;
        }
        let mut found = vec![String::new()];
        for part in pattern.split('/').filter(|part| !["", "."].contains(part)) {
            found = match part {
                "**" => found.into_iter().flat_map(|folder| folders_from(root, folder)).collect(),
                _ => {
                    let name = matcher(part);
                    let inside = found.iter().flat_map(|folder| entries(root, folder));
                    let is_wanted = |path: &String| {
                        let last = path.rsplit('/').next().unwrap_or_default();
                        last == part || name.as_ref().is_some_and(|name| name.is_match(last))
                    };
                    inside.filter(is_wanted).collect()
                }
            };
        }
        found.sort();
        found.dedup();
        paths.extend(found.into_iter().filter(|path| !path.is_empty()));
    }
    paths
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

fn matcher(part: &str) -> Option<Regex> {
    let (mut regex, mut in_set) = (String::from("(?s)^"), false);
    for c in part.chars() {
        match c {
            '[' | ']' if in_set == (c == ']') => {
                in_set = !in_set;
                regex.push(c);
            }
            '!' if in_set && regex.ends_with('[') => regex.push('^'),
            '-' if in_set => regex.push(c),
            '*' if !in_set => regex += ".*",
            '?' if !in_set => regex.push('.'),
            _ => regex += &regex_lite::escape(&c.to_string()),
        }
    }
    Regex::new(&(regex + "$")).ok()
}

fn entries(root: &Path, folder: &str) -> Vec<String> {
    let found = root.join(folder).read_dir().into_iter().flatten().flatten();
    let names = found.filter_map(|entry| entry.file_name().into_string().ok());
    let names = names.filter(|name| !NEVER_MATCHED.contains(&name.as_str()));
    names.map(|name| if folder.is_empty() { name } else { format!("{folder}/{name}") }).collect()
}

/// `top` and the folders below it, without links, installed packages and other checkouts.
fn folders_from(root: &Path, top: String) -> Vec<String> {
    let (mut folders, mut next) = (vec![top], 0);
    let is_entered = |path: &String| {
        let full = root.join(path);
        full.symlink_metadata().is_ok_and(|found| found.is_dir())
            && !full.ends_with("node_modules")
            && ![".git", "pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|mark| full.join(mark).exists())
    };
    while let Some(folder) = folders.get(next) {
        let inside: Vec<_> = entries(root, folder).into_iter().filter(is_entered).collect();
        folders.extend(inside);
        next += 1;
    }
    folders
}
