//! Enums that are written as one fixed word and read in any letter case.

/// Normalizes the spellings that people use for one keyword: `Counter_Evidence`, `counter evidence`.
pub fn fold(word: &str) -> String {
    word.trim().to_lowercase().replace(['_', ' '], "-")
}

/// The known word that `word` is most likely a typo of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = fold(word);
    known.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(&word, &fold(candidate)))
}

/// The index of the entry of `spellings` that contains `text`. Each entry is a keyword followed by its aliases.
pub fn position(text: &str, spellings: &[&[&str]]) -> Result<usize, String> {
    if let Some(exact) = spellings.iter().position(|words| words[0] == text) {
        return Ok(exact);
    }
    let folded = fold(text);
    let found =
        spellings.iter().position(|words| words.iter().any(|word| word.eq_ignore_ascii_case(&folded)));
    found.ok_or_else(|| {
        let known: Vec<_> = spellings.iter().map(|words| words[0]).collect();
        format!("`{text}` is not one of {}", known.join(", "))
    })
}

macro_rules! keywords {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal $(| $alias:literal)*),+ $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::engine::keyword::position(text, &[$(&[$word $(, $alias)*]),+]).map(|at| Self::ALL[at])
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use keywords;
