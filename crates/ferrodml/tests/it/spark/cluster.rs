//! Real executor processes on the loopback interface. A cluster takes long to start, so each test asks much of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;
use std::{fs, thread};

use ferrodml::{Engine, Execution, Explain, RunOptions, Source};
use ferrodml_compiler::Options;
use ferrodml_error::{ErrorKind, Result};
use ferrodml_kernels::{Matrix, Shape};
use ferrodml_ops::Value;
use ferrodml_runtime::remote::Offer;
use ferrodml_runtime::{Place, Quote, Request, Tariff, Work};
use ferrodml_spark::Spark;

use super::{Cluster, TINY, checks, planning, scripts, settings};
use crate::command::{Ended, command, run_script};
use crate::engine::run;
use crate::printed::difference;
use crate::support::case::entries;

const MASTER: &str = "local-cluster[2,1,2048]";
/// The other tests keep the cores busy.
const PATIENCE: (&str, &str) = ("spark.ferrodml.timeoutSeconds", "600");

/// Gives a fused pass a factor that is too short, as a fault in the planner might, if that factor is all 13.
struct Faulty(Spark);

impl Place for Faulty {
    fn quote(&self, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'_>>> {
        for arg in args.iter_mut().filter(|_| matches!(request.work, Work::Block(_))) {
            if matches!(arg, Value::Matrix(factor) if factor.stored() == [13.0; 3]) {
                *arg = Matrix::zeros(request.store().pool(), Shape::new(2, 0))?.into();
            }
        }
        self.0.quote(request, args)
    }

    fn tariff(&self, budget: usize) -> Option<Tariff> {
        self.0.tariff(budget)
    }

    fn run_parfor(&self, offer: &Offer) -> Result<bool> {
        self.0.run_parfor(offer)
    }

    fn statistics(&self) -> Vec<(&'static str, String)> {
        self.0.statistics()
    }
}

#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn transfers_run_ahead_and_can_be_called_off() {
    let temporary = tempfile::tempdir().unwrap();
    let own = [PATIENCE, ("spark.ferrodml.library", env!("CARGO_BIN_EXE_ferrodml"))];
    let cluster =
        Cluster::new(Spark::new(settings("local[2]", false, &own), temporary.path().into()), planning::MEMORY);
    let fetching = format!("{}{}", planning::TABLE, planning::FETCHING);
    let stopped = cluster.run(&fetching.replace("print('between')", "if (time() >= 0) stop('early')"));
    assert_eq!(stopped.failure.unwrap().error.message(), "early");
    let wanted = [&fetching, planning::SENDING].map(|script| (cluster.run(script), run(script, Options::default())));
    for (spread, local) in &wanted {
        assert_eq!(difference(&local.printed, &spread.printed, 1e-10), None, "{:?}", spread.failure);
    }
    for log in [&stopped.log, &wanted[0].0.log, &wanted[1].0.log] {
        assert!(log.iter().any(|line| line.ends_with("ahead of its use")), "{log:?}");
    }
}

/// `MATRIX_STEP=1 PROGRAMS=100` is the long run.
#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn tiny_blocks_give_the_local_results() {
    let [temporary, shared, mounted] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let mount = format!("file://{}", mounted.path().display());
    let own = [
        PATIENCE,
        ("spark.ferrodml.library", env!("CARGO_BIN_EXE_ferrodml")),
        ("spark.hadoop.fs.viewfs.mounttable.test.link./data", &mount),
    ];
    let spark = Spark::new(settings(MASTER, true, &[TINY, &own].concat()), temporary.path().into());
    let cluster = Cluster::new(Faulty(spark), 1 << 30);
    checks::operators(&cluster);
    checks::sorting_trees_and_frames(&cluster);
    checks::long_lineages(&cluster);
    checks::parfor(&cluster);
    checks::files(&cluster, shared.path(), shared.path().to_str().unwrap());
    checks::files(&cluster, mounted.path(), "viewfs://test/data");

    let script = "print(sum(exp(rand(rows=4, cols=3) %*% matrix(\"13 13 13\", 3, 1))))";
    let panic = crate::engine::run_on(&cluster.0, script, Options { plans_tiny_work: true, ..Options::default() });
    let error = panic.failure.unwrap().error;
    assert!(
        error.kind() == ErrorKind::Cluster && error.message().starts_with("internal error on an executor"),
        "{error}"
    );

    checks::matrix_cases(&cluster, std::env::var("MATRIX_STEP").map_or(25, |step| step.parse().unwrap()));
    checks::random_programs(&cluster, 3);
    assert_eq!(executors(temporary.path()).len(), 2);
    drop(cluster);
    assert_nothing_is_left(temporary.path());
}

