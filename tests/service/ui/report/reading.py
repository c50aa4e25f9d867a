"""A page's payloads, read without a browser."""

import base64
import json
import re
import zlib

import numpy as np
import polars as pl


def unpack(text):
    line, _, rest = zlib.decompress(base64.b64decode(text)).partition(b"\n")
    header, place = json.loads(line), 0
    for name, table in header["tables"].items():
        codes, values = {None: 0}, {}
        for column in table["columns"]:
            planes = np.frombuffer(rest, np.uint8, column["width"] * table["rows"], place).reshape(-1, table["rows"])
            place += planes.size
            unsigned = 256 ** np.arange(len(planes)) @ planes.astype(np.int64)
            code = np.cumsum(np.where(unsigned % 2, -(unsigned + 1) // 2, unsigned // 2)) + codes[column["follows"]]
            codes[column["name"]], real = code, code / header["steps"]
            values[column["name"]] = {"whole": code, "effect": real, "rate": np.exp(np.minimum(real, 1))}[
                column["kind"]
            ]
        header["facts"][name] = pl.DataFrame(values)
    return header["facts"]


class Embedded:
    def __init__(self, path):
        found = dict(re.findall(r'<script type="text/plain" id="([^"]+)">([^<]*)', path.read_text("utf-8")))
        self.fleet = unpack(found.pop("fleet"))
        self.ads = pl.DataFrame(self.fleet["ads"]).sort("ad_id")
        self.blocks = [unpack(found[f"block-{number}"]) for number in range(len(found))]

    def table(self, name):
        """Every ad's rows, found as the page finds them."""
        rows = pl.concat(block[name].with_columns(block=number) for number, block in enumerate(self.blocks))
        return self.ads.select("ad_id", "block", "ad").join(rows, ["block", "ad"], maintain_order="left_right")
