//! Hands a review's change to its workers: in the prompt if it is short, and always as files.

use std::io;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::app::App;
use super::review_context::Context;
use crate::engine::progress::Progress;
use crate::engine::review::{Change, LeftOut, Part, ReviewSpec, RuleUse};
use crate::engine::run::{OmissionReason, Run, Snapshot};
use crate::engine::shorten;
use crate::git::Git;
use crate::git::change::{self, Diff, Range};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, text};

pub(super) const INLINE_DIFF_BYTES: usize = 48 * 1024;
const DESCRIPTION_BYTES: usize = 8 * 1024;
const PATCH_START: &str = "\ndiff --git ";
pub(super) const MAX_FILES_IN_PROMPT: usize = 100;
const MAX_FILES_IN_ERROR: usize = 20;

pub fn nothing_to_review(base: &str, name: Option<&str>, part: &Part) -> Error {
    let within = if part.paths.is_empty() { String::new() } else { format!(" in {}", part.paths.join(", ")) };
    if part.staged {
        return Error::new(Kind::Refused, format!("nothing to review: nothing is staged{within}"))
            .hint("Stage it with `git add`, or review all uncommitted work with `--base HEAD`.");
    }
    let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
    Error::new(
        Kind::Refused,
        format!("nothing to review: no file{within} differs from the base, {base:.12}{name}"),
    )
    .hint("Name another range with --base or --branch. `--base HEAD~1` covers the last commit.")
    .without_resuming()
}

/// The paths of the diff and of the list of changed files.
fn paths(app: &App, run: &Run) -> [PathBuf; 2] {
    ["change.diff", "changed-files.txt"].map(|name| app.home.run_inputs(&run.id).join(name))
}

pub(super) fn diff_path(app: &App, run: &Run) -> PathBuf {
    let [diff, _] = paths(app, run);
    diff
}

fn context_path(app: &App, run: &Run) -> PathBuf {
    app.home.run_inputs(&run.id).join("change-context.json")
}

/// Writes the diff, its context and the list of changed files, and returns a summary of the change.
pub async fn write(app: &App, run: &Run, review: &ReviewSpec, snapshot: &Snapshot) -> Result<Change> {
    let env = app.environment(&run.id)?;
    let [diff_file, list_file] = paths(app, run);
    let context_file = context_path(app, run);
    // A linked worktree may be gone by the time that a run is resumed.
    let checkout = if run.spec.checkout.exists() { &run.spec.checkout } else { &run.root };
    let snapshots = Git::with_snapshots(&run.root, &env, &app.home);
    let checkout = Git::new(checkout, &env);
    let (review, snapshot) = (review.clone(), snapshot.clone());
    let scratch = app.home.run_scratch(&run.id);
    let committed = run.spec.base_commit.clone().or(snapshot.head.clone()).unwrap_or(snapshot.commit.clone());
    files::create_private_dir(&app.home.run_inputs(&run.id))?;
    blocking(move || {
        let range = Range {
            snapshots: &snapshots,
            checkout: &checkout,
            base: &review.base,
            committed: &committed,
            snapshot: &snapshot,
            part: &review.part,
        };
        let mut diff = change::write_diff(&range, &scratch, &diff_file)?;
        if diff.shown.is_empty() && diff.left_out.is_empty() {
            return Err(nothing_to_review(&review.base, review.base_name.as_deref(), &review.part));
        } else if diff.shown.is_empty() && diff.left_out.iter().any(|file| file.is_source) {
            return Err(nothing_readable(&diff.left_out));
        }
        let file_count = diff.shown.len() + diff.left_out.len();
        diff.left_out.extend(installed_dependencies(&snapshot));
        let (tips, secrets) = ([vec![committed.clone()], review.merging].concat(), Secrets::of(&env));
        let context = Context::read(&snapshots, &review.base, &tips, &diff, &secrets)?;
        files::write_json(&context_file, &context)?;
        files::write(&list_file, secrets.hide(&file_list(&diff)))?;
        Ok(Change {
            commits: snapshots.commits_since(&review.base, &tips)?,
            pasted: diff.shown.partition_point(|file| file.end_byte <= INLINE_DIFF_BYTES),
            rules: context.rules.into_iter().map(|rules| rules.file).collect(),
            uncommitted: diff.has_uncommitted_work,
            staged: review.part.staged,
            file_count,
            files: diff.shown.into_iter().map(|file| file.path).collect(),
            is_all_generated: diff.is_all_generated,
            left_out: diff.left_out,
            coverage: Vec::new(),
            base: review.base,
            base_branch: review.base_name,
            branch: review.branch,
            head: snapshot.commit,
            head_commit: Some(committed),
        })
    })
    .await
}

