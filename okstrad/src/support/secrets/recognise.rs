//! Tells from a setting's name and value which part of it, if any, is a secret.

use std::path::Path;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// People choose these, so they may be ordinary words.
const PASSWORDS: Names = Names {
    words: &["PASS", "PW", "PWD", "DBPASS", "PGPASS"],
    parts: &["PASSWORD", "PASSWD", "PASSPHRASE", "PASSCODE", "SECRET"],
};
/// Machines issue these.
const KEYS: Names = Names {
    words: &[
        "KEY", "AUTH", "PAT", "DSN", "COOKIE", "HEADERS", "WEBHOOK", "CREDS", "SALT", "PEPPER", "BEARER",
    ],
    parts: &["APIKEY", "TOKEN", "CREDENTIAL", "AUTHORIZATION"],
};

/// A name that ends with one of these is seldom given to anything but a credential.
const CREDENTIALS: &[&str] =
    &["TOKEN", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "AUTHORIZATION", "BEARER"];
/// What a switch is set to, as in `USE_TOKEN=true`.
const ANSWERS: &[&str] = &["true", "false", "yes", "no", "on", "off", "none"];

/// The keys whose issuers mark them.
pub const API_KEYS: &str = r"\b(sk-[\w-]{16,}|[sr]k_(live|test)_\w{12,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|(AKIA|ASIA)[0-9A-Z]{16}|AIza[\w-]{30,}|npm_\w{30,})";

pub static API_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(API_KEYS));

/// A login in a connection string. URL parsers refuse much that drivers take: several hosts, `jdbc:`, a bare `#` or `/`.
static LOGINS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"://(?P<login>(?P<user>[^\s:/]*)(?::(?P<password>[^\s/]*))?)@",
        // A password with a slash, which a port and a path must not pass for.
        r"://(?P<login>[^\s:/@]*:(?P<password>\d*[^\s\d/@,?][^\s@]*))@",
        r"(?P<login>[^\s:/@]*:(?P<password>\S+))@(?:tcp|unix)\(",
        r"jdbc:oracle:\w+:(?P<login>[^\s/@]+/(?P<password>\S+))@",
    ]
    .map(pattern)
});

/// The start of a parameter of a URL, of libpq, of ADO.NET, ODBC or JDBC, or of a command line.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)([?&]?)([\w.-]*(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|signature)|\bsig)(?: += *|=)",
    )
});
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:'(?:\\.|''|[^'])*'|"(?:\\.|""|[^"])*"|\{(?:\}\}|[^}])*\})"#));
static ESCAPED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\\(.)|'(')|"(")|\}(\})"#));

pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Certainty {
    /// Not hidden. It is listed so that a placeholder in a stored command can still be filled in.
    Harmless,
    /// Ordinary words under a secret's name, such as `SORT_KEY=created_at`. Hidden in output, and never in code.
    Possible,
    /// Such as `API_KEY=my-own-key` or `app:letmein`. Hidden unless the user's own files have it too.
    Likely,
    Certain,
}

pub struct Found {
    pub name: String,
    pub value: String,
    pub certainty: Certainty,
}

struct Names {
    words: &'static [&'static str],
    parts: &'static [&'static str],
}

impl Names {
    fn mentioned_in(&self, word: &str) -> bool {
        self.words.contains(&word) || self.parts.iter().any(|part| word.contains(part))
    }

    fn end(&self, word: &str) -> bool {
        self.words.contains(&word)
            || self.parts.iter().any(|part| word.strip_suffix('S').unwrap_or(word).ends_with(part))
    }
}

/// `db.apiKey2` gives DB, API and KEY.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower_case) = (String::new(), false);
    for c in name.chars() {
        if after_lower_case && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_uppercase() } else { ' ' });
        after_lower_case = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

fn names_a_credential(words: &[String]) -> bool {
    CREDENTIALS.iter().any(|ending| words.concat().ends_with(ending))
}

