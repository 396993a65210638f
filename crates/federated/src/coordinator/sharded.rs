//! A federated matrix or frame: which rows and columns are in which table at which site.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_frames::{Frame, bind};
use ferrodml_kernels::{Bytes, Pool, Shape, Share, reshape};
use ferrodml_ops::split::Kernel;
use ferrodml_ops::{Federation, Outline, Remote, Value};

use super::exchange::{Received, exchange, unexpected};
use super::link::Link;
use crate::protocol::{Action, Command, Kept, Operand};

/// A table at a site. The site frees it when this is dropped.
pub struct Stored {
    pub link: Arc<Link>,
    pub kept: Kept,
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.link.free(self.kept.id);
    }
}

/// Some rows of a table at a site, at least one.
#[derive(Clone)]
pub struct Band {
    pub stored: Arc<Stored>,
    pub rows: Range<usize>,
}

/// Bands of one width, one below another.
#[derive(Clone)]
pub struct Strip(pub Vec<Band>);

/// Strips of one height, side by side. Row shards are one strip, and column shards have one band in each.
#[derive(Clone)]
pub struct Sharded {
    pub strips: Vec<Strip>,
    /// The value is the transpose of that. A site's rows stay its rows.
    pub is_transposed: bool,
    pub files: Option<Vec<ferrodml_io::Shard>>,
}

impl Band {
    pub fn link(&self) -> &Arc<Link> {
        &self.stored.link
    }

    pub fn operand(&self) -> Operand {
        Operand::Kept(self.stored.kept.id, self.rows.clone())
    }

    /// Some of its own rows.
    pub fn part(&self, rows: Range<usize>) -> Self {
        Self { stored: self.stored.clone(), rows: self.rows.start + rows.start..self.rows.start + rows.end }
    }

    /// Its share of those of the table, if that is sparse.
    fn nonzeros(&self) -> Option<usize> {
        let kept = &self.stored.kept;
        kept.nonzeros.map(|count| (count as f64 * self.rows.len() as f64 / kept.shape.rows as f64).ceil() as usize)
    }

    fn bytes(&self) -> usize {
        Shape::new(self.rows.len(), self.stored.kept.shape.cols).bytes(self.nonzeros())
    }

    /// In even parts of at most `most_rows`.
    pub fn cut(&self, most_rows: usize) -> impl Iterator<Item = Self> + use<> {
        let (whole, len) = (self.clone(), self.rows.len());
        let count = len.div_ceil(most_rows.max(1));
        (0..count).map(move |part| whole.part(part * len / count..(part + 1) * len / count))
    }
}

impl Strip {
    /// All rows of these tables. It has no band if they have none.
    pub fn of(tables: impl IntoIterator<Item = Arc<Stored>>) -> Self {
        let whole = |stored: Arc<Stored>| Band { rows: 0..stored.kept.shape.rows, stored };
        Self(tables.into_iter().map(whole).flat_map(|band| band.cut(band.stored.kept.most_rows)).collect())
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.0.iter().map(|band| band.rows.len()).sum(), self.0[0].stored.kept.shape.cols)
    }

    /// Each band, with its rows in the strip.
    pub fn placed(&self) -> impl Iterator<Item = (Range<usize>, &Band)> {
        self.0.iter().scan(0, |top, band| {
            *top += band.rows.len();
            Some((*top - band.rows.len()..*top, band))
        })
    }

    pub fn slice(&self, rows: &Range<usize>) -> Self {
        let part = |(own, band): (Range<usize>, &Band)| {
            let shared = own.start.max(rows.start)..own.end.min(rows.end);
            (!shared.is_empty()).then(|| band.part(shared.start - own.start..shared.end - own.start))
        };
        Self(self.placed().filter_map(part).collect())
    }

    /// The same rows, with a band starting at each of `tops`, which are in order.
    pub fn cut_at(&self, tops: &[usize]) -> Self {
        let parts = |(own, band): (Range<usize>, &Band)| {
            let inner = tops.iter().filter(|&&top| own.start < top && top < own.end).map(|top| top - own.start);
            let edges: Vec<_> = [0].into_iter().chain(inner).chain([own.len()]).collect();
            edges.windows(2).map(|pair| band.part(pair[0]..pair[1])).collect::<Vec<_>>()
        };
        Self(self.placed().flat_map(parts).collect())
    }

    /// Whether each row is at the same site in both.
    pub fn is_beside(&self, other: &Self) -> bool {
        let is_with = |(rows, band): (Range<usize>, &Band)| {
            other.slice(&rows).0.iter().all(|own| Arc::ptr_eq(own.link(), band.link()))
        };
        self.shape().rows == other.shape().rows && self.placed().all(is_with)
    }

    /// The names and types of a frame's columns.
    pub fn head(&self) -> Option<&Arc<Frame>> {
        if let Some(Value::Frame(head)) = &self.0[0].stored.kept.head { Some(head) } else { None }
    }

    /// Whether all bands are as wide as the first, and have its types.
    pub fn is_uniform(&self) -> bool {
        let kinds = |band: &Band| match &band.stored.kept.head {
            Some(Value::Frame(head)) => (head.cols(), head.columns().iter().map(|column| column.kind()).collect()),
            _ => (band.stored.kept.shape.cols, Vec::new()),
        };
        self.0.iter().all(|band| kinds(band) == kinds(&self.0[0]))
    }
}

