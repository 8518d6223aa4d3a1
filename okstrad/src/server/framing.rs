//! Cuts a connection's bytes into messages. It does no I/O: bytes go in, in pieces of any size, and frames come out.

use crate::support::error::{Error, Kind};
use crate::support::limits::{self, REQUEST_BYTES};

/// The prefix of `Content-Length` and `Content-Type`. No JSON value starts with it.
const HEADER_START: &[u8] = b"content-";
const HEADER_BYTES: usize = 4096;
/// A buffer that one large request has grown is not kept for the life of the connection.
const KEPT_CAPACITY: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One JSON value to a line.
    Lines,
    /// A `Content-Length` header before each value, as in the Language Server Protocol.
    Headers,
}

impl Framing {
    /// `message` is compact JSON, and so holds no line end.
    pub fn encode(self, message: &str) -> Vec<u8> {
        match self {
            Self::Lines => format!("{message}\n"),
            Self::Headers => format!("Content-Length: {}\r\n\r\n{message}", message.len()),
        }
        .into_bytes()
    }
}

/// The frames do not depend on how the bytes were divided between calls to [`Decoder::feed`].
pub struct Decoder {
    limit: usize,
    framing: Option<Framing>,
    buffer: Vec<u8>,
    /// The offset of the first byte that is not yet part of a frame.
    start: usize,
    /// How many of those bytes have been searched for a line end.
    searched: usize,
    /// The length of the body being read.
    announced: Option<usize>,
    ended: bool,
    refused: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::with_limit(REQUEST_BYTES)
    }
}

impl Decoder {
    pub fn with_limit(limit: usize) -> Self {
        let (buffer, framing, announced) = Default::default();
        Self { limit, framing, buffer, start: 0, searched: 0, announced, ended: false, refused: false }
    }

    /// Known once a frame or a refusal has come out.
    pub fn framing(&self) -> Option<Framing> {
        self.framing
    }

    /// Take every frame before feeding more. The buffer then never exceeds the limit plus one piece.
    pub fn feed(&mut self, bytes: &[u8]) {
        if !self.refused {
            self.buffer.extend_from_slice(bytes);
        }
    }

    /// Says that no more bytes will come.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// `None` when more bytes are needed. Nothing follows an error, since the next frame's start is then unknown.
    pub fn next_frame(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let frame = self.cut();
        if frame.is_err() {
            (self.refused, self.start, self.announced) = (true, self.buffer.len(), None);
        }
        if !matches!(frame, Ok(Some(_))) {
            self.buffer.drain(..std::mem::take(&mut self.start));
            if self.buffer.is_empty() {
                self.buffer.shrink_to(KEPT_CAPACITY);
            }
        }
        frame
    }

    fn pending(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let taken = self.pending()[..length].to_vec();
        (self.start, self.searched) = (self.start + length, 0);
        taken
    }

    fn cut(&mut self) -> Result<Option<Vec<u8>>, Error> {
        if self.announced.is_none() {
            self.start = self.buffer.len() - self.pending().trim_ascii_start().len();
            if self.pending().is_empty() {
                return Ok(None);
            }
        }
        self.framing = self.framing.or_else(|| self.recognise());
        match self.framing {
            None => Ok(None),
            Some(Framing::Lines) => self.cut_line(),
            Some(Framing::Headers) => self.cut_body(),
        }
    }

    fn recognise(&self) -> Option<Framing> {
        let first = &self.pending()[..self.pending().len().min(HEADER_START.len())];
        match (first.eq_ignore_ascii_case(&HEADER_START[..first.len()]), first.len() == HEADER_START.len()) {
            (true, true) => Some(Framing::Headers),
            (true, false) if !self.ended => None,
            _ => Some(Framing::Lines),
        }
    }

