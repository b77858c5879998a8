//! The runs of a kernel: trip counts, overlaps and contents.
//!
//! Each run is first made with room to spare, by a copy of the kernel that notes which bytes it touches. The buffers
//! are then cut down to those, so that a wider access than the kernel's own is out of bounds.

use windlass::ir::interp::{Interpreter, Val};
use windlass::ir::{Module, Type};

use super::accesses::MAX_STRIDE;
use super::{Kernel, PROBE, Role, Sharing};
use crate::case::{Buffer, Case, FUEL, observe};
use crate::choices::Choices;
use crate::native;
use crate::tape::Tape;

const RUNS: usize = 10;
/// The most elements that one iteration of a vector loop is expected to take.
const WIDEST: usize = 128;

/// Widens a range of offsets from a pointer, so that it has an access.
const TOUCH: &str = "func @touch(%range: ptr, %base: ptr, %address: ptr, %size: i64) {
    %from = ptrtoint %base
    %to = ptrtoint %address
    %start = sub %to, %from
    %end = add %start, %size
    %far = ptradd %range, 8
    %least = load.i64 %range
    %greatest = load.i64 %far
    %lower = smin %least, %start
    %higher = smax %greatest, %end
    store %lower, %range
    store %higher, %far
    ret
}
";

/// A trip count, most often a small one or one near a multiple of some vector's length.
pub(super) fn count(choices: &mut Choices<'_>) -> u32 {
    let near = ((1 + choices.below(3)) << (2 + choices.below(6))) + choices.below(3) - 1;
    let options =
        [choices.below(10), choices.below(40), near, near, choices.below(WIDEST), choices.below(4 * WIDEST)];
    choices.pick(&options) as u32
}

pub(super) fn case(kernel: &Kernel<'_>, choices: &mut Choices<'_>) -> Case {
    let parse = |text: &str| Module::parse(text).unwrap_or_else(|error| panic!("{error}\nin\n{text}"));
    let range = |array| format!("data @touched_{array} writable = [i64 {}, i64 0]\n", i64::MAX);
    let (text, ranges) = (kernel.text(), kernel.arrays.keys().map(range).collect::<String>());
    let (mut module, probe) = (parse(&text), parse(&(ranges + TOUCH + &text.replace(PROBE, ""))));
    let mut interpreter = Interpreter::new(&probe).unwrap();
    let run = |_| {
        let (mut input, mut buffers) = draw(kernel, &mut choices.fork());
        let touched = observe(&mut interpreter, &probe, &input, &buffers, 10 * FUEL).memory;
        buffers.iter_mut().for_each(|buffer| trim(buffer, &mut input, &touched, kernel.style.promises));
        (input, buffers)
    };
    let runs = (0..RUNS).map(run).collect();
    native::add_entry(&mut module);
    let case = Case::with_buffers(module, runs);
    assert_eq!(case.runs.len(), RUNS, "a run is undefined in\n{text}");
    case
}

