//! The commands on a branch's list of findings.

pub mod dismiss;
pub mod fix;
pub mod list;
pub mod show;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry
        .add::<list::ListFindings>()
        .add::<show::Show>()
        .add::<dismiss::Dismiss>()
        .add::<fix::flags::FixFindings>();
}
