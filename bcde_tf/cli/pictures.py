"""`bcde predict` on the user's own images."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from bcde_tf import files
from bcde_tf.cli import inputs
from bcde_tf.data.images import folders, remembered
from bcde_tf.data.images.folders import SIGNATURE


def complete(arguments: Namespace) -> inputs.Result:
    """Write each image as NAME.png, with the part that the task hides replaced by the model's prediction."""
    inputs.refuse(arguments, ("above", "encoding"), "is for tables")
    source, out = Path(arguments.data), arguments.out or Path("completions")
    if not source.exists():
        raise FileNotFoundError(f"there is no file or folder {source}")
    if not (memory := inputs.notes(arguments.model).get("images_task")):
        raise ValueError(f"{arguments.model} remembers no image task, so it takes a table or an .npz file")
    data, pictures = remembered.own_task(memory, source)
    paths = _paths(pictures.names, out, source)
    x = inputs.test_arrays(data)["x"]
    images = data.to_images(x, inputs.load(arguments.model).predict(x))
    completions = np.clip(np.round(images * (255 if memory["binarize"] else 1)), 0, 255).astype(np.uint8)

    info = PngImagePlugin.PngInfo()
    info.add_text("Software", SIGNATURE["Software"])
    sizing = remembered.sizing_of(memory)
    for path, page, completion in zip(paths, pictures.pages, completions, strict=True):
        with files.replacing(path) as partial:
            sizing.pasted(Image.fromarray(completion), data.mask, folders.read_page(page)).save(partial, pnginfo=info)
    return {"pictures": str(out), "images": len(paths)}


def _paths(names: list[Path], out: Path, source: Path) -> list[Path]:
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
    return paths
