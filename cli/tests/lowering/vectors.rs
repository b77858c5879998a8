//! What one vector opcode on its own doesn't reach: shuffles, odd lengths, masks, memory and idioms, against the interpreter.

use std::fmt::Write;

use libtest_mimic::Trial;
use windlass::{Module, Type};

use crate::opcodes::{Random, with_run_lines};
use crate::running;

/// The text of functions. Their parameters are `%a`, `%b` and so on, they return `%r`, and ` | ` breaks a line.
#[derive(Default)]
struct Functions(String);

impl Functions {
    fn add(&mut self, params: &[Type], result: Type, body: &str) {
        let params: Vec<_> = params.iter().zip('a'..).map(|(ty, name)| format!("%{name}: {ty}")).collect();
        let (name, body) = (self.0.len(), body.replace(" | ", "\n"));
        writeln!(self.0, "func @f{name}({}) -> {result} {{\n{body}\nret %r\n}}", params.join(", ")).unwrap();
    }

    fn shuffle(&mut self, ty: Type, operands: &str, picks: impl Iterator<Item = u32>) {
        let picks: Vec<_> = picks.map(|pick| pick.to_string()).collect();
        let result = vector(ty.lane(), picks.len() as u32);
        self.add(&[ty, ty], result, &format!("%r = shuffle.{result} {operands}, {}", picks.join(", ")));
    }
}

fn vector(lane: Type, lanes: u32) -> Type {
    lane.by(lanes).unwrap()
}

fn types(names: &str) -> impl Iterator<Item = Type> {
    names.split_whitespace().map(|name| Type::from_name(name).unwrap())
}

fn listed(numbers: impl Iterator<Item = u32>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}

/// Where lane `i` of `n` comes from, in the patterns that some instruction has.
const PATTERNS: [fn(u32, u32) -> u32; 16] = [
    |i, n| i / 2 + i % 2 * n,
    |i, n| i / 2 + n / 2 + i % 2 * n,
    |i, _| 2 * i,
    |i, _| 2 * i + 1,
    |i, n| i / 2 * 2 + i % 2 * n,
    |i, n| i / 2 * 2 + 1 + i % 2 * n,
    |i, _| i + 1,
    |i, n| i + i % 2 * n,
    |i, n| n - 1 - i,
    |i, _| i ^ 1,
    |i, _| i ^ 3,
    |_, _| 0,
    |_, n| n - 1,
    |i, n| if i == 1 { n } else { i },
    |i, n| i % (n / 2) + i / (n / 2) * n,
    |i, n| i + n / 2,
];

fn shuffles(functions: &mut Functions, random: &mut Random) {
    for ty in types("i8x16 i16x8 i32x4 f64x2 i8x32 i16x16 f32x8 i64x4") {
        let n = ty.lanes();
        for (pattern, operands) in
            PATTERNS.iter().flat_map(|pattern| ["%a, %b", "%a, %a"].map(|operands| (pattern, operands)))
        {
            functions.shuffle(ty, operands, (0..n).map(|i| pattern(i, n) % (2 * n)));
        }
        for pattern in &PATTERNS[..8] {
            functions.shuffle(ty, "%a, %b", (0..n).map(|i| (pattern(i, n) + n) % (2 * n)));
            // The same in each half.
            let own = |i: u32| pattern(i % (n / 2), n / 2) % n;
            functions.shuffle(
                ty,
                "%a, %b",
                (0..n).map(|i| own(i) % (n / 2) + own(i) / (n / 2) * n + i / (n / 2) * (n / 2)),
            );
        }
    }
    for (ty, count) in
        types("i8x16 i8x32 i16x16 f32x4 f32x8").flat_map(|ty| [2, 3, 4, 6].map(|count| (ty, count)))
    {
        let (whole, n) = (vector(ty.lane(), count * ty.lanes()), ty.lanes());
        functions.shuffle(whole, "%a, %b", (0..n).map(|lane| lane * count + 1));
        functions.shuffle(whole, "%a, %b", (0..count * n).map(|lane| lane % count * n + lane / count));
    }
    for ty in types("i8x16 i16x8 i32x4 i8x32 i32x8 f64x4 i8x5 i16x21 f32x3 i64x7 i1x8 i1x19 ptrx3 i24x3") {
        for count in [1, 3, ty.lanes(), ty.lanes(), 2 * ty.lanes() + 1] {
            for (operands, range) in [("%a, %b", 2 * ty.lanes()), ("%a, poison", ty.lanes())] {
                functions.shuffle(ty, operands, (0..count).map(|_| random.next() as u32 % range));
            }
        }
    }
}

