use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::FindingState::*;
use super::anchor::{FileLines, Files};
use super::range::Range;
use super::recall::{Recall, Retest};
use super::update::Reviewed;
use super::*;
use crate::engine::convergence::{Class, Convergence, SourceItem};
use crate::engine::digest::sha256;
use crate::engine::evidence::{Evidence, Status};
use crate::engine::ids::WorkerId;
use crate::engine::reproduction::Repro;
use crate::engine::reproduction::ReproStatus;
use crate::engine::results::{Analysis, Claim, FixClaim};
use crate::engine::review::Part;

type Tree = BTreeMap<String, Vec<String>>;

/// A branch, its base and its list.
#[derive(Default)]
struct Branch {
    base: Tree,
    head: Tree,
    list: FindingList,
    reviews: usize,
}

/// What a review's workers said, and how it went.
#[derive(Default)]
struct Said {
    claims: Vec<Claim>,
    are_refuted: bool,
    /// For each worker, the findings that it calls fixed.
    fixed: Vec<Vec<u32>>,
    tests: Vec<(u32, ReproStatus)>,
    part: Part,
    is_incomplete: bool,
}

fn cite(path: &str, line: usize) -> Vec<Evidence> {
    let cited =
        Citation { path: path.into(), line: Some(line), status: Status::Verified, ..Default::default() };
    vec![Evidence::File(cited)]
}

fn claim(summary: &str, path: &str, line: usize) -> Claim {
    Claim { summary: summary.into(), evidence: cite(path, line), ..Default::default() }
}