#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn training_survives_a_killed_executor_and_an_interrupt_leaves_nothing() {
    let temporary = tempfile::tempdir().unwrap();
    let script = format!("{}\nwhile (sum(X^2) > 0) X = -X", scripts::TRAINING);
    let mut process = command()
        .args(["-s", &script, "--spark", MASTER, "--memory", "4M", "--spark-conf", &[PATIENCE.0, PATIENCE.1].join("=")])
        .arg("--temp-dir")
        .arg(temporary.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let wanted = run(scripts::TRAINING, Options::default()).printed;
    let (mut lines, mut got) = (BufReader::new(process.stdout.take().unwrap()).lines(), String::new());
    for line in lines.by_ref().take(wanted.lines().count()).map(|line| line.unwrap()) {
        if line.starts_with("lmCG") {
            signal("-KILL", &executors(temporary.path())[0]);
        }
        got += &(line + "\n");
    }
    signal("-INT", &process.id().to_string());
    assert!(!process.wait().unwrap().success());
    assert_eq!(difference(&wanted, &got, 1e-7), None);
    assert_nothing_is_left(temporary.path());
}

/// One executor of one core comes, so a task that outlived its job would block all others.
#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn an_executor_that_comes_on_demand_stops_killed_tasks_and_fits_its_container() {
    const CONTAINER_MIB: usize = 640 + 384;
    let temporary = tempfile::tempdir().unwrap();
    let properties = [
        PATIENCE,
        ("spark.ferrodml.library", env!("CARGO_BIN_EXE_ferrodml")),
        ("spark.executor.instances", "0"),
        ("spark.dynamicAllocation.enabled", "true"),
        ("spark.dynamicAllocation.maxExecutors", "6"),
        // The whole heap is resident, as it comes to be on Kubernetes.
        ("spark.executor.extraJavaOptions", "-Xms640m -XX:+AlwaysPreTouch"),
    ];
    let builder =
        Engine::builder().spark("local-cluster[1,1,640]").execution(Execution::Spark).temp_dir(temporary.path());
    let engine =
        properties.iter().fold(builder, |builder, &(key, value)| builder.spark_conf(key, value)).build().unwrap();
    let run = |script: &str, options: RunOptions| {
        engine.compile(Source::text(script)).unwrap().run_with([], options).map(drop)
    };

    let mut plan = String::new();
    let options = RunOptions::new().on_print(|_| {}).explain(Explain::Text, |text| plan += text);
    run("X = rand(rows=6000, cols=200); print(sum(X))", options).unwrap();
    assert!(plan.contains("6000 x 200 in 6 blocks"), "{plan}");

    let executor = Path::new("/proc").join(&executors(temporary.path())[0]);
    let is_working = || {
        let is_ours =
            |task: &std::path::PathBuf| fs::read(task.join("comm")).is_ok_and(|name| name == b"ferrodml-task\n");
        entries(&executor.join("task")).iter().any(is_ours)
    };
    let comes_to_rest = || (0..1200).inspect(|_| thread::sleep(Duration::from_millis(50))).any(|_| !is_working());
    let endless =
        "R = matrix(0, 2, 1); parfor (i in 1:2) { x = i; while (x > 0) x = x %% 7 + 1; R[i, 1] = x }; print(sum(R))";
    let in_kernels = "print(max(exp(rand(rows=1e6, cols=900) %*% rand(rows=900, cols=900))))";
    for script in [endless, in_kernels] {
        assert!(comes_to_rest());
        let mut looks = 0;
        let has_worked_a_while = || {
            looks += usize::from(is_working());
            looks > 10
        };
        let error = run(script, RunOptions::new().cancel_if(has_worked_a_while)).unwrap_err();
        assert_eq!(error.kind(), ferrodml::ErrorKind::Cancelled);
    }
    assert!(comes_to_rest());

    // Twice the native memory, so that blocks go to disk and come back.
    let larger = "X = rand(rows=30000, cols=1000, min=1, max=2); while (FALSE) {}
        if (min(X) < 1) stop('low'); while (FALSE) {}
        if (max(X) > 2) stop('high')";
    run(larger, RunOptions::new()).unwrap();
    let status = fs::read_to_string(executor.join("status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<usize>().unwrap() <= CONTAINER_MIB << 10, "{peak} kB");
}

/// Two executors have 34 cores, which is more than dynamic allocation is expected to bring.
#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn executors_that_come_late_are_counted() {
    let temporary = tempfile::tempdir().unwrap();
    let properties = [
        PATIENCE,
        ("spark.ferrodml.library", env!("CARGO_BIN_EXE_ferrodml")),
        ("spark.executor.instances", "0"),
        ("spark.executor.cores", "17"),
        ("spark.dynamicAllocation.enabled", "true"),
    ];
    let spark = Spark::new(settings("local-cluster[2,17,1024]", true, &properties), temporary.path().into());
    let cluster = Cluster::new(spark, 1 << 30);
    let has_blocks = |count: usize| {
        let log = cluster.run("print(max(rand(rows=5000, cols=1000)))").log;
        log.iter().any(|line| line.ends_with(&format!("in {count} blocks")))
    };
    assert!(has_blocks(32));
    // Spark asks for another executor once tasks have waited for a second.
    let comes_after = |rounds: u64| {
        let work = format!("x = 0; for (j in 1:{rounds}) x = x + sin(j); R[i, 1] = x");
        cluster.printed(&format!("R = matrix(0, 34, 1); parfor (i in 1:34) {{ {work} }}; print(sum(R))"));
        has_blocks(34)
    };
    assert!((1..=30).any(|attempt| comes_after(attempt * 1_000_000)));
}

