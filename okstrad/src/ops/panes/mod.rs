pub fn register(_: &mut super::registry::Registry) {}
