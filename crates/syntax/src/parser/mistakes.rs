//! The wording of syntax errors. Most mistakes are habits from R, Python or C, and the help names the DML form.

use super::Parser;
use crate::ast::{Call, InfixOp, Target};
use crate::token::{Bracket, Fault, Keyword, Kind, Token};
use crate::{MAX_NESTING, Problem, Span};

const LOOP_FORM: &str = "a loop starts `for (i in 1:n)`";
pub const FUNCTION_FORM: &str = "a function is defined as `f = function(double x) return (double y) { y = 2 * x }`";

impl Parser<'_> {
    pub(super) fn here(&self, message: impl Into<String>) -> Box<Problem> {
        Problem::new(self.token().span, message)
    }

    /// Some code in backticks, cut short if it is long.
    fn quoted(&self, span: Span) -> String {
        const LONGEST: usize = 40;
        let code = self.text_of(span);
        let shown = code[..code.floor_char_boundary(LONGEST)].lines().next().unwrap_or_default();
        format!("`{shown}{}`", if shown.len() < code.len() { "..." } else { "" })
    }

    fn line_number(&self, span: Span) -> usize {
        1 + self.text[..span.start as usize].matches('\n').count()
    }

    /// Whether the token at the cursor follows the one before with no space between.
    pub(super) fn is_joined(&self) -> bool {
        self.previous().span.end == self.token().span.start
    }

    /// The error for the token at the cursor, where `expected` should stand.
    pub(super) fn unexpected(&self, expected: &str) -> Box<Problem> {
        let Token { kind, span, .. } = self.token();
        let found = match kind {
            Kind::Invalid(fault) => return self.invalid_token(fault),
            Kind::End => "the end of the file".into(),
            _ => self.quoted(span),
        };
        self.with_habit(self.here(format!("expected {expected}, found {found}")))
    }

    fn with_habit(&self, problem: Box<Problem>) -> Box<Problem> {
        match self.habit() {
            Some(help) => problem.with_help(help),
            None => problem,
        }
    }

    /// The DML for what the tokens around the cursor mean in another language.
    fn habit(&self) -> Option<&'static str> {
        let (before, here) = (self.text_of(self.previous().span), self.text_of(self.token().span));
        let after = self.text_of(self.token_at(self.at + 1).span);
        Some(match (before, here, after) {
            ("*", "*", _) => "a power is written `a ^ b`",
            ("/", "/", _) | (_, "/", "/") => "a comment starts with `#`, and whole division is `a %/% b`",
            ("==" | "!=", "=", _) | ("<", ">", _) => "equality is `==`, and its opposite is `!=`",
            (_, "=", "<" | ">") => "the comparisons are written `<=` and `>=`",
            ("-", ">", _) | (_, "-", ">") => "assignment goes to the left: `name = value`",
            ("<", "<-", _) | (_, "<", "<-") => "a function cannot set outer variables: give the value as a result",
            (_, "and", _) => "write `&` for \"and\"",
            (_, "or", _) => "write `|` for \"or\"",
            ("not", _, _) => "write `!` for \"not\"",
            ("if" | "while", _, _) => "the condition goes in parentheses: `if (x > 0) { ... }`",
            ("for" | "parfor", _, _) => LOOP_FORM,
            (",", ")" | "]", _) => "remove the last comma",
            (_, ":", _) if self.token_at(self.at + 1).starts_line => "a body goes in braces: `if (x > 0) { ... }`",
            (_, ":", _) => "`a:b` stands only in an index or a loop header: `seq(a, b)` makes the column of numbers",
            (_, "<-", _) if self.in_brackets => "`<-` is always an assignment: to compare, write `x < -1` with a space",
            (_, "=", _) if self.in_brackets => "`=` assigns: to compare, write `==`",
            (_, "=" | "<-", _) => "a statement makes one assignment: write `b = c` and then `a = b`",
            _ if self.kind() == Kind::Argument && self.is_joined() => "`$name` stands right after the name of a list",
            _ => return None,
        })
    }

    fn invalid_token(&self, fault: Fault) -> Box<Problem> {
        let span = self.token().span;
        let (text, quoted) = (self.text_of(span), self.quoted(span));
        match fault {
            Fault::StrayCharacter => stray_character(span, &self.text[span.range().start..]),
            Fault::DottedName => self.here(format!("{quoted} is not a name: a name cannot contain `.`")).with_help(
                match text.rsplit_once('.') {
                    Some(("as", _)) => "the casts are `as.double`, `as.integer`, `as.logical`, `as.scalar`, \
                                        `as.matrix`, `as.frame` and `as.list`"
                        .into(),
                    Some((matrix, "T")) => format!("the transpose is `t({matrix})`"),
                    Some((matrix, "shape")) => format!("the shape is `nrow({matrix})` by `ncol({matrix})`"),
                    Some(("na", "rm")) => "no function has this option; to drop the gaps of a column `x`, write \
                                           `removeEmpty(target=x, margin=\"rows\", select=!is.nan(x))`"
                        .into(),
                    _ if matches!(self.previous().kind, Kind::Comma | Kind::Open(Bracket::Round))
                        && self.kind_ahead(1) == Kind::Equals =>
                    {
                        "no function has a parameter of this name: `ferrodml doc FUNCTION` lists those it has".into()
                    }
                    _ if self.kind_ahead(1) == Kind::Open(Bracket::Round) => {
                        "there are no methods: call `f(x)`, or `m::f(x)` for a function of the module `m`".into()
                    }
                    _ => format!("write {}", quoted.replacen('.', "_", text.matches('.').count())),
                },
            ),
            Fault::DoubledOperator => self
                .here(format!("there is no {quoted} operator"))
                .with_help(format!("write `{}`, which evaluates both sides", &text[1..]))
                .with_fix(&text[1..]),
            Fault::UnknownEscape => self.here(format!("{quoted} is not an escape")).with_help(
                r#"the escapes are `\b`, `\t`, `\n`, `\f`, `\r`, `\"`, `\'` and `\\`; in a path, write `/`"#,
            ),
            Fault::UnclosedString => {
                self.here("this string is never closed").with_help(format!("end it with {quoted}"))
            }
            Fault::UnclosedComment => self.here("this comment is never closed").with_help("end it with `*/`"),
        }
    }

    /// An error just after a string of several lines, in a file whose quotes do not pair up, starts at that string.
    pub(super) fn runaway_string(&self) -> Option<Box<Problem>> {
        let last = self.token_at(self.tokens.len().saturating_sub(2));
        let string = self.previous();
        let runs_on = string.kind == Kind::String && self.text_of(string.span).contains('\n');
        (runs_on && last.kind == Kind::Invalid(Fault::UnclosedString)).then(|| {
            Problem::new(Span { end: string.span.start + 1, ..string.span }, "this string is not closed on its line")
                .with_help(format!("it runs on to line {}: add the missing quote", self.line_number(self.token().span)))
        })
    }

    pub(super) fn too_deep(&self) -> Box<Problem> {
        Problem::new(self.previous().span, format!("this is nested deeper than the limit of {MAX_NESTING} levels"))
            .with_help("move inner parts into variables or functions")
    }

    pub(super) fn reserved_word(&self) -> Box<Problem> {
        self.here(format!("{} is a reserved word, so it cannot be a name", self.quoted(self.token().span)))
    }

    /// The error for the token at the cursor, which should have closed `opener`.
    pub(super) fn not_closed(&self, opener: Token, bracket: Bracket) -> Box<Problem> {
        let (opening, closing) = (bracket.opening(), bracket.closing());
        let problem = self.unexpected(closing);
        if problem.help.is_some()
            || matches!(self.kind(), Kind::Invalid(_) | Kind::Close(Bracket::Round | Bracket::Square))
        {
            problem
        } else if opener.closer.is_some() {
            problem.with_help("an operator or a comma may be missing before it")
        } else {
            let help = format!("add {closing} after {}", self.quoted(self.previous().span));
            Problem::new(opener.span, format!("this {opening} is never closed")).with_help(help)
        }
    }

    /// The error for a `{` before the cursor that nothing closes, if there is one.
    pub(super) fn unclosed_brace(&self) -> Option<Box<Problem>> {
        let is_brace = |token: &&Token| token.kind == Kind::Open(Bracket::Curly);
        let unclosed = self.tokens[..self.at].iter().rposition(|token| is_brace(&token) && token.closer.is_none())?;
        let problem = Problem::new(self.tokens[unclosed].span, "this `{` is never closed");

        // The `}` that is missing is more likely that of an inner block, which then took the one meant for this.
        let mut indentation = 0;
        let mut open = Vec::new();
        for (position, token) in self.tokens[..self.at].iter().enumerate() {
            if token.starts_line {
                indentation = self.text[..token.span.start as usize]
                    .bytes()
                    .rev()
                    .take_while(|byte| b" \t".contains(byte))
                    .count();
            }
            if position > unclosed && is_brace(&token) {
                open.push((token.span, indentation));
            } else if token.kind == Kind::Close(Bracket::Curly)
                && let Some((inner, _)) = open.pop().filter(|&(_, inner)| token.starts_line && indentation < inner)
            {
                let line = self.line_number(inner);
                return Some(problem.with_help(format!("by the indentation, the block on line {line} lacks its `}}`")));
            }
        }
        Some(problem.with_help("add `}` where the block ends"))
    }

    pub(super) fn not_at_top_level(&mut self) -> Box<Problem> {
        if let Some(cause) = self.unclosed_brace() {
            return self.give_up(cause);
        }
        let what = if self.at_function() { "a function definition".into() } else { self.quoted(self.token().span) };
        self.here(format!("{what} belongs at the top level of the file"))
            .with_help("move it out of every function, loop and `if`")
    }

    pub(super) fn no_statement(&self) -> Box<Problem> {
        match self.kind() {
            Kind::Keyword(Keyword::Else) => self
                .here("this `else` has no `if`")
                .with_help("if the branch before it has several statements, put them in braces"),
            Kind::Close(bracket) => self.here(format!("this {} has no {}", bracket.closing(), bracket.opening())),
            Kind::Keyword(Keyword::Function) => self.unexpected("a statement").with_help(FUNCTION_FORM),
            Kind::ValueType(_) => {
                self.unexpected("a statement").with_help("a variable is not declared: assigning to it creates it")
            }
            Kind::Semicolon => self.unexpected("a statement").with_help("`;` may only follow a statement"),
            Kind::QualifiedName => self.module_variable(),
            Kind::Colon | Kind::Comma | Kind::Equals | Kind::Arrow | Kind::Infix(_) => {
                self.with_habit(self.here(format!("{} cannot stand here", self.quoted(self.token().span))))
            }
            _ => self.unexpected("a statement"),
        }
    }

    /// The error for a statement that starts with `target` and does not assign to it.
    pub(super) fn no_assignment(&self, target: &Target) -> Box<Problem> {
        let (word, shown) = (self.text_of(target.span), self.quoted(target.span));
        let code = shown.trim_matches('`');
        let operator = self.text_of(self.token().span);
        let both = self.token().span.to(self.token_at(self.at + 1).span);
        let no_such_statement = |help: &str| Problem::new(target.span, format!("DML has no {shown}")).with_help(help);
        match (word, self.kind(), self.kind_ahead(1)) {
            ("continue", ..) => no_such_statement("write `next`").with_fix("next"),
            ("repeat" | "do", ..) => no_such_statement("write `while (condition) { ... }`"),
            ("def", ..) => no_such_statement(FUNCTION_FORM),
            ("import", ..) => no_such_statement("a module is loaded by `source(\"file.dml\") as m`"),
            (_, Kind::Infix(_), Kind::Equals) => Problem::new(both, format!("there is no `{operator}=` operator"))
                .with_help(format!("write `{code} = {code} {operator} (...)`")),
            (_, sign @ Kind::Infix(InfixOp::Add | InfixOp::Subtract), second) if sign == second => {
                Problem::new(both, format!("there is no `{operator}{operator}` operator"))
                    .with_help(format!("write `{code} = {code} {operator} 1`"))
            }
            (_, Kind::Open(Bracket::Square), _) => self.index_of_expression(target.span),
            (_, Kind::Infix(InfixOp::Equal), _) => {
                self.unexpected("`=`").with_help("`==` compares: to assign, write `=`").with_fix("=")
            }
            _ if self.token().starts_line => Problem::new(target.span, format!("{shown} alone is not a statement"))
                .with_help(format!("to see its value, write `print({code})`")),
            _ => self.unexpected(&format!("`=` or `(` after {shown}")).or_help("a statement assigns or calls"),
        }
    }

    /// The error for what follows a call that stands alone, if it cannot be the next statement.
    pub(super) fn after_call_statement(&self, call: &Call) -> Option<Box<Problem>> {
        let name = &call.function;
        if matches!(&*name.text, "elif" | "elsif" | "elseif") && self.kind() == Kind::Open(Bracket::Curly) {
            return Some(
                Problem::new(name.span, format!("DML has no `{}`", name.text))
                    .with_help("write `else if`")
                    .with_fix("else if"),
            );
        }
        self.kind().is_assignment().then(|| {
            Problem::new(call.span, "a call cannot be assigned to")
                .with_help("cells are set by index: `X[i, j] = value`")
        })
    }

    pub(super) fn return_with_value(&self) -> Box<Problem> {
        self.here("`return` takes no value").with_help(
            "assign to the variables that the header names in `return (...)`: their last values are the results",
        )
    }

    pub(super) fn no_expression(&self) -> Box<Problem> {
        match self.kind() {
            Kind::Keyword(Keyword::Ifdef) => self.misplaced_ifdef(self.token().span),
            Kind::Keyword(Keyword::If) if !self.token().starts_line => {
                self.unexpected("a value").with_help("`ifelse(condition, a, b)` chooses between two values")
            }
            Kind::Keyword(Keyword::Function) => self.unexpected("a value").with_help(FUNCTION_FORM),
            Kind::ValueType(_) if self.kind_ahead(1) == Kind::Open(Bracket::Round) => {
                self.unexpected("a value").with_help("the casts are `as.integer`, `as.double` and `as.logical`")
            }
            Kind::ValueType(_) => self.reserved_word(),
            Kind::Open(Bracket::Square) => self.here("`[ ]` must hold a value").with_help("the empty list is `list()`"),
            Kind::QualifiedName => self.module_variable(),
            _ => self.unexpected("a value"),
        }
    }

    pub(super) fn no_loop_range(&self) -> Box<Problem> {
        let problem = self.unexpected("`in`");
        if matches!(self.kind(), Kind::Invalid(_)) { problem } else { problem.with_help(LOOP_FORM) }
    }

    fn module_variable(&self) -> Box<Problem> {
        self.here(format!("{} must be called", self.quoted(self.token().span)))
            .with_help("a module gives its functions, not its variables")
    }

    pub(super) fn misplaced_ifdef(&self, keyword: Span) -> Box<Problem> {
        Problem::new(keyword, "`ifdef` must be the whole right side of an assignment")
            .with_help("write `x = ifdef($name, default)` first, and then use `x`")
    }

    pub(super) fn index_of_expression(&self, indexed: Span) -> Box<Problem> {
        self.here("only a name can be indexed")
            .with_help(format!("assign {} to a variable, and index that", self.quoted(indexed)))
    }

    pub(super) fn open_range(&self, range: Span) -> Box<Problem> {
        Problem::new(range, "a range in an index needs both ends")
            .with_help("write them out, as in `X[2:nrow(X), ]`, or leave the side empty for all")
    }

    /// The error for a name that is joined to the number before the cursor and starts no statement: `1L`, `2x`.
    pub(super) fn number_suffix(&self) -> Option<Box<Problem>> {
        let number = self.previous();
        let is_suffix =
            matches!(number.kind, Kind::Int | Kind::Double) && self.kind() == Kind::Name && self.is_joined();
        let starts_statement =
            matches!(self.kind_ahead(1), Kind::Equals | Kind::Arrow | Kind::PlusEquals | Kind::Open(_));
        (is_suffix && !starts_statement).then(|| {
            let span = number.span.to(self.token().span);
            Problem::new(span, format!("{} is not a number", self.quoted(span)))
                .with_help("a number is decimal and has no suffix; a product needs its `*`")
        })
    }
}

