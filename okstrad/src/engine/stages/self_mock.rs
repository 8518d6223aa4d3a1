//! Finds tests that seem to mock the very thing that they test. These are hints for verifiers, never a verdict.

use std::sync::LazyLock;

use regex_lite::Regex;

static MOCKING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\bpatch(?:\.object)?|\bsetattr|\b(?:jest|vi)\.(?:mock|doMock|spyOn)|\bsinon\.stub|\bmock\.(?:method|module)|\b(?:mock|spy|mockk))\(([^)]*)").expect("a fixed pattern")
});

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

pub fn is_test(path: &str) -> bool {
    path.split(['/', '.', '_', '-']).any(|word| ["test", "tests", "spec"].contains(&word))
        || stem(path).ends_with("Test")
}

/// Each line of the test file that mocks its own subject, or a module that the stage changed, as `path:line: text`.
pub fn hints(test: &str, content: &str, changed: &[String]) -> Vec<String> {
    let own_subject = stem(test)
        .trim_start_matches("test_")
        .trim_end_matches("_test")
        .trim_end_matches("_spec")
        .trim_end_matches("Test");
    let subjects: Vec<_> =
        changed.iter().filter(|path| !is_test(path)).map(|path| stem(path)).chain([own_subject]).collect();
    let mocks_a_subject = |line: &str| {
        let targets = MOCKING.captures(line).map(|found| found[1].to_owned()).unwrap_or_default();
        targets
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| !word.is_empty() && subjects.iter().any(|subject| subject.eq_ignore_ascii_case(word)))
    };
    let suspect = content.lines().zip(1..).filter(|(line, _)| line.len() < 400 && mocks_a_subject(line));
    suspect.take(20).map(|(line, number)| format!("{test}:{number}: {}", line.trim())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mocking_the_subject_is_listed_and_mocking_a_collaborator_is_not() {
        let python = "@patch(\"shop.gateway.charge\")\n@patch(\"shop.pay.fee\")\n";
        assert_eq!(
            hints("tests/test_pay.py", python, &[]),
            ["tests/test_pay.py:2: @patch(\"shop.pay.fee\")"]
        );
        assert_eq!(
            hints("a.test.js", "jest.mock('../refund');\njest.mock('axios');", &["src/refund.js".into()])
                .len(),
            1
        );
    }
}
