//! A case's four functions: a caller and a callee in C, and the same through the builder.
//!
//! A caller reads the arguments from `sent` and writes the result to `seen`. A callee writes its
//! arguments to `seen` and reads its result from `sent`. Each value has one offset in both.

use std::fmt::{self, Write};

use windlass::{
    CallConv, FunctionBuilder, Layout, Linkage, Mem, Module, Param, Passing, Result, Signature, Type, Value,
};

use super::Peer;
use super::types::{CType, Case, Scalar};

/// Every value's offset is a multiple of this, which no alignment exceeds.
const STRIDE: u32 = 64;

/// An argument or a result.
struct Item<'a> {
    ty: &'a CType,
    layout: Layout,
    offset: u32,
}

impl Item<'_> {
    fn scalar(&self) -> Option<Scalar> {
        if let CType::Scalar(scalar) = *self.ty { Some(scalar) } else { None }
    }

    /// A narrow integer is kept in the buffers as an `int`, so that a missing extension shows.
    fn is_narrow(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.passing != Passing::Direct)
    }

    fn size(&self) -> u32 {
        if self.is_narrow() { 4 } else { self.layout.size() }
    }
}

pub struct Sides<'a> {
    peer: Peer,
    case: &'a Case,
    index: usize,
    arguments: Vec<Item<'a>>,
    result: Option<Item<'a>>,
    /// The offset after the last value.
    end: u32,
}

impl<'a> Sides<'a> {
    pub fn new(peer: Peer, case: &'a Case, index: usize) -> Self {
        let mut end = STRIDE;
        let mut item = |ty: &'a CType| {
            let item =
                Item { ty, layout: ty.layout(peer.vector_align()), offset: end.next_multiple_of(STRIDE) };
            end = item.offset + item.size();
            item
        };
        let arguments = case.named.iter().chain(case.unnamed.iter().flatten()).map(&mut item).collect();
        let result = case.result.as_ref().map(item);
        Self { peer, case, index, arguments, result, end }
    }

    fn named(&self) -> &[Item<'a>] {
        &self.arguments[..self.case.named.len()]
    }

    fn unnamed(&self) -> &[Item<'a>] {
        &self.arguments[self.case.named.len()..]
    }

    fn items(&self) -> impl Iterator<Item = &Item<'a>> {
        self.arguments.iter().chain(&self.result)
    }
}

