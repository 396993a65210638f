"""Times `ferrodml lsp` on a script of 2,000 lines. Each answer follows a key, so its time includes a new analysis.

The exit status is 1 if the median of any kind of answer is over 50 ms.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

LIMIT_MS, LINES, ROUNDS = 50, 2000, 21
DOCUMENT = {"uri": "untitled:bench.dml"}
FUNCTION = """\
## Fits model number NUMBER by gradient descent.
fitNUMBER = function(matrix[double] X, matrix[double] y, double rate = 0.1) return (matrix[double] w, double loss) {
  [Z, centres] = scale(X)
  w = matrix(0, rows=ncol(X), cols=1)
  loss = Inf
  for (step in 1:100) {
    errors = sigmoid(Z %*% w) - y
    w = w - rate * t(Z) %*% errors / nrow(X)
    if (sum(errors^2) > loss) {
      rate = rate / 2
    } else if (step %% 10 == 0) {
      print("step " + step + ": " + loss)
    }
    loss = sum(errors^2)
  }
}

[w, loss] = fitNUMBER(X, y, rate=0.01)
total = total + loss * as.scalar(w[1, 1])

"""
START = "X = rand(rows=1000, cols=20)\ny = X[, 1] > 0.5\ntotal = 0\nB = lm(X, y)\nscores = pca(X)\n"
LAST_LINE = "C = kmeans(X, k=3)"
# The column of the last line that each request is about.
COLUMNS = {"hover": 11, "completion": 14, "signatureHelp": 14, "definition": 11, "codeAction": 0, "formatting": 0}


class Server:
    def __init__(self, engine: str) -> None:
        self.process = subprocess.Popen([engine, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, *messages: dict[str, Any]) -> None:
        assert self.process.stdin
        bodies = [json.dumps({"jsonrpc": "2.0", **message}).encode() for message in messages]
        self.process.stdin.write(b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies))
        self.process.stdin.flush()

    def receive(self) -> Any:
        assert self.process.stdout
        length = int(self.process.stdout.readline().split(b":")[1])
        self.process.stdout.readline()
        return json.loads(self.process.stdout.read(length))


def milliseconds(server: Server, request: str, line: int, version: int) -> float:
    """From a key at the end of the last line to the answer."""
    end = {"line": line, "character": len(LAST_LINE)}
    changes = [{"range": {"start": end, "end": end}, "text": " "}]
    params: dict[str, Any] = {"textDocument": {**DOCUMENT, "version": version}, "contentChanges": changes}
    messages: list[dict[str, Any]] = [{"method": "textDocument/didChange", "params": params}]
    if request in COLUMNS:
        place = {"line": line, "character": COLUMNS[request]}
        params = {"textDocument": DOCUMENT, "position": place, "range": {"start": place, "end": place}}
        params["options"] = {"tabSize": 2, "insertSpaces": True}
        params["context"] = {"diagnostics": [], "triggerKind": 1, "isRetrigger": False}
        messages.append({"id": version, "method": f"textDocument/{request}", "params": params})
    start = time.perf_counter()
    server.send(*messages)
    arrivals = [(server.receive(), time.perf_counter()) for _ in messages]
    for message, _ in arrivals:
        assert message["result"] is not None if "id" in message else not message["params"]["diagnostics"], message
    return 1000 * next(at - start for message, at in arrivals if ("id" in message) == (request in COLUMNS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default=str(Path(__file__).parent.parent / "target/release/ferrodml"))
    server = Server(parser.parse_args().engine)
    functions = [FUNCTION.replace("NUMBER", str(number)) for number in range(LINES // FUNCTION.count("\n"))]
    text = START + "".join(functions) + LAST_LINE
    item = {**DOCUMENT, "languageId": "dml", "version": 0, "text": text}
    server.send({"id": 0, "method": "initialize", "params": {"capabilities": {}}})
    server.send({"method": "textDocument/didOpen", "params": {"textDocument": item}})
    server.receive(), server.receive()
    print(f"{'answer':<14}{'median':>8}{'worst':>8}  (ms, {len(text.splitlines())} lines)")
    medians: list[float] = []
    for request in ["diagnostics", *COLUMNS]:
        versions = range(ROUNDS * len(medians) + 1, ROUNDS * (len(medians) + 1) + 1)
        times = [milliseconds(server, request, text.count("\n"), version) for version in versions]
        medians.append(statistics.median(times))
        print(f"{request:<14}{medians[-1]:>8.1f}{max(times):>8.1f}")
    server.send({"id": 0, "method": "shutdown"}, {"method": "exit"})
    server.process.communicate()
    return int(max(medians) > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
