//! Translates the report's fixed text. The English text is the key, and the fallback when there is no translation.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;

use crate::support::{assets, text};

type Catalog = HashMap<String, String>;

/// `assets/labels/<language>.toml`, by language.
static CATALOGS: LazyLock<HashMap<&str, Catalog>> = LazyLock::new(|| {
    let read =
        |(file, source): (&'static str, _)| Some((file.strip_suffix(".toml")?, toml::from_str(source).ok()?));
    assets::files_under("labels").into_iter().filter_map(read).collect()
});

#[derive(Clone, Copy)]
pub struct Labels(Option<&'static Catalog>);

impl Labels {
    pub const ENGLISH: Self = Self(None);

    pub fn of(language_tag: &str) -> Self {
        match language_tag.split('-').next() {
            Some("en") | None => Self::ENGLISH,
            Some(language) => Self(CATALOGS.get(language)),
        }
    }

    /// Translates `english`.
    pub fn say(self, english: &str) -> &str {
        self.0.and_then(|catalog| catalog.get(english)).map_or(english, String::as_str)
    }

    /// Translates `english`, and replaces `{0}` to `{9}` with `values`. Braces in a value stay as they are.
    pub fn fill(self, english: &str, values: &[&dyn Display]) -> String {
        let mut pieces = self.say(english).split('{');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            let place = piece
                .split_once('}')
                .and_then(|(at, rest)| Some((values.get(at.parse::<usize>().ok()?)?, rest)));
            place.map_or_else(|| format!("{text}{{{piece}"), |(value, rest)| format!("{text}{value}{rest}"))
        })
    }

    /// A number with its noun, translated. The catalog's key has the form `{0} findings`.
    pub fn count(self, number: usize, noun: &str) -> String {
        let key = format!("{{0}} {noun}s");
        if self.say(&key) == key { text::count(number, noun) } else { self.fill(&key, &[&number]) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use regex_lite::Regex;

    use super::*;

    #[test]
    fn what_a_catalog_lacks_stays_english_and_values_stay_as_they_are() {
        let korean = Labels::of("ko-KR");
        assert_eq!(
            [korean.say("Verdict"), korean.say("New"), Labels::of("ja").say("Verdict")],
            ["판정", "New", "Verdict"]
        );
        assert_eq!(korean.fill("{1} and {0} {x}", &[&"{1}", &2]), "2 and {1} {x}");
        assert_eq!([Labels::ENGLISH.count(1, "stage"), korean.count(1, "stage")], ["1 stage", "단계 1개"]);
    }

    #[test]
    fn a_translation_has_the_places_of_its_english() {
        let place = Regex::new(r"\{\d\}").unwrap();
        let places = |text| place.find_iter(text).map(|found| found.as_str()).collect::<BTreeSet<_>>();
        assert_eq!(CATALOGS.len(), assets::files_under("labels").len(), "a catalog does not parse");
        for (english, translated) in CATALOGS.values().flatten() {
            assert_eq!(places(english), places(translated), "{english}");
        }
    }

    fn sources(path: &Path) -> String {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
            Err(_) => std::fs::read_to_string(path).unwrap().split("#[cfg(test)]").next().unwrap().into(),
        }
    }

    #[test]
    fn each_label_that_is_looked_up_is_in_korean() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let source = sources(&root.join("src/report")) + &sources(&root.join("assets/templates"));
        let looked_up = Regex::new(r#"(?:\.say|\.fill|\bt)\(\s*"([^"]+)""#).unwrap();
        let keys: BTreeSet<_> = looked_up.captures_iter(&source).map(|found| found[1].to_owned()).collect();
        assert!(keys.len() > 50, "{keys:?}");
        assert_eq!(keys.iter().filter(|key| !CATALOGS["ko"].contains_key(*key)).collect::<Vec<_>>(), [""; 0]);
    }
}
