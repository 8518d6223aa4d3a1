//! Finds the passwords that a shell command gives as flags. Only the program tells `mysql -pX` from `cargo test -pX`.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::recognise::{self, Found, pattern};

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Password,
    /// Only in the flag's own word. The next is something else, as in `mysql -p shop`.
    AttachedPassword,
    /// `user:password`.
    Login,
}

/// The programs, a pattern for their flags, and what those take.
const PROGRAMS: [(&[&str], &str, Takes); 8] = [
    (
        &["mysql", "mysqladmin", "mysqlcheck", "mysqldump", "mysqlimport", "mysqlsh"],
        "-p",
        Takes::AttachedPassword,
    ),
    (&["mariadb", "mariadb-admin", "mariadb-dump", "7z", "7za"], "-p", Takes::AttachedPassword),
    (
        &[
            "sshpass",
            "mongosh",
            "mongodump",
            "mongorestore",
            "mongoexport",
            "mongoimport",
            "cqlsh",
            "cypher-shell",
            "docker login",
            "podman login",
            "registry login",
            "oc login",
            "az login",
        ],
        "-p",
        Takes::Password,
    ),
    (&["sqlcmd", "bcp", "mosquitto_pub", "mosquitto_sub", "unzip"], "-P", Takes::Password),
    (&["redis-cli", "redis-benchmark", "valkey-cli"], "-a|--pass$", Takes::Password),
    (&["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami"], "-w", Takes::Password),
    (&["curl"], "-[fiIkLsSv]*[uU]|--(?:proxy-)?user(?:=|$)", Takes::Login),
    (&["http", "https", "xh"], "-a|--auth(?:=|$)", Takes::Login),
];
static FLAGS: LazyLock<[Regex; 8]> =
    LazyLock::new(|| PROGRAMS.map(|(_, flags, _)| pattern(&format!("^(?:{flags})"))));
/// These take a password in any program.
const PLAIN_FLAGS: &[&str] = &["--password", "-storepass", "-keypass"];
/// What follows one of these is a test's name or a text to search for, though it may look like a program or a flag.
const TAKE_NAMES: &[&str] = &["cargo test", "cargo nextest", "go test", "pytest", "grep", "rg"];
/// The flags of the program before one of these do not apply after it. `sshpass` starts those that have a name.
const ENDS: &[&str] = &[";", "|", "&", "\n", "ssh", "scp", "sftp", "rsync"];
/// How many quotes deep a script is looked for, as in `ssh db "sh -c 'mysql …'"`.
const DEEPEST_SCRIPT: usize = 2;

/// A word, a line's continuation or a command's end. Unlike a shell's words these are as they were typed, which is the
/// text that must be hidden and later put back.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\.|[^\s'"\\;|&()<>`])+|\\\n|[;|&\n]"#));

pub fn passwords_in(label: &str, command: &str) -> Vec<Found> {
    in_script(label, command, 0)
}

fn in_script(label: &str, script: &str, depth: usize) -> Vec<Found> {
    let words: Vec<&str> =
        WORD.find_iter(script).map(|word| word.as_str()).filter(|word| *word != "\\\n").collect();
    let mut found = Vec::new();
    for command in words.split(|word| ENDS.contains(word)) {
        let words = &command[..position_of(TAKE_NAMES, command).unwrap_or(command.len())];
        for (at, word) in words.iter().enumerate() {
            if PLAIN_FLAGS.contains(word) {
                found.extend(in_next_word(label, &words[at..], Takes::Password));
            } else if depth < DEEPEST_SCRIPT && unquoted(word).contains(' ') {
                found.extend(in_script(label, unquoted(word), depth + 1));
            }
        }
        for (index, (names, _, takes)) in PROGRAMS.into_iter().enumerate() {
            let Some(program) = position_of(names, words) else { continue };
            for (at, word) in words.iter().enumerate().skip(program + 1) {
                let bare = unquoted(word);
                let Some(flag) = FLAGS[index].find(bare) else { continue };
                if flag.end() < bare.len() {
                    found.extend(in_value(label, &bare[flag.end()..], word, takes));
                } else if takes != Takes::AttachedPassword {
                    found.extend(in_next_word(label, &words[at..], takes));
                }
            }
        }
    }
    found
}

/// Where one of these programs is first named. It need not come first, since `sudo` or `docker exec` may start it.
fn position_of(names: &[&str], words: &[&str]) -> Option<usize> {
    (0..words.len()).find(|&at| {
        let program = words[at].rsplit('/').next().unwrap_or_default();
        let with_subcommand = words.get(at + 1).map(|next| (program, *next));
        names.iter().any(|name| match name.split_once(' ') {
            None => *name == program,
            both => both == with_subcommand,
        })
    })
}

fn unquoted(word: &str) -> &str {
    let inside = |quote: char| word.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or_else(|| inside('"')).unwrap_or(word)
}

/// `words` start with the flag.
fn in_next_word(label: &str, words: &[&str], takes: Takes) -> Vec<Found> {
    match words {
        [flag, value, ..] if !value.starts_with('-') => {
            in_value(label, value, &format!("{flag} {value}"), takes)
        }
        _ => Vec::new(),
    }
}

/// `typed` is the value with its flag.
fn in_value(label: &str, value: &str, typed: &str, takes: Takes) -> Vec<Found> {
    let value = unquoted(value);
    // As in `docker run --name mysql -p3306:3306`.
    let is_ports = value.split([':', '.']).all(|number| number.parse::<u16>().is_ok());
    let (password, in_context) = match (takes, value.split_once(':')) {
        _ if is_ports || value.contains("[redacted:") => return Vec::new(),
        (Takes::Login, None) => return Vec::new(),
        // Some services take a key in the user's place.
        (Takes::Login, Some((key, ""))) => return recognise::by_shape(label, key),
        (Takes::Login, Some((_, password))) => (unquoted(password), value),
        _ => (value, typed),
    };
    let is_a_variable = password.starts_with('$') && !typed.contains('\'');
    if is_a_variable { Vec::new() } else { recognise::as_password(label, password, in_context) }
}
