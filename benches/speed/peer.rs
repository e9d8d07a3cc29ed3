//! Peer libraries. Each runs in a persistent Python process, so it imports and compiles only once.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::comparison::Candidate;

/// The Python modules are embedded, so that the binary runs on a machine without the sources.
const MODULES: [(&str, &str); 6] = [
    ("estimator_peers.py", include_str!("peers/estimator_peers.py")),
    ("jax_peers.py", include_str!("peers/jax_peers.py")),
    ("onnx_peers.py", include_str!("peers/onnx_peers.py")),
    ("server.py", include_str!("peers/server.py")),
    ("torch_peers.py", include_str!("peers/torch_peers.py")),
    ("workload.py", include_str!("peers/workload.py")),
];

pub struct Peers {
    module_directory: tempfile::TempDir,
    python_path: Option<PathBuf>,
    name_prefixes: Option<Vec<String>>,
    processes: RefCell<HashMap<&'static str, Child>>,
}

impl Peers {
    pub fn new(python_path: Option<PathBuf>, name_prefixes: Option<Vec<String>>) -> Result<Self> {
        let module_directory = tempfile::tempdir()?;
        for (name, source) in MODULES {
            std::fs::write(module_directory.path().join(name), source)?;
        }
        Ok(Self { module_directory, python_path, name_prefixes, processes: RefCell::default() })
    }

    pub fn is_selected(&self, name: &str) -> bool {
        self.name_prefixes
            .as_ref()
            .is_none_or(|name_prefixes| name_prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    /// Returns a candidate that runs `case` for each selected peer in `names` (see `peers/server.py`).
    pub fn create_candidates<'a>(
        &'a self,
        names: &'static [&'static str],
        case: Value,
    ) -> impl Iterator<Item = Candidate<'a>> {
        names.iter().filter(|name| self.is_selected(name)).filter_map(move |&name| {
            let (python_path, case) = (self.python_path.as_ref()?, case.clone());
            Some(Candidate::from_timer(name, move |iteration_count| {
                self.request_timing(python_path, name, &case, iteration_count)
            }))
        })
    }

    fn request_timing(
        &self,
        python_path: &Path,
        name: &'static str,
        case: &Value,
        iteration_count: usize,
    ) -> Result<f64> {
        let mut processes = self.processes.borrow_mut();
        let process = match processes.entry(name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut command = Command::new(python_path);
                command
                    .arg(self.module_directory.path().join("server.py"))
                    .arg(name)
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped());
                // These variables restrict OpenBLAS to slower kernels.
                command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
                entry.insert(
                    command
                        .spawn()
                        .with_context(|| format!("cannot run {}", python_path.display()))?,
                )
            }
        };
        let (stdin, stdout) = process
            .stdin
            .as_mut()
            .zip(process.stdout.as_mut())
            .context("the peer's stdin or stdout is not piped")?;
        writeln!(stdin, "{}", json!([case, iteration_count]))?;
        let mut response = String::new();
        BufReader::new(stdout).read_line(&mut response)?;
        response
            .trim()
            .parse()
            .with_context(|| format!("expected seconds from {name}, got {response:?}"))
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        for process in self.processes.get_mut().values_mut() {
            // `wait` closes the child's stdin, which makes it exit.
            let _ = process.wait();
        }
    }
}
