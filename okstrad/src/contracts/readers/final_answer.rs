//! Tells a reply's final answer from the drafts, examples and code around it.

use std::ops::Range;
use std::sync::LazyLock;

use jsonc_parser::Scanner;
use jsonc_parser::tokens::Token;
use regex_lite::Regex;
use serde_json::Value;

use super::{in_any_case, json};
use crate::support::assets;

const REASONING_TAGS: &[&str] = &["think", "thinking", "thought", "reasoning", "scratchpad"];
/// What is read is stored, and `serde_json` loads nothing deeper than 128 levels.
const MAX_DEPTH: usize = 100;
const CUT_SHORT: &str = "it is cut short before the end of its answer";

pub static ANNOUNCES_A_REVISION: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(
        r"\b((final|revised|corrected)( answer| result| json| version| output| review|:)|second thought|on reflection)",
    )
});
static PROMPT_EXAMPLES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let contracts = assets::files_under("contracts").into_iter();
    contracts.flat_map(|(_, contract)| spans(contract)).filter_map(|span| span.value.ok()).collect()
});

/// The reply without what the model marked as its reasoning. A tag counts only at either end of a line and outside a
/// code block, since a finding may well be about such tags.
pub fn without_reasoning(reply: &str) -> Result<String, String> {
    let lower = reply.to_ascii_lowercase();
    let tags: Vec<_> =
        REASONING_TAGS.iter().map(|name| (format!("<{name}>"), format!("</{name}>"))).collect();
    let (mut kept, mut at, mut in_code) = (String::new(), 0, false);
    // The line's end is kept, so that many tags on one line do not each search for it.
    let mut line_end = 0;
    while at < reply.len() {
        if line_end <= at {
            line_end = lower[at..].find('\n').map_or(lower.len(), |length| at + length + 1);
        }
        let line = lower[at..line_end].trim_start();
        in_code ^= line.starts_with("```") && !line.trim_start_matches('`').contains("```");
        let opened = tags.iter().find(|(open, _)| line.starts_with(open));
        let closed =
            || tags.iter().find(|(_, close)| line.starts_with(close) || line.trim_end().ends_with(close));
        let Some((_, close)) = opened.or_else(closed).filter(|_| !in_code) else {
            kept.push_str(&reply[at..line_end]);
            at = line_end;
            continue;
        };
        // Some chat templates open the tag themselves, so the reply has only its end.
        if opened.is_none() {
            kept.clear();
        }
        let mut ends = lower[at..].match_indices(close).map(|(offset, _)| at + offset + close.len());
        at = ends
            .find(|end| !lower[*end..].starts_with('`') || lower[*end..].starts_with("```"))
            .ok_or(CUT_SHORT)?;
    }
    Ok(kept)
}

/// A stretch of the reply that opens as JSON does.
struct Span {
    range: Range<usize>,
    value: Result<Value, String>,
    /// In inline code, a block quote, or a line of a program.
    is_quoted: bool,
    follows_words: bool,
}

fn spans(reply: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let (mut at, mut follows_words, mut in_backticks, mut in_block_quote) = (0, false, false, false);
    let mut in_a_program = false;
    while let Some(byte) = reply.as_bytes().get(at) {
        let mut length = 1;
        match byte {
            b'\n' => (follows_words, in_backticks, in_block_quote) = (false, false, false),
            b'>' if !follows_words => in_block_quote = true,
            b'`' => {
                length = reply[at..].bytes().take_while(|byte| *byte == b'`').count();
                in_backticks ^= length < 3;
                if length >= 3 {
                    in_a_program = names_a_programming_language(&reply[at + length..]);
                }
            }
            b'{' | b'[' if opens_json(&reply[at..]) => {
                let value;
                (length, value) = leading_value(&reply[at..]);
                let before = reply[..at].trim_end();
                let is_part_of_broken = spans.last().is_some_and(|outer| outer.value.is_err())
                    && ["\":", "[", "},"].iter().any(|joint| before.ends_with(joint));
                if !is_part_of_broken {
                    let is_quoted = in_block_quote || ((in_backticks || in_a_program) && follows_words);
                    spans.push(Span { range: at..at + length, value, is_quoted, follows_words });
                }
            }
            other => follows_words |= !other.is_ascii_whitespace(),
        }
        at += length;
    }
    spans
}

