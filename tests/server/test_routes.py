"""The server's answers equal the commands', and its schema describes them."""

import base64
import io
import shutil
import socket
from pathlib import Path

import httpx
import jsonschema
import numpy as np
import openai
import pytest
from langchain_openai import OpenAIEmbeddings
from PIL import Image

import ernie_vil_ft
from support import INPUTS, SAMPLE_DATA, command, warned

SUN = SAMPLE_DATA / "太阳" / "01.png"
FISH = SAMPLE_DATA / "小鱼" / "01.png"
CLIP = INPUTS / "videos" / "control.mp4"
TEXTS = ["一张太阳的照片", "小鱼"]


def uploads(*paths, field="files"):
    return [(field, (str(path), Path(path).read_bytes())) for path in paths]


def data_uri(path):
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def codes(response, status):
    assert response.status_code == status, response.text
    return [problem["code"] for problem in response.json()["problems"]]


@pytest.fixture
def embeddings(client):
    with httpx.Client(trust_env=False) as http_client:
        yield openai.OpenAI(base_url=f"{client.server.url}/v1", api_key="unused", http_client=http_client).embeddings


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({}, []),
        ({"min_precision": 0.8}, ["--min-precision", 0.8]),
        ({"labels": "太阳，新的", "top": 1}, ["--labels", "太阳，新的", "--top", 1]),
    ],
)
def test_predict_equals_the_command_and_a_bad_file_fails_no_other(client, trained, fields, flags):
    paths = [SUN, INPUTS / "images" / "html.jpg", INPUTS / "images" / "exif6.jpg", CLIP]
    answer = client.post("/predict", files=uploads(*paths), data=fields).json()
    assert answer == command("predict", *paths, "--model", trained[1], *flags)
    assert len(answer["predictions"]) == 3


def test_labels_in_fields_of_their_own_may_hold_commas(client):
    answer = client.post("/predict", files=uploads(SUN), data={"labels": ["sun, rising", "fish"]}).json()
    assert {best["label"] for best in answer["predictions"][0]["top"]} == {"sun, rising", "fish"}


def test_search_equals_the_command_but_for_the_paths(client, served_index):
    def printed(*query):
        result = command("search", *query, "--top", 4, "--index", served_index)
        for match in result["results"]:
            match["path"] = Path(match["path"]).name
            if "table" in match:
                match["table"] = Path(match["table"]).name
        return result

    assert client.get("/search", params={"q": TEXTS[0], "top": 4}).json() == printed(TEXTS[0])
    assert client.post("/search?top=4", files=uploads(FISH, field="file")).json() == printed("--image", FISH)


@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}])
def test_the_openai_client_gets_the_apis_vectors(embeddings, trained, encoding):
    model = ernie_vil_ft.load(trained[1])
    texts = embeddings.create(model="any", input=TEXTS, **encoding)
    np.testing.assert_array_equal([item.embedding for item in texts.data], model.encode_texts(TEXTS))
    assert texts.usage.total_tokens == sum(len(text) + 2 for text in TEXTS)
    images = embeddings.create(model="any", input=data_uri(SUN), extra_body={"modality": "image"}, **encoding)
    np.testing.assert_array_equal([item.embedding for item in images.data], model.encode_images(SUN))


def test_the_openai_client_shows_the_cause_of_an_error(embeddings):
    with pytest.raises(openai.BadRequestError) as caught:
        embeddings.create(model="any", input="太阳", dimensions=3)
    assert (caught.value.code, caught.value.type) == ("dimensions-fixed", "invalid_request_error")


def test_the_openai_client_lists_the_model(client):
    with httpx.Client(trust_env=False) as http_client:
        models = openai.OpenAI(base_url=f"{client.server.url}/v1", api_key="unused", http_client=http_client).models
        assert [model.id for model in models.list()] == ["model"]


@pytest.mark.parametrize("length", [3, 100])
def test_token_ids_get_an_error_that_names_langchains_option(embeddings, length):
    with pytest.raises(openai.APIStatusError, match="check_embedding_ctx_length=False"):
        embeddings.create(model="any", input=[list(range(length))] * 1000)


def test_langchain_gets_the_apis_vectors_with_that_option(client, trained):
    texts = [f"太阳{number}" for number in range(2048)]
    with httpx.Client(trust_env=False) as http_client:
        langchain = OpenAIEmbeddings(
            base_url=f"{client.server.url}/v1",
            api_key="unused",
            http_client=http_client,
            check_embedding_ctx_length=False,
        )
        expected = ernie_vil_ft.load(trained[1]).encode_texts(texts)
        np.testing.assert_allclose(langchain.embed_documents(texts[:1001]), expected[:1001], atol=1e-5)
        np.testing.assert_allclose(langchain.embed_documents(texts, chunk_size=2048), expected, atol=1e-5)
        np.testing.assert_allclose(langchain.embed_query(texts[7]), expected[7], atol=1e-5)


