//! What `print<deps>` says of random nests must be what running through their iterations finds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use windlass_ir::{Module, PassTimes};
use windlass_mid::{Optimiser, Pipeline};

/// The source and the sink, by their numbers, and a direction for each loop around both.
type Key = (usize, usize, String);
/// The distances that go with each, where there is only one.
type Dependences = BTreeMap<Key, Vec<Option<i64>>>;

/// A constant, a multiple of `%n`, and multiples of the counters.
#[derive(Clone, Default)]
struct Affine {
    constant: i64,
    size: i64,
    counters: Vec<i64>,
}

enum Part {
    /// From the first to the last, both included.
    Loop { first: Affine, last: Affine, step: i64, tests_first: bool, body: Vec<(usize, Part)> },
    /// Of `a[row * n + column]`, if the condition isn't negative.
    Access { writes: bool, bytes: i64, row: Affine, column: Affine, condition: Option<Affine> },
}

struct Nest {
    rng: Rng,
    /// Whether it has `%n`.
    is_symbolic: bool,
    /// The type of its counters, and what its arithmetic promises.
    ty: &'static str,
    flag: &'static str,
    /// The size of an element.
    scale: i64,
    names: usize,
    text: String,
}

impl Affine {
    fn at(&self, size: i64, counters: &[i64]) -> i64 {
        self.constant + self.size * size + self.counters.iter().zip(counters).map(|(a, b)| a * b).sum::<i64>()
    }
}

