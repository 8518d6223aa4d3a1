use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::layout::{Axis, Pane};
use super::*;

/// A lead and one column, in which a failed split costs the lead a tenth of its width.
struct Model {
    window: RefCell<Window>,
    fails: RefCell<bool>,
}

impl Multiplexer for Model {
    fn survey(&self) -> Result<Window> {
        Ok(self.window.borrow().clone())
    }

    fn split(&self, split: &Split, viewer: &Viewer) -> Result<String> {
        let Window { lead, others, border, .. } = &mut *self.window.borrow_mut();
        if *self.fails.borrow() {
            lead.width *= 0.9;
            return Err(pane_error("no"));
        }
        let old = others.last_mut().unwrap_or(lead);
        let mut new = Pane { id: viewer.ticket.clone(), ..old.clone() };
        assert_eq!(old.id, split.pane);
        let (size, start, given) = match split.axis {
            Axis::Width => (&mut old.width, &mut new.left, &mut new.width),
            Axis::Height => (&mut old.height, &mut new.top, &mut new.height),
        };
        assert_eq!(*size, split.kept + *border + split.given);
        (*size, *start, *given) = (split.kept, *start + split.kept + *border, split.given);
        others.push(new);
        Ok(viewer.ticket.clone())
    }

    fn resize(&self, resize: &Resize) -> Result<()> {
        let Window { lead, others, .. } = &mut *self.window.borrow_mut();
        match others.iter().position(|pane| pane.id == resize.pane) {
            None => lead.width = resize.size,
            Some(at) => {
                let grown = resize.size - others[at].height;
                others[at].height += grown;
                others[at + 1].top += grown;
                others[at + 1].height -= grown;
            }
        }
        Ok(())
    }

    fn close(&self, pane: &OwnedPane) -> Result<()> {
        let Window { others, border, .. } = &mut *self.window.borrow_mut();
        let at = others.iter().position(|each| each.id == pane.id).unwrap();
        let gone = others.remove(at);
        if let Some(heir) = others.get_mut(at.saturating_sub(1)) {
            (heir.top, heir.height) = (heir.top.min(gone.top), heir.height + *border + gone.height);
        }
        Ok(())
    }
}

fn window(columns: u32, rows: u32, (cell_width, cell_height, border): (f64, f64, f64)) -> Window {
    let (width, height) = (f64::from(columns) * cell_width, f64::from(rows) * cell_height);
    let lead = Pane { id: "lead".into(), left: 0.0, top: 0.0, width, height };
    Window { lead, others: Vec::new(), cell_width, cell_height, border }
}

const CELLS: (f64, f64, f64) = (1.0, 1.0, 1.0);

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn panes_stay_even_and_readable_and_the_lead_gets_its_width_back(
        columns in 20u32..300,
        rows in 2u32..90,
        unit in prop::sample::select(&[CELLS, (7.5, 17.0, 0.0)][..]),
        failures in prop::collection::vec(prop::bool::weighted(0.3), 0..16),
        closing in prop::collection::vec(0usize..16, 16),
    ) {
        let before = window(columns, rows, unit);
        let model = Model { window: RefCell::new(before.clone()), fails: RefCell::new(false) };
        let (mut ours, mut share) = (Vec::new(), None);
        let mut check = |ours: &[String]| {
            let Window { lead, others, .. } = model.survey().unwrap();
            let heights = others.iter().map(|pane| (pane.height / unit.1) as u32);
            assert!(heights.clone().max().unwrap_or(0) - heights.clone().min().unwrap_or(0) <= 1, "{others:?}");
            assert!(others.iter().all(|pane| pane.height >= 3.0 * unit.1 && pane.width >= 30.0 * unit.0));
            let expected = if ours.is_empty() { before.lead.width } else { *share.get_or_insert(lead.width) };
            assert!(lead.width == expected && (ours.is_empty() || lead.width >= 40.0 * unit.0));
        };
        for (number, fails) in failures.into_iter().enumerate() {
            model.fails.replace(fails);
            let viewer = Viewer { title: String::new(), argv: Vec::new(), ticket: number.to_string() };
            ours.extend(open(&model, &ours.clone(), &viewer));
            check(&ours);
        }
        for at in closing.into_iter().take(ours.len()) {
            close(&model, &ours, &[OwnedPane { id: ours[at % ours.len()].clone(), ticket: String::new() }]).unwrap();
            ours.remove(at % ours.len());
            check(&ours);
        }
    }
}

#[test]
fn a_pane_of_the_users_inside_the_column_is_never_sized() {
    let pane = |id: &str, top, height| Pane { id: id.into(), left: 121.0, top, width: 79.0, height };
    let others = vec![pane("a", 0.0, 20.0), pane("theirs", 21.0, 9.0), pane("b", 31.0, 19.0)];
    let window = Window { others, ..window(120, 50, CELLS) };
    let ours = ["a".into(), "b".into()];
    let plan = window.plan_to_add(&ours).unwrap();
    assert_eq!((plan.make_room, plan.split.pane.as_str(), window.even_out(&ours)), (vec![], "a", vec![]));
    assert_eq!(window.lead_width_keeping(&ours, &[]), Some(120.0));
}

#[test]
fn the_callers_terminal_is_read_from_its_variables() {
    let of = |variables: &[(&str, &str)]| {
        let mut env = Env::default();
        variables.iter().for_each(|(name, value)| env.set(name, value));
        Lead::of_caller(&env)
            .map(|lead| lead.map_or_else(|error| error.message.clone(), |lead| lead.terminal().into()))
    };
    let id = "6f9619ff-8b86-d011-b42d-00c04fc964ff";
    let (workspace, surface) = (("CMUX_WORKSPACE_ID", id), ("CMUX_SURFACE_ID", id));
    assert_eq!(of(&[]), None);
    assert_eq!(
        of(&[workspace, surface, ("TMUX", "/gone,2147483647,0"), ("TMUX_PANE", "%1")]).unwrap(),
        "cmux"
    );
    assert!(of(&[workspace, ("CMUX_SURFACE_ID", "surface:2")]).unwrap().contains("UUID"));
    assert!(of(&[workspace, surface, ("CMUX_SOCKET_PATH", "127.0.0.1:9")]).unwrap().contains("unsupported"));
    assert!(of(&[("TMUX", "/s,1,0"), ("PATH", "/nowhere")]).unwrap().contains("not on PATH"));
}
