//! Takes the wanted programs out of a package in either of conda's two formats.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, bail};

use super::pins::Package;

pub(super) fn programs(package: &Package, archive: File, into: &Path) -> Result<()> {
    match package.file.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(archive)?;
            let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            from_tar(zstd::Decoder::new(payload)?, package.programs, into)
        }
        None => from_tar(
            bzip2::read::MultiBzDecoder::new(archive),
            package.programs,
            into,
        ),
    }
}

fn from_tar(tar: impl Read, programs: &[&str], into: &Path) -> Result<()> {
    let mut missing = programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(index) = missing
            .iter()
            .position(|name| path == Path::new("bin").join(name))
        {
            write_program(&mut entry, &into.join(missing.swap_remove(index)))?;
        }
        if missing.is_empty() {
            return Ok(());
        }
    }
    bail!("the package lacks {}", missing.join(" and "))
}

fn write_program(content: &mut impl Read, path: &Path) -> io::Result<()> {
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(path)?;
    let mut writer = BufWriter::with_capacity(1 << 20, file);
    io::copy(content, &mut writer)?;
    // Or a power cut could leave a short file under its final name.
    writer.into_inner()?.sync_all()
}
