//! Draws `okstra watch`. It fits in 80 columns, and extra width goes to titles and summaries.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{HighlightSpacing, Paragraph, Row, Table, TableState, Wrap};

use super::state::{Page, Section, State};
use crate::commands::runs::overview::{FindingNow, RunNow, RunRow, WorkerNow};
use crate::engine::convergence::Class;
use crate::engine::finding_list::FindingState;
use crate::engine::results::{Severity, Verdict};
use crate::engine::run::RunStatus;
use crate::support::clock;
use crate::support::text::{self, clip, count, one_line};
use crate::tui::labels;
use crate::tui::pager::Lines;
use crate::workers::job::JobDir;

const LIST_KEYS: &str = "↑↓ move  tab section  enter open  l log  r report  o browser  c cancel  q quit";
const FINDING_KEYS: &str = "↑↓ move  tab section  enter show  f fix  d dismiss  u undo  r report  q quit";
const FIX_KEYS: &str = "↑↓ scroll  space/b page  a apply to the working files  q back";
const PAGE_KEYS: &str = "↑↓ scroll  space/b page  g/G top/end  q back";
/// Columns that are only shown on a screen this wide.
const WIDE: u16 = 120;
const GAP: u16 = 2;
const MARK: &str = "› ";

pub fn draw(state: &mut State, frame: &mut Frame, connected: bool) {
    let prompt = state.cancelling.as_ref().map(|run| format!("Cancel run {run}? It cannot be resumed. y/n"));
    let reason = state
        .dismissing
        .as_ref()
        .map(|(finding, why)| format!("Why is #{} dismissed? {why}_", finding.number));
    let footer = prompt.or(reason).or(state.notice.as_deref().map(one_line));
    let foot_rows = footer.as_ref().map_or(1, |footer| rows_for(footer, frame.area()));
    let [head, body, foot] = Layout::vertical([Length(1), Fill(1), Length(foot_rows)]).areas(frame.area());
    frame.render_widget(headline(state, connected), head);
    let keys = match &state.page {
        Some(_) if state.ready_fix.is_some() => FIX_KEYS,
        Some(_) => PAGE_KEYS,
        None if state.listed_finding().is_some() => FINDING_KEYS,
        None => LIST_KEYS,
    };
    let footer = footer.map_or(keys.dim(), |footer| footer.yellow().bold());
    frame.render_widget(Paragraph::new(footer).wrap(Wrap { trim: true }), foot);

    let Some((page, pager)) = &mut state.page else { return draw_lists(state, frame, body) };
    match page {
        Page::Text(title, lines) => {
            let area = titled(frame, body, title, "");
            pager.draw(frame, area, lines);
        }
        Page::Log(id, transcript) => {
            let worker = state.detail.iter().flat_map(|run| &run.workers).find(|each| each.worker == *id);
            let area = titled(frame, body, &format!("Log of {id}"), "`okstra logs` has all of it");
            pager.draw(frame, area, &worker.map(|worker| transcript.lines(worker)).unwrap_or_default());
        }
    }
}

fn rows_for(text: &str, area: Rect) -> u16 {
    (1 + Span::raw(text).width() / usize::from(area.width.saturating_sub(12).max(1))).min(3) as u16
}

fn headline(state: &State, connected: bool) -> Line<'static> {
    let mut line = Line::from(" okstra ".bold().reversed());
    for status in [RunStatus::Running, RunStatus::Waiting] {
        let runs = state.runs.iter().flatten().filter(|row| row.state == status).count();
        line.extend(
            (runs > 0)
                .then(|| [format!("  {runs} ").into(), labels::run_state(status)])
                .into_iter()
                .flatten(),
        );
    }
    line.extend((!connected).then(|| format!("  {}", labels::NO_DAEMON).yellow().bold()));
    line
}

/// Draws a rule with a title across the top of `area`, and returns the rest.
fn titled(frame: &mut Frame, area: Rect, title: &str, aside: &str) -> Rect {
    let [top, rest] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let width = usize::from(area.width);
    let aside =
        if aside.is_empty() { Span::raw("") } else { Span::raw(format!(" {} ", clip(aside, width * 2 / 3))) };
    let title = Span::raw(format!(" {} ", clip(title, width.saturating_sub(aside.width() + 4)))).bold();
    let rule = "─".repeat(width.saturating_sub(1 + title.width() + aside.width()));
    frame.render_widget(Line::from(vec!["─".dim(), title, rule.dim(), aside]), top);
    rest
}

