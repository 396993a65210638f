//! Long, deep and damaged scripts.

use ferrodml_syntax::MAX_NESTING;

use crate::parse;

fn with_large_stack(test: fn()) {
    std::thread::Builder::new().stack_size(64 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn every_kind_of_nesting_stops_at_the_limit() {
    with_large_stack(|| {
        let expressions = [("(", ")"), ("f(", ")"), ("X[", "]"), ("[", "]"), ("-", ""), ("!", ""), ("2^", "")];
        let expressions = expressions.map(|(open, close)| ("x = ", open, "1", close));
        let statements = [("if (a) {", "}"), ("while (a) ", "")].map(|(open, close)| ("", open, "x = 1", close));
        for (start, open, core, close) in expressions.into_iter().chain(statements) {
            let errors = |depth| parse(&format!("{start}{}{core}{}", open.repeat(depth), close.repeat(depth))).errors;
            assert_eq!(errors(MAX_NESTING), [], "{open}");
            for depth in [MAX_NESTING + 1, 20 * MAX_NESTING] {
                let messages: Vec<_> = errors(depth).into_iter().map(|error| error.message).collect();
                assert_eq!(messages, ["this is nested deeper than the limit of 1000 levels"], "{open}");
            }
        }
    });
}

#[test]
fn length_is_not_depth() {
    let sum = format!("x = 1{}", " + 2 * y".repeat(20_000));
    let ladder = format!("if (a) x = 1{}", " else if (b) x = 2".repeat(20_000));
    for (text, statements) in [(sum, 1), (ladder, 1), ("x = y\n[a, b] = f()\n".repeat(20_000), 40_000)] {
        let parsed = parse(&text);
        assert_eq!((parsed.errors.len(), parsed.script.statements.len()), (0, statements));
    }
}

#[test]
fn damaged_scripts_give_few_errors_at_valid_places() {
    const SCRIPT: &str = "source(\"a.dml\") as a\nf = function(matrix[double] X, int k = 2) return (double s) {\n  \
        s = -sum(X[1:k, ] %*% t(X)) ^ 2.5e1 /* é */\n}\nn = ifdef($n, 3); # ü\n[u, V[1]] <- a::g(n, by='x\\t')\n\
        parfor (i in seq(1, n), check=0) if (!u | i <= 2) u += [1, 2] else while (TRUE) { print(as.scalar(u)) }\n";
    let alphabet: Vec<char> = SCRIPT.chars().chain("\\.$&“\r\0\u{feff}".chars()).collect();
    assert_eq!(parse(SCRIPT).errors, []);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10_000 {
        let mut characters: Vec<char> = SCRIPT.chars().collect();
        for _ in 0..random.usize(1..6) {
            let start = random.usize(..=characters.len());
            let longest = if random.u8(..8) == 0 { characters.len() } else { 3 };
            let end = characters.len().min(start + random.usize(..=longest));
            let added: Vec<_> = (0..random.usize(..3)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            characters.splice(start..end, added);
        }
        let text = String::from_iter(characters);
        let parsed = parse(&text);
        assert!(parsed.errors.len() <= 10);
        for problem in parsed.errors.iter().chain(&parsed.warnings) {
            assert!(text.get(problem.span.range()).is_some(), "{text:?}: {problem:?}");
        }
    }
}
