//! Loads a compiled module into a JIT, wholly or not at all.
//!
//! All that can fail comes first, and works on memory that nothing else knows of. Only when every core
//! can run the new code do the names and the stubs of redefined functions lead to it.

use std::sync::Arc;

use windlass_ir::{Definition, Error, Linkage, Result, Symbol, Table};

use super::functions::Told;
use super::gdb::{self, Announcement};
use super::link::{Linker, Output};
use super::memory::{Backing, Section};
use super::names::{Binding, Defined, Fate, Names, Place, is_exported, is_redefinable};
use super::objects::{Kind, ObjectId, Objects};
use super::plan::{self, Content, Plan, STUB_TARGET};
use super::process::Process;
use super::{Added, Settings};
use crate::Compiled;

/// What one JIT holds.
#[derive(Default)]
pub(super) struct Contents {
    pub names: Names,
    pub objects: Objects,
    /// The definitions of the module that it was built from, while it holds that and nothing else.
    pub by_symbol: Option<Table<Symbol, Option<Arc<Defined>>>>,
}

/// One symbol's place in the new pieces.
#[derive(Clone, Default)]
struct Homes {
    /// Its body or its data, whatever its name ends up meaning.
    own: Option<(Place, ObjectId)>,
    stub: Option<(Place, ObjectId)>,
}

struct Loader<'a> {
    compiled: &'a Compiled<'a>,
    settings: &'a Settings,
    process: &'a mut Process,
    contents: &'a mut Contents,
    fates: Table<Symbol, Fate>,
    plan: Plan<'a>,
    /// The object of each piece.
    objects: Vec<ObjectId>,
    homes: Table<Symbol, Homes>,
}

impl Contents {
    /// With `is_first`, the host may also use the module's symbols, local ones included.
    pub(super) fn load(
        &mut self,
        compiled: &Compiled<'_>,
        settings: &Settings,
        process: &mut Process,
        is_first: bool,
    ) -> Result<Added> {
        let mut loader = Loader::new(compiled, settings, process, self)?;
        let added = loader.prepare().inspect_err(|_| loader.abandon())?;
        loader.publish(is_first);
        Ok(added)
    }

    /// # Safety
    /// Nothing refers to the objects or uses them.
    pub(super) unsafe fn free(&mut self, objects: &[ObjectId], process: &mut Process) {
        // SAFETY: as the caller promises.
        self.objects.remove(objects, |object| unsafe { process.destroy(object) });
    }
}

impl<'a> Loader<'a> {
    fn new(
        compiled: &'a Compiled<'a>,
        settings: &'a Settings,
        process: &'a mut Process,
        contents: &'a mut Contents,
    ) -> Result<Self> {
        compiled.check_linkable()?;
        let (module, mut fates, mut homes) = (compiled.module, Table::default(), Table::default());
        for symbol in module.symbols() {
            let fate = Fate::of(module, symbol, &contents.names);
            fates.push(fate.map_err(|error| error.in_symbol(&module[symbol].name))?);
        }
        homes.reset(fates.len(), Homes::default());
        let mut plan = Plan::new(compiled, &fates)?;
        let backing = match (compiled.has_debug_info && cfg!(target_os = "linux"), settings.profiling.map) {
            (true, _) => Backing::Private,
            (_, true) => Backing::Anonymous,
            _ => Backing::Usual,
        };
        plan.move_to(process.heap.allocate(plan.needs, backing)?);
        let objects = plan.pieces.iter().map(|piece| contents.objects.add(piece.extent.clone())).collect();
        Ok(Self { compiled, settings, process, contents, fates, plan, objects, homes })
    }