impl Nest {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *self.rng.choice(options).unwrap()
    }

    fn name(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn affine(&mut self, depth: usize, constants: &[i64], factors: &[i64]) -> Affine {
        Affine {
            constant: self.pick(constants),
            size: 0,
            counters: (0..depth).map(|_| self.pick(factors)).collect(),
        }
    }

    fn draw_loop(&mut self, depth: usize) -> (usize, Part) {
        let slopes = [0, 0, 0, 0, 1];
        let (low, mut high) =
            (self.affine(depth, &[0, 0, 1], &slopes), self.affine(depth, &[1, 2, 3, 4], &slopes));
        if self.is_symbolic && self.rng.u8(..4) > 0 {
            high = Affine { size: 1, ..self.affine(0, &[-1, -2], &[]) };
        }
        let step = self.pick(&[1, 1, 1, 2, -1]);
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let count = self.rng.usize(1..3);
        let part = |_| match self.rng.usize(..4) > depth + 1 {
            true => self.draw_loop(depth + 1),
            false => self.draw_access(depth + 1),
        };
        let body = (0..count).map(part).collect();
        (self.name(), Part::Loop { first, last, step, tests_first: self.rng.bool(), body })
    }

    fn draw_access(&mut self, depth: usize) -> (usize, Part) {
        let (mut row, mut column) = (
            Affine::default(),
            self.affine(depth, &[0, 1, -1, 2, 7, 0, 1, 125, -126], &[0, 1, 1, -1, 2, 10]),
        );
        if self.is_symbolic {
            row = self.affine(depth, &[0, 0, 1, -1], &[0, 1]);
            column = self.affine(depth, &[0, 0, 0, 1, -1], &[0]);
            column.counters[self.rng.usize(..depth)] = 1;
        }
        let condition = (self.rng.u8(..6) == 0).then(|| self.affine(depth, &[-1, 0, 2], &[0, 1, -1]));
        let bytes = self.pick(&[self.scale, self.scale, self.scale, 1, 8]);
        (self.name(), Part::Access { writes: self.rng.bool(), bytes, row, column, condition })
    }

    fn emit(&mut self, instruction: &str) -> String {
        let name = format!("%v{}", self.name());
        self.text += &format!("{name} = {instruction}\n");
        name
    }

    fn value(&mut self, affine: &Affine, counters: &[String]) -> String {
        let (ty, flag) = (self.ty, self.flag);
        let terms = counters.iter().map(String::as_str).zip(&affine.counters).chain([("%n", &affine.size)]);
        terms.filter(|term| *term.1 != 0).fold(format!("{ty} {}", affine.constant), |sum, (value, factor)| {
            let product = self.emit(&format!("mul {flag} {value}, {factor}"));
            self.emit(&format!("add {flag} {sum}, {product}"))
        })
    }

    fn write(&mut self, (id, part): &(usize, Part), counters: &[String]) {
        let (ty, flag) = (self.ty, self.flag);
        match part {
            Part::Loop { first, last, step, tests_first, body } => {
                let [first, last] = [first, last].map(|end| self.value(end, counters));
                let (bound, within) = if *step > 0 { (1, "slt") } else { (-1, "sgt") };
                let bound = self.emit(&format!("add {flag} {last}, {bound}"));
                let test = |nest: &mut Self, counter: &str, target: &str| {
                    let more = nest.emit(&format!("icmp {within} {counter}, {bound}"));
                    nest.text += &format!("br {more}, {target}, done{id}\n");
                };
                let (counter, enter) = (format!("%i{id}"), |value: &str| format!("loop{id}({value})"));
                if *tests_first {
                    self.text += &format!("jump {}\nloop{id}({counter}: {ty}):\n", enter(&first));
                    test(self, &counter, &format!("body{id}"));
                    self.text += &format!("body{id}:\n");
                } else {
                    test(self, &first, &enter(&first));
                    self.text += &format!("loop{id}({counter}: {ty}):\n");
                }
                body.iter()
                    .for_each(|part| self.write(part, &[counters, std::slice::from_ref(&counter)].concat()));
                let next = self.emit(&format!("add {flag} {counter}, {step}"));
                match tests_first {
                    true => self.text += &format!("jump {}\n", enter(&next)),
                    false => test(self, &next, &enter(&next)),
                }
            }
            Part::Access { writes, bytes, row, column, condition } => {
                let condition = self.value(condition.as_ref().unwrap_or(&Affine::default()), counters);
                let holds = self.emit(&format!("icmp sge {condition}, 0"));
                self.text += &format!("br {holds}, access{id}, done{id}\naccess{id}:\n");
                let [row, column] = [row, column].map(|subscript| self.value(subscript, counters));
                let rows = self.emit(&format!("mul {flag} {row}, %n"));
                let mut index = self.emit(&format!("add {flag} {rows}, {column}"));
                if ty != "i64" {
                    index = self.emit(&format!("sext.i64 {index}"));
                }
                let offset = self.emit(&format!("mul {flag} {index}, {}", self.scale));
                let address = self.emit(&format!("ptradd {flag} %a, {offset}"));
                match writes {
                    true => self.text += &format!("store i{} 0, {address}\n", 8 * bytes),
                    false => _ = self.emit(&format!("load.i{} {address}", 8 * bytes)),
                }
                self.text += &format!("jump done{id}\n");
            }
        }
        self.text += &format!("done{id}:\n");
    }
}

/// One access of one byte, with each loop around it and that loop's iteration.
struct Touch {
    id: usize,
    writes: bool,
    iterations: Vec<(usize, i64)>,
}

#[derive(Default)]
struct Run {
    size: i64,
    scale: i64,
    /// Whether indices have 8 bits.
    wraps: bool,
    counters: Vec<i64>,
    iterations: Vec<(usize, i64)>,
    bytes: BTreeMap<i64, Vec<Touch>>,
}

