//! Finds the secrets in the files that `worktree.sync` copies.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use super::recognise::{self, Certainty, Found, pattern};
use crate::support::limits::MIB;
use crate::support::{files, text};

/// Other people's code, which is large and holds nothing of the user's.
const DEPENDENCIES: &[&str] = &["node_modules", "site-packages", ".git"];
/// In a folder, these are read, and files with no extension or a leading dot. The rest is taken for code or data.
const EXTENSIONS: &[&str] = &[
    "env",
    "local",
    "json",
    "jsonc",
    "yaml",
    "yml",
    "toml",
    "ini",
    "cfg",
    "cnf",
    "conf",
    "config",
    "properties",
    "tfvars",
    "xml",
    "pem",
    "key",
    "p8",
    "secret",
    "token",
    "txt",
];
/// So are files of any kind with one of these in their name.
const SETTINGS_NAMES: &[&str] = &["secret", "credential", "settings", "config", "env"];
/// In a program only a quoted value is text. Any other is an expression.
const PROGRAMS: &[&str] = &[".py", ".js", ".mjs", ".cjs", ".ts", ".php", ".rb", ".exs", ".lua"];

/// `name = value` or `name: value`, commented out or not. Shells, dotenv libraries and INI readers each read such a
/// line in their own way, and a parser for one of them would miss what the others print, or stop at an odd line.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^[^=\n]*?([\w.-]+)["']?[ \t]*(?:=>?|:[ \t])[ \t]*("(?:\\[\s\S]|[^"\\])*"|'[^']*'|`[^`]*`)?(.*)"#,
    )
});
/// Several of these may share a line: `A=1 B=2;`, `{'a': '1', 'b': '2'}` and `define('A', '1')`.
static SHELL_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s;])(\w+)=([^\s;"'`#]+)"#));
static QUOTED_PAIR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:\(\s*["']([\w.-]+)["']\s*,|([\w.-]+)["']?[ \t]*(?::|=>?))[ \t]*(?:"([^"\\\n]+)"|'([^'\\\n]+)')"#,
    )
});
static ELEMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<([\w.-]+)>([^<]+)</|([\w.-]+)="([^"]+)""#));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s[#;]"));

type Settings = Vec<(String, String)>;

