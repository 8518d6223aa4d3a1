//! Reads what the common test runners print: unittest, pytest, cargo, nextest, go, jest, vitest, node, mocha, Maven,
//! RSpec, minitest and dotnet.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::engine::planning::programs;

/// Summaries and tests' names are short, and a longer line is a test's own output.
const MAX_LINE_BYTES: usize = 1000;

/// What is printed when tests cannot be compiled or imported.
const LOAD_FAILURES: &[&str] = &[
    "ImportError",
    "ModuleNotFoundError",
    "unittest.loader._FailedTest",
    "ERROR collecting",
    "could not compile",
    "[build failed]",
    "[setup failed]",
    "Cannot find module",
    "ERR_MODULE_NOT_FOUND",
    "does not provide an export",
    "Test suite failed to run",
    "Failed Suites",
    "COMPILATION ERROR",
    "LoadError",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)^(?:
          test\ result:\ .*                                         # cargo
        | Summary\ \[.*tests?\ run:.*                               # nextest
        | Tests:?\ +(?:\d+\ \w+.*|no\ tests)                        # jest and vitest
        | \d+\ (?:passing|failing|pending)(?:\ \(\w+\))?            # mocha
        | \d+\ (?:examples?|runs),\ .*failures?.*                   # RSpec and minitest
        )$",
    )
});
static PYTEST_SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:=+ )?(?:\d+ \w+|no tests ran)(?:, \d+ [\w ]+)* in [\d.]+s"));
/// node, Maven and dotnet put each number after its word.
static SUMMARY_BY_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:#|ℹ) (?:pass|fail|cancelled|skipped|todo) \d+|(?:\[\w+\] )?Tests run: .*Skipped: \d+|\w+! +- Failed: .*)$",
    )
});
static NUMBER_THEN_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?P<number>\d+) (?P<word>[a-z]+)"));
static WORD_THEN_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?P<word>(?:expected )?[A-Za-z]+)[:= ] *(?P<number>\d+)"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestResults {
    pub passed: usize,
    pub failed: usize,
    /// With those that are expected to fail.
    pub skipped: usize,
    /// The tests that the output names. Every runner names its failures, and some name the rest.
    named: Vec<(String, Outcome)>,
}

pub fn shows_a_load_failure(output: &str) -> bool {
    LOAD_FAILURES.iter().any(|phrase| output.contains(phrase))
}

/// The last program that a shell, `env` or pre-commit says that it did not find.
pub fn missing_program(output: &str) -> Option<&str> {
    static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:: \d+: (\S+): not found|: (\S+): command not found|env: ['‘]?([\w.+-]+)['’]?: No such file or directory|^Executable `(\S+)` not found)$",
        )
    });
    let mut lines = output.lines().rev().filter(|line| line.len() < MAX_LINE_BYTES);
    let found = lines.find_map(|line| NOT_FOUND.captures(line))?;
    found.iter().skip(1).flatten().next().map(|name| name.as_str())
}

/// What went wrong in a command that exited with 0, as `pytest | tail` always does.
pub fn hidden_failure(command: &str, output: &str) -> Option<String> {
    if command.trim_start().starts_with('!') {
        return None;
    }
    let is_started = |name: &&str| programs::started_by(command).iter().any(|program| program == name);
    if let Some(program) = missing_program(output).filter(is_started) {
        return Some(format!("`{program}` is not found"));
    }
    let failed = TestResults::read(output)?.failed;
    (failed > 0).then(|| format!("the runner's summary counts {failed} failed"))
}

