//! Hands a review's change to its workers: in the prompt if it is short, and always as files.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::engine::progress::Progress;
use crate::engine::review::{Change, ReviewSpec};
use crate::engine::run::{Run, Snapshot};
use crate::git::Git;
use crate::git::change::ChangedFile;
use crate::ops::App;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, text};

const INLINE_DIFF_BYTES: u64 = 48 * 1024;
const FILES_LISTED: usize = 100;

pub fn nothing_to_review(base: &str) -> Error {
    Error::new(Kind::Refused, format!("nothing to review: no file differs from the base, {base:.12}"))
        .hint("Name another range with --base or --branch. `--base HEAD~1` covers the last commit.")
}

/// The diff, and the list of its files.
fn paths(app: &App, run: &Run) -> [PathBuf; 2] {
    ["change.diff", "changed-files.txt"].map(|name| app.home.run_inputs(&run.id).join(name))
}

/// Writes the change's files, and sums it up.
pub async fn write(app: &App, run: &Run, review: &ReviewSpec, snapshot: &Snapshot) -> Result<Change> {
    let (env, [diff, list]) = (app.environment(&run.id)?, paths(app, run));
    let (git, review, head) = (Git::new(&run.root, &env), review.clone(), snapshot.commit.clone());
    let committed = run.spec.base_commit.clone().or(snapshot.head.clone()).unwrap_or(head.clone());
    files::create_private_dir(&app.home.run_inputs(&run.id))?;
    blocking(move || {
        let changed = git.write_diff(&review.base, &head, &diff)?;
        let left_out: Vec<_> = changed.iter().filter_map(ChangedFile::left_out).collect();
        if changed.is_empty() {
            return Err(nothing_to_review(&review.base));
        } else if left_out.len() == changed.len() {
            let first = &left_out[0];
            let why = format!(
                "nothing to review: no changed file has a diff that can be read ({}: {})",
                first.path, first.reason
            );
            return Err(Error::new(Kind::Refused, why).hint("Look at those files yourself."));
        }
        files::write(&list, Secrets::of(&env).hide(&changed.iter().map(line).collect::<String>()))?;
        Ok(Change {
            commits: git.commits_between(&review.base, &committed)?,
            uncommitted: !git.changed_paths(&committed, &head)?.is_empty(),
            file_count: changed.len(),
            left_out,
            base: review.base,
            branch: review.branch,
            head,
        })
    })
    .await
}

fn line(file: &ChangedFile) -> String {
    let (path, (added, removed)) = (text::one_line(&file.path), file.lines.unwrap_or_default());
    match file.patch {
        Ok(line) => format!("{path} (+{added} -{removed}, from line {line})\n"),
        Err(why) => format!("{path} (not in the diff: {why})\n"),
    }
}

/// Writes them again for a run that failed, which took its inputs with it, and was resumed.
pub async fn furnish(app: &App, progress: &Progress) -> Result<()> {
    match progress.run.spec.review.as_ref().zip(progress.snapshot.as_ref()) {
        Some((review, snapshot)) if !paths(app, &progress.run)[1].exists() => {
            write(app, &progress.run, review, snapshot).await.map(drop)
        }
        _ => Ok(()),
    }
}

/// The template variable `change`. Null in any other run.
pub async fn facts(app: &App, progress: &Progress) -> Result<Value> {
    let Some(change) = progress.snapshot.as_ref().and_then(|snapshot| snapshot.change.as_ref()) else {
        return Ok(Value::Null);
    };
    furnish(app, progress).await?;
    let [diff, list] = paths(app, &progress.run);
    let read =
        |path: &PathBuf| text::strip_controls(&text::decode_lossy(&std::fs::read(path).unwrap_or_default()));
    // Some agent CLIs paste in the file that `@path` names, so a diff with such a word goes by file alone.
    let mentions_a_file =
        |text: &String| text.split_whitespace().any(|word| word.starts_with('@') && word.contains('/'));
    let inline =
        (files::size(&diff) <= INLINE_DIFF_BYTES).then(|| read(&diff)).filter(|text| !mentions_a_file(text));
    let listed = read(&list).lines().take(FILES_LISTED).map(String::from).collect::<Vec<_>>();
    Ok(json!({"base": change.base, "head": change.head, "fileCount": change.file_count, "diff": inline,
        "diffFile": diff, "listFile": list, "files": listed}))
}
