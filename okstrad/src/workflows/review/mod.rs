//! Reviews a change, and rechecks what a run reproduced.
