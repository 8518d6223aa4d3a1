use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const BARE_PATH: &str = "a path with no line or quote shows nothing";
const SLIGHT_QUOTE: &str = "the quote is too slight to show anything";
const FILE: &str = "def total(cart):\n    total += fee\n\n    if retry:\n        total += fee  # 수수료\n";

fn checked(line: Option<usize>, end_line: Option<usize>, quote: Option<&str>) -> (Status, String) {
    let quote = quote.map(String::from);
    let mut citation = Citation { path: "a".into(), line, end_line, quote, ..Default::default() };
    check(&mut citation, &Source::Text(IndexedText::new(FILE.into())));
    (citation.status, citation.location())
}

#[test]
fn each_status_of_the_table() {
    assert_eq!(checked(Some(5), None, Some("total+=  fee")), (Status::Verified, "a:5".into()));
    assert_eq!(checked(Some(4), None, Some("if retry: total += fee")), (Status::Verified, "a:4-5".into()));
    assert_eq!(checked(Some(3), Some(5), Some("total += fee")), (Status::Verified, "a:3-5".into()));
    assert_eq!(checked(Some(1), None, Some("if retry:")), (Status::Moved, "a:4".into()));
    assert_eq!(checked(Some(900), None, Some("total += fee")), (Status::Moved, "a:5".into()));
    assert_eq!(checked(None, None, Some("수수료")), (Status::Moved, "a:5".into()));
    assert_eq!(checked(Some(2), Some(4), None), (Status::Located, "a:2-4".into()));
}

#[test]
fn invented_lines_and_quotes_are_broken() {
    for (line, end, quote) in
        [(6, None, None), (0, None, None), (4, Some(2), None), (2, None, Some("total -= fee"))]
    {
        assert_eq!(checked(Some(line), end, quote).0, Status::Broken, "{line} {end:?} {quote:?}");
    }
}

#[test]
fn a_problem_is_stored_as_its_sentence() {
    for (sentence, problem) in [
        ("no such file in the snapshot", Problem::NoSuchFile),
        (BARE_PATH, Problem::BarePath),
        (SLIGHT_QUOTE, Problem::SlightQuote),
        ("the path is a folder", Problem::Other("the path is a folder".into())),
    ] {
        let stored = serde_json::json!(sentence);
        assert_eq!(serde_json::to_value(&problem).unwrap(), stored);
        assert_eq!(serde_json::from_value::<Problem>(stored).unwrap(), problem);
    }
}

#[test]
fn paths_are_made_relative_and_cannot_leave() {
    let path = |cited| repository_path(cited, &["/w/tree".into()]);
    assert_eq!(path("/w/tree/src/../a.py").as_deref(), Some("a.py"));
    assert_eq!(path("./src//a.py").as_deref(), Some("src/a.py"));
    for outside in ["../a.py", "/etc/passwd", "/w/tree2/a.py", "/w/tree/../x", "a\nb"] {
        assert_eq!(path(outside), None, "{outside}");
    }
}

const CODE: &str = "def pay(order):\n    if order.paid:\n        return\n    fee = rate(order)\n    i += 1\n    charge(\"card\", fee)\n    return fee\n}\n- [ ] ship(...)\n";

/// The lines that a sound quote stands at, or why it is broken.
fn outcome(path: &str, file: &str, line: Option<usize>, quote: &str) -> String {
    let mut citation = Citation { line, quote: Some(quote.into()), ..Default::default() };
    check(&mut citation, &Source::Text(IndexedText::of_file(path, file.into())));
    citation.problem.clone().map_or_else(|| citation.location(), String::from)
}

#[test]
fn a_true_quote_is_sound_in_any_spelling() {
    for (quote, lines) in [
        ("+    fee = rate(order)\r\n+    i += 1", ":4-5"),
        (
            "--- a/a.py\n+++ b/a.py\n@@ -4,2 +4,2 @@ def pay\n-    fee = 0\n+    fee = rate(order)\n     i += 1",
            ":4-5",
        ),
        ("-    fee = rate(order)", ":4"),
        ("a.py:4:    fee = rate(order)", ":4"),
        ("4: fee = rate(order)\n7: return fee", ":4-7"),
        ("fee = rate(order)\n# ... more\nreturn fee", ":4-7"),
        ("fee = rate(…)", ":4"),
        ("fee = rate(order)\\n    i += 1", ":4-5"),
        ("- [ ] ship(...)", ":9"),
        ("[4] fee = rate(order)", ":4"),
        ("> fee = rate(order)\n> i += 1", ":4-5"),
        ("`fee = rate(order)`\n`i += 1`", ":4-5"),
        ("charge(“card”, fee)", ":6"),
        ("charge(&quot;card&quot;, fee)", ":6"),
    ] {
        assert_eq!(outcome("a.py", CODE, Some(4), quote), lines, "{quote}");
    }
    for invented in
        ["+fee = rate(cart)", "-fee = rate(order)\n+fee = 0", "return fee ... fee = rate(order)", "..."]
    {
        assert!(outcome("a.py", CODE, Some(4), invented).starts_with("the quote is"), "{invented}");
    }
}

