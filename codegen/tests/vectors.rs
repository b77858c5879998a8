//! What vector code looks like. That it is right is tested where every opcode is run.

#![cfg(all(feature = "x64", feature = "aarch64"))]

use windlass::{Module, Options, Target, Type};

const SSE: (&str, &str) = ("x86_64-linux-gnu", "x86-64-v2");
const AVX2: (&str, &str) = ("x86_64-linux-gnu", "x86-64-v3");
const NEON: (&str, &str) = ("aarch64-linux-gnu", "armv8-a");

/// The instructions of a module's first function, each as its text.
fn instructions((triple, cpu): (&str, &str), text: &str) -> Vec<String> {
    let (module, mut options) = (Module::parse(text).unwrap(), Options::default());
    options.listing = true;
    let compiled = windlass::compile(&module, &Target::new(triple, cpu).unwrap(), &options).unwrap();
    let assembly = compiled.to_assembly().unwrap();
    let lines = assembly.lines().filter_map(|line| line.strip_prefix('\t'));
    lines.filter(|line| !line.starts_with('.')).map(str::to_owned).collect()
}

/// The same for one instruction on the parameters `%a` and `%b`, without the moves and the return.
fn computing(target: (&str, &str), from: Type, to: Type, instruction: &str) -> Vec<String> {
    let text = format!("func @f(%a: {from}, %b: {from}) -> {to} {{\n%r = {instruction}\nret %r\n}}");
    let is_move =
        |line: &str| line.contains("movaps") || line.starts_with("orr v0.16b") || line.starts_with("ret");
    instructions(target, &text).into_iter().filter(|line| !is_move(line) && line != "vzeroupper").collect()
}

fn registers(target: (&str, &str), lanes: &[Type]) -> Vec<Type> {
    let sizes: &[u32] = if target == AVX2 { &[16, 32] } else { &[16] };
    sizes
        .iter()
        .flat_map(|bytes| lanes.iter().map(move |lane| lane.by(bytes / lane.bytes()).unwrap()))
        .collect()
}

fn takes_a_lane_out(line: &str) -> bool {
    let mnemonic = line.split(' ').next().unwrap_or(line);
    mnemonic == "ins"
        || ["pextr", "pinsr", "insertps", "umov"]
            .iter()
            .any(|stem| mnemonic.trim_start_matches('v').starts_with(stem))
        || ["ss", "sd"].iter().any(|size| {
            ["round", "sqrt", "div", "add", "ucomi"]
                .iter()
                .any(|stem| mnemonic.ends_with(&format!("{stem}{size}")))
        })
}

#[test]
fn no_operation_that_has_a_vector_form_is_done_lane_by_lane() {
    let integers =
        "add sub mul and or xor shl lshr ashr rotl smin smax umin umax uadd_sat sadd_sat usub_sat ssub_sat
        umulh smulh abs clz ctz popcnt bitrev bswap permute";
    let floats =
        "fadd fsub fmul fdiv copysign fmin fmax fminnum fmaxnum fneg fabs sqrt floor ceil ftrunc nearest";
    let kinds =
        [(integers, &[Type::I8, Type::I16, Type::I32, Type::I64][..]), (floats, &[Type::F32, Type::F64])];
    for (target, (names, lanes)) in
        [SSE, AVX2, NEON].into_iter().flat_map(|target| kinds.map(|kind| (target, kind)))
    {
        for (ty, name) in registers(target, lanes)
            .into_iter()
            .flat_map(|ty| names.split_whitespace().map(move |name| (ty, name)))
        {
            let is_missing =
                name.ends_with("mulh") || target == SSE && matches!(name, "shl" | "lshr" | "ashr" | "rotl");
            let operands =
                ["%a", "%a, %b"][windlass::Opcode::from_name(name).unwrap().info().operands.len() - 1];
            let code = computing(target, ty, ty, &format!("{name} {operands}"));
            let is_by_lanes = code.iter().any(|line| takes_a_lane_out(line));
            assert_eq!(
                is_by_lanes,
                is_missing && ty.lane() == Type::I64,
                "{name} {ty} for {target:?}: {code:#?}"
            );
        }
    }
}

