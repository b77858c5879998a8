//! Flat containers that keep their memory from one function to the next.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut, Range};

pub use cranelift_entity::EntityRef;

/// A run of consecutive entries in some pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The index of the first entry.
    pub start: u32,
    /// The number of entries.
    pub len: u32,
}

impl Span {
    /// The span of the indices `start..end`.
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    /// Appends `items` to `pool` and returns where they went.
    #[inline]
    pub fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len();
        pool.extend(items);
        Self::new(start, pool.len())
    }

    /// The indices of the entries.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// A vector indexed by a handle.
#[derive(Debug, PartialEq)]
pub struct Table<K, V>(Vec<V>, PhantomData<K>);

impl<K: EntityRef, V> Table<K, V> {
    /// Makes the table `len` copies of `fill`.
    #[inline]
    pub fn reset(&mut self, len: usize, fill: V)
    where
        V: Clone,
    {
        self.0.clear();
        if len > self.0.capacity() {
            self.replace_memory(len);
        }
        self.0.resize(len, fill);
    }

    /// There is nothing to copy, and room to spare saves a small module from growing each table many times.
    #[cold]
    fn replace_memory(&mut self, len: usize) {
        const LEAST_BYTES: usize = 1000;
        let capacity = len.max(2 * self.0.capacity()).max(LEAST_BYTES / size_of::<V>().max(1));
        self.0 = Vec::new();
        self.0.reserve_exact(capacity);
    }

    /// Appends an entry and returns its handle.
    #[inline]
    pub fn add(&mut self, value: V) -> K {
        self.0.push(value);
        K::new(self.0.len() - 1)
    }

    /// The entry of `key`, if the table reaches that far.
    #[inline]
    pub fn lookup(&self, key: K) -> Option<&V> {
        self.0.get(key.index())
    }

    /// Every handle, in order.
    #[inline]
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + Clone + use<K, V> {
        (0..self.0.len()).map(K::new)
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<K, V: Clone> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }

    fn clone_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = Vec<V>;

    #[inline]
    fn deref(&self) -> &Vec<V> {
        &self.0
    }
}

impl<K, V> DerefMut for Table<K, V> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<V> {
        &mut self.0
    }
}

impl<K: EntityRef, V> Index<K> for Table<K, V> {
    type Output = V;

    #[inline]
    #[track_caller]
    fn index(&self, key: K) -> &V {
        &self.0[key.index()]
    }
}

impl<K: EntityRef, V> IndexMut<K> for Table<K, V> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.0[key.index()]
    }
}

/// A list for each handle, all in one vector: predecessors, uses, children in a tree.
#[derive(Clone, Debug)]
pub struct Groups<K, V> {
    starts: Vec<u32>,
    items: Vec<V>,
    key: PhantomData<K>,
}

impl<K: EntityRef, V: Copy + Default> Groups<K, V> {
    /// Groups `pairs` under `keys` handles by a counting sort, which keeps each group in order.
    pub fn rebuild(&mut self, keys: usize, pairs: impl Iterator<Item = (K, V)> + Clone) {
        // Counts go two places up, so that filling leaves each group's start at its own index.
        self.starts.clear();
        self.starts.resize(keys + 2, 0);
        pairs.clone().for_each(|(key, _)| self.starts[key.index() + 2] += 1);
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
        self.items.clear();
        self.items.resize(total as usize, V::default());
        pairs.for_each(|(key, item)| {
            let next = &mut self.starts[key.index() + 1];
            self.items[*next as usize] = item;
            *next += 1;
        });
    }
}

impl<K: EntityRef, V> Groups<K, V> {
    /// Where the group of `key` lies among [`items`](Self::items).
    #[inline]
    pub fn span(&self, key: K) -> Span {
        Span::new(self.starts[key.index()] as usize, self.starts[key.index() + 1] as usize)
    }

    /// All groups, one after another.
    #[inline]
    pub fn items(&self) -> &[V] {
        &self.items
    }
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self { starts: Vec::new(), items: Vec::new(), key: PhantomData }
    }
}

impl<K: EntityRef, V> Index<K> for Groups<K, V> {
    type Output = [V];

    #[inline]
    fn index(&self, key: K) -> &[V] {
        &self.items[self.span(key).range()]
    }
}

impl<K: EntityRef, V> IndexMut<K> for Groups<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut [V] {
        let range = self.span(key).range();
        &mut self.items[range]
    }
}