/// The side in C.
impl Sides<'_> {
    fn type_name(&self, item: &Item<'_>) -> String {
        item.scalar().map_or(format!("t{}_{}", self.index, item.offset), |scalar| scalar.name.to_owned())
    }

    fn place(&self, item: &Item<'_>, buffer: &str) -> String {
        let ty = if item.is_narrow() { "int".to_owned() } else { self.type_name(item) };
        format!("AT({ty}, {buffer}, {})", item.offset)
    }

    fn prototype(&self, name: &str) -> String {
        let param = |item| format!("{} a{}", self.type_name(item), item.offset);
        let dots = self.case.unnamed.as_ref().map(|_| "...".to_owned());
        let params: Vec<_> = self.named().iter().map(param).chain(dots).collect();
        let result = self.result.as_ref().map_or("void".to_owned(), |item| self.type_name(item));
        format!("CONV {result} {name}{}({})", self.index, params.join(", "))
    }

    /// The types, the two functions, and `checkN`, which runs either direction.
    pub fn write_c(&self, out: &mut String) -> fmt::Result {
        for item in self.items().filter(|item| item.scalar().is_none()) {
            let (name, size, align) = (self.type_name(item), item.layout.size(), item.layout.align());
            writeln!(out, "typedef {}; LAYOUT({name}, {size}, {align})", item.ty.declare(&name))?;
        }
        self.write_callee(out)?;
        let index = self.index;
        let arguments: Vec<_> = self.arguments.iter().map(|item| self.place(item, "sent")).collect();
        let assignment = self.result.as_ref().map_or(String::new(), |item| self.place(item, "seen") + " = ");
        writeln!(out, "{};\nCONV void our_caller{index}(void);", self.prototype("our_callee"))?;
        let call = format!("{assignment}our_callee{index}({})", arguments.join(", "));
        writeln!(out, "CONV static void c_caller{index}(void) {{ {call}; }}")?;
        self.write_check(out)
    }

    fn write_callee(&self, out: &mut String) -> fmt::Result {
        writeln!(out, "{} {{", self.prototype("c_callee"))?;
        for item in self.named() {
            writeln!(out, "    {} = a{};", self.place(item, "seen"), item.offset)?;
        }
        if let Some(last) = self.named().last().filter(|_| self.case.unnamed.is_some()) {
            writeln!(out, "    START(a{})", last.offset)?;
        }
        for item in self.unnamed() {
            writeln!(out, "    {} = NEXT({});", self.place(item, "seen"), self.type_name(item))?;
        }
        let result = self.result.as_ref().map_or(String::new(), |item| self.place(item, "sent"));
        writeln!(out, "    return {result};\n}}")
    }

    fn write_check(&self, out: &mut String) -> fmt::Result {
        let (index, end) = (self.index, self.end);
        write!(
            out,
            "APART static int check{index}(int ours) {{\n    static const ushort spans[] = {{{end}, {}",
            end + 16
        )?;
        for item in self.items() {
            let scalars = if item.is_narrow() {
                vec![(0, Type::I32)]
            } else {
                item.ty.scalars(self.peer.vector_align())
            };
            for (offset, ty) in scalars {
                write!(out, ", {}, {}", item.offset + offset, item.offset + offset + ty.bytes())?;
            }
        }
        writeln!(out, ", 0}};\n    fill({});", end + 16)?;
        for item in self.items().filter(|item| item.is_narrow()) {
            let (place, name) = (self.place(item, "sent"), self.type_name(item));
            writeln!(out, "    {place} = ({name})({place}{});", if name == "_Bool" { " & 1" } else { "" })?;
        }
        writeln!(out, "    return crosses(ours ? our_caller{index} : c_caller{index}, spans);\n}}")
    }
}

fn address(b: &mut FunctionBuilder<'_>, buffer: &str, item: &Item<'_>) -> Value {
    let buffer = b.module().lookup(buffer).expect("the batch declares its buffers");
    let (start, offset) = (b.symbol_addr(buffer), b.iconst(Type::I64, item.offset.into()));
    b.ptradd(start, offset)
}

/// A scalar from `sent`, or the address of an aggregate there.
fn fetch(b: &mut FunctionBuilder<'_>, item: &Item<'_>) -> Value {
    let from = address(b, "sent", item);
    match item.scalar() {
        Some(scalar) if item.is_narrow() => {
            // The bits above the value are made wrong, so that only an extension puts them right.
            let (wide, above) = (
                b.load(Type::I32, from, Mem::PLAIN),
                b.constant(Type::I32, !scalar.ty.mask() & Type::I32.mask()),
            );
            let spoilt = b.xor(wide, above);
            let hidden = b.opaque(spoilt);
            b.trunc(scalar.ty, hidden)
        }
        Some(scalar) => b.load(scalar.ty, from, Mem::PLAIN),
        None => from,
    }
}

fn copy(b: &mut FunctionBuilder<'_>, to: Value, from: Value, item: &Item<'_>) {
    let size = b.iconst(Type::I64, item.size().into());
    b.memcpy(to, from, size, Mem::PLAIN);
}

/// Writes a scalar, or the aggregate that `value` points to, to `seen`.
fn record(b: &mut FunctionBuilder<'_>, item: &Item<'_>, value: Value) {
    let to = address(b, "seen", item);
    let value = match item.scalar().map(|scalar| scalar.passing) {
        None => return copy(b, to, value, item),
        Some(Passing::Zext) => b.zext(Type::I32, value),
        Some(Passing::Sext) => b.sext(Type::I32, value),
        Some(_) => value,
    };
    b.store(value, to, Mem::PLAIN);
}

