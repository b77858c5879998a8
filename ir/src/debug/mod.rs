//! What a debugger is told of the source: its files, types, scopes, variables and locations.
//!
//! A front end adds these to its module's [`DebugInfo`], and says which symbol each function and global
//! variable is. While it builds a body, it gives [locations](crate::FunctionBuilder::set_loc) and says
//! [where variables are](crate::FunctionBuilder::assign). None of that changes the code.
//!
//! ```
//! use windlass_ir::debug::{Encoding, Location, ScopeInfo, TypeInfo, VariableInfo};
//! use windlass_ir::{Content, Linkage, Module, Signature, Type};
//!
//! let mut module = Module::new();
//! let twice = module.declare_function("twice", &Signature::new([Type::I32], [Type::I32]), Linkage::Global)?;
//! let debug = module.debug_mut();
//! let file = debug.add_file("twice.c")?;
//! let int = debug.add_type(TypeInfo::Base { name: "int".into(), size: 4, encoding: Encoding::Signed })?;
//! let scope = debug.add_scope(ScopeInfo::Function { name: "twice".into(), file, line: 1, result: Some(int) })?;
//! let x = debug.add_variable(VariableInfo { name: "x".into(), ty: int, scope: Some(scope), line: 1, param: 1 })?;
//! let line_2 = debug.add_location(Location::new(scope, 2, 5))?;
//! module.describe_function(twice, scope)?;
//!
//! let mut b = module.define_function(twice)?;
//! let param = b.param(0);
//! b.assign(x, Content::Value(param));
//! b.set_loc(line_2);
//! let sum = b.add(param, param);
//! b.ret(&[sum]);
//! b.finish()?;
//! # Ok::<(), windlass_ir::Error>(())
//! ```

mod types;

use std::collections::BTreeMap;

pub use types::{Encoding, Member, Modifier, RecordKind, TypeInfo};

pub use crate::handles::{DebugFile, DebugScope, DebugType, DebugVariable};
use crate::{EntityRef, Error, Module, Result, SourceLoc, Symbol, Table};

/// A part of the source that variables belong to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScopeInfo {
    /// A function. Its parameters are among its variables.
    Function {
        /// Its name in the source.
        name: String,
        /// The file that it is in.
        file: DebugFile,
        /// The line that it starts on.
        line: u32,
        /// The type that it returns, if any.
        result: Option<DebugType>,
    },
    /// A block within a function.
    Block {
        /// The scope around it.
        parent: DebugScope,
        /// The file that it is in.
        file: DebugFile,
    },
}

/// A variable of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableInfo {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: DebugType,
    /// Where it is declared, unless that is outside all functions.
    pub scope: Option<DebugScope>,
    /// The line of its declaration.
    pub line: u32,
    /// Which parameter it is, counted from 1, or 0 if it is none.
    pub param: u32,
}

/// A place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The innermost scope, which also says which file it is in.
    pub scope: DebugScope,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1, or 0 for the whole line.
    pub column: u32,
    /// For code that the front end has inlined, where the call was. Each such call needs a location of its own.
    pub inlined_at: SourceLoc,
}

impl Location {
    /// A place in code that hasn't been inlined.
    pub fn new(scope: DebugScope, line: u32, column: u32) -> Self {
        Self { scope, line, column, inlined_at: SourceLoc::default() }
    }
}

/// The description of a module's source. Each item may refer only to earlier ones, and is checked as it is added.
#[derive(Clone, Debug, Default)]
pub struct DebugInfo {
    /// The source language, as DWARF numbers them. It picks a debugger's syntax. 0 is taken as C.
    pub language: u16,
    /// The folder that the paths of files are relative to.
    pub folder: String,
    files: Table<DebugFile, String>,
    types: Table<DebugType, TypeInfo>,
    members: Table<DebugType, Vec<Member>>,
    /// Each with the function that it is in.
    scopes: Table<DebugScope, (ScopeInfo, DebugScope)>,
    variables: Table<DebugVariable, VariableInfo>,
    locations: Vec<Location>,
    functions: BTreeMap<Symbol, DebugScope>,
    globals: BTreeMap<Symbol, DebugVariable>,
}

fn check<K: EntityRef + std::fmt::Display, V>(table: &Table<K, V>, handle: K) -> Result<()> {
    table.lookup(handle).map(drop).ok_or_else(|| Error::invalid(format!("the debug info has no {handle}")))
}

/// DWARF ends each name with a NUL.
fn check_name(name: &str) -> Result<()> {
    if name.contains('\0') {
        Err(Error::invalid(format!("the name {name:?} has a NUL in it")))
    } else {
        Ok(())
    }
}

/// Adding.
impl DebugInfo {
    /// Adds a source file. The first is the main one.
    pub fn add_file(&mut self, path: &str) -> Result<DebugFile> {
        if path.is_empty() {
            return Err(Error::invalid("a source file needs a name"));
        }
        check_name(path).map(|()| self.files.add(path.to_owned()))
    }

    /// Adds a type.
    pub fn add_type(&mut self, info: TypeInfo) -> Result<DebugType> {
        info.names().try_for_each(check_name)?;
        info.parts().try_for_each(|part| check(&self.types, part))?;
        self.members.push(Vec::new());
        Ok(self.types.add(info))
    }

