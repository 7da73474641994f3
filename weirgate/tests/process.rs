//! Signals and exits, on real child processes.
//!
//! Each test starts this program again as its child. There is no test harness, because the child
//! must own `main` in order to return from it or panic in it.

#[cfg(unix)]
fn main() {
    unix::main();
}

#[cfg(not(unix))]
fn main() {}

#[cfg(unix)]
mod unix {
    use std::future::pending;
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{self, ChildStdout, Command, ExitStatus, Stdio};
    use std::sync::{Arc, mpsc};
    use std::time::Duration;
    use std::{env, io, thread};

    use tokio::runtime::Builder;
    use weirgate::shutdown::{at_exit, at_exit_shared, exit_on_signal};
    use weirgate::{Limiter, Shutdown};

    const ROLE: &str = "WEIRGATE_TEST_CHILD";
    const FLAVOURS: [&str; 2] = ["current-thread", "multi-thread"];
    const SIGINT: i32 = 2;
    const SIGTERM: i32 = 15;

    macro_rules! named {
        ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
    }

    pub fn main() {
        if let Ok(role) = env::var(ROLE) {
            return play(&role);
        }
        let tests = named![
            either_signal_drains_and_then_closes,
            a_second_signal_skips_the_waits_but_not_the_steps,
            cancelling_the_token_stands_in_for_a_signal,
            a_signal_starts_the_lame_duck_and_a_second_ends_it,
            exit_closers_run_newest_first_on_every_way_out,
            an_exit_closers_fault_is_named_and_does_not_stop_the_next,
            a_shared_object_closes_once_and_a_withdrawn_closer_never,
            a_locked_standard_error_does_not_hang_the_exit,
            either_signal_runs_the_exit_closers_and_then_kills,
            a_second_signal_does_not_wait_for_the_exit_closers,
            returning_from_main_does_not_cut_short_the_closers_of_a_signal,
            signals_are_left_to_a_shutdown_only_while_it_listens,
        ];
        let filter = env::args().skip(1).find(|arg| !arg.starts_with('-'));
        for (name, test) in tests {
            if filter.as_ref().is_none_or(|filter| name.contains(filter)) {
                test();
                println!("test {name} ... ok");
            }
        }
    }

    fn either_signal_drains_and_then_closes() {
        for flavour in FLAVOURS {
            for signal in ["INT", "TERM"] {
                let mut child = Child::start(&format!("serve {flavour}"));
                child.expect("ready");
                child.signal(signal);
                child.ends(
                    0,
                    &[
                        "request finished",
                        "requests closed 1 0",
                        "database closed 0 0",
                    ],
                );
            }
        }
    }

    fn a_second_signal_skips_the_waits_but_not_the_steps() {
        for flavour in FLAVOURS {
            let mut child = Child::start(&format!("stuck {flavour}"));
            child.expect("ready");
            child.signal("TERM");
            child.expect("draining");
            child.signal("INT");
            let steps = [
                "requests interrupted 1 1",
                "jobs closed 0 1",
                "hangs interrupted 0 0",
                "blocks interrupted 0 0",
                "database closed 0 0",
            ];
            child.ends(0, &steps);
        }
    }

    fn cancelling_the_token_stands_in_for_a_signal() {
        Child::start("quit current-thread").ends(0, &["ready", "database closed 0 0"]);
    }

    fn a_signal_starts_the_lame_duck_and_a_second_ends_it() {
        for flavour in FLAVOURS {
            let mut child = Child::start(&format!("lame-duck {flavour}"));
            child.expect("ready");
            child.signal("TERM");
            child.expect("stopping; admitted: true, token fired: false");
            child.signal("TERM");
            child.ends(0, &["requests closed 0 0", "database closed 0 0"]);
        }
    }

    fn exit_closers_run_newest_first_on_every_way_out() {
        for (way, code) in [
            ("return", 0),
            ("panic", 101),
            ("exit", 3),
            ("exit-in-task", 4),
        ] {
            Child::start(&format!("leave {way}")).ends(code, &["newer", "older"]);
        }
    }

    fn an_exit_closers_fault_is_named_and_does_not_stop_the_next() {
        let errors = Child::start("faults").ends(0, &["survivor"]);
        for fault in [
            r#""fails" failed: disk full"#,
            r#""panics" panicked: boom"#,
            r#""hangs" timed out"#,
            r#""exits" timed out"#,
        ] {
            assert!(errors.contains(fault), "no {fault} in {errors}");
        }
    }