/// The arguments of one run, and buffers that are large enough.
fn draw(kernel: &Kernel<'_>, choices: &mut Choices<'_>) -> (Vec<Val>, Vec<Buffer>) {
    let count = kernel.style.count.unwrap_or(count(choices));
    // Contents come from a tape of their own, which spares shrinking from trying each element.
    let tape = Tape::new(choices.below(1 << 32) as u64 * 2);
    let (mut contents, may_overlap) = (Choices::new(&tape), choices.one_in(2));
    let (mut buffers, mut spans, mut lengths) = (Vec::<Buffer>::new(), Vec::new(), Vec::new());
    for (param, (array, reach)) in kernel.arrays.iter().enumerate() {
        let (ty, size) = (array.ty(), i64::from(array.ty().bytes()));
        let fits = |buffer: &Buffer| match kernel.style.sharing {
            Sharing::NoAlias => false,
            Sharing::Elements => buffer.ty == ty,
            Sharing::Bytes => buffer.ty == ty || buffer.ty.is_int() && ty.is_int(),
        };
        let shared = buffers.iter().rposition(fits).filter(|_| may_overlap && !choices.one_in(3));
        let length = i64::from(count * reach.stride) * size;
        let mut start =
            shared.map_or(0, |index| distance(choices, [length, lengths[buffers[index].pointers[0]]]));
        lengths.push(length);
        if kernel.style.sharing != Sharing::Bytes || ty.is_float() {
            start -= start % size;
        }
        spans.push(start..start + size * i64::from((count + 4) * reach.stride + reach.fixed + 1));
        match shared {
            Some(index) => buffers[index].pointers.push(param),
            None => buffers.push(Buffer { ty, bytes: Vec::new(), pointers: vec![param] }),
        }
    }
    let mut input = vec![Val::scalar(Type::PTR, 0); spans.len()];
    for buffer in &mut buffers {
        let own = buffer.pointers.iter().map(|&param| &spans[param]);
        let (least, greatest) = own.fold((0, 0), |ends, span| (span.start.min(ends.0), span.end.max(ends.1)));
        buffer.bytes = fill(buffer.ty, (greatest - least) as usize, &mut contents);
        buffer.pointers.iter().for_each(|&param| input[param] = pointer(spans[param].start - least));
    }
    input.extend(kernel.scalars.values().map(|&(ty, role)| match role {
        Role::Any => contents.value(ty),
        Role::Count => Val::scalar(ty, count.into()),
        Role::Stride => Val::scalar(ty, choices.pick(&[1, 1, 0, 2, MAX_STRIDE]).into()),
        Role::Limit => {
            let within = choices.below(count as usize + 1) as u32;
            Val::scalar(ty, choices.pick(&[count, count + 9, count.saturating_sub(1), within, within]).into())
        }
    }));
    (input, buffers)
}

fn pointer(offset: i64) -> Val {
    Val::scalar(Type::PTR, offset as u128)
}

/// How far one array is from another: by a few bytes, by a few vectors, or so that they just meet or just don't.
fn distance(choices: &mut Choices<'_>, [own, other]: [i64; 2]) -> i64 {
    let (sign, length) = choices.pick(&[(1, other), (-1, own)]);
    let near = |choices: &mut Choices<'_>, bytes: i64| bytes + choices.below(17) as i64 - 8;
    let power = 16 << choices.below(6);
    let options =
        [0, near(choices, 0), choices.below(70) as i64, near(choices, power), near(choices, length)];
    choices.pick(&options) * sign
}

/// Elements that are all different, or a few values that often tie, or one value with rare exceptions.
fn fill(ty: Type, length: usize, choices: &mut Choices<'_>) -> Vec<u8> {
    let (few, kind) = ([(); 12].map(|()| choices.bits(ty)), choices.below(6));
    let mut element = || match kind {
        0 => choices.pick(&few),
        1 if !choices.one_in(40) => few[0],
        2 => choices.bits(ty),
        // Floats of like size, whose sums are rounded and stay finite.
        _ if ty == Type::F32 => ((choices.below(4001) as f32 - 2000.0) / 7.0).to_bits().into(),
        _ if ty == Type::F64 => ((choices.below(4001) as f64 - 2000.0) / 7.0).to_bits().into(),
        3 => choices.below(16) as u128,
        _ => choices.below(usize::MAX) as u128,
    };
    let size = ty.bytes() as usize;
    std::iter::repeat_with(|| element().to_le_bytes().into_iter().take(size)).flatten().take(length).collect()
}

/// Leaves the bytes from the first that is touched to the last. `inbounds` needs the pointers themselves kept too.
fn trim(buffer: &mut Buffer, input: &mut [Val], touched: &[Val], keeps_pointers: bool) {
    let offset = |input: &Val| input.bits().unwrap() as i64;
    let ends = buffer.pointers.iter().flat_map(|&param| {
        let bytes: Vec<_> = touched[param].lanes().map(|byte| byte.unwrap() as u8).collect();
        let [start, end] = [0, 1].map(|index| i64::from_le_bytes(bytes.as_chunks().0[index]));
        let base = offset(&input[param]);
        (start < end)
            .then(|| [base + start, base + end])
            .into_iter()
            .flatten()
            .chain(keeps_pointers.then_some(base))
    });
    let ends: Vec<_> = ends.collect();
    let [start, end] = [ends.iter().min(), ends.iter().max()].map(|end| end.copied().unwrap_or(0));
    buffer.bytes = buffer.bytes[start as usize..end as usize].to_vec();
    buffer.pointers.iter().for_each(|&param| input[param] = pointer(offset(&input[param]) - start));
}
