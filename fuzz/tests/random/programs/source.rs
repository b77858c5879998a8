//! Debug info for a program, as if each of its parts were a line of some source.

use windlass::ir::debug::{DebugScope, Encoding, Location, ScopeInfo, TypeInfo, VariableInfo};
use windlass::ir::{Content, Module, Symbol, Type};

use super::{Generator, Storage};

pub(super) fn describe_function(module: &mut Module, symbol: Symbol) -> DebugScope {
    let name = module[symbol].name.clone();
    let file = module.debug_mut().add_file(&name).unwrap();
    let scope =
        module.debug_mut().add_scope(ScopeInfo::Function { name, file, line: 1, result: None }).unwrap();
    module.describe_function(symbol, scope).unwrap();
    scope
}

impl Generator<'_, '_> {
    pub(super) fn describe_variable(&mut self, ty: Type, storage: Storage) {
        let (Some(scope), debug) = (self.scope, self.b.module().debug_mut()) else { return };
        let (name, size) = (ty.to_string(), ty.bytes().into());
        let ty = debug.add_type(TypeInfo::Base { name, size, encoding: Encoding::Unsigned }).unwrap();
        let name = format!("v{}", self.variables.len());
        let source =
            debug.add_variable(VariableInfo { name, ty, scope: Some(scope), line: 1, param: 0 }).unwrap();
        match storage {
            Storage::Variable(variable) => self.b.describe(variable, source),
            Storage::Slot(address) => self.b.assign(source, Content::At(address)),
        }
    }

    pub(super) fn next_line(&mut self) {
        if let Some(scope) = self.scope {
            let line = self.b.current_block().as_u32() + 2;
            let loc = self.b.module().debug_mut().add_location(Location::new(scope, line, 0)).unwrap();
            self.b.set_loc(loc);
        }
    }
}
