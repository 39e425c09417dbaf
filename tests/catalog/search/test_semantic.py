import os
import shutil
import socket
import subprocess
import sys

import pytest

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.search import SearchIndex, semantic
from tests.catalog.builders import definition, server

MODEL = "Xenova/all-MiniLM-L6-v2"
TOOLS = [definition("forecast", "Tell the weather for a city."), definition("bill", "Charge a customer's card.")]


def found(query, model, *tools):
    return [
        tool.name for tool in SearchIndex(Catalog([server("s", *TOOLS, *tools)]).tools(), model).search(query).tools
    ]


@pytest.fixture(scope="module")
def model_files():
    pytest.importorskip("onnxruntime", reason="needs the semantic extra")
    from huggingface_hub import hf_hub_download

    try:
        return [hf_hub_download(MODEL, name) for name in ("tokenizer.json", "onnx/model.onnx")]
    except OSError as error:
        pytest.skip(f"cannot download {MODEL}: {error}")


@pytest.fixture
def embedded(model_files, monkeypatch):
    """The texts that the real model is run on."""
    embedder, texts = semantic._load(MODEL), []
    embed = embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda text: texts.append(text) or embed(text))
    return texts


def test_a_model_finds_a_tool_that_shares_no_word_with_the_query(model_files):
    assert found("will it rain tomorrow", None) == []
    assert found("will it rain tomorrow \ud800", MODEL) == ["forecast"]


def test_a_model_can_be_a_folder(model_files, tmp_path):
    for file in model_files:
        shutil.copy(file, tmp_path)
    assert found("take a payment", str(tmp_path))[0] == "bill"


def test_a_definition_is_embedded_once_however_often_the_index_is_rebuilt(embedded):
    found("rain", MODEL)
    embedded.clear()
    found("snow", MODEL, definition("novel", "Only this is new."))
    assert embedded == ["novel: Only this is new.", "s novel: Only this is new.", "snow"]


def test_search_is_lexical_while_there_is_no_time_to_embed(embedded, monkeypatch):
    monkeypatch.setattr(semantic, "_PATIENCE_SECONDS", -1)
    assert found("weather", MODEL, definition("unseen")) == ["forecast"]
    assert embedded == []


def test_a_model_that_cannot_load_warns_once_and_search_stays_lexical(tmp_path, caplog):
    semantic.logger.addHandler(caplog.handler)
    try:
        assert [found("weather", str(tmp_path)) for _ in range(2)] == [["forecast"]] * 2
    finally:
        semantic.logger.removeHandler(caplog.handler)
    [warning] = set(caplog.records)
    assert f"stays lexical, because the embedding model {tmp_path} cannot be loaded" in warning.getMessage()


SEARCH_DURING_A_DOWNLOAD = """
import sys
from routerapp.catalog.search import semantic
from tests.catalog.search.test_semantic import MODEL, found

semantic._LOAD_PATIENCE_SECONDS = 0.1
print(found("weather", MODEL), found("card", MODEL))
sys.stdin.read()
"""


def test_a_stalled_download_holds_up_neither_a_search_nor_the_exit(tmp_path, pytestconfig):
    pytest.importorskip("onnxruntime", reason="needs the semantic extra")
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(60)
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "HF_HUB_ETAG_TIMEOUT": "600"}
        process = subprocess.Popen(
            [sys.executable, "-c", SEARCH_DURING_A_DOWNLOAD],
            env={"PATH": os.environ["PATH"], "HF_HOME": str(tmp_path), **hub},
            cwd=pytestconfig.rootpath,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        try:
            with silent_hub.accept()[0]:
                printed, logged = process.communicate(timeout=60)
        finally:
            process.kill()

    assert (process.returncode, printed) == (0, "['forecast'] ['bill']\n")
    assert "is still being fetched" in logged
