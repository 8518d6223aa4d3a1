//! The geometry of the stage graph and of the timeline.

use serde::Serialize;

use crate::report::Report;
use crate::support::text::duration;

/// The height of a stage's row, in pixels.
const ROW_HEIGHT: usize = 48;

/// One row for each stage, with arcs beside them, so that no edge crosses a title however narrow the screen.
#[derive(Serialize)]
pub struct StageGraph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// SVG paths.
    edges: Vec<String>,
    row: usize,
    /// The x coordinate of the nodes. The arcs lie to the left of it.
    x: usize,
}

#[derive(Serialize)]
pub struct Node<'a> {
    pub number: u32,
    title: &'a str,
    after: &'a [u32],
    /// `None` in a plan.
    status: Option<&'static str>,
    corrections: usize,
}

pub fn stage_graph(report: &Report) -> Option<StageGraph<'_>> {
    let planned = report.phase.plan.iter().flat_map(|stored| stored.plan.live_stages()).map(|stage| Node {
        number: stage.number,
        title: &stage.title,
        after: &stage.depends_on,
        status: None,
        corrections: 0,
    });
    let built = report.phase.stages.iter().map(|row| Node {
        number: row.number,
        title: &row.title,
        after: &row.depends_on,
        status: Some(row.status.as_str()),
        corrections: row.rounds.iter().filter(|round| round.round > 0).count(),
    });
    let nodes: Vec<_> = planned.chain(built).collect();
    let row_of = |number: &u32| nodes.iter().position(|node| node.number == *number);
    let pairs: Vec<_> = (nodes.iter().enumerate())
        .flat_map(|(to, node)| node.after.iter().filter_map(row_of).map(move |from| (from, to)))
        .collect();
    let bulge =
        |from: usize, to: usize| if from.abs_diff(to) > 1 { (8 + 10 * from.abs_diff(to)).min(72) } else { 0 };
    let x = 14 + pairs.iter().map(|(from, to)| bulge(*from, *to) * 3 / 4).max().unwrap_or(0);
    let edge = |(from, to): &(usize, usize)| {
        let ([start, end], out) =
            ([from, to].map(|row| row * ROW_HEIGHT + ROW_HEIGHT / 2), bulge(*from, *to));
        let side = x as isize - out as isize * 5 / 4;
        format!("M{x} {start}C{side} {start} {side} {end} {x} {end}")
    };
    let edges = pairs.iter().map(edge).collect();
    (!nodes.is_empty()).then_some(StageGraph { nodes, edges, row: ROW_HEIGHT, x })
}

#[derive(Serialize)]
pub struct Timeline<'a> {
    lanes: Vec<Lane<'a>>,
    /// The axis labels at the start, the middle and the end.
    ticks: [String; 3],
}

/// A worker's attempts that do not overlap. Those that run side by side take another lane.
#[derive(Serialize)]
struct Lane<'a> {
    worker: &'a str,
    bars: Vec<Bar<'a>>,
    #[serde(skip)]
    free_from: f64,
}

#[derive(Serialize)]
struct Bar<'a> {
    kind: &'a str,
    state: &'static str,
    error: &'a str,
    start: String,
    took: String,
    /// `left` and `width` are percentages of the timeline's width.
    left: String,
    width: String,
}

pub fn timeline(report: &Report) -> Option<Timeline<'_>> {
    let origin = report.attempts.iter().filter_map(|attempt| attempt.started_at).min()?;
    let since = |moment| origin.duration_until(moment).as_secs_f64().max(0.0);
    let ran =
        report.attempts.iter().filter_map(|row| Some((row, since(row.started_at?), since(row.ended_at?))));
    let mut ran: Vec<_> = ran.collect();
    ran.sort_by(|a, b| a.1.total_cmp(&b.1));
    let total_seconds = ran.iter().map(|(.., end)| *end).fold(0.001, f64::max);
    let percent = |seconds: f64| format!("{:.2}", (seconds / total_seconds * 100.0).clamp(0.0, 100.0));
    let mut lanes: Vec<Lane> = Vec::new();
    for worker in report.workers.iter().map(|worker| worker.id.as_str()) {
        for (attempt, start, end) in ran.iter().filter(|(attempt, ..)| attempt.worker.as_str() == worker) {
            let lane = match lanes.iter().position(|lane| lane.worker == worker && lane.free_from <= *start) {
                Some(free) => &mut lanes[free],
                None => lanes.push_mut(Lane { worker, bars: Vec::new(), free_from: 0.0 }),
            };
            lane.free_from = *end;
            lane.bars.push(Bar {
                kind: &attempt.dispatch_kind,
                state: attempt.state.as_str(),
                error: attempt.error.as_deref().unwrap_or(""),
                start: duration(*start),
                took: duration(end - start),
                left: percent(*start),
                width: percent(end - start),
            });
        }
    }
    Some(Timeline { lanes, ticks: ["0".into(), duration(total_seconds / 2.0), duration(total_seconds)] })
}
