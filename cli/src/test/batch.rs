//! Links many `.clif` files into one program for another ISA, because linking takes longer than all the rest.
//!
//! Each file is still compiled apart and run in processes of its own. A file that can't be compiled is left out,
//! and so are all if they can't be linked. Those are then tested alone, which reports what is wrong.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use windlass::{Data, DataReloc, DataRelocKind, Linkage, Mem, Module, Options, Target, Type};

use super::native::{self, Program};
use super::{clif, harness};
use crate::files;

pub(super) struct Batch {
    folder: TempDir,
    /// Which entry of the program runs each file.
    entries: HashMap<PathBuf, usize>,
}

impl Batch {
    pub(super) fn link(paths: &[PathBuf], target: &Target, options: &Options) -> Option<Self> {
        let paths: Vec<_> = paths.iter().filter(|path| files::has_extension(path, "clif")).collect();
        if target.runs_here() || paths.len() < 2 {
            return None;
        }
        let (mut batch, mut objects) =
            (Self { folder: tempfile::tempdir().ok()?, entries: HashMap::new() }, Vec::new());
        for path in paths {
            let Some(object) = compile(path, objects.len(), target, options) else { continue };
            batch.entries.insert(path.clone(), objects.len());
            objects.push(object);
        }
        let chooser = chooser(objects.len()).ok()?;
        objects.push(windlass::compile(&chooser, target, &Options::default()).ok()?.to_object().ok()?);
        native::link(target, &objects, batch.folder.path()).ok().map(|()| batch)
    }

    pub(super) fn program(&self, path: &Path) -> Option<Program<'_>> {
        self.entries.get(path).map(|&entry| Program { folder: self.folder.path(), entry })
    }
}

fn entry_name(number: usize) -> String {
    format!("test.entry.{number}")
}

/// An object that exports only its entry.
fn compile(path: &Path, number: usize, target: &Target, options: &Options) -> Option<Vec<u8>> {
    let mut suite = clif::Suite::read(path, target, options).ok()??;
    for symbol in suite.module.symbols() {
        if suite.module.is_emitted(symbol) {
            let mut info = suite.module[symbol].clone();
            (info.linkage, info.retained) = (Linkage::Local, true);
            suite.module.redeclare(info).ok()?;
        }
    }
    harness::add(&mut suite.module, &clif::calls(&suite.checks), &entry_name(number)).ok()?;
    windlass::compile(&suite.module, target, &suite.options).ok()?.to_object().ok()
}

/// A `main` that calls the entry which its third argument numbers.
fn chooser(entries: usize) -> windlass::Result<Module> {
    let (mut module, signature) = (Module::new(), harness::entry_signature());
    let mut addresses = Data::constant(vec![0; 8 * entries], 8);
    for number in 0..entries {
        let symbol = module.declare_function(&entry_name(number), &signature, Linkage::Global)?;
        addresses.relocs.push(DataReloc {
            offset: 8 * number as u64,
            kind: DataRelocKind::Absolute,
            symbol,
            addend: 0,
        });
    }
    let table = module.declare_data("test.entries", Linkage::Local)?;
    module.define_data(table, addresses)?;
    let main = module.declare_function(harness::ENTRY, &signature, Linkage::Global)?;
    let signature = module.intern_signature(&signature)?;
    let mut b = module.define_function(main)?;
    let args = [b.param(0), b.param(1)];
    let third = harness::at(&mut b, args[1], 24);
    let third = b.load(Type::PTR, third, Mem::PLAIN);
    let number = harness::call_c(&mut b, "atol", &[third], Type::I64)?;
    let (table, size) = (b.symbol_addr(table), b.iconst(Type::I64, 8));
    let offset = b.mul(number, size);
    let row = b.ptradd(table, offset);
    let entry = b.load(Type::PTR, row, Mem::PLAIN);
    let status = b.call_indirect(signature, entry, &args);
    b.ret(&status);
    b.finish().map(|()| module)
}