    fn prepare(&mut self) -> Result<Added> {
        self.find_homes()?;
        let (added, listed) = self.link()?;
        let mut code = self.plan.pieces.iter().filter(|piece| piece.section == Section::Code);
        if let Some(first) = code.next() {
            self.process.heap.synchronise(first.start..code.next_back().unwrap_or(first).extent.end)?;
        }
        let debugger = self.tell_debugger()?;
        for (piece, &object) in self.plan.pieces.iter().zip(&self.objects) {
            if let Content::Body(code) = piece.content {
                let unwinder =
                    piece.image.as_ref().map(|image| piece.start + plan::image_offset(code) + image.record);
                let told = Told { unwinder, _debugger: debugger.clone() };
                let (name, profiling) = (&*self.compiled.module[piece.symbol].name, &self.settings.profiling);
                let function = self.process.functions.load(name.into(), piece.start, code, (told, profiling));
                self.contents.objects.get(object).kind =
                    Kind::Function(function.map_err(|error| error.in_symbol(name))?);
            }
        }
        listed.into_iter().for_each(|object| self.contents.objects.root(object));
        Ok(added)
    }

    fn tell_debugger(&self) -> Result<Option<Arc<Announcement>>> {
        let address = |symbol| self.body(symbol).map(|body| body.0);
        let is_wanted = self.compiled.has_debug_info && !self.compiled.functions.is_empty();
        is_wanted.then(|| Ok(Arc::new(Announcement::new(gdb::object(self.compiled, &address)?)))).transpose()
    }

    fn abandon(&mut self) {
        // SAFETY: nothing has been told of the objects.
        unsafe { self.contents.free(&self.objects, self.process) };
    }

    fn find_homes(&mut self) -> Result<()> {
        let module = self.compiled.module;
        for (piece, &object) in self.plan.pieces.iter().zip(&self.objects) {
            let (info, homes) = (&module[piece.symbol], &mut self.homes[piece.symbol]);
            match piece.content {
                Content::Stub => homes.stub = Some((Place::Address(piece.start), object)),
                Content::Data(data) if info.thread_local => {
                    let variable = self.process.variables.add(data, piece.start);
                    let variable = variable.map_err(|error| error.in_symbol(&info.name))?;
                    self.contents.objects.get(object).kind = Kind::ThreadLocal(variable.clone());
                    homes.own = Some((Place::PerThread(variable, 0), object));
                }
                _ => homes.own = Some((Place::Address(piece.start), object)),
            }
        }
        for symbol in module.symbols().filter(|&symbol| module.is_emitted(symbol)) {
            if let Definition::Alias { target, offset } = *module.definition(symbol) {
                self.homes[symbol].own = self.homes[target].own.clone();
                if let Some((Place::Address(start) | Place::PerThread(_, start), _)) =
                    &mut self.homes[symbol].own
                {
                    *start += offset as usize;
                }
            }
        }
        // Whatever could fail later is found out now.
        module.symbols().filter(|&symbol| self.is_called_by_stub(symbol)).try_for_each(|symbol| {
            let no_body =
                || Error::invalid("it is an alias of thread-local data").in_symbol(&module[symbol].name);
            self.body(symbol).map(drop).ok_or_else(no_body)
        })
    }

    fn is_called_by_stub(&self, symbol: Symbol) -> bool {
        self.homes[symbol].stub.is_some() || matches!(self.fates[symbol], Fate::Replaces(_))
    }

    fn body(&self, symbol: Symbol) -> Option<(usize, ObjectId)> {
        match self.homes[symbol].own {
            Some((Place::Address(address), object)) => Some((address, object)),
            _ => None,
        }
    }

    /// Where references to a symbol lead, if that is among the new pieces or was before.
    fn binding(&self, symbol: Symbol) -> Option<Binding> {
        match &self.fates[symbol] {
            Fate::Yields(earlier) | Fate::Replaces(earlier) => Some(earlier.binding()),
            Fate::New => self.entrance(symbol).map(|(place, object)| Binding { place, object: Some(object) }),
        }
    }

    fn entrance(&self, symbol: Symbol) -> Option<(Place, ObjectId)> {
        self.homes[symbol].stub.as_ref().or(self.homes[symbol].own.as_ref()).cloned()
    }

