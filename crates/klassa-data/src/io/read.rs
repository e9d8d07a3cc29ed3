//! Reading a [`DataFile`], whole or in chunks.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, atomic::Ordering},
};

use foldhash::HashMap;

use super::{
    arrow::ParquetFile,
    chunk::Chunk,
    data_file::DataFile,
    file_sequence::{FileParser, FileSequence},
    format::{Contents, open_contents},
};
use crate::{Dataset, Error, Result, Table, parallel, table::Conventions};

impl DataFile {
    /// Reads all rows and all columns.
    pub fn rows(&self) -> Result<Chunk> {
        if let Some(table) = self.read_single_parquet_file()? {
            return Ok(table.into());
        }
        self.merge_chunks(|_| {})
    }

    /// Reads only the rows at the ascending `row_indices`, with all columns.
    pub fn select_rows(&self, row_indices: &[usize]) -> Result<Chunk> {
        let mut start = 0;
        self.merge_chunks(|chunk| {
            let end = start + chunk.rows();
            let [first, last] =
                [start, end].map(|bound| row_indices.partition_point(|&row| row < bound));
            chunk.retain_rows(
                &row_indices[first..last].iter().map(|row| row - start).collect::<Vec<_>>(),
            );
            start = end;
        })
    }

    /// Concatenates the chunks, after `filter_chunk` has changed each in file order.
    fn merge_chunks(&self, mut filter_chunk: impl FnMut(&mut Chunk)) -> Result<Chunk> {
        let mut merged: Option<Chunk> = None;
        self.each_chunk(usize::MAX, Ok, |mut chunk| {
            filter_chunk(&mut chunk);
            match &mut merged {
                Some(merged) => merged.append(&chunk),
                None => merged = Some(chunk),
            }
            Ok::<_, Error>(())
        })?;
        Ok(merged.expect("`each_chunk` yields at least one chunk"))
    }

    /// Reads a lone Parquet file by column, which avoids copying chunks. Returns `None` for any other
    /// data.
    fn read_single_parquet_file(&self) -> Result<Option<Table>> {
        let [input] = &self.inputs[..] else { return Ok(None) };
        let mut input = input.clone();
        let is_unpartitioned = |path: &Path| !path.to_string_lossy().contains('=');
        if !input.get_regular_file_path().is_some_and(is_unpartitioned)
            || !matches!(open_contents(&mut input)?, Contents::Parquet)
        {
            return Ok(None);
        }
        let mut table = ParquetFile::open(&input)?
            .read_table(parallel::resolve_thread_count(self.thread_limit))?;
        table
            .source_map
            .iter_mut()
            .for_each(|map| map.assign_file([input.format_name()].into(), 0));
        Ok(Some(Table { options: self.cell_options.clone(), ..table }))
    }

    /// Reads all rows, and separates the labels and any weights from the features.
    pub fn read(&self) -> Result<Dataset<Chunk>> {
        self.labelled(self.rows()?)
    }

    /// Reads the file in bounded memory. Applies `map_chunk` to the chunks in parallel, and passes
    /// the results to `consume_result` in file order, on the calling thread.
    ///
    /// There is at least one chunk. `max_row_count` is the approximate limit on the rows per chunk.
    pub fn each_chunk<T: Send, E: From<Error> + Send>(
        &self,
        max_row_count: usize,
        map_chunk: impl Fn(Chunk) -> Result<T, E> + Sync,
        mut consume_result: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut segments = FileSequence::open(self, max_row_count)?.peekable();
        let (parser, segment) = segments.next().expect("a file has at least one segment")?;
        let first_chunk = parser.parse_segment(self, &segment)?;
        if segments.peek().is_none() {
            return consume_result(map_chunk(first_chunk)?);
        }
        let notation = Notation::detect(&first_chunk);
        consume_result(map_chunk(first_chunk)?)?;
        let process_segment = |item: Result<_>| {
            let (parser, segment): (Arc<FileParser>, _) = item?;
            if self.interrupt_flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
                return Err(Error::new("data file", "reading was interrupted").into());
            }
            map_chunk(notation.apply_to(parser.parse_segment(self, &segment)?))
        };
        let thread_count = parallel::resolve_thread_count(self.thread_limit);
        parallel::run_pipeline(thread_count, segments, process_segment, |result| {
            consume_result(result?)
        })
    }
}

/// What the first chunk shows about decimal separators, date orders and the index base.
struct Notation {
    names: Vec<String>,
    conventions: Arc<HashMap<String, Conventions>>,
    index_range: Option<Range<usize>>,
}

impl Notation {
    fn detect(Chunk { table, sparse, .. }: &Chunk) -> Self {
        let conventions = (0..table.columns.len()).map(|column| table.detect_conventions(column));
        Self {
            names: table.names.clone(),
            conventions: Arc::new(table.names.iter().cloned().zip(conventions).collect()),
            index_range: sparse.as_ref().map(|matrix| matrix.get_index_range()),
        }
    }

    /// Makes a later `chunk` follow this notation.
    fn apply_to(&self, mut chunk: Chunk) -> Chunk {
        // A later file may spell the names in another letter case.
        if chunk.table.names != self.names {
            chunk.table.names = self.names.clone();
        }
        if let Some(source_map) = &mut chunk.table.source_map {
            source_map.first_chunk_conventions = Some(self.conventions.clone());
        }
        if let Some(file) = chunk.sparse.as_mut().and_then(|matrix| matrix.file.as_mut()) {
            file.first_chunk_range = self.index_range.clone();
        }
        chunk
    }
}

impl Table {
    /// Reads a table in any format of [`DataFile`], which also has the options.
    pub fn from_csv(path: impl AsRef<Path>) -> Result<Self> {
        DataFile::new(&path).rows()?.into_table()
    }
}