impl TestResults {
    /// The sum over every runner in `output`. `None` if none is known.
    pub fn read(output: &str) -> Option<Self> {
        let (mut results, mut is_known, mut unittest_ran) = (Self::default(), false, None);
        let lines = output.lines().map(str::trim).filter(|line| (1..MAX_LINE_BYTES).contains(&line.len()));
        for line in without_nested_summaries(lines) {
            if let Some(ran) = line.strip_prefix("Ran ").filter(|rest| rest.contains(" test")) {
                unittest_ran = ran.split(' ').next().and_then(|number| number.parse().ok());
            } else if let Some(ran) = unittest_ran.take().filter(|_| is_unittests_verdict(line)) {
                results.add_counts(&WORD_THEN_NUMBER, line, Some(ran));
                is_known = true;
            } else if let Some((name, outcome)) = go_test(line) {
                results.add(outcome, 1);
                results.named.push((name.into(), outcome));
                is_known = true;
            } else if let Some((name, outcome)) = named_test(line) {
                results.named.push((name.into(), outcome));
            } else if SUMMARY.is_match(line) || PYTEST_SUMMARY.is_match(line) {
                results.add_counts(&NUMBER_THEN_WORD, line, None);
                is_known = true;
            } else if SUMMARY_BY_LABEL.is_match(line) {
                results.add_counts(&WORD_THEN_NUMBER, line, None);
                is_known = true;
            } else {
                is_known |= line == "testing: warning: no tests to run" || line.ends_with("[no test files]");
            }
        }
        is_known.then_some(results)
    }

    fn add(&mut self, outcome: Outcome, number: usize) {
        let count = match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed => &mut self.failed,
            Outcome::Skipped => &mut self.skipped,
        };
        *count = count.saturating_add(number);
    }

    /// Some runners give a `total`, and leave the passes to be worked out.
    fn add_counts(&mut self, pairs: &Regex, line: &str, mut total: Option<usize>) {
        let mut counted = 0_usize;
        for pair in pairs.captures_iter(line) {
            let number = pair["number"].parse().unwrap_or(0);
            let outcome = match pair["word"].to_lowercase().as_str() {
                "pass" | "passed" | "passing" => Outcome::Passed,
                "fail" | "failed" | "failing" | "failure" | "failures" | "error" | "errors" | "cancelled" => {
                    Outcome::Failed
                }
                "skipped" | "skips" | "ignored" | "pending" | "todo" | "xfailed" | "xpassed"
                | "expected failures" => Outcome::Skipped,
                "run" | "runs" | "example" | "examples" => {
                    total = Some(number);
                    continue;
                }
                _ => continue,
            };
            self.add(outcome, number);
            counted = counted.saturating_add(number);
        }
        self.add(Outcome::Passed, total.map_or(0, |total| total.saturating_sub(counted)));
    }

    pub fn failures(&self) -> BTreeSet<&str> {
        let failed = self.named.iter().filter(|(_, outcome)| *outcome == Outcome::Failed);
        failed.map(|(name, _)| name.as_str()).collect()
    }

    /// Whether a test that is not named did not pass.
    pub fn names_every_pass(&self) -> bool {
        self.named.iter().filter(|(_, outcome)| *outcome == Outcome::Passed).count() >= self.passed
    }

    /// Whether the test that its source calls `name` had this outcome. The output may add its module or its parameters.
    pub fn shows(&self, name: &str, outcome: Outcome) -> bool {
        // What follows is filled in or escaped by the runner.
        let fixed = name.split(['%', '$', '\\', '#']).next().unwrap_or(name);
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let is_in = |shown: &str| {
            shown.match_indices(fixed).any(|(at, _)| {
                let runs_on = fixed == name && shown[at + fixed.len()..].starts_with(is_word);
                !shown[..at].ends_with(is_word) && !runs_on
            })
        };
        self.named.iter().any(|(shown, had)| *had == outcome && is_in(shown))
    }
}

