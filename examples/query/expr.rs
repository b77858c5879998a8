//! Columns, expressions over them, and what those mean in plain Rust.

/// The same field of every row.
pub enum Column {
    I32(Vec<i32>),
    I64(Vec<i64>),
    F64(Vec<f64>),
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Add,
    Sub,
    Mul,
}

/// Integers have 64 bits and wrap. One that meets a float becomes a float.
#[derive(Debug)]
pub enum Expr {
    Column(usize),
    Int(i64),
    Float(f64),
    Binary(Op, Box<[Expr; 2]>),
}

#[derive(Debug)]
pub enum Filter {
    Less(Expr, Expr),
    Equal(Expr, Expr),
    Not(Box<Filter>),
    And(Box<[Filter; 2]>),
    Or(Box<[Filter; 2]>),
}

/// `select sum(…) where …`
#[derive(Debug)]
pub struct Query {
    pub sum: Expr,
    pub filter: Filter,
}

#[derive(Clone, Copy)]
enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    fn to_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }
}

impl Expr {
    pub fn with(self, op: Op, right: Self) -> Self {
        Self::Binary(op, Box::new([self, right]))
    }

    fn evaluate(&self, columns: &[Column], row: usize) -> Number {
        match self {
            Self::Column(index) => match &columns[*index] {
                Column::I32(cells) => Number::Int(cells[row].into()),
                Column::I64(cells) => Number::Int(cells[row]),
                Column::F64(cells) => Number::Float(cells[row]),
            },
            Self::Int(int) => Number::Int(*int),
            Self::Float(float) => Number::Float(*float),
            Self::Binary(op, operands) => {
                match (op, operands.each_ref().map(|expr| expr.evaluate(columns, row))) {
                    (Op::Add, [Number::Int(x), Number::Int(y)]) => Number::Int(x.wrapping_add(y)),
                    (Op::Sub, [Number::Int(x), Number::Int(y)]) => Number::Int(x.wrapping_sub(y)),
                    (Op::Mul, [Number::Int(x), Number::Int(y)]) => Number::Int(x.wrapping_mul(y)),
                    (Op::Add, [x, y]) => Number::Float(x.to_float() + y.to_float()),
                    (Op::Sub, [x, y]) => Number::Float(x.to_float() - y.to_float()),
                    (Op::Mul, [x, y]) => Number::Float(x.to_float() * y.to_float()),
                }
            }
        }
    }
}

impl Filter {
    fn holds(&self, columns: &[Column], row: usize) -> bool {
        let order = |left: &Expr, right: &Expr| match [left, right].map(|expr| expr.evaluate(columns, row)) {
            [Number::Int(x), Number::Int(y)] => Some(x.cmp(&y)),
            [x, y] => x.to_float().partial_cmp(&y.to_float()),
        };
        match self {
            Self::Less(left, right) => order(left, right).is_some_and(|order| order.is_lt()),
            Self::Equal(left, right) => order(left, right).is_some_and(|order| order.is_eq()),
            Self::Not(filter) => !filter.holds(columns, row),
            Self::And(both) => both.iter().all(|filter| filter.holds(columns, row)),
            Self::Or(either) => either.iter().any(|filter| filter.holds(columns, row)),
        }
    }
}

impl Query {
    /// The sum, which is taken in floats, by walking the tree for each row.
    pub fn interpret(&self, columns: &[Column], rows: usize) -> f64 {
        let chosen = (0..rows).filter(|&row| self.filter.holds(columns, row));
        chosen.fold(0.0, |sum, row| sum + self.sum.evaluate(columns, row).to_float())
    }
}
