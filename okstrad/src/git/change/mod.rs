//! A review's diff, as a file for the workers.
//!
//! Git lists the changed files, and the patches are made here from their contents. So no attribute, diff driver or
//! setting, whether the change's or the user's, decides what the workers see.

pub mod base;
mod claim;
mod comparison;
mod content;
mod names;
mod objects;
mod patch;
mod rules;
pub mod since;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::Git;
use crate::engine::review::{LeftOut, Part};
use crate::engine::run::{Omission, OmissionReason, Snapshot};
use crate::support::error::{IoContext, Result};
use crate::support::limits::MIB;
use crate::support::secrets::Secrets;
use comparison::{Comparison, Entry, Marks, Version};
use content::Content;
pub use content::decode;
use objects::Objects;

const PATCH_BYTES: usize = 16 * MIB;
const DIFF_BYTES: usize = 128 * MIB;

/// A file whose patch is in the diff.
pub struct ShownFile {
    pub path: String,
    pub added: u32,
    pub removed: u32,
    /// The line of the diff at which its patch begins.
    pub line: usize,
    /// The size of the diff up to the end of its patch.
    pub end_byte: usize,
    /// Where it was, if it was moved.
    pub old_path: Option<String>,
}

#[derive(Default)]
pub struct Diff {
    pub shown: Vec<ShownFile>,
    pub left_out: Vec<LeftOut>,
    /// What is shown is lock files and generated ones, since no source changed.
    pub is_all_generated: bool,
    pub has_uncommitted_work: bool,
}

impl Diff {
    /// The changed files that the workers can read, a moved one under both its paths.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.shown.iter().flat_map(|file| file.old_path.iter().chain([&file.path])).map(String::as_str)
    }
}

pub struct Range<'a> {
    /// The repository that holds the snapshot.
    pub snapshots: &'a Git,
    /// The user's checkout, which has the submodules' histories.
    pub checkout: &'a Git,
    pub base: &'a str,
    /// The user's last commit.
    pub committed: &'a str,
    pub snapshot: &'a Snapshot,
    pub part: &'a Part,
}

/// Why a changed file is not in the diff.
#[derive(Clone, Copy)]
enum Reason {
    /// Nobody needs to read it.
    NotSource(&'static str),
    /// Somebody should, so the review is incomplete.
    Unreviewed(&'static str),
}

const BINARY: Reason = Reason::NotSource("it is binary");
const ENCRYPTED: Reason = Reason::Unreviewed("it is encrypted");

impl Reason {
    fn of(self, path: &str) -> LeftOut {
        let (Self::NotSource(reason) | Self::Unreviewed(reason)) = self;
        LeftOut { path: path.into(), reason: reason.into(), is_source: matches!(self, Self::Unreviewed(_)) }
    }
}

/// Writes the diff to `to`, with one file's contents in memory at a time.
pub fn write_diff(range: &Range, scratch: &Path, to: &Path) -> Result<Diff> {
    let mut comparison = Comparison::of(range, scratch)?;
    comparison.entries.sort_by_cached_key(|entry| names::looks_machine_written(entry.path()));
    let untracked: Vec<_> = range
        .snapshot
        .omitted
        .iter()
        .filter(|omission| range.part.includes(&omission.path))
        .filter_map(|omission| Some((omission, why_omitted(omission)?)))
        .collect();
    let changed_paths = comparison.entries.iter().flat_map(Entry::versions).map(|version| &version.path);
    let marks =
        comparison.marks(changed_paths.chain(untracked.iter().map(|(omission, _)| &omission.path)))?;
    let mut writer = Writer {
        out: BufWriter::new(File::create(to).while_trying("write", to)?),
        to,
        objects: Objects::of(&comparison.git)?,
        secrets: Secrets::of(&range.checkout.env),
        checkout: &range.checkout.dir,
        marks: &marks,
        diff: Diff::default(),
        lines: 0,
        bytes: 0,
    };

    let mut generated = Vec::new();
    for entry in &comparison.entries {
        // Moving source to a generated file's place does not make it one.
        let reasons: Option<Vec<_>> =
            entry.versions().map(|version| why_generated(&version.path, &marks)).collect();
        match reasons.and_then(|mut reasons| reasons.pop()) {
            Some(reason) => generated.push((entry, reason)),
            None => writer.add(entry)?,
        }
    }
    for path in &comparison.unavailable_submodules {
        let missing = Reason::Unreviewed("this clone lacks the submodule's commits");
        writer.diff.left_out.push(why_generated(&format!("{path}/"), &marks).unwrap_or(missing).of(path));
    }
    let has_uncommitted_work = comparison.has_uncommitted_work || !untracked.is_empty();
    for (Omission { path, .. }, reason) in untracked {
        let is_binary = || content::is_a_binary_file(path, &range.checkout.dir);
        let reason = why_generated(path, &marks).unwrap_or_else(|| if is_binary() { BINARY } else { reason });
        writer.diff.left_out.push(reason.of(path));
    }

    // An update of dependencies may change nothing else, and is then reviewed for what it is.
    let has_source = !writer.diff.shown.is_empty() || writer.diff.left_out.iter().any(|file| file.is_source);
    for (entry, reason) in generated {
        if has_source || writer.write_patch(entry)?.is_err() {
            writer.diff.left_out.push(reason.of(entry.path()));
        }
    }
    if writer.diff.shown.is_empty() {
        writer.out.write_all(b"No text file changed.\n").while_trying("write", to)?;
    }
    writer.out.flush().while_trying("write", to)?;
    let is_all_generated = !has_source && !writer.diff.shown.is_empty();
    Ok(Diff { is_all_generated, has_uncommitted_work, ..writer.diff })
}

/// For what `git status` shows and the snapshot lacks.
fn why_omitted(omission: &Omission) -> Option<Reason> {
    let reason = match omission.reason {
        OmissionReason::NestedRepository => "it is an untracked repository of its own",
        OmissionReason::TooLarge => "it is untracked and over 5 MiB",
        OmissionReason::Unreadable => "it cannot be read",
        // These are omitted whether or not they changed. If they did, the comparison has them.
        OmissionReason::Ignored
        | OmissionReason::UninitialisedSubmodule
        | OmissionReason::LfsPointer
        | OmissionReason::NotDownloaded => {
            return None;
        }
        // These are no part of the change.
        OmissionReason::Dependencies => return None,
    };
    Some(Reason::Unreviewed(reason))
}

fn why_generated(path: &str, marks: &Marks) -> Option<Reason> {
    let reason = if names::is_a_lock_file(path) {
        "it is a lock file"
    } else if marks.generated.contains(path) {
        "the base marks it as generated"
    } else if marks.vendored.contains(path) {
        "the base marks it as vendored"
    } else {
        return None;
    };
    Some(Reason::NotSource(reason))
}

struct Writer<'a> {
    out: BufWriter<File>,
    to: &'a Path,
    objects: Objects,
    secrets: Secrets,
    checkout: &'a Path,
    marks: &'a Marks,
    diff: Diff,
    lines: usize,
    bytes: usize,
}

impl Writer<'_> {
    fn add(&mut self, entry: &Entry) -> Result<()> {
        if let Err(reason) = self.write_patch(entry)? {
            self.diff.left_out.push(reason.of(entry.path()));
        }
        Ok(())
    }

