//! Pure logic that kubetrial's harness and lab share.
pub mod substitution;
pub mod template;
pub mod text;
pub mod yaml;
