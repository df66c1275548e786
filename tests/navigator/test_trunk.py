"""Fetching the trunk from a stand-in for the hub, on this machine."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants, file_download

from futreg_keras.navigator.trunk import DEFAULT, fetch

REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"


class CutsOff(BaseHTTPRequestHandler):
    """Promises a file, and hangs up."""

    def do_HEAD(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        for header in ("X-Repo-Commit", REVISION), ("ETag", '"a"'), ("Content-Length", "1000"):
            self.send_header(*header)
        self.end_headers()

    do_GET = do_HEAD


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), CutsOff) as server:
        host, port = server.server_address
        assert host == "127.0.0.1"
        template = f"http://{host}:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        server.paths = []
        yield server


def test_the_pinned_revision_is_asked_for_and_a_cut_download_is_explained(hub, monkeypatch):
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    with pytest.raises(ValueError, match="Cannot get a ResNet-18.*cut off.*RemoteProtocolError"):
        fetch(DEFAULT, "trunk")
    hub.shutdown()
    assert set(hub.paths) == {f"/{DEFAULT}/resolve/{REVISION}/model.safetensors"}


def test_a_hub_out_of_reach_is_not_waited_for(hub):
    hub.server_close()
    start = time.monotonic()
    with pytest.raises(ValueError, match="With no network, give a folder.*ConnectError"):
        fetch(DEFAULT, "trunk")
    assert time.monotonic() - start < 5
