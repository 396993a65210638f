//! The texts of a compilation: the script, the modules that it sources, and the library files that it reaches.

mod foreign;
mod resolve;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferrodml_error::{Error, ErrorKind, error};
use ferrodml_ir::Diagnostic;
use ferrodml_library::FORM_PREFIXES;
pub use ferrodml_library::{self as bundled, plain_name};
use ferrodml_syntax::{FileId, Parsed, Problem, ast};
pub(crate) use resolve::OWN_GRAD;
pub use resolve::{CallForm, Definition, Overloads, native_names, native_signature};
use rustc_hash::FxHashMap;

/// The compiler's only way to the file system.
pub trait Files: Send + Sync {
    fn read(&self, path: &Path) -> io::Result<String>;

    /// One spelling for all the paths of a file, or nothing if there is no such file.
    fn identify(&self, path: &Path) -> Option<PathBuf>;

    /// Whether the data at `path` is known to be a matrix.
    fn holds_matrix(&self, path: &Path) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    User,
    /// From the `builtin` folder of a SystemDS library.
    SystemDs,
    Bundled,
}

/// A text, as messages name and quote it.
#[derive(Debug)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
    pub origin: Origin,
    line_starts: std::sync::OnceLock<Vec<usize>>,
}

impl SourceFile {
    /// The line, from 1, that holds a byte.
    pub fn line_of(&self, offset: u32) -> usize {
        self.line_starts().partition_point(|&start| start <= offset as usize)
    }

    /// Where a line, counted from 1, is in the text, without its end.
    pub fn line_range(&self, line: usize) -> std::ops::Range<usize> {
        let start = self.line_starts()[line - 1];
        start..self.text[start..].find(['\n', '\r']).map_or(self.text.len(), |length| start + length)
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let ends = self.text.match_indices(['\n', '\r']).filter(|&(at, _)| !self.text[at..].starts_with("\r\n"));
            std::iter::once(0).chain(ends.map(|(at, _)| at + 1)).collect()
        })
    }
}

struct Module {
    file: Arc<SourceFile>,
    functions: FxHashMap<Arc<str>, Arc<ast::Function>>,
    imports: FxHashMap<Arc<str>, FileId>,
    /// Kept from the parse until they are followed.
    pending_imports: Vec<ast::Import>,
    is_broken: bool,
}

pub struct Sources {
    pub files: Arc<dyn Files>,
    /// The `scripts` folder of a SystemDS installation.
    library: Option<PathBuf>,
    modules: Vec<Module>,
    /// By identity, or for bundled files by a path that no file has.
    loaded: FxHashMap<PathBuf, FileId>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The `parfor` loops whose `mode` asks for Spark.
    pub remote_loops: Vec<ferrodml_syntax::Span>,
}

impl Sources {
    pub const MAIN: FileId = FileId(0);

    pub fn new(files: Arc<dyn Files>, library: Option<PathBuf>) -> Self {
        Self {
            files,
            library,
            modules: Vec::new(),
            loaded: FxHashMap::default(),
            errors: Vec::new(),
            warnings: Vec::new(),
            remote_loops: Vec::new(),
        }
    }

    /// Loads the script and all that it sources, and gives its statements.
    pub fn load_main(&mut self, name: &str, text: String) -> Vec<ast::Statement> {
        self.load_parsed(ferrodml_syntax::parse(Self::MAIN, &text), name, text, Origin::User)
    }

    /// As [`load_main`](Self::load_main), for a caller that has the tree of `text`.
    pub fn load_parsed(&mut self, parsed: Parsed, name: &str, text: String, origin: Origin) -> Vec<ast::Statement> {
        let statements = self.add(parsed, name.into(), text, origin).1;
        self.follow_imports(Self::MAIN);
        statements
    }

