"""The page's web application. Every request needs the token, and can reach only the newest release and the sheet."""

import gzip
import secrets
import struct
from typing import Any
from urllib.parse import urlsplit

import pydantic_core
from flask import Flask, Response, abort, render_template, request, send_file
from pydantic import BaseModel, ValidationError

from episeal.model.codes import CODES
from episeal.model.findings import BadInputError, UserError
from episeal.model.names import composed
from episeal.recipe.dataset import Dataset
from episeal.recipe.sheet_editing import Cells
from episeal.review.open_release import OpenRelease
from episeal.review.source_frames import SourceFrames
from episeal.review.workspace import Workspace

# Any port, as an SSH tunnel may end at another.
LOCAL_HOSTS = {"127.0.0.1", "localhost", "::1"}
POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; media-src 'self'; "
    "img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
BROWSER_CODECS = ("h264", "av1", "vp9")
MOST_FRAMES_A_REQUEST = 64
LARGEST_REQUEST = 32 * 2**20


class Edits(BaseModel, extra="forbid"):
    """A request to edit the sheet.

    `ranges` has the first and last of the current rows to keep. An end of None stays as it is in the sheet. A range
    of None is the suggested one, for the ends that the sheet lacks.
    `seen` has the fingerprints of the episodes as the page shows them. An undo has
    `expected`, the cells as its edit left them.
    """

    release: str
    cells: Cells = {}
    seen: dict[str, str] = {}
    expected: Cells = {}
    ranges: dict[str, tuple[int | None, int | None] | None] = {}


def _json(content: Any) -> Response:
    body = pydantic_core.to_json(content)
    if len(body) < 2**16 or not request.accept_encodings["gzip"]:
        return Response(body, mimetype="application/json")
    return Response(gzip.compress(body, 1), mimetype="application/json", headers={"Content-Encoding": "gzip"})