impl Sharded {
    pub fn new(strips: Vec<Strip>) -> Self {
        Self { strips, is_transposed: false, files: None }
    }

    /// Nothing unless the value is federated. It may have been fetched as well.
    pub fn of(value: &Value) -> Option<Arc<Self>> {
        if let Value::Held(held) = value { held.remote() } else { None }
    }

    /// Its only strip, if the rows of that are its own.
    pub fn by_rows(&self) -> Option<&Strip> {
        if let ([strip], false) = (&self.strips[..], self.is_transposed) { Some(strip) } else { None }
    }

    pub fn bands(&self) -> impl Iterator<Item = &Band> {
        self.strips.iter().flat_map(|strip| &strip.0)
    }

    /// Each strip, with its columns.
    pub fn placed(&self) -> impl Iterator<Item = (Range<usize>, &Strip)> {
        self.strips.iter().scan(0, |left, strip| {
            *left += strip.shape().cols;
            Some((*left - strip.shape().cols..*left, strip))
        })
    }

    pub fn outline(&self) -> Outline {
        let shape = Shape::new(self.strips[0].shape().rows, self.strips.iter().map(|strip| strip.shape().cols).sum());
        let cells = |band: &Band| band.rows.len() * band.stored.kept.shape.cols;
        let nonzeros = self.bands().map(|band| band.nonzeros().unwrap_or(cells(band))).sum();
        Outline::new(shape, Some(nonzeros)).transposed_if(self.is_transposed)
    }

    pub fn privacy(&self) -> ferrodml_io::Privacy {
        self.bands().map(|band| band.stored.kept.privacy).max().unwrap_or_default()
    }

    pub fn head(&self) -> Option<Arc<Frame>> {
        let heads = self.strips.iter().map(|strip| strip.head().map(Arc::as_ref)).collect::<Option<Vec<_>>>()?;
        if let [strip] = &self.strips[..] { strip.head().cloned() } else { bind::columns(&heads).ok().map(Arc::new) }
    }

    /// `a:1 and b:2`.
    pub fn sites(&self) -> String {
        let addresses: std::collections::BTreeSet<_> =
            self.bands().map(|band| band.link().address.to_string()).collect();
        addresses.into_iter().collect::<Vec<_>>().join(" and ")
    }
}

impl Remote for Sharded {
    fn fetch(&self, pool: &Pool) -> Result<Value> {
        // A site that is going to refuse is asked first.
        let (bytes, mut bands) = (self.bytes(), self.bands().collect::<Vec<_>>());
        bands.retain(|band| band.stored.kept.privacy != ferrodml_io::Privacy::Public);
        fetch_bands(pool, bands.into_iter().take(1).cloned().collect())?;
        if bytes > pool.budget() {
            bail!(Memory, "they take {}, but the memory limit is {}", Bytes(bytes), Bytes(pool.budget()));
        }
        let strips = self.strips.iter().map(|strip| joined(pool, fetch_bands(pool, strip.0.clone())?, true));
        match joined(pool, strips.collect::<Result<_>>()?, false)? {
            Value::Matrix(matrix) if self.is_transposed => reshape::transpose(pool, &matrix).map(Value::from),
            whole => Ok(whole),
        }
    }

