//! One finding in full, as `okstra show` prints it.

use super::{Length, Page, Style, Writer};
use crate::engine::finding_list::{FindingState, HistoryEntry};
use crate::report::view::FindingView;
use crate::report::{Labels, ReportedFinding};

pub fn render(finding: &ReportedFinding, history: &[HistoryEntry], style: Style) -> String {
    let labels = Labels::ENGLISH;
    let mut writer = Writer { page: Page::new(style), labels, length: Length::Whole };
    let label = finding.label();
    let mut view = FindingView { id: &label, ..FindingView::of(finding, None, Vec::new(), &[], labels) };
    if let Some(test) = view.test.as_mut().filter(|_| finding.state == Some(FindingState::Fixed)) {
        test.result = "Its own test, as it ran before the fix:".into();
    }
    writer.finding(&view);
    let line = |entry: &HistoryEntry| {
        let by = entry.run.as_ref().map_or("by you".into(), |run| format!("in run {run}"));
        format!("{:.10} {} {by}: {}", entry.at.to_string(), entry.what, entry.note)
    };
    writer.list("History", &history.iter().map(line).collect::<Vec<_>>());
    writer.page.finish()
}
