//! Totals, helped and hurt for each metric, as Mesa's shader-db reports them.

use super::{Cell, Metric, Table};
use crate::cost::Metrics;
use crate::files::Stored;
use crate::optimizer::{Objective, is_worse};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// One function, before and after.
#[derive(Clone, Debug, Serialize)]
pub struct Pair {
    pub name: String,
    pub before: Metrics,
    pub after: Metrics,
}

#[derive(Clone, Debug, Serialize)]
pub struct MetricSummary {
    pub metric: &'static str,
    pub total: (u64, u64),
    /// Over the functions in which this metric changed.
    pub affected: (u64, u64),
    pub helped: usize,
    pub hurt: usize,
    /// Of after over before, where neither is zero, and its 95% confidence interval.
    pub geomean: Option<f64>,
    pub interval: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub functions: usize,
    /// Those that lose a wave, take more scratch, or take more cycles without gaining a wave.
    pub hurt: Vec<String>,
    pub metrics: Vec<MetricSummary>,
}

impl Stored for Summary {
    const FORMAT: &'static str = "wavesat-report";
    const VERSION: u32 = 1;
}

impl Summary {
    pub fn new(pairs: &[Pair]) -> Summary {
        let hurt = pairs
            .iter()
            .filter(|pair| is_worse(&pair.before, &pair.after, Objective::Balanced))
            .map(|pair| pair.name.clone());
        Summary {
            functions: pairs.len(),
            hurt: hurt.collect(),
            metrics: Metric::ALL.map(|metric| summarize(metric, pairs)).into(),
        }
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new([
            "metric",
            "before",
            "after",
            "change",
            "affected before",
            "affected after",
            "affected change",
            "helped",
            "hurt",
            "geomean",
            "95% low",
            "95% high",
        ]);
        for it in &self.metrics {
            let totals = [it.total, it.affected]
                .into_iter()
                .flat_map(|(old, new)| [old.into(), new.into(), Cell::change(old, new)]);
            let means = [it.geomean, it.interval.map(|it| it.0), it.interval.map(|it| it.1)]
                .map(|ratio| ratio.map_or(Cell::BLANK, Cell::ratio));
            table.push(
                [it.metric.into()].into_iter().chain(totals).chain([it.helped.into(), it.hurt.into()]).chain(means),
            );
        }
        table
    }
}

fn summarize(metric: Metric, pairs: &[Pair]) -> MetricSummary {
    let values = || pairs.iter().map(|pair| ((metric.of)(&pair.before), (metric.of)(&pair.after)));
    let sum = |all: (u64, u64), one: (u64, u64)| (all.0 + one.0, all.1 + one.1);
    let changed = || values().filter(|(old, new)| old != new);
    let helped = changed().filter(|(old, new)| (new > old) == metric.more_is_better()).count();
    let logs: Vec<f64> =
        values().filter(|&(old, new)| old > 0 && new > 0).map(|(old, new)| (new as f64 / old as f64).ln()).collect();
    let (mean, count) = ((&logs).mean(), logs.len() as f64);
    let margin = StudentsT::new(0.0, 1.0, count - 1.0)
        .ok()
        .map(|spread| spread.inverse_cdf(0.975) * (&logs).std_dev() / count.sqrt());
    MetricSummary {
        metric: metric.name,
        total: values().fold((0, 0), sum),
        affected: changed().fold((0, 0), sum),
        helped,
        hurt: changed().count() - helped,
        geomean: (!logs.is_empty()).then(|| mean.exp()),
        interval: margin.map(|margin| ((mean - margin).exp(), (mean + margin).exp())),
    }
}
