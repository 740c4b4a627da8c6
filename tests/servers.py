"""Servers on loopback: a stand-in for the Hub, and SeaweedFS behind a proxy. Both can be told to fail."""

import base64
import contextlib
import hashlib
import http.client
import json
import math
import random
import re
import socket
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import xet_store

LOOPBACK = "127.0.0.1"
TOKEN, KEY, SECRET, SIGNATURE = "hf_dummy_token", "DUMMYKEYID", "dummy-secret", "dummy-signature"
XET_TOKEN = "dummy-xet-token"
LARGE = (".parquet", ".mp4", ".bin")


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.owner.handle(self)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        """Requests are kept in the server's `requests` instead."""


class Server:
    """A fault is given a function that makes the true answer, and returns the status, headers and body to send."""

    def __init__(self):
        self.requests, self.faults, self.served = [], [], 0
        self._lock, self._http = threading.Lock(), ThreadingHTTPServer((LOOPBACK, 0), Handler, False)
        self._http.owner, self._http.request_queue_size = self, 64
        self._http.server_bind()
        self._http.server_activate()
        self.url = f"http://{LOOPBACK}:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def fail(self, pattern, fault, times=1, after=0):
        self.faults += [(pattern, None)] * after + [(pattern, fault)] * times

    def asked(self, pattern):
        return [line for line in self.requests if re.search(pattern, line)]

    def handle(self, request):
        line = f"{request.command} {unquote(request.path)}" + " (copy)" * ("x-amz-copy-source" in request.headers)
        with self._lock:
            self.requests.append(line)
            if found := next((entry for entry in self.faults if re.search(entry[0], line)), None):
                self.faults.remove(found)
        answer = found[1](lambda: self.answer(request)) if found and found[1] else self.answer(request)
        with self._lock:
            self.served += len(answer[2]) * (request.command == "GET")
        return answer


def status(code, body=b"", **headers):
    return lambda _answer: (code, headers, body)


RATE_LIMIT = status(429, **{"Retry-After": "0"})


def late(answer):
    """The request takes effect, and its answer comes after a timeout of one second."""
    made = answer()
    time.sleep(1.5)
    return made


def s3_error(code, name):
    return status(code, f"<Error><Code>{name}</Code><Message>{KEY}</Message></Error>".encode())


