//! The fuzzer's invariants, on its seeds and on every input that once failed.

#[path = "../../fuzz/targets.rs"]
mod targets;

use crate::support::repository;

#[test]
fn every_seed_passes() {
    for (name, target) in targets::TARGETS {
        for entry in std::fs::read_dir(repository("fuzz/seeds").join(name)).unwrap() {
            let file = entry.unwrap().path();
            println!("{}", file.display());
            target(&std::fs::read(file).unwrap());
        }
    }
}
