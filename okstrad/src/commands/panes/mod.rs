//! What commands and viewers ask of the panes.

pub mod requests;
pub mod trial;
pub mod viewers;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry
        .add_method::<viewers::Attend>()
        .add_method::<viewers::Dismiss>()
        .add_method::<viewers::Relayed>();
}
