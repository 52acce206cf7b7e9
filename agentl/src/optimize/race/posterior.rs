//! What the scores so far say about every candidate, as one linear-Gaussian model:
//!
//! ```text
//! score(candidate, row) = quality(candidate) + ease(row) + tilt(candidate, row) + noise
//! quality(child)        = quality(parent) + drift(kind) + step + local(child) * mean focus
//! tilt(child, row)      = tilt(parent, row) + local(child) * (focus(row) - mean focus)
//! local(child)          = local drift(kind) + local step
//! ```
//!
//! `local` is a child's extra effect on the rows that it was aimed at. Tilts sum to zero over the
//! rows, so quality is the mean over all rows, even if the child is mostly run on those few.
//!
//! Scores are standardised first, so every figure here is in standard deviations of one score.

/// The usual spread of a child's quality around its parent's.
const STEP_SD: f64 = 0.15;
/// Steps follow Student's t, so that one leap (a first example set) is believed at once and is
/// not mistaken for the drift of its kind.
const STEP_DEGREES_OF_FREEDOM: f64 = 4.0;
/// How far the drift of a kind may be from what was expected of it.
const DRIFT_SD: f64 = 0.08;
/// The usual spread of a local effect around that of its kind, and of the latter around zero.
const LOCAL_SD: f64 = 0.25;
/// Imaginary scores that keep variances positive and sane while real ones are few or all equal.
const PRIOR_SCORES: f64 = 4.0;
/// How finely the share of variance that is due to rows is searched.
const ROW_SHARE_STEPS: u32 = 20;

/// A normal belief about a difference in quality.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    pub sd: f64,
}

impl Estimate {
    /// The value `z` standard deviations above the mean.
    pub fn bound(self, z: f64) -> f64 {
        self.mean + z * self.sd
    }
}

/// One candidate's score on some row.
#[derive(Clone, Debug)]
pub struct Observation {
    pub candidate: usize,
    pub score: f64,
    /// Quality plus tilt, as a weighted sum of unknowns.
    terms: Vec<(usize, f64)>,
}

#[derive(Clone)]
struct Edge {
    parent: usize,
    /// The step, as a weighted sum of unknowns.
    terms: [(usize, f64); 4],
    /// The local step, likewise.
    local_terms: [(usize, f64); 2],
    /// Each row's focus, less the mean.
    tilt: Vec<f64>,
    variance: f64,
}

/// The joint belief. Its unknowns are the drift of each kind, then the quality of each candidate.
/// Each is followed by its local counterpart.
#[derive(Clone)]
pub struct Posterior {
    kinds: usize,
    edges: Vec<Edge>,
    rows: Vec<Vec<Observation>>,
    centre: f64,
    scale: f64,
    noise_variance: f64,
    /// Noise variance over row variance: how many scores it takes to half believe a row's ease.
    row_inertia: f64,
    mean: Vec<f64>,
    covariance: Vec<Vec<f64>>,
}

impl Posterior {
    /// A model that holds only the seed, candidate 0. Call `refit` before reading from it.
    pub fn new(rows: usize, kinds: usize) -> Self {
        Self {
            kinds,
            edges: Vec::new(),
            rows: vec![Vec::new(); rows],
            centre: 0.0,
            scale: 1.0,
            noise_variance: 0.5,
            row_inertia: 1.0,
            mean: Vec::new(),
            covariance: Vec::new(),
        }
    }

    /// Adds the next candidate. Call `refit` before asking about it.
    pub fn add_child(&mut self, parent: usize, kind: usize, focus: &[f64]) {
        let (quality, drift) = (self.unknowns(), 2 * kind);
        let mean_focus = mean_and_squares(focus.iter().copied()).0;
        self.edges.push(Edge {
            parent,
            terms: [
                (quality, 1.0),
                (self.quality(parent), -1.0),
                (drift, -1.0),
                (local(quality), -mean_focus),
            ],
            local_terms: [(local(quality), 1.0), (local(drift), -1.0)],
            tilt: focus.iter().map(|focus| focus - mean_focus).collect(),
            variance: STEP_SD.powi(2),
        });
    }

