//! kubetrial's built-in specs.
