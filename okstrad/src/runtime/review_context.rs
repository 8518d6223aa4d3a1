//! What a review's workers get beside the diff: the commit messages and the project's rules, both bounded.

use serde::{Deserialize, Serialize};

use crate::engine::review::{RuleFile, RuleUse};
use crate::engine::shorten::at_sentence;
use crate::git::Git;
use crate::git::change::Diff;
use crate::support::error::Result;
use crate::support::secrets::{self, Secrets};
use crate::support::text;

const COMMIT_BYTES: usize = 8 * 1024;
const RULE_BYTES: usize = 32 * 1024;
const MAX_RULE_FILES: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub struct Context {
    /// The messages, oldest first.
    pub commits: Vec<String>,
    pub rules: Vec<ShownRules>,
}

#[derive(Serialize, Deserialize)]
pub struct ShownRules {
    #[serde(flatten)]
    pub file: RuleFile,
    pub text: String,
}

impl Context {
    /// `tips` are the commits that the change ends in.
    pub fn read(git: &Git, base: &str, tips: &[String], diff: &Diff, secrets: &Secrets) -> Result<Self> {
        let clean = |text: &str| secrets::hide_pasted(&secrets.hide(&text::strip_controls(text.trim())));
        let messages: Vec<_> = git.messages_since(base, tips)?.iter().map(|text| clean(text)).collect();

        let changed: Vec<_> = diff.paths().collect();
        // More than can be shown is read, so that a secret at the cut is still recognised.
        let found = git.rules_for(base, &changed, 2 * RULE_BYTES)?;
        let texts: Vec<_> = found.iter().take(MAX_RULE_FILES).map(|file| clean(&file.text)).collect();
        let mut shown = texts.iter().zip(shared_out(&texts, RULE_BYTES));
        let mut rules = Vec::new();
        for file in found {
            let (used, text) = match shown.next() {
                Some((whole, text)) if *whole == text => (RuleUse::Whole, text),
                Some((_, text)) => (RuleUse::Cut, text),
                None => (RuleUse::LeftOut, String::new()),
            };
            rules.push(ShownRules { file: RuleFile { path: text::one_line(&file.path), used }, text });
        }
        Ok(Self { commits: shared_out(&messages, COMMIT_BYTES), rules })
    }
}

/// Cuts the longest texts until all fit in `bytes`, so that no long one crowds out a short one.
fn shared_out(texts: &[String], bytes: usize) -> Vec<String> {
    let mut lengths: Vec<_> = texts.iter().map(String::len).collect();
    lengths.sort_unstable();
    let (mut left, mut longest) = (bytes, 0);
    for (done, length) in lengths.iter().enumerate() {
        longest = (left / (lengths.len() - done)).min(*length);
        left -= longest;
    }
    texts.iter().map(|text| at_sentence(text, longest)).collect()
}
