//! Any bytes as an agent CLI's output.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use okstrad::engine::usage::Usage;
use okstrad::workers::job::End;
use okstrad::workers::providers::{EventReader, NATIVE, acp, reset};

/// What an adapter reads does not depend on how the pipe divided it.
pub fn check(input: &[u8]) {
    for provider in NATIVE.iter().copied().chain([&acp::GENERIC]) {
        let read = |piece_size| {
            let mut reader = EventReader::new(provider);
            input.chunks(piece_size).for_each(|piece| reader.feed(piece));
            reader.finish()
        };
        let (whole, divided) = (read(usize::MAX), read(7));
        assert_eq!(format!("{whole:?}"), format!("{divided:?}"));
        let sum = Usage::sum(whole.usage.into_iter().chain(divided.usage)).unwrap_or_default();
        assert!(
            sum.total_tokens() >= sum.output_tokens
                && sum.cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0)
        );
        let fault = whole.fault(&End::Exited { code: 1 }, "").expect("a CLI that exits 1 has failed");
        reset::time(&fault.message, Timestamp::UNIX_EPOCH, &TimeZone::UTC);
    }
}
