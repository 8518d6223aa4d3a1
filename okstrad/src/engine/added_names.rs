//! Finds the names that a test fails for want of, and that its own fix supplies. Any code fails such a test.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::reproduction::Proof;
use super::stages::source_text::{Language, Source};

/// What interpreters and compilers print before, and after, a name that does not exist.
const BEFORE: &str = "has no attribute|not have the attribute|cannot import name|keyword argument| named\
    |Cannot find (?:module|name)|no exported member|(?:cannot|could not) find[a-z, ]*|unresolved imports?\
    |undeclared type|(?:no|unknown) field|undefined:|undefined[a-z ]* method|uninitialized constant\
    |cannot load such file|symbol: +[a-z]+";
const AFTER: &str = "is not a (?:function|constructor)|is not defined|does not exist on type\
    |undefined .type|: (?:command )?not found";

static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?:{BEFORE})\W+([\w./:]+)|([\w.]+)\W{{0,3}}(?:{AFTER})")).expect("a fixed pattern")
});

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The last part of `shop::fee`, `shop.fee` or `./shop/fee.js`.
fn last_name(path: &str) -> Option<&str> {
    let file = path.rsplit_once('.').filter(|_| Language::of(path).is_some());
    words(file.map_or(path, |(stem, _)| stem)).last()
}

/// The words of a part of the file at `path`, apart from those in its strings and comments.
fn names_in(path: &str, text: &str) -> BTreeSet<String> {
    let shape = Language::of(path).map(|language| Source::new(language, text).shape);
    words(shape.as_deref().unwrap_or(text)).map(String::from).collect()
}

/// The names that `output` calls missing, that the test uses, and that the fix adds.
pub fn missed_by_the_test(proof: &Proof, output: &str) -> BTreeSet<String> {
    let mut test = proof.test.command.clone();
    for file in &proof.test.files {
        let code = Language::of(&file.path).map(|language| Source::new(language, &file.content).code);
        test.push('\n');
        test += code.as_deref().unwrap_or(&file.content);
    }
    let used: BTreeSet<&str> = words(&test).collect();
    let mut added: BTreeSet<String> = BTreeSet::new();
    for edit in &proof.edits {
        added.extend(&names_in(&edit.path, &edit.new) - &names_in(&edit.path, &edit.old));
        added.extend(words(&edit.path).filter(|_| edit.old.is_empty()).map(String::from));
    }
    let missing = MISSING.captures_iter(output).filter_map(|found| found.get(1).or(found.get(2)));
    let names = missing.filter_map(|path| last_name(path.as_str()));
    names.filter(|name| used.contains(name) && added.contains(*name)).map(String::from).collect()
}

/// Takes out those that the project's own code uses, since their absence is a defect.
pub fn drop_those_used(names: &mut BTreeSet<String>, language: Language, code: &str) {
    let shape = Source::new(language, code).shape;
    for word in words(&shape) {
        names.remove(word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::edits::Edit;
    use crate::engine::reproduction::{Repro, ReproFile};

    fn missed(test: &str, output: &str) -> BTreeSet<String> {
        let files = vec![ReproFile { path: "t.py".into(), content: test.into() }];
        let edits = vec![Edit {
            path: "shop/limits.py".into(),
            old: String::new(),
            new: "def clamp(): 'email'".into(),
        }];
        missed_by_the_test(&Proof { test: Repro { files, ..Repro::default() }, edits }, output)
    }

    #[test]
    fn a_name_counts_if_it_is_missing_and_only_the_test_and_the_fix_have_it() {
        for (output, name) in [
            ("ImportError: cannot import name 'clamp' from 'shop'", "clamp"),
            ("AttributeError: module 'shop' has no attribute 'clamp'", "clamp"),
            ("ModuleNotFoundError: No module named 'shop.limits'", "limits"),
            ("Error: Cannot find module './shop/limits.js'", "limits"),
            ("TypeError: (0 , _shop.clamp) is not a function", "clamp"),
            ("error[E0425]: cannot find function `clamp` in crate `shop`", "clamp"),
            ("error[E0432]: unresolved import `shop::clamp`", "clamp"),
            ("./a_test.go:6:2: undefined: shop.clamp", "clamp"),
            ("t.sh: line 2: clamp: command not found", "clamp"),
        ] {
            assert_eq!(Vec::from_iter(missed("shop.limits.clamp()", output)), [name], "{output}");
        }
        let undefined = "NameError: name 'clamp' is not defined";
        assert!(missed("shop.refund() # needs clamp", undefined).is_empty());
        assert!(missed("shop.clamp()", "AssertionError: clamp gave 4").is_empty());
        assert!(missed("shop.clamp()", "LookupError: clamp not found").is_empty());
        assert!(missed("shop.save(email=1)", "ValueError: unknown field 'email'").is_empty());

        let mut names = missed("clamp()", undefined);
        drop_those_used(&mut names, Language::Python, "fee('clamp') # clamp");
        assert_eq!(names.len(), 1);
        drop_those_used(&mut names, Language::Python, "fee(clamp(1))");
        assert!(names.is_empty());
    }
}
