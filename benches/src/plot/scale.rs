//! An axis: where it starts and ends, which values are labelled, and where a value lies on it.

/// A logarithmic axis starts no lower than this, because zero has no place on it.
const LEAST_LOGARITHMIC: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct Scale {
    /// The labelled values, in ascending order.
    pub ticks: Vec<f64>,
    /// The first is less than the second.
    ends: [f64; 2],
    is_logarithmic: bool,
}

impl Scale {
    /// Holds the finite ones of the values. It is logarithmic if they are a decade apart.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Scale {
        let [least, greatest] = extremes(values);
        if greatest >= 10.0 * least.max(LEAST_LOGARITHMIC) {
            Scale::logarithmic(least, greatest, 9)
        } else {
            let margin = (greatest - least).max(greatest / 10.0) / 20.0;
            Scale::linear((least - margin).max(0.0), greatest + margin, 6)
        }
    }

    /// Labels just these values, and leaves a margin on both sides.
    pub fn at(values: impl IntoIterator<Item = f64>) -> Scale {
        let mut ticks = Vec::from_iter(values);
        ticks.sort_by(f64::total_cmp);
        ticks.dedup();
        let [least, greatest] = extremes(ticks.iter().copied());
        let is_logarithmic = least > 0.0 && greatest >= 10.0 * least;
        let ends = if is_logarithmic {
            let margin = (greatest / least).powf(0.05);
            [least / margin, greatest * margin]
        } else {
            let margin = if greatest > least { (greatest - least) / 20.0 } else { 1.0 };
            [least - margin, greatest + margin]
        };
        Scale { ticks, ends, is_logarithmic }
    }

    /// Goes in steps of 1, 2 and 5, or in decades if there would be more than `max_ticks`.
    pub fn logarithmic(least: f64, greatest: f64, max_ticks: usize) -> Scale {
        let least = least.max(LEAST_LOGARITHMIC);
        let with_steps = |steps: &[f64]| {
            let decade = |power| steps.iter().map(move |step| step * 10f64.powi(power) / 100.0);
            let mut ticks: Vec<_> = (0..20).flat_map(decade).collect();
            ticks.truncate(ticks.partition_point(|&tick| tick <= greatest.max(least)) + 1);
            ticks.drain(..ticks.partition_point(|&tick| tick <= least).min(ticks.len() - 1) - 1);
            ticks
        };
        let fine = with_steps(&[1.0, 2.0, 5.0]);
        Scale::spanning(if fine.len() <= max_ticks { fine } else { with_steps(&[1.0]) }, true)
    }

    /// Goes in about `steps` round steps.
    pub fn linear(least: f64, greatest: f64, steps: u8) -> Scale {
        let rough = if greatest > least { (greatest - least) / f64::from(steps) } else { 1.0 };
        let decade = 10f64.powf(rough.log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|round| round * decade >= rough);
        let step = round.unwrap_or(10.0) * decade;
        let first = (least / step).floor() as i64;
        let last = ((greatest / step).ceil() as i64).max(first + 1);
        // Rounding keeps three tenths from being labelled 0.30000000000000004.
        let ticks = (first..=last).map(|count| (count as f64 * step * 1e9).round() / 1e9);
        Scale::spanning(ticks.collect(), false)
    }

    fn spanning(ticks: Vec<f64>, is_logarithmic: bool) -> Scale {
        Scale { ends: [ticks[0], ticks[ticks.len() - 1]], ticks, is_logarithmic }
    }

    /// The pixel of a value, on an axis from one pixel to another. It never lies off the axis.
    pub fn place(&self, value: f64, [from, to]: [f64; 2]) -> f64 {
        let [first, last] = self.ends;
        let value = value.max(first).min(last);
        let share = if self.is_logarithmic {
            (value / first).ln() / (last / first).ln()
        } else {
            (value - first) / (last - first)
        };
        from + (to - from) * share
    }
}

/// The least and the greatest of the finite values, or two zeros.
pub fn extremes(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let finite = values.into_iter().filter(|value| value.is_finite()).map(|value| [value; 2]);
    finite.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_hold_the_values() {
        let ticks = |values: &[f64]| Scale::around(values.iter().copied()).ticks;
        assert_eq!(ticks(&[312.0, 347.0, f64::INFINITY]), [310.0, 320.0, 330.0, 340.0, 350.0]);
        assert_eq!(ticks(&[0.12, 0.48]), [0.1, 0.2, 0.3, 0.4, 0.5]);
        assert_eq!(ticks(&[54.0, 1125.0]), [50.0, 100.0, 200.0, 500.0, 1000.0, 2000.0]);
        assert_eq!(ticks(&[0.0, 70.0]), [0.01, 0.1, 1.0, 10.0, 100.0]);
        assert_eq!(ticks(&[]), [0.0, 1.0]);
    }
}
