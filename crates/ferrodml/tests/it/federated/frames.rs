//! Frames, and their encoders.

use super::Sites;

/// Baku is only at the second site. Each name is rare.
fn people(flags: &[&str]) -> Sites {
    let sites = Sites::new(flags);
    let row = |row: usize| {
        let city = ["Oslo", "Graz", "Lima", "Baku"][row % 3 + usize::from(row >= 60)];
        let age = if row % 10 == 3 { String::new() } else { (20 + row * 7 % 45).to_string() };
        format!("{city},{age},{},Person{} likes {city}\n", row * row % 17, "a".repeat(row))
    };
    for (name, rows) in [("people", 0..100), ("people_a", 0..60), ("people_b", 60..100)] {
        sites.put(&format!("root/{name}.csv"), &format!("city,age,visits,note\n{}", rows.map(row).collect::<String>()));
        sites.put(&format!("root/{name}.csv.mtd"), r#"{"data_type": "frame", "format": "csv", "header": true}"#);
    }
    sites
}

const START: &str = "if ($local) F = read('root/people.csv')
    else F = federated(list($a + '/people_a.csv', $b + '/people_b.csv'), list(list(0, 0), list(60, 4), list(60, 0), list(100, 4)), 'frame')\n";

#[test]
fn encoders_learn_at_the_sites_what_they_would_in_one_place() {
    let sites = people(&[]);
    let specs = [
        "{dummycode: [city], impute: [{name: age, method: global_mean}], bag_of_words: [note]}",
        "{recode: [city, note], omit: [age], bin: [{name: visits, method: equi-width, numbins: 3}]}",
        "{hash: [city, note], K: 7, impute: [{name: age, method: global_mode}]}",
    ];
    for spec in specs {
        let show = "print(toString(local(X), rows=100, cols=200)); print(toString(M, rows=200))";
        sites.agrees(&format!("{START}[X, M] = transformencode(target=F, spec='{spec}')\n{show}"), 1e-12);
    }
    let tokens = "tokenize(target=F, spec='{algo: split, out: count, id_cols: [1], tokenize_col: 4}', max_tokens=5)";
    let more = format!(
        "print(toString(local({tokens}), rows=300)); print(toString(colnames(F))); print(sum(as.matrix(F[55:70, 'visits'])))"
    );
    sites.agrees(&format!("{START}{more}"), 0.0);
    let heights = "{bin: [{name: age, method: equi-height, numbins: 3}], recode: [city, note]}";
    let script = format!("{START}[X, M] = transformencode(target=F, spec='{heights}'); print(toString(M[1:3, 2]))");
    let ended = sites.run(&script);
    ended.assert_says(0, &["bins of equal height need all numbers"]);
    assert_eq!(ended.printed(), sites.run_with(&script, true, &[]).printed());
}

#[test]
fn a_private_frame_tells_no_rare_category_and_no_extreme() {
    let sites = people(&["--privacy", "private-aggregate"]);
    let encode = |spec: &str| {
        format!(
            "{START}[X, M] = transformencode(target=F, spec='{spec}')\nprint(toString(order(target=t(colMeans(X)))))"
        )
    };
    sites.agrees(&encode("{dummycode: [city], impute: [{name: age, method: global_mean}], hash: [note], K: 9}"), 1e-9);
    for (spec, reason) in [
        ("{recode: [city, note]}", "a category or a word is rarer"),
        ("{recode: [city], bag_of_words: [note]}", "a category or a word is rarer"),
        ("{hash: [city, note], K: 2, bin: [{name: age, method: equi-width, numbins: 3}]}", "one row's value"),
    ] {
        let ended = sites.run(&encode(spec));
        ended.assert_says(1, &[reason, "main.dml:3:"]);
        assert!(!ended.stderr.contains("Person"));
    }
    let one = "M = as.frame('Persona likes Graz·1'); X = transformapply(target=F[, 4], spec='{ids: true, dummycode: [1]}', meta=M)";
    sites.run(&format!("{START}{one}\nprint(sum(X * as.matrix(F[, 3])))")).assert_says(1, &["at least 5 rows"]);
    sites.run(&format!("{START}print(toString(F))")).assert_says(1, &["and no cells"]);
}

#[test]
fn shards_must_agree_on_types() {
    let sites = people(&[]);
    sites.put(
        "root/people_b.csv.mtd",
        r#"{"data_type": "frame", "format": "csv", "header": true, "schema": "STRING,FP64,INT32,STRING"}"#,
    );
    sites.run(&format!("{START}print(nrow(F))")).assert_says(1, &["must agree", "people_b.csv has STRING, FP64"]);
}
