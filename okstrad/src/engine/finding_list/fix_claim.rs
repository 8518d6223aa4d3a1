//! Tells whether what a worker cites can be the fix of a finding that has no test.

use std::collections::BTreeSet;

use super::Listed;
use super::anchor::{Fit, Spot};
use super::identity::words;
use super::range::Range;
use crate::engine::evidence::{COMMON_WORDS, Citation, citations};

const COMMENT_MARKS: [&str; 3] = ["# ", "//", "/*"];
const SHORTEST_NAME: usize = 3;

/// The words of a finding's code, summary and suggestion, without those that any code has.
fn names(listed: &Listed) -> BTreeSet<String> {
    let finding = &listed.finding;
    let code = citations(&finding.evidence).filter_map(|cited| cited.excerpt.as_deref()).flat_map(str::lines);
    let texts = code.chain([finding.summary.as_str(), finding.suggestion.as_str()]);
    let common = words(COMMON_WORDS);
    texts.flat_map(words).filter(|word| word.len() >= SHORTEST_NAME && !common.contains(word)).collect()
}

fn is_a_comment(line: &str) -> bool {
    COMMENT_MARKS.iter().any(|mark| line.trim_start().starts_with(*mark))
}

impl Range {
    /// A cited line must be one of the finding's own, be code beside them, or share a name with the finding. Either
    /// that line or the finding's own must have changed since it was raised.
    pub(super) fn shows_a_fix(&self, listed: &Listed, cited: &Citation) -> bool {
        let spots: Vec<_> = listed.anchors.iter().map(|anchor| anchor.follow(&self.after)).collect();
        // Nothing is left of the code that it is about.
        if spots.first().is_some_and(|spot| spot.fit == Fit::Gone) {
            return true;
        }
        let was_edited = spots.iter().any(|spot| spot.fit != Fit::Intact);
        let names = names(listed);
        let shares_a_name = |text: &str| !names.is_disjoint(&words(text));
        let excerpt: Vec<_> = cited.excerpt.as_deref().unwrap_or_default().lines().collect();
        let line = cited.line.filter(|_| cited.side.is_none());
        let (Some(line), Some(file)) = (line, self.after.get(&cited.path)) else {
            return was_edited && excerpt.iter().copied().any(shares_a_name);
        };
        let end_line = cited.end_line.unwrap_or(line);

        let here: Vec<&Spot> =
            spots.iter().filter(|spot| spot.path == cited.path && spot.fit != Fit::Gone).collect();
        let is_its_own = |at: usize| here.iter().any(|spot| (spot.line..=spot.end_line).contains(&at));
        // A finding about deleted code has no lines to be beside.
        let is_in_its_file =
            spots.is_empty() && citations(&listed.finding.evidence).any(|own| own.path == cited.path);
        let bears_on_it = |at: usize| {
            let text = excerpt.get(at - line).copied().unwrap_or_default();
            let is_near = is_in_its_file || here.iter().any(|spot| file.is_beside(at, spot));
            is_its_own(at) || (!is_a_comment(text) && (is_near || shares_a_name(text)))
        };
        if was_edited {
            return (line..=end_line).any(bears_on_it);
        }
        if let Some(then) =
            self.earlier.get(&listed.raised_on.content).and_then(|files| files.get(&cited.path))
        {
            return file.changed_lines(line, end_line, Some(then)).into_iter().any(bears_on_it);
        }
        // The file is new or renamed, or the code that the finding was raised on has been freed.
        let since_the_base = file.changed_lines(line, end_line, self.before.get(&cited.path));
        since_the_base.into_iter().any(|at| !is_its_own(at) && bears_on_it(at))
    }
}
