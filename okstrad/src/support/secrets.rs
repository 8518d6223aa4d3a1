//! Keeps the environment's secrets out of everything that okstra writes.
//!
//! A secret is replaced by `[redacted:NAME]`, which can be turned back for as long as the environment is at hand.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex_lite::Regex;

use super::env::Env;

const SECRET_WORDS: &[&str] = &["KEY", "PASS", "AUTH", "PAT", "PWD", "DSN", "COOKIE", "HEADERS", "WEBHOOK"];
const SECRET_PARTS: &[&str] =
    &["APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];

#[derive(Clone)]
struct Secret {
    value: String,
    placeholder: String,
}

#[derive(Clone, Default)]
pub struct Secrets(Vec<Secret>);

/// Hiding `true`, `postgres` or `4096` would garble ordinary text and protect nothing.
fn is_distinctive(value: &str) -> bool {
    let plain = value.chars().all(|c| c.is_ascii_lowercase()) || value.chars().all(|c| c.is_ascii_digit());
    value.len() >= if plain { 12 } else { 8 }
}

fn url_password(value: &str) -> Option<&str> {
    let (credentials, _) = value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
    Some(credentials.split_once(':')?.1)
}

/// The shapes of keys and tokens, and of a password that is given a value.
static LIKELY_SECRETS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    let tokens = r"\b(sk-[\w-]{16,}|[sr]k_(live|test)_\w{12,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|(AKIA|ASIA)[0-9A-Z]{16}|AIza[\w-]{30,}|npm_\w{30,})";
    [
        (tokens, "an API key"),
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

impl Secrets {
    pub fn of(env: &Env) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in env.iter() {
            let upper = name.to_uppercase();
            let named_secret = upper.split('_').any(|word| SECRET_WORDS.contains(&word))
                || SECRET_PARTS.iter().any(|part| upper.contains(part));
            let is_path = || value.starts_with('/') && (Path::new(value).exists() || upper.ends_with("PWD"));
            let secret = if named_secret && !is_path() { Some(value.trim()) } else { url_password(value) };
            let Some(secret) =
                secret.filter(|secret| is_distinctive(secret) && !upper.starts_with("GIT_CONFIG_KEY"))
            else {
                continue;
            };
            let label: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
            secrets.push(Secret { value: secret.into(), placeholder: format!("[redacted:{label}]") });
            // A search of a key file shows its lines one at a time.
            let is_material = |line: &&str| line.len() >= 16 && *line != secret && !line.contains(' ');
            for (number, line) in secret.lines().map(str::trim).filter(is_material).enumerate() {
                secrets
                    .push(Secret { value: line.into(), placeholder: format!("[redacted:{label}:{number}]") });
            }
            // Agent CLIs print JSON, where quotes and line breaks are escaped.
            let quoted = serde_json::Value::from(secret).to_string();
            if quoted.len() > secret.len() + 2 {
                let value = quoted[1..quoted.len() - 1].into();
                secrets.push(Secret { value, placeholder: format!("[redacted:{label}:json]") });
            }
        }
        secrets.sort_by_key(|secret| Reverse(secret.value.len()));
        Self(secrets)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(&secret.value, &secret.placeholder))
    }

    /// Only for the user's own commands, and for paths that are looked up and not stored.
    pub fn reveal(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(&secret.placeholder, &secret.value))
    }

    pub fn hide_bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for secret in &self.0 {
            let (mut hidden, mut from) = (Vec::new(), 0);
            for at in memmem::find_iter(&bytes, &secret.value) {
                hidden.extend_from_slice(&bytes[from..at]);
                hidden.extend_from_slice(secret.placeholder.as_bytes());
                from = at + secret.value.len();
            }
            if from > 0 {
                hidden.extend_from_slice(&bytes[from..]);
                bytes = hidden;
            }
        }
        bytes
    }

    /// Hides secrets in a stream. An ending that may be the start of one stays in `held` for the next chunk.
    pub fn hide_chunk(&self, held: &mut Vec<u8>, chunk: &[u8]) -> Vec<u8> {
        held.extend_from_slice(chunk);
        let mut clear = self.hide_bytes(std::mem::take(held));
        let begun = |secret: &Secret| {
            (1..secret.value.len()).rev().find(|n| clear.ends_with(&secret.value.as_bytes()[..*n]))
        };
        let keep = self.0.iter().filter_map(begun).max().unwrap_or(0);
        *held = clear.split_off(clear.len() - keep);
        clear
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        let mut env = Env::default();
        env.set("VENDOR_API_KEY", "sk-123456789");
        env.set("DATABASE_URL", "postgres://app:s3cr3t-pw@db/shop");
        env.set("POSTGRES_PASSWORD", "postgres");
        env.set("AUTHOR", "Somebody Else");
        Secrets::of(&env)
    }

    #[test]
    fn secrets_are_hidden_and_ordinary_words_are_not() {
        let text = "sk-123456789 s3cr3t-pw postgres Somebody Else";
        let hidden = secrets().hide(text);
        assert_eq!(hidden, "[redacted:VENDOR_API_KEY] [redacted:DATABASE_URL] postgres Somebody Else");
        assert_eq!(secrets().reveal(&hidden), text);
    }

    #[test]
    fn what_looks_like_a_secret_is_suspected_and_talk_about_secrets_is_not() {
        let made_up = "a1B2".repeat(6);
        for line in [
            format!("use ghp_{made_up}"),
            format!("DB_PASSWORD={made_up}"),
            format!("the api key is {made_up}"),
            format!("비밀번호는 {made_up}입니다"),
            format!("Authorization: Bearer {made_up}"),
            "postgres://app:hunter@db/shop".into(),
            "s3cr3t-pw".into(),
        ] {
            assert_eq!(suspect(&format!("fine\n{line}"), &secrets()).map(|(at, _)| at), Some(2), "{line}");
        }
        let talk = "The token is rotated daily.\nPassword: required\ntask-list-and-everything-else\n\
            postgres://app:[redacted:DATABASE_URL]@db\nsecret = $VAULT_KEY_2\nthe token is 2026-01-01";
        assert_eq!(suspect(talk, &secrets()), None);
    }

    #[test]
    fn a_secret_is_hidden_wherever_the_stream_is_cut() {
        let text = "key sk-123456789, not sk-12\n";
        for size in 1..text.len() {
            let mut held = Vec::new();
            let clear: Vec<u8> = text
                .as_bytes()
                .chunks(size)
                .flat_map(|chunk| secrets().hide_chunk(&mut held, chunk))
                .collect();
            assert_eq!(String::from_utf8(clear).unwrap(), "key [redacted:VENDOR_API_KEY], not sk-12\n");
        }
    }
}