impl Run {
    fn go(&mut self, &(id, ref part): &(usize, Part)) {
        let value = |affine: &Affine| affine.at(self.size, &self.counters);
        match part {
            Part::Loop { first, last, step, body, .. } => {
                let (first, last) = (value(first), value(last));
                for turn in 0..=((last - first) * step.signum()).div_euclid(step.abs()) {
                    self.counters.push(first + turn * step);
                    self.iterations.push((id, turn));
                    body.iter().for_each(|part| self.go(part));
                    _ = (self.counters.pop(), self.iterations.pop());
                }
            }
            Part::Access { condition: Some(condition), .. } if value(condition) < 0 => {}
            &Part::Access { writes, bytes, ref row, ref column, .. } => {
                let index = value(row) * self.size + value(column);
                let start = self.scale * if self.wraps { (index as i8).into() } else { index };
                for byte in start..start + bytes {
                    self.bytes.entry(byte).or_default().push(Touch {
                        id,
                        writes,
                        iterations: self.iterations.clone(),
                    });
                }
            }
        }
    }

    fn dependences(&self) -> Dependences {
        let mut all = Dependences::new();
        for touches in self.bytes.values() {
            let pairs = touches
                .iter()
                .enumerate()
                .flat_map(|(index, sink)| touches[..index].iter().zip(std::iter::repeat(sink)));
            for (source, sink) in pairs.filter(|(source, sink)| source.writes || sink.writes) {
                let shared = source.iterations.iter().zip(&sink.iterations).take_while(|(a, b)| a.0 == b.0);
                let distances: Vec<_> = shared.map(|(a, b)| Some(b.1 - a.1)).collect();
                let directions = distances
                    .iter()
                    .flatten()
                    .map(|distance| ['>', '=', '<'][(distance.signum() + 1) as usize]);
                let known =
                    all.entry((source.id, sink.id, directions.collect())).or_insert(distances.clone());
                known
                    .iter_mut()
                    .zip(distances)
                    .filter(|(a, b)| **a != *b)
                    .for_each(|(known, _)| *known = None);
            }
        }
        all
    }
}

fn printed(text: &str) -> String {
    let (module, mut optimiser) = (Module::parse(text).unwrap(), Optimiser::default());
    let mut function = module.body(module.lookup("f").unwrap()).unwrap().clone();
    optimiser
        .run(&Pipeline::parse("print<deps>").unwrap(), &module, &mut function, &mut PassTimes::default())
        .unwrap();
    optimiser.take_output()
}

/// The outermost nest's dependences, and the pairs for which it gives no answer outright.
fn read(output: &str) -> (Dependences, BTreeSet<[usize; 2]>) {
    let (mut ids, mut all, mut open) = (Vec::new(), Dependences::new(), BTreeSet::new());
    let between = |line: &str, start, end| Some(line.split_once(start)?.1.split_once(end)?.0.to_owned());
    for line in output.lines().skip(2).take_while(|line| line.starts_with(' ')) {
        if let Some(id) = between(line, "in access", ',') {
            ids.push(id.parse::<usize>().unwrap());
            continue;
        }
        let words: Vec<_> = line.trim().split([' ', ':']).collect();
        let [source, sink] = [words[0], words[2]].map(|number| ids[number.parse::<usize>().unwrap() - 1]);
        if line.contains("unknown") || line.contains("assumed") {
            open.extend([[source, sink], [sink, source]]);
        } else if let Some((directions, distances)) =
            between(line, "direction (", ')').zip(between(line, "distance (", ')'))
        {
            let mut vectors = vec![(String::new(), Vec::new())];
            for (direction, distance) in directions.split(", ").zip(distances.split(", ")) {
                let ways = if direction == "*" {
                    vec![("<", "?"), ("=", "0"), (">", "?")]
                } else {
                    vec![(direction, distance)]
                };
                let longer = |(outer, distances): &(String, Vec<_>), way: &(&str, &str)| {
                    (format!("{outer}{}", way.0), [&distances[..], &[way.1.parse().ok()]].concat())
                };
                vectors = vectors
                    .iter()
                    .flat_map(|vector| ways.iter().map(move |way| longer(vector, way)))
                    .collect();
            }
            all.extend(
                vectors.into_iter().map(|(directions, distances)| ((source, sink, directions), distances)),
            );
        }
    }
    (all, open)
}

