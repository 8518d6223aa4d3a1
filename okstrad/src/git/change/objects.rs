//! Reads objects by their ids, one after another, from a single git process.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use crate::git::Git;
use crate::support::error::{IoContext, Result};

pub struct Objects {
    process: Child,
    answers: BufReader<ChildStdout>,
    repository: PathBuf,
}

impl Objects {
    pub fn of(git: &Git) -> Result<Self> {
        let mut command = git.command(&["cat-file", "--batch=%(objectsize)"])?;
        let started = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().and_then(|mut process| {
            let answers = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
            Ok(Self { process, answers, repository: git.dir.clone() })
        });
        started.while_trying("run git in", &git.dir)
    }

    /// Hands the object's bytes to `read`, which need not take them all. `None` if there is no such object.
    pub fn read<T>(
        &mut self,
        id: &str,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<Option<T>> {
        self.ask(id, read).while_trying("read a changed file in", &self.repository)
    }

    fn ask<T>(
        &mut self,
        id: &str,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let questions = self.process.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        questions.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        if header.ends_with(" missing\n") {
            return Ok(None);
        }
        let size = header.trim_end().parse().map_err(|_| io::ErrorKind::UnexpectedEof)?;
        let mut body = self.answers.by_ref().take(size);
        let value = read(&mut body)?;
        io::copy(&mut body, &mut io::sink())?;
        // The line break that follows it, which is missing if git died on the way.
        self.answers.read_exact(&mut [0])?;
        Ok(Some(value))
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
