//! Keeps what a prompt quotes within a size.

use serde_json::Value;

const CUT_MARK: &str = " […]";
/// No string is cut below this, so ids and keywords stay whole.
const SHORTEST_STRING: usize = 48;
/// A list keeps one item for each this many bytes that a string may keep.
const BYTES_PER_LIST_ITEM: usize = 64;

/// At most `max_bytes` of the text, marked where it was cut. It ends with a whole sentence or line, or with a whole
/// word if that would lose most of what fits.
pub fn at_sentence(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let fits = &text[..text.floor_char_boundary(max_bytes.saturating_sub(CUT_MARK.len()))];
    let ends_a_sentence = |end: &usize| {
        let (before, after) = text.split_at(*end);
        before.ends_with(['\n', '。', '？', '！'])
            || (before.ends_with(['.', '?', '!']) && after.starts_with(char::is_whitespace))
    };
    let ends_a_word = |end: &usize| text[*end..].starts_with(char::is_whitespace);
    let mut ends = (fits.len() / 4..=fits.len()).rev().filter(|end| text.is_char_boundary(*end));
    let end = ends.clone().find(ends_a_sentence).or_else(|| ends.find(ends_a_word)).unwrap_or(fits.len());
    format!("{}{CUT_MARK}", text[..end].trim_end())
}

/// The value with its longest strings and lists cut until its JSON fits in `max_bytes`, or nothing is left to cut.
pub fn json(mut value: Value, max_bytes: usize) -> Value {
    let mut longest = max_bytes;
    while value.to_string().len() > max_bytes && longest > SHORTEST_STRING {
        longest = (longest * 3 / 4).max(SHORTEST_STRING);
        cut_within(&mut value, longest);
    }
    value
}

fn cut_within(value: &mut Value, longest: usize) {
    match value {
        Value::String(text) => *text = at_sentence(text, longest),
        Value::Array(items) => {
            items.truncate(longest.div_ceil(BYTES_PER_LIST_ITEM));
            items.iter_mut().for_each(|item| cut_within(item, longest));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| cut_within(field, longest)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_cut_at_a_sentence_or_else_at_a_word() {
        let text = "It calls pay.run() twice. The second call adds the fee again.";
        assert_eq!(at_sentence(text, text.len()), text);
        assert_eq!(at_sentence(text, 50), "It calls pay.run() twice. […]");
        assert_eq!(at_sentence(text, 22), "It calls […]");
        assert_eq!(at_sentence("手数料が二重。もう一度加算される。", 40), "手数料が二重。 […]");
        assert_eq!(at_sentence(&"é".repeat(20), 11), "éé […]");
    }

    #[test]
    fn only_what_is_long_is_cut() {
        let evidence = vec![json!({"path": "pay.py", "quote": "x".repeat(500)}); 900];
        let finding = json!({"id": "G-001", "summary": "The fee", "detail": "Again. ".repeat(9000), "evidence": evidence});
        for max_bytes in [300, 2000, 12_000] {
            let cut = super::json(finding.clone(), max_bytes);
            assert!(cut.to_string().len() <= max_bytes, "{cut}");
            assert_eq!(
                [&cut["id"], &cut["summary"], &cut["evidence"][0]["path"]],
                ["G-001", "The fee", "pay.py"]
            );
            assert!(cut["detail"].as_str().unwrap().ends_with("Again. […]"));
        }
    }
}
