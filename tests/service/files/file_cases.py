"""Reading a small file the way that the commands do."""

import pytest

from ctronline.errors import InputError
from ctronline.events.records import Outcome
from ctronline.events.tables import read_events
from ctrstream.files.reading import read_chunks
from ctrstream.settings import load_settings

HEADER = "ad_id,timestamp,impressions,clicks\n"


class Reader:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, content, name="report.csv", **flags):
        """The usable rows. `problems` then has the others' reasons, by line."""
        path, rows, self.problems, self.lines, self.frames = self.folder / name, [], {}, [], []
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        for frame, lines, faults, *_ in read_chunks(path, load_settings(flags)):
            self.frames.append(frame)
            outcomes = read_events(frame, ["default"]).events["outcome"]
            for number, row in enumerate(frame.iter_rows(named=True)):
                if number in faults or outcomes[number]:
                    self.problems[int(lines[number])] = faults.get(number, Outcome(outcomes[number]).name)
                else:
                    rows.append(tuple(row.get(name) for name in HEADER.strip().split(",")))
                    self.lines.append(int(lines[number]))
        return rows

    def clean(self, content, name="report.csv", **flags):
        rows = self(content, name, **flags)
        assert self.problems == {}
        return rows

    def refusal(self, content, name="report.csv", **flags):
        with pytest.raises(InputError) as caught:
            self(content, name, **flags)
        return str(caught.value)
