//! A garbage collector that moves objects while generated code holds pointers to them.

mod heap;
mod mutator;

use windlass::{Jit, OptLevel, Result};

use heap::{Heap, Node};
use mutator::NewSlot;

const LEVELS: [OptLevel; 3] = [OptLevel::O0, OptLevel::O1, OptLevel::O2];
const ROOT: NewSlot = |b| b.root_slot();

/// Has generated code grow a tree and mirror it some times, and gives the labels of the result from left to right.
fn labels(heap: &mut Heap, level: OptLevel, new_slot: NewSlot, depth: i64, times: i64) -> Result<Vec<i64>> {
    let module = mutator::build(new_slot)?;
    let jit = Jit::builder().options(level).symbol("allocate", Heap::allocate as *const u8).build(&module)?;
    let run: unsafe extern "C-unwind" fn(*mut Heap, i64, i64) -> *mut Node = jit.function("run")?;
    // SAFETY: the code keeps only this heap's nodes in its roots, and nothing collects while the tree is read.
    Ok(unsafe { read(run(heap, depth, times), depth) })
}

unsafe fn read(tree: *const Node, depth: i64) -> Vec<i64> {
    if depth == 0 {
        return Vec::new();
    }
    // SAFETY: the caller gives a full tree of this depth.
    unsafe { [read((*tree).left, depth - 1), vec![(*tree).label], read((*tree).right, depth - 1)].concat() }
}

fn mirrored_labels(depth: i64, label: i64) -> Vec<i64> {
    let below = |label| mirrored_labels(depth - 1, label);
    if depth == 0 { Vec::new() } else { [below(2 * label + 1), vec![label], below(2 * label)].concat() }
}

fn main() -> Result<()> {
    for level in LEVELS {
        let mut heap = Heap::new(2500, false);
        assert_eq!(labels(&mut heap, level, ROOT, 10, 101)?, mirrored_labels(10, 1));
        println!("{level:?}: the tree is right after {} collections", heap.collections);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_runs() -> Result<()> {
        main()
    }

    /// Two trees just fit, so a node that is copied twice or kept too long fills the heap.
    #[test]
    fn every_allocation_may_move_every_node() -> Result<()> {
        for level in LEVELS {
            let mut heap = Heap::new(2 * 63, true);
            assert_eq!(labels(&mut heap, level, ROOT, 6, 3)?, mirrored_labels(6, 1), "{level:?}");
            assert_eq!(heap.collections, 4 * 63);
        }
        Ok(())
    }

    /// Only the last of three nodes survives, and the reading goes no deeper than the two that don't.
    #[test]
    fn a_missed_root_shows() -> Result<()> {
        for level in LEVELS {
            let found = labels(&mut Heap::new(3, true), level, |b| b.stack_slot(8, 8), 2, 0)?;
            assert!(found.contains(&heap::POISON.label), "{level:?}: {found:?}");
        }
        Ok(())
    }
}
