//! Strangers, files that are not served, and sites that fail.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::{Site, Sites};
use crate::command::run_in;

const ONE_SHARD: &str = "print(sum(federated(list($a + '/' + $file), list(list(0, 0), list(2, 2)))))";
const MTD: &str = r#"{"data_type": "matrix", "format": "csv"}"#;

fn with_file(flags: &[&str]) -> Sites {
    let sites = Sites::new(flags);
    for name in ["root/X.csv", "secret.csv"] {
        sites.put(name, "1,2\n3,4\n");
        sites.put(&format!("{name}.mtd"), MTD);
    }
    sites
}

#[test]
fn only_files_under_the_root_are_served() {
    let sites = with_file(&[]);
    let read = |file: &str| sites.run_with(ONE_SHARD, false, &[&format!("file={file}")]);
    assert_eq!(read(sites.path("root/X.csv").to_str().unwrap()).printed(), "10.0");
    read("../secret.csv").assert_says(1, &["follows no `..`"]);
    read("absent.csv")
        .assert_says(1, &["absent.csv", "no such file under the worker's root", &sites.workers[0].address]);
    read(sites.path("secret.csv").to_str().unwrap()).assert_says(1, &["no such file under the worker's root"]);
    sites.put("root/bare.csv", "1,2\n3,4\n");
    read("bare.csv").assert_says(1, &["no .mtd file"]);
    #[cfg(unix)]
    {
        std::fs::create_dir(sites.path("root/parts")).unwrap();
        let links =
            [("secret.csv", "link.csv"), ("secret.csv", "parts/0.csv"), ("", "up"), ("root/X.csv", "inner.csv")];
        for (target, link) in links {
            std::os::unix::fs::symlink(sites.path(target), sites.path(&format!("root/{link}"))).unwrap();
        }
        ["link.csv", "parts", "inner.csv"].iter().for_each(|name| sites.put(&format!("root/{name}.mtd"), MTD));
        for file in ["link.csv", "parts", "up/secret.csv"] {
            read(file).assert_says(1, &["no such file under the worker's root"]);
        }
        assert_eq!(read("inner.csv").printed(), "10.0");
    }
}

#[test]
fn shards_must_fit_their_ranges_and_each_other() {
    let sites = with_file(&[]);
    let faults = [
        ("list($a + '/X.csv'), list(list(0, 0), list(3, 2))", "it holds a 2 x 2 matrix, but its range is 3 x 2"),
        ("list($a + '/X.csv', $b + '/X.csv'), list(list(0, 0), list(2, 2), list(1, 0), list(3, 2))", "overlap"),
        ("list($a + '/X.csv'), list(list(2, 2), list(0, 0))", "has no cells"),
        ("list($a + '/X.csv'), list(list(0, 0))", "need 2 corners"),
        ("list($a), list(list(0, 0), list(2, 2))", "names no file"),
        ("list('a b/X.csv'), list(list(0, 0), list(2, 2))", "not the address of a site"),
        ("matrix(1, 1, 2), list($a), list(list(0, 0), list(2, 2)), 'matrix'", "`local_matrix` is a 1 x 2 matrix"),
    ];
    for (arguments, message) in faults {
        sites.run(&format!("print(sum(federated({arguments})))")).assert_says(1, &[message]);
    }
}

#[test]
fn both_ends_need_a_trusted_key() {
    let sites = with_file(&[]);
    let open = Site::start(
        sites.folder.path(),
        &["--root", "root", "--keys", "keys", "--log", "a.log", "--listen", "127.0.0.1"],
    );
    let ferrodml = |keys: &str, words: &[&str]| run_in(sites.folder.path(), &[words, &["--keys", keys]].concat());
    let read =
        |site: &Site| ferrodml("guest", &["-s", ONE_SHARD, "-nvargs", &format!("a={}", site.address), "file=X.csv"]);
    read(&open).assert_says(1, &[&open.address, &open.key, "not trusted"]);
    let trusted =
        [&open, &sites.workers[0]].map(|site| ferrodml("guest", &["trust", "site", &site.address, &site.key]));
    let own = trusted[0].printed().rsplit(' ').next().unwrap();
    read(&open).assert_says(1, &["does not admit this coordinator", own]);
    assert!(sites.log().contains(&format!("turned away the key {own}")));
    ferrodml("keys", &["trust", "coordinator", "ada", own]).printed();
    assert_eq!(read(&open).printed(), "10.0");
    assert!(sites.log().contains(" ada was sent "));
    read(&sites.workers[0]).assert_says(1, &["does not admit this coordinator"]);
    ferrodml("keys", &["trust", "remove", "coordinator", "ada"]).printed();
    read(&open).assert_says(1, &["does not admit this coordinator"]);
}