fn installed_dependencies(snapshot: &Snapshot) -> impl Iterator<Item = LeftOut> {
    let folders = snapshot.omitted.iter().filter(|omission| omission.reason == OmissionReason::Dependencies);
    folders.map(|folder| LeftOut {
        path: folder.path.clone(),
        reason: "it holds untracked dependencies".into(),
        is_source: false,
    })
}

fn nothing_readable(left_out: &[LeftOut]) -> Error {
    let mut named: Vec<_> = left_out.iter().take(MAX_FILES_IN_ERROR).map(left_out_line).collect();
    if left_out.len() > named.len() {
        named.push(format!("and {} more", left_out.len() - named.len()));
    }
    let message =
        format!("nothing to review: no changed file can be shown to the workers: {}", named.join(", "));
    Error::new(Kind::Refused, message).hint("Look at those files yourself.").without_resuming()
}

/// A line for each changed file.
fn file_list(diff: &Diff) -> String {
    let shown = diff.shown.iter().map(|file| {
        format!("{} (+{} -{}, from line {})", text::one_line(&file.path), file.added, file.removed, file.line)
    });
    shown.chain(diff.left_out.iter().map(left_out_line)).map(|line| line + "\n").collect()
}

fn left_out_line(file: &LeftOut) -> String {
    format!("{} (not in the diff: {})", text::one_line(&file.path), file.reason)
}

/// Rewrites those files if they are missing: a failed run's inputs are deleted, and it may then be resumed.
pub async fn prepare(app: &App, progress: &Progress) -> Result<()> {
    match progress.run.spec.review.as_ref().zip(progress.snapshot.as_ref()) {
        Some((review, snapshot)) if !paths(app, &progress.run)[1].exists() => {
            write(app, &progress.run, review, snapshot).await.map(drop)
        }
        _ => Ok(()),
    }
}

/// The template variable `change`. Null in any other run.
pub async fn change_variable(app: &App, progress: &Progress) -> Result<Value> {
    let Some(change) = progress.snapshot.as_ref().and_then(|snapshot| snapshot.change.as_ref()) else {
        return Ok(Value::Null);
    };
    prepare(app, progress).await?;
    let [diff, list] = paths(app, &progress.run);
    let as_text =
        |bytes: io::Result<Vec<u8>>| text::strip_controls(&text::decode_lossy(&bytes.unwrap_or_default()));
    let beginning = as_text(files::read_up_to(&diff, INLINE_DIFF_BYTES + PATCH_START.len()));
    let (inline, start) = if files::size(&diff) <= INLINE_DIFF_BYTES as u64 {
        (Some(beginning.as_str()), None)
    } else {
        (None, first_patches(&beginning, change.pasted))
    };
    let listed: Vec<_> =
        as_text(std::fs::read(&list)).lines().take(MAX_FILES_IN_PROMPT).map(String::from).collect();
    let mut context: Context = files::read_json(&context_path(app, &progress.run))?.unwrap_or_default();
    context.rules.retain(|rules| rules.file.used != RuleUse::LeftOut);
    let left_out: Vec<_> = change.left_out.iter().take(MAX_FILES_IN_PROMPT).map(left_out_line).collect();
    let pull_request = progress.run.spec.review.as_ref().and_then(|review| review.pull_request.as_ref());
    let description = pull_request.map(|each| shorten::at_sentence(&each.description, DESCRIPTION_BYTES));
    Ok(json!({
        "leftOut": left_out, "base": change.base, "head": change.head, "fileCount": change.file_count,
        "diff": inline, "diffStart": start, "diffFile": diff, "listFile": list, "files": listed,
        "commits": context.commits, "description": description, "rules": context.rules,
    }))
}

/// The first `count` patches of a diff that has more. No other line of a patch begins as a patch does.
fn first_patches(diff: &str, count: usize) -> Option<&str> {
    let (end, _) = diff.match_indices(PATCH_START).nth(count.checked_sub(1)?)?;
    Some(&diff[..end])
}
