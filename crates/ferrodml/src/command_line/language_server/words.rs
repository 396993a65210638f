//! What the tokens alone tell of a text. That holds while it is half typed, when its tree has gaps.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_compiler::sources::Sources;
use ferrodml_syntax::ast;
use ferrodml_syntax::token::{self, Bracket, Fault, Keyword, Kind, Token};

/// Tokens are named by their positions.
pub(super) struct Words {
    pub text: Arc<String>,
    tokens: Vec<Token>,
    /// Each function, from its name to its last token.
    functions: Vec<Range<usize>>,
}

/// The call whose brackets hold some place.
pub(super) struct OpenCall<'w> {
    pub function: &'w str,
    /// The name of each argument up to the one at that place, if it has one.
    pub arguments: Vec<Option<&'w str>>,
    /// Whether the place is where an argument starts.
    pub awaits_argument: bool,
}

impl Words {
    pub fn of(text: Arc<String>) -> Self {
        let tokens = ferrodml_syntax::tokenize(Sources::MAIN, &text).0;
        let starts: Vec<_> = token::definitions(&tokens).chain([tokens.len()]).collect();
        let extent = |pair: &[usize]| {
            let brace = tokens[pair[0]..pair[1]].iter().find(|token| token.kind == Kind::Open(Bracket::Curly));
            pair[0]..brace.and_then(|brace| brace.closer).map_or(pair[1], |closer| pair[1].min(closer as usize + 1))
        };
        Self { functions: starts.windows(2).map(extent).collect(), text, tokens }
    }

    pub fn kind(&self, at: usize) -> Kind {
        self.tokens.get(at).map_or(Kind::End, |token| token.kind)
    }

    pub fn bytes(&self, at: usize) -> Range<usize> {
        self.tokens[at].span.range()
    }

    pub fn word(&self, at: usize) -> &str {
        &self.text[self.bytes(at)]
    }

    /// How many tokens start before `offset`.
    pub fn count_before(&self, offset: usize) -> usize {
        self.tokens[..self.tokens.len() - 1].partition_point(|token| (token.span.start as usize) < offset)
    }

    /// The word or string that the cursor is in or at the end of.
    pub fn at(&self, offset: usize) -> Option<usize> {
        let next = self.count_before(offset + 1);
        (next.saturating_sub(2)..next).rev().find(|&at| {
            let is_word = matches!(self.kind(at), Kind::Name | Kind::QualifiedName | Kind::String | Kind::Keyword(_));
            is_word && offset <= self.bytes(at).end
        })
    }

