//! What a process costs.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::support::{Call, Ran, children_of};

pub struct Cost {
    pub seconds: f64,
    /// Its own, without its children's.
    pub cpu_seconds: f64,
    /// Its own peak.
    pub megabytes: f64,
    /// The peak of it and its children together, with shared pages counted once.
    pub tree_megabytes: f64,
    pub ran: Ran,
}

/// Runs `call`, which must succeed.
pub fn cost(call: Call) -> Cost {
    let (began, running) = (Instant::now(), call.start());
    let pid = running.id();
    std::thread::scope(|scope| {
        // The process is left unreaped, so that its times can still be read.
        let ending = scope.spawn(|| {
            waitid(
                WaitId::Pid(Pid::from_raw(pid.try_into().unwrap()).unwrap()),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )
            .unwrap();
            began.elapsed().as_secs_f64()
        });
        let (mut own, mut tree) = (0.0_f64, 0.0_f64);
        for sample in (1..).take_while(|_| !ending.is_finished()) {
            own = own.max(megabytes(pid, "status", "VmHWM:"));
            if sample % 100 == 0 {
                tree = tree.max(
                    children_of(pid)
                        .iter()
                        .map(|(child, _)| *child)
                        .chain([pid])
                        .map(|pid| megabytes(pid, "smaps_rollup", "Pss:"))
                        .sum(),
                );
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Cost {
            seconds: ending.join().unwrap(),
            cpu_seconds: cpu_seconds(pid),
            megabytes: own,
            tree_megabytes: tree,
            ran: running.finish().exits(0),
        }
    })
}

pub fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat
        .rsplit_once(')')
        .unwrap()
        .1
        .split_whitespace()
        .skip(11)
        .take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_PER_SECOND
}

fn megabytes(pid: u32, file: &str, field: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let kilobytes = text.lines().find_map(|line| {
        line.strip_prefix(field)?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    });
    kilobytes.unwrap_or(0.0) / 1024.0
}

/// The value below which `share` of the values lie.
pub fn quantile(share: f64, values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// The median of each figure over `repeats` rounds. A round measures both sides, one after the other.
pub fn medians<const N: usize>(repeats: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..repeats).map(|_| round()).collect();
    std::array::from_fn(|figure| quantile(0.5, rounds.iter().map(|round| round[figure])))
}