    fn a_shared_object_closes_once_and_a_withdrawn_closer_never() {
        Child::start("share").ends(0, &["back again", "between", "first place"]);
    }

    fn a_locked_standard_error_does_not_hang_the_exit() {
        Child::start("lock-stderr").ends(5, &["survivor"]);
    }

    fn either_signal_runs_the_exit_closers_and_then_kills() {
        for (name, signal) in [("INT", SIGINT), ("TERM", SIGTERM)] {
            let mut child = Child::start("await-signal quick");
            child.expect("ready");
            child.signal(name);
            child.dies_of(signal, &["newer", "older"]);
        }
    }

    fn a_second_signal_does_not_wait_for_the_exit_closers() {
        let mut child = Child::start("await-signal hang");
        child.expect("ready");
        child.signal("TERM");
        child.expect("newer");
        child.signal("INT");
        child.dies_of(SIGINT, &[]);
    }

    fn returning_from_main_does_not_cut_short_the_closers_of_a_signal() {
        let mut child = Child::start("await-signal return");
        child.expect("ready");
        child.signal("TERM");
        child.dies_of(SIGTERM, &["newer", "older"]);
    }

    fn signals_are_left_to_a_shutdown_only_while_it_listens() {
        for flavour in FLAVOURS {
            let mut child = Child::start(&format!("both {flavour}"));
            child.expect("ready");
            child.signal("TERM");
            child.expect("database closed 0 0");
            child.signal("INT");
            child.dies_of(SIGINT, &["exit closer"]);
        }
    }

    /// The parent's end of a child process.
    struct Child {
        process: process::Child,
        output: BufReader<ChildStdout>,
    }

    impl Child {
        fn start(role: &str) -> Self {
            let mut process = Command::new(env::current_exe().unwrap())
                .env(ROLE, role)
                .env("RUST_BACKTRACE", "0")
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            let output = BufReader::new(process.stdout.take().unwrap());
            Self { process, output }
        }

        fn expect(&mut self, expected: &str) {
            let mut line = String::new();
            self.output.read_line(&mut line).unwrap();
            assert_eq!(line.trim_end(), expected);
        }

        fn signal(&self, name: &str) {
            let kill = format!("kill -s {name} {}", self.process.id());
            assert!(
                Command::new("sh")
                    .args(["-c", &kill])
                    .status()
                    .unwrap()
                    .success()
            );
        }

        fn ends(self, code: i32, lines: &[&str]) -> String {
            self.ends_as(ExitStatus::from_raw(code << 8), lines)
        }

        fn dies_of(self, signal: i32, lines: &[&str]) {
            self.ends_as(ExitStatus::from_raw(signal), lines);
        }

        /// Checks the rest of the output and the status, and returns standard error.
        fn ends_as(mut self, status: ExitStatus, lines: &[&str]) -> String {
            let output = io::read_to_string(self.output.by_ref()).unwrap();
            let ended = self.process.wait_with_output().unwrap();
            let errors = String::from_utf8(ended.stderr).unwrap();
            assert_eq!(output.lines().collect::<Vec<_>>(), lines, "{errors}");
            assert_eq!(ended.status, status, "{errors}");
            errors
        }
    }

