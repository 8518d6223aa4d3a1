//! Crashes, runaway workers, and life as a service.
