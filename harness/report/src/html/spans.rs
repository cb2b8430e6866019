//! The stretches of time in which something was going wrong, and whose log lines are therefore wanted.

use memchr::memmem::Finder;

use crate::{Results, Step};

/// Allows for clocks that differ, and for times in whole seconds.
const SLACK_MS: i64 = 2000;

/// A failed or unfinished attempt, or the life of such a cluster. Times are Unix milliseconds.
pub(super) struct Span<'a> {
    cluster: &'a str,
    /// The word that marks a line as its own.
    name: &'a str,
    from: i64,
    to: i64,
    steps: &'a [Step],
}

pub(super) fn of(results: &Results) -> Vec<Span<'_>> {
    let mut spans = Vec::new();
    let mut add = |cluster, name, from: jiff::Timestamp, to: Option<jiff::Timestamp>, steps| {
        let to = to.map_or(i64::MAX, |to| to.as_millisecond() + SLACK_MS);
        spans.push(Span {
            cluster,
            name,
            from: from.as_millisecond() - SLACK_MS,
            to,
            steps,
        });
    };
    for test in &results.tests {
        for attempt in &test.attempts {
            if attempt.failure.is_some() || test.status.is_red() {
                add(
                    &attempt.cluster,
                    &attempt.namespace,
                    attempt.started,
                    attempt.ended,
                    &attempt.steps,
                );
            }
        }
    }
    for cluster in &results.clusters {
        if !cluster.failures.is_empty() || (!results.finished && cluster.provider.is_none()) {
            let from = cluster
                .steps
                .first()
                .map_or(results.started, |step| step.time);
            add(
                &cluster.name,
                &cluster.name,
                from,
                cluster.ended,
                &cluster.steps,
            );
        }
    }
    spans
}

/// The spans that concern one file, cut at every step, so that each step gets its share of the page.
pub(super) struct Slices<'a> {
    starts: Vec<i64>,
    /// For each slice, the names of the spans that cover it.
    names: Vec<Vec<Finder<'a>>>,
    /// The slice of the last line, which is nearly always that of the next.
    current: (std::ops::Range<i64>, usize),
}

impl<'a> Slices<'a> {
    /// For a file of `cluster`, or one that all clusters share.
    pub fn new(spans: &[Span<'a>], cluster: Option<&str>) -> Self {
        let spans = || {
            spans
                .iter()
                .filter(|span| cluster.is_none_or(|cluster| cluster == span.cluster))
        };
        let mut starts = vec![i64::MIN];
        for span in spans() {
            starts.extend([span.from, span.to]);
            starts.extend(span.steps.iter().map(|step| step.time.as_millisecond()));
        }
        starts.sort_unstable();
        starts.dedup();
        let mut names: Vec<Vec<Finder>> = vec![Vec::new(); starts.len()];
        for span in spans() {
            let name = Finder::new(if cluster.is_some() {
                span.name
            } else {
                span.cluster
            });
            let index = |time| starts.partition_point(|start| *start < time);
            for names in names
                .get_mut(index(span.from)..index(span.to))
                .unwrap_or_default()
            {
                if names.iter().all(|known| known.needle() != name.needle()) {
                    names.push(name.clone());
                }
            }
        }
        Self {
            starts,
            names,
            current: (0..0, 0),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.starts.len() == 1
    }

    /// The slice that holds `time`, and whether `line` names one of its spans. `None` outside all spans.
    pub fn place(&mut self, time: i64, line: &[u8]) -> Option<(usize, bool)> {
        if time < self.current.0.start || time >= self.current.0.end {
            let index = self
                .starts
                .partition_point(|start| *start <= time)
                .checked_sub(1)?;
            self.current = (
                *self.starts.get(index)?..*self.starts.get(index + 1)?,
                index,
            );
        }
        let names = self
            .names
            .get(self.current.1)
            .filter(|names| !names.is_empty())?;
        Some((
            self.current.1,
            names.iter().any(|name| name.find(line).is_some()),
        ))
    }
}
