//! Finds the cause of a failure in logs and collected state.
