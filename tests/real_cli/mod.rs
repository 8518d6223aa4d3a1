//! The real agent CLIs: their captured streams, and the programs themselves against the mock model.
