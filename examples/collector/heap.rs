//! A heap of two spaces, collected by Cheney's algorithm.
//!
//! Objects are allocated in one space until it is full. Those that the roots lead to are then copied to the other,
//! which doubles as the queue of objects whose children are still to be copied, and the two change places.

use std::ptr::{null_mut, without_provenance_mut};

/// The only kind of object.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Node {
    pub left: *mut Node,
    pub right: *mut Node,
    pub label: i64,
    /// During a collection, its copy if it has one yet.
    copy: *mut Node,
}

const EMPTY: Node = Node { left: null_mut(), right: null_mut(), label: 0, copy: null_mut() };
const NOWHERE: *mut Node = without_provenance_mut(0xdead_dead_dead_dead);
/// What fills a space that has been left, so that a pointer which the collector has missed can't go on working.
pub const POISON: Node = Node { left: NOWHERE, right: NOWHERE, label: -0xdead, copy: NOWHERE };

pub struct Heap {
    /// Its length is how much of it is taken. It never grows past `capacity`, so it never moves.
    space: Vec<Node>,
    spare: Vec<Node>,
    capacity: usize,
    /// Whether every allocation collects, which finds missing roots soonest.
    is_stressed: bool,
    pub collections: u64,
}

impl Heap {
    pub fn new(capacity: usize, is_stressed: bool) -> Self {
        let [space, spare] = [(); 2].map(|()| Vec::with_capacity(capacity));
        Self { space, spare, capacity, is_stressed, collections: 0 }
    }

    /// What generated code calls for a new node.
    ///
    /// # Safety
    ///
    /// Every root on this thread's stack must be null or point into this heap.
    pub unsafe extern "C-unwind" fn allocate(&mut self) -> *mut Node {
        if self.is_stressed || self.space.len() == self.capacity {
            // SAFETY: the caller promises the same.
            unsafe { self.collect() };
        }
        self.push(EMPTY)
    }

    fn push(&mut self, node: Node) -> *mut Node {
        let index = self.space.len();
        assert!(index < self.capacity, "the heap is full");
        self.space.push(node);
        self.space.as_mut_ptr().wrapping_add(index)
    }

    unsafe fn collect(&mut self) {
        std::mem::swap(&mut self.space, &mut self.spare);
        self.space.clear();
        for root in windlass::stack_roots() {
            // SAFETY: the slot is in a frame that is waiting for this call, and holds null or a node.
            unsafe { *root = self.evacuate((*root).cast()).cast() };
        }
        let mut scanned = 0;
        while scanned < self.space.len() {
            // SAFETY: the node is in the new space, and its children are still in the old.
            unsafe {
                let node = self.space.as_mut_ptr().add(scanned);
                (*node).left = self.evacuate((*node).left);
                (*node).right = self.evacuate((*node).right);
            }
            scanned += 1;
        }
        self.spare.fill(POISON);
        self.collections += 1;
    }

    /// Where a node of the old space now is. Null stays null.
    unsafe fn evacuate(&mut self, node: *mut Node) -> *mut Node {
        // SAFETY: the caller gives null or a node, and no generated code is running.
        let Some(node) = (unsafe { node.as_mut() }) else { return node };
        if node.copy.is_null() {
            node.copy = self.push(*node);
        }
        node.copy
    }
}
