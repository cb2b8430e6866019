//! Shares the page's budget among groups of lines, whose sizes are not known until all is read.
//!
//! Every group may hold the same number of lines, times its worth. That number shrinks whenever the
//! budget is spent. A group that has more loses its middle, and keeps how it began and how it ended.

use std::collections::VecDeque;

use super::stamp::Level;

/// Where a line is in its file. Its text is fetched only if it is still wanted at the end.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub number: u64,
    pub offset: u64,
    pub length: usize,
    pub time: Option<i64>,
    pub level: Level,
    /// The bytes that it adds to the page.
    pub cost: usize,
}

/// How much a group's lines matter.
#[derive(Clone, Copy)]
pub(super) enum Worth {
    /// Any line in a failure's time.
    Ordinary = 1,
    /// A line that names a failed test or cluster.
    Own = 6,
    /// An error, an event or an ARM operation.
    Timeline = 12,
    /// A line that a finding cites, and its neighbours.
    Cited = 64,
}

pub(super) struct Group {
    pub file: usize,
    pub cut: bool,
    worth: Worth,
    /// Rounds the limit up for some groups, so that thousands of them do not all empty at once.
    rounding: f64,
    head: Vec<Place>,
    tail: VecDeque<Place>,
}

pub(super) struct Pool {
    groups: Vec<Group>,
    budget: usize,
    spent: usize,
    lines_per_group: f64,
}

impl Pool {
    pub fn new(budget: usize) -> Self {
        Self {
            groups: Vec::new(),
            budget,
            spent: 0,
            lines_per_group: budget as f64,
        }
    }

    /// Starts a group of the lines of `file`, and returns its number.
    pub fn group(&mut self, file: usize, worth: Worth) -> usize {
        let rounding = (self.groups.len() as f64 * std::f64::consts::SQRT_2).fract();
        self.groups.push(Group {
            file,
            cut: false,
            worth,
            rounding,
            head: Vec::new(),
            tail: VecDeque::new(),
        });
        self.groups.len() - 1
    }

    pub fn add(&mut self, group: usize, place: Place) {
        let group = &mut self.groups[group];
        let limit = group.limit(self.lines_per_group);
        if !group.cut && group.tail.is_empty() && group.head.len() < limit / 3 {
            group.head.push(place);
        } else {
            group.tail.push_back(place);
        }
        self.spent = self.spent + place.cost - group.trim(limit);
        while self.spent > self.budget {
            self.lines_per_group *= 0.9;
            for group in &mut self.groups {
                self.spent -= group.trim(group.limit(self.lines_per_group));
                group.head.shrink_to_fit();
                group.tail.shrink_to_fit();
            }
        }
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }
}

impl Group {
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.head.iter().chain(&self.tail)
    }

    fn limit(&self, lines_per_group: f64) -> usize {
        (lines_per_group * f64::from(self.worth as u8) + self.rounding) as usize
    }

    /// Returns the cost of what it dropped.
    fn trim(&mut self, limit: usize) -> usize {
        while self.head.len() > limit / 3
            && let Some(place) = self.head.pop()
        {
            self.tail.push_front(place);
        }
        let mut freed = 0;
        while self.head.len() + self.tail.len() > limit
            && let Some(place) = self.tail.pop_front()
        {
            freed += place.cost;
            self.cut = true;
        }
        freed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(pool: &mut Pool, worth: Worth, lines: u64) {
        let group = pool.group(0, worth);
        for number in 1..=lines {
            pool.add(
                group,
                Place {
                    number,
                    offset: 0,
                    length: 0,
                    time: None,
                    level: Level::Info,
                    cost: 1,
                },
            );
        }
    }

    #[test]
    fn a_flood_loses_its_middle_and_crowds_out_nothing_small() {
        let mut pool = Pool::new(300);
        for lines in [5000, 20, 5000] {
            fill(&mut pool, Worth::Ordinary, lines);
        }
        for (group, lines) in pool.groups().iter().zip([5000, 20, 5000]) {
            let kept: Vec<u64> = group.places().map(|place| place.number).collect();
            assert_eq!(
                (kept[0], kept[kept.len() - 1], group.cut),
                (1, lines, lines > 20)
            );
            assert!(
                kept.is_sorted() && (20..=140).contains(&kept.len()),
                "{kept:?}"
            );
        }
    }

    #[test]
    fn more_groups_than_room_still_use_the_room() {
        let mut pool = Pool::new(300);
        (0..2000).for_each(|_| fill(&mut pool, Worth::Ordinary, 3));
        let kept = pool.groups().iter().flat_map(Group::places).count();
        assert!((250..=300).contains(&kept), "{kept}");
    }
}
