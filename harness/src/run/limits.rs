//! How long and how wide a run may be, from its flags and settings.

use std::time::Duration;

use super::Plan;

/// For the clusters that exist at once. It is as long as the CAPZ suite may run.
const TIME_FOR_A_ROUND: Duration = Duration::from_secs(4 * 3600);

impl Plan {
    pub fn timeout(&self) -> Duration {
        let given = self.args.timeout.or(self.settings.options.timeout);
        given.unwrap_or_else(|| default_timeout(self.batches.len(), self.settings.max_clusters))
    }

    pub(super) fn retries(&self) -> u32 {
        self.args
            .retries
            .or(self.settings.options.retries)
            .unwrap_or(0)
    }

    /// The most tests at once.
    pub(super) fn threads(&self) -> Option<usize> {
        self.args
            .libtest
            .test_threads
            .or(self.settings.options.threads)
    }
}

fn default_timeout(flavors: usize, at_once: usize) -> Duration {
    TIME_FOR_A_ROUND * flavors.div_ceil(at_once).max(1) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flavors_that_take_turns_have_time_for_each_turn() {
        let hours = [(0, 2), (2, 2), (5, 2), (5, 8)]
            .map(|(flavors, at_once)| default_timeout(flavors, at_once).as_secs() / 3600);
        assert_eq!(hours, [4, 4, 12, 4]);
    }
}