    fn bytes(&self) -> usize {
        self.outline().bytes()
    }

    fn fetch_time(&self) -> f64 {
        const BYTES_PER_SECOND: f64 = 1e8;
        self.bytes() as f64 / BYTES_PER_SECOND
    }

    fn federation(&self) -> Option<Federation> {
        let least_rows = self.bands().filter_map(|band| band.link().terms().ok()).map(|terms| terms.least_rows).max();
        // The bands of one table are one shard.
        let shards = |strip: &Strip| {
            let placed: Vec<_> = strip.placed().collect();
            let runs =
                placed.chunk_by(|(_, a), (_, b)| Arc::ptr_eq(&a.stored, &b.stored) && a.rows.end == b.rows.start);
            runs.map(|run| run[0].0.start..run[run.len() - 1].0.end).collect()
        };
        let (privacy, rows, files) = (self.privacy(), self.by_rows().map(shards), self.files.clone());
        Some(Federation { privacy, least_rows: least_rows.unwrap_or(1), rows, files, head: self.head() })
    }
}

/// In pieces that suit the memory of both ends. In a round, each site sends no more than one such piece has.
fn fetch_bands(pool: &Pool, bands: Vec<Band>) -> Result<Vec<Value>> {
    let (mut rounds, mut pieces) = (Vec::<Vec<(usize, Band)>>::new(), Vec::new());
    // For each site, the round that is being filled and its bytes.
    let mut filling = std::collections::HashMap::<_, (usize, usize)>::new();
    for band in bands {
        let most_bytes = Share::PIECE.of(pool.budget()).min(band.link().terms()?.longest_request / 4).max(1);
        let (round, bytes) = filling.entry(Arc::as_ptr(band.link())).or_default();
        for piece in band.cut(band.rows.len().div_ceil(band.bytes().div_ceil(most_bytes).max(1))) {
            if *bytes > 0 && *bytes + piece.bytes() > most_bytes {
                (*round, *bytes) = (*round + 1, 0);
            }
            *bytes += piece.bytes();
            rounds.resize(rounds.len().max(*round + 1), Vec::new());
            rounds[*round].push((pieces.len(), piece));
            pieces.push(Value::Unset);
        }
    }
    for round in rounds {
        let order = |(_, band): &(_, Band)| {
            (band.link().clone(), Command { action: Action::Fetch, operands: vec![band.operand()] })
        };
        for ((position, band), mut answers) in
            round.iter().zip(exchange(pool, round.iter().map(order).collect(), &|_| {})?)
        {
            let shape = Shape::new(band.rows.len(), band.stored.kept.shape.cols);
            pieces[*position] = match answers.pop() {
                Some(Received::Cells(cells)) if cells.shape() == Some(shape) => cells,
                _ => return Err(unexpected(band.link())),
            };
        }
    }
    Ok(pieces)
}

fn joined(pool: &Pool, mut parts: Vec<Value>, is_stacked: bool) -> Result<Value> {
    use ferrodml_ops::frame_access::{bind_columns, bind_rows};
    match &parts[..] {
        [_] => Ok(parts.remove(0)),
        [Value::Frame(_), ..] => {
            if is_stacked {
                bind_rows(&parts)
            } else {
                bind_columns(&parts)
            }
        }
        _ => {
            let matrices = parts.into_iter().map(|part| Kernel::matrix(&part).cloned()).collect::<Result<_>>()?;
            if is_stacked { reshape::bind_rows(pool, matrices) } else { reshape::bind_columns(pool, matrices) }
                .map(Value::from)
        }
    }
}

impl fmt::Debug for Sharded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.outline().shape, self.sites())
    }
}