/// A test may run pytest itself, as with `pytester`, and its output then has that session's summary.
fn without_nested_summaries<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    // For each session that has not ended, whether it has come to its tests' captured output.
    let mut sessions: Vec<bool> = Vec::new();
    let (mut kept, mut last_nested) = (Vec::new(), None);
    for line in lines {
        // With -q, a session begins with its line of progress.
        let begins_quietly = line.ends_with("%]") && sessions.last() != Some(&false);
        if line.contains("= test session starts =") || begins_quietly {
            sessions.push(false);
        } else if line.starts_with('-') && line.contains("- Captured ") {
            sessions.pop();
            sessions.push(true);
        } else if !sessions.is_empty() && PYTEST_SUMMARY.is_match(line) {
            sessions.pop();
            last_nested = Some(line).filter(|_| !sessions.is_empty());
            if last_nested.is_some() {
                continue;
            }
        }
        kept.push(line);
    }
    // If a session printed no summary, the last one only seemed to be inside it.
    kept.extend(last_nested);
    kept
}

fn is_unittests_verdict(line: &str) -> bool {
    ["OK", "FAILED (", "NO TESTS RAN"].iter().any(|start| line.starts_with(start))
}

fn go_test(line: &str) -> Option<(&str, Outcome)> {
    let (word, rest) = line.strip_prefix("--- ")?.split_once(": ")?;
    let outcome = match word {
        "PASS" => Outcome::Passed,
        "FAIL" => Outcome::Failed,
        "SKIP" => Outcome::Skipped,
        _ => return None,
    };
    Some((rest.split(' ').next()?, outcome))
}

fn outcome_of(word: &str) -> Option<Outcome> {
    match word.trim_end_matches([':', ',']) {
        "ok" | "PASS" | "PASSED" | "✓" | "✔" => Some(Outcome::Passed),
        "FAIL" | "FAILED" | "ERROR" | "✕" | "✖" | "×" | "●" | "not" => Some(Outcome::Failed),
        "skipped" | "ignored" | "expected" | "SKIP" | "SKIPPED" | "XFAIL" | "XPASS" | "○" | "↓" | "﹣" => {
            Some(Outcome::Skipped)
        }
        _ => None,
    }
}

