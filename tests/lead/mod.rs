//! A run taken step by step.