    pub fn observe(&mut self, candidate: usize, row: usize, score: f64) {
        let mut terms = vec![(self.quality(candidate), 1.0)];
        let mut ancestor = candidate;
        while let Some(edge) = ancestor.checked_sub(1).map(|index| &self.edges[index]) {
            terms.push((local(self.quality(ancestor)), edge.tilt[row]));
            ancestor = edge.parent;
        }
        self.rows[row].push(Observation { candidate, score, terms });
    }

    pub fn observations(&self, row: usize) -> &[Observation] {
        &self.rows[row]
    }

    /// Whether a score is no better than average. When all scores are equal, all are poor.
    pub fn is_poor(&self, score: f64) -> bool {
        self.standardise(score) < 1e-6
    }

    /// How much better `candidate` is than `other`.
    pub fn advantage(&self, candidate: usize, other: usize) -> Estimate {
        self.estimate(&[(self.quality(candidate), 1.0), (self.quality(other), -1.0)])
    }

    /// How much scores vary on this row, where 1 is usual.
    pub fn disagreement(&self, row: usize) -> f64 {
        let scores = self.rows[row].iter().map(|seen| self.standardise(seen.score));
        let freedom = self.rows[row].len().saturating_sub(1) as f64;
        let prior = PRIOR_SCORES / 2.0;
        (mean_and_squares(scores).1 / self.noise_variance + prior) / (freedom + prior)
    }

    /// Takes in all scores so far, given the drift expected of each kind before any evidence.
    /// Each call also moves the variances one step towards their best fit.
    pub fn refit(&mut self, expected_drift: &[f64]) {
        self.fit_scale();
        self.fit_qualities(expected_drift);
        self.fit_steps();
        self.fit_noise();
    }

    fn fit_scale(&mut self) {
        let scores = self.rows.iter().flatten().map(|seen| seen.score);
        let (centre, squares) = mean_and_squares(scores.clone());
        self.centre = centre;
        self.scale = if squares > 0.0 { (squares / scores.count() as f64).sqrt() } else { 1.0 };
    }

    fn fit_qualities(&mut self, expected_drift: &[f64]) {
        let size = self.unknowns();
        let mut precision = vec![vec![0.0; size]; size];
        let mut evidence = vec![0.0; size];
        for (kind, drift) in expected_drift.iter().enumerate() {
            add_square(&mut precision, &[(2 * kind, 1.0)], DRIFT_SD.powi(-2));
            add_square(&mut precision, &[(local(2 * kind), 1.0)], LOCAL_SD.powi(-2));
            evidence[2 * kind] = drift * DRIFT_SD.powi(-2);
        }
        // The seed could be anywhere among the scores. Its local effect is never used.
        for unknown in [self.quality(0), local(self.quality(0))] {
            precision[unknown][unknown] = 1.0;
        }
        for edge in &self.edges {
            add_square(&mut precision, &edge.terms, edge.variance.recip());
            add_square(&mut precision, &edge.local_terms, LOCAL_SD.powi(-2));
        }
        // Integrating out a row's ease couples the candidates that ran on it.
        let weight = self.noise_variance.recip();
        for row in self.rows.iter().filter(|row| !row.is_empty()) {
            let share = (row.len() as f64 + self.row_inertia).recip();
            let ease = share * row.iter().map(|seen| self.standardise(seen.score)).sum::<f64>();
            let mut total = vec![0.0; size];
            for seen in row {
                add_square(&mut precision, &seen.terms, weight);
                for &(i, factor) in &seen.terms {
                    evidence[i] += weight * factor * (self.standardise(seen.score) - ease);
                    total[i] += factor;
                }
            }
            let total: Vec<_> = total.into_iter().enumerate().filter(|&(_, factor)| factor != 0.0).collect();
            add_square(&mut precision, &total, -weight * share);
        }
        self.covariance = invert(precision);
        let dot = |row: &Vec<f64>| row.iter().zip(&evidence).map(|(a, b)| a * b).sum();
        self.mean = self.covariance.iter().map(dot).collect();
    }

