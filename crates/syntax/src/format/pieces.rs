//! The tokens and comments of a script, each with the rules for its place. The tree tells where statements end.

use super::gaps::Gap;
use super::spacing::{Seam, Word};
use crate::ast::{Script, Statement, StatementKind};
use crate::token::{Bracket, Keyword, Kind, Token};
use crate::{FileId, Problem};

/// Pieces refer to each other by position, and to a statement by that of its first piece.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub text: &'a str,
    pub role: Role,
    pub start: Start,
    pub is_spaced: bool,
    pub seam: Option<Seam>,
    pub is_comment: bool,
}

/// What decides the indentation of a piece that starts a line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Statement {
        parent: Option<usize>,
    },
    /// A brace or an `else` of this statement.
    Aligned(usize),
    Continuation {
        statement: usize,
        opener: Option<usize>,
        in_header: bool,
    },
    /// The closing bracket for this opening one.
    Closer(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    SameLine,
    /// On a new line, unless this piece is on the current one.
    WithPiece(usize),
    NewLine,
    AfterBlankLine,
}

pub(super) struct Row<'a> {
    pub pieces: Vec<Piece<'a>>,
    pub line_end: Option<&'static str>,
    text: &'a str,
    /// Without the semicolons.
    tokens: Vec<Token>,
    at: usize,
    /// Whether the last token ended a function.
    after_function: bool,
}

pub(super) fn of(text: &str) -> Result<Row<'_>, Vec<Problem>> {
    let parsed = crate::parse(FileId(0), text);
    if !parsed.errors.is_empty() {
        return Err(parsed.errors);
    }
    let mut tokens = crate::tokenize(FileId(0), text).0;
    tokens.retain(|token| token.kind != Kind::Semicolon);
    let mut row = Row { pieces: Vec::new(), line_end: None, text, tokens, at: 0, after_function: false };
    row.script(&parsed.script);
    Ok(row)
}

impl<'a> Row<'a> {
    /// What formatting must leave as it is.
    pub fn meaning(&self) -> impl Iterator<Item = (&'a str, Option<Role>)> {
        self.pieces.iter().map(|piece| (piece.text, Some(piece.role).filter(|_| !piece.is_comment)))
    }

    fn token(&self) -> Token {
        self.tokens[self.at]
    }

    fn script(&mut self, script: &Script) {
        let (mut functions, mut imports) = (script.functions.iter().peekable(), script.imports.iter().peekable());
        let mut statements = script.statements.iter().peekable();
        while self.token().kind != Kind::End {
            let here = self.token().span.start;
            if let Some(statement) = statements.next_if(|statement| statement.span.start == here) {
                let first = self.on_own_line(None);
                self.rest_of_statement(statement, first);
                continue;
            }
            let first = self.on_own_line(None);
            if let Some(function) = functions.next_if(|function| function.header.start == here) {
                self.set_apart(first);
                self.words(first, Some(function.header.end), true);
                self.body(&function.body, first, first);
                self.after_function = true;
            } else {
                let import = imports.next_if(|import| import.span.start == here);
                self.words(first, import.map(|import| import.span.end), false);
            }
        }
        self.comments(Role::Statement { parent: None });
    }

    /// Puts a blank line above a function and the comments that belong to it.
    fn set_apart(&mut self, mut first: usize) {
        let is_line_of_comment = |piece: &Piece| piece.is_comment && piece.start != Start::SameLine;
        while self.pieces[first].start == Start::NewLine && first > 0 && is_line_of_comment(&self.pieces[first - 1]) {
            first -= 1;
        }
        self.pieces[first].start = Start::AfterBlankLine;
    }

    fn rest_of_statement(&mut self, statement: &Statement, first: usize) {
        let mut headed = |body| {
            self.words(first, None, true);
            self.body(body, first, first)
        };
        match &statement.kind {
            StatementKind::While { body, .. } => _ = headed(body),
            StatementKind::For(header) => _ = headed(&header.body),
            StatementKind::If { branches, otherwise } => {
                let (mut has_braces, mut branch) = (headed(&branches[0].1), first);
                let mut later = branches[1..].iter();
                while self.token().kind == Kind::Keyword(Keyword::Else) {
                    branch = match has_braces {
                        true => self.joined(Role::Aligned(first)),
                        false => self.clause(Role::Aligned(first), branch, Seam::Else),
                    };
                    let Some((_, body)) = later.next() else {
                        self.body(otherwise, first, branch);
                        break;
                    };
                    self.joined(Role::Aligned(first));
                    self.words(first, None, true);
                    has_braces = self.body(body, first, branch);
                }
            }
            _ => self.words(first, Some(statement.span.end), false),
        }
    }

