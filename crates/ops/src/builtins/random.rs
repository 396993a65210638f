//! Random matrices and samples.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::Shape;
use ferrodml_kernels::random::{self, Density, Recipe, Sampling};

use crate::{
    Builtin, Call, Declaration, Effects, Facts, Maker, Param, Results, Signature, Size, Tensor, Type, Value, one,
};

/// The seed that asks for a fresh one.
const NO_SEED: i64 = -1;

// The positions of the parameters of `rand`.
const ROWS: usize = 0;
const COLS: usize = 1;
const MIN: usize = 2;
const MAX: usize = 3;
const SPARSITY: usize = 4;
const PDF: usize = 5;
const LAMBDA: usize = 6;
const SEED: usize = 7;
const DIMS: usize = 8;
const SHAPE: usize = 9;
const SHAPE2: usize = 10;

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Rand,
        signature: Signature::new(
            "rand",
            &[
                Param::int("rows", 1),
                Param::int("cols", 1),
                Param::int("min", 0),
                Param::int("max", 1),
                Param::int("sparsity", 1),
                Param::text("pdf", "uniform"),
                Param::int("lambda", 1),
                Param::int("seed", NO_SEED),
                Param::optional("dims"),
                Param::int("shape", 1),
                Param::int("shape2", 1),
            ],
            "A random matrix. `pdf` is `\"uniform\"` (from `min` to `max`), `\"normal\"` (standard), `\"poisson\"` \
             (with mean `lambda`), `\"gamma\"` (with `shape`, and a scale of 1), `\"beta\"` (with `shape` and `shape2`), \
             or the counter-based `\"cb_uniform\"` (from 0 to 1) or `\"cb_normal\"`. Each cell \
             takes a value with the chance `sparsity`, and is otherwise 0. A seed gives the same matrix as in \
             SystemDS, on any number of threads; with the seed -1, every call draws afresh. `dims` in place of `rows` \
             and `cols` makes a tensor.",
        )
        .also(&["Rand"])
        .named_after(0)
        .constant(),
        effects: |args| effects_of_seed(&args[SEED]),
        facts: rand_facts,
        run: rand,
    },
    Declaration {
        id: Builtin::Sample,
        signature: Signature::new(
            "sample",
            &[
                Param::required("range"),
                Param::required("size"),
                Param::flag("replace", false),
                Param::optional("seed"),
            ],
            "A column of `size` whole numbers from 1 to `range`, all different unless `replace` is TRUE. A number as \
             the last of three arguments is the seed. A seed gives the same sample as in SystemDS; with none or -1, \
             every call draws afresh.",
        )
        .named_after(usize::MAX)
        .constant(),
        effects: |args| match args {
            [_, _, third, seed] if !seed.is_given() && third.is(Type::INT | Type::DOUBLE) => effects_of_seed(third),
            _ => effects_of_seed(&args[3]),
        },
        facts: |args| one(Facts::matrix(args[1].as_size(), Size::ONE)),
        run: sample,
    },
];

fn effects_of_seed(seed: &Facts) -> Effects {
    if seed.number().is_some_and(|seed| seed != NO_SEED as f64) { Effects::NONE } else { Effects::DRAWS }
}

/// The seed that the script chose, if it did.
fn chosen_seed(call: &Call, position: usize) -> Result<Option<i64>> {
    let seed = match call.args[position] {
        Value::Unset => NO_SEED,
        Value::Int(seed) => seed,
        Value::Double(seed) if seed.fract() == 0.0 => seed as i64,
        ref other => bail!(Type, "the seed of `{}` must be a whole number, but is {}", call.name(), other.describe()),
    };
    Ok((seed != NO_SEED).then_some(seed))
}

fn rand_facts(args: &[Facts]) -> Results<Facts> {
    if args[DIMS].is_given() {
        return one(Facts::of_type(Type::TENSOR));
    }
    let matrix = Facts::matrix(args[ROWS].as_size(), args[COLS].as_size());
    let density = args[SPARSITY].number().filter(|sparsity| (0.0..=1.0).contains(sparsity)).unwrap_or(1.0);
    one(Facts { density, most_nonzeros: (density == 0.0).then_some(0), ..matrix })
}

fn rand(call: &mut Call) -> Result<Results> {
    let densities = [
        ("uniform", Density::Uniform { min: call.number(MIN)?, max: call.number(MAX)? }),
        ("normal", Density::Normal),
        ("poisson", Density::Poisson { mean: call.number(LAMBDA)? }),
        ("gamma", Density::Gamma { shape: call.number(SHAPE)? }),
        ("beta", Density::Beta { shapes: [call.number(SHAPE)?, call.number(SHAPE2)?] }),
        ("cb_uniform", Density::CounterUniform),
        ("cb_normal", Density::CounterNormal),
    ];
    let recipe = Recipe {
        shape: Shape::new(call.size(ROWS)?, call.size(COLS)?),
        density: call.choice(PDF, &densities)?,
        sparsity: call.number(SPARSITY)?,
        seed: chosen_seed(call, SEED)?.unwrap_or_else(|| call.host.fresh_seed()),
    };
    warn_of_idle_parameters(call, recipe.density)?;
    if !call.is_given(DIMS) {
        recipe.check()?;
        return call.host.make(Maker::Random(recipe)).map(one);
    }
    let dims = Tensor::dims_from(&call.args[DIMS])?;
    let rest = dims.iter().skip(1).fold(1, |cells: usize, &size| cells.saturating_mul(size));
    let cells = Recipe { shape: Shape::new(dims[0], rest), ..recipe }.draw(call.pool)?.into_dense(call.pool)?;
    Ok(one(Tensor::from_doubles(dims, cells)))
}

/// SystemDS's own scripts pass these, so they are no error.
fn warn_of_idle_parameters(call: &Call, density: Density) -> Result<()> {
    let used: &[_] = match density {
        Density::Uniform { .. } => &[MIN, MAX],
        Density::Poisson { .. } => &[LAMBDA],
        Density::Gamma { .. } => &[SHAPE],
        Density::Beta { .. } => &[SHAPE, SHAPE2],
        Density::Normal | Density::CounterUniform | Density::CounterNormal => &[],
    };
    let is_idle = |position: &usize| !used.contains(position) && !call.is_default(*position);
    if let Some(position) = [MIN, MAX, LAMBDA, SHAPE, SHAPE2].into_iter().find(is_idle) {
        call.host.warn(&format!("{} has no effect with `pdf={:?}`", call.label(position), call.text(PDF)?));
    }
    Ok(())
}

fn sample(call: &mut Call) -> Result<Results> {
    let (replace, seed) = match call.args[2] {
        Value::Int(_) | Value::Double(_) if !call.is_given(3) => (false, chosen_seed(call, 2)?),
        _ => (call.flag(2)?, chosen_seed(call, 3)?),
    };
    let sampling = match (replace, seed) {
        (true, _) => Sampling::WithReplacement,
        (false, Some(_)) => Sampling::WithoutReplacement,
        (false, None) => Sampling::WithoutReplacementQuickly,
    };
    let seed = seed.unwrap_or_else(|| call.host.fresh_seed());
    Ok(one(random::sample(call.pool, call.int(0)?, call.size(1)?, sampling, seed)?))
}
