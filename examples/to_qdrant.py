"""Copies an index into Qdrant, and searches it there with a filter.

python examples/to_qdrant.py ./index ./output "红色的苹果" 10

The index is of a catalog with a column `price` of plain numbers. The last argument is the highest price.
"""

# ruff: noqa: T201
import json
import sys
import uuid
from pathlib import Path

import lancedb
import pyarrow as pa
from qdrant_client import QdrantClient, models

import ernie_vil_ft as ft

index, model, query, max_price = sys.argv[1:]

# The header names the version of the table that is whole.
with Path(index, "index.arrow").open("rb") as file:
    header = json.loads(pa.ipc.open_stream(file).schema.metadata[b"ernie_ft"])
table = lancedb.connect(Path(index, "index.lancedb")).open_table("rows")
table.checkout(header["table_version"])

client = QdrantClient(":memory:")  # For a server: QdrantClient(url=...)
client.create_collection("products", models.VectorParams(size=header["width"], distance=models.Distance.DOT))
rows = table.search().where("fields IS NOT NULL").select(["key", "fields", "embedding"]).limit(None)
for batch in rows.to_batches(1000):
    points = []
    for row in batch.to_pylist():
        cells = json.loads(row["fields"])
        payload = {**cells, "key": row["key"], "price": float(cells["price"])}
        point_id = str(uuid.uuid5(uuid.NAMESPACE_OID, row["key"]))
        points.append(models.PointStruct(id=point_id, vector=row["embedding"], payload=payload))
    client.upsert("products", points)

vector = ft.load(model).encode_texts(query)[0].tolist()
cheap = models.Filter(must=[models.FieldCondition(key="price", range=models.Range(lte=float(max_price)))])
for point in client.query_points("products", query=vector, query_filter=cheap, limit=5).points:
    print(json.dumps({"key": point.payload["key"], "score": point.score}))
