//! The ABI fuzzer: functions of random signatures call, and are called by, those of a C compiler.
//!
//! Many cases go into one program. The first that fails is then shrunk in programs of its own.

mod peer;
mod sides;
mod types;

use std::fmt::Write;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use windlass::{Linkage, Module, OptLevel, Options, Target};

use self::peer::Role;
pub use self::peer::{Abi, Compiler, Peer};
use self::sides::Sides;
use self::types::Case;
use crate::{Folder, runner};

const BATCH: usize = 250;
const MOST_ARGUMENTS: usize = 14;
const LARGEST_TYPE: u32 = 256;
const SHRINKING_STEPS: usize = 300;

fn cases(peer: Peer) -> impl Strategy<Value = Case> {
    let types = |role| {
        let all = types::types(move |ty| peer.has(ty));
        all.prop_map(move |ty| if role == Role::Unnamed { types::promoted(ty) } else { ty })
            .prop_filter("too large, or not for this compiler", move |ty| {
                ty.layout(peer.vector_align()).size() <= LARGEST_TYPE && !peer.departs(ty, role)
            })
    };
    let interludes: &[_] = if peer.is_x64() { &["spoil", "spoil_windows"] } else { &["spoil"] };
    let list = |role, least| vec(types(role), least..=MOST_ARGUMENTS);
    (
        prop_oneof![
            7 => (list(Role::Named, 1), Just(None)),
            3 => (list(Role::BeforeUnnamed, 1), list(Role::Unnamed, 0).prop_map(Some)),
        ],
        option::weighted(0.9, types(Role::Result)),
        option::of(select(interludes)),
    )
        .prop_map(|((named, unnamed), result, interlude)| Case { named, unnamed, result, interlude })
}

fn c_source(sides: &[Sides<'_>]) -> Result<String, std::fmt::Error> {
    let mut source = String::new();
    sides.iter().try_for_each(|sides| sides.write_c(&mut source))?;
    writeln!(source, "int check(int index, int ours) {{\n    switch (index) {{")?;
    (0..sides.len())
        .try_for_each(|index| writeln!(source, "    case {index}: return check{index}(ours);"))?;
    Ok(source + "    }\n    __builtin_trap();\n}\n")
}

fn object(peer: Peer, sides: &[Sides<'_>], options: &Options) -> windlass::Result<Vec<u8>> {
    let mut module = Module::new();
    module.declare_data("sent", Linkage::Global)?;
    module.declare_data("seen", Linkage::Global)?;
    for sides in sides {
        sides.build_callee(&mut module)?;
        sides.build_caller(&mut module)?;
    }
    windlass::compile(&module, &Target::new(peer.triple(), peer.cpu())?, options)?.to_object()
}

/// One compiler's folder, with the program that runs batches compiled in it.
struct Bench {
    peer: Peer,
    folder: Folder,
}

impl Bench {
    fn new(peer: Peer) -> Self {
        let folder = Folder::default();
        folder.write("prelude.h", include_str!("prelude.h"));
        folder.write("main.c", include_str!("main.c"));
        let flags = if peer.0 == Abi::Apple { "-DMACH_O -o main" } else { "-c" };
        folder.run(&format!("{}-gcc {flags} main.c", peer.host()));
        Self { peer, folder }
    }

    /// The index of the first case that fails, and how it does.
    fn first_failure(&self, cases: &[Case]) -> Option<(usize, String)> {
        let Self { peer, folder } = self;
        let sides: Vec<_> =
            cases.iter().enumerate().map(|(index, case)| Sides::new(*peer, case, index)).collect();
        folder.write("theirs.c", c_source(&sides).expect("writing to a string can't fail"));
        let buffer = (2 * MOST_ARGUMENTS as u32 + 3) * LARGEST_TYPE;
        let flags = format!("-w -fno-strict-aliasing -DBUFFER={buffer} -include prelude.h");
        folder.run(&format!("{} {flags} -c theirs.c", peer.command()));
        [OptLevel::O1, OptLevel::O0].into_iter().find_map(|level| {
            let mut options = Options::from(level);
            (options.self_check, options.threads) = (true, 1);
            folder.write("ours.o", object(*peer, &sides, &options).unwrap_or_else(|error| panic!("{error}")));
            let printed = self.link_and_run(cases.len());
            let (index, how) = printed.lines().next().expect("it prints a last line").split_once(' ')?;
            Some((index.parse().expect("a failure starts with its index"), format!("{how}, at {level:?}")))
        })
    }

    fn link_and_run(&self, count: usize) -> String {
        self.folder.run(&match self.peer.0 {
            Abi::Apple => {
                "ld64.lld-22 -arch arm64 -platform_version macos 11 11 -e _check theirs.o ours.o -o batch"
                    .into()
            }
            _ => format!("{}-gcc main.o theirs.o ours.o -o main", self.peer.host()),
        });
        self.folder.run(&format!("{} ./main {count}", runner(&self.folder, self.peer.host())))
    }

    /// Makes a failing case as small as it can, and describes it.
    fn shrink(&self, tree: &mut impl ValueTree<Value = Case>, how: String) -> String {
        let (mut smallest, mut moved) = ((tree.current(), how), tree.simplify());
        for _ in 0..SHRINKING_STEPS {
            if !moved {
                break;
            }
            moved = match self.first_failure(&[tree.current()]) {
                Some((_, how)) => {
                    smallest = (tree.current(), how);
                    tree.simplify()
                }
                None => tree.complicate(),
            };
        }
        let source = c_source(&[Sides::new(self.peer, &smallest.0, 0)]).unwrap_or_default();
        format!("{:?}: {}, with the interlude {:?}\n{source}", self.peer, smallest.1, smallest.0.interlude)
    }
}

/// Tries `count` signatures in both directions and at two levels. An error describes a small one that fails.
pub fn campaign(peer: Peer, count: usize, random: &mut TestRunner) -> Result<(), String> {
    let (bench, strategy) = (Bench::new(peer), cases(peer));
    for done in (0..count).step_by(BATCH) {
        let trees = (done..count.min(done + BATCH)).map(|_| strategy.new_tree(random));
        let mut trees = trees.collect::<Result<Vec<_>, _>>().map_err(|reason| reason.to_string())?;
        let cases: Vec<_> = trees.iter().map(ValueTree::current).collect();
        if let Some((index, how)) = bench.first_failure(&cases) {
            return Err(bench.shrink(&mut trees[index], how));
        }
    }
    Ok(())
}