    /// Writes every piece. Also gives the objects of the constructors and destructors.
    fn link(&mut self) -> Result<(Added, Vec<ObjectId>)> {
        let (module, mut bindings) = (self.compiled.module, Table::default());
        bindings.extend(module.symbols().map(|symbol| self.binding(symbol)));
        let (routines, references) = Default::default();
        let (settings, names, fates) = (self.settings, &self.contents.names, &self.fates);
        let mut linker = Linker { module, settings, names, fates, bindings, routines, references };
        for (index, (piece, &object)) in self.plan.pieces.iter().zip(&self.objects).enumerate() {
            // gdb knows a module as a whole, so then its functions keep each other, in a ring.
            if self.compiled.has_debug_info && matches!(piece.content, Content::Body(_)) {
                linker.references.push(self.objects[(index + 1) % self.compiled.functions.len()]);
            }
            let write = |bytes: &mut [u8]| {
                let mut output = Output { bytes, address: piece.start };
                match piece.content {
                    Content::Body(code) => linker.write_function(code, piece.image.as_ref(), output),
                    Content::Data(data) => linker.write_data(piece.symbol, data, output),
                    Content::Stub => {
                        output.put(0, plan::stub(0).as_flattened());
                        Ok(())
                    }
                }
            };
            // SAFETY: the piece is allocated, and nothing else knows of it.
            let written = unsafe { self.process.heap.edit(piece.start..piece.extent.end, write) };
            written.map_err(|error| error.in_symbol(&module[piece.symbol].name))?;
            self.contents.objects.refer(object, std::mem::take(&mut linker.references));
        }
        let mut in_order = |functions: &[(u16, Symbol)]| {
            let mut functions = functions.to_vec();
            functions.sort_by_key(|&(priority, _)| priority);
            let addresses = functions.into_iter().map(|(_, symbol)| linker.address(symbol));
            addresses.filter(|address| !matches!(address, Ok(0))).collect::<Result<Vec<_>>>()
        };
        let (constructors, destructors) = (in_order(module.constructors())?, in_order(module.destructors())?);
        Ok((Added { constructors, destructors, report: self.compiled.report().clone() }, linker.references))
    }

    fn publish(mut self, is_first: bool) {
        let module = self.compiled.module;
        // A new body may call a new stub, so those are aimed before any old one is.
        for symbol in module.symbols() {
            if let Some((stub, object)) = self.homes[symbol].stub.clone() {
                self.aim(&stub, object, symbol);
            }
        }
        let mut by_symbol = Table::default();
        for symbol in module.symbols() {
            let defined = match self.fates[symbol].clone() {
                Fate::New => self.define(symbol, is_first),
                Fate::Yields(_) => None,
                Fate::Replaces(earlier) => {
                    self.aim(&earlier.place, earlier.object, symbol);
                    None
                }
            };
            by_symbol.extend(is_first.then_some(defined));
        }
        self.contents.by_symbol = is_first.then_some(by_symbol);
        self.objects.iter().for_each(|&object| self.contents.objects.suspect(object));
    }

    /// Points a stub at the module's body for `symbol`.
    fn aim(&mut self, stub: &Place, object: ObjectId, symbol: Symbol) {
        if let (Place::Address(stub), Some((address, body))) = (stub, self.body(symbol)) {
            // SAFETY: the stub is loaded and aligned, and this is the word that it jumps through.
            unsafe { self.process.heap.store(stub + STUB_TARGET, address) };
            self.contents.objects.refer(object, vec![body]);
        }
    }

    /// Makes a new definition known, if anything outside its module may use it.
    fn define(&mut self, symbol: Symbol, is_first: bool) -> Option<Arc<Defined>> {
        let (module, info) = (self.compiled.module, &self.compiled.module[symbol]);
        let is_private = self.compiled.hides_locals && info.linkage == Linkage::Local && !info.retained;
        let (place, object) = self.entrance(symbol)?;
        if !is_exported(module, symbol) && (is_private || !is_first) {
            return None;
        }
        let defined = Arc::new(Defined {
            name: info.name.as_str().into(),
            place,
            object,
            signature: info.signature.map(|id| module[id].clone()),
            code_align: info.code_align,
            size: if let Definition::Data(data) = module.definition(symbol) { data.size as usize } else { 0 },
            is_redefinable: is_redefinable(module, symbol),
        });
        self.contents.objects.root(object);
        if is_exported(module, symbol) {
            self.contents.names.insert(defined.name.clone(), defined.clone());
        }
        Some(defined)
    }
}