#[test]
fn nor_is_a_conversion() {
    let conversions = "i8x16 sext.i16x16, i16x8 zext.i64x8, i64x8 trunc.i8x8, i32x8 uitofp.f32x8, i64x4 sitofp.f64x4,
        i16x8 sitofp.f64x8, f32x8 fptosi_sat.i32x8, f32x8 fptoui_sat.i32x8, f64x4 fptosi_sat.i32x4, f32x4 fpext.f64x4, f64x4 fptrunc.f32x4";
    for (target, conversion) in [SSE, AVX2, NEON]
        .into_iter()
        .flat_map(|target| conversions.split(',').map(move |each| (target, each)))
    {
        let (from, op) = conversion.trim().split_once(' ').unwrap();
        let [from, to] = [from, op.split_once('.').unwrap().1].map(|name| Type::from_name(name).unwrap());
        let code = computing(target, from, to, &format!("{op} %a"));
        assert!(!code.iter().any(|line| takes_a_lane_out(line)), "{conversion} for {target:?}: {code:#?}");
    }
}

#[test]
fn a_shuffle_that_has_an_instruction_is_that_one() {
    let cases = [
        ("i32x4", "%a, %b, 0, 4, 1, 5", "punpckldq", "zip1"),
        ("i32x4", "%a, %b, 6, 2, 7, 3", "punpckhdq", "zip2"),
        ("f32x4", "%a, %b, 1, 3, 5, 7", "shufps", "uzp2"),
        ("i32x4", "%a, %b, 1, 2, 3, 4", "palignr", "ext"),
        ("i32x4", "%a, %b, 0, 1, 6, 3", "blendps", "ins"),
        ("i32x4", "%a, %a, 2, 2, 2, 2", "pshufd", "dup"),
        ("i32x4", "%a, %a, 1, 0, 3, 2", "pshufd", "rev64"),
        ("i16x8", "%a, %b, 0, 9, 2, 11, 4, 13, 6, 15", "pblendw", ""),
        ("i16x8", "%a, %b, 0, 8, 2, 10, 4, 12, 6, 14", "", "trn1"),
        ("i64x4", "%a, %a, 3, 0, 2, 1", "permq", ""),
        ("i64x4", "%a, %b, 2, 3, 4, 5", "perm2i128", ""),
    ];
    for (ty, operands, on_x64, on_aarch64) in cases {
        let ty = Type::from_name(ty).unwrap();
        for (target, wanted) in
            [(AVX2, on_x64), (NEON, on_aarch64)].into_iter().filter(|pair| !pair.1.is_empty())
        {
            let code = computing(target, ty, ty, &format!("shuffle.{ty} {operands}"));
            assert!(
                matches!(&code[..], [only] if only.contains(wanted)),
                "{operands} for {target:?}: {code:#?}"
            );
        }
    }
}

#[test]
fn structures_are_loaded_and_stored_a_field_to_a_register() {
    let text = "func @f(%p: ptr) {
        %all = load.f32x12 %p
        %x = shuffle.f32x4 %all, poison, 0, 3, 6, 9
        %z = shuffle.f32x4 %all, poison, 2, 5, 8, 11
        %both = shuffle.f32x8 %z, %x, 0, 4, 1, 5, 2, 6, 3, 7
        store %both, %p
        ret
    }";
    let mut code = instructions(NEON, text);
    code.retain(|line| !line.starts_with("orr"));
    assert!(
        matches!(&code[..], [load, store, _] if load.starts_with("ld3") && store.starts_with("st2")),
        "{code:#?}"
    );
}

#[test]
fn upper_halves_are_cleared_unless_they_carry_something() {
    let text = "func @narrow(i32x4)
        func @wide(i32x8)
        func @f(%a: i32x8) -> i32x8 {
            call @wide(%a)
            call @narrow(1)
            ret %a
        }";
    let code = instructions(AVX2, text);
    let mut after = code.windows(2).filter(|pair| pair[0] == "vzeroupper").map(|pair| &pair[1]);
    assert!(after.next().is_some_and(|line| line.contains("narrow")) && after.next().is_none(), "{code:#?}");
    let ty = Type::I32.by(4).unwrap();
    let text = format!("func @f(%a: {ty}) -> {ty} {{\n%r = add %a, %a\nret %r\n}}");
    assert!(!instructions(AVX2, &text).contains(&"vzeroupper".to_owned()));
}
