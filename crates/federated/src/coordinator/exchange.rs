//! Sending commands to their sites, all at once, and taking in the answers.

use std::sync::Arc;

use ferrodml_error::{Error, ErrorKind, Result, error};
use ferrodml_frames::transform::Findings;
use ferrodml_kernels::parallel::lock;
use ferrodml_kernels::{Piece, Pool};
use ferrodml_ops::Value;

use super::link::{Link, Pending};
use super::sharded::Stored;
use crate::protocol::{self, Answer, Command, Operand, Reply, Request, Tables};

/// So many commands fit into the head of a request, and their tables into its rest.
const MOST_COMMANDS: usize = 64;

pub type Order = (Arc<Link>, Command);

/// An answer. What the site has kept is freed when this is dropped.
pub enum Received {
    Stored(Arc<Stored>),
    Cells(Value),
    Piece(Piece),
    Findings(Vec<Findings>),
}

/// The answers to each order. The orders for one site share a round trip, as far as they fit into a request.
pub fn exchange(pool: &Pool, orders: Vec<Order>, warn: &dyn Fn(&str)) -> Result<Vec<Vec<Received>>> {
    let mut answers: Vec<_> = orders.iter().map(|_| Vec::new()).collect();
    let mut waiting: Vec<_> = orders.into_iter().enumerate().collect();
    while !waiting.is_empty() {
        let (mut batches, mut later) = (Vec::<Batch>::new(), Vec::new());
        for (position, (link, command)) in waiting {
            let known = batches.iter().position(|batch| Arc::ptr_eq(&batch.link, &link));
            let batch = match known {
                Some(known) => &mut batches[known],
                None => batches.push_mut(Batch::new(link.clone())),
            };
            if batch.has_room_for(&command)? {
                batch.add(position, command)?;
            } else {
                later.push((position, (link, command)));
            }
        }
        let sent: Vec<_> = batches.iter_mut().map(|batch| batch.send(pool)).collect();
        // Every reply is taken in, so that what the other sites have kept is freed after a failure.
        let received = |(batch, sent): (&Batch, Result<Pending>)| batch.receive(pool, &sent?, warn);
        let outcomes: Vec<_> = batches.iter().zip(sent).map(received).collect();
        for (batch, outcome) in batches.iter().zip(outcomes) {
            batch.positions.iter().zip(outcome?).for_each(|(&position, own)| answers[position] = own);
        }
        waiting = later;
    }
    Ok(answers)
}

/// The commands of one request.
struct Batch {
    link: Arc<Link>,
    positions: Vec<usize>,
    request: Request,
    tables: Tables,
    bytes: usize,
}

impl Batch {
    fn new(link: Arc<Link>) -> Self {
        Self { link, positions: Vec::new(), request: Request::default(), tables: Tables::default(), bytes: 0 }
    }

    fn has_room_for(&self, command: &Command) -> Result<bool> {
        let fits = self.bytes + bytes_of(command) <= self.link.terms()?.longest_request / 2;
        Ok(self.positions.is_empty() || (fits && self.positions.len() < MOST_COMMANDS))
    }

    fn add(&mut self, position: usize, command: Command) -> Result<()> {
        self.bytes += bytes_of(&command);
        self.positions.push(position);
        self.request.commands.push(command.map_tables(|table| Ok(self.tables.attach(table)))?);
        Ok(())
    }

    fn send(&mut self, pool: &Pool) -> Result<Pending> {
        let (link, longest) = (&self.link, self.link.terms()?.longest_request);
        self.request.freed = link.take_freed();
        let request = protocol::encode(&self.request, &std::mem::take(&mut self.tables))?;
        if request.len() > longest {
            self.request.freed.drain(..).for_each(|id| link.free(id));
            let (size, longest) = (ferrodml_kernels::Bytes(request.len()), ferrodml_kernels::Bytes(longest));
            return Err(error!(
                Limit,
                "the site {} takes requests of up to {longest}, but this one has {size}", link.address
            )
            .with_help("the limit is a quarter of the worker's `--memory`, and at most 256 MB"));
        }
        let mut account = lock(&link.account);
        account.requests += 1;
        account.sent += request.len();
        link.send(request, pool.budget())
    }

    fn receive(&self, pool: &Pool, pending: &Pending, warn: &dyn Fn(&str)) -> Result<Vec<Vec<Received>>> {
        let (link, bytes) = (&self.link, self.link.receive(pending)?);
        let at_site = |error: Error| match error.kind() {
            ErrorKind::Privacy => error.marked(None).within(format_args!("the site {} refuses", link.address)),
            _ => error.marked(None).within(format_args!("at the site {}", link.address)),
        };
        let (Reply { answers, warnings, seconds }, tables) =
            protocol::decode_head(&bytes, usize::MAX).map_err(at_site)?;
        let mut account = lock(&link.account);
        account.received += bytes.len();
        account.seconds += seconds;
        drop(account);
        warnings.iter().for_each(|message| warn(message));
        let (answers, tables) = (answers.map_err(at_site)?, protocol::decode_tables(pool, tables)?);
        if answers.len() != self.positions.len() {
            return Err(unexpected(link));
        }
        let take_in = |answer: Answer<_>| {
            Ok(match answer.map_tables(|position| tables.get(position)).map_err(at_site)? {
                Answer::Kept(kept) => Received::Stored(Stored { link: link.clone(), kept }.into()),
                Answer::Cells(table) => Received::Cells(table),
                Answer::Summary(summary) => Received::Piece(Piece::Summary(summary)),
                Answer::Groups(summary) => Received::Piece(Piece::Groups(summary)),
                Answer::Findings(findings) => Received::Findings(findings),
            })
        };
        answers.into_iter().map(|own| own.into_iter().map(take_in).collect()).collect()
    }
}

pub fn unexpected(link: &Link) -> Error {
    error!(Site, "the site {} has given an answer that does not fit the request", link.address)
}

fn bytes_of(command: &Command) -> usize {
    let bytes = |operand: &Operand| match operand {
        Operand::Rows(table) | Operand::Repeated(table, _) | Operand::Whole(table) => table.bytes(),
        Operand::Kept(..) | Operand::Scalar(_) | Operand::List(_) => 0,
    };
    command.operands.iter().map(bytes).sum()
}
