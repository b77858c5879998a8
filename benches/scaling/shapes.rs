//! Functions of the shapes that make compilers slow down, at any size.

use windlass::ir::Variable;
use windlass::{Block, FunctionBuilder, IntCond, Linkage, Mem, Module, Signature, Symbol, Type, Value};

pub struct Shape {
    pub name: &'static str,
    /// The largest number of whatever the shape has many of.
    pub most: usize,
    pub build: fn(usize) -> Module,
}

pub const SHAPES: [Shape; 10] = [
    Shape { name: "straight block", most: 200_000, build: |count| function(count, straight_block) },
    Shape { name: "diamonds", most: 100_000, build: |count| function(count, diamonds) },
    Shape { name: "switch", most: 100_000, build: |count| function(count, switch) },
    Shape { name: "nested loops", most: 1000, build: |count| function(count, |b, n| nest(b, n, 200)) },
    Shape { name: "bare nested loops", most: 10_000, build: |count| function(count, |b, n| nest(b, n, 1)) },
    Shape { name: "irreducible mesh", most: 100_000, build: |count| function(count, mesh) },
    Shape {
        name: "live across calls",
        most: 10_000,
        build: |count| function(count, |b, n| across_calls(b, n, false)),
    },
    Shape {
        name: "live across branches",
        most: 10_000,
        build: |count| function(count, |b, n| across_calls(b, n, true)),
    },
    Shape { name: "block parameters", most: 5000, build: |count| function(count, parameters) },
    Shape { name: "tiny functions", most: 100_000, build: tiny_functions },
];

/// A function's builder, with its one argument and a running value.
struct Body<'m> {
    b: FunctionBuilder<'m>,
    memory: Value,
    state: Variable,
    callee: Symbol,
}

fn signature() -> Signature {
    Signature::new([Type::PTR], [Type::I64])
}

