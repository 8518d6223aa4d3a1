//! Tells a test that passed from one that was skipped, filtered out or never collected. All of them exit 0.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::test_results::TestResults;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl TestCounts {
    /// `None` if no known runner printed the output.
    pub fn read(output: &str) -> Option<Self> {
        let read = TestResults::read(output);
        let read = read.map(|TestResults { passed, failed, skipped, .. }| Self { passed, failed, skipped });
        read.or_else(|| Self::from_marks(output))
    }

    /// `pytest -qq` prints no summary, only lines such as `.s.F [100%]`.
    fn from_marks(output: &str) -> Option<Self> {
        let rows = output.lines().filter_map(|line| line.trim_end().strip_suffix("%]")?.split_once(" ["));
        let rows = rows.map(|(marks, _)| marks.trim_end());
        let marks: String = rows.filter(|marks| marks.chars().all(|mark| ".FEsxX".contains(mark))).collect();
        let count = |wanted: &str| marks.chars().filter(|mark| wanted.contains(*mark)).count();
        (!marks.is_empty()).then(|| Self { passed: count("."), failed: count("FE"), skipped: count("sxX") })
    }
}

/// Whether the output of a command that exited 0 shows that its test did not run. `on_failure` is from a run in which
/// the test failed: other tests may pass or be skipped beside it, so it must have added to the passes.
pub fn shows_a_skip(output: &str, on_failure: Option<TestCounts>) -> bool {
    // Without -v, Go prints one such line for a package, and counts nothing.
    let mut packages = output.lines().filter(|line| line.starts_with("ok  \t")).peekable();
    if packages.peek().is_some() && !output.contains("=== RUN") {
        return packages.all(|line| line.contains("[no tests to run]"));
    }
    let Some(now) = TestCounts::read(output) else { return false };
    let then = on_failure.unwrap_or_default();
    now.passed <= then.passed
        || (now.skipped > then.skipped && now.passed < then.passed.saturating_add(then.failed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_that_failed_must_be_among_the_passes() {
        for (then, now, is_skipped) in [
            ("", "1 skipped in 0.01s", true),
            ("", "2 deselected in 0.01s", true),
            ("", "s      [100%]", true),
            ("", "ok  \tshop\t0.002s [no tests to run]", true),
            ("1 failed, 3 passed in 0.1s", "3 passed, 1 skipped in 0.1s", true),
            ("1 failed, 3 passed in 0.1s", "3 passed in 0.1s", true),
            ("2 failed in 0.1s", "1 passed, 1 xfailed in 0.1s", true),
            ("1 failed, 2 skipped in 0.1s", "1 passed, 3 skipped in 0.1s", false),
            ("F.     [100%]", "..     [100%]", false),
            ("--- FAIL: TestFee (0.00s)", "?   \tcmd\t[no test files]\nok  \tshop\t0.002s", false),
            (
                "--- FAIL: TestFee (0.00s)",
                "=== RUN   TestFee\n--- SKIP: TestFee (0.00s)\nok  \tshop\t0.002s",
                true,
            ),
            ("wrong sum", "", false),
        ] {
            assert_eq!(shows_a_skip(now, TestCounts::read(then)), is_skipped, "{then}, then {now}");
        }
    }
}
