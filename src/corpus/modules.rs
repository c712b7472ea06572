//! Finds the modules of a corpus, and splits them into shards.

use super::CorpusError;
use crate::driver::Language;
use crate::files::{self, FileError};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One module for one processor.
#[derive(Clone, Debug)]
pub struct Module {
    pub path: PathBuf,
    /// Its path within the corpus.
    pub name: PathBuf,
    pub cpu: String,
}

/// Part `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard.filter(|it| (1..=it.count).contains(&it.index)).ok_or("write K/N, with K from 1 to N")
    }
}

impl Shard {
    pub fn select(self, modules: Vec<Module>) -> Vec<Module> {
        modules.into_iter().skip(self.index - 1).step_by(self.count).collect()
    }
}

#[derive(serde::Deserialize)]
struct Row {
    path: PathBuf,
    cpus: String,
}

/// The `.ll` and `.bc` files below a folder, by name. A `manifest.tsv` there, with the columns `path`
/// and `cpus`, limits a module to some processors.
pub fn find_modules(folder: &Path, cpus: &[String]) -> Result<Vec<Module>, CorpusError> {
    let manifest = folder.join("manifest.tsv");
    let mut limits = BTreeMap::new();
    if manifest.exists() {
        let bytes = files::read(&manifest)?;
        for row in csv::ReaderBuilder::new().delimiter(b'\t').trim(csv::Trim::All).from_reader(&bytes[..]).deserialize()
        {
            let Row { path, cpus } = row.map_err(|cause| CorpusError::Manifest(manifest.clone(), cause))?;
            limits.insert(path, cpus);
        }
    }
    let mut modules = Vec::new();
    for path in files_below(folder)?.into_iter().filter(|path| Language::of(path).is_some_and(|it| it != Language::Mir))
    {
        let name = path
            .strip_prefix(folder)
            .ok()
            .filter(|name| *name != Path::new(""))
            .or(path.file_name().map(Path::new))
            .unwrap_or(&path)
            .to_owned();
        let is_listed = |cpu: &&String| {
            limits.get(&name).is_none_or(|listed| {
                listed.split(',').any(|it| [cpu, "any"].iter().any(|cpu| it.trim().eq_ignore_ascii_case(cpu)))
            })
        };
        modules.extend(cpus.iter().filter(is_listed).map(|cpu| Module {
            path: path.clone(),
            name: name.clone(),
            cpu: cpu.clone(),
        }));
    }
    if modules.is_empty() { Err(CorpusError::NoModules(folder.into())) } else { Ok(modules) }
}

pub(super) fn files_below(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries: Result<Vec<_>, _> = entries.collect();
    let entries = entries.map_err(|cause| {
        FileError::Read(folder.into(), cause.into_io_error().unwrap_or(std::io::ErrorKind::Other.into()))
    })?;
    Ok(entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect())
}