    fn cut_line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let line_end = memchr::memchr(b'\n', &self.pending()[self.searched..]).map(|at| self.searched + at);
        self.searched = line_end.unwrap_or(self.pending().len());
        if self.searched > self.limit {
            return Err(limits::too_large("the request", self.limit));
        }
        Ok((line_end.is_some() || self.ended).then(|| self.take(self.searched)))
    }

    fn cut_body(&mut self) -> Result<Option<Vec<u8>>, Error> {
        if self.announced.is_none() {
            self.announced = self.read_headers()?;
        }
        match self.announced {
            Some(length) if length <= self.pending().len() => {
                self.announced = None;
                Ok(Some(self.take(length)))
            }
            _ if self.ended => Err(malformed("the connection ended in the middle of a frame")),
            _ => Ok(None),
        }
    }

    /// The body's length, once the empty line after the headers has come.
    fn read_headers(&mut self) -> Result<Option<usize>, Error> {
        let window = &self.pending()[..self.pending().len().min(HEADER_BYTES)];
        let (mut used, mut length) = (0, None);
        for line in window.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            used += line.len();
            if line.trim_ascii().is_empty() {
                self.start += used;
                return length.map(Some).ok_or_else(|| malformed("a frame has no Content-Length"));
            }
            let line = String::from_utf8_lossy(line);
            let (name, value) = line.split_once(':').ok_or_else(|| malformed("a header has no colon"))?;
            if name.eq_ignore_ascii_case("content-length") && length.replace(self.length(value)?).is_some() {
                return Err(malformed("a frame has two Content-Length headers"));
            }
        }
        if window.len() == HEADER_BYTES {
            return Err(malformed(&format!("a frame's headers are over {HEADER_BYTES} bytes")));
        }
        Ok(None)
    }

    fn length(&self, value: &str) -> Result<usize, Error> {
        let digits = value.trim();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(malformed("a Content-Length is not a number"));
        }
        let within_limit = digits.parse().ok().filter(|length| *length <= self.limit);
        within_limit.ok_or_else(|| limits::too_large("the request", self.limit))
    }
}

fn malformed(why: &str) -> Error {
    Error::new(Kind::InvalidInput, format!("Parse error: {why}")).hint(
        "Send `Content-Length: N`, an empty line and N bytes of JSON, or else one JSON value to a line.",
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each frame, and the refusal's kind if there is one.
    fn decoded(bytes: &[u8], piece: usize) -> Vec<Result<Vec<u8>, Kind>> {
        let (mut decoder, mut frames) = (Decoder::with_limit(32), Vec::new());
        for piece in bytes.chunks(piece).map(Some).chain([None]) {
            match piece {
                Some(bytes) => decoder.feed(bytes),
                None => decoder.end(),
            }
            while let Some(frame) = decoder.next_frame().transpose() {
                frames.push(frame.map_err(|error| error.kind));
            }
        }
        frames
    }

    #[test]
    fn the_first_bytes_decide_the_framing() {
        let two = [Ok(b"[1]".to_vec()), Ok(b"{}".to_vec())];
        assert_eq!(decoded(b"\r\n[1]\n\n{}", 1), two);
        assert_eq!(decoded(b"Content-Length: 3\r\n\r\n[1]content-type: x\nCONTENT-LENGTH:2\n\n{}", 1), two);
        assert_eq!(decoded(b"conten", 1), [Ok(b"conten".to_vec())]);
    }

    #[test]
    fn a_frame_that_cannot_be_delimited_ends_the_stream() {
        let endless = [b"Content-Type: ".as_slice(), &[b'x'; HEADER_BYTES]].concat();
        for (bytes, kind) in [
            (b"Content-Length: 33\r\n\r\n".as_slice(), Kind::LimitExceeded),
            (b"Content-Length: 99999999999999999999999\r\n\r\n", Kind::LimitExceeded),
            (b"123456789012345678901234567890123\n{}\n", Kind::LimitExceeded),
            (b"Content-Length: -1\r\n\r\n{}", Kind::InvalidInput),
            (b"Content-Length: 2\r\nContent-Length: 2\r\n\r\n{}", Kind::InvalidInput),
            (b"Content-Type: x\r\n\r\n{}", Kind::InvalidInput),
            (b"Content-Length: 3\r\n\r\n{}", Kind::InvalidInput),
            (&endless, Kind::InvalidInput),
        ] {
            assert_eq!(decoded(bytes, 5), [Err(kind)], "{}", String::from_utf8_lossy(bytes));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_encoded_is_decoded(
            messages in prop::collection::vec("[\\[{\"][ -~한]{0,10}", 0..5),
            framing in prop::sample::select(&[Framing::Lines, Framing::Headers][..]),
            piece in 1usize..40,
        ) {
            let bytes: Vec<u8> = messages.iter().flat_map(|message| framing.encode(message)).collect();
            let expected: Vec<_> = messages.into_iter().map(|message| Ok(message.into_bytes())).collect();
            prop_assert_eq!(decoded(&bytes, piece), expected);
        }

        #[test]
        fn the_pieces_make_no_difference(
            noise in "(Content-Length: ?[0-9]{1,2}|content-|\r?\n|\r\n\r\n|[ -~]{1,12}){0,12}",
            piece in 1usize..9,
        ) {
            prop_assert_eq!(decoded(noise.as_bytes(), piece), decoded(noise.as_bytes(), usize::MAX));
        }
    }
}
