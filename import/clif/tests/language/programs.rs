//! Programs in the language. Each has a function `start` of one parameter.

pub const ONE_LOOP: &str = "
(fn start (n)
  (set n (+ (& n 1023) 1))
  (while (< 1 n)
    (set n (if (& n 1) (+ (* 3 n) 1) (/ n 2)))
    (set steps (+ steps 1)))
  steps)";

pub const ALGORITHMS: &str = "
(fn start (n)
  (set n (+ (& n 255) 2))
  (set total (+ (primes (* n 8)) (gcd (* n 35) 1001)))
  (fill n n)
  (sort 0 (- n 1))
  (+ (* total (+ 2 (is-even n))) (+ (checksum n) (interpret n))))
(fn gcd (a b) (while b (set t (% a b)) (set a b) (set b t)) (labs a))
(fn is-even (n) (if n (is-odd (- n 1)) 1))
(fn is-odd (n) (if n (is-even (- n 1)) 0))
(fn primes (n)
  (set i 2)
  (while (< i n) (put i 1) (set i (+ i 1)))
  (set i 2)
  (while (< i n)
    (if (get i)
      (do (set count (+ count 1))
          (set j (* i i))
          (while (& (<= i (root n)) (< j n)) (put j 0) (set j (+ j i))))
      0)
    (set i (+ i 1)))
  count)
(fn fill (n seed)
  (while (< i n)
    (set seed (+ (* seed 6364136223846793005) 1442695040888963407))
    (put i (>> seed 40))
    (set i (+ i 1))))
(fn sort (low high)
  (while (< low high)
    (set pivot (get high))
    (set i low)
    (set j low)
    (while (<= j high)
      (if (<= (get j) pivot) (do (set t (get i)) (put i (get j)) (put j t) (set i (+ i 1))) 0)
      (set j (+ j 1)))
    (sort low (- i 2))
    (set low i)))
(fn checksum (n)
  (while (< i n) (set sum (^ (| (<< sum 5) (>> sum 59)) (get i))) (set i (+ i 1)))
  sum)
(fn interpret (n)
  (while (< pc n)
    (set word (get pc))
    (set a (case (& word 7) (+ a word) (- a b) (* a 31) (set b a) (^ a b) (>> a 1) (% a 1000003) (labs a)))
    (set pc (+ pc 1)))
  a)";

/// Functions of random statements. Each may call the one before it, once and outside any loop.
pub fn generated(seed: u64, functions: usize, statements: usize) -> String {
    let (mut random, mut text) = (Random(seed), String::new());
    for index in 0..functions {
        let body: Vec<_> = (0..statements).map(|_| random.statement(2)).collect();
        let earlier = if index == 0 { "a".to_owned() } else { format!("(f{} b a)", index - 1) };
        text += &format!(
            "(fn f{index} (a b) (set c {earlier}) (set d (get a)) (set e (get b)) {}",
            body.join(" ")
        );
        text += " (+ (^ a b) (+ c (^ d e))))\n";
    }
    text + &format!("(fn start (n) (f{} n 7))", functions - 1)
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words[self.below(words.len())]
    }

    fn variable(&mut self) -> &'static str {
        self.pick(&["a", "b", "c", "d", "e"])
    }

    fn expression(&mut self, depth: u32) -> String {
        match self.below(if depth == 0 { 3 } else { 10 }) {
            0 => self.below(100).to_string(),
            1 | 2 => self.variable().to_owned(),
            3 => format!("(get {})", self.expression(depth - 1)),
            4 => {
                format!("({} {} {})", self.pick(&["/", "%"]), self.expression(depth - 1), self.below(50) + 2)
            }
            _ => {
                let operator = self.pick(&["+", "+", "-", "*", "&", "|", "^", "<<", ">>"]);
                format!("({operator} {} {})", self.expression(depth - 1), self.expression(depth - 1))
            }
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.below(if depth == 0 { 4 } else { 8 }) {
            0..3 => {
                let variable = self.variable();
                format!("(set {variable} (+ {variable} {}))", self.expression(2))
            }
            3 => format!("(put {} {})", self.expression(1), self.expression(2)),
            4 | 5 => format!(
                "(if (< {} {}) {} {})",
                self.variable(),
                self.expression(1),
                self.pair(depth),
                self.pair(depth)
            ),
            6 => {
                let (counter, count) = (format!("i{depth}"), self.variable());
                let step = format!("(set {counter} (- {counter} 1))");
                format!("(do (set {counter} (& {count} 3)) (while {counter} {} {step}))", self.pair(depth))
            }
            _ => {
                let arms: Vec<_> = (0..4).map(|_| self.statement(0)).collect();
                format!("(case (& {} 3) {})", self.variable(), arms.join(" "))
            }
        }
    }

    fn pair(&mut self, depth: u32) -> String {
        format!("(do {} {})", self.statement(depth - 1), self.statement(depth - 1))
    }
}
