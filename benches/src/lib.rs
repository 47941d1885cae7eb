//! Benchmarks, request replay and disk experiments for syzring.