/// A nest's text, what is printed of it, and its dependences for each of some sizes.
fn draw(seed: u64, flag: &'static str, sizes: &[i64]) -> (String, String, Vec<Dependences>) {
    let mut rng = Rng::with_seed(seed);
    let (ty, scale) = (
        if flag.is_empty() && rng.bool() { "i8" } else { rng.choice(["i32", "i64"]).unwrap() },
        rng.choice([1, 4, 8]).unwrap(),
    );
    let text = format!("func @f(%a: ptr, %n: {ty}) {{\n");
    let mut nest = Nest { rng, is_symbolic: sizes.len() > 1, ty, flag, scale, names: 0, text };
    let outermost = nest.draw_loop(0);
    nest.write(&outermost, &[]);
    let run = |&size: &i64| {
        let mut run = Run { size, scale, wraps: ty == "i8", ..Run::default() };
        run.go(&outermost);
        run.dependences()
    };
    let text = nest.text + "ret\n}";
    let output = printed(&text);
    (text, output, sizes.iter().map(run).collect())
}

/// Gives how many of the real dependences there was an outright answer for.
fn check_none_is_missed(seed: u64, flag: &'static str, sizes: &[i64]) -> usize {
    let (text, output, truths) = draw(seed, flag, sizes);
    let (found, open) = read(&output);
    let answered: Vec<_> =
        truths.iter().flatten().filter(|(key, _)| !open.contains(&[key.0, key.1])).collect();
    for &(key, real) in &answered {
        let allows =
            |distances: &Vec<Option<_>>| distances.iter().zip(real).all(|(a, b)| a.is_none() || a == b);
        assert!(found.get(key).is_some_and(allows), "{text}\n{output}\nlacks {key:?} at {real:?}");
    }
    answered.len()
}

#[test]
fn with_constant_bounds_the_answer_is_exact() {
    for seed in 0..1000 {
        let (text, output, truth) = draw(seed, "nsw", &[0]);
        let (found, open) = read(&output);
        assert!(open.is_empty() && found == truth[0], "{text}\n{output}\nbut running it gives {truth:?}");
    }
}

#[test]
fn without_promises_no_dependence_is_missed() {
    let answered: usize = (0..1000).map(|seed| check_none_is_missed(seed, "", &[0])).sum();
    assert!(answered > 500, "only {answered} dependences were checked");
}

#[test]
fn with_an_unknown_size_no_dependence_is_missed() {
    let answered: usize = (0..1000).map(|seed| check_none_is_missed(seed, "nsw", &[-1, 0, 1, 2, 3, 5])).sum();
    assert!(answered > 1000, "only {answered} dependences were checked");
}

#[test]
fn a_nest_that_is_too_hard_gets_cautious_answers() {
    let (mut rng, mut text) = (Rng::with_seed(0), "func @f(%a: ptr) {\n".to_owned());
    (0..6).for_each(|level| text += &format!("jump loop{level}(0)\nloop{level}(%i{level}: i64):\n"));
    for access in 0..3 {
        text += &format!("%p{access}_0 = ptradd %a, {access}\n");
        for (level, next) in (0..6).zip(1..) {
            text += &format!("%o{access}_{level} = mul %i{level}, {}\n", rng.i64(1 << 30..1 << 40));
            text += &format!("%p{access}_{next} = ptradd %p{access}_{level}, %o{access}_{level}\n");
        }
        text += &format!("store i64 0, %p{access}_6\n");
    }
    for level in (0..6).rev() {
        text += &format!("%next{level} = add %i{level}, 1\n%more{level} = icmp slt %next{level}, 1000\n");
        text += &format!("br %more{level}, loop{level}(%next{level}), done{level}\ndone{level}:\n");
    }
    assert!(printed(&(text + "ret\n}")).contains("unconfirmed"));
}
