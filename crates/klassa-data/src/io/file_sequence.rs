//! Reading the files of a [`DataFile`] one after another, as chunks with the same columns.

use std::{iter, sync::Arc};

use super::{
    chunk::Chunk,
    data_file::DataFile,
    file_list::{ListedFile, list_files},
    format::{Contents, open_contents},
    json_lines::{self, ColumnNames},
    kept_column::KeptColumn,
    segment::{Segment, SegmentParser, Segments, open_segments},
};
use crate::{
    Result, Table,
    error::quote_text,
    parallel,
    table::{Cells, SourceMap},
};

/// Converts the segments of one file to chunks.
pub(super) struct FileParser {
    parser: SegmentParser,
    file_names: Arc<[String]>,
    file_index: usize,
    /// The constant columns that follow those of the file.
    partition: Vec<(String, String)>,
    /// For each column of the first file, its index in this one. `None` if the order is the same.
    column_order: Option<Vec<usize>>,
    /// For each kept column: its index in the file, or its constant value.
    kept_sources: Vec<Result<usize, String>>,
}

/// An iterator over the segments of all files. It ends after an error.
pub(super) struct FileSequence<'a> {
    file: &'a DataFile,
    files: Vec<ListedFile>,
    file_names: Arc<[String]>,
    max_row_count: usize,
    json_names: Arc<ColumnNames>,
    /// The columns of the first file, which are `None` for LIBSVM.
    first_names: Option<Vec<String>>,
    next_file_index: usize,
    current: Option<(Segments, Arc<FileParser>)>,
}

impl<'a> FileSequence<'a> {
    /// Opens the first file. Segments have at most about `max_row_count` rows.
    pub fn open(file: &'a DataFile, max_row_count: usize) -> Result<Self> {
        let mut files = list_files(&file.inputs)?;
        let contents = open_contents(&mut files[0].input)?;
        let mut sequence = Self {
            file,
            file_names: files.iter().map(|listed| listed.input.format_name()).collect(),
            files,
            max_row_count,
            json_names: Arc::default(),
            first_names: None,
            next_file_index: 0,
            current: None,
        };
        if let Contents::JsonLines = contents {
            sequence.collect_json_names(parallel::resolve_thread_count(file.thread_limit))?;
        }
        sequence.open_next_file(contents)?;
        Ok(sequence)
    }

    /// Collects the keys of all remaining JSON Lines files, since a file may omit a null column.
    fn collect_json_names(&mut self, thread_count: usize) -> Result<()> {
        let mut names = ColumnNames::default();
        for ListedFile { input, .. } in &mut self.files[self.next_file_index..] {
            input.make_rereadable()?;
            if let Contents::JsonLines = open_contents(input)? {
                json_lines::collect_names(input, &mut names, thread_count)?;
            }
        }
        self.json_names = names.into();
        Ok(())
    }

    fn open_next_file(&mut self, contents: Contents) -> Result<()> {
        let file_index = self.next_file_index;
        let input = std::mem::take(&mut self.files[file_index].input);
        self.next_file_index += 1;
        let (segments, parser) =
            open_segments(self.file, input, contents, &self.json_names, self.max_row_count)?;
        if parser.input.sheet_name.is_some() {
            Arc::make_mut(&mut self.file_names)[file_index] = parser.input.format_name();
        }
        let own_names = parser.list_column_names();
        let partition =
            own_names.as_ref().map_or(Vec::new(), |names| self.select_partition(file_index, names));
        let keys = partition.iter().map(|(key, _)| key.clone());
        let names = own_names.map(|names| names.into_iter().chain(keys).collect::<Vec<_>>());
        if file_index == 0 {
            self.first_names = names.clone();
        }
        let mut file_parser = FileParser {
            parser,
            file_names: self.file_names.clone(),
            file_index,
            partition,
            column_order: None,
            kept_sources: Vec::new(),
        };
        file_parser.match_columns(names, self.first_names.as_deref(), &self.file.kept_columns)?;
        self.current = Some((segments, file_parser.into()));
        Ok(())
    }