    /// The child's `main`.
    fn play(role: &str) {
        // A child that hangs fails its test and is not left behind.
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(20));
            process::abort();
        });
        match role.split_once(' ').unwrap_or((role, "")) {
            ("leave", way) => leave(way),
            ("await-signal", closer) => await_signal(closer),
            ("faults", _) => leave_with_faults(),
            ("share", _) => leave_with_shared_objects(),
            ("lock-stderr", _) => {
                at_exit("survivor", || println!("survivor"));
                at_exit("fails", || Err::<(), _>("disk full"));
                let _locked = io::stderr().lock();
                process::exit(5);
            }
            (service, flavour) => {
                let mut runtime = match flavour {
                    "current-thread" => Builder::new_current_thread(),
                    _ => Builder::new_multi_thread(),
                };
                runtime
                    .enable_all()
                    .build()
                    .unwrap()
                    .block_on(serve(service));
            }
        }
    }

    async fn serve(service: &str) {
        let mut shutdown = Shutdown::builder().timeout(Duration::MAX);
        if service == "lame-duck" {
            shutdown = shutdown.lame_duck(Duration::MAX);
        }
        let shutdown = shutdown.step_timeout(Duration::MAX).build();
        let token = shutdown.token();
        let requests = Limiter::new(2, 0);
        let pause = || tokio::time::sleep(Duration::from_millis(10));
        let until_closed = |limiter: Limiter| async move {
            while !limiter.stats().closed {
                pause().await;
            }
        };
        shutdown.on_close("database", pause).unwrap();

        match service {
            "serve" => {
                let closed = until_closed(requests.clone());
                let request = async {
                    closed.await;
                    println!("request finished");
                };
                requests.submit(request).detach();
                shutdown.register("requests", requests).unwrap();
            }
            "stuck" => {
                shutdown
                    .on_close("blocks", async || block_for_ever())
                    .unwrap();
                shutdown.on_close("hangs", pending::<()>).unwrap();
                let jobs = Limiter::new(1, 0);
                jobs.submit(pending::<()>()).detach();
                shutdown.register("jobs", jobs).unwrap();

                requests.submit(pending::<()>()).detach();
                let finishes = requests.submit(until_closed(requests.clone()));
                tokio::spawn(async {
                    finishes.await.unwrap();
                    println!("draining");
                });
                shutdown.register("requests", requests).unwrap();
            }
            "lame-duck" => {
                shutdown.register("requests", requests.clone()).unwrap();
                let shutdown = shutdown.clone();
                tokio::spawn(async move {
                    while !shutdown.is_stopping() {
                        pause().await;
                    }
                    // Time for a shutdown that wrongly went ahead to show it.
                    pause().await;
                    let admitted = requests.run(pause()).await.is_ok();
                    let fired = token.is_cancelled();
                    println!("stopping; admitted: {admitted}, token fired: {fired}");
                });
            }
            "both" => {
                at_exit("exit closer", || println!("exit closer"));
                exit_on_signal();
            }
            _ => token.cancel(),
        }

        let stopped = shutdown.run_on_signal();
        println!("ready");
        for step in tokio::spawn(stopped).await.unwrap().steps() {
            let drained = step.drained.unwrap_or_default();
            println!(
                "{} {} {} {}",
                step.name, step.outcome, drained.finished, drained.aborted
            );
        }
        if service == "both" {
            pending().await
        }
    }

    fn await_signal(closer: &str) {
        let (hangs, returns) = (closer == "hang", closer == "return");
        let (let_main_return, may_return) = mpsc::channel();
        at_exit("older", || println!("older"));
        let newer = let_main_return.clone();
        at_exit("newer", move || {
            if returns {
                newer.send(()).unwrap();
                thread::sleep(Duration::from_millis(100));
            }
            println!("newer");
            if hangs {
                block_for_ever();
            }
        })
        .timeout(Duration::MAX);
        exit_on_signal();
        exit_on_signal(); // does nothing
        println!("ready");
        may_return.recv().unwrap();
    }

    fn leave(way: &str) {
        at_exit("older", || println!("older"));
        at_exit("newer", || {
            // A fresh thread can start a runtime, even if the exit came from within another.
            let runtime = Builder::new_current_thread().build().unwrap();
            runtime.block_on(async { println!("newer") });
        });
        match way {
            "return" => {}
            "panic" => panic!("main gave up"),
            "exit" => process::exit(3),
            _ => {
                let runtime = Builder::new_multi_thread().build().unwrap();
                let _ = runtime.block_on(runtime.spawn(async { process::exit(4) }));
            }
        }
    }

    fn leave_with_faults() {
        let soon = Duration::from_millis(100);
        at_exit("survivor", || println!("survivor"));
        at_exit("fails", || Err::<(), _>("disk full"));
        at_exit::<()>("panics", || panic!("boom"));
        at_exit("hangs", block_for_ever).timeout(soon);
        at_exit::<()>("exits", || process::exit(9)).timeout(soon);
    }

    fn leave_with_shared_objects() {
        let say = |text: &&str| println!("{text}");
        let (twice, returning) = (Arc::new("first place"), Arc::new("back again"));
        at_exit_shared("twice", twice.clone(), say);
        let withdrawn = at_exit_shared("withdrawn", returning.clone(), |_| println!("withdrawn"));
        let same = at_exit_shared("same", returning.clone(), say);
        at_exit("between", || println!("between")).timeout(Duration::MAX);
        at_exit_shared("twice again", twice, |_| println!("second place"));
        assert!(withdrawn.withdraw());
        at_exit_shared("returning", returning, say);
        assert!(!same.withdraw());
    }

    fn block_for_ever() {
        loop {
            thread::park();
        }
    }
}