/// A name's last word says what the value is: `ACCESS_TOKEN` is a token, and `TOKEN_FIELD` a field.
fn certainty(name: &str, value: &str) -> Option<Certainty> {
    let words = words_of(name);
    let last = words.last()?;
    let mentions = |names: &Names| words.iter().any(|word| names.mentioned_in(word));
    let is_an_identifier = value.chars().all(|c| c.is_ascii_lowercase() || c == '_') && value.contains('_');
    if !mentions(&PASSWORDS) && !mentions(&KEYS) {
        None
    } else if PASSWORDS.end(last) || !is_of_words(value) {
        Some(Certainty::Certain)
    } else if !is_ordinary(value) || names_a_credential(&words) && !is_an_identifier {
        Some(Certainty::Likely)
    } else if KEYS.end(last) || mentions(&PASSWORDS) {
        Some(Certainty::Possible)
    } else {
        Some(Certainty::Harmless)
    }
}

fn runs(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_ascii_alphanumeric())
}

/// How often it goes from lower to upper case, or between letters and digits.
fn switches(run: &str) -> usize {
    let switches = |pair: &&[u8]| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    run.as_bytes().windows(2).filter(switches).count()
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// A word or a short number.
fn is_word(run: &str) -> bool {
    let longest = if has_digit(run) { 7 } else { 19 };
    let is_hexadecimal = run.strip_prefix("0x").is_some_and(|digits| u32::from_str_radix(digits, 16).is_ok());
    is_hexadecimal || run.len() <= longest && switches(run) < 3
}

/// Words, short numbers and the punctuation of names and paths, as in `bert-base-uncased` or `oauth2/token`.
pub fn is_ordinary(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_alphanumeric() || " _-./:,".contains(c)) && runs(value).all(is_word)
}

/// Ordinary, or words with other punctuation, as in `<|endoftext|>`. Random keys can have such punctuation too, so it
/// counts only if no word mixes letters and digits.
fn is_of_words(value: &str) -> bool {
    let is_mixed = |run: &str| has_digit(run) && switches(run) > 0;
    is_ordinary(value) || runs(value).all(|run| is_word(run) && !is_mixed(run))
}

/// A count, a version, or ports as in `docker run --name mysql -p3306:3306`.
pub fn is_small_number(value: &str) -> bool {
    value.split([':', '.']).all(|number| number.parse::<u16>().is_ok())
}

/// Too long and too jumbled for anything but a key or a hash.
fn is_random(word: &str) -> bool {
    let is_jumbled = |run: &str| switches(run) >= if has_digit(run) { 1 } else { 5 };
    !word.contains(char::is_whitespace) && runs(word).any(|run| run.len() >= 16 && is_jumbled(run))
}

/// Hiding `true`, `postgres` or `4096` wherever it stands would garble ordinary text and protect nothing.
fn is_distinctive(value: &str, certainty: Certainty) -> bool {
    let is_of_one_kind =
        value.chars().all(|c| c.is_ascii_lowercase()) || value.chars().all(|c| c.is_ascii_digit());
    let shortest = match certainty {
        _ if is_of_one_kind => 12,
        Certainty::Certain if !value.chars().all(|c| c.is_ascii_alphabetic()) => 6,
        Certainty::Likely if !is_ordinary(value) => 6,
        _ => 8,
    };
    value.len() >= shortest
}

fn is_path(name: &str, value: &str) -> bool {
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && (Path::new(value).exists() || ["PWD", "OLDPWD"].contains(&name)))
}

/// `$NAME`, `${NAME}` and `$(command)` stand for a secret that is kept elsewhere.
fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value.strip_prefix('$').is_some_and(|rest| rest.starts_with(['{', '(']) || is_variable(rest))
}

/// The secrets of one setting, which all go by its name.
struct Setting<'a> {
    name: &'a str,
    found: Vec<Found>,
}