    /// Adds a member to a record. Its type may be later than the record, which is how a type refers to itself.
    pub fn add_member(&mut self, record: DebugType, member: Member) -> Result<()> {
        check_name(&member.name)?;
        check(&self.types, member.ty)?;
        if !matches!(self.types.lookup(record), Some(TypeInfo::Record { .. })) {
            return Err(Error::invalid(format!(
                "{record} isn't a record, so it can't have `{}`",
                member.name
            )));
        }
        self.members[record].push(member);
        Ok(())
    }

    /// Adds a function or a block.
    pub fn add_scope(&mut self, info: ScopeInfo) -> Result<DebugScope> {
        let (ScopeInfo::Function { file, .. } | ScopeInfo::Block { file, .. }) = info;
        check(&self.files, file)?;
        let function = match info {
            ScopeInfo::Function { ref name, result, .. } => {
                check_name(name)?;
                result
                    .map_or(Ok(()), |ty| check(&self.types, ty))
                    .map(|()| DebugScope::new(self.scopes.len()))
            }
            ScopeInfo::Block { parent, .. } => check(&self.scopes, parent).map(|()| self.scopes[parent].1),
        }?;
        Ok(self.scopes.add((info, function)))
    }

    /// Adds a variable.
    pub fn add_variable(&mut self, info: VariableInfo) -> Result<DebugVariable> {
        check_name(&info.name)?;
        check(&self.types, info.ty)?;
        info.scope.map_or(Ok(()), |scope| check(&self.scopes, scope))?;
        Ok(self.variables.add(info))
    }

    /// Adds a location, for [`set_loc`](crate::FunctionBuilder::set_loc).
    pub fn add_location(&mut self, location: Location) -> Result<SourceLoc> {
        check(&self.scopes, location.scope)?;
        if location.inlined_at.0 as usize > self.locations.len() {
            return Err(Error::invalid(format!("the debug info has no location {}", location.inlined_at.0)));
        }
        self.locations.push(location);
        Ok(SourceLoc(self.locations.len() as u32))
    }
}

/// Reading. Methods that take a handle expect one of this module's, as indexing does.
impl DebugInfo {
    /// The path of each file.
    pub fn files(&self) -> &Table<DebugFile, String> {
        &self.files
    }

    /// Each type.
    pub fn types(&self) -> &Table<DebugType, TypeInfo> {
        &self.types
    }

    /// The members of a record, and nothing for any other type.
    pub fn members(&self, record: DebugType) -> &[Member] {
        &self.members[record]
    }

    /// Every scope, each after its parent.
    pub fn scopes(&self) -> impl Iterator<Item = DebugScope> + use<> {
        self.scopes.keys()
    }

    /// What a scope is.
    pub fn scope(&self, scope: DebugScope) -> &ScopeInfo {
        &self.scopes[scope].0
    }

    /// The file that a scope is in.
    pub fn file_of(&self, scope: DebugScope) -> DebugFile {
        let (ScopeInfo::Function { file, .. } | ScopeInfo::Block { file, .. }) = *self.scope(scope);
        file
    }

    /// The function that a scope is, or is in.
    pub fn function_of(&self, scope: DebugScope) -> DebugScope {
        self.scopes[scope].1
    }

    /// Each variable.
    pub fn variables(&self) -> &Table<DebugVariable, VariableInfo> {
        &self.variables
    }

    /// The place that a location stands for, if it is one of these.
    pub fn location(&self, loc: SourceLoc) -> Option<&Location> {
        self.locations.get((loc.0 as usize).wrapping_sub(1))
    }

    /// The scope of each function that has one.
    pub fn functions(&self) -> &BTreeMap<Symbol, DebugScope> {
        &self.functions
    }

    /// The variable that each described data object holds.
    pub fn globals(&self) -> &BTreeMap<Symbol, DebugVariable> {
        &self.globals
    }
}

/// Debug info.
impl Module {
    /// The description of the source.
    pub fn debug(&self) -> &DebugInfo {
        &self.debug
    }

    /// The same, to add to.
    pub fn debug_mut(&mut self) -> &mut DebugInfo {
        &mut self.debug
    }

    /// Says which function of the source a symbol is. The locations in its body are then those of the debug info.
    pub fn describe_function(&mut self, function: Symbol, scope: DebugScope) -> Result<()> {
        let info = self.symbol(function)?;
        if info.signature.is_none()
            || !matches!(self.debug.scopes.lookup(scope), Some((ScopeInfo::Function { .. }, _)))
        {
            return Err(
                Error::invalid(format!("it and {scope} must both be functions")).in_symbol(&info.name)
            );
        }
        self.debug.functions.insert(function, scope);
        Ok(())
    }

    /// Says which variable of the source a data object holds.
    pub fn describe_data(&mut self, data: Symbol, variable: DebugVariable) -> Result<()> {
        let info = self.symbol(data)?;
        check(&self.debug.variables, variable).map_err(|error| error.in_symbol(&info.name))?;
        if info.signature.is_some() {
            return Err(Error::invalid("it is a function, so it holds no variable").in_symbol(&info.name));
        }
        self.debug.globals.insert(data, variable);
        Ok(())
    }

    /// The file and the place that a location in the body of `function` stands for, if that has debug info.
    pub fn source_of(&self, function: Symbol, loc: SourceLoc) -> Option<(&str, &Location)> {
        let location = self.debug.location(loc).filter(|_| self.debug.functions.contains_key(&function))?;
        Some((&self.debug.files[self.debug.file_of(location.scope)], location))
    }
}