fn named_test(line: &str) -> Option<(&str, Outcome)> {
    let (first, rest) = line.split_once(' ')?;
    // unittest and cargo, when they list every test.
    if let Some((test, result)) = line.split_once(" ... ").filter(|_| first.starts_with("test")) {
        let name =
            if first == "test" && !rest.starts_with('(') { test.get(first.len() + 1..)? } else { first };
        let outcome = outcome_of(result.split(' ').next()?)?;
        return (!test.contains("_FailedTest")).then_some((name, outcome));
    }
    if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
        return Some((name, Outcome::Failed));
    }
    // pytest -v
    if let Some((_, name)) = first.split_once(".py::") {
        return Some((name, rest.split(' ').find_map(outcome_of)?));
    }
    let (outcome, rest) = (outcome_of(first)?, rest.trim_start());
    let name = match first {
        "FAIL:" | "ERROR:" => rest.split_once(" (").filter(|_| !rest.contains("_FailedTest"))?.0,
        "PASSED" | "FAILED" | "ERROR" | "XFAIL" | "XPASS" => {
            rest.split_once(".py::")?.1.split(" - ").next()?
        }
        // nextest, and vitest's failures. Anything else after these is a file.
        "PASS" | "FAIL" | "SKIP" => rest.split_once("] ").or_else(|| rest.split_once(" > "))?.1,
        // TAP
        "ok" | "not" => rest.split_once(" - ").filter(|_| first == "ok" || rest.starts_with("ok "))?.1,
        // vitest's line for a whole file.
        _ if first.is_ascii() || [" test)", " tests)", " tests |"].iter().any(|end| rest.contains(end)) => {
            return None;
        }
        _ => rest,
    };
    let is_set_aside = name.contains("# SKIP") || name.contains("# TODO");
    Some((name, if is_set_aside { Outcome::Skipped } else { outcome }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_summary_is_read() {
        for (output, counts) in [
            ("Ran 4 tests in 0.001s\n\nFAILED (failures=1, skipped=1, expected failures=1)", [1, 1, 2]),
            ("Ran 1 test in 0.000s\n\nOK", [1, 0, 0]),
            ("Ran 0 tests in 0.000s\n\nNO TESTS RAN", [0, 0, 0]),
            ("==== 1 failed, 2 passed, 1 xfailed, 3 warnings in 0.12s ====", [2, 1, 1]),
            ("2 deselected in 0.01s", [0, 0, 0]),
            ("no tests ran in 0.01s", [0, 0, 0]),
            (
                "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 4 filtered out; finished in 0.00s\n\
                 test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s",
                [3, 0, 1],
            ),
            ("Summary [   0.010s] 3 tests run: 2 passed, 1 failed, 1 skipped", [2, 1, 1]),
            ("--- PASS: TestFee (0.00s)\n--- SKIP: TestTax (0.00s)\nPASS\nok  \tshop\t0.002s", [1, 0, 1]),
            (
                "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 2 passed, 4 total",
                [2, 1, 1],
            ),
            (" Test Files  1 passed (1)\n      Tests  2 passed | 1 skipped (3)", [2, 0, 1]),
            ("# tests 3\n# pass 1\n# fail 1\n# skipped 1\n# duration_ms 40", [1, 1, 1]),
            ("  2 passing (4ms)\n  1 pending", [2, 0, 1]),
            ("[INFO] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1", [1, 1, 1]),
            ("3 examples, 1 failure, 1 pending", [1, 1, 1]),
            ("Passed!  - Failed:     0, Passed:     3, Skipped:     1, Total:     4", [3, 0, 1]),
        ] {
            let read = TestResults::read(output).map(|read| [read.passed, read.failed, read.skipped]);
            assert_eq!(read, Some(counts), "{output}");
        }
        for unknown in ["all good\nOK", "ok  \tshop\t0.002s", "Installed 3 packages in 4ms"] {
            assert_eq!(TestResults::read(unknown), None, "{unknown}");
        }
    }

    #[test]
    fn the_summary_of_a_pytest_that_a_test_ran_is_not_counted() {
        let (header, captured) = ("=== test session starts ===\n", "--- Captured stdout call ---\n");
        for start in [header, ""] {
            let inner = format!("{start}..F [100%]\n{captured}words\n1 failed, 2 passed in 0.01s\n");
            let outer = format!("{start}F. [100%]\n{captured}{inner}{inner}1 failed, 1 passed in 0.2s\n");
            let unfinished = format!("{header}{outer}");
            for (output, counts) in [(outer.repeat(2), [2, 2]), (outer, [1, 1]), (unfinished, [1, 1])] {
                let read = TestResults::read(&output).map(|read| [read.passed, read.failed]);
                assert_eq!(read, Some(counts), "{output}");
            }
        }
    }

    #[test]
    fn a_test_is_found_by_its_whole_name() {
        for (line, name, outcome) in [
            ("FAIL: test_fee (tests.test_pay.T.test_fee)", "test_fee", Outcome::Failed),
            ("test_fee (test_pay.T.test_fee) ... skipped 'later'", "test_fee", Outcome::Skipped),
            ("FAILED tests/test_pay.py::T::test_fee[2] - assert 1 == 2", "test_fee", Outcome::Failed),
            ("tests/test_pay.py::test_fee PASSED   [100%]", "test_fee", Outcome::Passed),
            ("test pay::tests::fee ... ignored, slow", "fee", Outcome::Skipped),
            ("ok 1 - keeps the fee # SKIP", "keeps the fee", Outcome::Skipped),
            ("✓ refunds 30 (2 ms)", "refunds %i", Outcome::Passed),
            ("FAIL  pay.test.js > pay > keeps the fee", "keeps the fee", Outcome::Failed),
        ] {
            let read = TestResults::read(&format!("{line}\n1 passed in 0.1s")).unwrap();
            assert!(read.shows(name, outcome) && !read.shows(&name[..2], outcome), "{line}");
        }
    }
}
