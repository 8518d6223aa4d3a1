//! Shows without git that a checkout has not been touched. Every write, rename or `chmod` changes a ctime, which no
//! program can set back. A broken or missing seal shows nothing, and git is then asked.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub struct Checkout<'a> {
    pub files: &'a Path,
    pub index: &'a Path,
}

type Moment = (i64, i64);

fn changed_at(found: &Metadata) -> Moment {
    (found.ctime(), found.ctime_nsec())
}

impl Checkout<'_> {
    /// Call it while nothing else writes to the checkout.
    pub fn seal(&self, seal: &Path) -> io::Result<()> {
        let mut file = File::create(seal)?;
        let now = changed_at(&file.metadata()?);
        let (digest, last_change) = self.survey()?;
        // A file as new as the seal could be changed again within the same tick of the file system's clock.
        if last_change < now { file.write_all(&digest) } else { Ok(()) }
    }

    pub fn matches(&self, seal: &Path) -> bool {
        let sealed = fs::read(seal).unwrap_or_default();
        !sealed.is_empty() && self.survey().is_ok_and(|(digest, _)| sealed == digest)
    }

    /// Without the top folder's own times and its `.git`, which change when a spare is moved.
    fn survey(&self) -> io::Result<([u8; 8], Moment)> {
        let (mut digest, mut last_change) = (DefaultHasher::new(), Moment::default());
        digest.write(&fs::read(self.index)?);
        let mut folders = vec![self.files.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let name = entry.file_name();
                if name == ".git" && folder == self.files {
                    continue;
                }
                let found = entry.metadata()?;
                let written_at = (found.mtime(), found.mtime_nsec());
                (name, found.ino(), found.mode(), found.len(), written_at, changed_at(&found))
                    .hash(&mut digest);
                last_change = last_change.max(changed_at(&found));
                if found.is_dir() {
                    folders.push(entry.path());
                }
            }
        }
        Ok((digest.finish().to_le_bytes(), last_change))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds_after(change: &str) -> bool {
        let place = tempfile::tempdir().unwrap();
        let shell = |line: &str| {
            let mut shell = std::process::Command::new("/bin/sh");
            assert!(
                shell.args(["-ec", line]).current_dir(place.path()).status().unwrap().success(),
                "{line}"
            );
        };
        shell("mkdir -p files/deep; echo one >files/deep/a; echo two >files/b; echo entries >index");
        let [files, index, seal] = ["files", "index", "seal"].map(|name| place.path().join(name));
        let checkout = Checkout { files: &files, index: &index };
        // It takes once the file system's clock has moved on.
        while !checkout.matches(&seal) {
            checkout.seal(&seal).unwrap();
        }
        shell(change);
        checkout.matches(&seal)
    }

    #[test]
    fn reading_and_moving_leave_it_whole() {
        assert!(holds_after("cat files/deep/a >copy; mv files moved; echo link >moved/.git; mv moved files"));
    }

    #[test]
    fn every_change_breaks_it() {
        for change in [
            "cp -p files/deep/a times; echo ONE >files/deep/a; touch -r times files/deep/a",
            "chmod +x files/b",
            "mv files/b files/c",
            "rm files/b",
            ": >files/new",
            "mkdir files/deep/.git",
            "echo ENTRIES >index",
            ": >seal",
        ] {
            assert!(!holds_after(change), "{change}");
        }
    }
}
