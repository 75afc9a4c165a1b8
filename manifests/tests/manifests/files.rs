//! Which files are read.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

fn names(root: &Path, paths: &[PathBuf], recursive: bool) -> Vec<String> {
    let sources = tranche_manifests::read(paths, recursive);
    let relative = |found: &Source| {
        Path::new(&found.name)
            .strip_prefix(root)
            .unwrap()
            .display()
            .to_string()
    };
    sources.iter().map(relative).collect()
}

#[test]
fn a_directory_gives_its_manifests_in_order_and_each_once() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    fs::create_dir(root.join("c")).unwrap();
    for name in ["d.json", "b.yml", "a.yaml", "notes.txt", "c/inner.yaml"] {
        fs::write(root.join(name), "").unwrap();
    }
    std::os::unix::fs::symlink(root, root.join("c/loop")).unwrap();
    let paths = [root.to_owned(), root.join("a.yaml")];
    assert_eq!(names(root, &paths, false), ["a.yaml", "b.yml", "d.json"]);
    assert_eq!(
        names(root, &paths, true),
        ["a.yaml", "b.yml", "c/inner.yaml", "d.json"]
    );
    assert_eq!(names(root, &[root.join("notes.txt")], false), ["notes.txt"]);
}

#[test]
fn a_missing_or_broken_file_hides_no_other_finding() {
    let directory = tempfile::tempdir().unwrap();
    let mut sources = tranche_manifests::read(&[directory.path().join("gone.yaml")], false);
    sources.push(source("broken.yaml", format!("{CANARY}a: [\n")));
    sources.push(source("web.yaml", edit(ROLLOUT, "pause", "paus")));
    let report = tranche_manifests::lint(&sources, &options());
    assert_eq!((report.files, report.unreadable, report.errors), (2, 1, 3));
    assert!(
        report.findings[0]
            .message
            .starts_with("cannot be read: No such file")
    );
    assert_eq!(
        json!(report.findings[2]),
        json!({
            "severity": "error", "file": "web.yaml", "line": 15, "column": 11,
            "object": {"kind": "Rollout", "namespace": "shop", "name": "web"},
            "field": "spec.strategy.canary.steps[1].paus",
            "message": "unknown field; did you mean \"pause\"?",
        })
    );
}

#[test]
fn every_example_is_clean_and_has_a_plan() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/examples");
    let sources = tranche_manifests::read(&[examples], false);
    assert!(sources.len() > 5);
    for example in sources.chunks(1) {
        let found = tranche_manifests::plan(example, &options(), None);
        assert_eq!(found.report.findings, []);
        let is_a_policy = example[0].name.ends_with("checks.yaml");
        assert_eq!(
            found.plans.len(),
            usize::from(!is_a_policy),
            "{}",
            example[0].name
        );
    }
}
