//! Generates the code that uses the heap. In a language with a collector, it would read:
//!
//! ```text
//! node(left, right, label) = new Node { left, right, label }
//! grow(depth, label)       = if depth == 0 then null else node(grow(depth - 1, 2 * label), grow(depth - 1, 2 * label + 1), label)
//! mirror(tree)             = if tree == null then null else node(mirror(tree.right), mirror(tree.left), tree.label)
//! run(depth, times)        = tree = grow(depth, 1); repeat times { tree = mirror(tree) }; tree
//! ```
//!
//! Any call may move every node. So a pointer that is wanted after a call goes into a root before it, and is loaded
//! from there afterwards. Each function also takes the heap, as its first parameter.

use std::mem::offset_of;

use windlass::{FunctionBuilder, IntCond, Linkage, Mem, Module, Result, Signature, Symbol, Type, Value};

use crate::heap::Node;

/// Makes the slots that keep pointers. A test gives ordinary ones, to see that go wrong.
pub type NewSlot = fn(&mut FunctionBuilder) -> Value;

const LEFT: (usize, Type) = (offset_of!(Node, left), Type::PTR);
const RIGHT: (usize, Type) = (offset_of!(Node, right), Type::PTR);
const LABEL: (usize, Type) = (offset_of!(Node, label), Type::I64);

struct Mutator {
    new_slot: NewSlot,
    allocate: Symbol,
    node: Symbol,
    grow: Symbol,
    mirror: Symbol,
}

pub fn build(new_slot: NewSlot) -> Result<Module> {
    let mut module = Module::new();
    let mut declare = |name, params: &[Type], linkage| {
        let params = [&[Type::PTR], params].concat();
        module.declare_function(name, &Signature::new(params, [Type::PTR]), linkage)
    };
    let run = declare("run", &[Type::I64, Type::I64], Linkage::Global)?;
    let mutator = Mutator {
        new_slot,
        allocate: declare("allocate", &[], Linkage::Global)?,
        node: declare("node", &[Type::PTR, Type::PTR, Type::I64], Linkage::Local)?,
        grow: declare("grow", &[Type::I64, Type::I64], Linkage::Local)?,
        mirror: declare("mirror", &[Type::PTR], Linkage::Local)?,
    };
    let mut define = |symbol, body: fn(&Mutator, &mut FunctionBuilder) -> Value| {
        let mut b = module.define_function(symbol)?;
        let result = body(&mutator, &mut b);
        b.ret(&[result]);
        b.finish()
    };
    define(mutator.node, Mutator::node)?;
    define(mutator.grow, Mutator::grow)?;
    define(mutator.mirror, Mutator::mirror)?;
    define(run, Mutator::run)?;
    Ok(module)
}

impl Mutator {
    fn keep(&self, b: &mut FunctionBuilder, pointer: Value) -> Value {
        let root = (self.new_slot)(b);
        b.store(pointer, root, Mem::PLAIN);
        root
    }

    fn node(&self, b: &mut FunctionBuilder) -> Value {
        let [left, right, label] = [1, 2, 3].map(|index| b.param(index));
        let (left, right) = (self.keep(b, left), self.keep(b, right));
        let node = call(b, self.allocate, &[]);
        let (left, right) = (fetch(b, left), fetch(b, right));
        for (field, value) in [(LEFT, left), (RIGHT, right), (LABEL, label)] {
            let address = field_address(b, node, field);
            b.store(value, address, Mem::PLAIN);
        }
        node
    }

    fn grow(&self, b: &mut FunctionBuilder) -> Value {
        let (depth, label, one) = (b.param(1), b.param(2), b.iconst(Type::I64, 1));
        return_null_if_zero(b, depth);
        let (below, even) = (b.sub(depth, one), b.add(label, label));
        let odd = b.add(even, one);
        let left = call(b, self.grow, &[below, even]);
        let left = self.keep(b, left);
        let right = call(b, self.grow, &[below, odd]);
        let left = fetch(b, left);
        call(b, self.node, &[left, right, label])
    }

    fn mirror(&self, b: &mut FunctionBuilder) -> Value {
        let tree = b.param(1);
        return_null_if_zero(b, tree);
        let tree = self.keep(b, tree);
        let old_right = fetch_field(b, tree, RIGHT);
        let left = call(b, self.mirror, &[old_right]);
        let left = self.keep(b, left);
        let old_left = fetch_field(b, tree, LEFT);
        let right = call(b, self.mirror, &[old_left]);
        let (left, label) = (fetch(b, left), fetch_field(b, tree, LABEL));
        call(b, self.node, &[left, right, label])
    }

    fn run(&self, b: &mut FunctionBuilder) -> Value {
        let (depth, times) = (b.param(1), b.param(2));
        let [zero, one] = [0, 1].map(|number| b.iconst(Type::I64, number));
        let first = call(b, self.grow, &[depth, one]);
        let tree = self.keep(b, first);
        b.for_range(zero, times, |b, _, _| {
            let old = fetch(b, tree);
            let new = call(b, self.mirror, &[old]);
            b.store(new, tree, Mem::PLAIN);
        });
        fetch(b, tree)
    }
}

fn call(b: &mut FunctionBuilder, callee: Symbol, args: &[Value]) -> Value {
    let args = [&[b.param(0)], args].concat();
    b.call(callee, &args)[0]
}

fn fetch(b: &mut FunctionBuilder, root: Value) -> Value {
    b.load(Type::PTR, root, Mem::PLAIN)
}

fn fetch_field(b: &mut FunctionBuilder, root: Value, field @ (_, ty): (usize, Type)) -> Value {
    let node = fetch(b, root);
    let address = field_address(b, node, field);
    b.load(ty, address, Mem::PLAIN)
}

fn field_address(b: &mut FunctionBuilder, node: Value, (offset, _): (usize, Type)) -> Value {
    let offset = b.iconst(Type::I64, offset as i64);
    b.ptradd(node, offset)
}

fn return_null_if_zero(b: &mut FunctionBuilder, value: Value) {
    let (zero, null) = (b.iconst(b.type_of(value), 0), b.iconst(Type::PTR, 0));
    let is_zero = b.icmp(value, zero, IntCond::Eq);
    b.if_then(is_zero, |b| b.ret(&[null]));
}