/// Each column is as wide as its cells, up to its limit. The one with no limit may have the rest.
fn list(
    frame: &mut Frame,
    area: Rect,
    limits: &[Option<u16>],
    rows: Vec<Vec<Line<'static>>>,
    at: Option<usize>,
    focused: bool,
) {
    let widest =
        |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(1000) as u16;
    let fixed: Vec<_> = limits
        .iter()
        .enumerate()
        .map(|(column, limit)| limit.map(|limit| widest(column).min(limit)))
        .collect();
    let shown: Vec<_> = (0..limits.len()).filter(|column| fixed[*column] != Some(0)).collect();
    let taken = shown.iter().map(|column| fixed[*column].unwrap_or(0) + GAP).sum::<u16>();
    let rest = area.width.saturating_sub(taken);
    let widths: Vec<_> =
        fixed.iter().enumerate().map(|(column, fixed)| fixed.unwrap_or(rest.min(widest(column)))).collect();
    let width = |column: &usize| widths[*column];
    let fitted = |cell: &Line<'static>, width: u16| match cell.width() <= width.into() {
        true => cell.clone(),
        false => Line::styled(clip(&cell.to_string(), width.into()), cell.spans[0].style),
    };
    let rows =
        rows.iter().map(|row| Row::new(shown.iter().map(|column| fitted(&row[*column], width(column)))));
    let table = Table::new(rows, shown.iter().map(|column| Length(width(column))))
        .column_spacing(GAP)
        .highlight_symbol(if focused { MARK } else { "· " })
        .highlight_spacing(HighlightSpacing::Always)
        .row_highlight_style(if focused { Style::new().bold() } else { Style::new() });
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(at));
}

fn cell(text: &str) -> Line<'static> {
    clip(text, 400).into()
}

fn draw_lists(state: &State, frame: &mut Frame, area: Rect) {
    let Some(runs) = &state.runs else { return };
    if runs.is_empty() {
        let advice = "\n  No runs yet. Start one with `okstra run`, or try `okstra demo`.";
        return frame.render_widget(Paragraph::new(advice), area);
    }
    let run_rows = (runs.len() as u16).min((area.height / 4).max(1));
    let [top, rest] = Layout::vertical([Length(run_rows), Fill(1)]).areas(area);
    let when_wide = |limit| Some(if area.width >= WIDE { limit } else { 0 });
    let limits = [
        Some(12),
        Some(9),
        None,
        when_wide(48),
        when_wide(32),
        Some(if area.width >= WIDE { 32 } else { 18 }),
        when_wide(24),
        Some(14),
        Some(4),
    ];
    list(
        frame,
        top,
        &limits,
        runs.iter().map(|row| run_row(row, area.width >= WIDE)).collect(),
        state.selected_at(),
        state.section == Section::Runs,
    );
    state.detail.iter().for_each(|detail| draw_run(state, detail, frame, rest));
}

fn run_row(row: &RunRow, is_wide: bool) -> Vec<Line<'static>> {
    let verdict = match (row.verdict, row.open_findings) {
        (Some(verdict), Some(open @ 1..)) => format!("{verdict}, {open} open"),
        (Some(verdict), _) => verdict.to_string(),
        // A narrow screen has no column for the type.
        (None, _) if !is_wide => row.task_type.to_string(),
        (None, _) => String::new(),
    };
    let age = row.updated_at.as_ref().and_then(|moment| moment.parse().ok()).map(clock::age);
    let usage = &row.token_usage;
    let shown_if = |is_known: bool, figure: String| {
        if is_known && usage.calls > 0 { cell(&figure) } else { Line::default() }
    };
    vec![
        cell(row.run.as_str()),
        labels::run_state(row.state).into(),
        cell(&row.title),
        cell(&row.task_key),
        cell(row.task_type.as_str()),
        cell(&verdict),
        shown_if(!usage.is_unknown(), format!("{} tokens", usage.tokens())),
        shown_if(usage.has_a_cost(), usage.cost()),
        cell(&age.unwrap_or_default()),
    ]
}

