//! The search on one flavor: runs sequences side by side, and pauses to follow up the failures that are new.

mod finding;
mod lane;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Exploration;
use super::clusters::Supply;
use super::coverage::Coverage;
use super::signature::{self, Repeats};
use super::steer::Sequences;
use super::world::Shape;
use kubetrial_harness::provision::Provisioner;
use kubetrial_harness::run::Plan;
use kubetrial_harness::run::plan::Batch;
use kubetrial_harness::settings::spelled;
use lane::{Lane, LaneContext, Played};

/// A sequence spends most of its time waiting for the provider.
const LANES_PER_CORE: usize = 4;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Search<'a> {
    plan: &'a Plan,
    batch: &'a Batch,
    options: &'a Exploration,
    shared: &'a LaneContext<'a>,
    lanes: Vec<Lane<'a>>,
    /// The sequences that have not begun.
    ahead: Range<u64>,
    /// The time of search, which stands still while a failure is followed up.
    spent: Duration,
    coverage: Coverage,
    /// By signature.
    failures: BTreeMap<String, Repeats>,
    findings: u32,
}

/// A failed sequence that may be worth following up.
struct Lead {
    index: u64,
    signature: String,
    found_after: Duration,
    played: Played,
}

/// Throughout, `None` means that the run is stopping or has no more clusters.
impl Search<'_> {
    pub async fn run(
        plan: &Plan,
        batch: &Batch,
        options: &Exploration,
        provisioner: &Arc<Provisioner>,
    ) {
        let context = &provisioner.context;
        let shared = LaneContext {
            context,
            flavor: &batch.flavor.name,
            supply: Supply::start(provisioner, &batch.flavor),
            attempts: 0.into(),
            first_crash: OnceLock::new(),
            known: OnceLock::new(),
        };
        // One place is left for the cluster that replaces a spoiled one.
        let places = context.settings.max_clusters.saturating_sub(1);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let lanes = places.clamp(1, cores * LANES_PER_CORE);
        let mut search = Search {
            plan,
            batch,
            options,
            shared: &shared,
            lanes: (0..lanes).map(|_| Lane::new(&shared)).collect(),
            ahead: 0..options.sequences.unwrap_or(u64::MAX),
            spent: Duration::ZERO,
            coverage: Coverage::default(),
            failures: BTreeMap::new(),
            findings: 0,
        };
        search.search().await;
        search.sum_up();
        shared.supply.stop_provisioning();
        search.lanes.iter_mut().for_each(Lane::retire);
        shared.supply.close().await;
    }

    async fn search(&mut self) -> Option<()> {
        let shape = self.lanes.last_mut()?.shape().await?;
        if !self.options.strict {
            (self.shared.known)
                .get_or_init(|| self.plan.known.of(&shape.provider, &shape.topology));
        }
        let mut sequences = Sequences::new(shape.clone(), self.options.seed);
        loop {
            let leads = self.play_until_news(&shape, &mut sequences).await?;
            if leads.is_empty() {
                return Some(());
            }
            for lead in leads {
                // An earlier lead may have explained it since.
                if !self.repeats(&lead.signature).is_news(&lead.played.steps) {
                    continue;
                }
                self.shared.say(&format!(
                    "sequence {} failed at step {} after {} of search, and is being shrunk: {}",
                    lead.index,
                    lead.played.steps.len(),
                    spelled(lead.found_after),
                    lead.signature
                ));
                let confirmed = self.follow_up(&shape, &lead.signature, lead.played).await?;
                self.repeats(&lead.signature)
                    .followed_up(confirmed.as_deref());
            }
            // No history tells what the candidates did to these clusters.
            self.lanes.iter_mut().for_each(Lane::retire_if_used);
        }
    }

    /// Keeps every lane busy until there is a lead, or the budget or the sequences run out.
    async fn play_until_news(
        &mut self,
        shape: &Shape,
        sequences: &mut Sequences,
    ) -> Option<Vec<Lead>> {
        let budget = self.options.budget / self.plan.batches.len() as u32;
        let (before, began) = (self.spent, Instant::now());
        let (mut playing, mut leads) = (FuturesUnordered::new(), Vec::new());
        let (mut shown, mut is_over) = (before, false);
        loop {
            is_over |= self.shared.context.stop.reason().is_some();
            while !is_over
                && leads.is_empty()
                && self.spent < budget
                && !self.lanes.is_empty()
                && let Some(index) = self.ahead.next()
                && let Some(mut lane) = self.lanes.pop()
            {
                let steps = sequences.next()?;
                playing.push(async move { (lane.play_sequence(index, steps).await, index, lane) });
            }
            let Some((played, index, lane)) = playing.next().await else {
                return (!is_over).then_some(leads);
            };
            self.lanes.push(lane);
            self.spent = before + began.elapsed();
            match played {
                Some(played) => leads.extend(self.take_in(shape, index, played)),
                None => is_over = true,
            }
            if self.spent >= shown + PROGRESS_INTERVAL {
                shown = self.spent;
                self.shared.say(&self.progress());
            }
        }
    }

    /// Counts a sequence, and returns its failure unless that is known or a repeat.
    fn take_in(&mut self, shape: &Shape, index: u64, played: Played) -> Option<Lead> {
        self.coverage.count(&played.steps, shape.replicas());
        let failure = played.failure.as_ref()?;
        // The causes that no known failure explains come first.
        let known =
            (failure.causes.first()).and_then(|it| self.shared.explaining(it, &played.steps));
        let signature = known.map_or_else(
            || signature::of(failure),
            |known| format!("the known failure {}", known.id),
        );
        let repeats = self.repeats(&signature);
        repeats.count += 1;
        (known.is_none() && repeats.is_news(&played.steps)).then_some(Lead {
            index,
            signature,
            found_after: self.spent,
            played,
        })
    }

    fn repeats(&mut self, signature: &str) -> &mut Repeats {
        self.failures.entry(signature.to_owned()).or_default()
    }

    fn progress(&self) -> String {
        self.coverage.line(self.spent.as_secs_f64())
    }

    fn sum_up(&self) {
        let (context, flavor) = (self.shared.context, self.shared.flavor);
        // A crash is red also where it does not come again.
        if let Some(crash) = self.shared.first_crash.get()
            && !context.bus.results().is_red()
        {
            context.fail(crash);
        }
        let folder = context.artifacts.join("explore");
        folder.write_json(&format!("{flavor}-coverage.json"), &self.coverage);
        context.bus.notice(format!(
            "{flavor}, seed {}: searched for {}: {}",
            self.options.seed,
            spelled(self.spent),
            self.progress()
        ));
        for (signature, Repeats { count, .. }) in &self.failures {
            context.bus.notice(format!(
                "{flavor}: {count} of the sequences failed with: {signature}"
            ));
        }
    }
}
