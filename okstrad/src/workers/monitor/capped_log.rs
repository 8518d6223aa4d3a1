//! A log that keeps only its first and last bytes. Write errors are ignored, so that they cannot fail the job.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::support::error::{IoContext, Result};
use crate::support::limits::MIB;

pub struct CappedLog {
    path: PathBuf,
    file: File,
    /// How much is kept at each end.
    keep: u64,
    total: u64,
    /// A ring buffer on disk, with the latest bytes after the first `keep`.
    ring: Option<File>,
}

impl CappedLog {
    pub fn open(path: PathBuf, keep: u64) -> Result<Self> {
        let file = File::options().create(true).append(true).open(&path).while_trying("write", &path)?;
        Ok(Self { path, file, keep, total: 0, ring: None })
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let offset = self.total % self.keep;
            let (now, later) = bytes.split_at(bytes.len().min((self.keep - offset) as usize));
            if self.total < self.keep {
                let _ = self.file.write_all(now);
            } else {
                if self.ring.is_none() {
                    let mut options = File::options();
                    self.ring = options
                        .read(true)
                        .write(true)
                        .create(true)
                        .truncate(true)
                        .open(self.ring_path())
                        .ok();
                }
                let _ = self.ring.as_ref().map(|ring| ring.write_all_at(now, offset));
            }
            self.total += now.len() as u64;
            bytes = later;
        }
    }

    fn ring_path(&self) -> PathBuf {
        self.path.with_extension("tail")
    }

    pub fn close(mut self) {
        if let Some(ring) = self.ring.take()
            && self.append_tail(ring).is_ok()
        {
            let _ = std::fs::remove_file(self.ring_path());
        }
    }

    fn append_tail(&mut self, mut ring: File) -> io::Result<()> {
        let left_out = self.total.saturating_sub(2 * self.keep);
        let oldest = if left_out == 0 { 0 } else { self.total % self.keep };
        if left_out > 0 {
            write!(self.file, "\n[okstra: {left_out} bytes left out]\n")?;
        }
        ring.seek(SeekFrom::Start(oldest))?;
        io::copy(&mut BufReader::with_capacity(MIB, &ring), &mut self.file)?;
        ring.rewind()?;
        io::copy(&mut BufReader::with_capacity(MIB, ring.take(oldest)), &mut self.file).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_and_last_bytes_are_kept_in_order() {
        let logged = |text: &str| {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("out.log");
            let mut log = CappedLog::open(path.clone(), 4).unwrap();
            text.as_bytes().chunks(3).for_each(|chunk| log.append(chunk));
            log.close();
            std::fs::read_to_string(path).unwrap()
        };
        assert_eq!(logged("abcdefg"), "abcdefg");
        assert_eq!(logged("abcdefgh"), "abcdefgh");
        assert_eq!(logged("abcdefghijklmn"), "abcd\n[okstra: 6 bytes left out]\nklmn");
    }
}
