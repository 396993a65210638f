//! Encoding frames as matrices of features, and decoding them.

use std::path::Path;
use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_frames::transform::{self, Encoded, Findings, LegacyFolder, Spec};
use ferrodml_kernels::compressed::{Options, When};
use ferrodml_kernels::{Matrix, Share};
use smallvec::smallvec;

use crate::split::{FrameSurvey, Parts, Split};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, compression, one, suggest,
};

const TARGET_AND_SPEC: &[Param] = &[Param::required("target"), Param::required("spec")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Transformencode,
        signature: Signature::new(
            "transformencode",
            TARGET_AND_SPEC,
            "Learns how to encode a frame, and gives the matrix and the metadata frame that records the encoding. \
             The JSON text `spec` lists columns under `recode`, `dummycode`, `bin`, `hash`, `impute`, `omit`, \
             `bag_of_words` and `udf`: by name, or by number with `ids: true`. Other columns must hold numbers.",
        )
        .named_after(0)
        .returning_all(&["X", "M"])
        .splitting(|call| {
            let survey = Split::Survey { builtin: call.builtin, steps: encode_in_parts, result_bytes: 0 };
            Ok(split_without_udf(call)?.map(|_| survey))
        }),
        effects: udf_effects,
        facts: |args| smallvec![encoded_facts(args), Facts::frame(Size::Unknown, args[0].cols)],
        run: |call| {
            let frame = call.frame(0)?;
            let spec = spec(call, 1, frame.names())?;
            let (encoded, meta) = transform::encode(call.pool, frame, &spec, &|name, x| call_udf(call, name, x))?;
            Ok(smallvec![assembled(call, &encoded)?, meta.into()])
        },
    },
    Declaration {
        id: Builtin::Transformapply,
        signature: Signature::new(
            "transformapply",
            &[
                Param::required("target"),
                Param::required("spec"),
                Param::required("meta"),
                Param::optional("embedding"),
            ],
            "Encodes new data with the spec and the metadata of `transformencode`. Named columns are matched by name: \
             a missing one is an error, and further ones are left out. A category that the metadata lacks \
             becomes NaN, or zeros if dummycoded, with a warning. `word_embedding` in the spec replaces each value by \
             its row of the matrix `embedding`.",
        )
        .named_after(3)
        .splitting(split_without_udf),
        effects: udf_effects,
        facts: |args| one(encoded_facts(args)),
        run: |call| Ok(one(apply(call)?)),
    },
    Declaration {
        id: Builtin::Transformdecode,
        signature: Signature::new(
            "transformdecode",
            &[Param::required("target"), Param::required("spec"), Param::required("meta")],
            "Turns an encoded matrix back into a frame. Codes become their values and bins their centres, as `STRING` \
             columns, with null for an unknown code. A fractional bin code gives a point within the nearest bin. The \
             other columns are `FP64`.",
        )
        .named_after(0)
        .splitting(|call| Ok(call.args[0].matrix_shape().map(|_| Split::FrameMap(call.builtin)))),
        effects: Effects::pure,
        facts: |args| one(Facts::frame(args[0].rows, Size::Unknown)),
        run: |call| {
            let meta = call.frame(2)?;
            Ok(one(transform::decode(call.pool, call.matrix(0)?, &spec(call, 1, meta.names())?, meta)?))
        },
    },
    Declaration {
        id: Builtin::Transformcolmap,
        signature: Signature::new(
            "transformcolmap",
            TARGET_AND_SPEC,
            "One row for each column of the metadata frame `target`: its number, and the first and the last column \
             that it becomes in the encoded matrix.",
        )
        .named_after(0),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(args[0].cols, Size::Known(3))),
        run: |call| {
            let meta = call.frame(0)?;
            Ok(one(transform::column_map(call.pool, meta, &spec(call, 1, meta.names())?)?))
        },
    },
    Declaration {
        id: Builtin::GetCategoricalMask,
        signature: Signature::new(
            "getCategoricalMask",
            &[Param::required("meta"), Param::required("spec")],
            "One row with an entry for each column of the encoded matrix: 1 if it comes from `recode`, `dummycode`, \
             `hash` or `bin`, and 0 otherwise.",
        ),
        effects: Effects::pure,
        facts: |_| one(Facts::matrix(Size::ONE, Size::Unknown)),
        run: |call| {
            let meta = call.frame(0)?;
            Ok(one(transform::categorical_mask(call.pool, meta, &spec(call, 1, meta.names())?)?))
        },
    },
    Declaration {
        id: Builtin::Transformmeta,
        signature: Signature::new(
            "transformmeta",
            &[Param::required("spec"), Param::required("transformPath"), Param::text("sep", ",")],
            "Reads a metadata frame from a folder in the old layout: `column.names`, whose names `sep` divides, and \
             the files in `Recode`, `Bin` and `Impute`.",
        )
        .named_after(0),
        effects: |_| Effects::READS_FILES,
        facts: |_| one(Facts::of_type(Type::FRAME)),
        run: |call| {
            let folder = LegacyFolder::open(Path::new(call.text(1)?), call.text(2)?)?;
            Ok(one(folder.metadata(call.pool, &spec(call, 0, folder.names())?)?))
        },
    },
];

