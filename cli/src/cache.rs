//! `--cache`: compiled functions as files in a folder, each named by its key.

use std::io::{self, Write};
use std::path::PathBuf;

use windlass::{Cache, CacheKey};

pub struct Folder(pub PathBuf);

impl Folder {
    /// Whoever reads the file meanwhile sees the old entry or the new.
    fn write(&self, key: &CacheKey, entry: &[u8]) -> io::Result<()> {
        std::fs::create_dir_all(&self.0)?;
        let mut file = crate::files::temporary_in(&self.0)?;
        file.write_all(entry)?;
        file.persist(self.0.join(key.to_string())).map(drop).map_err(|cause| cause.error)
    }
}

impl Cache for Folder {
    fn get(&self, key: &CacheKey) -> Option<Vec<u8>> {
        std::fs::read(self.0.join(key.to_string())).ok()
    }

    fn put(&self, key: &CacheKey, entry: Vec<u8>) -> io::Result<()> {
        self.write(key, &entry).map_err(|cause| io::Error::other(format!("{}: {cause}", self.0.display())))
    }
}
