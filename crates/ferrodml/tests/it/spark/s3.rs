//! Hadoop's S3A connector against SeaweedFS, an S3-compatible server, on the loopback interface.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io, thread};

use crate::command::{Ended, command};

const IDENTITIES: &str = r#"{"identities": [
    {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]},
    {"name": "anonymous", "actions": ["Admin"]}
]}"#;

struct Server {
    process: Child,
    port: u16,
}

impl Server {
    /// With an empty bucket called `test`.
    fn start(folder: &Path) -> Self {
        fs::write(folder.join("identities.json"), IDENTITIES).unwrap();
        let services =
            ["s3", "master", "volume", "filer"].map(|name| [format!("-{name}.port"), format!("-{name}.port.grpc")]);
        let free: Vec<_> = services.as_flattened().iter().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let ports: Vec<_> = free.into_iter().map(|listener| listener.local_addr().unwrap().port()).collect();
        let process = Command::new(env::var_os("WEED").expect("WEED names SeaweedFS's program"))
            .env_clear()
            .current_dir(folder)
            .args([
                "-logtostderr",
                "server",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
                "-dir=.",
            ])
            .args(["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"])
            .args(["-s3", "-s3.config=identities.json", "-s3.port.iceberg=0"])
            .args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"])
            .args(services.as_flattened().iter().zip(&ports).map(|(flag, port)| format!("{flag}={port}")))
            .stdout(Stdio::null())
            .stderr(fs::File::create(folder.join("log")).unwrap())
            .spawn()
            .unwrap();
        let server = Self { process, port: ports[0] };
        let has_bucket = |_| {
            thread::sleep(Duration::from_millis(200));
            server.ask("PUT /test").is_ok_and(|answer| answer.contains(" 200 "))
        };
        assert!((0..600).any(has_bucket), "{}", fs::read_to_string(folder.join("log")).unwrap());
        server
    }

    fn ask(&self, request: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        write!(stream, "{request} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Length: 0\r\n\r\n")?;
        io::read_to_string(stream)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// A port that leads to `port`, and all that clients have sent to it.
fn tap(port: u16) -> (u16, Arc<Mutex<Vec<u8>>>) {
    let (listener, sent) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let tapped = (listener.local_addr().unwrap().port(), sent.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, sent) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), sent.clone());
            let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut answers, &mut back).and_then(|_| back.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let len @ 1.. = client.read(&mut buffer)? {
                    sent.lock().unwrap().extend(&buffer[..len]);
                    server.write_all(&buffer[..len])?;
                }
                server.shutdown(Shutdown::Both)
            });
        }
    });
    tapped
}

#[test]
#[ignore = "needs Spark in SPARK_HOME, SeaweedFS in WEED, and hadoop-aws with its SDK in S3A_CLASS_PATH"]
fn parts_are_copied_once_and_opened_once() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(folder.path());
    let (port, sent) = tap(server.port);
    // With all of these given, the SDK looks for neither a region nor credentials elsewhere.
    let s3a = [
        &format!("endpoint=http://127.0.0.1:{port}"),
        "endpoint.region=us-east-1",
        "aws.credentials.provider=org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key=test",
        "secret.key=test",
        "path.style.access=true",
        "connection.ssl.enabled=false",
    ];
    let own = [format!("spark.driver.extraClassPath={}", env::var("S3A_CLASS_PATH").unwrap())];
    let properties = s3a.map(|property| format!("spark.hadoop.fs.s3a.{property}")).into_iter().chain(own);
    let script = "
        X = rand(rows=3000, cols=100, seed=1)
        write(X, 's3a://test/parquet', format='parquet')
        write(X + 1, 's3a://test/csv', format='csv')
        write(X, 's3a://test/csv', format='csv')
        write(X, 's3a://test/binary', format='binary')
        print(sum(read('s3a://test/parquet') != X))
        print(sum(read('s3a://test/csv') != X))
        print(sum(read('s3a://test/binary') != X))";
    let mut run = command();
    run.args(["-s", script, "--spark", "local[2]", "-exec", "spark"]).env("AWS_EC2_METADATA_DISABLED", "true");
    run.args(properties.flat_map(|property| ["--spark-conf".into(), property]));
    assert_eq!(Ended::from(run.output().unwrap()).printed(), "0.0\n0.0\n0.0");

    let listing = server.ask("GET /test?list-type=2").unwrap();
    assert!(listing.contains("parquet/part-00001") && !listing.contains("_ferrodml-"), "{listing}");
    let sent = String::from_utf8_lossy(&sent.lock().unwrap()).into_owned();
    let copies: Vec<_> = sent.lines().filter(|line| line.starts_with("x-amz-copy-source:")).collect();
    // Four writes, each of two parts and a `.mtd` file.
    assert_eq!(copies.len(), 4 * 3, "{copies:?}");
    // Up to two tasks share a part. Each asks for its status, opens it, and reads it in three places.
    let requests = ["HEAD", "GET"].map(|verb| sent.matches(&format!("{verb} /test/parquet/part-00001 ")).count());
    assert!(requests.iter().all(|count| (1..=6).contains(count)), "{requests:?}");
}