def test_images_and_texts_in_objects_keep_their_places(client, trained):
    model = ernie_vil_ft.load(trained[1])
    items = [
        {"image": data_uri(SUN)},
        TEXTS[0],
        {"type": "image_url", "image_url": {"url": data_uri(FISH), "detail": "auto"}},
        {"type": "text", "text": TEXTS[1]},
        {"image_url": data_uri(SUN)},
    ]
    sun, fish = model.encode_images([SUN, FISH])
    first, second = model.encode_texts(TEXTS)
    for sent, expected in ((items, [sun, first, fish, second, sun]), (items[0], [sun])):
        data = client.post("/v1/embeddings", json={"input": sent}).json()["data"]
        np.testing.assert_allclose([item["embedding"] for item in data], expected, atol=1e-5)


def test_a_text_that_is_cut_comes_with_a_warning(client):
    assert warned(client.post("/v1/embeddings", json={"input": "太阳" * 500}).json(), "cut")


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"input": []}, 400, "embedding-input-empty"),
        ({"input": ["太阳", " "]}, 400, "embedding-input-empty"),
        ({"input": [[1, 2]]}, 422, "embedding-input-not-text"),
        ({"input": [{}]}, 422, "embedding-object-unknown"),
        ({"input": [{"text": "太阳", "image": data_uri(SUN)}]}, 422, "embedding-object-unknown"),
        ({"input": [{"image_url": {"url": 7}}]}, 422, "embedding-object-unknown"),
        ({"input": "太阳", "modality": "audio"}, 422, "request-field-invalid"),
        ({"input": data_uri(SUN)}, 400, "image-sent-as-text"),
        ({"input": "data:image/png;base64,太阳", "modality": "image"}, 400, "data-uri-damaged"),
        ({"input": [data_uri(SUN), "data:image/png;base64,AAAA"], "modality": "image"}, 400, "input-unreadable"),
    ],
)
def test_wrong_embeddings_requests_name_the_cause(client, body, status, code):
    assert set(codes(client.post("/v1/embeddings", json=body), status)) == {code}


@pytest.mark.parametrize(
    ("method", "path", "sent", "status", "code"),
    [
        ("POST", "/predict", {}, 422, "request-field-invalid"),
        ("POST", "/predict", {"files": {"files": ("a.jpg", b"")}}, 400, "input-unreadable"),
        ("POST", "/predict", {"files": uploads(SUN), "data": {"top": 0}}, 400, "top-below-one"),
        ("POST", "/predict", {"files": uploads(SUN), "data": {"labels": "太阳"}}, 400, "too-few-labels"),
        (
            "POST",
            "/predict",
            {"files": uploads(SUN), "data": {"min_precision": "nan"}},
            400,
            "min-precision-out-of-range",
        ),
        ("POST", "/predict", {"headers": {"Content-Type": "multipart/form-data"}}, 400, "request-not-understood"),
        ("POST", "/v1/embeddings", {"content": b"{"}, 422, "request-field-invalid"),
        ("GET", "/predict", {}, 405, "request-not-understood"),
        ("GET", "/search", {}, 400, "search-needs-one-query"),
        ("GET", "/search?q=+", {}, 400, "no-query"),
        ("GET", "/search?like=83", {}, 400, "index-row-not-found"),
        ("GET", "/thumbnails/-1", {}, 404, "index-row-not-found"),
        ("GET", "/thumbnails/81", {}, 404, "no-thumbnail"),
        ("GET", "/page/index.html", {}, 404, "request-not-understood"),
    ],
)
def test_other_wrong_requests_name_the_cause(client, method, path, sent, status, code):
    assert codes(client.request(method, path, **sent), status) == [code]


def test_a_url_or_a_path_is_never_opened(client):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        url = f"http://127.0.0.1:{bait.getsockname()[1]}/a.mp4"
        body = {"input": [url, str(SUN), SUN.as_uri()], "modality": "image"}
        assert codes(client.post("/v1/embeddings", json=body), 400) == ["not-a-data-uri"] * 3
        body = {"input": [{"image": url}, {"image_url": {"url": url}}, {"image_url": SUN.as_uri()}]}
        assert codes(client.post("/v1/embeddings", json=body), 400) == ["not-a-data-uri"] * 3
        assert codes(client.post("/predict", data={"files": str(SUN)}), 422) == ["request-field-invalid"]
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        files = [("files", (str(SUN), b"")), ("files", ("a.mp4", playlist.encode()))]
        assert codes(client.post("/predict", files=files), 400) == ["input-unreadable"] * 2
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_a_thumbnail_shows_its_row(client):
    (match,) = client.post("/search?top=1", files=uploads(FISH, field="file")).json()["results"]
    response = client.get(f"/thumbnails/{match['row']}")
    with Image.open(io.BytesIO(response.content)) as shown, Image.open(FISH) as original:
        assert np.abs(np.asarray(shown, float) - np.asarray(original.convert("RGB"))).mean() < 5
    assert client.get(response.url, headers={"If-None-Match": response.headers["ETag"]}).status_code == 304


