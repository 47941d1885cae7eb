//! Calibrates the model itself, whose parameters are known.

use std::io::Write;

use rustix::fs::{FallocateFlags, fallocate};
use syzring_benches::model::Medium;

use super::{subject::Load, *};

/// A drive of which one read in fifty is retried, and another is found in its cache.
struct Erratic(Modelled, Rng);

impl Subject for Erratic {
    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn time(&mut self, offset: u64, len: u64) -> Result<Duration> {
        let time = self.0.time(offset, len)?;
        Ok(match self.1.u32(..50) {
            0 => time * 20,
            1 => time / 50,
            _ => time,
        })
    }

    fn load(&mut self, offsets: &[u64], depth: usize, limit: Duration) -> Result<Load> {
        self.0.load(offsets, depth, limit)
    }
}

fn modelled(name: &str, queue_depth: u32) -> Modelled {
    let queue = QueueSettings { queue_depth, ..Settings::flash().queue };
    Modelled::new(&Settings::single(Profile::load(name).unwrap(), queue)).unwrap()
}

/// Asserts that a fit has found a built-in profile, and returns the fit.
fn assert_finds(name: &str, drive: &mut impl Subject, seed: u64, tolerance: f64) -> Profile {
    let known = Profile::load(name).unwrap();
    let found = fit::profile(drive, known.capacity_bytes(), &mut Rng::with_seed(seed)).unwrap();
    let figures = |profile: Profile| match profile.medium {
        Medium::Rotating(d) => vec![d.rpm, d.track_kb, d.seek_ms(0.1), d.seek_ms(1.0)],
        Medium::Flash(flash) => vec![flash.latency_us, flash.mb_per_s, flash.channels.into()],
    };
    assert_eq!(figures(found).len(), figures(known).len(), "{found:?}");
    for (figure, expected) in figures(found).into_iter().zip(figures(known)) {
        assert!((figure / expected - 1.0).abs() < tolerance, "seed {seed}: {found:?}");
    }
    found
}

#[test]
fn the_fit_finds_each_built_in_drive_and_predicts_it() {
    for name in ["hdd", "hdd-5400", "sata-ssd", "nvme"] {
        let mut drive = modelled(name, 128);
        let found = assert_finds(name, &mut drive, 1, 0.05);
        let queue = Settings::flash().queue;
        for row in predict(&mut drive, found, &queue, &mut Rng::with_seed(2)).unwrap() {
            assert!(row.error().abs() < 0.05, "{name} at depth {}: {}", row.depth, row.error());
        }
    }
}

#[test]
fn retries_and_cache_hits_hardly_move_the_fit() {
    for seed in 0..20 {
        assert_finds("hdd", &mut Erratic(modelled("hdd", 32), Rng::with_seed(!seed)), seed, 0.08);
    }
    assert_finds("sata-ssd", &mut Erratic(modelled("sata-ssd", 32), Rng::with_seed(1)), 2, 0.05);
}

#[test]
fn the_predictions_show_up_a_drive_without_a_queue() {
    let (profile, queue) = (Profile::load("hdd").unwrap(), Settings::flash().queue);
    let rows = predict(&mut modelled("hdd", 1), profile, &queue, &mut Rng::with_seed(1)).unwrap();
    let wrong = Vec::from_iter(rows.iter().map(|row| row.error() > TOLERANCE));
    assert_eq!(wrong, [false, true, true, true]);
}

#[test]
fn a_small_file_does_not_bias_the_seek_curve() {
    let text = "capacity_gb = 4
        [rotating]\nrpm = 7200\ntrack_kb = 1600\nsettle_ms = 1\nstroke_ms = 0.4\npatience_ms = 500";
    let settings = Settings::single(text.parse().unwrap(), Settings::flash().queue);
    let stroke_ms = |seed| {
        let mut drive = Modelled::new(&settings).unwrap();
        let found = fit::profile(&mut drive, 4_000_000_000, &mut Rng::with_seed(seed)).unwrap();
        let Medium::Rotating(disk) = found.medium else { panic!("{found:?}") };
        disk.stroke_ms
    };
    let mean = (0..16).map(stroke_ms).sum::<f64>() / 16.0;
    assert!((0.25..0.55).contains(&mean), "{mean}");
}

#[test]
fn room_that_is_only_reserved_is_not_written() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[1; 1 << 16]).unwrap();
    assert!(subject::is_written(&file, 1 << 16).unwrap());
    fallocate(&file, FallocateFlags::empty(), 0, 8 << 20).unwrap();
    assert!(!subject::is_written(&file, 8 << 20).unwrap());
}