/// Those of a file, or of the settings files anywhere in a folder.
pub fn secrets_at(path: &Path) -> Vec<Found> {
    if path.is_dir() { in_folder(path) } else { in_file(path, true) }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn in_folder(folder: &Path) -> Vec<Found> {
    if folder.is_symlink() || DEPENDENCIES.contains(&name_of(folder).as_str()) {
        return Vec::new();
    }
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // Placeholders are numbered in this order, and must be the same for the next run.
    paths.sort();
    let mut found = Vec::new();
    for path in paths {
        let name = name_of(&path);
        if path.is_dir() {
            found.extend(in_folder(&path));
        } else if name.starts_with('.')
            || SETTINGS_NAMES.iter().any(|word| name.contains(word))
            || name.rsplit_once('.').is_none_or(|(_, extension)| EXTENSIONS.contains(&extension))
        {
            found.extend(in_file(&path, false));
        }
    }
    found
}

fn in_file(path: &Path, is_named_in_sync: bool) -> Vec<Found> {
    let text = text::decode_lossy(&files::read_up_to(path, MIB).unwrap_or_default());
    if text.contains('\0') {
        return Vec::new();
    }
    let file = name_of(path);
    let document = parse(&file, &text);
    // A folder of data is full of ids and hashes, so a document there is judged by its names alone.
    let holds_only_settings = is_named_in_sync || document.is_none();
    let mut settings = Settings::new();
    match &document {
        Some(document) => flatten(&file, document, &mut settings),
        None => settings = read_lines(&file, &text),
    }
    in_settings(settings, holds_only_settings)
}

pub fn secrets_in(name: &str, document: &Value) -> Vec<Found> {
    let mut settings = Settings::new();
    flatten(name, document, &mut settings);
    in_settings(settings, false)
}

fn in_settings(settings: Settings, judges_by_shape: bool) -> Vec<Found> {
    let mut found = Vec::new();
    for (name, value) in settings {
        let mut own = recognise::in_setting(&name, &value);
        own.retain(|found| found.certainty != Certainty::Harmless);
        if own.is_empty() && judges_by_shape {
            own = recognise::by_shape(&name, &value);
        }
        found.extend(own);
    }
    found
}

/// `None` for another format, and for a file that does not parse, such as YAML with template tags.
fn parse(file: &str, text: &str) -> Option<Value> {
    match file.rsplit('.').next() {
        Some("yaml" | "yml") => {
            Some(YamlLoader::load_from_str(text).ok()?.iter().map(yaml_as_json).collect())
        }
        Some("toml") => toml::from_str(text).ok(),
        _ => jsonc_parser::parse_to_serde_value(text, &Default::default())
            .ok()
            .filter(|document: &Value| document.is_object() || document.is_array()),
    }
}

fn yaml_as_json(node: &Yaml) -> Value {
    match node {
        Yaml::String(text) | Yaml::Real(text) => text.as_str().into(),
        Yaml::Integer(number) => (*number).into(),
        Yaml::Array(items) => items.iter().map(yaml_as_json).collect(),
        Yaml::Hash(fields) => {
            let name = |key: &Yaml| key.as_str().map_or_else(|| yaml_as_json(key).to_string(), String::from);
            fields.iter().map(|(key, value)| (name(key), yaml_as_json(value))).collect()
        }
        _ => Value::Null,
    }
}

fn flatten(name: &str, node: &Value, settings: &mut Settings) {
    match node {
        Value::String(text) => settings.push((name.into(), text.clone())),
        Value::Number(number) => settings.push((name.into(), number.to_string())),
        Value::Array(items) => items.iter().for_each(|item| flatten(name, item, settings)),
        Value::Object(fields) => {
            // Kubernetes and others write a variable as `{name: A_TOKEN, value: …}`.
            let given_name = fields.get("name").and_then(Value::as_str);
            for (key, value) in fields {
                flatten(given_name.filter(|_| key == "value").unwrap_or(key), value, settings);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

fn read_lines(file: &str, text: &str) -> Settings {
    let as_password = |value: &str| ("password".to_owned(), value.to_owned());
    if file.ends_with("netrc") {
        let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
        return words
            .windows(2)
            .filter(|pair| pair[0] == "password")
            .map(|pair| as_password(&pair[1]))
            .collect();
    }
    if file.contains("pgpass") {
        let passwords = text.lines().filter_map(|line| line.splitn(5, ':').nth(4));
        return passwords.map(|password| as_password(&password.replace("\\:", ":"))).collect();
    }
    let mut settings = Settings::new();
    if text.trim_start().starts_with('<') {
        settings.extend(pairs(&ELEMENT, text));
    }
    let is_a_program = PROGRAMS.iter().any(|extension| file.ends_with(extension));
    for found in ASSIGNMENT.captures_iter(text).filter(|found| !is_a_program || found.get(2).is_some()) {
        let values = readings(found.get(2).map(|quoted| quoted.as_str()), &found[3]);
        settings.extend(values.into_iter().map(|value| (found[1].into(), value)));
    }
    settings.extend(pairs(&QUOTED_PAIR, text));
    if !is_a_program {
        settings.extend(pairs(&SHELL_WORD, text));
    }
    // A key, or a lone password or URL, goes by the name of its file.
    let name = file.trim_end_matches(".txt");
    let is_bare = |line: &&str| !line.contains(' ') && !line.trim_end_matches('=').contains('=');
    if settings.iter().all(|(_, value)| !value.contains("PRIVATE KEY-----"))
        && text.contains("PRIVATE KEY-----")
    {
        settings.push((name.into(), text.into()));
    } else if text.trim().lines().count() == 1 || text.contains("://") {
        settings.extend(text.lines().map(str::trim).filter(is_bare).map(|line| (name.into(), line.into())));
    }
    settings
}

/// Each match of `pattern` must capture a name and a value.
fn pairs(pattern: &Regex, text: &str) -> Settings {
    let matches = pattern.captures_iter(text).map(|found| found.extract::<2>().1);
    matches.map(|[name, value]| (name.into(), value.into())).collect()
}

/// What the programs that read an assignment may take its value to be.
fn readings(quoted: Option<&str>, rest: &str) -> Vec<String> {
    let written = [quoted.unwrap_or(""), rest].concat();
    let mut values = match quoted {
        Some(quoted) => {
            let inner = &quoted[1..quoted.len() - 1];
            vec![inner.into(), inner.replace("\\n", "\n").replace("\\\"", "\"")]
        }
        None => {
            let uncommented = COMMENT.split(rest).next().unwrap_or(rest);
            [uncommented, rest.split('#').next().unwrap_or(rest), rest]
                .map(|value| value.trim().into())
                .into()
        }
    };
    values.extend(shlex::split(&written).filter(|words| words.len() == 1).into_iter().flatten());
    values
}
