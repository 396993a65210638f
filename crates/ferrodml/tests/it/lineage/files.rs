//! Traces beside outputs, and the inputs that they name.

use std::fs;

use super::Folder;
use crate::command::run_in;

const DOUBLING: &str = "A = read(\"in/a.csv\"); B = read(\"in/b.csv\")
    write(A * 2, \"out/A\", format=\"csv\", sep=\";\", header=TRUE); write(A + B, \"out/B.npy\")";

fn doubled() -> Folder {
    let folder = Folder::new();
    folder.put("in/a.csv", "1,2\n3,4\n");
    folder.put("in/b.csv", "5,6\n7,8\n");
    folder.trace(DOUBLING);
    folder
}

#[test]
fn a_replay_prints_the_value_or_writes_it_as_it_was_written() {
    let folder = doubled();
    assert_eq!(folder.command(&["replay", "out/A.lineage"]).printed(), "2.000 4.000\n6.000 8.000");
    folder.assert_replays("out/A");
    folder.assert_replays("again/out/A");
    folder.command(&["replay", "--output=copy", "out/B.npy.lineage"]).printed();
    assert_eq!(fs::read(folder.path("copy")).unwrap(), fs::read(folder.path("out/B.npy")).unwrap());
    let trace = folder.text("out/A.lineage");
    fs::remove_file(folder.path("out/A")).unwrap();
    folder.command(&["replay", "out/A.lineage", "--output", "out/A"]).printed();
    assert_eq!((folder.text("out/A"), folder.text("out/A.lineage")), ("C1;C2\n2.0;4.0\n6.0;8.0\n".into(), trace));
}

#[test]
fn a_replay_names_each_input_that_has_changed_or_is_missing() {
    let folder = doubled();
    folder.put("in/b.csv", "5,6\n7,9\n");
    folder.command(&["replay", "out/A.lineage"]).printed();
    let failed = folder.command(&["replay", "out/B.npy.lineage", "--output", "none"]);
    failed.assert_says(1, &["the input in/b.csv has changed"]);
    assert!(!failed.stderr.contains("a.csv") && !folder.path("none").exists());
    folder.put("in/a.csv.mtd", "{\"format\": \"csv\", \"header\": true}");
    fs::remove_file(folder.path("in/b.csv")).unwrap();
    folder.command(&["replay", "out/B.npy.lineage"]).assert_says(1, &["in/a.csv has changed", "in/b.csv is missing"]);
}

#[test]
fn relative_paths_hold_from_any_directory_and_after_a_move() {
    let (folder, elsewhere) = (doubled(), Folder::new());
    elsewhere.put("in/a.csv", "0\n");
    elsewhere.command(&["replay", folder.path("out/A.lineage").to_str().unwrap()]).printed();
    run_in(&folder.path("out"), &["replay", "A.lineage"]).printed();
    fs::create_dir(folder.path("moved")).unwrap();
    ["in", "out"].into_iter().for_each(|name| fs::rename(folder.path(name), folder.path("moved").join(name)).unwrap());
    folder.command(&["replay", "moved/out/A.lineage"]).printed();
    // A trace that has moved alone finds its inputs in the working directory.
    fs::copy(folder.path("moved/out/A.lineage"), folder.path("moved/alone")).unwrap();
    run_in(&folder.path("moved"), &["replay", "alone"]).printed();
}

#[test]
fn each_file_of_a_loop_is_an_input() {
    let folder = doubled();
    folder
        .trace("S = 0; for (i in 1:4) S = S + read(\"in/\" + ifelse(i < 3, \"a\", \"b\") + \".csv\"); write(S, \"S\")");
    folder.assert_replays("S");
    folder.put("in/b.csv", "5,6\n7,9\n");
    folder.command(&["replay", "S.lineage"]).assert_says(1, &["in/b.csv has changed"]);
}

#[test]
fn a_stale_trace_goes_but_files_of_the_user_stay() {
    let folder = doubled();
    folder.put("notes.lineage", "my own notes on this file");
    let script = "X = seq(1, 2); write(X, \"out/A\"); write(X, \"notes\"); write(lineage(X), \"own.lineage\"); write(X, \"own\")";
    folder.command(&["-s", script]).printed();
    assert!(!folder.path("out/A.lineage").exists() && folder.path("notes.lineage").exists());
    assert_eq!(folder.command(&["replay", "own.lineage"]).printed(), "1.000\n2.000");
    folder.command(&["replay", "own.lineage", "--output", "own.csv"]).printed();
    assert_eq!(folder.text("own.csv"), "1.0\n2.0\n");
}

#[test]
fn traces_do_not_disturb_folders_of_parts_or_lists() {
    let folder = Folder::new();
    folder.trace(
        "write(seq(1, 2), \"parts/a\", format=\"csv\"); write(list(seq(1, 2), \"b\"), \"L\", format=\"binary\")
        L = read(\"L\", data_type=\"list\"); write(sum(read(\"parts\", format=\"csv\")) + sum(as.matrix(L[1])), \"s\")",
    );
    assert_eq!(folder.command(&["replay", "s.lineage"]).printed(), "6.0");
    assert!(folder.command(&["replay", "L.lineage"]).printed().contains("2.000"));
}

#[cfg(unix)]
#[test]
fn a_device_gets_no_trace_and_cannot_be_an_input() {
    let folder = Folder::new();
    assert_eq!(folder.trace("write(seq(1, 2), \"/dev/stdout\", format=\"csv\")"), "1.0\n2.0");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
    folder.trace("write(read(\"/dev/null\", format=\"text\", rows=1, cols=1), \"X\")");
    folder.command(&["replay", "X.lineage"]).assert_says(1, &["pipe or device /dev/null"]);
}
