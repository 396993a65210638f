//! Checks the sizes in a Parquet file before the crate `parquet` takes memory or stack for them. A refused allocation
//! or an overflowing stack would end the process, which no caught panic can mend.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use ferrodml_kernels::{Pool, Result, bail, error};
use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::thrift::{skip, varint, visit_integers};
use super::{from_parquet, to_parquet};
use crate::fault::from_io;
use crate::input::Metered;

const MAGIC: &[u8; 4] = b"PAR1";
/// `FileMetaData.schema` and `SchemaElement.num_children`.
const CHILDREN_FIELD: [i64; 2] = [2, 5];
/// `PageHeader.uncompressed_page_size`.
const PAGE_SIZE_FIELD: [i64; 1] = [2];
/// What a decoded string takes besides its text.
const DECODED_VALUE_BYTES: usize = 32;

/// A file that several threads read, each at a position of its own.
#[derive(Clone)]
pub struct SharedFile {
    file: Arc<Mutex<Metered>>,
    len: u64,
    position: u64,
    pool: Pool,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|&len| self.position += len as u64)
    }
}

impl SharedFile {
    pub fn new(file: Metered, len: u64, pool: &Pool) -> Self {
        Self { file: Arc::new(Mutex::new(file)), len, position: 0, pool: pool.clone() }
    }

    fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    fn read_at(&self, start: u64, len: usize) -> Result<Vec<u8>> {
        if start.saturating_add(len as u64) > self.len {
            bail!(File, "{len} bytes at offset {start} are announced, but the file has only {}", self.len);
        }
        drop(self.pool.reserve::<u8>(len)?);
        let mut bytes = vec![0; len];
        self.at(start).read_exact(&mut bytes).map_err(from_io)?;
        Ok(bytes)
    }

    /// Where the footer is, as the last eight bytes tell.
    pub fn footer(&self) -> Result<std::ops::Range<u64>> {
        let not_parquet = || error!(File, "the file does not end as a Parquet file does: it is cut short, or is none");
        let end = self.len.checked_sub(8).ok_or_else(not_parquet)?;
        let tail = self.read_at(end, 8)?;
        let len = tail.strip_suffix(MAGIC).and_then(<[u8]>::first_chunk).ok_or_else(not_parquet)?;
        Ok(end.checked_sub(u32::from_le_bytes(*len).into()).ok_or_else(not_parquet)?..end)
    }

    pub fn metadata(&self) -> Result<ParquetMetaData> {
        let place = self.footer()?;
        let footer = self.read_at(place.start, (place.end - place.start) as usize)?;
        let mut groups = 0;
        visit_integers(&mut &footer[..], &mut |path, value| {
            groups += usize::from(path == CHILDREN_FIELD && value > 0)
        })?;
        if groups > 1 {
            bail!(Unsupported, "the table has nested columns, such as lists, which a matrix or frame cannot hold");
        }
        drop(self.pool.reserve::<[u8; 16]>(footer.len())?);
        ParquetMetaDataReader::decode_metadata(&footer).map_err(from_parquet)
    }

    pub fn pages(&self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Box<dyn PageReader>> {
        let codec = chunk.compression_codec();
        if !matches!(
            codec,
            CompressionCodec::UNCOMPRESSED | CompressionCodec::SNAPPY | CompressionCodec::GZIP | CompressionCodec::ZSTD
        ) {
            bail!(Unsupported, "it is compressed with {codec:?}, but only snappy, gzip and zstd are supported");
        }
        let source = ColumnSource { file: self.clone(), most_page_bytes: chunk.uncompressed_size() };
        Ok(Box::new(CheckedPages {
            pages: SerializedPageReader::new(Arc::new(source), chunk, rows, None).map_err(from_parquet)?,
            rows,
            has_levels: chunk.column_descr().max_def_level() > 0,
            pool: self.pool.clone(),
        }))
    }
}

struct ColumnSource {
    file: SharedFile,
    most_page_bytes: i64,
}

impl Length for ColumnSource {
    fn len(&self) -> u64 {
        self.file.len
    }
}

impl ChunkReader for ColumnSource {
    type T = BufReader<SharedFile>;

    /// The page reader asks for a stream only to read the header of a page.
    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let open = || BufReader::with_capacity(256, self.file.at(start));
        let mut size = 0;
        let mut note_size = |path: &[i64], value: i64| {
            if path == PAGE_SIZE_FIELD {
                size = size.max(value.unsigned_abs());
            }
        };
        visit_integers(&mut open(), &mut note_size).map_err(to_parquet)?;
        if i128::from(size) > self.most_page_bytes.into() {
            return Err(to_parquet(error!(File, "a page claims {size} bytes, more than its whole column has")));
        }
        drop(self.file.pool.reserve::<u8>(size as usize).map_err(to_parquet)?);
        Ok(open())
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        self.file.read_at(start, len).map(Bytes::from).map_err(to_parquet)
    }
}

struct CheckedPages {
    pages: SerializedPageReader<ColumnSource>,
    rows: usize,
    has_levels: bool,
    pool: Pool,
}

impl CheckedPages {
    /// Dictionaries, and the lengths of strings in the delta encodings, are decoded whole.
    fn check(&self, page: &Page) -> Result<()> {
        let (count, mut body) = (page.num_values() as usize, &page.buffer()[..]);
        let most = if page.is_dictionary_page() { 8 * body.len() } else { self.rows };
        if count > most {
            bail!(File, "a page claims {count} values, but there is room for {most}");
        }
        let length_lists = match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ if page.is_dictionary_page() => 0,
            _ => return Ok(()),
        };
        drop(self.pool.reserve::<[u8; DECODED_VALUE_BYTES]>(count)?);
        let level_bytes = match *page {
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } if self.has_levels => {
                body.first_chunk().map_or(0, |len| 4 + u64::from(u32::from_le_bytes(*len)))
            }
            Page::DataPage { .. } if self.has_levels => count.div_ceil(8) as u64,
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                u64::from(def_levels_byte_len) + u64::from(rep_levels_byte_len)
            }
            _ => 0,
        };
        skip(&mut body, level_bytes)?;
        (0..length_lists).try_for_each(|_| pass_deltas(&mut body, count))
    }
}

/// Goes past integers in the encoding `DELTA_BINARY_PACKED`, of which there may be `most`.
fn pass_deltas(body: &mut &[u8], most: usize) -> Result<()> {
    let (block_len, miniblocks, count, _first) = (varint(body)?, varint(body)?, varint(body)?, varint(body)?);
    if count > most as u64 || !(1..=block_len).contains(&miniblocks) || block_len > u32::MAX.into() {
        bail!(File, "a page of {most} values claims {count} of them, in blocks of {block_len}");
    }
    let (mut left, miniblock_len) = (count.saturating_sub(1), block_len / miniblocks);
    while left > 0 {
        let _least_delta = varint(body)?;
        let widths = *body;
        skip(body, miniblocks)?;
        for &width in widths.iter().take(miniblocks.min(left.div_ceil(miniblock_len)) as usize) {
            // Some writers do not pad the last miniblock.
            *body = body.get((miniblock_len * u64::from(width) / 8) as usize..).unwrap_or_default();
        }
        left = left.saturating_sub(block_len);
    }
    Ok(())
}

impl Iterator for CheckedPages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let page = self.pages.get_next_page()?;
        page.iter().try_for_each(|page| self.check(page)).map_err(to_parquet)?;
        Ok(page)
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.pages.skip_next_page()
    }
}
