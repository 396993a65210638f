//! Text to tokens. What is no token becomes an invalid one, which the parser reports when it gets there.

use crate::ast::InfixOp;
use crate::token::{Bracket, Fault, Kind, Token};
use crate::{FileId, Problem, Span};

/// The tokens of `text`, of which the last is [`Kind::End`], and the warnings about it.
pub fn tokenize(file: FileId, text: &str) -> (Vec<Token>, Vec<Problem>) {
    let start = text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len();
    let mut lexer = Lexer { file, text, at: start, warnings: Vec::new() };
    let mut tokens: Vec<Token> = Vec::new();
    loop {
        let starts_line = lexer.skip_space() || tokens.is_empty();
        let Some((kind, span)) = lexer.token() else { break };
        tokens.push(Token { kind, span, starts_line, closer: None });
    }
    pair_brackets(&mut tokens);
    // Just after the last token, so that an error there shows a line of code.
    let end = tokens.last().map_or(0, |last| last.span.end);
    tokens.push(Token { kind: Kind::End, span: Span { file, start: end, end }, starts_line: true, closer: None });
    (tokens, lexer.warnings)
}

/// The name of each `$name` in a script.
pub fn argument_names(text: &str) -> impl Iterator<Item = &str> {
    let (tokens, mut end_of_name) = (tokenize(FileId(0), text).0, None);
    let arguments = tokens.into_iter().filter(move |token| {
        let is_element = token.kind == Kind::Argument && end_of_name == Some(token.span.start);
        end_of_name = (is_element || token.kind == Kind::Name).then_some(token.span.end);
        token.kind == Kind::Argument && !is_element
    });
    arguments.map(|token| &text[token.span.start as usize + 1..token.span.end as usize])
}

/// Applies the escapes of a string. A doubled backslash stays doubled, and its second half may start an escape.
pub fn unescape(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut characters = raw.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.peek().copied().filter(|_| character == '\\').and_then(escaped) {
            Some(meant) => {
                characters.next();
                text.push(meant);
            }
            None => text.push(character),
        }
    }
    text
}

fn escaped(letter: char) -> Option<char> {
    match letter {
        'b' => Some('\u{8}'),
        't' => Some('\t'),
        'n' => Some('\n'),
        'f' => Some('\u{c}'),
        'r' => Some('\r'),
        '"' | '\'' => Some(letter),
        _ => None,
    }
}

