//! Reads and writes real files through the public interface.

mod damage;
mod memory;
mod other_programs;
mod round_trip;
mod samples;
mod streaming;
mod support;
mod targets;
mod text_formats;
