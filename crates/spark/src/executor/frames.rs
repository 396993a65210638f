//! The steps that read or make a frame.

use ferrodml_error::Result;
use ferrodml_frames::stack::{self, Heading};
use ferrodml_frames::transform::Findings;
use ferrodml_frames::{convert, select};
use ferrodml_ops::builtins::parse_spec;
use ferrodml_ops::{Sandbox, Value};

use super::{Block, describe};
use crate::layout::{overlap, within};
use crate::parcel::{Item, to_bytes};
use crate::program::FrameOp;

pub fn warnings(messages: &[String]) -> Item {
    Item::Bytes(to_bytes(&messages))
}

impl Block<'_> {
    pub(super) fn apply_to_frame(&self, op: &FrameOp, mut args: Vec<Item>) -> Result<Vec<Item>> {
        let top = self.rows.start;
        let counted = |error: ferrodml_error::Error| error.below(top);
        Ok(match op {
            FrameOp::Map(builtin) => {
                let (host, mut args) =
                    (Sandbox::new(self.pool.clone()), args.into_iter().map(Item::into_value).collect::<Vec<_>>());
                vec![
                    builtin.invoke(&host, &mut args, &[], 1).map_err(counted)?.remove(0).into(),
                    warnings(&host.take_warnings()),
                ]
            }
            FrameOp::Survey(spec) => {
                let frame = args[0].frame();
                let findings = Findings::of(self.pool, frame, &parse_spec(spec, frame.names())?).map_err(counted)?;
                vec![Item::Bytes(to_bytes(&findings))]
            }
            FrameOp::Describe => {
                let (mut items, table) = (vec![args.remove(1)], args.remove(0).into_value());
                match &table {
                    Value::Frame(frame) => {
                        let Heading { head, has_long_int } = Heading::of(frame);
                        items.extend(
                            [frame.rows(), frame.cols(), frame.bytes(), 0].map(|count| Value::Int(count as i64).into()),
                        );
                        items.extend([head.into(), Item::Bytes(to_bytes(&has_long_int))]);
                    }
                    _ => items.extend(
                        describe(Item::Value(table).matrix())
                            .into_iter()
                            .chain([Value::Unset.into(), Value::Unset.into()]),
                    ),
                }
                items
            }
            FrameOp::Part { layout, top: first, cols } => {
                let wanted = first + top..first + self.rows.end;
                let part = |(index, parcel): (usize, Result<crate::parcel::Parcel>)| {
                    let block = layout.block(index);
                    select::part(parcel?.items[0].frame(), within(&overlap(&block, &wanted), block.start), cols)
                };
                let parts = layout.covering(&wanted).zip(self.stream(0)).map(part).collect::<Result<Vec<_>>>()?;
                vec![stack::under(&parts[0], &parts)?.into()]
            }
            FrameOp::Recast => {
                let block = self.stream(0).next().expect("there is a block")?;
                vec![stack::under(args[0].frame(), std::slice::from_ref(block.items[0].frame()))?.into()]
            }
            FrameOp::ForStoring => vec![convert::for_storing(args[0].frame())?.into(), warnings(&[])],
        })
    }
}
