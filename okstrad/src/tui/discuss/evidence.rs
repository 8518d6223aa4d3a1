//! The Evidence tab: what is new, what is disputed, and the evidence for each claim.

use ratatui::style::Style;

use super::view::View;
use crate::engine::discussion::wording::{self, names};
use crate::engine::discussion::{Author, Body, Claim, Discussion, Entry, TypedEntry, position};
use crate::engine::results::Verdict;

/// A paragraph, which is wrapped at its indent.
pub struct TextBlock {
    pub indent: usize,
    pub text: String,
    pub style: Style,
}

#[derive(Default)]
pub struct Page(pub Vec<TextBlock>);

impl Page {
    pub fn add(&mut self, indent: usize, style: Style, text: impl AsRef<str>) {
        let lines = text.as_ref().lines().map(|line| {
            let own = line.trim_start_matches(' ');
            TextBlock { indent: indent + line.len() - own.len(), text: own.into(), style }
        });
        self.0.extend(lines);
    }

    fn heading(&mut self, title: impl AsRef<str>) {
        if !self.0.is_empty() {
            self.add(0, Style::new(), " ");
        }
        self.add(0, Style::new().bold().cyan(), title);
    }

    /// One of the engine's Markdown texts.
    pub fn of_markdown(text: &str) -> Self {
        let mut page = Self::default();
        for line in text.lines().filter(|line| !line.is_empty()) {
            match line.strip_prefix("## ").or(line.strip_prefix("# ")) {
                Some(title) => page.heading(title),
                None => page.add(0, Style::new(), line),
            }
        }
        page
    }

    fn claim(&mut self, (entry, claim): TypedEntry<Claim>) {
        let plain = Style::new();
        self.add(0, plain.bold(), format!("{} {}", entry.id, claim.summary));
        self.add(2, plain.dim(), format!("{}; raised by {}", claim.class_label(), names(&claim.raised_by)));
        self.add(2, plain, &claim.detail);
        claim.evidence.iter().for_each(|piece| self.add(2, plain.dim(), wording::evidence(piece)));
        for vote in claim.votes.iter().filter(|vote| claim.is_disputed() || vote.verdict != Verdict::Survives)
        {
            let (stance, style) = match vote.verdict {
                Verdict::Refuted => ("disagrees", plain.yellow()),
                Verdict::SurvivesWithCaveat => ("agrees, but", plain),
                _ => ("agrees", plain),
            };
            self.add(2, style, format!("{} {stance}: {}", vote.worker, vote.reason));
            vote.evidence.iter().for_each(|piece| self.add(4, plain.dim(), wording::evidence(piece)));
        }
    }

    /// What the workers would decide, and what they still want to know.
    fn positions(&mut self, discussion: &Discussion) {
        let sides = discussion.current_sides();
        if sides.is_empty() {
            return;
        }
        self.heading(position::title(sides.len()));
        for (_, side) in sides {
            self.add(0, Style::new().bold(), side.heading());
            self.add(2, Style::new(), &side.position.reason);
        }
        let asked: Vec<_> =
            discussion.open_questions().filter(|(_, asked)| asked.to == Author::User).collect();
        if !asked.is_empty() {
            self.heading("They ask");
            asked.iter().for_each(|(entry, asked)| {
                self.add(0, Style::new(), format!("{}: {}", entry.author, asked.text))
            });
        }
    }

    fn conclusion(&mut self, view: &View) {
        let Some((entry, revision)) = view.discussion.completion() else { return };
        self.heading(format!("Revision {}", entry.id));
        self.add(
            0,
            Style::new(),
            format!("Direction: {}\nAccepted risk: {}", revision.direction, revision.risk),
        );
        for row in &view.unregistered {
            let why = format!("{} is not in the Memory Book: {}", row.revision, row.reason);
            self.add(0, Style::new().yellow(), format!("{why}\n  {}", row.next));
        }
        for (row, link) in view.links.iter().zip(view.discussion.links()) {
            self.heading(format!(
                "{} follows {}: {}",
                link.target.key, link.binding.revision, row.link.status
            ));
            let impact =
                view.discussion.impact_on(&link).filter(|impact| impact.touched).map(|impact| impact.text());
            let changes =
                impact.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with(['-', ' ']));
            changes.for_each(|line| self.add(0, Style::new(), line));
            self.add(0, Style::new().dim(), format!("Next: {}", row.next));
        }
    }
}

fn is_a_workers_answer(entry: &Entry) -> bool {
    matches!((&entry.author, &entry.body), (Author::Worker(_), Body::Answer { .. }))
}

/// Changes when there is something new to read from the top.
pub fn news_count(view: &View) -> usize {
    let is_news = |entry: &&Entry| {
        is_a_workers_answer(entry) || matches!(entry.body, Body::CycleClosed { .. } | Body::Revision(_))
    };
    view.discussion.entries().iter().filter(is_news).count()
}

pub fn page(view: &View) -> Page {
    let (discussion, mut page) = (&view.discussion, Page::default());
    page.conclusion(view);
    let recent = discussion.entries().iter().rev();
    let recent =
        recent.take_while(|entry| !matches!(entry.body, Body::CycleClosed { .. } | Body::Revision(_)));
    for entry in recent.filter(|entry| is_a_workers_answer(entry)) {
        let Body::Answer { question, text } = &entry.body else { continue };
        let asked = discussion.question(question).map(|(_, question)| wording::single_line(&question.text));
        page.heading(format!("{} on: {}", entry.author, asked.unwrap_or_default()));
        page.add(0, Style::new(), text);
    }
    page.positions(discussion);
    let mut claims = discussion.current_claims();
    claims.sort_by_key(|(_, claim)| std::cmp::Reverse(claim.cycle));
    let (disputed, others): (Vec<_>, Vec<_>) = claims.into_iter().partition(|(_, claim)| claim.is_disputed());
    for (title, claims) in [("Disagreements", disputed), ("Findings", others)] {
        if !claims.is_empty() {
            page.heading(format!("{title} ({})", claims.len()));
            claims.into_iter().for_each(|claim| page.claim(claim));
        }
    }
    for (entry, research) in discussion.research().filter(|(_, own)| own.cycle == discussion.cycles()) {
        if !research.summary.is_empty() || !research.missing.is_empty() {
            page.heading(format!("{} in short", entry.author));
            page.add(0, Style::new(), &research.summary);
            research
                .missing
                .iter()
                .for_each(|what| page.add(0, Style::new().dim(), format!("It lacked: {what}")));
        }
    }
    if page.0.is_empty() {
        let why = if discussion.last_cycle_closed().is_some() {
            "The workers found nothing."
        } else {
            "No research is in yet."
        };
        page.add(0, Style::new().dim(), format!("{why} Findings and disagreements will be shown here."));
    }
    page
}
