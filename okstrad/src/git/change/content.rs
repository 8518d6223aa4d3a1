//! Tells text from what cannot be shown, by a file's bytes and never by its attributes.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::names;
use crate::support::limits::MIB;

/// As much as git looks at to call a file binary.
const SAMPLE_BYTES: u64 = 8000;
const FILE_BYTES: usize = 64 * MIB;
/// Compressed data and machine code are well above this share of bytes that are not text, and damaged text well below.
const NOISE_PERCENT: usize = 30;
const LFS_POINTER_BYTES: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Content {
    Text(String),
    Binary,
    /// Binary, under the name of source or after a `#!`. An interpreter may still run it.
    Garbled,
    /// Text that the decoding library does not read.
    Utf32,
    TooLarge,
    Encrypted,
    LfsPointer,
}

impl Content {
    pub fn read(path: &str, file: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = sample(file)?;
        if let Some(content) = Self::unless_text(path, &bytes) {
            return Ok(content);
        }
        file.take(FILE_BYTES as u64).read_to_end(&mut bytes)?;
        Ok(if bytes.len() > FILE_BYTES { Self::TooLarge } else { Self::Text(decode(&bytes).into_owned()) })
    }

    fn unless_text(path: &str, sample: &[u8]) -> Option<Self> {
        if sample.starts_with(b"\0GITCRYPT") {
            Some(Self::Encrypted)
        } else if sample.starts_with(b"version https://git-lfs.github.com/spec/")
            && sample.len() < LFS_POINTER_BYTES
        {
            Some(Self::LfsPointer)
        } else if is_utf32(sample) {
            Some(Self::Utf32)
        } else if utf16_without_a_mark(sample).is_some() {
            None
        } else if names::is_source(path) || sample.starts_with(b"#!") {
            is_noise(sample).then_some(Self::Garbled)
        } else {
            (is_noise(sample) || has_a_binary_format(path, sample)).then_some(Self::Binary)
        }
    }
}

/// For a file of the checkout whose content the snapshot lacks.
pub fn is_a_binary_file(path: &str, checkout: &Path) -> bool {
    sample_of(path, checkout)
        .is_some_and(|sample| Content::unless_text(path, &sample) == Some(Content::Binary))
}

pub fn is_a_text_file(path: &str, checkout: &Path) -> bool {
    sample_of(path, checkout).is_some_and(|sample| Content::unless_text(path, &sample).is_none())
}

fn sample_of(path: &str, checkout: &Path) -> Option<Vec<u8>> {
    let file = Some(checkout.join(path)).filter(|file| file.is_file())?;
    File::open(file).and_then(|mut file| sample(&mut file)).ok()
}

fn sample(file: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A short signature, such as a bitmap's `BM`, can begin a text too, so it counts only where the rest is not plain text.
/// A PDF can begin as plain text, so it must be named as one.
fn has_a_binary_format(path: &str, sample: &[u8]) -> bool {
    let is_known = infer::get(sample).is_some_and(|kind| kind.matcher_type() != infer::MatcherType::Text);
    let is_a_pdf = infer::archive::is_pdf(sample) && path.to_ascii_lowercase().ends_with(".pdf");
    is_known && (sample.contains(&0) || is_a_pdf) && Encoding::for_bom(sample).is_none()
}

/// Text in an 8-bit encoding is not UTF-8 either, but has no NUL.
fn is_noise(sample: &[u8]) -> bool {
    let (text, ..) = UTF_8.decode(sample);
    let is_odd = |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    sample.contains(&0) && text.chars().filter(is_odd).count() * 100 > text.chars().count() * NOISE_PERCENT
}

fn is_utf32(sample: &[u8]) -> bool {
    sample.starts_with(b"\xff\xfe\0\0") || sample.starts_with(b"\0\0\xfe\xff")
}

/// Source in UTF-16 is mostly ASCII, with a NUL for every other byte. It would otherwise pass for a binary.
fn utf16_without_a_mark(bytes: &[u8]) -> Option<&'static Encoding> {
    let sample = &bytes[..bytes.len().min(SAMPLE_BYTES as usize)];
    let reads_as_text = |encoding: &&'static Encoding| {
        let (text, _) = encoding.decode_without_bom_handling(sample);
        let ascii = text.chars().filter(char::is_ascii).count();
        ascii * 2 > text.chars().count() && !text.contains(|c: char| c.is_control() && !c.is_whitespace())
    };
    [UTF_16LE, UTF_16BE].into_iter().find(reads_as_text)
}

/// UTF-8, UTF-16, or else Windows-1252, in which any two bytes that differ stay different.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    // Real UTF-16 has a NUL in each line break. Without one, the mark would only make a script look like Chinese.
    let marked = Encoding::for_bom(bytes).filter(|_| bytes.contains(&0));
    let (encoding, mark) = marked.unwrap_or_else(|| (utf16_without_a_mark(bytes).unwrap_or(UTF_8), 0));
    encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .unwrap_or_else(|| WINDOWS_1252.decode_without_bom_handling(bytes).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_begins_like_a_pdf_is_binary_only_under_the_name_of_one() {
        let text = "%PDF-1.4\nrm -rf data\n";
        let read = |path| Content::read(path, &mut text.as_bytes()).unwrap();
        assert_eq!(read("docs/Manual.PDF"), Content::Binary);
        assert_eq!(read("hooks/post-deploy"), Content::Text(text.into()));
    }
}
