"""`ferrodml lsp`, through a real client. `|` in a text marks the cursor."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

import ferrodml

pytest_lsp = pytest.importorskip("pytest_lsp", reason="it needs Python 3.11")
pytest_asyncio = pytest.importorskip("pytest_asyncio")
types = pytest.importorskip("lsprotocol.types")

SERVER = [sys.executable, "-m", "ferrodml", "lsp"]


def position(text, offset):
    *above, line = text[:offset].split("\n")
    return types.Position(len(above), len(line.encode("utf-16-le")) // 2)


def offset(text, position):
    lines = text.split("\n")
    start = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
    return sum(len(line) + 1 for line in lines[: position.line]) + len(start)


def marked(text, span):
    return text[offset(text, span.start) : offset(text, span.end)]


def edited(text, edits):
    (edit,) = edits
    return text[: offset(text, edit.range.start)] + edit.new_text + text[offset(text, edit.range.end) :]


def environment(folder):
    package = str(Path(ferrodml.__file__).parent.parent)
    return {**os.environ, "PYTHONPATH": package, "HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def document(self, name="main.dml"):
        return types.TextDocumentIdentifier((self.folder / name).as_uri())

    async def diagnostics(self, name="main.dml"):
        """The next that are published for a file."""
        uri = self.document(name).uri
        self.client.diagnostics.pop(uri, None)
        async with asyncio.timeout(60):
            while uri not in self.client.diagnostics:
                await asyncio.sleep(0.005)
        return list(self.client.diagnostics[uri])

    async def open(self, text, name="main.dml"):
        item = types.TextDocumentItem(self.document(name).uri, "dml", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics(name)

    def change(self, start, end, text, name="main.dml"):
        change = types.TextDocumentContentChangePartial(types.Range(start, end), text)
        document = types.VersionedTextDocumentIdentifier(version=2, uri=self.document(name).uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def ask(self, request, params, text):
        await self.open(text.replace("|", ""))
        place = params(text_document=self.document(), position=position(text, text.index("|")))
        return await getattr(self.client, f"text_document_{request}_async")(place)

    async def hover(self, text):
        found = await self.ask("hover", types.HoverParams, text)
        return found and re.sub(r"`{3,}\w*\n?", "", found.contents.value).strip()

    async def completions(self, text):
        return {item.label: item for item in await self.ask("completion", types.CompletionParams, text)}

    async def parameter(self, text):
        found = await self.ask("signature_help", types.SignatureHelpParams, text)
        signature = found.signatures[found.active_signature]
        return signature.label[slice(*signature.parameters[found.active_parameter].label)]

    async def definition(self, text):
        """The name of the file, and the rest of the line."""
        (found,) = await self.ask("definition", types.DefinitionParams, text)
        path = Path(unquote(urlparse(found.uri).path))
        target = text.replace("|", "") if found.uri == self.document().uri else path.read_text()
        return path.name, target[offset(target, found.range.start) :].split("\n")[0]


@pytest_asyncio.fixture(params=["visual_studio_code", "neovim"])
async def editor(request, tmp_path):
    folder = tmp_path / "my projéct"
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/util.dml").write_text("## Halves.\nhalf = function(double x) return (double y) { y = x / 2 }\n")
    client = await pytest_lsp.ClientServerConfig(SERVER, server_env=environment(tmp_path)).start()
    capabilities = pytest_lsp.client_capabilities(request.param)
    await client.initialize_session(types.InitializeParams(capabilities=capabilities, root_uri=folder.as_uri()))
    yield Editor(client, folder)
    await client.shutdown_session()
    await client.stop()


@pytest.mark.asyncio
async def test_diagnostics_follow_the_typing(editor):
    text = "s = '𐐀𐐀'; print(absent + $n)\r\nA = matrix(0, 2, 3)\r\n"
    (found,) = await editor.open(text)
    assert (marked(text, found.range), found.severity) == ("absent", types.DiagnosticSeverity.Error)
    editor.change(found.range.start, found.range.end, "s")
    assert await editor.diagnostics() == []
    editor.change(types.Position(2, 0), types.Position(99, 99), "B = A %*% A.\n")
    shapes, dot = await editor.diagnostics()
    assert "2 x 3" in shapes.message and dot.severity == types.DiagnosticSeverity.Warning
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.document()))
    assert await editor.diagnostics() == []


@pytest.mark.asyncio
async def test_a_script_needs_no_arguments_and_a_syntax_error_has_no_echoes(editor):
    assert await editor.open("R = matrix(0, $n, 1)\nparfor (i in 1:3, check=$c) R[1, 1] = i") == []
    (found,) = await editor.open("x = 1 +* 2\nprint(x)")
    assert found.range.start.line == 0


@pytest.mark.asyncio
async def test_an_unsaved_module_counts_for_the_scripts_that_source_it(editor):
    text = "x = 1\nsource('lib/util.dml') as u\nprint(u::half(1))"
    assert await editor.open(text, "sub/main.dml") == []
    await editor.open("half = function(double x) return (double y) { y = z }", "lib/util.dml")
    editor.change(types.Position(0, 0), types.Position(0, 0), "\n", "lib/util.dml")
    (found,) = await editor.diagnostics("sub/main.dml")
    assert marked(text, found.range).startswith("source") and "util.dml:2: there is no variable `z`" in found.message


@pytest.mark.asyncio
async def test_definite_fixes_are_code_actions(editor):
    for text, mended in [
        ("total = 1; print(totl)", "total = 1; print(total)"),
        ("x = true", "x = TRUE"),
        ("X = rand(rows=2, colls=2)", "X = rand(rows=2, cols=2)"),
        ("source('lib/util.dml') as u; print(half(1))", "source('lib/util.dml') as u; print(u::half(1))"),
        ("s = '𐐀' == 'a' && TRUE", "s = '𐐀' == 'a' & TRUE"),
        ("print(“two words”)", 'print("two words")'),
        ("x = log10(2)", None),
    ]:
        (found,) = await editor.open(text)
        params = types.CodeActionParams(editor.document(), found.range, types.CodeActionContext([found]))
        actions = await editor.client.text_document_code_action_async(params)
        results = [edited(text, action.edit.changes[editor.document().uri]) for action in actions]
        assert results == ([mended] if mended else [])


@pytest.mark.asyncio
async def test_hover_shows_types_shapes_and_manual_entries(editor):
    for text, expected in [
        ("X = rand(rows=5, cols=3)\n|G = t(X) %*% X", "G: matrix, 3 x 3"),
        ("X = rand(rows=$n, cols=3)\nfor (i in 1:9) X = X| * 2", "X: matrix, ? x 3"),
        ("X = seq(1, 2)\nwhile (sum(X) < 9) X = cbind(|X, X)", "X: matrix, 2 x ?"),
        ("s = '𐐀'; n = 2 * 3; print(|n)", "n: int = 6"),
        ("f = function(frame[unknown] F) { y = (1; \n print(|F) }", "F: frame"),
        ("f = function() {\n  v = seq(1, 4)\n  if (TRUE) {\n  print(|v)\n}", "v: matrix, 4 x 1"),
        ("n = 1\nn = 2 +* 3\nprint(|n)", "n: int"),
        ("x = absent; print(|x)", None),
        ("# |sum\n", None),
    ]:
        assert await editor.hover(text) == expected
    assert "Lloyd" in await editor.hover("C = kme|ans(X")
    assert "nanoseconds" in (await editor.hover("t = ti|me()")).lower()
    assert "Halves." in await editor.hover("source('lib/util.dml') as u\ny = u::ha|lf(2)")
    assert "Mine." in await editor.hover("## Mine.\nsum = function(int n) {\n  if (n) { s|um(1)")


@pytest.mark.asyncio
async def test_completion_offers_what_is_in_scope(editor):
    text = "outer1 = 1\nfit = function(int n) return (double r) {\n  [a, b] = g()\n  for (i in 1:n) {\n"
    found = await editor.completions(text + "x = kmeans(k=2, |")
    assert {"n", "r", "a", "b", "i", "fit", "runs=", "lm", "as.matrix", "TRUE"} <= found.keys()
    assert not {"outer1", "k=", "k", "kmeans_runs"} & found.keys()
    assert "linear model" in (await editor.client.completion_item_resolve_async(found["lm"])).documentation.value
    found = await editor.completions("f = function(int n) { inner = 1 }\nX = 1\ny = as.m|")
    assert "X" in found and not {"n", "inner"} & found.keys()
    assert edited("\n\ny = as.m", [found["as.matrix"].text_edit]) == "\n\ny = as.matrix"
    assert list(await editor.completions("source('lib/util.dml') as u\ny = u::|")) == ["half"]
    for text in ["x = 1 # su|", "x = 'su|m'", "/* |*/", "x = 1.|", "x = X[1:|"]:
        assert await editor.completions(text) == {}


@pytest.mark.asyncio
async def test_signatures_mark_the_parameter_at_the_cursor(editor):
    assert await editor.parameter("C = kmeans(X[1, ], max(1, 2), |") == "int runs = 10"
    assert await editor.parameter("C = kmeans(X, seed=(1 + |2))") == "int seed = -1"
    assert await editor.parameter("f = function(string s = '𐐀', int n) {}\nx = solve(A, |") == "b"
    assert await editor.ask("signature_help", types.SignatureHelpParams, "x = sum(X) + |") is None


@pytest.mark.asyncio
async def test_definitions_are_found_through_source_and_in_the_library(editor):
    source = "source('lib/util.dml') as u\n"
    assert await editor.definition("print(|f())\nf = function() {") == ("main.dml", "f = function() {")
    assert await editor.definition("x = 1\nf = function(int x) { print(|x) }") == ("main.dml", "x) { print(x) }")
    assert await editor.definition(source.replace("util", "u|til")) == ("util.dml", "## Halves.")
    for text, file, start in [
        (source + "y = u::|half(1)", "util.dml", "half = "),
        ("source('nn/layers/relu.dml') as r\ny = r::|forward(X)", "relu.dml", "forward = "),
        ("C = |kmeans(X)", "kmeans.dml", "kmeans = "),
    ]:
        name, line = await editor.definition(text)
        assert name == file and line.startswith(start)
    # The library's files call its private functions.
    (copy,) = editor.folder.parent.rglob("kmeans.dml")
    assert await editor.open(copy.read_text(), copy) == []


@pytest.mark.asyncio
async def test_formatting_is_that_of_fmt(editor):
    params = types.DocumentFormattingParams(editor.document(), types.FormattingOptions(8, False))
    text = "a = 1\r\nif(a){b<-'𐐀'}\r\nc = 2\r\n"
    await editor.open(text)
    edits = await editor.client.text_document_formatting_async(params)
    assert edited(text, edits) == "a = 1\r\nif (a) {\r\n  b = '𐐀'\r\n}\r\nc = 2\r\n"
    await editor.open("x=(")
    assert await editor.client.text_document_formatting_async(params) is None


def framed(body):
    body = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0", **body}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def converse(folder, *pieces):
    """The exit status and the responses, for input that no client would send."""
    ended = subprocess.run(SERVER, input=b"".join(pieces), capture_output=True, env=environment(folder), timeout=300)
    assert b"panicked" not in ended.stderr
    messages = map(json.loads, re.split(rb"Content-Length: \d+\r\n\r\n", ended.stdout)[1:])
    return ended.returncode, [message for message in messages if "id" in message]


START = framed({"id": 0, "method": "initialize", "params": {"capabilities": {}}})
END = framed({"id": "last", "method": "shutdown"}) + framed({"method": "exit"})


def test_bad_messages_are_refused_and_the_server_goes_on(tmp_path):
    status, responses = converse(
        tmp_path,
        framed({"id": 1, "method": "shutdown"}),
        START,
        framed(b"{not json"),
        framed(b"\xff\xfe"),
        framed(b"[" * 100_000),
        framed(b"[]"),
        b"nonsense\r\n\r\nContent-Length: 99999999999999999999\r\n\r\n{}",
        framed({"id": 2, "method": "no/such"}),
        framed({"id": 3, "method": "textDocument/hover", "params": 7}),
        framed({"method": "textDocument/didChange", "params": {}}),
        END,
    )
    codes = [(response["id"], response.get("error", {}).get("code")) for response in responses]
    unread = [(None, -32700)] * 3 + [(None, -32600)]
    assert (status, codes) == (0, [(1, -32002), (0, None), *unread, (2, -32601), (3, -32602), ("last", None)])
    assert converse(tmp_path, START, framed({"method": "exit"}))[0] == 1
    assert converse(tmp_path, START, b"Content-Length: 4000000000\r\n\r\n{")[0] == 1


def test_every_stage_of_typing_a_script_gets_answers(tmp_path):
    script = (
        "source('nn/layers/relu.dml') as r /* é */\nf = function(matrix[double] X, int k = 2) return (double s) {\n"
        "  for (i in 1:k) { if (i > $n) break; s = sum(r::forward(X[, i])) } # 𐐀\n}\n"
        "L = list(a='\\t'); [v, G] = grad(f(L$a), X)\n"
    )
    texts = [script[:end] for end in range(len(script))] + [script[:at] + script[at + 1 :] for at in range(len(script))]
    places = [*zip(texts, 2 * [*range(len(script))], strict=True), ("x = " + "-" * 5000 + "1", 3)]
    document, messages = {"uri": "untitled:1"}, []
    for text, at in places:
        item = {**document, "languageId": "dml", "version": 1, "text": text}
        messages.append({"method": "textDocument/didOpen", "params": {"textDocument": item}})
        cursor = position(text, at)
        cursor = {"line": cursor.line, "character": cursor.character}
        params = {"textDocument": document, "position": cursor, "range": {"start": cursor, "end": cursor}}
        params |= {"context": {"diagnostics": [], "triggerKind": 1, "isRetrigger": False}}
        for request in ["hover", "definition", "completion", "signatureHelp", "codeAction"]:
            messages.append({"id": len(messages), "method": f"textDocument/{request}", "params": params})
    status, responses = converse(tmp_path, START, *map(framed, messages), END)
    assert (status, len(responses)) == (0, 5 * len(places) + 2)
    assert [response for response in responses if "error" in response] == []