/// `rest` is the text from the character on.
fn stray_character(span: Span, rest: &str) -> Box<Problem> {
    let character = rest.chars().next().unwrap_or_default();
    let shown = match character {
        _ if character.is_ascii_graphic() || character.is_alphanumeric() => format!("`{character}`"),
        '“' | '”' | '„' | '‘' | '’' | '−' | '–' | '—' => {
            format!("`{character}` (U+{:04X})", u32::from(character))
        }
        _ => format!("U+{:04X}", u32::from(character)),
    };
    let help = match character {
        '“' | '”' | '„' | '‘' | '’' | '`' => "a string needs straight quotes, `\"` or `'`",
        '−' | '–' | '—' => "write the plain minus sign, `-`",
        '%' => "the remainder is `%%`, whole division `%/%` and the matrix product `%*%`",
        '@' => "the matrix product is `A %*% B`",
        '?' => "`ifelse(condition, a, b)` chooses between two values",
        '~' => "write `!` for \"not\"",
        '\\' => "a statement may run over several lines without a mark",
        '$' => "an argument is `$name` or `$1`",
        _ if character == '_' || character.is_alphabetic() => "a name is an ASCII letter, then letters, digits and `_`",
        _ if character.is_whitespace() => "it looks like a space: replace it with a plain one",
        _ => "remove it",
    };
    let problem = Problem::new(span, format!("the character {shown} cannot stand here")).with_help(help);
    match character {
        '“' | '”' | '„' => straightened(problem, rest, &['“', '”', '"']),
        '‘' | '’' => straightened(problem, rest, &['’', '\'']),
        '−' | '–' | '—' => problem.with_fix("-"),
        '@' => problem.with_fix("%*%"),
        _ if character.is_whitespace() => problem.with_fix(" "),
        _ => problem,
    }
}

/// Extends the problem of an opening quote to the first of `closers` on its line, so that one fix mends both ends.
fn straightened(mut problem: Box<Problem>, rest: &str, closers: &[char]) -> Box<Problem> {
    let opened = problem.span.range().len();
    let line = rest[opened..].lines().next().unwrap_or_default();
    let is_apostrophe = |&(at, closer): &(usize, &str)| line[at + closer.len()..].starts_with(char::is_alphanumeric);
    let end = line.match_indices(closers).find(|found| !is_apostrophe(found));
    let (Some((length, closer)), Some(straight)) = (end, closers.last()) else {
        return problem;
    };
    problem.span.end += (length + closer.len()) as u32;
    problem.with_fix(format!("{straight}{}{straight}", &line[..length]))
}