def cut_short(answer):
    code, headers, body = answer()
    return code, headers | {"Content-Length": len(body)}, body[: len(body) // 2]


def garbled(answer):
    code, headers, body = answer()
    return code, headers, bytes([body[0] ^ 1]) + body[1:]


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@dataclass
class Repository:
    private: bool = True
    commits: dict = field(default_factory=dict)
    branches: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    is_withheld: bool = False  # it is gated, and this account has not been given access

    def commit(self, files, tag=None):
        name = self.branches["main"] = hashlib.sha1(repr(list(self.commits)).encode()).hexdigest()
        self.commits[name] = {".gitattributes": b"*.mp4 filter=lfs\n"} | files
        if tag:
            self.tags[tag] = name
        return name

    def resolve(self, revision):
        return (self.branches | self.tags | {name: name for name in self.commits}).get(revision)

    def files(self, revision="main"):
        return {name: data for name, data in self.commits[self.resolve(revision)].items() if name != ".gitattributes"}


def _json(value, code=200):
    return code, {"Content-Type": "application/json"}, json.dumps(value).encode()


def _absent(what):
    return 404, {"X-Error-Code": f"{what}NotFound"}, b""


def _entry(name, content, *, is_masked):
    """`content` is None for a folder."""
    if content is None:
        return {"type": "directory", "path": name, "oid": blob_id(name.encode())}
    listed = {"type": "file", "path": name, "size": len(content), "oid": blob_id(content)}
    if not name.endswith(LARGE):
        return listed
    sha256 = hashlib.sha256(content).hexdigest()
    large = {"oid": "*" * 64 if is_masked else sha256, "size": len(content), "pointerSize": 130}
    return listed | {"lfs": large, "oid": blob_id(sha256.encode())}


def _entries(repo, commit):
    files = repo.commits[commit]
    folders = {name[: slash.start()]: None for name in files for slash in re.finditer("/", name)}
    return {name: _entry(name, content, is_masked=repo.is_withheld) for name, content in (folders | files).items()}


class Hub(Server):
    """It proves how the client behaves, and nothing about the real Hub. `quota` is how many more commits it takes."""

    def __init__(self):
        self.repositories, self.large, self.xorbs = {}, {}, {}
        self.page_size, self.quota, self.licences = 5, math.inf, {"mit", "apache-2.0", "cc-by-4.0", "other"}
        super().__init__()

    def add(self, name, files, tag=None, private=True):
        self.repositories.setdefault(name, Repository(private)).commit(files, tag)
        return self.repositories[name]

    def answer(self, request):
        path, body = urlsplit(request.path).path, request.body
        if path.startswith("/upload/"):
            self.large[hashlib.sha256(body).hexdigest()] = body
            return _json({})
        if path.startswith("/xet/") and request.headers.get("Authorization") == f"Bearer {XET_TOKEN}":
            return self._xet(path, body)
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, b""
        if path == "/api/validate-yaml":
            return self._card(json.loads(body)["content"])
        if path == "/api/repos/create":
            asked = json.loads(body)
            if is_new := (name := f"{asked['organization']}/{asked['name']}") not in self.repositories:
                self.add(name, {}, private=asked.get("visibility") == "private")
            return _json({"url": f"{self.url}/datasets/{name}"}, 200 if is_new else 409)
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+?)(?:\.git)?(?:/([\w-]+)(?:/([^/]+)(?:/(.+))?)?)?", path)
        if not route or route[1] not in self.repositories:
            return _absent("Repo")
        repo, action, revision = self.repositories[route[1]], route[2] or "revision", unquote(route[3] or "main")
        if action == "info":
            return self._large_files(json.loads(body)["objects"])
        if not (commit := repo.resolve(revision)):
            return _absent("Revision")
        if action == "revision":
            return _json({"id": route[1], "sha": commit, "private": repo.private})
        if action == "tree":
            return self._tree(request, _entries(repo, commit), unquote(route[4] or ""))
        if action == "resolve" and repo.is_withheld:
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if action == "resolve":
            return self._file(request, commit, repo.commits[commit].get(unquote(route[4])))
        if action == "tag" and request.command == "DELETE":
            return _json(repo.tags.pop(revision))
        return getattr(self, f"_{action.replace('-', '_')}")(repo, commit, body)

    def _card(self, card):
        licence = re.search(r"^license: (.*)", card, re.MULTILINE)
        if licence and licence[1] not in self.licences:
            return _json({"errors": [{"message": f'"license" must be one of {sorted(self.licences)}'}]}, 400)
        return _json({})

    def _xet_write_token(self, _repo, _commit, _body):
        return _json({"casUrl": f"{self.url}/xet", "accessToken": XET_TOKEN, "exp": int(time.time()) + 3600})

    def _xet(self, path, body):
        if path.startswith("/xet/v1/xorbs/"):
            self.xorbs[path.rpartition("/")[2]] = xet_store.chunks_in(body)
            return _json({"was_inserted": True})
        if path == "/xet/v1/shards":
            for content in xet_store.files_in(body, self.xorbs):
                self.large[hashlib.sha256(content).hexdigest()] = content
            return _json({"result": 1})
        return 404, {}, b""  # no chunk is known from elsewhere, and hf_xet falls back from the newer routes

    def _large_files(self, objects):
        for one in objects:
            if one["oid"] not in self.large:
                one["actions"] = {"upload": {"href": f"{self.url}/upload/{one['oid']}?Signature={SIGNATURE}"}}
        return _json({"objects": objects})

    def _file(self, request, commit, content):
        if content is None:
            return _absent("Entry")
        headers = {"ETag": f'"{blob_id(content)}"', "X-Repo-Commit": commit}
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", "")):
            return 206, headers, content[int(span[1]) : int(span[2] or len(content)) + 1]
        return 200, headers, content

    def _tree(self, request, entries, folder):
        if folder and entries.get(folder, {}).get("type") != "directory":
            return _absent("Entry")
        url, prefix = urlsplit(request.path), f"{folder}/" if folder else ""
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        recursive, start = query.get("recursive", "false").lower(), int(query.get("cursor", 0))
        names = [name for name in entries if name.startswith(prefix)]
        listed = [entries[name] for name in names if recursive == "true" or "/" not in name.removeprefix(prefix)]
        end = start + self.page_size
        code, headers, body = _json(listed[start:end])
        if end < len(listed):
            headers["Link"] = f'<{self.url}{url.path}?recursive={recursive}&cursor={end}>; rel="next"'
        return code, headers, body

    def _paths_info(self, repo, commit, body):
        entries = _entries(repo, commit)
        return _json([entries[name] for name in parse_qs(body.decode())["paths"] if name in entries])

    def _refs(self, repo, _commit, _body):
        def listed(refs):
            return [{"name": name, "ref": name, "targetCommit": commit} for name, commit in refs.items()]

        return _json({"branches": listed(repo.branches), "tags": listed(repo.tags), "converts": []})

    def _preupload(self, repo, _commit, body):
        ignored = repo.files().get(".gitignore", b"").decode().split()
        names = [file["path"] for file in json.loads(body)["files"]]
        modes = {name: "lfs" if name.endswith(LARGE) else "regular" for name in names}
        return _json({"files": [{"path": n, "uploadMode": modes[n], "shouldIgnore": n in ignored} for n in names]})

    def _commit(self, repo, commit, body):
        if self.quota < 1:
            text = "You have exceeded the rate limit for repository commits (128 per hour)."
            return _json({"error": f"{text} You can retry this action in about 1 hour."}, 429)
        self.quota -= 1
        files = repo.files()
        for line in map(json.loads, body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit", commit) != commit:
                return _json({"error": "A commit has happened since"}, 412)
            if key == "deletedFile":
                del files[value["path"]]
            elif key != "header":
                files[value["path"]] = base64.b64decode(value["content"]) if key == "file" else self.large[value["oid"]]
        made = repo.commit(files)
        return _json({"commitOid": made, "commitUrl": f"{self.url}/datasets/a/b/commit/{made}"})

    def _tag(self, repo, commit, body):
        if (tag := json.loads(body)["tag"]) in repo.tags:
            return _json({"error": "The tag exists"}, 409)
        repo.tags[tag] = commit
        return _json({})

    def _settings(self, repo, _commit, body):
        repo.private = json.loads(body)["visibility"] == "private"
        return _json({})


def _exchange(port, method, path, body=b"", headers=()):
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
        connection.request(method, path, body, dict(headers))
        answer = connection.getresponse()
        kept = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
        return answer.status, kept, answer.read()


class Proxy(Server):
    def __init__(self, port):
        self._port = port
        super().__init__()

    def answer(self, request):
        return _exchange(self._port, request.command, request.path, request.body, request.headers.items())


def _free_ports(count):
    """SeaweedFS also takes each number plus 10,000. Both lie below the ports that the system hands out."""
    while True:
        ports = random.SystemRandom().sample(range(12_000, 22_000), count)
        with contextlib.suppress(OSError):
            for port in (*ports, *(port + 10_000 for port in ports)):
                socket.create_server((LOOPBACK, port)).close()
            return ports


@contextlib.contextmanager
def seaweedfs(program, folder):
    """Yields the port of its S3 interface, which has the bucket `recordings`."""
    master, volume, filer, s3 = _free_ports(4)
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = (
        f"server -dir=. -ip={LOOPBACK} -ip.bind={LOOPBACK} -master.peers=none -master.telemetry=false "
        f"-master.port={master} -volume.port={volume} -filer.port={filer} -s3 -s3.port={s3} -s3.port.iceberg=0 "
        "-master.volumeSizeLimitMB=64 -volume.max=30 -s3.config=s3.json"
    )
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, *flags.split()], cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline, (folder / "log").read_text()
            with contextlib.suppress(OSError):
                _exchange(s3, "GET", "/")
                break
            time.sleep(0.2)
        assert _exchange(filer, "POST", "/buckets/recordings/")[0] == 201
        yield s3
    finally:
        process.kill()
        process.wait()
