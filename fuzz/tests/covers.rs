//! How far the covers that `O2` selects are from the cheapest, which an integer program finds.
//!
//! The blocks are those of the corpus, and the tiles are what the stage `cover` shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use windlass::{OptLevel, Options, Target};
use windlass_fuzz::Folder;

const LEAST_NODES: usize = 8;

struct Tile<'a> {
    cost: u32,
    reads: Vec<&'a str>,
    is_chosen: bool,
}

struct Node<'a> {
    is_root: bool,
    tiles: Vec<Tile<'a>>,
}

struct Block<'a>(BTreeMap<&'a str, Node<'a>>);

impl<'a> Block<'a> {
    fn parse(lines: &[&'a str]) -> Self {
        let tile = |text: &'a str| {
            let mut words = text.trim_start_matches('*').split(' ');
            let cost = words.next().unwrap().parse().unwrap();
            Tile { cost, reads: words.collect(), is_chosen: text.starts_with('*') }
        };
        let node = |(name, tiles): (&'a str, &'a str)| {
            let tiles = tiles.split(" | ").map(tile).collect();
            (name.trim_end_matches('!'), Node { is_root: name.ends_with('!'), tiles })
        };
        Self(lines.iter().filter_map(|line| line.trim().split_once(": ")).map(node).collect())
    }

    /// Whether two instructions read one of the block's when each has its smallest tile, which is its last.
    fn has_shared_value(&self) -> bool {
        let mut seen = BTreeSet::new();
        let mut reads = self.0.values().flat_map(|node| &node.tiles.last().unwrap().reads);
        reads.any(|read| self.0.contains_key(read) && !seen.insert(read))
    }

    fn chosen_cost(&self) -> u32 {
        let mut waiting: Vec<_> = self.0.iter().filter(|it| it.1.is_root).map(|it| *it.0).collect();
        let (mut done, mut cost) = (BTreeSet::new(), 0);
        while let Some(name) = waiting.pop() {
            if let Some(node) = self.0.get(name).filter(|_| done.insert(name)) {
                let tile = node.tiles.iter().find(|tile| tile.is_chosen).unwrap();
                waiting.extend(&tile.reads);
                cost += tile.cost;
            }
        }
        cost
    }

    /// A root needs a tile, and so does each value that a chosen tile reads.
    fn least_cost(&self) -> u32 {
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        let mut unknowns = BTreeMap::<_, Vec<_>>::new();
        for (&name, node) in &self.0 {
            let own = node.tiles.iter().map(|tile| (problem.add_binary_var(tile.cost.into()), 1.0));
            unknowns.insert(name, own.collect());
        }
        for (name, node) in &self.0 {
            if node.is_root {
                problem.add_constraint(&unknowns[name], ComparisonOp::Ge, 1.0);
            }
            for (tile, &(chosen, _)) in node.tiles.iter().zip(&unknowns[name]) {
                for makers in tile.reads.iter().filter_map(|read| unknowns.get(read)) {
                    problem.add_constraint([&makers[..], &[(chosen, -1.0)]].concat(), ComparisonOp::Ge, 0.0);
                }
            }
        }
        problem.solve().unwrap().into_solution().unwrap().objective().round() as u32
    }
}

/// What the cover costs and what the cheapest does, for each block that is large enough and has a shared value.
fn sample(module: &Path, target: &Target) -> Vec<(u32, u32)> {
    let module = windlass_llvm::parse(&std::fs::read_to_string(module).unwrap()).unwrap();
    let (mut options, mut snapshots) = (Options::default(), Vec::new());
    options.level = OptLevel::O2;
    windlass::trace(&module, target, &options, |_| true, &mut snapshots).unwrap();
    let covers = snapshots.iter().filter(|snapshot| snapshot.stage == "cover");
    let lines: Vec<_> = covers.flat_map(|snapshot| snapshot.text.lines()).collect();
    let blocks = lines.chunk_by(|_, next| next.starts_with(' ')).map(Block::parse);
    let sampled = blocks.filter(|block| block.0.len() >= LEAST_NODES && block.has_shared_value());
    sampled.map(|block| (block.chosen_cost(), block.least_cost())).collect()
}

fn check(triple: &str, cpu: &str) {
    let (folder, target) = (Folder::default(), Target::new(triple, cpu).unwrap());
    let mut costs = Vec::new();
    let prepare = concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/corpus/prepare");
    for name in std::env::var("COVERS").as_deref().unwrap_or("zlib").split(' ') {
        folder.run(&format!("{prepare} . --target {triple} --only {name}"));
        costs.extend(sample(&folder.path(&format!("programs/{name}.ll")), &target));
    }
    let optimal = costs.iter().filter(|(chosen, least)| chosen == least).count();
    let excess: u32 = costs.iter().map(|(chosen, least)| chosen - least).sum();
    let whole: u32 = costs.iter().map(|cost| cost.1).sum();
    println!(
        "{triple}: {optimal} of {} covers are optimal, and the rest add {excess} to {whole}",
        costs.len()
    );
    assert!(costs.len() >= 200 && 100 * optimal >= 99 * costs.len());
}

#[test]
fn covers_are_optimal_on_x64() {
    check("x86_64-linux-gnu", "x86-64-v3");
}

#[test]
fn covers_are_optimal_on_aarch64() {
    check("aarch64-linux-gnu", "armv8-a");
}
