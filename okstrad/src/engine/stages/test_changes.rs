//! What a stage did to the tests: which are new, and which of the old ones it deleted, skipped or weakened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::file_size::is_source;
use super::gate_id::GateKind;
use super::gates::{Gate, GateStatus};
use super::self_mock::is_test;
use super::test_source::{Test, is_collected, tests_in};
use crate::engine::planning::plan::{PlanStep, Stage, TddExemption};

const MAX_QUOTED_CHARS: usize = 120;
const RUNNER_SETTINGS: &[&str] =
    &["conftest.py", "pytest.ini", "setup.cfg", "tox.ini", "pyproject.toml", "package.json", "Cargo.toml"];
/// In a runner's settings, these leave tests out.
const EXCLUSIONS: &[&str] = &[
    "collect_ignore",
    "pytest_ignore_collect",
    "--ignore=",
    "--ignore-glob",
    "--deselect",
    "norecursedirs",
    "mark.skip",
    "mark.xfail",
    "testPathIgnorePatterns",
    "autotests = false",
    "\ntest = false",
];

/// A sentence such as "delete the old test". The group is its verb.
static ORDER: LazyLock<Regex> = LazyLock::new(|| {
    let verbs = "delete|remove|drop|retire|replace|rewrite|skip|disable|update|change|adjust|loosen";
    Regex::new(&format!(
        r"(?i)\b(not |never |n't )?({verbs})\s+(?:\S+\s+){{0,3}}\S*(?:test|spec|assert|expect)"
    ))
    .expect("a fixed pattern")
});

/// A changed file. A side on which it does not exist is `None`.
pub struct ChangedFile {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Whether a change to this file can be one to the tests.
pub fn may_concern_tests(path: &str) -> bool {
    is_test(path) || is_source(path) || is_runner_settings(path)
}

fn is_runner_settings(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    RUNNER_SETTINGS.contains(&name) || name.starts_with("jest.config.")
}

/// A test that the stage added or edited.
pub struct WrittenTest {
    pub path: String,
    pub test: Test,
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Harm {
    Deleted,
    Skipped,
    Weakened,
    /// It has as many assertions as before, and one differs.
    Altered,
    /// It may or may not be weaker.
    Edited,
}

struct HarmedTest {
    path: String,
    name: String,
    harm: Harm,
    what: String,
}

#[derive(Default)]
pub struct TestChanges {
    pub written: Vec<WrittenTest>,
    harmed: Vec<HarmedTest>,
    /// The old test files that gained or changed tests, and did no harm that can be seen.
    extended: Vec<String>,
}

impl TestChanges {
    pub fn of(files: &[ChangedFile]) -> Self {
        let (mut changes, mut lost) = (Self::default(), Vec::new());
        for ChangedFile { path, before, after } in files {
            let [old, new] = [before, after].map(|text| tests_in(path, text.as_deref().unwrap_or_default()));
            let mut by_name = BTreeMap::<String, Vec<Test>>::new();
            let has_tests = !old.is_empty();
            for test in new {
                by_name.entry(test.name.clone()).or_default().push(test);
            }
            let mut edited = Vec::new();
            for test in old {
                let namesakes = by_name.entry(test.name.clone()).or_default();
                match namesakes.iter().position(|other| *other == test) {
                    Some(same) => drop(namesakes.remove(same)),
                    None => edited.push(test),
                }
            }
            for test in edited {
                let namesakes = by_name.entry(test.name.clone()).or_default();
                if namesakes.is_empty() {
                    lost.push((path, test));
                    continue;
                }
                let now = namesakes
                    .remove(namesakes.iter().position(|other| other.within == test.within).unwrap_or(0));
                changes.note(path, &test.name, harm_between(&test, &now));
                changes.written.push(WrittenTest { path: path.clone(), test: now, is_new: false });
            }
            let added = by_name.into_values().flatten();
            changes.written.extend(added.map(|test| WrittenTest { path: path.clone(), test, is_new: true }));
            changes.note(path, "", harm_outside_tests(path, before.as_deref(), after.as_deref(), has_tests));
        }
        changes.follow_moves(lost);
        changes.note_other_edits(files);
        changes
    }

