"""Runs encoders in their own libraries, on PyTorch. It is a script for another Python, and imports nothing of pgfit.

It reads a job as JSON from standard input, and writes the result as JSON.
"""

import base64
import io
import json
import sys
import time


def vectors(name: str, texts: list[str] | None = None, images: list[str] | None = None, prefix: str = "") -> list:
    import torch

    if texts:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(name, device="cpu").encode(texts, prompt=prefix or None).tolist()
    from PIL import Image

    pictures = [Image.open(io.BytesIO(base64.b64decode(image))).convert("RGB") for image in images]
    with torch.no_grad():
        if name.startswith("timm/"):
            import timm

            model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
            transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
            return model(torch.stack([transform(picture) for picture in pictures])).tolist()
        from transformers import AutoImageProcessor, AutoModel

        model = AutoModel.from_pretrained(name).eval()
        output = model(**AutoImageProcessor.from_pretrained(name)(pictures, return_tensors="pt"))
        is_resnet = model.config.model_type == "resnet"
        return (output.pooler_output.flatten(1) if is_resnet else output.last_hidden_state[:, 0]).tolist()


def round_trip(name: str, dsn: str, source: str, output: str) -> dict[str, float]:
    """Exports a table's texts, embeds them and copies the vectors back. Returns the seconds before and of that."""
    began = time.perf_counter()
    import psycopg
    from sentence_transformers import SentenceTransformer

    model, loaded = SentenceTransformer(name, device="cpu"), time.perf_counter()
    with psycopg.connect(dsn) as connection, connection.cursor() as cursor:
        ids, texts = zip(*cursor.execute(f"SELECT id, body FROM {source}").fetchall(), strict=True)
        found = model.encode(list(texts))
        cursor.execute(f"CREATE TABLE {output} (id int, embedding vector({found.shape[1]}))")
        head = found.shape[1].to_bytes(2, "big") + bytes(2)
        with cursor.copy(f"COPY {output} FROM STDIN (FORMAT binary)") as copy:
            # A vector goes as its own binary form, which is the quickest way.
            copy.set_types(["int4", "bytea"])
            for id, vector in zip(ids, found.astype(">f4"), strict=True):
                copy.write_row((id, head + vector.tobytes()))
    return {"loading": loaded - began, "working": time.perf_counter() - loaded}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    if isinstance(job, list):
        print(json.dumps([vectors(**own) for own in job]))
    else:
        print(json.dumps(round_trip(**job)))
