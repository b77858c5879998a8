//! Ill-formed IR is refused with its cause, and no use of the builder panics.

use proptest::prelude::*;
use windlass_ir::{
    Block, Data, DataReloc, DataRelocKind, Flags, Linkage, Module, Opcode, Signature, Type, Value, Variable,
};

/// Each line is a body, with `|` for line ends, and then the cause for which it is refused.
const BODIES: &str = "
%a = add %x, %w | ret => `b` is i64, not i32
%a = fadd %x, %x | ret => `a` is i32, not a float
%a = add.i64 %x, %x | ret => the result is i64, not i32
%a = zext.i32 %w | ret => i32 isn't wider than i64
%a = trunc.i32 %x | ret => i32 isn't narrower than i32
%a = sext.i64 %v | ret => i32x2 and i64 differ in their number of lanes
%a = bitcast.f32 %w | ret => i64 and f32 differ in width
%a = bitcast.i64 %p | ret => pointers convert only by `ptrtoint` and `inttoptr`
%a = inttoptr %x | ret => `address` is i32, not i64
%a = bswap i12 1 | ret => i12 isn't a whole number of bytes
%a = select %x, %v, %v | ret => `cond` is i32, not i1 or a mask for i32x2
%a = splat.i64x2 %x | ret => `a` is i32, not i64
%a = vector.i32x2 %x | ret => i32x2 hasn't 1 lanes
%a = shuffle.i32x2 %v, %v, 0, 4 | ret => the pick for lane 1 isn't an i32 constant below 4
%a = load.i24 %p, relaxed | ret => an atomic access is to a scalar of 8, 16, 32, 64 or 128 bits, not to i24
%a = load.i32 %p, release | ret => its ordering can't be `release`
%a = atomic_add %x, %p | ret => its ordering can't be `plain`
fence relaxed | ret => a fence must acquire or release
va_start %p | ret => the function isn't variadic
lifetime_start %p | ret => `address` isn't that of a stack slot
call @g(%w) | ret => argument 1 is i64, not i32
call @g(1, %x) | ret => it has 2 arguments, but the signature has 1
ret %x => it has 1 results, but the signature has 0
switch %x, a, [1: a, 1: a] | a: | ret => two cases are 1
switch %x, a, [%x: a] | a: | ret => case 1 isn't a constant of type i32
jump a | a(%y: i8): | ret => edge 1 passes 0 arguments to a block that takes 1
jump a(%x) | a(%y: i8): | ret => argument 1 of edge 1 is i32, not i8
start: | jump start => no edge may lead to the entry block
%a = add %x, 1 => the block ends here without a terminator
ret | ret => instructions follow this terminator
jump a | a: => the block is empty, and has no terminator
%a = add %x, %b | %b = add %x, 1 | ret => operand 2 isn't defined on every path to here
br true, a, b | a: | %y = abs %x | jump b | b: | %z = abs %y | ret => operand 1 isn't defined on every path to here
ret | dead: | br %x, dead, dead => `cond` is i32, not i1
";

#[test]
fn ill_formed_bodies_are_refused() {
    for (body, cause) in BODIES.trim().lines().map(|line| line.split_once(" => ").unwrap()) {
        let body = body.replace('|', "\n");
        let text = format!("func @g(i32)\nfunc @f(%x: i32, %w: i64, %p: ptr, %v: i32x2) {{\n{body}\n}}");
        let error = Module::parse(&text).unwrap_err();
        assert_eq!((error.cause(), error.symbol()), (cause, Some("f")));
    }
}

#[test]
fn ill_formed_declarations_are_refused() {
    let cases = [
        ("func @\"\"()", "a symbol's name can't be empty or hold a NUL"),
        ("data @\"a\\00\"", "a symbol's name can't be empty or hold a NUL"),
        ("func @f(f32 zext)", "parameter 1 is f32, which can't be extended"),
        ("func @f(ptr byval(8, 3))", "the alignment of parameter 1 isn't a power of two"),
        (
            "func @f() -> (ptr sret)",
            "result 1 is `byval`, `sret` or an aggregate, which only a parameter can be",
        ),
        ("func thread_local @f()", "a function can't be thread-local"),
        ("data @d align 3 = []", "the alignment is 3, not a power of two"),
        ("data thread_local @t\ndata @d = [@t]", "`t` is thread-local, so its address isn't a constant"),
    ];
    for (text, cause) in cases {
        assert_eq!(Module::parse(text).unwrap_err().cause(), cause);
    }
}

