//! Imports point down the list of modules in the daemon's `lib.rs`, never up.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The words that may be top-level modules: after `crate::`, or after enough `super::` to reach the top.
fn reached(source: &str, depth: usize) -> Vec<String> {
    let path = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    let first_word = Regex::new(r"(?:^\{?|,)\s*(\w+)").unwrap();
    let words =
        |found: &str| first_word.captures_iter(found).map(|word| word[1].to_owned()).collect::<Vec<_>>();
    path.captures_iter(source).flat_map(|found| words(&found[1])).collect()
}

#[test]
fn imports_point_only_down_the_list_of_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let list = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> =
        list.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    assert!(layers.len() > 5 && layers.ends_with(&["engine"]), "{layers:?}");
    let mut upward = Vec::new();
    for (at, layer) in layers.iter().enumerate() {
        let folder = Some(root.join(layer)).filter(|folder| folder.is_dir());
        for file in files_under(&folder.unwrap_or(root.join(format!("{layer}.rs")))) {
            let below = file.strip_prefix(&root).unwrap();
            let depth = below.components().count() - usize::from(below.ends_with("mod.rs"));
            let mut names = reached(&fs::read_to_string(&file).unwrap(), depth);
            names.retain(|name| layers[..at].contains(&name.as_str()));
            upward.extend(names.iter().map(|name| format!("{} uses {name}", below.display())));
        }
    }
    assert_eq!(upward, [] as [String; 0]);
}

#[test]
fn each_way_to_write_an_import_is_seen() {
    let source = "use crate::ops::App; use crate::{api::cli, store}; use super::super::git; use super::near;";
    assert_eq!(reached(source, 2), ["ops", "api", "store", "git"]);
}
