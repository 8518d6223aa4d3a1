//! Reads the daemon's sources, and works out which module imports which.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

/// A module's path below the crate, such as `["runtime", "panes", "keeper"]`.
pub type Module = Vec<String>;

pub fn source_root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
}

/// The text of each module's file. `lib.rs` and `main.rs` are left out.
pub fn sources() -> BTreeMap<Module, String> {
    let (mut sources, mut folders) = (BTreeMap::new(), vec![source_root().to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            let below = path.strip_prefix(source_root()).unwrap().with_extension("");
            let parts = below.iter().map(|part| part.to_string_lossy().into_owned());
            let module: Module = parts.filter(|part| part != "mod").collect();
            if module != ["lib"] && module != ["main"] {
                sources.insert(module, fs::read_to_string(path).unwrap());
            }
        }
    }
    sources
}

/// A file without its comments and the unit tests at its end.
pub fn product_code(source: &str) -> String {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// Every path of two or more words in the code, with groups such as `a::{b, c::d}` spelled out.
pub fn paths(code: &str) -> Vec<Vec<String>> {
    let token = Regex::new(r"\w+|::|\S").unwrap();
    let (mut found, mut groups) = (Vec::new(), Vec::<Vec<String>>::new());
    let (mut path, mut continues) = (Vec::new(), false);
    for token in token.find_iter(code).map(|token| token.as_str()).chain([";"]) {
        let is_word = token.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        match token {
            "::" => {}
            "{" if continues => groups.push(std::mem::take(&mut path)),
            _ if is_word && continues => path.push(token.into()),
            _ => {
                found.extend(Some(std::mem::take(&mut path)).filter(|path| path.len() > 1));
                if token == "}" {
                    groups.pop();
                } else if is_word {
                    path = groups.last().into_iter().flatten().cloned().chain([token.into()]).collect();
                }
            }
        }
        continues = token == "::";
    }
    found
}

/// For each module, the others that it names: from the crate's root, from `super`, or as its own child.
pub fn graph(sources: &BTreeMap<Module, String>) -> BTreeMap<Module, BTreeSet<Module>> {
    let imports = |module: &Module, source: &str| {
        let resolve = |path: Vec<String>| {
            let supers = path.iter().take_while(|word| *word == "super").count();
            let whole = match path[0].as_str() {
                "crate" => path[1..].to_vec(),
                _ => [&module[..module.len().checked_sub(supers)?], &path[supers..]].concat(),
            };
            (1..=whole.len())
                .rev()
                .map(|length| whole[..length].to_vec())
                .find(|known| sources.contains_key(known))
        };
        paths(&product_code(source)).into_iter().filter_map(resolve).filter(|other| other != module).collect()
    };
    sources.iter().map(|(module, source)| (module.clone(), imports(module, source))).collect()
}

/// The modules that lie on an import cycle, or between two.
pub fn in_cycles(mut graph: BTreeMap<Module, BTreeSet<Module>>) -> Vec<String> {
    loop {
        let remaining: BTreeSet<_> = graph.keys().cloned().collect();
        let imported: BTreeSet<_> = graph.values().flatten().cloned().collect();
        graph.retain(|module, imports| imported.contains(module) && !imports.is_disjoint(&remaining));
        if graph.len() == remaining.len() {
            return graph.keys().map(|module| module.join("::")).collect();
        }
    }
}

#[test]
fn each_way_to_write_an_import_is_seen_and_so_is_a_cycle() {
    let module = |name: &str| name.split("::").map(String::from).collect::<Module>();
    let sources = BTreeMap::from([
        (module("a"), "mod one; fn f() { one::run() }".to_owned()),
        (module("a::one"), "use super::two::{self, Thing};\n// crate::c::x".into()),
        (module("a::two"), "use crate::{b::{Deep, deeper::X}, c};".into()),
        (module("b"), "fn f() { crate::a::one::run() }".into()),
        (module("c"), "use std::fs;\n#[cfg(test)]\nmod tests { use crate::a; }".into()),
    ]);
    let graph = graph(&sources);
    assert_eq!(graph[&module("a")], [module("a::one")].into());
    assert_eq!(graph[&module("a::two")], [module("b"), module("c")].into());
    assert_eq!(in_cycles(graph), ["a::one", "a::two", "b"]);
}
