//! Reads cited files from a commit, where no worker can have changed them, and searches files for text.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Stdio;

use super::Git;
use crate::support::error::{IoContext, Result};
use crate::support::limits::MIB;
use crate::support::{both, patterns};

/// Only this much of a file is read, and so can be cited.
pub(super) const MAX_BYTES: u64 = 16 * MIB as u64;
const PIPE_BYTES: usize = 64 * 1024;
/// The patterns are passed on stdin, since any user can read a process's arguments.
const GREP: &[&str] = &["grep", "--no-color", "-I", "-h", "--only-matching", "--fixed-strings", "-f", "-"];

pub enum Entry {
    File(Vec<u8>),
    Folder,
    Missing,
    /// A symbolic link to somewhere outside the repository.
    Outside,
}

/// Calls `visit` once for each path, in order, holding one file in memory at a time.
pub fn read_each(
    git: &Git,
    commit: &str,
    paths: &[String],
    mut visit: impl FnMut(&str, Entry),
) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut command =
        git.command(&["cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", "--buffer"])?;
    let mut child = command.stdin(Stdio::piped()).spawn().while_trying("run git in", &git.dir)?;
    let requests: String = paths.iter().map(|path| format!("{commit}:{path}\n")).collect();
    let read = match (child.stdin.take(), child.stdout.take()) {
        (Some(mut stdin_pipe), Some(output)) => {
            let read_all = move || {
                let mut output = BufReader::with_capacity(PIPE_BYTES, output);
                paths.iter().try_for_each(|path| read_entry(&mut output).map(|entry| visit(path, entry)))
            };
            // Concurrently, since git may fill its output pipe before it has read all its input.
            both(move || stdin_pipe.write_all(requests.as_bytes()), read_all).1
        }
        _ => Err(io::ErrorKind::BrokenPipe.into()),
    };
    git.checked(child.wait_with_output())?;
    read.while_trying("read the snapshot in", &git.dir)
}

fn read_entry(output: &mut impl BufRead) -> io::Result<Entry> {
    let mut header = String::new();
    if output.read_line(&mut header)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let sized =
        header.trim_end().split_once(' ').and_then(|(kind, size)| Some((kind, size.parse::<u64>().ok()?)));
    let Some((kind, size)) = sized else { return Ok(Entry::Missing) };
    let mut body = output.take(size + 1);
    let mut content = Vec::new();
    body.by_ref().take(size.min(MAX_BYTES)).read_to_end(&mut content)?;
    io::copy(&mut body, &mut io::sink())?;
    Ok(match kind {
        "blob" => Entry::File(content),
        "tree" => Entry::Folder,
        "symlink" => Entry::Outside,
        _ => Entry::Missing,
    })
}

impl Git {
    /// The lines of `texts` that occur in some file of `commit`.
    pub fn found_in_commit(&self, commit: &str, texts: &str) -> String {
        let commit = self.commit(commit).ok().flatten();
        commit.map(|commit| self.grep(&[&commit, "--"], texts)).unwrap_or_default()
    }

    /// The lines of `texts` that occur in the checkout, skipping ignored files, dotenv files and the paths in
    /// `except`.
    pub fn found_in_checkout(&self, except: &[String], texts: &str) -> String {
        let except = patterns::expand(&self.dir, except);
        let excluded: Vec<_> = except.iter().map(|path| format!(":(exclude,literal){path}")).collect();
        let mut location_args =
            vec!["--untracked", "--", ":(exclude,glob)**/.env*", ":(exclude,glob)**/*.env"];
        location_args.extend(excluded.iter().map(String::as_str));
        self.grep(&location_args, texts)
    }

    /// `git grep` fails when it finds nothing, so any failure is treated as no match.
    fn grep(&self, location_args: &[&str], texts: &str) -> String {
        // A partial clone would otherwise download every file that it lacks.
        let mut git = self.clone();
        git.env.set("GIT_NO_LAZY_FETCH", "1");
        let matches = git.feed(&[GREP, location_args].concat(), texts.as_bytes()).unwrap_or_default();
        String::from_utf8_lossy(&matches).into()
    }
}
