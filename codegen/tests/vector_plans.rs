//! What the loop vectoriser decides, on each vector unit. That its loops are right is tested by running random ones.

#![cfg(all(feature = "x64", feature = "aarch64"))]

use windlass::{Module, OptLevel, Options, Target};

const SSE: (&str, &str) = ("x86_64-linux-gnu", "x86-64-v2");
const AVX2: (&str, &str) = ("x86_64-linux-gnu", "x86-64-v3");
const NEON: (&str, &str) = ("aarch64-linux-gnu", "armv8-a");

/// A loop over `%i` with this body, whose lines are separated by bars. `%s` is carried, and becomes `%t` if the body has that.
/// `%a1` to `%c8` are the `%i`th elements of three arrays, by the size of an element.
fn module(carried: &str, body: &str) -> Module {
    let sizes = ["a", "b", "c"].into_iter().flat_map(|array| [1, 2, 3, 4, 8].map(|size| (array, size)));
    let address = |(array, size)| {
        format!("%o{array}{size} = mul %i, {size}\n%{array}{size} = ptradd %{array}, %o{array}{size}\n")
    };
    let (addresses, next) =
        (sizes.map(address).collect::<String>(), if body.contains("%t =") { "%t" } else { "%s" });
    let text = format!(
        "func @g()
        func @f(%a: ptr noalias, %b: ptr, %c: ptr, %n: i64, %k: {carried}) -> {carried} {{
            jump again(0, %k)
        again(%i: i64, %s: {carried}):
            {addresses}{}
            %j = add nuw %i, 1
            %more = icmp ult %j, %n
            br %more, again(%j, {next}), done
        done:
            ret {next}
        }}",
        body.replace('|', "\n")
    );
    Module::parse(&text).unwrap_or_else(|error| panic!("{error} in {body}"))
}

/// The remarks of vectorising and of distributing, and the assembly.
fn compile((triple, cpu): (&str, &str), module: &Module) -> (String, String) {
    let mut options = Options::from(OptLevel::O2);
    (options.listing, options.remarks) = (true, true);
    let compiled = windlass::compile(module, &Target::new(triple, cpu).unwrap(), &options).unwrap();
    let own =
        compiled.report().remarks.iter().filter(|remark| matches!(remark.pass, "vectorise" | "distribute"));
    (own.map(|remark| format!("{}\n", remark.message)).collect(), compiled.to_assembly().unwrap())
}

const BYTES: &str = "%x = load.i8 %b1 | %y = load.i8 %c1 | %u = zext.i32 %x | %v = zext.i32 %y";
const SHORTS: &str = "%x = load.i16 %b2 | %y = load.i16 %c2 | %u = sext.i32 %x | %v = sext.i32 %y";
const WORDS: &str = "%u = load.i32 %b4 | %v = load.i32 %c4";

#[test]
fn idioms_get_their_instructions() {
    let cases = [
        (BYTES, "%d = sub %u, %v | %e = abs %d | %t = add %s, %e", "psadbw", "uabd"),
        (BYTES, "%t = add %s, %u", "psadbw", "uaddlp"),
        (
            BYTES,
            "%d = add %u, %v | %e = add %d, 1 | %h = lshr %e, 1 | %r = trunc.i8 %h | store %r, %a1",
            "pavgb",
            "urhadd",
        ),
        (BYTES, "%d = add %u, %v | %e = smin %d, 255 | %r = trunc.i8 %e | store %r, %a1", "paddusb", "uqadd"),
        (BYTES, "%d = sub %u, %v | %e = smax %d, 0 | %r = trunc.i8 %e | store %r, %a1", "psubusb", "uqsub"),
        (BYTES, "%d = mul %u, %v | %e = udiv %d, 255 | %r = trunc.i8 %e | store %r, %a1", "pmulhuw", "umull"),
        (BYTES, "%t = umax %s, %u", "pmaxub", "umaxv b"),
        (SHORTS, "%d = mul %u, %v | %t = add %s, %d", "pmaddwd", "smlal"),
        (SHORTS, "%t = add %s, %u", "pmaddwd", "saddw"),
        (SHORTS, "%d = mul %u, %v | %h = ashr %d, 16 | %r = trunc.i16 %h | store %r, %a2", "pmulhw", "smull"),
        (
            SHORTS,
            "%d = add %u, %v | %e = smin %d, 32767 | %h = smax %e, -32768 | %r = trunc.i16 %h | store %r, %a2",
            "paddsw",
            "sqadd",
        ),
        (
            WORDS,
            "%e = smax %u, 0 | %h = smin %e, 65535 | %r = trunc.i16 %h | store %r, %a2",
            "packusdw",
            "sqxtun",
        ),
        (WORDS, "%e = sdiv %u, 7 | store %e, %a4", "pmuldq", "smull"),
        (
            "%x = load.i8 %b3 | %p = ptradd %b3, 2",
            "%y = load.i8 %p | %r = xor %x, %y | store %r, %a1",
            "pshufb",
            "ld3",
        ),
    ];
    for (loads, rest, on_x64, on_aarch64) in cases {
        let module = module("i32", &format!("{loads} | {rest}"));
        for (target, wanted) in [(SSE, on_x64), (AVX2, on_x64), (NEON, on_aarch64)] {
            let (remarks, assembly) = compile(target, &module);
            assert!(assembly.contains(wanted), "{rest} for {target:?}: {remarks}{assembly}");
        }
    }
}

