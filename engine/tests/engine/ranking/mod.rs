//! The rules by which `Report::rank` gives categories and orders moves, one at a time.
//!
//! No table is read here. Each test makes up the values that it needs.

mod categories;
mod order;
mod reports;