/// `info` is what follows a fence.
fn names_a_programming_language(info: &str) -> bool {
    let language = info.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or("").to_ascii_lowercase();
    !["", "json", "jsonc", "text", "markdown", "md"].contains(&language.as_str())
}

/// Whether the text starts with an object, or a list of them, and not with a brace in prose or code.
fn opens_json(text: &str) -> bool {
    let Some(inside) = text.strip_prefix('[').unwrap_or(text).trim_start().strip_prefix('{') else {
        return text[1..].trim_start().is_empty();
    };
    let inside = inside.trim_start();
    let after_bare_key = inside.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
    inside.starts_with(['"', '\'', '“', '/']) || after_bare_key.is_empty() || after_bare_key.starts_with(':')
}

/// The value that `text` starts with, and how much was read for it. None of that is searched again, which keeps
/// reading linear.
fn leading_value(text: &str) -> (usize, Result<Value, String>) {
    let mut scanner = Scanner::new(text, &Default::default());
    let (mut depth, mut after_word) = (0, false);
    let value = loop {
        let token = match scanner.scan() {
            Ok(Some(token)) => token,
            Ok(None) => break Err(CUT_SHORT.into()),
            Err(_) if scanner.token_end() == text.len() => break Err(CUT_SHORT.into()),
            Err(error) => break Err(error.to_string()),
        };
        match token {
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket => depth -= 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            break Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        // A word that is no key means that the JSON has run into prose.
        if depth == 0 || (after_word && token != Token::Colon) {
            break json::parse(&text[..scanner.token_end()]);
        }
        after_word = matches!(token, Token::Word(_));
    };
    (text.ceil_char_boundary(scanner.token_end()), value)
}

pub struct Answer<'a> {
    pub value: Value,
    pub is_the_prompts_example: bool,
    /// Other answers in the reply, which it does not say are drafts.
    pub rivals: Vec<Value>,
    /// The text before the answer, from the last place at which a revision is announced.
    pub before: &'a str,
    pub after: &'a str,
}

/// How likely an object of the right shape is to be the answer. The last of the highest standing is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Quoted,
    PromptExample,
    /// Shows only the shape: it has placeholders, or is empty and inside a sentence.
    Sketch,
    Stated,
}

/// `None` if the reply has no JSON of that shape. An answer that is broken or cut short is an error, and never gives
/// way to an earlier one. `keys` are those by which a broken answer is known.
pub fn find<'a>(
    reply: &'a str,
    keys: &[&str],
    has_the_shape: impl Fn(&Value) -> bool,
) -> Result<Option<Answer<'a>>, String> {
    let spans = spans(reply);
    let next_starts: Vec<_> =
        spans.iter().skip(1).map(|span| span.range.start).chain([reply.len()]).collect();
    let mut answers: Vec<(Standing, Range<usize>, Value)> = Vec::new();
    let mut unusable = None;
    for (span, next_start) in spans.into_iter().zip(next_starts) {
        let onward = &reply[span.range.start..next_start];
        let rest_of_line = reply[span.range.end..next_start].lines().next().unwrap_or("");
        let in_a_sentence = span.follows_words && rest_of_line.contains(char::is_alphabetic);
        let is_a_mention = span.is_quoted || (span.follows_words && is_elided(&reply[span.range.end..]));
        match span.value.map(|value| unwrapped(value, keys)) {
            Ok(value) if has_the_shape(&value) => {
                let standing = match () {
                    () if is_prompt_example(&value, keys) => Standing::PromptExample,
                    () if span.is_quoted => Standing::Quoted,
                    () if has_placeholder(&value) || (in_a_sentence && is_empty(&value)) => Standing::Sketch,
                    () => Standing::Stated,
                };
                if standing == Standing::Stated {
                    unusable = None;
                }
                answers.push((standing, span.range, value));
            }
            Err(why) if why == CUT_SHORT && !is_a_mention => unusable = Some(why),
            _ if is_a_mention || !names_a_key(onward, keys) => {}
            Err(why) => unusable = Some(format!("its JSON does not parse: {why}")),
            Ok(_) => unusable = Some(format!("`{}` is not at the top of its last JSON object", keys[0])),
        }
    }
    if let Some(why) = unusable.or_else(|| reply.trim_end().ends_with("```json").then(|| CUT_SHORT.into())) {
        return Err(why);
    }
    let best =
        (0..answers.len()).max_by_key(|at| answers[*at].0).filter(|at| answers[*at].0 != Standing::Quoted);
    let Some((standing, range, value)) = best.map(|at| answers.remove(at)) else { return Ok(None) };

    let mut revised_at = 0;
    let mut prose_start = 0;
    let earlier = answers.iter().map(|(_, other, _)| other).filter(|other| other.start < range.start);
    for next in earlier.chain([&range]) {
        let announced = ANNOUNCES_A_REVISION.find_iter(&reply[prose_start..next.start]).last();
        revised_at =
            announced.filter(|_| prose_start > 0).map_or(revised_at, |words| prose_start + words.end());
        prose_start = next.end;
    }
    answers.retain(|(standing, other, _)| *standing != Standing::PromptExample && other.start >= revised_at);
    Ok(Some(Answer {
        value,
        is_the_prompts_example: standing == Standing::PromptExample,
        rivals: answers.into_iter().map(|(.., value)| value).collect(),
        before: &reply[revised_at..range.start],
        after: past_the_fence(&reply[range.end..]),
    }))
}