/// Pairing them once lets the parser look past a bracket in constant time.
fn pair_brackets(tokens: &mut [Token]) {
    let (mut blocks, mut groups) = (Vec::new(), Vec::new());
    for position in 0..tokens.len() {
        let kind = tokens[position].kind;
        let is_brace = matches!(kind, Kind::Open(Bracket::Curly) | Kind::Close(Bracket::Curly));
        if is_brace {
            // No expression holds a brace, so what is open now stays unclosed.
            groups.clear();
        }
        let open = if is_brace { &mut blocks } else { &mut groups };
        if let Kind::Open(_) = kind {
            open.push(position);
        } else if let Kind::Close(_) = kind
            && let Some(opener) = open.pop()
        {
            tokens[opener].closer = Some(position as u32);
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

struct Lexer<'a> {
    file: FileId,
    text: &'a str,
    at: usize,
    warnings: Vec<Problem>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn skip_while(&mut self, belongs: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| belongs(byte)).count();
    }

    fn span(&self, start: usize, end: usize) -> Span {
        Span { file: self.file, start: start as u32, end: end as u32 }
    }

    /// Passes space and comments, and tells whether a line ended in them.
    fn skip_space(&mut self) -> bool {
        let start = self.at;
        loop {
            match self.rest() {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => self.at += 1,
                [b'#', ..] => self.skip_while(|byte| byte != b'\n' && byte != b'\r'),
                [b'/', b'*', ..] => match self.text[self.at + 2..].find("*/") {
                    Some(length) => self.at += length + 4,
                    None => break,
                },
                [b'.', b'\r' | b'\n', ..] => {
                    let warning = Problem::new(self.span(self.at, self.at + 1), "this `.` is ignored");
                    self.warnings.push(*warning.with_help("remove it, or write `;` to end the statement").with_fix(""));
                    self.at += 1;
                }
                _ => break,
            }
        }
        self.text[start..self.at].contains(['\n', '\r'])
    }

    fn token(&mut self) -> Option<(Kind, Span)> {
        let start = self.at;
        let kind = match self.rest() {
            [] => return None,
            [b'"' | b'\'', ..] => return Some(self.string()),
            [b'a'..=b'z' | b'A'..=b'Z', ..] => self.word(),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [b'$', first, ..] if first.is_ascii_alphanumeric() => {
                self.at += 1;
                self.skip_while(|byte| if first.is_ascii_digit() { byte.is_ascii_digit() } else { is_word_byte(byte) });
                Kind::Argument
            }
            [b'/', b'*', ..] => {
                self.at = self.text.len();
                return Some((Kind::Invalid(Fault::UnclosedComment), self.span(start, start + 2)));
            }
            rest => {
                let (kind, length) = sign(rest);
                self.at = self.text.ceil_char_boundary(start + length);
                kind
            }
        };
        Some((kind, self.span(start, self.at)))
    }

    fn word(&mut self) -> Kind {
        let start = self.at;
        self.skip_while(is_word_byte);
        if let [b':', b':', b'a'..=b'z' | b'A'..=b'Z', ..] = self.rest() {
            self.at += 2;
            self.skip_while(is_word_byte);
            return Kind::QualifiedName;
        }
        while matches!(self.rest(), [b'.', next, ..] if is_word_byte(*next)) {
            self.at += 1;
            self.skip_while(is_word_byte);
        }
        Kind::of_word(&self.text[start..self.at])
    }

    fn number(&mut self) -> Kind {
        self.skip_while(|byte| byte.is_ascii_digit());
        let end_of_int = self.at;
        if let [b'.', ..] = self.rest() {
            self.at += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.rest() {
            self.at += 2;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        if self.at == end_of_int { Kind::Int } else { Kind::Double }
    }

    fn string(&mut self) -> (Kind, Span) {
        let (start, quote) = (self.at, self.rest()[0]);
        let mut unknown_escape = None;
        self.at += 1;
        loop {
            self.skip_while(|byte| byte != quote && byte != b'\\');
            let mut characters = self.text[self.at..].chars();
            match (characters.next(), characters.next()) {
                (Some('\\'), Some(letter)) => {
                    let end = self.at + 1 + letter.len_utf8();
                    if letter != '\\' && escaped(letter).is_none() {
                        unknown_escape.get_or_insert(self.span(self.at, end));
                    }
                    self.at = end;
                }
                (Some('\\') | None, _) => {
                    self.at = self.text.len();
                    return (Kind::Invalid(Fault::UnclosedString), self.span(start, start + 1));
                }
                (Some(_), _) => break,
            }
        }
        self.at += 1;
        match unknown_escape {
            Some(escape) => (Kind::Invalid(Fault::UnknownEscape), escape),
            None => (Kind::String, self.span(start, self.at)),
        }
    }
}

/// The operator or punctuation that `rest` starts with, and its length.
fn sign(rest: &[u8]) -> (Kind, usize) {
    match rest {
        [b'%', b'*', b'%', ..] => (Kind::Infix(InfixOp::Product), 3),
        [b'%', b'/', b'%', ..] => (Kind::Infix(InfixOp::Quotient), 3),
        [b'%', b'%', ..] => (Kind::Infix(InfixOp::Remainder), 2),
        [b'<', b'-', ..] => (Kind::Arrow, 2),
        [b'+', b'=', ..] => (Kind::PlusEquals, 2),
        [b'<', b'=', ..] => (Kind::Infix(InfixOp::LessEqual), 2),
        [b'>', b'=', ..] => (Kind::Infix(InfixOp::GreaterEqual), 2),
        [b'=', b'=', ..] => (Kind::Infix(InfixOp::Equal), 2),
        [b'!', b'=', ..] => (Kind::Infix(InfixOp::NotEqual), 2),
        [b'&', b'&', ..] | [b'|', b'|', ..] => (Kind::Invalid(Fault::DoubledOperator), 2),
        [b'^', ..] => (Kind::Infix(InfixOp::Power), 1),
        [b'*', ..] => (Kind::Infix(InfixOp::Multiply), 1),
        [b'/', ..] => (Kind::Infix(InfixOp::Divide), 1),
        [b'+', ..] => (Kind::Infix(InfixOp::Add), 1),
        [b'-', ..] => (Kind::Infix(InfixOp::Subtract), 1),
        [b'<', ..] => (Kind::Infix(InfixOp::Less), 1),
        [b'>', ..] => (Kind::Infix(InfixOp::Greater), 1),
        [b'&', ..] => (Kind::Infix(InfixOp::And), 1),
        [b'|', ..] => (Kind::Infix(InfixOp::Or), 1),
        [b'!', ..] => (Kind::Not, 1),
        [b'=', ..] => (Kind::Equals, 1),
        [b':', ..] => (Kind::Colon, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b';', ..] => (Kind::Semicolon, 1),
        [b'(', ..] => (Kind::Open(Bracket::Round), 1),
        [b'[', ..] => (Kind::Open(Bracket::Square), 1),
        [b'{', ..] => (Kind::Open(Bracket::Curly), 1),
        [b')', ..] => (Kind::Close(Bracket::Round), 1),
        [b']', ..] => (Kind::Close(Bracket::Square), 1),
        [b'}', ..] => (Kind::Close(Bracket::Curly), 1),
        _ => (Kind::Invalid(Fault::StrayCharacter), 1),
    }
}