def create_app(workspace: Workspace, token: str) -> Flask:
    app, nonce = Flask(__name__, static_folder=None), secrets.token_urlsafe(16)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST

    @app.before_request
    def admit() -> None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if host.rpartition(":")[0].strip("[]") not in LOCAL_HOSTS and host not in LOCAL_HOSTS:
            abort(403, "This page answers only at 127.0.0.1 or localhost.")
        if origin is not None and urlsplit(origin)[:2] != ("http", host):
            abort(403, "This page takes no requests from other sites.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the whole address that `episeal review` printed, with its token.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = POLICY.format(nonce)
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Cache-Control"] = "private, max-age=86400" if request.endpoint == "video" else "no-store"
        return response

    @app.errorhandler(UserError)
    @app.errorhandler(BadInputError)
    @app.errorhandler(ValidationError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Response:
        return Response(str(error), 400, mimetype="text/plain")

    def opened(release_id: str, index: int = 0) -> OpenRelease:
        """Returns the release if it is still the newest, so that a stale page never gets another episode's frames."""
        if (release := workspace.release()).id != release_id:
            raise UserError("A newer release has been built. The page is loading it.")
        return release if index < len(release.catalogue.indices) else abort(404)

    @app.get("/")
    def page() -> str:
        return render_template("page.html", name=workspace.dataset.name, nonce=nonce)

    @app.get("/status")
    def status() -> Response:
        return _json(workspace.status())

    @app.get("/episodes")
    def episodes() -> Response:
        return _json(_listing(workspace.release()))

    @app.get("/releases/<release_id>/episodes/<int:index>")
    def episode(release_id: str, index: int) -> Response:
        return _json(_episode(opened(release_id, index), index, workspace.dataset))

    @app.get("/releases/<release_id>/episodes/<int:index>/values/<int:feature>")
    def values(release_id: str, index: int, feature: int) -> Response:
        playback = opened(release_id, index).playback
        name = playback.plotted[feature] if feature < len(playback.plotted) else abort(404)
        return Response(playback.values(index, name).tobytes(), mimetype="application/octet-stream")

    @app.get("/releases/<release_id>/episodes/<int:index>/frames/<int:view>/<int:start>/<int:stop>")
    def frames(release_id: str, index: int, view: int, start: int, stop: int) -> Response:
        """Returns JPEG files, each preceded by its length."""
        playback = opened(release_id, index).playback
        if view >= len(playback.views) or not start < stop <= min(
            playback.frames(index), start + MOST_FRAMES_A_REQUEST
        ):
            abort(404)
        jpegs = playback.jpegs(index, playback.views[view], range(start, stop))
        return Response(
            b"".join(struct.pack("<I", len(one)) + one for one in jpegs), mimetype="application/octet-stream"
        )

    @app.get("/releases/<release_id>/videos/<path:name>")
    def video(release_id: str, name: str) -> Response:
        release, name = opened(release_id), f"videos/{name}"
        path = (release.playback.root / name).resolve() if name in release.catalogue.manifest.files else abort(404)
        return send_file(path, "video/mp4") if path.is_relative_to(release.playback.root) else abort(404)

    @app.post("/edits")
    def edit() -> Response:
        edits = Edits.model_validate_json(request.get_data())
        release = opened(edits.release) if edits.ranges else workspace.release()
        present = workspace.status()["cells"] if None in edits.ranges.values() else {}
        spared = []
        for name, rows in edits.ranges.items():
            if name not in release.catalogue.indices:
                continue
            if rows:
                cells = release.range_cells(name, *rows)
            else:
                cells, is_overruled = release.suggested_cells(name, present.get(composed(name), {}))
                spared += [name] * is_overruled
            edits.cells[name] = edits.cells.get(name, {}) | cells
        before, after = workspace.save(edits.cells, edits.seen, edits.expected)
        return _json({"before": before, "after": after, "spared": spared, "status": workspace.status()})

    return app


def _listing(release: OpenRelease) -> dict[str, Any]:
    playback, columns = release.playback, release.catalogue.as_columns()
    features = playback.layout.features
    return {
        "release": release.id,
        "fps": playback.layout.fps,
        "columns": columns,
        "meanings": {code: CODES[code].meaning for own in columns["warnings"] for code in own if code in CODES},
        "views": [{"name": name, "size": features[name].shape[:2]} for name in playback.views],
        "features": [
            {"name": name, "channels": one.channel_names if len(one.shape) == 1 else list(map(str, range(one.size)))}
            for name, one in zip(playback.plotted, map(features.__getitem__, playback.plotted), strict=True)
        ],
        "state": playback.signals.state,
        "action": playback.signals.action,
    }


def _episode(release: OpenRelease, index: int, dataset: Dataset) -> dict[str, Any]:
    playback, episode, videos = release.playback, release.catalogue.manifest.episodes[index], {}
    for camera, feature in playback.layout.videos.items():
        if feature.info.get("video.codec") in BROWSER_CODECS and feature.info.get("video.pix_fmt") == "yuv420p":
            videos[camera] = dict(zip(("file", "start"), playback.video(index, camera), strict=True))
    frames = SourceFrames.of(episode)
    built_trims = release.built_pause_trims(episode.record)
    new_trims = [trim for trim in release.pause_trims(dataset, episode.record) if trim not in built_trims]
    return {
        "frames": episode.frames,
        "source_rows": frames.of_rows if frames else None,
        "cuts": frames.cuts if frames else [],
        "pauses": sorted(pause for trim in new_trims for pause in playback.pauses(index, trim)),
        "source_subtasks": release.source_subtasks(index),
        "gripper_moves": playback.gripper_moves(index),
        "dropped_last": release.dropped_last(episode.record),
        "suggested": playback.suggested_rows(index),
        "videos": videos,
        "warnings": [
            one.model_dump(include={"code", "message", "frames"})
            for one in release.catalogue.warnings.get(episode.id, ())
        ],
    }