#[test]
fn a_trivial_quote_shows_nothing_and_a_short_whole_line_at_its_number_does() {
    let slight = [
        (5000, "e"),
        (1, "e"),
        (8, "}"),
        (7, "return"),
        (1, "return"),
        (4, "fee"),
        (1, "2: e"),
        (1, "d...e...f"),
    ];
    for (line, quote) in slight {
        assert_eq!(outcome("a.py", CODE, Some(line), quote), SLIGHT_QUOTE, "{line} {quote}");
    }
    for (line, quote) in [(3, "return"), (5, "i += 1"), (6, "charge(")] {
        assert_eq!(outcome("a.py", CODE, Some(line), quote), format!(":{line}"));
    }
    let repeated = "if err != nil {\n".repeat(9);
    assert_eq!(outcome("a.go", &repeated, Some(5), "err != nil"), ":5");
    assert_eq!(outcome("a.go", &repeated, Some(90), "if err != nil {"), SLIGHT_QUOTE);
    assert_eq!(outcome("a.py", CODE, None, ""), BARE_PATH);
}

#[test]
fn a_notebook_is_quoted_as_its_cells_read_or_as_it_is_stored() {
    let notebook = serde_json::json!({"cells": [{"source": ["a = load(\"é.csv\")\n", "print(a[\"fee\"])"]}]});
    let indented = serde_json::to_string_pretty(&notebook).unwrap();
    let cell = "a = load(\"é.csv\")\nprint(a[\"fee\"])";
    assert_eq!(outcome("a.ipynb", &indented, Some(1), cell), ":5-6");
    assert_eq!(outcome("a.ipynb", &indented, Some(6), r#""print(a[\"fee\"])""#), ":6");
    assert_eq!(outcome("a.ipynb", &notebook.to_string(), Some(2), cell), ":1");
}

#[test]
fn a_path_in_another_spelling_finds_its_file() {
    let files = FileIndex::new(["fee.py", "shop/pay.py", "a/x.py", "lib/x.py", "my notes.md", "n.ipynb"]);
    for (cited, file) in [
        ("b/fee.py", "fee.py"),
        ("shop\\pay.py", "shop/pay.py"),
        ("pay.py", "shop/pay.py"),
        ("b/a/x.py", "a/x.py"),
        ("my%20notes.md", "my notes.md"),
        ("notes.md", "my notes.md"),
        ("n.ipynb#cell-2", "n.ipynb"),
    ] {
        assert_eq!(files.meant_by(cited, false), [file]);
    }
    for unclear in ["x.py", "other/fee.py", "ay.py"] {
        assert!(files.meant_by(unclear, false).is_empty(), "{unclear}");
    }
    assert_eq!(files.meant_by("x.py", true), ["a/x.py", "lib/x.py"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

    #[test]
    fn decoration_neither_breaks_a_true_quote_nor_mends_a_false_one(
        first in 1..30usize,
        count in 1..4usize,
        prefix in prop::sample::select(vec!["", "+", "-", "N: ", "N | ", "   N→", "N\t", "LN: ", "N: +", "+N: "]),
        (open, close) in prop::sample::select(vec![("", ""), ("`", "`"), ("```py\n", "\n```"), ("", "\n...")]),
        line_end in prop::sample::select(vec!["\n", "\r\n"]),
    ) {
        let code = |number: usize| format!("    total_{number} = fee(수수료, {number})");
        let file: String = (1..40).map(|number| code(number) + line_end).collect();
        let lines: Vec<_> = (first..first + count).map(|n| prefix.replace('N', &n.to_string()) + &code(n)).collect();
        let quote = format!("{open}{}{close}", lines.join(line_end));
        let place = if count == 1 { format!(":{first}") } else { format!(":{first}-{}", first + count - 1) };
        prop_assert_eq!(outcome("a.py", &file, Some(first), &quote), place, "{}", quote);
        prop_assert_eq!(outcome("a.py", &file, Some(first), &quote.replacen("fee", "tax", 1)), "the quote is not in the file");
    }

    #[test]
    fn no_single_character_is_evidence(line in 0..12usize, at in any::<prop::sample::Index>()) {
        let quote = at.get(&CODE.split_whitespace().flat_map(str::chars).collect::<Vec<_>>()).to_string();
        prop_assert_eq!(outcome("a.py", CODE, Some(line), &quote), SLIGHT_QUOTE);
    }
}
