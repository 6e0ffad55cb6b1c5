"""Just enough of W&B's server, on loopback, for the real client; and its offline file format.

It shows what the client sends, not what the hosted service would accept.
"""

import gzip
import json
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = {"id": "1", "name": "lab"}


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    rows_received: int = 0
    ending: dict = field(default_factory=dict)

    @property
    def history(self):
        return [json.loads(line) for line in self.lines]

    @property
    def config(self):
        return {key: item["value"] for key, item in json.loads(self.fields["config"]).items()}


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "WANDB_BASE_URL": self.url,
            "WANDB_APP_URL": self.url,
            "WANDB_API_KEY": "k" * 40,
        }
        self.runs, self.files, self.views = defaultdict(StoredRun), {}, []
        self.requests, self.dead, self.busy_for = 0, False, 0

    def handle_error(self, request, client_address):
        pass  # clients are killed on purpose

    def answer(self, operation, given):
        if operation == "UpsertBucket":
            name = given.get("name") or given["id"]
            self.runs[name].fields |= {key: value for key, value in given.items() if value}
            return {"upsertBucket": {"inserted": True, "bucket": self._bucket(name)}}
        if operation == "RunResumeStatus":
            bucket = self._bucket(given["name"]) if given["name"] in self.runs else None
            return {
                "model": {"id": "1", "name": given["project"], "entity": ENTITY, "bucket": bucket}
            }
        if operation == "CreateRunFiles":
            files = [{"name": n, "uploadUrl": f"{self.url}/put/{n}"} for n in given["files"]]
            return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        if operation == "ArtifactType":
            return {"project": None}
        if operation == "CreateArtifact":  # a table is one too; COMMITTED means known already
            artifact = {"id": "1", "state": "COMMITTED", "artifactSequence": {}}
            return {"createArtifact": {"artifact": artifact}}
        if operation == "UpsertView2":
            self.views.append(given)
            return {"upsertView": {"view": {"id": "1", "name": given["name"]}, "inserted": True}}
        if operation == "View":
            same = [view for view in self.views if view["name"] == given["viewName"]]
            return {"project": {"allViews": {"edges": [{"node": v | {"id": "1"}} for v in same]}}}
        if "Viewer" in operation or "Entity" in operation:
            return {
                "viewer": {"id": "1", "entity": "lab", "username": "lab", "teams": {"edges": []}}
            }
        return {"serverInfo": {"features": []}} if "Features" in operation else {}

    def stream(self, name, sent):
        run, files = self.runs[name], sent.get("files") or {}
        run.ending |= {key: sent[key] for key in ("preempting", "exitcode") if key in sent}
        if chunk := files.get("wandb-history.jsonl"):
            run.lines[chunk["offset"] :] = chunk["content"]
            run.rows_received += len(chunk["content"])
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])

    def _bucket(self, name):
        run = self.runs[name]
        entity = ENTITY | {"name": run.fields.get("entity", "lab")}
        project = {"id": "1", "name": run.fields.get("project"), "entity": entity}
        return {
            "id": name,
            "name": name,
            "project": project,
            "config": run.fields.get("config", "{}"),
            "wandbConfig": json.dumps({"t": 1}),  # the client's sign that a run has started
            "summaryMetrics": json.dumps(run.summary),
            "historyTail": json.dumps(run.lines[-1:]),
            "eventsTail": "[]",
            "historyLineCount": len(run.lines),
            "eventsLineCount": 0,
            "logLineCount": 0,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service, reply = self.server, {}
        service.requests += 1
        if service.dead:
            return  # hangs up without a word
        time.sleep(service.busy_for)
        service.busy_for = 0
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        if self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(query|mutation)\s*(\w*)", request["query"])[2]
            reply = {"data": service.answer(operation, request.get("variables") or {})}
        elif self.path.endswith("/file_stream"):
            service.stream(self.path.split("/")[-2], json.loads(body))
        else:
            service.files[self.path] = body
        data = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def do_PUT(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Service() as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield service
        service.shutdown()


def offline_records(path):
    """A .wandb file is a LevelDB log: 32 KiB blocks of fragments, after a 7-byte signature."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, record = path.read_bytes(), b""
    for start in range(0, len(data), 32_768):
        block = data[start or 7 : start + 32_768]
        while len(block) >= 7:
            end, ends_record = 7 + int.from_bytes(block[4:6], "little"), block[6] in (1, 4)
            record, block = record + block[7:end], block[end:]
            if ends_record:
                yield Record.FromString(record)
                record = b""


def item_values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
