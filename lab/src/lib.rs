//! kubetrial's local lab: real control planes on an emulated Azure.