fn lanes(functions: &mut Functions, _: &mut Random) {
    for ty in types("i8x16 i16x8 i32x4 i64x2 f32x4 f64x2 i8x32 f32x8 f64x5 i16x3 f16x5 i1x8 ptrx4") {
        let (lane, last) = (ty.lane(), ty.lanes() - 1);
        for index in [0, 1, last] {
            functions.add(&[ty], lane, &format!("%r = extract_lane %a, {index}"));
            functions.add(&[ty, lane], ty, &format!("%r = insert_lane %a, %b, {index}"));
        }
        let zeros = listed((0..=last).map(|_| 0));
        functions.add(
            &[lane],
            ty,
            &format!("%one = insert_lane {ty} poison, %a, 0 | %r = shuffle.{ty} %one, poison, {zeros}"),
        );
        // An index past the end of the first operand is a lane of the second.
        let (beyond, past) = (last + 2, listed((0..=last).map(|_| last + 2)));
        let body = format!("%none = insert_lane %a, %c, {beyond} | %r = shuffle.{ty} %none, %b, {past}");
        functions.add(&[ty, ty, lane], ty, &body);
        let constant = if lane.is_float() { "1.5" } else { "1" };
        for choices in [["%a", "%b", "%b"], ["%a", constant, "%b"], [constant, "0", "0"]] {
            let lanes: Vec<_> = choices.into_iter().cycle().take(ty.lanes() as usize).collect();
            functions.add(&[lane, lane], ty, &format!("%r = vector.{ty} {}", lanes.join(", ")));
        }
        let small = format!("%few = urem %b, {} | ", ty.lanes() + 2);
        functions.add(
            &[ty, ty.as_int()],
            ty,
            &format!(
                "{}%r = permute %a, %few",
                if lane == Type::I1 { "%few = freeze %b | " } else { &small }
            ),
        );
    }
}

/// A slot of 300 bytes that starts with `%a`, as `%p`.
const MEMORY: &str = "%s = slot 300, align 16 | %p = opaque %s | memset %p, 7, 300 | store %a, %p";