fn lines(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

impl Branch {
    /// It adds the lines `x y z` to `pay.py`.
    fn new() -> Self {
        let tree = |text| Tree::from([("pay.py".into(), lines(text))]);
        Self { base: tree("a b c d e f g h"), head: tree("a b c d x y z e f g h"), ..Self::default() }
    }

    fn write(&mut self, path: &str, text: &str) {
        self.head.insert(path.into(), lines(text));
    }

    fn range(&self, part: Part) -> Range {
        let files = |tree: &Tree| -> Files {
            tree.iter().map(|(path, lines)| (path.clone(), FileLines::of(&lines.join("\n")))).collect()
        };
        let paths = self.base.keys().chain(self.head.keys());
        let changed =
            paths.filter(|path| self.base.get(*path) != self.head.get(*path) && part.includes(path));
        Range {
            base: sha256(format!("{:?}", self.base)),
            content: sha256(format!("{:?}", self.head)),
            changed_files: changed.cloned().collect(),
            before: files(&self.base),
            after: files(&self.head),
            earlier: BTreeMap::new(),
            part,
        }
    }

    /// The number that each claim was given.
    fn review(&mut self, said: Said) -> Vec<u32> {
        let item = |(position, claim)| vec![SourceItem { worker: WorkerId::new("a"), position, claim }];
        let groups = said.claims.into_iter().enumerate().map(item).collect();
        let rules =
            serde_json::from_str(r#"{"enabled": false, "maxRounds": 1, "trustAgreement": false}"#).unwrap();
        let mut findings = Convergence::seed(groups, Vec::new(), rules, 0).findings;
        findings
            .iter_mut()
            .filter(|_| said.are_refuted)
            .for_each(|each| each.class = Some(Class::WorkerUnique));
        let fix_claim = |number: &u32| FixClaim { number: *number, evidence: cite("pay.py", 5) };
        let analysis = |numbers: &Vec<u32>| Analysis {
            fixed: numbers.iter().map(fix_claim).collect(),
            ..Default::default()
        };
        let analyses: Vec<_> = said.fixed.iter().map(analysis).collect();
        let retest = |(number, outcome)| Retest { number, test: Repro::default(), outcome: Some(outcome) };
        self.reviews += 1;
        let range = self.range(said.part);
        let entered = self.list.enter(&Reviewed {
            run: &RunId::new(self.reviews.to_string()),
            at: Timestamp::UNIX_EPOCH,
            range: &range,
            recall: &Recall { retests: said.tests.into_iter().map(retest).collect(), ..Recall::default() },
            findings: &findings,
            analyses: &analyses.iter().collect::<Vec<_>>(),
            is_complete: !said.is_incomplete,
            is_current: true,
        });
        findings.iter().map(|finding| entered.numbers[&finding.id]).collect()
    }

    fn raise(&mut self, summary: &str, path: &str, line: usize) -> u32 {
        self.review(Said { claims: vec![claim(summary, path, line)], ..Said::default() })[0]
    }

    fn dismiss(&mut self, number: u32) {
        self.list.get_mut(number).unwrap().set_state(Dismissed, "on purpose", None, Timestamp::UNIX_EPOCH);
    }

    fn state(&self, number: u32) -> FindingState {
        self.list.get(number).unwrap().state
    }

    fn place(&self, number: u32) -> String {
        main_citation(&self.list.get(number).unwrap().finding).unwrap().location()
    }

    fn counts(&self, number: u32, part: Part) -> bool {
        self.list
            .clone()
            .follow(&self.range(part))
            .iter()
            .any(|known| known.number == number && known.is_in_range)
    }
}

const TWICE: &str = "The fee is charged twice on a retry";

fn with_a_finding() -> Branch {
    let mut branch = Branch::new();
    assert_eq!(branch.raise(TWICE, "pay.py", 6), 1);
    branch
}

#[test]
fn a_finding_keeps_its_number_in_other_words_and_another_defect_on_its_line_gets_its_own() {
    for (words, number) in [
        ("Retrying charges the fee again", 1),
        ("Each retried payment adds the fee a second time", 1),
        ("The fee overflows a 32-bit integer", 2),
        ("A missing currency raises KeyError", 2),
    ] {
        assert_eq!(with_a_finding().raise(words, "pay.py", 6), number, "{words}");
    }
    let mut korean = Branch::new();
    korean.raise("재시도할 때 수수료가 두 번 붙는다", "pay.py", 6);
    assert_eq!(korean.raise("수수료를 재시도마다 다시 더한다", "pay.py", 6), 1);
}

#[test]
fn a_dismissal_hides_only_what_is_closely_alike() {
    for (words, number) in
        [("On a retry the fee gets charged twice", 1), ("The fee is charged in the wrong currency", 2)]
    {
        let mut branch = with_a_finding();
        branch.dismiss(1);
        assert_eq!(branch.raise(words, "pay.py", 6), number, "{words}");
        assert_eq!(branch.state(1), Dismissed);
    }
}

#[test]
fn a_workers_word_on_what_it_repeats_is_taken_where_it_is_plausible() {
    let number = |summary, path, repeats| {
        let mut branch = with_a_finding();
        branch.write("other.py", "p q");
        let claims = vec![Claim { repeats: Some(repeats), ..claim(summary, path, 1) }];
        branch.review(Said { claims, ..Said::default() })[0]
    };
    assert_eq!(number("Customers pay double", "pay.py", 1), 1);
    assert_eq!(number("Logs leak tokens", "other.py", 1), 2);
    assert_eq!(number("Customers pay double", "pay.py", 7), 2);
    assert_eq!(number(TWICE, "pay.py", 0), 2);
}

#[test]
fn the_same_words_at_two_places_are_two_findings() {
    let mut branch = Branch::new();
    let both = |lines: [usize; 2]| Said {
        claims: lines.map(|line| claim(TWICE, "pay.py", line)).into(),
        ..Said::default()
    };
    assert_eq!(branch.review(both([5, 7])), [1, 2]);
    assert_eq!(branch.review(both([7, 5])), [2, 1]);
    branch.write("other.py", "p q");
    assert_eq!(branch.raise(TWICE, "other.py", 1), 3);
}

#[test]
fn a_finding_follows_its_lines() {
    for (own, other, place) in [
        (Some("n n a b c d x y z e f g h"), None, "pay.py:8"),
        (Some("y a b c d x y z e f g h y"), None, "pay.py:7"),
        (Some("n a b c d x edited z e f g h"), None, "pay.py:7"),
        (None, Some("n a b c d x y z e f g h"), "other.py:7"),
        (None, Some("a b c d x edited z e f g h"), "other.py:6"),
        (Some("a b c d e f g h"), Some("x y z"), "other.py:2"),
        (Some("a b c d x edited z e f g h"), Some("p y q"), "pay.py:6"),
    ] {
        let mut branch = with_a_finding();
        branch.head.clear();
        own.inspect(|text| branch.write("pay.py", text));
        other.inspect(|text| branch.write("other.py", text));
        branch.review(Said::default());
        assert_eq!((branch.place(1).as_str(), branch.state(1)), (place, Open), "{own:?} {other:?}");
    }
}

#[test]
fn workers_fix_a_finding_only_all_together_on_changed_code_in_a_complete_review() {
    let state = |edits: bool, fixed: &[&[u32]], is_incomplete| {
        let mut branch = with_a_finding();
        branch.write(if edits { "pay.py" } else { "other.py" }, "a b c d guard x y z e f g h");
        branch.review(Said {
            fixed: fixed.iter().map(|said| said.to_vec()).collect(),
            is_incomplete,
            ..Said::default()
        });
        branch.state(1)
    };
    assert_eq!(state(true, &[&[1], &[1]], false), Fixed);
    assert_eq!(state(true, &[&[1], &[]], false), Open);
    assert_eq!(state(true, &[], false), Open);
    assert_eq!(state(true, &[&[1], &[1]], true), Open);
    assert_eq!(state(false, &[&[1], &[1]], false), Open);
}

#[test]
fn a_test_outweighs_the_workers_but_not_on_the_code_that_it_failed_on() {
    let tested = |outcome, fixed| Said { tests: vec![(1, outcome)], fixed, ..Said::default() };
    let mut branch = with_a_finding();
    branch.review(tested(ReproStatus::NotReproduced, vec![]));
    assert_eq!(branch.state(1), Open);
    branch.write("pay.py", "a b c d x mended z e f g h");
    branch.review(tested(ReproStatus::Reproduced, vec![vec![1]]));
    assert_eq!(branch.state(1), Open);

    let claims =
        vec![claim(TWICE, "pay.py", 6), claim("The fee is charged twice after a refund", "pay.py", 6)];
    assert_eq!(branch.review(Said { claims, ..tested(ReproStatus::NotReproduced, vec![]) }), [1, 2]);
    assert_eq!([branch.state(1), branch.state(2)], [Fixed, Open]);
    branch.write("pay.py", "a b c d x broken z e f g h");
    branch.review(tested(ReproStatus::Reproduced, vec![]));
    assert_eq!(branch.state(1), Open);
}

#[test]
fn undoing_a_fix_opens_its_finding_again() {
    let mut branch = with_a_finding();
    branch.write("pay.py", "a b c d x mended z e f g h");
    branch.review(Said { fixed: vec![vec![1]], ..Said::default() });
    assert_eq!(branch.state(1), Fixed);
    branch.head = Branch::new().head;
    branch.review(Said::default());
    assert_eq!(branch.state(1), Open);
}

#[test]
fn a_refuted_finding_opens_when_it_is_upheld() {
    let mut branch = Branch::new();
    branch.review(Said { claims: vec![claim(TWICE, "pay.py", 6)], are_refuted: true, ..Said::default() });
    assert_eq!(branch.state(1), Refuted);
    assert_eq!((branch.raise(TWICE, "pay.py", 6), branch.state(1)), (1, Open));
}

#[test]
fn a_review_answers_only_for_the_findings_in_its_range() {
    let paths = |path: &str| Part { paths: vec![path.into()], ..Part::default() };
    let commit = || Part { commit: true, ..Part::default() };
    let mut branch = with_a_finding();
    assert!(branch.counts(1, Part::default()) && branch.counts(1, paths("pay.py")));
    assert!(!branch.counts(1, paths("pay")));

    branch.base = branch.head.clone();
    branch.write("pay.py", "a b c d x y z e f g h later");
    assert!(!branch.counts(1, commit()) && !branch.counts(1, Part::default()));
    branch.write("pay.py", "a b c d x guard y z e f g h");
    assert!(branch.counts(1, commit()));

    // A commit from before its lines were written.
    branch.base = Branch::new().base;
    branch.write("pay.py", "first a b c d e f g h");
    branch.review(Said { fixed: vec![vec![1]], part: commit(), ..Said::default() });
    assert_eq!(branch.state(1), Open);
}

#[derive(Clone, Debug)]
enum Action {
    Insert {
        file: usize,
        at: usize,
    },
    /// Puts a copy of a line that is there already, such as a closing brace.
    Copy {
        file: usize,
        from: usize,
        at: usize,
    },
    Rename {
        file: usize,
    },
    Rebase {
        file: usize,
    },
    Dismiss {
        defect: usize,
    },
    Undo {
        defect: usize,
    },
    /// An incomplete review's workers call every finding fixed.
    Review {
        raises: Vec<(usize, usize)>,
        is_incomplete: bool,
    },
}

const DEFECTS: usize = 6;
const WORDINGS: [&str; 3] = ["{} is charged twice", "A retry charges {} twice", "{} gets charged twice over"];

fn any_action() -> impl Strategy<Value = Action> {
    let raises = prop::collection::btree_map(0..DEFECTS, 0..WORDINGS.len(), 0..4);
    prop_oneof![
        2 => (0..2usize, 0..40usize).prop_map(|(file, at)| Action::Insert { file, at }),
        1 => (0..2usize, 0..40usize, 0..40usize).prop_map(|(file, from, at)| Action::Copy { file, from, at }),
        1 => (0..2usize).prop_map(|file| Action::Rename { file }),
        1 => (0..2usize).prop_map(|file| Action::Rebase { file }),
        1 => (0..DEFECTS).prop_map(|defect| Action::Dismiss { defect }),
        1 => (0..DEFECTS).prop_map(|defect| Action::Undo { defect }),
        4 => (raises, any::<bool>())
            .prop_map(|(raises, is_incomplete)| Action::Review { raises: raises.into_iter().collect(), is_incomplete }),
    ]
}

/// A branch whose defects are the lines `defect0` to `defect5`, and what a list of them must say.
#[derive(Default)]
struct Simulation {
    branch: Branch,
    numbers: BTreeMap<usize, u32>,
    dismissed: BTreeSet<u32>,
    edits: usize,
}

impl Simulation {
    fn new() -> Self {
        let mut simulation = Self::default();
        for (path, base, head) in [
            ("one.py", "a } b } c }", "a } defect0 defect1 b } c defect2 }"),
            ("two.py", "d } e } f }", "defect3 d } e defect4 } f } defect5"),
        ] {
            simulation.branch.base.insert(path.into(), lines(base));
            simulation.branch.write(path, head);
        }
        simulation
    }

    fn place_of(&self, defect: usize) -> (String, usize) {
        let line = format!("defect{defect}");
        let place = |(path, lines): (&String, &Vec<String>)| {
            Some((path.clone(), lines.iter().position(|each| *each == line)? + 1))
        };
        self.branch.head.iter().find_map(place).unwrap()
    }

    fn insert(&mut self, file: usize, at: usize, line: String) {
        let lines = self.branch.head.values_mut().nth(file).unwrap();
        lines.insert(at % (lines.len() + 1), line);
    }

    fn take(&mut self, action: Action) {
        self.edits += 1;
        let new_line = format!("new{}", self.edits);
        match action {
            Action::Insert { file, at } => self.insert(file, at, new_line),
            Action::Copy { file, from, at } => {
                let lines = self.branch.head.values().flatten().filter(|line| !line.starts_with("defect"));
                let line = lines.cycle().nth(from).unwrap().clone();
                self.insert(file, at, line);
            }
            Action::Rename { file } => {
                let path = self.branch.head.keys().nth(file).unwrap().clone();
                let lines = self.branch.head.remove(&path).unwrap();
                self.branch.head.insert(format!("renamed{}.py", self.edits), lines);
            }
            Action::Rebase { file } => {
                self.branch.base.values_mut().nth(file).unwrap().insert(0, new_line.clone());
                self.insert(file, 0, new_line);
            }
            Action::Dismiss { defect } => {
                if let Some(number) = self.numbers.get(&defect) {
                    self.branch.dismiss(*number);
                    self.dismissed.insert(*number);
                }
            }
            Action::Undo { defect } => {
                if let Some(number) = self.numbers.get(&defect).filter(|number| self.dismissed.remove(number))
                {
                    self.branch.list.get_mut(*number).unwrap().set_state(
                        Open,
                        "",
                        None,
                        Timestamp::UNIX_EPOCH,
                    );
                }
            }
            Action::Review { raises, is_incomplete } => self.review(&raises, is_incomplete),
        }
    }

    fn review(&mut self, raises: &[(usize, usize)], is_incomplete: bool) {
        let raise = |(defect, wording): &(usize, usize)| {
            let (path, line) = self.place_of(*defect);
            claim(&WORDINGS[*wording].replace("{}", &format!("fee{defect}")), &path, line)
        };
        let fixed = vec![self.numbers.values().copied().filter(|_| is_incomplete).collect()];
        let said =
            Said { claims: raises.iter().map(raise).collect(), fixed, is_incomplete, ..Said::default() };
        for ((defect, _), number) in raises.iter().zip(self.branch.review(said)) {
            let next = self.numbers.len() as u32 + 1;
            assert_eq!(*self.numbers.entry(*defect).or_insert(next), number, "defect {defect}");
        }
        assert_eq!(self.branch.list.findings.len(), self.numbers.len());
        for (defect, number) in &self.numbers {
            let (path, line) = self.place_of(*defect);
            assert_eq!(self.branch.place(*number), format!("{path}:{line}"));
            assert_eq!(
                self.branch.state(*number),
                if self.dismissed.contains(number) { Dismissed } else { Open }
            );
            assert!(self.branch.counts(*number, Part::default()), "#{number} has left the range");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_finding_is_lost_or_renumbered(actions in prop::collection::vec(any_action(), 1..30)) {
        let mut simulation = Simulation::new();
        actions.into_iter().for_each(|action| simulation.take(action));
    }
}
