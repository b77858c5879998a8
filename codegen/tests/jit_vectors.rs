//! Vectorised loops give what `O0` does, and touch no byte that it doesn't: their arrays lie against guard pages.

use region::{Allocation, Protection};
use windlass::{Jit, Module, OptLevel, Options, Target};

/// Past three iterations of the widest vector loop.
const MAX_COUNT: usize = 3 * 128 + 17;
/// Overlaps up to this many bytes are tried with every count, and those up to `FAR` with a few.
const NEAR: usize = 33;
const FAR: usize = 530;
const ROOM: usize = 1 << 16;

type Entry = unsafe extern "C" fn(*mut u8, *mut u8, *mut u8, i64) -> i64;

/// A loop over `i` from 0 to `n`, which writes `x` and reads `a` and `b`.
struct Kernel {
    name: &'static str,
    /// How far each of the three moves in an iteration, and how many bytes of that step the last iteration leaves out.
    steps: [(usize, usize); 3],
    /// It has the addresses `%x`, `%a` and `%b`, and makes `%new` of `%old`, which is returned in the end.
    body: &'static str,
}

const fn whole(x: usize, a: usize, b: usize) -> [(usize, usize); 3] {
    [(x, 0), (a, 0), (b, 0)]
}

const KERNELS: [Kernel; 13] = [
    Kernel {
        name: "bytes",
        steps: whole(1, 1, 1),
        body: "%p = load.i8 %a; %q = load.i8 %b; %r = sub %p, %q; store %r, %x",
    },
    Kernel {
        name: "in place",
        steps: whole(4, 4, 0),
        body: "%p = load.i32 %a; %q = load.i32 %x; %r = mul %p, 3; %s = add %q, %r; store %s, %x",
    },
    Kernel {
        name: "floats",
        steps: whole(4, 2, 1),
        body: "%p = load.i16 %a; %q = load.i8 %b; %r = sitofp.f32 %p; %s = uitofp.f32 %q; %t = fmul %r, 0.3
               %u = fadd %t, %s; store %u, %x",
    },
    Kernel {
        name: "widening",
        steps: whole(8, 1, 4),
        body: "%p = load.i8 %a; %q = load.i32 %b; %r = sext.i64 %p; %s = zext.i64 %q; %t = add %r, %s; store %t, %x",
    },
    Kernel {
        name: "clamp",
        steps: whole(1, 2, 0),
        body: "%p = load.i16 %a; %q = ashr %p, 6; %r = smax %q, 0; %s = smin %r, 255; %t = trunc.i8 %s; store %t, %x",
    },
    Kernel {
        name: "dot product",
        steps: whole(0, 2, 2),
        body: "%p = load.i16 %a; %q = load.i16 %b; %r = sext.i32 %p; %s = sext.i32 %q; %t = mul %r, %s
               %new = add %old, %t",
    },
    Kernel {
        name: "absolute differences",
        steps: whole(0, 1, 1),
        body: "%p = load.i8 %a; %q = load.i8 %b; %r = zext.i32 %p; %s = zext.i32 %q; %t = sub nsw %r, %s; %u = abs %t
               %new = add %old, %u",
    },
    Kernel {
        name: "recurrence",
        steps: whole(4, 4, 0),
        body: "%new = load.i32 %a; %p = sub %new, %old; store %p, %x",
    },
    Kernel {
        name: "induction",
        steps: whole(2, 2, 0),
        body: "%p = load.i16 %a; %q = trunc.i16 %i; %r = xor %p, %q; store %r, %x",
    },
    Kernel {
        name: "reversed",
        steps: whole(4, 4, 0),
        body: "%last = sub nsw %n, 1; %j = sub nsw %last, %i; %back = shl nsw %j, 2; %from = ptradd inbounds %as, %back
               %p = load.i32 %from; %q = add %p, 1; store %q, %x",
    },
    Kernel {
        name: "gap at the end",
        steps: [(2, 0), (4, 2), (0, 0)],
        body: "%p = load.i16 %a; %q = mul %p, 5; store %q, %x",
    },
    Kernel {
        name: "fields",
        steps: whole(4, 4, 2),
        body: "%a1 = ptradd inbounds %a, 2; %x1 = ptradd inbounds %x, 2; %p = load.i16 %a; %q = load.i16 %a1
               %k = load.i16 %b; %r = mul %q, %k; %s = add %p, %k; store %r, %x; store %s, %x1",
    },
    Kernel {
        name: "branches",
        steps: whole(4, 4, 4),
        body: "%p = load.i32 %a; %q = load.i32 %b; %c = icmp slt %p, %q; br %c, yes, no
               yes:; %r = sub %q, %p; store %r, %x; jump join
               no:; %s = xor %q, %p; store %s, %x; jump join
               join:",
    },
];