    /// Returns the partition keys of a file that become columns: those that differ between the files
    /// or that the options name, unless the file has such a column.
    fn select_partition(&self, file_index: usize, own_names: &[String]) -> Vec<(String, String)> {
        let file = self.file;
        let is_column = |entry: &&(String, String)| {
            let named_columns = [
                &file.expected_columns,
                &file.kept_columns,
                &file.ignored_columns,
                &file.categorical_columns,
                &file.numeric_columns,
                &file.text_columns,
            ];
            let is_named = named_columns
                .into_iter()
                .flatten()
                .chain(&file.target_column)
                .chain(&file.weight_column)
                .chain(&file.group_column)
                .chain(&file.time_column)
                .any(|name| *name == entry.0);
            let varies = self.files.iter().any(|other| !other.partition.contains(entry));
            let is_on_every_path = || {
                self.files
                    .iter()
                    .all(|other| other.partition.iter().any(|(key, _)| *key == entry.0))
            };
            !own_names.contains(&entry.0) && (is_named || (varies && is_on_every_path()))
        };
        self.files[file_index].partition.iter().filter(is_column).cloned().collect()
    }

    fn read_segment(&mut self) -> Result<Option<(Arc<FileParser>, Segment)>> {
        while let Some((segments, parser)) = &mut self.current {
            if let Some(segment) = segments.next() {
                return Ok(Some((parser.clone(), segment?)));
            }
            let Some(listed) = self.files.get_mut(self.next_file_index) else { break };
            let contents = open_contents(&mut listed.input)?;
            if matches!(contents, Contents::JsonLines) && self.json_names.is_empty() {
                // The pipeline advances this iterator under a lock, so it must not use the pool.
                self.collect_json_names(1)?;
            }
            self.open_next_file(contents)?;
        }
        Ok(None)
    }
}

impl Iterator for FileSequence<'_> {
    type Item = Result<(Arc<FileParser>, Segment)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_segment().inspect_err(|_| self.current = None).transpose()
    }
}

impl FileParser {
    /// Finds `first_names` and `kept_names` among `names`, the columns of this file.
    fn match_columns(
        &mut self,
        names: Option<Vec<String>>,
        first_names: Option<&[String]>,
        kept_names: &[String],
    ) -> Result<()> {
        let input = &self.parser.input;
        let (names, first_names) = match (names, first_names, kept_names.first()) {
            (Some(names), Some(first_names), _) => (names, first_names),
            (None, None, None) => return Ok(()),
            (None, None, Some(name)) => {
                let message = format!(
                    "cannot keep column {}: a LIBSVM file has no named columns",
                    quote_text(name)
                );
                return Err(input.create_error(message));
            }
            _ => return Err(input.create_error("LIBSVM files and tables cannot be read together")),
        };
        let mut source_map = SourceMap::default();
        source_map.assign_file([input.format_name()].into(), 0);
        let header = Table::from_columns(names, Vec::new(), source_map);
        if header.names != first_names {
            let find_column = |name: &String| header.find_column(name);
            let order: Vec<_> = first_names.iter().map(find_column).collect::<Result<_>>()?;
            if let Some(extra) = (0..header.names.len()).find(|index| !order.contains(index)) {
                let name = quote_text(&header.names[extra]);
                return Err(
                    input.create_error(format!("column {name} is not in {}", self.file_names[0]))
                );
            }
            self.column_order = Some(order);
        }
        let own_count = header.names.len() - self.partition.len();
        for name in kept_names {
            let index = header.find_column(name)?;
            let constant =
                index.checked_sub(own_count).map(|offset| self.partition[offset].1.clone());
            self.kept_sources.push(constant.map_or(Ok(index), Err));
        }
        Ok(())
    }

    pub fn parse_segment(&self, file: &DataFile, segment: &Segment) -> Result<Chunk> {
        let kept_indices: Vec<_> = self.kept_sources.iter().flatten().copied().collect();
        let mut chunk = self.parser.parse_segment(segment, &kept_indices)?;
        let table = &mut chunk.table;
        for (key, value) in &self.partition {
            let mut cells = Cells::with_capacity(table.row_count);
            (0..table.row_count).for_each(|_| cells.push(value));
            table.names.push(key.clone());
            table.columns.push(cells);
        }
        for (index, source) in self.kept_sources.iter().enumerate() {
            if let Err(value) = source {
                chunk.kept_columns.insert(
                    index,
                    KeptColumn::from_text(iter::repeat_n(Some(value), table.row_count)),
                );
            }
        }
        if let Some(order) = &self.column_order {
            table.names = order.iter().map(|&index| table.names[index].clone()).collect();
            table.columns = order.iter().map(|&index| table.columns[index].clone()).collect();
        }
        table.options = file.cell_options.clone();
        let sparse_map =
            chunk.sparse.as_mut().and_then(|matrix| Some(&mut matrix.file.as_mut()?.source_map));
        for source_map in table.source_map.iter_mut().chain(sparse_map) {
            source_map.assign_file(self.file_names.clone(), self.file_index);
        }
        Ok(chunk)
    }
}