fn memory(functions: &mut Functions, _: &mut Random) {
    let bytes = vector(Type::I8, 80);
    for ty in types("i8x2 i8x3 i8x7 i8x15 i8x17 i16x15 i32x5 f32x2 f64x3 i64x9 i1x3 i1x16 i1x40 i1x70") {
        functions.add(&[bytes], ty, &format!("{MEMORY} | %q = ptradd %p, 1 | %r = load.{ty} %q"));
        functions.add(
            &[bytes, ty],
            bytes,
            &format!("{MEMORY} | %q = ptradd %p, 1 | store %b, %q | %r = load.{bytes} %p"),
        );
    }
    for ty in types("i8x5 i16x8 i32x2 i32x4 f32x8 i32x11 i64x2 f64x4 i64x5 i128x2") {
        let (mask, offsets, pointers) =
            (ty.with_lane(Type::I1), ty.with_lane(Type::I64), ty.with_lane(Type::PTR));
        functions.add(&[bytes, mask], ty, &format!("{MEMORY} | %r = masked_load.{ty} %p, %b"));
        functions.add(
            &[bytes, mask, ty],
            bytes,
            &format!("{MEMORY} | masked_store %c, %p, %b | %r = load.{bytes} %p"),
        );
        for scaling in ["shl %few, 2", "freeze %few"] {
            let at = format!(
                "{MEMORY} | %few = and %c, 15 | %by = {scaling} | %all = splat.{pointers} %p | %at = ptradd %all, %by"
            );
            functions.add(&[bytes, mask, offsets], ty, &format!("{at} | %r = gather.{ty} %at, %b"));
            functions.add(
                &[bytes, mask, offsets],
                ty,
                &format!("{at} | %any = opaque %at | %r = gather.{ty} %any, %b"),
            );
            functions.add(
                &[bytes, mask, offsets, ty],
                bytes,
                &format!("{at} | scatter %d, %at, %b | %r = load.{bytes} %p"),
            );
        }
    }
    for (ty, count) in types("i8x16 i16x8 f32x8 i64x2").flat_map(|ty| [2, 3, 4].map(|count| (ty, count))) {
        let (whole, n) = (vector(ty.lane(), count * ty.lanes()), ty.lanes());
        let field = |index: u32| {
            format!(
                "%f{index} = shuffle.{ty} %all, poison, {}",
                listed((0..n).map(|lane| lane * count + index))
            )
        };
        let fields: Vec<_> = (0..count).map(field).collect();
        let both = listed((0..2 * n).map(|lane| lane % 2 * n + lane / 2));
        let pair = vector(ty.lane(), 2 * n);
        let load = format!("{MEMORY} | %all = load.{whole} %p | {}", fields.join(" | "));
        functions.add(&[whole], pair, &format!("{load} | %r = shuffle.{pair} %f0, %f{}, {both}", count - 1));
        let picks = listed((0..count * n).map(|lane| lane % count * n + lane / count));
        functions.add(&[whole], whole, &format!("{MEMORY} | %mixed = shuffle.{whole} %a, poison, {picks} | store %mixed, %p | barrier | %r = load.{whole} %p"));
    }
    for (from, to) in [
        ("i8x4", "zext.i32x4"),
        ("i16x4", "sext.i32x4"),
        ("f32x2", "fpext.f64x2"),
        ("i8x8", "sext.i32x8"),
        ("i8x32", "zext.i16x32"),
    ] {
        let [from, result] = [from, to.split_once('.').unwrap().1].map(|name| Type::from_name(name).unwrap());
        functions.add(&[from], result, &format!("{MEMORY} | barrier | %x = load.{from} %p | %r = {to} %x"));
    }
    for ty in types("i32x4 f32x8 f64x2") {
        let op = if ty.is_float() { "fadd" } else { "add" };
        let in_place = format!("%x = load.{ty} %p | %y = {op} %x, %b | store %y, %p");
        functions.add(
            &[ty, ty],
            ty,
            &format!("{MEMORY} | barrier | {in_place} | barrier | %r = load.{ty} %p"),
        );
        functions.add(
            &[ty, ty],
            ty,
            &format!("{MEMORY} | barrier | %x = load.{ty} %p, align 16 | %r = {op} %b, %x"),
        );
        functions.add(&[ty, ty], ty, &format!("{MEMORY} | barrier | %x = load.{ty} %p | %r = {op} %x, %b"));
    }
}

fn masks(functions: &mut Functions, _: &mut Random) {
    for (tested, chosen) in types("i8x16 i16x8 i32x4 i64x2 i32x8 i64x5 i8x40 i16x70")
        .zip(types("i32x16 i8x8 f64x4 i8x2 f32x8 i16x5 i8x40 i8x70"))
    {
        let (mask, test) = (tested.with_lane(Type::I1), "%m = icmp slt %a, %b");
        let bits = Type::int(tested.lanes()).unwrap();
        for zero in ["%c, 0", "0, %c"] {
            functions.add(
                &[tested, tested, chosen],
                chosen,
                &format!("{test} | %r = select %m, {}", zero.replace('0', &format!("{chosen} 0"))),
            );
        }
        functions.add(&[chosen, chosen, Type::I1], chosen, "%r = select %c, %a, %b");
        functions.add(&[tested, tested], bits, &format!("{test} | %r = bitcast.{bits} %m"));
        functions.add(
            &[bits, chosen, chosen],
            chosen,
            &format!("%m = bitcast.{mask} %a | %r = select %m, %b, %c"),
        );
        functions.add(&[tested, tested, mask], mask, &format!("{test} | %f = freeze %m | %r = xor %f, %c"));
        let both = "%n = icmp ne %a, 1 | %f = freeze %n | %l = and %m, %f | %r = freeze %l";
        functions.add(&[tested, tested], mask, &format!("{test} | {both}"));
        functions.add(&[tested, tested], mask, &format!("{test} | %o = xor %m, true | %r = freeze %o"));
        for operation in ["and", "or", "xor"] {
            functions.add(&[tested, tested], Type::I1, &format!("{test} | %r = reduce {operation} %m"));
        }
        let choose = "br %c, x(%m), y | y: | %n = icmp ne %a, %b | jump x(%n)";
        functions.add(
            &[tested, tested, Type::I1],
            tested,
            &format!("{test} | {choose} | x(%k: {mask}): | %r = select %k, %a, %b"),
        );
    }
    for ty in types("f32x4 f64x4") {
        for order in ["olt %a, %b", "ogt %a, %b", "olt %b, %a", "ogt %b, %a"] {
            functions.add(&[ty, ty], ty, &format!("%m = fcmp {order} | %r = select %m, %a, %b"));
        }
        functions.add(&[ty, ty], ty, "%m = fcmp one %a, %b | %f = freeze %m | %r = select %f, %a, %b");
    }
}