fn function(count: usize, fill: fn(&mut Body<'_>, usize)) -> Module {
    let mut module = Module::new();
    define(&mut module, "f", |body| fill(body, count));
    module
}

fn define(module: &mut Module, name: &str, fill: impl FnOnce(&mut Body<'_>)) {
    let callee = module.declare_function("outside", &signature(), Linkage::Global).unwrap();
    let symbol = module.declare_function(name, &signature(), Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let (memory, state) = (b.param(0), b.variable(Type::I64));
    let mut body = Body { b, memory, state, callee };
    let first = body.load(0);
    body.b.set(state, first);
    fill(&mut body);
    let result = body.b.get(state);
    body.b.ret(&[result]);
    body.b.finish().unwrap();
}

/// A number that looks random.
fn scatter(index: usize) -> usize {
    (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33
}

impl Body<'_> {
    fn number(&mut self, number: usize) -> Value {
        self.b.iconst(Type::I64, number as i64)
    }

    fn cell(&mut self, index: usize) -> Value {
        let offset = self.number(8 * index);
        self.b.ptradd(self.memory, offset)
    }

    fn load(&mut self, index: usize) -> Value {
        let address = self.cell(index);
        self.b.load(Type::I64, address, Mem::PLAIN)
    }

    fn mix(&mut self, value: Value) {
        let (state, factor) = (self.b.get(self.state), self.number(0x0100_0193));
        let scaled = self.b.mul(state, factor);
        let mixed = self.b.xor(scaled, value);
        self.b.set(self.state, mixed);
    }

    /// Five instructions that no optimiser can remove.
    fn step(&mut self, index: usize) {
        let loaded = self.load(scatter(index) % 512);
        self.mix(loaded);
        let state = self.b.get(self.state);
        self.b.store(state, self.memory, Mem::PLAIN);
    }

    fn test(&mut self, index: usize) -> Value {
        let (state, bound) = (self.b.get(self.state), self.number(scatter(index) << 33));
        self.b.icmp(state, bound, IntCond::Ult)
    }

    fn fall_into(&mut self, block: Block) {
        self.b.jump(block, &[]);
        self.b.switch_to(block);
    }

    fn sometimes(&mut self, index: usize, then: impl FnOnce(&mut Self)) {
        let (test, inside, after) = (self.test(index), self.b.block(), self.b.block());
        self.b.br(test, inside, &[], after, &[]);
        self.b.switch_to(inside);
        then(self);
        self.fall_into(after);
    }
}

fn straight_block(body: &mut Body<'_>, steps: usize) {
    (0..steps).for_each(|index| body.step(index));
}

fn diamonds(body: &mut Body<'_>, count: usize) {
    for index in 0..count {
        let (test, [left, right, join]) = (body.test(index), [(); 3].map(|()| body.b.block()));
        body.b.br(test, left, &[], right, &[]);
        body.b.switch_to(left);
        body.step(index);
        body.b.jump(join, &[]);
        body.b.switch_to(right);
        let salt = body.number(index);
        body.mix(salt);
        body.fall_into(join);
    }
}

/// Half of the cases are dense, and half are far apart.
fn switch(body: &mut Body<'_>, ways: usize) {
    let value = |index: usize| (if index < ways / 2 { index } else { index * 1000 }) as i128;
    let cases: Vec<_> = (0..ways).map(|index| (value(index), body.b.block())).collect();
    let (selector, join) = (body.b.get(body.state), body.b.block());
    body.b.switch(selector, join, &cases);
    for (index, &(_, block)) in cases.iter().enumerate() {
        body.b.switch_to(block);
        body.step(index);
        let salt = body.number(index);
        body.mix(salt);
        body.b.jump(join, &[]);
    }
    body.b.switch_to(join);
}

fn nest(body: &mut Body<'_>, depth: usize, steps: usize) {
    let (zero, one) = (body.number(0), body.number(1));
    let open = |level: usize| {
        let (counter, top) = (body.b.variable(Type::I64), body.b.block());
        body.b.set(counter, zero);
        body.fall_into(top);
        (0..steps).for_each(|index| body.step(level * steps + index));
        (counter, top)
    };
    for (counter, top) in (0..depth).map(open).collect::<Vec<_>>().into_iter().rev() {
        let (count, bound, after) = (body.b.get(counter), body.load(1), body.b.block());
        let next = body.b.add(count, one);
        body.b.set(counter, next);
        let again = body.b.icmp(next, bound, IntCond::Ult);
        body.b.br(again, top, &[], after, &[]);
        body.b.switch_to(after);
    }
}

/// Each block leads to the next, and to any other.
fn mesh(body: &mut Body<'_>, count: usize) {
    let blocks: Vec<_> = (0..=count).map(|_| body.b.block()).collect();
    body.fall_into(blocks[0]);
    for index in 0..count {
        body.step(index);
        let test = body.test(index);
        body.b.br(test, blocks[index + 1], &[], blocks[scatter(index) % count], &[]);
        body.b.switch_to(blocks[index + 1]);
    }
}

fn across_calls(body: &mut Body<'_>, count: usize, branches: bool) {
    let values: Vec<_> = (0..count).map(|index| body.load(index)).collect();
    for index in 0..10 * count {
        let call = |body: &mut Body<'_>| {
            let result = body.b.call(body.callee, &[body.memory])[0];
            let sum = body.b.add(result, values[scatter(index) % count]);
            body.mix(sum);
        };
        if branches { body.sometimes(index, call) } else { call(body) }
    }
    values.into_iter().for_each(|value| body.mix(value));
}

/// A loop of blocks that each take all the values, change some, and pass them on in another order.
fn parameters(body: &mut Body<'_>, count: usize) {
    let blocks: Vec<_> = (0..100).map(|_| body.b.block()).collect();
    let params: Vec<Vec<_>> = blocks
        .iter()
        .map(|&block| (0..count).map(|_| body.b.block_param(block, Type::I64)).collect())
        .collect();
    let mut values: Vec<_> = (0..count).map(|index| body.load(index)).collect();
    body.b.jump(blocks[0], &values);
    let exit = body.b.block();
    for (index, params) in params.iter().enumerate() {
        body.b.switch_to(blocks[index]);
        values.clone_from(params);
        values.rotate_left(1);
        for pair in values.as_chunks_mut::<2>().0 {
            pair[0] = body.b.add(pair[0], pair[1]);
        }
        body.mix(values[0]);
        let test = body.test(index);
        match blocks.get(index + 1) {
            Some(&next) => body.b.br(test, next, &values, blocks[0], params),
            None => body.b.br(test, blocks[0], &values, exit, &[]),
        }
    }
    body.b.switch_to(exit);
    values.into_iter().for_each(|value| body.mix(value));
}

fn tiny_functions(count: usize) -> Module {
    let mut module = Module::new();
    (0..count).for_each(|index| define(&mut module, &format!("f{index}"), |body| body.step(index)));
    module
}
