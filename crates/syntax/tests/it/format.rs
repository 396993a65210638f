//! The formatter: its style, and that it keeps the tree and the comments of any script.

use std::path::{Path, PathBuf};

use ferrodml_syntax::format;

use crate::parse;

/// The tree without its spans.
fn tree(text: &str) -> String {
    let shown = format!("{:?}", parse(text).script);
    shown.split("Span { file: FileId(0), ").map(|part| part.split_once(" }").map_or(part, |(_, rest)| rest)).collect()
}

#[track_caller]
fn formatted(text: &str) -> String {
    let once = format(text).unwrap_or_else(|problems| panic!("{problems:?} in:\n{text}"));
    assert_eq!(tree(&once), tree(text), "{text}");
    assert_eq!(format(&once).unwrap(), once, "{text}");
    for mark in ["#", "/*"] {
        assert_eq!(once.matches(mark).count(), text.matches(mark).count(), "{text}");
    }
    once
}

#[test]
fn spaces_follow_the_style() {
    for (text, expected) in [
        ("x<-a+-b*( c ^ - 2 )%*%t (Y);y+=! z|x< -1;;", "x = a + -b * (c^-2) %*% t(Y)\ny += !z | x < -1\n"),
        ("X [1 : n,]=Y[ ,j]+Z[,]+L$a$b [2]", "X[1:n, ] = Y[, j] + Z[, ] + L$a$b[2]\n"),
        ("[a,b]<-m::f(x , k = [1,2], s='a  b')", "[a, b] = m::f(x, k=[1, 2], s='a  b')\n"),
        ("setwd ('d');source ('a.dml')as a;n=ifdef( $n,-1 )", "setwd('d')\nsource('a.dml') as a\nn = ifdef($n, -1)\n"),
        ("parfor(i in(1):n,check = 0){}", "parfor (i in (1):n, check=0) {}\n"),
        ("x = f(1); - max(2, g(y);).\n", "x = f(1) - max(2, g(y))\n"),
        (
            "f=function(int k=g(a = 1))return(matrix [double]Y){return;}",
            "f = function(int k = g(a=1)) return (matrix[double] Y) {\n  return\n}\n",
        ),
        (" \n\t", ""),
    ] {
        assert_eq!(formatted(text), expected);
    }
}

#[test]
fn blocks_comments_and_the_authors_breaks_are_indented() {
    let text = "\n\n#!top  \nx=1 # why\n## Doc.\nf = function(int a,\n int b)\nreturn (int c)\n{\n\n\tif (a)\n{ c=1 }\n\
        else\nif (b &\na) c=2\nelse { # none\n\n\n c=g(1\n, h(2,\n3) /* three */\n)\n\n\n# last\n\n}\n}\n\
        while (x) for (i in 1:2) {\nnext; [a] = f()\n}\nif (x) # yes\n{\n}\n\n\n/* end\n  */";
    let expected = "#!top
x = 1 # why

## Doc.
f = function(int a,
    int b)
    return (int c) {
  if (a) {
    c = 1
  } else if (b &
      a)
    c = 2
  else { # none
    c = g(1,
      h(2,
        3) /* three */
    )

    # last
  }
}

while (x) for (i in 1:2) {
  next
  [a] = f()
}
if (x) # yes
{}

/* end
  */
";
    assert_eq!(formatted(text), expected);
}

#[test]
fn long_lines_break_at_their_loosest_seams() {
    let [a, b, c] = ["a", "b", "c"].map(|letter| letter.repeat(50));
    for (text, expected) in [
        (format!("x = f({a}, g({b}, {c}))"), format!("x = f({a},\n  g({b}, {c}))\n")),
        (format!("x = {a} + {b} * {c}"), format!("x = {a}\n  + {b} * {c}\n")),
        (format!("{a} = {b} + {c}"), format!("{a} =\n  {b} + {c}\n")),
        (format!("if ({a}) f({b}, {c})"), format!("if ({a})\n  f({b}, {c})\n")),
        (format!("if ({a}) f({b}) else f({c})"), format!("if ({a}) f({b})\nelse f({c})\n")),
        (format!("f({a}, {b}) # {c}"), format!("f({a}, {b}) # {c}\n")),
        (format!("f('{a}{b}{c}', 1)"), format!("f('{a}{b}{c}',\n  1)\n")),
    ] {
        assert_eq!(formatted(&text), expected);
    }
    let sum = formatted(&format!("x = 1{}", " + 2 * y".repeat(20_000)));
    assert!(sum.lines().all(|line| line.len() <= 120));
}

#[test]
fn the_mark_the_line_ends_and_the_strings_stay() {
    assert_eq!(formatted("\u{feff}x=1\r\ny='a\n b'\nz=2"), "\u{feff}x = 1\r\ny = 'a\n b'\r\nz = 2\r\n");
    assert_eq!(formatted("x=1 # a\ry=2"), "x = 1 # a\ry = 2\r");
}

#[test]
fn a_script_with_errors_gives_them() {
    assert_eq!(format("x = (1").unwrap_err(), parse("x = (1").errors);
}

#[test]
fn any_gap_may_hold_comments_and_breaks() {
    const SCRIPT: &str = "source ( 'a' ) as a f = function ( matrix [ double ] X , int k = - 2 ) return ( double s ) { \
        s <- - sum ( X [ 1 : k , ] %*% t ( X ) ) ^ 2. ; return ; } n = ifdef ( $n , 3 ) [ u , V [ 1 ] ] <- a::g ( n , by \
        = L$a [ , 2 ] ) ; parfor ( i in seq ( 1 , n ) , check = 0 ) if ( ! u | i < - 2 ) u += [ 1 , 2 ] else if ( u ) \
        { } else while ( TRUE ) { if ( u ) if ( n ) break ; else next ; else { print ( u ) ; } }";
    let wide = format!(" /* {} */ ", "é".repeat(50));
    let gaps = ["\n", "\n\n\n", " # c\n", "\n# c\n\n", " /* c */ ", "\n/* c\n*/", "\r\n", "\t", &wide];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let rarity = random.usize(1..12);
        let mut gap = || gaps.get(random.usize(..rarity * gaps.len())).copied().unwrap_or(" ");
        formatted(&SCRIPT.split(' ').flat_map(|word| [gap(), word]).collect::<String>());
    }
}

fn scripts_in(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| scripts_in(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|ending| ending == "dml").then(|| path.into())),
    }
}

/// `MORE_SCRIPTS` may name a further folder, such as that of SystemDS's scripts.
#[test]
fn every_script_keeps_its_tree_and_settles_at_once() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let own = ["tests/cases", "library", "examples"].map(|folder| repository.join(folder));
    for folder in own.into_iter().chain(std::env::var_os("MORE_SCRIPTS").map(PathBuf::from)) {
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        let texts = scripts_in(&folder).into_iter().map(read).filter(|text| parse(text).errors.is_empty());
        let count = texts.inspect(|text| drop(formatted(text))).count();
        println!("{count} scripts in {}", folder.display());
        assert!(count > 0);
    }
}
