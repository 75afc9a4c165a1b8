use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, thread};

use ring::digest::{SHA256, digest};

use super::{Package, install_missing};

fn tar_of_two_programs() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for name in ["unwanted", "wanted"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        tar.append_data(&mut header, format!("bin/{name}"), name.as_bytes())
            .unwrap();
    }
    tar.into_inner().unwrap()
}

fn conda_package() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(
        "pkg-tool-1.tar.zst",
        zip::write::SimpleFileOptions::default(),
    )
    .unwrap();
    zstd::stream::copy_encode(&*tar_of_two_programs(), &mut zip, 1).unwrap();
    zip.finish().unwrap().into_inner()
}

fn bzip2_package() -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(&tar_of_two_programs()).unwrap();
    encoder.finish().unwrap()
}

/// A channel that answers one request with each of `bodies`, announcing `length` bytes.
fn channel_serving(bodies: Vec<Vec<u8>>, length: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for body in bodies {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"
            )
            .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    address
}

/// Installs a package that is pinned to `content`, and returns the files in its directory.
fn install(
    file: &str,
    content: &[u8],
    channel: &str,
    cache: &Path,
) -> anyhow::Result<Vec<fs::DirEntry>> {
    let hash = digest(&SHA256, content);
    let sha256: String = hash.as_ref().iter().map(|b| format!("{b:02x}")).collect();
    let packages = [Package {
        file,
        sha256: &sha256,
        bytes: content.len() as u64,
        programs: &["wanted"],
    }];
    install_missing(&packages, channel, cache)?;
    Ok(fs::read_dir(packages[0].dir_in(cache))?.collect::<Result<_, _>>()?)
}

#[test]
fn only_the_wanted_program_is_unpacked_from_either_format() {
    for (file, content) in [
        ("tool-1.conda", conda_package()),
        ("tool-1.tar.bz2", bzip2_package()),
    ] {
        let cache = tempfile::tempdir().unwrap();
        let channel = channel_serving(vec![content.clone()], content.len());
        let installed = install(file, &content, &channel, cache.path()).unwrap();
        assert_eq!(installed.len(), 1);
        assert_eq!(fs::read(installed[0].path()).unwrap(), b"wanted");
        assert_ne!(
            installed[0].metadata().unwrap().permissions().mode() & 0o100,
            0
        );
    }
}

#[test]
fn a_download_that_is_not_the_pinned_one_installs_nothing() {
    let (cache, pinned) = (tempfile::tempdir().unwrap(), conda_package());
    let channel = channel_serving(vec![vec![0; pinned.len()]], pinned.len());
    let error = install("tool-1.conda", &pinned, &channel, cache.path()).unwrap_err();
    assert!(format!("{error:#}").contains("not the pinned"), "{error:#}");
    let left: Vec<_> = fs::read_dir(&cache)
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(left, ["lock"]);
}

#[test]
fn a_broken_download_and_an_interrupted_run_are_recovered_from() {
    let (cache, content) = (tempfile::tempdir().unwrap(), conda_package());
    fs::create_dir(cache.path().join("unpacking")).unwrap();
    fs::write(cache.path().join("unpacking/wanted"), "wan").unwrap();
    let channel = channel_serving(vec![content[..20].to_vec(), content.clone()], content.len());
    let installed = install("tool-1.conda", &content, &channel, cache.path()).unwrap();
    assert_eq!(fs::read(installed[0].path()).unwrap(), b"wanted");
}

#[test]
fn concurrent_runs_share_one_download() {
    let (cache, content) = (tempfile::tempdir().unwrap(), conda_package());
    let channel = channel_serving(vec![content.clone()], content.len());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                assert_eq!(
                    install("tool-1.conda", &content, &channel, cache.path())
                        .unwrap()
                        .len(),
                    1
                )
            });
        }
    });
}