def test_a_file_that_was_replaced_after_indexing_gets_no_thumbnail(start, trained):
    command("embed", shutil.copy(SUN, "photo.png"), "--model", trained[1])
    client = start(index=Path("index"))
    Path("photo.png").touch()
    assert client.get("/thumbnails/0").status_code == 200
    shutil.copy(FISH, "photo.png")
    assert "changed since it was indexed" in client.get("/thumbnails/0").json()["problems"][0]["what"]


def test_search_without_an_index_says_how_to_get_one(start):
    assert codes(start().get("/search?q=太阳"), 404) == ["server-without-index"]


def closed(schema):
    """`schema`, with no key allowed that it does not list."""
    for definition in schema["components"]["schemas"].values():
        definition["additionalProperties"] = False
    return schema


def test_every_route_answers_as_the_schema_says(client):
    schema = closed(client.get("/openapi.json").json())
    responses = [
        ("/", client.get("/")),
        ("/health", client.get("/health")),
        ("/info", client.get("/info")),
        ("/v1/models", client.get("/v1/models")),
        (
            "/predict",
            client.post("/predict", files=uploads(SUN, INPUTS / "images" / "zero.jpg"), data={"min_precision": 0.8}),
        ),
        ("/predict", client.post("/predict")),
        ("/v1/embeddings", client.post("/v1/embeddings", json={"input": "太阳" * 500})),
        ("/v1/embeddings", client.post("/v1/embeddings", json={"input": TEXTS, "encoding_format": "base64"})),
        ("/search", client.get("/search?q=太阳&among=texts")),
        ("/search", client.post("/search?top=99", files=uploads(SUN, field="file"))),
        ("/catalog", client.get("/catalog")),
        ("/entries", client.get("/entries?start=79")),
        ("/entries/{row}", client.get("/entries/82")),
        ("/thumbnails/{row}", client.get("/thumbnails/80")),
        ("/thumbnails/{row}", client.get("/thumbnails/83")),
    ]
    assert {path for path, _ in responses} == set(schema["paths"])
    for path, response in responses:
        described = schema["paths"][path][response.request.method.lower()]["responses"]
        status = "4XX" if response.is_client_error else str(response.status_code)
        media_type = response.headers["Content-Type"].partition(";")[0]
        content = described[status]["content"][media_type]
        if media_type == "application/json":
            jsonschema.validate(response.json(), {**content["schema"], "components": schema["components"]})


def test_problems_stay_english_in_any_locale(client, monkeypatch):
    expected = client.get("/search?like=83").json()
    monkeypatch.setenv("ERNIE_FT_LANG", "zh")
    assert client.get("/search?like=83", headers={"Accept-Language": "zh-CN"}).json() == expected
    assert client.get("/search?like=83", headers={"Ernie-Ft-Language": "zh"}).json()["problems"] == expected["problems"]


@pytest.mark.any_stack
def test_an_export_of_the_image_tower_alone_serves_all_that_needs_no_text(start, trained, served_index):
    command("export", "--model", trained[1], "--format", "onnx", "--towers", "image", "-o", "export")
    client = start(model="export", index=served_index)
    assert client.get("/info").json()["encodes_text"] is False
    assert client.post("/predict", files=uploads(SUN)).json()["predictions"][0]["top"][0]["label"] == "太阳"
    assert client.post("/search", files=uploads(SUN, field="file")).json()["results"][0]["path"] == SUN.name
    assert "--towers image" in client.get("/search?q=太阳").json()["problems"][0]["what"]


@pytest.mark.any_stack
@pytest.mark.parametrize("towers", ["image", "both"])
def test_an_export_that_changes_or_goes_is_served_as_it_was_and_its_path_is_not_told(start, trained, towers, tmp_path):
    export = tmp_path / "private" / "export"
    command("export", "--model", trained[1], "--format", "onnx", "--towers", towers, "-o", export)
    client = start(model=str(export))
    client.headers["Ernie-Ft-Language"] = "zh"

    def ask(labels):
        response = client.post("/predict", files={"files": SUN.read_bytes()}, data={"labels": labels})
        assert "private" not in response.text
        return response

    before = ask("").json()
    for path in export.iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    assert ask("").json() == before
    assert ask("太阳,房子").json()["predictions"][0]["top"][0]["label"] == "太阳"
    shutil.rmtree(export)
    assert ask("太阳,小鱼").json()["predictions"][0]["top"][0]["label"] == "太阳"
    assert ask("太阳,新的").status_code == {"image": 400, "both": 200}[towers]


def test_an_error_does_not_tell_where_the_index_is(start, trained, tmp_path):
    command("embed", SUN, "--model", trained[1], "-o", "private/index")
    response = start(index=tmp_path / "private" / "index").get("/search?q=太阳&among=texts")
    assert codes(response, 400) == ["nothing-to-search-among"]
    assert "private" not in response.text
