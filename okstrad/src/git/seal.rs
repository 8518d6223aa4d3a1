//! Shows without git that a checkout has not been touched. Every write, rename or `chmod` changes a ctime, which no
//! program can set back. A broken or missing seal shows nothing.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::support::both;

/// Once this many are known, two threads take half each.
const FOLDERS_TO_SHARE: usize = 16;
/// A file system whose clock ticks more slowly gets no seals.
const LONGEST_TICK_MS: usize = 20;

pub struct Checkout<'a> {
    pub files: &'a Path,
    pub index: &'a Path,
}

type FileTime = (i64, i64);

fn changed_at(found: &Metadata) -> FileTime {
    (found.ctime(), found.ctime_nsec())
}

/// The files as they were at one moment. Any later change will show.
pub struct Fingerprint {
    files: u64,
    seal: File,
}

impl Checkout<'_> {
    /// Take it before git is asked whether the checkout is clean, so that no write can fall between the two.
    pub fn fingerprint(&self, seal: &Path) -> io::Result<Fingerprint> {
        let (seal, (files, last_change)) = (File::create(seal)?, self.scan()?);
        // A file could be changed again within the same tick of the file system's clock, and keep its ctime.
        for _ in 0..LONGEST_TICK_MS {
            seal.set_modified(std::time::SystemTime::now())?;
            if last_change < changed_at(&seal.metadata()?) {
                return Ok(Fingerprint { files, seal });
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    pub fn seal(&self, mut fingerprint: Fingerprint) -> io::Result<()> {
        fingerprint.seal.write_all(&self.with_index(fingerprint.files)?)
    }

    pub fn matches(&self, seal: &Path) -> bool {
        let sealed = fs::read(seal).unwrap_or_default();
        let now = || self.with_index(self.scan()?.0);
        !sealed.is_empty() && now().is_ok_and(|now| sealed == now)
    }

    fn with_index(&self, files: u64) -> io::Result<[u8; 8]> {
        let mut digest = DefaultHasher::new();
        (files, fs::read(self.index)?).hash(&mut digest);
        Ok(digest.finish().to_le_bytes())
    }

    /// Without the top folder's own times and its `.git`, which change when a spare is moved.
    fn scan(&self) -> io::Result<(u64, FileTime)> {
        let mut first = Scan::of_folders(vec![self.files.into()]);
        first.read_next(Some(".git"))?;
        while first.unread.len() < FOLDERS_TO_SHARE && first.read_next(None)? {}
        let second = Scan::of_folders(first.unread.split_off(first.unread.len() / 2));
        let (first, second) = both(|| first.finish(), || second.finish());
        let (first, second) = (first?, second?);
        Ok((first.0 ^ second.0, first.1.max(second.1)))
    }
}

struct Scan {
    unread: Vec<PathBuf>,
    digest: DefaultHasher,
    last_change: FileTime,
}

impl Scan {
    fn of_folders(unread: Vec<PathBuf>) -> Self {
        Self { unread, digest: DefaultHasher::new(), last_change: FileTime::default() }
    }

    /// False if no folder was left.
    fn read_next(&mut self, except: Option<&str>) -> io::Result<bool> {
        let Some(folder) = self.unread.pop() else { return Ok(false) };
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if except.is_some_and(|except| name == except) {
                continue;
            }
            let found = entry.metadata()?;
            let (written_at, changed_at) = ((found.mtime(), found.mtime_nsec()), changed_at(&found));
            (name, found.ino(), found.mode(), found.len(), written_at, changed_at).hash(&mut self.digest);
            self.last_change = self.last_change.max(changed_at);
            if found.is_dir() {
                self.unread.push(entry.path());
            }
        }
        Ok(true)
    }

    fn finish(mut self) -> io::Result<(u64, FileTime)> {
        while self.read_next(None)? {}
        Ok((self.digest.finish(), self.last_change))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes each change in turn to one checkout, which is sealed anew before each.
    fn assert_seal_after(changes: impl IntoIterator<Item = String>, holds: bool) {
        let place = tempfile::tempdir().unwrap();
        let shell = |line: &str| {
            let mut shell = std::process::Command::new("/bin/sh");
            assert!(
                shell.args(["-ec", line]).current_dir(place.path()).status().unwrap().success(),
                "{line}"
            );
        };
        shell("for n in $(seq 20); do mkdir -p files/many/$n; : >files/many/$n/c; done");
        shell("mkdir -p files/deep; echo one >files/deep/a; echo two >files/b; echo entries >index");
        let [files, index, seal] = ["files", "index", "seal"].map(|name| place.path().join(name));
        let checkout = Checkout { files: &files, index: &index };
        for change in changes {
            checkout.seal(checkout.fingerprint(&seal).unwrap()).unwrap();
            assert!(checkout.matches(&seal));
            shell(&change);
            assert_eq!(checkout.matches(&seal), holds, "{change}");
        }
    }

    #[test]
    fn reading_and_moving_leave_it_whole() {
        let change = "cat files/deep/a >copy; mv files moved; echo link >moved/.git; mv moved files";
        assert_seal_after([change.to_owned()], true);
    }

    #[test]
    fn every_change_breaks_it() {
        let changes = [
            "cp -p files/deep/a times; echo ONE >files/deep/a; touch -r times files/deep/a",
            "chmod +x files/b",
            "mv files/b files/c",
            "rm files/c",
            ": >files/new",
            "mkdir files/deep/.git",
            "echo ENTRIES >index",
            ": >seal",
        ];
        let in_each_folder = (1..=20).map(|folder| format!("echo more >>files/many/{folder}/c"));
        assert_seal_after(changes.into_iter().map(String::from).chain(in_each_folder), false);
    }
}
