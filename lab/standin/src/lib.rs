//! A stand-in for Cluster API and CAPZ in kubetrial's lab.
