//! Analysis runs, from the request to the report.
