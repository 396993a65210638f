//! A worker on loopback, under requests that are damaged on purpose.

use std::net::TcpStream;
use std::time::Duration;

use ferrodml_error::ErrorKind;
use ferrodml_frames::Frame;
use ferrodml_io::{DataType, Privacy};
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::block::{BlockProgram, BlockStep, InputId, Output, Source, StepId, StepOp};
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::group::GroupFold;
use ferrodml_kernels::sort::Descent;
use ferrodml_kernels::{BinaryOp, Dense, Matrix, Pool, Shape, UnaryOp};
use ferrodml_ops::builtins::{AggregateStep, TableStep};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::Kernel;
use ferrodml_ops::{Builtin, Value};

use super::*;
use crate::protocol::{Action, Answer, Command, Operand, Request, Scalar, TableId};
use crate::tls::Client;

const ROWS: usize = 40;

struct Site {
    worker: &'static Worker<'static>,
    folder: tempfile::TempDir,
}

fn start(privacy: Privacy) -> Site {
    let folder = tempfile::tempdir().unwrap();
    let cells: String =
        (0..ROWS).map(|row| format!("{},{},{}\n", row % 2 + 1, row * row % 11, row as f64 / 7.0)).collect();
    for (name, kind) in [("X", "matrix"), ("F", "frame")] {
        std::fs::write(folder.path().join(name), &cells).unwrap();
        std::fs::write(folder.path().join(format!("{name}.mtd")), format!("{{data_type: {kind}, format: csv}}"))
            .unwrap();
    }
    let (root, log) = (folder.path().into(), Some(folder.path().join("log")));
    let settings = WorkerSettings {
        port: 0,
        root,
        log,
        policy: Policy { unmarked: privacy, ..Policy::default() },
        ..Default::default()
    };
    let (store, threads) = (
        Box::leak(Box::new(Store::new(20_000_000, folder.path().into()))),
        Box::leak(Box::new(Threads::new(Some(1), 0))),
    );
    let keyring = Keyring::find(Some(&folder.path().join("keys"))).unwrap();
    let worker: &Worker = Box::leak(Box::new(Worker::bind(settings, keyring, store, threads).unwrap()));
    std::thread::spawn(|| worker.serve());
    Site { worker, folder }
}

/// A coordinator for which the site has the tables 1 (a matrix), 2 (a frame) and 3 (a column of groups).
struct Talker(Client);

impl Talker {
    fn new(worker: &Worker) -> Self {
        let socket = Socket::new(TcpStream::connect(worker.address).unwrap(), Duration::from_secs(600)).unwrap();
        let mut own = Self(Gate::new(vec![worker.key()]).client(&worker.own, socket).unwrap());
        _ = [own.frame(), own.frame()];
        write_frame(&mut own.0, protocol::greeting().as_bytes()).unwrap();
        let read = |path: &str, data_type| {
            command(Action::Read { path: path.into(), data_type, shape: Shape::new(ROWS, 3) }, [])
        };
        for command in [read("X", DataType::Matrix), read("F", DataType::Frame), map(Kernel::Columns(0..1), [kept(1)])]
        {
            own.ask(&encoded(command)).unwrap();
        }
        own
    }

    fn frame(&mut self) -> Vec<u8> {
        let length = read_length(&mut self.0).unwrap();
        read_body(&mut self.0, length, usize::MAX).unwrap()
    }

    fn ask(&mut self, request: &[u8]) -> Result<Vec<Vec<Answer<usize>>>> {
        write_frame(&mut self.0, request).unwrap();
        protocol::decode_head::<Reply>(&self.frame(), usize::MAX).unwrap().0.answers
    }
}

fn command(action: Action, operands: impl Into<Vec<Operand>>) -> Command {
    Command { action, operands: operands.into() }
}

fn map(kernel: Kernel, operands: impl Into<Vec<Operand>>) -> Command {
    command(Action::Map { kernel, top: 0 }, operands)
}

fn kept(id: u64) -> Operand {
    Operand::Kept(TableId(id), 0..ROWS)
}

fn encoded(command: Command) -> Vec<u8> {
    let mut tables = Tables::default();
    let commands = vec![command.map_tables(|table| Ok(tables.attach(table))).unwrap()];
    protocol::encode(&Request { commands, ..Request::default() }, &tables).unwrap()
}

