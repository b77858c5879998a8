//! Compiles a query to a loop over the rows.

use windlass::{Error, FloatCond, FunctionBuilder, IntCond, Jit, Linkage, Mem, Module};
use windlass::{OptLevel, Result, Signature, Type, Value};

use crate::expr::{Column, Expr, Filter, Op, Query};

/// The type of a column's cells, their number, and their address.
fn parts(column: &Column) -> (Type, usize, *const u8) {
    match column {
        Column::I32(cells) => (Type::I32, cells.len(), cells.as_ptr().cast()),
        Column::I64(cells) => (Type::I64, cells.len(), cells.as_ptr().cast()),
        Column::F64(cells) => (Type::F64, cells.len(), cells.as_ptr().cast()),
    }
}

/// A query as machine code, for any columns of certain types.
pub struct Scan {
    jit: Jit,
    types: Vec<Type>,
}

impl Scan {
    pub fn new(query: &Query, types: &[Type], level: OptLevel) -> Result<Self> {
        let mut module = Module::new();
        let signature = Signature::new([Type::PTR, Type::I64], [Type::F64]);
        let scan = module.declare_function("scan", &signature, Linkage::Global)?;

        let mut b = module.define_function(scan)?;
        let (table, rows, zero) = (b.param(0), b.param(1), b.iconst(Type::I64, 0));
        let mut columns = Vec::new();
        for (index, &ty) in (0..).zip(types) {
            let index = b.iconst(Type::I64, index);
            columns.push((ty, load_item(&mut b, Type::PTR, table, index)));
        }
        let (sum, mut built) = (b.variable(Type::F64), Ok(()));
        b.for_range(zero, rows, |b, index, _| {
            built = Row { columns: &columns, index }.term(b, query).map(|term| {
                let old = b.get(sum);
                let new = b.fadd(old, term);
                b.set(sum, new);
            });
        });
        built?;
        let result = b.get(sum);
        b.ret(&[result]);
        b.finish()?;
        Ok(Self { jit: Jit::builder().options(level).build(&module)?, types: types.to_vec() })
    }

    /// Checks all that the code takes for granted, which is what makes this safe.
    pub fn run(&self, columns: &[Column], rows: usize) -> Result<f64> {
        let (types, lengths, addresses): (Vec<_>, Vec<_>, Vec<_>) = columns.iter().map(parts).collect();
        if types != self.types || lengths.iter().any(|&length| length < rows) {
            return Err(Error::invalid("the columns are too short, or of the wrong types"));
        }
        let scan: unsafe extern "C" fn(*const *const u8, usize) -> f64 = self.jit.function("scan")?;
        // SAFETY: it only reads the first `rows` cells of each column, as the type that they have.
        Ok(unsafe { scan(addresses.as_ptr(), rows) })
    }
}

fn load_item(b: &mut FunctionBuilder, ty: Type, array: Value, index: Value) -> Value {
    let size = b.iconst(Type::I64, (ty.bits() / 8).into());
    let offset = b.mul(index, size);
    let address = b.ptradd(array, offset);
    b.load(ty, address, Mem::PLAIN)
}

fn to_float(b: &mut FunctionBuilder, number: Value) -> Value {
    if b.type_of(number) == Type::F64 { number } else { b.sitofp(Type::F64, number) }
}

/// The row that the loop is at. A cell is loaded wherever it is named, and the optimiser merges the repeats.
struct Row<'a> {
    columns: &'a [(Type, Value)],
    index: Value,
}

impl Row<'_> {
    /// What the row adds to the sum.
    fn term(&self, b: &mut FunctionBuilder, query: &Query) -> Result<Value> {
        let (is_chosen, number) = (self.filter(b, &query.filter)?, self.expr(b, &query.sum)?);
        let (float, nothing) = (to_float(b, number), b.f64const(0.0));
        Ok(b.select(is_chosen, float, nothing))
    }

    /// Both sides of `and` and `or` are computed, since a branch on data is often mispredicted.
    fn filter(&self, b: &mut FunctionBuilder, filter: &Filter) -> Result<Value> {
        Ok(match filter {
            Filter::Less(left, right) | Filter::Equal(left, right) => {
                let (is_float, x, y) = self.operands(b, left, right)?;
                let (int, float) = match filter {
                    Filter::Less(..) => (IntCond::Slt, FloatCond::Olt),
                    _ => (IntCond::Eq, FloatCond::Oeq),
                };
                if is_float { b.fcmp(x, y, float) } else { b.icmp(x, y, int) }
            }
            Filter::Not(filter) => self.filter(b, filter).map(|holds| b.not(holds))?,
            Filter::And(sides) | Filter::Or(sides) => {
                let (x, y) = (self.filter(b, &sides[0])?, self.filter(b, &sides[1])?);
                if matches!(filter, Filter::And(_)) { b.and(x, y) } else { b.or(x, y) }
            }
        })
    }

    fn expr(&self, b: &mut FunctionBuilder, expr: &Expr) -> Result<Value> {
        Ok(match expr {
            Expr::Column(number) => {
                let missing = || Error::invalid(format!("there is no column {number}"));
                let &(ty, cells) = self.columns.get(*number).ok_or_else(missing)?;
                let cell = load_item(b, ty, cells, self.index);
                if ty == Type::I32 { b.sext(Type::I64, cell) } else { cell }
            }
            Expr::Int(int) => b.iconst(Type::I64, *int),
            Expr::Float(float) => b.f64const(*float),
            Expr::Binary(op, operands) => match (op, self.operands(b, &operands[0], &operands[1])?) {
                (Op::Add, (false, x, y)) => b.add(x, y),
                (Op::Sub, (false, x, y)) => b.sub(x, y),
                (Op::Mul, (false, x, y)) => b.mul(x, y),
                (Op::Add, (true, x, y)) => b.fadd(x, y),
                (Op::Sub, (true, x, y)) => b.fsub(x, y),
                (Op::Mul, (true, x, y)) => b.fmul(x, y),
            },
        })
    }

    /// Brings two operands to one type, and says whether that is the float.
    fn operands(&self, b: &mut FunctionBuilder, left: &Expr, right: &Expr) -> Result<(bool, Value, Value)> {
        let (x, y) = (self.expr(b, left)?, self.expr(b, right)?);
        let is_float = [x, y].iter().any(|&operand| b.type_of(operand) == Type::F64);
        Ok(if is_float { (true, to_float(b, x), to_float(b, y)) } else { (false, x, y) })
    }
}
