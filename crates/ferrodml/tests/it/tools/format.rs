//! `ferrodml fmt` and its files. The style is tested in the syntax crate.

use std::fs;

use crate::command::{command, run_in, run_with};

fn folder_of(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

#[test]
fn a_folder_is_checked_and_then_formatted() {
    let untidy = &b"x = 1\ny=2"[..];
    let files = [("a.dml", &b"x = 1\n"[..]), ("sub/b.dml", untidy), (".git/c.dml", untidy), ("d.txt", untidy)];
    let folder = folder_of(&files);
    let contents = || files.map(|(name, _)| fs::read(folder.path().join(name)).unwrap());
    let checked = run_in(folder.path(), &["fmt", "--check", "."]);
    assert_eq!((checked.status, &*checked.stdout.replace('\\', "/")), (Some(1), "sub/b.dml:2: not formatted\n"));
    assert_eq!(contents(), files.map(|(_, bytes)| bytes));
    assert_eq!(run_in(folder.path(), &["fmt", "."]).printed(), "");
    assert_eq!(contents(), [&b"x = 1\n"[..], b"x = 1\ny = 2\n", untidy, untidy]);
    assert_eq!(run_in(folder.path(), &["fmt", ".", "--check"]).printed(), "");
    assert_eq!(fs::read_dir(folder.path().join("sub")).unwrap().count(), 1);
}

#[test]
fn what_cannot_be_formatted_stays_and_the_rest_goes_on() {
    let files = [("a.dml", &b"x=(1"[..]), ("b.dml", b"x=1\n# caf\xe9"), ("c.dml", b"\xef\xbb\xbfx=1\r\ny=2")];
    let folder = folder_of(&files);
    run_in(folder.path(), &["fmt", "absent.dml", "."])
        .assert_says(1, &["absent.dml", "a.dml:1:3", "never closed", "b.dml: line 2 is not UTF-8"]);
    let contents = files.map(|(name, _)| fs::read(folder.path().join(name)).unwrap());
    assert_eq!(contents, [files[0].1, files[1].1, b"\xef\xbb\xbfx = 1\r\ny = 2\r\n"]);
}

#[cfg(unix)]
#[test]
fn permissions_and_links_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = folder_of(&[("a.dml", b"x=1"), ("locked.dml", b"x=1")]);
    let [file, locked, link] = ["a.dml", "locked.dml", "link"].map(|name| folder.path().join(name));
    fs::set_permissions(&file, PermissionsExt::from_mode(0o751)).unwrap();
    fs::set_permissions(&locked, PermissionsExt::from_mode(0o444)).unwrap();
    symlink(&file, &link).unwrap();
    run_in(folder.path(), &["fmt", "link", "locked.dml"]).assert_says(1, &["locked.dml: it is read-only"]);
    assert_eq!([&file, &locked].map(|path| fs::read_to_string(path).unwrap()), ["x = 1\n", "x=1"]);
    assert_eq!((file.metadata().unwrap().permissions().mode() & 0o777, link.is_symlink()), (0o751, true));
}

#[test]
fn standard_input_goes_to_standard_output_however_deep_it_nests() {
    let nested = format!("{}1{}", "(".repeat(1000), ")".repeat(1000));
    let folder = folder_of(&[("a", format!("x<-{nested};").as_bytes())]);
    let output = command().args(["fmt", "-"]).stdin(fs::File::open(folder.path().join("a")).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<String>(), format!("x={nested}"));
}

#[test]
fn it_needs_a_path_and_has_no_options() {
    run_with(&[], &["fmt"]).assert_says(2, &["needs files"]);
    run_with(&[], &["fmt", "--width=80", "."]).assert_says(2, &["no option `--width=80`"]);
}