impl Kernel {
    fn module(&self) -> Module {
        let address = |(name, (step, _))| {
            format!(
                "%{name}_offset = mul nsw %i, {step}\n%{name} = ptradd inbounds %{name}s, %{name}_offset\n"
            )
        };
        let addresses: String = ["x", "a", "b"].into_iter().zip(self.steps).map(address).collect();
        let (body, new) =
            (self.body.replace(';', "\n"), if self.body.contains("%new") { "%new" } else { "%old" });
        let text = format!(
            "func @f(%xs: ptr, %as: ptr, %bs: ptr, %n: i64) -> i64 {{
                jump loop(0, 7)
            loop(%i: i64, %old: i32):
                %more = icmp slt %i, %n
                br %more, body, done
            body:
                {addresses}{body}
                %next = add nsw %i, 1
                jump loop(%next, {new})
            done:
                %result = zext.i64 %old
                ret %result
            }}"
        );
        Module::parse(&text).unwrap()
    }

    fn lengths(&self, count: usize) -> [usize; 3] {
        self.steps.map(|(step, gap)| (step * count).saturating_sub(gap))
    }
}

/// Memory with a guard on either side.
struct Room(Allocation);

impl Room {
    fn new() -> Self {
        let all = region::alloc(3 * ROOM, Protection::NONE).unwrap();
        // SAFETY: the middle third is in the allocation, which nothing else uses.
        unsafe { region::protect(all.as_ptr::<u8>().add(ROOM), ROOM, Protection::READ_WRITE) }.unwrap();
        Self(all)
    }

    /// So many bytes at one end.
    fn bytes(&mut self, length: usize, is_at_end: bool) -> &mut [u8] {
        // SAFETY: the middle third can be read and written, and is borrowed along with the allocation.
        let all = unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr::<u8>().add(ROOM), ROOM) };
        if is_at_end { &mut all[ROOM - length..] } else { &mut all[..length] }
    }
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    count: usize,
    /// The input that is in one room with `x`, and how far after that it starts.
    overlap: Option<(usize, isize)>,
    is_at_end: bool,
}

fn layouts() -> impl Iterator<Item = Layout> {
    let distances = |most: usize| -most.cast_signed()..=most.cast_signed();
    let apart = (0..=MAX_COUNT).map(|count| (count, None));
    let near =
        (0..=MAX_COUNT).flat_map(move |count| distances(NEAR).map(move |bytes| (count, Some((1, bytes)))));
    let far = [5, 33, 130, MAX_COUNT].into_iter().flat_map(move |count| {
        distances(FAR).flat_map(move |bytes| [1, 2].map(|input| (count, Some((input, bytes)))))
    });
    let at_both_ends = |(count, overlap)| [false, true].map(|is_at_end| Layout { count, overlap, is_at_end });
    apart.chain(near).chain(far).flat_map(at_both_ends)
}

/// What a call returns, and leaves in the room that has `x`.
fn run(entry: Entry, kernel: &Kernel, layout: Layout, rooms: &mut [Room; 3], noise: &[u8]) -> (i64, Vec<u8>) {
    let (mut lengths, mut places) = (kernel.lengths(layout.count), [(0, 0), (1, 0), (2, 0)]);
    if let Some((input, bytes)) = layout.overlap {
        (places[0].1, places[input]) = ((-bytes).max(0) as usize, (0, bytes.max(0) as usize));
        lengths[0] = (places[0].1 + lengths[0]).max(places[input].1 + lengths[input]);
    }
    let starts: [_; 3] = std::array::from_fn(|room| {
        let bytes = rooms[room].bytes(lengths[room], layout.is_at_end);
        bytes.copy_from_slice(&noise[room * 1000..][..bytes.len()]);
        bytes.as_mut_ptr()
    });
    let [x, a, b] = places.map(|(room, offset)| starts[room].wrapping_add(offset));
    // SAFETY: each array has all the bytes that the kernel's loop touches.
    let result = unsafe { entry(x, a, b, layout.count as i64) };
    (result, rooms[0].bytes(lengths[0], layout.is_at_end).to_vec())
}

#[test]
fn every_count_and_overlap_gives_the_scalar_result() {
    let mut rooms = [(); 3].map(|()| Room::new());
    let noise: Vec<_> =
        (0..ROOM as u32).map(|index| (index.wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let cpus: &[_] = if cfg!(target_arch = "x86_64") { &["x86-64-v2", "native"] } else { &["native"] };
    for (kernel, cpu) in KERNELS.iter().flat_map(|kernel| cpus.iter().map(move |cpu| (kernel, cpu))) {
        let [scalar, vector] = [OptLevel::O0, OptLevel::O2].map(|level| {
            let mut options = Options::from(level);
            options.remarks = true;
            let builder = Jit::builder().target(Target::host_with_cpu(cpu).unwrap());
            builder.options(options).build(&kernel.module()).unwrap()
        });
        let (name, remarks) = (kernel.name, &vector.report().remarks);
        let is_vectorised = remarks.iter().any(|remark| remark.message.starts_with("the loop is vectorised"));
        assert!(is_vectorised, "{name} on {cpu}: {remarks:#?}");
        let entries = [&scalar, &vector].map(|jit| jit.function("f").unwrap());
        for layout in layouts() {
            let [expected, found] = entries.map(|entry| run(entry, kernel, layout, &mut rooms, &noise));
            assert!(expected == found, "{name} on {cpu}, with {layout:?}");
        }
    }
}