    fn fit_steps(&mut self) {
        for index in 0..self.edges.len() {
            let step = self.estimate(&self.edges[index].terms);
            let squares = STEP_DEGREES_OF_FREEDOM * STEP_SD.powi(2) + step.mean.powi(2) + step.sd.powi(2);
            self.edges[index].variance = squares / (STEP_DEGREES_OF_FREEDOM + 1.0);
        }
    }

    /// Picks the variances that best predict each score from the earlier ones on its row. Plain
    /// moments would be biased, because rows are run again on account of what they scored.
    fn fit_noise(&mut self) {
        let expected =
            |seen: &Observation| seen.terms.iter().map(|&(i, factor)| factor * self.mean[i]).sum::<f64>();
        let residual = |seen: &Observation| self.standardise(seen.score) - expected(seen);
        let repeated = self.rows.iter().filter(|row| row.len() > 1);
        let residuals: Vec<Vec<f64>> = repeated.map(|row| row.iter().map(residual).collect()).collect();
        let mut least_error = f64::INFINITY;
        for step in 1..ROW_SHARE_STEPS {
            let row_share = f64::from(step) / f64::from(ROW_SHARE_STEPS);
            let inertia = (1.0 - row_share) / row_share;
            let mut error = PRIOR_SCORES * (0.5 + (row_share - 0.5).powi(2));
            let mut error_per_noise = PRIOR_SCORES;
            for row in &residuals {
                let mut sum = row[0];
                for (earlier, residual) in row.iter().enumerate().skip(1) {
                    let share = (earlier as f64 + inertia).recip();
                    error += (residual - share * sum).powi(2);
                    error_per_noise += 1.0 + share;
                    sum += residual;
                }
            }
            if error < least_error {
                least_error = error;
                (self.noise_variance, self.row_inertia) = (error / error_per_noise, inertia);
            }
        }
    }

    fn estimate(&self, terms: &[(usize, f64)]) -> Estimate {
        let (mut mean, mut variance) = (0.0, 0.0);
        for &(i, left) in terms {
            mean += left * self.mean[i];
            variance += terms.iter().map(|&(j, right)| left * right * self.covariance[i][j]).sum::<f64>();
        }
        Estimate { mean, sd: variance.max(0.0).sqrt() }
    }

    fn standardise(&self, score: f64) -> f64 {
        (score - self.centre) / self.scale
    }

    /// The index of a candidate's quality among the unknowns.
    fn quality(&self, candidate: usize) -> usize {
        2 * (self.kinds + candidate)
    }

    fn unknowns(&self) -> usize {
        self.quality(self.edges.len() + 1)
    }
}

/// The index of the local counterpart of a drift or a quality.
fn local(unknown: usize) -> usize {
    unknown + 1
}

/// Adds the outer product of a sparse vector with itself, times `weight`.
fn add_square(matrix: &mut [Vec<f64>], terms: &[(usize, f64)], weight: f64) {
    for &(i, left) in terms {
        for &(j, right) in terms {
            matrix[i][j] += weight * left * right;
        }
    }
}

/// The mean and the sum of squared deviations, by Welford's method: exact for equal values.
fn mean_and_squares(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.enumerate().fold((0.0, 0.0), |(mean, squares), (index, value)| {
        let next = mean + (value - mean) / (index + 1) as f64;
        (next, squares + (value - mean) * (value - next))
    })
}

/// Gauss-Jordan elimination in place. A positive definite matrix needs no pivoting.
fn invert(mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    for k in 0..matrix.len() {
        let mut pivot_row = std::mem::take(&mut matrix[k]);
        let pivot = std::mem::replace(&mut pivot_row[k], 1.0);
        pivot_row.iter_mut().for_each(|value| *value /= pivot);
        for row in matrix.iter_mut().filter(|row| !row.is_empty()) {
            let factor = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&pivot_row).for_each(|(value, by)| *value -= factor * by);
        }
        matrix[k] = pivot_row;
    }
    matrix
}
