//! The real agent CLIs: their captured streams, and the programs themselves against the mock model.

mod acp;
mod replayed;
mod reviewing;
pub mod rig;
mod streams;
mod structured;
mod untrusted_change;
mod workers;

/// Makes each check a test, once for each CLI.
macro_rules! for_each_cli {
    ($($check:ident),+ $(,)?) => {$(
        mod $check {
            $crate::real_cli::for_each_cli!(@tests $check: claude codex gemini opencode);
        }
    )+};
    (@tests $check:ident: $($cli:ident)+) => {$(
        #[test]
        #[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
        fn $cli() {
            super::$check(stringify!($cli));
        }
    )+};
}
use for_each_cli;
