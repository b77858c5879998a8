//! Keeping compiled functions, so that those that haven't changed needn't be compiled again.

mod entry;
mod key;

use std::fmt;
use std::panic::RefUnwindSafe;

pub(crate) use entry::{read, write};
pub(crate) use key::Digests;

/// A hash of all that a function's code depends on: its IR, what is declared about the symbols that it
/// names, the constant data that it can reach, the functions that it may inline, the target, the options and Windlass's version.
///
/// It is the same on every machine, and whatever else the module has in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CacheKey(blake3::Hash);

impl CacheKey {
    /// The hash itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }
}

/// The hash in hexadecimal.
impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Somewhere to keep compiled functions; see [`Options::cache`](crate::Options::cache).
///
/// An entry that is damaged, or was made for another key, is noticed: the function is compiled again and
/// the entry replaced. One that is forged on purpose isn't, so trust a cache as you would the compiler.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::{Arc, Mutex};
/// use windlass::{Cache, CacheKey, Module, Options, Target};
///
/// #[derive(Default)]
/// struct InMemory(Mutex<HashMap<CacheKey, Vec<u8>>>);
///
/// impl Cache for InMemory {
///     fn get(&self, key: &CacheKey) -> Option<Vec<u8>> {
///         self.0.lock().unwrap().get(key).cloned()
///     }
///
///     fn put(&self, key: &CacheKey, entry: Vec<u8>) -> std::io::Result<()> {
///         self.0.lock().unwrap().insert(*key, entry);
///         Ok(())
///     }
/// }
///
/// let mut options = Options::default();
/// options.cache = Some(Arc::new(InMemory::default()));
/// let reused = |text| Ok(windlass::compile(&Module::parse(text)?, &Target::host()?, &options)?.report().cached);
/// assert_eq!(reused("func @f() {\n ret\n}")?, 0);
/// assert_eq!(reused("func @new() {\n trap abort\n}\nfunc @f() {\n ret\n}")?, 1);
/// # Ok::<(), windlass::Error>(())
/// ```
pub trait Cache: Send + Sync + RefUnwindSafe {
    /// The entry that was put under `key`, if it is still there.
    fn get(&self, key: &CacheKey) -> Option<Vec<u8>>;

    /// Keeps an entry, in place of any other under `key`. An error ends the compilation.
    fn put(&self, key: &CacheKey, entry: Vec<u8>) -> std::io::Result<()>;
}

impl fmt::Debug for dyn Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cache")
    }
}
