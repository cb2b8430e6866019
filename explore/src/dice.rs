//! Chance that a seed fixes for good.

/// SplitMix64. A library's generator may change its output with an upgrade.
pub(super) struct Dice(u64);

impl Dice {
    /// The dice of one sequence, which owe nothing to the sequences before it.
    pub fn new(seed: u64, sequence: u64) -> Self {
        Self(Self(Self(seed).next() ^ sequence).next())
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit.max(1) as u64) as usize
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.into_iter().collect();
        let index = self.below(choices.len());
        choices.into_iter().nth(index)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_splitmix64() {
        let mut dice = super::Dice(0);
        assert_eq!(
            [dice.next(), dice.next()],
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }
}
