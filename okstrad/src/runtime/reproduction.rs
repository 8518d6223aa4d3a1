//! Tries the tests that workers wrote for their findings: on the snapshot, and then on the controls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::test_runner::{NOT_CODE, TestRunner, Version};
use super::turn::Turn;
use super::{convergence, snapshots};
use crate::engine::convergence::Convergence;
use crate::engine::edits::{self, Edit, path_inside};
use crate::engine::proof::{self, OUT_OF_TIME};
use crate::engine::reproduction::{Control, Proof, Repro, Reproduction};
use crate::engine::run::Snapshot;
use crate::engine::stages::file_size::is_source;
use crate::engine::stages::source_text::Language;
use crate::engine::{added_names, decoys};
use crate::git::blobs::{self, Entry};
use crate::store::events::Event;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};

const PROSE_ENDINGS: [&str; 3] = [".md", ".rst", ".adoc"];
/// Each test needs checkouts and set-ups, so a run tests only its most severe findings.
const MAX_FINDINGS_TESTED: usize = 50;
const MAX_TESTS_PER_FINDING: usize = 3;
const IGNORES_THE_CODE: &str =
    "the test passes even when the code cannot be loaded, so it does not execute it, or checks nothing";
const SEARCHES_THE_TEXT: &str =
    "a comment changes the test's result, so it searches the code's text instead of running it";
const NEEDS_ITS_FIX: &str = "the test fails for want of a name that only its own fix adds";

pub fn runner(turn: &Turn) -> Result<TestRunner<'_>> {
    let spec =
        turn.run().spec.reproduce.as_ref().ok_or_else(|| Error::internal("this run may run no test"))?;
    TestRunner::new(turn.jobs(), spec)
}

/// Tries the tests that the next finding's authors attached to it.
pub async fn test_next_finding(turn: &Turn) -> Result<()> {
    let mut state = convergence::state_of(turn.view())?.clone();
    let finding = state.untested().cloned().ok_or_else(|| Error::internal("no finding has a test to run"))?;
    let mut outcomes: Vec<Reproduction> = Vec::new();
    for proof in finding.proofs().take(MAX_TESTS_PER_FINDING) {
        if !outcomes.iter().any(Reproduction::fails_as_expected) {
            outcomes.push(try_proof(turn, &mut state, finding.id.as_str(), &proof).await?);
        }
    }
    let outcome = outcomes.into_iter().min_by_key(|outcome| outcome.status);
    let outcome = outcome.ok_or_else(|| Error::internal("the finding has no test"))?;
    let event = Event::FindingTested { finding: finding.id.clone(), status: outcome.status };
    state.record_reproduction(&finding.id, outcome);

    let spec = &turn.run().spec;
    if state.findings.iter().filter(|each| each.reproduction.is_some()).count() >= MAX_FINDINGS_TESTED {
        state.leave_untested(&format!("a run tests {MAX_FINDINGS_TESTED} findings at most"));
    } else if proof::time_left(spec, &state).is_zero() {
        state.leave_untested(OUT_OF_TIME);
    } else if let Some(why) = proof::why_no_test_can_run(spec) {
        state.leave_untested(&why);
    }
    convergence::save(turn, state, Vec::new(), event).await
}

/// Tries a test with its controls, and charges the time to `state`.
pub async fn try_proof(
    turn: &Turn,
    state: &mut Convergence,
    label: &str,
    proof: &Proof,
) -> Result<Reproduction> {
    let (mut runner, began) = (runner(turn)?, Instant::now());
    runner.time_left = proof::time_left(&turn.run().spec, state);
    let outcome = run_with_controls(turn, &mut runner, label, proof).await;
    state.proof.seconds_spent += began.elapsed().as_secs_f64();
    outcome
}

async fn run_with_controls(
    turn: &Turn,
    runner: &mut TestRunner<'_>,
    label: &str,
    proof: &Proof,
) -> Result<Reproduction> {
    let (Proof { test, edits }, snapshot) = (proof, snapshots::require_snapshot(&turn.progress)?);
    let as_it_is = Version { commit: snapshot.filled.clone(), ..Version::default() };
    let on_snapshot = runner.run(label, test, &as_it_is).await?;
    if !on_snapshot.fails_as_expected() {
        return Ok(on_snapshot);
    }
    let test = &on_snapshot.test.clone();

    // The version on which the test passed, with the files in which that differs from the snapshot.
    let mut passing: Option<(Version, Vec<&str>)> = None;
    let mut on_base = None;
    if let Some(change) = &snapshot.change {
        let base = Version { commit: change.base.clone(), test_may_replace: true, ..Version::default() };
        if on_base.insert(run_control(runner, label, test, &base).await?).passes() {
            let changed = change.files.iter().chain(change.left_out.iter().map(|file| &file.path));
            let is_prose = |path: &&String| PROSE_ENDINGS.iter().any(|ending| path.ends_with(*ending));
            passing = Some((base, changed.filter(|path| !is_prose(path)).map(String::as_str).collect()));
        }
    }
    let mut with_fix = None;
    if let Some(path) = proof.edited_test() {
        with_fix = Some(Reproduction::not_run(test, format!("the edits touch the test {path:?}")));
    } else if !edits.is_empty() {
        let fixed = Version { edits: edits.clone(), ..as_it_is.clone() };
        if with_fix.insert(run_control(runner, label, test, &fixed).await?).passes() {
            passing = Some((fixed, edits.iter().map(|edit| edit.path.as_str()).collect()));
        }
    }

    let outcome = on_snapshot.with_controls(on_base, with_fix, edits);
    let Some((passing, files)) = passing else { return Ok(outcome) };
    // If it passes on the base, the name was there, and the change has removed it.
    if outcome.control == Some(Control::Fix) && needs_its_fix(turn, snapshot, proof, &outcome).await? {
        return Ok(outcome.proving_nothing(NEEDS_ITS_FIX));
    }
    if ignores_the_code(runner, label, test, passing.clone(), &files).await? {
        return Ok(outcome.proving_nothing(IGNORES_THE_CODE));
    }
    if searches_the_text(turn, runner, label, test, [as_it_is, passing], &files).await? {
        return Ok(outcome.proving_nothing(SEARCHES_THE_TEXT));
    }
    Ok(outcome)
}

