//! Reading modules, and writing files whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use windlass::{Error, Module, Options, Target};

use crate::Failure;

/// A module that was read from a file.
#[derive(Default)]
pub struct Input {
    pub module: Module,
    pub text: String,
    /// The time that reading took, without verifying.
    pub read_time: Duration,
    /// The triple that LLVM IR was made for.
    pub triple: Option<String>,
    #[cfg(feature = "clif")]
    clif: Option<windlass_clif::File>,
}

/// An error with the file that it is about, as `file:line:column: cause` where it has a position.
pub fn describe(path: &Path, error: &Error) -> Failure {
    format!("{}:{}{error}", path.display(), if error.position().is_some() { "" } else { " " })
}

/// The length of the quoted name that printed text starts with, quotes included.
pub fn quoted_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |byte: u8| {
        let closes = !is_escaped && byte == b'"';
        is_escaped = !is_escaped && byte == b'\\';
        closes
    };
    text.bytes().skip(1).position(closes).map_or(text.len(), |end| end + 2)
}

pub fn is_module(path: &Path) -> bool {
    has_extension(path, "wir")
        || has_extension(path, "ll")
        || cfg!(feature = "clif") && has_extension(path, "clif")
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(path).map_err(|cause| failure(path, &cause))
}

impl Input {
    /// The calling conventions in Cranelift's text depend on the target, which is the host unless one is given.
    #[cfg_attr(not(feature = "clif"), expect(unused_variables))]
    pub fn read(path: &Path, target: Option<&str>) -> Result<Self, Failure> {
        if !is_module(path) {
            let endings = if cfg!(feature = "clif") { ".wir, .ll or .clif" } else { ".wir or .ll" };
            return Err(format!(
                "{}: the name must end in {endings}, which says how to read it",
                path.display()
            ));
        }
        let started = Instant::now();
        let mut input = Self { text: read_text(path)?, ..Self::default() };
        let module = match () {
            #[cfg(feature = "clif")]
            () if has_extension(path, "clif") => input.translate_clif(target),
            () if has_extension(path, "ll") => {
                input.triple = windlass_llvm::target_triple(&input.text).map(str::to_owned);
                windlass_llvm::parse(&input.text)
            }
            () => Module::parse(&input.text),
        };
        let module = module.map_err(|error| describe(path, &error))?;
        Ok(Self { read_time: started.elapsed().saturating_sub(module.verify_time()), module, ..input })
    }

    #[cfg(feature = "clif")]
    fn translate_clif(&mut self, target: Option<&str>) -> windlass::Result<Module> {
        let target = target.map_or_else(Target::host, |triple| Target::new(triple, "baseline"))?;
        self.clif.insert(windlass_clif::File::read(&self.text, target.triple())?).translate()
    }

    /// The options, with what the file's own settings add.
    #[cfg_attr(not(feature = "clif"), expect(unused_mut))]
    pub fn adjust(&self, mut options: Options) -> Options {
        #[cfg(feature = "clif")]
        self.clif.iter().for_each(|file| windlass_clif::apply_flags(file.flags(), &mut options));
        options
    }

    /// LLVM IR has its target's calling convention and data layout built in, so it is wrong for any other.
    pub fn check_target(&self, path: &Path, target: &Target) -> Result<(), Failure> {
        let Some(triple) = &self.triple else { return Ok(()) };
        let key = |target: &Target| (target.triple().architecture, target.triple().binary_format);
        if Target::new(triple, "baseline").is_ok_and(|own| key(&own) == key(target)) {
            return Ok(());
        }
        Err(format!(
            "{}: it was made for `{triple}`, so it can't be compiled for `{}`",
            path.display(),
            target.triple()
        ))
    }
}

/// Writes to standard output. A reader that has gone away isn't an error.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(format!("standard output: {cause}")),
        _ => Ok(()),
    }
}

/// Replaces a file in one step. `-` is standard output.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let mut outputs = Outputs::default();
    outputs.prepare(path, bytes)?;
    outputs.commit()
}

/// Files that are all prepared before any is replaced. Dropping this leaves them as they were.
#[derive(Default)]
pub struct Outputs<'a> {
    /// Standard output, devices and pipes, which must be written to, not replaced.
    streams: Vec<(&'a Path, &'a [u8])>,
    replacements: Vec<Replacement<'a>>,
}

struct Replacement<'a> {
    given: &'a Path,
    resolved: PathBuf,
    contents: NamedTempFile,
}

/// A new file with the usual permissions, to be given its name once it is whole.
pub fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".windlass").make_in(folder, |path| std::fs::File::create_new(path))
}

pub fn failure(path: &Path, cause: &io::Error) -> Failure {
    format!("{}: {cause}", path.display())
}

impl<'a> Outputs<'a> {
    pub fn prepare(&mut self, path: &'a Path, bytes: &'a [u8]) -> Result<(), Failure> {
        self.try_prepare(path, bytes).map_err(|cause| failure(path, &cause))
    }

    fn try_prepare(&mut self, given: &'a Path, bytes: &'a [u8]) -> io::Result<()> {
        let Some(resolved) = file_to_replace(given)? else {
            self.streams.push((given, bytes));
            return Ok(());
        };
        if self.replacements.iter().any(|other| other.resolved == resolved) {
            return Err(io::Error::other("two outputs can't go to one file"));
        }
        let mut contents = temporary_in(resolved.parent().unwrap_or(&resolved))?;
        contents.write_all(bytes)?;
        self.replacements.push(Replacement { given, resolved, contents });
        Ok(())
    }

    /// Streams go first, because only writing to one shows whether it can be written.
    pub fn commit(self) -> Result<(), Failure> {
        for (path, bytes) in self.streams {
            if path == Path::new("-") {
                print(bytes)?;
            } else {
                std::fs::write(path, bytes).map_err(|cause| failure(path, &cause))?;
            }
        }
        self.replacements.into_iter().try_for_each(|Replacement { given, resolved, contents }| {
            contents.persist(resolved).map(drop).map_err(|cause| failure(given, &cause.error))
        })
    }
}

/// Whether what is written to a path follows what was written before.
pub fn is_stream(path: &Path) -> bool {
    matches!(file_to_replace(path), Ok(None))
}

/// The canonical path of a file, which needn't exist yet, or `None` for a stream.
fn file_to_replace(path: &Path) -> io::Result<Option<PathBuf>> {
    match path.metadata() {
        _ if path == Path::new("-") => Ok(None),
        Ok(metadata) if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(metadata) => metadata.is_file().then(|| path.canonicalize()).transpose(),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            // `file_name` overlooks a final separator, which makes the path a folder's.
            let text = path.as_os_str().as_encoded_bytes();
            let name =
                path.file_name().filter(|name| text.ends_with(name.as_encoded_bytes())).ok_or(cause)?;
            Ok(Some(path.with_file_name(".").canonicalize()?.join(name)))
        }
        Err(cause) => Err(cause),
    }
}