    /// Loads the latest text of a session as the script, and gives its statements and the expression that ends it.
    ///
    /// `earlier` has the names and texts of those before it, newest first. Their functions and modules become the
    /// script's own, unless a later text uses the name. They get the ids that follow the script's.
    pub fn load_interactive<'t>(
        &mut self,
        name: &str,
        text: String,
        earlier: impl Iterator<Item = (&'t str, &'t str)>,
    ) -> (Vec<ast::Statement>, Option<ast::Expr>) {
        let mut parsed = ferrodml_syntax::parse_interactive(Self::MAIN, &text);
        let value = parsed.value.take();
        let statements = self.add(parsed, name.into(), text, Origin::User).1;
        for (name, text) in earlier {
            let id = FileId(self.modules.len() as u32);
            let ast::Script { functions, mut imports, .. } = ferrodml_syntax::parse_interactive(id, text).script;
            self.add(Parsed::default(), name.into(), text.into(), Origin::User);
            let main = &mut self.modules[0];
            for function in functions {
                main.functions.entry(function.name.text.clone()).or_insert(function.into());
            }
            imports.retain(|import| main.pending_imports.iter().all(|later| later.alias.text != import.alias.text));
            main.pending_imports.extend(imports);
        }
        self.follow_imports(Self::MAIN);
        (statements, value)
    }

    /// The `source` aliases of one file, with the modules that they stand for.
    pub fn imports(&self, file: FileId) -> impl Iterator<Item = (&Arc<str>, FileId)> {
        self.module(file).imports.iter().map(|(alias, &module)| (alias, module))
    }

    pub fn texts(&self) -> Vec<Arc<SourceFile>> {
        self.modules.iter().map(|module| module.file.clone()).collect()
    }

    pub fn file(&self, id: FileId) -> &SourceFile {
        &self.module(id).file
    }

    /// Whether the file lies in the folder of `--library`, however it was reached.
    pub fn is_from_systemds(&self, id: FileId) -> bool {
        let Some(library) = &self.library else { return false };
        let Some(identity) = self.files.identify(Path::new(&self.file(id).name)) else { return false };
        // A folder has no identity, so each tail of the path is tried in the library.
        let tails = identity.ancestors().skip(1).filter_map(|folder| identity.strip_prefix(folder).ok());
        tails.filter_map(|tail| self.files.identify(&library.join(tail))).any(|found| found == identity)
    }

    /// The functions of one file, in the order of the text.
    pub fn definitions(&self, file: FileId) -> Vec<Definition> {
        let mut all: Vec<_> = self
            .module(file)
            .functions
            .values()
            .map(|function| Definition { file, function: function.clone() })
            .collect();
        all.sort_by_key(|definition| definition.function.name.span);
        all
    }

    fn module(&self, id: FileId) -> &Module {
        &self.modules[id.0 as usize]
    }

    fn parse(&mut self, name: String, text: String, origin: Origin) -> (FileId, Vec<ast::Statement>) {
        let parsed = ferrodml_syntax::parse(FileId(self.modules.len() as u32), &text);
        self.add(parsed, name, text, origin)
    }

    fn add(&mut self, parsed: Parsed, name: String, text: String, origin: Origin) -> (FileId, Vec<ast::Statement>) {
        let id = FileId(self.modules.len() as u32);
        let is_broken = !parsed.errors.is_empty();
        self.errors.extend(parsed.errors.into_iter().map(diagnose));
        if origin == Origin::User {
            self.warnings.extend(parsed.warnings.into_iter().map(diagnose));
        }
        let mut functions = FxHashMap::default();
        for function in parsed.script.functions {
            let name = function.name.clone();
            if functions.insert(name.text.clone(), Arc::new(function)).is_some() {
                let error = error!(Name, "the function `{}` is defined twice in this file", name.text);
                self.errors.push(Diagnostic::at(error.with_help("rename or remove one of them"), name.span));
            }
        }
        let file = Arc::new(SourceFile { name, text, origin, line_starts: Default::default() });
        self.modules.push(Module {
            file,
            functions,
            imports: FxHashMap::default(),
            pending_imports: parsed.script.imports,
            is_broken,
        });
        (id, parsed.script.statements)
    }

    /// Loads what `first` and every file loaded after it source.
    fn follow_imports(&mut self, first: FileId) {
        let mut next = first.0 as usize;
        while let Some(module) = self.modules.get_mut(next) {
            let origin = module.file.origin;
            for import in std::mem::take(&mut module.pending_imports) {
                if let Err(error) = self.import(next, &import, origin) {
                    self.errors.push(Diagnostic::at(error, import.span));
                    self.modules[next].is_broken = true;
                }
            }
            next += 1;
        }
    }

    fn import(&mut self, into: usize, import: &ast::Import, origin: Origin) -> Result<(), Error> {
        let path = Path::new(import.directory.as_deref().unwrap_or("")).join(&*import.path);
        let beside = Path::new(&self.modules[into].file.name).parent().map(|folder| folder.join(&path));
        let file = self.locate(&path, beside.filter(|_| origin != Origin::Bundled), origin)?;
        match self.modules[into].imports.insert(import.alias.text.clone(), file) {
            Some(earlier) if earlier != file => {
                Err(error!(Name, "`{}` already stands for {}", import.alias.text, self.file(earlier).name)
                    .with_help("choose another alias"))
            }
            _ => Ok(()),
        }
    }

    /// Finds and parses a sourced file. Its own imports are left pending.
    fn locate(&mut self, path: &Path, beside: Option<PathBuf>, from: Origin) -> Result<FileId, Error> {
        let plain = path.strip_prefix(".").unwrap_or(path);
        let in_library = plain.strip_prefix("scripts").unwrap_or(plain);
        let mut places = vec![path.to_owned(), Path::new("scripts").join(path)];
        places.extend(self.library.iter().map(|library| library.join(in_library)));
        if from != Origin::Bundled
            && let Some(found) = places.iter().find_map(|place| self.load_file(place, Origin::User))
        {
            return found;
        }
        if let Some(file) = bundled::files().find(|file| Path::new(file.path) == in_library) {
            return Ok(self.load_bundled(file));
        }
        if let Some(found) = beside.and_then(|place| self.load_file(&place, Origin::User)) {
            return found;
        }
        let error = error!(File, "cannot find the module {}", path.display());
        let help = match ferrodml_ops::closest(&in_library.to_string_lossy(), bundled::files().map(|file| file.path)) {
            Some(near) if in_library.starts_with("nn") => {
                format!("did you mean {near}? `--library DIR` gives SystemDS's own modules")
            }
            _ if self.library.is_none() && plain != in_library => {
                "`--library DIR` names the `scripts` folder of SystemDS".into()
            }
            _ => "a relative path starts at the working directory, or else beside the file that sources it".into(),
        };
        Err(error.with_help(help))
    }

    /// Nothing if there is no such file.
    fn load_file(&mut self, path: &Path, origin: Origin) -> Option<Result<FileId, Error>> {
        let identity = self.files.identify(path)?;
        if let Some(&id) = self.loaded.get(&identity) {
            return Some(Ok(id));
        }
        let text = self.files.read(path).map_err(|cause| error!(File, "cannot read {}: {cause}", path.display()));
        Some(text.map(|text| {
            let id = self.parse(path.display().to_string(), text, origin).0;
            *self.loaded.entry(identity).or_insert(id)
        }))
    }

    /// The file that the rules for `grad` count as part of.
    pub fn file_of_rules(&mut self) -> FileId {
        self.load_bundled(bundled::file_defining("no_derivative", true).expect("the library has the helpers of rules"))
    }

    fn load_bundled(&mut self, file: bundled::File) -> FileId {
        let name = format!("<library>/{}", file.path);
        if let Some(&id) = self.loaded.get(Path::new(&name)) {
            return id;
        }
        let id = self.parse(name.clone(), file.text.into(), Origin::Bundled).0;
        *self.loaded.entry(name.into()).or_insert(id)
    }
}

fn diagnose(problem: Problem) -> Diagnostic {
    let error = Error::new(ErrorKind::Syntax, problem.message);
    Diagnostic::at(if let Some(help) = problem.help { error.with_help(help) } else { error }, problem.span)
}