#[test]
fn strangers_who_say_nothing_or_nonsense_keep_nobody_out() {
    let sites = with_file(&["--max-connections", "1"]);
    let connect = || TcpStream::connect(&sites.workers[0].address).unwrap();
    let (_silent, mut random): (Vec<_>, _) = ((0..100).map(|_| connect()).collect(), fastrand::Rng::with_seed(1));
    for _ in 0..20 {
        let (mut stream, mut said) = (connect(), Vec::new());
        _ = stream
            .write_all(&[[22, 3, 1, 0, 200].into(), (0..200).map(|_| random.u8(..)).collect::<Vec<_>>()].concat());
        _ = stream.shutdown(std::net::Shutdown::Write).and_then(|()| stream.read_to_end(&mut said));
        assert!(said.len() <= 7, "more than an alert of TLS");
    }
    assert_eq!(sites.run_with(ONE_SHARD, false, &["file=X.csv"]).printed(), "10.0");
    let twice = "p = as.scalar(map(as.frame($b), 'x -> x.replace(\"127.0.0.1\", \"localhost\")'))
        print(sum(federated(list($b + '/X.csv', p + '/X.csv'), list(list(0, 0), list(2, 2), list(2, 0), list(4, 2)))))";
    sites.run(twice).assert_says(1, &["its limit of 1 connections"]);
}

#[test]
fn a_site_that_is_unreachable_silent_or_dead_is_an_error_with_its_address() {
    let mut sites = with_file(&[]);
    sites.put(
        "quick.xml",
        "<root><sysds.federated.initialization.timeout>1</sysds.federated.initialization.timeout></root>",
    );
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let at = |address: &str| {
        let script = ONE_SHARD.replace("$a", &format!("{address:?}"));
        sites.run_with(&script, false, &["file=X.csv", "-config", "quick.xml"])
    };
    let address = mute.local_addr().unwrap().to_string();
    at(&address).assert_says(1, &[&format!("the site {address} has not answered for 1 s")]);
    drop(mute);
    at(&address).assert_says(1, &[&format!("cannot reach the site {address}")]);

    let engine =
        ferrodml::Engine::builder().keys(sites.path("keys")).configuration(sites.path("quick.xml")).build().unwrap();
    let mut session = engine.session();
    for (name, site) in ["A", "B"].iter().zip(&sites.workers) {
        session
            .run(&format!("{name} = federated(list('{}/X.csv'), list(list(0, 0), list(2, 2)))", site.address))
            .unwrap();
    }
    sites.workers[0].process.kill().unwrap();
    assert!(session.run("sum(A)").unwrap_err().message().contains(&sites.workers[0].address));
    #[cfg(unix)]
    {
        let pid = sites.workers[1].process.id();
        std::process::Command::new("sh").args(["-c", &format!("kill -STOP {pid}")]).status().unwrap();
        let error = session.run("for (i in 1:1000000) B = B + sum(B)").unwrap_err();
        assert!(error.message().contains(&format!("{} has not answered", sites.workers[1].address)), "{error}");
    }
}

#[test]
fn what_is_not_there_is_refused_by_name() {
    let sites = with_file(&[]);
    sites.run_with("", true, &["-fedMonitoring", "1"]).assert_says(2, &["monitoring server"]);
    sites.run_with("", true, &["--privacy", "public"]).assert_says(2, &["is for `ferrodml worker`"]);
    sites.run_with("", true, &["-federatedCompilation", "3=FOUT", "-noFedRuntimeConversion"]).printed();
    let port = sites.workers[0].address.rsplit(':').next().unwrap();
    run_in(sites.folder.path(), &["-w", port, "--keys", "keys"]).assert_says(1, &["cannot listen on 127.0.0.1:"]);
}
