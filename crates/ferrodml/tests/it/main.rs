//! Tests of the whole engine, from DML text.

mod api;
mod budget;
mod case_runner;
mod command_line;
mod compiled_loops;
mod compression;
mod diagnostics;
mod engine;
mod federated;
mod generator;
mod gpu;
mod gradients;
mod hints;
mod in_place;
mod interrupts;
mod limits;
mod lineage;
mod memory;
mod planning;
mod properties;
mod random_programs;
mod reuse;
mod rewrites;
mod sessions;
mod shell;
mod snapshots;
mod spark;
#[path = "../support/mod.rs"]
mod support;
mod tools;
mod values;

use support::{command, printed};