#[test]
fn relocations_stay_apart_and_inside() {
    let mut module = Module::new();
    let symbol = module.declare_data("d", Linkage::Local).unwrap();
    let mut define = |offsets: &[u64]| {
        let mut data = Data::zeroed(16, 8);
        let reloc = |&offset| DataReloc { offset, kind: DataRelocKind::Absolute, symbol, addend: 0 };
        data.relocs.extend(offsets.iter().map(reloc));
        module.define_data(symbol, data).map_err(|error| error.cause().to_owned())
    };
    assert_eq!(define(&[4, 0]).unwrap_err(), "the address at offset 4 overlaps the one before it");
    assert_eq!(define(&[9]).unwrap_err(), "the address at offset 9 goes past the size of 16");
    assert_eq!(define(&[8, 0]), Ok(()));
}

#[test]
fn the_builder_names_function_instruction_and_cause() {
    let mut module = Module::new();
    let symbol = module.declare_function("f", &Signature::new([Type::I32], []), Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let (x, half) = (b.param(0), b.f64const(0.5));
    b.add(x, half);
    b.ret(&[]);
    assert_eq!(
        b.finish().unwrap_err().to_string(),
        "in `f`: at `%v2 = add %v0, f64 0.5`: `b` is f64, not i32"
    );
    assert!(module.body(symbol).is_none());
}

proptest! {
    #[test]
    fn no_sequence_of_calls_panics(calls in prop::collection::vec((0..12u8, any::<[u8; 4]>(), any::<u32>()), 0..10)) {
        let mut module = Module::new();
        let signature = Signature::new([Type::I32, Type::PTR, Type::I1], [Type::I32, Type::I32]);
        let symbol = module.declare_function("f", &signature, Linkage::Global).unwrap();
        let mut b = module.define_function(symbol).unwrap();
        let types = [Type::VOID, Type::I1, Type::I32, Type::PTR, Type::F64, Type::I32.by(2).unwrap()];
        b.variable(Type::I32);
        b.block();
        for (call, picks, word) in calls {
            let values = picks.map(|pick| if pick == 0 { Value::NONE } else { Value::from_u32(u32::from(pick) % 6) });
            let (ty, block) = (types[usize::from(picks[0]) % types.len()], Block::from_u32(word % 3));
            let (variable, operands) = (Variable::from_u32(u32::from(word % 9 == 0)), &values[..word as usize % 4]);
            match call {
                0 => b.switch_to(block),
                1 => b.jump(block, operands),
                2 => b.switch(values[0], block, &[(word.into(), block)]),
                3 => b.set(variable, values[0]),
                4 => _ = b.get(variable),
                5 => _ = b.block_param(block, ty),
                6 => _ = b.call(symbol, operands),
                7 => _ = b.promise(Flags::from_bits_retain(word as u16 & 1)).constant(ty, word.into()),
                _ => {
                    let op = Opcode::ALL[usize::from(picks[3]) % Opcode::ALL.len()];
                    b.instruction(op, Some(ty), &values[..op.info().operands.len()], word >> (picks[2] % 32));
                }
            }
        }
        if !b.is_terminated() {
            b.unreachable();
        }
        match b.finish() {
            Ok(()) => prop_assert_eq!(Module::parse(&module.to_string()).unwrap().to_string(), module.to_string()),
            Err(error) => prop_assert_eq!(error.symbol(), Some("f")),
        }
    }
}

#[test]
fn a_declaration_can_change_its_linkage_but_not_its_kind() {
    let mut module = Module::parse("data @x = [i32 1]").unwrap();
    let x = module.lookup("x").unwrap();
    let mut info = module[x].clone();
    info.linkage = Linkage::Local;
    assert_eq!(module.redeclare(info.clone()), Ok(x));
    info.thread_local = true;
    assert_eq!(
        module.redeclare(info).unwrap_err().cause(),
        "it is already declared as another kind of symbol"
    );
    assert_eq!((module[x].linkage, module[x].thread_local), (Linkage::Local, false));
}
