//! Finds the tests in a source file, and separates them from code that shares the file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::self_mock::is_test;
use super::source_text::{Block, Language, Source};

/// Tests lie in a few classes or modules at most.
const MAX_NESTING: usize = 8;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

static NAMED_TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:(?:async )?def (test\w*)|func (?:\(.*\) )?((?:Test|Example|Fuzz)\w*)\()"));
static DESCRIBED_TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:await )?(?:t\.)?[xf]?(?:it|test|specify)(?:\.\w+)*[( "]"#));
/// The first string that is followed by the test's body.
static DESCRIPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^\s*\w+ |\(\s*)("_*")\s*(?:,|do\b|\)\s*;?\s*$)"#));
static TEST_ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"#\[(?:\w+::)*(?:test|rstest|test_case)\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod|TestCase)\b",
    )
});
static FUNCTION_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+|"_*")\s*(?:<.*>)?\("#));
static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:[aA]ssert|refute)|_assert|\b(?:expect|verify|raises|warns)\b[({ ]|\.should\b|\bmust_|\b(?:t|require)\.(?:Error|Fatal|Fail|Equal|NoError|True|is\()|\.fail\(|should_panic",
    )
});
static SHELL_ASSERTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[\s;(!])(?:test|\[\[?|grep|diff|cmp|assert\w*|exit 1)(?:\s|$)"));
/// What keeps a test, or the rest of it, from running or from failing.
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?mx) @[\w.]*(?:skip|xfail|expectedFailure|Disabled|Ignore) | mark\.(?:skip|xfail) | [sS]kipTest | importorskip
        | \.(?:skip|Skip|Skipf|SkipNow|skipIf|xfail|todo|failing|fails)\b | \bx(?:it|test|describe)\b | \bskip:\s*[^f\s] | ^\s*(?:skip|pending)\b\s*(?:$|\x22)
        | \#\[(?:ignore|cfg_attr\(.*ignore) | \#!?\[cfg\((?:any\(\)|false|FALSE) | \[Ignore | \bSkip\ *= | __test__\ *=\ *False",
    )
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)\breturn;?\s*$|\bexcept\b|\bcatch\b|\bsuppress\(|\bif \(?(?:[fF]alse|0)\b|\bexit 0|\|\| *(?:true|:)|#\[cfg\([^t]|should_panic",
    )
});

#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    /// Empty for a script that is one test as a whole.
    pub name: String,
    /// The first lines of the classes or modules around it.
    pub within: String,
    /// Its statements, without comments or layout.
    pub statements: Vec<String>,
    pub assertions: Vec<String>,
    /// How often it, or what is around it, says to skip it.
    pub skips: usize,
    /// How often it returns early or swallows a failure.
    pub escapes: usize,
}

/// Whether a runner would look in this file without being told to.
pub fn is_collected(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    match Language::of(path) {
        Some(Language::Python) => name.starts_with("test") || name.ends_with("_test.py"),
        Some(Language::Go) => name.ends_with("_test.go"),
        Some(Language::Rust) => true,
        Some(_) => is_test(path),
        None => false,
    }
}

pub fn tests_in(path: &str, text: &str) -> Vec<Test> {
    let Some(language) = Language::of(path) else { return Vec::new() };
    let source = Source::new(language, text);
    let all = 0..source.line_count();
    if language == Language::Shell {
        let is_one = is_test(path) && !all.is_empty();
        return Vec::from_iter(
            is_one.then(|| test_of(&source, String::new(), &all, &EnclosingBlocks::default())),
        );
    }
    let mut tests = Vec::new();
    collect(&source, all, &EnclosingBlocks::default(), &mut tests);
    // In a file of code, `test_connection` need not be a test.
    tests.retain(|test| is_test(path) || language == Language::Rust || !test.assertions.is_empty());
    if language == Language::Python {
        // A second definition replaces the first.
        let mut seen = BTreeSet::new();
        tests.reverse();
        tests.retain(|test| seen.insert((test.within.clone(), test.name.clone())));
        tests.reverse();
    }
    tests
}

#[derive(Default)]
struct EnclosingBlocks {
    heads: String,
    skips: usize,
    depth: usize,
}