    pub fn is_in_comment_or_string(&self, offset: usize) -> bool {
        let last = self.count_before(offset).checked_sub(1);
        let end = last.map_or(0, |last| self.bytes(last).end);
        match last.map(|last| self.kind(last)) {
            Some(Kind::Invalid(Fault::UnclosedString | Fault::UnclosedComment)) => true,
            Some(kind) if offset < end => kind == Kind::String,
            _ => {
                let mut gap = &self.text[end..offset];
                while let Some(start) = gap.find(['#', '/']) {
                    let comment = &gap[start..];
                    let end = if comment.starts_with('#') { comment.find(['\n', '\r']) } else { comment.find("*/") };
                    let Some(end) = end else { return true };
                    gap = &comment[end + if comment.starts_with('#') { 1 } else { 2 }..];
                }
                false
            }
        }
    }

    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().map(|function| self.word(function.start))
    }

    /// Whether the token names a function, where that is called or defined.
    pub fn is_function(&self, at: usize) -> bool {
        match self.kind(at) {
            Kind::Name if self.kind(at + 1) == Kind::Open(Bracket::Round) => true,
            Kind::Name => self.functions.iter().any(|function| function.start == at),
            kind => kind == Kind::QualifiedName,
        }
    }

    /// A function without its body, which may be broken.
    pub fn header(&self, name: &str) -> Option<ast::Function> {
        let mut function = self.functions.iter().find(|function| self.word(function.start) == name)?.clone();
        let start = self.bytes(function.start).start;
        let end = self.bytes(function.find(|&at| self.kind(at) == Kind::Open(Bracket::Curly))?).end;
        let alone = format!("{}{}}}", " ".repeat(start), &self.text[start..end]);
        ferrodml_syntax::parse(Sources::MAIN, &alone).script.functions.pop()
    }

    /// The alias of the `source` statement that the token belongs to, as its path or its alias.
    pub fn alias_at(&self, at: usize) -> Option<&str> {
        let name = if self.kind(at) == Kind::String { at + 3 } else { at };
        let is_alias = self.kind(name) == Kind::Name && self.kind(name.checked_sub(1)?) == Kind::Keyword(Keyword::As);
        is_alias.then(|| self.word(name))
    }

    /// The tokens that give a variable a value, in the function that holds the token `at`, or else outside of all.
    pub fn bindings(&self, at: usize) -> Vec<usize> {
        let (mut found, mut open) = (Vec::new(), Vec::new());
        let mut functions = self.functions.iter().peekable();
        let own = self.functions.iter().find(|function| function.contains(&at));
        for at in own.map_or(0..self.tokens.len(), |own| own.start + 1..own.end) {
            while functions.next_if(|function| function.end <= at).is_some() {}
            if own.is_none() && functions.peek().is_some_and(|function| function.contains(&at)) {
                continue;
            }
            let (before, after) = (at.checked_sub(1).map_or(Kind::End, |before| self.kind(before)), self.kind(at + 1));
            let is_bound = match self.kind(at) {
                Kind::Open(Bracket::Curly) | Kind::Close(Bracket::Curly) => {
                    open.clear();
                    false
                }
                Kind::Open(_) if self.tokens[at].closer.is_some() => {
                    open.push(at);
                    false
                }
                Kind::Close(_) => {
                    open.pop();
                    false
                }
                Kind::Name => match open[..] {
                    // A call that is not closed yet has its named arguments here.
                    [] => after.is_assignment() && !matches!(before, Kind::Comma | Kind::Open(Bracket::Round)),
                    [opener] if self.kind(opener) == Kind::Open(Bracket::Square) => self.starts_targets(opener),
                    _ => {
                        let is_typed = matches!(before, Kind::ValueType(_) | Kind::Close(Bracket::Square));
                        is_typed || after == Kind::Keyword(Keyword::In)
                    }
                },
                _ => false,
            };
            found.extend(is_bound.then_some(at));
        }
        found
    }

    /// Whether a `[` is that of `[a, b] = f()`, and not that of `X[i, j] = v`.
    fn starts_targets(&self, opener: usize) -> bool {
        let Token { closer, starts_line, .. } = self.tokens[opener];
        closer.is_some_and(|closer| self.kind(closer as usize + 1).is_assignment())
            && (starts_line || !matches!(self.kind(opener - 1), Kind::Name | Kind::Argument))
    }

    /// The innermost call that is open after so many tokens.
    pub fn open_call(&self, count: usize) -> Option<OpenCall<'_>> {
        let (mut depth, mut starts) = (0usize, Vec::new());
        for at in (1..count).rev() {
            match self.kind(at) {
                Kind::Open(Bracket::Curly) | Kind::Close(Bracket::Curly) => return None,
                Kind::Close(_) => depth += 1,
                Kind::Open(_) if depth > 0 => depth -= 1,
                Kind::Comma if depth == 0 => starts.push(at + 1),
                Kind::Open(Bracket::Round) if matches!(self.kind(at - 1), Kind::Name | Kind::QualifiedName) => {
                    starts.push(at + 1);
                    let name = |&start: &usize| (self.kind(start + 1) == Kind::Equals).then(|| self.word(start));
                    let arguments = starts.iter().rev().map(name).collect();
                    return Some(OpenCall {
                        function: self.word(at - 1),
                        arguments,
                        awaits_argument: starts[0] == count,
                    });
                }
                Kind::Open(_) => starts.clear(),
                _ => {}
            }
        }
        None
    }
}
