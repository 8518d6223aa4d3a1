//! Extracts the requirements and tickets from a brief, and checks whether the workers' results address them.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Serialize;

use super::results::Analysis;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Requirement {
    pub id: String,
    pub text: String,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

static LINE_WITH_ID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[-*+#\s]*[*\[(]*((?:REQ|NFR|FR|AC|R|N)-?\d+)[*\]):.]*\s+(?:[-—–:]\s*)?(\S.*)")
});
static NUMBERED_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?(\d{1,4})[.)]\s+(\S.*)"));
static TICKET: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[A-Z][A-Z0-9]+-\d+\b|#\d+\b"));
/// A heading or label that is about tickets and nothing else. `# Support tickets get lost` is not one.
static TICKET_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^[-*+#\s]*(?:related |linked |jira )?(?:tickets?(?: ?ids?)?|티켓)\**\s*(?:[:：]|$)(.*)")
});
static TICKET_MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\b[Tt]ickets?|티켓)((?:,? (?:and )?(?:[A-Z][A-Z0-9]+-\d+|#\d+)\b)+)"));
static STARTS_WITH_TICKET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[-*+\[`\s]*(?:\d+[.)] )?(?:[A-Z][A-Z0-9]+-|#)\d"));
static BARE_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[A-Za-z][A-Za-z0-9]+-|#)?\d+$"));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?-->"));

/// Each line of prose with the lower-cased heading, or `Label:` line, above it.
fn lines_in_sections(brief: &str) -> Vec<(String, String)> {
    let (mut section, mut open_fence, mut lines) = (String::new(), None, Vec::new());
    for line in COMMENT.replace_all(brief, "").replace('\u{a0}', " ").lines() {
        let fence = ["```", "~~~"].into_iter().find(|fence| line.trim_start().starts_with(fence));
        if open_fence.is_some() {
            open_fence = open_fence.filter(|open| Some(*open) != fence);
        } else if fence.is_some() {
            open_fence = fence;
        } else {
            let is_heading = line.trim_start_matches('#').starts_with(' ') && line.starts_with('#');
            let is_label = line.trim_end_matches(['*', ' ']).ends_with(':') && !NUMBERED_LINE.is_match(line);
            if is_heading || is_label {
                section = line.chars().take(80).collect::<String>().to_lowercase();
            }
            lines.push((section.clone(), line.to_owned()));
        }
    }
    lines
}

/// Lines that start with an id such as `R1` or `REQ-2`, and numbered lists other than steps to reproduce.
pub fn requirements(brief: &str) -> Vec<Requirement> {
    let mut found: Vec<Requirement> = Vec::new();
    let mut used_ids = std::collections::BTreeSet::new();
    for (section, line) in lines_in_sections(brief) {
        let lists_steps = ["reproduc", "steps", "tried", "재현"].iter().any(|word| section.contains(word));
        let (mut id, text) = match (LINE_WITH_ID.captures(&line), NUMBERED_LINE.captures(&line)) {
            (Some(named), _) => (named[1].to_owned(), named[2].to_owned()),
            (None, Some(item)) if !lists_steps => (format!("R{}", &item[1]), item[2].to_owned()),
            _ => continue,
        };
        if used_ids.contains(&id) {
            id = format!("{id}-{}", found.len() + 1);
        }
        used_ids.insert(id.clone());
        found.push(Requirement { id, text: text.trim().chars().take(300).collect() });
    }
    found
}

/// Ticket ids count only where the brief calls them tickets: `UTF-8` and `SHA-256` look the same.
pub fn tickets(brief: &str) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for (section, line) in lines_in_sections(brief) {
        let ids_in = |text: &str| TICKET.find_iter(text).map(|id| id.as_str().to_owned()).collect::<Vec<_>>();
        if let Some(label) = TICKET_LABEL.captures(&line) {
            // Directly after the label, even `8852` and `pay-7` must be ticket ids.
            for listed in label[1].split([',', ';']).map(|listed| listed.trim_matches([' ', '\t', '*', '`']))
            {
                found.extend(if BARE_ID.is_match(listed) { vec![listed.to_owned()] } else { ids_in(listed) });
            }
        } else if TICKET_LABEL.is_match(&section) && STARTS_WITH_TICKET.is_match(&line) {
            found.extend(ids_in(line.split([':', '—', '(']).next().unwrap_or(&line)));
        } else {
            found.extend(TICKET_MENTION.captures_iter(&line).flat_map(|mention| ids_in(&mention[1])));
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    found.retain(|ticket| seen.insert(ticket.clone()));
    found
}

pub fn mentions(text: &str, id: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    // `R1-4` is the first item of a second list, and not `R1`.
    let id_continues = |rest: &str| {
        rest.starts_with(is_word)
            || rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let (text, id) = (text.to_lowercase(), id.to_lowercase());
    text.match_indices(&id)
        .any(|(at, _)| !text[..at].ends_with(is_word) && !id_continues(&text[at + id.len()..]))
}

pub fn is_addressed(id: &str, results: &[&Analysis]) -> bool {
    results.iter().any(|result| {
        let claim_texts = result
            .findings
            .iter()
            .flat_map(|claim| claim.ticket_ids.iter().chain([&claim.summary, &claim.detail]));
        result.addresses.iter().chain([&result.summary]).chain(claim_texts).any(|text| mentions(text, id))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRIEF: &str = "# Refunds\nTickets: PAY-7, PAY-9\nUse UTF-8.\n\n## Steps to reproduce\n1. Pay\n\n\
        ## Requirements\n<!--\n9. an example\n-->\n1. Refund in full\n2) Keep the fee\n- **REQ-7:** Log it\n```\n3. code\n```\n";

    #[test]
    fn requirements_and_tickets_are_found_only_where_they_are_meant() {
        let ids: Vec<_> = requirements(BRIEF).into_iter().map(|found| (found.id, found.text)).collect();
        let expected = [("R1", "Refund in full"), ("R2", "Keep the fee"), ("REQ-7", "Log it")];
        assert_eq!(ids, expected.map(|(id, text)| (id.to_owned(), text.to_owned())));
        assert_eq!(tickets(BRIEF), ["PAY-7", "PAY-9"]);
    }

    #[test]
    fn what_only_looks_like_a_ticket_is_none() {
        for (brief, expected) in [
            ("# Support tickets get lost\nThey are UTF-8, hashed with SHA-256.", &[][..]),
            ("Tickets:\n\nThe export is not ISO-8601.", &[]),
            ("## Tickets\n- PAY-7: the export is not UTF-8\n- #12\n## Notes\n- SHA-256", &["PAY-7", "#12"]),
            ("**Tickets:** 8852, pay-9; PAY-7 (the first report)", &["8852", "pay-9", "PAY-7"]),
            ("As tickets PAY-7 and PAY-9 say, it is not UTF-8.", &["PAY-7", "PAY-9"]),
            ("~~~\n```\nTickets: PAY-7\n~~~", &[]),
        ] {
            assert_eq!(tickets(brief), expected, "{brief}");
        }
    }

    #[test]
    fn a_longer_id_does_not_address_a_shorter_one() {
        let result = Analysis {
            summary: "R12 and R1-4 hold; see PAY-70".into(),
            addresses: vec!["R2".into()],
            ..Default::default()
        };
        let addressed = ["R1", "R2", "R12", "PAY-7"].map(|id| is_addressed(id, &[&result]));
        assert_eq!(addressed, [false, true, true, false]);
    }
}
