//! The rules of docs/architecture.md that can be read off the source.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use imports::{Module, graph, in_cycles, product_code, source_root, sources};
use regex_lite::Regex;

const NONE: [String; 0] = [];

static SOURCES: LazyLock<BTreeMap<Module, String>> = LazyLock::new(sources);
static GRAPH: LazyLock<BTreeMap<Module, BTreeSet<Module>>> = LazyLock::new(|| graph(&SOURCES));

/// The imports that `is_forbidden` picks out.
fn imports_where(is_forbidden: impl Fn(&Module, &Module) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    for (module, imports) in GRAPH.iter() {
        let forbidden = imports.iter().filter(|import| is_forbidden(module, import));
        found.extend(forbidden.map(|import| format!("{} imports {}", module.join("::"), import.join("::"))));
    }
    found
}

/// Each match of `pattern` in these layers, outside comments and unit tests.
fn mentions(layers: &[&str], pattern: &str) -> Vec<String> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    for (module, source) in SOURCES.iter() {
        if layers.contains(&module[0].as_str()) && !module.ends_with(&["tests".into()]) {
            let code = product_code(source);
            found.extend(
                pattern.find_iter(&code).map(|word| format!("{}: {}", module.join("::"), word.as_str())),
            );
        }
    }
    found
}

#[test]
fn imports_point_only_down_the_list_of_layers() {
    let list = std::fs::read_to_string(source_root().join("lib.rs")).unwrap();
    let layers: Vec<_> =
        list.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    assert!(layers.len() > 5 && layers.ends_with(&["engine"]), "{layers:?}");
    let height = |module: &Module| layers.iter().position(|layer| *layer == module[0]).unwrap();
    assert_eq!(imports_where(|module, import| height(import) < height(module)), NONE);
}

#[test]
fn no_workflow_imports_another() {
    let workflow = |module: &Module| module.get(1).filter(|_| module[0] == "workflows").cloned();
    assert!(SOURCES.keys().filter_map(workflow).count() > 5);
    let crosses = |module: &Module, import: &Module| {
        workflow(module).zip(workflow(import)).is_some_and(|(own, other)| own != other)
    };
    assert_eq!(imports_where(crosses), NONE);
}

#[test]
fn no_import_cycle_lies_above_the_store() {
    let mut graph = GRAPH.clone();
    let layers = [
        "tui",
        "mcp",
        "admin",
        "client",
        "server",
        "commands",
        "operation",
        "driver",
        "workflows",
        "runtime",
    ];
    graph.retain(|module, _| layers.contains(&module[0].as_str()));
    assert!(graph.len() > 100, "{}", graph.len());
    assert_eq!(in_cycles(graph), NONE);
}

#[test]
fn nothing_below_the_commands_knows_the_command_line() {
    let command_line = r"\bclap\b|\bparams!";
    assert_ne!(mentions(&["commands"], command_line), NONE);
    assert_eq!(mentions(&["driver", "workflows", "runtime", "engine"], command_line), NONE);
}

#[test]
fn the_engine_has_no_clock_randomness_file_or_process() {
    let effects = [
        r"\b(fs|io|env|net|os|process|thread|tokio|sqlx|nix|uuid|rand|tempfile|tracing)::",
        r"\b(SystemTime|Instant|RandomState|HashMap|HashSet)\b|::now\b|TimeZone::system|\be?print(ln)?!",
        r"\.(exists|try_exists|is_file|is_dir|is_symlink|metadata|symlink_metadata|canonicalize|read_dir|read_link)\(",
    ];
    for pattern in effects {
        assert_ne!(mentions(&["runtime", "support"], pattern), NONE, "{pattern} matches nothing");
        assert_eq!(mentions(&["engine"], pattern), NONE);
    }
}

#[test]
fn no_layer_holds_more_than_a_quarter_of_the_daemon() {
    let mut lines = BTreeMap::<String, usize>::new();
    for (module, source) in SOURCES.iter() {
        *lines.entry(module[0].clone()).or_default() += source.lines().count();
    }
    let total: usize = lines.values().sum();
    assert!(lines.values().all(|own| own * 4 <= total), "of {total} lines: {lines:?}");
}