fn draw_run(state: &State, run: &RunNow, frame: &mut Frame, area: Rect) {
    let usage = &run.row.token_usage;
    let spent = format!("{}, tokens {}, cost {}", count(usage.calls, "call"), usage.tokens(), usage.cost());
    let area = titled(frame, area, &run.row.task_key, if usage.calls > 0 { &spent } else { "" });
    let message = run.message.as_deref().map(one_line);
    let progress_rows = message.as_ref().map_or(1, |message| rows_for(message, area));
    let worker_rows = (run.workers.len() as u16).min((area.height / 2).max(1));
    let [progress, workers, findings] =
        Layout::vertical([Length(progress_rows), Length(worker_rows), Fill(1)]).areas(area);

    let filled = (run.phase.progress.clamp(0.0, 1.0) * 20.0) as usize;
    let bar = vec![
        "  ".into(),
        "━".repeat(filled).cyan(),
        "─".repeat(20 - filled).dim(),
        format!("  {}", run.phase.phase).into(),
    ];
    let progress_text = message.map_or(Line::from(bar), |message| message.yellow().into());
    frame.render_widget(Paragraph::new(progress_text).wrap(Wrap { trim: false }), progress);
    let rows = run.workers.iter().map(worker_row).collect();
    list(
        frame,
        workers,
        &[Some(16), Some(16), Some(9), Some(7), None],
        rows,
        Some(state.worker),
        state.section == Section::Workers,
    );

    let findings = titled(
        frame,
        findings,
        &count(run.findings.len(), "finding"),
        "✓ upheld  ~ caveat  ✗ refuted  ? unsure",
    );
    let limits = [
        Some(6),
        Some(8),
        None,
        Some(if area.width >= WIDE { 40 } else { 0 }),
        Some(10),
        Some(area.width / 4),
    ];
    let at = (state.section == Section::Findings).then_some(state.finding);
    list(frame, findings, &limits, run.findings.iter().map(finding_row).collect(), at, true);
}

fn worker_row(worker: &WorkerNow) -> Vec<Line<'static>> {
    let name = cell(worker.worker.as_str());
    let Some(attempt) = worker.attempts.last() else {
        return vec![name, Line::default(), "idle".dim().into(), Line::default(), Line::default()];
    };
    let activity = match labels::is_running(attempt) {
        true => std::fs::read_to_string(JobDir::new(attempt.logs.clone()).activity()).unwrap_or_default(),
        false => labels::outcome(attempt),
    };
    let state = labels::attempt_state(attempt.row.state).into();
    vec![name, cell(&attempt.row.dispatch_kind), state, cell(&labels::elapsed(attempt)), cell(&activity)]
}

fn class_label(class: Option<Class>) -> Span<'static> {
    match class {
        None => "open".dim(),
        Some(Class::FullConsensus) => "consensus".green(),
        Some(Class::PartialConsensus) => "partial".green(),
        Some(Class::Contested) => "contested".yellow(),
        Some(Class::WorkerUnique) => "refuted".dim(),
        Some(Class::Unverified) => "unverified".into(),
    }
}

fn sign(verdict: Verdict) -> (&'static str, Color) {
    match verdict {
        Verdict::Survives => ("✓", Color::Green),
        Verdict::SurvivesWithCaveat => ("~", Color::Green),
        Verdict::Refuted => ("✗", Color::Red),
        Verdict::Unverifiable => ("?", Color::Yellow),
    }
}

fn finding_row(finding: &FindingNow) -> Vec<Line<'static>> {
    let color = match finding.severity {
        Severity::Critical | Severity::High => Color::Red,
        Severity::Medium => Color::Yellow,
        Severity::Low | Severity::Info => Color::Cyan,
    };
    let latest: std::collections::BTreeMap<_, _> =
        finding.votes.iter().map(|vote| (&vote.worker, vote.verdict)).collect();
    let signs = latest.values().map(|verdict| sign(*verdict)).map(|(sign, color)| sign.fg(color));
    vec![
        cell(&finding.number.map_or(finding.id.to_string(), |number| format!("#{number}"))),
        finding.severity.as_str().fg(color).into(),
        cell(&finding.summary),
        cell(finding.location.as_deref().unwrap_or_default()),
        match finding.state {
            Some(state @ (FindingState::Fixed | FindingState::Dismissed)) => state.as_str().dim().into(),
            _ => class_label(finding.classification).into(),
        },
        signs.collect(),
    ]
}

pub fn finding_page(finding: &FindingNow) -> Lines {
    let authors: Vec<_> = finding.authors.iter().map(|author| author.as_str()).collect();
    let place = finding.location.as_ref().map(|location| format!(", at {location}")).unwrap_or_default();
    let facts = format!(
        "{}, {}{place}; raised by {}",
        finding.severity,
        class_label(finding.classification),
        authors.join(", ")
    );
    let mut lines =
        vec![(format!("{} {}", finding.id, finding.summary), Style::new().bold()), (facts, Style::new())];
    for vote in &finding.votes {
        let (sign, color) = sign(vote.verdict);
        let head = format!("{sign} {} in round {}: {}", vote.worker, vote.round, vote.verdict);
        lines.extend([
            (String::new(), Style::new()),
            (head, Style::new().fg(color)),
            (vote.reason.clone(), Style::new()),
        ]);
    }
    lines.into_iter().map(|(line, style)| (text::one_line(&line), style)).collect()
}
