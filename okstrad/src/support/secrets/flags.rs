//! Finds the passwords and keys that a shell command gives as flags, variables or headers. Most go by their name, as
//! settings do, but only the program tells `mysql -pX` from `cargo test -pX`.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::recognise::{self, Found, pattern};

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Password,
    /// Only in the flag's own word. The next is something else, as in `mysql -p shop`.
    AttachedPassword,
    /// `user:password`.
    Login,
    /// `Name: value`.
    Header,
    /// `name=value`, or several, as in a request's body.
    Fields,
    Cookies,
}

/// The programs, a pattern for their flags, and what those take.
const PROGRAMS: [(&[&str], &str, Takes); 12] = [
    (
        &["mysql", "mysqladmin", "mysqlcheck", "mysqldump", "mysqlimport", "mysqlsh"],
        "-p",
        Takes::AttachedPassword,
    ),
    (&["mariadb", "mariadb-admin", "mariadb-dump", "7z", "7za"], "-p", Takes::AttachedPassword),
    (
        &[
            "sshpass",
            "mongo",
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
    (&["openssl"], "pass:", Takes::AttachedPassword),
    (&["curl"], "-[fiIkLsSv]*[uU]|--(?:proxy-)?user(?:=|$)", Takes::Login),
    (&["curl"], "-[fiIkLsSv]*b", Takes::Cookies),
    (&["http", "https", "xh"], "", Takes::Fields),
    (&["http", "https", "xh"], "-a|--auth(?:=|$)", Takes::Login),
    (&["http", "https", "xh"], "", Takes::Header),
];
static FLAGS: LazyLock<[Regex; 12]> =
    LazyLock::new(|| PROGRAMS.map(|(_, flags, _)| pattern(&format!("^(?:{flags})"))));
/// Commands in which no flag or name comes right before the password.
static UNNAMED: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"(?:echo|printf) +(?:-n +|\S*%s\S* +)?('[^']*'|"[^"]*"|[^\s|]+) *\|[^|;&\n]*--(?:password-stdin|with-token)"#,
        r#"--(?:password-stdin|with-token)[^|;&<\n]*<<< *('[^']*'|"[^"]*"|[^\s;|&]+)"#,
        r#"sqlplus +(?:-\w+ +)*['"]?\w+/([^\s@'"]+)"#,
        r#"smbclient [^|;&\n]*-U *[^\s%]+%([^\s'"]+)"#,
    ]
    .map(pattern)
});
/// These take a password in any program.
const PLAIN_FLAGS: &[&str] = &["--password", "-storepass", "-keypass"];
/// These take a header in any program: `-H`, `--header` and git's `http.extraHeader=`.
static HEADER_FLAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:-[a-zA-Z]*?H|[\w.-]*[Hh]eaders?(?:=|$))"));
/// Its name and its value, without a scheme such as `Bearer`.
static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([\w-]+): *(?:[A-Za-z]+ +)?(.+)"));
/// These take fields in any program: `-d`, `--set`, `-var` and the like. After `-c` and `-e` comes code.
static FIELDS_FLAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:-[fiIkLsSv]*[dF]|-[\w-]{2,}(?:=|$))"));
/// `name=value` or `user[name]=value`. After `=@` comes a file's name.
static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|&)([\w.\[\]-]+)=([^@&"'\\][^&"'\\]*)"#));
/// A comma that starts the next field, as in `--set a=1,b=2`. Any other is part of a value.
static COMMA_BEFORE_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r",([\w.\[\]-]+=)"));
/// `"name": "value"`, with escaped quotes and with plain ones.
static JSON_FIELDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r#"\\"([\w.-]+)\\"\s*:\s*\\"([^"\\]+)\\""#, r#""([\w.-]+)"\s*:\s*"((?:\\.|[^"\\\n])+)""#].map(pattern)
});
/// A flag or a variable in capitals, which is never code.
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:-[\w./:@-]+|[A-Z\d_]+)$"));
/// A word that sets one variable of any name, as in `make db_password=…`, and that calls no function.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:/p:)?[A-Za-z_][\w.-]*=[^(=]+=*['"]?$"#));
/// A flag that starts so takes no value, as in `psql --no-password shop`.
const SWITCHES: &[&str] = &["--no-", "--ask-", "--skip-"];
/// A text with a `$` that the shell replaces.
static EXPANDED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:'[^']*'|\\.|[^'\\$])*\$"));
/// What follows one of these is a text to search for, though it may look like a program or a flag.
const SEARCHES: &[&str] = &["grep", "rg"];
/// What follows one of these may be a test's name, though it looks like a program or a script.
const TEST_RUNNERS: &[&str] = &["cargo test", "cargo nextest", "go test", "pytest"];
/// The flags of the program before one of these do not apply after it. `sshpass` starts those that have a name.
const ENDS: &[&str] = &[";", "|", "&", "\n", "ssh", "scp", "sftp", "rsync"];
/// How many quotes deep a script is looked for, as in `ssh db "sh -c 'mysql …'"`.
const DEEPEST_SCRIPT: usize = 2;

