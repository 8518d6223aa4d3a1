//! Writes a fix or a test into the user's working files: all of it or none, and over nothing that okstra has not seen.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::test_files;
use crate::engine::edits::path_inside;
use crate::engine::reproduction::ReproFile;
use crate::git::{Git, change};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::limits::MIB;
use crate::support::secrets::Secrets;
use crate::support::{fault_points, files, text};

/// One file's contents before and after. `None` where there is no such file.
struct Replacement {
    path: PathBuf,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    /// `None` to keep its mode.
    is_executable: Option<bool>,
}

fn refused(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Refused, format!("{why}, so no file was changed"))
}

fn changed_since(path: &Path) -> Error {
    refused(format!("{} has changed since the fix was prepared", path.display()))
        .hint("Run `okstra fix` again, to prepare it on what you have now.")
}

/// The path and the content of a file that okstra may write.
fn read(checkout: &Path, path: &str) -> Result<(PathBuf, Option<Vec<u8>>)> {
    let not_ours =
        |why| refused(why).hint("Make that change yourself. `okstra fix N --prompt` prints a brief.");
    let path = path_inside(path).map_err(not_ours)?;
    if path.iter().any(|part| part.eq_ignore_ascii_case(".okstra")) {
        return Err(not_ours(format!("{} is one of okstra's own files", path.display())));
    }
    let content = test_files::read(checkout, &path).map_err(not_ours)?;
    Ok((path, content))
}

pub fn diff(git: &Git, secrets: &Secrets, from: &str, to: &str) -> Result<String> {
    match change::since::diff(git, from, to, &git.changed_paths(from, to)?, MIB)? {
        Some(diff) => Ok(diff),
        None => Ok(secrets.hide(&text::strip_controls(&git.diff(from, to)?)) + "\n"),
    }
}

/// Makes the change from one commit to the other. A file that has it already is left alone, so this can be repeated.
pub fn apply(git: &Git, checkout: &Path, from: &str, to: &str) -> Result<()> {
    let mut replacements = Vec::new();
    for change in git.file_changes(from, to)? {
        let (path, before) = read(checkout, &change.path)?;
        if git.is_version(&change.path, before.as_deref(), change.old.as_deref())? {
            let after = git.working_content(&change, before.as_deref())?;
            replacements.push(Replacement { path, before, after, is_executable: change.is_executable });
        } else if !git.is_version(&change.path, before.as_deref(), change.new.as_deref())? {
            return Err(changed_since(&path));
        }
    }
    replace_all(checkout, &replacements)
}

/// Adds the files that are not there yet, and replaces none.
pub fn add_tests(checkout: &Path, tests: &[ReproFile]) -> Result<()> {
    let mut replacements: Vec<Replacement> = Vec::new();
    for file in tests {
        let (path, present) = read(checkout, &file.path)?;
        let planned =
            replacements.iter().find(|other| other.path == path).and_then(|other| other.after.clone());
        match planned.or(present) {
            Some(found) if found == file.content.as_bytes() => {}
            Some(_) => {
                return Err(refused(format!("the test would replace {}", path.display()))
                    .hint("`okstra show N` prints the test, for you to put elsewhere."));
            }
            None => {
                let after = Some(file.content.clone().into_bytes());
                replacements.push(Replacement { path, before: None, after, is_executable: None });
            }
        }
    }
    replace_all(checkout, &replacements)
}

/// Beside the file, so that renaming it cannot fail for lack of space. A repeat after a crash finds it by its name.
fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".okstra-fix-{:.16}", text::sha256(path.as_os_str().as_encoded_bytes())))
}

fn write_draft(path: &Path, content: &[u8], is_executable: Option<bool>) -> io::Result<()> {
    let draft = draft_of(path);
    let present_mode = path.metadata().ok().map(|found| found.permissions().mode() & 0o7777);
    if present_mode.is_some_and(|mode| mode & 0o200 == 0) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    files::if_present(fs::remove_file(&draft))?;
    let new_mode = present_mode.unwrap_or(if is_executable == Some(true) { 0o777 } else { 0o666 });
    let mut file = fs::File::options().write(true).create_new(true).mode(new_mode).open(&draft)?;
    file.write_all(content)?;
    if let Some(mode) = present_mode {
        file.set_permissions(fs::Permissions::from_mode(match is_executable {
            Some(true) => mode | ((mode & 0o444) >> 2),
            Some(false) => mode & !0o111,
            None => mode,
        }))?;
    }
    file.sync_all()
}

/// Puts the draft in the file's place, or deletes the file.
fn put_in_place(path: &Path, exists: bool) -> io::Result<()> {
    if exists { fs::rename(draft_of(path), path) } else { fs::remove_file(path) }
}

fn replace_all(checkout: &Path, replacements: &[Replacement]) -> Result<()> {
    let mut replaced = 0;
    let mut replace = || -> Result<()> {
        for Replacement { path, after, is_executable, .. } in replacements {
            let drafted =
                after.iter().try_for_each(|after| write_draft(&checkout.join(path), after, *is_executable));
            drafted.while_trying("write", path)?;
        }
        for Replacement { path, before, after, .. } in replacements {
            if test_files::read(checkout, path).as_ref() != Ok(before) {
                return Err(changed_since(path));
            }
            put_in_place(&checkout.join(path), after.is_some()).while_trying("write", path)?;
            replaced += 1;
            fault_points::reach("working-file-replaced");
        }
        Ok(())
    };
    let Err(error) = replace() else { return Ok(()) };
    for Replacement { path, .. } in replacements {
        let _ = fs::remove_file(draft_of(&checkout.join(path)));
    }
    for Replacement { path, before, is_executable, .. } in &replacements[..replaced] {
        let (path, was_executable) = (checkout.join(path), is_executable.map(|is_now| !is_now));
        let drafted = before.iter().try_for_each(|before| write_draft(&path, before, was_executable));
        drafted.and_then(|()| put_in_place(&path, before.is_some())).while_trying("restore", &path)?;
    }
    Err(error)
}