fn collect(source: &Source, lines: Range<usize>, around: &EnclosingBlocks, tests: &mut Vec<Test>) {
    let blocks = source.blocks(lines);
    let skips_in = |lines: Range<usize>| SKIP.find_iter(&source.shape[source.span(&lines)]).count();
    // Such as `pytestmark`, and a `setUp` that skips.
    let applies_to_all = |block: &&Block| {
        let starts =
            ["pytest", "__test__", "raise ", "#![", "def setUp", "def setup", "before", "func TestMain"];
        starts.iter().any(|start| source.line(block.head).starts_with(start))
    };
    let skips = around.skips
        + blocks.iter().filter(applies_to_all).map(|block| skips_in(block.lines.clone())).sum::<usize>();
    let is_focused = |block: &Block| {
        let head = source.line(block.head);
        head.contains(".only") || head.starts_with("fit(") || head.starts_with("fdescribe(")
    };
    let has_focus = source.language == Language::JavaScript && blocks.iter().any(is_focused);
    for block in &blocks {
        let skips = skips + usize::from(has_focus && !is_focused(block));
        if let Some(name) = name_of(source, block) {
            let around = EnclosingBlocks { heads: around.heads.clone(), skips, depth: around.depth };
            tests.push(test_of(source, name, &block.lines, &around));
        } else if block.head + 1 < block.lines.end && around.depth < MAX_NESTING {
            let inner = EnclosingBlocks {
                heads: format!("{}{}\n", around.heads, source.line(block.head)),
                skips: skips + skips_in(block.lines.start..block.head + 1),
                depth: around.depth + 1,
            };
            // A brace on a line of its own would otherwise take the whole body for its block.
            let first = block.head + 1 + usize::from(source.line(block.head + 1) == "{");
            collect(source, first..block.lines.end, &inner, tests);
        }
    }
}

/// The block's name, if it is a test.
fn name_of(source: &Source, block: &Block) -> Option<String> {
    let (head, from_head) = (source.line(block.head), source.span(&(block.head..block.lines.end)));
    let first_match = |regex: &Regex, start: usize| {
        let found = regex.captures(&source.shape[start..from_head.end])?.get(1)?;
        let name = &source.code[start + found.start()..start + found.end()];
        Some(if found.as_str().starts_with('"') { name.get(1..name.len() - 1)? } else { name }.to_owned())
    };
    match source.language {
        Language::Rust | Language::Annotated => {
            let annotated = source.span(&(block.lines.start..block.head + 1));
            let is_a_test = (block.lines.start < block.head || head.starts_with(['#', '@', '[']))
                && TEST_ATTRIBUTE.is_match(&source.shape[annotated]);
            is_a_test.then(|| first_match(&FUNCTION_NAME, from_head.start))?
        }
        Language::JavaScript | Language::Ruby
            if DESCRIBED_TEST.is_match(head) && !head.contains("describe") =>
        {
            first_match(&DESCRIPTION, from_head.start)
        }
        _ if (block.lines.start..block.head).any(|line| source.line(line).contains("fixture")) => None,
        _ if head.starts_with("def ") || head.starts_with("async ") || head.starts_with("func ") => {
            let found = NAMED_TEST.captures(head)?;
            Some(found.get(1).or(found.get(2))?.as_str().to_owned()).filter(|name| name != "TestMain")
        }
        _ => None,
    }
}

fn test_of(source: &Source, name: String, lines: &Range<usize>, around: &EnclosingBlocks) -> Test {
    let asserting = if source.language == Language::Shell { &SHELL_ASSERTION } else { &ASSERTION };
    let (mut statements, mut assertions) = (Vec::new(), Vec::new());
    let mut first = lines.start;
    while first < lines.end {
        // An assertion runs on until its brackets close. Anything else is taken line by line.
        let line = source.line(first);
        let is_assertion = asserting.is_match(&line.replace(".expect(", ""));
        let (mut end, mut depth) = (first + 1, open_brackets(line));
        while is_assertion && end < lines.end && (depth > 0 || source.line(end).starts_with('.')) {
            depth += open_brackets(source.line(end));
            end += 1;
        }
        let statement = without_layout(&source.code[source.span(&(first..end))]);
        if is_assertion {
            // In Go the condition is on the line before.
            let condition =
                statements.last().filter(|_| source.language == Language::Go && line.starts_with("t."));
            assertions.push(format!("{}{statement}", condition.map_or("", String::as_str)));
        }
        statements.push(statement);
        first = end;
    }
    let shape = &source.shape[source.span(lines)];
    Test {
        name,
        within: around.heads.clone(),
        statements,
        assertions,
        skips: around.skips + SKIP.find_iter(shape).count(),
        escapes: ESCAPE.find_iter(shape).count(),
    }
}

fn open_brackets(line: &str) -> isize {
    line.matches(['(', '[']).count().cast_signed() - line.matches([')', ']']).count().cast_signed()
}

/// The same whatever a formatter did to it.
fn without_layout(code: &str) -> String {
    let mut text = String::new();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    for word in code.split_whitespace() {
        text.extend((text.ends_with(is_word) && word.starts_with(is_word)).then_some(' '));
        text += word;
    }
    text.replace('\'', "\"").replace(",)", ")").replace(",]", "]").replace(",}", "}").replace(';', "")
}