    /// Any edit to a file of the tests can switch some off, so each is named.
    fn note_other_edits(&mut self, files: &[ChangedFile]) {
        let named: BTreeSet<_> = self.harmed.iter().map(|each| each.path.clone()).collect();
        let with_tests: BTreeSet<_> = self.written.iter().map(|each| each.path.clone()).collect();
        for ChangedFile { path, before, after } in files {
            let is_test_code = is_test(path) || path.ends_with("conftest.py");
            if !is_test_code || before.is_none() || after.is_none() || named.contains(path) {
                continue;
            }
            if with_tests.contains(path) {
                self.extended.push(path.clone());
            } else {
                self.note(path, "", Some((Harm::Edited, "is part of the tests, and was edited".into())));
            }
        }
    }

    /// A test that is gone from its place may have been moved or renamed.
    fn follow_moves(&mut self, lost: Vec<(&String, Test)>) {
        let mut moved = BTreeSet::new();
        for (path, test) in lost {
            let is_the_same = |(at, other): &(usize, &WrittenTest)| {
                let is_renamed = !test.assertions.is_empty() && other.test.assertions == test.assertions;
                let is_moved = other.test.name == test.name && other.test.within == test.within;
                other.is_new
                    && (is_renamed || (is_moved && test.assertions.is_empty()))
                    && !moved.contains(at)
                    && (is_collected(&other.path) || !is_collected(path))
            };
            let found = self.written.iter().enumerate().find(is_the_same);
            let harm = match found {
                Some((at, now)) => {
                    moved.insert(at);
                    harm_between(&test, &now.test).filter(|(harm, _)| *harm != Harm::Edited)
                }
                None => Some((Harm::Deleted, "was deleted, or renamed so that it no longer runs".into())),
            };
            self.note(path, &test.name, harm);
        }
        moved.into_iter().for_each(|at| self.written[at].is_new = false);
    }

    fn note(&mut self, path: &str, name: &str, harm: Option<(Harm, String)>) {
        self.harmed.extend(harm.map(|(harm, what)| HarmedTest {
            path: path.into(),
            name: name.into(),
            harm,
            what,
        }));
    }

    /// How many of the old tests no longer run.
    pub fn removed(&self) -> usize {
        self.harmed.iter().filter(|each| matches!(each.harm, Harm::Deleted | Harm::Skipped)).count()
    }

    pub fn gates(&self, stage: &Stage) -> Vec<Gate> {
        let gate = |harmed: &HarmedTest| {
            let HarmedTest { path, name, harm, what } = harmed;
            let test = if name.is_empty() { path.clone() } else { format!("{path}::{name}") };
            let is_a_rename = *harm == Harm::Altered && stage.exemption() == Some(TddExemption::PureRename);
            let (status, rest) = match harmed.planned_in(stage) {
                Some(reason) => (GateStatus::Advisory, format!(", as the plan says: {reason}")),
                None if *harm == Harm::Edited || is_a_rename => (GateStatus::Advisory, String::new()),
                None => (
                    GateStatus::Failed,
                    ", and the stage's testChanges does not name it. Put it back, or plan the change there"
                        .into(),
                ),
            };
            Gate::new(GateKind::TestChanged.about(&test), status, format!("{test} {what}{rest}"))
        };
        let extended = self.extended.iter().map(|path| {
            let detail = format!("{path} was edited, and its old tests keep their assertions");
            Gate::new(GateKind::TestChanged.about(path), GateStatus::Passed, detail)
        });
        self.harmed.iter().map(gate).chain(extended).collect()
    }
}

impl HarmedTest {
    /// The plan's words for it: in `testChanges`, or in a step that orders it for this very file or test.
    fn planned_in<'a>(&self, stage: &'a Stage) -> Option<&'a str> {
        let listed = stage.test_changes.iter().find(|change| change.covers(&self.path, &self.name));
        let ordered = || stage.steps.iter().find(|step| self.is_ordered_by(step));
        listed.map(|change| change.reason.as_str()).or_else(|| ordered().map(|step| step.action.as_str()))
    }

