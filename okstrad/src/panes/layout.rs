//! Plans the layout, with no I/O: panes go in one column, split off from the right of the lead's pane.

/// The share of its width that the lead keeps.
const LEAD_SHARE: f64 = 0.6;
const LEAD_COLUMNS: f64 = 40.0;
const WORKER_COLUMNS: f64 = 30.0;
/// A title and two lines.
const WORKER_ROWS: f64 = 3.0;

/// In the terminal's own unit: cells in tmux, and points in cmux.
#[derive(Clone, Debug, PartialEq)]
pub struct Pane {
    pub id: String,
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Debug)]
pub struct Window {
    pub lead: Pane,
    pub others: Vec<Pane>,
    pub cell_width: f64,
    pub cell_height: f64,
    /// Between two panes.
    pub border: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Width,
    Height,
}

/// Moves the pane's right or bottom edge.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub pane: String,
    pub axis: Axis,
    pub size: f64,
}

/// The new pane takes the right or the bottom of `pane`.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub pane: String,
    pub axis: Axis,
    pub kept: f64,
    pub given: f64,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub make_room: Vec<Resize>,
    pub split: Split,
    /// The lead's width after the split.
    pub lead_width: f64,
}

fn near(a: f64, b: f64, cell: f64) -> bool {
    (a - b).abs() < cell / 2.0
}

impl Window {
    /// The topmost of `ours` and those stacked directly under it. One that the user has moved or split ends it,
    /// since sizing past that point would size the user's panes.
    fn column(&self, ours: &[String]) -> Vec<&Pane> {
        let mut panes: Vec<_> = self.others.iter().filter(|pane| ours.contains(&pane.id)).collect();
        panes.sort_by(|a, b| a.top.total_cmp(&b.top));
        let stacked = |above: &&Pane, below: &&Pane| {
            near(above.left, below.left, self.cell_width)
                && near(above.width, below.width, self.cell_width)
                && near(above.top + above.height + self.border, below.top, self.cell_height)
        };
        panes.chunk_by(stacked).next().unwrap_or_default().to_vec()
    }

    /// The heights of `count` panes that fill the column. All but the last are whole rows.
    fn heights(&self, column: &[&Pane], count: usize) -> Vec<f64> {
        let whole =
            column.iter().map(|pane| pane.height + self.border).sum::<f64>() - self.border * count as f64;
        let rows = (whole / self.cell_height) as usize;
        let share = |at: usize| (rows / count + usize::from(at < rows % count)) as f64 * self.cell_height;
        let mut heights: Vec<_> = (0..count - 1).map(share).collect();
        heights.push(whole - heights.iter().sum::<f64>());
        heights
    }

    /// From the top down, and never the last, whose bottom edge may be one of the user's panes' too.
    fn resizes(&self, column: &[&Pane], heights: &[f64]) -> Vec<Resize> {
        let sized = column.iter().zip(heights).take(column.len() - 1);
        sized
            .skip_while(|(pane, height)| near(pane.height, **height, self.cell_height))
            .map(|(pane, height)| Resize { pane: pane.id.clone(), axis: Axis::Height, size: *height })
            .collect()
    }

    /// An error says why there is no room.
    pub fn plan_to_add(&self, ours: &[String]) -> Result<Plan, String> {
        let column = self.column(ours);
        let Some(last) = column.last() else { return self.plan_first() };
        let heights = self.heights(&column, column.len() + 1);
        let (kept, given) = (heights[column.len() - 1], heights[column.len()]);
        if given < WORKER_ROWS * self.cell_height {
            return Err(format!("the window is too short for more than {} panes", column.len()));
        }
        Ok(Plan {
            make_room: self.resizes(&column, &heights),
            split: Split { pane: last.id.clone(), axis: Axis::Height, kept, given },
            lead_width: self.lead.width,
        })
    }

    fn plan_first(&self) -> Result<Plan, String> {
        let room = self.lead.width - self.border;
        let (columns, rows) =
            ((room / self.cell_width).floor(), (self.lead.height / self.cell_height).floor());
        if columns < LEAD_COLUMNS + WORKER_COLUMNS || rows < WORKER_ROWS {
            let needed = LEAD_COLUMNS + WORKER_COLUMNS + (self.border / self.cell_width).ceil();
            let has = (self.lead.width / self.cell_width).floor();
            return Err(format!(
                "this pane is too small to split: {has}x{rows}, where {needed}x{WORKER_ROWS} is needed"
            ));
        }
        let kept =
            (columns * LEAD_SHARE).round().clamp(LEAD_COLUMNS, columns - WORKER_COLUMNS) * self.cell_width;
        let split = Split { pane: self.lead.id.clone(), axis: Axis::Width, kept, given: room - kept };
        Ok(Plan { make_room: Vec::new(), split, lead_width: kept })
    }

    pub fn even_out(&self, ours: &[String]) -> Vec<Resize> {
        let column = self.column(ours);
        if column.is_empty() {
            Vec::new()
        } else {
            self.resizes(&column, &self.heights(&column, column.len()))
        }
    }

    pub fn resize_lead(&self, width: f64) -> Option<Resize> {
        let resize = Resize { pane: self.lead.id.clone(), axis: Axis::Width, size: width };
        (!near(self.lead.width, width, self.cell_width)).then_some(resize)
    }

    /// The lead's width once only `staying` are left. `None` if none of `ours` is beside it.
    pub fn lead_width_keeping(&self, ours: &[String], staying: &[String]) -> Option<f64> {
        let (column, lead) = (self.column(ours), &self.lead);
        let (first, last) = (column.first()?, column.last()?);
        let empties = !column.iter().any(|pane| staying.contains(&pane.id))
            && near(first.top, lead.top, self.cell_height)
            && near(last.top + last.height, lead.top + lead.height, self.cell_height);
        near(lead.left + lead.width + self.border, first.left, self.cell_width)
            .then_some(lead.width + if empties { self.border + first.width } else { 0.0 })
    }
}
