//! Finds and reads the files that `-f` names, as kubectl does.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STANDARD_INPUT: &str = "-";
const MOST_MEBIBYTES: u64 = 64;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub content: io::Result<Vec<u8>>,
}

/// A file that is named twice is read once.
pub fn read(paths: &[PathBuf], recursive: bool) -> Vec<Source> {
    let mut walk = Walk {
        recursive,
        seen: HashSet::new(),
        sources: Vec::new(),
    };
    for path in paths {
        if path != Path::new(STANDARD_INPUT) && path.is_dir() {
            walk.directory(path);
        } else {
            walk.file(path);
        }
    }
    walk.sources
}

struct Walk {
    recursive: bool,
    seen: HashSet<PathBuf>,
    sources: Vec<Source>,
}

impl Walk {
    fn directory(&mut self, path: &Path) {
        let listed = fs::read_dir(path).and_then(|entries| {
            let paths = entries.map(|entry| entry.map(|entry| entry.path()));
            paths.collect::<io::Result<Vec<_>>>()
        });
        let mut paths = match listed {
            Ok(paths) => paths,
            Err(error) => return self.add(path.display(), Err(error)),
        };
        paths.sort();
        for path in paths {
            // A link to a directory is not followed, so there are no loops. A pipe is passed over,
            // because it could block for ever, and a broken link is reported.
            if path.is_dir() && self.recursive && !path.is_symlink() {
                self.directory(&path);
            } else if has_known_extension(&path) && (path.is_file() || !path.exists()) {
                self.file(&path);
            }
        }
    }

    fn file(&mut self, path: &Path) {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if !self.seen.insert(identity) {
            return;
        }
        if path == Path::new(STANDARD_INPUT) {
            self.add("<stdin>", bounded(io::stdin()));
        } else {
            self.add(path.display(), File::open(path).and_then(bounded));
        }
    }

    fn add(&mut self, name: impl ToString, content: io::Result<Vec<u8>>) {
        let name = name.to_string();
        self.sources.push(Source { name, content });
    }
}

fn has_known_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (EXTENSIONS.iter()).any(|known| extension.eq_ignore_ascii_case(known))
}

fn bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let (mut bytes, mut limited) = (Vec::new(), reader.take((MOST_MEBIBYTES << 20) + 1));
    limited.read_to_end(&mut bytes)?;
    match limited.limit() {
        0 => Err(io::Error::other(format!(
            "it is larger than {MOST_MEBIBYTES} MiB"
        ))),
        _ => Ok(bytes),
    }
}
