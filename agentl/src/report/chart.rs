//! The geometry of the chart of scores against rollouts.

use super::History;
use crate::rollout::transcript::short;

/// The plot's edges, within a view box of 920 by 300.
const LEFT: f64 = 56.0;
const RIGHT: f64 = 900.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 256.0;

pub(super) struct Chart {
    pub(super) dots: Vec<Dot>,
    /// The winner's lineage, as the steps of an SVG path.
    pub(super) path: String,
    pub(super) x_ticks: Vec<(f64, String)>,
    pub(super) y_ticks: Vec<(f64, String)>,
}

pub(super) struct Dot {
    pub(super) candidate: usize,
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) radius: f64,
    pub(super) on_path: bool,
    pub(super) label: String,
}

impl Chart {
    pub(super) fn of(history: &History, estimates: &[Option<f64>]) -> Option<Self> {
        let scores: Vec<_> = estimates
            .iter()
            .enumerate()
            .filter_map(|(candidate, score)| Some((candidate, (*score)?)))
            .collect();
        if scores.len() < 2 {
            return None;
        }
        let searched =
            |candidate: usize| history.rollouts[candidate].iter().filter(|listed| !listed.held_out).count();
        let (end, most) =
            (0..estimates.len()).map(searched).fold((0, 1), |(sum, most), runs| (sum + runs, most.max(runs)));
        let end = history.candidates.iter().map(|candidate| candidate.born).fold(end, usize::max) as f64;
        let (low, high) = scores
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), &(_, score)| (low.min(score), high.max(score)));
        let (x_ticks, y_ticks) = (ticks(0.0, end.max(5.0)), ticks(low, high));
        let scale = |ticks: &[f64], value: f64, from: f64, to: f64| {
            (from + (to - from) * (value - ticks[0]) / (ticks[ticks.len() - 1] - ticks[0])).round()
        };
        let (x, y) =
            (|value| scale(&x_ticks, value, LEFT, RIGHT), |value| scale(&y_ticks, value, BOTTOM, TOP));

        let lineage = history.lineage();
        let dot = |&(candidate, score): &(usize, f64)| Dot {
            candidate,
            x: x(history.candidates[candidate].born as f64),
            y: y(score),
            radius: (3.0 + 5.0 * (searched(candidate) as f64 / most as f64).sqrt()).round(),
            on_path: lineage.contains(&candidate),
            label: format!(
                "Candidate {candidate} ({}): {score:.3} from {} rollouts",
                history.candidates[candidate].kind,
                searched(candidate)
            ),
        };
        let mut dots: Vec<_> = scores.iter().map(dot).collect();
        dots.sort_by_key(|dot| dot.on_path);
        let steps =
            dots.iter().filter(|dot| dot.on_path).enumerate().map(|(index, Dot { x, y, .. })| match index {
                0 => format!("M{x} {y}"),
                _ => format!("H{x}V{y}"),
            });
        Some(Self {
            path: format!("{}H{}", steps.collect::<String>(), x(end)),
            x_ticks: x_ticks.iter().map(|&tick| (x(tick), short(tick))).collect(),
            y_ticks: y_ticks.iter().map(|&tick| (y(tick), short(tick))).collect(),
            dots,
        })
    }
}

/// Round numbers that span a range.
fn ticks(low: f64, high: f64) -> Vec<f64> {
    let rough = (high - low).max(0.01 * high.abs()).max(1e-6) / 5.0;
    let power = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|&step| step >= rough)
        .unwrap_or(rough);
    let first = (low / step + 1e-9).floor() as i64;
    (first..=((high / step - 1e-9).ceil() as i64).max(first + 1)).map(|index| index as f64 * step).collect()
}
