"""croissant.json: a release described in MLCommons' Croissant 1.1."""

import urllib.parse
from pathlib import PurePosixPath
from typing import Any

from episeal.model.findings import counted
from episeal.model.layout import Feature
from episeal.model.manifest import Manifest
from episeal.work.contract import Table

CROISSANT = "croissant.json"
FILES_LISTED = 1000
# The properties that Croissant requires and only the user can know, each with its key in the recipe.
RECIPE_KEYS = {"license": "license", "url": "repo_id", "creator": "authors", "datePublished": "date"}
MEDIA_TYPES = {
    ".parquet": "application/x-parquet",
    ".json": "application/json",
    ".jsonl": "application/jsonlines",
    ".mp4": "video/mp4",
    ".gz": "application/gzip",
}
OWN_TERMS = """arrayShape citeAs column equivalentProperty extract field fileProperty fileObject fileSet format includes
isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate
separator source subField transform containedIn"""
CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
} | {term: f"cr:{term}" for term in OWN_TERMS.split()}


def _data_type(feature: Feature) -> str:
    return {"float": "sc:Float", "int": "sc:Integer", "uint": "sc:Integer", "bool": "sc:Boolean"}.get(
        feature.dtype.rstrip("0123456789"), "sc:Text"
    )


def _field(table: str, name: str, feature: Feature) -> dict[str, Any]:
    field = {
        "@type": "cr:Field",
        "@id": f"{table}/{urllib.parse.quote(name)}",
        "name": name,
        "dataType": _data_type(feature),
        "source": {"fileSet": {"@id": f"{table}-files"}, "extract": {"column": name}},
    }
    return field | ({} if feature.shape == [1] else {"isArray": True, "arrayShape": ",".join(map(str, feature.shape))})


def _media_type(name: str) -> str:
    return MEDIA_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")


def _description(manifest: Manifest, counts: dict[str, int] | None) -> str:
    sizes = (counted(number, noun) for noun, number in (counts or {"episode": len(manifest.episodes)}).items())
    return f"{manifest.name}: {', '.join(sizes)}, sealed by episeal."


def missing_from(described: dict[str, Any]) -> list[str]:
    """Returns the required properties that a description lacks."""
    return [name for name in RECIPE_KEYS if name not in described]


def croissant(manifest: Manifest, tables: dict[str, Table], counts: dict[str, int] | None = None) -> dict[str, Any]:
    about = manifest.about
    # Shallow files come first. SHA256SUMS has the hashes of any that do not fit.
    listed = sorted(manifest.files, key=lambda name: name.count("/"))[:FILES_LISTED]
    objects = [
        {
            "@type": "cr:FileObject",
            "@id": urllib.parse.quote(name),
            "name": urllib.parse.quote(name),
            "contentUrl": name,
            "contentSize": f"{manifest.files[name].bytes} B",
            "encodingFormat": _media_type(name),
            "sha256": manifest.files[name].sha256,
        }
        for name in listed
    ]
    sets = [
        {
            "@type": "cr:FileSet",
            "@id": f"{name}-files",
            "name": f"{name}-files",
            "includes": table.pattern,
            "encodingFormat": _media_type(table.pattern),
        }
        for name, table in tables.items()
    ]
    described = {
        "@context": CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": manifest.name,
        "description": about.description or _description(manifest, counts),
        "license": about.license,
        "creator": [{"@type": "sc:Person", "name": author} for author in about.authors],
        "citeAs": about.citation,
        "datePublished": manifest.date,
        "url": manifest.repo_id and f"https://huggingface.co/datasets/{urllib.parse.quote(manifest.repo_id)}",
        "distribution": objects + sets,
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": name,
                "name": name,
                "field": [_field(name, *column) for column in table.columns.items()],
            }
            for name, table in tables.items()
        ],
    }
    return {key: value for key, value in described.items() if value}