/// Read alone, the fence that closes the answer would open a block of code.
fn past_the_fence(after: &str) -> &str {
    after.trim_start().strip_prefix("```").map_or(after, |rest| rest.trim_start_matches('`'))
}

/// The final answer, which is an object with one of `keys`.
pub fn require(reply: &str, keys: &[&str]) -> Result<Value, String> {
    let found = find(reply, keys, |value| has_key(value, keys))?;
    let missing = || format!("the reply has no JSON object with `{}`", keys.join("` or `"));
    found.map(|answer| answer.value).ok_or_else(missing)
}

pub fn has_key(value: &Value, keys: &[&str]) -> bool {
    value.as_object().is_some_and(|fields| fields.keys().any(|key| json::is_named(key, keys)))
}

/// The answer without a wrapper such as `{"result": …}`.
fn unwrapped(value: Value, keys: &[&str]) -> Value {
    let only_field =
        value.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    match only_field {
        Some(inner) if has_key(inner, keys) && !has_key(&value, keys) => inner.clone(),
        _ => value,
    }
}

fn names_a_key(text: &str, keys: &[&str]) -> bool {
    after_keys(text, keys).next().is_some()
}

/// Whether one of `keys` has a value, and is not only sketched as in `"findings": [...]`.
pub fn fills_a_key(text: &str, keys: &[&str]) -> bool {
    after_keys(text, keys).any(|value| !is_elided(value.trim_start_matches([' ', '['])))
}

/// What follows each use of one of `keys`, up to the next colon.
fn after_keys<'a>(text: &'a str, keys: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    text.split(':').zip(text.split(':').skip(1)).filter_map(move |(before, after)| {
        let label = before.trim_end();
        let unquoted = label.trim_end_matches(['"', '\'', '“', '”', '\\']);
        let lead = unquoted.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
        let is_a_key = unquoted != label || lead.trim_end().ends_with(['{', ',']);
        (is_a_key && json::is_named(&unquoted[lead.len()..], keys)).then_some(after)
    })
}

fn is_elided(text: &str) -> bool {
    text.starts_with("...") || text.starts_with('…')
}

fn lists(value: &Value) -> impl Iterator<Item = &Vec<Value>> {
    value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain([value])
        .filter_map(Value::as_array)
}

fn is_empty(value: &Value) -> bool {
    lists(value).all(Vec::is_empty)
}

fn has_placeholder(value: &Value) -> bool {
    let is_blank =
        |part: &Value| ["...", "…"].contains(&json::text_of(part, &["summary", "finding"]).as_str());
    if is_empty(value) { is_blank(value) } else { lists(value).flatten().all(is_blank) }
}

fn is_prompt_example(value: &Value, keys: &[&str]) -> bool {
    let shares = |example: &Value, key: &str| {
        example[key].as_array().is_some_and(|items| !items.is_empty()) && example[key] == value[key]
    };
    PROMPT_EXAMPLES.iter().any(|example| example == value || keys.iter().any(|key| shares(example, key)))
}