fn with_item(signature: Signature, item: &Item<'_>) -> Signature {
    match item.scalar() {
        Some(scalar) => signature.with_param(Param::new(scalar.ty, scalar.passing)),
        None => signature.with_aggregate(item.layout.clone()),
    }
}

/// The side that Windlass compiles.
impl Sides<'_> {
    fn returned_aggregate(&self) -> Option<&Item<'_>> {
        self.result.as_ref().filter(|item| item.scalar().is_none())
    }

    fn signature(&self) -> Signature {
        let mut signature = self
            .returned_aggregate()
            .map_or(Signature::new([], []), |item| Signature::returning(item.layout.clone()));
        let result = self.result.as_ref().and_then(Item::scalar);
        signature.results.extend(result.map(|scalar| Param::new(scalar.ty, scalar.passing)));
        let signature = self.named().iter().fold(signature, with_item).with_conv(self.peer.conv());
        if self.case.unnamed.is_some() { signature.variadic() } else { signature }
    }

    fn interlude(&self, b: &mut FunctionBuilder<'_>) -> Result<()> {
        let Some(name) = self.case.interlude else { return Ok(()) };
        let conv = if name == "spoil" { CallConv::C } else { CallConv::Windows };
        let signature = Signature::new([], []).with_conv(conv);
        let declared = b.module().lookup(name);
        let spoil =
            declared.map_or_else(|| b.module().declare_function(name, &signature, Linkage::Global), Ok)?;
        b.call(spoil, &[]);
        Ok(())
    }

    pub fn build_callee(&self, module: &mut Module) -> Result<()> {
        let callee = module.declare_function(
            &format!("our_callee{}", self.index),
            &self.signature(),
            Linkage::Global,
        )?;
        let mut b = module.define_function(callee)?;
        self.interlude(&mut b)?;
        for (index, item) in (usize::from(self.returned_aggregate().is_some())..).zip(self.named()) {
            let value = b.param(index);
            record(&mut b, item, value);
        }
        if self.case.unnamed.is_some() {
            self.take_unnamed(&mut b)?;
        }
        let mut result = self.result.as_ref().map(|item| fetch(&mut b, item));
        if let Some(item) = self.returned_aggregate()
            && let Some(from) = result.take()
        {
            let to = b.param(0);
            copy(&mut b, to, from, item);
        }
        b.ret(result.as_slice());
        b.finish()
    }

    fn take_unnamed(&self, b: &mut FunctionBuilder<'_>) -> Result<()> {
        let (first, list) = (b.stack_slot(32, 8), b.stack_slot(32, 8));
        b.va_start(first);
        b.va_copy(list, first);
        for item in self.unnamed() {
            if let Some(scalar) = item.scalar() {
                let value = b.va_arg(scalar.ty, list);
                record(b, item, value);
            } else {
                let described = b.module().intern_signature(&with_item(Signature::new([], []), item))?;
                let to = address(b, "seen", item);
                b.va_arg_aggregate(list, to, described);
            }
        }
        Ok(())
    }

    pub fn build_caller(&self, module: &mut Module) -> Result<()> {
        let callee = module.declare_function(
            &format!("c_callee{}", self.index),
            &self.signature(),
            Linkage::Global,
        )?;
        let at_call = module.intern_signature(&self.unnamed().iter().fold(self.signature(), with_item))?;
        let own = Signature::new([], []).with_conv(self.peer.conv());
        let caller = module.declare_function(&format!("our_caller{}", self.index), &own, Linkage::Global)?;
        let mut b = module.define_function(caller)?;
        let mut arguments =
            Vec::from_iter(self.returned_aggregate().map(|item| address(&mut b, "seen", item)));
        arguments.extend(self.arguments.iter().map(|item| fetch(&mut b, item)));
        self.interlude(&mut b)?;
        let callee = b.symbol_addr(callee);
        let results = b.call_indirect(at_call, callee, &arguments);
        if let Some((item, &value)) = self.result.as_ref().zip(results.first()) {
            record(&mut b, item, value);
        }
        b.ret(&[]);
        b.finish()
    }
}
