//! Debug info for a program, as if each of its parts were a line of some source.

use windlass::ir::debug::{DebugScope, Encoding, Location, ScopeInfo, TypeInfo, VariableInfo};
use windlass::ir::{Content, FunctionBuilder, Module, Symbol, Type};

use super::Storage;

pub(super) fn describe_function(module: &mut Module, symbol: Symbol) -> DebugScope {
    let name = module[symbol].name.clone();
    let file = module.debug_mut().add_file(&name).unwrap();
    let scope =
        module.debug_mut().add_scope(ScopeInfo::Function { name, file, line: 1, result: None }).unwrap();
    module.describe_function(symbol, scope).unwrap();
    scope
}

pub(super) fn describe_variable(
    b: &mut FunctionBuilder<'_>,
    scope: Option<DebugScope>,
    number: usize,
    ty: Type,
    storage: Storage,
) {
    let (Some(scope), debug) = (scope, b.module().debug_mut()) else { return };
    let (name, size) = (ty.to_string(), ty.bytes().into());
    let ty = debug.add_type(TypeInfo::Base { name, size, encoding: Encoding::Unsigned }).unwrap();
    let name = format!("v{number}");
    let source =
        debug.add_variable(VariableInfo { name, ty, scope: Some(scope), line: 1, param: 0 }).unwrap();
    match storage {
        Storage::Variable(variable) => b.describe(variable, source),
        Storage::Slot(address) => b.assign(source, Content::At(address)),
    }
}

pub(super) fn next_line(b: &mut FunctionBuilder<'_>, scope: Option<DebugScope>) {
    if let Some(scope) = scope {
        let line = b.current_block().as_u32() + 2;
        let loc = b.module().debug_mut().add_location(Location::new(scope, line, 0)).unwrap();
        b.set_loc(loc);
    }
}
