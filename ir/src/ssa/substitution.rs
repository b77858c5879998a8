//! Replacing values in a batch, without use lists.

use crate::{EntityRef, Function, Table, Value};

/// Values that are to be replaced by others, which may be replaced in turn.
#[derive(Default)]
pub struct Substitution {
    /// A union-find forest. It grows on demand, and a value past its end stays.
    next: Table<Value, Value>,
    replaced: Vec<Value>,
}

impl Substitution {
    /// Forgets every replacement.
    pub fn clear(&mut self) {
        self.next.clear();
        self.replaced.clear();
    }

    /// What `value` comes to in the end.
    #[inline]
    pub fn find(&mut self, mut value: Value) -> Value {
        while let Some(next) = self.step(value) {
            let Some(after) = self.step(next) else { return next };
            self.next[value] = after;
            value = after;
        }
        value
    }

    #[inline]
    fn step(&self, value: Value) -> Option<Value> {
        self.next.lookup(value).copied().filter(|&next| next != Value::NONE)
    }

    /// Whether `value` is to be replaced.
    #[inline]
    pub fn is_replaced(&self, value: Value) -> bool {
        self.step(value).is_some()
    }

    /// Has `old`, which isn't replaced yet, replaced by `new`, unless `new` comes to `old`.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value) {
        if old.index() >= self.next.len() {
            self.next.resize(old.index() * 2 + 16, Value::NONE);
        }
        let new = self.find(new);
        if new != old {
            self.next[old] = new;
            self.replaced.push(old);
        }
    }

    /// Replaces a block parameter if its arguments, other than itself, all come to one value.
    #[inline]
    pub fn replace_if_trivial(&mut self, param: Value, args: impl Iterator<Item = Value>) -> bool {
        let mut only = None;
        for arg in args {
            let arg = self.find(arg);
            if arg != param && *only.get_or_insert(arg) != arg {
                return false;
            }
        }
        only.inspect(|&only| self.replace(param, only)).is_some()
    }

    /// Makes the replacements in every operand and argument of the function's blocks.
    pub fn apply(&mut self, function: &mut Function) {
        if self.replaced.is_empty() {
            return;
        }
        for index in 0..self.replaced.len() {
            let old = self.replaced[index];
            self.next[old] = self.find(old);
        }
        let len = self.next.len().max(function.value_count());
        self.next.resize(len, Value::NONE);
        function.blocks().for_each(|block| function.replace_uses(block, &self.next));
        function.replace_in_history(|value| self.step(value));
    }
}
