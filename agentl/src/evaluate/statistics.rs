//! Paired comparisons.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Differences smaller than this share of the scores' size are rounding.
const ROUNDING: f64 = 1e-9;
/// The standard errors at which a 95% test finds a true gain four times in five.
const POWERED_Z: f64 = 2.8;

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// Two candidates' scores on the same rows.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The rows on which both were scored.
    pub rows: usize,
    /// The first candidate's mean.
    pub before: f64,
    /// The second candidate's mean.
    pub after: f64,
    variance: f64,
    /// The largest gain that there can be: 1 where all scores lie from 0 to 1.
    limit: f64,
}

impl Comparison {
    pub(crate) fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        let (before, after) =
            (mean(pairs.iter().map(|pair| pair.0))?, mean(pairs.iter().map(|pair| pair.1))?);
        let differences = || pairs.iter().map(|(before, after)| after - before);
        let squares: f64 = differences().map(|difference| (difference - (after - before)).powi(2)).sum();
        // A few rows that happen to agree prove little, so two imagined rows disagree as much as any could.
        let widest = differences().map(f64::abs).fold(0.0, f64::max);
        let spread = || pairs.iter().map(|pair| (pair.0 - before).abs()).fold(0.0, f64::max);
        let imagined = 2.0 * if widest > 0.0 { widest } else { spread() }.powi(2);
        let are_shares = pairs.iter().all(|(a, b)| (0.0..=1.0).contains(a) && (0.0..=1.0).contains(b));
        Some(Self {
            limit: if are_shares { 1.0 } else { f64::INFINITY },
            rows: pairs.len(),
            before,
            after,
            variance: (squares + imagined) / (pairs.len().max(2) - 1) as f64,
        })
    }

    /// How much higher the second scored.
    pub fn gain(&self) -> f64 {
        let gain = self.after - self.before;
        if gain.abs() <= ROUNDING * self.before.abs().max(self.after.abs()) { 0.0 } else { gain }
    }

    /// The 95% interval of the gain, from Student's t on the paired differences.
    pub fn interval(&self) -> (f64, f64) {
        let t = StudentsT::new(0.0, 1.0, (self.rows.max(2) - 1) as f64).expect("positive degrees of freedom");
        let margin = t.inverse_cdf(0.975) * (self.variance / self.rows as f64).sqrt();
        ((self.gain() - margin).max(-self.limit), (self.gain() + margin).min(self.limit))
    }

    /// About how many more rows would show a gain of this size to be real.
    pub(crate) fn rows_to_settle(&self) -> usize {
        let needed = POWERED_Z.powi(2) * self.variance / self.gain().powi(2);
        (needed as usize).saturating_sub(self.rows).clamp(1, 1_000_000).next_multiple_of(10)
    }
}