    /// Adds the body that follows the header that starts at `header`, and tells whether it has braces.
    fn body(&mut self, body: &[Statement], owner: usize, header: usize) -> bool {
        let inner = Role::Statement { parent: Some(owner) };
        if self.token().kind != Kind::Open(Bracket::Curly) {
            let first = self.clause(inner, header, Seam::Clause);
            self.rest_of_statement(&body[0], first);
            return false;
        }
        let opener = self.joined(Role::Aligned(owner));
        for statement in body {
            let first = self.on_own_line(Some(owner));
            self.rest_of_statement(statement, first);
        }
        self.comments(inner);
        if let Some(top) = self.pieces[opener + 1..].iter_mut().find(|piece| piece.start != Start::SameLine) {
            top.start = Start::NewLine;
        }
        let start = if self.pieces.len() == opener + 1 { Start::SameLine } else { Start::NewLine };
        self.push(Role::Aligned(owner), start, false, None);
        true
    }

    /// Adds the tokens of a statement after its first, up to `end` or else until a bracket closes the last open one.
    fn words(&mut self, statement: usize, end: Option<u32>, in_header: bool) {
        // Only the header of a function has an end that is given. Its own brackets hold parameters.
        let is_definition = in_header && end.is_some();
        let mut before = Word::Plain(self.tokens[self.at - 1].kind);
        let mut open = Vec::from_iter(matches!(before, Word::Plain(Kind::Open(_))).then_some(statement));
        let mut follows_break = false;
        while self.token().kind != Kind::End && end.is_none_or(|end| self.token().span.start < end) {
            let kind = self.token().kind;
            let word = Word::of(kind, before, open.len() > usize::from(is_definition));
            let opener = open.last().copied().filter(|_| !is_definition || open.len() > 1);
            let inside = Role::Continuation { statement, opener, in_header };
            let line_ends = self.comments(inside);
            let is_broken = line_ends > 0 || follows_break;
            let stays = !is_broken || (word.clings_to(before) && !self.follows_comment());
            // A comma that starts a line goes to the end of the line before.
            follows_break = is_broken && stays && kind == Kind::Comma;
            let seam = word.seam_after(before, open.len());
            let role = if let Kind::Close(_) = kind { open.pop().map_or(inside, Role::Closer) } else { inside };
            let start = if stays { Start::SameLine } else { Start::NewLine };
            let position = self.push(role, start, word.is_spaced_from(before), seam);
            match kind {
                Kind::Open(_) => open.push(position),
                Kind::Close(_) if end.is_none() && open.is_empty() => break,
                _ => {}
            }
            before = word;
        }
    }

    fn on_own_line(&mut self, parent: Option<usize>) -> usize {
        let role = Role::Statement { parent };
        let line_ends = self.comments(role);
        let start = self.start_after(line_ends.max(1), role);
        self.push(role, start, true, None)
    }

    /// Adds a token that goes on the line before it, unless a comment ends that.
    fn joined(&mut self, role: Role) -> usize {
        let is_broken = self.comments(role) > 0 && self.follows_comment();
        self.push(role, if is_broken { Start::NewLine } else { Start::SameLine }, true, None)
    }

    /// Adds a token that may share its line with the piece `leader`.
    fn clause(&mut self, role: Role, leader: usize, seam: Seam) -> usize {
        let start = if self.comments(role) > 0 { Start::NewLine } else { Start::WithPiece(leader) };
        self.push(role, start, true, Some(seam))
    }

    fn follows_comment(&self) -> bool {
        self.pieces.last().is_some_and(|last| last.is_comment)
    }

    /// Adds the comments before the next token, and gives the number of line ends between them and it.
    fn comments(&mut self, role: Role) -> usize {
        let from = self.at.checked_sub(1).map_or(0, |last| self.tokens[last].span.end as usize);
        let to = if self.token().kind == Kind::End { self.text.len() } else { self.token().span.start as usize };
        let gap = Gap::of(&self.text[from..to]);
        self.line_end = self.line_end.or(gap.first_line_end);
        for (line_ends, text) in gap.comments {
            let start = self.start_after(line_ends.max(self.pieces.is_empty().into()), role);
            self.pieces.push(Piece { text, role, start, is_spaced: true, seam: None, is_comment: true });
        }
        gap.line_ends
    }

    fn start_after(&mut self, line_ends: usize, role: Role) -> Start {
        match line_ends {
            0 => Start::SameLine,
            _ if std::mem::take(&mut self.after_function) => Start::AfterBlankLine,
            2.. if matches!(role, Role::Statement { .. }) => Start::AfterBlankLine,
            _ => Start::NewLine,
        }
    }

    /// Adds the next token.
    fn push(&mut self, role: Role, start: Start, is_spaced: bool, seam: Option<Seam>) -> usize {
        let Token { kind, span, .. } = self.token();
        let text = if kind == Kind::Arrow { "=" } else { &self.text[span.range()] };
        let is_spaced = is_spaced || self.follows_comment();
        self.pieces.push(Piece { text, role, start, is_spaced, seam, is_comment: false });
        self.at += 1;
        self.pieces.len() - 1
    }
}
