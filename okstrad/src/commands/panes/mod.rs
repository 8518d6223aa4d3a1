//! Pane requests from commands and viewers, and the self-test of `doctor --panes`.

pub mod requests;
pub mod self_test;
pub mod viewers;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry
        .add_method::<viewers::Attend>()
        .add_method::<viewers::Dismiss>()
        .add_method::<viewers::Relayed>();
}
