//! Pure logic that kubetrial's harness and lab share.