/// Only the engine that runs the script can call a `udf`.
fn split_without_udf(call: &Call) -> Result<Option<Split>> {
    let args = [Facts::of_type(Type::ANY), Facts::of_value(&call.args[1])];
    if udf_effects(&args).is_pure() { Split::of_frame(call) } else { Ok(None) }
}

fn encode_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let Some(FrameSurvey { head, parts: findings }) = parts.survey_frame(&call.args[0], call.text(1)?)? else {
        return Ok(None);
    };
    let meta = Value::from(Findings::metadata(call.pool, &head, &spec(call, 1, head.names())?, &findings)?);
    let args = [call.args[0].clone(), call.args[1].clone(), meta.clone(), Value::Unset];
    Ok(parts.map_frame(Builtin::Transformapply, &args, &[0])?.map(|encoded| smallvec![encoded, meta]))
}

/// Where the plain matrix would make memory short, its groups are made straight from the codes.
fn assembled(call: &Call, encoded: &Encoded) -> Result<Value> {
    let is_large = encoded.bytes() > Share::AT_EASE.of(call.pool.budget()) && encoded.has_categories();
    let options = call.host.overflow().map(|(store, _)| store.compression());
    let options = options.filter(|own| own.encodes_frames || (is_large && own.when != When::Never));
    match options.map(|options| encoded.to_compressed(call.pool, options)).transpose()?.flatten() {
        Some(matrix) if (matrix.bytes() as f64) * Options::LEAST_RATIO <= encoded.bytes() as f64 => {
            compression::kept(call.host, matrix)
        }
        _ => encoded.to_matrix(call.pool).map(Value::from),
    }
}

/// Whether the spec, which is the second argument, may have one of these keys. An escape can spell any key.
fn may_have(args: &[Facts], keys: &[&str]) -> bool {
    args[1].text().is_none_or(|spec| spec.contains("\\u") || keys.iter().any(|key| spec.contains(key)))
}

fn udf_effects(args: &[Facts]) -> Effects {
    if may_have(args, &["udf"]) { Effects::ALL } else { Effects::NONE }
}

fn encoded_facts(args: &[Facts]) -> Facts {
    let unless = |keys, size| if may_have(args, keys) { Size::Unknown } else { size };
    let widening = ["dummycode", "bag_of_words", "word_embedding"];
    // The metadata may have fewer columns than new data.
    let cols = if args.get(2).is_none_or(|meta| meta.cols.equals(args[0].cols)) { args[0].cols } else { Size::Unknown };
    Facts::matrix(unless(&["omit"], args[0].rows), unless(&widening, cols))
}

fn spec(call: &Call, position: usize, names: &[Arc<str>]) -> Result<Spec> {
    parse_spec(call.text(position)?, names)
}

/// A transform spec, for a frame with these column names.
pub fn parse_spec(text: &str, names: &[Arc<str>]) -> Result<Spec> {
    Spec::parse(text, names, |error, name, candidates| suggest(error, name, candidates.iter().copied()))
}

fn apply(call: &Call) -> Result<Matrix> {
    let (frame, meta, embedding) = (call.frame(0)?, call.frame(2)?, call.optional(3, Call::dense)?);
    let (frame, spec) = &transform::matched(frame, meta, |names| spec(call, 1, names))?;
    let udf = |name: &str, column| call_udf(call, name, column);
    let applied = transform::apply(call.pool, frame, spec, meta, embedding.as_ref(), &udf)?;
    for name in &applied.with_unseen_values {
        // The message has one column and no values, so that batches and parts repeat it and the host shows it once.
        call.host.warn(&format!(
            "`transformapply` found unseen categories in `{name}`: they are encoded as NaN, or as zeros if dummycoded"
        ));
    }
    Ok(applied.matrix)
}

fn call_udf(call: &Call, name: &str, column: Matrix) -> Result<Matrix> {
    match call.host.call_function(name, vec![(None, column.into())], false)?.items.first() {
        Some(Value::Matrix(matrix)) => Ok(matrix.clone()),
        other => {
            bail!(Type, "the udf `{name}` must give a matrix, but gave {}", other.unwrap_or(&Value::Unset).describe())
        }
    }
}
