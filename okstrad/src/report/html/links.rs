//! Turns mentions of the report's ids into links to their elements on the page.

use std::collections::HashSet;

use minijinja::HtmlEscape;
use serde::Serialize;

use crate::report::Report;
use crate::report::view::View;

#[derive(Default, Serialize)]
pub struct Targets {
    #[serde(skip)]
    known: HashSet<String>,
    /// The element id of each finding.
    findings: Vec<String>,
    /// The element id of each row, if it has one, by section.
    rows: Vec<Vec<Option<String>>>,
}

fn is_part_of_an_id(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._".contains(c)
}

/// The page's own element ids are in lower case, so no row can take one of them.
fn is_an_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.ends_with(|c: char| c.is_ascii_digit())
        && text.chars().all(is_part_of_an_id)
}

impl Targets {
    pub fn of(view: &View, report: &Report) -> Self {
        let mut targets = Self::default();
        for (finding, number) in view.findings.iter().zip(1..) {
            // A gate's id may hold a path, and two stages can fail the same gate.
            let element_id = targets.register(finding.id).unwrap_or(format!("finding-{number}"));
            targets.findings.push(element_id);
            let pieces = finding.evidence.iter().chain(finding.votes.iter().flat_map(|vote| &vote.evidence));
            targets.known.extend(pieces.filter_map(|piece| piece.id).chain(finding.anchor).map(String::from));
        }
        let stages = super::drawings::stage_graph(report).into_iter().flat_map(|graph| graph.nodes);
        targets.known.extend(stages.map(|node| format!("stage-{}", node.number)));
        for section in &view.sections {
            let rows = section.rows.iter().map(|row| targets.register(&row.cells.first()?.text)).collect();
            targets.rows.push(rows);
        }
        targets
    }

    fn register(&mut self, id: &str) -> Option<String> {
        (is_an_id(id) && self.known.insert(id.into())).then(|| id.into())
    }

    /// Escapes `text` as HTML, with known ids as links, and backtick spans within a line as code.
    pub fn linked(&self, text: &str) -> String {
        let mut html = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let pieces: Vec<_> = line.split('`').collect();
            if pieces.len() % 2 == 0 || pieces.iter().skip(1).step_by(2).any(|piece| piece.is_empty()) {
                self.add_words(line, &mut html);
                continue;
            }
            for (at, piece) in pieces.iter().enumerate() {
                if at % 2 == 1 {
                    html += &format!("<code>{}</code>", HtmlEscape(piece));
                } else {
                    self.add_words(piece, &mut html);
                }
            }
        }
        html
    }

    fn add_words(&self, text: &str, html: &mut String) {
        let (mut written, mut at) = (0, 0);
        for word in text.split_inclusive(|c| !is_part_of_an_id(c)) {
            let id = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
            let is_in_a_path = text[..at].ends_with('/') && !is_an_id(id);
            if !is_in_a_path && id.ends_with(|c: char| c.is_ascii_digit()) && self.known.contains(id) {
                *html += &format!("{}<a href=\"#{id}\">{id}</a>", HtmlEscape(&text[written..at]));
                written = at + id.len();
            }
            at += word.len();
        }
        *html += &HtmlEscape(&text[written..]).to_string();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_known_ids_become_links_and_the_rest_is_escaped() {
        let mut targets = Targets::default();
        assert_eq!(
            ["G-001", "G-001", "verdict", "X\"1"].map(|id| targets.register(id).is_some()),
            [true, false, false, false]
        );
        let link = r##"<a href="#G-001">G-001</a>"##;
        assert_eq!(
            targets.linked("(G-001). G-001은 G-0011 xG-001 <b>"),
            format!("({link}). {link}은 G-0011 xG-001 &lt;b&gt;")
        );
        assert_eq!(targets.linked("`<G-001>` a\n` b\n```"), "<code>&lt;G-001&gt;</code> a\n` b\n```");
    }
}