/// A word, a line's continuation, a redirection or a command's end. Unlike a shell's words these are as they were typed,
/// which is the text that must be hidden and later put back. In a script in double quotes, `\"` is a quote.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\"[^"\\]*\\"|\\.|[^\s'"\\;|&()<>`])+|\\\n|[;|&<>`\n]"#)
});

pub fn passwords_in(label: &str, command: &str) -> Vec<Found> {
    let json = JSON_FIELDS.iter().flat_map(|field| field.captures_iter(command));
    let unnamed = UNNAMED.iter().flat_map(|form| form.captures_iter(command));
    let mut found = in_script(label, command, 0);
    found.extend(json.flat_map(|field| in_field(label, &field)));
    found.extend(unnamed.flat_map(|form| in_value(label, &form[1], &form[0], Takes::Password)));
    found
}

fn in_field(label: &str, field: &Captures) -> Vec<Found> {
    let (name, value) = (&field[1], &field[2]);
    if is_placeholder(value)
        || value.contains("'$")
        || value.starts_with('$') && !value.contains(char::is_numeric)
    {
        return Vec::new();
    }
    recognise::as_argument(label, name, value, field[0].trim_start_matches('&'))
}

fn in_script(label: &str, script: &str, depth: usize) -> Vec<Found> {
    let words: Vec<&str> =
        WORD.find_iter(script).map(|word| word.as_str()).filter(|word| *word != "\\\n").collect();
    // As in `python -c 'login(password=user.hash)'`. `$(` is the shell's own.
    let is_code = depth > 0 && script.replace("$(", "").contains('(');
    let mut found = Vec::new();
    for command in words.split(|word| ENDS.contains(word)) {
        let words = before(SEARCHES, command);
        found.extend((0..words.len()).flat_map(|at| by_name(label, &words[at..], is_code)));
        found.extend(after_flags(label, words, &HEADER_FLAG, Takes::Header));
        found.extend(after_flags(label, words, &FIELDS_FLAG, Takes::Fields));
        let (words, test_arguments) = words.split_at(before(TEST_RUNNERS, words).len());
        let quoted_flags = test_arguments.iter().filter(|word| unquoted(word).starts_with('-'));
        let scripts = words.iter().chain(quoted_flags).filter_map(|word| script_in(word));
        for inner in scripts.filter(|_| depth < DEEPEST_SCRIPT) {
            found.extend(in_script(label, inner, depth + 1));
        }
        for (index, (names, _, takes)) in PROGRAMS.into_iter().enumerate() {
            let Some(program) = position_of(names, words) else { continue };
            found.extend(after_flags(label, &words[program + 1..], &FLAGS[index], takes));
        }
    }
    found
}