#[test]
fn what_is_carried_is_vectorised_everywhere() {
    let cases = [
        ("i32", "%t = mul %s, %u"),
        ("i32", "%t = xor %s, %u"),
        ("i32", "%less = icmp slt %u, %s | %t = select %less, %u, %s"),
        ("i32", "%less = icmp slt %u, %v | %t = select %less, 7, %s"),
        ("i32", "%less = icmp slt %u, %v | %d = add %s, %u | %t = select %less, %d, %s"),
        ("i32", "%t = add %u, %v | %d = sub %t, %s | store %d, %a4"),
        ("i64", "%less = icmp slt %u, %v | %t = select %less, %i, %s"),
        ("i1", "%less = icmp slt %u, %v | %t = or %s, %less"),
        ("f32", "%x = sitofp.f32 %u | %t = fadd reassoc %s, %x"),
        ("f32", "%x = sitofp.f32 %u | %t = fmaxnum %s, %x"),
    ];
    for (target, (carried, rest)) in
        [SSE, AVX2, NEON].into_iter().flat_map(|target| cases.map(|case| (target, case)))
    {
        let remarks = compile(target, &module(carried, &format!("{WORDS} | {rest}"))).0;
        assert!(remarks.starts_with("the loop is vectorised"), "{rest} for {target:?}: {remarks}");
    }
}

#[test]
fn a_distance_limits_the_lanes() {
    let copying = |distance: i32| {
        let body =
            format!("%x = load.i32 %b4 | %y = add %x, %k | %p = ptradd %b4, {} | store %y, %p", 4 * distance);
        compile(AVX2, &module("i32", &body)).0
    };
    for (distance, remark) in [
        (4, "; lanes: 4,"),
        (8, "; lanes: 8,"),
        (-3, "; lanes: 8,"),
        (1, "needs what one just before it does"),
        // Four or eight lanes would be safe, but each load would take its bytes from two stores.
        (10, "; lanes: 2,"),
        (9, "would straddle stores"),
        (65, "; lanes: 8,"),
    ] {
        assert!(copying(distance).contains(remark), "{distance}: {}", copying(distance));
    }
}

#[test]
fn remarks_say_what_would_help() {
    let cases = [
        ("f32", "%x = load.f32 %b4 | %t = fadd %s, %x", "`reassoc` would allow"),
        ("i32", "%x = load.i32 %b4 | %y = udiv %k, %x | store %y, %a4", "`notrap` would tell"),
        ("i32", "call @g() | store %k, %a4", "it makes a call"),
        ("i32", "%x = load.i32 %b4 | %y = add %x, 1 | store %y, %c4", "checks for overlap, which `noalias`"),
        (
            "i32",
            "%x = load.i64 %b8 | %p = ptradd %b, %x | %y = load.i32 %p | store %y, %c4",
            "`noalias` or alias classes would tell",
        ),
        ("i32", "%x = load.i32 %b4 | %t = add %s, %x | store %t, %a4", "a running total is used"),
    ];
    for (carried, body, wanted) in cases {
        let remarks = compile(AVX2, &module(carried, body)).0;
        assert!(remarks.contains(wanted), "{body}: {remarks}");
    }
}

#[test]
fn a_cycle_is_split_from_what_can_be_vectorised() {
    let body = "%x = load.i32 %b4 | %m = mul %s, 3 | %t = xor %m, %x | %y = load.f32 %c4 | %z = sqrt %y | store %z, %a4";
    for target in [SSE, AVX2, NEON] {
        let remarks = compile(target, &module("i32", body)).0;
        assert!(
            remarks.contains("cycle is split off") && remarks.contains("the loop is vectorised"),
            "{target:?}: {remarks}"
        );
    }
}