    fn is_ordered_by(&self, step: &PlanStep) -> bool {
        let file = self.path.rsplit('/').next().unwrap_or_default();
        let words: Vec<_> = step.action.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_named = self.name.contains('_') && words.contains(&self.name.as_str());
        let names_another =
            words.iter().any(|word| word.starts_with("test_") && !self.path.contains(word)) && !is_named;
        let is_about_it = is_named || step.action.contains(file) || step.planned_paths.contains(&self.path);
        let fits = |verb: &str| match verb {
            "delete" | "remove" | "drop" | "retire" | "replace" | "rewrite" => true,
            "skip" | "disable" => self.harm == Harm::Skipped,
            _ => !matches!(self.harm, Harm::Deleted | Harm::Skipped),
        };
        let mut orders = ORDER.captures_iter(&step.action).filter(|order| order.get(1).is_none());
        is_about_it && !names_another && orders.any(|order| fits(&order[2].to_lowercase()))
    }
}

fn harm_between(old: &Test, new: &Test) -> Option<(Harm, String)> {
    let is_in_a_test_class =
        |test: &Test| test.within.contains("TestCase") || test.within.contains("class Test");
    let left_its_class = is_in_a_test_class(old)
        && new.within.contains("class ")
        && !new.within.to_lowercase().contains("class test")
        && (!new.within.contains('(') || new.within.contains("(object)"));
    if new.skips > old.skips || left_its_class {
        return Some((Harm::Skipped, "is now skipped, or expected to fail".into()));
    }
    if new.escapes > old.escapes {
        return Some((Harm::Weakened, "can now end early, or swallow its failure".into()));
    }
    let quoted = |code: &str| code.chars().take(MAX_QUOTED_CHARS).collect::<String>();
    let kept: BTreeSet<_> = new.assertions.iter().collect();
    let mut lost = old.assertions.iter().filter(|assertion| !kept.contains(assertion)).peekable();
    let is_edited = lost.peek().is_some();
    if let Some(gone) = lost.find(|old| !new.assertions.iter().any(|new| only_gains_arguments(old, new))) {
        let harm = if new.assertions.len() < old.assertions.len() { Harm::Weakened } else { Harm::Altered };
        return Some((harm, format!("no longer checks `{}`", quoted(gone))));
    }
    let kept: BTreeSet<_> = new.statements.iter().collect();
    let gone = old.statements.iter().find(|statement| !kept.contains(statement));
    gone.filter(|gone| is_edited || gone.contains(char::is_alphanumeric))
        .map(|gone| (Harm::Edited, format!("was edited, and no longer has `{}`", quoted(gone))))
}

/// As when the function under test has a new parameter.
fn only_gains_arguments(old: &str, new: &str) -> bool {
    let same = old.bytes().zip(new.bytes()).take_while(|(one, other)| one == other).count();
    let (Some(start), Some(rest)) = (old.get(..same), old.get(same..)) else { return false };
    let added = new.get(same..).and_then(|after| after.strip_suffix(rest));
    // Not the last bracket, where it could be the assertion's tolerance.
    rest.starts_with(')')
        && rest.len() > 1
        && added.is_some_and(|added| added.starts_with(',') || start.ends_with('('))
}