fn idioms(functions: &mut Functions, _: &mut Random) {
    for (narrow, wide) in
        types("i8x16 i16x8 i32x4 i8x32 i16x4 i8x8").zip(types("i16x16 i32x8 i64x4 i16x32 i32x4 i32x8"))
    {
        let (top, n) = (narrow.mask(), narrow.lanes());
        for extend in ["zext", "sext"] {
            let both = format!("%x = {extend}.{wide} %a | %y = {extend}.{wide} %b");
            for rest in [
                "%r = add %x, %y",
                "%r = sub %x, %y",
                "%r = mul %x, %y",
                "%r = mul %x, 100",
                "%r = add %c, %y",
                "%p = mul %x, %y | %r = add %c, %p",
                "%d = sub %x, %y | %r = abs %d",
            ] {
                functions.add(&[narrow, narrow, wide], wide, &format!("{both} | {rest}"));
            }
            for rest in ["%p = mul %x, %y", "%d = sub %x, %y | %p = abs %d"] {
                functions.add(
                    &[narrow, narrow],
                    wide.lane(),
                    &format!("{both} | {rest} | %r = reduce add %p"),
                );
            }
            for sum in ["%s = add %x, %y | %t = add %s, 1", "%s = add %x, 1 | %t = add %s, %y"] {
                functions.add(
                    &[narrow, narrow],
                    narrow,
                    &format!("{both} | {sum} | %h = lshr %t, 1 | %r = trunc.{narrow} %h"),
                );
            }
            let high = format!("%p = mul %x, %y | %h = ashr %p, {}", narrow.lane_bits());
            functions.add(&[narrow, narrow], narrow, &format!("{both} | {high} | %r = trunc.{narrow} %h"));
            let (pairs, alternate) =
                (vector(wide.lane(), n / 2), |first| listed((0..n / 2).map(|lane| 2 * lane + first)));
            let halves = format!(
                "%e = shuffle.{pairs} %p, %p, {} | %o = shuffle.{pairs} %p, %p, {}",
                alternate(0),
                alternate(1)
            );
            functions.add(
                &[narrow, narrow],
                pairs,
                &format!("{both} | %p = mul %x, %y | {halves} | %r = add %e, %o"),
            );
        }
        for clamp in [
            format!("%l = smax %a, -{} | %h = smin %l, {}", top / 2 + 1, top / 2),
            format!("%l = smin %a, {top} | %h = smax %l, 0"),
            format!("%l = smax %a, 0 | %h = umin %l, {top}"),
            format!("%h = umin %a, {top}"),
            "%h = lshr %a, 3".to_owned(),
            format!("%h = lshr %a, {}", narrow.lane_bits()),
        ] {
            functions.add(&[wide], narrow, &format!("{clamp} | %r = trunc.{narrow} %h"));
        }
        let distance = |sign| format!("%h = {sign}max %a, %b | %l = {sign}min %a, %b | %d = sub %h, %l");
        functions.add(&[narrow, narrow], narrow, &format!("{} | %r = freeze %d", distance('s')));
        functions.add(
            &[narrow, narrow],
            wide.lane(),
            &format!("{} | %w = zext.{wide} %d | %r = reduce add %w", distance('u')),
        );
    }
    for ty in types("i8x16 i16x16 i32x4 i64x2") {
        for shift in ["shl", "lshr", "ashr"] {
            functions.add(&[ty, ty.lane()], ty, &format!("%n = splat.{ty} %b | %r = {shift} %a, %n"));
            functions.add(&[ty, ty], ty, &format!("%s = {shift} %a, 3 | %r = add %b, %s"));
        }
        for rest in [
            "%n = xor %b, -1 | %r = and %a, %n",
            "%n = xor %b, -1 | %r = or %a, %n",
            "%r = sub 0, %a",
            "%p = mul %a, %b | %r = sub %a, %p",
            "%p = mul %a, %b | %r = add %a, %p",
            "%l = and %b, 127 | %r = mul %a, %l",
            "%l = lshr %b, 39 | %r = mul %a, %l",
        ] {
            functions.add(&[ty, ty], ty, &rest.replace("sub 0", &format!("sub {ty} 0")));
        }
    }
    for ty in types("f32x8 f64x2") {
        // Such small integers make the product exact, whether it is fused or not.
        let (bytes, exact) = (ty.with_lane(Type::I8), format!("%x = sitofp.{ty} %a | %y = sitofp.{ty} %b"));
        functions.add(
            &[bytes, bytes],
            ty,
            &format!("{exact} | %p = fmul contract %x, %y | %r = fadd contract %p, %x"),
        );
        functions.add(&[ty, ty, ty], ty, "%n = fneg %a | %r = fma %n, %b, %c");
    }
}