impl Setting<'_> {
    /// False if the value is too plain to hide.
    fn add(&mut self, value: &str, certainty: Certainty) -> bool {
        let is_kept = is_distinctive(value, certainty);
        if is_kept {
            self.found.push(Found { name: self.name.into(), value: value.into(), certainty });
        }
        is_kept
    }

    fn add_password(&mut self, password: &str, in_context: &str) {
        if is_reference(password) {
            return;
        }
        if !self.add(password, Certainty::Certain) {
            self.add_in_context(password, in_context);
        }
        self.add(&percent_decode_str(password).decode_utf8_lossy(), Certainty::Certain);
    }

    /// A password that is too plain to hide everywhere is hidden with what stands before it, as in `app:letmein`.
    fn add_in_context(&mut self, password: &str, in_context: &str) {
        // `password=password` is how code passes one on.
        let is_a_name =
            PASSWORDS.words.iter().chain(PASSWORDS.parts).any(|name| password.eq_ignore_ascii_case(name));
        if !password.is_empty() && !is_a_name {
            self.add(in_context, Certainty::Likely);
        }
    }

    /// A search of a key file shows its lines one at a time, and a header's token is printed without its scheme.
    fn add_with_parts(&mut self, value: &str, certainty: Certainty) {
        self.add(value, certainty);
        let is_json_syntax = |line: &str| line.contains("\": ");
        let is_material =
            |line: &&str| line.len() >= 12 && !line.starts_with("-----") && !is_json_syntax(line);
        for line in value.lines().map(str::trim).filter(is_material) {
            self.add(line, if is_ordinary(line) { certainty.min(Certainty::Likely) } else { certainty });
        }
        let unescaped = value.replace("\\n", "\n");
        let words = unescaped.split(|c: char| c.is_whitespace() || "\"',;:".contains(c));
        for word in words.filter(|word| is_random(word)) {
            self.add(word, certainty);
        }
    }

    fn add_logins(&mut self, value: &str) {
        for found in LOGINS.iter().flat_map(|login| login.captures_iter(value)) {
            if let Some(password) = found.name("password") {
                self.add_password(password.as_str(), &found["login"]);
            }
            if let Some(token) = found.name("user").filter(|user| is_random(user.as_str())) {
                self.add(token.as_str(), Certainty::Certain);
            }
        }
    }

    fn add_parameters(&mut self, value: &str) {
        for found in PARAMETER.captures_iter(value) {
            let (Some(name), Some(start)) = (found.get(2), found.get(0).map(|all| all.end())) else {
                continue;
            };
            let rest = &value[start..];
            let quoted = QUOTED.find(rest).map(|quoted| quoted.as_str());
            let separators: &[char] = match &found[1] {
                "" if value.contains(';') => &[';', '\n'],
                "" => &[' ', '\t', '\n'],
                _ => &['&', ' ', '\n'],
            };
            let written = quoted.unwrap_or_else(|| rest.split(separators).next().unwrap_or(rest).trim_end());
            let inner = quoted.map_or(written, |quoted| &quoted[1..quoted.len() - 1]).trim();
            if is_path(name.as_str(), inner) {
                continue;
            }
            if words_of(name.as_str()).last().is_some_and(|last| PASSWORDS.end(last)) {
                self.add_password(inner, &value[name.start()..start + written.len()]);
                if quoted.is_some() {
                    self.add_password(&ESCAPED.replace_all(inner, "${1}${2}${3}${4}"), "");
                }
            } else if inner.len() >= 12 && !is_of_words(inner) {
                self.add_password(inner, "");
            } else if inner.len() >= 12 && !is_ordinary(inner) && !is_reference(inner) {
                self.add(inner, Certainty::Likely);
            }
        }
    }
}

/// For a value that is known to be a password. `in_context` is it with what stands before it.
pub fn as_password(name: &str, password: &str, in_context: &str) -> Vec<Found> {
    let mut setting = Setting { name, found: Vec::new() };
    setting.add_password(password, in_context);
    setting.found
}

