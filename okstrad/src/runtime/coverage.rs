//! Records which changed files a reviewer saw, and gathers those that none saw for the second look.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use super::app::App;
use super::review_diff::{self, INLINE_DIFF_BYTES, MAX_FILES_IN_PROMPT};
use super::turn::Turn;
use super::{convergence, worktrees};
use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::Progress;
use crate::engine::results::Analysis;
use crate::engine::review::coverage::{self, FileRead, Observed, Reads, Seen};
use crate::engine::review::{Change, Process};
use crate::engine::run::Run;
use crate::support::error::{IoContext, Result};
use crate::support::{blocking, text};

fn change_of(progress: &Progress) -> Option<&Change> {
    progress.snapshot.as_ref()?.change.as_ref()
}

/// Adds to a review what its worker was shown and seen to open. Returns whether it left a changed file unseen.
pub async fn observe(
    app: &App,
    run: &Run,
    invocation: &Invocation,
    reads: Option<Vec<FileRead>>,
    analysis: &mut Analysis,
) -> Result<bool> {
    let progress = app.store.progress(&run.id).await?;
    let Some(change) = change_of(&progress) else { return Ok(false) };
    review_diff::prepare(app, &progress).await?;
    let prompt = app.store.read().await?.briefing(&invocation.id).await?.prompt;
    let worktree = worktrees::of_invocation(app, run, invocation)?.path().to_owned();
    let (files, diff_file) = (change.files.clone(), review_diff::diff_path(app, run));
    let follows_a_review =
        progress.run.spec.process() == Process::FollowUp && invocation.kind == DispatchKind::Initial;
    let observed = blocking(move || {
        let roots = [worktree.canonicalize().unwrap_or(worktree.clone()), worktree];
        let roots = roots.map(|root| root.to_string_lossy().into_owned());
        let reads = reads.as_ref().map(|reads| Reads::new(reads, &roots, &diff_file.to_string_lossy()));
        let prompt_lines: BTreeSet<_> = prompt.lines().collect();
        let (mut shown, mut opened) = (BTreeSet::new(), BTreeSet::new());
        for_each_patch(&diff_file, &files, |path, patch| {
            let header = patch.text.lines().next().unwrap_or_default();
            if prompt_lines.contains(header) && prompt.contains(patch.text.trim_end()) {
                shown.insert(path.to_owned());
            } else if reads.as_ref().is_some_and(|reads| reads.opened(path, &patch.lines)) {
                opened.insert(path.to_owned());
            }
        })?;
        Ok(Observed { shown, opened: reads.map(|_| opened), follows_a_review })
    });
    analysis.observed = Some(observed.await?);
    Ok(coverage::of(&change.files, &[analysis]).iter().any(|file| file.seen == Seen::Unseen))
}

/// The template variable `unseen`: the files that no analyser saw, with as many of their patches as fit in a prompt.
/// Null if there are none.
pub async fn unseen_variable(turn: &Turn) -> Result<Value> {
    let Some(change) = change_of(&turn.progress) else { return Ok(Value::Null) };
    let analyses =
        convergence::analyses(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Initial).await?;
    let analyses: Vec<_> = analyses.iter().map(|(_, analysis)| analysis).collect();
    let all_files = coverage::of(&change.files, &analyses).into_iter();
    let unseen: BTreeSet<_> =
        all_files.filter(|file| file.seen == Seen::Unseen).map(|file| file.path).collect();
    if unseen.is_empty() {
        return Ok(Value::Null);
    }
    let (files, diff_file) = (change.files.clone(), review_diff::diff_path(&turn.app, turn.run()));
    blocking(move || {
        let (mut pasted, mut to_read) = (String::new(), Vec::new());
        for_each_patch(&diff_file, &files, |path, Patch { lines, text: patch }| {
            if !unseen.contains(path) {
                return;
            }
            if pasted.len() + patch.len() <= INLINE_DIFF_BYTES {
                pasted += &patch;
            } else {
                to_read.push(format!(
                    "{} (lines {} to {})",
                    text::one_line(path),
                    lines.start,
                    lines.end - 1
                ));
            }
        })?;
        let unlisted = to_read.len().saturating_sub(MAX_FILES_IN_PROMPT);
        to_read.truncate(MAX_FILES_IN_PROMPT);
        Ok(json!({"diff": pasted, "toRead": to_read, "unlisted": unlisted}))
    })
    .await
}

struct Patch {
    /// Its place in the diff.
    lines: Range<usize>,
    /// As a prompt would show it.
    text: String,
}

/// The diff has one patch for each of `files`, in their order. Only one is in memory at a time.
fn for_each_patch(diff_file: &Path, files: &[String], mut visit: impl FnMut(&str, Patch)) -> Result<()> {
    let mut read_all = || -> io::Result<()> {
        let mut lines = BufReader::new(File::open(diff_file)?).split(b'\n').peekable();
        let mut next_line = 1;
        for path in files {
            let (first_line, mut bytes) = (next_line, Vec::new());
            let starts_a_patch =
                |line: &io::Result<Vec<u8>>| line.as_ref().is_ok_and(|line| line.starts_with(b"diff --git "));
            while let Some(line) = lines.next_if(|line| next_line == first_line || !starts_a_patch(line)) {
                bytes.extend(line?);
                bytes.push(b'\n');
                next_line += 1;
            }
            let text = text::strip_controls(&text::decode_lossy(&bytes));
            visit(path, Patch { lines: first_line..next_line, text });
        }
        Ok(())
    };
    read_all().while_trying("read", diff_file)
}