/// Sums that are gathered in fewer lanes, and fields that are extended, as the vectoriser writes them.
fn gathering(functions: &mut Functions, _: &mut Random) {
    for (narrow, extend) in types("i8x16 i16x16 i8x32").flat_map(|ty| [(ty, "zext"), (ty, "sext")]) {
        let (n, wide) = (narrow.lanes(), narrow.with_lane(Type::I32));
        let (half, both) =
            (vector(Type::I32, n / 2), format!("%x = {extend}.{wide} %a | %y = {extend}.{wide} %b"));
        let parts = |first, second, step| {
            let [low, high] = [first, second].map(|start| listed((0..n / 2).map(|lane| start + step * lane)));
            format!("%l = shuffle.{half} %p, poison, {low} | %h = shuffle.{half} %p, poison, {high}")
        };
        for term in ["%p = mul %x, %y", "%p = mul %x, -77", &format!("%p = {extend}.{wide} %b")] {
            let (halves, pairs) = (parts(0, n / 2, 1), parts(0, 1, 2));
            functions.add(&[narrow, narrow], half, &format!("{both} | {term} | {pairs} | %r = add %l, %h"));
            functions.add(&[narrow, narrow], half, &format!("{both} | {term} | {halves} | %r = add %l, %h"));
            for summed in ["%s = add %l, %h", "%s = add %l, %l", "%t = add %h, %l | %s = add %t, %h"] {
                functions.add(
                    &[narrow, narrow],
                    Type::I32,
                    &format!("{both} | {term} | {halves} | {summed} | %r = reduce add %s"),
                );
            }
        }
        for (fields, field) in [(2, 0), (2, 1), (4, 2)] {
            let (picked, picks) = (
                vector(narrow.lane(), n / fields),
                listed((0..n / fields).map(|lane| fields * lane + field)),
            );
            let to = picked.with_lane(Type::I32);
            functions.add(
                &[narrow],
                to,
                &format!("%f = shuffle.{picked} %a, poison, {picks} | %r = {extend}.{to} %f"),
            );
        }
        functions.add(&[wide], narrow, &format!("%h = lshr %a, 24 | %r = trunc.{narrow} nuw %h"));
        functions.add(&[wide], narrow, &format!("%h = ashr %a, 24 | %r = trunc.{narrow} nsw %h"));
    }
    for ty in types("i8x32 i32x8") {
        let n = ty.lanes();
        for picks in [listed(1..n + 1), listed(n - 1..2 * n - 1), listed((0..n).rev())] {
            functions.add(&[ty, ty], ty, &format!("%r = shuffle.{ty} %a, %b, {picks}"));
        }
    }
}

pub fn trials() -> impl Iterator<Item = Trial> {
    type Generator = fn(&mut Functions, &mut Random);
    let all: [(&str, Generator); 6] = [
        ("shuffles", shuffles),
        ("lanes", lanes),
        ("memory", memory),
        ("masks", masks),
        ("idioms", idioms),
        ("gathering", gathering),
    ];
    all.into_iter().map(|(name, generate)| {
        Trial::test(format!("vector_{name}"), move || {
            let (mut functions, mut random) = (Functions::default(), Random(1));
            generate(&mut functions, &mut random);
            let module = Module::parse(&functions.0)?;
            let params = |symbol: windlass::Symbol| {
                module[module[symbol].signature.unwrap()].params.iter().map(|param| param.ty).collect()
            };
            let calls: Vec<_> = module.symbols().map(|symbol| (symbol, params(symbol))).collect();
            let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("vector_{name}.wir"));
            std::fs::write(&path, with_run_lines(&module, &calls, &mut random))?;
            running::targets().iter().for_each(|target| running::passes_everywhere(&path, target));
            Ok(())
        })
    })
}