/// For a value that a command gives as a flag, a variable or a header. Only the last word of `name` counts, so
/// `--token-file` gives no secret. Unless they are a password, ordinary words are hidden only with the name before them.
pub fn as_argument(label: &str, name: &str, value: &str, in_context: &str) -> Vec<Found> {
    let words = words_of(name);
    let last = words.last().map_or("", String::as_str);
    let names_a_secret = PASSWORDS.end(last) || KEYS.end(last);
    let is_a_password = last.ends_with("PASSWORD");
    let is_a_count = is_small_number(value) && !(is_a_password && value.len() > 3);
    if !names_a_secret
        || is_a_count
        || is_reference(value)
        || ANSWERS.contains(&value.to_lowercase().as_str())
    {
        return Vec::new();
    }
    let is_like_a_path = value.contains('/') && is_ordinary(&value.replace(char::is_numeric, ""));
    if is_like_a_path && !is_a_password || is_path(name, value) || value.contains("://") {
        return by_shape(label, value);
    }
    if is_a_password {
        return as_password(label, value, in_context);
    }
    // `--key`, `--auth` and `--secret` more often choose something, as in `--key secp256k1` and `--secret id=npmrc`.
    let is_vague = ["KEY", "AUTH"].contains(&last) && !names_a_credential(&words);
    let is_like_a_key = runs(value).any(|run| run.len() >= 12 && has_digit(run) && switches(run) >= 5);
    if (is_vague || value.starts_with("id=")) && !is_like_a_key {
        return Vec::new();
    }
    let mut setting = Setting { name: label, found: Vec::new() };
    // One header may hold several cookies.
    for part in value.split(';').map(str::trim).filter(|part| !is_ordinary(part)) {
        let may_be_code = is_of_words(part) && !PASSWORDS.end(last);
        setting.add(part, if may_be_code { Certainty::Likely } else { Certainty::Certain });
    }
    if setting.found.is_empty() && (PASSWORDS.end(last) || names_a_credential(&words)) {
        setting.add_in_context(value, in_context);
    }
    setting.found
}

/// For a file of settings, where a jumbled value is a key whatever it is called.
pub fn by_shape(name: &str, value: &str) -> Vec<Found> {
    let mut setting = Setting { name, found: Vec::new() };
    let is_jumbled = |run: &str| run.len() >= 8 && has_digit(run) && switches(run) >= 2;
    if is_random(value) {
        setting.add(value, Certainty::Certain);
        // A program may print only the last part of a webhook's address.
        for part in value.split('/').filter(|part| is_random(part)) {
            setting.add(part, Certainty::Certain);
        }
    } else if !value.contains(char::is_whitespace) && !is_path(name, value) && runs(value).any(is_jumbled) {
        setting.add(value, Certainty::Likely);
    }
    setting.found
}

pub fn in_setting(name: &str, value: &str) -> Vec<Found> {
    let (mut setting, value) = (Setting { name, found: Vec::new() }, value.trim());
    if is_path(name, value) || is_reference(value) && !value.contains([':', ';', ' ']) {
        return Vec::new();
    }
    if value.contains("PRIVATE KEY-----") {
        setting.add_with_parts(value, Certainty::Certain);
    } else if let Some(certainty) = certainty(name, value) {
        setting.add_with_parts(value, certainty);
        if certainty == Certainty::Certain && setting.found.is_empty() {
            setting.add_in_context(value, &format!("{name}={value}"));
        }
    }
    // Most settings hold none of these signs, and are spared the patterns.
    if value.contains('@') {
        setting.add_logins(value);
    }
    if value.contains('=') {
        setting.add_parameters(value);
    }
    if !is_ordinary(value) {
        for key in API_KEY.find_iter(value).filter(|key| !is_ordinary(key.as_str())) {
            setting.add(key.as_str(), Certainty::Certain);
        }
    }
    setting.found
}