/// The test stands in for Kubernetes' API server, and reads the first pod that Spark asks for.
#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn a_pod_is_as_large_as_configured_and_its_heap_leaves_room() {
    let (listener, (sender, pods)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let master = format!("k8s://http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let head: Vec<_> =
                request.by_ref().lines().map_while(|line| line.ok().filter(|line| !line.is_empty())).collect();
            let len = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let body = std::io::read_to_string(request.take(len.unwrap_or(0))).unwrap_or_default();
            let status = if body.is_empty() { "404 Not Found" } else { "201 Created" };
            _ = write!(
                &stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            _ = body.contains(r#""kind":"Pod""#).then(|| sender.send(body));
        }
    });
    let properties = [
        "spark.executor.memory=2g",
        "spark.kubernetes.container.image=none",
        "spark.kubernetes.executor.enableApiWatcher=false",
        "spark.kubernetes.executor.enableApiPolling=false",
        "spark.driver.host=127.0.0.1",
        "spark.ui.enabled=false",
    ];
    let temporary = tempfile::tempdir().unwrap();
    let mut process = command()
        .args(["-s", "print(sum(rand(rows=9, cols=9)))", "--spark", &master, "-exec", "spark"])
        .args(properties.iter().flat_map(|property| ["--spark-conf", property]))
        .arg("--temp-dir")
        .arg(temporary.path())
        // The client must use nothing that this machine knows of real clusters.
        .envs(["KUBERNETES_AUTH_TRYKUBECONFIG", "KUBERNETES_AUTH_TRYSERVICEACCOUNT"].map(|name| (name, "false")))
        .envs(["SPARK_LOCAL_IP", "NO_PROXY"].map(|name| (name, "127.0.0.1")))
        .spawn()
        .unwrap();
    let pod = pods.recv_timeout(Duration::from_secs(120));
    process.kill().and_then(|()| process.wait()).unwrap();
    let pod = pod.unwrap();
    assert!(pod.contains(r#""memory":"2432Mi""#) && pod.contains(r#""SPARK_EXECUTOR_MEMORY","value":"768m""#), "{pod}");
    assert_nothing_is_left(temporary.path());
}

#[test]
#[ignore = "needs Spark in SPARK_HOME"]
fn an_unreachable_master_is_named() {
    let master = format!("spark://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let ended = run_script("print(sum(rand(rows=9, cols=9)))", &["--spark", &master, "-exec", "spark"]);
    ended.assert_says(1, &["cannot reach the Spark master", &master, "main.dml:1"]);
}

#[test]
fn spark_is_looked_for_only_when_it_is_needed_and_allowed() {
    let run = |flags: &[&str]| {
        let script = ["-s", "print(sum(seq(1, 1e6)))", "--spark", "local"];
        Ended::from(command().env("SPARK_HOME", "/no/spark").args(script).args(flags).output().unwrap())
    };
    assert_eq!(run(&[]).printed(), run(&["--memory", "2M", "-exec", "singlenode"]).printed());
    for flags in [["--memory", "2M"], ["-exec", "spark"]] {
        run(&flags).assert_says(1, &["SPARK_HOME: /no/spark is no installation of Spark"]);
    }
    run(&["--spark-conf", "memory"]).assert_says(2, &["KEY=VALUE"]);
    run(&["--spark-conf", "spark.ferrodml.blockRows=0"]).assert_says(2, &["spark.ferrodml.blockRows must be"]);
}

fn signal(name: &str, process: &str) {
    assert!(Command::new("sh").args(["-c", "kill \"$@\"", "sh", name, process]).status().unwrap().success());
}

/// The ids and command lines of the processes that name a test's own folder.
fn processes(folder: &Path) -> Vec<(String, String)> {
    let process = |path: std::path::PathBuf| {
        let words = String::from_utf8_lossy(&fs::read(path.join("cmdline")).ok()?).into_owned();
        words.contains(folder.to_str()?).then_some((path.file_name()?.to_str()?.into(), words))
    };
    entries("/proc".as_ref()).into_iter().filter_map(process).collect()
}

fn executors(folder: &Path) -> Vec<String> {
    processes(folder).into_iter().filter(|(_, words)| words.contains("ExecutorBackend")).map(|(id, _)| id).collect()
}

fn assert_nothing_is_left(folder: &Path) {
    let is_clean = |_: &u32| {
        thread::sleep(Duration::from_millis(100));
        processes(folder).is_empty() && entries(folder).is_empty()
    };
    assert!((0..600).any(|round| is_clean(&round)), "{:?} {:?}", processes(folder), entries(folder));
}
