"""`bcde predict` on the user's own images."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from bcde_tf import files
from bcde_tf.cli import inputs
from bcde_tf.data.images import remembered
from bcde_tf.data.images.folders import SIGNATURE


def complete(arguments: Namespace) -> dict[str, Any]:
    """Write each image as NAME.png, with the part that the task hides replaced by the model's prediction."""
    source, out = Path(arguments.data), arguments.out or Path("completions")
    if not source.exists():
        raise FileNotFoundError(f"there is no file or folder {source}")
    if not (memory := inputs.notes(arguments.model).get("images_task")):
        raise ValueError(f"{arguments.model} remembers no image task, so it takes a table or an .npz file")
    data, names = remembered.own_task(memory, source)
    if out.suffix == ".png" and len(names) > 1:
        raise ValueError(f"--out must be a folder, since {source} holds {len(names)} images")
    # Files that differ only in their suffix keep it.
    distinct = len({name.with_suffix("") for name in names}) == len(names)
    paths = [out / (name.with_suffix(".png") if distinct else f"{name}.png") for name in names]
    paths = [out] if out.suffix == ".png" else paths
    for path in filter(Path.exists, paths):
        with Image.open(path) as existing:
            if existing.info.get("Software") != SIGNATURE["Software"]:
                raise ValueError(f"--out would overwrite {path}, which bcde-tf did not draw")
    x = inputs.test_arrays(data)["x"]
    images = data.to_images(x, inputs.load(arguments.model).predict(x))
    pixels = np.clip(np.round(images * (255 if memory["binarize"] else 1)), 0, 255).astype(np.uint8)
    info = PngImagePlugin.PngInfo()
    info.add_text("Software", SIGNATURE["Software"])
    for path, image in zip(paths, pixels, strict=True):
        with files.replacing(path) as partial:
            Image.fromarray(image).save(partial, pnginfo=info)
    return {"pictures": str(out), "images": len(paths)}
