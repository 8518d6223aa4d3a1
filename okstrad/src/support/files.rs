//! Files that are written whole or not at all, and read with a limit.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{IoContext, Result};

fn replace(path: &Path, bytes: &[u8], mode: u32, synced: bool) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let create =
        || tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder);
    let mut draft = create().or_else(|_| fs::create_dir_all(folder).and_then(|()| create()))?;
    draft.as_file_mut().write_all(bytes)?;
    if synced {
        draft.as_file().sync_all()?;
    }
    Ok(draft.persist(path).map(drop)?)
}

/// For a file that can be written again from the database.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o666, false).while_trying("write", path)
}

/// Like `write`, and only the user can read it.
pub fn write_privately(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o600, false).while_trying("write", path)
}

/// Whether the file already has this content. Reading is cheaper than rewriting it.
pub fn holds(path: &Path, content: &[u8]) -> bool {
    path.metadata().is_ok_and(|found| found.len() == content.len() as u64)
        && read_up_to(path, content.len()).is_ok_and(|found| found == content)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_string_pretty(value)? + "\n")
}

/// For the only copy of something: it is on the disk when this returns, and only the user can read it.
pub fn write_durably(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_ahead(path, content)?;
    sync_parent_folder(path)
}

/// Writes over the start of a file and cuts off the rest, which needs no new disk space. It is on the disk on return.
pub fn overwrite(path: &Path, content: &[u8]) -> Result<()> {
    let write = |mut file: File| {
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        file.sync_all()
    };
    File::options().write(true).open(path).and_then(write).while_trying("write", path)
}

pub fn move_durably(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).while_trying("write", to)?;
    sync_parent_folder(to)
}

fn sync_parent_folder(path: &Path) -> Result<()> {
    File::open(path.parent().unwrap_or(Path::new(".")))
        .and_then(|folder| folder.sync_all())
        .while_trying("write", path)
}

/// Like `write_durably`, but the folder is not synced. The next durable write to it does that.
pub fn write_ahead(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o600, true).while_trying("write", path)
}

/// Copies git's index with its mtime. Git rechecks files that are as new as the index, so with a fresh
/// mtime it would miss an edit made just after the index was written.
pub fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(from)?, File::create(to)?);
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(source.metadata()?.modified()?)
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).while_trying("create", path)
}

/// Nothing if the folder cannot be read.
pub fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Reads at most `limit + 1` bytes, so that the caller can tell a file that is too large.
pub fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Opening a FIFO would otherwise wait for a writer for ever.
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(limit.min(found.len() as usize) + 1);
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = if_present(fs::read_to_string(path)).while_trying("read", path)?;
    text.map(|text| serde_json::from_str(&text).map_err(io::Error::other))
        .transpose()
        .while_trying("read", path)
}

/// Removes a file or a folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let Some(found) = if_present(path.symlink_metadata()).while_trying("read", path)? else { return Ok(()) };
    let removed = if found.is_dir() {
        // Some build tools leave their caches read-only.
        fs::remove_dir_all(path).or_else(|_| make_writable(path).and_then(|()| fs::remove_dir_all(path)))
    } else {
        fs::remove_file(path)
    };
    if_present(removed).map(drop).while_trying("remove", path)
}

fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    let folders =
        fs::read_dir(folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.into_iter().try_for_each(|entry| make_writable(&entry.path()))
}

/// A folder's entries. Its owner may have taken away the right to list it, and so hidden what git can still open.
pub fn entries_even_if_locked(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let unlock = |_| {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).and_then(|()| fs::read_dir(folder))
    };
    fs::read_dir(folder).or_else(unlock).into_iter().flatten().flatten()
}

pub fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|e| size(&e.path())).sum()
        }
        Ok(found) => found.len(),
        Err(_) => 0,
    }
}

/// Opens a file that exists to be locked. It is never truncated or deleted, since others may hold it.
pub fn open_lock(path: &Path) -> Result<File> {
    path.parent().map(create_private_dir).transpose()?;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .while_trying("open", path)
}

/// Waits for the lock, which is held until the file and every copy of its descriptor are closed.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    loop {
        match file.lock() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            locked => return locked.map(|()| file).while_trying("lock", path),
        }
    }
}

pub fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = open_lock(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error).while_trying("lock", path),
    }
}

/// The last `length` bytes.
pub fn read_end(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    use std::io::Seek;
    let mut file = File::open(path)?;
    file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(length)))?;
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}