/// The language and the text, with plain line feeds, of those `files` that are code in this version.
async fn code_in(
    turn: &Turn,
    version: &Version,
    files: &[&str],
) -> Result<BTreeMap<String, (Language, String)>> {
    let paths: Vec<String> = files
        .iter()
        .filter(|path| Language::of(path).is_some() && !path.contains('\n'))
        .filter_map(|path| Some(path_inside(path).ok()?.to_str()?.to_owned()))
        .collect();
    let (git, version) = (turn.git()?, version.clone());
    blocking(move || {
        let mut code = BTreeMap::new();
        blobs::read_each(&git, &version.commit, &paths, |path, entry| {
            let (Some(language), Entry::File(stored)) = (Language::of(path), entry) else { return };
            let is_here =
                |edit: &&Edit| path_inside(&edit.path).is_ok_and(|edited| edited == Path::new(path));
            let here: Vec<Edit> = version.edits.iter().filter(is_here).cloned().collect();
            let Ok(edited) = edits::apply(&here, |_| Ok(Some(stored.clone()))) else { return };
            if let Ok(text) = String::from_utf8(edited.into_values().next().unwrap_or(stored)) {
                code.insert(path.to_owned(), (language, text.replace("\r\n", "\n")));
            }
        })?;
        Ok(code)
    })
    .await
}

/// Whether the test `failed` on a name that its fix adds, and that neither the edited nor the changed files use.
async fn needs_its_fix(
    turn: &Turn,
    snapshot: &Snapshot,
    proof: &Proof,
    failed: &Reproduction,
) -> Result<bool> {
    let mut names = added_names::missed_by_the_test(proof, &format!("{}\n{}", failed.failure, failed.log));
    if names.is_empty() {
        return Ok(false);
    }
    let mut files: Vec<&str> = proof.edits.iter().map(|edit| edit.path.as_str()).collect();
    if let Some(change) = &snapshot.change {
        files.extend(change.files.iter().map(String::as_str));
    }
    let as_it_is = Version { commit: snapshot.filled.clone(), ..Version::default() };
    for (language, code) in code_in(turn, &as_it_is, &files).await?.into_values() {
        added_names::drop_those_used(&mut names, language, &code);
    }
    Ok(!names.is_empty())
}

/// Whether either version gets the other's result, once it has the other's text in comments.
async fn searches_the_text(
    turn: &Turn,
    runner: &mut TestRunner<'_>,
    label: &str,
    test: &Repro,
    [failing, passing]: [Version; 2],
    files: &[&str],
) -> Result<bool> {
    if !decoys::may_read_source(test) {
        return Ok(false);
    }
    let (wrong, right) = (code_in(turn, &failing, files).await?, code_in(turn, &passing, files).await?);
    for (mut version, own, other, passed) in
        [(failing, &wrong, &right, false), (passing, &right, &wrong, true)]
    {
        let edits_before = version.edits.len();
        for (path, (language, old)) in own {
            let Some((_, other)) = other.get(path) else { continue };
            let new = decoys::decoy(*language, old, other);
            if new != *old {
                version.edits.push(Edit { path: path.clone(), old: old.clone(), new });
            }
        }
        if version.edits.len() > edits_before {
            let outcome = run_control(runner, label, test, &version).await?;
            let has_turned = if passed { outcome.fails_as_expected() } else { outcome.passes() };
            if has_turned {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The set-up worked on the snapshot, so its failure here says only that this version does not build.
async fn run_control(
    runner: &mut TestRunner<'_>,
    label: &str,
    test: &Repro,
    version: &Version,
) -> Result<Reproduction> {
    match runner.run(label, test, version).await {
        Err(error) if error.kind == Kind::Refused => Ok(Reproduction::not_run(test, error.message.clone())),
        outcome => outcome,
    }
}

/// Whether the test still passes, with no complaint, when the `files` that made it pass have a syntax error. A test
/// that only searches their text does. It cannot be told if any of them is data, which has no such error.
async fn ignores_the_code(
    runner: &mut TestRunner<'_>,
    label: &str,
    test: &Repro,
    passing: Version,
    files: &[&str],
) -> Result<bool> {
    if files.is_empty() || !files.iter().all(|path| is_source(path)) {
        return Ok(false);
    }
    let broken: Vec<PathBuf> = files.iter().flat_map(|path| path_inside(path)).collect();
    let outcome = run_control(runner, label, test, &Version { broken, ..passing }).await?;
    // A name alone is no complaint: runners print `test_pay.py`, and warnings name a file that was only read.
    let mut names = files.iter().filter_map(|path| path.rsplit('/').next());
    let log = outcome.log.to_lowercase();
    let has_an_error = ["error", "syntax", "expected"].iter().any(|word| log.contains(*word));
    let complains =
        outcome.log.contains(NOT_CODE) || (has_an_error && names.any(|name| outcome.log.contains(name)));
    Ok(outcome.passes() && !complains)
}
