"""Rewrites the manifest of a file of version 1 as one of version 2, from JSON to JSON.

Version 1 named classes and functions by their modules. Here a name is only text: it becomes a tag
or a key, and so can stand for nothing that a file of version 2 could not.
"""

import ast
from typing import Any

from lazymc.inference.persistence.candidates import key_from

KERNELS = {
    "Default": "default",
    "Adaptive": "default",
    "Cycle": "cycle",
    "Mixture": "mixture",
    "NUTS": "nuts",
    "Proposal": "proposal",
    "RandomWalk": "random walk",
    "Resample": "resample",
    "SingleSite": "single site",
    "Tempered": "tempered",
}
SETTINGS = ("function", "p", "restart", "scale", "weights")  # of those kernels
UNKNOWN = {"unknown": None}


def from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    new = manifest | {"release": None}
    if "fingerprints" in manifest:
        new["fingerprints"] = {"version 1": manifest["fingerprints"]}
    if "rows" in manifest:
        chains, new["key"], new["weighing"] = manifest["rows"]["list"]
        new["rows"] = [rows["fields"] for rows in chains["list"]]
        new["templates"] = [[shape, Tree().value(x)] for shape, x in manifest["templates"]]
    for name in manifest.keys() & {"queries", "reject_on"}:
        new[name] = Tree().value(manifest[name])
    if "probes" in manifest:
        new["probes"] = [probe["fields"] for probe in manifest["probes"]["tuple"]]
    if "sampler" in manifest:
        kernel = manifest["sampler"].get("kernel")
        kernel = kernel and Tree().recipe(kernel)
        new["sampler"] = manifest["sampler"] | {"state": None, "kernel": kernel}
    if "settings" in manifest:
        settings = new["settings"] = manifest["settings"] | {"kernel": None}
        if "reject_on" in settings:
            settings["reject_on"] = repr(Tree().value(ast.literal_eval(settings["reject_on"])))
    return new


def split(named: dict[str, str]) -> tuple[str, str]:
    """A module and a name. All of the library's modules are one."""
    module, _, name = named["named"].partition(":")
    return "lazymc" if module.startswith("lazymc.") else module, name


class Tree:
    """Rewrites what one encoder wrote."""

    def __init__(self) -> None:
        self.again: list[Any] = []  # for each instance in turn, what stands for it a second time
        self.instances = 0  # of those, the ones that still are instances

    def value(self, entry: Any) -> Any:
        match entry:
            case {"named": _}:
                return {"given": key_from(*split(entry))}
            case {"again": number}:
                return self.again[number]
            case {"record": cls, "items": items}:
                return {"items": self.value(items), "of": key_from(*split(cls))}
            case {"instance": cls, "fields": fields}:
                return self.instance(*split(cls), fields)
            case dict():
                return {tag: self.value(item) for tag, item in entry.items()}
            case list():
                return [self.value(item) for item in entry]
        return entry

    def instance(self, module: str, name: str, fields: dict[str, Any]) -> Any:
        number, before = len(self.again), self.instances
        kernel = module == "lazymc" and name in KERNELS
        self.again.append(UNKNOWN if kernel else {"again": before})
        self.instances += not kernel
        if not kernel:
            return {"fields": self.fields(fields), "of": key_from(module, name)}
        # One of the library's kernels, within the user's own: only its arguments are kept.
        inner, settings = [], {}
        for key, item in fields.items():
            if key in SETTINGS:
                settings[key] = self.value(item)
            elif key == "kernels":
                inner = self.value(item["tuple"])
            elif key == "rungs":
                *hot, cold = item["list"]
                self.drop([hot, {**cold, "fields": {}}])
                inner = [self.value(cold["fields"]["kernel"])]
                self.drop(cold["fields"]["trace"])
                settings[key] = None if fields["resizes"] else len(hot) + 1
            else:
                self.drop(item)
        recipe = {"kernel": KERNELS[name], "inner": inner, "settings": settings}
        self.again[number] = recipe if self.instances == before else UNKNOWN
        return recipe

    def fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(item) for name, item in fields.items()}

    def drop(self, entry: Any) -> None:
        """Pass over a part, and so over the numbers of its instances."""
        first, instances = len(self.again), self.instances
        self.value(entry)
        self.again[first:], self.instances = [UNKNOWN] * (len(self.again) - first), instances

    def recipe(self, entry: Any) -> Any:
        """A kernel that the user gave: a public name with its arguments, or the user's own."""
        if "tuple" not in entry:
            return self.value(entry)
        name, inner, given = entry["tuple"]
        kernels = [self.recipe(one) for one in inner["list"]]
        settings = self.fields(dict(zip(given["keys"]["list"], given["values"]["list"])))
        settings = {key: x for key, x in settings.items() if key in (*SETTINGS, "rungs")}
        return {"kernel": KERNELS.get(name), "inner": kernels, "settings": settings}
