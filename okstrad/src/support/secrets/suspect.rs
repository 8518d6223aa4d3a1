//! Notices secrets that okstra was never given, in text that is about to be kept for good.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::Secrets;
use super::recognise::API_KEYS;

/// The shapes of keys and tokens, and of a password that is given a value.
static LIKELY_SECRETS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (API_KEYS, "an API key"),
        (r"-----BEGIN [A-Z ]*PRIVATE KEY", "a private key"),
        (r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|\b[Bb]earer +([\w.~+/-]{20,})", "a bearer token"),
        (r"://[^\s:/@]+:([^\s/@\[<$*]{3,})@", "a password in a URL"),
        (
            r#"(?i)(?:password|passwd|passphrase|secret|token|(?:api|access|secret|private)[_ -]?key|비밀번호|암호|토큰)["']?(?:\s*[:=]|\s+is\b|는|은)\s*["'`]?(?P<value>[\w!@#%^&*+/=.-]{6,})"#,
            "a password or token",
        ),
    ]
    .map(|(pattern, what)| (Regex::new(pattern).expect("a fixed pattern"), what))
});

/// The first line that seems to hold a secret, and what kind it seems to be. Never the secret itself.
pub fn suspect(text: &str, known: &Secrets) -> Option<(usize, &'static str)> {
    // `token: rotated` and `password 2026-01-01` are prose. A made-up value mixes letters with digits.
    let is_made_up = |value: &str| {
        value.contains(|c: char| c.is_ascii_digit()) && value.contains(|c: char| c.is_ascii_alphabetic())
    };
    let kind_in = |line: &str| {
        let fits = |pattern: &Regex| {
            pattern
                .captures_iter(line)
                .any(|found| found.name("value").is_none_or(|value| is_made_up(value.as_str())))
        };
        let by_shape = LIKELY_SECRETS.iter().find(|(pattern, _)| fits(pattern)).map(|(_, what)| *what);
        by_shape.or((known.hide(line) != line).then_some("a secret from your environment"))
    };
    text.lines().zip(1..).find_map(|(line, number)| Some((number, kind_in(line)?)))
}

/// Whether a line of settings gives a token or a password, by its name or inside an address.
pub fn sets_a_credential(line: &str) -> bool {
    const NAMES: &[&str] =
        &["token", "password", "secret", "auth", "apikey", "api_key", "api-key", "extraheader", "credential"];
    let name = line.split_once('=').map_or(String::new(), |(name, _)| name.to_lowercase());
    let mut hosts = line.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ']).next());
    NAMES.iter().any(|word| name.contains(word))
        || line.contains("PRIVATE KEY")
        || hosts.any(|host| host.contains('@') && !host.starts_with("git@"))
}
