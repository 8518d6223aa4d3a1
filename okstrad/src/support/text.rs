//! Decoding text files, and making text safe to print.

use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;
use serde::de::DeserializeOwned;
use textwrap::WordSeparator;
use textwrap::core::Word;
use textwrap::wrap_algorithms::wrap_first_fit;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub use crate::engine::digest::sha256;

/// Reads UTF-8, or UTF-16 with a BOM, and gives every line a plain `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if is_malformed && encoding == UTF_8 {
        let line = bytes[..Encoding::utf8_valid_up_to(bytes)].split(|byte| *byte == b'\n').count();
        return Err(format!("line {line} is not UTF-8 text"));
    }
    if is_malformed {
        return Err("it is not valid UTF-16".into());
    }
    if text.contains('\0') {
        return Err("it holds NUL bytes, so it is binary, or UTF-16 without a BOM".into());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Like `decode`, but invalid bytes become replacement characters.
pub fn decode_lossy(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Removes terminal escape sequences, control characters and direction overrides. Tabs and line ends stay.
pub fn strip_controls(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return text.into();
    }
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' if chars.next_if_eq(&'[').is_some() => {
                while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                chars.next_if(|c| ('@'..='~').contains(c));
            }
            '\x1b' if chars.next_if(|c| matches!(c, ']' | 'P' | '_' | '^' | 'X')).is_some() => {
                while chars.next_if(|c| !matches!(c, '\x07' | '\x1b' | '\n')).is_some() {}
            }
            '\x1b' => drop(chars.next_if_eq(&'\\')),
            '\n' | '\t' => clean.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            c if c.is_control() => {}
            c => clean.push(c),
        }
    }
    clean
}

/// The value, with `strip_controls` applied to every string in it.
pub fn without_controls<T: Serialize + DeserializeOwned>(value: T) -> serde_json::Result<T> {
    let json = serde_json::to_string(&value)?;
    // JSON writes the first 32 characters with these escapes, and the others as they are.
    if !["\\u", "\\r", "\\b", "\\f"].iter().any(|escape| json.contains(escape))
        && strip_controls(&json) == json
    {
        return Ok(value);
    }
    let mut document: serde_json::Value = serde_json::from_str(&json)?;
    strip_controls_within(&mut document);
    // Through text, so that serde compiles only one reader for each type.
    serde_json::from_str(&document.to_string())
}

fn strip_controls_within(document: &mut serde_json::Value) {
    match document {
        serde_json::Value::String(text) => *text = strip_controls(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(strip_controls_within),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(strip_controls_within),
        _ => {}
    }
}

pub fn one_line(text: &str) -> String {
    let is_one_already =
        text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && !text.contains("  ");
    if is_one_already {
        text.into()
    } else {
        strip_controls(text).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// One line of at most `columns` terminal cells.
pub fn clip(text: &str, columns: usize) -> String {
    fit(one_line(&text[..text.floor_char_boundary(columns * 16)]), columns)
}

/// Like `clip`, for a line of code, in which spaces count.
pub fn clip_code(line: &str, columns: usize) -> String {
    let start = strip_controls(&line[..line.floor_char_boundary(columns * 16)]);
    fit(start.trim_end().replace(['\t', '\n'], "  "), columns)
}

fn fit(line: String, columns: usize) -> String {
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// Lines of at most `columns` cells. A longer ASCII word stays whole, since it may be a path that someone copies.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let line = one_line(text);
    let mut words = Vec::new();
    for word in WordSeparator::AsciiSpace.find_words(&line) {
        if word.is_ascii() || word.word.width() <= columns {
            words.push(word);
        } else {
            // Chinese and Japanese have no spaces to break at, so each character is a word.
            words.extend(word.break_apart(1));
        }
    }
    let join =
        |words: &[Word]| words.iter().flat_map(|word| [word.word, word.whitespace]).collect::<String>();
    wrap_first_fit(&words, &[columns as f64]).into_iter().map(|words| join(words).trim_end().into()).collect()
}

/// Rows as left-aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, w)| cell.clone() + &" ".repeat(w + 2 - cell.width()))
            .collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn thousands(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn duration(seconds: f64) -> String {
    match seconds.max(0.0) as u64 {
        0..10 => format!("{:.1}s", seconds.max(0.0)),
        whole @ 10..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// A word as it must be typed in a shell, for commands that okstra prints.
pub fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:,=@+".contains(c));
    if plain { word.into() } else { shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into() }
}

pub fn shell_line(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| shell_word(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_as_people_save_it() {
        let utf16: Vec<u8> = "\u{feff}한\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf16).unwrap(), "한\nb");
        assert_eq!(decode("\u{feff}a\r\n".as_bytes()).unwrap(), "a\n");
        assert_eq!(decode(b"a\ncaf\xe9").unwrap_err(), "line 2 is not UTF-8 text");
        assert_eq!(decode(&utf16[..3]).unwrap_err(), "it is not valid UTF-16");
        assert_eq!(decode_lossy(&utf16[..5]), "한\u{fffd}");
    }

    #[test]
    fn lines_wrap_by_their_width_on_a_terminal() {
        assert_eq!(wrap("a bb  ccc\nsrc/very/long.rs d", 6), ["a bb", "ccc", "src/very/long.rs", "d"]);
        assert_eq!(wrap("수수료가 두 번 붙는다", 8), ["수수료가", "두 번", "붙는다"]);
        assert_eq!(wrap("a 手数料が二重になる", 8), ["a 手数料", "が二重に", "なる"]);
    }

    #[test]
    fn no_control_code_reaches_a_terminal() {
        assert_eq!(
            strip_controls("a\x1b[31mb\x1b]0;title\x07c\x1b]8;;x\x1b\\d\u{9b}\u{202e}\re\n"),
            "abcde\n"
        );
        assert_eq!(clip("수수료가 두 번", 7), "수수료…");
    }
}