    fn write_patch(&mut self, entry: &Entry) -> Result<Result<(), Reason>> {
        let (old, new) = match self.texts(entry)? {
            Ok(texts) => texts,
            Err(reason) => return Ok(Err(reason)),
        };
        let patch = patch::unified(entry, &old, &new);
        if patch.text.len() > PATCH_BYTES {
            return Ok(Err(Reason::Unreviewed("its diff is over 16 MiB")));
        } else if self.bytes + patch.text.len() > DIFF_BYTES {
            return Ok(Err(Reason::Unreviewed("the whole diff is over 128 MiB")));
        }
        let text = self.secrets.hide_bytes(patch.text.into_bytes());
        self.out.write_all(&text).while_trying("write", self.to)?;
        self.diff.shown.push(ShownFile {
            path: entry.path().into(),
            added: patch.added,
            removed: patch.removed,
            line: self.lines + 1,
            end_byte: self.bytes + text.len(),
            old_path: entry.old.as_ref().map(|old| old.path.clone()).filter(|old| old != entry.path()),
        });
        self.lines += memchr::memchr_iter(b'\n', &text).count();
        self.bytes += text.len();
        Ok(Ok(()))
    }

    /// The file before and after. Both are empty where only its name or mode changed.
    fn texts(&mut self, entry: &Entry) -> Result<Result<(String, String), Reason>> {
        if entry.keeps_its_content() {
            return Ok(Ok(Default::default()));
        } else if entry.versions().any(|version| self.marks.encrypted.contains(&version.path)) {
            return Ok(Err(ENCRYPTED));
        }
        let old = entry.old.as_ref().map(|version| self.text(version)).transpose()?;
        let new = entry.new.as_ref().map(|version| self.text(version)).transpose()?;
        Ok(match (old, new) {
            (Some(Ok(old)), Some(Err(Reason::NotSource(_)))) if !old.is_empty() => {
                Err(Reason::Unreviewed("it was text, and can no longer be read as text"))
            }
            (_, Some(Err(reason))) | (Some(Err(reason)), None) => Err(reason),
            // All of the new text is shown as added where the old cannot be compared with it.
            (old, new) => Ok((
                old.and_then(Result::ok).unwrap_or_default(),
                new.and_then(Result::ok).unwrap_or_default(),
            )),
        })
    }

    fn text(&mut self, version: &Version) -> Result<Result<String, Reason>> {
        if version.is_a_submodule() {
            return Ok(Ok(format!("Subproject commit {}\n", version.object)));
        }
        let path = &version.path;
        let content = self.objects.read(&version.object, |bytes| Content::read(path, bytes))?;
        Ok(match content {
            None => Err(Reason::Unreviewed("this clone lacks its content")),
            Some(Content::Text(text)) => Ok(text),
            Some(Content::Binary) if content::is_a_text_file(path, self.checkout) => {
                Err(Reason::Unreviewed("it is text that a filter stores as a binary"))
            }
            Some(Content::Binary) => Err(BINARY),
            Some(Content::Utf32) => Err(Reason::Unreviewed("it is UTF-32 text")),
            Some(Content::Garbled) => {
                Err(Reason::Unreviewed("it is named like source, and cannot be read as text"))
            }
            Some(Content::TooLarge) => Err(Reason::Unreviewed("it is over 64 MiB")),
            Some(Content::Encrypted) => Err(ENCRYPTED),
            Some(Content::LfsPointer) => {
                let is_binary = (self.marks.in_lfs.contains(path) && !names::is_source(path))
                    || content::is_a_binary_file(path, self.checkout);
                Err(if is_binary {
                    Reason::NotSource("it is binary, and kept in Git LFS")
                } else {
                    Reason::Unreviewed("it is kept in Git LFS")
                })
            }
        })
    }
}
