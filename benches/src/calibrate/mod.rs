//! Fits a profile to a real drive, and tells how well the model then predicts that drive.

mod fit;
mod subject;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use fastrand::Rng;
use syzring_benches::model::{Profile, QueueSettings, Settings};

use self::subject::{Modelled, Real, Subject};
use crate::output;

/// The depths at which the model is compared with the drive.
const DEPTHS: [usize; 4] = [1, 4, 16, 32];
/// A prediction that is further off than this earns a warning.
const TOLERANCE: f64 = 0.2;

#[derive(clap::Args)]
pub struct Args {
    /// One idle drive, such as /dev/sda, or a large file on it. It takes about 45 s for a hard disk
    #[arg(value_name = "DEVICE_OR_FILE")]
    path: PathBuf,
    /// The size of the drive of which a file or partition is a part [default: the size of that]
    #[arg(long, value_name = "SIZE")]
    capacity: Option<ByteSize>,
    #[command(flatten, next_help_heading = "The drive's present settings, for the predictions")]
    queue: QueueSettings,
}

/// Random reads a second at one depth.
struct Prediction {
    depth: usize,
    measured: f64,
    modelled: f64,
}

impl Prediction {
    fn error(&self) -> f64 {
        self.modelled / self.measured - 1.0
    }
}

pub fn run(args: &Args) -> Result<()> {
    let failed = || format!("cannot calibrate {}", args.path.display());
    let mut drive = Real::open(&args.path).with_context(failed)?;
    let (bytes, capacity) = (drive.bytes(), args.capacity.map_or(drive.bytes(), |size| size.0));
    ensure!(capacity >= bytes, "--capacity is less than the {} that are there", ByteSize(bytes));
    // Other offsets each time, so that the drive's cache is no help in a second run.
    let rng = &mut Rng::new();
    let profile = fit::profile(&mut drive, capacity, rng).with_context(failed)?;
    let predictions = predict(&mut drive, profile, &args.queue, rng).with_context(failed)?;

    let mut lines = vec![
        format!("# Fitted to {:?} by syzring-bench {}.", args.path, env!("CARGO_PKG_VERSION")),
        toml::to_string(&profile)?,
        "# Random reads of 4 KiB a second, which the fit has not seen:".to_owned(),
        "# depth  measured  modelled  error".to_owned(),
    ];
    lines.extend(predictions.iter().map(|row @ Prediction { depth, measured, modelled }| {
        format!("# {depth:5} {measured:9.0} {modelled:9.0} {:+5.0}%", 100.0 * row.error())
    }));
    output::print_lines(&lines)?;
    if capacity / 10 > bytes {
        eprintln!(
            "warning: less than a tenth of the drive was read, which says little of long seeks"
        );
    }
    if predictions.iter().any(|row| row.error().abs() > TOLERANCE) {
        eprintln!(
            "warning: a prediction is off by more than {:.0}%. Is this one drive, are it and the \
             machine idle, and are --queue-depth and --scheduler right?",
            100.0 * TOLERANCE
        );
    }
    Ok(())
}

/// Gives the drive and then the model the same random reads, at each depth.
fn predict(
    drive: &mut impl Subject,
    profile: Profile,
    queue: &QueueSettings,
    rng: &mut Rng,
) -> Result<Vec<Prediction>> {
    let mut model = Modelled::new(&Settings::single(profile, queue.clone()))?;
    let compare = |depth| {
        let offsets = fit::random_offsets(drive, rng);
        let measured = drive.load(&offsets, depth, fit::LOAD_TIME)?;
        let modelled = model.load(&offsets[..measured.reads], depth, Duration::MAX)?;
        Ok(Prediction { depth, measured: measured.per_s(), modelled: modelled.per_s() })
    };
    DEPTHS.into_iter().map(compare).collect()
}