/// The file with the code of `before` and the tests of `after`, as it stood when only the tests had been written.
pub fn with_only_the_new_tests(path: &str, before: &str, after: &str) -> Option<String> {
    let language = Language::of(path).filter(|language| *language != Language::Shell)?;
    let (before, after) = (Source::new(language, before), Source::new(language, after));
    let (mut code, mut known, mut copied_to) = (String::new(), BTreeSet::new(), 0);
    for block in before.blocks(0..before.line_count()) {
        let span = before.span(&block.lines);
        if is_test_code(&before, &block) {
            code += &before.text[copied_to..span.start];
            copied_to = span.end;
        } else {
            known.insert(before.line(block.head));
        }
    }
    code += &before.text[copied_to..];
    for block in after.blocks(0..after.line_count()) {
        let (head, span) = (after.line(block.head), after.span(&block.lines));
        let is_needed = match language {
            // Or the tests of a new module would not be compiled.
            Language::Rust => head.ends_with(';') && head.split(' ').any(|word| word == "mod"),
            _ => {
                let line = &after.code[span.clone()];
                (head.starts_with("import ") || head.starts_with("from ") || head.contains("require("))
                    && ["test", "assert", "mock"].iter().any(|word| line.contains(word))
                    && !before.code.contains(line.trim())
            }
        };
        let module = |head: &'_ str| head.rsplit(' ').next().map(String::from);
        let is_declared = language == Language::Rust
            && is_needed
            && known.iter().any(|old| old.contains("mod ") && module(old) == module(head));
        if is_test_code(&after, &block) || (is_needed && !is_declared) {
            code += &format!("\n{}\n", after.text[span].trim_end());
        }
    }
    Some(code)
}

fn is_test_code(source: &Source, block: &Block) -> bool {
    let start = &source.shape[source.span(&(block.lines.start..block.head + 1))];
    let whole = &source.shape[source.span(&block.lines)];
    let mut tests = Vec::new();
    collect(source, block.lines.clone(), &EnclosingBlocks::default(), &mut tests);
    start.contains("#[cfg(test)]")
        || start.contains("#[cfg(all(test")
        || start.contains("import.meta.vitest")
        || (start.starts_with("if __name__") && whole.contains("test.main("))
        // A Rust module that is not only for tests has code too.
        || (tests.iter().any(|test| !test.assertions.is_empty())
            && (source.language != Language::Rust || name_of(source, block).is_some()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn summary(path: &str, text: &str) -> Vec<String> {
        let line = |test: &Test| format!("{} {} {}", test.name, test.assertions.len(), test.skips);
        tests_in(path, text).iter().map(line).collect()
    }

    #[test]
    fn tests_are_found_with_their_assertions_and_skips() {
        let python = "\u{feff}@skip('x')\r\nclass T(TestCase):\r\n    def test_a(s):\r\n        x = '''\r\ndef test_no():\r\n'''\r\n        s.assertEqual(\r\n            x, 1,\r\n        )\r\n\r\n# def test_gone():\r\ndef test_b(): assert 1\r\n";
        assert_eq!(summary("test_a.py", python), ["test_a 1 1", "test_b 1 0"]);
        let rust = "fn f<'a>() {}\nmod tests {\n    #[test]\n    #[ignore = \"x\"]\n    fn a() {\n        assert_eq!(r#\"\n}\"#, '\"');\n    }\n    #[test] fn b() { f().expect(\"\") }\n}\n";
        assert_eq!(summary("a.rs", rust), ["a 1 1", "b 0 0"]);
        let script = "describe('x', () => {\n  it.only('a b', () => {\n    expect(1).toBe(1);\n  });\n  test.each([1])(`c %i`, () => {});\n});\n";
        assert_eq!(summary("a.test.ts", script), ["a b 1 0", "c %i 0 1"]);
        assert_eq!(summary("a_test.go", "func TestA(t *testing.T) {\n\tt.Skip()\n}\n"), ["TestA 0 1"]);
        assert_eq!(
            summary("A.java", "class A {\n  @Test\n  void a() {\n    assertTrue(x);\n  }\n}\n"),
            ["a 1 0"]
        );
    }

    #[test]
    fn new_tests_are_put_with_the_old_code() {
        let before = "mod a;\nfn fee() { 1 }\n#[cfg(test)]\nmod tests {\n    // old\n}\n";
        let after = "pub mod a;\nmod b;\nfn fee() { 2 }\n#[cfg(test)]\nmod tests {\n    // new\n}\n";
        assert_eq!(
            with_only_the_new_tests("lib.rs", before, after).unwrap(),
            "mod a;\nfn fee() { 1 }\n\nmod b;\n\n#[cfg(test)]\nmod tests {\n    // new\n}\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_is_too_odd(text in r#"(def test_a|it|#\[test\]|fn a|r#|[ \n\t()'"`\\@#/*{}é\u{feff}\u{a0}]){0,30}"#) {
            for path in ["test.py", "a.rs", "a.test.js", "a_test.go", "ATest.kt", "test.sh", "a_spec.rb"] {
                tests_in(path, &text);
                with_only_the_new_tests(path, &text, &text);
            }
        }
    }
}
