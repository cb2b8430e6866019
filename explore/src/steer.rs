//! Chooses, among a few sequences, the one that tries the most that no earlier one has.

use std::collections::BTreeSet;

use kubetrial_scenario::format::Step;

use super::coverage;
use super::generate;
use super::signature::ingredients;
use super::world::Shape;

const CANDIDATES: u64 = 4;

/// The sequences of one seed. It goes by those that it has handed out, so a seed always gives the same ones.
pub(super) struct Sequences {
    shape: Shape,
    seed: u64,
    drawn: u64,
    tried: BTreeSet<(String, String)>,
}

impl Sequences {
    pub fn new(shape: Shape, seed: u64) -> Self {
        Self {
            shape,
            seed,
            drawn: 0,
            tried: BTreeSet::new(),
        }
    }

    /// Actions in a row, and options that meet in one step or in two steps in a row.
    fn pairs_in(&self, steps: &[Step]) -> BTreeSet<(String, String)> {
        let actions = coverage::actions(steps, self.shape.replicas());
        let in_a_row = actions.windows(2).map(|two| (two[0].into(), two[1].into()));
        let meeting = steps.windows(2).flat_map(|two| {
            let all = Vec::from_iter(ingredients(two));
            let pairs = all
                .iter()
                .flat_map(|one| all.iter().map(|other| (one.clone(), other.clone())));
            Vec::from_iter(pairs.filter(|(one, other)| one < other))
        });
        in_a_row.chain(meeting).collect()
    }
}

impl Iterator for Sequences {
    type Item = Vec<Step>;

    fn next(&mut self) -> Option<Vec<Step>> {
        let indexes = self.drawn..self.drawn + CANDIDATES;
        self.drawn = indexes.end;
        let candidates = indexes.map(|index| generate::sequence(&self.shape, self.seed, index));
        let best =
            candidates.max_by_key(|steps| self.pairs_in(steps).difference(&self.tried).count())?;
        self.tried.extend(self.pairs_in(&best));
        Some(best)
    }
}