fn valid_commands() -> Vec<Command> {
    let pool = Pool::for_tests();
    let scalar = |value: Value| Operand::whole(value).unwrap();
    let (factor, unset) =
        (Matrix::from(Dense::from_rows(&[[1.0, 0.0], [2.0, 0.5], [0.0, 3.0]])), || scalar(Value::Unset));
    let ([x, scores, cell], step) = ([0, 1, 2].map(InputId), |id| Source::Step(StepId(id)));
    let steps = [
        (StepOp::Product { left: Source::Rows(x), right: scores, transposed: false }, 2),
        (StepOp::Unary(UnaryOp::Abs, step(0)), 2),
        (StepOp::RowAggregate(Aggregate::Sum, step(1)), 1),
        (StepOp::Binary(BinaryOp::Add, step(1), step(2)), 2),
        (StepOp::Select(step(0), step(3), Source::Side(cell)), 2),
    ];
    let outputs = vec![
        Output::Rows(StepId(4)),
        Output::Total(Aggregate::Sum, step(3)),
        Output::Cross { left: Source::Rows(x), right: step(4) },
    ];
    let steps = steps.map(|(op, width)| BlockStep { op, width }).into();
    let program = BlockProgram { rows: ROWS, steps, outputs, generates_code: true, ..BlockProgram::default() };
    let sizes = |own: &[i64]| Operand::List(own.iter().map(|&size| Scalar::Int(size)).collect());
    let fold = AggregateStep::Fold { fold: GroupFold::Deviation(2), count: 2 };
    let (spec, meta) = ("{ids: true, recode: [1]}", Frame::of_texts(&pool, ["1·1", "", ""]).unwrap());
    vec![
        map(Kernel::Block(program), [kept(1), scalar(factor.clone().into()), scalar(2.into())]),
        map(
            Kernel::Primitive(Primitive::Product([false, false])),
            [kept(1), scalar(factor.to_sparse(&pool).unwrap().into())],
        ),
        map(
            Kernel::Primitive(Primitive::Product([true, false])),
            [kept(1), Operand::Repeated(Matrix::one_cell(2.0).into(), ROWS)],
        ),
        map(Kernel::Primitive(Primitive::Binary(BinaryOp::Add)), [kept(1), kept(3)]),
        map(Kernel::Primitive(Primitive::Aggregate(Aggregate::Variance, Over::Columns)), [kept(1)]),
        map(Kernel::NonemptyRows, [kept(1), unset(), kept(3)]),
        map(Kernel::Table(TableStep::DenseTerm(Shape::new(2, 2))), [kept(3), kept(3), scalar(1.into())]),
        map(Kernel::Table(TableStep::Survey), [kept(3), kept(3), scalar(1.into())]),
        map(Kernel::Table(TableStep::OneHot(2)), [unset(), kept(3), scalar(1.into())]),
        map(Kernel::Aggregate(fold), [kept(3), kept(3), unset(), scalar(Dense::from_rows(&[[0.0], [0.0]]).into())]),
        map(Kernel::Ranks(Descent::new(2)), [kept(3), unset()]),
        map(Kernel::Builtin { builtin: Builtin::Replace, wanted: 1 }, [kept(1), scalar(0.into()), scalar(1.into())]),
        map(Kernel::Builtin { builtin: Builtin::Cbind, wanted: 1 }, [kept(1), kept(3)]),
        map(
            Kernel::Images(Builtin::MaxPool),
            [kept(1), sizes(&[1, 1, 1, 3]), sizes(&[1, 2]), sizes(&[1, 1]), sizes(&[0, 0])],
        ),
        command(
            Action::FrameMap(Builtin::Transformapply),
            [kept(2), scalar(spec.into()), scalar(meta.into()), unset()],
        ),
        command(Action::FrameColumns(vec![2, 0]), [kept(2)]),
        command(Action::Survey(spec.into()), [kept(2)]),
        command(Action::Scan(Running::Sum), [kept(3), scalar(Dense::from_rows(&[[0.0, 0.0]]).into())]),
        command(Action::Reshape(2), [kept(1)]),
        command(Action::Reverse, [kept(1)]),
        command(Action::Fetch, [kept(2)]),
    ]
}

/// `MUTATIONS=1000000` is the long run.
#[test]
fn a_malformed_request_harms_neither_the_worker_nor_another_coordinator() {
    let (requests, mut random) =
        (valid_commands().into_iter().map(encoded).collect::<Vec<_>>(), fastrand::Rng::with_seed(19));
    for privacy in [Privacy::Public, Privacy::Aggregates] {
        let site = start(privacy);
        let (mut other, mut talker) = (Talker::new(site.worker), Talker::new(site.worker));
        for (position, request) in requests.iter().enumerate() {
            let error = other.ask(request).err().filter(|error| error.kind() != ErrorKind::Privacy);
            assert_eq!(error, None, "command {position}");
        }
        for round in 0..std::env::var("MUTATIONS").map_or(4000, |count| count.parse().unwrap()) {
            let mut request = random.choice(&requests).unwrap().clone();
            for _ in 0..random.usize(1..4) {
                let position = random.usize(..request.len());
                match random.u8(..8) {
                    0 => request.truncate(position + 1),
                    1 => _ = request.splice(position..=position, [0xff, 0xff, 0xff, 0xff, random.u8(..8)]),
                    2 | 3 => request[position] = random.u8(..),
                    _ => request[position] = random.u8(..8),
                }
            }
            let error = talker.ask(&request).err().filter(|error| error.kind() == ErrorKind::Internal);
            assert_eq!(error, None, "{:?}", protocol::decode_head::<Request>(&request, usize::MAX).map(|own| own.0));
            if round % 200 == 199 {
                talker = Talker::new(site.worker);
            }
        }
        other.ask(&requests[0]).unwrap();
        assert_eq!(std::fs::read_dir(site.folder.path()).unwrap().count(), 6, "the worker has written a file");
    }
}

#[test]
fn a_long_request_is_refused_unread_and_memory_is_freed_when_a_coordinator_leaves() {
    let site = start(Privacy::Public);
    let (pool, mut talker) = (site.worker.store.pool(), Talker::new(site.worker));
    let tall = |rows| encoded(command(Action::Keep, [Operand::Repeated(Matrix::one_cell(1.0).into(), rows)]));
    talker.ask(&tall(1_000_000)).unwrap();
    assert!(pool.used() >= 8_000_000);
    assert_eq!(talker.ask(&tall(1 << 30)).unwrap_err().kind(), ErrorKind::Memory);
    io::Write::write_all(&mut talker.0, &(1u64 << 40).to_le_bytes()).unwrap();
    let (reply, _): (Reply, _) = protocol::decode_head(&talker.frame(), usize::MAX).unwrap();
    assert_eq!(reply.answers.unwrap_err().kind(), ErrorKind::Limit);
    while site.worker.sessions.load(Relaxed) > 0 {
        std::thread::yield_now();
    }
    assert_eq!(pool.used(), 0);
}
