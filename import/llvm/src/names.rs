//! Tables keyed by LLVM's names, most of which are consecutive numbers.

use rustc_hash::FxHashMap;

/// The name of a value, a block, a type or a metadata node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Number(u32),
    Text(&'a str),
}

impl<'a> Name<'a> {
    /// A name that was written without quotes.
    #[inline]
    pub fn new(text: &'a str) -> Self {
        if text.is_empty() || text.len() > 9 {
            return Self::Text(text);
        }
        let digit =
            |number: u32, byte: u8| byte.is_ascii_digit().then(|| number * 10 + u32::from(byte - b'0'));
        text.bytes().try_fold(0, digit).map_or(Self::Text(text), Self::Number)
    }
}

/// A map from names, in which small numbers index a vector.
pub struct Names<'a, T> {
    numbered: Vec<Option<T>>,
    others: FxHashMap<Name<'a>, T>,
    dense_limit: usize,
}

impl<'a, T: Copy> Names<'a, T> {
    /// An empty table for names defined in `text_length` bytes, which bounds the memory that it takes.
    pub fn new(text_length: usize) -> Self {
        let mut names = Self::default();
        names.reset(text_length);
        names
    }

    /// As [`new`](Self::new), keeping the memory.
    pub fn reset(&mut self, text_length: usize) {
        self.dense_limit = text_length / 8;
        self.numbered.clear();
        self.others.clear();
        // Clearing costs the capacity, which one huge function mustn't charge to all later ones.
        self.others.shrink_to(1024);
    }

    #[inline]
    pub fn get(&self, name: Name<'a>) -> Option<T> {
        match name {
            Name::Number(number) if (number as usize) < self.dense_limit => {
                *self.numbered.get(number as usize)?
            }
            _ => self.others.get(&name).copied(),
        }
    }

    /// Sets an entry, and says whether the name is new.
    #[inline]
    pub fn insert(&mut self, name: Name<'a>, entry: T) -> bool {
        match name {
            Name::Number(number) if (number as usize) < self.dense_limit => {
                if self.numbered.len() <= number as usize {
                    self.numbered.resize(number as usize + 32, None);
                }
                self.numbered[number as usize].replace(entry).is_none()
            }
            _ => self.others.insert(name, entry).is_none(),
        }
    }
}

impl<T> Default for Names<'_, T> {
    fn default() -> Self {
        Self { numbered: Vec::new(), others: FxHashMap::default(), dense_limit: 0 }
    }
}
