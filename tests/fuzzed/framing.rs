//! Any bytes on the socket.

use okstrad::server::framing::Decoder;
use okstrad::server::message;

/// Small, so that short inputs pass it.
const LIMIT: usize = 600;

/// The frames, and whether the connection was then refused.
fn frames(input: &[u8], piece_size: usize) -> (Vec<Vec<u8>>, bool) {
    let (mut decoder, mut frames) = (Decoder::with_limit(LIMIT), Vec::new());
    for piece in input.chunks(piece_size).map(Some).chain([None]) {
        match piece {
            Some(piece) => decoder.feed(piece),
            None => decoder.end(),
        }
        while let Some(frame) = decoder.next_frame().transpose() {
            let Ok(frame) = frame else { return (frames, true) };
            frames.push(frame);
        }
    }
    (frames, false)
}

/// The frames keep to the limit, do not depend on how the bytes arrived, and can each be answered.
pub fn check(input: &[u8]) {
    let whole = frames(input, usize::MAX);
    assert_eq!(whole, frames(input, 1));
    for frame in whole.0 {
        assert!(frame.len() <= LIMIT);
        let _ = message::read(&frame);
    }
}
