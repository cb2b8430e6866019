//! The tests of a flavor that run alone, which any of its clusters may take.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::run::plan::Test;

/// A further cluster pays for its start once so many tests wait for each of the others.
const WAITING_PER_CLUSTER: usize = 8;

#[derive(Default)]
pub(super) struct Queue(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Test>,
    /// The clusters that take from it, or will once they are up.
    takers: usize,
}

impl Queue {
    pub fn add(&self, tests: impl IntoIterator<Item = Test>) {
        let waiting = &mut self.0.lock().waiting;
        waiting.extend(tests);
        let in_order = waiting.make_contiguous();
        in_order.sort_by_key(|test| test.spec.disrupts());
    }

    pub fn take(&self) -> Option<Test> {
        self.0.lock().waiting.pop_front()
    }

    pub fn is_long(&self) -> bool {
        let state = self.0.lock();
        state.waiting.len() >= WAITING_PER_CLUSTER * state.takers.max(1)
    }

    pub fn join(&self) {
        self.0.lock().takers += 1;
    }

    /// The last cluster to leave is handed the tests that still wait, so that none is forgotten.
    #[must_use]
    pub fn leave(&self) -> Vec<Test> {
        let mut state = self.0.lock();
        state.takers -= 1;
        match state.takers {
            0 => state.waiting.drain(..).collect(),
            _ => Vec::new(),
        }
    }
}
