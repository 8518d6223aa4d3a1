//! Tells a daemon that is frozen from one that has nothing to say yet.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

pub const MESSAGE: &str = "the daemon does not answer: it is frozen or suspended";
pub const HINT: &str = "Run `okstra daemon restart`. Runs are not interrupted. If it wakes instead, it may still carry out this command.";

/// After this much silence, the daemon is asked on another connection whether it is there.
const SILENCE: Duration = Duration::from_secs(2);
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

/// Makes reads from the stream time out when the daemon is silent, and writes when it is frozen.
pub fn set_timeouts(stream: &UnixStream) {
    let _ = stream.set_read_timeout(Some(SILENCE));
    let _ = stream.set_write_timeout(Some(TIME_TO_ANSWER));
}

/// Reads from a stream with those timeouts for as long as the daemon lives, and fails with `TimedOut` if it freezes.
pub struct WhileAwake<'a, R> {
    pub answers: R,
    pub home: &'a Path,
}

impl<R: Read> Read for WhileAwake<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.answers.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                other => return other,
            }
            if ask_for_status(self.home).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

fn ask_for_status(home: &Path) -> io::Result<()> {
    let mut stream = crate::connect(home)?;
    stream.set_read_timeout(Some(TIME_TO_ANSWER))?;
    stream.write_all(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"daemon.status\"}\n")?;
    stream.read(&mut [0; 1024]).map(drop)
}