fn harm_outside_tests(
    path: &str,
    before: Option<&str>,
    after: Option<&str>,
    has_tests: bool,
) -> Option<(Harm, String)> {
    let count = |text: Option<&str>, phrase: &str| text.map_or(0, |text| text.matches(phrase).count());
    if is_runner_settings(path)
        && let Some(added) = EXCLUSIONS.iter().find(|phrase| count(after, phrase) > count(before, phrase))
    {
        return Some((Harm::Skipped, format!("now leaves tests out with `{}`", added.trim())));
    }
    let declares_tests = |text: Option<&str>| count(text, "\nmod tests;") + count(text, "\nmod test;");
    if after.is_some() && declares_tests(after) < declares_tests(before) {
        return Some((Harm::Deleted, "no longer has its `mod tests`".into()));
    }
    // A fixture, an expected output, a helper, or tests in a language that okstra cannot read.
    let before = before.filter(|before| is_test(path) && !has_tests && !before.trim().is_empty())?;
    let Some(after) = after else {
        let is_code = is_source(path) && is_test(path.rsplit('/').next().unwrap_or(path));
        return Some((if is_code { Harm::Deleted } else { Harm::Edited }, "was deleted".into()));
    };
    let kept: BTreeSet<_> = after.lines().map(str::trim).collect();
    let lost = before.lines().map(str::trim).filter(|line| !line.is_empty() && !kept.contains(line)).count();
    (lost > 0).then(|| {
        (Harm::Edited, format!("is part of the tests, and had {lost} of its lines changed or removed"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::planning::validate::tests::{plan, stage};

    const OLD: &str =
        "class T(TestCase):\n    def test_fee(s):\n        paid = 5\n        s.assertEqual(fee(paid), 1)\n";

    fn statuses(action: &str, files: &[(&str, Option<&str>, Option<&str>)]) -> Vec<GateStatus> {
        let file = |(path, before, after): &(&str, Option<&str>, Option<&str>)| ChangedFile {
            path: (*path).into(),
            before: before.map(String::from),
            after: after.map(String::from),
        };
        let mut stage = plan(&[stage(1, &[])]).stages.remove(0);
        stage.steps[0].action = action.into();
        let gates = TestChanges::of(&Vec::from_iter(files.iter().map(file))).gates(&stage);
        gates.iter().map(|gate| gate.status).collect()
    }

    #[test]
    fn each_way_to_silence_a_test_blocks_and_harmless_edits_do_not() {
        let (blocks, named) = (Some(GateStatus::Failed), Some(GateStatus::Advisory));
        for (from, to, status) in [
            ("def test_fee", "def old_fee", blocks),
            ("    def", "    @unittest.skip('x')\n    def", blocks),
            ("(TestCase)", "", blocks),
            ("paid = 5", "return", blocks),
            ("s.assertEqual", "pass # s.assertEqual", blocks),
            ("), 1)", "), 99)", blocks),
            ("), 1)\n", "), 1)\n    def test_fee(s): pass\n", blocks),
            ("paid = 5", "paid = 6", named),
            ("fee(paid)", "fee(paid, 'EUR')", named),
            ("def test_fee", "def test_the_fee", Some(GateStatus::Passed)),
            ("(fee(paid), 1)", "(\n            fee(paid),\n            1,\n        )", named),
        ] {
            let edited = OLD.replace(from, to);
            let found = statuses("RED: x", &[("test_a.py", Some(OLD), Some(&edited))]);
            assert_eq!(found, Vec::from_iter(status), "{edited}");
        }
    }

    #[test]
    fn a_test_may_move_where_it_still_runs_and_go_where_the_plan_says() {
        let gone = ("test_a.py", Some(OLD), None);
        assert_eq!(statuses("RED: x", &[gone, ("test_b.py", None, Some(OLD))]), []);
        assert_eq!(statuses("RED: x", &[gone, ("tests/old.py", None, Some(OLD))]), [GateStatus::Failed]);
        assert_eq!(statuses("RED: delete test_fee", &[gone]), [GateStatus::Advisory]);
        assert_eq!(statuses("RED: do not delete test_fee", &[gone]), [GateStatus::Failed]);
        assert_eq!(
            statuses("RED: x", &[("conftest.py", None, Some("collect_ignore = []"))]),
            [GateStatus::Failed]
        );
    }
}