fn before<'a>(names: &[&str], words: &'a [&'a str]) -> &'a [&'a str] {
    &words[..position_of(names, words).unwrap_or(words.len())]
}

/// As in `sh -c '…'` and `make ARGS='…'`.
fn script_in(word: &str) -> Option<&str> {
    let value = word.split_once('=').filter(|(name, _)| NAME.is_match(name)).map_or(word, |(_, value)| value);
    Some(unquoted(value)).filter(|script| script.contains(' '))
}

fn after_flags(label: &str, words: &[&str], flags: &Regex, takes: Takes) -> Vec<Found> {
    let mut found = Vec::new();
    for (at, word) in words.iter().enumerate() {
        let bare = unquoted(word);
        let Some(flag) = flags.find(bare) else { continue };
        if flag.end() < bare.len() {
            found.extend(in_value(label, &bare[flag.end()..], word, takes));
        } else if takes != Takes::AttachedPassword {
            found.extend(in_next_word(label, &words[at..], takes));
        }
    }
    found
}

/// `words` may start with `--name value`, `--name=value` or `name=value`.
fn by_name(label: &str, words: &[&str], is_code: bool) -> Vec<Found> {
    let word = words[0];
    if PLAIN_FLAGS.contains(&word) {
        return in_next_word(label, words, Takes::Password);
    }
    let (name, value, typed) = match (unquoted(word).split_once('='), words.get(1)) {
        (Some((name, value)), _) => (name, unquoted(value), word.to_owned()),
        (None, Some(next)) if may_take(word, next) => (word, unquoted(next), format!("{word} {next}")),
        _ => return Vec::new(),
    };
    // As in `sh -c 'API_TOKEN=… make test'`, whose words are read one by one.
    let is_a_script = unquoted(word) != word && word.contains(' ');
    let is_a_setting = NAME.is_match(name) || !is_code && ASSIGNMENT.is_match(unquoted(word));
    if is_a_script || !is_a_setting || is_placeholder(value) || EXPANDED.is_match(&typed) {
        return Vec::new();
    }
    recognise::as_argument(label, name, value, &typed)
}

fn may_take(flag: &str, next: &str) -> bool {
    let is_a_switch = SWITCHES.iter().any(|start| flag.starts_with(start));
    // One dash may start a letter with its value, as in `mysql -ppassword shop`.
    let is_a_flag =
        flag.starts_with("--") || flag.starts_with('-') && !recognise::is_ordinary(unquoted(next));
    is_a_flag && !is_a_switch && !next.starts_with('-')
}

fn is_placeholder(value: &str) -> bool {
    value.contains("[redacted:")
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
    let inside = |quote: &str| word.strip_prefix(quote)?.strip_suffix(quote);
    ["'", "\"", "\\\""].into_iter().find_map(inside).unwrap_or(word)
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
    let (password, in_context) = match (takes, value.split_once(':')) {
        _ if is_placeholder(value) || recognise::is_small_number(value) => return Vec::new(),
        (Takes::Header, _) => {
            let Some(header) = HEADER.captures(value).filter(|_| !EXPANDED.is_match(typed)) else {
                return Vec::new();
            };
            return recognise::as_argument(label, &header[1], &header[2], value);
        }
        (Takes::Fields, _) => {
            let fields = COMMA_BEFORE_FIELD.replace_all(value, "&$1");
            return FIELD.captures_iter(&fields).flat_map(|field| in_field(label, &field)).collect();
        }
        // Without `=` it names a file.
        (Takes::Cookies, _) if !value.contains('=') || EXPANDED.is_match(typed) => return Vec::new(),
        (Takes::Cookies, _) => return recognise::as_argument(label, "cookie", value, typed),
        (Takes::Login, None) => return Vec::new(),
        // Some services take a key in the user's place.
        (Takes::Login, Some((key, ""))) => return recognise::by_shape(label, key),
        (Takes::Login, Some((_, password))) => (unquoted(password), value),
        _ => (value, typed),
    };
    let is_a_variable = password.starts_with('$') && EXPANDED.is_match(typed);
    if is_a_variable { Vec::new() } else { recognise::as_password(label, password, in_context) }
}
