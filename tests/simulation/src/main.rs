//! A seeded, deterministic simulation of the real machine, drivers, providers and admission against
//! a model cluster. `docs/simulation.md` says what it does, and what it leaves out.

mod agenda;
mod api;
mod calm;
mod controllers;
mod daemon;
mod defaults;
mod faults;
mod scenario;
mod seed;
mod users;
mod world;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Runs this seed alone, and tells its story
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
    /// How many to run at a time [default: one for each core]
    #[arg(long)]
    jobs: Option<usize>,
}

#[derive(Default)]
struct Results {
    failures: Vec<u64>,
    tally: BTreeMap<String, u64>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(seed) = arguments.seed {
        let run = seed::run(seed);
        // Its reader may have seen enough.
        let _ = writeln!(io::stdout(), "{}\n{run}", run.story());
        return ExitCode::from(u8::from(run.breach.is_some()));
    }
    let seeds = arguments.from..arguments.from.saturating_add(arguments.seeds);
    let Results { failures, tally } = run_all(seeds, arguments.jobs);
    for (what, count) in tally {
        println!("{count:>12} {what}");
    }
    println!("{} of {} seeds failed", failures.len(), arguments.seeds);
    if let Some(first) = failures.iter().min() {
        println!("`cargo simulate --seed {first}` tells the story of one");
    }
    ExitCode::from(u8::from(!failures.is_empty()))
}

/// Prints each failure as it comes.
fn run_all(seeds: impl Iterator<Item = u64> + Send, jobs: Option<usize>) -> Results {
    let (seeds, results) = (Mutex::new(seeds), Mutex::new(Results::default()));
    let next = || seeds.lock().expect("nothing panics under it").next();
    let work = || {
        while let Some(seed) = next() {
            let run = seed::run(seed);
            let mut results = results.lock().expect("nothing panics under it");
            for (what, count) in run.tally() {
                *results.tally.entry(what).or_default() += count;
            }
            if run.breach.is_some() {
                println!("{run}");
                results.failures.push(seed);
            }
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..jobs.unwrap_or(cores).max(1) {
            scope.spawn(work);
        }
    });
    results.into_inner().expect("nothing panics under it")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::SET_UPS;

    /// Each showed a fault of ours once. A change to the simulation gives a seed another story.
    const ONCE_FAILED: &[u64] = &[
        132, 261, 531, 547, 896, 1119, 1395, 1527, 1607, 1866, 1962, 2336, 2449, 3198, 3452, 5723,
        10408, 10974, 11161, 11470, 11503, 11859, 12256, 13270, 14204, 14518, 14565, 20627, 21740,
        22932, 23458, 25636, 26980, 27110, 27284, 27655, 28374, 30048, 32425, 32442, 34299, 34362,
        35686, 36446, 37406, 38040, 38947, 40212, 40940, 41771, 43621, 48541, 50429, 53474, 53578,
        54583, 57647, 58418, 58934, 58980, 62799, 70070, 71135, 72216, 73345, 74510, 74619, 75472,
        76377, 77217, 78828, 81467, 86068, 88821, 99224,
    ];

    #[test]
    fn every_invariant_holds_through_every_fault() {
        let seeds = (0..2 * SET_UPS.len() as u64).chain(ONCE_FAILED.iter().copied());
        let Results { failures, tally } = run_all(seeds, None);
        assert_eq!(failures, [0; 0], "`cargo simulate --seed N` tells a story");
        let faults = [
            "crashes",
            "lost logs",
            "restored logs",
            "bad writes",
            "stalled watches",
            "expired watches",
            "clock jumps",
        ];
        let endings = [
            "Promoted",
            "Aborted",
            "Failed",
            "RolledBack",
            "Superseded",
            "HandedBack",
        ];
        let endings = endings.map(|ending| format!("releases {ending}"));
        for what in faults.into_iter().chain(endings.iter().map(String::as_str)) {
            assert!(tally.contains_key(what), "no {what} among {tally:?}");
        }
    }

    #[test]
    fn a_seed_always_has_the_same_story() {
        for seed in [1, 9] {
            assert_eq!(seed::run(seed).story(), seed::run(seed).story());
        }
    }
}
